//! From the options of a section to a job.

use super::source::{Assignment, Notices, Place};
use super::value::{self, Amount, Numbers, Parsed};
use super::{BlockSizes, Direction, Distribution, Error, Job, Operations, Order};
use super::{catalogue, format_size, limits, syntax};
use std::time::Duration;

const DEFAULT_BLOCK_SIZE: u64 = 4096;
const DEFAULT_SEED: u64 = 0x89;
const SECOND: Duration = Duration::from_secs(1);

/// What the options so far have set.
#[derive(Clone, Default)]
pub struct Settings {
    numbers: Numbers,
    name: Option<String>,
    threads: Option<u64>,
    stonewall: bool,
    directory: String,
    file_names: Vec<String>,
    file_count: Option<u64>,
    size: Option<Amount>,
    file_size: Option<u64>,
    offset: Option<Amount>,
    offset_increment: Option<Amount>,
    pattern: Option<(Operations, Order)>,
    read_percent: Option<u64>,
    block_sizes: [Option<BlockSizes>; 3],
    size_ranges: [Option<BlockSizes>; 3],
    size_splits: [Option<BlockSizes>; 3],
    alignments: [Option<u64>; 3],
    distribution: Option<Distribution>,
    no_random_map: bool,
    fresh_seed: bool,
    seed: Option<u64>,
    io_size: Option<Amount>,
    io_count: u64,
    loops: Option<u64>,
    time_based: bool,
    runtime: Duration,
    ramp_time: Duration,
    start_delay: Duration,
    think_time: Duration,
    think_blocks: Option<u64>,
    /// `sync_file_range`, `fsync` and `fdatasync`; 0 is never.
    sync_intervals: [u64; 3],
}

impl Settings {
    pub fn apply(&mut self, options: &[(Place, Assignment)], notices: &mut Notices) -> Result<(), Error> {
        // kb_base governs its whole section, wherever it stands.
        let (first, others): (Vec<_>, Vec<_>) =
            options.iter().partition(|(_, option)| option.name == "kb_base");
        for (place, option) in first.into_iter().chain(others) {
            self.apply_one(option, place, notices).map_err(|cause| match &option.value {
                Some(value) => place.error(format!("{}={}: {cause}", excerpt(&option.name), excerpt(value))),
                None => place.error(format!("{}: {cause}", excerpt(&option.name))),
            })?;
        }
        Ok(())
    }

    fn apply_one(&mut self, option: &Assignment, place: &Place, notices: &mut Notices) -> Parsed<()> {
        let name = catalogue::canonical(&option.name);
        let value = option.value.as_deref();
        let is_text = matches!(name, "directory" | "filename" | "name");
        let is_switch = matches!(name, "stonewall" | "time_based" | "norandommap");
        let needs_value =
            name == "ioengine" || name.is_empty() || (catalogue::is_supported(name) && !is_text);
        if let Some(variable) = option.unset_variable.as_ref().filter(|_| needs_value) {
            return Err(format!("${{{variable}}} is not set; export it"));
        }
        if !catalogue::is_supported(name) {
            if let Some(reason) = catalogue::reason_to_ignore(name, value)? {
                notices.add(name, place, format!("{name} is ignored: {reason}"));
            }
            return Ok(());
        }
        match value {
            None if is_switch => self.set(name, "1")?,
            Some(value) if is_text || !value.is_empty() => self.set(name, value)?,
            _ => return Err(format!("it needs a value; write {name}=VALUE")),
        }
        if name == "directory" {
            notices.add(name, place, "directory only tells files apart: no real file or device is touched");
        }
        if self.numbers.saw_decimal_kib.take() {
            let text =
                "as in fio, KiB, MiB and GiB are powers of 1000 here; write k, m or g for powers of 1024";
            notices.add("kib", place, text);
        }
        Ok(())
    }

