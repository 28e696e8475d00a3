// SPDX-License-Identifier: MIT OR Apache-2.0
/* Prints what the header makes of waits that are given in ticks of a made-up counter. It needs no tracer. */
#include <inttypes.h>
#include <stdio.h>

#include "lockscope.h"

#define HOUR_NS UINT64_C(3600000000000)

static uint64_t counter = 1000000, clock_ns = 5000;

/* A wait of 300 ticks that ends `ns` after the previous one. */
static uint64_t wait_after(uint64_t ns, uint64_t ticks_per_ns)
{
	counter += ns * ticks_per_ns;
	clock_ns += ns;
	return lockscope_ticks_to_ns(counter - 300, counter, clock_ns);
}

int main(void)
{
	lockscope_anchor(counter, clock_ns);
	printf("{\"short\": %" PRIu64, wait_after(1000, 3));
	printf(", \"an_hour_on\": %" PRIu64, wait_after(HOUR_NS, 3));
	printf(", \"at_a_new_rate\": %" PRIu64, wait_after(1000, 6));
	printf(", \"backwards\": %" PRIu64,
	       (uint64_t)lockscope_ticks_to_ns(counter + 300, counter, clock_ns));
	counter -= 1000000;
	printf(", \"before_anchor\": %" PRIu64, wait_after(1000, 3));
	printf(", \"recovered\": %" PRIu64 "}\n", wait_after(1000, 3));
	return 0;
}
