// SPDX-License-Identifier: MIT OR Apache-2.0
// Blocks one thread in each of the newer futex calls. Prints how long each waited.
#include "known.h"
#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#define CALL_FUTEX_WAKE 454
#define CALL_FUTEX_WAIT 455
#define FLAGS (FUTEX_32 | FUTEX_PRIVATE_FLAG)
#define ANY_WAITER 0xffffffffUL

static volatile int only_word, first_word, second_word, plain_word;

static struct futex_waitv while_zero(volatile int *word)
{
	return (struct futex_waitv){.uaddr = (uintptr_t)word, .flags = FLAGS};
}

NAMED static void on_one_word(void)
{
	struct futex_waitv word = while_zero(&only_word);

	while (!only_word)
		syscall(SYS_futex_waitv, &word, 1, 0, NULL, 0);
}

NAMED static void on_two_words(void)
{
	struct futex_waitv words[] = {while_zero(&first_word), while_zero(&second_word)};

	while (!first_word && !second_word)
		syscall(SYS_futex_waitv, words, COUNT(words), 0, NULL, 0);
}

// Linux has these two calls from 6.7 on.
NAMED static void on_futex_wait(void)
{
	while (!plain_word) {
		if (syscall(CALL_FUTEX_WAIT, &plain_word, 0UL, ANY_WAITER, FLAGS, NULL, 0) && errno == ENOSYS)
			syscall(SYS_futex, &plain_word, FUTEX_WAIT_PRIVATE, 0, NULL);
	}
}

NAMED static void release_all(void)
{
	only_word = second_word = plain_word = 1;
	syscall(SYS_futex, &only_word, FUTEX_WAKE_PRIVATE, 1);
	syscall(SYS_futex, &second_word, FUTEX_WAKE_PRIVATE, 1);
	if (syscall(CALL_FUTEX_WAKE, &plain_word, ANY_WAITER, 1, FLAGS) < 0)
		syscall(SYS_futex, &plain_word, FUTEX_WAKE_PRIVATE, 1);
}

int main(int argc, char **)
{
	struct waiter waiters[] = {ROW(on_one_word), ROW(on_two_words), ROW(on_futex_wait)};

	for (size_t i = 0; i < COUNT(waiters); i++)
		waiters[i].thread = start_thread(run_waiter, &waiters[i]);
	keep_them_waiting(argc);
	release_all();
	for (size_t i = 0; i < COUNT(waiters); i++)
		pthread_join(waiters[i].thread, NULL);
	print_waiters(waiters, COUNT(waiters));
}
