//! The projection of a model's columns on its absorbed effects, with what the fit needs to know of the original columns.

use std::sync::Arc;

use super::solve::compute_unshifted_norm;
use crate::aggregate::effect_sums::EffectSums;
use crate::error::{Error, Result};
use crate::fixed_effects::solver::FixedEffectSolver;
use crate::scan::centering::EffectTable;
use crate::scan::plan::{CONSTANT_SLOT, RESPONSE_SLOT};

/// Larger sums of squares could overflow in the iteration.
const MAX_SUM_SQUARES: f64 = 1e280;

pub struct Projection {
    pub tables: Vec<EffectTable>,
    /// Of each shifted column, before these effects are subtracted.
    pub sum_squares: Vec<f64>,
    /// Of each column before it is shifted.
    pub norms: Vec<f64>,
    /// The response's sum of squares about its mean.
    pub tss: f64,
}

/// `sums` are of the columns less `shift`. Their memory is reused for the effects.
pub fn project_fixed_effects(solver: &FixedEffectSolver, sums: EffectSums, shift: &[f64]) -> Result<Projection> {
    let EffectSums { mut tables, sum_squares } = sums;
    if let Some(slot) = sum_squares.iter().position(|&value| value.is_nan() || value >= MAX_SUM_SQUARES) {
        return Err(Error::OutOfRange { slot });
    }
    let smallest = tables.iter().min_by_key(|sums| sums.table.len()).expect("at least one effect");
    let mut totals = vec![0.0; sum_squares.len()];
    for row in smallest.table.chunks_exact(smallest.width) {
        totals.iter_mut().zip(row).for_each(|(total, sum)| *total += sum);
    }
    let weight_sum = totals[CONSTANT_SLOT];
    let compute_norm = |slot: usize| compute_unshifted_norm(sum_squares[slot], totals[slot], weight_sum, shift[slot]);
    let norms = (0..totals.len()).map(compute_norm).collect();
    let tss = (sum_squares[RESPONSE_SLOT] - totals[RESPONSE_SLOT].powi(2) / weight_sum).max(0.0);

    solver.solve(&mut tables.iter_mut().map(|sums| &mut *sums.table).collect::<Vec<_>>(), &sum_squares)?;
    let tables =
        (0..).zip(tables).map(|(effect_index, sums)| EffectTable { effect_index, values: Arc::new(sums.table) });
    Ok(Projection { tables: tables.collect(), sum_squares, norms, tss })
}
