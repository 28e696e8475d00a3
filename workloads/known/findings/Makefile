OUT ?= .
CFLAGS = -O2 -g -Wall -Wextra -Werror -pthread -D_GNU_SOURCE -I../../../bpf/include

$(OUT)/%: %.c scene.h ../../../bpf/include/lockscope.h
	$(CC) $(CFLAGS) -o $@ $<

$(OUT)/%: %.cpp
	$(CXX) -std=c++20 $(CFLAGS) -o $@ $<
