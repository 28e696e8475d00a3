#!/bin/bash
# Runs a command as root in a throwaway guest, and ends with its status (125: the guest failed).
# The guest has no network. It sees /usr, /etc, this repository and the cache at their own paths,
# read-only; an arm64 guest has the /usr and /etc of arm64-root.sh. Needs root, for the file-sharing daemon.
#
# Usage: run.sh [OPTION...] KERNEL COMMAND [ARGUMENT...]
#   KERNEL          6.1, 6.1-rt, 6.12, 6.12-rt, 6.12-arm64 or newest
#   --cpus N        4 by default; spinlock contention shows with 3 or more
#   --memory SIZE   2G by default
#   --timeout SECS  300 by default; 0 for none
#   --share DIR     one more read-only directory
#   --out DIR       writable, as /out; also receives the kernel's console.log
#   --append TEXT   more kernel parameters
#   --hypervisor    tell the guest that it is one, which hides its spinlock contention
#   --own-clock     the guest's clock counts its instructions, so a busy host cannot stall it in mid-run
#   --interactive   give the command this terminal, with no timeout
# shellcheck source=scripts/guest/common.sh
. "$(dirname "$0")/common.sh"

[ "$(id -u)" = 0 ] || fail "sharing files with a guest needs root; run this under sudo"
# The read-only mounts below live in a namespace that ends with this script.
[ -n "${LOCKSCOPE_GUEST_NAMESPACE:-}" ] || LOCKSCOPE_GUEST_NAMESPACE=1 exec unshare --mount "$0" "$@"
unset LOCKSCOPE_GUEST_NAMESPACE

cpus=4 memory=2G timeout=300 out='' append='' hypervisor=-hypervisor interactive='' clock=()
shares=("$repository" "$cache")
while [[ ${1:-} == --* ]]; do
	option=$1
	shift
	case $option in
	--hypervisor) hypervisor=+hypervisor && continue ;;
	--own-clock) clock=(-icount shift=1) && continue ;;
	--interactive) interactive=1 timeout=0 && continue ;;
	--cpus) cpus=${1:-} ;;
	--memory) memory=${1:-} ;;
	--timeout) timeout=${1:-} ;;
	--share) shares+=("$(realpath -e "${1:-}")") ;;
	--out) out=${1:-} ;;
	--append) append=${1:-} ;;
	*) fail "unknown option $option; the top of $0 lists them" ;;
	esac
	shift || fail "$option needs a value"
done
[ $# -ge 2 ] || fail "usage: run.sh [OPTION...] KERNEL COMMAND [ARGUMENT...]"
[ -z "$interactive" ] || [ -t 0 ] || fail "--interactive needs a terminal"
need /usr/lib/qemu/virtiofsd qemu-system-common
need cpio cpio
kernel=$("$scripts/kernel.sh" "$1")
if [[ $1 == *-arm64 ]]; then
	need qemu-system-aarch64 qemu-system-arm
	root=$("$scripts/arm64-root.sh")
	busybox=$root/usr/bin/busybox line=ttyS0 append="console=ttyAMA0 $append"
	# The standard's cipher for signed pointers is too slow to emulate, and so are vectors.
	machine=(qemu-system-aarch64 -machine 'virt,gic-version=3' -cpu 'max,pauth-impdef=on,sve=off,sme=off'
		-serial chardev:console -device 'pci-serial,chardev=command')
else
	need qemu-system-x86_64 qemu-system-x86
	need busybox busybox-static
	root='' busybox=$(command -v busybox) line=ttyS1 append="console=ttyS0 no_timer_check tsc=reliable $append"
	machine=(qemu-system-x86_64 -cpu "max,-la57,$hypervisor" -serial chardev:console -serial chardev:command)
fi
shift

work=$(mktemp -d)
children=()
# shellcheck disable=SC2317 # the trap calls it
finish() {
	[ ${#children[@]} = 0 ] || kill "${children[@]}" 2>/dev/null || true
	wait
	# Never a recursive removal: shared directories are mounted below.
	umount --lazy "$work" && rmdir "$work"
}
mount -t tmpfs -o mode=700 guest "$work"
trap finish EXIT
trap 'exit 125' INT TERM HUP
mkdir "$work/host" "$work/initramfs"
out=${out:-$work/out}
mkdir -p "$out" "$work/host/out"
mount --bind "$out" "$work/host/out"
sources=("$root/usr" "$root/etc" "${shares[@]}") places=(/usr /etc "${shares[@]}")
for number in "${!sources[@]}"; do
	mkdir "$work/host/$number"
	mount --bind -o ro "${sources[number]}" "$work/host/$number"
	echo "$number ${places[number]}"
done >"$work/initramfs/shares"
echo "out /out" >>"$work/initramfs/shares"

quoted() {
	printf "'%s' " "${@//\'/\'\\\'\'}"
}
{
	if [ -n "$interactive" ]; then
		stty size | awk '{ print "stty rows", $1, "cols", $2 }'
		echo "export TERM=$(quoted "${TERM:-xterm}") COLORTERM=$(quoted "${COLORTERM:-}")"
	else
		echo "/busybox stty -opost; exec </dev/null"
	fi
	echo "cd $(quoted "$PWD") 2>/dev/null || cd /tmp"
	# Through env, or busybox would run its own applet of the same name.
	echo "exec /usr/bin/env $(quoted "$@")"
} >"$work/initramfs/command"
cp "$busybox" "$work/initramfs/busybox"
ln -s "/dev/$line" "$work/initramfs/line"
cp "$scripts/init.sh" "$work/initramfs/init"
cp -r "$kernel/boot-modules" "$work/initramfs/"
(cd "$work/initramfs" && find . | cpio --quiet -o -H newc) >"$work/initramfs.cpio"

/usr/lib/qemu/virtiofsd --socket-path="$work/socket" -o source="$work/host" -o cache=always \
	--rlimit-nofile=0 >"$work/virtiofsd.log" 2>&1 &
children+=($!)
until [ -S "$work/socket" ]; do
	kill -0 "${children[0]}" 2>/dev/null || fail "virtiofsd did not start: $(cat "$work/virtiofsd.log")"
	sleep 0.02
done

# Always emulated: under KVM the guest's spinlocks would depend on the machine that runs the tests.
# On one thread: with several, QEMU 7.2 can run a breakpoint that the kernel has removed, and the guest crashes.
[ -n "$interactive" ] || exec </dev/null
timeout --foreground "$timeout" "${machine[@]}" -nodefaults -no-reboot -display none -nic none \
	-accel tcg,thread=single "${clock[@]}" -smp "$cpus" -m "$memory" \
	-object "memory-backend-memfd,id=memory,size=$memory,share=on" -numa node,memdev=memory \
	-chardev "socket,id=files,path=$work/socket" -device vhost-user-fs-pci,chardev=files,tag=host \
	-chardev "file,id=console,path=$work/host/out/console.log" -chardev stdio,id=command,signal=off \
	-kernel "$kernel/vmlinuz" -initrd "$work/initramfs.cpio" \
	-append "loglevel=5 panic=-1 mitigations=off cryptomgr.notests $append" <&0 &
children+=($!)
wait $! || echo "${0##*/}: the guest crashed, or ran out of time" >&2
[ -s "$work/host/status" ] || fail "the command did not finish. The console ends:"$'\n'"$(tail -n 40 "$out/console.log")"
exit "$(cat "$work/host/status")"
