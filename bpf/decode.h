// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Decodes a frame's link and network layers into the key. Mirrors
// monitor/flow/decode.go; a test sends the same frames through both.
#pragma once

#include "transport.h"

// Longer chains go to user space, which has no such limits.
#define MAX_VLAN_TAGS 3
#define MAX_EXTENSION_HEADERS 8

struct fragment {
	enum { WHOLE, FIRST, LATER } part;
	__u32 id;
};

struct datagram {
	__u8 src[16], dst[16];
	__u32 ifindex, id;
	__u16 ethertype, proto;
};

// The key of each recent first fragment, for the later ones to be counted under.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, struct datagram);
	__type(value, struct flow_key);
} first_fragments SEC(".maps");

static __always_inline void join_fragments(struct flow_key *key, const struct fragment *fragment)
{
	struct datagram datagram = {
		.ifindex = key->ifindex,
		.id = fragment->id,
		.ethertype = key->ethertype,
		.proto = key->ethertype == ETH_P_IP ? key->proto : 0, // RFC 791 and RFC 8200
	};

	__builtin_memcpy(datagram.src, key->src, sizeof(datagram.src));
	__builtin_memcpy(datagram.dst, key->dst, sizeof(datagram.dst));
	if (fragment->part == FIRST) {
		bpf_map_update_elem(&first_fragments, &datagram, key, BPF_ANY);
		return;
	}
	const struct flow_key *first = bpf_map_lookup_elem(&first_fragments, &datagram);
	if (first)
		*key = *first;
	else
		key->shape = SHAPE_STRAY_FRAGMENT;
}

// Leaves Ethernet padding out. BIG TCP has a length of 0.
static __always_inline void end_packet(struct frame *frame, __u32 header, __u32 length)
{
	if (length && frame->at + header + length < frame->end)
		frame->end = frame->at + header + length;
}

static __always_inline enum outcome decode_ipv4(struct frame *frame, struct flow_key *key, struct fragment *fragment)
{
	struct ipv4_header ip ALIGNED;

	TRY(peek(frame, 0, &ip, sizeof(ip)));
	__u32 length = (ip.version_length & 15) * 4;
	if (ip.version_length >> 4 != 4 || length < sizeof(ip))
		return MALFORMED;
	*(__be32 *)key->src = ip.src;
	*(__be32 *)key->dst = ip.dst;
	key->proto = ip.proto;
	if (ip.fragment & bpf_htons(0x3fff)) {
		fragment->part = ip.fragment & bpf_htons(0x1fff) ? LATER : FIRST;
		fragment->id = ip.id;
	}
	end_packet(frame, 0, bpf_ntohs(ip.total_length));
	frame->at += length;
	return DECODED;
}

static __always_inline bool is_extension(__u8 next)
{
	return next == 0 || next == 43 || next == 44 || next == 51 || next == 60;
}

VERIFIED_ONCE int skip_extension(struct frame *frame, struct flow_key *key, struct fragment *fragment)
{
	struct {
		__u8 next, length;
		__be16 fragment;
		__be32 id;
	} extension ALIGNED;

	if (!frame || !key || !fragment)
		return OUT_OF_REACH;
	TRY(peek(frame, 0, &extension, sizeof(extension)));
	if (key->proto == 44) {
		if (extension.fragment & bpf_htons(0xfff9)) {
			fragment->part = extension.fragment & bpf_htons(0xfff8) ? LATER : FIRST;
			fragment->id = extension.id;
		}
		frame->at += 8;
	} else {
		frame->at += key->proto == 51 ? (extension.length + 2) * 4 : (extension.length + 1) * 8;
	}
	key->proto = extension.next;
	return DECODED;
}

static __always_inline enum outcome decode_ipv6(struct frame *frame, struct flow_key *key)
{
	struct ipv6_header ip;

	TRY(peek(frame, 0, &ip, sizeof(ip)));
	if (ip.version >> 4 != 6)
		return MALFORMED;
	__builtin_memcpy(key->src, ip.src, sizeof(key->src));
	__builtin_memcpy(key->dst, ip.dst, sizeof(key->dst));
	key->proto = ip.next;
	end_packet(frame, sizeof(ip), bpf_ntohs(ip.payload_length));
	frame->at += sizeof(ip);
	return DECODED;
}

static __always_inline enum outcome skip_extensions(struct frame *frame, struct flow_key *key, struct fragment *fragment)
{
#pragma nounroll
	for (int i = 0; is_extension(key->proto) && fragment->part != LATER; i++) {
		if (i == MAX_EXTENSION_HEADERS)
			return OUT_OF_REACH;
		TRY(skip_extension(frame, key, fragment));
	}
	return DECODED;
}

static __always_inline enum outcome decode_arp(struct frame *frame, struct flow_key *key)
{
	struct {
		__be16 hardware, protocol;
		__u8 hardware_size, protocol_size;
	} arp ALIGNED;

	TRY(peek(frame, 0, &arp, sizeof(arp)));
	if (arp.protocol != bpf_htons(ETH_P_IP) || arp.protocol_size != 4)
		return MALFORMED;
	TRY(peek(frame, 8 + arp.hardware_size, key->src, 4));
	return peek(frame, 12 + 2 * arp.hardware_size, key->dst, 4);
}

