# Benchmarks of the terminal interface; docs/tui.md has the figures.

.PHONY: bench-frame bench-top
bench-frame:
	cargo run --release -p lockscope-tui --example frame_time

# Needs the privilege to trace.
bench-top:
	cargo build --release
	bench/top-cpu.sh target/release/lockscope
