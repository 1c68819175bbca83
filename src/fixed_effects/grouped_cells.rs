//! The cells sorted by group, and the matrix-free products `C' m` and `S x` of the reduced system.
//!
//! `S x = D'W (D x - m)`, where `m` is the weighted mean of `D x` in each group, so one pass over the groups gives it.
//! [`super::reduced_system`] defines the matrices.

use std::ops::Range;

use super::level_weights::{Cells, LevelWeights};
use super::rhs_block::RhsBlock;
use crate::error::Result;
use crate::memory;
use crate::numeric::level_table::with_width;
use crate::numeric::simd::{prefetch, vectorized};
use crate::parallel::{self, Cost};
use crate::partition::Partition;

/// How many groups ahead the codes are prefetched.
const PREFETCH_GROUP_DISTANCE: usize = 8;

/// The start and the exclusive end of a group's cells.
type CellRange = (u32, u32);

/// The cells of each group. Adjacent cells with equal levels are merged.
#[derive(Default)]
pub struct GroupedCells {
    ranges: Vec<CellRange>,
    /// For each cell, its retained level in each retained effect.
    levels: Vec<u32>,
    weights: Vec<f64>,
    pub retained_effect_count: usize,
}

impl GroupedCells {
    /// `offsets` has the index of each effect's first level among the retained levels.
    pub fn new(
        cells: &Cells,
        level_weights: &LevelWeights,
        eliminated_effect: usize,
        offsets: &[usize],
    ) -> Result<Self> {
        let retained_effects: Vec<(&[i32], u32)> = (0..cells.codes.len())
            .filter(|&effect| effect != eliminated_effect)
            .map(|effect| (cells.codes[effect], offsets[effect] as u32))
            .collect();
        let width = retained_effects.len();
        if width == 0 {
            return Ok(Self::default());
        }
        let group_count = level_weights.weights[eliminated_effect].len();
        let partition = Partition::new(cells.codes[eliminated_effect], group_count)?;
        let mut ranges = memory::allocate_zeroed::<CellRange>(group_count);
        let mut levels = memory::allocate_zeroed::<u32>(partition.get_start(group_count) * width);
        let mut weights = memory::allocate_zeroed::<f64>(partition.get_start(group_count));

        let chunk_size = Cost::per_row(30.0).compute_chunk_size(group_count);
        let mut remaining_levels = &mut levels[..];
        let mut remaining_weights = &mut weights[..];
        let chunks = ranges.chunks_mut(chunk_size).enumerate().map(|(chunk_index, ranges)| {
            let first_group = chunk_index * chunk_size;
            let capacity = partition.get_start(first_group + ranges.len()) - partition.get_start(first_group);
            let levels = remaining_levels.split_off_mut(..capacity * width).expect("allocated for every cell");
            let weights = remaining_weights.split_off_mut(..capacity).expect("allocated for every cell");
            (first_group, ranges, levels, weights)
        });
        let is_active = |cell: usize| {
            level_weights.weights.iter().zip(&cells.codes).all(|(weights, codes)| weights[codes[cell] as usize] > 0.0)
        };
        let fill_chunk = |(first_group, ranges, levels, weights): (usize, &mut [CellRange], &mut [u32], &mut [f64])| {
            let chunk_start = partition.get_start(first_group);
            let mut end = 0;
            for (group, range) in (first_group..).zip(ranges) {
                for &cell in partition.get_rows((group + PREFETCH_GROUP_DISTANCE).min(group_count - 1)) {
                    for (codes, _) in &retained_effects {
                        prefetch(codes.as_ptr() as usize + size_of::<i32>() * cell as usize);
                    }
                }
                let start = end;
                for cell in partition.get_rows(group).iter().map(|&cell| cell as usize) {
                    let weight = cells.weights.map_or(1.0, |weights| weights[cell]);
                    if weight > 0.0 && (level_weights.singleton_count == 0 || is_active(cell)) {
                        let mut is_repeat = end > start;
                        for (k, &(codes, offset)) in retained_effects.iter().enumerate() {
                            levels[end * width + k] = offset + codes[cell] as u32;
                            is_repeat = is_repeat && levels[end * width + k] == levels[(end - 1) * width + k];
                        }
                        weights[end - usize::from(is_repeat)] = weight + if is_repeat { weights[end - 1] } else { 0.0 };
                        end += usize::from(!is_repeat);
                    }
                }
                *range = ((chunk_start + start) as u32, (chunk_start + end) as u32);
            }
            Ok(())
        };
        if group_count > 0 {
            parallel::reduce(chunks, fill_chunk, |(), ()| {})?;
        }
        Ok(Self { ranges, levels, weights, retained_effect_count: width })
    }

