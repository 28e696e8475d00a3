/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The kernel types that tell locks and their owners. A ___suffix is a second view of one type. */
#pragma once

#include "shared/kernel_types.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

/* Only the places of the locks are of interest, but CO-RE wants a member of the same kind. */
struct opaque {
	int unused;
};

struct rw_semaphore {
	int unused;
};

struct rt_mutex_base {
	struct task_struct *owner;
};

struct rwbase_rt {
	struct opaque rtmutex;
};

struct mm_struct___locks {
	struct opaque mmap_lock;
	unsigned long task_size;
	struct linux_binfmt *binfmt;
	struct task_struct *owner;
};

struct sighand_struct {
	struct opaque siglock;
};

struct zone {
	struct opaque lock;
	struct pglist_data *zone_pgdat;
};

struct pglist_data {
	struct zone node_zones[1];
	struct opaque __lruvec;
};

struct lruvec {
	struct opaque lru_lock;
	struct pglist_data *pgdat;
};

struct mem_cgroup_per_node {
	struct lruvec lruvec;
};

struct mem_cgroup {
	struct mem_cgroup_per_node *nodeinfo[0];
};

enum cgroup_subsys_id {
	memory_cgrp_id,
};

struct cfs_rq {
	struct rq *rq;
};

struct sched_entity___locks {
	struct cfs_rq *cfs_rq;
};

struct task_struct___locks {
	struct mm_struct___locks *active_mm;
	struct sighand_struct *sighand;
	struct sched_entity___locks se;
};

struct kmem_cache {
	unsigned int size;
	unsigned int object_size;
	unsigned int red_left_pad;
	int refcount;
	struct {
		unsigned int x;
	} oo;
	const char *name;
};

struct page {
	unsigned long compound_head;
};

struct slab {
	struct kmem_cache *slab_cache;
};

#pragma clang attribute pop
