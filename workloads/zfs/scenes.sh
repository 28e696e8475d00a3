#!/bin/bash
# Runs inside a guest: loads OpenZFS three times, and leaves a report of each load in /out.
#
# Usage: scenes.sh LOCKSCOPE ZFS_DIRECTORY
set -eu
lockscope=$1 zfs=$2
export PATH=$zfs/sbin:$PATH LD_LIBRARY_PATH=$zfs/lib/x86_64-linux-gnu

fio=(fio --thread --directory=/tank --bs=8k --ioengine=psync --invalidate=0 --norandommap --time_based --runtime=15
	--group_reporting --eta=never)
# A file for each, or the locks of its dnode and its one indirect block would come first.
readers=(--name=reader --rw=randread --numjobs=8 --size=2m)
writers=(--name=writer --rw=randwrite --numjobs=4 --size=64k --filename=shared)

# scene NAME 'MODULE PARAMETERS' JOB...
scene() {
	echo "Tracing $1"
	# shellcheck disable=SC2086 # one parameter a word
	insmod "$zfs/modules/zfs.ko" $2
	truncate --size 512M /tmp/disk
	zpool create -f -o cachefile=none -O recordsize=8k -O atime=off tank /tmp/disk
	for file in reader.{0..7}.0 shared; do
		dd if=/dev/urandom of="/tank/$file" bs=1M count=2 status=none
	done
	zpool sync tank
	# The second use of a block moves it to the mfu list.
	cat /tank/* /tank/* >/dev/null
	"$lockscope" stat --format lockstat --overhead off -o "/out/$1.txt" --emit "json=/out/$1.json" -- "${fio[@]}" --output="/out/$1.fio" "${@:3}"
	zpool destroy tank
	rmmod zfs
}

for module in spl zavl znvpair zcommon zunicode zlua icp zzstd; do
	insmod "$zfs/modules/$module.ko"
done
# The dbuf cache would keep so few blocks referenced, and spare the ARC's lists.
scene sublists-1 'zfs_multilist_num_sublists=1 dbuf_cache_max_bytes=1' "${readers[@]}"
scene sublists-16 'zfs_multilist_num_sublists=16 dbuf_cache_max_bytes=1' "${readers[@]}"
scene defaults '' "${readers[@]}" "${writers[@]}"
