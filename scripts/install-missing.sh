#!/bin/bash
# Installs what the named groups (arm64, bench, build, package, test) need and this machine lacks, and says what it installs.
# The packages of a group are listed in packages/GROUP*.txt, by their Debian names.
set -euo pipefail
scripts=$(dirname "$0")
rust_version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$scripts/../Cargo.toml")

packages_of() {
	for group in "$@"; do
		cat "$scripts/packages/$group"*.txt
	done | sed 's/#.*//' | xargs -n 1 | sort -u
}

is_installed() {
	[ "$(dpkg-query --show --showformat '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

is_offered() {
	apt-cache policy "$1" | grep 'Candidate: [^(]' >/dev/null
}

install_packages() {
	local missing=() offered=() package
	for package in "$@"; do
		is_installed "$package" || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	echo "Missing packages: ${missing[*]}"
	"$scripts/as-root.sh" apt-get update -qq || echo "Not every package list could be updated; going on."
	for package in "${missing[@]}"; do
		# A release without clang-19 has a clang of its own.
		LC_ALL=C is_offered "$package" || package=${package%-[0-9][0-9]}
		offered+=("$package")
	done
	echo "Installing with apt-get: ${offered[*]}"
	"$scripts/as-root.sh" env DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --yes --no-install-recommends "${offered[@]}"
}

rust_is_recent() {
	local found
	found=$(rustc --version 2>/dev/null | cut -d ' ' -f 2) || return 1
	printf '%s\n' "$rust_version" "$found" | sort --version-sort --check=quiet
}

install_rust() {
	if ! rust_is_recent; then
		if ! command -v rustup >/dev/null; then
			echo "Installing rustup into ${CARGO_HOME:-$HOME/.cargo}"
			curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs |
				sh -s -- -y --no-modify-path --default-toolchain none
		fi
		echo "Installing Rust $rust_version with rustup, for this folder only"
		rustup toolchain install "$rust_version" --profile minimal
		rustup override set "$rust_version" --path "$scripts/.."
	fi
	# The build formats its generated code, so it needs rustfmt too.
	if ! cargo fmt --version >/dev/null 2>&1 || ! cargo clippy --version >/dev/null 2>&1; then
		echo "Installing rustfmt and clippy with rustup"
		rustup component add rustfmt clippy
	fi
}

install_rust_target() {
	[ ! -d "$(rustc --print target-libdir --target "$1")" ] || return 0
	echo "Installing Rust's standard library for $1 with rustup"
	rustup target add "$1"
}

mapfile -t packages < <(packages_of "$@")
if command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; then
	install_packages "${packages[@]}"
else
	echo "This is neither Debian nor Ubuntu, so no package is installed for you."
	echo "Install your system's equivalents of: ${packages[*]}"
fi
PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
install_rust
[[ " $* " != *' arm64 '* ]] || install_rust_target aarch64-unknown-linux-gnu
