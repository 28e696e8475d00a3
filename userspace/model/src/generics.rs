//! Shortens the names of C++ templates and Rust generics.

use std::borrow::Cow;

/// Arguments up to this long, such as `<int>`, tell instances apart and cost little room.
const LONGEST_KEPT: usize = 24;

/// The length of the list in angle brackets that `text` starts with.
fn list_length(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    text.char_indices().find_map(|(at, character)| {
        match character {
            '<' => depth += 1,
            '>' if !text[..at].ends_with('-') => depth -= 1,
            _ => {}
        }
        (depth == 0).then_some(at + 1)
    })
}

/// With `Cache<…>` for each long list of arguments, in a name or in a sentence.
pub fn shortened(text: &str) -> Cow<'_, str> {
    let (mut short, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices('<') {
        let before = &text[..at];
        let follows_name = before.ends_with(|it: char| it.is_alphanumeric() || matches!(it, '_' | ':'));
        if at < copied || !follows_name || before.ends_with("operator") {
            continue;
        }
        match list_length(&text[at..]) {
            Some(length) if length > LONGEST_KEPT + 2 => {
                short.extend([&text[copied..at], "<…>"]);
                copied = at + length;
            }
            Some(_) => {}
            None => break,
        }
    }
    if copied == 0 { text.into() } else { (short + &text[copied..]).into() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_long_lists_of_arguments_go() {
        let long = "std::map<std::string, fn() -> Vec<größe>>";
        for (whole, short) in [
            (format!("Cache<{long} >::mutex"), "Cache<…>::mutex"),
            (format!("in f<{long}> < g<int> < h<{long}>."), "in f<…> < g<int> < h<…>."),
            (format!("<app::Guard<{long}> as Drop>::drop"), "<app::Guard<…> as Drop>::drop"),
            (
                "Key::operator< < a_rather_long_name_of_a_caller > b".into(),
                "Key::operator< < a_rather_long_name_of_a_caller > b",
            ),
            ("cut<short, and never closed again at all".into(), "cut<short, and never closed again at all"),
        ] {
            assert_eq!(super::shortened(&whole), short);
        }
    }
}
