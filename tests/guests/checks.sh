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
fio=(fio --thread --filename=/dev/lockscope_arc --ioengine=psync --rw=randread --size=1m --eta=never --output=/out/fio.log)
# Copying is slow under emulation, and small blocks give the locks their usual share of the time.
busy=("${fio[@]}" --bs=8k --time_based --runtime=4)
# As in the default job, each thread has blocks of its own. To fio, filesize is where they end.
# In these four stretches no two blocks share a hash lock, which would be a second hot lock.
hot=("${busy[@]}")
for job in 9 10 11 12; do
	hot+=("--name=hot$job" "--offset=$((job * 8))k" "--filesize=$((job * 8 + 8))k")
done

# 1,536 reads of different blocks. Not by fio, which takes long to start under -H and has threads of its own.
reads='dd if=/dev/lockscope_arc of=/dev/null bs=8k status=none'
counted="for job in 0 1 2 3; do $reads count=384 skip=\$((job * 384)) & done; wait"

# The kernel skips a program while another thread is preempted inside it, and lockscope and klockstat then miss holds.
# So on PREEMPT_RT, one thread at a time takes the locks that are counted, and it preempts nobody.
alone=() holders='crowd 4'
if [[ $(uname -v) == *PREEMPT_RT* ]]; then
	alone=(chrt --idle 0 taskset -c 1) holders='cat /proc/known_locks/crowd'
	counted="$reads count=1536"
fi

# trace NAME ARGUMENT...
trace() {
	"$build/lockscope" stat --overhead off --format json -o "/out/$1.json" "${@:2}" >"/out/$1.out"
}

check_doctor() {
	"$build/lockscope" doctor -o /out/doctor.json
}

# The last capability only opens a checkout that belongs to another user.
check_least_privilege() {
	local least=(setpriv --inh-caps -all --bounding-set '-all,+bpf,+perfmon,+dac_override' "$build/lockscope")
	"${least[@]}" doctor -o /out/least-doctor.json
	"${least[@]}" stat -A --format json -o /out/least.json -- \
		"$build/known/header/timed_locks" mutex 4 5000000 100000 25 >/out/least.out
	echo 2 >/proc/sys/kernel/perf_event_paranoid
	"${least[@]}" doctor -o /out/least-doctor-fixed.json
}

check_types() {
	trace types --debug-dir "$modules" -- \
		sh -c "$build/known/kernel/mmap_storm 2 1500 smaps && taskset 1 cat /proc/known_locks/types"
}

# Without CAP_SYS_ADMIN, lockscope cannot list the programs of others.
check_other_bpf() {
	setpriv --inh-caps -all --bounding-set '-all,+bpf,+perfmon,+syslog,+dac_override' "$build/lockscope" stat \
		--overhead off --format json -o /out/other_bpf.json -- "$build/known/kernel/map_storm" 4 5000
}

# Far more threads than CPUs, beside one that wakes often and so preempts them at any instruction.
check_header() {
	local run waker status=0
	chrt --fifo 1 taskset -c 1 "$build/known/header/interrupter" &
	waker=$!
	for run in timed_locks{:mutex,:spin,:rwlock,:split,:trylock,_lld:mutex,_cxx:mutex}; do
		trace "header-${run/:/-}" -A -- taskset -c 1 "$build/known/header/${run%:*}" "${run#*:}" 16 200000 50000 20 || status=1
	done
	kill "$waker"
	return "$status"
}

# All in one trace, since each takes long to start on arm64. The programs are arguments, so none is found late.
check_header_styles() {
	local known=$build/known/header
	# shellcheck disable=SC2016 # the inner shell expands these
	trace header_styles -- sh -c 'for style in mutex spin rwlock split trylock; do "$1" $style $0; done
		"$2" mutex $0 && "$3" mutex $0' '4 500000 50000 50' "$known"/timed_locks{,_lld,_cxx}
}

# The threads wait until the input ends, which is long beside one turn of another CPU.
check_kinds() {
	# shellcheck disable=SC2016 # the inner shell expands this
	trace kinds -- sh -c 'sleep 3 | "$0" wait 2>/dev/null' "$build/known/user/kinds"
}

check_classes_and_blame() {
	# shellcheck disable=SC2016 # the inner shell expands these
	trace classes_and_blame -- sh -c '"$0" && "$1" mixed 5 1000' "$build"/known/user/{classes,ledger-signed}
}

# What lockscope reads on x86-64 only.
check_unread() {
	# shellcheck disable=SC2016 # the inner shell expands these
	trace unread -- sh -c 'echo | "$0/runtimes/shop" ledger && java -Xint -XX:+UseSerialGC -version 2>&1 &&
		"$0/user/ledger" spin 2 300' "$build/known"
}

check_go() {
	echo | trace go -- "$build/known/runtimes/shop" ledger
}

# trace_once_ready NAME COMMAND...: for a program that says when it is, and ends with its input.
trace_once_ready() {
	coproc program { exec "${@:2}"; }
	local pid=$! input=${program[1]}
	read -r _ <&"${program[0]}" && trace "$1" --pid "$pid" --duration 1s && exec {input}>&- && wait "$pid"
}

check_python() {
	trace_once_ready python /usr/bin/python3 workloads/known/runtimes/shop.py stuck
}

check_java() {
	trace_once_ready java /usr/bin/java -Xint -XX:+UseSerialGC -jar "$build/known/runtimes/shop.jar" stuck
}

