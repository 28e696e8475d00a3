#!/busybox sh
# shellcheck shell=dash
# The guest's first process: mounts what run.sh shares, runs /command, and powers off.

/busybox mkdir -p /dev /proc /sys /tmp /run /var/tmp /root /host /out
/busybox mount -t devtmpfs dev /dev
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sys /sys
/busybox mount -t cgroup2 cgroup /sys/fs/cgroup
/busybox mount -t tracefs tracefs /sys/kernel/tracing
/busybox mkdir /dev/pts /dev/shm
/busybox mount -t devpts devpts /dev/pts
/busybox ln -s /proc/self/fd /dev/fd
for module in /boot-modules/*.ko; do
	[ ! -e "$module" ] || /busybox insmod "$module"
done
/busybox mount -t virtiofs host /host || /busybox poweroff -f
while read -r number path; do
	/busybox mkdir -p "$path"
	/busybox mount -o bind "/host/$number" "$path"
done </shares
for directory in bin sbin lib lib64; do
	/busybox ln -s "usr/$directory" "/$directory"
done
/busybox ip link set lo up
/busybox hostname guest

export PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8
/busybox setsid -c /busybox sh /command <>/line >&0 2>&0
echo $? >/host/status
# Changing the line's settings waits until its output has drained.
/busybox stty -F /line sane
/busybox sync
/busybox poweroff -f
