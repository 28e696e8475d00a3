#!/bin/bash
# Prints the directory of a cached guest kernel, and fetches it the first time. It holds vmlinuz,
# config, release, build/ (for out-of-tree modules) and boot-modules/.
#
# Usage: kernel.sh 6.1|6.1-rt|6.12|6.12-rt|6.12-arm64|newest
# shellcheck source=scripts/guest/common.sh
. "$(dirname "$0")/common.sh"

case ${1:-} in
6.1) flavour=cloud-amd64 ;;
6.1-rt) flavour=rt-amd64 ;;
6.12) flavour=6.12-cloud-amd64 ;;
6.12-rt) flavour=6.12-rt-amd64 ;;
6.12-arm64) flavour=6.12-cloud-arm64 ;;
newest) exec "$scripts/newest-kernel.sh" ;;
*) fail "no guest kernel '${1:-}'; choose 6.1, 6.1-rt, 6.12, 6.12-rt, 6.12-arm64 or newest" ;;
esac

fetch() {
	local into=$1 image release headers common kbuild module file order=0
	need apt-get apt
	need xz xz-utils
	rm -rf "${into:?}"/*
	[[ $flavour != *-arm64 ]] || use_arm64 "$into"
	image=$(depends "linux-image-$flavour" '^linux-image-')
	release=${image#linux-image-}
	headers=linux-headers-$release
	common=$(depends "$headers" '^linux-headers-.*-common')
	kbuild=$(depends "$headers" '^linux-kbuild')
	echo "Fetching Linux $release into $into"
	unpack "$into" "$image" "$headers" "$common"
	# These programs run on this machine, whatever the guest is.
	APT_OPTIONS='' unpack "$into" "$kbuild"

	echo "$release" >"$into/release"
	mv "$into/boot/vmlinuz-$release" "$into/vmlinuz"
	mv "$into/boot/config-$release" "$into/config"
	ln -s "usr/src/$headers" "$into/build"
	sed -i "s| /usr/src/| $into/usr/src/|" "$into/build/Makefile"

	# What the shared file system needs, in load order. Those that are built in have no file.
	mkdir "$into/boot-modules"
	for module in virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci fuse virtiofs; do
		file=$(find "$into" -path '*/modules/*' \( -name "$module.ko" -o -name "$module.ko.xz" \))
		order=$((order + 1))
		[ -z "$file" ] || xz -dcf "$file" >"$into/boot-modules/$order-$module.ko"
	done
	rm -rf "${into:?}"/{apt,boot,lib/modules,usr/lib/modules,usr/share}
}

cached "kernel-$1" fetch
