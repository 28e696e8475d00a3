/*
 * new_programs DIRECTORY COUNT: like a build host, runs COUNT programs once each and deletes them. Each is a
 * copy of this one under another name and with another build id, and has one contended lock.
 */
#define _GNU_SOURCE
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t result_lock = PTHREAD_MUTEX_INITIALIZER;

static void *read_result(void *result)
{
	pthread_mutex_lock(&result_lock);
	pthread_mutex_unlock(&result_lock);
	return result;
}

static int contend_once(void)
{
	pthread_t reader;

	pthread_mutex_lock(&result_lock);
	if (pthread_create(&reader, NULL, read_result, NULL))
		errx(1, "no thread");
	usleep(250);
	pthread_mutex_unlock(&result_lock);
	return pthread_join(reader, NULL);
}

static char *find_build_id(char *image, size_t size)
{
	const struct {
		Elf64_Word type;
		char owner[4];
	} note = {NT_GNU_BUILD_ID, "GNU"};
	char *found = memmem(image, size < 4096 ? size : 4096, &note, sizeof(note));

	if (!found)
		errx(1, "this program has no build id");
	return found + sizeof(note);
}

static void run_copy(char *path, const char *image, ssize_t size)
{
	int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0700), status;
	pid_t child;

	if (file < 0 || write(file, image, size) != size || close(file))
		err(1, "%s", path);
	if (posix_spawn(&child, path, NULL, NULL, (char *[]){path, NULL}, environ) ||
	    waitpid(child, &status, 0) < 0 || status)
		errx(1, "%s failed", path);
	unlink(path);
}

int main(int argc, char **argv)
{
	char path[4096], *image, *build_id;
	struct stat own;
	int file;

	if (argc < 3)
		return contend_once();
	file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	if (file < 0 || fstat(file, &own))
		err(1, "/proc/self/exe");
	image = mmap(NULL, own.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
	if (image == MAP_FAILED)
		err(1, "mmap");
	build_id = find_build_id(image, own.st_size);
	for (long number = 0; number < atol(argv[2]); number++) {
		memcpy(build_id, &number, sizeof(number));
		snprintf(path, sizeof(path), "%s/program%ld", argv[1], number);
		run_copy(path, image, own.st_size);
	}
	return 0;
}
