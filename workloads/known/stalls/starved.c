// SPDX-License-Identifier: MIT OR Apache-2.0
// A writer waits twice: behind short readers that overlap, and then behind one slow reader.
#include "../user/known.h"

#include <sys/prctl.h>

static pthread_rwlock_t catalog = PTHREAD_RWLOCK_INITIALIZER;

NAMED static void *browse(void *number)
{
	for (uint64_t end = now() + 400 * MS; now() < end;) {
		pthread_rwlock_rdlock(&catalog);
		sleep_for(MS + (uintptr_t)number * 100 * US);
		pthread_rwlock_unlock(&catalog);
	}
	return number;
}

NAMED static void *export_all(void *unused)
{
	prctl(PR_SET_NAME, "exporter");
	pthread_rwlock_rdlock(&catalog);
	sleep_for(200 * MS);
	pthread_rwlock_unlock(&catalog);
	return unused;
}

NAMED static void update_after(size_t count, void *(*reader)(void *))
{
	pthread_t readers[count];

	for (size_t at = 0; at < count; at++)
		readers[at] = start_thread(reader, (void *)at);
	sleep_for(50 * MS);
	pthread_rwlock_wrlock(&catalog);
	pthread_rwlock_unlock(&catalog);
	for (size_t at = 0; at < count; at++)
		pthread_join(readers[at], NULL);
}

int main(void)
{
	update_after(8, browse);
	update_after(1, export_all);
}
