//! Least squares from moments, by Cholesky in the order of the formula.
//!
//! Each column `x_j` is regressed on the kept ones before it, which gives coefficients `g` and a residual norm `r`. It
//! is aliased if rounding of the inputs could explain what is left: `r <= tol_j |x_j| + sum |g_k| tol_k |x_k|`, with
//! uncentered norms. The response is one more such column, whose `g` is the solution.

use std::sync::Arc;

use crate::aggregate::moments::Moments;
use crate::error::{Error, Result};
use crate::linalg::sweep::Sweep;
use crate::memory;
use crate::numeric::simd::vectorized;
use crate::numeric::{DoubleDouble, PackedSymmetric, Precision, Real};
use crate::scan::plan::{CONSTANT_SLOT, RESPONSE_SLOT};

/// True aliases leave less than 1e-15 of a column, and real columns such as a quartic in the year more than 1e-11.
pub const DEFAULT_TOLERANCE: f64 = 1e-13;
/// For a column that was rounded to float32.
pub const FLOAT32_TOLERANCE: f64 = 1e-7;
/// The relative residual norm that cross-products in double precision can tell from zero.
pub const DOUBLE_GRAM_TOLERANCE: f64 = 1e-7;
/// The error of a cross-product, relative to the product of its columns' norms.
const DOUBLE_ERROR: f64 = 4.4e-16;
const EXTENDED_ERROR: f64 = 1e-31;
/// The largest estimated relative error of a solution in double precision.
const MAX_RELATIVE_ERROR: f64 = 1e-11;
/// A fit is perfect if its residual norm is at most this fraction of the uncentered norms of its terms.
const PERFECT_FIT_TOLERANCE: f64 = 1e-15;
/// Sums of squares outside this range could overflow or underflow in a covariance.
const SUM_SQUARES_RANGE: std::ops::RangeInclusive<f64> = 1e-140..=1e140;

#[derive(Clone, Copy)]
pub struct SolverOptions<'a> {
    /// The slots of the model's columns, in the order in which they are pivoted.
    pub order: &'a [usize],
    /// The relative uncertainty of each slot's values.
    pub tolerances: &'a [f64],
    /// For each slot, whether it holds an unweighted indicator, whose cross-products are exact counts.
    pub is_exact_indicator: &'a [bool],
    /// Each slot's norm before centering, if the moments do not imply it.
    pub norms: Option<&'a [f64]>,
    /// The rows, less the rank of any absorbed effects.
    pub max_rank: usize,
}

/// A combination of the centered columns that is zero in every row of the data.
#[derive(Clone)]
pub struct Alias {
    pub slot: usize,
    pub combination: Vec<DoubleDouble>,
    /// The norm up to which the combination counted as zero.
    pub tolerance: f64,
}

/// By slot, for the centered columns, with zeros for aliased ones.
#[derive(Clone)]
pub struct Solution {
    pub coefficients: Vec<DoubleDouble>,
    /// The inverse of the cross-products.
    pub inverse: Arc<PackedSymmetric<DoubleDouble>>,
    /// The type I sums of squares: by how much each slot reduces the RSS of the earlier ones.
    pub sequential_sum_squares: Vec<f64>,
    /// The fraction of each slot's norm that the earlier ones leave. Zero for a slot that is aliased or not used.
    pub relative_pivots: Vec<f64>,
    pub aliases: Vec<Alias>,
    pub rss: f64,
    /// Whether rounding of the data could explain the residuals.
    pub is_perfect: bool,
    /// In a perfect fit, the sum of squares that rounding could explain; otherwise zero.
    pub rounding_sum_squares: f64,
    /// The estimated relative error of the inverse.
    pub relative_error: f64,
    pub precision: Precision,
}

impl Solution {
    pub fn is_kept(&self, slot: usize) -> bool {
        self.relative_pivots[slot] > 0.0
    }