static __always_inline enum outcome decode_pppoe(struct frame *frame, struct flow_key *key)
{
	__be16 protocol;

	TRY(peek(frame, 6, &protocol, sizeof(protocol)));
	frame->at += 8;
	if (protocol == bpf_htons(0x0021))
		key->ethertype = ETH_P_IP;
	else if (protocol == bpf_htons(0x0057))
		key->ethertype = ETH_P_IPV6;
	else if (protocol & bpf_htons(0x8000) && !(protocol & bpf_htons(0x0100))) // RFC 1661, section 2
		key->shape = SHAPE_LINK_CONTROL;
	return DECODED;
}

static __always_inline enum outcome decode_ethernet(struct frame *frame, struct flow_key *key)
{
	__be16 word;

	frame->at = 12;
#pragma nounroll
	for (int i = 0;; i++) {
		TRY(peek(frame, 0, &word, sizeof(word)));
		key->ethertype = bpf_ntohs(word);
		if (key->ethertype != ETH_P_8021Q && key->ethertype != ETH_P_8021AD && key->ethertype != ETH_P_QINQ1)
			break;
		if (i == MAX_VLAN_TAGS)
			return OUT_OF_REACH;
		frame->at += 4;
	}
	frame->at += 2;
	if (key->ethertype == ETH_P_PPP_SES)
		return decode_pppoe(frame, key);
	if (key->ethertype < 0x0600) { // a length, followed by LLC
		key->ethertype = ETH_P_802_2;
		TRY(peek(frame, 0, &word, sizeof(word)));
		if (word == 0x4242) // spanning tree
			key->shape = SHAPE_LINK_CONTROL;
	}
	return DECODED;
}

// A packet socket may leave the protocol unset on a raw-IP link, so read the version.
static __always_inline enum outcome decode_bare(struct frame *frame, struct flow_key *key)
{
	__u8 version;

	TRY(peek(frame, 0, &version, sizeof(version)));
	if (version >> 4 == 4)
		key->ethertype = ETH_P_IP;
	else if (version >> 4 == 6)
		key->ethertype = ETH_P_IPV6;
	else if (version == 0) // the high byte of a hardware type, as on InfiniBand
		key->ethertype = ETH_P_ARP;
	else
		return MALFORMED;
	return DECODED;
}

VERIFIED_ONCE int decode_link(struct frame *frame, int ethernet, struct flow_key *key)
{
	if (!frame || !key)
		return OUT_OF_REACH;
	return ethernet ? decode_ethernet(frame, key) : decode_bare(frame, key);
}

VERIFIED_ONCE int decode_network(struct frame *frame, struct flow_key *key, struct fragment *fragment)
{
	if (!frame || !key || !fragment)
		return OUT_OF_REACH;
	if (key->ethertype == ETH_P_IP) {
		TRY(decode_ipv4(frame, key, fragment));
	} else if (key->ethertype == ETH_P_IPV6) {
		TRY(decode_ipv6(frame, key));
		TRY(skip_extensions(frame, key, fragment));
	} else {
		return key->ethertype == ETH_P_ARP ? decode_arp(frame, key) : DECODED;
	}
	return fragment->part == LATER ? DECODED : decode_transport(frame, key);
}

// Decodes whole TCP and UDP packets straight under Ethernet, with no call: where
// the CPU needs return thunks, calls would cost more than all the rest.
static __always_inline bool decode_commonest(struct frame frame, struct flow_key *key)
{
	struct fragment fragment = {};
	__be16 ethertype;

	if (peek(&frame, 12, &ethertype, sizeof(ethertype)) != DECODED)
		return false;
	frame.at = 14;
	key->ethertype = bpf_ntohs(ethertype);
	if (key->ethertype == ETH_P_IP) {
		if (decode_ipv4(&frame, key, &fragment) != DECODED || fragment.part != WHOLE)
			return false;
	} else if (key->ethertype != ETH_P_IPV6 || decode_ipv6(&frame, key) != DECODED) {
		return false;
	}
	if (key->proto == IPPROTO_UDP)
		return decode_udp(&frame, key) == DECODED;
	return key->proto == IPPROTO_TCP && decode_tcp(&frame, key) == DECODED;
}

// Decodes any frame, also after decode_commonest has given up on it.
// Returns false if only user space can decode the frame.
static __always_inline bool decode(struct frame *frame, bool ethernet, struct flow_key *key)
{
	struct fragment fragment = {};
	enum outcome outcome = decode_link(frame, ethernet, key);

	if (outcome == DECODED)
		outcome = decode_network(frame, key, &fragment);
	if (outcome == OUT_OF_REACH)
		return false;
	if (outcome == MALFORMED)
		key->shape = SHAPE_MALFORMED;
	if (fragment.part != WHOLE)
		join_fragments(key, &fragment);
	return true;
}
