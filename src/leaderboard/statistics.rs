//! Totals across tasks, and their stratified bootstrap.
//!
//! Every total is a function of one weight for each trial, and the weights of a cell add up to 1. Equal weights give
//! the estimate and a resample only changes them, so nothing is sorted twice.

use std::ops::Range;

use sha2::{Digest, Sha256};

use super::Estimate;

/// One entrant's trials of one task. There is at least one.
pub struct Sample {
    /// The name that seeds the resampling, so that no other cell affects it.
    pub name: String,
    /// The numbers by which the trials are compared, worst first. More is better, whatever the direction of the task.
    pub merits: Vec<f64>,
    /// The normalised scores in the same order, or none if the task has no anchors.
    pub normalised: Vec<f64>,
}

/// A total's estimate, and its value in each resample.
#[derive(Debug, Clone, Default)]
pub struct Statistic {
    pub value: f64,
    /// The value in each resample, or none if the total has no interval.
    resampled: Vec<f64>,
}

pub struct Totals {
    pub mean: Option<Statistic>,
    pub iqm: Option<Statistic>,
    pub mean_rank: Statistic,
}

/// The samples of every entrant on every task, prepared for resampling.
pub struct Bootstrap {
    entrants: Vec<EntrantTrials>,
    /// The trials of each task in groups of equal merit, best first. Each is an entrant and an index among its trials.
    by_merit: Vec<Vec<Vec<(usize, usize)>>>,
}

/// One entrant's trials of all tasks, in one list.
struct EntrantTrials {
    /// For each task, the indices of its trials and the generator that resamples them.
    cells: Vec<(Range<usize>, Random)>,
    merits: Vec<f64>,
    /// The normalised scores, lowest first, each with its trial's index.
    normalised: Vec<(f64, usize)>,
    anchored_tasks: usize,
    has_repeats: bool,
    has_anchored_repeats: bool,
}

impl Bootstrap {
    /// Takes a list for each entrant, which has a sample for each task.
    pub fn new(samples: &[Vec<Sample>]) -> Self {
        let entrants: Vec<_> = samples.iter().map(|samples| EntrantTrials::new(samples)).collect();
        let by_merit = (0..samples.first().map_or(0, Vec::len)).map(|task| {
            let rows = entrants.iter().enumerate();
            let mut all: Vec<_> =
                rows.flat_map(|(who, row)| row.cells[task].0.clone().map(move |at| (who, at))).collect();
            let merit = |&(who, at): &(usize, usize)| entrants[who].merits[at];
            all.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
            all.chunk_by(|a, b| merit(a) == merit(b)).map(<[_]>::to_vec).collect()
        });
        Self { by_merit: by_merit.collect(), entrants }
    }

    /// Returns the totals of each entrant.
    pub fn totals(&self, resamples: usize) -> Vec<Totals> {
        let mut statistics = vec![<[Statistic; 3]>::default(); self.entrants.len()];
        let all_have_repeats = self.entrants.iter().all(|row| row.has_repeats);
        self.for_each_weighting(resamples, |weights, is_resample| {
            let ranks = (all_have_repeats || !is_resample).then(|| self.mean_ranks(weights));
            for (who, (row, [mean, iqm, mean_rank])) in self.entrants.iter().zip(&mut statistics).enumerate() {
                if let Some(ranks) = &ranks {
                    mean_rank.record(ranks[who], is_resample);
                }
                if row.anchored_tasks > 0 && (row.has_anchored_repeats || !is_resample) {
                    let (all, middle) = row.means(&weights[who]);
                    mean.record(all, is_resample);
                    iqm.record(middle, is_resample);
                }
            }
        });
        let totals = self.entrants.iter().zip(statistics).map(|(row, [mean, iqm, mean_rank])| {
            let (mean, iqm) = (row.anchored_tasks > 0).then_some((mean, iqm)).unzip();
            Totals { mean, iqm, mean_rank }
        });
        totals.collect()
    }

    /// Returns, for each pair, the probability that a trial of the first beats one of the second on the same task.
    pub fn improvements(&self, pairs: &[(usize, usize)], resamples: usize) -> Vec<Statistic> {
        let positions: Vec<_> =
            pairs.iter().map(|(a, b)| self.entrants[*a].positions_among(&self.entrants[*b])).collect();
        let mut statistics = vec![Statistic::default(); pairs.len()];
        let mut below: Vec<_> = self.entrants.iter().map(|row| vec![0.0; row.merits.len() + 1]).collect();
        self.for_each_weighting(resamples, |weights, is_resample| {
            for (sums, weights) in below.iter_mut().zip(weights) {
                let mut sum = 0.0;
                for (slot, weight) in sums[1..].iter_mut().zip(weights) {
                    sum += weight;
                    *slot = sum;
                }
            }
            for ((&(a, b), positions), statistic) in pairs.iter().zip(&positions).zip(&mut statistics) {
                if !is_resample || (self.entrants[a].has_repeats && self.entrants[b].has_repeats) {
                    let sums = &below[b];
                    let beaten = |&[start, low, high]: &[usize; 3]| (sums[low] + sums[high]) / 2.0 - sums[start];
                    let wins: f64 =
                        positions.iter().zip(&weights[a]).map(|(indices, weight)| weight * beaten(indices)).sum();
                    statistic.record(wins / self.by_merit.len() as f64, is_resample);
                }
            }
        });
        statistics
    }

