/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Parts of a C++ service, whose locks are members of objects on the heap. Usage: storefront SCENE */
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include <sys/socket.h>
#include <unistd.h>

using namespace std::chrono_literals;

static const bool is_fixed = getenv("FIXED");

/* A connection to a server that takes half a millisecond to answer. */
class Backend
{
	int ends[2];
	std::thread server;

	void serve()
	{
		for (long key; read(ends[1], &key, sizeof key) == sizeof key;) {
			std::this_thread::sleep_for(500us);
			if (write(ends[1], &key, sizeof key) != sizeof key)
				abort();
		}
	}

      public:
	Backend()
	{
		if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
			abort();
		server = std::thread(&Backend::serve, this);
	}

	~Backend()
	{
		close(ends[0]);
		server.join();
		close(ends[1]);
	}

	long ask(long key)
	{
		if (write(ends[0], &key, sizeof key) != sizeof key ||
		    read(ends[0], &key, sizeof key) != sizeof key)
			abort();
		return key;
	}
};

struct PriceCache {
	std::mutex prices_mutex;
	std::unordered_map<long, long> prices;

	[[gnu::noinline]] long price_of(long item, Backend &backend)
	{
		std::unique_lock guard(prices_mutex);
		if (auto found = prices.find(item); found != prices.end())
			return found->second;
		if (is_fixed)
			guard.unlock();
		long price = backend.ask(item);
		if (is_fixed)
			guard.lock();
		return prices[item] = price;
	}
};

struct ConnectionPool {
	std::mutex pool_mutex;
	std::condition_variable returned;
	std::vector<std::unique_ptr<Backend>> spare;

	[[gnu::noinline]] std::unique_ptr<Backend> borrow_connection()
	{
		std::unique_lock guard(pool_mutex);
		returned.wait(guard, [this] { return !spare.empty(); });
		auto connection = std::move(spare.back());
		spare.pop_back();
		return connection;
	}

	[[gnu::noinline]] void give_back(std::unique_ptr<Backend> connection)
	{
		{
			std::lock_guard guard(pool_mutex);
			spare.push_back(std::move(connection));
		}
		returned.notify_one();
	}
};

/* Each thread calls `worker` once, which returns how many requests it served before `stopping`. */
template <typename Worker> static void measure(int threads, Worker worker)
{
	std::atomic<bool> stopping = false;
	std::atomic<long> served = 0;
	std::vector<std::jthread> workers;
	auto start = std::chrono::steady_clock::now();

	for (int thread = 0; thread < threads; thread++)
		workers.emplace_back([&, thread] { served += worker(thread, stopping); });
	std::this_thread::sleep_for(2s);
	stopping = true;
	workers.clear();
	std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
	printf("{\"threads\": %d, \"ops_per_s\": %.0f}\n", threads, served / taken.count());
}

static void look_up_prices()
{
	auto cache = std::make_unique<PriceCache>();

	measure(6, [&](int thread, auto &stopping) {
		Backend backend;
		std::mt19937_64 random(thread);
		long served = 0;
		/* One request in twenty is for an item that nobody has asked for. */
		for (; !stopping; served++)
			cache->price_of(random() % 20 ? random() % 50 : random() / 2, backend);
		return served;
	});
}

static void place_orders()
{
	const int threads = 12;
	auto pool = std::make_unique<ConnectionPool>();

	for (int made = 0; made < (is_fixed ? threads : 3); made++)
		pool->give_back(std::make_unique<Backend>());
	measure(threads, [&](int, auto &stopping) {
		long served = 0;
		for (; !stopping; served++) {
			auto connection = pool->borrow_connection();
			connection->ask(served);
			pool->give_back(std::move(connection));
			/* The client takes a moment to send its next order. */
			std::this_thread::sleep_for(100us);
		}
		return served;
	});
}

int main(int argc, char **argv)
{
	std::string scene = argc > 1 ? argv[1] : "";

	if (scene == "prices") {
		look_up_prices();
	} else if (scene == "orders") {
		place_orders();
	} else {
		fprintf(stderr, "usage: %s prices|orders\n", argv[0]);
		return 2;
	}
}
