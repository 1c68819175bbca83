//! The Schur complement `S = D'WD - C' N^-1 C` of [`super::reduced_system`] as an explicit sparse matrix.
//!
//! With the level proportions `P = N^-1 C`, the second term is `P' N P`: one outer product for each group. A group of
//! one cell contributes equally to both terms, so both are summed over the linking groups only.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::reduced_system::ReducedSystem;
use super::sparse_matrix::{CsrBuilder, CsrMatrix};
use crate::error::Result;
use crate::memory;
use crate::parallel::{self, Cost, check_interrupt};

#[derive(Clone, Copy, PartialEq)]
pub enum GroupSelection {
    All,
    /// The other groups have empty rows.
    Linking,
}

/// `P = N^-1 C`: for each group, the proportion of its weight in each retained level.
pub fn compute_level_proportions(system: &ReducedSystem, selection: GroupSelection) -> Result<CsrMatrix> {
    let cells = &system.cells;
    let group_weights = system.get_group_weights();
    let build_rows = |groups: Range<usize>| {
        let mut builder = CsrBuilder::new(system.size());
        for group in groups {
            if selection == GroupSelection::All || cells.is_linking(group) {
                for (levels, weight) in cells.iter_cells(group) {
                    levels.iter().for_each(|&level| builder.add_entry(level, weight));
                }
            }
            builder.finish_row(|_, weight| weight / group_weights[group]);
        }
        Ok(builder.into_matrix())
    };
    let cost = Cost { row: 50.0, chunk: 10.0 * system.size() as f64 };
    parallel::reduce(cost.split(cells.group_count()), build_rows, CsrMatrix::append_rows)
}

/// The strict upper triangle of `D'WD`: the weight that each pair of levels of different effects has in common.
fn cross_tabulate(system: &ReducedSystem) -> CsrMatrix {
    let cells = &system.cells;
    let size = system.size();
    let for_each_pair = |visit: &mut dyn FnMut(usize, u32, f64)| {
        let groups =
            (0..cells.group_count()).filter(|&group| cells.retained_effect_count > 1 && cells.is_linking(group));
        for (levels, weight) in groups.flat_map(|group| cells.iter_cells(group)) {
            for (k, &row) in levels.iter().enumerate() {
                levels[k + 1..].iter().for_each(|&column| visit(row as usize, column, weight));
            }
        }
    };
    let mut row_starts = memory::allocate_zeroed::<usize>(size + 1);
    for_each_pair(&mut |row, _, _| row_starts[row + 1] += 1);
    (0..size).for_each(|row| row_starts[row + 1] += row_starts[row]);
    let mut cursors = memory::copy_slice(&row_starts);
    let mut columns = memory::allocate_zeroed::<u32>(row_starts[size]);
    let mut values = memory::allocate_zeroed::<f64>(row_starts[size]);
    for_each_pair(&mut |row, column, weight| {
        columns[cursors[row]] = column;
        values[cursors[row]] = weight;
        cursors[row] += 1;
    });

    let with_duplicates = CsrMatrix { row_starts, columns, values };
    let mut builder = CsrBuilder::new(size);
    for row in 0..size {
        let (columns, weights) = with_duplicates.get_row(row);
        columns.iter().zip(weights).for_each(|(&column, &weight)| builder.add_entry(column, weight));
        builder.finish_row(|_, weight| weight);
    }
    builder.into_matrix()
}

/// The upper triangle of `diag(scale) S diag(scale)`, with 1 on the diagonal where `scale` is zero. Returns `None` if
/// it needs more than `max_multiplications` to form, or has more than `max_entries`.
pub fn build_schur_complement(
    system: &ReducedSystem,
    scale: &[f64],
    max_multiplications: f64,
    max_entries: usize,
) -> Result<Option<CsrMatrix>> {
    let size = system.size();
    let group_weights = system.get_group_weights();
    let cross_weights = cross_tabulate(system);
    let proportions = compute_level_proportions(system, GroupSelection::Linking)?;
    let multiplication_count: f64 =
        (0..proportions.row_count()).map(|group| (proportions.get_row(group).0.len() as f64).powi(2)).sum();
    if multiplication_count > max_multiplications || proportions.columns.len() > u32::MAX as usize {
        return Ok(None);
    }
    let column_index = proportions.build_column_index(size);
    let entry_count = AtomicUsize::new(0);
    let build_rows = |levels: Range<usize>| {
        let mut builder = CsrBuilder::new(size);
        for level in levels {
            let is_free = scale[level] > 0.0;
            builder.add_entry(level as u32, system.jacobi_diagonal[level]);
            if is_free {
                let (columns, weights) = cross_weights.get_row(level);
                columns.iter().zip(weights).for_each(|(&column, &weight)| builder.add_entry(column, weight));
                for &(group, entry_index) in column_index.get_entries(level) {
                    // The row is sorted, so the entries from `entry_index` on belong to the upper triangle.
                    let upper = entry_index as usize..proportions.row_starts[group as usize + 1];
                    let multiplier = -group_weights[group as usize] * proportions.values[entry_index as usize];
                    for (&column, &value) in proportions.columns[upper.clone()].iter().zip(&proportions.values[upper]) {
                        builder.add_entry(column, multiplier * value);
                    }
                }
            }
            let previous_count = entry_count.fetch_add(builder.row_entry_count(), Ordering::Relaxed);
            if previous_count + builder.row_entry_count() > max_entries {
                break;
            }
            builder.finish_row(|column, sum| if is_free { sum * scale[level] * scale[column as usize] } else { 1.0 });
            if level % 256 == 255 {
                check_interrupt()?;
            }
        }
        Ok(builder.into_matrix())
    };
    let cost = Cost { row: 10.0 * proportions.columns.len() as f64 / size.max(1) as f64, chunk: 10.0 * size as f64 };
    let matrix = parallel::reduce(cost.split(size), build_rows, CsrMatrix::append_rows)?;
    Ok((entry_count.load(Ordering::Relaxed) <= max_entries).then_some(matrix))
}
