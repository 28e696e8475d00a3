#!/bin/bash
# Runs inside a guest, and leaves in /out what the tests beside it judge.
#
# Usage: checks.sh BUILD_DIRECTORY KERNEL CHECK...
# shellcheck disable=SC2317 # the checks are called by name
set -u
build=$1 modules=$1/modules/$2
shift 2
arc=$modules/workloads/arc/kernel/lockscope_arc.ko
parameters=/sys/module/lockscope_arc/parameters
fio=(fio --name=job --thread --filename=/dev/lockscope_arc --ioengine=psync --rw=randread --size=1m --numjobs=4
	--output=/tmp/fio.log)
# Copying is slow under emulation, and small blocks give the locks their usual share of the time.
busy=("${fio[@]}" --bs=16k --time_based --runtime=2)
counted=("${fio[@]}" --bs=8k --loops=3)

# trace NAME ARGUMENT...
trace() {
	"$build/lockscope" stat --format json -o "/out/$1.json" "${@:2}" >"/out/$1.out"
}

check_doctor() {
	"$build/lockscope" doctor -o /out/doctor.json
}

check_types() {
	trace types --debug-dir "$modules" -- \
		sh -c "$build/known/kernel/mmap_storm 2 700 smaps && taskset 1 cat /proc/known_locks/types"
}

warm_up() {
	dd if=/dev/lockscope_arc of=/dev/null bs=1M count=1 status=none
}

# with_arc 'MODULE PARAMETERS' COMMAND...
with_arc() {
	# shellcheck disable=SC2086 # one parameter a word
	insmod "$arc" $1 && warm_up && "${@:2}" && rmmod lockscope_arc
}

check_mutex() {
	with_arc 'sublists=1 lock=mutex block_size=512' trace mutex -- "${busy[@]}"
}

check_spin() {
	with_arc 'sublists=1 lock=spin block_size=512' trace spin -- "${busy[@]}"
}

check_pressure() {
	with_arc 'sublists=1 size=1M' trace pressure -a -- "${busy[@]}" --size=2m
}

beside_klockstat() {
	local peer
	stdbuf -oL klockstat -n 200 -s 3 >/out/klockstat.out &
	peer=$!
	until grep -q Tracing /out/klockstat.out; do
		kill -0 "$peer" && sleep 0.2 || return
	done
	trace holds -H -f add_reference -- "${counted[@]}"
	kill -INT "$peer"
	wait "$peer"
}

check_holds() {
	with_arc 'sublists=1 probe=0' beside_klockstat
}

check_spin_holds() {
	with_arc 'sublists=1 probe=0 lock=spin' trace spin_holds -H -f add_reference -- "${counted[@]}"
}

check_crowd() {
	# shellcheck disable=SC2016
	trace crowd -H -l crowd_mutex -- bash -c 'for reader in {1..16}; do cat /proc/known_locks/crowd & done | cat'
}

resize_under_load() {
	local load
	dd if=/dev/lockscope_arc of=/dev/null bs=8k count=200 status=none &
	load=$!
	echo 16 >"$parameters/sublists" && echo 3 >"$parameters/sublists" && wait "$load"
}

check_cycles() {
	local locks=(mutex spin) cycle
	for cycle in {1..20}; do
		with_arc "size=1M lock=${locks[cycle % 2]}" resize_under_load || return
	done
	echo "$cycle" >/out/cycles.out
}

# Without job control, a command in the background would ignore the SIGINT that ends klockstat.
set -m
dmesg --clear
insmod "$modules/workloads/known/kernel/module/known_locks.ko" || exit
failed=0
for check; do
	began=$SECONDS
	"check_$check" || failed=1
	echo "$check: $((SECONDS - began)) s"
done
dmesg --level=emerg,alert,crit,err,warn >/out/dmesg.out
exit $failed
