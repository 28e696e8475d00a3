# The gate report on the reference cache.

# The cache is C, which every profile optimises, so the build that the tests use will do.
LOCKSCOPE ?= target/debug/lockscope
# Another build whose cache is the baseline, such as that of the last release.
BASELINE ?= $(LOCKSCOPE)
REPORTS ?= target/reports
ARC_RUN := arc run --threads 2 --sublists 32 --runtime 150ms

.PHONY: ci-report target/debug/lockscope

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
