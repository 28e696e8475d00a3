/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Many short processes, each with a private lock for which one thread waits once. */
#include "scene.h"

#include <spawn.h>
#include <sys/wait.h>

static pthread_mutex_t job_lock = PTHREAD_MUTEX_INITIALIZER;

NAMED void *collect(void *nothing)
{
	pthread_mutex_lock(&job_lock);
	pthread_mutex_unlock(&job_lock);
	return nothing;
}

static void start_job(int thread __attribute__((unused)))
{
	pid_t job;

	if (posix_spawn(&job, "/proc/self/exe", NULL, NULL, (char *[]){"jobs", NULL}, environ))
		abort();
	waitpid(job, NULL, 0);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {{"many", start_job, 8, 2}, {0}};
	pthread_t collector;

	if (argc > 1)
		return play(scenes, NULL, argc, argv);
	pthread_mutex_lock(&job_lock);
	pthread_create(&collector, NULL, collect, NULL);
	usleep(300);
	pthread_mutex_unlock(&job_lock);
	return pthread_join(collector, NULL);
}