    /// Calls `visit` with equal weights, and then with the weights of each resample. A resample makes k - 1 draws from
    /// the k trials of every cell.
    fn for_each_weighting(&self, resamples: usize, mut visit: impl FnMut(&[Vec<f64>], bool)) {
        let equal = |(indices, _): &(Range<usize>, Random)| vec![1.0 / indices.len() as f64; indices.len()];
        let mut weights: Vec<Vec<_>> =
            self.entrants.iter().map(|row| row.cells.iter().flat_map(equal).collect()).collect();
        visit(&weights, false);
        if !self.entrants.iter().any(|row| row.has_repeats || row.has_anchored_repeats) {
            return;
        }
        let mut rows: Vec<_> = self.entrants.iter().map(|row| row.cells.clone()).collect();
        for _ in 0..resamples {
            for (cells, weights) in rows.iter_mut().zip(&mut weights) {
                for (indices, random) in cells.iter_mut().filter(|(indices, _)| indices.len() > 1) {
                    let (cell, draws) = (&mut weights[indices.clone()], indices.len() - 1);
                    cell.fill(0.0);
                    for _ in 0..draws {
                        cell[random.below(draws + 1)] += 1.0 / draws as f64;
                    }
                }
            }
            visit(&weights, true);
        }
    }

    fn mean_ranks(&self, weights: &[Vec<f64>]) -> Vec<f64> {
        // Counting an entrant against itself adds exactly a half, so the count starts from a half and not from 1.
        let mut ranks = vec![0.0; weights.len()];
        for groups in &self.by_merit {
            let mut above = 0.5;
            for group in groups {
                let tied: f64 = group.iter().map(|&(who, at)| weights[who][at]).sum();
                for &(who, at) in group {
                    ranks[who] += weights[who][at] * (above + tied / 2.0);
                }
                above += tied;
            }
        }
        ranks.iter().map(|sum| sum / self.by_merit.len() as f64).collect()
    }
}

impl EntrantTrials {
    fn new(samples: &[Sample]) -> Self {
        let (mut cells, mut merits, mut normalised) = (Vec::new(), Vec::new(), Vec::new());
        for sample in samples {
            let indices = merits.len()..merits.len() + sample.merits.len();
            normalised.extend(sample.normalised.iter().copied().zip(indices.clone()));
            merits.extend(&sample.merits);
            cells.push((indices, Random::named(&sample.name)));
        }
        normalised.sort_by(|a: &(f64, usize), b| a.0.total_cmp(&b.0));
        let anchored_tasks = samples.iter().filter(|sample| !sample.normalised.is_empty()).count();
        let has_repeats = samples.iter().all(|sample| sample.merits.len() > 1);
        let has_anchored_repeats = anchored_tasks > 0 && samples.iter().all(|sample| sample.normalised.len() != 1);
        Self { cells, merits, normalised, anchored_tasks, has_repeats, has_anchored_repeats }
    }

    /// Returns the weighted mean of the normalised scores, and their interquartile mean.
    fn means(&self, weights: &[f64]) -> (f64, f64) {
        let total = self.anchored_tasks as f64;
        let (mut all, mut middle, mut below) = (0.0, 0.0, 0.0_f64);
        for &(score, at) in &self.normalised {
            let through = below + weights[at];
            all += score * weights[at];
            middle += score * (through.min(0.75 * total) - below.max(0.25 * total)).max(0.0);
            below = through;
        }
        (all / total, middle / (0.5 * total))
    }

    /// Locates each trial among the other entrant's trials of that task: where those start, and where its ties among
    /// them start and end.
    fn positions_among(&self, other: &Self) -> Vec<[usize; 3]> {
        let indices = self.cells.iter().zip(&other.cells).flat_map(|((ours, _), (theirs, _))| {
            let (start, rivals) = (theirs.start, &other.merits[theirs.clone()]);
            self.merits[ours.clone()].iter().map(move |merit| {
                let (low, high) = (rivals.partition_point(|it| it < merit), rivals.partition_point(|it| it <= merit));
                [start, start + low, start + high]
            })
        });
        indices.collect()
    }
}

impl Statistic {
    fn record(&mut self, value: f64, is_resample: bool) {
        if is_resample { self.resampled.push(tidy(value)) } else { self.value = tidy(value) }
    }

    pub fn estimate(&self) -> Estimate {
        let mut sorted = self.resampled.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        let tail = sorted.len() / 40;
        Estimate { value: self.value, interval: sorted.get(tail).map(|low| [*low, sorted[sorted.len() - 1 - tail]]) }
    }

    /// Whether the 95% interval of the difference is above 0. Where there is none, the estimates decide.
    pub fn is_clearly_above(&self, other: &Self) -> bool {
        let pairs = self.resampled.iter().zip(&other.resampled);
        self.value > other.value && pairs.filter(|(ours, theirs)| ours <= theirs).count() <= self.resampled.len() / 40
    }
}

/// Drops the rounding error of a sum, so that equal totals tie.
pub fn tidy(value: f64) -> f64 {
    if value.abs() < 1e3 { (value * 1e12).round() / 1e12 + 0.0 } else { value }
}

/// Returns the chance that `k` of these trials, drawn without replacement, hold a pass.
pub fn pass_at(k: usize, trials: usize, passes: usize) -> f64 {
    let failing = |drawn: usize| (trials - passes).saturating_sub(drawn) as f64 / (trials - drawn) as f64;
    1.0 - (0..k).map(failing).product::<f64>()
}

/// A SplitMix64 generator. A crate's generator may change with its version, and published intervals must not.
#[derive(Clone)]
struct Random(u64);

impl Random {
    fn named(name: &str) -> Self {
        Self(Sha256::digest(name).iter().take(8).fold(0, |seed, byte| seed << 8 | u64::from(*byte)))
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(mixed ^ (mixed >> 31)) * bound as u128) >> 64) as usize
    }
}

#[cfg(test)]
mod tests;
