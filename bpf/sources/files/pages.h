/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Waits for a locked page, which the kernel books as waits for I/O. The sleeper's entry in the page's wait
 * queue lies on its stack, and tells the page and the flag. A page that is locked but not up to date is being
 * read, which is I/O indeed.
 */
#pragma once

#include "shared/kernel_stacks.h"
#include "state.h"

/* Enough for the frames from the tracepoint up to the function that waits. */
#define PAGE_SEARCH_WORDS 128

struct page_window {
	__u64 words[PAGE_SEARCH_WORDS];
};

DEFINE_MAP(page_windows, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct page_window, 1);

#define WQ_FLAG_WOKEN 2
/* Pages are aligned, so this bit of an address can say that the page was unlocked as the thread left. */
#define PAGE_IS_FREE 1

/* The page for whose lock the entry with its function at `address` waits, or 0. */
__noinline __u64 page_of_entry(__u64 address)
{
	struct wait_page_queue *queued =
		(void *)(address - bpf_core_field_offset(struct wait_page_queue, wait.func));
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 link = (__u64)&queued->wait.entry;

	if ((__u64)BPF_CORE_READ(queued, wait.private) != number_of(task) ||
	    (__u64)BPF_CORE_READ(queued, bit_nr) != bpf_core_enum_value(enum pageflags, PG_locked))
		return 0;
	/* An entry leaves its queue after the wake-up. Without one, it is left over from an earlier wait. */
	if (next_link(link) == link && task->__state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE))
		return 0;
	return (__u64)BPF_CORE_READ(queued, folio) |
	       (BPF_CORE_READ(queued, wait.flags) & WQ_FLAG_WOKEN ? PAGE_IS_FREE : 0);
}

struct page_search {
	struct page_window *window;
	__u64 from, page;
};

static long check_for_entry(__u32 index, struct page_search *search)
{
	if (search->window->words[below(PAGE_SEARCH_WORDS, index)] != page_wake_function)
		return 0;
	search->page = page_of_entry(search->from + index * sizeof(__u64));
	return search->page != 0;
}

/* The page whose lock the current thread is about to sleep for, or 0. Its stack is in use above `from`. */
__noinline __u64 contended_page(__u64 from)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct page_search search = {.from = from};
	__u64 bytes = number_of(user_registers(task)) - from, flags = 0;
	__u32 only = 0;

	search.window = bpf_map_lookup_elem(&page_windows, &only);
	barrier_var(bytes);
	if (bytes > sizeof(*search.window))
		bytes = sizeof(*search.window);
	if (!search.window || bpf_probe_read_kernel(search.window, bytes, (void *)from))
		return 0;
	bpf_loop(bytes / sizeof(__u64), check_for_entry, &search, 0);
	/* A page begins with its flags, under a type that changes. */
	if (search.page)
		bpf_probe_read_kernel(&flags, sizeof(flags), (void *)(search.page & ~PAGE_IS_FREE));
	return flags >> bpf_core_enum_value(enum pageflags, PG_uptodate) & 1 ? search.page : 0;
}

static __always_inline void files_switching(struct files_thread *state, struct task_struct *task,
					    void *context)
{
	bool is_preempted = (__u8) * (__u64 *)context;
	__u64 page, stack;

	if (!sees_pages || !page_wake_function || is_preempted || !BPF_CORE_READ_BITFIELD(task, in_iowait))
		return;
	page = contended_page(number_of(context));
	if (!page)
		return;
	stack = marked_kernel_stack(context, UNWINDER_SCHEDULER, 0);
	state->page_stack = stack & MARKS_OF_BPF ? 0 : without_marks(stack);
	state->locked_page = page;
}

__noinline int begin_page_wait(struct files_thread *state)
{
	if (!state)
		return 0;
	state->page_wait.key = (struct row_key){
		.space = state->thread.space, .stack = state->page_stack, .metric = METRIC_PAGE_WAIT};
	state->page_wait.ledger_tag = ledger_tag(METRIC_PAGE_WAIT, state->locked_page & ~PAGE_IS_FREE);
	begin_timed_wait(&state->page_wait, &state->thread, bpf_get_current_task_btf(), 0,
			 bpf_ktime_get_ns());
	if (state->locked_page & PAGE_IS_FREE)
		wake_up(&state->page_wait, state->page_wait.started_at);
	return 0;
}

/* The current thread has unlocked the page. */
static __always_inline void blame_page_waker(struct timed_wait *wait, void *context)
{
	struct ledger *ledger = ledger_at(wait->ledger);
	__u64 ns = ledger ? ledger_take(&ledger->word, wait->woken_at) : 0, stack;
	__u32 share = share_of_blame(wait, ns);

	if (!weight_of(share))
		return;
	stack = marked_kernel_stack(context, UNWINDER_RELEASES, 0);
	if (stack & MARKS_OF_BPF)
		return;
	wait->holder_stack = without_marks(stack);
	record_waker(wait, 0, ns, share);
}
