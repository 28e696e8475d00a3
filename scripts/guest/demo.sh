#!/bin/bash
# `lockscope demo --kernel` in a guest, so that no module is loaded on this machine.
#
# Usage: demo.sh LOCKSCOPE [ARGUMENT...]
# shellcheck source=scripts/guest/common.sh
. "$(dirname "$0")/common.sh"

lockscope=$(realpath -e "${1:?usage: demo.sh LOCKSCOPE [ARGUMENT...]}")
shift
build=$(dirname "$lockscope")
module=$("$scripts/module.sh" 6.12 "$repository/workloads/arc/kernel" "$build/modules")
options=(--share "$build")
if [ -t 0 ] && [ -t 1 ]; then
	options+=(--interactive)
else
	set -- --batch "$@"
fi
echo "Booting a guest. It is emulated, so its timings show the shape of things and no more." >&2
# shellcheck disable=SC2016 # the guest's shell expands these
guest "${options[@]}" 6.12 sh -c 'insmod "$0" && exec "$@"' "$module" "$lockscope" demo --kernel "$@"
