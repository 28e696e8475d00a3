#!/bin/bash
# How many times lower the mfu list's wait for each operation is with 32 sublists than with one.
# Usage: bench/sublist-waits.sh LOCKSCOPE [PAIRS]   Needs root and jq.
set -euo pipefail
lockscope=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

wait_per_operation() {
	"$lockscope" stat --format json -o "$work/locks" -- \
		"$lockscope" arc run --sublists "$1" --runtime 2s --format json -o "$work/load" >/dev/null
	jq --slurpfile load "$work/load" \
		'.locks[] | select(.name == "arc.mfu.data") | .wait.total_ns / $load[0].ops' "$work/locks"
}

for _ in $(seq "${2:-9}"); do
	echo "[$(wait_per_operation 1), $(wait_per_operation 32)]"
done | jq --slurp --raw-output 'map(.[0] / .[1] * 10 | round / 10) | sort |
	"median \(.[length / 2 | floor]), from \(.[0]) to \(.[-1]), in \(length) pairs"'
