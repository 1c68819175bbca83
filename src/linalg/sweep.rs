//! The sweep operator (Goodnight 1979): the Cholesky factorization and the inverse together, one column at a time, so
//! that the solver can inspect each pivot before it is applied.
//!
//! Pivoting on a column gives a vector `w`: the column of the factor `L` at the later indices, and minus the row of
//! `L^-1` at the others. Subtracting `w w'` from one symmetric matrix then leaves the residual cross-products of the
//! later columns, their coefficients on the pivot columns, and minus the inverse of the pivot columns' cross-products.

use pulp::{Simd, WithSimd};

use crate::error::Result;
use crate::memory;
use crate::numeric::simd::{Lanes, get_instruction_set};
use crate::numeric::{DoubleDouble, PackedSymmetric, Real};
use crate::parallel;

/// The number of rank-one updates that are applied together, so that the matrix is read once for all of them.
const MAX_PANEL_WIDTH: usize = 32;
/// The number of entries of a vector `w` that are stored contiguously: two of the widest registers.
const SEGMENT_LEN: usize = 16;
/// The rows of a tile in double precision, and a multiple of those in extended precision.
const TILE_ROWS: usize = 6;
/// The smallest matrix size for which a panel is applied in parallel.
const MIN_PARALLEL_SIZE: usize = 200;

pub struct Sweep<T> {
    /// Row-major, with rows `stride` entries apart. Only the lower triangle is meaningful.
    matrix: Vec<T>,
    size: usize,
    stride: usize,
    panel: Panel<T>,
}

/// The vectors `w` whose rank-one updates are pending.
struct Panel<T> {
    /// Segment `s` of vector `k` is at index `s * capacity + k`.
    segments: Vec<[T; SEGMENT_LEN]>,
    capacity: usize,
    vector_count: usize,
}

impl<T: Real> Sweep<T> {
    /// Calls `get_entry(i, j)` for each `j <= i < size`.
    #[inline(always)]
    pub fn new(size: usize, get_entry: impl Fn(usize, usize) -> T) -> Self {
        // An odd number of segments spreads a column over many cache sets.
        let stride = (size.div_ceil(SEGMENT_LEN) | 1) * SEGMENT_LEN;
        let padded_size = size.next_multiple_of(TILE_ROWS);
        let mut matrix: Vec<T> = memory::allocate_zeroed(padded_size * stride);
        for (i, row) in matrix.chunks_exact_mut(stride).take(size).enumerate() {
            row[..=i].iter_mut().enumerate().for_each(|(j, out)| *out = get_entry(i, j));
        }
        let capacity = size.min(MAX_PANEL_WIDTH);
        let segments = memory::allocate_zeroed(padded_size.div_ceil(SEGMENT_LEN) * capacity);
        Self { matrix, size, stride, panel: Panel { segments, capacity, vector_count: 0 } }
    }

    /// Allocates the padded buffer that `extract_column` and `apply_pivot` require.
    pub fn allocate_column(&self) -> Vec<T> {
        vec![T::ZERO; self.stride]
    }

    /// Moves column `index` from the matrix into `column`: its coefficients on the pivot columns, at their indices,
    /// then its residual sum of squares, then its residual products with the later columns. Unless `apply_pivot`
    /// follows, the column has no further effect.
    #[inline(always)]
    pub fn extract_column(&mut self, index: usize, column: &mut [T]) {
        for (i, out) in column[..self.size].iter_mut().enumerate() {
            *out = std::mem::replace(&mut self.matrix[i.max(index) * self.stride + i.min(index)], T::ZERO);
        }
        let update =
            PanelUpdate::<T, 1> { panel: &self.panel, first_row: index, column_count: self.size, rows: column };
        get_instruction_set().arch.dispatch(update);
        let Panel { segments, capacity, vector_count } = &mut self.panel;
        for segment in &mut segments[index / SEGMENT_LEN * *capacity..][..*vector_count] {
            segment[index % SEGMENT_LEN] = T::ZERO;
        }
    }

    /// Pivots on the column that `extract_column` has just returned, and overwrites `column` with its vector `w`.
    #[inline(always)]
    pub fn apply_pivot(&mut self, index: usize, column: &mut [T]) -> Result<()> {
        let pivot = std::mem::replace(&mut column[index], T::from(-1.0));
        let reciprocal = T::from(1.0) / pivot.sqrt();
        column[..self.size].iter_mut().for_each(|entry| *entry = *entry * reciprocal);
        let Panel { segments, capacity, vector_count } = &mut self.panel;
        for (segment, entries) in segments[*vector_count..].iter_mut().step_by(*capacity).zip(column.as_chunks().0) {
            *segment = *entries;
        }
        *vector_count += 1;
        if *vector_count == *capacity { self.flush_panel() } else { Ok(()) }
    }

