//! What the null space of a rank-deficient design implies for its coefficients.

use super::shift_algebra::{uncenter_coefficients, uncenter_intercept};
use super::solve::{LeastSquaresFit, SolverOptions, compute_norms, solve_symmetric};
use crate::error::Result;
use crate::kernel::RowGramAccumulator;
use crate::numeric::{DoubleDouble, Real, dot};
use crate::scan::plan::{CONSTANT_SLOT, RESPONSE_SLOT};

/// A column takes part in an alias if its term is more than this fraction of the aliased column's norm.
const PARTICIPATION_TOLERANCE: f64 = 1e-7;

/// For each slot, whether its uncentered coefficient changes along the null vector of some alias whose slot is marked
/// in `is_checked`. The data do not determine such a coefficient.
pub fn find_inestimable(fit: &LeastSquaresFit, options: &SolverOptions, is_checked: &[bool]) -> Vec<bool> {
    let shift = &fit.moments.shift;
    let mut is_inestimable = vec![false; shift.len()];
    let norms = compute_norms(&fit.moments.gram, shift, options);
    for alias in fit.solution.aliases.iter().filter(|alias| is_checked[alias.slot]) {
        let threshold = PARTICIPATION_TOLERANCE * norms[alias.slot].uncentered;
        let participates = |slot: usize, entry: DoubleDouble| entry.hi.abs() * norms[slot].centered > threshold;
        let get_entry = |slot: usize| {
            let entry = alias.combination[slot];
            let is_kept = slot == CONSTANT_SLOT || slot == alias.slot || participates(slot, entry);
            if is_kept { entry } else { DoubleDouble::ZERO }
        };
        is_inestimable[CONSTANT_SLOT] |= participates(CONSTANT_SLOT, uncenter_intercept(shift, get_entry));
        (RESPONSE_SLOT + 1..shift.len()).for_each(|slot| is_inestimable[slot] |= get_entry(slot).hi != 0.0);
    }
    is_inestimable
}

/// The uncentered coefficients, by slot, of the least-squares solution whose slopes have the minimum norm.
///
/// With the aliased columns equal to the kept ones times `G`, and `b` the kept slopes of `fit`, the kept slopes `s` solve
/// `(I + G G') s = b`, and the aliased ones are `G' s`.
pub fn compute_minimum_norm(fit: &LeastSquaresFit) -> Result<Vec<f64>> {
    let coefficients = &fit.solution.coefficients;
    let aliases = &fit.solution.aliases;
    let kept_slots: Vec<usize> =
        (RESPONSE_SLOT + 1..coefficients.len()).filter(|&slot| fit.solution.is_kept(slot)).collect();
    if kept_slots.is_empty() {
        return Ok(uncenter_coefficients(&fit.moments.shift, coefficients));
    }
    let mut outer_products = RowGramAccumulator::<DoubleDouble>::new(kept_slots.len(), aliases.len());
    aliases.iter().for_each(|alias| outer_products.push(|i| alias.combination[kept_slots[i]]));
    let mut matrix = outer_products.finish();
    (0..kept_slots.len()).for_each(|i| matrix[(i, i)] += 1.0.into());
    let right_side: Vec<DoubleDouble> = kept_slots.iter().map(|&slot| coefficients[slot]).collect();

    let mut kept_slopes = vec![DoubleDouble::ZERO; coefficients.len()];
    kept_slots.iter().zip(solve_symmetric(&matrix, &right_side)?).for_each(|(&slot, slope)| kept_slopes[slot] = slope);
    let mut solution = kept_slopes.clone();
    solution[CONSTANT_SLOT] = coefficients[CONSTANT_SLOT];
    for alias in aliases {
        let slope = dot(&alias.combination, &kept_slopes);
        solution[alias.slot] = slope;
        solution[CONSTANT_SLOT] += -(slope * alias.combination[CONSTANT_SLOT]);
    }
    Ok(uncenter_coefficients(&fit.moments.shift, &solution))
}
