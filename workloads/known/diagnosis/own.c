/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Faults in a program's own locks, and programs without one. */
#include "situation.h"

#include <fcntl.h>
#include <sys/mman.h>

#define SHARDS 64

static pthread_mutex_t stats_lock = PTHREAD_MUTEX_INITIALIZER, log_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t routes_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t counter_lock;
static struct {
	pthread_mutex_t lock;
	pthread_rwlock_t readers;
	unsigned long hits;
} CACHE_LINE buckets[SHARDS];
static int journals[MAX_THREADS];

NAMED void save_stats(int thread)
{
	if (pwrite(journals[thread], "entry", 5, 0) != 5 || fdatasync(journals[thread]))
		abort();
	keep_frame();
}

NAMED void sync_under_lock(int thread)
{
	pthread_mutex_lock(&stats_lock);
	compute_us(1);
	if (!is_fixed)
		save_stats(thread);
	pthread_mutex_unlock(&stats_lock);
	if (is_fixed)
		save_stats(thread);
	compute_us(10);
}

NAMED void compress_page(void)
{
	compute_us(300);
}

NAMED void compute_under_lock(int thread __attribute__((unused)))
{
	if (is_fixed)
		compress_page();
	pthread_mutex_lock(&stats_lock);
	if (!is_fixed)
		compress_page();
	pthread_mutex_unlock(&stats_lock);
	compute_us(30);
}

NAMED void count_hit(unsigned bucket, unsigned us)
{
	pthread_mutex_lock(&buckets[bucket].lock);
	buckets[bucket].hits++;
	compute_us(us);
	pthread_mutex_unlock(&buckets[bucket].lock);
	keep_frame();
}

NAMED void count_request(int thread __attribute__((unused)))
{
	pthread_mutex_t *lock = is_fixed ? &buckets[random_below(SHARDS)].lock : &stats_lock;

	pthread_mutex_lock(lock);
	compute_us(1);
	pthread_mutex_unlock(lock);
	keep_frame();
}

static void hot_key(int thread __attribute__((unused)))
{
	count_hit(!is_fixed && random_below(10) ? 11 : random_below(SHARDS), 2);
}

NAMED void append_to_log(void)
{
	pthread_mutex_lock(&log_lock);
	usleep(200);
	pthread_mutex_unlock(&log_lock);
	keep_frame();
}

/* Readers need only the outer lock, but its writers wait for the log while they have it. */
NAMED void nested(int thread)
{
	if (thread < 2) {
		append_to_log();
		usleep(50);
		return;
	}
	pthread_mutex_lock(&stats_lock);
	if (thread == 2 && !is_fixed)
		append_to_log();
	pthread_mutex_unlock(&stats_lock);
	if (thread == 2 && is_fixed)
		append_to_log();
	usleep(50);
}

NAMED void rebuild_routes(void)
{
	if (is_fixed)
		usleep(5000);
	pthread_rwlock_wrlock(&routes_lock);
	if (!is_fixed)
		usleep(5000);
	pthread_rwlock_unlock(&routes_lock);
	usleep(2000);
}

NAMED void slow_writer(int thread)
{
	if (!thread)
		return rebuild_routes();
	pthread_rwlock_rdlock(&routes_lock);
	pthread_rwlock_unlock(&routes_lock);
	usleep(100);
}

NAMED void find_route(int thread)
{
	pthread_rwlock_t *lock = is_fixed ? &buckets[thread].readers : &routes_lock;

	pthread_rwlock_rdlock(lock);
	pthread_rwlock_unlock(lock);
	keep_frame();
}

NAMED void count_event(int thread __attribute__((unused)))
{
	if (is_fixed)
		compute_us(10);
	pthread_spin_lock(&counter_lock);
	if (!is_fixed)
		compute_us(10);
	pthread_spin_unlock(&counter_lock);
	compute_us(1);
}

static atomic_int zone_taken;

NAMED void zone_lock(void)
{
	while (zone_taken || atomic_exchange(&zone_taken, 1))
		continue;
}

NAMED void update_zone(int thread __attribute__((unused)))
{
	if (is_fixed)
		compute_us(10);
	zone_lock();
	if (!is_fixed)
		compute_us(10);
	zone_taken = 0;
	compute_us(1);
}

NAMED void map_buffer(int thread __attribute__((unused)))
{
	static __thread char *kept;
	const size_t size = 256 << 10;
	char *buffer = kept
			       ?: mmap(NULL, size, PROT_READ | PROT_WRITE,
				       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	memset(buffer, 1, size / 16);
	if (is_fixed)
		kept = buffer;
	else
		munmap(buffer, size);
	keep_frame();
}

static void own_locks(int thread)
{
	count_hit(thread, 1);
}

static void rare_lock(int thread __attribute__((unused)))
{
	count_hit(0, 0);
	compute_us(200);
}

static void many_shards(int thread __attribute__((unused)))
{
	count_hit(random_below(SHARDS), 1);
	compute_us(5);
}

static void rare_read_lock(int thread)
{
	find_route(thread);
	compute_us(20);
}

static void set_up(void)
{
	pthread_spin_init(&counter_lock, 0);
	for (int thread = 0; thread < MAX_THREADS; thread++)
		journals[thread] = open(".", O_TMPFILE | O_WRONLY, 0600);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"sync-under-lock", sync_under_lock, 4, 2},
		{"compute-under-lock", compute_under_lock, 2, 2},
		{"one-lock", count_request, 2, 2},
		{"hot-key", hot_key, 2, 2},
		{"nested", nested, 6, 2},
		{"slow-writer", slow_writer, 4, 2},
		{"read-lock", find_route, 2, 2},
		{"spinlock", count_event, 2, 2},
		{"hand-made-spinlock", update_zone, 2, 2},
		{"map-buffer", map_buffer, 4, 2},
		{"own-locks", own_locks, 2, 2},
		{"rare-lock", rare_lock, 2, 2},
		{"many-shards", many_shards, 2, 2},
		{"rare-read-lock", rare_read_lock, 2, 2},
		{0},
	};
	return play(scenes, set_up, argc, argv);
}
