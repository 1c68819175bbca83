//! The congruence transformation `R V R'` of a symmetric matrix, and the sandwich product that is built from it.

use std::ops::Range;

use super::cholesky::compute_cholesky_factor;
use crate::error::Result;
use crate::memory;
use crate::numeric::simd::vectorized;
use crate::numeric::{DoubleDouble, PackedSymmetric, Real, axpy, dot};
use crate::parallel::{self, Cost, check_interrupt};

/// The rows of `R` that are multiplied together, so that `V` is read once for all of them.
const PANEL_ROWS: usize = 16;

fn unpack<T: Real>(matrix: &PackedSymmetric<DoubleDouble>) -> Vec<T> {
    let mut entries = memory::with_capacity(matrix.size * matrix.size);
    for i in 0..matrix.size {
        entries.extend((0..matrix.size).map(|j| T::from_double_double(matrix[(i, j)])));
    }
    entries
}

/// `R V R'`, where `rows` is `R` in row-major order and `matrix` is `V`.
pub fn compute_congruence<T: Real>(
    rows: &[T],
    matrix: &PackedSymmetric<DoubleDouble>,
) -> Result<PackedSymmetric<DoubleDouble>> {
    let size = matrix.size;
    let square = unpack::<T>(matrix);
    // The packed rows `start..end` of the result.
    let compute_panel = |start: usize, end: usize| {
        vectorized!({
            let mut products = memory::allocate_zeroed::<T>((end - start) * size);
            for (k, matrix_row) in square.chunks_exact(size).enumerate() {
                for (i, product) in (start..).zip(products.chunks_exact_mut(size)) {
                    if rows[i * size + k].hi() != 0.0 {
                        axpy(product, rows[i * size + k], matrix_row);
                    }
                }
            }
            let mut packed = memory::allocate_zeroed::<DoubleDouble>((end * (end + 1) - start * (start + 1)) / 2);
            for (j, row) in rows.chunks_exact(size).take(end).enumerate() {
                for i in start.max(j)..end {
                    let index = (i * (i + 1) - start * (start + 1)) / 2 + j;
                    packed[index] = dot(row, &products[(i - start) * size..]).to_double_double();
                }
            }
            packed
        })
    };
    let compute_chunk = |chunk: Range<usize>| {
        let mut packed = Vec::new();
        for panel in parallel::split_range(chunk, PANEL_ROWS) {
            if panel.start > 0 {
                check_interrupt()?;
            }
            memory::extend(&mut packed, compute_panel(panel.start, panel.end));
        }
        Ok(packed)
    };
    let chunks = Cost::per_row(0.2 * (size * size) as f64).split(rows.len() / size);
    Ok(PackedSymmetric::from_packed(parallel::reduce(chunks, compute_chunk, memory::extend)?))
}

/// `bread * meat * bread`, as `C (C' meat C) C'` with `C C'` the bread. The inner product is well conditioned. Multiplying
/// by the bread itself would leave errors that exceed the variances of well-determined combinations.
pub fn multiply_sandwich<T: Real>(
    bread: &PackedSymmetric<DoubleDouble>,
    meat: &PackedSymmetric<DoubleDouble>,
) -> Result<PackedSymmetric<DoubleDouble>> {
    let size = bread.size;
    let factor = compute_cholesky_factor::<T>(bread);
    let transposed: Vec<T> = memory::collect((0..size * size).map(|k| factor[k % size * size + k / size]));
    compute_congruence(&factor, &compute_congruence(&transposed, meat)?)
}
