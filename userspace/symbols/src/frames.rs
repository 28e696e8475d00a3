//! Stacks with names, source lines and inlined frames.

use crate::cache::Cache;
use crate::code::{Code, Step, reported_caller, taker};
use crate::image::Image;
use crate::space::AddressSpace;
use lockscope_model::{Frame, Stack};
use rustc_hash::FxHashSet;
use std::sync::Arc;

/// An image's key, and an address in it.
type Place = (u64, u64);

#[derive(Default)]
pub struct Stacks {
    /// By place, so that every run of a program shares its entries. Code in no file is at (0, 0).
    stacks: Cache<Box<[Place]>, Stack, 4096>,
    frames: Cache<Place, Arc<[Frame]>, 16384>,
}

impl Stacks {
    pub fn forget_ended(&mut self, mapped: &FxHashSet<u64>) {
        self.stacks.retain(|places, _| places.iter().all(|(image, _)| *image == 0 || mapped.contains(image)));
        self.frames.retain(|(image, _), _| mapped.contains(image));
    }

    pub fn name(&mut self, code: &mut Code, space: &AddressSpace, addresses: &[u64]) -> Stack {
        let places =
            space.locate_stack(addresses).map(|place| place.map_or((0, 0), |(image, at)| (image.key, at)));
        self.stacks.get_or_insert_with(places.collect(), || {
            load_debug_data(space, addresses);
            let steps = code.steps(space, addresses);
            let (mut frames, mut frame_of_step) = (Vec::new(), Vec::new());
            for step in &steps {
                match step.place.filter(|_| !step.jumped) {
                    Some((image, address)) => {
                        let name = || frames_at(image, address).into();
                        let named = self.frames.get_or_insert_with((image.key, address), name);
                        frames.extend_from_slice(&named);
                    }
                    None => frames.push(bare_frame(step)),
                }
                frame_of_step.push(frames.len() - 1);
            }
            let frame_of = |step: Option<usize>| Some(frame_of_step[step?]);
            Stack::new(frames, frame_of(reported_caller(&steps))).taken_at(frame_of(taker(&steps)))
        })
    }
}

/// A download can bring symbols, so it comes before the first look at them.
pub fn load_debug_data(space: &AddressSpace, addresses: &[u64]) {
    for (image, _) in addresses.iter().filter_map(|&address| space.locate(address)) {
        image.dwarf();
    }
}

/// For a function that left by a jump, and for code that is in no file.
fn bare_frame(step: &Step<'_>) -> Frame {
    let unnamed = || step.place.map_or(Stack::UNKNOWN_CALLER.into(), |(image, at)| image.unnamed(at).into());
    let function = step.function.name.clone().unwrap_or_else(unnamed);
    Frame { function, address: step.place.map(|(image, at)| image.address(at)), ..Frame::default() }
}

/// The inlined frames at an address of the file, then the function that holds them. Never empty.
pub fn frames_at(image: &Image, address: u64) -> Vec<Frame> {
    let mut frames = image.dwarf().map(|dwarf| dwarf.frames(address)).unwrap_or_default();
    let mut outer = frames.pop().unwrap_or_default();
    frames.retain(|frame| !frame.function.is_empty());
    if let Some(symbol) = image.function(address) {
        (outer.function, outer.function_offset) = (symbol.name().into(), Some(address - symbol.start));
    } else if outer.function.is_empty() {
        // Named by its start, so that a function is one caller however many calls it makes.
        outer.function = image.unnamed(image.function_start(address).unwrap_or(address)).into();
    }
    frames.iter_mut().for_each(|frame| frame.inlined = true);
    frames.push(outer);
    frames.iter_mut().for_each(|frame| frame.address = Some(image.address(address)));
    frames
}
