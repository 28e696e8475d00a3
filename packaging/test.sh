#!/bin/bash
# Installs the .deb, the tarball and `cargo install --git` outside the checkout, and runs the demo with each.
# Usage: test.sh PACKAGE_DIRECTORY PROFILE
set -euo pipefail
packages=$(realpath "$1")
cd "$(dirname "$0")/.."
checkout=$PWD
build=$(realpath "${CARGO_TARGET_DIR:-target}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

mkdir -p "$scratch"/{tarball,deb/var/lib/dpkg,tree}
tar -xzf "$packages"/lockscope-*.tar.gz -C "$scratch/tarball" --strip-components=1
PATH=$PATH:/usr/sbin:/sbin dpkg --root="$scratch/deb" --force-not-root --log=/dev/null \
	--install "$packages"/lockscope_*.deb >/dev/null

# The files as they are now, committed or not. The URL stays the same, so cargo keeps one copy of it.
repository=$build/install-test.git
[ -d "$repository" ] || git init --quiet --bare --initial-branch main "$repository"
git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -cf - -T - | tar -xf - -C "$scratch/tree"
snapshot=(git --git-dir "$repository" --work-tree "$scratch/tree" -c user.name=test -c user.email=test@localhost
	-c commit.gpgsign=false)
"${snapshot[@]}" add --all
"${snapshot[@]}" diff --cached --quiet || "${snapshot[@]}" commit --quiet --no-verify --message snapshot
# The shared build directory spares it the dependencies.
cargo install --quiet --locked --git "file://$repository" --profile "$2" --target-dir "$build" --root "$scratch/cargo" lockscope
# Cargo has moved its binary out of the build directory, where that of the packages was.
install "$scratch/tarball/bin/lockscope" "$build/${2/dev/debug}/lockscope"

expect() {
	grep -q -e "$1" <<<"$2" || {
		printf 'test.sh: %s: no "%s" in:\n%s\n' "$prefix" "$1" "$2" >&2
		exit 1
	}
}

# With every copy of the source hidden, and no other program on the PATH.
installed() {
	# shellcheck disable=SC2016 # The inner shell expands these.
	local isolate='cd / && for hidden in "$1" "$2"; do mount -t tmpfs none "$hidden" || exit; done && shift 2 && exec "$@"'
	scripts/as-root.sh unshare --mount sh -c "$isolate" sh "$checkout" "${CARGO_HOME:-$HOME/.cargo}/git" \
		env -i "PATH=$prefix/bin" lockscope "$@" </dev/null
}

for prefix in "$scratch"/{tarball,deb/usr,cargo}; do
	demo=$(installed demo --threads 2 --rounds 1 --step 200ms)
	# Only a traced lock has a hold time. The printed comparison has no callers, so they come from stat.
	expect '^[0-9].* ~[0-9.]* [^ ]*s  *~\?[<0-9.]*% .*100%' "$demo"
	report=$(installed stat -H -k -- lockscope arc run --sublists 1 --runtime 1s)
	expect 'arc\.mfu\.data  *add_reference' "$report"
	expect 'arc\.mfu\.data  *remove_reference' "$report"
	echo "The demo runs, and locks and callers have their names, in ${prefix#"$scratch"/}."
done

for prefix in "$scratch"/{tarball,deb/usr}; do
	expect duration "$(zcat "$prefix/share/man/man1/lockscope-stat.1.gz")"
	expect lockscope "$(bash -c 'source "$1" && complete -p lockscope' - "$prefix/share/bash-completion/completions/lockscope")"
	for part in elfutils '==== ck ' libbpf-sys zstd-sys 'GNU LESSER'; do
		expect "$part" "$(<"$prefix/share/doc/lockscope/copyright")"
	done
	expect '^ExecStart=.*lockscope record' "$(<"$prefix/lib/systemd/system/lockscope-recorder.service")"
	echo '#include <lockscope/lockscope.h>' | cc -fsyntax-only -I "$prefix/include" -x c -
done
echo "The packages have their man pages, completions, notices, unit and header."
