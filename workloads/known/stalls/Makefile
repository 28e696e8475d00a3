OUT ?= .

$(OUT)/%: %.c ../user/known.h
	$(CC) -O2 -g -Wall -Wextra -Werror -pthread -D_GNU_SOURCE -o $@ $<
