#!/bin/bash
# Prints the folder of conda-forge's PostgreSQL programs, which micromamba installs into the cache the first time.
# Usage: postgresql.sh MAJOR_VERSION
# shellcheck source=scripts/guest/common.sh
source "$(dirname "$0")/guest/common.sh"
version=${1:?give a major version, such as 18}

install_server() {
	command -v micromamba >/dev/null || fail "micromamba is missing; see its manual for how to install it"
	rm -rf "$1/prefix"
	micromamba create --yes --quiet --prefix "$1/prefix" --channel conda-forge "postgresql=$version"
}

entry=$(cached "postgresql-$version" install_server)
echo "$entry/prefix/bin"
