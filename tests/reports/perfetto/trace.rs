//! An exported trace, as Perfetto's published schema decodes it.

use crate::support::*;
use lockscope_testkit::{json_of, repository, succeed};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let mut install = Command::new(repository().join("scripts/python-with.sh"));
    stdout(install.args(["perfetto==0.60.0", "protobuf==7.37.1"])).trim().to_owned()
});

#[derive(Debug, Deserialize)]
pub struct Slice {
    /// With its ancestors, as in `ledgerd [pid 4100] / worker [tid 4101]`.
    pub track: String,
    pub category: String,
    pub name: String,
    pub ts: u64,
    pub dur: u64,
    pub args: Value,
    /// The name of the slice that it is nested in.
    pub inside: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Trace {
    pub slices: Vec<Slice>,
    pub arrows: Vec<[Slice; 2]>,
    pub counters: BTreeMap<String, Vec<(u64, f64)>>,
}

impl Trace {
    pub fn read(file: &Path) -> Self {
        let reader = repository().join("tests/reports/perfetto/read.py");
        serde_json::from_value(json_of(Command::new(&*PYTHON).arg(reader).arg(file))).unwrap()
    }

    /// It has been compared with the JSON report of the same flags.
    #[track_caller]
    pub fn of(recording: &Path, flags: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("locks.pftrace");
        succeed(report_of(recording, flags).arg("-o").arg(&file));
        let trace = Self::read(&file);
        trace.assert_adds_up_to(&json_of(report_of(recording, flags).args(["--format", "json"])));
        trace
    }

    pub fn all(&self, category: &str) -> Vec<&Slice> {
        self.slices.iter().filter(|slice| slice.category == category).collect()
    }

    pub fn total_of(&self, lock: &str) -> &Slice {
        self.all("total").into_iter().find(|slice| slice.args["lock"] == lock).unwrap()
    }

    #[track_caller]
    pub fn assert_notes(&self, words: &str) {
        let notes = self.all("note");
        assert!(notes.iter().any(|note| note.name.contains(words)), "{words}: {notes:#?}");
    }

    #[track_caller]
    pub fn assert_adds_up_to(&self, report: &Value) {
        let (waits, totals) = (self.all("wait"), self.all("total"));
        let locks = report["locks"].as_array().unwrap();
        assert_eq!(totals.len(), locks.len());
        for lock in locks {
            let total = totals.iter().find(|total| total.args["lock_id"] == lock["id"]).unwrap();
            let own = || waits.iter().filter(|wait| wait.args["lock_id"] == lock["id"]);
            let slices_ns: u64 = own().map(|wait| wait.dur).sum();
            let before_ns: u64 = own().map(|wait| total.ts.saturating_sub(wait.ts).min(wait.dur)).sum();
            let total_ns = (slices_ns - before_ns) as i64 + total.args["remainder_ns"].as_i64().unwrap();
            assert_eq!(lock["wait"]["total_ns"], total_ns, "{total:?}");
            let stated = ["total_ns", "slices", "slices_ns", "before_range_ns"].map(|name| &total.args[name]);
            assert_eq!(stated, [total_ns as u64, own().count() as u64, slices_ns, before_ns], "{total:?}");
            assert_eq!(lock["wait"]["sampled"], total.name.starts_with('~'));
            self.assert_counter_adds_up_to(total);
        }
        if let Some(long) = report["long_waits"].as_object() {
            assert_eq!(long["kept"], waits.len());
            assert_eq!(long["kept_ns"], waits.iter().map(|wait| wait.dur).sum::<u64>());
        }
        assert_eq!(self.all("stall").len(), report["stalls"].as_array().unwrap().len());
    }

    #[track_caller]
    fn assert_counter_adds_up_to(&self, total: &Slice) {
        let below = format!("{} / ", total.track);
        let counter = self.counters.iter().find(|(track, _)| track.starts_with(&below));
        let missing_ns = total.args["not_in_counter_ns"].as_f64();
        assert_eq!(counter.is_some(), missing_ns.is_some(), "{total:?}");
        let Some(((track, steps), missing_ns)) = counter.zip(missing_ns) else { return };
        let area_ns: f64 = steps.windows(2).map(|pair| pair[0].1 * (pair[1].0 - pair[0].0) as f64).sum();
        let error_ns = area_ns + missing_ns - total.args["total_ns"].as_f64().unwrap();
        assert!(error_ns.abs() < 1.0, "{area_ns} under the counter of {total:?}");
        assert_eq!(track.ends_with("at least"), missing_ns > 0.0);
        assert_eq!(total.args["sampled"], track[below.len()..].starts_with('~'));
    }
}
