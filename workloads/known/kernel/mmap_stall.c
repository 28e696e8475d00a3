// SPDX-License-Identifier: MIT OR Apache-2.0
// A storm on mmap_lock, and one mprotect of very many pages that holds it for long. It prints that call's
// time.
#include "../user/known.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define CHURNERS 4
// All of it is the zero page, so only its page tables take memory: 64 MiB.
#define BALLAST_BYTES (32ul << 30)

static atomic_bool is_over;
static char *ballast;

static char *map(size_t bytes, int protection)
{
	char *memory = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (memory == MAP_FAILED)
		abort();
	return memory;
}

static void *churn(void *unused)
{
	while (!is_over)
		munmap(map(1, PROT_READ | PROT_WRITE), 1);
	return unused;
}

static void *stall(void *unused)
{
	sleep_for(1500 * MS);
	uint64_t start = now();

	mprotect(ballast, BALLAST_BYTES, PROT_NONE);
	printf("{\"stall_ns\": %" PRIu64 "}\n", now() - start);
	sleep_for(100 * MS);
	is_over = true;
	return unused;
}

int main(void)
{
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	ballast = map(BALLAST_BYTES, PROT_READ);
	start_thread(stall, NULL);
	run_threads(CHURNERS, churn);
}
