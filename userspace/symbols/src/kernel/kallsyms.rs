//! The running kernel's symbols, from `/proc/kallsyms`.

use rustc_hash::FxHashMap;
use std::ops::Range;

/// The list has no sizes, so the last function of a module ends only here.
const LONGEST_FUNCTION: u64 = 64 << 10;

#[derive(Clone, Copy)]
struct Entry {
    address: u64,
    /// Where its line starts in the text, past the address.
    line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub name: &'a str,
    pub module: Option<&'a str>,
    pub address: u64,
    /// Up to the next symbol, so padding is included.
    pub extent: u64,
    pub is_function: bool,
}

#[derive(Default)]
pub struct Kallsyms {
    text: String,
    entries: Vec<Entry>,
    module_sizes: FxHashMap<String, u64>,
    /// Empty unless the kernel lists its variables (`CONFIG_KALLSYMS_ALL`).
    image: Range<u64>,
    is_preempt_rt: bool,
}

impl Kallsyms {
    /// Empty where the kernel hides its addresses.
    pub fn read() -> Self {
        let read = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
        Self::parse(read("/proc/kallsyms"), &read("/proc/modules"))
    }

    pub fn parse(text: String, modules: &str) -> Self {
        let (mut entries, mut at) = (Vec::new(), 0);
        let is_preempt_rt = text.contains(" rt_spin_lock\n");
        let (mut start, mut end, mut has_variables) = (0, 0, false);
        for line in text.split_inclusive('\n') {
            let line_start = at;
            at += line.len();
            let Some((digits, rest)) = line.split_once(' ') else { continue };
            let (Ok(address @ 1..), Some(name)) = (u64::from_str_radix(digits, 16), rest.get(2..)) else {
                continue;
            };
            match name.trim_ascii_end() {
                "_stext" => start = address,
                "_end" => end = address,
                "init_task" => has_variables = true,
                // Padding before a function, and arm64's mapping symbols.
                name if name.starts_with("__pfx_") || name.starts_with("__cfi_") || name.starts_with('$') => {
                }
                _ => entries.push(Entry { address, line: (line_start + digits.len() + 1) as u32 }),
            }
        }
        // Of several names for one address the last one counts, and a linker's mark should not be it.
        entries.sort_by_key(|entry| entry.address);
        for aliases in entries.chunk_by_mut(|a, b| a.address == b.address).filter(|chunk| chunk.len() > 1) {
            aliases.sort_by_key(|entry| !is_section_mark(fields(&text, *entry).1));
        }
        let module_sizes = modules.lines().filter_map(|line| {
            let mut words = line.split(' ');
            Some((words.next()?.to_owned(), words.next()?.parse().ok()?))
        });
        let image = if has_variables { start..end } else { 0..0 };
        Self { text, entries, module_sizes: module_sizes.collect(), image, is_preempt_rt }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn has_variables(&self) -> bool {
        !self.image.is_empty()
    }

    pub fn is_preempt_rt(&self) -> bool {
        self.is_preempt_rt
    }

    pub fn function(&self, address: u64) -> Option<Symbol<'_>> {
        self.nearest(address)
            .filter(|symbol| symbol.is_function && address - symbol.address < LONGEST_FUNCTION)
    }

    /// Some symbol lies below every heap address too, so the address must be in the image or a module.
    pub fn variable(&self, address: u64) -> Option<Symbol<'_>> {
        let symbol = self.nearest(address).filter(|symbol| !symbol.is_function)?;
        let inside = match symbol.module {
            Some(module) => address - symbol.address < *self.module_sizes.get(module)?,
            None => self.image.contains(&address),
        };
        (inside && !is_section_mark(symbol.name)).then_some(symbol)
    }

    /// Every symbol, by address.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.entries.len()).map(|index| self.symbol(index))
    }

    fn nearest(&self, address: u64) -> Option<Symbol<'_>> {
        let index = self.entries.partition_point(|entry| entry.address <= address).checked_sub(1)?;
        Some(self.symbol(index))
    }

    fn symbol(&self, index: usize) -> Symbol<'_> {
        let address = self.entries[index].address;
        let (is_function, name, module) = fields(&self.text, self.entries[index]);
        let next = self.entries[index..].iter().find(|entry| entry.address > address);
        let extent = next.map_or(LONGEST_FUNCTION, |next| next.address - address);
        let extent = if is_function { extent.min(LONGEST_FUNCTION) } else { extent };
        Symbol { name, module, address, extent, is_function }
    }
}