    fn set(&mut self, name: &str, text: &str) -> Parsed<()> {
        const MANY: u64 = u32::MAX as u64;
        let numbers = &self.numbers;
        match name {
            "kb_base" => {
                self.numbers.standard_units = match text {
                    "1000" => true,
                    "1024" => false,
                    _ => return Err("give 1000 or 1024".to_owned()),
                }
            }
            "name" => self.name = Some(text.to_owned()).filter(|name| !name.is_empty()),
            "numjobs" => self.threads = Some(numbers.count(text, 1..=limits::THREADS)?),
            "stonewall" => self.stonewall = value::boolean(text)?,
            "directory" => self.directory = text.to_owned(),
            "filename" => self.file_names = file_names(text),
            "nrfiles" => self.file_count = Some(numbers.count(text, 1..=limits::FILES)?),
            "size" => self.size = Some(numbers.amount(text, 1..=limits::FILE_BYTES)?),
            "filesize" => self.file_size = Some(numbers.bytes(text, 1..=limits::FILE_BYTES)?),
            "offset" => self.offset = Some(numbers.amount(text, 0..=limits::FILE_BYTES)?),
            "offset_increment" => self.offset_increment = Some(numbers.amount(text, 0..=limits::FILE_BYTES)?),
            "rw" => self.pattern = Some(syntax::pattern(text, numbers)?),
            "rwmixread" => self.read_percent = Some(percent(text, numbers)?),
            "rwmixwrite" => self.read_percent = Some(100 - percent(text, numbers)?),
            "bs" => {
                let fixed = |size: &str| numbers.block_size(size).map(BlockSizes::Fixed);
                syntax::by_direction(text, &mut self.block_sizes, fixed)?
            }
            "bsrange" => {
                syntax::by_direction(text, &mut self.size_ranges, |t| syntax::size_range(t, numbers))?
            }
            "bssplit" => {
                syntax::by_direction(text, &mut self.size_splits, |t| syntax::size_split(t, numbers))?
            }
            "ba" => syntax::by_direction(text, &mut self.alignments, |t| numbers.block_size(t))?,
            "random_distribution" => self.distribution = Some(syntax::distribution(text, numbers)?),
            "norandommap" => self.no_random_map = value::boolean(text)?,
            "randrepeat" => self.fresh_seed = !value::boolean(text)?,
            "randseed" => self.seed = Some(numbers.size(text)?),
            "io_size" => self.io_size = Some(numbers.amount(text, 1..=1 << 60)?),
            "number_ios" => self.io_count = numbers.size(text)?,
            "loops" => self.loops = Some(numbers.count(text, 1..=MANY)?),
            "time_based" => self.time_based = value::boolean(text)?,
            "runtime" => self.runtime = value::time(text, SECOND)?,
            "ramp_time" => self.ramp_time = value::time(text, SECOND)?,
            "startdelay" => self.start_delay = value::time(text, SECOND)?,
            "thinktime" => self.think_time = value::time(text, Duration::from_micros(1))?,
            "thinktime_blocks" => self.think_blocks = Some(numbers.count(text, 1..=MANY)?),
            "sync_file_range" => self.sync_intervals[0] = syntax::sync_interval(text, numbers)?,
            "fsync" => self.sync_intervals[1] = numbers.count(text, 0..=MANY)?,
            "fdatasync" => self.sync_intervals[2] = numbers.count(text, 0..=MANY)?,
            _ => unreachable!("{name} is listed as supported"),
        }
        Ok(())
    }

    pub fn into_job(self, section: &str, place: &Place, notices: &mut Notices) -> Result<Job, Error> {
        let runtime = Some(self.runtime).filter(|runtime| !runtime.is_zero());
        if self.time_based && runtime.is_none() {
            notices.add("time_based", place, "time_based is ignored without a runtime, as in fio");
        }
        let time_based = self.time_based && runtime.is_some();
        if time_based && self.io_count > 0 {
            notices.add("number_ios", place, "number_ios is ignored in a time_based job, as in fio");
        }
        let (operations, order) = self.pattern();
        let block_sizes: [BlockSizes; 3] = std::array::from_fn(|direction| {
            let choices = [&self.size_splits, &self.size_ranges, &self.block_sizes];
            let chosen = choices.into_iter().find_map(|sizes| sizes[direction].clone());
            chosen.unwrap_or(BlockSizes::Fixed(DEFAULT_BLOCK_SIZE))
        });
        let smallest = block_sizes.each_ref().map(|sizes| sizes.bounds().0);
        let alignments = std::array::from_fn(|at| self.alignments[at].unwrap_or(smallest[at]));
        let distribution = self.distribution.clone().unwrap_or(Distribution::Uniform);
        let file_count = match self.file_names.len() {
            0 => self.file_count.unwrap_or(1),
            named => named as u64,
        };
        let mut job = Job {
            name: self.name.clone().unwrap_or_else(|| section.to_owned()),
            section: section.to_owned(),
            threads: self.threads.unwrap_or(1),
            stonewall: self.stonewall,
            directory: self.directory.clone(),
            file_names: self.file_names.clone(),
            file_count,
            offset: 0,
            region: 0,
            offset_increment: 0,
            operations,
            order,
            random_map: !self.no_random_map
                && distribution == Distribution::Uniform
                && alignments == smallest,
            block_sizes,
            alignments,
            distribution,
            seed: self.seed.or((!self.fresh_seed).then_some(DEFAULT_SEED)),
            io_bytes: 0,
            io_count: Some(self.io_count).filter(|count| *count > 0 && !time_based),
            loops: self.loops.unwrap_or(1),
            time_based,
            runtime,
            ramp_time: self.ramp_time,
            start_delay: self.start_delay,
            think_time: self.think_time,
            think_blocks: self.think_blocks.unwrap_or(1),
            sync_every: self.sync_intervals.into_iter().filter(|interval| *interval > 0).min(),
        };
        self.measure(&mut job).map_err(|cause| place.error(format!("[{}]: {cause}", excerpt(section))))?;
        Ok(job)
    }

