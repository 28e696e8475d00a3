// SPDX-License-Identifier: MIT OR Apache-2.0
// Locks that must fold into one row, and locks that must not. -DREBUILT adds code, data and a caller.
#include "known.h"

#define SHARDS 64
#define HOLD() sleep_for(500 * US)

#ifdef REBUILT
long padding[1000] = {1};
#endif

static struct bucket {
	long entries;
	pthread_mutex_t latch;
} buckets[16];

static struct {
	pthread_mutex_t readers, writers;
} registry;

struct account {
	long balance;
	pthread_mutex_t mutex;
};

struct shard {
	long keys[3];
	pthread_mutex_t mutex;
};

static struct account *account;
static struct shard *shards;
static pthread_mutex_t *log_mutex, *mail_mutex, *left_mutex, *right_mutex;
static pthread_barrier_t together;
long wrapped_calls;

#define ACCOUNT_USER(name, amount)                                                                           \
	static NAMED void name(struct account *target)                                                       \
	{                                                                                                    \
		pthread_mutex_lock(&target->mutex);                                                          \
		target->balance += amount;                                                                   \
		HOLD();                                                                                      \
		pthread_mutex_unlock(&target->mutex);                                                        \
	}

#ifdef REBUILT
ACCOUNT_USER(accrue_interest, 1)
#endif
ACCOUNT_USER(deposit, 5)
ACCOUNT_USER(withdraw, -5)
ACCOUNT_USER(audit, 0)

static NAMED void take_lock(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	__atomic_fetch_add(&wrapped_calls, 1, __ATOMIC_RELAXED);
}

// A wrapper that only a --wrapper option can reveal.
static NAMED void briefly_hold(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	HOLD();
	pthread_mutex_unlock(mutex);
}

static NAMED void write_log(void)
{
	take_lock(log_mutex);
	HOLD();
	pthread_mutex_unlock(log_mutex);
}

static NAMED void send_mail(void)
{
	take_lock(mail_mutex);
	HOLD();
	pthread_mutex_unlock(mail_mutex);
}

static NAMED void touch_shard(size_t key)
{
	struct shard *shard = &shards[key % SHARDS];

	pthread_mutex_lock(&shard->mutex);
	shard->keys[0]++;
	HOLD();
	pthread_mutex_unlock(&shard->mutex);
}

static NAMED void visit_both(void)
{
	pthread_mutex_lock(left_mutex);
	HOLD();
	pthread_mutex_unlock(left_mutex);
	pthread_barrier_wait(&together);
	pthread_mutex_lock(right_mutex);
	HOLD();
	pthread_mutex_unlock(right_mutex);
}

// Every thread starts each step at once, so all but one of them wait.
#define STEP(call) (pthread_barrier_wait(&together), call)

static void *work(void *unused)
{
	for (size_t round = 0; round < SHARDS; round++) {
		STEP(touch_shard(round));
		STEP(touch_shard(round));
		if (round % 4)
			continue;
#ifdef REBUILT
		STEP(accrue_interest(account));
#endif
		STEP(deposit(account));
		STEP(withdraw(account));
		STEP(audit(account));
		STEP(write_log());
		STEP(send_mail());
		STEP(visit_both());
		STEP(briefly_hold(&buckets[round % 16 ? 11 : 3].latch));
		STEP(briefly_hold(&registry.readers));
		STEP(briefly_hold(&registry.writers));
	}
	return unused;
}

int main(void)
{
	pthread_mutex_t **bare[] = {&log_mutex, &mail_mutex, &left_mutex, &right_mutex};

	for (size_t i = 0; i < COUNT(bare); i++)
		*bare[i] = calloc(1, sizeof(pthread_mutex_t));
	account = calloc(1, sizeof(*account));
	shards = calloc(SHARDS, sizeof(*shards));
	pthread_barrier_init(&together, NULL, 4);
	run_threads(4, work);
	printf("{\"shards\": %d}\n", SHARDS);
}
