# The range lock and the sparse store under the sanitizers.

STORE_SOURCES := $(addprefix workloads/arc/,stress/store.c core/range_lock.c core/sparse.c user/port.c)

target/stress/store-%: $(STORE_SOURCES) $(ARC_HEADERS)
	mkdir -p $(@D)
	gcc $(ARC_CFLAGS) -O1 -fsanitize=$(ARC_SANITIZE_$*) -fno-sanitize-recover=all $(STORE_SOURCES) -o $@

.PHONY: test-store-sanitizers
test-sanitizers: test-store-sanitizers
test-store-sanitizers: target/stress/store-thread target/stress/store-address
	for program in $^; do TSAN_OPTIONS=halt_on_error=1 setarch -R $$program $(STRESS_OPERATIONS) || exit 1; done
