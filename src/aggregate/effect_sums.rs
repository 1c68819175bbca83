//! The right-hand sides of the normal equations of the absorbed effects.

use std::ops::Range;

use super::group_sums::{GroupSums, RowMajorBlock, add_table_cost};
use crate::column::encode::to_small_integer;
use crate::error::Result;
use crate::numeric::simd::vectorized;
use crate::numeric::{BLOCK_ROWS, Real, dot};
use crate::scan::block::Block;
use crate::scan::centering::Centering;
use crate::scan::driver::scan_parallel;
use crate::scan::plan::Plan;
use crate::scan::statistics::ScanStatistics;

pub struct EffectSums {
    /// For each effect, the weighted sums of the centered columns by level.
    pub tables: Vec<GroupSums<f64>>,
    /// The weighted sum of squares of each centered column.
    pub sum_squares: Vec<f64>,
}

impl EffectSums {
    pub fn merge(&mut self, other: Self) {
        self.tables.iter_mut().zip(other.tables).for_each(|(total, partial)| total.merge(partial));
        self.sum_squares.iter_mut().zip(other.sum_squares).for_each(|(total, partial)| *total += partial);
    }
}

/// `level_counts` has one entry for each effect of `plan`.
pub fn sum_by_effect<T: Real>(
    plan: &Plan,
    centering: &Centering,
    level_counts: &[usize],
) -> Result<(EffectSums, ScanStatistics)> {
    let slot_count = plan.slot_count();
    let scan_chunk = |block: &mut Block<T>, rows: Range<usize>| -> Result<EffectSums> {
        let mut tables = level_counts
            .iter()
            .map(|&level_count| GroupSums::<f64>::new(level_count, slot_count))
            .collect::<Result<Vec<_>>>()?;
        let mut sum_squares = vec![0.0; slot_count];
        let mut row_major = RowMajorBlock::default();
        let mut levels = [0; BLOCK_ROWS];
        let mut weighted_values = [0.0; BLOCK_ROWS];
        block.for_each_block(rows, |block, _| {
            block.apply_centering(centering);
            vectorized!(for (slot, total) in sum_squares.iter_mut().enumerate() {
                let values = block.columns.column(slot, block.row_count).hi;
                weighted_values
                    .iter_mut()
                    .zip(values)
                    .zip(&block.filter.weights)
                    .for_each(|((product, value), weight)| *product = value * weight);
                *total += dot(values, &weighted_values);
            });
            block.apply_weights(
                #[inline(always)]
                |weight| weight,
            );
            row_major.copy_from(block);
            for (table, &node) in tables.iter_mut().zip(&plan.layout.effects) {
                let codes = block.values.get(node).hi;
                vectorized!(
                    levels.iter_mut().zip(codes).for_each(|(level, &code)| *level = to_small_integer(code) as i32)
                );
                table.add(block, &row_major, &levels);
            }
            Ok(())
        })?;
        Ok(EffectSums { tables, sum_squares })
    };
    let cost = add_table_cost(plan.estimate_linear_cost(), level_counts.iter().sum(), slot_count);
    scan_parallel(plan, cost, scan_chunk, EffectSums::merge)
}
