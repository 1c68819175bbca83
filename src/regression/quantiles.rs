//! The passes of the Floyd-Rivest selection algorithm (1975), which gives exact quantiles in bounded memory.
//!
//! A sample determines a narrow bracket around each requested rank. One pass then counts the values below each bracket
//! and keeps those inside. Both results merge across batches.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::row_statistics::RowStatistic;
use crate::column::RowSelection;
use crate::error::Result;
use crate::memory;
use crate::numeric::simd::{get_instruction_set, prefetch, vectorized};
use crate::numeric::{BLOCK_ROWS, Real};
use crate::parallel::{self, Cost};
use crate::scan::block::Block;
use crate::scan::driver::scan_parallel;
use crate::scan::plan::Plan;
use crate::scan::statistics::ScanStatistics;

/// The number of consecutive rows that are sampled from each stratum.
const ROWS_PER_STRATUM: usize = 32;

/// About `fraction` of the values that are not NaN, from equal strata of consecutive rows.
pub fn sample_values<T: Real>(plan: &Plan, statistic: &RowStatistic, fraction: f64) -> Result<Vec<f64>> {
    let row_count = plan.row_count();
    let stratum_count = (row_count as f64 * fraction / ROWS_PER_STRATUM as f64).ceil() as usize;
    let sample_strata = |strata: Range<usize>| {
        let mut block = Block::<T>::new(plan);
        let mut values = [0.0; BLOCK_ROWS];
        let mut sample = Vec::new();
        for stratum in strata {
            let stratum_start = stratum * row_count / stratum_count;
            let stratum_end = (stratum + 1) * row_count / stratum_count;
            // A pseudorandom offset prevents aliasing with a period of the data.
            let max_offset = (stratum_end - stratum_start).saturating_sub(ROWS_PER_STRATUM);
            let start = stratum_start + (stratum.wrapping_mul(0x9e37_79b9) >> 8) % (max_offset + 1);
            block.load(&RowSelection::Range(start..stratum_end.min(start + ROWS_PER_STRATUM)))?;
            statistic.evaluate_block(&mut block, &mut values)?;
            memory::extend(&mut sample, values[..block.row_count].iter().copied().filter(|value| !value.is_nan()));
        }
        Ok(sample)
    };
    let cost = Cost::per_row(statistic.estimate_cost::<T>(plan).row * BLOCK_ROWS as f64);
    parallel::reduce(cost.split(stratum_count), sample_strata, memory::extend)
}

pub struct BracketCounts {
    /// The number of values that are not NaN.
    pub count: usize,
    pub minimum: f64,
    pub maximum: f64,
    /// For each bracket `(lower, upper)`, the number of values `< lower`, `<= lower`, `< upper` and `<= upper`.
    pub ranks: Vec<[usize; 4]>,
    /// One in every `sample_stride` of the values that are strictly inside some bracket.
    pub inside: Vec<f64>,
}

impl BracketCounts {
    fn new(bracket_count: usize) -> Self {
        Self {
            count: 0,
            minimum: f64::INFINITY,
            maximum: f64::NEG_INFINITY,
            ranks: vec![[0; 4]; bracket_count],
            inside: Vec::new(),
        }
    }

    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.minimum = self.minimum.min(other.minimum);
        self.maximum = self.maximum.max(other.maximum);
        for (rank, other_rank) in self.ranks.as_flattened_mut().iter_mut().zip(other.ranks.as_flattened()) {
            *rank += other_rank;
        }
        memory::extend(&mut self.inside, other.inside);
    }
}

/// Updates the count, minimum and maximum with a block of values that is padded with NaN.
struct RangeKernel<'a> {
    counts: &'a mut BracketCounts,
    values: &'a [f64; BLOCK_ROWS],
    prefetch_addresses: &'a [usize],
}

impl WithSimd for RangeKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let counts = self.counts;
        let vectors = S::as_simd_f64s(self.values).0;
        let mut minima = [simd.splat_f64s(counts.minimum); 2];
        let mut maxima = [simd.splat_f64s(counts.maximum); 2];
        for pair in vectors.as_chunks::<2>().0 {
            for k in 0..2 {
                minima[k] = simd.select_f64s(simd.less_than_f64s(pair[k], minima[k]), pair[k], minima[k]);
                maxima[k] = simd.select_f64s(simd.less_than_f64s(maxima[k], pair[k]), pair[k], maxima[k]);
            }
        }
        for address in self.prefetch_addresses {
            (BLOCK_ROWS * 4..BLOCK_ROWS * 8).step_by(64).for_each(|byte| prefetch(address + byte));
        }
        counts.minimum = simd.reduce_min_f64s(simd.min_f64s(minima[0], minima[1]));
        counts.maximum = simd.reduce_max_f64s(simd.max_f64s(maxima[0], maxima[1]));
        counts.count += count_matches(self.values, |value| !value.is_nan());
    }
}

