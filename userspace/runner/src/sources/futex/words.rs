//! Which lock a futex word belongs to. Memory that is reused belongs to several, one after another.

use crate::claims::Named;
use lockscope_model::{Span, Stack, Text};
use rustc_hash::FxHashMap;

/// The waits of one row.
struct Tenant {
    to: Named,
    span: Span,
    caller: Option<Text>,
}

/// By space and word.
#[derive(Default)]
pub(super) struct Words(FxHashMap<(u64, u64), Vec<Tenant>>);

pub(super) enum Owner<'a> {
    Lock(&'a Named),
    /// No wait has named the word.
    Unnamed,
    Ambiguous,
}

/// The first of them, unless another lock of its kind is among them. One of another kind is that same lock,
/// seen from a stack that tells less.
fn sole<'a>(mut tenants: impl Iterator<Item = &'a Tenant>) -> Owner<'a> {
    let Some(first) = tenants.next() else { return Owner::Unnamed };
    let lock = &first.to.identity;
    let is_rival = |other: &Tenant| other.to.identity.id != lock.id && other.to.identity.kind == lock.kind;
    if tenants.any(is_rival) { Owner::Ambiguous } else { Owner::Lock(&first.to) }
}

impl Words {
    /// The heaviest row must come first.
    pub fn add(&mut self, word: (u64, u64), to: Named, span: Span, stack: &Stack) {
        let caller = stack.caller().map(|frame| frame.function.clone());
        self.0.entry(word).or_default().push(Tenant { to, span, caller });
    }

    pub fn is_named(&self, word: (u64, u64)) -> bool {
        self.0.contains_key(&word)
    }

    /// Of several, the one that was waited for in this span, or else the one that this stack's function takes.
    pub fn owner(&self, word: (u64, u64), span: Span, stack: &Stack) -> Owner<'_> {
        let tenants = || self.0.get(&word).into_iter().flatten();
        let caller = stack.caller().map(|frame| &frame.function);
        let mut owner = sole(tenants());
        if let Owner::Ambiguous = owner {
            let by_time = sole(tenants().filter(|tenant| tenant.span.overlaps(span)));
            let by_caller =
                sole(tenants().filter(|tenant| caller.is_some() && tenant.caller.as_ref() == caller));
            owner = [by_time, by_caller]
                .into_iter()
                .find(|found| matches!(found, Owner::Lock(_)))
                .unwrap_or(owner);
        }
        owner
    }
}
