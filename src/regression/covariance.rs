//! The covariance of the coefficients: iid, or the sandwich of any meat with its small-sample factor.

use std::sync::Arc;

use super::shift_algebra::{compute_intercept_covariance, uncenter_variances};
use super::solve::{DOUBLE_GRAM_TOLERANCE, FIRST_BORDERED_SLOT, LeastSquaresFit, factor_bordered};
use crate::aggregate::group_sums::compute_cross_products;
use crate::error::{Error, Result};
use crate::linalg::congruence::multiply_sandwich;
use crate::memory;
use crate::numeric::{DoubleDouble, PackedSymmetric, Precision};
use crate::scan::plan::CONSTANT_SLOT;

/// Below this fraction of the largest ratio of a variance to the bread's, double precision cannot tell it from zero.
const MIN_DOUBLE_VARIANCE_RATIO: f64 = 1e-8;
/// In double precision, the terms of a variance may be at most this many times as large as their sum.
const MAX_DOUBLE_CANCELLATION: f64 = 1e5;
/// The relative error of residuals, which are rounded to double precision.
const RESIDUAL_ERROR: f64 = 1e-13;
/// The same with the error of the iteration for absorbed effects.
const ABSORBED_RESIDUAL_ERROR: f64 = 1e-10;
/// The relative residual norm that a covariance in extended precision can tell from zero.
const EXTENDED_RANK_TOLERANCE: f64 = 1e-14;

/// The estimators whose meat the core computes.
#[derive(Clone, Copy, PartialEq)]
pub enum VcovType {
    Iid,
    Hc0,
    Hc1,
    Hc2,
    Hc3,
    NeweyWest,
    Cluster,
}

impl VcovType {
    pub fn needs_leverage(self) -> bool {
        matches!(self, Self::Hc2 | Self::Hc3)
    }
}

/// The cross-products of the scores.
#[derive(Clone)]
pub struct Meat {
    pub matrix: Arc<PackedSymmetric<DoubleDouble>>,
    /// The scores of extreme rows, already multiplied by the bread, in row-major order. In `matrix` their rounding errors
    /// would exceed the other rows' terms.
    pub extreme_row_scores: Vec<DoubleDouble>,
    /// The first row of leverage 1, if the meat divides by `1 - h` and is therefore undefined.
    pub unit_leverage_row: Option<usize>,
}

impl Meat {
    pub fn from_matrix(matrix: PackedSymmetric<DoubleDouble>) -> Self {
        Self { matrix: Arc::new(matrix), extreme_row_scores: Vec::new(), unit_leverage_row: None }
    }

    pub fn merge(&mut self, other: &Meat) {
        Arc::make_mut(&mut self.matrix).add(&other.matrix);
        memory::extend(&mut self.extreme_row_scores, other.extreme_row_scores.iter().copied());
        self.unit_leverage_row = self.unit_leverage_row.or(other.unit_leverage_row);
    }
}

/// What a sandwich's small-sample factor, degrees of freedom and rounding error depend on.
#[derive(Clone, Copy)]
pub struct SampleCounts {
    pub row_count: usize,
    pub df_resid: usize,
    /// The parameters that the factor counts. Absorbed effects that are nested in clusters are not among them.
    pub parameter_count: usize,
    /// The clusters or periods, if the scores are summed by those.
    pub group_count: Option<usize>,
    pub has_absorbed_effects: bool,
}

impl SampleCounts {
    /// The factors of R's sandwich and of fixest. NaN if no degrees of freedom are left.
    pub fn compute_small_sample_factor(&self, vcov_type: VcovType) -> f64 {
        if self.df_resid == 0 || self.row_count <= self.parameter_count {
            return f64::NAN;
        }
        let n = self.row_count as f64;
        let k = self.parameter_count as f64;
        match self.group_count.map(|count| count as f64) {
            Some(g) if g > 1.0 => g / (g - 1.0) * (n - 1.0) / (n - k),
            Some(_) => f64::NAN,
            None if matches!(vcov_type, VcovType::Hc1 | VcovType::NeweyWest) => n / (n - k),
            None => 1.0,
        }
    }

    fn get_df(&self) -> usize {
        self.group_count.map_or(self.df_resid, |count| count.saturating_sub(1))
    }
}

/// `scale * matrix`, by slot, for the coefficients of the centered columns.
pub struct Covariance {
    pub fit: LeastSquaresFit,
    /// `None` stands for the inverse of the cross-products.
    pub matrix: Option<Arc<PackedSymmetric<DoubleDouble>>>,
    pub scale: f64,
    /// Of t, and the second of F.
    pub df: usize,
    /// As in [`UnscaledCovariance`].
    pub variance_tolerance: Option<f64>,
    /// Whether negative eigenvalues were set to zero, which is so only in a fit that was saved in format 1.
    pub has_clipped_eigenvalues: bool,
}