    pub fn group_count(&self) -> usize {
        self.ranges.len()
    }

    /// The retained levels and the weight of each cell of `group`.
    #[inline(always)]
    pub fn iter_cells(&self, group: usize) -> impl ExactSizeIterator<Item = (&[u32], f64)> + Clone {
        self.iter_cells_with_width(group, self.retained_effect_count)
    }

    /// `width` equals `retained_effect_count`; it is a parameter so that it can be a compile-time constant.
    #[inline(always)]
    fn iter_cells_with_width(
        &self,
        group: usize,
        width: usize,
    ) -> impl ExactSizeIterator<Item = (&[u32], f64)> + Clone {
        let (start, end) = (self.ranges[group].0 as usize, self.ranges[group].1 as usize);
        let levels = &self.levels[start * width..end * width];
        self.weights[start..end]
            .iter()
            .enumerate()
            .map(move |(cell, &weight)| (&levels[cell * width..][..width], weight))
    }

    /// Whether `group` has several cells. A group of one cell contributes nothing to `S`.
    #[inline(always)]
    pub fn is_linking(&self, group: usize) -> bool {
        self.iter_cells(group).len() > 1
    }

    /// The weight of each retained level within the linking groups.
    pub fn compute_jacobi_diagonal(&self, level_count: usize) -> Vec<f64> {
        let mut diagonal = memory::allocate_zeroed::<f64>(level_count);
        let linking_groups = (0..self.group_count()).filter(|&group| self.is_linking(group));
        for (levels, weight) in linking_groups.flat_map(|group| self.iter_cells(group)) {
            levels.iter().for_each(|&level| diagonal[level as usize] += weight);
        }
        diagonal
    }

    /// The weighted mean, over the cells of `group`, of the sum of `values` at the cell's levels. `width` equals
    /// `retained_effect_count`.
    #[inline(always)]
    pub fn compute_group_mean(&self, group: usize, values: &[RhsBlock], width: usize) -> RhsBlock {
        let mut sum = RhsBlock::ZERO;
        let mut total_weight = 0.0;
        for (levels, weight) in self.iter_cells_with_width(group, width) {
            sum = sum + RhsBlock::gather_sum(values, levels) * RhsBlock::splat(weight);
            total_weight += weight;
        }
        sum * RhsBlock::splat(if total_weight > 0.0 { 1.0 / total_weight } else { 0.0 })
    }

    /// Runs `accumulate` in parallel on ranges of the groups, each with a zeroed vector of `level_count`, and sums the
    /// vectors.
    fn sum_over_groups(
        &self,
        level_count: usize,
        accumulate: impl Fn(Range<usize>, &mut [RhsBlock]) + Sync,
    ) -> Result<Vec<RhsBlock>> {
        let sum_chunk = |groups| {
            let mut sums = memory::allocate_filled(RhsBlock::ZERO, level_count);
            accumulate(groups, &mut sums);
            Ok(sums)
        };
        let cost = Cost {
            row: 2.0 * self.levels.len() as f64 / self.group_count().max(1) as f64,
            chunk: 30.0 * level_count as f64,
        };
        parallel::reduce(cost.split(self.group_count()), sum_chunk, |total, part| {
            vectorized!(total.iter_mut().zip(part).for_each(|(total, part)| *total = *total + part))
        })
    }

    /// `C' m`, where `m` is the `columns` of `table`, which has a row of `table_width` for each group.
    pub fn multiply_transpose(
        &self,
        level_count: usize,
        table: &[f64],
        table_width: usize,
        columns: Range<usize>,
    ) -> Result<Vec<RhsBlock>> {
        let width = self.retained_effect_count;
        self.sum_over_groups(level_count, |groups, product| {
            with_width!(width, for group in groups {
                let value = RhsBlock::from_slice(&table[group * table_width..][columns.clone()]);
                for (levels, weight) in self.iter_cells_with_width(group, width) {
                    (value * RhsBlock::splat(weight)).scatter_add(product, levels);
                }
            }; 1, 2)
        })
    }

    /// `S x`, without forming the Schur complement `S`.
    pub fn multiply_schur(&self, x: &[RhsBlock]) -> Result<Vec<RhsBlock>> {
        let width = self.retained_effect_count;
        self.sum_over_groups(x.len(), |groups, product| {
            with_width!(width, for group in groups.filter(|&group| self.is_linking(group)) {
                let mean = self.compute_group_mean(group, x, width);
                for (levels, weight) in self.iter_cells_with_width(group, width) {
                    ((RhsBlock::gather_sum(x, levels) - mean) * RhsBlock::splat(weight)).scatter_add(product, levels);
                }
            }; 1, 2)
        })
    }
}
