.PHONY: bench-analysis
bench-analysis:
	cargo run --release -p lockscope-analysis --example analysis_speed