impl Covariance {
    pub fn from_iid(fit: LeastSquaresFit, df_resid: usize) -> Self {
        let scale = if df_resid > 0 { fit.solution.rss / df_resid as f64 } else { f64::NAN };
        Self { fit, matrix: None, scale, df: df_resid, variance_tolerance: None, has_clipped_eigenvalues: false }
    }

    /// The sandwich for `fit`, which is all NaN without a defined `meat`. The scores are those of `meat_fit`, which is
    /// `fit` or a more precise copy with the same shift. Fails with [`Error::Imprecise`] if it must be more precise.
    pub fn from_meat(
        fit: LeastSquaresFit,
        meat: Option<&Meat>,
        small_sample_factor: f64,
        counts: &SampleCounts,
        meat_fit: &LeastSquaresFit,
    ) -> Result<Self> {
        let (matrix, scale, variance_tolerance) = match meat.filter(|meat| meat.unit_leverage_row.is_none()) {
            Some(meat) => {
                let (matrix, variance_tolerance) = compute_sandwich(meat_fit, meat, counts)?;
                (matrix, small_sample_factor, variance_tolerance)
            }
            None => {
                let undefined = DoubleDouble { hi: f64::NAN, lo: f64::NAN };
                let entries = memory::allocate_filled(undefined, fit.solution.inverse.packed.len());
                (PackedSymmetric::from_packed(entries), f64::NAN, None)
            }
        };
        Ok(Self {
            fit,
            matrix: Some(Arc::new(matrix)),
            scale,
            df: counts.get_df(),
            variance_tolerance,
            has_clipped_eigenvalues: false,
        })
    }

    pub fn get_unscaled(&self) -> UnscaledCovariance<'_> {
        let solution = &*self.fit.solution;
        UnscaledCovariance {
            matrix: self.matrix.as_ref().unwrap_or(&solution.inverse),
            bread: &solution.inverse,
            variance_tolerance: self.variance_tolerance,
            // A repair was carried out in double precision.
            is_extended: solution.precision == Precision::Extended && !self.has_clipped_eigenvalues,
        }
    }

    /// The scaled covariance of the uncentered coefficients `slots`, in row-major order.
    pub fn compute_uncentered(&self, slots: &[usize]) -> Vec<f64> {
        let matrix = self.get_unscaled().matrix;
        let (intercept_row, intercept_variance) = compute_intercept_covariance(&self.fit.moments.shift, matrix);
        let get_entry = |i: usize, j: usize| match (i, j) {
            (CONSTANT_SLOT, CONSTANT_SLOT) => intercept_variance,
            (CONSTANT_SLOT, slot) | (slot, CONSTANT_SLOT) => intercept_row[slot].hi,
            _ => matrix[(i, j)].hi,
        };
        let mut entries = memory::with_capacity(slots.len() * slots.len());
        slots.iter().for_each(|&i| entries.extend(slots.iter().map(|&j| get_entry(i, j) * self.scale)));
        entries
    }

    /// For each of `slots`, whether its uncentered variance is negative by more than rounding error.
    pub fn find_negative_variances(&self, slots: &[usize]) -> Vec<bool> {
        let UnscaledCovariance { matrix, bread, variance_tolerance, .. } = self.get_unscaled();
        let [variances, unit_variances] = [matrix, bread].map(|part| uncenter_variances(&self.fit.moments.shift, part));
        slots.iter().map(|&slot| variances[slot] < -variance_tolerance.unwrap_or(0.0) * unit_variances[slot]).collect()
    }
}

