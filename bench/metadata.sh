#!/bin/bash
# The tables of docs/arc-metadata.md. Time is simulated, so they are the same on every machine.
# Usage: metadata.sh LOCKSCOPE
set -euo pipefail
lockscope=${1:?usage: metadata.sh LOCKSCOPE}

# Prints the cells for the reads before, the reads after and the change.
cells() {
	"$lockscope" arc metadata "$@" | awk -F': ' '/^(backing reads|change)/ { printf " %s |", $2 }'
}

for workload in fdtree rsync "fdtree --files" "rsync --files"; do
	for size in 8m 32m 128m; do
		# shellcheck disable=SC2086 # A workload is one or two words.
		echo "| \`$workload\` | $size |$(cells $workload --cache-size $size)"
	done
done
echo
for change in aggressive-p bounds-of-p dampener ghost-metadata mru-excess victim-type metadata-limit; do
	alone=$(cells --with $change | cut -d'|' -f1)
	left_out=$(cells --without $change | cut -d'|' -f2)
	echo "| \`$change\` |$alone|$left_out|"
done
