// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Bounded reading of a frame's bytes.
#pragma once

#include "memory.h"

enum outcome {
	DECODED,
	MALFORMED,
	OUT_OF_REACH, // the headers are not all in the linear area, or are too many
};

struct frame {
	__u64 data;
	__u32 linear; // past this, memory reads as garbage and no error says so
	__u32 end;    // of the frame, or of the IP packet once that is known
	__u32 at;
};

// Reads ahead of the cursor without moving it.
static __always_inline enum outcome peek(const struct frame *frame, __u32 skip, void *to, __u32 size)
{
	__u32 from = frame->at + skip;

	if (from + size > frame->end)
		return MALFORMED;
	if (from + size > frame->linear)
		return OUT_OF_REACH;
	read_bytes(to, (void *)frame->data + from, size);
	return DECODED;
}

#define TRY(step) \
	do { \
		enum outcome outcome = (step); \
		if (outcome != DECODED) \
			return outcome; \
	} while (0)
