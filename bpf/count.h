// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The counters, and the events that tell user space about them early.
#pragma once

#include "key.h"
#include "owner.h"
#include "size.h"
#include "transport.h"

#define HEADER_SAMPLE 512  // any header chain that is not contrived, and a DNS question
#define STREAM_SAMPLE 3328 // two whole OpenVPN records, wherever a TCP segment starts

struct tally {
	__u64 buffers, extra_segments, bytes;
	__u64 first, last; // CLOCK_BOOTTIME
	struct owner owner;
};

struct flow_table {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 65536);
	__type(key, struct flow_key);
	__type(value, struct tally);
};

// Deleting from a live table loses packets, so user space makes the two take
// turns, and drains the idle one.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 2);
	__type(key, __u32);
	__array(values, struct flow_table);
} tables SEC(".maps"); // filled by the loader

volatile __u32 live_table;

enum event_kind {
	EVENT_ANNOUNCE,  // a table has a new entry, and keeps its counts
	EVENT_OVERFLOW,  // the table is full, so the event carries the counts
	EVENT_UNDECODED, // the sample must be decoded, and the event carries the counts
};

struct event {
	struct flow_key key;
	struct tally tally;
	__u32 frame_length;
	__u16 sample_length, network_offset;
	__u8 kind, ethernet;
	__u8 padding[6];
	// The sample follows.
};

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
} events SEC(".maps");

volatile __u32 armed;
volatile __s32 announcements_left; // refilled at each swap, so a flood of flows cannot fill the event buffer
__u64 lost_packets;

static __always_inline void add(struct tally *tally, struct wire_size size)
{
	__sync_fetch_and_add(&tally->buffers, 1);
	__sync_fetch_and_add(&tally->bytes, size.bytes);
	if (size.segments > 1)
		__sync_fetch_and_add(&tally->extra_segments, size.segments - 1);
	tally->last = bpf_ktime_get_boot_ns();
}

static __always_inline void send(struct sk_buff *skb, struct event *event, enum event_kind kind, __u32 sample)
{
	__u64 length = skb->len < sample ? skb->len : sample;

	event->kind = kind;
	event->frame_length = skb->len;
	event->sample_length = length;
	if (bpf_skb_output(skb, &events, length << 32 | BPF_F_CURRENT_CPU, event, sizeof(*event)) && kind != EVENT_ANNOUNCE)
		__sync_fetch_and_add(&lost_packets, 1 + event->tally.extra_segments);
}

// Counts a frame that has no entry in the table. Without a table, it was not decoded.
static __always_inline void count_first(void *table, struct sk_buff *skb, struct event *event, struct wire_size size)
{
	struct sock *sk = skb->sk;
	const struct owner *owner = sk ? owner_of(sk) : NULL;
	__u64 now = bpf_ktime_get_boot_ns();

	event->tally = (struct tally){ 1, size.segments - 1, size.bytes, now, now };
	if (owner)
		event->tally.owner = *owner;
	if (!table)
		return send(skb, event, EVENT_UNDECODED, HEADER_SAMPLE);
	if (!bpf_map_update_elem(table, &event->key, &event->tally, BPF_NOEXIST)) {
		if (announcements_left > 0) {
			announcements_left--;
			send(skb, event, EVENT_ANNOUNCE, event->key.proto == IPPROTO_TCP ? STREAM_SAMPLE : HEADER_SAMPLE);
		}
		return;
	}
	struct tally *raced = bpf_map_lookup_elem(table, &event->key);
	if (raced)
		add(raced, size);
	else
		send(skb, event, EVENT_OVERFLOW, 0);
}
