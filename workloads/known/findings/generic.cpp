// SPDX-License-Identifier: MIT OR Apache-2.0
// A lock and a caller whose names take hundreds of columns.
#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <thread>

using namespace std::chrono_literals;

template <class Rows> struct Table {
	static inline std::mutex latch;

	[[gnu::noinline]] static void load()
	{
		for (int round = 0; round < 100; round++) {
			std::this_thread::sleep_for(100us);
			std::scoped_lock held(latch);
			std::this_thread::sleep_for(2ms);
		}
	}
};

int main()
{
	using Prices = Table<std::multimap<std::wstring, std::map<std::string, double>>>;
	std::jthread helper(Prices::load);
	Prices::load();
}
