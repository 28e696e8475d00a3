/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Kernel stacks at a fraction of the 3 us that the kernel's unwinder takes.
 *
 * A return address fixes the size of the frame above it. So if the words that held a stack's return
 * addresses, counted from the program's context, hold them again, it is the same stack. Stale copies of
 * an address cannot be told from the real one and become witnesses too: they can cost a miss, but never
 * give a wrong stack.
 */
#pragma once

#include "arch.h"
#include "ring.h"

/* User space fills this in: in order, and apart. Unused entries start at the highest address. */
struct code_range code_ranges[MAX_CODE_RANGES];

#define STACK_CACHE_SETS 8
#define STACK_CACHE_WAYS 6
#define STACK_WINDOW_WORDS 512

struct cached_stack {
	__u64 marked_id;
	__u32 witness_count;
	/* When user space was last known to remember the stack. */
	__u32 epoch;
	/* A witness is a word of the raw stack that held one of the return addresses. */
	__u16 witness_words[MAX_KERNEL_FRAMES];
	__u32 witness_low_bits[MAX_KERNEL_FRAMES];
};

/* Programs interrupt each other, so each sort has one of these on each CPU. */
enum unwinder_use {
	UNWINDER_WAITS,
	UNWINDER_RELEASES,
	UNWINDER_SCHEDULER,
	UNWINDER_SPARE,
	UNWINDER_COUNT,
};

struct unwinder {
	__u64 busy;
	/* The program's context, and the top of the thread's stack. Stored in a map, they become numbers. */
	volatile __u64 context, top;
	__u64 window_words;
	__u64 set;
	struct kernel_stack_event event;
	__u64 window[STACK_WINDOW_WORDS];
	struct cached_stack cache[STACK_CACHE_SETS][STACK_CACHE_WAYS];
};

DEFINE_MAP(unwinders, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct unwinder, UNWINDER_COUNT);
/* There is one task walk at a time, whatever the number of CPUs. */
DEFINE_MAP(walk_unwinder, BPF_MAP_TYPE_ARRAY, __u32, struct unwinder, 1);

static __always_inline __u64 without_marks(__u64 marked_id)
{
	return marked_id & ~(__u64)MARK_BITS;
}

/* The frames of the program itself and of its dispatch lie below the context. */
#define FRAMES_BELOW_CONTEXT 3
/* Learning costs more than unwinding, which would hurt where stacks seldom repeat. */
#define LEARN_ONE_IN 4
#define CODE_RANGE_SEARCH_STEPS 10

_Static_assert(1 << CODE_RANGE_SEARCH_STEPS == MAX_CODE_RANGES, "the search must cover the table");

/* Outermost first: a stack of another depth then fails at once. */
__noinline int stack_matches(const struct cached_stack *stack, const struct unwinder *unwinder)
{
	__u64 left;

	if (!stack || !unwinder)
		return false;
	left = stack->witness_count;
	for (int step = 0; step < MAX_KERNEL_FRAMES && left; step++) {
		__u64 witness = below(MAX_KERNEL_FRAMES, --left), word = stack->witness_words[witness];

		if (word >= unwinder->window_words ||
		    (__u32)unwinder->window[below(STACK_WINDOW_WORDS, word)] !=
			    stack->witness_low_bits[witness])
			return false;
	}
	return true;
}

/* Copies the thread's stack from the context up. That fails on an interrupt's own stack, or a deep one. */
static __always_inline bool copy_window(struct unwinder *unwinder, const struct pt_regs *regs)
{
	__u64 bytes;

	unwinder->top = (__u64)regs;
	bytes = unwinder->top - unwinder->context;
	unwinder->window_words = 0;
	barrier_var(bytes);
	if (bytes > sizeof(unwinder->window) ||
	    bpf_probe_read_kernel(unwinder->window, bytes, (void *)unwinder->context))
		return false;
	unwinder->window_words = bytes / sizeof(__u64);
	return true;
}

