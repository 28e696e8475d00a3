#!/bin/bash
# Fills a directory for checks.sh in an arm64 guest: lockscope as its .deb installs it, and the known programs.
#
# Usage: arm64-programs.sh OUT
# shellcheck source=scripts/guest/common.sh
. "$(dirname "$0")/../../scripts/guest/common.sh"

out=$(realpath -m "$1")
cd "$repository"
root=$("$scripts/arm64-root.sh")
libgcc=$("$root/cc" -print-libgcc-file-name)
clang="clang-19 --target=aarch64-linux-gnu --sysroot=$root --gcc-install-dir=${libgcc%/*}"

make -s package ARCH=arm64 PROFILE=dev
rm -rf "$out/installed"
mkdir -p "$out/installed/var/lib/dpkg"
PATH=$PATH:/usr/sbin:/sbin dpkg --root="$out/installed" --force-not-root,architecture --log=/dev/null \
	--install "${CARGO_TARGET_DIR:-target}"/aarch64-unknown-linux-gnu/dist/lockscope_*_arm64.deb
ln -sf installed/usr/bin/lockscope "$out/lockscope"

for program in kernel/mmap_storm header/timed_locks{,_lld,_cxx} user/{kinds,classes,ledger{,-signed}} \
	runtimes/shop; do
	mkdir -p "$out/known/${program%/*}"
	GOARCH=arm64 make -s -C "workloads/known/${program%/*}" CC="$root/cc" CXX="$clang -nostdinc++" CLANG="$clang" \
		OUT="$out/known/${program%/*}" "$out/known/$program"
done