# overwrite NAME PROGRAM ARGUMENT...: runs a copy of it, and then Python from the same inode.
overwrite() {
	# shellcheck disable=SC2016 # the inner shell expands these
	cp "$2" /tmp/server && trace "$1" -- sh -c 'echo | /tmp/server "$@" && cp /usr/bin/python3 /tmp/server &&
		/tmp/server workloads/known/runtimes/unchanged.py' sh "${@:3}"
}

check_overwritten() {
	overwrite overwritten-go "$build/known/runtimes/shop" ledger &&
		overwrite overwritten-header "$build/known/header/timed_locks" mutex 4 5000000 100000 100
}

check_refusal() {
	"$build/lockscope" doctor -o /out/doctor.json
	! "$build/lockscope" stat -- true 2>/out/refusal.out
}

warm_up() {
	dd if=/dev/lockscope_arc of=/dev/null bs=1M count=1 status=none
}

cache_counted_blocks() {
	sh -c "$counted"
}

# with_arc 'MODULE PARAMETERS' COMMAND...
with_arc() {
	# shellcheck disable=SC2086 # one parameter a word
	insmod "$arc" $1 && warm_up && "${@:2}"
	local status=$?
	rmmod lockscope_arc && return "$status"
}

check_mutex() {
	with_arc 'sublists=1 lock=mutex block_size=512' trace mutex -- "${hot[@]}"
}

check_spin() {
	with_arc 'sublists=1 lock=spin block_size=512' trace spin -- "${hot[@]}"
}

check_module_header() {
	with_arc 'sublists=1' trace module_header -- sh -c "$counted"
}

check_pressure() {
	with_arc 'sublists=1 size=1M' trace pressure -a -- "${busy[@]}" --name=job --runtime=2 --size=2m --numjobs=4
}

count_with_klockstat() {
	local peer
	: >/out/klockstat.out
	stdbuf -oL klockstat -n 100 -S acq_count,hld_count >/out/klockstat.out &
	peer=$!
	until grep -q Tracing /out/klockstat.out; do
		kill -0 "$peer" && sleep 0.2 || return
	done
	"${alone[@]}" sh -c "$counted"
	kill -INT "$peer"
	wait "$peer"
}

# One after the other: the spinlocks inside klockstat would run -H's programs, which overwrite its stacks.
hold_twice() {
	cache_counted_blocks
	trace holds -H -f add_reference -- "${alone[@]}" sh -c "$counted" || return
	# On PREEMPT_RT, klockstat can come back without any of the cache's mutexes, and so with nothing to compare.
	count_with_klockstat || return
	for _ in 1 2; do
		! grep -q -e arc_hold -e add_reference /out/klockstat.out || break
		echo "retry: klockstat saw none of the cache's mutexes"
		count_with_klockstat || return
	done
}

check_holds() {
	with_arc 'sublists=1 probe=0' hold_twice
}

check_demo() {
	with_arc '' "$build/lockscope" demo --kernel --threads 2 --rounds 1 --step 300ms --format json -o /out/demo.json
}

hold_spinlocks_and_a_mutex() {
	cache_counted_blocks
	trace more_holds -H -f add_reference -f show_crowd -- "${alone[@]}" bash -c "$counted && $holders"
}

check_more_holds() {
	with_arc 'sublists=1 probe=0 lock=spin' hold_spinlocks_and_a_mutex
}

# Under -H every timer interrupt takes stacks, and one host thread must keep up with those of all CPUs.
check_two_cpus() {
	echo 0 | tee /sys/devices/system/cpu/cpu{2,3}/online >/dev/null
	[ ${#alone[@]} = 0 ] || taskset -p 1 $$ >/dev/null
}

# crowd READERS
crowd() {
	for _ in $(seq "$1"); do cat /proc/known_locks/crowd & done | cat
}

check_crowd() {
	trace crowd -- bash -c 'crowd 16'
}

# CPU 2 goes away below its readers, and gets new ones when it is back.
unplug_under_load() {
	local online=/sys/devices/system/cpu/cpu2/online cpu
	for cpu in 1 2 2 3; do
		taskset -c "$cpu" sh -c 'until [ -e /tmp/plugged ]; do cat /proc/known_locks/crowd; done' &
	done
	cat /proc/known_locks/crowd
	echo 0 >"$online" && cat /proc/known_locks/crowd && echo 1 >"$online" && taskset -c 2 cat /proc/known_locks/crowd
	touch /tmp/plugged
	wait
}

check_hotplug() {
	trace hotplug -- bash -c 'unplug_under_load | cat'
}

resize_under_load() {
	local load
	dd if=/dev/lockscope_arc of=/dev/null bs=8k count=200 status=none &
	load=$!
	echo 16 >"$parameters/sublists" && echo 3 >"$parameters/sublists" && wait "$load"
}

check_cycles() {
	local locks=(mutex spin) cycle
	dmesg --read-clear >>/out/dmesg.out
	for cycle in {1..20}; do
		with_arc "size=1M lock=${locks[cycle % 2]}" resize_under_load || return
	done
	echo "$cycle" >/out/cycles.out
	dmesg --level=emerg,alert,crit,err,warn >/out/cycles-dmesg.out
}

# Without job control, a command in the background would ignore the SIGINT that ends klockstat.
set -m
export -f crowd unplug_under_load
dmesg --clear
insmod "$modules/workloads/known/kernel/module/known_locks.ko" || exit
failed=0
for check; do
	began=$SECONDS
	"check_$check" || { echo "$check: FAILED with status $?" && failed=1; }
	echo "$check: $((SECONDS - began)) s"
done
dmesg >>/out/dmesg.out
exit $failed
