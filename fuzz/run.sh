#!/bin/bash
# Runs libFuzzer on each target, on stable Rust. Usage: run.sh SECONDS [TARGET...]
# Corpora and inputs that fail stay in target/fuzz. To try one again: FUZZ_TARGET=NAME target/fuzz/fuzzer FILE
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:?give the seconds for each target}
shift
[ $# -gt 0 ] || set -- job trace budget kstat recording nbd

out=target/fuzz
host=$(rustc --print host-tuple)
flags=(-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares})
# --target keeps the flags away from build scripts. The dev profile keeps the overflow checks.
RUSTFLAGS="${flags[*]}" cargo build --locked --target "$host" --target-dir "$out" \
	--config profile.dev.opt-level=1 --package lockscope-fuzz --features libfuzzer-sys --bin fuzzer
cp --remove-destination "$out/$host/debug/fuzzer" "$out/fuzzer"
[ "$seconds" != 0 ] || exit 0

for target in "$@"; do
	mkdir -p "$out/corpus/$target"
	FUZZ_TARGET=$target FUZZ_CORPUS=$out/corpus/$target "$out/fuzzer" "$out/corpus/$target" \
		-max_total_time="$seconds" -timeout=10 -artifact_prefix="$out/$target-" -print_final_stats=1
done
