/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* An OpenMP loop that adds each sample to one histogram. The fix gives each thread its own, merged at the
 * end. */
#include "situation.h"

#define BINS 256
#define BATCH 100000

unsigned long totals[BINS];

NAMED unsigned bin_of(uint64_t sample)
{
	for (int round = 0; round < 16; round++)
		sample = (sample ^ sample >> 29) * 0xbf58476d1ce4e5b9ull;
	return sample % BINS;
}

NAMED void add_batch(int thread __attribute__((unused)))
{
#pragma omp parallel num_threads(2)
	{
		unsigned long own[BINS] = {0};

#pragma omp for nowait
		for (uint64_t sample = 0; sample < BATCH; sample++) {
			unsigned bin = bin_of(sample);

			if (is_fixed) {
				own[bin]++;
				continue;
			}
#pragma omp critical(histogram)
			totals[bin]++;
		}
		if (is_fixed) {
#pragma omp critical(histogram)
			for (int bin = 0; bin < BINS; bin++)
				totals[bin] += own[bin];
		}
	}
}

int main(int argc, char **argv)
{
	/* The scene's one thread leads the OpenMP team. */
	static const struct scene scenes[] = {{"batches", add_batch, 1, 2}, {0}};
	return play(scenes, NULL, argc, argv);
}
