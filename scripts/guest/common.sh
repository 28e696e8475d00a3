# shellcheck shell=bash
# Shared by the guest scripts: where things are cached, and how Debian packages get there.

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
repository=$(dirname "$(dirname "$scripts")")
cache=${LOCKSCOPE_GUEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/lockscope}

fail() {
	echo "${0##*/}: $*" >&2
	exit 125
}

# need PROGRAM PACKAGE
need() {
	command -v "$1" >/dev/null || fail "$1 is missing; install the Debian package $2"
}

# unpack DIRECTORY PACKAGE...: installing a kernel package would change how this machine boots.
unpack() {
	local into=$1 downloads package
	shift
	downloads=$(mktemp -d "$into/downloads.XXXXXX")
	(cd "$downloads" && apt-get -qq -o APT::Sandbox::User=root ${APT_OPTIONS:+-c "$APT_OPTIONS"} download "$@") >&2 ||
		fail "cannot download $*; this needs Debian 12's package lists (apt-get update)"
	for package in "$downloads"/*.deb; do
		dpkg-deb -x "$package" "$into"
	done
	rm -r "$downloads"
}

# mirror_of SUITE: where this machine's apt gets that part of Debian, if it does.
mirror_of() {
	# shellcheck disable=SC2016 # apt expands this
	apt-get indextargets --format '$(REPO_URI)' "Codename: $1" 'Origin: Debian' | sed -n 1p
}

# use_apt DIRECTORY ARCHITECTURE 'MIRROR SUITE COMPONENT'...: makes `unpack` and `depends` read these alone.
use_apt() {
	local apt=$1/apt architecture=$2
	shift 2
	mkdir -p "$apt/lists/partial"
	printf 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages] %s\n' "$@" >"$apt/sources.list"
	cat >"$apt/options" <<-END
		Dir::Etc::SourceList "$apt/sources.list";
		Dir::Etc::SourceParts "/dev/null";
		Dir::State::Lists "$apt/lists";
		Dir::State::status "/dev/null";
		Dir::Cache "$apt";
		APT::Architecture "$architecture";
		APT::Architectures "$architecture";
	END
	APT_OPTIONS=$apt/options
	apt-get -qq -o APT::Sandbox::User=root -c "$APT_OPTIONS" update
}

# use_suite DIRECTORY SUITE COMPONENT: a part of Debian that this machine's own apt may not list.
use_suite() {
	local mirror
	mirror=$(mirror_of bookworm)
	[ -n "$mirror" ] || fail "apt lists no mirror of Debian 12 (apt-get update)"
	use_apt "$1" "$(dpkg --print-architecture)" "$mirror $2 $3"
}

# use_arm64 DIRECTORY: Debian 12 for arm64, which this machine's dpkg need not know.
use_arm64() {
	local suite mirror sources=()
	for suite in bookworm bookworm-security; do
		mirror=$(mirror_of "$suite")
		[ -n "$mirror" ] || fail "apt lists no mirror of Debian's $suite (apt-get update)"
		sources+=("$mirror $suite main")
	done
	use_apt "$1" arm64 "${sources[@]}"
}

# depends PACKAGE PATTERN
depends() {
	apt-cache ${APT_OPTIONS:+-c "$APT_OPTIONS"} depends "$1" | awk '/Depends:/ { print $2 }' | grep -E "$2" ||
		fail "apt does not know $1; this needs Debian 12's package lists (apt-get update)"
}

# cached NAME FUNCTION: prints the cache entry NAME, which `FUNCTION DIRECTORY` fills the first time.
# An interrupted fill is taken up again in the same directory, so that a build can resume.
cached() {
	local entry=$cache/$1
	if [ ! -e "$entry/complete" ]; then
		mkdir -p "$entry"
		(
			flock 9
			[ -e "$entry/complete" ] || "$2" "$entry" >&2 9>&-
			touch "$entry/complete"
		) 9>"$entry.lock"
	fi
	echo "$entry"
}

# guest ARGUMENT...: run.sh as root, with the cache of the user who asks.
guest() {
	"$repository/scripts/as-root.sh" "$scripts/run.sh" "$@"
}

set -euo pipefail
shopt -s inherit_errexit
