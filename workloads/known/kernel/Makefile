OUT ?= .

$(OUT)/%: %.c
	$(CC) -O2 -g -Wall -Wextra -Werror -pthread -o $@ $<
