// SPDX-License-Identifier: MIT OR Apache-2.0
// Processes that fault one page in again and again, or that read the same pages from the disk. Each counts
// the faults in which it slept, and times them.
//
// Usage: pages shared|cold FILE
#include "workers.h"

#define COLD_BYTES (16 << 20)

static volatile char *pages;

static void *fault_shared_page(void *number)
{
	for (uint64_t end = now() + 700 * MS; now() < end;) {
		long earlier_sleeps = sleeps();
		uint64_t start = now();

		pages[0] = 1;
		uint64_t ns = now() - start;
		long slept = sleeps() - earlier_sleeps;

		if (slept) {
			account->wait_ns += ns;
			account->waits += slept;
		}
		madvise((void *)pages, 1, MADV_DONTNEED);
	}
	return number;
}

static void *read_cold_pages(void *number)
{
	uint64_t start = now();

	for (size_t at = 0; at < COLD_BYTES; at += 4096)
		(void)pages[at];
	account->wait_ns += now() - start;
	account->waits += sleeps();
	return number;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: pages shared|cold FILE");
	bool is_cold = !strcmp(argv[1], "cold");
	size_t bytes = is_cold ? COLD_BYTES : 1;
	int file = open_or_create(argv[2]);

	if (write(file, memset(malloc(bytes), 1, bytes), bytes) != (ssize_t)bytes)
		err(1, "write");
	pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (pages == MAP_FAILED)
		err(1, "mmap");
	if (is_cold && (fsync(file) || posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) ||
			madvise((void *)pages, bytes, MADV_RANDOM)))
		err(1, "cannot empty the cache");
	open_account();
	run_processes(4, is_cold ? read_cold_pages : fault_shared_page);
	print_account();
}
