#!/bin/bash
# Leaves the flight recorder on for ten minutes with three planted stalls, and shows its saves and its memory.
# Usage: flight.sh LOCKSCOPE PROGRAMS
set -euo pipefail

lockscope=$(realpath "$1") server=$(realpath "$2")/server
scratch=$(mktemp -d)
trap 'kill "$target" 2>/dev/null; rm -rf "$scratch"' EXIT

BALLAST_GIB=192 "$server" 605000 sleep@100000 file@300000 proc@500000 >"$scratch/truth" &
target=$!
until [ -s "$scratch/truth" ]; do sleep 0.1; done
"$lockscope" record --keep 10m --trigger 100ms --duration 10m --pid "$target" -o "$scratch/saves" &
recorder=$!
for minute in $(seq 0 9); do
	sleep 59
	echo "minute $((minute + 1)): $(awk '/^VmRSS/ { printf "%.1f MiB", $2 / 1024 }' "/proc/$recorder/status")"
done
wait "$recorder"

python3 - "$lockscope" "$scratch" <<'PYTHON'
import json, pathlib, subprocess, sys

lockscope, scratch = sys.argv[1], pathlib.Path(sys.argv[2])
planted = [json.loads(line) for line in open(scratch / "truth") if "root" in line]
saves = sorted((scratch / "saves").iterdir())
print(f"{len(saves)} saves for {len(planted)} stalls")
is_right = len(saves) == len(planted) == 3
for save, truth in zip(saves, planted):
    report = json.loads(subprocess.check_output([lockscope, "report", "--format", "json", save]))
    stall = report["stalls"][0]
    root = stall["root"] or {}
    is_right &= root.get("tid") == truth["tid"] and len(stall["chain"]) == 2
    print(f"{save.name}: {save.stat().st_size} bytes, overhead {report['overhead']['share']:.2%}, "
          f"root {root.get('thread')}, {stall['longest_ns'] / 1e6:.1f} ms; planted {truth}")
sys.exit(not is_right)
PYTHON