/// Splits `t name\t[module]`.
fn fields(text: &str, entry: Entry) -> (bool, &str, Option<&str>) {
    let line = text[entry.line as usize..].lines().next().unwrap_or_default();
    let rest = line.get(2..).unwrap_or_default();
    let (name, module) = match rest.split_once('\t') {
        Some((name, module)) => (name, Some(module.trim_matches(['[', ']']))),
        None => (rest, None),
    };
    (line.starts_with(['t', 'T', 'w', 'W']), name, module)
}

fn is_section_mark(name: &str) -> bool {
    let marks = ["_sdata", "_edata", "_etext", "_text", "__bss_start", "__bss_stop"];
    marks.contains(&name)
        || ["__start_", "__stop_", "__end_", "__key."].iter().any(|prefix| name.starts_with(prefix))
        || name.ends_with("_text_start")
        || name.ends_with("_text_end")
}

#[cfg(test)]
mod tests {
    use super::*;

    const FUNCTIONS: &str = "ffffffff81000000 T _stext\n\
        ffffffff81000100 T _raw_spin_lock\n\
        ffffffff81000100 T __lock_text_start\n\
        ffffffff810001f0 T __pfx_vfs_read\n\
        ffffffff81000200 T vfs_read\n\
        ffffffff82000000 D __start_once\n";
    const VARIABLES: &str = "ffffffff82000100 D init_task\n\
        ffffffff82000200 D tasklist_lock\n\
        ffffffff82000300 b last\n\
        ffffffff82001000 B _end\n\
        ffffffffc0002000 b table\t[cache]\n\
        ffffffffc0001000 t cache_read\t[cache]\n";

    fn full() -> Kallsyms {
        Kallsyms::parse(format!("{FUNCTIONS}{VARIABLES}"), "cache 16384 0 - Live 0xffffffffc0001000 (O)\n")
    }

    #[test]
    fn a_function_wins_over_a_mark_at_its_address() {
        assert_eq!(full().function(0xffff_ffff_8100_0110).unwrap().name, "_raw_spin_lock");
    }

    #[test]
    fn a_module_needs_no_index_of_modules() {
        let symbols = full();
        let symbol = symbols.variable(0xffff_ffff_c000_2040).unwrap();
        assert_eq!((symbol.name, symbol.module), ("table", Some("cache")));
        assert_eq!(symbols.function(0xffff_ffff_c000_1008).unwrap().name, "cache_read");
    }

    #[test]
    fn an_address_past_the_image_or_a_module_has_no_name() {
        let symbols = full();
        assert_eq!(symbols.variable(0xffff_ffff_8200_0204).unwrap().name, "tasklist_lock");
        for address in [0xffff_8880_0000_0000, 0xffff_ffff_8200_2000, 0xffff_ffff_c100_0000] {
            assert_eq!(symbols.variable(address), None);
        }
    }

    #[test]
    fn without_variables_a_section_mark_names_nothing() {
        let symbols = Kallsyms::parse(FUNCTIONS.to_owned(), "");
        assert!(!symbols.has_variables());
        assert_eq!(symbols.variable(0xffff_ffff_8200_0204), None);
    }

    #[test]
    fn hidden_addresses_and_broken_lines_give_no_symbols() {
        assert!(Kallsyms::parse("0000000000000000 T vfs_read\nnonsense\n12 \n".to_owned(), "x").is_empty());
    }
}
