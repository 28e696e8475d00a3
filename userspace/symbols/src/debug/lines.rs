//! Finds the debug data that describes a code address, and reads no more of it than that takes.
//!
//! addr2line parses the start of every unit at once, which is 20 MiB for the C library. So it gets one
//! unit at a time, wherever `.debug_aranges` names the unit and that unit stands alone.

use super::reader::{Reader, load};
use crate::cache::Cache;
use gimli::{DebugInfoOffset, Reader as _, Section as _, UnitHeader};
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

pub type Context = addr2line::Context<Reader>;
type SharedContext = Option<Arc<Mutex<Context>>>;

pub struct Lines {
    sections: Arc<gimli::Dwarf<Reader>>,
    /// Code, in order, with the offset of its unit.
    ranges: Vec<(Range<u64>, usize)>,
    lists_every_unit: bool,
    of_units: Mutex<Cache<usize, SharedContext, 64>>,
    of_file: OnceLock<SharedContext>,
}

impl Lines {
    pub fn new(sections: Arc<gimli::Dwarf<Reader>>) -> Self {
        let (mut ranges, mut listed) = (Vec::new(), FxHashSet::default());
        let mut headers = sections.debug_aranges.headers();
        while let Ok(Some(header)) = headers.next() {
            let (unit, mut entries) = (header.debug_info_offset().0, header.entries());
            listed.insert(unit);
            let entries = std::iter::from_fn(|| entries.next().transpose()).flatten();
            ranges.extend(entries.map(|entry| (entry.range().begin..entry.range().end, unit)));
        }
        ranges.retain(|(code, _)| !code.is_empty());
        ranges.sort_unstable_by_key(|(code, _)| (code.start, code.end));
        let mut units = sections.units();
        let lists_every_unit =
            std::iter::from_fn(|| units.next().ok()?).all(|unit| listed.contains(&unit.offset().0));
        Self { sections, ranges, lists_every_unit, of_units: Mutex::default(), of_file: OnceLock::new() }
    }

    /// `visit` also gets the offset in `.debug_info` from which the context counts its own.
    pub fn around<T>(&self, address: u64, visit: impl FnOnce(&Context, usize) -> Option<T>) -> Option<T> {
        let before = &self.ranges[..self.ranges.partition_point(|(code, _)| code.start <= address)];
        let alone = match before.last().filter(|(code, _)| code.contains(&address)) {
            Some(&(_, unit)) => {
                self.of_units.lock().ok()?.get_or_insert_with(unit, || self.of_unit(unit)).zip(Some(unit))
            }
            None if self.lists_every_unit => return None,
            None => None,
        };
        let whole = || Some((self.of_file.get_or_init(|| context_of(self.sections.clone())).clone()?, 0));
        let (context, base) = alone.or_else(whole)?;
        visit(&*context.lock().ok()?, base)
    }

    fn of_unit(&self, offset: usize) -> SharedContext {
        let all = &*self.sections;
        let header = all.debug_info.header_from_offset(DebugInfoOffset(offset)).ok()?;
        if all.sup.is_some() || borrows_names(all, &header).unwrap_or(true) {
            return None;
        }
        let mut bytes = all.debug_info.reader().clone();
        bytes.skip(offset).and_then(|()| bytes.truncate(header.length_including_self())).ok()?;
        let mut one = load(|_| None)?;
        one.debug_info = bytes.into();
        one.debug_abbrev = all.debug_abbrev.clone();
        one.debug_addr = all.debug_addr.clone();
        one.debug_line = all.debug_line.clone();
        one.debug_line_str = all.debug_line_str.clone();
        one.debug_str = all.debug_str.clone();
        one.debug_str_offsets = all.debug_str_offsets.clone();
        one.ranges = all.ranges.clone();
        context_of(one.into())
    }
}

fn context_of(sections: Arc<gimli::Dwarf<Reader>>) -> SharedContext {
    Some(Arc::new(Context::from_arc_dwarf(sections).ok()?.into()))
}

/// Whether some function's name lies in another unit, as after link-time optimisation.
fn borrows_names(sections: &gimli::Dwarf<Reader>, unit: &UnitHeader<Reader>) -> gimli::Result<bool> {
    let abbreviations = sections.abbreviations(unit)?;
    let mut entries = unit.entries_raw(&abbreviations, None)?;
    while !entries.is_empty() {
        let Some(entry) = entries.read_abbreviation()? else { continue };
        if entry.attributes().iter().any(|attribute| {
            attribute.form() == gimli::DW_FORM_ref_addr
                && matches!(attribute.name(), gimli::DW_AT_abstract_origin | gimli::DW_AT_specification)
        }) {
            return Ok(true);
        }
        entries.skip_attributes(entry.attributes())?;
    }
    Ok(false)
}
