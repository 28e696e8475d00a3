/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Finds the object that a kernel lock is part of, while that object is sure to exist. User space turns the
 * container and the offset into a name; it also names static and per-CPU locks, from the address alone.
 *
 * A word that is read on a guess about the object is only ever compared. Followed as a pointer, it could lead
 * into a device's memory, on which a read acts.
 */
#pragma once

#include "shared/ring.h"
#include "shared/scope.h"
#include "state.h"
#include "types.h"

#define SLAB_ORDER_SHIFT 16
#define MAX_ZONES 8
#define SMALLEST_PAGE 4096

extern struct kmem_cache *bpf_get_kmem_cache(__u64 address) __weak __ksym;

#define FOUND_IN(event, structure, at)                                                                       \
	({                                                                                                   \
		__builtin_memcpy((event)->container, structure, sizeof(structure));                          \
		(event)->offset = (at);                                                                      \
		true;                                                                                        \
	})

static __always_inline __u64 read_word(__u64 address)
{
	__u64 word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

/* A guard page lies between any two mappings of the kernel, so within a page of a lock there is no device. */
static __always_inline __u64 read_near(__u64 lock, __u64 address)
{
	return address - lock + SMALLEST_PAGE < 2 * SMALLEST_PAGE - sizeof(__u64) ? read_word(address) : 0;
}

/* Only an address space has these two words of the current one, each at its place. */
static __always_inline bool is_mm(__u64 lock, __u64 mm)
{
	struct mm_struct___locks *known =
		BPF_CORE_READ((struct task_struct___locks *)bpf_get_current_task(), active_mm);
	__u64 format = read_near(lock, mm + bpf_core_field_offset(struct mm_struct___locks, binfmt));
	__u64 size = read_near(lock, mm + bpf_core_field_offset(struct mm_struct___locks, task_size));

	return format && format == (__u64)BPF_CORE_READ(known, binfmt) &&
	       size == BPF_CORE_READ(known, task_size);
}

/* Gives the lock's instance, or 0. */
__noinline __u64 find_in_mm(struct kernel_group_event *event, __u64 address, __u32 kind)
{
	__u64 offset = bpf_core_field_offset(struct mm_struct___locks, mmap_lock);
	struct task_struct *owner = (void *)bpf_get_current_task();
	struct mm_struct___locks *mm = (void *)BPF_CORE_READ(owner, mm);

	if (!event)
		return 0;
	if (address - (__u64)mm - offset >= bpf_core_type_size(struct rw_semaphore)) {
		if (kind == KERNEL_RT_MUTEX && bpf_core_type_exists(struct rwbase_rt))
			offset += bpf_core_field_offset(struct rwbase_rt, rtmutex);
		mm = (void *)(address - offset);
		if (!is_mm(address, (__u64)mm))
			return 0;
		owner = bpf_core_field_exists(mm->owner) ? BPF_CORE_READ(mm, owner) : NULL;
	}
	FOUND_IN(event, "mm_struct", address - (__u64)mm);
	return visible_id((__u64)BPF_CORE_READ(owner, group_leader)) ?: address;
}

/* Every node has two zones at least. One pointer back is no proof: the heap is full of those. */
static __always_inline bool is_zone(__u64 lock, __u64 zone)
{
	__u64 field = zone + bpf_core_field_offset(struct zone, zone_pgdat),
	      size = bpf_core_type_size(struct zone);
	__u64 node = read_near(lock, field),
	      place = zone - node - bpf_core_field_offset(struct pglist_data, node_zones);

	return place < MAX_ZONES * size && place % size == 0 &&
	       (read_near(lock, field + size) == node || (place && read_near(lock, field - size) == node));
}

struct node_search {
	/* The array in a memory cgroup that has an entry for each node. */
	__u64 entries;
	__u64 node;
	bool found;
};

static long compare_node(__u32 number, struct node_search *search)
{
	struct mem_cgroup_per_node *entry = (void *)read_word(search->entries + number * sizeof(__u64));

	search->found = (__u64)BPF_CORE_READ(entry, lruvec.pgdat) == search->node;
	return search->found;
}

/* A list of pages points to its node. The waiter's own memory cgroup knows the nodes that it has used. */
static __always_inline bool is_lruvec(__u64 lock, __u64 lruvec)
{
	struct node_search search = {
		.node = read_near(lock, lruvec + bpf_core_field_offset(struct lruvec, pgdat))};
	__u64 groups = (__u64)BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), cgroups), group;

	if (!search.node || !bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
		return false;
	if (lruvec - search.node == bpf_core_field_offset(struct pglist_data, __lruvec))
		return true;
	group = read_word(groups + bpf_core_field_offset(struct css_set, subsys) +
			  bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id) * sizeof(__u64));
	search.entries = group + bpf_core_field_offset(struct mem_cgroup, nodeinfo);
	bpf_loop(kernel_setup.node_count, compare_node, &search, 0);
	return search.found;
}

__noinline int find_in_known_structure(struct kernel_group_event *event, __u64 address)
{
	struct task_struct___locks *task = (void *)bpf_get_current_task();
	__u64 offset = bpf_core_field_offset(struct sighand_struct, siglock);

	if (!event)
		return false;
	if (address - offset == (__u64)BPF_CORE_READ(task, sighand))
		return FOUND_IN(event, "sighand_struct", offset);

	offset = bpf_core_field_offset(struct zone, lock);
	if (is_zone(address, address - offset))
		return FOUND_IN(event, "zone", offset);

	if (!bpf_core_field_exists(struct lruvec, pgdat))
		return false;
	offset = bpf_core_field_offset(struct lruvec, lru_lock);
	if (is_lruvec(address, address - offset))
		return FOUND_IN(event, "lruvec", offset);
	return false;
}

