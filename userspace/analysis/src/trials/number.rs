//! Numbers as programs print them and people type them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// No unit at all.
    Bare,
    /// A multiple such as `k`, or a rate of anything but bytes.
    Amount,
    Bytes,
    Time,
    Share,
}

/// Times become seconds, sizes bytes.
const UNITS: &[(&[&str], f64, Dimension)] = &[
    (&[""], 1.0, Dimension::Bare),
    (&["%"], 1.0, Dimension::Share),
    (&["ns", "nsec"], 1e-9, Dimension::Time),
    (&["us", "µs", "μs", "usec"], 1e-6, Dimension::Time),
    (&["ms", "msec"], 1e-3, Dimension::Time),
    (&["s", "sec"], 1.0, Dimension::Time),
    (&["min"], 60.0, Dimension::Time),
    (&["k", "K"], 1e3, Dimension::Amount),
    (&["M"], 1e6, Dimension::Amount),
    (&["G"], 1e9, Dimension::Amount),
    (&["T"], 1e12, Dimension::Amount),
    (&["Ki"], 1024.0, Dimension::Amount),
    (&["Mi"], 1_048_576.0, Dimension::Amount),
    (&["Gi"], 1_073_741_824.0, Dimension::Amount),
];

const GROUP_MARKS: [char; 8] = [',', '_', '\'', '’', ' ', '\u{a0}', '\u{202f}', '\u{2009}'];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantity {
    pub value: f64,
    pub dimension: Dimension,
}

impl Quantity {
    /// Reads `1234.5`, `1,234.5`, `1.2e3`, `12.3k`, `900us` or `1.5 MiB/s`. A comma only groups thousands.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (digits, unit) = text.split_at(text.rfind(|c: char| c.is_ascii_digit())? + 1);
        let one = Self::of_unit(unit.strip_prefix('.').unwrap_or(unit))?;
        let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
        let groups: Vec<&str> = whole.split(GROUP_MARKS).collect();
        let first = groups[0].trim_start_matches(['+', '-']);
        let leads_groups = first.len() <= 3 && first.starts_with(|c| matches!(c, '1'..='9'));
        if groups.len() > 1 && !(leads_groups && groups[1..].iter().all(|group| group.len() == 3)) {
            return None;
        }
        let value = (groups.concat() + fraction).parse::<f64>().ok()? * one.value;
        value.is_finite().then_some(Self { value, ..one })
    }

    fn of_unit(unit: &str) -> Option<Self> {
        let counted = ["/s", "/sec"].iter().find_map(|rate| unit.strip_suffix(rate)).unwrap_or(unit).trim();
        let name = ["ops", "IOPS", "req", "B"].iter().find_map(|noun| counted.strip_suffix(noun));
        let name = name.unwrap_or(counted).trim();
        let &(_, value, own) = UNITS.iter().find(|(names, ..)| names.contains(&name))?;
        let dimension = match own {
            _ if name == unit.trim() => own,
            Dimension::Bare | Dimension::Amount if counted.ends_with('B') => Dimension::Bytes,
            _ if counted.ends_with('B') => return None,
            _ => Dimension::Amount,
        };
        Some(Self { value, dimension })
    }
}

pub fn parse_number(text: &str) -> Option<f64> {
    Quantity::parse(text).map(|quantity| quantity.value)
}

/// What a unit multiplies its number by.
pub fn unit_scale(unit: &str) -> Option<f64> {
    Quantity::of_unit(unit).map(|one| one.value)
}

/// Reads `10%` or `0.1`. A bare number of 1 or more could mean either, so it is refused.
pub fn parse_share(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let share = match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse::<f64>().ok().map(|percent| percent / 100.0),
        None => text.parse().ok().filter(|share| *share < 1.0),
    };
    share
        .filter(|share| share.is_finite() && *share >= 0.0)
        .ok_or_else(|| "write it like 10% or 0.1".to_owned())
}

/// A ratio in a sentence: `rose 25%`, `rose 12.0-fold` or `fell 40%`.
pub(super) fn movement(ratio: f64) -> String {
    match ratio {
        3.0.. => format!("rose {ratio:.1}-fold"),
        1.0.. => format!("rose {}", percent(ratio - 1.0)),
        _ => format!("fell {}", percent(1.0 - ratio)),
    }
}

pub(super) fn percent(share: f64) -> String {
    let text = format!("{:.1}", share * 100.0);
    format!("{}%", text.strip_suffix(".0").unwrap_or(&text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn numbers_read_as_programs_print_them() {
        let cases = [
            ("1,234.5", 1234.5),
            (" 12 345 ", 12345.0),
            ("12.5k", 12500.0),
            ("1.5e3", 1500.0),
            ("42.", 42.0),
            ("250ms", 0.25),
            ("2 MiB/s", 2_097_152.0),
            ("3 kB /s", 3000.0),
            ("5.5 M ops/s", 5.5e6),
            ("97.5%", 97.5),
        ];
        for (text, value) in cases {
            assert_eq!(parse_number(text), Some(value), "{text}");
        }
        for unclear in ["", "nan", "inf", "1,5", "0,125", "1234,567", "1.2.3", "3m", "1e999", "12 34"] {
            assert_eq!(parse_number(unclear), None, "{unclear}");
        }
    }

    #[test]
    fn a_share_is_never_guessed() {
        assert_eq!([parse_share("10 %"), parse_share("0.1")], [Ok(0.1), Ok(0.1)]);
        assert!(["10", "1", "-5%", "nan%", ""].iter().all(|text| parse_share(text).is_err()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_rust_prints_reads_back(value in 0.0..1e15f64) {
            prop_assert_eq!(parse_number(&value.to_string()), Some(value));
            prop_assert_eq!(parse_number(&format!("{value:e}")), Some(value));
        }

        #[test]
        fn no_text_panics(text in "[0-9.,µé eEk%/s-]{0,9}") {
            prop_assert!(parse_number(&text).is_none_or(f64::is_finite));
        }
    }
}
