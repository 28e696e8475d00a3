//! An experiment's process under the tracer.

use anyhow::{Context, Result, anyhow};
use lockscope_analysis::report;
use lockscope_analysis::trials::live::{Metric, Plan, Unit, Variant, Work};
use lockscope_arc::experiment::{Client, Counters, Description, Figure, FigureKind, Load};
use lockscope_runner::trials::Subject;
use lockscope_runner::{Ended, Scope, Session, Target, TraceOptions};
use lockscope_tui::{App, Background};
use lockscope_views::units::{per_second, ratio};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::time::Duration;

/// Symbols load and caches fill while the load is young, which would count against the first variant.
const SETTLING: Duration = Duration::from_millis(300);

pub struct Running {
    pub load: Counted,
    pub session: Session,
    /// The process's standard error, which would break the screen.
    complaints: File,
}

/// A load whose cumulative counters are read as the work of each step.
pub struct Counted {
    client: Client,
    description: Description,
    last: Counters,
}

impl Running {
    pub fn launch(description: &Description, mut command: Command) -> Result<Self> {
        let complaints = tempfile::tempfile().context("cannot create a temporary file; set TMPDIR")?;
        command.stderr(complaints.try_clone()?);
        let target = Target { scope: Scope::Command, command: Some(command), duration: None };
        let mut session = Session::start(target, &TraceOptions::default())?;
        let client = Client::connect(session.child().context("the experiment was not launched")?);
        let client = client.map_err(|error| with_complaints(error, &complaints))?;
        session.wait(SETTLING)?;
        session.snapshot()?;
        let load = Counted { client, description: description.clone(), last: Counters::default() };
        Ok(Self { load, session, complaints })
    }

    pub fn app(&self, description: &Description) -> App {
        let mut info = self.session.info().clone();
        // Findings would offer commands that run the process again, and it does nothing without its driver.
        info.target_arguments.clear();
        App::live(info, report::Options::default())
            .with_experiment(plan(description), background(description))
    }

    /// Ends the load. Ctrl-C reaches its process too, so after one its failure is none.
    pub fn stop(mut self, outcome: Result<()>) -> Result<()> {
        let interrupted = outcome.is_err() && self.session.wait(Duration::ZERO)? == Some(Ended::Interrupted);
        drop(self.load);
        drop(self.session);
        outcome
            .or_else(|error| if interrupted { Ok(()) } else { Err(with_complaints(error, &self.complaints)) })
    }
}

/// Adds what the process wrote to `complaints` to the error that it caused.
fn with_complaints(error: anyhow::Error, complaints: &File) -> anyhow::Error {
    let mut start = [0; 2000];
    let length = complaints.read_at(&mut start, 0).unwrap_or(0);
    match String::from_utf8_lossy(&start[..length]).trim() {
        "" => error,
        said => anyhow!("{error:#}; it said: {said}"),
    }
}

impl Subject for Counted {
    fn variants(&self) -> usize {
        self.description.variants.len()
    }

    fn apply(&mut self, variant: Option<usize>) -> Result<()> {
        self.client.switch(variant.unwrap_or(0))
    }

    fn work(&mut self) -> Result<Work> {
        let now = self.client.counters()?;
        let work = work_between(&self.last, &now, &self.description.figures);
        self.last = now;
        Ok(work)
    }
}

fn work_between(before: &Counters, after: &Counters, figures: &[Figure]) -> Work {
    let growth = |counter: fn(&Counters) -> u64| counter(after).saturating_sub(counter(before));
    let (ops, hits) = (growth(|counters| counters.ops), growth(|counters| counters.hits));
    let metric = |(at, figure): (usize, &Figure)| match figure.kind {
        FigureKind::Events => ratio(after.figures.get(at)?.saturating_sub(*before.figures.get(at)?), ops),
        FigureKind::Bytes => after.figures.get(at).map(|&bytes| bytes as f64),
    };
    Work {
        ops_per_s: per_second(ops, growth(|counters| counters.elapsed_ns)),
        hit_ratio: ratio(hits, hits + growth(|counters| counters.misses)),
        metrics: figures.iter().enumerate().map(metric).collect(),
    }
}

fn plan(description: &Description) -> Plan {
    let variants = description.variants.iter();
    let metric = |figure: &Figure| Metric {
        name: figure.name.to_owned(),
        unit: if figure.kind == FigureKind::Bytes { Unit::Bytes } else { Unit::PerOperation },
    };
    Plan {
        title: description.title.to_owned(),
        knob: description.knob.to_owned(),
        variants: variants
            .map(|each| Variant { label: each.label.clone(), baseline: each.baseline })
            .collect(),
        has_throughput: true,
        metrics: description.figures.iter().map(metric).collect(),
    }
}

fn background(description: &Description) -> Background {
    let published = &description.published;
    let rows = [published.columns].into_iter().chain(published.rows.iter().copied());
    Background {
        summary: description.summary.to_owned(),
        source: published.source.to_owned(),
        table: rows.map(|row| row.iter().map(|&cell| cell.to_owned()).collect()).collect(),
        lesson: published.lesson.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_the_growth_of_counters_and_the_last_value_of_gauges() {
        let counters = |elapsed_ns, ops, hits, misses, figures: [u64; 2]| Counters {
            elapsed_ns,
            ops,
            bytes: 0,
            hits,
            misses,
            figures: figures.into(),
        };
        let figures = [FigureKind::Events, FigureKind::Bytes].map(|kind| Figure { name: "", kind });
        let before = counters(1_000_000_000, 100, 100, 0, [10, 4096]);
        let work = work_between(&before, &counters(1_500_000_000, 500, 400, 100, [110, 1024]), &figures);
        assert_eq!(work.ops_per_s.map(f64::round), Some(800.0));
        assert_eq!((work.hit_ratio, work.metrics), (Some(0.75), vec![Some(0.25), Some(1024.0)]));
        assert_eq!(work_between(&before, &before, &figures).hit_ratio, None);
    }
}
