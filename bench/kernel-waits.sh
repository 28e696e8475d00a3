#!/bin/bash
# BPF time for each kernel lock wait in an mmap storm, for lockscope and perf in turn, as the kernel
# itself accounts it. Needs root.
#
# Usage: kernel-waits.sh LOCKSCOPE [ROUNDS]
set -euo pipefail
repository=$(dirname "$0")/..
lockscope=$1 rounds=${2:-7}
perf=$("$repository/scripts/guest/perf.sh")
work=$(mktemp -d)
accounting=$(sysctl -n kernel.bpf_stats_enabled)
trap 'sysctl -q kernel.bpf_stats_enabled="$accounting"; rm -r "$work"' EXIT
make -s -C "$repository/workloads/known/kernel" OUT="$work" "$work/mmap_storm"
sysctl -q kernel.bpf_stats_enabled=1

# The load ends by listing the programs, while they are still loaded.
load=(sh -c "$work/mmap_storm 2 1000 >/dev/null; bpftool -j prog show >$work/programs.json")

# per_wait TOOL END_PROGRAM ALL_PROGRAMS LOCK_PROGRAMS
per_wait() {
	jq -c --arg tool "$1" --arg last "$2" --arg all "$3" --arg locks "$4" '
		def ns(pattern): map(select(.name // "" | test(pattern)) | .run_time_ns // 0) | add;
		(map(select(.name == $last))[0].run_cnt) as $waits
		| {$tool, $waits, all_ns: (ns($all) / $waits), lock_ns: (ns($locks) / $waits), end_ns: (ns($last) / $waits)}
	' "$work/programs.json"
}

for ((round = 0; round < rounds; round++)); do
	"$lockscope" stat -a -o /dev/null -- "${load[@]}"
	per_wait lockscope on_wait_end '^(on_|walk_)' '^on_(wait|release)'
	"$perf" lock contention -abq --output /dev/null -- "${load[@]}"
	per_wait perf contention_end '^contention_' '^contention_'
done | jq -rs '
	def spread(field): map(field | round) | sort | "\(.[length / 2 | floor]) (\(first)-\(last))";
	"tool\twaits\tall programs, ns\tlock programs, ns\twith the lock held, ns",
	(group_by(.tool)[] | [first.tool, spread(.waits), spread(.all_ns), spread(.lock_ns), spread(.end_ns)] | @tsv)'
