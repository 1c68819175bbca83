//! A natural logarithm that vectorizes.
//!
//! With `x = 2^k (1 + f)` and `s = f / (2 + f)`, `log x = k log 2 + 2 atanh(s)`. The series of atanh is summed so that
//! its leading part is `f` itself, which keeps the error under one unit in the last place.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::simd::vectorized;

/// The leading 32 bits of log 2, whose product with an exponent is exact, and the remainder.
const LN_2_HI: f64 = f64::from_bits(LN_2.to_bits() & !0x1f_ffff);
const LN_2_LO: f64 = (LN_2 - LN_2_HI) + 2.319_046_813_846_299_6e-17;

/// Returns `k` and `1 + f`. Valid only for normal positive `x`.
#[inline(always)]
fn split_exponent(x: f64) -> (f64, f64) {
    const TWO_52: f64 = (1u64 << 52) as f64;
    let bits = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let k = f64::from_bits(TWO_52.to_bits() | (bits >> 52)) - (TWO_52 + 1023.0);
    (k, f64::from_bits((bits & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits()))
}

#[inline(always)]
fn compute_log_of_normal(x: f64) -> f64 {
    let (k, mantissa) = split_exponent(x);
    let f = mantissa - 1.0;
    let s = f / (2.0 + f);
    let square = s * s;
    let mut series: f64 = 2.0 / 21.0;
    for n in (1..10).rev() {
        series = series.mul_add(square, 2.0 / (2 * n + 1) as f64);
    }
    let half_square = 0.5 * f * f;
    k.mul_add(LN_2_HI, f - (half_square - s.mul_add(series.mul_add(square, half_square), k * LN_2_LO)))
}

/// `out[i] = log(x[i])`
pub fn compute_logs(x: &[f64], out: &mut [f64]) {
    let is_normal = |x: f64| x.to_bits().wrapping_sub(1 << 52) < (0x7fe << 52);
    let is_all_normal = vectorized!({
        let mut is_all_normal = true;
        for (out, &x) in out.iter_mut().zip(x) {
            *out = if x.is_nan() { x } else { compute_log_of_normal(x) };
            is_all_normal &= is_normal(x) | x.is_nan();
        }
        is_all_normal
    });
    if !is_all_normal {
        out.iter_mut().zip(x).filter(|(_, x)| !is_normal(**x)).for_each(|(out, x)| *out = x.ln());
    }
}

/// The sum of the logarithms of the positive values of a block, as the logarithm of their product.
pub fn sum_logs(x: &[f64]) -> f64 {
    const LANE_COUNT: usize = 16;
    let (chunks, remainder) = x.as_chunks::<LANE_COUNT>();
    let (exponents, products, has_subnormal) = vectorized!({
        let mut exponents = [0.0; LANE_COUNT];
        let mut products = [1.0; LANE_COUNT];
        let mut subnormal_counts = [0u64; LANE_COUNT];
        for x in chunks {
            for i in 0..LANE_COUNT {
                let (exponent, mantissa) = split_exponent(if x[i] > 0.0 { x[i] } else { 1.0 });
                exponents[i] += exponent;
                products[i] *= mantissa;
                subnormal_counts[i] += u64::from((x[i] > 0.0) & (x[i] < f64::MIN_POSITIVE));
            }
        }
        (exponents, products, subnormal_counts != [0; LANE_COUNT])
    });
    let sum_scalar_logs = |x: &[f64]| x.iter().filter(|&&x| x > 0.0).map(|x| x.ln()).sum::<f64>();
    if has_subnormal {
        return sum_scalar_logs(x);
    }
    exponents.iter().sum::<f64>() * LN_2 + products.iter().product::<f64>().ln() + sum_scalar_logs(remainder)
}

#[cfg(test)]
mod tests {
    #[test]
    fn sum_logs_skips_zeros_and_accepts_extreme_magnitudes() {
        for extreme in [1.0, 1e300, 1e-300, 5e-324] {
            let x: Vec<f64> = (0..250).map(|i| if i % 50 == 7 { extreme } else { f64::from(i % 9) / 3.0 }).collect();
            let expected: f64 = x.iter().filter(|&&x| x > 0.0).map(|x| x.ln()).sum();
            assert!((super::sum_logs(&x) - expected).abs() < 1e-14 * expected.abs());
        }
    }

    #[test]
    fn logs_match_the_standard_library_to_one_ulp() {
        let full_range = (0..200_000u64).map(|i| f64::from_bits(i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1));
        let near_one = (0..200_000).map(|i| 0.5 + i as f64 / 1e5);
        let x: Vec<f64> = full_range.chain(near_one).chain([0.0, -1.0, 5e-324, f64::INFINITY, f64::NAN]).collect();
        let mut out = vec![0.0; x.len()];
        super::compute_logs(&x, &mut out);
        for (x, actual) in x.iter().zip(out) {
            assert!(actual.to_bits().abs_diff(x.ln().to_bits()) <= 1 || (actual.is_nan() && x.ln().is_nan()), "{x}");
        }
    }
}
