#!/bin/sh
# Runs a command as root, through sudo unless we are root already. Usage: as-root.sh [--for-caller] CMD...
# With --for-caller, lockscope sees who called sudo, and gives them its files and launched commands.
# Tests and benchmarks go without: their scratch directories are root's.
set -eu
for_caller=
[ "$1" != --for-caller ] || { for_caller=yes && shift; }
if [ "$(id -u)" != 0 ] && ! command -v sudo >/dev/null; then
	echo "This step needs root, and sudo is not installed. Run it as root: $*" >&2
	exit 2
fi
[ -n "$for_caller" ] || set -- env -u SUDO_UID -u SUDO_GID "$@"
[ "$(id -u)" != 0 ] || exec "$@"
# sudo resets the environment, in which tests find the compilers and their cache.
exec sudo --preserve-env=CI,LOCKSCOPE_TRACES,XDG_CACHE_HOME,CARGO_HOME,RUSTUP_HOME env "PATH=$PATH:/usr/sbin:/sbin" "HOME=$HOME" "$@"