/// The unscaled sandwich and its variance tolerance.
fn compute_sandwich(
    fit: &LeastSquaresFit,
    meat: &Meat,
    counts: &SampleCounts,
) -> Result<(PackedSymmetric<DoubleDouble>, Option<f64>)> {
    let solution = &*fit.solution;
    let bread = &*solution.inverse;
    let mut matrix = match solution.precision {
        Precision::Double => multiply_sandwich::<f64>(bread, &meat.matrix)?,
        Precision::Extended => multiply_sandwich::<DoubleDouble>(bread, &meat.matrix)?,
    };
    let mean_square = if solution.is_perfect { 0.0 } else { solution.rss / counts.row_count as f64 };
    // The ratio of a variance to the bread's does not depend on the units of the columns or of the weights.
    let ratios = (0..bread.size).filter(|&j| bread[(j, j)].hi > 0.0).map(|j| matrix[(j, j)].hi / bread[(j, j)].hi);
    let max_ratio = ratios.map(f64::abs).fold(mean_square, f64::max);
    if solution.precision == Precision::Double {
        let shift = &fit.moments.shift;
        let variances = uncenter_variances(shift, &matrix);
        let is_negligible =
            |(variance, unit): (&f64, f64)| variance.abs() < MIN_DOUBLE_VARIANCE_RATIO * max_ratio * unit;
        if variances.iter().zip(uncenter_variances(shift, bread)).any(is_negligible)
            || has_cancellation(shift, bread, &meat.matrix, &variances)
        {
            return Err(Error::Imprecise);
        }
    }
    if !meat.extreme_row_scores.is_empty() {
        matrix.add(&compute_cross_products(&meat.extreme_row_scores, bread.size, bread.size));
    }
    let residual_error = if counts.has_absorbed_effects { ABSORBED_RESIDUAL_ERROR } else { RESIDUAL_ERROR };
    let relative_tolerance = (100.0 * solution.relative_error).max(residual_error.powi(2));
    Ok((matrix, (mean_square > 0.0).then_some(relative_tolerance * max_ratio)))
}

/// Whether one of the sandwich's `variances` is left by the cancellation of much larger terms, as when the errors of one
/// group are far smaller than those of another.
fn has_cancellation(
    shift: &[f64],
    bread: &PackedSymmetric<DoubleDouble>,
    meat: &PackedSymmetric<DoubleDouble>,
    variances: &[f64],
) -> bool {
    let (intercept_row, _) = compute_intercept_covariance(shift, bread);
    !(0..shift.len()).all(|j| {
        let get_weight = |k: usize| if j == CONSTANT_SLOT { intercept_row[k].hi } else { bread[(j, k)].hi };
        let terms: f64 = (0..shift.len()).map(|k| get_weight(k).powi(2) * meat[(k, k)].hi.abs()).sum();
        terms.is_nan() || terms <= MAX_DOUBLE_CANCELLATION * variances[j].abs()
    })
}

/// The covariance of some estimates, before its scale.
#[derive(Clone, Copy)]
pub struct UnscaledCovariance<'a> {
    pub matrix: &'a PackedSymmetric<DoubleDouble>,
    /// Their covariance under iid errors of unit variance.
    pub bread: &'a PackedSymmetric<DoubleDouble>,
    /// The rounding error of `matrix`, as a multiple of `bread`. `None` if `matrix` cannot be all rounding error.
    pub variance_tolerance: Option<f64>,
    pub is_extended: bool,
}

impl UnscaledCovariance<'_> {
    /// `variance`, or NaN if it is negative or rounding error beside the `unit_variance` that `bread` gives.
    pub fn validate_variance(&self, variance: f64, unit_variance: f64) -> f64 {
        match self.variance_tolerance {
            Some(tolerance) if variance <= tolerance * unit_variance => f64::NAN,
            None if variance < 0.0 => 0.0,
            _ => variance,
        }
    }

    /// Whether every combination of the estimates `indices` has a variance above the tolerance.
    pub fn exceeds_variance_tolerance(&self, indices: &[usize]) -> Result<bool> {
        let Some(tolerance) = self.variance_tolerance else { return Ok(true) };
        let get_excess = |i: usize, j: usize| {
            self.matrix[(indices[i], indices[j])] - self.bread[(indices[i], indices[j])] * tolerance.into()
        };
        Ok(factor_bordered(indices.len(), get_excess, &[], 0.0)?.aliases.is_empty())
    }

    /// What each of the estimates `indices` adds to `d' V^-1 d` after the earlier ones. All are NaN unless `V` is positive
    /// definite.
    pub fn decompose_chi_squared(&self, estimates: &[DoubleDouble], indices: &[usize]) -> Result<Vec<f64>> {
        // The statistic is what a regression explains whose cross-products are V, and d with the response.
        let selected: Vec<DoubleDouble> = indices.iter().map(|&index| estimates[index]).collect();
        let is_precise = self.is_extended || self.variance_tolerance.is_some();
        let tolerance = if is_precise { EXTENDED_RANK_TOLERANCE } else { DOUBLE_GRAM_TOLERANCE };
        let get_entry = |i: usize, j: usize| self.matrix[(indices[i], indices[j])];
        let solution = factor_bordered(indices.len(), get_entry, &selected, tolerance)?;
        if solution.aliases.is_empty() && self.exceeds_variance_tolerance(indices)? {
            return Ok(solution.sequential_sum_squares[FIRST_BORDERED_SLOT..].to_vec());
        }
        Ok(vec![f64::NAN; indices.len()])
    }
}
