/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * For a word that shows other CPUs the fields beside it. x86 keeps stores in order, and loads too. Elsewhere
 * only an atomic operation that returns a value does, as Linux 6.1 has no BPF instruction for a fence.
 */
#pragma once

#define COMPILER_BARRIER() asm volatile("" ::: "memory")

#if defined(__TARGET_ARCH_x86)

/* Stores `value` after all that comes before it. */
#define PUBLISH(word, value)                                                                                 \
	({                                                                                                   \
		COMPILER_BARRIER();                                                                          \
		*(volatile typeof(word) *)&(word) = (value);                                                 \
	})

/* Loads `word` before all that comes after it. */
#define OBSERVE(word)                                                                                        \
	({                                                                                                   \
		typeof(word) seen = *(volatile typeof(word) *)&(word);                                       \
                                                                                                             \
		COMPILER_BARRIER();                                                                          \
		seen;                                                                                        \
	})

#else

#define PUBLISH(word, value) __atomic_exchange_n(&(word), value, __ATOMIC_SEQ_CST)
#define OBSERVE(word) __sync_val_compare_and_swap(&(word), 0, 0)

#endif
