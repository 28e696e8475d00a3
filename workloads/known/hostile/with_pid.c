// SPDX-License-Identifier: MIT OR Apache-2.0
/* Runs a command under a chosen process id, which takes root. Usage: with_pid PID PROGRAM ARGUMENT... */
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	pid_t pid = argc > 2 ? atoi(argv[1]) : 0;
	struct clone_args wish = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
	long child = syscall(SYS_clone3, &wish, sizeof(wish));
	int status;

	if (child == 0)
		execv(argv[2], &argv[2]);
	if (child <= 0) {
		perror("with_pid");
		return 1;
	}
	return wait(&status) != pid || status != 0;
}
