//! Coefficients and covariances of the user's columns, from those of the shifted ones.
//!
//! Only the intercept differs. It is `c_y + a'b`, where `c` is the shift, and `a` has 1 for the constant, 0 for the
//! response and `-c_j` for each other slot.

use crate::numeric::simd::vectorized;
use crate::numeric::{DoubleDouble, PackedSymmetric, multiply_symmetric};
use crate::scan::plan::{CONSTANT_SLOT, RESPONSE_SLOT};

/// `a'x`
#[inline(always)]
pub fn uncenter_intercept(shift: &[f64], get_entry: impl Fn(usize) -> DoubleDouble) -> DoubleDouble {
    let mut sum = get_entry(CONSTANT_SLOT);
    for slot in RESPONSE_SLOT + 1..shift.len() {
        sum += get_entry(slot) * (-shift[slot]).into();
    }
    sum
}

pub fn uncenter_coefficients(shift: &[f64], coefficients: &[DoubleDouble]) -> Vec<f64> {
    let mut uncentered: Vec<f64> = coefficients.iter().map(|coefficient| coefficient.hi).collect();
    let intercept = vectorized!(uncenter_intercept(shift, |slot| coefficients[slot]) + shift[RESPONSE_SLOT].into());
    uncentered[CONSTANT_SLOT] = intercept.hi;
    uncentered
}

/// The covariance of the uncentered intercept with each centered coefficient, and its own variance.
pub fn compute_intercept_covariance(
    shift: &[f64],
    covariance: &PackedSymmetric<DoubleDouble>,
) -> (Vec<DoubleDouble>, f64) {
    let mut a: Vec<DoubleDouble> = shift.iter().map(|&shift| (-shift).into()).collect();
    a[CONSTANT_SLOT] = 1.0.into();
    a[RESPONSE_SLOT] = 0.0.into();
    let row = multiply_symmetric(&covariance.packed, &a);
    let variance = vectorized!(uncenter_intercept(shift, |slot| row[slot])).hi;
    (row, variance)
}

pub fn uncenter_variances(shift: &[f64], covariance: &PackedSymmetric<DoubleDouble>) -> Vec<f64> {
    let mut variances: Vec<f64> = (0..shift.len()).map(|slot| covariance[(slot, slot)].hi).collect();
    variances[CONSTANT_SLOT] = compute_intercept_covariance(shift, covariance).1;
    variances
}
