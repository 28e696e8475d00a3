# The reference cache's C code under ThreadSanitizer and AddressSanitizer, apart from the Rust build.

ARC_SOURCES := $(addprefix workloads/arc/core/,arc.c block.c check.c dnode.c evict.c evictor.c lazy.c lookup.c \
	policy.c stats.c) workloads/arc/user/port.c workloads/arc/user/epoch.c
STORE_SOURCES := $(addprefix workloads/arc/,stress/store.c core/range_lock.c core/sparse.c user/port.c)
ARC_HEADERS := $(wildcard workloads/arc/core/*.h workloads/arc/user/*.h) bpf/include/lockscope.h
ARC_CFLAGS := -std=gnu11 -g -Wall -Wextra -Werror -pthread -Iworkloads/arc/core -Iworkloads/arc/user -Ibpf/include
ARC_SANITIZE_thread := thread
ARC_SANITIZE_address := address,undefined
STRESS_OPERATIONS ?= 1000

target/stress/arc-%: workloads/arc/stress/stress.c $(ARC_SOURCES) $(ARC_HEADERS)
	mkdir -p $(@D)
	gcc $(ARC_CFLAGS) -O1 -fsanitize=$(ARC_SANITIZE_$*) -fno-sanitize-recover=all $(filter %.c,$^) -l:libck.a -o $@

target/stress/store-%: $(STORE_SOURCES) $(ARC_HEADERS)
	mkdir -p $(@D)
	gcc $(ARC_CFLAGS) -O1 -fsanitize=$(ARC_SANITIZE_$*) -fno-sanitize-recover=all $(filter %.c,$^) -o $@

# The sanitizers of GCC 12 cannot place their shadow memory under the wider address randomisation of newer kernels.
.PHONY: test-sanitizers
test-sanitizers: $(addprefix target/stress/,arc-thread arc-address store-thread store-address)
	printf '%s\n' $^ | TSAN_OPTIONS=halt_on_error=1 xargs -n 1 -P "$$(nproc)" sh -c \
		'setarch -R $$0 $(STRESS_OPERATIONS) >$$0.log || { echo "$$0 failed with $$(tail -n 1 $$0.log)"; exit 1; }'
