// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The flow key: every fact about a frame that a verdict can depend on. Frames
// with equal keys share a counter, so none can hide behind an earlier one.
#pragma once

#include "kernel.h"

// What a frame is, beyond its addresses and ports. Package flow documents each.
enum shape {
	SHAPE_PLAIN,
	SHAPE_MALFORMED,
	SHAPE_STRAY_FRAGMENT,
	SHAPE_LINK_CONTROL,
	SHAPE_TCP_EMPTY,
	SHAPE_TCP_OPEN,
	SHAPE_TCP_RESET,
	SHAPE_WIREGUARD,
	SHAPE_OPENVPN,
	SHAPE_UNREAD,
	SHAPE_ERROR_ABOUT_UDP,
	SHAPE_ERROR_ABOUT_TCP,
};

struct flow_key {
	__u8 src[16], dst[16]; // IPv4 and ARP use the first four bytes
	__u8 target[16];       // of neighbour discovery
	__u64 socket;          // its id, or 0
	__u32 ifindex, mark;
	__u16 ethertype, sport, dport;
	__u8 proto, icmp_type;
	__u8 shape;
	__u8 padding[7];
};
