//! An example and not a binary, because `cargo install --git` takes a repository with only one.

fn main() -> anyhow::Result<()> {
    lockscope_bench::run()
}
