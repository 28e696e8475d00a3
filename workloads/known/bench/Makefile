OUT ?= .
CFLAGS := -O2 -g -Wall -Wextra -Werror -pthread -I../../../bpf/include
SOURCES := loops.c ../user/known.h ../../../bpf/include/lockscope.h

all: $(OUT)/loops $(OUT)/loops_without_header

$(OUT)/loops: $(SOURCES)
	$(CC) $(CFLAGS) -o $@ $<

$(OUT)/loops_without_header: $(SOURCES)
	$(CC) $(CFLAGS) -DLOCKSCOPE_DISABLE -o $@ $<

.PHONY: all
