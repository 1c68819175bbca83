//! A solved model, which evaluates the residual `e = y - x'b` and the leverage `h = w x' (X'WX)^-1 x` of each row of a
//! block.

use std::sync::Arc;

use super::leave_one_out::{ABSORBED_SPAN_TOLERANCE, EXTREME_FRACTION, LeaveOneOut, NormalEquations, SPAN_TOLERANCE};
use crate::error::{Error, Result};
use crate::kernel::{QuadraticForm, evaluate_linear_form, evaluate_quadratic_form};
use crate::numeric::simd::vectorized;
use crate::numeric::{BLOCK_ROWS, DoubleDouble, PackedSymmetric, Real};
use crate::scan::block::Block;
use crate::scan::centering::Centering;
use crate::scan::plan::RESPONSE_SLOT;

/// The absorbed effects' part of the leverage is computed in double precision, so it is indistinguishable from 1 within
/// this distance.
const ABSORBED_LEVERAGE_TOLERANCE: f64 = 1e-9;

pub struct FittedModel {
    pub centering: Centering,
    /// The linear combination of the centered columns that equals the residual.
    residual_combination: Vec<DoubleDouble>,
    /// The inverse of `gram`.
    inverse: QuadraticForm,
    gram: Arc<PackedSymmetric<DoubleDouble>>,
    /// With absorbed effects, the rows that `ColumnLayout::extreme_row_index` refers to.
    extreme_rows: Vec<LeaveOneOut>,
}

/// The residuals and leverages of one block.
pub struct RowDiagnostics {
    pub residuals: [f64; BLOCK_ROWS],
    pub leverages: [f64; BLOCK_ROWS],
    /// Zero where the leverage is 1, and 1 in a row that is incomplete or has zero weight.
    pub one_minus_leverages: [f64; BLOCK_ROWS],
    /// Each with its index in the block.
    pub extreme_rows: Vec<(usize, LeaveOneOut)>,
}

impl Default for RowDiagnostics {
    fn default() -> Self {
        let zeros = [0.0; BLOCK_ROWS];
        Self { residuals: zeros, leverages: zeros, one_minus_leverages: zeros, extreme_rows: Vec::new() }
    }
}

impl FittedModel {
    pub fn new(
        centering: Centering,
        coefficients: &[DoubleDouble],
        inverse: Arc<PackedSymmetric<DoubleDouble>>,
        gram: Arc<PackedSymmetric<DoubleDouble>>,
    ) -> Self {
        let mut residual_combination: Vec<DoubleDouble> =
            coefficients.iter().map(|&coefficient| -coefficient).collect();
        residual_combination[RESPONSE_SLOT] = 1.0.into();
        Self { centering, residual_combination, inverse: QuadraticForm::new(inverse), gram, extreme_rows: Vec::new() }
    }

    /// Adds the extreme rows of a fit with absorbed effects. `gram` is the packed lower triangle over the model's
    /// slots, followed by the indicator of each such row; `weights` has the weights of those rows.
    pub fn add_extreme_rows(&mut self, gram: &[DoubleDouble], weights: &[f64]) {
        let slot_count = self.residual_combination.len();
        for (slot, &weight) in (slot_count..).zip(weights) {
            let gram_row = &gram[slot * (slot + 1) / 2..][..=slot];
            let equations = self.build_normal_equations(gram, ABSORBED_SPAN_TOLERANCE);
            let extreme_row = equations.compute_leave_one_out(&gram_row[..slot_count], gram_row[slot], weight);
            self.extreme_rows.push(extreme_row);
        }
    }

    fn build_normal_equations<'a>(&'a self, gram: &'a [DoubleDouble], span_tolerance: f64) -> NormalEquations<'a> {
        NormalEquations {
            gram,
            inverse: &self.get_inverse().packed,
            residual_combination: &self.residual_combination,
            span_tolerance,
        }
    }

    pub fn get_inverse(&self) -> &PackedSymmetric<DoubleDouble> {
        &self.inverse.matrix
    }

    pub fn get_gram(&self) -> &PackedSymmetric<DoubleDouble> {
        &self.gram
    }

    /// `block` must be centered. The residual of an incomplete row is zero.
    pub fn compute_residuals<T: Real>(&self, block: &Block<T>, residuals: &mut [f64; BLOCK_ROWS]) {
        evaluate_linear_form(block, &self.residual_combination, residuals)
    }

    /// The variance of each row's fitted value, in units of the error variance.
    pub fn compute_prediction_variances<T: Real>(&self, block: &Block<T>, variances: &mut [f64; BLOCK_ROWS]) {
        evaluate_quadratic_form(block, &self.inverse, variances);
        if let Some(node) = block.plan.layout.absorbed_leverage {
            variances.iter_mut().zip(block.values.get(node).hi).for_each(|(variance, absorbed)| *variance += absorbed);
        }
    }

