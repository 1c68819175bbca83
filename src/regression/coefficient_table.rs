//! Estimates, standard errors and t statistics, for the columns as the user gave them.

use super::covariance::Covariance;
use super::shift_algebra::{uncenter_coefficients, uncenter_variances};

/// Each has an entry for every reported slot.
pub struct CoefficientTable<'a> {
    pub estimates: &'a mut [f64],
    /// NaN where a variance is negative or rounding error.
    pub standard_errors: &'a mut [f64],
    pub t_values: &'a mut [f64],
}

impl<'a> CoefficientTable<'a> {
    /// Removes the first `count` entries, and returns them.
    pub fn split_off_front(&mut self, count: usize) -> Self {
        let split = |column: &mut &'a mut [f64]| column.split_off_mut(..count).expect("the table has enough entries");
        Self {
            estimates: split(&mut self.estimates),
            standard_errors: split(&mut self.standard_errors),
            t_values: split(&mut self.t_values),
        }
    }

    pub fn fill_undefined(&mut self) {
        self.estimates.fill(f64::NAN);
        self.standard_errors.fill(f64::NAN);
        self.t_values.fill(f64::NAN);
    }

    /// All three entries are NaN for a slot that is aliased, or for which `is_inestimable` holds.
    pub fn fill(&mut self, covariance: &Covariance, slots: &[usize], is_inestimable: impl Fn(usize) -> bool) {
        let shift = &covariance.fit.moments.shift;
        let solution = &*covariance.fit.solution;
        let unscaled = covariance.get_unscaled();
        let estimates = uncenter_coefficients(shift, &solution.coefficients);
        let variances = uncenter_variances(shift, unscaled.matrix);
        let needs_unit_variances = covariance.variance_tolerance.is_some() || solution.rounding_sum_squares > 0.0;
        let unit_variances = needs_unit_variances.then(|| uncenter_variances(shift, unscaled.bread));
        for (index, &slot) in slots.iter().enumerate() {
            let unit_variance = unit_variances.as_ref().map_or(0.0, |variances| variances[slot]);
            let is_estimated = solution.is_kept(slot) && !is_inestimable(slot);
            let estimate = if is_estimated { estimates[slot] } else { f64::NAN };
            let variance = unscaled.validate_variance(variances[slot], unit_variance) * covariance.scale;
            let standard_error = if is_estimated { variance.sqrt() } else { f64::NAN };
            // In a perfect fit, the t statistic of an estimate that is rounding error would be a ratio of two such.
            let is_rounding_error = estimate.powi(2) < solution.rounding_sum_squares * unit_variance;
            self.estimates[index] = estimate;
            self.standard_errors[index] = standard_error;
            self.t_values[index] = if is_rounding_error { f64::NAN } else { estimate / standard_error };
        }
    }
}
