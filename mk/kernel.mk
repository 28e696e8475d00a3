# Kernel modules run only in guests, which scripts/guest builds and boots.

.PHONY: demo-kernel test-guests soak test-soak zfs-case
demo-kernel: test-tools build
	scripts/guest/demo.sh target/release/lockscope

test-guests: test-tools
	cargo test --package lockscope --test guests --locked \
		--config "target.'cfg(unix)'.runner = '$(AS_ROOT)'" -- --test-threads=1

# Both kernels at once, since each guest is one thread of the host.
SOAK_SECONDS ?= 3600
SOAK_KERNELS ?= newest 6.1
soak_with = printf '%s\n' $(SOAK_KERNELS) | xargs -P 2 -I {} tests/soak/run.sh $(1) {} $(2) target/soak/{}
soak: test-tools build
	$(call soak_with,target/release/lockscope,$(SOAK_SECONDS))

# One soak ends long before the other, and leaves its CPU to the build for the arm64 guest, whose test
# reports it if that fails. The kernels come first, so that no soak competes with the build of one.
test-soak: target/debug/lockscope
	nice -n 19 $(MAKE) -s static-binary ARCH=arm64 PROFILE=dev >/dev/null 2>&1 & \
		printf '%s\n' $(SOAK_KERNELS) | xargs -n 1 scripts/guest/kernel.sh >/dev/null && \
		$(call soak_with,$<,60); status=$$?; wait; exit $$status

zfs-case: test-tools build
	scripts/guest/zfs-case.sh target/release/lockscope target/zfs-case
