// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Notices sockets that are set up to send past the tracepoint.
#pragma once

#include "owner.h"

#define SOL_PACKET 263
#define PACKET_QDISC_BYPASS 20
#define SOL_XDP 283
#define XDP_TX_RING 3

enum bypass_kind { BYPASS_PACKET_SOCKET, BYPASS_XDP_SOCKET, BYPASS_KINDS };

// The latest process to set up each kind.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, BYPASS_KINDS);
	__type(key, __u32);
	__type(value, struct owner);
} bypassers SEC(".maps");

static __always_inline void note_bypass(struct bpf_sockopt *option)
{
	const int *value = option->optval;
	__u32 kind;

	if (option->level == SOL_PACKET && option->optname == PACKET_QDISC_BYPASS)
		kind = BYPASS_PACKET_SOCKET;
	else if (option->level == SOL_XDP && option->optname == XDP_TX_RING)
		kind = BYPASS_XDP_SOCKET;
	else
		return;
	if ((void *)(value + 1) > option->optval_end || !*value || bpf_get_netns_cookie(option) != watched_netns)
		return;
	describe(bpf_get_current_task(), bpf_map_lookup_elem(&bypassers, &kind));
}
