//! Names the addresses of a recording from debug files that were not at hand when it was made.

use crate::classify::FutexWait;
use crate::debug::DebugSearch;
use crate::frames::frames_at;
use crate::image::Image;
use crate::locks::{NamedLock, Owners, statics};
use crate::symbolizer::Options;
use crate::wrappers::Wrappers;
use lockscope_model::{FileAddress, Frame, LockIdentity, Module, Stack};
use rustc_hash::FxHashMap;
use std::sync::Arc;

pub struct Renamer {
    search: Arc<DebugSearch>,
    wrappers: Wrappers,
    images: FxHashMap<Arc<Module>, Option<Arc<Image>>>,
    owners: Owners,
}

impl Renamer {
    pub fn new(options: &Options) -> Self {
        Self {
            search: Arc::new(DebugSearch::new(options)),
            wrappers: Wrappers::new(&options.wrappers),
            images: FxHashMap::default(),
            owners: Owners::default(),
        }
    }

    fn image(&mut self, module: &Arc<Module>) -> Option<Arc<Image>> {
        let open = || {
            let id = module.build_id.as_ref()?;
            let file = self.search.by_build_id(id, None).or_else(|| self.search.download(id))?;
            Some(Arc::new(Image::new(file, &module.path, None, self.search.clone())))
        };
        self.images.entry(module.clone()).or_insert_with(open).clone()
    }

    /// The inlined frames at an address, then the function that holds them. `None` without a symbol.
    pub fn frames(&mut self, address: &FileAddress) -> Option<Vec<Frame>> {
        let image = self.image(&address.module)?;
        image.function(address.offset).map(|_| frames_at(&image, address.offset))
    }

    /// Names the frames that have no source line, and moves the caller past the wrappers that this reveals.
    pub fn stack(&mut self, stack: &Stack) -> Stack {
        let (mut frames, mut moved_to) = (Vec::new(), Vec::new());
        for frame in stack.frames() {
            let bare = frame.address.as_ref().filter(|_| frame.file.is_none() && !frame.inlined);
            match bare.and_then(|address| self.frames(address)) {
                Some(named) => {
                    frames.extend(named.into_iter().map(|new| Frame { kernel: frame.kernel, ..new }))
                }
                None => frames.push(frame.clone()),
            }
            moved_to.push(frames.len() - 1);
        }
        let is_past_lock = |frame: &Frame| !frame.inlined && !self.wrappers.contains(&frame.function);
        let [caller, taker] = [stack.caller_index(), stack.taker_index()].map(|index| {
            let first = moved_to[index?];
            Some((first..frames.len()).find(|&at| is_past_lock(&frames[at])).unwrap_or(first))
        });
        Stack::new(frames, caller).taken_at(taker)
    }

    /// What a static lock would have been called with the debug file at hand. `None` if that has no name for it.
    pub fn lock(&mut self, identity: &LockIdentity) -> Option<NamedLock> {
        let address = identity.address.as_ref()?;
        let image = self.image(&address.module)?;
        image.elf.symbols().variable(address.offset)?;
        let wait = FutexWait { role: identity.role, ..FutexWait::new(identity.kind) };
        Some(statics::name(&image, address.offset, wait, &mut self.owners))
    }
}
