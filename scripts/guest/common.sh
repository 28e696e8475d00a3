# shellcheck shell=bash
# Shared by the guest scripts: where things are cached, and how Debian packages get there.

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
repository=$(dirname "$(dirname "$scripts")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lockscope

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