    pub fn compute_rank(&self) -> usize {
        (0..self.relative_pivots.len()).filter(|&slot| self.is_kept(slot)).count()
    }

    /// What the regressors explain, after the constant or the absorbed effects.
    pub fn compute_explained_sum_squares(&self) -> f64 {
        self.sequential_sum_squares[CONSTANT_SLOT + 1..].iter().fold(0.0, |total, part| total + part)
    }
}

/// A solution, with the moments that it solves.
#[derive(Clone)]
pub struct LeastSquaresFit {
    pub moments: Arc<Moments>,
    pub solution: Arc<Solution>,
}

/// The Euclidean norm of a column, after and before it is centered.
pub struct Norms {
    pub centered: f64,
    pub uncentered: f64,
}

/// The norm of `z + shift`, from the weighted sums of `z^2`, of `z` and of 1.
#[inline(always)]
pub fn compute_unshifted_norm(sum_squares: f64, sum: f64, weight_sum: f64, shift: f64) -> f64 {
    (sum_squares + shift * (2.0 * sum + shift * weight_sum)).abs().sqrt()
}

#[inline(always)]
pub fn compute_norms(gram: &PackedSymmetric<DoubleDouble>, shift: &[f64], options: &SolverOptions) -> Vec<Norms> {
    let weight_sum = gram[(CONSTANT_SLOT, CONSTANT_SLOT)].hi;
    let compute = |slot: usize| {
        let sum_squares = gram[(slot, slot)].hi;
        let uncentered = compute_unshifted_norm(sum_squares, gram[(slot, CONSTANT_SLOT)].hi, weight_sum, shift[slot]);
        Norms { centered: sum_squares.abs().sqrt(), uncentered: options.norms.map_or(uncentered, |norms| norms[slot]) }
    };
    (0..gram.size).map(compute).collect()
}

fn check_range(gram: &PackedSymmetric<DoubleDouble>, slots: impl Iterator<Item = usize>) -> Result<()> {
    for slot in slots {
        let sum_squares = gram[(slot, slot)].hi;
        // A zero diagonal entry with a nonzero off-diagonal entry in the same row indicates underflow.
        let has_nonzero_product = || (0..gram.size).any(|other| gram[(slot, other)].hi.abs() > 0.0);
        if !(SUM_SQUARES_RANGE.contains(&sum_squares) || sum_squares == 0.0 && !has_nonzero_product()) {
            return Err(Error::OutOfRange { slot });
        }
    }
    Ok(())
}

/// Whether exact counts prove that column `slot` is the combination `g` of `earlier_slots`, rounded to simple fractions.
fn is_exact_alias<T: Real>(
    gram: &PackedSymmetric<DoubleDouble>,
    is_exact_indicator: &[bool],
    slot: usize,
    earlier_slots: &[usize],
    g: &[T],
) -> bool {
    let rounded = earlier_slots.iter().zip(g).map(|(&k, g)| (k, (g.hi() * 256.0).round() / 256.0));
    let terms: Vec<(usize, f64)> = rounded.filter(|(_, g)| *g != 0.0).chain([(slot, -1.0)]).collect();
    let mut sum_squares = DoubleDouble::ZERO;
    for &(i, a) in &terms {
        terms.iter().for_each(|&(j, b)| sum_squares += gram[(i, j)] * (a * b).into());
    }
    terms.iter().all(|&(k, g)| is_exact_indicator[k] && g.abs() < 1024.0) && sum_squares.hi == 0.0
}

/// For `T = f64`, returns `None` if the estimated relative error exceeds `MAX_RELATIVE_ERROR`, or a pivot is within
/// rounding error of its alias tolerance. The moments must then be computed again in extended precision.
pub fn solve<T: Real>(moments: &Moments, options: &SolverOptions) -> Result<Option<Solution>> {
    check_range(&moments.gram, [CONSTANT_SLOT].iter().chain(options.order).chain(&[RESPONSE_SLOT]).copied())?;
    factor_and_solve::<T>(&moments.gram, &moments.shift, options)
}

