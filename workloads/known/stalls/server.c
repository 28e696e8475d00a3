// SPDX-License-Identifier: MIT OR Apache-2.0
// A busy server with planted stalls. In each, its workers wait for session_lock, whose holder waits for a
// second lock. It prints each stall's root holder and longest wait. Usage: server MILLISECONDS
// [CAUSE@MILLISECOND]...
// With `-` for its time, it reads causes from its input, and their stalls are twice as long.
#include "../user/known.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define WORKERS 4
// All of it is the zero page, so only its page tables take memory: 2 MiB for each GiB, which take 1 ms to
// walk.
#define BALLAST_BYTES (strtoul(getenv("BALLAST_GIB") ?: "64", NULL, 10) << 30)

static pthread_mutex_t session_lock = PTHREAD_MUTEX_INITIALIZER, log_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_over;
static atomic_ullong requests, longest_wait_ns;
static uint64_t hold_ns;
static pid_t server;
static int journal;

// A root holder takes its lock when it is told to, and answers with its thread id.
struct root {
	const char *cause, *name;
	void (*hold)(struct root *);
	void (*wait)(void);
	bool is_process;
	int orders[2], answers[2];
};

static void answer(struct root *root)
{
	pid_t own = gettid();

	if (write(root->answers[1], &own, sizeof(own)) < 0)
		abort();
}

static void compute(unsigned rounds)
{
	for (uint64_t state = rounds; rounds--; state = state * 6364136223846793005ull + 1)
		__asm__ volatile("" : "+r"(state));
}

NAMED static void flush_log(struct root *root)
{
	pthread_mutex_lock(&log_lock);
	answer(root);
	sleep_for(hold_ns);
	pthread_mutex_unlock(&log_lock);
	compute(1);
}

NAMED static void compress_log(struct root *root)
{
	pthread_mutex_lock(&log_lock);
	answer(root);
	for (uint64_t end = now() + hold_ns; now() < end;)
		compute(1000);
	pthread_mutex_unlock(&log_lock);
	compute(1);
}

NAMED static void append_to_log(void)
{
	pthread_mutex_lock(&log_lock);
	pthread_mutex_unlock(&log_lock);
	compute(1);
}

NAMED static void copy_journal(struct root *root)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", journal);
	int own = open(path, O_RDONLY);

	flock(own, LOCK_EX);
	answer(root);
	sleep_for(hold_ns);
	flock(own, LOCK_UN);
	close(own);
}

NAMED static void write_journal(void)
{
	flock(journal, LOCK_EX);
	flock(journal, LOCK_UN);
	compute(1);
}

NAMED static void measure_memory(struct root *root)
{
	char text[4096];

	snprintf(text, sizeof(text), "/proc/%d/smaps_rollup", server);
	int file = open(text, O_RDONLY);

	answer(root);
	if (read(file, text, sizeof(text)) < 0)
		abort();
	close(file);
}

NAMED static void grow_buffer(void)
{
	munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
	compute(1);
}

static struct root roots[] = {
	{.cause = "sleep", .name = "flusher", .hold = flush_log, .wait = append_to_log},
	{.cause = "compute", .name = "compressor", .hold = compress_log, .wait = append_to_log},
	{.cause = "file", .name = "backup", .hold = copy_journal, .wait = write_journal, .is_process = true},
	{.cause = "proc", .name = "agent", .hold = measure_memory, .wait = grow_buffer, .is_process = true},
};

static void *obey(void *argument)
{
	struct root *root = argument;
	char order;

	prctl(PR_SET_NAME, root->name);
	while (read(root->orders[0], &order, 1) == 1)
		root->hold(root);
	return NULL;
}

// A process is orphaned, so that it is in the target of `-- server` but not in that of `--pid`.
static void start_root(struct root *root)
{
	if (pipe(root->orders) || pipe(root->answers))
		abort();
	if (!root->is_process)
		return;
	if (!fork()) {
		close(root->orders[1]);
		if (!fork())
			obey(root);
		_exit(0);
	}
	wait(NULL);
}

NAMED static void serve_request(void)
{
	uint64_t start = now();

	pthread_mutex_lock(&session_lock);
	uint64_t waited_ns = now() - start;

	if (waited_ns > longest_wait_ns)
		longest_wait_ns = waited_ns;
	compute(1000);
	pthread_mutex_unlock(&session_lock);
	compute(3000);
}

static void *work(void *unused)
{
	uint64_t served = 0;

	prctl(PR_SET_NAME, "worker");
	for (; !is_over; served++)
		serve_request();
	requests += served;
	return unused;
}

NAMED static void run_batch(struct root *root)
{
	pid_t holder;

	longest_wait_ns = 0;
	pthread_mutex_lock(&session_lock);
	if (write(root->orders[1], "", 1) < 0 || read(root->answers[0], &holder, sizeof(holder)) < 0)
		abort();
	// The agent answers just before it takes its lock.
	sleep_for(5 * MS);
	root->wait();
	pthread_mutex_unlock(&session_lock);
	sleep_for(100 * MS);
	printf("{\"root\": \"%s\", \"tid\": %d, \"wait_ns\": %llu}\n", root->name, holder, longest_wait_ns);
}

static void plant(const char *cause)
{
	for (struct root *root = roots; root < roots + COUNT(roots); root++)
		if (!strcmp(cause, root->cause))
			run_batch(root);
}

static void sleep_until(uint64_t start, const char *milliseconds)
{
	uint64_t at = start + atol(milliseconds ?: "0") * MS, present = now();

	sleep_for(at > present ? at - present : 0);
}

int main(int count, char **arguments)
{
	char path[] = "/tmp/journal-XXXXXX", line[16];
	pthread_t workers[WORKERS];
	bool has_ballast = false;

	if (count < 2 || (journal = mkstemp(path)) < 0)
		return 2;
	bool reads_causes = !strcmp(arguments[1], "-");

	unlink(path);
	setlinebuf(stdout);
	server = getpid();
	hold_ns = (reads_causes ? 600 : 300) * MS;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	for (size_t at = 0; at < COUNT(roots); at++)
		start_root(&roots[at]);
	for (int at = 2; at < count; at++)
		has_ballast |= !strncmp(arguments[at], "proc", 4);
	if (has_ballast)
		mmap(NULL, BALLAST_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	for (size_t at = 0; at < COUNT(roots); at++)
		if (!roots[at].is_process)
			start_thread(obey, &roots[at]);
	for (int at = 0; at < WORKERS; at++)
		workers[at] = start_thread(work, NULL);
	uint64_t start = now();

	printf("{\"pid\": %d}\n", server);
	while (reads_causes && scanf("%15s", line) == 1)
		plant(line);
	for (int at = 2; at < count; at++) {
		char *cause = strsep(&arguments[at], "@");

		sleep_until(start, arguments[at]);
		plant(cause);
	}
	sleep_until(start, arguments[1]);
	is_over = true;
	for (int at = 0; at < WORKERS; at++)
		pthread_join(workers[at], NULL);
	printf("{\"ops_per_s\": %.0f}\n", requests * 1e9 / (now() - start));
}
