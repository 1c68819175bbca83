//! The passes behind sandwich covariances: the scores `w e z`, aggregated by row, by cluster or by window.

use std::ops::Range;

use super::covariance::{Meat, VcovType};
use super::fitted_model::{FittedModel, RowDiagnostics};
use crate::aggregate::group_sums::{GroupSums, RowMajorBlock, add_table_cost};
use crate::aggregate::hac::{HacAccumulator, HacState};
use crate::error::Result;
use crate::kernel::GramAccumulator;
use crate::memory;
use crate::numeric::simd::vectorized;
use crate::numeric::{BLOCK_ROWS, DoubleDouble, Real};
use crate::parallel::Cost;
use crate::scan::block::Block;
use crate::scan::driver::{fill_rows, scan_parallel};
use crate::scan::plan::{Plan, RESPONSE_SLOT};
use crate::scan::statistics::ScanStatistics;

/// Replaces the columns of a loaded block by its scores.
pub fn compute_scores<T: Real>(block: &mut Block<T>, model: &FittedModel) {
    let mut residuals = [0.0; BLOCK_ROWS];
    block.apply_centering(&model.centering);
    model.compute_residuals(block, &mut residuals);
    scale_by_residuals(block, &residuals);
}

fn scale_by_residuals<T: Real>(block: &mut Block<T>, residuals: &[f64; BLOCK_ROWS]) {
    let mut factors = [T::ZERO; BLOCK_ROWS];
    vectorized!(
        for ((factor, e), w) in factors.iter_mut().zip(&residuals[..block.row_count]).zip(&block.filter.weights) {
            *factor = (e * w).into();
        }
    );
    block.scale_rows(&factors);
    block.prefetch_addresses.clear();
}

/// The meat of HC0 to HC3 (MacKinnon and White 1985). With leverage `h`, HC2 divides each residual by the square root
/// of `1 - h`, and HC3 by `1 - h`.
pub struct RowMeatAccumulator<T> {
    vcov_type: VcovType,
    gram: GramAccumulator<T>,
    diagnostics: RowDiagnostics,
    extreme_row_scores: Vec<DoubleDouble>,
    unit_leverage_row: Option<usize>,
}

impl<T: Real> RowMeatAccumulator<T> {
    pub fn new(plan: &Plan, vcov_type: VcovType) -> Self {
        let gram = GramAccumulator::new(plan.slot_count(), plan.dense_slot_count());
        Self {
            vcov_type,
            gram,
            diagnostics: RowDiagnostics::default(),
            extreme_row_scores: Vec::new(),
            unit_leverage_row: None,
        }
    }

    /// Adds a loaded block that starts at `first_row`.
    pub fn add(&mut self, block: &mut Block<T>, model: &FittedModel, first_row: usize) -> Result<()> {
        if self.unit_leverage_row.is_some() {
            return Ok(());
        }
        let diagnostics = &mut self.diagnostics;
        block.apply_centering(&model.centering);
        model.compute_residuals(block, &mut diagnostics.residuals);
        if self.vcov_type.needs_leverage() {
            model.compute_leverages(block, None, diagnostics)?;
            let is_hc2 = self.vcov_type == VcovType::Hc2;
            let residuals = &mut diagnostics.residuals;
            let complements = &diagnostics.one_minus_leverages[..block.row_count];
            let has_unit_leverage = vectorized!({
                for (residual, &complement) in residuals.iter_mut().zip(complements) {
                    *residual /= if is_hc2 { complement.sqrt() } else { complement };
                }
                complements.iter().fold(false, |any, &complement| any | (complement == 0.0))
            });
            if has_unit_leverage {
                self.unit_leverage_row = complements.iter().position(|&value| value == 0.0).map(|row| first_row + row);
            }
            for (row, extreme_row) in &diagnostics.extreme_rows {
                let residual = DoubleDouble::from(std::mem::take(&mut residuals[*row]));
                memory::extend(
                    &mut self.extreme_row_scores,
                    extreme_row.sensitivity.iter().map(|&entry| entry * residual),
                );
            }
        }
        scale_by_residuals(block, &diagnostics.residuals);
        self.gram.add(block);
        Ok(())
    }

