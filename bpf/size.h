// SPDX-License-Identifier: MIT OR GPL-2.0-only

// What a buffer amounts to on the wire.
#pragma once

#include "memory.h"

#define SKB_GSO_TCP (1 << 0 | 1 << 4) // TCPV4 and TCPV6

struct wire_size {
	__u32 segments, bytes;
};

// The headers that segmentation repeats, up to and including the innermost TCP or UDP.
static __always_inline __u32 repeated_headers(const struct sk_buff *skb, __u32 gso_type)
{
	__u32 transport = BPF_CORE_READ_BITFIELD(skb, encapsulation) ? skb->inner_transport_header : skb->transport_header;
	__u8 offset = 2 << 4; // as long as a UDP header

	if (gso_type & SKB_GSO_TCP)
		bpf_probe_read_kernel(&offset, sizeof(offset), skb->head + transport + 12);
	return transport - (skb->data - skb->head) + (offset >> 4) * 4;
}

static __always_inline bool has_offloaded_tag(const struct sk_buff *skb)
{
	if (bpf_core_field_exists(skb->vlan_all))
		return skb->vlan_all;
	return BPF_CORE_READ_BITFIELD(skb, vlan_present);
}

static __always_inline struct wire_size wire_size(const struct sk_buff *skb)
{
	const struct skb_shared_info *shared = (void *)(skb->head + skb->end);
	struct wire_size size = { .segments = 1, .bytes = skb->len };
	__u32 segment_size = HAS_CASTS ? CAST(shared, struct skb_shared_info)->gso_size : BPF_CORE_READ(shared, gso_size);

	if (segment_size) {
		__u32 headers = repeated_headers(skb, BPF_CORE_READ(shared, gso_type));
		__u32 segments = BPF_CORE_READ(shared, gso_segs);

		if (!segments && size.bytes > headers) // left unset by guests and packet sockets
			segments = (size.bytes - headers + segment_size - 1) / segment_size;
		if (segments > 1) {
			size.segments = segments;
			size.bytes += (segments - 1) * headers;
		}
	}
	if (has_offloaded_tag(skb))
		size.bytes += 4 * size.segments;
	return size;
}
