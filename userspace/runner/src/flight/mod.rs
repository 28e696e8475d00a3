//! The flight recorder: it keeps the latest snapshots in memory, and saves them for a stall or on request.

mod saves;

pub use saves::Limits;

use crate::files::Folder;
use anyhow::Result;
use lockscope_analysis::report::{self, Options};
use lockscope_analysis::trigger::Trigger;
use lockscope_model::merge::Merger;
use lockscope_model::{Snapshot, TraceInfo};
use lockscope_store::Window;
use saves::{Name, Outcome, Reason};
use signal_hook::consts::SIGUSR1;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

const WINDOW_MIB: usize = 128;

pub struct Plan {
    pub keep_ns: u64,
    pub around_ns: u64,
    pub limits: Limits,
    /// Which locks count as idle.
    pub judgement: Options,
}

/// What must be at hand before the trace starts.
pub struct Ready {
    folder: Folder,
    is_asked: Arc<AtomicBool>,
}

impl Ready {
    pub fn new(directory: &Path) -> Result<Self> {
        let is_asked = Arc::default();
        signal_hook::flag::register(SIGUSR1, Arc::clone(&is_asked))?;
        Ok(Self { folder: Folder::open(directory)?, is_asked })
    }
}

struct Save {
    name: Name,
    bytes: Vec<u8>,
    /// What it shows.
    gist: String,
}

pub struct FlightRecorder {
    ready: Ready,
    plan: Plan,
    info: TraceInfo,
    window: Window,
    trigger: Option<Trigger>,
    asked_at_ns: Option<u64>,
    /// Of those that could not be written, the one that is worth most. It is tried again.
    unwritten: Option<Save>,
    tell: fn(&str),
    pub saved: usize,
    /// So many could not be written.
    pub failed: usize,
}

impl FlightRecorder {
    pub fn new(ready: Ready, plan: Plan, info: &TraceInfo, tell: fn(&str)) -> Result<Self> {
        let window = Window::new(info, plan.keep_ns, WINDOW_MIB << 20)?;
        let trigger = info.trigger_ns().map(|ns| Trigger::new(ns, plan.around_ns, plan.judgement.clone()));
        let (asked_at_ns, unwritten, saved, failed) = Default::default();
        Ok(Self {
            ready,
            plan,
            info: info.clone(),
            window,
            trigger,
            asked_at_ns,
            unwritten,
            tell,
            saved,
            failed,
        })
    }

    pub fn add(&mut self, snapshot: &Snapshot, is_last: bool) -> Result<()> {
        let (was_cut, now_ns) = (self.window.was_cut, snapshot.end_ns());
        self.window.add(snapshot)?;
        if self.window.was_cut && !was_cut {
            (self.tell)(&format!(
                "{WINDOW_MIB} MiB of memory hold less than --keep; a longer --interval needs less"
            ));
        }
        if let Some(save) = self.unwritten.take() {
            match self.write(&save) {
                Ok(()) => self.failed -= 1,
                Err(_) => self.unwritten = Some(save),
            }
        }
        if let Some(catch) = self.trigger.as_mut().and_then(|it| it.add(snapshot, &self.info, is_last)) {
            self.save(catch.from_ns, catch.at_ns, Reason::Stall { ms: catch.wait_ns / 1_000_000 })?;
        }
        // Without a trigger, the end of the trace is the only other moment that the user can choose.
        if self.ready.is_asked.swap(false, Ordering::Relaxed) || is_last && self.trigger.is_none() {
            self.asked_at_ns.get_or_insert(now_ns);
        }
        match self
            .asked_at_ns
            .take_if(|at_ns| is_last || now_ns - *at_ns + snapshot.duration_ns / 2 >= self.plan.around_ns)
        {
            Some(at_ns) => self.save(0, at_ns, Reason::Request),
            None => Ok(()),
        }
    }

    fn save(&mut self, from_ns: u64, at_ns: u64, reason: Reason) -> Result<()> {
        let mut sum = Merger::default();
        let bytes = self.window.recording(from_ns, |snapshot| sum.add(snapshot))?;
        let gist =
            report::build(&self.info, &sum.finish(), &self.plan.judgement).answer.map(|answer| answer.text);
        let name = Name::new(self.info.started_unix_ns.saturating_add(at_ns), reason);
        let save = Save { name, bytes, gist: gist.unwrap_or_default() };
        if let Err(error) = self.write(&save) {
            (self.tell)(&format!(
                "cannot save {}: {error:#}. Earlier saves stay. {}",
                self.path(&save.name),
                save.gist
            ));
            self.failed += 1;
            let may_fit = Some(save).filter(|it| it.bytes.len() as u64 <= self.plan.limits.bytes);
            self.unwritten =
                self.unwritten.take().into_iter().chain(may_fit).max_by(|a, b| a.name.cmp(&b.name));
        }
        Ok(())
    }

    fn path(&self, name: &Name) -> String {
        self.ready.folder.path.join(name.to_string()).display().to_string()
    }

    fn write(&mut self, Save { name, bytes, gist }: &Save) -> Result<()> {
        match saves::save(&mut self.ready.folder, self.plan.limits, name, bytes)? {
            Outcome::Saved { removed } => {
                self.saved += 1;
                (self.tell)(&format!("saved {}. {gist}", self.path(name)));
                removed.iter().for_each(|name| {
                    (self.tell)(&format!("removed {}, to stay within the limits", self.path(name)))
                });
            }
            Outcome::Outranked => {
                (self.tell)(&format!("not saved, as longer stalls and requests fill the limits. {gist}"))
            }
        }
        Ok(())
    }
}
