// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Counters for the few busy flows of each CPU, such as the tunnel's. They need no
// hash of the whole key, no atomic adds and no clock, which together would spend
// the cost budget. A slot adds to an entry of the same table, and lasts until that is drained.
#pragma once

#include "key.h"
#include "size.h"

#define SLOT_BITS 5
#define SLOTS_PER_TABLE (1 << SLOT_BITS)

// A flow is busy once its entry has this many buffers. Until then, its times are exact.
#define BUSY 64

#define KEY_WORDS (sizeof(struct flow_key) / sizeof(__u64))

struct slot {
	struct flow_key key; // all zero while the slot is free
	__u64 buffers, extra_segments, bytes;
	__u64 last; // CLOCK_BOOTTIME, read once a tick
	__u64 tick;
};

struct slots {
	struct slot slot[SLOTS_PER_TABLE];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 2);
	__type(key, __u32); // as in `tables`
	__type(value, struct slots);
} hot_flows SEC(".maps");

static __always_inline struct slot *slot_for(struct slots *slots, const struct flow_key *key)
{
	__u32 mixed = key->sport + (key->dport << 16) + key->socket + key->shape + (key->ifindex << 8);

	return &slots->slot[(mixed * 0x9e3779b1u) >> (32 - SLOT_BITS)];
}

static __always_inline bool add_to_slot(struct slot *slot, const struct flow_key *key, struct wire_size size)
{
	const __u64 *ours = (const __u64 *)key, *theirs = (const __u64 *)&slot->key;
	__u64 difference = 0;

#pragma unroll
	for (int i = 0; i < KEY_WORDS; i++)
		difference |= ours[i] ^ theirs[i];
	if (difference)
		return false;
	slot->buffers++;
	slot->extra_segments += size.segments - 1;
	slot->bytes += size.bytes;
	__u64 tick = bpf_jiffies64();
	if (slot->tick != tick) {
		slot->tick = tick;
		slot->last = bpf_ktime_get_boot_ns();
	}
	return true;
}

static __always_inline void offer_slot(struct slot *slot, const struct flow_key *key, __u64 buffers)
{
	if (buffers >= BUSY && !slot->key.ifindex)
		slot->key = *key;
}
