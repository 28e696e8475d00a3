#!/bin/bash
# Builds an out-of-tree module against a guest kernel, and prints the paths of its .ko files.
# It loads nothing, and writes only below OUT.
#
# Usage: module.sh KERNEL SOURCE OUT [MAKE ARGUMENT...]
#   SOURCE  a directory of this repository that holds a Kbuild file
# shellcheck source=scripts/guest/common.sh
. "$(dirname "$0")/common.sh"

[ $# -ge 3 ] || fail "usage: module.sh KERNEL SOURCE OUT [MAKE ARGUMENT...]"
compiler=gcc-12 cross=()
[[ $1 != *-arm64 ]] || compiler=aarch64-linux-gnu-gcc-12 cross=(ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
need "$compiler" "gcc-12${cross:+-aarch64-linux-gnu}"
need pahole pahole
kernel=$("$scripts/kernel.sh" "$1")
[ -f "$2/Kbuild" ] || fail "$2 has no Kbuild file"
source=$(realpath --relative-to="$repository" "$2")
[[ $source != ..* ]] || fail "$2 is outside the repository"
mkdir -p "$3"
tree=$(realpath "$3")/$1
shift 3

# Before 6.13, kbuild writes beside the sources. So it gets a copy, in which relative paths to the
# module's neighbours and to the probe header still hold, and whose times keep the build incremental.
mkdir -p "$tree"
exec 9>"$tree.lock"
flock 9
(cd "$repository" && find "$(dirname "$source")" bpf/include -type f \( -name '*.[ch]' -o -name Kbuild \) \
	-exec cp -p --parents -t "$tree" {} +)
make -s -j"$(nproc)" CC="$compiler" "${cross[@]}" -C "$kernel/build/" M="$tree/$source" "$@" modules >&2
ls "$tree/$source"/*.ko
