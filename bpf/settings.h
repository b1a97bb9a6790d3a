// SPDX-License-Identifier: MIT OR GPL-2.0-only

// What the loader fixes before the programs are verified.
#pragma once

#include "kernel.h"

const volatile __u64 watched_netns; // its cookie
const volatile __u32 reader_pidns;  // its inode number; pids are reported as seen from there
const volatile __u64 root_cgroup;   // its id; cgroup paths start there
const volatile bool has_named_links;
const volatile bool count_tunnels;

static __always_inline bool is_watched(const struct sock *sk)
{
	return sk->__sk_common.skc_net.net->net_cookie == watched_netns;
}
