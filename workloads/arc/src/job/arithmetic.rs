//! Whole-number arithmetic in values, which fio hands to a shell and `bc`.

const DEEPEST: usize = 32;

type Operator = fn(i128, i128) -> Option<i128>;

/// Evaluates `+ - * / % ^` and parentheses. `number` reads one operand.
pub fn evaluate(text: &str, number: &dyn Fn(&str) -> Result<u64, String>) -> Result<u64, String> {
    let mut parser = Parser { rest: text, number };
    let value = parser.expression(0, 0)?;
    if !parser.rest.trim().is_empty() {
        return Err(format!("the arithmetic has a stray {:?}", parser.rest.trim()));
    }
    u64::try_from(value).map_err(|_| format!("the result, {value}, is out of range"))
}

struct Parser<'a> {
    rest: &'a str,
    number: &'a dyn Fn(&str) -> Result<u64, String>,
}

impl Parser<'_> {
    /// Reads operators that bind at least as tightly as `weakest`.
    fn expression(&mut self, weakest: u8, depth: usize) -> Result<i128, String> {
        if depth > DEEPEST {
            return Err("the arithmetic is nested too deeply".to_owned());
        }
        let mut left = self.operand(depth)?;
        loop {
            self.rest = self.rest.trim_start();
            let (strength, right_strength, apply): (u8, u8, Operator) = match self.rest.chars().next() {
                Some('+') => (1, 2, i128::checked_add),
                Some('-') => (1, 2, i128::checked_sub),
                Some('*') => (2, 3, i128::checked_mul),
                Some('/') => (2, 3, i128::checked_div),
                Some('%') => (2, 3, i128::checked_rem),
                Some('^') => (3, 3, |base, power| base.checked_pow(power.try_into().ok()?)),
                _ => return Ok(left),
            };
            if strength < weakest {
                return Ok(left);
            }
            self.rest = &self.rest[1..];
            let right = self.expression(right_strength, depth + 1)?;
            left = apply(left, right).ok_or("the arithmetic overflows or divides by zero")?;
        }
    }

    fn operand(&mut self, depth: usize) -> Result<i128, String> {
        self.rest = self.rest.trim_start();
        if let Some(inner) = self.rest.strip_prefix('(') {
            self.rest = inner;
            let value = self.expression(0, depth + 1)?;
            self.rest = self.rest.strip_prefix(')').ok_or("the arithmetic lacks a )")?;
            return Ok(value);
        }
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '.').unwrap_or(self.rest.len());
        let (operand, rest) = self.rest.split_at(end);
        if operand.is_empty() {
            return Err("the arithmetic lacks a number".to_owned());
        }
        self.rest = rest;
        (self.number)(operand).map(i128::from)
    }
}