/* What the slab field of an address's page holds, which is a cache only if the page is a slab. */
__noinline __u64 slab_field_of(__u64 address)
{
	__u64 frame = (address - read_word(kernel_setup.direct_map_variable)) / kernel_setup.page_size;
	__u64 page = read_word(kernel_setup.page_array_variable) + frame * bpf_core_type_size(struct page);
	__u64 head;

	if (!bpf_core_field_exists(struct page, compound_head) ||
	    !bpf_core_field_exists(struct slab, slab_cache) ||
	    frame >= read_word(kernel_setup.page_count_variable))
		return 0;
	head = BPF_CORE_READ((struct page *)page, compound_head);
	return (__u64)BPF_CORE_READ((struct slab *)(head & 1 ? head - 1 : page), slab_cache);
}

static __always_inline __u64 cache_of(__u64 address)
{
	__u64 cache, cache_of_caches;

	if (bpf_ksym_exists(bpf_get_kmem_cache))
		return number_of(bpf_get_kmem_cache(address));
	if (!kernel_setup.direct_map_variable)
		return 0;
	/* Before Linux 6.13. Every cache comes from the one cache that comes from itself. */
	cache = slab_field_of(address);
	cache_of_caches = slab_field_of(cache);
	return cache_of_caches && slab_field_of(cache_of_caches) == cache_of_caches ? cache : 0;
}

__noinline int find_in_slab(struct kernel_group_event *event, __u64 address)
{
	struct kmem_cache *cache = (void *)cache_of(address);
	__u64 slab_bytes;

	if (!event || !cache || !bpf_core_field_exists(cache->oo))
		return false;
	/* A cache that others were merged into holds objects of several types, and so does kmalloc's. */
	if (BPF_CORE_READ(cache, refcount) > 1)
		return false;
	bpf_probe_read_kernel_str(event->container, sizeof(event->container), BPF_CORE_READ(cache, name));
	if (!__builtin_memcmp(event->container, "kmalloc-", 8))
		return false;
	/* A slab is aligned to its own size. */
	slab_bytes = (__u64)kernel_setup.page_size << (BPF_CORE_READ(cache, oo.x) >> SLAB_ORDER_SHIFT);
	event->offset = ((address & (slab_bytes - 1)) - BPF_CORE_READ(cache, red_left_pad)) %
			BPF_CORE_READ(cache, size);
	event->object_size = BPF_CORE_READ(cache, object_size);
	return true;
}

static __always_inline void describe(struct kernel_lock *lock, __u64 address, __u32 kind)
{
	struct kernel_group_event event = {.type = FIRST_OF(kernel)};
	__u64 instance = find_in_mm(&event, address, kind), group = address;

	if (instance || find_in_known_structure(&event, address) || find_in_slab(&event, address)) {
		event.id = event.offset;
		for (unsigned int i = 0; i < sizeof(event.container) / sizeof(__u64); i++)
			event.id = mix(event.id, ((const __u64 *)event.container)[i]);
		event.id >>= 1;
		if (was_announced(event.id)) {
			group = event.id;
		} else if (!bpf_ringbuf_output(&events, &event, sizeof(event), BPF_RB_NO_WAKEUP)) {
			set_announced(event.id);
			group = event.id;
		}
	}
	lock->group = group;
	lock->instance = instance ?: address;
}

/* Memory is freed and used again, so a description holds only this long. */
#define DESCRIPTION_LIFE_NS 10000000

static __always_inline bool is_described(struct kernel_lock *lock, __u64 now)
{
	__u64 described_at = OBSERVE(lock->described_at);

	return described_at && elapsed(described_at, now) < DESCRIPTION_LIFE_NS;
}

/* Makes sure that the lock has a record, with its group up to date. */
__noinline int describe_kernel_lock(__u64 address, __u32 kind, __u64 now)
{
	static const struct kernel_lock unknown_lock;
	struct kernel_lock *lock = bpf_map_lookup_elem(&kernel_locks, &address);

	if (!lock) {
		bpf_map_update_elem(&kernel_locks, &address, &unknown_lock, BPF_NOEXIST);
		lock = bpf_map_lookup_elem(&kernel_locks, &address);
		if (!lock)
			return 0;
	}
	if (is_described(lock, now))
		return 0;
	describe(lock, address, kind);
	PUBLISH(lock->described_at, now);
	return 0;
}

/* Null only if there is no room for its record. */
static __always_inline struct kernel_lock *described_lock(__u64 address, __u32 kind, __u64 now)
{
	struct kernel_lock *lock = bpf_map_lookup_elem(&kernel_locks, &address);

	if (!lock || !is_described(lock, now)) {
		describe_kernel_lock(address, kind, now);
		lock = bpf_map_lookup_elem(&kernel_locks, &address);
	}
	return lock && OBSERVE(lock->described_at) ? lock : NULL;
}

/*
 * User space runs this once on each CPU. A run queue is a per-CPU variable whose place BTF gives, so its
 * address locates all the others.
 */
__u64 run_queue_found;

SEC("?raw_tp")
int find_run_queue(void *context)
{
	struct task_struct___locks *task = (void *)bpf_get_current_task();

	if (bpf_core_field_exists(task->se.cfs_rq) && bpf_core_field_exists(struct cfs_rq, rq))
		run_queue_found = (__u64)BPF_CORE_READ(task, se.cfs_rq, rq);
	return 0;
}
