.PHONY: bench-reports
bench-reports:
	cargo build --release --bin lockscope --example synthetic
	bench/report-recording.sh
