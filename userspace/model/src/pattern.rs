//! The patterns with which users pick locks and functions.

/// Whether `pattern` covers all of `text`. Only `*` is special, since names are full of brackets.
pub fn matches(pattern: &str, text: &str) -> bool {
    // Most of a long list of patterns end here.
    if !pattern.starts_with('*') && pattern.bytes().next() != text.bytes().next() {
        return false;
    }
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let between = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    between.is_some_and(|text| {
        middle.split('*').try_fold(text, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn only_the_star_is_special() {
        for (pattern, text) in [
            ("*", ""),
            ("a[].b", "a[].b"),
            ("a*", "ab"),
            ("*b*d*", "abcde"),
            ("a**b", "ab"),
            ("*a*b*", "xaybz"),
        ] {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("a", "ab"), ("a*a", "a"), ("*d*b*", "abcde"), ("a?", "ab"), ("ab*b", "ab")] {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }
}
