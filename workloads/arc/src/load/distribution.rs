//! Picks random blocks. Every method takes constant memory, so a file of any size starts at once.

use crate::job::Distribution;
use rand::RngExt;
use rand::rngs::SmallRng;

pub enum Picker {
    Shuffle(Shuffle),
    Uniform,
    Zipf(Zipf),
    Pareto {
        exponent: f64,
    },
    Normal {
        deviation: f64,
    },
    /// The running percentage of accesses at the end of each zone, and the zone's blocks.
    Zones(Vec<(u64, std::ops::Range<u64>)>),
}

pub struct Blocks {
    count: u64,
    /// The most popular block.
    peak: u64,
    picker: Picker,
}

impl Blocks {
    /// `count` blocks, `stride` bytes apart.
    pub fn new(distribution: &Distribution, random_map: bool, count: u64, stride: u64) -> Self {
        let (picker, centre) = match *distribution {
            Distribution::Uniform if random_map => (Picker::Shuffle(Shuffle::new(count)), None),
            Distribution::Uniform => (Picker::Uniform, None),
            Distribution::Zipf { theta, centre } => (Picker::Zipf(Zipf::new(count, theta)), centre),
            Distribution::Pareto { h, centre } => {
                (Picker::Pareto { exponent: h.ln() / (1.0 - h).ln() }, centre)
            }
            Distribution::Normal { deviation_percent, centre } => {
                // fio's narrowest bell is the mean of twelve uniform draws.
                let share = if deviation_percent == 0.0 { 1.0 / 12.0 } else { deviation_percent / 100.0 };
                (Picker::Normal { deviation: share * count as f64 }, centre.or(Some(0.5)))
            }
            Distribution::Zoned(ref zones) => {
                (Self::zones(zones, count, |percent| count * percent / 100), None)
            }
            Distribution::ZonedAbsolute(ref zones) => {
                (Self::zones(zones, count, |bytes| bytes / stride), None)
            }
        };
        Self { count, peak: (centre.unwrap_or(0.0) * (count - 1) as f64) as u64, picker }
    }

    fn zones(zones: &[(u64, u64)], count: u64, block_at: impl Fn(u64) -> u64) -> Picker {
        let (mut accesses, mut extent) = (0, 0);
        let zones = zones.iter().map(|(access, size)| {
            let start = block_at(extent).min(count - 1);
            accesses += access;
            extent += size;
            (accesses, start..block_at(extent).clamp(start + 1, count))
        });
        Picker::Zones(zones.collect())
    }

    #[inline]
    pub fn pick(&mut self, rng: &mut SmallRng) -> u64 {
        let from_peak = match &mut self.picker {
            Picker::Shuffle(shuffle) => return shuffle.next(self.count, rng),
            Picker::Uniform => return rng.random_range(0..self.count),
            Picker::Zones(zones) => {
                let draw = rng.random_range(0..100);
                let zone = zones.partition_point(|(accesses, _)| *accesses <= draw);
                return rng.random_range(zones[zone].1.clone());
            }
            Picker::Zipf(zipf) => zipf.rank(rng) as i64 - 1,
            Picker::Pareto { exponent } => (self.count as f64 * rng.random::<f64>().powf(*exponent)) as i64,
            Picker::Normal { deviation } => {
                let radius = (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt();
                (*deviation * radius * (std::f64::consts::TAU * rng.random::<f64>()).cos()).round() as i64
            }
        };
        (self.peak as i64 + from_peak).rem_euclid(self.count as i64) as u64
    }
}

/// Each block once, then each once more in another order: a counter sent through a keyed bijection.
pub struct Shuffle {
    mask: u64,
    shift: u32,
    counter: u64,
    key: u64,
}

impl Shuffle {
    fn new(count: u64) -> Self {
        let span = count.next_power_of_two();
        Self { mask: span - 1, shift: span.ilog2() / 2 + 1, counter: 0, key: 0 }
    }

