OUT ?= .
CFLAGS = -O2 -g -Wall -Wextra -Werror -fomit-frame-pointer -pthread -I../../../bpf/include
SOURCES = timed_locks.c ../../../bpf/include/lockscope.h
include ../../../mk/tools.mk

# lld lays out segments differently from ld, and discards the probe notes' base section.
$(OUT)/timed_locks_lld: $(SOURCES)
	$(CLANG) $(CFLAGS) -fuse-ld=lld -Wl,--gc-sections -ffunction-sections -o $@ $<

$(OUT)/timed_locks_cxx: $(SOURCES)
	$(CXX) $(CFLAGS) -x c++ -o $@ $<

$(OUT)/timed_locks_disabled: $(SOURCES)
	$(CC) $(CFLAGS) -DLOCKSCOPE_DISABLE -o $@ $<

$(OUT)/gate: gate.c ../../../bpf/include/lockscope.h
	$(CC) $(CFLAGS) -O3 -o $@ $<

$(OUT)/%: %.c ../user/known.h ../../../bpf/include/lockscope.h
	$(CC) $(CFLAGS) -o $@ $<
