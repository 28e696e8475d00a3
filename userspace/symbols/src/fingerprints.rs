//! Finds a product's functions by their machine code, in a file that has lost their symbols.

use crate::cache::Cache;
use crate::elf::calls::direct_calls;
use crate::image::Image;
use crate::products::{Fingerprint, Traits};
use crate::x86;
use rustc_hash::FxHashSet;

#[derive(Default)]
pub struct Fingerprints {
    /// By the image's key and the function's start.
    recognised: Cache<(u64, u64), Option<&'static Fingerprint>, 16384>,
    /// By the image's generation.
    missing: Cache<u64, Vec<&'static Fingerprint>, 64>,
}

impl Fingerprints {
    /// The first fingerprint that the function at `start` fits.
    pub fn recognise(&mut self, image: &Image, start: u64) -> Option<&'static Fingerprint> {
        let all = &image.product?.fingerprints;
        self.recognised.get_or_insert_with((image.key, start), || {
            let size = image.tables()?.function_size(start)?;
            let mut candidates = all.iter().filter(|fingerprint| size <= fingerprint.longest).peekable();
            candidates.peek()?;
            let traits = traits(image, start, size)?;
            candidates.find(|fingerprint| fingerprint.fits(&traits))
        })
    }

    /// The functions that the file lacks, and without which some waits are not seen for what they are.
    pub fn missing(&mut self, image: &Image) -> Vec<&'static Fingerprint> {
        let Some(product) = image.product else { return Vec::new() };
        if let Some(known) = self.missing.get(&image.generation()) {
            return known;
        }
        let needed = product.fingerprints.iter().filter(|fingerprint| fingerprint.sees.is_some());
        let missing: Vec<_> = needed.filter(|fingerprint| !self.is_in(image, fingerprint)).collect();
        self.missing.insert(image.generation(), missing.clone());
        missing
    }

    fn is_in(&mut self, image: &Image, wanted: &Fingerprint) -> bool {
        let start_of = |name: &str| {
            let mut functions = image.symbol_tables().flat_map(|table| table.functions());
            Some(functions.find(|symbol| symbol.raw_name.contains(name) && symbol.name() == name)?.start)
        };
        if start_of(&wanted.function).is_some() {
            return true;
        }
        let Some(callee) = wanted.first_callee().and_then(start_of) else { return false };
        let Some(text) = image.elf.section(".text") else { return false };
        let code = image.elf.loaded(text.address, text.size).unwrap_or_default();
        let calls = direct_calls(&code, text.address).filter(|&(_, to)| to == callee);
        calls
            .filter_map(|(at, _)| image.function_start(at))
            .any(|start| self.recognise(image, start).is_some_and(|found| std::ptr::eq(found, wanted)))
    }
}

fn traits(image: &Image, start: u64, size: u64) -> Option<Traits> {
    let code = image.elf.loaded(start, size)?;
    let targets: FxHashSet<u64> = direct_calls(&code, start).map(|(_, to)| to).collect();
    let callees = targets.into_iter().filter_map(|target| image.called_at(target)?.name);
    let mut traits: Traits = callees.map(|name| format!("call {name}")).collect();
    if cfg!(target_arch = "x86_64") {
        let (mut mnemonics, mut constants) = (FxHashSet::default(), FxHashSet::default());
        for instruction in x86::instructions(&code, start) {
            let leaves_to = x86::target(&instruction).filter(|_| instruction.is_jmp_short_or_near());
            traits.extend(
                leaves_to.and_then(|to| image.called_at(to)?.name).map(|name| format!("jump {name}")),
            );
            mnemonics.insert(instruction.mnemonic());
            constants.extend(instruction.try_immediate(1).ok().map(|value| value as u32));
        }
        traits.extend(mnemonics.iter().map(|mnemonic| format!("{mnemonic:?}").to_lowercase()));
        traits.extend(constants.iter().map(|constant| format!("{constant:#x}")));
    }
    Some(traits)
}
