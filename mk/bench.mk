# What tracing costs; docs/performance.md has the figures. CASES picks cases, and ROUNDS repeats them.
BENCH_PROGRAMS := $(CURDIR)/target/bench

.PHONY: bench bench-flight bench-guest bench-kernel-blame bench-memory bench-programs
bench-programs: test-tools build
	@scripts/install-missing.sh bench
	mkdir -p $(BENCH_PROGRAMS)
	$(MAKE) -s -C workloads/known/bench OUT=$(BENCH_PROGRAMS)
	$(MAKE) -s -C workloads/known/kernel OUT=$(BENCH_PROGRAMS) $(BENCH_PROGRAMS)/mmap_storm
	$(MAKE) -s -C workloads/known/runtimes OUT=$(BENCH_PROGRAMS) $(BENCH_PROGRAMS)/shop $(BENCH_PROGRAMS)/shop.jar
	$(MAKE) -s -C workloads/known/stalls OUT=$(BENCH_PROGRAMS) $(BENCH_PROGRAMS)/server
	cp workloads/known/runtimes/shop.py $(BENCH_PROGRAMS)

bench: bench-programs
	cargo build --release --locked --package lockscope-bench --example overhead
	$(AS_ROOT) target/release/examples/overhead --lockscope target/release/lockscope --programs $(BENCH_PROGRAMS) \
		--perf "$$(scripts/guest/perf.sh)" $(if $(ROUNDS),--rounds $(ROUNDS)) $(CASES)
	$(if $(CASES),,$(AS_ROOT) bench/start-up.sh target/release/lockscope "$$(scripts/guest/perf.sh)")
	$(if $(CASES),,$(AS_ROOT) bench/sublist-waits.sh target/release/lockscope)

bench-flight: bench-programs
	$(AS_ROOT) bench/flight.sh target/release/lockscope $(BENCH_PROGRAMS)

bench-guest: build
	$(AS_ROOT) bench/many-cpus.sh target/release/lockscope

bench-kernel-blame: bench-programs
	$(MAKE) -s -C workloads/known/kernel OUT=$(BENCH_PROGRAMS) $(BENCH_PROGRAMS)/pipe_storm
	$(AS_ROOT) bench/kernel-blame.sh target/release/lockscope $(BENCH_PROGRAMS) $(ROUNDS)

bench-memory: bench-programs
	$(AS_ROOT) bench/memory.sh target/release/lockscope $(BENCH_PROGRAMS) debug
	$(AS_ROOT) bench/memory.sh target/release/lockscope $(BENCH_PROGRAMS) churn
	$(AS_ROOT) bench/memory.sh target/release/lockscope $(BENCH_PROGRAMS) programs

# The figures of the other pages.
.PHONY: bench-diagnosis bench-frame bench-gain bench-header bench-metadata bench-reports bench-top bench-trials
# RECORDINGS=bench/diagnosis/recordings renews those that the tests read.
RECORDINGS ?= target/bench-diagnosis
bench-diagnosis: test-tools build
	cargo build --release --locked --package lockscope-diagnosis --example diagnosis
	$(AS_ROOT) target/release/examples/diagnosis --lockscope target/release/lockscope --recordings $(RECORDINGS) \
		$(if $(ROUNDS),--rounds $(ROUNDS)) $(CASES)

bench-frame: build-tools
	cargo run --release --locked --package lockscope-tui --example frame_time

bench-gain: test-tools build
	cargo build --release --locked --package lockscope-diagnosis --example gain
	$(AS_ROOT) target/release/examples/gain --lockscope target/release/lockscope --recordings target/bench-gain \
		$(if $(ROUNDS),--rounds $(ROUNDS)) $(CASES)

bench-header: bench-programs
	$(MAKE) -s -C workloads/known/header OUT=$(BENCH_PROGRAMS) $(BENCH_PROGRAMS)/storm
	$(AS_ROOT) bench/header-accuracy.sh target/release/lockscope $(BENCH_PROGRAMS)/storm $(ROUNDS)

bench-metadata: build
	bench/metadata.sh target/release/lockscope

bench-reports: build
	cargo build --release --locked --package lockscope-store --example synthetic
	bench/report-recording.sh

bench-top: build
	$(AS_ROOT) bench/top-cpu.sh target/release/lockscope

# It goes on where it stopped; SLICE=60 starts nothing new after a minute, and CASES picks cases.
bench-trials: build
	$(AS_ROOT) env SLICE=$(SLICE) bench/trials.sh target/release/lockscope target/bench-trials $(CASES)
