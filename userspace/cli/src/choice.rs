//! Flags that take one of a few names.

use clap::builder::{PossibleValuesParser, TypedValueParser};

/// Lets `--help` list the values of an enum of another crate.
pub fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let find = move |text: String| all.iter().copied().find(|&value| name(value).eq_ignore_ascii_case(&text));
    PossibleValuesParser::new(all.iter().copied().map(name))
        .map(move |text| find(text).expect("a possible value"))
}
