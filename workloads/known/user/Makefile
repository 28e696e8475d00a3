# Programs that know their own locking, built as servers are: optimised, without frame pointers.
OUT ?= out
FLAGS := -O2 -g -fomit-frame-pointer -Wall -Wextra -Werror -pthread -Wl,--build-id

$(OUT)/%: %.c known.h
	$(CC) $(FLAGS) -o $@ $<

$(OUT)/%-musl: %.c known.h
	musl-gcc $(FLAGS) -o $@ $<

$(OUT)/%-static: %.c known.h
	$(CC) $(FLAGS) -static -o $@ $<

$(OUT)/%-musl-static: %.c known.h
	musl-gcc $(FLAGS) -static -o $@ $<

$(OUT)/%-lld: %.c known.h
	clang-19 $(FLAGS) -fuse-ld=lld -o $@ $<

# On arm64, with return addresses that carry a signature.
$(OUT)/%-signed: %.c known.h
	$(CC) $(FLAGS) -mbranch-protection=standard -o $@ $<

$(OUT)/%-rebuilt: %.c known.h
	$(CC) $(FLAGS) -DREBUILT -o $@ $<

$(OUT)/%-nodebug: $(OUT)/%
	strip --strip-debug -o $@ $<

$(OUT)/%-stripped: $(OUT)/%
	strip -o $@ $<

$(OUT)/plugin-%.so: reuse.c known.h
	$(CC) $(FLAGS) -shared -fPIC -DPLUGIN=$* -o $@ $<

$(OUT)/kinds-cpp: kinds.cpp known.h
	$(CXX) -std=c++17 $(FLAGS) -o $@ $< -labsl_synchronization

$(OUT)/ledger-absl: ledger.c known.h
	$(CXX) -std=c++17 $(FLAGS) -x c++ -o $@ $< -labsl_synchronization

$(OUT)/cpp20: cpp20.cpp known.h
	$(CXX) -std=c++20 $(FLAGS) -o $@ $<

$(OUT)/tbb: tbb.cpp known.h
	$(CXX) -std=c++20 $(FLAGS) -o $@ $< -ltbb

$(OUT)/openmp: openmp.c known.h
	$(CC) $(FLAGS) -fopenmp -o $@ $<

$(OUT)/allocator-jemalloc: allocator.c known.h
	$(CC) $(FLAGS) -o $@ $< -l:libjemalloc.so.2

$(OUT)/allocator-tcmalloc: allocator.c known.h
	$(CC) $(FLAGS) -o $@ $< -l:libtcmalloc_minimal.so.4

$(OUT)/kinds-rust: rust/Cargo.toml rust/src/main.rs
	cargo build --quiet --release --locked --manifest-path $< --target-dir $(OUT)/cargo
	cp $(OUT)/cargo/release/kinds-rust $@

.SECONDARY:
.DELETE_ON_ERROR:
