// SPDX-License-Identifier: MIT OR Apache-2.0
// Blocks one thread on each primitive of C++ and Abseil. Prints how long each waited, and how often it slept.
#include "known.h"
#include <absl/synchronization/mutex.h>
#include <array>
#include <condition_variable>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

namespace store
{

struct Shard {
	long entries;
	std::mutex mutex;
};

struct {
	long hits;
	std::array<Shard, 4> shards;
} cache;

std::shared_mutex catalog;
absl::Mutex index, gate;
absl::CondVar gate_opened;
std::mutex queue_lock;
std::condition_variable queue_ready;
std::promise<void> promise;
bool released;

NAMED void on_mutex()
{
	std::lock_guard guard(cache.shards[2].mutex);
}

NAMED void on_read()
{
	std::shared_lock guard(catalog);
}

NAMED void on_write()
{
	std::unique_lock guard(catalog);
}

NAMED void on_absl()
{
	absl::MutexLock guard(&index);
}

NAMED void on_absl_when()
{
	absl::MutexLock guard(&gate, absl::Condition(&released));
}

NAMED void on_absl_cond()
{
	absl::MutexLock guard(&gate);
	while (!released)
		gate_opened.Wait(&gate);
}

NAMED void on_condvar()
{
	std::unique_lock guard(queue_lock);
	queue_ready.wait(guard, [] { return released; });
}

NAMED void on_future()
{
	promise.get_future().wait();
}

NAMED void release_all()
{
	{
		absl::MutexLock outer(&gate);
		std::lock_guard inner(queue_lock);
		released = true;
	}
	gate_opened.Signal();
	queue_ready.notify_one();
	promise.set_value();
	cache.shards[2].mutex.unlock();
	catalog.unlock();
	index.Unlock();
}

} // namespace store

int main(int argc, char **)
{
	using namespace store;
	waiter waiters[] = {ROW(on_mutex),     ROW(on_read),      ROW(on_write),   ROW(on_absl),
			    ROW(on_absl_when), ROW(on_absl_cond), ROW(on_condvar), ROW(on_future)};
	std::vector<std::thread> threads;

	cache.shards[2].mutex.lock();
	catalog.lock();
	store::index.Lock();
	for (auto &waiter : waiters)
		threads.emplace_back(run_waiter, &waiter);
	keep_them_waiting(argc);
	release_all();
	for (auto &thread : threads)
		thread.join();
	print_waiters(waiters, COUNT(waiters));
}