    pub fn finish(self) -> Meat {
        Meat {
            matrix: self.gram.finish().into(),
            extreme_row_scores: self.extreme_row_scores,
            unit_leverage_row: self.unit_leverage_row,
        }
    }
}

pub fn compute_row_meat<T: Real>(
    plan: &Plan,
    model: &FittedModel,
    vcov_type: VcovType,
) -> Result<(Meat, ScanStatistics)> {
    let scan_chunk = |block: &mut Block<T>, rows| {
        let mut accumulator = RowMeatAccumulator::new(plan, vcov_type);
        block.for_each_block(rows, |block, first_row| accumulator.add(block, model, first_row))?;
        Ok(accumulator.finish())
    };
    scan_parallel(plan, plan.estimate_quadratic_cost(T::EXTENDED), scan_chunk, |total, part| total.merge(&part))
}

/// Each row's scores, in row-major order. The response's slot holds the row's weight.
pub fn collect_scores<T: Real>(plan: &Plan, model: &FittedModel) -> Result<(Vec<T>, ScanStatistics)> {
    fill_rows::<T, T>(plan, plan.estimate_linear_cost(), plan.slot_count(), |block, _, output| {
        compute_scores(block, model);
        for (row, scores) in output.chunks_exact_mut(plan.slot_count()).enumerate() {
            block.for_each_entry(row, |slot, value| scores[slot] += value);
            scores[RESPONSE_SLOT] = block.filter.weights[row].into();
        }
        Ok(())
    })
}

/// For each grouping, given as each row's group and the number of groups, the sums of the scores by group. The response's
/// slot, whose score is of no use, holds the group's weight.
pub fn sum_scores_by_group<T: Real>(
    plan: &Plan,
    model: &FittedModel,
    groupings: &[(&[i32], usize)],
) -> Result<(Vec<GroupSums<T>>, ScanStatistics)> {
    let group_counts = groupings.iter().map(|&(_, group_count)| group_count);
    let scan_chunk = |block: &mut Block<T>, rows| {
        let tables = group_counts.clone().map(|group_count| GroupSums::new(group_count, plan.slot_count()));
        let mut tables = tables.collect::<Result<Vec<_>>>()?;
        let mut row_major = RowMajorBlock::default();
        block.for_each_block(rows, |block, first_row| {
            compute_scores(block, model);
            let weights = &block.filter.weights[..block.row_count];
            block.columns.column_mut(RESPONSE_SLOT, weights.len()).update(|row, _| weights[row].into());
            row_major.copy_from(block);
            for (table, (groups, _)) in tables.iter_mut().zip(groupings) {
                table.add(block, &row_major, &groups[first_row..]);
            }
            Ok(())
        })?;
        Ok(tables)
    };
    let cost = add_table_cost(plan.estimate_linear_cost(), group_counts.clone().sum(), plan.slot_count());
    scan_parallel(plan, cost, scan_chunk, |totals, parts| {
        totals.iter_mut().zip(parts).for_each(|(total, part)| total.merge(part))
    })
}

pub fn compute_hac_state<T: Real>(plan: &Plan, model: &FittedModel, lag: usize) -> Result<(HacState, ScanStatistics)> {
    let scan_chunk = |block: &mut Block<T>, rows: Range<usize>| {
        let mut accumulator = HacAccumulator::new(plan.slot_count(), lag, rows.len());
        block.for_each_block(rows, |block, _| {
            compute_scores(block, model);
            accumulator.add(block);
            Ok(())
        })?;
        Ok(accumulator.finish())
    };
    let row_cost = plan.slot_count() as f64 * (2.0 + 0.02 * plan.slot_count() as f64);
    let cost = Cost { row: row_cost, chunk: plan.estimate_quadratic_cost(true).chunk + 10.0 * row_cost * lag as f64 };
    scan_parallel(plan, cost, scan_chunk, |total, part| total.merge(part, lag))
}
