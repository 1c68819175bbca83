//! Cache-aligned storage for the columns of one block of rows.

use std::marker::PhantomData;

use pulp::Simd;

use super::double_double::{DoubleDouble, Real};
use super::simd::Lanes;
use crate::memory;

/// The number of rows in a block. A dozen columns of this length fit in the L1 cache.
pub const BLOCK_ROWS: usize = 256;
/// Kernels process rows in multiples of this number.
pub const ROW_ALIGNMENT: usize = 32;

/// A zero-initialized vector of fixed length that starts on a cache line.
pub struct AlignedVec<T = f64> {
    storage: Vec<T>,
    offset: usize,
    len: usize,
}

impl<T: Real> AlignedVec<T> {
    pub fn zeros(len: usize) -> Self {
        let storage: Vec<T> = memory::allocate_zeroed(if len == 0 { 0 } else { len + 7 });
        let offset = if len == 0 { 0 } else { (storage.as_ptr() as usize).wrapping_neg() % 64 / size_of::<T>() };
        Self { storage, offset, len }
    }

    /// Returns the storage, and the range of it that holds the elements.
    pub fn into_parts(self) -> (Vec<T>, std::ops::Range<usize>) {
        (self.storage, self.offset..self.offset + self.len)
    }
}

impl<T> std::ops::Deref for AlignedVec<T> {
    type Target = [T];
    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.offset..][..self.len]
    }
}

impl<T> std::ops::DerefMut for AlignedVec<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.offset..][..self.len]
    }
}

/// Columns of precision `T`, with the high and low words in separate column-major arrays. `lo` is empty for `f64`.
pub struct ColumnBuffer<T> {
    pub hi: AlignedVec,
    pub lo: AlignedVec,
    /// The padded row count plus one cache line, so that columns map to different cache sets.
    pub stride: usize,
    precision: PhantomData<T>,
}

impl<T: Real> ColumnBuffer<T> {
    pub fn new(column_count: usize, row_count: usize) -> Self {
        let stride = row_count.min(BLOCK_ROWS).next_multiple_of(ROW_ALIGNMENT) + 8;
        let lo = AlignedVec::zeros(if T::EXTENDED { column_count * stride } else { 0 });
        Self { hi: AlignedVec::zeros(column_count * stride), lo, stride, precision: PhantomData }
    }

    #[inline(always)]
    pub fn column(&self, column: usize, row_count: usize) -> ColumnView<'_, T> {
        self.slice_column(column, 0, row_count)
    }

    #[inline(always)]
    pub fn slice_column(&self, column: usize, first_row: usize, row_count: usize) -> ColumnView<'_, T> {
        let offset = column * self.stride + first_row;
        ColumnView::new(
            &self.hi[offset..][..row_count],
            if T::EXTENDED { &self.lo[offset..][..row_count] } else { &[] },
        )
    }

    /// The first `segment_count` segments of `column`.
    #[inline(always)]
    pub fn get_segments(&self, column: usize, segment_count: usize) -> ColumnSegments<'_, T> {
        let offset = column * self.stride;
        let lo = if T::EXTENDED { &self.lo[offset..].as_chunks().0[..segment_count] } else { &[] };
        ColumnSegments { hi: &self.hi[offset..].as_chunks().0[..segment_count], lo, precision: PhantomData }
    }

    #[inline(always)]
    pub fn column_mut(&mut self, column: usize, row_count: usize) -> ColumnViewMut<'_, T> {
        let offset = column * self.stride;
        let lo = if T::EXTENDED { &mut self.lo[offset..][..row_count] } else { &mut [] };
        ColumnViewMut { hi: &mut self.hi[offset..][..row_count], lo, precision: PhantomData }
    }
}

#[derive(Clone, Copy)]
pub struct ColumnView<'a, T> {
    pub hi: &'a [f64],
    pub lo: &'a [f64],
    precision: PhantomData<T>,
}

impl<'a, T: Real> ColumnView<'a, T> {
    #[inline(always)]
    pub fn new(hi: &'a [f64], lo: &'a [f64]) -> Self {
        Self { hi, lo: if T::EXTENDED { &lo[..hi.len()] } else { &[] }, precision: PhantomData }
    }

    /// The first `row_count` rows. An explicit length lets the compiler remove the bounds checks of a loop.
    #[inline(always)]
    pub fn first(self, row_count: usize) -> Self {
        Self::new(&self.hi[..row_count], self.lo)
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> T {
        T::from_double_double(DoubleDouble { hi: self.hi[row], lo: if T::EXTENDED { self.lo[row] } else { 0.0 } })
    }

    /// Loads the vector of rows that starts at `vector_index * S::F64_LANES`.
    #[inline(always)]
    pub fn load_lanes<S: Simd>(&self, vector_index: usize) -> Lanes<S> {
        let hi = S::as_simd_f64s(self.hi).0[vector_index];
        Lanes { hi, lo: if T::EXTENDED { S::as_simd_f64s(self.lo).0[vector_index] } else { hi } }
    }
}

/// A column as segments of `ROW_ALIGNMENT` rows.
#[derive(Clone, Copy)]
pub struct ColumnSegments<'a, T> {
    hi: &'a [[f64; ROW_ALIGNMENT]],
    lo: &'a [[f64; ROW_ALIGNMENT]],
    precision: PhantomData<T>,
}

impl<T: Real> ColumnSegments<'_, T> {
    #[inline(always)]
    pub fn load_lanes<S: Simd>(&self, segment: usize, vector_index: usize) -> Lanes<S> {
        ColumnView::<T>::new(&self.hi[segment], if T::EXTENDED { &self.lo[segment] } else { &[] })
            .load_lanes(vector_index)
    }
}

pub struct ColumnViewMut<'a, T> {
    hi: &'a mut [f64],
    lo: &'a mut [f64],
    precision: PhantomData<T>,
}

impl<T: Real> ColumnViewMut<'_, T> {
    #[inline(always)]
    pub fn set(&mut self, row: usize, value: T) {
        self.hi[row] = value.hi();
        if T::EXTENDED {
            self.lo[row] = value.to_double_double().lo;
        }
    }

    /// Replaces each value by `update(row, value)`.
    #[inline(always)]
    pub fn update(&mut self, update: impl Fn(usize, T) -> T) {
        for row in 0..self.hi.len() {
            let stored = DoubleDouble { hi: self.hi[row], lo: if T::EXTENDED { self.lo[row] } else { 0.0 } };
            self.set(row, update(row, T::from_double_double(stored)));
        }
    }

    /// Sets the rows from `first_row` on to zero.
    pub fn clear_from(&mut self, first_row: usize) {
        self.hi[first_row..].fill(0.0);
        if T::EXTENDED {
            self.lo[first_row..].fill(0.0);
        }
    }
}
