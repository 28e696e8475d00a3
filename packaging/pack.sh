#!/bin/bash
# Packs a static lockscope binary as a .deb and a tarball. Usage: pack.sh BINARY OUTPUT_DIRECTORY
# A binary for arm64 on another machine needs scripts/for-arm64.sh around this.
set -euo pipefail
umask 022

binary=$(realpath "$1")
mkdir -p "$2"
output=$(realpath "$2")
cd "$(dirname "$0")/.."

headers=$(readelf --program-headers --dynamic "$binary")
if grep -q -e INTERP -e NEEDED <<<"$headers"; then
	echo "pack.sh: $binary needs shared libraries; 'make package' builds one that does not" >&2
	exit 1
fi

target=${CARGO_BUILD_TARGET:-$(rustc --print host-tuple)}
lockscope=(${EMULATOR:+"$EMULATOR"} "$binary")
version=$("${lockscope[@]}" --version | cut -d' ' -f2)
# One commit always gives the same archive dates.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"
share=$root/usr/share
doc=$share/doc/lockscope

# The binary is not stripped: its symbols name the locks and callers of the bundled cache.
install -D -m 755 "$binary" "$root/usr/bin/lockscope"
install -D -m 644 -t "$root/usr/include/lockscope" bpf/include/*lockscope*.h
install -D -m 644 -t "$root/usr/lib/systemd/system" contrib/systemd/lockscope-recorder.service
"${lockscope[@]}" generate man "$share/man/man1"
gzip -9n "$share"/man/man1/*
for completion in bash:bash-completion/completions/lockscope zsh:zsh/vendor-completions/_lockscope \
	fish:fish/vendor_completions.d/lockscope.fish; do
	"${lockscope[@]}" generate completions "${completion%%:*}" | install -D -m 644 /dev/stdin "$share/${completion#*:}"
done
mkdir -p "$doc"
cp -r --no-preserve=mode ./*.md LICENSE* docs contrib "$doc"
packaging/notices.sh "$target" >"$doc/copyright"

name=lockscope-$version-${target%%-*}-linux
tar -C "$root/usr" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
	--transform "s,^\.,$name," -czf "$output/$name.tar.gz" .
echo "$output/$name.tar.gz"

architecture=${DEB_HOST_ARCH:-$(dpkg --print-architecture)}
mkdir "$root/DEBIAN"
cat >"$root/DEBIAN/control" <<CONTROL
Package: lockscope
Version: $version
Architecture: $architecture
Maintainer: ${MAINTAINER:-lockscope maintainers}
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Section: devel
Priority: optional
Description: eBPF lock contention profiler and tuning tool
 Names the contended lock, who holds it and why, in kernel and user code.
 Sweeps the setting that fixes it, and gates regressions in CI.
CONTROL
deb=$output/lockscope_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zgzip --build "$root" "$deb" >/dev/null
echo "$deb"