__noinline __u64 recall_kernel_stack(struct unwinder *unwinder, __u32 hint)
{
	const struct pt_regs *regs = user_registers(bpf_get_current_task_btf());
	struct system_call call;
	__u64 set;

	if (!unwinder || !copy_window(unwinder, regs))
		return 0;
	read_system_call(&call, regs);
	set = below(STACK_CACHE_SETS, mix(mix(0, call.number), hint) >> 32);
	unwinder->set = set;
	for (int way = 0; way < STACK_CACHE_WAYS; way++) {
		struct cached_stack *stack = &unwinder->cache[set][way];

		if (!stack->witness_count || !stack_matches(stack, unwinder))
			continue;
		if (stack->epoch != control.epoch && !(stack->marked_id & MARKS_OF_BPF) &&
		    !was_announced(without_marks(stack->marked_id)))
			return stack->witness_count = 0;
		stack->epoch = control.epoch;
		return stack->marked_id;
	}
	return 0;
}

__noinline __u64 marks_at(__u64 address)
{
	const struct code_range *range;
	__u64 at = 0;

	/* No branches, which the verifier would multiply. */
	for (int step = CODE_RANGE_SEARCH_STEPS - 1; step >= 0; step--) {
		__u64 start = code_ranges[below(MAX_CODE_RANGES, at | 1 << step)].addresses.start;

		at |= (1 ^ (address - start) >> 63) << step;
	}
	range = &code_ranges[below(MAX_CODE_RANGES, at)];
	return address >= range->addresses.start && address < range->addresses.end ? range->marks : 0;
}

struct survey {
	struct unwinder *unwinder;
	__u64 hash;
	__u64 marks;
	__u64 past_program;
};

static long survey_frame(__u32 index, struct survey *survey)
{
	__u64 address = survey->unwinder->event.frames[index % MAX_KERNEL_FRAMES];
	__u64 marks = marks_at(address - 1);

	/* The first frames are those of the program that asks, and of its dispatch. */
	if (!survey->past_program && marks & MARKS_OF_BPF)
		return 0;
	survey->past_program = 1;
	survey->hash = mix(survey->hash, address);
	if (survey->marks >> MARK_NUMBER_SHIFT)
		marks &= (1 << MARK_NUMBER_SHIFT) - 1;
	survey->marks |= marks;
	return 0;
}

/* A bit for each frame but the outermost, whose place the kernel's stack randomisation moves. */
__noinline __u64 frames_equal_to(const struct kernel_stack_event *event, __u64 word)
{
	__u64 equal = 0;

	/* Code lies within a few gigabytes, and most words are nowhere near it. */
	if (!event || (word - event->frames[FRAMES_BELOW_CONTEXT] + (1ull << 32)) >> 33)
		return 0;
	for (int i = 0; i < MAX_KERNEL_FRAMES; i++) {
		__u64 difference = event->frames[i] ^ word;

		barrier_var(difference);
		equal |= (1 ^ (difference | -difference) >> 63) << i;
	}
	return equal & ((1ull << ((event->depth - 1) % MAX_KERNEL_FRAMES)) - 1);
}

struct search {
	struct unwinder *unwinder;
	struct cached_stack *stack;
	__u64 frames_found;
};

static long find_witness(__u32 index, struct search *search)
{
	__u64 at = index, word, frames, slot;

	barrier_var(at);
	if (at >= STACK_WINDOW_WORDS)
		return 1;
	/* Where a signature stands, kernel code has ones. */
	word = search->unwinder->window[at] | ~settings.address_mask;
	frames = frames_equal_to(&search->unwinder->event, word);
	if (!frames)
		return 0;
	search->frames_found |= frames;
	slot = below(MAX_KERNEL_FRAMES, search->stack->witness_count++);
	search->stack->witness_words[slot] = at;
	search->stack->witness_low_bits[slot] = word;
	return 0;
}

