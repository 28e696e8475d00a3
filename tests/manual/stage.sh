# shellcheck shell=bash
# Fills the working directory with stand-ins for the programs and files that the manual's commands name.
set -euo pipefail
export PATH=$PWD:$BUILD:$PATH HOME=$PWD XDG_STATE_HOME=$PWD
known=$BUILD/known

program() {
	printf '#!/bin/sh\n%s\n' "$2" >"$1"
	chmod +x "$1"
}

for name in server make dbench CMD; do
	program $name "exec '$known/hostile/churn' threads 20"
done
cp "$known"/trials/{allocate,twenty} .
ln -s "$REPOSITORY/workloads" .
echo 100 >flush
program start-db "rm -f db.sock; '$known/trials/server' serve db.sock flush >ready & echo \$! >db.pid
until [ -s ready ]; do sleep 0.01; done"
# shellcheck disable=SC2016 # The program expands it.
program stop-db 'kill $(cat db.pid); rm ready'
program load "'$known/trials/server' load db.sock 400 | awk -F '[ ,}]+' '{ print \$2 \" requests, p99: \" \$6 }'"

mkdir debug
cp "$REPOSITORY/workloads/jobs/overflow.fio" mine.fio
for name in before after; do
	cp "$REPOSITORY/tests/reports/recordings/v1.lsr" $name.lsr
done
# The reader goes by a file's contents, and not by its name.
seq 2000 >OLTP.lis.zst

sleep 600 >/dev/null 2>&1 &
export SERVER=$!
trap 'jobs -p | xargs -r kill 2>/dev/null || true; wait' EXIT

# Few trials, so any verdict will do. A command or a pattern that fails gives 2.
brief() {
	local status=0 rounds=(--runs 2 --warmup 0)
	[ "$1" = check ] || rounds+=(--traced-runs 1)
	lockscope "$1" "${rounds[@]}" "${@:2}" || status=$?
	[[ $status = [013] ]]
}
