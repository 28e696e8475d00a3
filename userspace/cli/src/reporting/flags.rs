//! The flags that `stat` and `report` share. Short ones mean what they mean to lockstat.

use crate::choice::one_of;
use crate::time::parse_nanoseconds;
use anyhow::{Context, Result, bail};
use lockscope_analysis::decode_text;
use lockscope_analysis::findings::Advice;
use lockscope_analysis::report::{Options, Sort};
use lockscope_analysis::select::{Place, Selection};
use lockscope_runner::files::input;
use lockscope_views::lockstat::{self, Detail, Events, Grouping, MAX_STACK_DEPTH};
use std::path::PathBuf;

/// Which waits count as contention, and what to advise.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Findings")]
pub struct JudgementArgs {
    /// File this lock under idle waits; a name or id, where `*` is a wildcard
    #[arg(long, value_name = "LOCK")]
    pub idle: Vec<String>,
    /// Rank this lock as contention, also if it looks idle
    #[arg(long, value_name = "LOCK")]
    pub not_idle: Vec<String>,
    /// Read advice for known locks from FILE, ahead of the built-in advice
    #[arg(long, value_name = "FILE")]
    pub advice: Vec<PathBuf>,
}

impl JudgementArgs {
    pub fn options(&self) -> Result<Options> {
        let mut advice = Vec::new();
        for path in &self.advice {
            let read = || anyhow::Ok(Advice::parse(&decode_text(&input::read(path, input::TYPED_MIB)?))?);
            advice.extend(read().with_context(|| format!("cannot read the advice in {}", path.display()))?);
        }
        Ok(Options { idle: self.idle.clone(), not_idle: self.not_idle.clone(), advice, ..Options::default() })
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Only this lock: a name (`*` is a wildcard), the symbol that holds it, an id or an address
    #[arg(short = 'l', long = "lock", value_name = "LOCK[,SIZE]")]
    pub locks: Vec<Place>,
    /// Only events from this calling function
    #[arg(short = 'f', long = "caller", value_name = "FUNC[,SIZE]")]
    pub callers: Vec<Place>,
    /// Only events that last this long: nanoseconds, or a time such as 5us
    #[arg(short = 'd', long, value_name = "NS", value_parser = parse_nanoseconds)]
    pub at_least: Option<u64>,
}

impl FilterArgs {
    pub fn selection(&self) -> Selection {
        Selection {
            locks: self.locks.clone(),
            callers: self.callers.clone(),
            at_least_ns: self.at_least.unwrap_or(0),
        }
    }
}

const DETAILS: [&str; 4] = ["counts", "timing", "histograms", "stacks"];

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "lockstat's tables")]
pub struct TableArgs {
    /// Show contention events; any flag of this group or filter prints these tables in place of the summary
    #[arg(short = 'C', long)]
    contention: bool,
    /// Show hold events
    #[arg(short = 'H', long)]
    holds: bool,
    /// Show contention and hold events
    #[arg(short = 'A', long)]
    all_events: bool,
    /// Show these event numbers, such as 0-2,32
    #[arg(short = 'e', long, value_name = "LIST", value_parser = Events::parse)]
    events: Vec<Events>,
    /// Show counts only
    #[arg(short = 'b', long, overrides_with_all = DETAILS)]
    counts: bool,
    /// Show counts and mean times (the default)
    #[arg(short = 't', long, overrides_with_all = DETAILS)]
    timing: bool,
    /// Show a histogram for each row
    #[arg(short = 'h', long, overrides_with_all = DETAILS)]
    pub histograms: bool,
    /// Show histograms, and stacks of up to DEPTH frames
    #[arg(short = 's', long, value_name = "DEPTH", overrides_with_all = DETAILS)]
    #[arg(value_parser = clap::value_parser!(u8).range(0..=MAX_STACK_DEPTH as i64))]
    stacks: Option<u8>,
    /// Show at most N rows of each table; 0 gives totals only
    #[arg(short = 'D', long, value_name = "N")]
    pub rows: Option<usize>,
    /// Sort rows by total time, as --sort total does, and not by count
    #[arg(short = 'P', long, conflicts_with = "sort")]
    by_time: bool,
    /// Rank locks and rows by this figure of their waits
    #[arg(long, ignore_case = true, value_name = "FIGURE")]
    #[arg(value_parser = one_of(&[Sort::Total, Sort::P99, Sort::Max], Sort::as_str))]
    sort: Option<Sort>,
    /// Print one parsable line for each row, and nothing else
    #[arg(short = 'p', long)]
    parsable: bool,
    /// Show events per second in place of counts
    #[arg(short = 'R', long)]
    rates: bool,
    /// Merge the locks within one symbol
    #[arg(short = 'c', long)]
    merge_locks: bool,
    /// Merge the call sites within one function
    #[arg(short = 'k', long)]
    merge_callers: bool,
    /// One row for each lock, with its hottest caller
    #[arg(short = 'w', long, conflicts_with = "by_caller")]
    by_lock: bool,
    /// One row for each caller, with its hottest lock
    #[arg(short = 'W', long)]
    by_caller: bool,
    /// Charge each event to every function on its stack
    #[arg(short = 'g', long)]
    whole_stack: bool,
    #[command(flatten)]
    foreign: ForeignArgs,
}

