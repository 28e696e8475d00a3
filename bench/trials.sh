#!/bin/bash
# Measures how often tune and check are right, on programs whose answer is known.
#
# Usage: trials.sh LOCKSCOPE DIRECTORY [CASE...]
# Each result is a file in DIRECTORY, so a second call goes on where the first stopped.
# SLICE=N starts nothing new after N seconds. The summary needs jq.
set -euo pipefail

lockscope=$(realpath "$1")
sources=$(realpath "$(dirname "$0")/../workloads/known/trials")
diagnosis=$sources/../diagnosis
mkdir -p "$2"
cd "$2"
shift 2
make -s -C "$sources" OUT="$PWD"

declare -A wanted=([arc]=1 [server]=1 [sublists]=1 [pressure]=1 [arenas]=1 [nothing]=20 [hold]=20 [quiet]=100 [drifting]=100
	[rocksdb]=20 [crowded]=20 [memcached]=20)
cases=("$@")
[ $# -gt 0 ] || cases=(arc server sublists pressure arenas nothing hold rocksdb crowded memcached quiet drifting)

rate=(--metric '"ops_per_s": (\d+)' --ops '"ops": (\d+)')
arc_rate=(--metric '(\d+) ops/s' --ops 'ops: (\d+)')
hits=(--maximize 'hit_ratio=hit ratio: ([\d.]+)')
twenty='./twenty 2 200'
three='./twenty 2 200 50 3'
cache_rate=(--metric 'parallel ops/sec = (\d+)')
# Four threads on four shards, and the default of 16 threads on 64 shards.
declare -A cache_bench=(
	[rocksdb]='cache_bench -threads=4 -num_shard_bits=2 -ops_per_thread=100000 -cache_size=8388608 -value_bytes=512'
	[crowded]='cache_bench -ops_per_thread=10000 -cache_size=67108864'
)
background=

stop_background() {
	[ -z "$background" ] || { kill "$background" && wait "$background"; } || true
	background=
}
trap stop_background EXIT

run_case() {
	local out=(--format json -o "$2" --emit "text=${2%.json}.txt")
	case $1 in
	drifting)
		./drift "$(nproc)" 3600000 &
		background=$!
		;;
	server)
		rm -f socket
		echo 2000 >baseline
		echo 5600 >candidate
		./server serve socket flush >/dev/null &
		background=$!
		until [ -S socket ]; do sleep 0.01; done
		;;
	memcached)
		make -s -C "$diagnosis" OUT="$PWD" "$PWD/memcached_client"
		rm -f socket
		memcached -u root -s socket -a 0777 -t 4 &
		background=$!
		until [ -S socket ]; do kill -0 "$background" && sleep 0.01 || return 2; done
		;;
	esac
	case $1 in
	arc)
		local run="'$lockscope' arc run --runtime 500ms --sublists"
		"$lockscope" check "${out[@]}" "${arc_rate[@]}" --baseline "$run 32" --candidate "$run 1"
		;;
	server)
		"$lockscope" check "${out[@]}" --pid "$background" --apply 'cp {side} flush' \
			--minimize 'p99_us="p99_us": (\d+)' "${rate[@]}" \
			--baseline './server load socket 200' --candidate './server load socket 200'
		;;
	sublists | pressure)
		local job=multilist
		[ "$1" = sublists ] || job=overflow
		"$lockscope" tune "${out[@]}" "${arc_rate[@]}" "${hits[@]}" --param sublists=1..256:x4 \
			-- "$lockscope" arc run "$job" --runtime 200ms --sublists '{sublists}'
		;;
	arenas) "$lockscope" tune "${out[@]}" "${rate[@]}" --param MALLOC_ARENA_MAX=1,2,4,8 -- ./allocate 4 100 ;;
	nothing) "$lockscope" tune "${out[@]}" "${rate[@]}" --no-trace --param UNUSED=1..4 -- ./allocate 2 50 ;;
	hold) "$lockscope" check "${out[@]}" "${rate[@]}" --baseline "$twenty 50" --candidate "$twenty 100" ;;
	rocksdb | crowded)
		"$lockscope" check "${out[@]}" "${cache_rate[@]}" --baseline "${cache_bench[$1]}" --candidate "${cache_bench[$1]}"
		;;
	memcached)
		local load='./memcached_client sets --ms 200'
		"$lockscope" check "${out[@]}" --metric '"ops_per_s": (\d+)' --pid "$background" --baseline "$load" --candidate "$load"
		;;
	quiet | drifting) "$lockscope" check "${out[@]}" "${rate[@]}" --baseline "$three" --candidate "$three" ;;
	esac
}

for name in "${cases[@]}"; do
	for number in $(seq "${wanted[$name]:?is not a case}"); do
		result=$name.$number.json
		[ ! -e "$result" ] || continue
		[ "$SECONDS" -lt "${SLICE:-1000000}" ] || break 2
		status=0
		run_case "$name" "$result" || status=$?
		stop_background
		[ "$status" != 2 ] || { rm -f "$result" && echo "$name could not be run" >&2 && exit 2; }
	done
done

for name in "${cases[@]}"; do
	[ -e "$name.1.json" ] || continue
	jq -rs --arg name "$name" --arg wanted "${wanted[$name]}" '
		def outcome:
			if .points then "recommends \(.recommended | tojson)"
			else [.verdict, (.locks[]? | select(.verdict == "regression") | .name)] | join(" ") end;
		(map(.candidate.traced_runs // empty) | sort | if length > 0 then "; median of \(.[length / 2 | floor]) traced runs" else "" end) as $runs
		| "\($name), \(length) of \($wanted): \(map(outcome) | group_by(.) | map("\(length) x \(.[0])") | join(", "))\($runs)"
	' "$name".*.json
done