__noinline int remember_kernel_stack(struct unwinder *unwinder, __u64 marked_id)
{
	__u64 needed, way = bpf_get_prandom_u32() % STACK_CACHE_WAYS;
	struct search search = {.unwinder = unwinder};
	struct cached_stack *set;

	/* The real return addresses must all be in the window, or a stale copy could stand in for one. */
	if (!unwinder || !unwinder->window_words || unwinder->event.depth <= FRAMES_BELOW_CONTEXT + 1)
		return 0;
	set = unwinder->cache[unwinder->set % STACK_CACHE_SETS];
	for (int other = STACK_CACHE_WAYS - 1; other >= 0; other--) {
		if (!set[other].witness_count)
			way = other;
	}
	barrier_var(way);
	if (way >= STACK_CACHE_WAYS)
		return 0;
	search.stack = &set[way];
	search.stack->witness_count = 0;
	search.stack->marked_id = marked_id;
	bpf_loop(unwinder->window_words, find_witness, &search, 0);
	needed = (1ull << ((unwinder->event.depth - 1) % MAX_KERNEL_FRAMES)) - (1 << FRAMES_BELOW_CONTEXT);
	if (needed & ~search.frames_found || search.stack->witness_count > MAX_KERNEL_FRAMES)
		search.stack->witness_count = 0;
	return 0;
}

/* Takes the frames that the kernel has just unwound into unwinder->event. */
__noinline __u64 learn_kernel_stack(struct unwinder *unwinder)
{
	struct survey survey = {.unwinder = unwinder};
	__u64 id;

	if (!unwinder || !unwinder->event.depth) {
		count(COUNTER_LOST_STACKS, 1);
		return MARK_OWN_PROGRAM;
	}
	bpf_loop(unwinder->event.depth, survey_frame, &survey, 0);
	id = without_marks(survey.hash);
	if (!(survey.marks & MARKS_OF_BPF) && !was_announced(id)) {
		unwinder->event.type = EVENT_KERNEL_STACK;
		unwinder->event.id = id;
		if (bpf_ringbuf_output(&events, &unwinder->event, sizeof(unwinder->event),
				       BPF_RB_NO_WAKEUP)) {
			count(COUNTER_LOST_STACKS, 1);
			return survey.marks;
		}
		set_announced(id);
	}
	if (bpf_get_prandom_u32() % LEARN_ONE_IN == 0)
		remember_kernel_stack(unwinder, id | survey.marks);
	return id | survey.marks;
}

static __always_inline struct unwinder *claim_unwinder(__u32 use)
{
	struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &use);

	return unwinder && !__sync_lock_test_and_set(&unwinder->busy, 1) ? unwinder : NULL;
}

/*
 * The id of the current kernel stack, with its code_marks in the low bits. `hint` is anything that
 * sorts stacks, such as the type of lock. A stack that is lost counts as one of our own programs',
 * because that is the safe guess.
 */
static __always_inline __u64 marked_kernel_stack(void *context, __u32 use, __u32 hint)
{
	struct unwinder *unwinder = claim_unwinder(use) ?: claim_unwinder(UNWINDER_SPARE);
	__u64 marked_id;
	long bytes;

	if (!unwinder) {
		count(COUNTER_LOST_STACKS, 1);
		return MARK_OWN_PROGRAM;
	}
	unwinder->context = (__u64)context;
	marked_id = recall_kernel_stack(unwinder, hint);
	if (!marked_id) {
		bytes = bpf_get_stack(context, unwinder->event.frames, sizeof(unwinder->event.frames), 0);
		unwinder->event.depth = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
		marked_id = learn_kernel_stack(unwinder);
	}
	barrier();
	unwinder->busy = 0;
	return marked_id;
}

/* For the task walk. */
static __always_inline __u64 sleeping_kernel_stack(struct task_struct *task)
{
	__u32 only = 0;
	struct unwinder *unwinder = bpf_map_lookup_elem(&walk_unwinder, &only);
	long bytes;

	if (!unwinder)
		return 0;
	bytes = bpf_get_task_stack(task, unwinder->event.frames, sizeof(unwinder->event.frames), 0);
	unwinder->event.depth = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
	return without_marks(learn_kernel_stack(unwinder));
}
