// SPDX-License-Identifier: MIT OR Apache-2.0
// One thread is slow to get memory from the kernel, and another waits for the allocator's lock meanwhile.
// Prints how long it waited. Linked with jemalloc or tcmalloc.
#include "known.h"
#include <sys/mman.h>
#include <sys/syscall.h>

#define LARGE (64 << 20)

// For jemalloc: both threads share an arena.
const char *malloc_conf = "narenas:1";

static __thread volatile bool is_slow;
static volatile bool is_held;
static void *volatile blocks[2];

static void delay(void)
{
	if (!is_slow)
		return;
	is_slow = false;
	is_held = true;
	sleep_for(400 * MS);
}

// The allocators call one of these two with their lock held.
void *mmap(void *address, size_t length, int protection, int flags, int file, off_t offset)
{
	delay();
	return (void *)syscall(SYS_mmap, address, length, protection, flags, file, offset);
}

void *sbrk(intptr_t increment)
{
	extern void *__sbrk(intptr_t);

	delay();
	return __sbrk(increment);
}

NAMED static void on_malloc(void)
{
	blocks[0] = malloc(LARGE);
}

NAMED static void *grow_heap(void *unused)
{
	// A thread's first call sets up its cache, which may take other locks.
	blocks[1] = malloc(1);
	is_slow = true;
	blocks[1] = malloc(LARGE);
	return unused;
}

int main(void)
{
	struct waiter waiter = ROW(on_malloc);
	pthread_t holder = start_thread(grow_heap, NULL);

	for (int waited_ms = 0; !is_held; waited_ms++) {
		if (waited_ms == 10000)
			abort();
		sleep_for(MS);
	}
	run_waiter(&waiter);
	pthread_join(holder, NULL);
	print_waiters(&waiter, 1);
}