/// lockstat's other flags, which are taken only to say why they do not apply.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
struct ForeignArgs {
    #[arg(short = 'E', hide = true)]
    error_events: bool,
    #[arg(short = 'I', hide = true)]
    profile_interrupts: bool,
    #[arg(short = 'i', hide = true)]
    interrupt_rate: Option<String>,
    #[arg(short = 'T', hide = true)]
    trace_events: bool,
    #[arg(short = 'x', hide = true)]
    dtrace_options: Vec<String>,
}

impl ForeignArgs {
    fn refuse(&self) -> Result<()> {
        let profiling = "it profiles through the illumos clock interrupt; use `perf record`";
        let (flag, reason) = match self {
            _ if self.error_events => {
                ("-E", "it shows illumos lock errors; here a kernel with lockdep reports those")
            }
            _ if self.profile_interrupts => ("-I", profiling),
            _ if self.interrupt_rate.is_some() => ("-i", profiling),
            _ if self.trace_events => {
                ("-T", "events are summed in the kernel; `--format json` has the longest ones")
            }
            _ if !self.dtrace_options.is_empty() => ("-x", "it sets DTrace options, and lockscope uses BPF"),
            _ => return Ok(()),
        };
        bail!("lockstat's {flag} has no meaning on Linux: {reason}")
    }
}

impl TableArgs {
    pub fn options(&self) -> Result<lockstat::Options> {
        self.foreign.refuse()?;
        let holds = (self.holds || self.all_events).then(Events::holds);
        let contention = (self.contention || self.all_events).then(Events::contention);
        let events = self.events.iter().cloned().chain(holds).chain(contention).reduce(Events::union);
        let detail = match self.stacks {
            Some(depth) => Detail::Stacks(depth.into()),
            None if self.whole_stack => Detail::Stacks(MAX_STACK_DEPTH),
            None if self.histograms => Detail::Histograms,
            None if self.counts => Detail::Counts,
            None => Detail::Timing,
        };
        let grouping = match (self.by_lock, self.by_caller) {
            (true, _) => Grouping::Lock,
            (_, true) => Grouping::Caller,
            _ => Grouping::LockAndCaller,
        };
        Ok(lockstat::Options {
            events: events.unwrap_or_default(),
            detail,
            grouping,
            sort: self.sort.or(self.by_time.then_some(Sort::Total)),
            rows: self.rows,
            parsable: self.parsable,
            rates: self.rates,
            merge_locks: self.merge_locks,
            merge_callers: self.merge_callers,
            charge_whole_stack: self.whole_stack,
        })
    }
}
