#!/bin/bash
# Prints the directory of Debian's OpenZFS, built for the 6.1 guest kernel. It holds modules/, and the
# tools with their libraries in sbin/ and lib/. The first call builds it; nothing is installed.
# shellcheck source=scripts/guest/common.sh
. "$(dirname "$0")/common.sh"

# OpenZFS is in Debian's contrib, which this machine's own apt may not list.
use_contrib() {
	local apt=$1/apt mirror
	# shellcheck disable=SC2016 # apt expands this
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Origin: Debian' | sed -n 1p)
	[ -n "$mirror" ] || fail "apt lists no mirror of Debian 12 (apt-get update)"
	mkdir -p "$apt/lists/partial"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror bookworm contrib" >"$apt/sources.list"
	cat >"$apt/options" <<-END
		Dir::Etc::SourceList "$apt/sources.list";
		Dir::Etc::SourceParts "/dev/null";
		Dir::State::Lists "$apt/lists";
		Dir::Cache "$apt";
	END
	APT_OPTIONS=$apt/options
	apt-get -qq -o APT::Sandbox::User=root -c "$APT_OPTIONS" update
}

build() {
	local into=$1 source
	need gcc-12 gcc-12
	echo "Building OpenZFS in $into, which takes some minutes"
	if [ ! -e "$into/configured" ]; then
		use_contrib "$into"
		unpack "$into" zfs-dkms zfsutils-linux libzfs4linux libzpool5linux libnvpair3linux libuutil3linux
		(cd "$into"/usr/src/zfs-* && ./configure --with-config=kernel --with-linux-obj="$kernel/build/" \
			--with-linux="$(echo "$kernel"/usr/src/linux-headers-*-common)") >"$into/build.log" 2>&1 ||
			fail "OpenZFS cannot be configured; see $into/build.log"
		touch "$into/configured"
	fi
	source=$(echo "$into"/usr/src/zfs-*)
	# Without debug data, as Debian installs these modules.
	MAKEFLAGS='' make -j"$(nproc)" -C "$source/module" KCFLAGS=-g0 CONFIG_DEBUG_INFO_BTF_MODULES= \
		>>"$into/build.log" 2>&1 || fail "OpenZFS does not build; see $into/build.log"
	mkdir -p "$into/modules"
	find "$source/module" -name '*.ko' -exec cp -t "$into/modules" {} +
	rm -rf "${into:?}"/{usr,etc,apt}
}

kernel=$("$scripts/kernel.sh" 6.1)
cached "zfs-$(cat "$kernel/release")" build
