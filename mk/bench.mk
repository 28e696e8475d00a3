# What tracing costs; docs/performance.md has the figures. CASES picks cases, and ROUNDS repeats them.
BENCH_PROGRAMS := $(CURDIR)/target/bench

.PHONY: bench bench-memory bench-programs
bench-programs: test-tools build
	@scripts/install-missing.sh bench
	mkdir -p $(BENCH_PROGRAMS)
	$(MAKE) -s -C workloads/known/bench OUT=$(BENCH_PROGRAMS)
	$(MAKE) -s -C workloads/known/kernel OUT=$(BENCH_PROGRAMS) $(BENCH_PROGRAMS)/mmap_storm

bench: bench-programs
	cargo build --release --locked --package lockscope-bench --example overhead
	$(AS_ROOT) target/release/examples/overhead --lockscope target/release/lockscope --programs $(BENCH_PROGRAMS) \
		--perf "$$(scripts/guest/perf.sh)" $(if $(ROUNDS),--rounds $(ROUNDS)) $(CASES)
	$(if $(CASES),,$(AS_ROOT) bench/sublist-waits.sh target/release/lockscope)

bench-memory: bench-programs
	$(AS_ROOT) bench/memory.sh target/release/lockscope $(BENCH_PROGRAMS) debug
	$(AS_ROOT) bench/memory.sh target/release/lockscope $(BENCH_PROGRAMS) churn
