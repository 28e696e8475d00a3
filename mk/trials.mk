# The gate report on the reference cache, and the benchmarks of tune and check.

# The cache is C, which every profile optimises, so the build that the tests use will do.
LOCKSCOPE ?= target/debug/lockscope
# Another build whose cache is the baseline, such as that of the last release.
BASELINE ?= $(LOCKSCOPE)
REPORTS ?= target/reports
ARC_RUN := arc run --threads 2 --sublists 32 --runtime 150ms

.PHONY: ci-report bench-trials target/debug/lockscope

target/debug/lockscope: build-tools
	cargo build --locked --bin lockscope

# Shared CI machines are noisy, so the verdict is reported; only a check that could not run fails.
ci-report: $(LOCKSCOPE)
	mkdir -p $(REPORTS)
	$(AS_ROOT) --for-caller $(LOCKSCOPE) check --baseline '$(BASELINE) $(ARC_RUN)' --candidate '$(LOCKSCOPE) $(ARC_RUN)' \
		--metric '(\d+) ops/s' --ops 'ops: (\d+)' --maximize 'hit_ratio=hit ratio: ([\d.]+)' \
		--budget bench/arc-budget.toml --max-runs 12 \
		--emit markdown=$(REPORTS)/arc.md --emit junit=$(REPORTS)/arc.xml --emit json=$(REPORTS)/arc.json; \
		case $$? in 0 | 1 | 3) ;; *) exit 1 ;; esac

# It goes on where it stopped; SLICE=60 starts nothing new after a minute, and CASES picks cases.
bench-trials: $(LOCKSCOPE)
	$(AS_ROOT) env SLICE=$(SLICE) bench/trials.sh $(LOCKSCOPE) target/bench-trials $(CASES)