pub fn solve_extended(moments: &Moments, options: &SolverOptions) -> Result<Solution> {
    Ok(solve::<DoubleDouble>(moments, options)?.expect("extended precision always gives a solution"))
}

/// Solves `moments`, which were computed in `precision`, for the slots `order` in place of `options.order`.
pub fn solve_in_order(
    moments: &Moments,
    options: &SolverOptions,
    order: &[usize],
    precision: Precision,
) -> Result<Solution> {
    if precision == Precision::Extended {
        return solve_extended(moments, &SolverOptions { order, ..*options });
    }
    // The cross-products have the digits of double precision, whatever solves them.
    let norms: Vec<f64> = (0..moments.gram.size).map(|slot| moments.gram[(slot, slot)].hi.sqrt()).collect();
    let tolerances = &vec![DOUBLE_GRAM_TOLERANCE; norms.len()];
    solve_extended(moments, &SolverOptions { order, tolerances, norms: Some(&norms), ..*options })
}

fn factor_and_solve<T: Real>(
    gram: &PackedSymmetric<DoubleDouble>,
    shift: &[f64],
    options: &SolverOptions,
) -> Result<Option<Solution>> {
    vectorized!(sweep_columns::<T>(gram, shift, options))
}

/// The sizes of the terms that cancel in the residual of one column on the earlier ones.
struct TermSizes {
    centered_sum: f64,
    centered_sum_squares: f64,
    uncentered_sum: f64,
    /// The residual norm that rounding of the inputs could explain.
    alias_tolerance: f64,
}

impl TermSizes {
    #[inline(always)]
    fn new<T: Real>(norms: &[Norms], tolerances: &[f64], slot: usize, earlier_slots: &[usize], g: &[T]) -> Self {
        let Norms { centered, uncentered } = norms[slot];
        let mut sizes = Self {
            centered_sum: centered,
            centered_sum_squares: centered * centered,
            uncentered_sum: uncentered,
            alias_tolerance: tolerances[slot] * uncentered,
        };
        for (&k, g) in earlier_slots.iter().zip(g) {
            let centered = g.hi().abs() * norms[k].centered;
            let uncentered = g.hi().abs() * norms[k].uncentered;
            sizes.centered_sum += centered;
            sizes.centered_sum_squares += centered * centered;
            sizes.uncentered_sum += uncentered;
            sizes.alias_tolerance += tolerances[k] * uncentered;
        }
        sizes
    }
}

