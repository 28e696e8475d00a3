//! Where in a program a stack is, as a person would say it.

use crate::merge::is_catch_all;
use crate::{Frame, Module, Stack};

/// Users cannot change these, and threads begin in them.
const SYSTEM_LIBRARIES: [&str; 8] =
    ["libc.so", "libc-", "libpthread", "libm.so", "libstdc++", "ld-musl", "[vdso]", "linux-vdso"];

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether the file lies where a distribution installs its packages.
pub fn is_packaged(path: &str) -> bool {
    let is_in = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
    is_in(&["/usr/", "/lib/", "/lib64/", "/bin/", "/sbin/"]) && !is_in(&["/usr/local/", "/usr/src/"])
}

/// Whether a lock or a function has only its place in a file for a name.
pub fn is_offset(name: &str, file: &str) -> bool {
    name.contains(&format!("{}+0x", file_name(file)))
}

impl Frame {
    pub fn module(&self) -> Option<&Module> {
        self.address.as_ref().map(|address| &*address.module)
    }

    pub fn is_system(&self) -> bool {
        let file = self.module().map(|module| file_name(&module.path));
        file.is_some_and(|file| SYSTEM_LIBRARIES.iter().any(|library| file.starts_with(library)))
    }

    pub fn has_name(&self) -> bool {
        !(*self.function == *Stack::UNKNOWN_CALLER
            || is_catch_all(&self.function)
            || self.module().is_some_and(|module| is_offset(&self.function, &module.path)))
    }

    /// `ledger.c:42`.
    pub fn source_line(&self) -> Option<String> {
        Some(format!("{}:{}", file_name(self.file.as_ref()?), self.line?))
    }
}

impl Stack {
    /// From the function that takes the lock outwards, without what was inlined.
    fn past_the_lock(&self) -> impl Iterator<Item = (usize, &Frame)> {
        let from = self.taker_index().or(self.caller_index()).unwrap_or(usize::MAX);
        self.frames().iter().enumerate().skip(from).filter(|(_, frame)| !frame.inlined)
    }

    /// The file whose code takes the lock.
    pub fn taking_module(&self) -> Option<&Module> {
        self.past_the_lock().find_map(|(_, frame)| frame.module())
    }

    /// The library function that the caller called, if it is the library that takes the lock.
    pub fn library_entry(&self) -> Option<&str> {
        let inside = self.past_the_lock().take_while(|&(at, _)| Some(at) < self.caller_index());
        inside.filter(|(_, frame)| frame.has_name()).last().map(|(_, frame)| &*frame.function)
    }

    /// `in localtime_r` or `under mysql_update`: the nearest function with a name.
    pub fn nearest_name(&self) -> Option<String> {
        let is_inside = |at| Some(at) <= self.caller_index();
        let mut named = self.past_the_lock().filter(|(_, frame)| frame.has_name());
        let (at, frame) = named.find(|&(at, frame)| is_inside(at) || !frame.is_system())?;
        Some(format!("{} {}", if is_inside(at) { "in" } else { "under" }, frame.function))
    }

    /// `post_entry (ledger.c:42)`, or `server+0x13f2 under run_query`.
    pub fn place_of(&self, index: usize) -> String {
        let Some((frame, outer)) = self.frames().get(index..).and_then(<[Frame]>::split_first) else {
            return Self::UNKNOWN_CALLER.to_owned();
        };
        let under = outer.iter().find(|outer| !frame.has_name() && outer.has_name() && !outer.is_system());
        match (frame.source_line(), under) {
            (Some(line), _) => format!("{} ({line})", frame.function),
            (None, Some(under)) => format!("{} under {}", frame.function, under.function),
            (None, None) => frame.function.to_string(),
        }
    }

    pub fn caller_place(&self) -> String {
        self.place_of(self.caller_index().unwrap_or(usize::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FileAddress;
    use std::sync::Arc;

    /// Each call is `file:function`, or a bare file for one without a symbol.
    fn stack(calls: &str, taker: usize, caller: usize) -> Stack {
        let frame = |call: &str| {
            let (file, function) = call.split_once(':').unzip();
            let file = file.unwrap_or(call);
            let module = Arc::new(Module { path: format!("/usr/lib/{file}").into(), build_id: None });
            let function = function.map_or(format!("{file}+0x40"), str::to_owned);
            Frame { address: Some(FileAddress { module, offset: 64 }), ..Frame::named(&function) }
        };
        Stack::new(calls.split(' ').map(frame).collect(), Some(caller)).taken_at(Some(taker))
    }

    #[test]
    fn a_librarys_lock_is_in_the_function_that_was_called() {
        let stack = stack("libc.so.6:lock_wait libc.so.6 libc.so.6:localtime_r app:stamp", 1, 3);
        assert_eq!(stack.nearest_name().unwrap(), "in localtime_r");
        assert_eq!(stack.library_entry(), Some("localtime_r"));
        assert_eq!(&*stack.taking_module().unwrap().path, "/usr/lib/libc.so.6");
    }

    #[test]
    fn a_nameless_caller_is_under_the_nearest_name_but_for_the_start_of_a_thread() {
        let query = stack("libc.so.6:lock db db db:update libc.so.6:start_thread", 1, 1);
        assert_eq!(query.nearest_name().unwrap(), "under update");
        assert_eq!((query.caller_place().as_str(), query.library_entry()), ("db+0x40 under update", None));
        let bare = stack("libc.so.6:lock db libc.so.6:start_thread", 1, 1);
        assert_eq!((bare.nearest_name(), bare.caller_place().as_str()), (None, "db+0x40"));
    }
}
