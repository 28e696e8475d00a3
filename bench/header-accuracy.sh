#!/bin/bash
# The probe header's figures over those of a program that times itself: the least and the most, of totals and means.
# Usage: bench/header-accuracy.sh LOCKSCOPE STORM [ROUNDS]   Needs root and jq. A round takes two minutes.
set -euo pipefail
lockscope=$1
storm=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# BUDGET SPIN_NS HOLD_NS PAUSE_NS
compare() {
	"$lockscope" stat -A --overhead "$1" --format json -o "$work/report" -- "$storm" 2 "${@:2}" 0 0 >"$work/own" 2>&1
	jq --compact-output --slurpfile own "$work/own" --arg budget "$1" --argjson work "$3" '
		(.locks[] | select(.name == "ledger")) as $lock | ("wait", "hold") as $figure |
		$own[0][$figure + "_ns"] as $total | select($total > 0) | ($total / $own[0][$figure + "s"]) as $mean |
		{$figure, $budget, $work, $mean, ratios: [$lock[$figure].total_ns / $total, $lock[$figure].mean_ns / $mean]}
	' "$work/report"
}

for _ in $(seq "${3:-4}"); do
	for hold in 0 20 100 500 2000; do
		for spin in 0 20000; do
			for pause in $((hold / 4)) $((2 * hold + 100)); do
				compare 1% "$spin" "$hold" "$pause"
				compare off "$spin" "$hold" "$pause"
			done
		done
	done
done | jq --slurp --raw-output '
	def span: "\(min * 100 | round / 100) to \(max * 100 | round / 100)";
	group_by([.figure, .budget, .work])[] |
	"\(.[0].figure), --overhead \(.[0].budget), \(.[0].work) ns of work: \(map(.ratios[]) | span), " +
	"\(map(select(any(.ratios[]; . < 0.9 or . > 1.1))) | length) of \(length) runs over 10% off, " +
	"own means \(map(.mean | round) | span) ns"'
