//! What the probe header costs a program while nobody traces it.

use crate::loads::output_of;
use crate::{Bench, verdict};
use anyhow::{Result, bail};
use std::process::Command;

const LOADS: [(&str, &str); 2] =
    [("bare_lock", "A bare lock and unlock"), ("cache_hits", "A hit in the reference cache")];
const BUILDS: [&str; 3] = ["without", "with", "control"];

/// For each of [`BUILDS`].
fn step_ns(bench: &Bench, load: &str) -> Result<[f64; 3]> {
    let libraries = BUILDS.map(|build| bench.programs.join(format!("{load}-{build}.so")));
    let text = output_of(Command::new(bench.programs.join("take_turns")).args(libraries))?;
    match text.lines().map(str::parse).collect::<Result<Vec<f64>, _>>()?[..] {
        [without, with, control] => Ok([without, with, control]),
        _ => bail!("take_turns gave {text}"),
    }
}

pub fn compare(bench: &Bench) -> Result<()> {
    for (load, title) in LOADS {
        println!("{title}, with the probe header and nobody tracing");
        let runs = (0..4 * bench.rounds).map(|_| step_ns(bench, load)).collect::<Result<Vec<_>>>()?;
        let [without, with, control] =
            [0, 1, 2].map(|build| runs.iter().map(|run| 1.0 / run[build]).collect::<Vec<_>>());
        let added_ns: Vec<_> = runs.iter().map(|[without, with, _]| with - without).collect();
        verdict::median("ns added", &added_ns, None)?;
        verdict::ratio("throughput, compiled out / compiled out", &without, &control, None)?;
        let target = Some(verdict::within(0.01));
        verdict::ratio("throughput, compiled in / compiled out", &without, &with, target)?;
    }
    Ok(())
}
