//! Data reduction for scatter plots of many rows: a two-dimensional histogram, and top-k selection.

use std::ops::Range;

use crate::error::Result;
use crate::memory;
use crate::parallel::{self, Cost};

/// `[x_min, x_max, y_min, y_max]`
pub type Extent = [f64; 4];

/// `[row_count, x_sum, y_sum]`
pub type Cell = [f64; 3];

fn merge_extents(a: &mut Extent, b: Extent) {
    *a = [a[0].min(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].max(b[3])];
}

/// The bounding box of the rows where both `x` and `y` are finite.
pub fn compute_extent(x: &[f64], y: &[f64]) -> Result<Extent> {
    let work = |rows: Range<usize>| {
        let mut extent = [f64::INFINITY, f64::NEG_INFINITY, f64::INFINITY, f64::NEG_INFINITY];
        for (&x, &y) in x[rows.clone()].iter().zip(&y[rows]) {
            let is_inside = (extent[0] <= x) & (x <= extent[1]) & (extent[2] <= y) & (y <= extent[3]);
            if !is_inside && x.is_finite() && y.is_finite() {
                merge_extents(&mut extent, [x, x, y, y]);
            }
        }
        Ok(extent)
    };
    parallel::reduce(Cost::per_row(1.0).split(x.len()), work, merge_extents)
}

/// For each group, `height` by `width` equal cells that cover `extent`.
pub struct Grid {
    pub extent: Extent,
    pub width: usize,
    pub height: usize,
    pub group_count: usize,
}

impl Grid {
    /// Returns the cells as a row-major array of shape `(group_count, height, width)`.
    ///
    /// A row is included if `x` and `y` are finite and its code is not negative. Without `codes`, every code is zero.
    pub fn bin_points(&self, x: &[f64], y: &[f64], codes: Option<&[i32]>) -> Result<Vec<Cell>> {
        let [x_min, x_max, y_min, y_max] = self.extent;
        let x_scale = self.width as f64 / (x_max - x_min);
        let y_scale = self.height as f64 / (y_max - y_min);
        let cell_count = self.group_count * self.height * self.width;
        let work = |rows: Range<usize>| {
            let mut cells = memory::allocate_zeroed::<Cell>(cell_count);
            for row in rows {
                let (x, y) = (x[row], y[row]);
                let group = codes.map_or(0, |codes| codes[row]);
                if x.is_finite() && y.is_finite() && group >= 0 {
                    // An extent of zero width gives NaN, which the cast converts to index 0.
                    let x_index = (((x - x_min) * x_scale) as usize).min(self.width - 1);
                    let y_index = (((y - y_min) * y_scale) as usize).min(self.height - 1);
                    let cell = &mut cells[(group as usize * self.height + y_index) * self.width + x_index];
                    *cell = [cell[0] + 1.0, cell[1] + x, cell[2] + y];
                }
            }
            Ok(cells)
        };
        let merge = |total: &mut Vec<Cell>, partial: Vec<Cell>| {
            total.as_flattened_mut().iter_mut().zip(partial.as_flattened()).for_each(|(sum, term)| *sum += term);
        };
        parallel::reduce(Cost { row: 3.0, chunk: 10.0 * cell_count as f64 }.split(x.len()), work, merge)
    }
}

/// The indices of the `count` largest magnitudes, in descending order of magnitude. Ties go to the lower index, and NaN
/// is never selected.
pub fn find_largest(values: &[f64], count: usize) -> Vec<usize> {
    let retain_largest = |rows: &mut Vec<usize>| {
        rows.sort_by(|&a, &b| values[b].abs().total_cmp(&values[a].abs()));
        rows.truncate(count);
    };
    let mut candidates = Vec::new();
    let mut threshold = -1.0;
    for (row, value) in values.iter().enumerate() {
        if value.abs() > threshold {
            candidates.push(row);
            if candidates.len() > 2 * count {
                retain_largest(&mut candidates);
                threshold = candidates.last().map_or(f64::INFINITY, |&last| values[last].abs());
            }
        }
    }
    retain_largest(&mut candidates);
    candidates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maximum_values_are_binned_into_the_last_cell() {
        let x = [0.0, 1.0, 4.0, 9.0];
        let y = [0.0, 0.5, 2.0, f64::NAN];
        let grid = Grid { extent: compute_extent(&x, &y).unwrap(), width: 2, height: 2, group_count: 1 };
        assert_eq!(grid.bin_points(&x, &y, None).unwrap(), [[2.0, 1.0, 0.5], [0.0; 3], [0.0; 3], [1.0, 4.0, 2.0]]);
    }

    #[test]
    fn find_largest_orders_by_magnitude_and_then_by_index() {
        assert_eq!(find_largest(&[1.0, f64::NAN, -3.0, 2.0, 0.0, 3.0, 2.5, 3.0], 2), [2, 5]);
        assert!(find_largest(&[1.0, 2.0], 0).is_empty());
    }
}
