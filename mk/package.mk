# The .deb and the tarball, and the test of every way to install.

BUILD := $(or $(CARGO_TARGET_DIR),target)
PROFILE ?= release

# `make package ARCH=arm64` builds for arm64 on x86-64.
ifeq ($(origin ARCH),command line)
$(if $(filter-out arm64,$(ARCH)),$(error ARCH can only be arm64; without it, the packages are for this machine))
CROSS_TARGET := aarch64-unknown-linux-gnu
FOR_TARGET := scripts/for-arm64.sh
endif
TARGET_BUILD := $(BUILD)$(CROSS_TARGET:%=/%)

.PHONY: static-binary package test-install

# The flag goes to the last link alone, so the dependencies of an ordinary build are reused.
static-binary:
	@scripts/install-missing.sh build package $(if $(CROSS_TARGET),arm64)
	$(FOR_TARGET) cargo rustc --locked --profile $(PROFILE) --package lockscope --bin lockscope -- -C target-feature=+crt-static

package: static-binary
	rm -rf $(TARGET_BUILD)/dist
	$(FOR_TARGET) packaging/pack.sh $(TARGET_BUILD)/$(PROFILE:dev=debug)/lockscope $(TARGET_BUILD)/dist

test-install: package
	packaging/test.sh $(BUILD)/dist $(PROFILE)
