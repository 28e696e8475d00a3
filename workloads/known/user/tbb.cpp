// SPDX-License-Identifier: MIT OR Apache-2.0
// Blocks one thread on each lock of oneTBB while its workers have nothing to do. Prints how long each waited.
#include "known.h"
#include <atomic>
#include <oneapi/tbb/concurrent_queue.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/mutex.h>
#include <oneapi/tbb/rw_mutex.h>
#include <oneapi/tbb/task_arena.h>
#include <thread>
#include <vector>

tbb::mutex ledger;
tbb::rw_mutex catalog;
tbb::concurrent_bounded_queue<int> requests;

NAMED void on_mutex()
{
	tbb::mutex::scoped_lock guard(ledger);
}

NAMED void on_read()
{
	tbb::rw_mutex::scoped_lock guard(catalog, false);
}

NAMED void on_write()
{
	tbb::rw_mutex::scoped_lock guard(catalog, true);
}

NAMED void on_queue()
{
	int request;

	requests.pop(request);
}

NAMED void release_all()
{
	ledger.unlock();
	catalog.unlock();
	requests.push(1);
}

int main(int argc, char **)
{
	waiter waiters[] = {ROW(on_mutex), ROW(on_read), ROW(on_write), ROW(on_queue)};
	tbb::global_control limit(tbb::global_control::max_allowed_parallelism, 4);
	tbb::task_arena arena(4);
	std::vector<std::thread> threads;
	std::atomic<int> done;

	for (int i = 0; i < 3; i++) {
		arena.enqueue([&] {
			compute_for(5 * MS);
			done++;
		});
	}
	while (done < 3)
		sleep_for(MS);
	ledger.lock();
	catalog.lock();
	for (auto &waiter : waiters)
		threads.emplace_back(run_waiter, &waiter);
	keep_them_waiting(argc);
	release_all();
	for (auto &thread : threads)
		thread.join();
	print_waiters(waiters, COUNT(waiters));
}
