//! `make bench-gain`.

fn main() -> anyhow::Result<std::process::ExitCode> {
    lockscope_diagnosis::gain::run()
}
