//! The Cholesky factorization of a packed symmetric matrix.

use crate::memory;
use crate::numeric::simd::vectorized;
use crate::numeric::{DoubleDouble, PackedSymmetric, Real, dot};

/// Returns the lower triangular `L` with `L L' = matrix`, as a square row-major array. `matrix` is positive definite
/// except for rows of zeros.
pub fn compute_cholesky_factor<T: Real>(matrix: &PackedSymmetric<DoubleDouble>) -> Vec<T> {
    let size = matrix.size;
    let mut factor = memory::allocate_zeroed::<T>(size * size);
    vectorized!(for i in 0..size {
        let (previous_rows, row) = factor[..(i + 1) * size].split_at_mut(i * size);
        for (k, other) in previous_rows.chunks_exact(size).enumerate().filter(|(k, other)| other[*k].hi() > 0.0) {
            row[k] = (T::from_double_double(matrix[(i, k)]) - dot(&row[..k], other)) / other[k];
        }
        let pivot = T::from_double_double(matrix[(i, i)]) - dot(&row[..i], row);
        row[i] = if pivot.hi() > 0.0 { pivot.sqrt() } else { T::ZERO };
    });
    factor
}
