#!/bin/bash
# Prints the path of a Python that has these packages, which pip installs into the cache the first time.
# Usage: python-with.sh PACKAGE==VERSION...
# shellcheck source=scripts/guest/common.sh
source "$(dirname "$0")/guest/common.sh"
: "${1:?give a package and its version, such as perfetto==0.60.0}"
packages=("$@")

install_packages() {
	python3 -m venv --clear "$1/venv" || fail "cannot make a virtual environment; install the Debian package python3-venv"
	"$1/venv/bin/pip" install --quiet --disable-pip-version-check --only-binary :all: "${packages[@]}"
}

entry=$(cached "python$(printf -- '-%s' "${packages[@]//==/-}")" install_packages)
echo "$entry/venv/bin/python"
