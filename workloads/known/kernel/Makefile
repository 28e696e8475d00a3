OUT ?= .

$(OUT)/%: %.c storm.h ../user/known.h
	$(CC) -O2 -g -Wall -Wextra -Werror -pthread -o $@ $<
