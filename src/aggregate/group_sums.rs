//! Group-by sums of a block's rows: the scores of clusters, and the right-hand sides of absorbed effects.

use crate::error::{Error, Result};
use crate::kernel::RowGramAccumulator;
use crate::memory;
use crate::numeric::level_table::{PREFETCH_DISTANCE, add_row, get_table_width, prefetch_row, with_width};
use crate::numeric::simd::vectorized;
use crate::numeric::transpose::transpose;
use crate::numeric::{AlignedVec, BLOCK_ROWS, DoubleDouble, PackedSymmetric, Real};
use crate::parallel::Cost;
use crate::scan::block::Block;

/// 16 GiB of doubles.
const MAX_TABLE_LENGTH: usize = 1 << 31;

/// A block's dense columns in double precision, in row-major order.
#[derive(Default)]
pub struct RowMajorBlock {
    values: Vec<f64>,
}

impl RowMajorBlock {
    pub fn copy_from<T: Real>(&mut self, block: &Block<T>) {
        let dense_slot_count = block.plan.dense_slot_count();
        let width = get_table_width(dense_slot_count);
        if self.values.is_empty() {
            self.values = memory::allocate_zeroed(width * BLOCK_ROWS);
        }
        let columns = &block.columns;
        transpose(&columns.hi, columns.stride, &mut self.values, width, dense_slot_count, block.row_count);
    }
}

pub struct GroupSums<T> {
    /// A row of `width` sums for each group.
    pub table: AlignedVec<T>,
    /// `get_table_width(slot_count)`
    pub width: usize,
}

impl<T: Real> GroupSums<T> {
    pub fn new(group_count: usize, slot_count: usize) -> Result<Self> {
        let width = get_table_width(slot_count);
        if group_count.saturating_mul(width) > MAX_TABLE_LENGTH {
            return Err(Error::InvalidInput(format!(
                "{group_count} groups times {slot_count} columns is more than the limit of {MAX_TABLE_LENGTH} sums"
            )));
        }
        Ok(Self { table: AlignedVec::zeros(group_count * width), width })
    }

    /// Adds each used row of `block` to the sums of `groups[row]`. For `T = f64`, `row_major` must hold `block`.
    pub fn add<B: Real>(&mut self, block: &Block<B>, row_major: &RowMajorBlock, groups: &[i32]) {
        let width = self.width;
        let groups = &groups[..block.row_count];
        let is_used = |row: &usize| block.filter.weights[*row] > 0.0;
        if T::EXTENDED {
            return vectorized!(for row in (0..block.row_count).filter(is_used) {
                let sums = &mut self.table[groups[row] as usize * width..][..width];
                block.for_each_entry(
                    row,
                    #[inline(always)]
                    |slot, value| sums[slot] += T::from_double_double(value.to_double_double()),
                );
            });
        }
        let table = bytemuck::cast_slice_mut::<T, f64>(&mut self.table);
        let dense_width = get_table_width(block.plan.dense_slot_count());
        let needs_prefetch = table.len() > 1 << 16;
        with_width!(
            dense_width,
            for row in (0..block.row_count).filter(is_used) {
                if needs_prefetch && let Some(&later_group) = groups.get(row + PREFETCH_DISTANCE) {
                    prefetch_row(table, later_group as usize, width, dense_width);
                }
                add_row(
                    &mut table[groups[row] as usize * width..][..dense_width],
                    &row_major.values[row * dense_width..][..dense_width],
                );
            }
        );
        for (slots, values) in block.iter_sparse_terms() {
            (0..block.row_count)
                .filter(is_used)
                .for_each(|row| table[groups[row] as usize * width + slots[row] as usize] += values.hi[row]);
        }
    }

    pub fn merge(&mut self, other: Self) {
        vectorized!(self.table.iter_mut().zip(&*other.table).for_each(|(sum, &partial_sum)| *sum += partial_sum))
    }
}

/// `cost` plus the cost of filling tables that have `group_count` groups in total.
pub fn add_table_cost(cost: Cost, group_count: usize, slot_count: usize) -> Cost {
    let entry_count = (group_count * get_table_width(slot_count)) as f64;
    let cache_miss_cost = if entry_count > 1e5 { 10.0 } else { 0.0 };
    Cost { row: cost.row + 0.3 * slot_count as f64 + cache_miss_cost, chunk: cost.chunk + 2.0 * entry_count }
}

/// The cross-products of the first `slot_count` columns of a row-major `table` with `width` columns.
pub fn compute_cross_products<T: Real>(table: &[T], width: usize, slot_count: usize) -> PackedSymmetric<DoubleDouble> {
    let rows = table.chunks_exact(width);
    let mut gram = RowGramAccumulator::<T>::new(slot_count, rows.len());
    rows.for_each(|row| gram.push(|slot| row[slot]));
    gram.finish()
}

/// Adds the first `slot_count` numbers of each of `rows` to the row that `groups` gives it, in a new row-major table.
pub fn aggregate_by_group<'a, T: Real>(
    rows: impl Iterator<Item = &'a [T]>,
    groups: &[i32],
    group_count: usize,
    slot_count: usize,
) -> Vec<T> {
    let mut table: Vec<T> = memory::allocate_zeroed(group_count * slot_count);
    for (row, &group) in rows.zip(groups) {
        let sums = &mut table[group as usize * slot_count..][..slot_count];
        sums.iter_mut().zip(row).for_each(|(sum, &part)| *sum += part);
    }
    table
}

/// The cluster in which each level is nested (-1 for a level without rows), or `None` if a level spans two clusters.
/// `levels`, `clusters` and `weights` are indexed by row. Rows without a level or of zero weight are skipped.
pub fn map_levels_to_clusters(
    levels: &[i32],
    level_count: usize,
    clusters: &[i32],
    weights: Option<&[f64]>,
) -> Option<Vec<i32>> {
    let mut level_clusters = memory::allocate_filled(-1, level_count);
    for (row, (&level, &cluster)) in levels.iter().zip(clusters).enumerate() {
        if level >= 0 && weights.is_none_or(|weights| weights[row] > 0.0) {
            let previous_cluster = std::mem::replace(&mut level_clusters[level as usize], cluster);
            if previous_cluster != -1 && previous_cluster != cluster {
                return None;
            }
        }
    }
    Some(level_clusters)
}
