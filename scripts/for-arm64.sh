#!/bin/bash
# Runs cargo or a script of packaging/ so that it builds for arm64. Usage: for-arm64.sh COMMAND...
set -euo pipefail
SYSROOT=$("$(dirname "$0")/guest/arm64-root.sh")
export SYSROOT DEB_HOST_ARCH=arm64 EMULATOR=qemu-aarch64
export CARGO_BUILD_TARGET=aarch64-unknown-linux-gnu
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$SYSROOT/cc CC_aarch64_unknown_linux_gnu=$SYSROOT/cc
exec "$@"