#[inline(always)]
fn count_matches(values: &[f64], predicate: impl Fn(f64) -> bool) -> usize {
    values.iter().map(|&value| usize::from(predicate(value))).sum()
}

/// Most values are in no bracket, so the first stage only counts the values below each bracket, and buffers the
/// candidates: the values in some closed bracket.
struct BracketFilter<'a> {
    counts: BracketCounts,
    brackets: &'a [(f64, f64)],
    /// Has fewer than `3 * BLOCK_ROWS` values.
    candidates: Vec<f64>,
    sample_stride: usize,
    /// The number of values inside a bracket to skip before the next one is kept.
    skip_count: usize,
}

impl BracketFilter<'_> {
    fn add_block(&mut self, values: &[f64; BLOCK_ROWS]) {
        vectorized!({
            let mut match_counts = [0u64; BLOCK_ROWS];
            for (&(lower, upper), ranks) in self.brackets.iter().zip(&mut self.counts.ranks) {
                let mut below_count = 0;
                for (&value, match_count) in values.iter().zip(&mut match_counts) {
                    below_count += usize::from(value < lower);
                    *match_count += u64::from((value <= upper) ^ (value < lower));
                }
                ranks.iter_mut().for_each(|rank| *rank += below_count);
            }
            for start in (0..BLOCK_ROWS).step_by(64) {
                let mut mask = (start..start + 64).fold(0, |mask, i| mask | u64::from(match_counts[i] > 0) << (i % 64));
                while mask != 0 {
                    self.candidates.push(values[start + mask.trailing_zeros() as usize]);
                    mask &= mask - 1;
                }
            }
        });
        if self.candidates.len() >= 2 * BLOCK_ROWS {
            self.flush_candidates();
        }
    }

    /// Adds the candidates to the ranks, and samples those that are strictly inside a bracket.
    fn flush_candidates(&mut self) {
        let candidates = &mut self.candidates;
        let mut match_counts = [0u64; 3 * BLOCK_ROWS];
        vectorized!(for (&(lower, upper), ranks) in self.brackets.iter().zip(&mut self.counts.ranks) {
            ranks[1] += count_matches(candidates, |value| value == lower);
            ranks[2] += count_matches(candidates, |value| (lower <= value) & (value < upper));
            ranks[3] += count_matches(candidates, |value| (lower <= value) & (value <= upper));
            match_counts
                .iter_mut()
                .zip(&*candidates)
                .for_each(|(match_count, &value)| *match_count += u64::from((lower < value) & (value < upper)));
        });
        let mut inside_count = 0;
        for i in 0..candidates.len() {
            candidates[inside_count] = candidates[i];
            inside_count += usize::from(match_counts[i] > 0);
        }
        let stride = self.sample_stride;
        let sample = candidates[..inside_count].iter().copied().skip(self.skip_count).step_by(stride);
        memory::extend(&mut self.counts.inside, sample);
        self.skip_count = (self.skip_count + inside_count.next_multiple_of(stride) - inside_count) % stride;
        candidates.clear();
    }
}

pub fn count_in_brackets<T: Real>(
    plan: &Plan,
    statistic: &RowStatistic,
    brackets: &[(f64, f64)],
    sample_stride: usize,
) -> Result<(BracketCounts, ScanStatistics)> {
    let count_chunk = |block: &mut Block<T>, rows| {
        let counts = BracketCounts::new(brackets.len());
        let mut filter = BracketFilter { counts, brackets, candidates: Vec::new(), sample_stride, skip_count: 0 };
        let mut values = [0.0; BLOCK_ROWS];
        block.for_each_block(rows, |block, _| {
            statistic.evaluate_block(block, &mut values)?;
            values[block.row_count..].fill(f64::NAN);
            get_instruction_set().arch.dispatch(RangeKernel {
                counts: &mut filter.counts,
                values: &values,
                prefetch_addresses: &block.prefetch_addresses,
            });
            if !brackets.is_empty() {
                filter.add_block(&values);
            }
            Ok(())
        })?;
        filter.flush_candidates();
        Ok(filter.counts)
    };
    let cost = statistic.estimate_cost::<T>(plan);
    let cost = Cost { row: cost.row + 0.3 + 0.3 * brackets.len() as f64, ..cost };
    scan_parallel(plan, cost, count_chunk, BracketCounts::merge)
}
