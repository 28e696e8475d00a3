# Programs that wait without a mutex, and time that themselves.
OUT ?= out
FLAGS := -O2 -g -fomit-frame-pointer -Wall -Wextra -Werror -pthread -I../user

$(OUT)/%: %.c scenes.h ../user/known.h
	$(CC) $(FLAGS) -o $@ $<

$(OUT)/%-stripped: $(OUT)/%
	strip -o $@ $<

$(OUT)/stealing: stealing/Cargo.toml stealing/src/main.rs
	cargo build --quiet --release --locked --manifest-path $< --target-dir $(OUT)/cargo
	cp $(OUT)/cargo/release/stealing $@

.SECONDARY:
.DELETE_ON_ERROR:
