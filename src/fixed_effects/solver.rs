//! Solves the normal equations of the fixed effects, and derives their rank, null space and leverage.
//!
//! With the notation of [`super::reduced_system`], a solve computes the group means `N^-1 g`, solves
//! `S a = d - C' N^-1 g`, and back-substitutes `m = N^-1 (g - C a)`. Conjugate gradients with the Jacobi preconditioner
//! converge quickly on a well-connected panel. If they converge slowly, a sparse Cholesky factorization of `S` replaces
//! that preconditioner.

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};

use super::components::{count_components, label_components};
use super::conjugate_gradient::{self, CONVERGENCE_TOLERANCE, IterationLimit, Outcome};
use super::level_weights::{Cells, count_active_levels};
use super::leverage::RetainedLeverage;
use super::reduced_system::ReducedSystem;
use super::rhs_block::{RHS_COUNT, RhsBlock};
use super::sparse_cholesky::{FactorizationLimits, SparseCholesky};
use crate::error::{Error, Result};
use crate::memory;
use crate::numeric::level_table::get_table_width;
use crate::numeric::simd::vectorized;
use crate::parallel::{self, Cost};

/// With three or more effects, a reduced system up to this size is always factored, which gives its exact rank.
const MAX_EAGER_FACTORIZATION_SIZE: usize = 1000;

pub struct FixedEffectSolver {
    /// For each effect, the weight of each level; zero for a level that has no rows left.
    pub level_weights: Arc<[Vec<f64>]>,
    /// Excludes the singletons.
    pub row_count: usize,
    pub singleton_count: usize,
    system: ReducedSystem,
    factor: OnceLock<SparseCholesky>,
    leverage: OnceLock<RetainedLeverage>,
}

impl FixedEffectSolver {
    pub fn new(cells: &Cells, level_counts: &[usize]) -> Result<Self> {
        let level_weights = cells.compute_level_weights(level_counts)?;
        let row_count = level_weights.row_count;
        let singleton_count = level_weights.singleton_count;
        let system = ReducedSystem::new(cells, level_weights)?;
        let solver = Self {
            level_weights: Arc::clone(&system.level_weights),
            row_count,
            singleton_count,
            system,
            factor: OnceLock::new(),
            leverage: OnceLock::new(),
        };
        if level_counts.len() > 2 && solver.system.size() <= MAX_EAGER_FACTORIZATION_SIZE {
            solver.try_factorize(FactorizationLimits::FIT)?;
        }
        Ok(solver)
    }

    /// Returns the cached factorization, or computes it if that is possible within `limits`.
    fn try_factorize(&self, limits: FactorizationLimits) -> Result<Option<&SparseCholesky>> {
        if self.factor.get().is_none()
            && let Some(factor) = SparseCholesky::new(&self.system, limits)?
        {
            return Ok(Some(self.factor.get_or_init(|| factor)));
        }
        Ok(self.factor.get())
    }

    /// The rank of the indicators of `effects`.
    ///
    /// Exact for two effects, and for all the effects if the reduced system has been factored. Otherwise an upper
    /// bound: each effect contributes its active levels, less the maximum number of connected components that it forms
    /// with any larger effect.
    pub fn compute_rank(&self, effects: &[usize]) -> usize {
        let count_levels = |effect: usize| count_active_levels(&self.level_weights[effect]);
        if let Some(factor) = self.factor.get()
            && effects.len() == self.level_weights.len()
        {
            return count_levels(self.system.eliminated_effect) + factor.rank;
        }
        let mut effects = effects.to_vec();
        effects.sort_by_key(|&effect| Reverse(count_levels(effect)));
        let mut rank = 0;
        for (index, &effect) in effects.iter().enumerate() {
            let component_counts =
                effects[..index].iter().map(|&larger| count_components(&self.system, larger, effect));
            rank += count_levels(effect) - component_counts.max().unwrap_or(0);
        }
        rank
    }

    /// The component label of each level of `first_effect` and of `second_effect`. A label is a level of
    /// `second_effect`.
    pub fn find_components(&self, first_effect: usize, second_effect: usize) -> (Vec<u32>, Vec<u32>) {
        label_components(&self.system, first_effect, second_effect)
    }

    /// Solves `S a = rhs`, to a tolerance relative to each column's `sum_squares`.
    fn solve_reduced_system(&self, rhs: &[RhsBlock], sum_squares: RhsBlock) -> Result<Vec<RhsBlock>> {
        if self.factor.get().is_none() {
            let outcome = conjugate_gradient::solve(&self.system, rhs, sum_squares, None, IterationLimit::Adaptive)?;
            if let Outcome::Converged(solution) = outcome {
                return Ok(solution);
            }
            self.try_factorize(FactorizationLimits::FIT)?;
        }
        match conjugate_gradient::solve(&self.system, rhs, sum_squares, self.factor.get(), IterationLimit::Maximum)? {
            Outcome::Converged(solution) => Ok(solution),
            Outcome::NotConverged { iteration_count, relative_residual } => {
                let tolerance = CONVERGENCE_TOLERANCE.sqrt();
                let level_count = self.system.size();
                Err(Error::InvalidInput(format!(
                    "conjugate gradients did not converge in {iteration_count} iterations: relative residual \
                     {relative_residual:.1e}, tolerance {tolerance:.0e}, {level_count} levels. Absorb fewer effects."
                )))
            }
        }
    }

