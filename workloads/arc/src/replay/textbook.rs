//! LRU, and ARC as Megiddo and Modha give it (FAST 2003).

use super::Policy;
use super::lists::Lists;
use anyhow::Result;

pub struct Lru {
    capacity: u64,
    lists: Lists<1>,
}

impl Lru {
    pub fn new(capacity: u64) -> Self {
        Self { capacity, lists: Lists::new() }
    }
}

impl Policy for Lru {
    fn request(&mut self, page: u64) -> Result<bool> {
        if let Some((slot, _)) = self.lists.find(page) {
            self.lists.make_newest(slot, 0);
            return Ok(true);
        }
        if self.lists.lengths() == [self.capacity] {
            self.lists.forget_oldest(0);
        }
        self.lists.insert(page, 0);
        Ok(false)
    }
}

/// Pages seen once, pages seen again, and the ghosts of each.
const T1: usize = 0;
const T2: usize = 1;
const B1: usize = 2;
const B2: usize = 3;

pub struct TextbookArc {
    capacity: u64,
    /// The paper's p: how long T1 should be. Rounding it would change the hits.
    target: f64,
    lists: Lists<4>,
}

impl TextbookArc {
    pub fn new(capacity: u64) -> Self {
        Self { capacity, target: 0.0, lists: Lists::new() }
    }

    /// Turns one resident page into a ghost.
    fn replace(&mut self, t1_loses_ties: bool) {
        let t1 = self.lists.lengths()[T1] as f64;
        let from_t1 = t1 > 0.0 && (t1 > self.target || (t1_loses_ties && t1 == self.target));
        let (resident, ghost) = if from_t1 { (T1, B1) } else { (T2, B2) };
        self.lists.make_newest(self.lists.oldest(resident), ghost);
    }

    fn make_room_for_new_page(&mut self) {
        let [t1, t2, b1, b2] = self.lists.lengths();
        let total = t1 + t2 + b1 + b2;
        if t1 == self.capacity {
            self.lists.forget_oldest(T1);
        } else if t1 + b1 == self.capacity {
            self.lists.forget_oldest(B1);
            self.replace(false);
        } else if total >= self.capacity {
            if total == 2 * self.capacity {
                self.lists.forget_oldest(B2);
            }
            self.replace(false);
        }
    }
}

impl Policy for TextbookArc {
    fn request(&mut self, page: u64) -> Result<bool> {
        let Some((slot, list)) = self.lists.find(page) else {
            self.make_room_for_new_page();
            self.lists.insert(page, T1);
            return Ok(false);
        };
        let hit = matches!(list, T1 | T2);
        if !hit {
            let [.., b1, b2] = self.lists.lengths().map(|length| length as f64);
            let step = if list == B1 { (b2 / b1).max(1.0) } else { -(b1 / b2).max(1.0) };
            self.target = (self.target + step).clamp(0.0, self.capacity as f64);
            self.replace(list == B2);
        }
        self.lists.make_newest(slot, T2);
        Ok(hit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    fn hit_numbers(policy: &mut dyn Policy, pages: &str) -> Vec<usize> {
        let hits = pages.bytes().zip(1..).filter(|(page, _)| policy.request((*page).into()).unwrap());
        hits.map(|(_, number)| number).collect()
    }

    /// Integer division would give 9 hits, and no tie rule 11.
    #[test]
    fn arc_follows_a_worked_example() {
        let mut arc = TextbookArc::new(5);
        let hits = hit_numbers(&mut arc, "JBGHIEECKHAKAACDFDJABELJABCHGEALLG");
        assert_eq!(hits, [7, 10, 12, 13, 14, 15, 20, 25, 33, 34]);
        assert_eq!(arc.target, 3.5);
        let letters = |list| arc.lists.pages(list).map(|page| page as u8 as char).collect::<String>();
        assert_eq!([T1, T2, B1, B2].map(letters), ["", "HEALG", "F", "DJBC"]);
    }

    #[test]
    fn lru_drops_the_page_unused_for_longest() {
        assert_eq!(hit_numbers(&mut Lru::new(2), "ABACABB"), [3, 5, 7]);
    }

    #[test]
    fn arc_keeps_its_bounds_at_small_sizes() {
        let mut rng = rand::rngs::SmallRng::seed_from_u64(1);
        for capacity in 1..=8 {
            let mut arc = TextbookArc::new(capacity);
            for _ in 0..20_000 {
                arc.request(rng.random_range(0..3 * capacity)).unwrap();
                let [t1, t2, b1, b2] = arc.lists.lengths();
                assert!(t1 + t2 <= capacity && t1 + b1 <= capacity && t1 + t2 + b1 + b2 <= 2 * capacity);
            }
        }
    }
}
