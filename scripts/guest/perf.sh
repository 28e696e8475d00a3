#!/bin/bash
# Prints the path of a perf that has `lock contention -b`, which Debian 12's lacks. The tests and
# benchmarks use it as a peer. The first call builds it from Debian's Linux 6.12 source.
#
# Usage: perf.sh [--unoptimised]   which builds in half the time, and has the same BPF programs
# shellcheck source=scripts/guest/common.sh
. "$(dirname "$0")/common.sh"

name=perf-6.12 debug=0
[ "${1:-}" != --unoptimised ] || name+=-unoptimised debug=1

build() {
	local into=$1 source=$1/source
	need flex flex
	need bison bison
	need clang-19 clang-19
	if [ ! -e "$source/unpacked" ]; then
		echo "Building perf in $into"
		unpack "$into" linux-source-6.12
		mkdir -p "$source"
		tar -C "$source" --strip-components=1 -I 'xz -T0' -xf "$into/usr/src/linux-source-6.12.tar.xz" --wildcards \
			--no-wildcards-match-slash '*/'{tools,scripts,include,lib,Makefile,kernel/bpf,arch/x86,arch/arm64/tools,arch/arm64/include}
		# Without data symbols in kallsyms, this one reference keeps perf's programs from loading.
		# It serves only to name the run-queue locks.
		sed -i -e '/^extern struct rq runqueues __ksym;/d' -e 's/bpf_per_cpu_ptr(&runqueues, i)/NULL/' \
			"$source/tools/perf/util/bpf_skel/lock_contention.bpf.c"
		touch "$source/unpacked"
	fi
	MAKEFLAGS='' make -s -C "$source/tools/perf" CLANG=clang-19 BUILD_BPF_SKEL=1 WERROR=0 NO_JEVENTS=1 NO_LIBPYTHON=1 \
		NO_LIBPERL=1 NO_SHELLCHECK=1 NO_JVMTI=1 NO_LIBLLVM=1 NO_SLANG=1 NO_AUXTRACE=1 NO_LIBUNWIND=1 NO_DWARF=1 \
		NO_LIBNUMA=1 NO_LIBCRYPTO=1 NO_LIBPFM4=1 NO_LIBBABELTRACE=1 NO_CAPSTONE=1 NO_LIBDEBUGINFOD=1 NO_LIBCAP=1 \
		NO_LIBZSTD=1 NO_LZMA=1 EXTRA_CFLAGS=-g0 DEBUG="$debug" perf
	mv "$source/tools/perf/perf" "$into/perf"
	rm -rf "${into:?}"/{source,usr}
}

entry=$(cached "$name" build)
echo "$entry/perf"