    fn pattern(&self) -> (Operations, Order) {
        let default = (Operations::Only(Direction::Read), Order::Sequential { skip: 0 });
        match (self.pattern.unwrap_or(default), self.read_percent) {
            ((Operations::Mixed { .. }, order), Some(read_percent)) => {
                (Operations::Mixed { read_percent }, order)
            }
            (pattern, _) => pattern,
        }
    }

    /// Works out the job's region and amount of work.
    fn measure(&self, job: &mut Job) -> Parsed<()> {
        let (smallest, largest) = job.request_bounds();
        let file_size = match (self.file_size, self.size) {
            (Some(bytes), _) => bytes,
            (None, Some(Amount::Bytes(bytes))) => bytes / job.file_count,
            (None, Some(Amount::Percent(_))) => {
                return Err(
                    "size is a percentage, but there is no real file to measure; add filesize=".into()
                );
            }
            (None, None) => {
                return Err("there is no real file to measure; add size=, such as size=64m".into());
            }
        };
        let position = |amount| match amount {
            None => 0,
            Some(Amount::Bytes(bytes)) => bytes,
            Some(Amount::Percent(percent)) => (file_size * percent / 100).next_multiple_of(smallest),
        };
        job.offset = position(self.offset);
        job.offset_increment = position(self.offset_increment);
        // size= counts from the offset, but filesize= is where the file ends.
        job.region = match (self.file_size, self.size) {
            (Some(_), Some(Amount::Percent(percent))) => {
                (file_size * percent / 100).min(file_size.saturating_sub(job.offset))
            }
            (Some(_), _) => file_size.saturating_sub(job.offset),
            (None, _) => file_size,
        };
        if job.region < largest {
            let (region, block) = (format_size(job.region), format_size(largest));
            return Err(format!(
                "a block of {block} does not fit the {region} used of each file; raise size="
            ));
        }
        if let Distribution::ZonedAbsolute(zones) = &job.distribution
            && zones.iter().map(|(_, bytes)| bytes).sum::<u64>() > job.region
        {
            return Err("the zones are larger than the file; raise size=".to_owned());
        }
        let size = match self.size {
            Some(Amount::Bytes(bytes)) => bytes,
            _ => job.region * job.file_count,
        };
        job.io_bytes = match self.io_size {
            Some(Amount::Bytes(bytes)) => bytes,
            Some(Amount::Percent(percent)) => (u128::from(size) * u128::from(percent) / 100) as u64,
            None => size.min(bytes_in_one_pass(job) * job.file_count),
        };
        Ok(())
    }
}

/// A pass that leaves holes wraps round until it has moved the region's size, unless it lands on the very end.
fn bytes_in_one_pass(job: &Job) -> u64 {
    match (job.order, job.request_bounds()) {
        (Order::Sequential { skip }, (size, largest))
            if size == largest && (job.region + skip).is_multiple_of(size + skip) =>
        {
            (job.region + skip) / (size + skip) * size
        }
        _ => job.region,
    }
}

fn percent(text: &str, numbers: &Numbers) -> Parsed<u64> {
    numbers.count(text.strip_suffix('%').unwrap_or(text), 0..=100)
}

/// Colons part the names, unless a backslash comes before them.
fn file_names(text: &str) -> Vec<String> {
    let text = text.replace("\\:", "\0");
    text.split(':').filter(|name| !name.is_empty()).map(|name| name.replace('\0', ":")).collect()
}

fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
