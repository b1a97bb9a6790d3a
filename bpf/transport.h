// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Decodes TCP, UDP and ICMP into the key. Mirrors monitor/flow/transport.go.
#pragma once

#include "frame.h"
#include "key.h"

#define ETH_P_802_2 0x0004
#define ETH_P_IP 0x0800
#define ETH_P_ARP 0x0806
#define ETH_P_8021Q 0x8100
#define ETH_P_IPV6 0x86dd
#define ETH_P_PPP_SES 0x8864
#define ETH_P_8021AD 0x88a8
#define ETH_P_QINQ1 0x9100

#define IPPROTO_ICMP 1
#define IPPROTO_TCP 6
#define IPPROTO_UDP 17
#define IPPROTO_ICMPV6 58

struct ipv4_header {
	__u8 version_length, tos;
	__be16 total_length, id, fragment;
	__u8 ttl, proto;
	__be16 checksum;
	__be32 src, dst;
};

struct ipv6_header {
	__u8 version, flow[3];
	__be16 payload_length;
	__u8 next, hop_limit;
	__u64 src[2], dst[2];
};

struct ports {
	__be16 src, dst;
};

static __always_inline enum outcome decode_tcp(struct frame *frame, struct flow_key *key)
{
	struct {
		struct ports ports;
		__be32 sequence, acknowledged;
		__u8 offset, flags, rest[6];
	} tcp ALIGNED;

	TRY(peek(frame, 0, &tcp, sizeof(tcp)));
	key->sport = bpf_ntohs(tcp.ports.src);
	key->dport = bpf_ntohs(tcp.ports.dst);
	__u32 length = (tcp.offset >> 4) * 4;
	if (length < sizeof(tcp) || frame->at + length > frame->end)
		return MALFORMED;
	if (frame->at + length == frame->end)
		key->shape = tcp.flags & 0x04 ? SHAPE_TCP_RESET : tcp.flags & 0x02 ? SHAPE_TCP_OPEN : SHAPE_TCP_EMPTY;
	return DECODED;
}

static __always_inline enum shape framing(__u32 first_four, __u32 size)
{
	__u8 opcode = (first_four & 0xff) >> 3;

	if ((first_four == 4 && size >= 32) || (first_four == 1 && size == 148) ||
	    (first_four == 2 && size == 92) || (first_four == 3 && size == 64))
		return SHAPE_WIREGUARD;
	return opcode >= 3 && opcode <= 11 && size >= 14 ? SHAPE_OPENVPN : SHAPE_PLAIN;
}

static __always_inline enum outcome decode_udp(struct frame *frame, struct flow_key *key)
{
	struct {
		struct ports ports;
		__be16 length, checksum;
		__u32 first_four;
	} udp ALIGNED;

	enum outcome payload = peek(frame, 0, &udp, sizeof(udp));
	if (payload != DECODED)
		TRY(peek(frame, 0, &udp, 8));
	key->sport = bpf_ntohs(udp.ports.src);
	key->dport = bpf_ntohs(udp.ports.dst);
	// The header's length still covers the whole datagram in a first fragment.
	__u32 length = udp.length ? bpf_ntohs(udp.length) : frame->end - frame->at;
	if (payload == OUT_OF_REACH)
		key->shape = SHAPE_UNREAD;
	else if (payload == DECODED && length > 8)
		key->shape = framing(udp.first_four, length - 8);
	return DECODED;
}

// Gives an ICMP error the ports of the socket that it speaks for.
static __always_inline enum outcome decode_quoted_ports(struct frame *frame, struct flow_key *key, __u8 proto, __u32 skip)
{
	struct ports quoted ALIGNED;

	if (proto != IPPROTO_UDP && proto != IPPROTO_TCP)
		return DECODED;
	TRY(peek(frame, skip, &quoted, sizeof(quoted)));
	key->sport = bpf_ntohs(quoted.dst);
	key->dport = bpf_ntohs(quoted.src);
	key->shape = proto == IPPROTO_UDP ? SHAPE_ERROR_ABOUT_UDP : SHAPE_ERROR_ABOUT_TCP;
	return DECODED;
}

static __always_inline enum outcome decode_icmp(struct frame *frame, struct flow_key *key)
{
	struct ipv4_header quoted ALIGNED;

	TRY(peek(frame, 0, &key->icmp_type, 1));
	if (key->icmp_type != 3 && key->icmp_type != 11 && key->icmp_type != 12)
		return DECODED;
	TRY(peek(frame, 8, &quoted, sizeof(quoted)));
	if (quoted.src != *(__be32 *)key->dst || quoted.fragment & bpf_htons(0x1fff))
		return DECODED;
	return decode_quoted_ports(frame, key, quoted.proto, 8 + (quoted.version_length & 15) * 4);
}

static __always_inline enum outcome decode_icmpv6(struct frame *frame, struct flow_key *key)
{
	struct ipv6_header quoted;
	const __u64 *dst = (__u64 *)key->dst;

	TRY(peek(frame, 0, &key->icmp_type, 1));
	if (key->icmp_type >= 135 && key->icmp_type <= 137)
		return peek(frame, 8, key->target, sizeof(key->target));
	if (key->icmp_type < 1 || key->icmp_type > 4)
		return DECODED;
	TRY(peek(frame, 8, &quoted, sizeof(quoted)));
	if (quoted.src[0] != dst[0] || quoted.src[1] != dst[1])
		return DECODED;
	return decode_quoted_ports(frame, key, quoted.next, 8 + sizeof(quoted));
}

VERIFIED_ONCE int decode_transport(struct frame *frame, struct flow_key *key)
{
	if (!frame || !key)
		return OUT_OF_REACH;
	if (key->proto == IPPROTO_UDP)
		return decode_udp(frame, key);
	if (key->proto == IPPROTO_TCP)
		return decode_tcp(frame, key);
	if (key->proto == IPPROTO_ICMP && key->ethertype == ETH_P_IP)
		return decode_icmp(frame, key);
	if (key->proto == IPPROTO_ICMPV6 && key->ethertype == ETH_P_IPV6)
		return decode_icmpv6(frame, key);
	return DECODED;
}