    /// Applies the pending rank-one updates to the matrix, and empties the panel.
    fn flush_panel(&mut self) -> Result<()> {
        let panel = &self.panel;
        let stride = self.stride;
        let size = self.size;
        let chunk_size = if size < MIN_PARALLEL_SIZE { self.matrix.len() } else { 8 * TILE_ROWS * stride };
        let work = |(chunk_index, chunk): (usize, &mut [T])| {
            let tile_rows = if T::EXTENDED { 2 } else { TILE_ROWS };
            let first_rows = (chunk_index * chunk_size / stride..).step_by(tile_rows);
            for (first_row, rows) in first_rows.zip(chunk.chunks_mut(tile_rows * stride)) {
                let column_count = size.min(first_row + tile_rows);
                let arch = get_instruction_set().arch;
                if T::EXTENDED {
                    arch.dispatch(PanelUpdate::<T, 2> { panel, first_row, column_count, rows })
                } else {
                    arch.dispatch(PanelUpdate::<T, TILE_ROWS> { panel, first_row, column_count, rows })
                }
            }
            Ok(())
        };
        // The longest rows are scheduled first, for load balance.
        parallel::reduce(self.matrix.chunks_mut(chunk_size).enumerate().rev(), work, |(), ()| {})?;
        self.panel.vector_count = 0;
        Ok(())
    }

    /// The inverse of the cross-products of the pivot columns, after every column has been extracted. The result has
    /// `size` rows, and column `i` is stored at `map_index(i)`.
    pub fn into_inverse(
        mut self,
        size: usize,
        map_index: impl Fn(usize) -> usize,
    ) -> Result<PackedSymmetric<DoubleDouble>> {
        self.flush_panel()?;
        let mut inverse = PackedSymmetric::zeros(size);
        for (i, row) in self.matrix.chunks_exact(self.stride).take(self.size).enumerate() {
            for (j, &entry) in row[..=i].iter().enumerate() {
                inverse[(map_index(i), map_index(j))] = (T::ZERO - entry).to_double_double();
            }
        }
        Ok(inverse)
    }
}

/// Subtracts the panel's outer products from the first `column_count` entries of the `N` rows from `first_row` on.
struct PanelUpdate<'a, T, const N: usize> {
    panel: &'a Panel<T>,
    first_row: usize,
    column_count: usize,
    rows: &'a mut [T],
}

impl<T: Real, const N: usize> WithSimd for PanelUpdate<'_, T, N> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let &Panel { ref segments, capacity, vector_count } = self.panel;
        let stride = self.rows.len() / N;
        let get_segments = |j: usize| &segments[j / SEGMENT_LEN * capacity..][..vector_count];
        let mut factors = [[T::ZERO; N]; MAX_PANEL_WIDTH];
        for (n, i) in (self.first_row..self.first_row + N).enumerate() {
            factors.iter_mut().zip(get_segments(i)).for_each(|(factors, w)| factors[n] = -w[i % SEGMENT_LEN]);
        }
        for j in (0..self.column_count).step_by(2 * S::F64_LANES) {
            let mut sums = [[Lanes::splat(simd, DoubleDouble::ZERO); 2]; N];
            for n in 0..N {
                for v in 0..2 {
                    sums[n][v] = Lanes::load(simd, &self.rows[n * stride + j + v * S::F64_LANES..]);
                }
            }
            for (factors, w) in factors.iter().zip(get_segments(j)) {
                let offset = j % SEGMENT_LEN;
                let w = [Lanes::load(simd, &w[offset..]), Lanes::load(simd, &w[offset + S::F64_LANES..])];
                for n in 0..N {
                    let factor = Lanes::splat(simd, factors[n].to_double_double());
                    for v in 0..2 {
                        sums[n][v] = sums[n][v].add_product::<T>(simd, factor, w[v]);
                    }
                }
            }
            for n in 0..N {
                for v in 0..2 {
                    sums[n][v].normalize::<T>(simd).store(simd, &mut self.rows[n * stride + j + v * S::F64_LANES..]);
                }
            }
        }
    }
}
