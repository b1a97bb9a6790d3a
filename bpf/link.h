// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Which devices to count. The test reads only the device itself, so there is no
// table for user space to keep current and no gap when a link is plugged in.
#pragma once

#include "memory.h"
#include "settings.h"

// Links that the user called physical, whatever they look like.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1); // set by the loader
	__type(key, char[IFNAMSIZ]);
	__type(value, __u8);
} named_links SEC(".maps");

#define CHARS(a, b, c, d) ((a) | (b) << 8 | (c) << 16 | (d) << 24)

static __always_inline bool is_tunnel(const struct net_device *dev)
{
	__u32 kind = 0;

	// Modems are ARPHRD_NONE too, so the driver's name has to decide.
	if (dev->type != ARPHRD_NONE || !dev->rtnl_link_ops)
		return false;
	read_bytes(&kind, dev->rtnl_link_ops->kind, sizeof(kind));
	return kind == CHARS('t', 'u', 'n', 0) || kind == CHARS('w', 'i', 'r', 'e') || kind == CHARS('o', 'v', 'p', 'n');
}

static __always_inline bool is_counted(const struct net_device *dev)
{
	char name[IFNAMSIZ] = {};

	if (dev->type != ARPHRD_LOOPBACK && (count_tunnels || !is_tunnel(dev)))
		return true;
	if (!has_named_links)
		return false;
	bpf_probe_read_kernel_str(name, sizeof(name), dev->name);
	return bpf_map_lookup_elem(&named_links, name) != NULL;
}
