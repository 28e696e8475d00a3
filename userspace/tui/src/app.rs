//! Everything that the screen shows, and how updates change it.

use crate::choice::Choice;
use crate::table::Table;
use crate::zoom::Zoom;
use lockscope_analysis::browse::{History, Order};
use lockscope_analysis::diff;
use lockscope_analysis::report::{self, Options};
use lockscope_analysis::trials::live::{Comparison, Mode, Plan, Step, Summary};
use lockscope_model::report::Report;
use lockscope_model::subject;
use lockscope_model::{LockId, Profile, Snapshot, Text, TraceInfo, units};
use std::collections::VecDeque;
use std::ops::Range;

const OUTPUT_LINES: usize = 2_000;
const SHORT_WINDOW: usize = 10;
/// The intervals behind a sparkline, unless the whole trace is shown.
const TREND_INTERVALS: usize = 30;

#[expect(clippy::large_enum_variant, reason = "a few a second, and boxed where they queue")]
pub enum Update {
    /// One more interval, with the step of the comparison that it measures.
    Interval(Snapshot, Option<Step>),
    /// This variant is now in effect; without one, the value from before the run.
    Applied(Option<usize>),
    /// A variant could not be applied, for this reason, and the rounds have stopped.
    Refused(String),
    /// Lines from the launched command.
    Output(Vec<String>),
    Notice(String),
    /// The trace is over, for this reason.
    Ended(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Page {
    #[default]
    Locks,
    Findings,
    Trust,
    Output,
    Published,
    Stalls,
}

/// How many intervals the figures cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Window {
    #[default]
    One,
    Ten,
    Whole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompt {
    Filter,
    Search,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Live,
    /// With the reason.
    Ended(String),
    Recording,
}

/// The story of an experiment.
#[derive(Clone, Debug, Default)]
pub struct Background {
    pub summary: String,
    pub source: String,
    /// The published figures, headings first.
    pub table: Vec<Vec<String>>,
    pub lesson: String,
}

/// A setting that the keyboard steps.
pub(crate) struct Tuning {
    pub comparison: Comparison,
    pub summary: Summary,
    pub mode: Mode,
    pub applied: Option<usize>,
    /// The value from before the run, where there is one to go back to.
    pub original: Option<String>,
    pub last_step: Option<Step>,
    slowest: Option<Slowest>,
}

/// The value that does worst in the rounds. Its findings explain the gain, which those of the last step seldom do.
pub(crate) struct Slowest {
    pub setting: String,
    /// Of its latest steps.
    pub report: Report,
}

#[derive(Default)]
pub struct App {
    pub(crate) info: TraceInfo,
    /// A better name than the target's own, once one is known.
    pub(crate) subject: Option<String>,
    pub(crate) options: Options,
    pub(crate) source: Source,
    pub(crate) history: History,
    pub(crate) window: Window,
    /// A time in the last interval shown. Without one, the screen follows the newest.
    pub(crate) paused_at: Option<u64>,
    /// The pause came from scrolling, and ends with it.
    pub(crate) paused_to_read: bool,
    /// All intervals as one, as of when the stalls were last listed.
    pub(crate) whole: Option<Profile>,
    /// It overrides the window and the pause.
    pub(crate) zoom: Option<Zoom>,
    /// The report of `shown`, and the rows of that report.
    pub(crate) report: Report,
    pub(crate) table: Table,
    pub(crate) shown: Range<usize>,
    pub(crate) trend: Range<usize>,
    /// When the baseline was, in words.
    pub(crate) baseline_name: String,
    /// The name and report of an earlier recording, which is then the only baseline.
    pub(crate) earlier: Option<(String, Report)>,
    /// The change from that recording, in words, while it is the baseline.
    pub(crate) change: Option<String>,
    pub(crate) tuning: Option<Tuning>,
    pub(crate) background: Option<Background>,
    pub(crate) output: Option<VecDeque<String>>,
    /// What is wrong with the source itself, such as damage to a recording.
    pub(crate) warnings: Vec<String>,
    pub(crate) page: Page,
    /// The id and name of the lock whose details cover the page.
    pub(crate) opened: Option<(LockId, Text)>,
    /// Whether those details have whole stacks and lists.
    pub(crate) unfolded: bool,
    pub(crate) choice: Choice,
    pub(crate) help: bool,
    pub(crate) prompt: Option<Prompt>,
    pub(crate) notice: Option<String>,
    /// Lines of a text page that are scrolled away: above it, or below it for the command's output.
    pub(crate) scroll: usize,
    /// Of the last frame.
    pub(crate) area: ratatui::layout::Rect,
    pub(crate) page_height: usize,
    pub(crate) hidden_lines: usize,
}

impl App {
    pub fn live(info: TraceInfo, options: Options) -> Self {
        Self {
            report: report::build(&info, &Snapshot::default(), &options),
            info,
            options,
            ..Self::default()
        }
    }

    pub fn replay(info: TraceInfo, options: Options, history: History) -> Self {
        let mut app =
            Self { source: Source::Recording, window: Window::Whole, history, ..Self::live(info, options) };
        app.refresh();
        app
    }

    /// Compares this recording, which is called `name`, with an earlier one.
    pub fn against(mut self, name: &str, (earlier_name, earlier): (String, Report)) -> Self {
        self.subject = Some(format!("{earlier_name} → {name}"));
        let earlier = diff::with_ids_of(&self.report, &earlier);
        self.earlier = Some((earlier_name, earlier));
        self.table.query.order = Order::Change;
        self.toggle_baseline();
        self
    }

    /// Adds a setting to compare, which starts at its `original` value.
    pub fn with_setting(mut self, plan: Plan, original: String) -> Self {
        self.tune(plan, Mode::Original, Some(original));
        self
    }

    /// Adds an experiment, whose rounds start at once.
    pub fn with_experiment(mut self, plan: Plan, background: Background) -> Self {
        self.tune(plan, Mode::Rounds, None);
        self.table.next_grouping();
        Self { background: Some(background), ..self }
    }

    /// Adds a page for the launched command's output.
    pub fn with_output(self) -> Self {
        Self { output: Some(VecDeque::new()), ..self }
    }

    pub fn with_warnings(self, warnings: Vec<String>) -> Self {
        Self { notice: warnings.first().cloned(), warnings, ..self }
    }

    fn tune(&mut self, plan: Plan, mode: Mode, original: Option<String>) {
        let comparison = Comparison::new(plan);
        let summary = comparison.summary();
        self.tuning = Some(Tuning {
            comparison,
            summary,
            mode,
            applied: None,
            original,
            last_step: None,
            slowest: None,
        });
    }

    pub fn comparison(&self) -> Option<&Comparison> {
        self.tuning.as_ref().map(|tuning| &tuning.comparison)
    }

    /// The report of every interval so far.
    pub fn whole_report(&mut self) -> Report {
        report::build(&self.info, &self.history.whole(), &self.options)
    }

    pub fn update(&mut self, update: Update) {
        match update {
            Update::Interval(snapshot, step) => self.add_interval(snapshot, step),
            Update::Applied(variant) => self.tuning.iter_mut().for_each(|tuning| tuning.applied = variant),
            Update::Refused(reason) => {
                self.tuning.iter_mut().for_each(|tuning| tuning.mode = Mode::Original);
                self.notice = Some(reason);
            }
            Update::Output(lines) => self.add_output(lines),
            Update::Notice(notice) => self.notice = Some(notice),
            Update::Ended(reason) => {
                self.notice = Some(format!("The trace is over: {reason}. q quits."));
                self.source = Source::Ended(reason);
                if self.paused_at.is_none() {
                    self.window = Window::Whole;
                    self.refresh();
                }
            }
        }
    }

    fn add_interval(&mut self, snapshot: Snapshot, step: Option<Step>) {
        let variant = step.as_ref().map(|step| step.variant);
        if let Some(tuning) = &mut self.tuning {
            if self.paused_at.is_none() {
                tuning.last_step.clone_from(&step);
            }
            if let Some(step) = step.filter(|step| step.round.is_some()) {
                tuning.comparison.record(step, &report::build(&self.info, &snapshot, &self.options));
            }
        }
        self.history.push(snapshot, variant);
        if self.paused_at.is_none() {
            self.refresh();
        } else {
            self.place_window();
        }
    }

    fn add_output(&mut self, lines: Vec<String>) {
        let reading_back = self.shows_output() && self.scroll > 0;
        let Some(output) = &mut self.output else { return };
        self.scroll += if reading_back { lines.len() } else { 0 };
        output.extend(lines);
        output.drain(..output.len().saturating_sub(OUTPUT_LINES));
    }

    pub(crate) fn shows_table(&self) -> bool {
        self.page == Page::Locks && self.opened.is_none() && !self.help
    }

    pub(crate) fn can_tune(&self) -> bool {
        self.tuning.is_some() && self.source == Source::Live
    }

    /// Whether what is shown changes with the intervals.
    pub(crate) fn shows_time(&self) -> bool {
        !self.help && !matches!(self.page, Page::Output | Page::Published)
    }

    pub(crate) fn shows_output(&self) -> bool {
        self.page == Page::Output
    }

    pub(crate) fn pages(&self) -> Vec<Page> {
        let last = if self.background.is_some() { Page::Published } else { Page::Stalls };
        let extra = [self.output.as_ref().map(|_| Page::Output), Some(last)];
        [Page::Locks, Page::Findings, Page::Trust].into_iter().chain(extra.into_iter().flatten()).collect()
    }

    /// Works out which intervals are shown. Indices change whenever the history joins two of them.
    pub(crate) fn place_window(&mut self) {
        let count = self.history.intervals().len();
        let end = self.paused_at.map_or(count, |ns| (self.history.at(ns) + 1).min(count));
        let last = |intervals: usize| end.saturating_sub(intervals)..end;
        let zoomed = self.zoom.as_ref().map(|zoom| self.history.covering(zoom.stall.span()));
        (self.shown, self.trend) = match self.window {
            _ if let Some(zoomed) = zoomed => {
                (zoomed.clone(), zoomed.end.saturating_sub(TREND_INTERVALS)..zoomed.end)
            }
            Window::One => (last(1), last(TREND_INTERVALS)),
            Window::Ten => (last(SHORT_WINDOW), last(TREND_INTERVALS)),
            Window::Whole => (0..end, 0..end),
        };
        self.history.index(self.trend.clone(), self.table.query.grouping, self.table.query.measure);
    }

    pub(crate) fn refresh(&mut self) {
        self.place_window();
        self.report = match &self.history.intervals()[self.shown.clone()] {
            [interval] => report::build(&self.info, &interval.snapshot, &self.options),
            _ => report::build(&self.info, &self.history.merged(self.shown.clone()), &self.options),
        };
        self.table.rebuild(&self.report);
        self.subject = self.subject.take().or_else(|| subject::named(&self.report));
        self.describe_change();
        if self.lists_stalls() {
            self.find_stalls();
        }
        if let Some(tuning) = self.tuning.as_mut().filter(|_| self.paused_at.is_none()) {
            tuning.summary = tuning.comparison.summary();
            tuning.slowest = tuning.summary.slowest().map(|variant| Slowest {
                setting: tuning.comparison.plan.setting(variant),
                report: report::build(
                    &self.info,
                    &self.history.merged_of(variant, SHORT_WINDOW),
                    &self.options,
                ),
            });
        }
    }

    pub(crate) fn describe_change(&mut self) {
        let earlier = self.earlier.as_ref().filter(|_| self.table.query.baseline.is_some());
        self.change = earlier.map(|(name, earlier)| {
            let summary = diff::compare((name, earlier), ("", &self.report)).summary.join(" ");
            // The table's totals can move the other way, as they include it.
            let aside =
                if earlier.burnt_ns().max(self.report.burnt_ns()) > 0 { "CPU time aside: " } else { "" };
            format!("{aside}{summary} Two single runs carry no significance.")
        });
    }

    /// Only while the screen follows the rounds step by step.
    pub(crate) fn slowest(&self) -> Option<&Slowest> {
        let follows = self.source == Source::Live && self.window == Window::One && self.zoom.is_none();
        let follows = follows && (self.paused_at.is_none() || self.paused_to_read);
        let slowest =
            self.tuning.as_ref().filter(|tuning| follows && tuning.mode == Mode::Rounds)?.slowest.as_ref();
        slowest.filter(|slowest| slowest.report.duration_ns > 0)
    }

    pub(crate) fn report_of_page(&self) -> &Report {
        match (self.slowest(), &self.whole) {
            (Some(slowest), _) if self.page == Page::Findings => &slowest.report,
            (_, Some(whole)) if self.lists_stalls() => &whole.report,
            _ => &self.report,
        }
    }

    /// For each entry of the page that can be selected, the lock that it opens.
    pub(crate) fn choices(&self) -> Vec<Option<LockId>> {
        let report = self.report_of_page();
        match self.page {
            _ if self.help || self.opened.is_some() => Vec::new(),
            Page::Findings if report.duration_ns > 0 => {
                let answer = report.answer.iter().map(|answer| answer.lock_id);
                answer.chain(report.findings.iter().map(|finding| finding.lock_id)).collect()
            }
            _ if self.lists_stalls() => vec![None; self.stalls().len()],
            _ => Vec::new(),
        }
    }

    pub(crate) fn chosen(&self) -> Option<LockId> {
        *self.choices().get(self.choice.index)?
    }

    /// The shown intervals in words: `sublists=8, 1.00 s at 0:13`.
    pub(crate) fn shown_name(&self) -> String {
        let intervals = &self.history.intervals()[self.shown.clone()];
        let Some(last) = intervals.last() else { return String::new() };
        let length = units::duration(self.report.duration_ns);
        let span = match self.window {
            Window::Whole if self.zoom.is_none() => format!("all {length}"),
            _ => format!("{length} at {}", units::clock(last.snapshot.end_ns())),
        };
        match self.comparison().zip(self.history.variant(self.shown.clone())) {
            Some((comparison, variant)) => format!("{}, {span}", comparison.plan.setting(variant)),
            None if intervals.iter().any(|interval| interval.variant.is_some()) => {
                format!("mixed values, {span}")
            }
            None => span,
        }
    }
}
