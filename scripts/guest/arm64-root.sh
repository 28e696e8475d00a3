#!/bin/bash
# Prints the directory of a cached, small Debian 12 for arm64, and fetches it the first time. The cross-build links
# with its libraries, through the compiler `cc` at its top, and an arm64 guest has its /usr and /etc.
# shellcheck source=scripts/guest/common.sh
. "$(dirname "$0")/common.sh"

libraries=(libc6-dev libck-dev libelf-dev zlib1g-dev)
programs=(bash busybox-static coreutils dash kmod libpython3.11-stdlib libstdc++6 python3-minimal util-linux)
# It starts without the many packages that it asks for.
java=openjdk-17-jre-headless

fetch() {
	local into=$1 packages directory
	need apt-get apt
	echo "Fetching Debian 12 for arm64 into $into"
	rm -rf "${into:?}"/*
	use_arm64 "$into"
	packages=$(apt-get -c "$APT_OPTIONS" --simulate --no-install-recommends install "${libraries[@]}" "${programs[@]}" |
		awk '/^Inst / { print $2 }')
	# shellcheck disable=SC2086 # one package a word
	unpack "$into" $packages "$java"
	for directory in bin sbin lib; do
		cp -a "$into/$directory" "$into/usr/"
		rm -r "${into:?}/$directory"
		ln -s "usr/$directory" "$into/$directory"
	done
	ln -s ../lib/jvm/java-17-openjdk-arm64/bin/java "$into/usr/bin/java"
	# The licence notices name the version of each library.
	mkdir -p "$into/var/lib/dpkg"
	apt-cache -c "$APT_OPTIONS" --no-all-versions show "${libraries[@]}" |
		sed -En 's/^Package: .*/&\nStatus: install ok unpacked/; /^(Package|Source|Version|Architecture|Maintainer|Description):|^$/p' \
			>"$into/var/lib/dpkg/status"
	rm -r "$into/apt"

	# Without -B, the compiler prefers its own C library, which gets no security fixes.
	cat >"$into/cc" <<-'END'
		#!/bin/sh
		exec aarch64-linux-gnu-gcc --sysroot="${0%/*}" -B "${0%/*}/usr/lib/aarch64-linux-gnu" "$@"
	END
	chmod +x "$into/cc"
}

cached "root-arm64-$(cksum <<<"${libraries[*]} ${programs[*]} $java" | cut -d ' ' -f 1)" fetch
