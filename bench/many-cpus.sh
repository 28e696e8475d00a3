#!/bin/bash
# Memory, and the CPU time of a drain, in guests whose maps are sized for 2 and for 256 CPUs. Needs root.
# Emulated time means nothing, so only the ratio counts. Linux 6.1 takes any number of possible CPUs.
#
# Usage: many-cpus.sh LOCKSCOPE [PAIRS]
set -euo pipefail
lockscope=$1
drains=100

per_cpu_kib() {
	awk '$1 == "Percpu:" { print $2 }' /proc/meminfo
}

cpu_ns() {
	cat /proc/"$1"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'
}

await_lines() {
	for _ in $(seq "$1"); do read -r _; done
}

# Each line of `stat --interval` takes a drain. The first ones also read symbols.
in_guest() {
	local before_kib profiler before_ns
	before_kib=$(per_cpu_kib)
	exec < <(exec "$lockscope" stat -a --interval 100ms --format json)
	profiler=$!
	await_lines 30
	before_ns=$(cpu_ns "$profiler")
	await_lines "$drains"
	echo "$((($(cpu_ns "$profiler") - before_ns) / drains / 1000))" \
		"$((($(per_cpu_kib) - before_kib) / 1024))" \
		"$(awk '$1 == "RssAnon:" { printf "%.0f", $2 / 1024 }' /proc/"$profiler"/status)"
	kill "$profiler"
}

measure() {
	"$(dirname "$0")/../scripts/guest/run.sh" --cpus 2 --append "possible_cpus=$1" 6.1 "$0" "$lockscope" in-guest
}

compare() {
	local few many
	for _ in $(seq "$1"); do
		few=$(measure 2) many=$(measure 256)
		echo "$few $many" | awk '{
			printf "2 and 256 CPUs: per-CPU maps %d and %d MiB, heap %d and %d MiB, ", $2, $5, $3, $6
			printf "a drain takes %.2f times as long\n", $4 / $1
		}'
	done
}

case ${2:-3} in
in-guest) in_guest ;;
*) compare "${2:-3}" ;;
esac
