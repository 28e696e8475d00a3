OUT ?= .
# Recordings of these programs are kept, so their paths are relative.
CFLAGS = -O2 -g -Wall -Wextra -Werror -pthread -D_GNU_SOURCE -ffile-prefix-map=$(CURDIR)=.
HEADERS = situation.h ../findings/scene.h

all: $(patsubst %.c,$(OUT)/%,$(wildcard *.c)) $(patsubst %.cpp,$(OUT)/%,$(wildcard *.cpp)) \
	$(OUT)/allocate-musl $(OUT)/allocate-musl-static $(patsubst %,$(OUT)/%,$(wildcard *.py *.sql))

$(OUT)/libraries: LDLIBS = -lcrypto -lsqlite3 -ldl
$(OUT)/backoffice: LDLIBS = -lsqlite3
$(OUT)/histogram: LDLIBS = -fopenmp

$(OUT)/%: %.c $(HEADERS)
	$(CC) $(CFLAGS) -o $@ $< $(LDLIBS)

$(OUT)/%: %.cpp
	$(CXX) -std=c++20 $(CFLAGS) -o $@ $< $(LDLIBS)

$(OUT)/allocate-musl: allocate.c $(HEADERS)
	musl-gcc $(CFLAGS) -o $@ $<

$(OUT)/allocate-musl-static: allocate.c $(HEADERS)
	musl-gcc $(CFLAGS) -static -o $@ $<

$(OUT)/%.py: %.py
	cp $< $@

$(OUT)/%.sql: %.sql
	cp $< $@