    /// Computes the leverages by their closed form, and returns the indices of the extreme rows, where that form is
    /// inaccurate. If `rss` is given, a row is also extreme if, by `diagnostics.residuals`, it contributes nearly all
    /// of `rss`.
    pub fn find_extreme_rows<T: Real>(
        &self,
        block: &Block<T>,
        rss: Option<f64>,
        diagnostics: &mut RowDiagnostics,
    ) -> Vec<usize> {
        let RowDiagnostics { residuals, leverages, one_minus_leverages, .. } = diagnostics;
        let weights = &block.filter.weights;
        let row_count = block.row_count.min(BLOCK_ROWS);
        self.compute_prediction_variances(block, leverages);
        let max_reduction = rss.filter(|&rss| rss > 0.0).map(|rss| rss * (1.0 - EXTREME_FRACTION));
        let dominates_rss = |i: usize, one_minus_leverage: f64| {
            max_reduction.is_some_and(|maximum| weights[i] * residuals[i] * residuals[i] > maximum * one_minus_leverage)
        };
        let has_candidates = vectorized!({
            let mut has_high_leverage = false;
            for i in 0..row_count {
                leverages[i] = if weights[i] > 0.0 { weights[i] * leverages[i] } else { 0.0 };
                one_minus_leverages[i] = 1.0 - leverages[i];
                has_high_leverage |= one_minus_leverages[i] < EXTREME_FRACTION;
            }
            let has_dominant_row = max_reduction.is_some()
                && (0..row_count).fold(false, |has_any, i| has_any | dominates_rss(i, one_minus_leverages[i]));
            has_high_leverage | has_dominant_row
        });
        let mut indices = Vec::new();
        if !has_candidates {
            return indices;
        }
        for i in 0..row_count {
            let mut is_extreme = one_minus_leverages[i] < EXTREME_FRACTION;
            let mut has_leverage_one = is_extreme && self.is_singleton(block, i);
            if is_extreme && let Some(node) = block.plan.layout.absorbed_leverage {
                // The effects alone can fit as many rows nearly exactly as there are levels.
                let one_minus_absorbed = 1.0 - weights[i] * block.values.get(node).hi[i];
                if one_minus_absorbed < ABSORBED_LEVERAGE_TOLERANCE {
                    has_leverage_one = block.plan.layout.effects.len() > 1;
                } else {
                    is_extreme = one_minus_leverages[i] < one_minus_absorbed / 2.0;
                }
            }
            if has_leverage_one {
                leverages[i] = 1.0;
                one_minus_leverages[i] = 0.0;
            } else if is_extreme || dominates_rss(i, one_minus_leverages[i]) {
                indices.push(i);
            }
        }
        indices
    }

    /// Whether `row` has all the weight of an indicator of a sparse term, which proves that its leverage is 1.
    fn is_singleton<T: Real>(&self, block: &Block<T>, row: usize) -> bool {
        block.iter_sparse_terms().any(|(slots, values)| {
            let slot = slots[row] as usize;
            let level_weight = self.gram[(slot, slot)].hi;
            values.hi[row] == 1.0 && level_weight <= block.filter.weights[row] * (1.0 + 2.0 * f64::EPSILON)
        })
    }

    /// Calls [`Self::find_extreme_rows`] and corrects the values of those rows. Fails with [`Error::Imprecise`] on an
    /// extreme row if `T` is `f64` or, with absorbed effects, if it was not passed to [`Self::add_extreme_rows`].
    pub fn compute_leverages<T: Real>(
        &self,
        block: &Block<T>,
        rss: Option<f64>,
        diagnostics: &mut RowDiagnostics,
    ) -> Result<()> {
        diagnostics.extreme_rows.clear();
        for i in self.find_extreme_rows(block, rss, diagnostics) {
            let extreme_row = self.compute_leave_one_out(block, i).ok_or(Error::Imprecise)?;
            diagnostics.residuals[i] = extreme_row.residual;
            diagnostics.one_minus_leverages[i] = extreme_row.one_minus_leverage;
            if extreme_row.one_minus_leverage < 0.5 {
                diagnostics.leverages[i] = 1.0 - extreme_row.one_minus_leverage;
            }
            diagnostics.extreme_rows.push((i, extreme_row));
        }
        Ok(())
    }

    fn compute_leave_one_out<T: Real>(&self, block: &Block<T>, row: usize) -> Option<LeaveOneOut> {
        let layout = &block.plan.layout;
        if !layout.effects.is_empty() {
            let index = block.values.get(layout.extreme_row_index?).hi[row];
            return (index >= 0.0).then(|| self.extreme_rows[index as usize].clone());
        }
        T::EXTENDED.then(|| {
            let weight = block.filter.weights[row];
            let mut cross_products = vec![DoubleDouble::ZERO; block.plan.slot_count()];
            block.for_each_entry(row, |slot, value| cross_products[slot] += value.to_double_double() * weight.into());
            let equations = self.build_normal_equations(&self.gram.packed, SPAN_TOLERANCE);
            equations.compute_leave_one_out(&cross_products, weight.into(), weight)
        })
    }
}
