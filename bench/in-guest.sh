#!/bin/bash
# BPF runs in an mmap storm, beside those of klockstat, which needs a guest's fentry.
# Emulated time means nothing, so this only counts. `make bench-guest` boots the guest.
#
# Usage: in-guest.sh LOCKSCOPE PROGRAMS
set -euo pipefail
lockscope=$1 programs=$2
sysctl -q kernel.bpf_stats_enabled=1

# Runs the load, and prints the runs of all BPF programs for each of its rounds.
count_runs() {
	local runs='map(.run_cnt // 0) | add' before rounds
	before=$(bpftool -j prog show | jq "$runs")
	rounds=$("$programs/mmap_storm" 2 3000 | jq .rounds)
	bpftool -j prog show | jq -r "\"$1: \\((($runs) - $before) / $rounds * 100 | round / 100) BPF runs a round\""
}

export programs
export -f count_runs
"$lockscope" stat -a -o /dev/null -- bash -c 'count_runs lockscope'

stdbuf -oL klockstat >/tmp/klockstat &
peer=$!
trap 'kill "$peer"' EXIT
until grep -q Tracing /tmp/klockstat; do
	kill -0 "$peer"
	sleep 0.2
done
count_runs klockstat
