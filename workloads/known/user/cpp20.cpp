// SPDX-License-Identifier: MIT OR Apache-2.0
// Blocks one thread on each way to wait that C++20 added. Prints how long each waited.
#include "known.h"
#include <atomic>
#include <barrier>
#include <latch>
#include <semaphore>
#include <thread>
#include <vector>

std::atomic<int> turn;
std::atomic<bool> is_open;
std::latch started(1);
std::barrier finish_line(2);
std::counting_semaphore<4> tickets(0);
std::atomic<int> resumed;

NAMED void on_atomic()
{
	turn.wait(0);
	resumed++;
}

NAMED void on_atomic_bool()
{
	is_open.wait(false);
	resumed++;
}

NAMED void on_latch()
{
	started.wait();
	resumed++;
}

NAMED void on_barrier()
{
	finish_line.arrive_and_wait();
	resumed++;
}

NAMED void on_semaphore()
{
	tickets.acquire();
	resumed++;
}

NAMED void release_all()
{
	turn = 1;
	turn.notify_one();
	is_open = true;
	is_open.notify_one();
	started.count_down();
	finish_line.arrive_and_drop();
	tickets.release();
	resumed++;
}

int main(int argc, char **)
{
	waiter waiters[] = {ROW(on_atomic), ROW(on_atomic_bool), ROW(on_latch), ROW(on_barrier),
			    ROW(on_semaphore)};
	std::vector<std::thread> threads;

	for (auto &waiter : waiters)
		threads.emplace_back(run_waiter, &waiter);
	keep_them_waiting(argc);
	release_all();
	for (auto &thread : threads)
		thread.join();
	print_waiters(waiters, COUNT(waiters));
}
