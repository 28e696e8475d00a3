#!/bin/bash
# Runs inside a guest, beside its programs. For SECONDS, two lockscopes attach and detach each source of events
# under storms of each kind of lock. The kernel's warnings go to /out/warnings.log.
#
# Usage: inside.sh SECONDS
set -u
cd "$(dirname "$0")" || exit
seconds=$1
extras='--futex-calls --kernel-releases --wrapper locks_lock_inode_wait'
without_sys_admin=(setpriv --inh-caps -all --bounding-set '-all,+bpf,+perfmon,+syslog,+sys_ptrace,+dac_override')
# What the reports must have between them, or the soak has tried less than it claims.
expected=('user mutex scheduler' 'user mutex probe-header' 'kernel mutex probe-header' 'kernel mutex tracepoint'
	'kernel rwsem tracepoint' 'kernel spinlock tracepoint' 'kernel waitqueue scheduler')

storms=(
	'./timed_locks mutex 12 100000 1000 150'
	'./map_storm 6 1500'
	'./mmap_storm 4 1500 smaps_rollup'
	'taskset 1 cat /proc/known_locks/types'
	'./loops storm 1500'
	'./timed_locks spin 4 20000 1000 300'
	'./pipe_storm 1500'
	'./file_locks'
	'./timed_locks rwlock 12 100000 1000 150'
	'./kinds'
	'./churn forks 100'
	'./churn threads 60'
	'for _ in 1 2 3 4; do dd if=/dev/lockscope_arc of=/dev/null bs=8k count=200 status=none & done; wait'
)
# Each trace also brings a load of its own, whatever storm it meets. $0 has the probe header.
# shellcheck disable=SC2016
every_source='$0 mutex 8 200000 1000 40 & ./mmap_storm 2 500 & ./loops storm 500 &
	for _ in 1 2 3; do
		cat /proc/known_locks/crowd & flock /tmp/flocked sleep 0.1 &
		dd if=/dev/lockscope_arc of=/dev/null bs=8k count=50 status=none &
	done; wait'

failed() {
	echo "$*" | tee -a /out/failures.log >&2
}

# The storms in turn, for as long as anything is traced.
storm() {
	local turn command
	for ((turn = 0; ; turn++)); do
		[ ! -e /tmp/traced ] || return 0
		command=${storms[turn % ${#storms[@]}]}
		nice bash -c "$command" &>/tmp/storm.log || failed "$command ended with status $?: $(tail -n 5 /tmp/storm.log)"
		touch "/tmp/stormed.$((turn % ${#storms[@]}))"
	done
}

has_seen_all() {
	local row
	[ "$(find /tmp -maxdepth 1 -name 'stormed.*' | wc -l)" = ${#storms[@]} ] || return
	for row in "${expected[@]}"; do
		grep -qxF "$row" /out/seen.log || return
	done
}

# trace NAME FIRST PREFIX...: the variants in turn, until `is_done`. One trace in seven ends by kill -9.
trace() {
	local name=$1 turn=$2 flags tracer
	shift 2
	while [ ! -e /out/failures.log ]; do
		flags=${variants[turn++ % ${#variants[@]}]}
		echo "$SECONDS s: $name $flags" >>/out/traces.log
		# shellcheck disable=SC2086 # one flag a word
		"$@" ./lockscope stat -a $flags -o "/tmp/$name.json" -- bash -c "$every_source" ./timed_locks >/dev/null &
		tracer=$!
		if ((turn % 7 == 0)); then
			sleep $((RANDOM % 20))
			kill -9 "$tracer"
			wait "$tracer"
		elif wait "$tracer"; then
			jq -r '.locks[] | "\(.space) \(.kind) \(.wait_source)"' "/tmp/$name.json" | sort -u >>/out/seen.log
			! grep -q 'Kernel locks are not traced' "/tmp/$name.json" || failed "$name traced no kernel locks"
		else
			failed "$name $flags ended with status $?; see $name.log"
		fi
		! is_done || break
	done 2>>"/out/$name.log"
}

trace_twice_at_once() {
	local first
	trace root 0 env &
	first=$!
	trace limited 1 "${without_sys_admin[@]}"
	wait "$first"
}

insmod known_locks.ko && insmod lockscope_arc.ko sublists=1 size=1M || exit
# Without it, Debian's kernels give the second lockscope no timer and no uprobes.
echo 2 >/proc/sys/kernel/perf_event_paranoid
echo 1 >/proc/sys/kernel/softlockup_panic
dmesg --clear
# As they come, so that those before a hang are kept.
stdbuf -oL dmesg --follow --level=emerg,alert,crit,err,warn >/out/warnings.log &
reader=$!
touch /out/seen.log

storm &
stormer=$!
variants=("--overhead off $extras" '' '--overhead 0.01%' "$extras" '--overhead off')
# A soak that never sees it all runs into its guest's timeout.
is_done() { ((SECONDS >= seconds * 4 / 5)) && has_seen_all; }
trace_twice_at_once

# Under -H every timer interrupt takes stacks, and the one host thread keeps up with only two CPUs.
echo 0 | tee /sys/devices/system/cpu/cpu{2,3}/online >/dev/null
variants=("-H -l crowd_mutex -l mmap_lock" "--overhead off $extras" '-H -f show_crowd')
is_done() { ((SECONDS >= seconds)); }
trace_twice_at_once
touch /tmp/traced
wait "$stormer"

rmmod lockscope_arc known_locks || failed "a module is still in use"
# Lock debugging switches itself off at its first complaint, also if that was before the soak.
[ ! -e /proc/lockdep_stats ] || grep -q 'debug_locks: *1' /proc/lockdep_stats || failed "lock debugging is off"
kill "$reader"
wait "$reader"
dmesg --level=emerg,alert,crit,err,warn >>/out/warnings.log
echo "$(wc -l </out/traces.log) traces in $SECONDS s"
[ ! -e /out/failures.log ]
