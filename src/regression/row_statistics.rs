//! Statistics that have one value for each row: residuals, fitted values, leverage, influence and estimability.
//!
//! With weight `w`, residual `e` and leverage `h`, the influence measures are the closed forms of Belsley, Kuh and
//! Welsch (1980), applied to the rows scaled by `sqrt(w)`.

use super::fitted_model::{FittedModel, RowDiagnostics};
use super::shift_algebra::{compute_intercept_covariance, uncenter_intercept};
use super::solve::Alias;
use crate::error::Result;
use crate::kernel::evaluate_linear_form;
use crate::memory;
use crate::numeric::simd::{make_nan_mask, vectorized};
use crate::numeric::{BLOCK_ROWS, DoubleDouble, Real};
use crate::parallel::Cost;
use crate::scan::block::Block;
use crate::scan::centering::Centering;
use crate::scan::driver::fill_rows;
use crate::scan::plan::{CONSTANT_SLOT, Plan};
use crate::scan::statistics::ScanStatistics;

/// The tolerance of an alias bounds the norm of a column. One row may have this multiple of the corresponding root mean
/// square.
const ALIAS_ROW_TOLERANCE_FACTOR: f64 = 30.0;
/// The rounding error allowed in a row's value of an alias, relative to the sum of the absolute values of its terms. It
/// matters in rows far from the data of the fit.
const ALIAS_ROUNDING_TOLERANCE: f64 = 1e-9;

/// The statistics of a fit that scale the influence measures.
#[derive(Clone, Copy)]
pub struct ResidualStatistics {
    pub rss: f64,
    pub df_resid: f64,
    pub parameter_count: f64,
}

#[derive(Clone, Copy)]
pub enum InfluenceMeasure {
    StandardizedResidual,
    StudentizedResidual,
    CooksDistance,
    Dffits,
    /// The factor by which `x' (X'WX)^-1` is multiplied to give the change in the coefficients, in standard errors.
    DfbetasScale,
}

