//! Tells the programs which futex words belong to one lock, so that blame is summed for the lock.

use super::watch::Wait;
use lockscope_model::{Alias, BlindSpot, LockKind, Role, Snapshot};
use lockscope_probe::{Ledger, Probes, is_used_once};
use lockscope_symbols::{LockUse, Symbolizer};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

const REMEMBERED_SITES: usize = 65536;

#[derive(Default)]
pub(super) struct Ledgers {
    decided: FxHashSet<(u64, u32)>,
    /// Naming a lock ahead of its snapshot can merge classes, which that snapshot must tell.
    aliases: Vec<Alias>,
    blind_spots: BTreeSet<BlindSpot>,
}

impl Ledgers {
    pub fn notice_wait(
        &mut self,
        stack: u64,
        wait: &Wait<'_>,
        symbols: &mut Symbolizer,
        probes: &Probes<'_>,
    ) {
        if self.decided.len() >= REMEMBERED_SITES {
            self.decided.clear();
        }
        if is_used_once(stack) || !self.decided.insert((stack, wait.futex.value)) {
            return;
        }
        let class = wait.trace.classify(wait.futex, symbols);
        let ledger = match class.lock_address {
            _ if class.role != Role::Contention => return,
            Some(lock) if class.kind == LockKind::Rwlock => {
                Ledger::BeforeWord(wait.futex.word.wrapping_sub(lock))
            }
            Some(_) => return,
            None => {
                let addresses = &wait.trace.addresses;
                let mut named = symbols.name_locks(&[LockUse {
                    space: wait.trace.layout,
                    process: wait.space,
                    wait: class,
                    addresses,
                    count: 1,
                    span: wait.amount.span,
                }]);
                self.aliases.append(&mut named.aliases);
                let Some(lock) = named.locks.pop() else { return };
                let is_array = lock.members.is_some_and(|members| members > 1);
                if is_array || lock.identity.address.is_none() {
                    self.blind_spots
                        .insert(BlindSpot::ApproximateBlame { lock: lock.identity.name.to_string() });
                }
                // One ledger for many shards would blame whoever releases most often.
                if is_array {
                    return;
                }
                Ledger::Named(lock.identity.id.0)
            }
        };
        probes.choose_ledger(stack, wait.futex.value, ledger);
    }

    pub fn add_to(&mut self, snapshot: &mut Snapshot) {
        snapshot.aliases.splice(0..0, self.aliases.drain(..));
        snapshot.blind_spots.extend(self.blind_spots.iter().cloned());
    }
}
