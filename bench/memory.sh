#!/bin/bash
# lockscope's memory, process plus BPF maps. Needs root.
#
# Usage: memory.sh LOCKSCOPE PROGRAMS churn [MINUTES]   while it serves metrics, and short processes come and go
#        memory.sh LOCKSCOPE PROGRAMS debug             while it names a lock among 500 MB of debug data
#        memory.sh LOCKSCOPE PROGRAMS programs [COUNT]  while it records programs that each run once, and reports them
set -euo pipefail
lockscope=$1 programs=$2
sources=$(dirname "$0")/../workloads/known
work=$(mktemp -d)
profiler=
trap '[ -z "$profiler" ] || kill "$profiler"; wait; rm -r "$work"' EXIT

# Each map states its own size.
maps_mib() {
	cat /proc/"$1"/fdinfo/* 2>/dev/null |
		awk '/^memlock:/ { bytes = $2 } /^map_id:/ && !seen[$2]++ { sum += bytes } END { printf "%.0f", sum / 2^20 }'
}

# Without the maps that it has mapped, which are counted above. The ring alone is mapped twice.
process_mib() {
	awk '/^[0-9a-f]+-/ { is_map = /bpf-map/ } $1 == "Rss:" && !is_map { sum += $2 } END { printf "%.0f", sum / 1024 }' \
		/proc/"$1"/smaps
}

churn() {
	"$lockscope" serve -a --listen 127.0.0.1:0 2>/dev/null &
	profiler=$!
	for minute in $(seq "$1"); do
		while [ "$SECONDS" -lt $((60 * minute)) ]; do
			"$programs/loops" storm 5 >/dev/null
			sleep 0.1
		done
		echo "minute $minute: process $(process_mib $profiler) MiB, maps $(maps_mib $profiler) MiB"
	done
	awk '$1 == "VmHWM:" { printf "peak of the process, with the maps that it has mapped: %.0f MiB\n", $2 / 1024 }' \
		/proc/$profiler/status
}

# Many units of types and variables, before and after the one that has the lock.
debug() {
	awk 'BEGIN {
		for (type = 0; type < 12000; type++) {
			printf "static __attribute__((used)) struct record%d {", type
			for (field = 0; field < 24; field++) printf " char field%d;", field
			printf " } table%d;\n", type
		}
	}' | gcc -g -c -x c -o "$work/types.o" -
	local half
	mapfile -t half < <(yes "$work/types.o" | head -n 59)
	gcc -O2 -g -pthread -o "$work/large" "${half[@]}" "$sources/user/ledger.c" "${half[@]}"
	size -A "$work/large" | awk '/^\.debug/ { sum += $2 } END { printf "debug data: %.0f MB\n", sum / 1e6 }'
	command time -f '%M' -o "$work/peak" "$lockscope" stat --format json -o "$work/report" -- \
		sh -c "$work/large steady 2 500 200 100 >/dev/null; echo \$PPID; sleep 1" | {
		read -r pid
		echo "maps: $(maps_mib "$pid") MiB"
	}
	echo "peak of the process: $(($(cat "$work/peak") / 1024)) MiB"
	jq -r '.locks[0] | "first lock: \(.name), taken in \(.callers[0].function)"' "$work/report"
}

programs() {
	"$lockscope" record -o "$work/recording" -- "$programs/new_programs" "$work" "$1" &
	profiler=$!
	local peak maps reading
	while sleep 2 && reading=$(grep -s VmHWM /proc/$profiler/status); do
		peak=$(awk '{ printf "%.0f", $2 / 1024 }' <<<"$reading") maps=${maps:-$(maps_mib $profiler)}
		echo "second $SECONDS: peak of the process $peak MiB, maps $maps MiB"
	done
	wait $profiler
	profiler=
	for format in lockstat lockmeter json csv folded svg html pprof perfetto; do
		command time -f '%M' -o "$work/peak" "$lockscope" report "$work/recording" --format $format \
			-o "$work/report" 2>/dev/null
		echo "report --format $format: $(($(cat "$work/peak") / 1024)) MiB"
	done
}

case ${3:-} in
churn) churn "${4:-10}" ;;
debug) debug ;;
programs) programs "${4:-20000}" ;;
*) sed -n '4,6s/^# //p' "$0" >&2 && exit 2 ;;
esac
