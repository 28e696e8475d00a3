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

test-soak: target/debug/lockscope
	$(call soak_with,$<,60)

zfs-case: test-tools build
	scripts/guest/zfs-case.sh target/release/lockscope target/zfs-case
