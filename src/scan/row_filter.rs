//! The validity mask and the weights of a block's rows. A row is *used* if it is complete and its weight is positive.

use super::plan::Plan;
use super::statistics::ScanStatistics;
use crate::column::RowSelection;
use crate::error::{Error, Result};
use crate::expression::evaluation::NodeValues;
use crate::numeric::simd::vectorized;
use crate::numeric::{BLOCK_ROWS, Real};

pub struct RowFilter {
    /// One for a complete row, else zero.
    pub complete: [f64; BLOCK_ROWS],
    pub is_all_complete: bool,
    /// Zero for an incomplete row.
    pub weights: [f64; BLOCK_ROWS],
    /// Accumulated over all the blocks so far.
    pub statistics: ScanStatistics,
    /// For each variable, the nodes from which a NaN can propagate to it. Computed at the first non-finite value.
    source_nodes: Vec<Vec<usize>>,
}

impl Default for RowFilter {
    fn default() -> Self {
        Self {
            complete: [1.0; BLOCK_ROWS],
            is_all_complete: true,
            weights: [1.0; BLOCK_ROWS],
            statistics: ScanStatistics::default(),
            source_nodes: vec![],
        }
    }
}

/// Call it inside `vectorized!`.
#[inline(always)]
fn count_matches(row_count: usize, predicate: impl Fn(usize) -> bool) -> usize {
    (0..row_count).map(|row| usize::from(predicate(row))).sum()
}

impl RowFilter {
    /// Computes the mask and the weights of `rows`. `is_all_finite` is whether every value of every variable is finite.
    pub fn apply<T: Real>(
        &mut self,
        plan: &Plan,
        values: &NodeValues<T>,
        rows: &RowSelection,
        is_all_finite: bool,
    ) -> Result<()> {
        let layout = &*plan.layout;
        let row_count = values.row_count;
        if !self.is_all_complete {
            self.complete.fill(1.0);
            self.weights.fill(1.0);
        }
        let complete = &mut self.complete[..row_count];
        let weights = &mut self.weights[..row_count];
        let checked_variables = if is_all_finite { &[][..] } else { &layout.variables[..] };
        let mut incomplete_count = 0;
        if !(is_all_finite && layout.filters.is_empty()) {
            // Opaque to the compiler, which would otherwise emit a masked store; see `make_nan_mask`.
            let one = std::hint::black_box(1.0);
            incomplete_count = vectorized!({
                for &node in checked_variables.iter().chain(&layout.filters) {
                    for (mask, value) in complete.iter_mut().zip(values.get(node).hi) {
                        *mask *= if value.is_nan() { 0.0 } else { one };
                    }
                }
                count_matches(row_count, |row| complete[row] == 0.0)
            });
        }
        self.is_all_complete = incomplete_count == 0;
        self.statistics.incomplete_count += incomplete_count;
        if let Some(node) = layout.weights {
            let input_weights = &values.get(node).hi[..row_count];
            let (used_count, negative_count) = vectorized!({
                (0..row_count)
                    .for_each(|row| weights[row] = if complete[row] == 0.0 { 0.0 } else { input_weights[row] });
                (count_matches(row_count, |row| weights[row] > 0.0), count_matches(row_count, |row| weights[row] < 0.0))
            });
            if negative_count > 0 {
                let row = weights.iter().position(|&weight| weight < 0.0).expect("negative_count is positive");
                return Err(Error::NegativeWeight { row: rows.get_row_index(row) });
            }
            self.statistics.used_count += used_count;
        } else {
            if incomplete_count > 0 {
                weights.copy_from_slice(complete);
            }
            self.statistics.used_count += row_count - incomplete_count;
        }
        if is_all_finite { Ok(()) } else { self.check_non_finite(plan, values, rows) }
    }

    /// Returns an error for the first infinity in a used row, marks a zero-weight row with an infinity as incomplete,
    /// and counts the NaNs that transforms returned.
    fn check_non_finite<T: Real>(&mut self, plan: &Plan, values: &NodeValues<T>, rows: &RowSelection) -> Result<()> {
        let variables = &plan.layout.variables;
        if self.source_nodes.is_empty() {
            self.source_nodes = variables.iter().map(|&node| plan.program.find_source_nodes(node)).collect();
        }
        let row_count = values.row_count;
        // The row and the variable, compared in that order.
        let mut first_infinity: Option<(usize, usize)> = None;
        for (variable, &node) in variables.iter().enumerate() {
            let column = &values.get(node).hi[..row_count];
            if vectorized!(count_matches(row_count, |row| column[row].is_infinite())) > 0 {
                for row in (0..row_count).filter(|&row| column[row].is_infinite()) {
                    if self.weights[row] > 0.0 {
                        let location = (row, variable);
                        first_infinity = Some(first_infinity.map_or(location, |first| first.min(location)));
                    } else if self.complete[row] != 0.0 {
                        self.complete[row] = 0.0;
                        self.is_all_complete = false;
                        self.statistics.incomplete_count += 1;
                    }
                }
            }
            if self.source_nodes[variable].is_empty() {
                continue;
            }
            let undefined_count = vectorized!({
                let mut is_undefined = [0u64; BLOCK_ROWS];
                is_undefined.iter_mut().zip(column).for_each(|(flag, value)| *flag = value.is_nan().into());
                for &source_node in &self.source_nodes[variable] {
                    is_undefined
                        .iter_mut()
                        .zip(values.get(source_node).hi)
                        .for_each(|(flag, value)| *flag &= u64::from(!value.is_nan()));
                }
                is_undefined.iter().sum::<u64>() as usize
            });
            if undefined_count > 0 {
                self.statistics.undefined_counts.resize(variables.len(), 0);
                self.statistics.undefined_counts[variable] += undefined_count;
            }
        }
        match first_infinity {
            Some((row, variable)) => Err(Error::InfiniteValue { variable, row: rows.get_row_index(row) }),
            None => Ok(()),
        }
    }
}