    #[inline]
    fn next(&mut self, count: u64, rng: &mut SmallRng) -> u64 {
        loop {
            if self.counter == 0 {
                self.key = rng.random();
            }
            let round = |block: u64, key: u64| {
                let block = block.wrapping_add(key).wrapping_mul(0x9e37_79b9_7f4a_7c15) & self.mask;
                block ^ (block >> self.shift)
            };
            let block = round(round(round(self.counter, self.key), self.key >> 21), self.key >> 42);
            self.counter = (self.counter + 1) & self.mask;
            if block < count {
                return block;
            }
        }
    }
}

/// Rank k has weight k^-theta. This is Hörmann and Derflinger's rejection-inversion, which is exact.
pub struct Zipf {
    count: f64,
    theta: f64,
    area: std::ops::Range<f64>,
}

impl Zipf {
    fn new(count: u64, theta: f64) -> Self {
        let mut zipf = Self { count: count as f64, theta, area: 0.0..0.0 };
        zipf.area = zipf.integral(1.5) - 1.0..zipf.integral(zipf.count + 0.5);
        zipf
    }

    fn integral(&self, x: f64) -> f64 {
        ((1.0 - self.theta) * x.ln()).exp_m1() / (1.0 - self.theta)
    }

    fn rank(&self, rng: &mut SmallRng) -> u64 {
        loop {
            let area = self.area.start + rng.random::<f64>() * (self.area.end - self.area.start);
            let x = ((area * (1.0 - self.theta)).ln_1p() / (1.0 - self.theta)).exp();
            let rank = x.round().clamp(1.0, self.count);
            if area >= self.integral(rank + 0.5) - rank.powf(-self.theta) {
                return rank as u64;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::SeedableRng;

    const DRAWS: usize = 100_000;

    fn shares(distribution: Distribution, count: u64) -> Vec<f64> {
        let (mut blocks, mut rng) =
            (Blocks::new(&distribution, false, count, 4096), SmallRng::seed_from_u64(1));
        let mut shares = vec![0.0; count as usize];
        for _ in 0..DRAWS {
            shares[blocks.pick(&mut rng) as usize] += 1.0 / DRAWS as f64;
        }
        shares
    }

    #[track_caller]
    fn assert_share(blocks: &[f64], expected: f64) {
        let share: f64 = blocks.iter().sum();
        assert!((share - expected).abs() < 0.01, "{share} is not {expected}");
    }

    #[test]
    fn the_random_map_visits_each_block_once_a_pass() {
        let mut rng = SmallRng::seed_from_u64(1);
        for count in [1, 2, 3, 64, 1000, 4097] {
            let mut blocks = Blocks::new(&Distribution::Uniform, true, count, 4096);
            let passes = [(); 2].map(|()| (0..count).map(|_| blocks.pick(&mut rng)).collect::<Vec<_>>());
            assert!(count < 64 || passes[0] != passes[1]);
            for mut pass in passes {
                pass.sort_unstable();
                assert!(pass.into_iter().eq(0..count));
            }
        }
    }

    #[test]
    fn zipf_follows_its_law() {
        for theta in [0.5, 0.9, 1.2, 100.0] {
            let shares = shares(Distribution::Zipf { theta, centre: None }, 100);
            let weight = |ranks: u32| (1..=ranks).map(|rank| f64::from(rank).powf(-theta)).sum::<f64>();
            assert_share(&shares[..1], weight(1) / weight(100));
            assert_share(&shares[..10], weight(10) / weight(100));
        }
    }

    #[test]
    fn pareto_sends_four_fifths_to_one_fifth() {
        assert_share(&shares(Distribution::Pareto { h: 0.2, centre: None }, 1000)[..200], 0.8);
    }

    #[test]
    fn normal_has_its_deviation_around_its_centre() {
        let normal = Distribution::Normal { deviation_percent: 5.0, centre: Some(0.25) };
        assert_share(&shares(normal, 1001)[200..300], 0.683);
    }

    #[test]
    fn zones_get_their_shares() {
        assert_share(&shares(Distribution::Zoned(vec![(60, 10), (40, 90)]), 100)[..10], 0.6);
        let absolute = shares(Distribution::ZonedAbsolute(vec![(70, 8192), (0, 4096), (30, 4096)]), 100);
        assert_share(&absolute[..2], 0.7);
        assert_share(&absolute[3..4], 0.3);
    }
}
