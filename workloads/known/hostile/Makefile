OUT ?= .

$(OUT)/churn: churn.c
	$(CC) -O2 -g -Wall -Wextra -Werror -fomit-frame-pointer -pthread -o $@ $<
