// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Who a socket belongs to. The task that is running when a frame leaves is
// often another, so the owner is noted when the socket is made, and changed
// only for a task that is seen to hold it.
#pragma once

#include "path.h"

#define MAX_PID_NAMESPACE_LEVELS 33
#define MAX_DESCRIPTORS_SEARCHED 4096

struct owner {
	__u64 executable, cgroup; // keys of the paths map
	__u64 incarnation;        // changes with the process, and when it runs another program
	__u32 pid;                // 0 outside the reader's PID namespace
	__u32 uid;
	__u8 comm[16];
};

struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_CLONE); // accepted sockets inherit it
	__type(key, int);
	__type(value, struct owner);
} owners SEC(".maps");

// For sockets whose storage the verifier puts out of reach: those that are older
// than the monitor, and the listener behind a SYN-ACK.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 131072);
	__type(key, __u64); // address_of(sk)
	__type(value, struct owner);
} owners_by_address SEC(".maps");

struct pid_search {
	struct pid *pid;
	struct owner *owner;
};

static long find_visible_pid(__u32 level, struct pid_search *search)
{
	struct pid *pid = search->pid;
	struct upid *upid = (void *)pid + bpf_core_field_offset(struct pid, numbers) + level * bpf_core_type_size(struct upid);

	if (level > BPF_CORE_READ(pid, level))
		return 1;
	if (BPF_CORE_READ(upid, ns, ns.inum) != reader_pidns)
		return 0;
	search->owner->pid = BPF_CORE_READ(upid, nr);
	return 1;
}

static __always_inline __u64 incarnation_of(struct task_struct *task)
{
	return (__u64)BPF_CORE_READ(task, tgid) << 32 | (__u32)BPF_CORE_READ(task, self_exec_id);
}

VERIFIED_ONCE int describe(__u64 task_address, struct owner *owner)
{
	if (!owner)
		return 0;
	struct task_struct *task = (void *)task_address;
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	struct pid_search search = { BPF_CORE_READ(leader, thread_pid), owner };

	owner->pid = 0;
	owner->incarnation = incarnation_of(task);
	bpf_loop(MAX_PID_NAMESPACE_LEVELS, find_visible_pid, &search, 0);
	owner->uid = BPF_CORE_READ(task, cred, euid.val);
	BPF_CORE_READ_STR_INTO(&owner->comm, leader, comm);
	owner->executable = store_executable(task);
	owner->cgroup = store_cgroup(task);
	return 0;
}

// A global function takes no typed pointer, and no cast makes the verifier forget a type.
static __always_inline __u64 as_number(const void *pointer)
{
	__u64 number = 0;

	bpf_probe_read_kernel(&number, sizeof(number), &pointer);
	return number;
}

// A new socket can get a closed one's address, but then has storage of its own.
// A packet socket has not, since no hook sees it being made, so its inode stands in.
static __always_inline __u64 address_of(const struct sock *sk)
{
	if (sk->__sk_common.skc_family == AF_PACKET)
		return BPF_CORE_READ(sk, sk_socket, file, f_inode, i_ino) | 1ULL << 62;
	return (__u64)sk;
}

// A socket gets its cookie when first asked for it, which the transmit hook may not do.
static __always_inline __u64 socket_id(const struct sock *sk)
{
	return sk->__sk_common.skc_cookie.counter ?: address_of(sk);
}

static __always_inline struct owner *claim(void *sk)
{
	struct owner *owner = bpf_sk_storage_get(&owners, sk, NULL, BPF_SK_STORAGE_GET_F_CREATE);

	describe(bpf_get_current_task(), owner);
	return owner;
}

#define DESCRIPTORS_A_STEP 8 // every table's size is a multiple

struct file_search {
	struct file **table, *wanted;
	bool found;
};

static long find_file(__u32 step, struct file_search *search)
{
	struct file *files[DESCRIPTORS_A_STEP] = {};
	__u64 differs = 1;

	bpf_probe_read_kernel(files, sizeof(files), search->table + step * DESCRIPTORS_A_STEP);
#pragma unroll
	for (int i = 0; i < DESCRIPTORS_A_STEP; i++)
		differs &= files[i] != search->wanted;
	search->found = !differs;
	return search->found;
}

// A socket passes to the running task if that holds it, and is not its owner as
// recorded: it was inherited, or the owner has since become another user or program.
VERIFIED_ONCE int passes_to_current_task(__u64 sock_address, __u64 incarnation, __u32 uid)
{
	const struct sock *sk = (void *)sock_address;
	struct task_struct *task = (void *)bpf_get_current_task();

	if (incarnation == incarnation_of(task) && uid == BPF_CORE_READ(task, cred, euid.val))
		return false;
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file_search search = { BPF_CORE_READ(table, fd), BPF_CORE_READ(sk, sk_socket, file) };
	__u32 count = BPF_CORE_READ(table, max_fds);

	if (search.wanted)
		bpf_loop((count < MAX_DESCRIPTORS_SEARCHED ? count : MAX_DESCRIPTORS_SEARCHED) / DESCRIPTORS_A_STEP, find_file, &search, 0);
	return search.found;
}

static __always_inline const struct owner *owner_of(struct sock *sk)
{
	__u8 state = sk->__sk_common.skc_state;
	__u64 address;

	if (!is_watched(sk) || state == TCP_TIME_WAIT) // a guest's, across a bridge; or only a remnant
		return NULL;
	if (state == TCP_NEW_SYN_RECV) {
		address = (__u64)BPF_CORE_READ(sk, __sk_common.skc_listener);
		return bpf_map_lookup_elem(&owners_by_address, &address);
	}
	const struct owner *owner = bpf_sk_storage_get(&owners, sk, NULL, 0);
	if (!owner && !BPF_CORE_READ_BITFIELD(sk, sk_kern_sock)) {
		address = address_of(sk);
		owner = bpf_map_lookup_elem(&owners_by_address, &address);
	}
	if (passes_to_current_task(as_number(sk), owner ? owner->incarnation : 0, owner ? owner->uid : -1))
		return claim(sk);
	return owner;
}
