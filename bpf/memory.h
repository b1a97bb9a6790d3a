// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Reading kernel memory on the per-packet path, where each helper call costs
// about a tenth of what tcpdump does in all.
#pragma once

#include "kernel.h"

extern void *bpf_rdonly_cast(const void *object, __u32 type) __ksym __weak;

// Since Linux 6.2 an address can be given a type, and then read with plain loads.
#define HAS_CASTS bpf_core_enum_value_exists(enum special_kfunc_type, KF_bpf_rdonly_cast)
#define CAST(address, type) ((const type *)bpf_rdonly_cast(address, bpf_core_type_id_kernel(type)))

// size must be a constant of at most 64, and `to` aligned for the widest load that fits it.
static __always_inline void read_bytes(void *to, const void *from, __u32 size)
{
	if (!HAS_CASTS) {
		bpf_probe_read_kernel(to, size, from);
		return;
	}
	const void *bytes = CAST(from, struct new_utsname);
	__u32 at = 0;

#pragma unroll
	for (; at + 8 <= size; at += 8)
		*(__u64 *)(to + at) = *(const __u64 *)(bytes + at);
	if (size & 4)
		*(__u32 *)(to + at) = *(const __u32 *)(bytes + at);
	if (size & 2)
		*(__u16 *)(to + (size & ~3)) = *(const __u16 *)(bytes + (size & ~3));
	if (size & 1)
		*(__u8 *)(to + size - 1) = *(const __u8 *)(bytes + size - 1);
}

#define ALIGNED __attribute__((aligned(8)))
