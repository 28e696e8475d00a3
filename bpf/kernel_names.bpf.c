// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Finds the object that a kernel lock is part of, while that object is sure to exist. Each test checks
 * itself against pointers in the object, so none needs the kernel's data symbols. User space turns the
 * container and the offset into a name; it also names static and per-CPU locks, from the address alone.
 */
#include "kernel_locks.h"

#define SLAB_ORDER_SHIFT 16
#define MAX_ZONES 8

extern struct kmem_cache *bpf_get_kmem_cache(__u64 address) __weak __ksym;

/* Types reach the generated Rust only if something refers to them. */
struct {
	enum kernel_limits kernel_limits;
	enum kernel_kind kernel_kind;
	enum kernel_blame kernel_blame;
	enum code_marks code_marks;
	struct kernel_stack_event kernel_stack_event;
	struct kernel_group_event kernel_group_event;
} exported_kernel_types;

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

/* The process whose address space this is, if it is one. */
static __always_inline __u64 leader_of_mm(struct mm_struct___locks *mm)
{
	struct task_struct *task = (void *)bpf_get_current_task();

	if ((void *)BPF_CORE_READ(task, mm) != mm) {
		if (!bpf_core_field_exists(mm->owner))
			return 0;
		task = BPF_CORE_READ(mm, owner);
	}
	return (void *)BPF_CORE_READ(task, mm) == mm ? (__u64)BPF_CORE_READ(task, group_leader) : 0;
}

/* Gives the lock's instance, or 0. */
__noinline __u64 find_in_mm(struct kernel_group_event *event, __u64 address, __u32 kind)
{
	__u64 offset = bpf_core_field_offset(struct mm_struct___locks, mmap_lock), leader;
	__u64 own = (__u64)BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), mm);

	if (!event)
		return 0;
	if (address - own - offset < bpf_core_type_size(struct rw_semaphore))
		offset = address - own;
	else if (kind == KERNEL_RT_MUTEX && bpf_core_type_exists(struct rwbase_rt))
		offset += bpf_core_field_offset(struct rwbase_rt, rtmutex);
	leader = leader_of_mm((void *)(address - offset));
	if (!leader)
		return 0;
	FOUND_IN(event, "mm_struct", offset);
	return visible_id(leader) ?: address;
}

/* Every node has two zones at least. One pointer back is no proof: the heap is full of those. */
static __always_inline bool is_node(__u64 address)
{
	struct pglist_data *node = (void *)address;

	return node && BPF_CORE_READ(node, node_zones[0].zone_pgdat) == node &&
	       BPF_CORE_READ(node, node_zones[1].zone_pgdat) == node;
}

__noinline int find_in_known_structure(struct kernel_group_event *event, __u64 address)
{
	struct task_struct___locks *task = (void *)bpf_get_current_task();
	__u64 offset = bpf_core_field_offset(struct sighand_struct, siglock), node;

	if (!event)
		return false;
	if (address - offset == (__u64)BPF_CORE_READ(task, sighand))
		return FOUND_IN(event, "sighand_struct", offset);

	offset = bpf_core_field_offset(struct zone, lock);
	node = (__u64)BPF_CORE_READ((struct zone *)(address - offset), zone_pgdat);
	if (address - node < MAX_ZONES * bpf_core_type_size(struct zone) && is_node(node))
		return FOUND_IN(event, "zone", offset);

	if (!bpf_core_field_exists(struct lruvec, pgdat))
		return false;
	offset = bpf_core_field_offset(struct lruvec, lru_lock);
	if (is_node((__u64)BPF_CORE_READ((struct lruvec *)(address - offset), pgdat)))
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
	    !bpf_core_field_exists(struct slab, slab_cache))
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
	struct kernel_group_event event = {.type = EVENT_KERNEL_GROUP};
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
	barrier();
	lock->described_at = now;
	return 0;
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
