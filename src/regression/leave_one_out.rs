//! Leave-one-out quantities of an extreme row: one whose leverage `h` is near 1, or which contributes nearly all of the
//! RSS.
//!
//! For such a row the closed forms `1 - h` and `rss - w e^2 / (1 - h)` cancel. Instead, regress the row's indicator `d`
//! on the design, with coefficients `u`. Then `w (1 - h)` is the residual sum of squares of that regression. As a
//! quadratic form at its minimum, its error is of second order in the errors of `u` and of the absorbed effects.

use crate::memory;
use crate::numeric::simd::vectorized;
use crate::numeric::{DoubleDouble, axpy, dot, multiply_symmetric};

/// A row is extreme if `1 - h`, or the fraction of the RSS that remains without it, is below this.
pub const EXTREME_FRACTION: f64 = 1e-5;
/// An indicator is in the span of the design if its relative residual is below this. It is the default alias tolerance.
pub const SPAN_TOLERANCE: f64 = 1e-13;
/// Replaces `SPAN_TOLERANCE` with absorbed effects, whose iteration stops at a relative residual of 1e-13.
pub const ABSORBED_SPAN_TOLERANCE: f64 = 1e-12;

#[derive(Clone)]
pub struct LeaveOneOut {
    /// Zero if the leverage is 1.
    pub one_minus_leverage: f64,
    pub residual: f64,
    /// The RSS of the fit without the row.
    pub deleted_rss: f64,
    /// `u = (X'WX)^-1 x w`, the derivative of the coefficients with respect to the row's response.
    pub sensitivity: Vec<DoubleDouble>,
}

/// A fit in extended precision. The matrices are packed lower triangles.
pub struct NormalEquations<'a> {
    pub gram: &'a [DoubleDouble],
    pub inverse: &'a [DoubleDouble],
    /// The linear combination of the slots that equals the residual.
    pub residual_combination: &'a [DoubleDouble],
    pub span_tolerance: f64,
}

impl NormalEquations<'_> {
    /// `cross_products` has `d'W` times each slot, `sum_squares` is `d'Wd`, and `weight` is the row's weight. With
    /// absorbed effects, `d` and the slots are the residuals of their projections on the effects.
    pub fn compute_leave_one_out(
        &self,
        cross_products: &[DoubleDouble],
        sum_squares: DoubleDouble,
        weight: f64,
    ) -> LeaveOneOut {
        let compute_gradient = |sensitivity: &[DoubleDouble]| {
            let fitted = multiply_symmetric(self.gram, sensitivity);
            memory::collect(cross_products.iter().zip(fitted).map(|(&product, fitted)| product - fitted))
        };
        let mut sensitivity = multiply_symmetric(self.inverse, cross_products);
        let correction = multiply_symmetric(self.inverse, &compute_gradient(&sensitivity));
        vectorized!(axpy(&mut sensitivity, 1.0.into(), &correction));
        let gradient = compute_gradient(&sensitivity);

        let indicator_rss = sum_squares - dot(&sensitivity, cross_products) - dot(&sensitivity, &gradient);
        let weighted_residual = dot(self.residual_combination, &gradient);
        let rss = dot(self.residual_combination, &multiply_symmetric(self.gram, self.residual_combination));
        let get_norm = |slot: usize| self.gram[slot * (slot + 3) / 2].hi.abs().sqrt();
        let term_norm_sum: f64 =
            sensitivity.iter().enumerate().map(|(slot, coefficient)| coefficient.hi.abs() * get_norm(slot)).sum();
        let is_in_span = indicator_rss.hi <= (self.span_tolerance * (weight.sqrt() + term_norm_sum)).powi(2);
        LeaveOneOut {
            one_minus_leverage: if is_in_span { 0.0 } else { indicator_rss.hi / weight },
            residual: weighted_residual.hi / weight,
            deleted_rss: (rss - weighted_residual * weighted_residual / indicator_rss).hi.max(0.0),
            sensitivity,
        }
    }
}
