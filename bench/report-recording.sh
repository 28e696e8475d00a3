#!/bin/bash
# The time and peak memory of `lockscope report` on made-up recordings of 1,000 locks.
# Usage: bench/report-recording.sh [HOURS...]   Needs GNU time, and 300 MB of $TMPDIR for each hour.
set -euo pipefail

release=${RELEASE_DIR:-target/release}
file=$(mktemp)
trap 'rm -f "$file"' EXIT

[ $# -gt 0 ] || set -- 1 10
for hours in "$@"; do
    "$release/examples/synthetic" $((hours * 3600)) 1000 >"$file"
    echo "$hours h: $(($(stat -c %s "$file") / 1000000)) MB"
    for _ in $(seq "${RUNS:-3}"); do
        for format in lockstat html; do
            command time -f "  $format: %e s, %M KiB" "$release/lockscope" report "$file" --format "$format" -o /dev/null
        done
        command time -f "  every snapshot: %e s, %M KiB" "$release/lockscope" report "$file" --interval 10m -o /dev/null
    done
done