#[inline(always)]
fn sweep_columns<T: Real>(
    gram: &PackedSymmetric<DoubleDouble>,
    shift: &[f64],
    options: &SolverOptions,
) -> Result<Option<Solution>> {
    let slot_count = gram.size;
    let response_index = options.order.len();
    let unit_error = if T::EXTENDED { EXTENDED_ERROR } else { DOUBLE_ERROR };
    let norms = compute_norms(gram, shift, options);
    let get_slot = |pivot_index: usize| *options.order.get(pivot_index).unwrap_or(&RESPONSE_SLOT);
    let mut sweep = Sweep::new(response_index + 1, |i, j| T::from_double_double(gram[(get_slot(i), get_slot(j))]));
    let mut column = sweep.allocate_column();
    let mut sequential_sum_squares = vec![0.0; slot_count];
    let mut relative_pivots = vec![0.0; slot_count];
    let mut aliases = Vec::new();
    for pivot_index in 0..=response_index {
        sweep.extract_column(pivot_index, &mut column);
        let slot = get_slot(pivot_index);
        let earlier_slots = &options.order[..pivot_index];
        let g = &column[..pivot_index];
        let pivot = column[pivot_index].hi();
        let scatter_by_slot = || {
            let mut by_slot = memory::allocate_zeroed::<DoubleDouble>(slot_count);
            earlier_slots.iter().zip(g).for_each(|(&slot, g)| by_slot[slot] = g.to_double_double());
            by_slot
        };
        let sizes = TermSizes::new(&norms, options.tolerances, slot, earlier_slots, g);
        let pivot_error = 10.0 * unit_error * sizes.centered_sum * sizes.centered_sum;
        let is_saturated = pivot_index - aliases.len() >= options.max_rank;

        if pivot_index == response_index {
            let rss = if is_saturated || pivot <= pivot_error { 0.0 } else { pivot };
            let coefficients = scatter_by_slot();
            let inverse = sweep.into_inverse(slot_count, get_slot)?;
            // The variance inflation factors bound the condition number of the scaled cross-products.
            let kept_slots = earlier_slots.iter().filter(|&&k| relative_pivots[k] > 0.0);
            let inflation: f64 = kept_slots.map(|&k| inverse[(k, k)].hi * gram[(k, k)].hi - 1.0).sum();
            let relative_error = unit_error * (1.0 + inflation);
            let rounding_norm = PERFECT_FIT_TOLERANCE * sizes.uncentered_sum;
            let is_perfect = rss.sqrt() <= rounding_norm;
            let is_rss_accurate = unit_error * sizes.centered_sum_squares <= MAX_RELATIVE_ERROR * rss;
            let is_accurate = T::EXTENDED || relative_error <= MAX_RELATIVE_ERROR && is_rss_accurate;
            return Ok(is_accurate.then(|| Solution {
                coefficients,
                inverse: Arc::new(inverse),
                sequential_sum_squares,
                relative_pivots,
                aliases,
                rss,
                is_perfect,
                rounding_sum_squares: if is_perfect { rounding_norm * rounding_norm } else { 0.0 },
                relative_error,
                precision: T::PRECISION,
            }));
        }

        let min_pivot = sizes.alias_tolerance * sizes.alias_tolerance;
        if !is_saturated && pivot > min_pivot + pivot_error {
            relative_pivots[slot] = pivot.sqrt() / norms[slot].uncentered;
            sweep.apply_pivot(pivot_index, &mut column)?;
            sequential_sum_squares[slot] = (column[response_index] * column[response_index]).hi();
        } else if T::EXTENDED
            || pivot + pivot_error <= min_pivot
            || is_exact_alias(gram, options.is_exact_indicator, slot, earlier_slots, g)
        {
            let mut combination = scatter_by_slot();
            combination[slot] = (-1.0).into();
            aliases.push(Alias { slot, combination, tolerance: sizes.alias_tolerance });
        } else {
            return Ok(None);
        }
    }
    unreachable!("the response is the last pivot")
}

/// The slot that `factor_bordered` gives to the first row of its matrix.
pub const FIRST_BORDERED_SLOT: usize = RESPONSE_SLOT + 1;

/// Factors a symmetric matrix of `size` rows, as a regression on columns with those cross-products. `right_side`, which
/// may be empty, has their products with the response.
pub fn factor_bordered(
    size: usize,
    get_entry: impl Fn(usize, usize) -> DoubleDouble,
    right_side: &[DoubleDouble],
    tolerance: f64,
) -> Result<Solution> {
    let mut gram = PackedSymmetric::zeros(FIRST_BORDERED_SLOT + size);
    for i in 0..size {
        (0..=i).for_each(|j| gram[(FIRST_BORDERED_SLOT + i, FIRST_BORDERED_SLOT + j)] = get_entry(i, j));
    }
    (FIRST_BORDERED_SLOT..).zip(right_side).for_each(|(slot, &product)| gram[(slot, RESPONSE_SLOT)] = product);
    let options = SolverOptions {
        order: &(FIRST_BORDERED_SLOT..gram.size).collect::<Vec<_>>(),
        tolerances: &vec![tolerance; gram.size],
        is_exact_indicator: &[],
        norms: None,
        max_rank: gram.size,
    };
    let solution = factor_and_solve::<DoubleDouble>(&gram, &vec![0.0; gram.size], &options)?;
    Ok(solution.expect("extended precision always gives a solution"))
}

