// SPDX-License-Identifier: MIT OR GPL-2.0-only

// Paths of executables and cgroups, kept for user space because /proc has
// forgotten a short-lived process by the time its packet is judged.
#pragma once

#include "settings.h"

#define PATH_BYTES 512
#define NAME_BYTES 256
#define MAX_PATH_STEPS 64

struct stored_path {
	__u32 length;
	__u32 complete; // set last, and only if the walk reached the root
	__u8 names[PATH_BYTES + NAME_BYTES]; // NUL-terminated, leaf first
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 2048);
	__type(key, __u64);
	__type(value, struct stored_path);
} paths SEC(".maps");

static const struct stored_path empty_path;

struct walk {
	struct stored_path *path;
	void *node;
	struct mount *mount;
};

// Returns the path to fill in, or NULL if it is known.
static __always_inline struct stored_path *begin_path(__u64 id)
{
	struct stored_path *path = bpf_map_lookup_elem(&paths, &id);

	if (path)
		return NULL;
	if (bpf_map_update_elem(&paths, &id, &empty_path, BPF_NOEXIST))
		return NULL;
	return bpf_map_lookup_elem(&paths, &id);
}

// Both of these return 1 to end a bpf_loop.
static __always_inline long end_path(struct stored_path *path)
{
	path->complete = true;
	return 1;
}

static __always_inline long append_name(struct stored_path *path, const void *name)
{
	__u64 length = *(volatile __u32 *)&path->length;

	if (length >= PATH_BYTES)
		return 1;
	long copied = bpf_probe_read_kernel_str(path->names + length, NAME_BYTES, name);
	if (copied <= 0)
		return 1;
	path->length = length + copied;
	return 0;
}

static long climb_directory(__u32 step, struct walk *walk)
{
	struct dentry *dentry = walk->node;
	struct mount *mount = walk->mount;

	if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		walk->node = BPF_CORE_READ(mount, mnt_mountpoint);
		walk->mount = BPF_CORE_READ(mount, mnt_parent);
		return walk->mount == mount ? end_path(walk->path) : 0;
	}
	walk->node = BPF_CORE_READ(dentry, d_parent);
	if (append_name(walk->path, BPF_CORE_READ(dentry, d_name.name)))
		return 1;
	return walk->node == dentry ? end_path(walk->path) : 0; // a memfd is its own parent
}

static long climb_cgroup(__u32 step, struct walk *walk)
{
	struct kernfs_node *node = walk->node;

	if (bpf_core_field_exists(node->__parent))
		walk->node = BPF_CORE_READ(node, __parent);
	else
		walk->node = BPF_CORE_READ(node, parent);
	if (!walk->node || BPF_CORE_READ(node, id) == root_cgroup)
		return end_path(walk->path);
	return append_name(walk->path, BPF_CORE_READ(node, name));
}

// Returns the id under which the path of the task's executable is stored.
static __always_inline __u64 store_executable(struct task_struct *task)
{
	struct file *file = BPF_CORE_READ(task, mm, exe_file);
	struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
	void *vfsmount = BPF_CORE_READ(file, f_path.mnt);

	if (!file)
		return 0;
	// The name's hash is salted with its directory, so a move or a copy changes the id.
	__u64 id = BPF_CORE_READ(dentry, d_name.hash_len);
	id = id * 0x9e3779b97f4a7c15 + BPF_CORE_READ(file, f_inode, i_ino);
	id = (id * 0x9e3779b97f4a7c15 + (__u64)vfsmount) | 1ULL << 63; // cgroup ids are small
	struct walk walk = { begin_path(id), dentry, vfsmount - bpf_core_field_offset(struct mount, mnt) };
	if (walk.path)
		bpf_loop(MAX_PATH_STEPS, climb_directory, &walk, 0);
	return id;
}

static __always_inline __u64 store_cgroup(struct task_struct *task)
{
	struct kernfs_node *node = BPF_CORE_READ(task, cgroups, dfl_cgrp, kn);
	__u64 id = BPF_CORE_READ(node, id);
	struct walk walk = { begin_path(id), node };

	if (walk.path)
		bpf_loop(MAX_PATH_STEPS, climb_cgroup, &walk, 0);
	return id;
}
