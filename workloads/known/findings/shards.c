/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* A table under a number of locks: too-few-shards, hot-shard, and enough of them. */
#include "scene.h"

#define STRIPES 16
#define HOT_STRIPE 11

struct shard {
	pthread_mutex_t mutex;
} __attribute__((aligned(64)));

static struct shard *table;
static struct shard stripes[STRIPES];

NAMED void update(struct shard *shard)
{
	pthread_mutex_lock(&shard->mutex);
	compute_us(40);
	pthread_mutex_unlock(&shard->mutex);
	compute_us(10);
}

static void even_keys(int thread __attribute__((unused)))
{
	update(&table[random_below(shards)]);
}

static void hot_key(int thread __attribute__((unused)))
{
	update(&stripes[random_below(10) ? HOT_STRIPE : random_below(STRIPES)]);
}

static void even_stripes(int thread __attribute__((unused)))
{
	update(&stripes[random_below(STRIPES)]);
}

static void make_table(void)
{
	table = aligned_alloc(sizeof *table, shards * sizeof *table);
	for (int at = 0; at < shards; at++)
		pthread_mutex_init(&table[at].mutex, NULL);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{"even-keys", even_keys, 2, 2},
		{"hot-key", hot_key, 2, 2},
		{"even-stripes", even_stripes, 2, 2},
		{0},
	};
	return play(scenes, make_table, argc, argv);
}
