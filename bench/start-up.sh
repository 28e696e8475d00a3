#!/bin/bash
# The time of tracing the machine around `true`, start to finish, beside perf's.
# It is no case of `overhead`, which carries the probe header: detaching from that takes the kernel 0.2 s.
#
# Usage: bench/start-up.sh LOCKSCOPE PERF   Needs root and jq.
set -euo pipefail
export LC_ALL=C

# perf can miss the end of so short a command and wait for good; such a run is made again.
seconds_around_true() {
	local began status
	for _ in 1 2 3 4 5; do
		began=$EPOCHREALTIME status=0
		timeout 10 "$@" -- true || status=$?
		[ "$status" = 124 ] || break
		echo "$1 did not end in 10 s" >&2
	done
	[ "$status" = 0 ] && echo "$EPOCHREALTIME, $began"
}

# Of 17 values, the 5th and the 13th are a 95% interval for the median.
for _ in {1..17}; do
	own=$(seconds_around_true "$1" stat -a -o /dev/null)
	peer=$(seconds_around_true "$2" lock contention -abq --output /dev/null)
	echo "[$own, $peer]"
done | jq --slurp --raw-output '
	def summary: map(. * 100 | round / 100) | sort | "\(.[8]) (\(.[4]) to \(.[12]))";
	map([.[0] - .[1], .[2] - .[3]]) |
	"lockscope \(map(.[0]) | summary) s, perf \(map(.[1]) | summary) s, lockscope / perf \(map(.[0] / .[1]) | summary)"'
