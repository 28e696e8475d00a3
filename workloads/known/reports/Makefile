OUT ?= .

$(OUT)/contend: contend.c
	$(CC) -O2 -g -Wall -Wextra -Werror -pthread -Wl,--build-id -o $@ $<
