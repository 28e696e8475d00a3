# `make demo` and `make test` install what is missing, then build and run. mk/ holds the other targets.
export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)
AS_ROOT := $(CURDIR)/scripts/as-root.sh
tracked = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
# A macro declares these modules, so `cargo fmt` does not find them.
SOURCES_OF_WAITS := --edition 2024 $(wildcard userspace/runner/src/sources/*/mod.rs)

.DEFAULT_GOAL := build
.NOTPARALLEL:
.PHONY: build demo test lint format test-unit test-traced build-tools test-tools

include $(sort $(wildcard mk/*.mk))

build: build-tools
	cargo build --release --locked

demo: build
	$(AS_ROOT) --for-caller target/release/lockscope demo

# Each step is a new make, which looks for its tools after they are installed. The packages are built in the profile
# of the tests, whose build they share.
test: test-tools
	@scripts/run-tests.sh lint test-unit test-sanitizers test-soak test-traced 'test-install PROFILE=dev'

build-tools:
	@scripts/install-missing.sh build

test-tools:
	@scripts/install-missing.sh build package test arm64

lint:
	cargo fmt --all --check
	rustfmt --check $(SOURCES_OF_WAITS)
	@echo $(CLANG_FORMAT) --dry-run
	@$(CLANG_FORMAT) --dry-run --Werror $(call tracked,'*.c' '*.h' '*.cc' '*.cpp')
	@echo shellcheck
	@shellcheck --external-sources $(call tracked,'*.sh' .ci/run)
	@echo gofmt and go vet
	@! gofmt -l $(call tracked,'*.go') | grep .
	@go vet $(call tracked,'*.go')
	@echo flake8
	@flake8 --max-line-length 120 $(call tracked,'*.py')
	@echo javac -Xlint
	@javac -Xlint:all,-path -Werror -cp /usr/share/java/log4j-1.2.jar:/usr/share/java/HikariCP.jar -d target/tmp/javac $(call tracked,'*.java')
	cargo clippy --workspace --all-targets --locked -- --deny warnings

format:
	cargo fmt --all
	rustfmt $(SOURCES_OF_WAITS)
	@$(CLANG_FORMAT) -i $(call tracked,'*.c' '*.h' '*.cc' '*.cpp')

test-unit:
	cargo test --workspace --lib --bins --locked --no-fail-fast

# Only the test programs run as root, one at a time: each measures a machine that it has to itself.
test-traced:
	cargo test --workspace --test '*' --locked --no-fail-fast \
		--config "target.'cfg(unix)'.runner = '$(AS_ROOT)'" -- --test-threads=1
