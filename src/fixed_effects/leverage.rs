//! The leverage that the retained effects add to a row of unit weight: `v' S^- v`, with `v = d - m`.
//!
//! `d` has the row's indicators, `m` is their weighted mean in the row's group, and `S^-` is a generalized inverse of
//! the Schur complement. The expansion `m' S^- m - 2 d' S^- m + d' S^- d` needs only the selected inverse.

use std::ops::Range;

use super::reduced_system::ReducedSystem;
use super::rhs_block::RhsBlock;
use super::schur_complement::{GroupSelection, compute_level_proportions};
use super::sparse_cholesky::{SelectedInverse, SparseCholesky};
use super::sparse_matrix::CsrMatrix;
use crate::error::Result;
use crate::memory;
use crate::parallel::{self, Cost, check_interrupt};

pub struct RetainedLeverage {
    inverse: SelectedInverse,
    /// Has a row `m` for each group.
    means: CsrMatrix,
    /// For each group, `S^- m` at the nonzero entries of `m`, followed by `m' S^- m`. Empty for a non-linking group.
    products: Vec<Vec<f64>>,
}

impl RetainedLeverage {
    pub fn new(system: &ReducedSystem, factor: &SparseCholesky) -> Result<Self> {
        let inverse = factor.compute_selected_inverse()?;
        let means = compute_level_proportions(system, GroupSelection::All)?;
        let compute_products = |group: usize| {
            if !system.cells.is_linking(group) {
                return Vec::new();
            }
            let (levels, mean) = means.get_row(group);
            let mut products = memory::allocate_zeroed::<f64>(levels.len() + 1);
            for i in 0..levels.len() {
                for j in 0..=i {
                    let entry = inverse.get_entry(factor, levels[i], levels[j]).expect("the levels are in one group");
                    products[i] += entry * mean[j];
                    products[j] += if j < i { entry * mean[i] } else { 0.0 };
                }
            }
            products[levels.len()] = products.iter().zip(mean).map(|(product, proportion)| product * proportion).sum();
            products
        };
        let compute_chunk = |groups: Range<usize>| Ok(memory::collect(groups.map(compute_products)));
        let products = parallel::reduce(Cost::per_row(500.0).split(means.row_count()), compute_chunk, memory::extend)?;
        Ok(Self { inverse, means, products })
    }

    /// Returns `None` unless all of `levels` occur in `group`.
    fn evaluate_from_inverse(&self, factor: &SparseCholesky, group: usize, levels: &[u32]) -> Option<f64> {
        let group_levels = self.means.get_row(group).0;
        let products = &self.products[group];
        let Some(mut leverage) = products.last().copied() else { return (group_levels == levels).then_some(0.0) };
        for &level in levels {
            leverage -= 2.0 * products[group_levels.binary_search(&level).ok()?];
            for &other_level in levels {
                leverage += self.inverse.get_entry(factor, level, other_level)?;
            }
        }
        Some(leverage)
    }

    /// For a row in `group` with the retained `levels`. Solves with `factor` if the selected inverse is insufficient.
    pub fn evaluate_row(&self, factor: &SparseCholesky, group: usize, levels: &[u32]) -> Result<f64> {
        if let Some(leverage) = self.evaluate_from_inverse(factor, group, levels) {
            return Ok(leverage);
        }
        check_interrupt()?;
        let (group_levels, mean) = self.means.get_row(group);
        let mut centered = memory::allocate_filled(RhsBlock::ZERO, factor.size());
        group_levels.iter().zip(mean).for_each(|(&level, proportion)| centered[level as usize].0[0] -= proportion);
        levels.iter().for_each(|&level| centered[level as usize].0[0] += 1.0);
        Ok(factor.solve(&centered).iter().zip(&centered).map(|(solution, rhs)| solution.0[0] * rhs.0[0]).sum())
    }
}
