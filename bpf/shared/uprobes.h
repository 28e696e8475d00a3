/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the program of a uprobe needs in order to run safely. */
#pragma once

#include "common.h"

extern void bpf_preempt_disable(void) __weak __ksym;
extern void bpf_preempt_enable(void) __weak __ksym;

/* This field came with the verifier that lets a global function be called with preemption off. */
struct bpf_subprog_info {
	bool might_sleep : 1;
} __attribute__((preserve_access_index));

/* Always 0, which the compiler must not know. */
const volatile __u32 makes_tail_call = 0;

/* One for each source, as programs that attach in different ways may not share one. */
#define DEFINE_NO_PROGRAMS(name) DEFINE_MAP(name, BPF_MAP_TYPE_PROG_ARRAY, __u32, __u32, 1)

/*
 * From Linux 6.13, large frames lie on a stack of which each CPU has one for each program. Nothing keeps a
 * uprobe's program from being preempted by another run of itself, which would overwrite the pointers there.
 * So preemption goes off. In 6.13 and 6.14 it cannot, but there a program that has a tail call, even one
 * that never runs, keeps its frames on the thread's stack.
 */
#define WITH_OWN_FRAMES(context, no_programs, call)                                                          \
	({                                                                                                   \
		if (makes_tail_call)                                                                         \
			bpf_tail_call(context, &no_programs, 0);                                             \
		if (bpf_core_field_exists(struct bpf_subprog_info, might_sleep)) {                           \
			bpf_preempt_disable();                                                               \
			call;                                                                                \
			bpf_preempt_enable();                                                                \
		} else {                                                                                     \
			call;                                                                                \
		}                                                                                            \
	})
