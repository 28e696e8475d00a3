//! `make bench-diagnosis`.

fn main() -> anyhow::Result<std::process::ExitCode> {
    lockscope_diagnosis::diagnosis::run()
}
