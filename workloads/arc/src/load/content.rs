//! What a block holds. The first word is the stamp of the write that made it, and every other word follows
//! from that and the block's identity, so the backing store need keep only stamps.

use crate::BlockId;

const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline]
fn base(id: BlockId, stamp: u64) -> u64 {
    let mixed = (id.pool.wrapping_mul(STEP) ^ id.address).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (mixed.rotate_left(31) ^ stamp).wrapping_mul(0x94d0_49bb_1331_11eb)
}

pub fn fill(block: &mut [u8], id: BlockId, stamp: u64) {
    let mut word = base(id, stamp);
    for bytes in block.as_chunks_mut::<8>().0 {
        *bytes = word.to_ne_bytes();
        word = word.wrapping_add(STEP);
    }
    block[..8].copy_from_slice(&stamp.to_ne_bytes());
}

/// Gives the block's stamp, unless it is damaged or another block.
///
/// Checking every word would cost more than the read, and hide the lock. So a read checks both ends and a word
/// that moves with `turn`, and one turn in 1024 checks them all.
#[inline]
pub fn verify(block: &[u8], id: BlockId, turn: u64) -> Option<u64> {
    let words = block.as_chunks::<8>().0;
    let stamp = u64::from_ne_bytes(words[0]);
    let base = base(id, stamp);
    let sound = |at: usize| u64::from_ne_bytes(words[at]) == base.wrapping_add(STEP.wrapping_mul(at as u64));
    let moving = 1 + (((turn.wrapping_mul(STEP) >> 32) * (words.len() as u64 - 1)) >> 32) as usize;
    let sampled = sound(1) && sound(moving) && sound(words.len() - 1);
    (sampled && (!turn.is_multiple_of(1024) || (1..words.len()).all(sound))).then_some(stamp)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_damaged_byte_and_any_other_block_is_found() {
        let (id, mut block) = (BlockId::new(1, 2), [0; 512]);
        fill(&mut block, id, 7);
        assert!((0..2048).all(|turn| verify(&block, id, turn) == Some(7)));
        for other in [BlockId::new(1, 3), BlockId::new(2, 2), BlockId::new(2, 1)] {
            assert_eq!(verify(&block, other, 1), None);
        }
        for at in 0..block.len() {
            block[at] ^= 1;
            assert_eq!(verify(&block, id, 0), None);
            assert!((1..256).any(|turn| verify(&block, id, turn).is_none()), "byte {at}");
            block[at] ^= 1;
        }
    }
}
