OUT ?= .

$(OUT)/event_names.so: event_names.c
	$(CC) -O2 -Wall -Wextra -Werror -shared -fPIC -o $@ $<