    /// Overwrites each effect's table of weighted sums with its table of effects. `sum_squares` has the sum of squares
    /// of each slot.
    pub fn solve(&self, tables: &mut [&mut [f64]], sum_squares: &[f64]) -> Result<()> {
        let system = &self.system;
        let eliminated_effect = system.eliminated_effect;
        let group_weights = system.get_group_weights();
        let width = get_table_width(sum_squares.len());
        for (row, &weight) in tables[eliminated_effect].chunks_exact_mut(width).zip(group_weights) {
            let reciprocal = if weight > 0.0 { 1.0 / weight } else { 0.0 };
            row.iter_mut().for_each(|sum| *sum *= reciprocal);
        }
        if tables.len() == 1 {
            return Ok(());
        }
        // The constant's slot needs no effects.
        for columns in parallel::split_range(1..sum_squares.len(), RHS_COUNT) {
            let load_block = |row: &[f64]| RhsBlock::from_slice(&row[columns.clone()]);
            let mut rhs: Vec<RhsBlock> = memory::with_capacity(system.size());
            for effect in system.iter_retained_effects() {
                rhs.extend(tables[effect].chunks_exact(width).map(load_block));
            }
            let corrections =
                system.cells.multiply_transpose(rhs.len(), tables[eliminated_effect], width, columns.clone())?;
            rhs.iter_mut().zip(corrections).for_each(|(rhs, correction)| *rhs = *rhs - correction);

            let solution = self.solve_reduced_system(&rhs, load_block(sum_squares))?;
            for effect in system.iter_retained_effects() {
                for (row, block) in tables[effect].chunks_exact_mut(width).zip(&solution[system.offsets[effect]..]) {
                    row[columns.clone()].copy_from_slice(&block.0[..columns.len()]);
                }
            }

            let chunk_size = Cost::per_row(20.0).compute_chunk_size(group_weights.len());
            parallel::fill(tables[eliminated_effect], chunk_size * width, |start, means| {
                vectorized!(for (group, row) in (start / width..).zip(means.chunks_exact_mut(width)) {
                    let retained =
                        system.cells.compute_group_mean(group, &solution, system.cells.retained_effect_count);
                    row[columns.clone()].iter_mut().zip(retained.0).for_each(|(mean, retained)| *mean -= retained);
                });
                Ok(())
            })?;
        }
        Ok(())
    }

    /// A generic vector in the null space of the indicators, with a value for each level of each effect. The values of
    /// a row's levels sum to zero if and only if the sum of its effects is estimable.
    pub fn compute_null_vector(&self) -> Result<Vec<Vec<f64>>> {
        let system = &self.system;
        let effect_count = self.level_weights.len();
        if effect_count <= 2 {
            let Some(retained_effect) = system.iter_retained_effects().next() else {
                return Ok(vec![memory::allocate_zeroed(self.level_weights[0].len())]);
            };
            let (group_labels, retained_labels) = self.find_components(system.eliminated_effect, retained_effect);
            let mut values: Vec<Vec<f64>> = vec![memory::collect(group_labels.iter().map(|&label| f64::from(label)))];
            values.insert(retained_effect, memory::collect(retained_labels.iter().map(|&label| -f64::from(label))));
            return Ok(values);
        }
        // For any `x`, the vector `x - S^- S x` lies in the null space of `S`.
        let generate_entry = |level: usize| RhsBlock::splat(1e3 * (1.0 + (level as f64).powf(1.5)).sin());
        let x: Vec<RhsBlock> = memory::collect((0..system.size()).map(generate_entry));
        let sum_squares = RhsBlock::splat(1e6 * system.jacobi_diagonal.iter().sum::<f64>());
        let solution = self.solve_reduced_system(&system.cells.multiply_schur(&x)?, sum_squares)?;
        let null_vector: Vec<RhsBlock> = memory::collect(x.iter().zip(solution).map(|(&x, solution)| x - solution));
        let get_value = |effect: usize, level: usize| {
            if effect == system.eliminated_effect {
                -system.cells.compute_group_mean(level, &null_vector, system.cells.retained_effect_count).0[0]
            } else {
                null_vector[system.offsets[effect] + level].0[0]
            }
        };
        let collect_values = |effect: usize| {
            memory::collect((0..self.level_weights[effect].len()).map(|level| get_value(effect, level)))
        };
        Ok((0..effect_count).map(collect_values).collect())
    }