pub enum RowStatistic<'a> {
    /// The plan's response.
    Value,
    Weight,
    Residual(&'a FittedModel),
    /// The residual times the square root of the weight. The second field is the value for a row of zero weight.
    WeightedResidual(&'a FittedModel, f64),
    Fitted(&'a FittedModel),
    PredictionVariance(&'a FittedModel),
    Leverage(&'a FittedModel),
    Influence(&'a FittedModel, ResidualStatistics, InfluenceMeasure),
    /// The weight of a row whose leave-one-out quantities need [`super::leave_one_out`], else 0.
    ExtremeRowWeight(&'a FittedModel, ResidualStatistics),
    /// 1 if the row satisfies every alias of the fit, else 0.
    IsEstimable(&'a FittedModel, &'a [Alias]),
}

impl RowStatistic<'_> {
    pub fn estimate_cost<T: Real>(&self, plan: &Plan) -> Cost {
        match self {
            Self::PredictionVariance(_)
            | Self::Leverage(_)
            | Self::Influence(..)
            | Self::ExtremeRowWeight(..)
            | Self::IsEstimable(..) => {
                Cost { row: plan.estimate_quadratic_cost(T::EXTENDED).row, ..plan.estimate_linear_cost() }
            }
            _ => plan.estimate_linear_cost(),
        }
    }

    /// `block` must be loaded. The value of an incomplete row is NaN.
    pub fn evaluate_block<T: Real>(&self, block: &mut Block<T>, output: &mut [f64; BLOCK_ROWS]) -> Result<()> {
        match *self {
            Self::Value => output[..block.row_count].copy_from_slice(block.values.get(block.plan.layout.observed).hi),
            Self::Weight => *output = block.filter.weights,
            Self::Residual(model) => {
                block.apply_centering(&model.centering);
                model.compute_residuals(block, output);
            }
            Self::WeightedResidual(model, zero_weight_value) => {
                block.apply_centering(&model.centering);
                model.compute_residuals(block, output);
                if block.plan.layout.weights.is_some() {
                    vectorized!(for (value, &weight) in output.iter_mut().zip(&block.filter.weights) {
                        *value = if weight > 0.0 { *value * weight.sqrt() } else { zero_weight_value };
                    })
                }
            }
            Self::Fitted(model) => {
                block.apply_centering(&model.centering);
                model.compute_residuals(block, output);
                let observed = block.values.get(block.plan.layout.observed).hi;
                vectorized!(output.iter_mut().zip(observed).for_each(|(value, response)| *value = response - *value));
            }
            Self::PredictionVariance(model) => {
                block.apply_centering(&model.centering);
                model.compute_prediction_variances(block, output);
            }
            Self::Leverage(model) => {
                let mut diagnostics = RowDiagnostics::default();
                block.apply_centering(&model.centering);
                model.compute_leverages(block, None, &mut diagnostics)?;
                *output = diagnostics.leverages;
            }
            Self::ExtremeRowWeight(model, statistics) => {
                let mut diagnostics = RowDiagnostics::default();
                block.apply_centering(&model.centering);
                model.compute_residuals(block, &mut diagnostics.residuals);
                output.fill(0.0);
                for i in model.find_extreme_rows(block, Some(statistics.rss), &mut diagnostics) {
                    output[i] = block.filter.weights[i];
                }
            }
            Self::Influence(model, statistics, measure) => {
                block.apply_centering(&model.centering);
                compute_influence(block, model, statistics, measure, &mut RowDiagnostics::default(), output)?;
            }
            Self::IsEstimable(model, aliases) => {
                block.apply_centering(&model.centering);
                flag_estimable_rows(block, model, aliases, output);
            }
        }
        if !block.filter.is_all_complete {
            let mask_with_nan = make_nan_mask();
            vectorized!(for (value, &complete) in output.iter_mut().zip(&block.filter.complete) {
                *value = mask_with_nan(complete == 0.0, *value);
            })
        }
        Ok(())
    }
}

fn compute_influence<T: Real>(
    block: &Block<T>,
    model: &FittedModel,
    statistics: ResidualStatistics,
    measure: InfluenceMeasure,
    diagnostics: &mut RowDiagnostics,
    output: &mut [f64; BLOCK_ROWS],
) -> Result<()> {
    use InfluenceMeasure::{CooksDistance, DfbetasScale, Dffits, StandardizedResidual, StudentizedResidual};

    let ResidualStatistics { rss, df_resid, parameter_count } = statistics;
    let needs_deleted_variances = df_resid > 1.0 && !matches!(measure, StandardizedResidual | CooksDistance);
    model.compute_residuals(block, &mut diagnostics.residuals);
    model.compute_leverages(block, needs_deleted_variances.then_some(rss), diagnostics)?;
    let RowDiagnostics { residuals, leverages, one_minus_leverages, extreme_rows } = &*diagnostics;
    let inverse_variance = if rss > 0.0 { df_resid / rss } else { f64::NAN };
    let weights = &block.filter.weights;
    let mut sqrt_weights = block.filter.weights;
    if block.plan.layout.weights.is_some() {
        vectorized!(sqrt_weights.iter_mut().for_each(|weight| *weight = weight.sqrt()));
    }
    let mut deleted_variances = [f64::NAN; BLOCK_ROWS];
    if needs_deleted_variances {
        vectorized!(for i in 0..BLOCK_ROWS {
            let deleted_rss = rss - weights[i] * residuals[i] * residuals[i] / one_minus_leverages[i];
            deleted_variances[i] = deleted_rss / (df_resid - 1.0);
        });
        extreme_rows.iter().for_each(|(i, row)| deleted_variances[*i] = row.deleted_rss / (df_resid - 1.0));
    }
    // The parameters are the weighted residual, `h`, `1 - h`, `sqrt(w)`, and the error variance without the row.
    macro_rules! fill_output {
        (|$e:ident, $h:pat_param, $one_minus_h:ident, $sqrt_w:ident, $variance:pat_param| $value:expr) => {
            vectorized!(for i in 0..BLOCK_ROWS {
                let $sqrt_w = sqrt_weights[i];
                let $e = residuals[i] * $sqrt_w;
                let $h = leverages[i];
                let $one_minus_h = one_minus_leverages[i];
                let $variance = deleted_variances[i];
                output[i] = if ($sqrt_w > 0.0) & ($one_minus_h > 0.0) & (rss > 0.0) { $value } else { f64::NAN };
            })
        };
    }
    match measure {
        StandardizedResidual => {
            fill_output!(|e, _, one_minus_h, sqrt_w, _| e * (inverse_variance / one_minus_h).sqrt())
        }
        StudentizedResidual => fill_output!(|e, _, one_minus_h, sqrt_w, variance| e / (variance * one_minus_h).sqrt()),
        CooksDistance => fill_output!(|e, h, one_minus_h, sqrt_w, _| {
            e * e * inverse_variance * h / (parameter_count * one_minus_h * one_minus_h)
        }),
        Dffits => fill_output!(|e, h, one_minus_h, sqrt_w, variance| e * (h.max(0.0) / variance).sqrt() / one_minus_h),
        DfbetasScale => {
            fill_output!(|e, _, one_minus_h, sqrt_w, variance| e * sqrt_w / (variance.sqrt() * one_minus_h))
        }
    }
    Ok(())
}

/// Overwrites the columns of `block` with their absolute values.
fn flag_estimable_rows<T: Real>(
    block: &mut Block<T>,
    model: &FittedModel,
    aliases: &[Alias],
    output: &mut [f64; BLOCK_ROWS],
) {
    let mut alias_values = memory::allocate_zeroed::<[f64; BLOCK_ROWS]>(aliases.len());
    for (alias, values) in aliases.iter().zip(&mut alias_values) {
        evaluate_linear_form(block, &alias.combination, values);
    }
    for column in 0..block.plan.dense_slot_count() + block.plan.layout.sparse.len() {
        block.columns.column_mut(column, block.row_count).update(|_, value| value.hi().abs().into());
    }
    let weight_sum = model.get_gram()[(CONSTANT_SLOT, CONSTANT_SLOT)].hi;
    let tolerance_scale = ALIAS_ROW_TOLERANCE_FACTOR / weight_sum.sqrt();
    output.fill(1.0);
    let mut magnitudes = [0.0; BLOCK_ROWS];
    for (alias, values) in aliases.iter().zip(alias_values) {
        let row_tolerance = alias.tolerance * tolerance_scale;
        let absolute_combination: Vec<DoubleDouble> =
            alias.combination.iter().map(|coefficient| DoubleDouble::from(coefficient.hi.abs())).collect();
        evaluate_linear_form(block, &absolute_combination, &mut magnitudes);
        for i in 0..block.row_count {
            if values[i].abs() > row_tolerance + ALIAS_ROUNDING_TOLERANCE * magnitudes[i] {
                output[i] = 0.0;
            }
        }
    }
}

pub fn evaluate_rows<T: Real>(plan: &Plan, statistic: &RowStatistic) -> Result<(Vec<f64>, ScanStatistics)> {
    fill_rows::<T, f64>(plan, statistic.estimate_cost::<T>(plan), 1, |block, values, output| {
        statistic.evaluate_block(block, values)?;
        output.copy_from_slice(&values[..output.len()]);
        Ok(())
    })
}

/// The change in the coefficient of each of `slots` when each row is omitted, in standard errors and in row-major
/// order; NaN for an aliased slot.
pub fn compute_dfbetas<T: Real>(
    plan: &Plan,
    model: &FittedModel,
    statistics: ResidualStatistics,
    slots: &[usize],
) -> Result<(Vec<f64>, ScanStatistics)> {
    let shift = &model.centering.shift;
    let inverse = model.get_inverse();
    let mut directions: Vec<Vec<DoubleDouble>> = Vec::new();
    let mut unscaled_standard_errors = Vec::new();
    for &slot in slots {
        let (covariances, variance) = match slot {
            CONSTANT_SLOT => compute_intercept_covariance(shift, inverse),
            _ => ((0..plan.slot_count()).map(|j| inverse[(slot, j)]).collect(), inverse[(slot, slot)].hi),
        };
        directions.push(memory::collect(covariances.into_iter().map(|entry| entry / variance.sqrt().into())));
        unscaled_standard_errors.push(variance.sqrt());
    }
    let cost = RowStatistic::Influence(model, statistics, InfluenceMeasure::DfbetasScale).estimate_cost::<T>(plan);
    fill_rows::<T, f64>(plan, cost, slots.len(), |block, scales, output| {
        let mut diagnostics = RowDiagnostics::default();
        let mut projections = [0.0; BLOCK_ROWS];
        block.apply_centering(&model.centering);
        compute_influence(block, model, statistics, InfluenceMeasure::DfbetasScale, &mut diagnostics, scales)?;
        for (j, (direction, &slot)) in directions.iter().zip(slots).enumerate() {
            evaluate_linear_form(block, direction, &mut projections);
            for (i, extreme_row) in &diagnostics.extreme_rows {
                let get_entry = |slot: usize| extreme_row.sensitivity[slot];
                let sensitivity =
                    if slot == CONSTANT_SLOT { uncenter_intercept(shift, get_entry) } else { get_entry(slot) };
                projections[*i] = sensitivity.hi / (block.filter.weights[*i] * unscaled_standard_errors[j]);
            }
            output.chunks_exact_mut(slots.len()).enumerate().for_each(|(i, row)| row[j] = projections[i] * scales[i]);
        }
        Ok(())
    })
}

/// The columns `slots` of the design matrix, in row-major order; NaN in incomplete rows.
pub fn build_matrix(plan: &Plan, slots: &[usize]) -> Result<(Vec<f64>, ScanStatistics)> {
    let centering = Centering::from_shift(vec![0.0; plan.slot_count()]);
    let mut column_indices: Vec<Option<usize>> = vec![None; plan.slot_count()];
    slots.iter().enumerate().for_each(|(j, &slot)| column_indices[slot] = Some(j));
    fill_rows::<f64, f64>(plan, plan.estimate_linear_cost(), slots.len(), |block, _, output| {
        block.apply_centering(&centering);
        for (i, row) in output.chunks_exact_mut(slots.len()).enumerate() {
            block.for_each_entry(i, |slot, value| {
                if let Some(j) = column_indices[slot] {
                    row[j] += value;
                }
            });
            if block.filter.complete[i] == 0.0 {
                row.fill(f64::NAN);
            }
        }
        Ok(())
    })
}

/// The numerator of the Durbin-Watson statistic over a sequence of values. NaN values are skipped.
#[derive(Clone, Copy)]
pub struct SquaredDifferences {
    /// NaN if the sequence is empty.
    pub first: f64,
    /// NaN if the sequence is empty.
    pub last: f64,
    /// The sum of the squared differences between consecutive values.
    pub total: f64,
}

impl SquaredDifferences {
    // Inlined into its binding, the loop keeps its sum on the stack and takes three times as long.
    #[inline(never)]
    pub fn from_values(values: &[f64]) -> Self {
        let mut values = values.iter().copied().filter(|value| !value.is_nan());
        let first = values.next().unwrap_or(f64::NAN);
        let (last, total) =
            values.fold((first, 0.0), |(previous, total), value| (value, total + (value - previous).powi(2)));
        Self { first, last, total }
    }

    /// The result for the concatenation of the two sequences.
    pub fn merge(self, following: Self) -> Self {
        if self.first.is_nan() {
            return following;
        }
        if following.first.is_nan() {
            return self;
        }
        let total = self.total + following.total + (following.first - self.last).powi(2);
        Self { first: self.first, last: following.last, total }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn squared_differences_merge_at_every_split() {
        let values = [f64::NAN, 1.0, 4.0, f64::NAN, 2.0, f64::NAN];
        for split_index in 0..=values.len() {
            let (head, tail) = values.split_at(split_index);
            let merged = SquaredDifferences::from_values(head).merge(SquaredDifferences::from_values(tail));
            assert_eq!((merged.first, merged.last, merged.total), (1.0, 2.0, 13.0));
        }
    }
}
