//! The diagonal of `D'WD` for the indicators `D` of each effect: the total weight of each level, without singletons.
//!
//! A singleton is a row that is the only one in a level of some effect, so that the effect fits it exactly. Dropping
//! one can create another, so they are dropped repeatedly until none remains.

use crate::error::Result;
use crate::memory;
use crate::parallel;

/// Rows of the data, or distinct combinations of levels that represent several rows each.
pub struct Cells<'a> {
    /// For each effect, the level of each cell.
    pub codes: Vec<&'a [i32]>,
    /// A cell is used only if its weight is positive. Without weights, no code is negative.
    pub weights: Option<&'a [f64]>,
    /// The number of rows in each cell; `None` if each cell is one row.
    pub row_counts: Option<&'a [f64]>,
}

pub struct LevelWeights {
    /// For each effect, the weight of each level; zero for an inactive level, which has no rows left.
    pub weights: Vec<Vec<f64>>,
    /// Excludes the singletons.
    pub row_count: usize,
    pub singleton_count: usize,
}

impl Cells<'_> {
    /// Calls `visit` with the index and the weight of each cell of positive weight.
    #[inline(always)]
    fn for_each_cell(&self, mut visit: impl FnMut(usize, f64)) {
        match self.weights {
            None => (0..self.codes[0].len()).for_each(|cell| visit(cell, 1.0)),
            Some(weights) => weights
                .iter()
                .enumerate()
                .filter(|(_, weight)| **weight > 0.0)
                .for_each(|(cell, &weight)| visit(cell, weight)),
        }
    }

    fn get_row_count(&self, cell: usize) -> usize {
        self.row_counts.map_or(1, |row_counts| row_counts[cell] as usize)
    }

    pub fn compute_level_weights(&self, level_counts: &[usize]) -> Result<LevelWeights> {
        let effect_count = level_counts.len();
        let count_cells = |effect: usize| {
            let codes = self.codes[effect];
            let mut counts = memory::allocate_zeroed::<u32>(level_counts[effect]);
            self.for_each_cell(|cell, _| counts[codes[cell] as usize] += 1);
            Ok(vec![counts])
        };
        let mut cell_counts = parallel::reduce(0..effect_count, count_cells, |total, part| total.extend(part))?;
        let mut row_count: usize = cell_counts[0].iter().map(|&count| count as usize).sum();
        if self.row_counts.is_some() {
            self.for_each_cell(|cell, _| row_count += self.get_row_count(cell) - 1);
        }
        let singleton_count = self.drop_singletons(&mut cell_counts);

        let is_active =
            |cell: usize| cell_counts.iter().zip(&self.codes).all(|(counts, codes)| counts[codes[cell] as usize] > 0);
        let sum_weights = |effect: usize| {
            if self.weights.is_none() {
                return Ok(vec![memory::collect(cell_counts[effect].iter().map(|&count| f64::from(count)))]);
            }
            let mut weights = memory::allocate_zeroed::<f64>(level_counts[effect]);
            self.for_each_cell(|cell, weight| {
                if singleton_count == 0 || is_active(cell) {
                    weights[self.codes[effect][cell] as usize] += weight;
                }
            });
            Ok(vec![weights])
        };
        let weights = parallel::reduce(0..effect_count, sum_weights, |total, part| total.extend(part))?;
        Ok(LevelWeights { weights, row_count: row_count - singleton_count, singleton_count })
    }

    /// Subtracts the singletons from `cell_counts`, which has the number of cells in each level of each effect, and
    /// returns their number.
    fn drop_singletons(&self, cell_counts: &mut [Vec<u32>]) -> usize {
        let mut singleton_levels: Vec<(usize, usize)> = Vec::new();
        for (effect, counts) in cell_counts.iter().enumerate() {
            let levels = counts.iter().enumerate().filter(|(_, count)| **count == 1);
            memory::extend(&mut singleton_levels, levels.map(|(level, _)| (effect, level)));
        }
        if singleton_levels.is_empty() {
            return 0;
        }
        // The XOR of the indices of a level's cells is the index of its last cell, once only one remains.
        let mut cell_xors: Vec<Vec<u32>> =
            cell_counts.iter().map(|counts| memory::allocate_zeroed(counts.len())).collect();
        for (xors, codes) in cell_xors.iter_mut().zip(&self.codes) {
            self.for_each_cell(|cell, _| xors[codes[cell] as usize] ^= cell as u32);
        }
        let mut singleton_count = 0;
        while let Some((effect, level)) = singleton_levels.pop() {
            let cell = cell_xors[effect][level] as usize;
            if cell_counts[effect][level] == 1 && self.get_row_count(cell) == 1 {
                singleton_count += 1;
                for (effect, codes) in self.codes.iter().enumerate() {
                    let level = codes[cell] as usize;
                    cell_xors[effect][level] ^= cell as u32;
                    cell_counts[effect][level] -= 1;
                    if cell_counts[effect][level] == 1 {
                        memory::push(&mut singleton_levels, (effect, level));
                    }
                }
            }
        }
        singleton_count
    }
}

/// The number of levels of positive weight.
pub fn count_active_levels(weights: &[f64]) -> usize {
    weights.iter().filter(|&&weight| weight > 0.0).count()
}
