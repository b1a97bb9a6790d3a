//go:build ignore

// SPDX-License-Identifier: MIT OR GPL-2.0-only

// The entry points. The cgroup hooks run for every process on the machine, so
// they always allow, and record only the watched namespace.

#include "bypass.h"
#include "count.h"
#include "decode.h"
#include "hot.h"
#include "link.h"

char __license[] SEC("license") = "Dual MIT/GPL";

// Keep these types in the object for bpf2go.
const struct event *unused_event;
const enum shape *unused_shape;
const enum event_kind *unused_event_kind;
const enum bypass_kind *unused_bypass_kind;

SEC("tp_btf/net_dev_start_xmit")
int BPF_PROG(count_frame, struct sk_buff *skb, const struct net_device *dev)
{
	if (dev->nd_net.net->net_cookie != watched_netns || !is_counted(dev))
		return 0;

	struct event event;
	struct sock *sk = skb->sk;
	event.key = (struct flow_key){ .ifindex = dev->ifindex, .mark = skb->mark };
	if (sk)
		event.key.socket = socket_id(sk);

	bool ethernet = dev->type == ARPHRD_ETHER || dev->type == ARPHRD_LOOPBACK;
	__u16 network_offset = ethernet ? 0 : skb->network_header - (skb->data - skb->head);
	struct frame frame = { (__u64)skb->data, skb->len - skb->data_len, skb->len, network_offset };
	bool decoded = (ethernet && decode_commonest(frame, &event.key)) || decode(&frame, ethernet, &event.key);

	// Decoding before it is armed means that counting never starts amid a datagram's fragments.
	if (!armed)
		return 0;

	struct wire_size size = wire_size(skb);
	__u32 live = live_table;
	struct slots *slots = bpf_map_lookup_elem(&hot_flows, &live);
	if (!slots)
		return 0;
	struct slot *slot = slot_for(slots, &event.key);
	if (decoded && add_to_slot(slot, &event.key, size))
		return 0;

	void *table = decoded ? bpf_map_lookup_elem(&tables, &live) : NULL;
	struct tally *tally = table ? bpf_map_lookup_elem(table, &event.key) : NULL;
	if (tally) {
		add(tally, size);
		offer_slot(slot, &event.key, tally->buffers);
		return 0;
	}
	event.ethernet = ethernet;
	event.network_offset = network_offset;
	__builtin_memset(event.padding, 0, sizeof(event.padding));
	count_first(table, skb, &event, size);
	return 0;
}

SEC("cgroup/sock_create")
int own_new_socket(struct bpf_sock *sk)
{
	if (bpf_get_netns_cookie(sk) != watched_netns)
		return 1;
	bpf_get_socket_cookie(sk);
	claim(sk);
	return 1;
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(own_listener, struct sock *sk, int old_state, int new_state)
{
	__u64 address = (__u64)sk;

	if ((old_state != TCP_LISTEN && new_state != TCP_LISTEN) || !is_watched(sk))
		return 0;
	if (new_state != TCP_LISTEN) { // it closes, or this is its copy for a new connection
		bpf_map_delete_elem(&owners_by_address, &address);
		bpf_get_socket_cookie(sk);
		return 0;
	}
	const struct owner *owner = bpf_sk_storage_get(&owners, sk, NULL, 0);
	if (owner)
		bpf_map_update_elem(&owners_by_address, &address, owner, BPF_ANY);
	return 0;
}

SEC("iter/task_file")
int own_old_socket(struct bpf_iter__task_file *ctx)
{
	struct task_struct *task = ctx->task;
	struct file *file = ctx->file;

	if (!task || !file)
		return 0;
	struct socket *socket = bpf_sock_from_file(file);
	if (!socket)
		return 0;
	const struct sock *sk = socket->sk;
	if (!sk || sk->__sk_common.skc_family == AF_UNIX || !is_watched(sk))
		return 0;
	__u64 address = address_of(sk);
	struct owner owner = {};
	describe(as_number(task), &owner);
	bpf_map_update_elem(&owners_by_address, &address, &owner, BPF_NOEXIST);
	return 0;
}

SEC("cgroup/setsockopt")
int notice_bypass(struct bpf_sockopt *option)
{
	note_bypass(option);
	// Otherwise older kernels fail other programs' large calls, such as iptables-legacy's.
	if (option->optlen > 4096)
		option->optlen = 0;
	return 1;
}