/// `matrix^-1 right_side`, for a positive definite `matrix`.
pub fn solve_symmetric(
    matrix: &PackedSymmetric<DoubleDouble>,
    right_side: &[DoubleDouble],
) -> Result<Vec<DoubleDouble>> {
    let mut solution = factor_bordered(matrix.size, |i, j| matrix[(i, j)], right_side, 0.0)?;
    Ok(solution.coefficients.split_off(FIRST_BORDERED_SLOT))
}

/// The logarithms of the pivots of the principal submatrix `indices`. They add up to the logarithm of its determinant.
pub fn compute_log_pivots(matrix: &PackedSymmetric<DoubleDouble>, indices: &[usize]) -> Result<Vec<f64>> {
    let solution = factor_bordered(indices.len(), |i, j| matrix[(indices[i], indices[j])], &[], 0.0)?;
    let pivots = indices.iter().zip(&solution.relative_pivots[FIRST_BORDERED_SLOT..]);
    Ok(pivots.map(|(&index, relative_pivot)| 2.0 * relative_pivot.ln() + matrix[(index, index)].hi.ln()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aggregate::moments::compute_moments;
    use crate::scan::plan::Plan;

    fn fit_columns<T: Real>(columns: &[Vec<f64>], is_exact_indicator: bool) -> Result<Option<Solution>> {
        let plan = Plan::from_columns(columns);
        let options = SolverOptions {
            order: &[CONSTANT_SLOT].into_iter().chain(2..plan.slot_count()).collect::<Vec<_>>(),
            tolerances: &vec![DEFAULT_TOLERANCE; plan.slot_count()],
            is_exact_indicator: &vec![is_exact_indicator; plan.slot_count()],
            norms: None,
            max_rank: plan.row_count(),
        };
        solve::<T>(&compute_moments::<T>(&plan, None)?.0, &options)
    }

    fn make_column(get_value: impl Fn(f64) -> f64) -> Vec<f64> {
        (0..600).map(|i| get_value(i.into())).collect()
    }

    #[test]
    fn a_cubic_in_the_year_needs_extended_precision() {
        let make_power = |k| make_column(move |i| (2000.0 + i % 20.0).powi(k));
        let y = make_column(|i| (2000.0 + i % 20.0).powi(3) * 2.0 - (2000.0 + i % 20.0) * 7.0);
        let columns = [y, make_power(1), make_power(2), make_power(3)];
        assert!(fit_columns::<f64>(&columns, false).unwrap().is_none());
        let solution = fit_columns::<DoubleDouble>(&columns, false).unwrap().unwrap();
        assert!(solution.is_perfect && solution.aliases.is_empty());
        assert!((solution.coefficients[2].hi + 7.0).abs() < 1e-11 && solution.coefficients[4].hi == 2.0);
    }

    #[test]
    fn exact_counts_prove_an_alias_of_indicators_in_double_precision() {
        let make_indicator = |levels: &'static [f64]| make_column(move |i| levels.contains(&(i % 7.0)).into());
        let columns =
            [make_column(f64::sin), make_indicator(&[1.0]), make_indicator(&[2.0]), make_indicator(&[1.0, 2.0])];
        assert!(fit_columns::<f64>(&columns, false).unwrap().is_none());
        let aliases = fit_columns::<f64>(&columns, true).unwrap().unwrap().aliases;
        assert_eq!(aliases.iter().map(|alias| alias.slot).collect::<Vec<_>>(), [4]);
    }

    #[test]
    fn extreme_scales_are_errors() {
        for scale in [1e200, 1e-200] {
            let result = fit_columns::<f64>(&[make_column(f64::sin), make_column(|i| i.cos() * scale)], false);
            assert!(matches!(result, Err(Error::OutOfRange { slot: 2 })));
        }
    }
}
