# The .deb and the tarball, and the test of every way to install.

BUILD := $(or $(CARGO_TARGET_DIR),target)
PROFILE ?= release

.PHONY: package test-install

# The flag goes to the last link alone, so the dependencies of an ordinary build are reused.
package:
	@scripts/install-missing.sh build package
	cargo rustc --locked --profile $(PROFILE) --package lockscope --bin lockscope -- -C target-feature=+crt-static
	rm -rf $(BUILD)/dist
	packaging/pack.sh $(BUILD)/$(PROFILE:dev=debug)/lockscope $(BUILD)/dist

test-install: package
	packaging/test.sh $(BUILD)/dist $(PROFILE)
