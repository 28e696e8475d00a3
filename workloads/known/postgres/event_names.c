/* Preloaded into `postgres`, it prints what that build calls its wait events, but for LWLocks, and exits. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *pgstat_get_wait_event_type(unsigned int event);
const char *pgstat_get_wait_event(unsigned int event);

enum {
	LOCK = 3,
	BUFFER_PIN = 4,
	EXTENSION = 7,
	IO = 10
};

__attribute__((constructor)) static void print_names(void)
{
	for (unsigned int class = LOCK; class <= IO; class ++) {
		/* Some versions give these one name at every number, or need a running server for the rest.
		 */
		unsigned int count = class == BUFFER_PIN || class == EXTENSION ? 1 : 256;

		printf("%s = \"", pgstat_get_wait_event_type(class << 24));
		for (unsigned int number = 0; number < count; number++) {
			const char *name = pgstat_get_wait_event(class << 24 | number);

			if (strpbrk(name, " ?"))
				break;
			printf(number ? " %s" : "%s", name);
		}
		puts("\"");
	}
	exit(0);
}
