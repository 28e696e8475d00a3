//! Tells the programs which futex words belong to one lock, so that blame is summed for the lock.

use super::calls::classify;
use crate::capture::{Capture, Trace};
use lockscope_model::{Alias, BlindSpot, LockKind, Role, Snapshot};
use lockscope_probe::libbpf::{MapCore, MapFlags};
use lockscope_probe::{Key, Plain, Row, abi, is_used_once};
use lockscope_symbols::LockUse;
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

const REMEMBERED_SITES: usize = 65536;

#[derive(Default)]
pub(super) struct Ledgers {
    decided: FxHashSet<(u64, u64)>,
    /// Naming a lock ahead of its snapshot can merge classes, which that snapshot must tell.
    aliases: Vec<Alias>,
    blind_spots: BTreeSet<BlindSpot>,
}

impl Ledgers {
    pub fn notice_wait(&mut self, wait: &Row, trace: &Trace, capture: &mut Capture<'_>) {
        let Key { space, stack, measure } = wait.key;
        if self.decided.len() >= REMEMBERED_SITES {
            self.decided.clear();
        }
        if is_used_once(stack) || !self.decided.insert((stack, measure.detail)) {
            return;
        }
        let class = classify(measure, trace, &mut capture.symbols);
        let choice = match class.lock_address {
            _ if class.role != Role::Contention => return,
            Some(lock) if class.kind == LockKind::Rwlock => {
                abi::ledger_choice { lock: 0, offset: measure.lock.wrapping_sub(lock), is_granted: 0 }
            }
            Some(_) => return,
            None => {
                let mut named = capture.symbols.name_locks(&[LockUse {
                    space: trace.layout,
                    process: space,
                    wait: class,
                    addresses: &trace.addresses,
                    count: 1,
                    span: wait.span,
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
                let is_granted = (class.kind == LockKind::Transaction).into();
                abi::ledger_choice { lock: lock.identity.id.0, offset: 0, is_granted }
            }
        };
        let site = abi::wait_site { stack, value: measure.detail };
        let _ =
            capture.probes.skeleton.maps.ledger_choices.update(site.bytes(), choice.bytes(), MapFlags::ANY);
        capture.probes.globals().futex_control.chooses_ledgers = 1;
    }

    pub fn add_to(&mut self, snapshot: &mut Snapshot) {
        snapshot.aliases.append(&mut self.aliases);
        snapshot.blind_spots.extend(self.blind_spots.iter().cloned());
    }
}
