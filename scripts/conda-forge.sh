#!/bin/bash
# Prints the folder of a conda-forge package's programs, which micromamba installs into the cache the first time.
# Usage: conda-forge.sh PACKAGE VERSION
# shellcheck source=scripts/guest/common.sh
source "$(dirname "$0")/guest/common.sh"
package=${1:?give a package, such as postgresql}
version=${2:?give a version, such as 18}

install_package() {
	command -v micromamba >/dev/null || fail "micromamba is missing; see its manual for how to install it"
	rm -rf "$1/prefix"
	micromamba create --yes --quiet --prefix "$1/prefix" --channel conda-forge "$package=$version"
}

entry=$(cached "$package-$version" install_package)
echo "$entry/prefix/bin"
