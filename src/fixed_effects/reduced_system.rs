//! The normal equations of the effects after block elimination of the effect with the most levels.
//!
//! `D` has the indicators of the retained effects, `C` their weights within each group, and the diagonal `N` the
//! weights of the groups. With `g` and `d` the weighted sums of a column by group and by retained level, the equations
//! are `N m + C a = g` and `C' m + D'WD a = d`. Eliminating `m = N^-1 (g - C a)` leaves `S a = d - C' N^-1 g`, where
//! `S = D'WD - C' N^-1 C` is the Schur complement of `N`. It is positive semidefinite and singular.

use std::sync::Arc;

use super::grouped_cells::GroupedCells;
use super::level_weights::{Cells, LevelWeights, count_active_levels};
use crate::error::Result;

pub struct ReducedSystem {
    /// For each effect, the weight of each level; zero for an inactive level.
    pub level_weights: Arc<[Vec<f64>]>,
    pub eliminated_effect: usize,
    /// The index of each effect's first level among the retained levels, followed by the number of retained levels.
    pub offsets: Vec<usize>,
    pub cells: GroupedCells,
    /// The diagonal of `D'WD` over the linking groups, which bounds the diagonal of `S` from above.
    pub jacobi_diagonal: Vec<f64>,
}

impl ReducedSystem {
    pub fn new(cells: &Cells, level_weights: LevelWeights) -> Result<Self> {
        let weights = &level_weights.weights;
        let effect_count = weights.len();
        // `max_by_key` returns the last maximum, so the reversal resolves a tie in favor of the first effect.
        let eliminated_effect = (0..effect_count)
            .rev()
            .max_by_key(|&effect| count_active_levels(&weights[effect]))
            .expect("at least one effect");
        let mut offsets: Vec<usize> = vec![0];
        for effect in 0..effect_count {
            let retained_count = if effect == eliminated_effect { 0 } else { weights[effect].len() };
            offsets.push(offsets[effect] + retained_count);
        }
        let cells = GroupedCells::new(cells, &level_weights, eliminated_effect, &offsets)?;
        let jacobi_diagonal = cells.compute_jacobi_diagonal(offsets[effect_count]);
        Ok(Self { level_weights: level_weights.weights.into(), eliminated_effect, offsets, cells, jacobi_diagonal })
    }

    /// The order of `S`: the number of retained levels, including inactive ones.
    pub fn size(&self) -> usize {
        self.jacobi_diagonal.len()
    }

    /// The diagonal of `N`.
    pub fn get_group_weights(&self) -> &[f64] {
        &self.level_weights[self.eliminated_effect]
    }

    pub fn iter_retained_effects(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.level_weights.len()).filter(|&effect| effect != self.eliminated_effect)
    }
}
