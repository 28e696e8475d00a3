#!/bin/bash
# The CPU that `lockscope top` takes in a 200x50 terminal, as a share of one core.
# Usage: top-cpu.sh LOCKSCOPE [ROUNDS [SECONDS]]
set -euo pipefail

lockscope=$(realpath "$1") rounds=${2:-5} seconds=${3:-6}
scratch=$(mktemp -d)
terminal() { tmux -u -f /dev/null -S "$scratch/socket" "$@"; }
trap 'terminal kill-server 2>/dev/null; rm -rf "$scratch"' EXIT
terminal new-session -d -s keeper

wait_for() {
    for _ in $(seq 300); do
        terminal capture-pane -p -t top | grep -F -- "$1" && return
        sleep 0.1
    done
    echo "top never showed \"$1\"" >&2
    return 1
}

cpu_ns() { cat /proc/"$1"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'; }

# Appends two shares: the process as the scheduler counts it, and top's own figure, which adds its probes.
measure() {
    local case=$1 pid before began
    shift
    terminal new-session -d -s top -x 200 -y 50 "$lockscope" top "$@"
    pid=$(terminal display -p -t top '#{pane_pid}')
    # The first intervals also read symbol tables.
    wait_for "at 0:03" >/dev/null
    before=$(cpu_ns "$pid") began=$(date +%s%N)
    sleep "$seconds"
    awk -v used=$(($(cpu_ns "$pid") - before)) -v wall=$(($(date +%s%N) - began)) \
        'BEGIN { print 100 * used / wall }' >>"$scratch/$case.process"
    terminal send-keys -t top 3
    wait_for "of one CPU" | sed -E 's/.*: <?([0-9.]+)% of one CPU.*/\1/' >>"$scratch/$case.all"
    terminal send-keys -t top q
    while terminal has-session -t top 2>/dev/null; do sleep 0.1; done
}

summarise() {
    sort -g "$1" | awk '{ v[NR] = $1 } END { printf "%.2f%% (%.2f-%.2f)", v[int((NR + 1) / 2)], v[1], v[NR] }'
}

for _ in $(seq "$rounds"); do
    measure machine -a
    measure storm -- "$lockscope" arc run --sublists 1 --runtime 1h
done
echo "Share of one core, median (range) of $rounds interleaved rounds"
for case in machine storm; do
    echo "$case: process $(summarise "$scratch/$case.process"), with probes $(summarise "$scratch/$case.all")"
done
