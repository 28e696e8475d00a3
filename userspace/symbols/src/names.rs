//! Symbol names as people write them.

/// What compilers append to a copy or a part of a function.
const SUFFIXES: [&str; 10] =
    ["cold", "constprop", "isra", "llvm", "localalias", "lto_priv", "part", "specialized", "__uniq", "abi0"];

/// Demangled, without parameters, hash, symbol version or compiler suffix.
pub fn readable(raw: &str) -> String {
    let name = without_suffix(raw);
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let cpp = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    cpp.and_then(|symbol| symbol.demangle_with_options(&options).ok()).unwrap_or_else(|| name.to_owned())
}

pub fn without_suffix(raw: &str) -> &str {
    let name = raw.split('@').next().filter(|name| !name.is_empty()).unwrap_or(raw);
    let is_suffix = |rest: &str| {
        let word = rest.split('.').next().unwrap_or_default();
        SUFFIXES.contains(&word) || (!word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit()))
    };
    // Rust's older mangling writes `::` inside generic arguments as two dots.
    let mut dots =
        name.match_indices('.').map(|(at, _)| at).filter(|&at| at > 0 && !name[..at].ends_with('.'));
    dots.find(|&at| is_suffix(&name[at + 1..])).map_or(name, |at| &name[..at])
}

/// The path of a function without generic arguments, closures or leading underscores, which is what
/// patterns match: `<a::B<T> as c::D>::lock::{{closure}}` gives `a::B::lock`.
pub fn plain(function: &str) -> String {
    let mut path = String::with_capacity(function.len());
    let (mut depth, mut in_trait) = (0usize, false);
    let qualified = function.starts_with('<');
    let mut in_self_type = qualified;
    let text = &function[usize::from(qualified)..];
    for (at, character) in text.char_indices() {
        match character {
            '<' | '[' => depth += 1,
            '>' if text[..at].ends_with('-') => {}
            '>' | ']' if depth > 0 => depth -= 1,
            '>' if in_self_type => (in_self_type, in_trait) = (false, false),
            ' ' if depth == 0 && in_self_type && text[at..].starts_with(" as ") => in_trait = true,
            _ if depth == 0 && !in_trait => path.push(character),
            _ => {}
        }
    }
    // Abseil's inline namespace differs from release to release.
    let versioned = |part: &str| part.starts_with("lts_2") || part.starts_with("debian");
    let parts = path.split("::").filter(|part| {
        !(part.is_empty() || part.starts_with('{') || matches!(*part, "__1" | "__cxx11") || versioned(part))
    });
    let path = parts.collect::<Vec<_>>().join("::");
    path.trim_start_matches("__GI_").trim_start_matches('_').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_decoration() {
        for (raw, expected) in [
            ("flush.constprop.0.isra.0", "flush"),
            ("flush.cold", "flush"),
            ("lock.3", "lock"),
            ("pthread_cond_wait@@GLIBC_2.3.2", "pthread_cond_wait"),
            ("_ZN4Bank8transferEii.part.0", "Bank::transfer"),
            ("_ZL11ledger_lock", "ledger_lock"),
            ("_ZN4bank8transfer17h0123456789abcdefE.llvm.42", "bank::transfer"),
            ("runtime.futex.abi0", "runtime.futex"),
            ("main.partition", "main.partition"),
            ("i", "i"),
        ] {
            assert_eq!(readable(raw), expected);
        }
    }

    #[test]
    fn plain_paths_drop_generics() {
        for (function, expected) in [
            ("<a::Guard<T> as core::ops::Drop>::drop", "a::Guard::drop"),
            (
                "<std::sys::sync::mutex::futex::Mutex>::lock_contended",
                "std::sys::sync::mutex::futex::Mutex::lock_contended",
            ),
            ("a::Mutex<fn() -> u8>::lock::{{closure}}", "a::Mutex::lock"),
            ("std::__1::lock_guard<std::mutex>::~lock_guard", "std::lock_guard::~lock_guard"),
            ("absl::lts_20240116::Mutex::Lock", "absl::Mutex::Lock"),
            ("__GI___lll_lock_wait", "lll_lock_wait"),
        ] {
            assert_eq!(plain(function), expected);
        }
    }
}
