//! The preconditioned conjugate gradient method (Hestenes and Stiefel 1952) for `S x = b`, on a block of right-hand
//! sides that iterate independently.
//!
//! With residual `r`, preconditioned residual `z = M^-1 r` and direction `p`, one iteration is `alpha = r'z / p'Sp`,
//! `x += alpha p`, `r -= alpha S p`, `beta = (r'z)_new / (r'z)_old` and `p = z + beta p`. The preconditioner `M` is the
//! Jacobi diagonal or a sparse Cholesky factorization. The squared residual norm is `r'z`. It need not decrease
//! monotonically, so the result is the iterate at which it is smallest.

use super::reduced_system::ReducedSystem;
use super::rhs_block::{RHS_COUNT, RhsBlock};
use super::sparse_cholesky::SparseCholesky;
use crate::error::Result;
use crate::memory;
use crate::numeric::simd::vectorized;
use crate::parallel::check_interrupt;

/// A column has converged when its squared residual norm is at most this fraction of its sum of squares.
pub const CONVERGENCE_TOLERANCE: f64 = 1e-26;
/// Rounding can make a singular system inconsistent by this fraction of the sum of squares. The iteration then diverges
/// after its best iterate.
const INCONSISTENCY_TOLERANCE: f64 = 1e-20;
/// The growth of the squared residual norm over its minimum that indicates divergence.
const DIVERGENCE_FACTOR: f64 = 1e6;
const MAX_ITERATIONS: usize = 20_000;

#[derive(Clone, Copy, PartialEq)]
pub enum IterationLimit {
    /// Stop as soon as the rate of convergence predicts that a factorization would be faster.
    Adaptive,
    /// Stop after `MAX_ITERATIONS`.
    Maximum,
}

impl IterationLimit {
    /// `progress` is the fraction of the required digits that the slowest column has gained.
    fn is_reached(self, iteration_count: usize, progress: f64) -> bool {
        match self {
            Self::Adaptive => iteration_count >= 6 && iteration_count as f64 > 4.0 + 36.0 * progress,
            Self::Maximum => iteration_count >= MAX_ITERATIONS,
        }
    }
}

pub enum Outcome {
    Converged(Vec<RhsBlock>),
    /// `relative_residual` is the residual norm of the slowest column, divided by the norm of that column.
    NotConverged {
        iteration_count: usize,
        relative_residual: f64,
    },
}

fn compute_inner_products(left: &[RhsBlock], right: &[RhsBlock]) -> [f64; RHS_COUNT] {
    vectorized!(left.iter().zip(right).fold(RhsBlock::ZERO, |sum, (&left, &right)| sum + left * right).0)
}

fn apply_preconditioner(
    system: &ReducedSystem,
    factor: Option<&SparseCholesky>,
    residual: &[RhsBlock],
) -> Vec<RhsBlock> {
    if let Some(factor) = factor {
        return factor.solve(residual);
    }
    let divide_by_weight =
        |(&value, &weight): (&RhsBlock, &f64)| value * RhsBlock::splat(if weight > 0.0 { 1.0 / weight } else { 0.0 });
    vectorized!(memory::collect(residual.iter().zip(&system.jacobi_diagonal).map(divide_by_weight)))
}

/// The tolerances are relative to `sum_squares`, which has the sum of squares of each column of the data.
pub fn solve(
    system: &ReducedSystem,
    rhs: &[RhsBlock],
    sum_squares: RhsBlock,
    factor: Option<&SparseCholesky>,
    limit: IterationLimit,
) -> Result<Outcome> {
    let mut x = memory::allocate_filled(RhsBlock::ZERO, rhs.len());
    let mut residual = memory::copy_slice(rhs);
    let mut direction = apply_preconditioner(system, factor, &residual);
    let mut best_x = memory::copy_slice(&x);
    let initial_norm_squared = compute_inner_products(&residual, &direction);
    let mut residual_norm_squared = initial_norm_squared;
    let mut min_norm_squared = initial_norm_squared;
    let mut is_active = [true; RHS_COUNT];
    for iteration_count in 0usize.. {
        let mut progress = 1f64;
        for lane in 0..RHS_COUNT {
            if !residual_norm_squared[lane].is_finite() {
                let relative_residual = (residual_norm_squared[lane] / sum_squares.0[lane]).sqrt();
                return Ok(Outcome::NotConverged { iteration_count, relative_residual });
            }
            let target = CONVERGENCE_TOLERANCE * sum_squares.0[lane];
            let is_diverging = min_norm_squared[lane] <= INCONSISTENCY_TOLERANCE * sum_squares.0[lane]
                && residual_norm_squared[lane] > DIVERGENCE_FACTOR * min_norm_squared[lane];
            is_active[lane] &= min_norm_squared[lane] > target && !is_diverging;
            if is_active[lane] {
                let log_reduction = (min_norm_squared[lane] / initial_norm_squared[lane]).ln();
                progress = progress.min(log_reduction / (target / initial_norm_squared[lane]).ln());
            }
        }
        if !is_active.contains(&true) {
            break;
        }
        if limit.is_reached(iteration_count, progress) {
            let relative_residual = (0..RHS_COUNT)
                .filter(|&lane| is_active[lane])
                .map(|lane| (min_norm_squared[lane] / sum_squares.0[lane]).sqrt())
                .fold(0.0, f64::max);
            return Ok(Outcome::NotConverged { iteration_count, relative_residual });
        }
        check_interrupt()?;

        let matvec = system.cells.multiply_schur(&direction)?;
        let curvature = compute_inner_products(&direction, &matvec);
        for lane in 0..RHS_COUNT {
            // Stop a column whose remaining residual lies in the null space of `S`.
            is_active[lane] &=
                curvature[lane] > 0.0 || min_norm_squared[lane] > INCONSISTENCY_TOLERANCE * sum_squares.0[lane];
        }
        let divide_active_lanes = |numerator: [f64; RHS_COUNT], denominator: [f64; RHS_COUNT]| {
            RhsBlock(std::array::from_fn(
                |lane| if is_active[lane] { numerator[lane] / denominator[lane] } else { 0.0 },
            ))
        };
        let alpha = divide_active_lanes(residual_norm_squared, curvature);
        vectorized!(for i in 0..x.len() {
            (x[i], residual[i]) = (x[i] + alpha * direction[i], residual[i] - alpha * matvec[i]);
        });

        let preconditioned = apply_preconditioner(system, factor, &residual);
        let next_norm_squared = compute_inner_products(&residual, &preconditioned);
        let beta = divide_active_lanes(next_norm_squared, residual_norm_squared);
        let is_best: [bool; RHS_COUNT] =
            std::array::from_fn(|lane| is_active[lane] && next_norm_squared[lane] < min_norm_squared[lane]);
        vectorized!(for i in 0..x.len() {
            direction[i] = preconditioned[i] + beta * direction[i];
            best_x[i] =
                RhsBlock(std::array::from_fn(|lane| if is_best[lane] { x[i].0[lane] } else { best_x[i].0[lane] }));
        });
        residual_norm_squared = next_norm_squared;
        min_norm_squared =
            std::array::from_fn(|lane| if is_best[lane] { next_norm_squared[lane] } else { min_norm_squared[lane] });
    }
    Ok(Outcome::Converged(best_x))
}
