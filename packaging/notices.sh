#!/bin/bash
# Prints the licence notices of all that the static binary holds, and fails on a licence that is not known to be fine.
# Usage: notices.sh RUST_TARGET   (SYSROOT holds the C libraries, if they are not this machine's)
set -euo pipefail
cd "$(dirname "$0")/.."

target=$1 sysroot=${SYSROOT:-}
allowed=" MIT Apache-2.0 BSD-2-Clause BSD-3-Clause ISC Zlib Unicode-3.0 Unlicense 0BSD BSL-1.0 "

fail() {
	echo "notices.sh: $*" >&2
	exit 1
}

# Each part that AND joins needs one choice that is allowed.
is_allowed() {
	local part choice
	while read -r part; do
		for choice in ${part//[()\/]/ }; do
			[[ $allowed != *" $choice "* ]] || continue 2
		done
		return 1
	done <<<"${1// AND /$'\n'}"
}

source_of() {
	# shellcheck disable=SC2016 # dpkg expands these
	dpkg-query --admindir "$sysroot/var/lib/dpkg" --show --showformat '${source:Package} ${source:Version}\n' "$1" | head -n 1
}

declare -A printed
# A text that has been printed already is only referred to.
print_once() {
	local sum
	sum=$(cksum <"$2")
	if [ -n "${printed[$sum]:-}" ]; then
		echo "-- ${2##*/}: as for ${printed[$sum]}"
	else
		printed[$sum]=$1
		printf -- '-- %s\n\n%s\n\n' "${2##*/}" "$(<"$2")"
	fi
}

cat <<'TEXT'
lockscope is under MIT OR Apache-2.0, and its BPF programs and cache core under MIT OR GPL-2.0-only.
The binary also holds the Rust standard library (MIT OR Apache-2.0) and the parts below.

glibc and libelf are used under the LGPL. Their source is that of the Debian or Ubuntu packages
named here. To link lockscope with other builds of them, run `make package` in its source tree.
TEXT

for package in libc6-dev libelf-dev zlib1g-dev libck-dev; do
	notice=$sysroot/usr/share/doc/$package/copyright
	[ -f "$notice" ] || fail "$notice is missing; make packages on Debian or Ubuntu, with $package installed"
	printf '\n==== %s\n' "$(source_of "$package")"
	print_once "$package" "$notice"
done
printf '\n==== Licences that those refer to\n'
for licence in LGPL-2.1 LGPL-3 GPL-3; do
	print_once "$licence" "/usr/share/common-licenses/$licence"
done

linked=$(cargo tree --locked --package lockscope --target "$target" --edges normal,no-proc-macro --prefix none --format '{p}')
crates=$(cargo metadata --locked --format-version 1 --filter-platform "$target" | jq --raw-output --arg linked "$linked" '
	($linked | split("\n") | map(split(" ")[:2] | join(" "))) as $linked
	| .packages[] | select(.source) | "\(.name) v\(.version)" as $crate | select($linked | index($crate))
	| [$crate, .license // "unknown", .manifest_path] | @tsv')
while IFS=$'\t' read -r crate licence manifest; do
	is_allowed "$licence" || fail "$crate is under $licence; check that it may be linked, then add it to this script"
	printf '\n==== %s: %s\n' "$crate" "$licence"
	# The second level has the C libraries that a crate builds: libbpf and zstd. libelf and zlib are the system's.
	mapfile -t files < <(find "${manifest%/*}" -maxdepth 2 -type f \( -iname 'licen[cs]e*' -o -iname 'notice*' -o -iname 'copyright*' \) \
		-not -path '*/elfutils/*' -not -path '*/zlib/*' -not -name '*.rs' | sort)
	for file in "${files[@]}"; do
		print_once "$crate" "$file"
	done
	# Some ship no such file. The MIT licence needs its holder, whom iced-x86 names in its source.
	if [ "${#files[@]}" = 0 ]; then
		holder=$(grep --max-count 1 --only-matching 'Copyright.*' "${manifest%/*}/src/lib.rs" || true)
		[ -z "$holder" ] || echo "$holder"
		case $licence in
		Apache-2.0 | 'MIT OR Apache-2.0') print_once "$crate" /usr/share/common-licenses/Apache-2.0 ;;
		MIT)
			[ -n "$holder" ] || fail "$crate names no copyright holder"
			sed -n '/^Permission is hereby/,$p' LICENSE-MIT
			;;
		*) fail "$crate ships no licence text; add it to this script" ;;
		esac
	fi
done <<<"$crates"
