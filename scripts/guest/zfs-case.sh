#!/bin/bash
# Profiles Debian's OpenZFS in a guest, prints the rankings, and checks what docs/zfs.md says of them.
#
# Usage: zfs-case.sh LOCKSCOPE OUT
# shellcheck source=scripts/guest/common.sh
. "$(dirname "$0")/common.sh"

[ $# = 2 ] || fail "usage: zfs-case.sh LOCKSCOPE OUT"
need jq jq
lockscope=$(realpath -e "$1")
out=$2
zfs=$("$scripts/zfs.sh")
mkdir -p "$out"
rm -f "$out"/*.{json,txt}
guest --timeout 1200 --share "$(dirname "$lockscope")" --out "$out" 6.1 "$repository/workloads/zfs/scenes.sh" "$lockscope" "$zfs"

# wait_of SCENE CALLERS: the waiting on the sublists that such callers take.
wait_of() {
	jq --arg callers "^($2)" '[.locks[] | select(.name | startswith("multilist@"))
		| select(any(.callers[]; .function | test($callers))) | .wait.total_ns] | add // 0' "$out/$1.json"
}

failed=0
# claim TEXT COMMAND...
claim() {
	if "${@:2}" >/dev/null; then
		echo "holds: $1"
	else
		echo "FAILS: $1"
		failed=1
	fi
}

for scene in sublists-1 sublists-16 defaults; do
	printf '\n%s\n' "$out/$scene.txt"
	sed '/^$/Q' "$out/$scene.txt"
done
echo
arc='arc_|add_reference|remove_reference'
one=$(wait_of sublists-1 "$arc") sixteen=$(wait_of sublists-16 "$arc")
claim "waiting for the ARC's lists falls from 1 to 16 sublists ($((one / 1000000)) ms, $((sixteen / 1000000)) ms)" \
	[ "$sixteen" -lt "$one" ]
claim "no wait is charged to a multilist_* wrapper" \
	jq -es 'all(.[].locks[].callers[]; .function | startswith("multilist_") | not)' "$out"/*.json
claim "several sublists are one row" \
	jq -e 'any(.locks[]; (.name | startswith("multilist@")) and (.instances | length > 1))' "$out/sublists-16.json"
claim "by default, the ARC's lists are a row" [ "$(wait_of defaults "$arc")" -gt 0 ]
claim "the dbuf cache's lists are a row" [ "$(wait_of defaults dbuf_)" -gt 0 ]
claim "and not the same row" \
	[ "$(wait_of defaults "$arc|dbuf_")" = $(($(wait_of defaults "$arc") + $(wait_of defaults dbuf_))) ]
claim "writers wait for the range lock" \
	jq -e 'any(.locks[]; .kind == "range" and .callers[0].function == "zfs_write")' "$out/defaults.json"
exit $failed