    /// Returns the factorization and the leverage terms of the retained effects, and caches both.
    fn prepare_leverage(&self) -> Result<(&SparseCholesky, &RetainedLeverage)> {
        let factor = self.try_factorize(FactorizationLimits::LEVERAGE)?.ok_or_else(|| {
            Error::InvalidInput(format!(
                "exact leverage needs the Cholesky factor of the absorbed effects' {} linked levels, which would take \
                 more than 2 GB or some minutes. Use HC1 or clustered errors, or absorb fewer effects.",
                self.system.size()
            ))
        })?;
        if let Some(leverage) = self.leverage.get() {
            return Ok((factor, leverage));
        }
        let leverage = RetainedLeverage::new(&self.system, factor)?;
        Ok((factor, self.leverage.get_or_init(|| leverage)))
    }

    /// For each row, the variance of the sum of its effects in units of the error variance; NaN if one of its codes is
    /// negative or an inactive level.
    pub fn compute_leverage(&self, codes: &[&[i32]]) -> Result<Vec<f64>> {
        let system = &self.system;
        let group_weights = system.get_group_weights();
        let mut leverages = memory::allocate_zeroed::<f64>(codes[0].len());
        let retained = if codes.len() > 1 { Some(self.prepare_leverage()?) } else { None };
        let chunk_size = Cost::per_row(20.0).compute_chunk_size(leverages.len());
        parallel::fill(&mut leverages, chunk_size, |start, leverages| {
            let mut levels: Vec<u32> = Vec::new();
            for (row, leverage) in (start..).zip(leverages) {
                let get_level = |effect: usize| codes[effect][row] as usize;
                let is_active = |effect: usize| {
                    self.level_weights[effect].get(get_level(effect)).is_some_and(|&weight| weight > 0.0)
                };
                if !(0..codes.len()).all(is_active) {
                    *leverage = f64::NAN;
                    continue;
                }
                let group = get_level(system.eliminated_effect);
                let get_retained_level = |effect: usize| (system.offsets[effect] + get_level(effect)) as u32;
                levels.clear();
                levels.extend(system.iter_retained_effects().map(get_retained_level));
                let retained_part = match retained {
                    Some((factor, terms)) => terms.evaluate_row(factor, group, &levels)?,
                    None => 0.0,
                };
                *leverage = 1.0 / group_weights[group] + retained_part;
            }
            Ok(())
        })?;
        Ok(leverages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A path graph: worker `i` has two rows at firm `i` and two at firm `i + 1`. The last row is a singleton.
    fn build_path_graph(worker_count: i32) -> (FixedEffectSolver, [Vec<i32>; 2]) {
        let workers: Vec<i32> = (0..4 * worker_count).map(|row| row / 4).chain([worker_count]).collect();
        let firms: Vec<i32> = (0..4 * worker_count).map(|row| row / 4 + row % 2).chain([0]).collect();
        let cells = Cells { codes: vec![&workers, &firms], weights: None, row_counts: None };
        let solver = FixedEffectSolver::new(&cells, &[worker_count as usize + 1; 2]).unwrap();
        (solver, [workers, firms])
    }

    #[test]
    fn solves_a_long_path_graph_by_factorization() {
        let (solver, codes) = build_path_graph(500);
        assert_eq!(solver.row_count, 2000);
        assert_eq!(solver.singleton_count, 1);
        assert_eq!(solver.compute_rank(&[0, 1]), 1000);

        let width = get_table_width(2);
        let get_index = |effect: usize, row: usize| codes[effect][row] as usize * width + 1;
        let get_response = |row: usize| f64::from(codes[0][row]).sin() + f64::from(codes[1][row]) / 7.0;
        let mut tables = vec![vec![0.0f64; 501 * width]; 2];
        for effect in 0..2 {
            (0..2000).for_each(|row| tables[effect][get_index(effect, row)] += get_response(row));
        }
        let sum_squares: f64 = (0..2000).map(|row| get_response(row).powi(2)).sum();
        let mut table_slices: Vec<&mut [f64]> = tables.iter_mut().map(Vec::as_mut_slice).collect();
        solver.solve(&mut table_slices, &[0.0, sum_squares]).unwrap();

        assert!(solver.factor.get().is_some());
        for row in 0..2000 {
            let fitted: f64 = (0..2).map(|effect| tables[effect][get_index(effect, row)]).sum();
            assert!((fitted - get_response(row)).abs() < 1e-10);
        }
    }

    #[test]
    fn leverage_is_one_half_in_a_path_graph_with_two_rows_per_edge() {
        let (solver, codes) = build_path_graph(50);
        let leverages = solver.compute_leverage(&[&codes[0], &codes[1]]).unwrap();
        assert!(leverages[..200].iter().all(|leverage| (leverage - 0.5).abs() < 1e-12));
        assert!(leverages[200].is_nan());
    }
}
