//! Symmetric matrices in packed storage, and the level 1 and 2 BLAS operations that the solver uses.

use std::ops::{Index, IndexMut};

use pulp::{Simd, WithSimd};

use super::double_double::{DoubleDouble, Real};
use super::simd::{Lanes, get_instruction_set, vectorized};
use crate::memory;

/// The lower triangle of a square matrix, in row-major order. Indexing reads it as symmetric.
#[derive(Debug)]
pub struct PackedSymmetric<T> {
    pub size: usize,
    pub packed: Vec<T>,
}

impl<T: Clone> Clone for PackedSymmetric<T> {
    /// Allocates fallibly, which the derived implementation does not.
    fn clone(&self) -> Self {
        Self { size: self.size, packed: memory::copy_slice(&self.packed) }
    }
}

impl<T: Real> PackedSymmetric<T> {
    pub fn zeros(size: usize) -> Self {
        Self { size, packed: memory::allocate_zeroed(size * (size + 1) / 2) }
    }

    pub fn from_packed(packed: Vec<T>) -> Self {
        let size = (2 * packed.len()).isqrt();
        assert_eq!(packed.len(), size * (size + 1) / 2);
        Self { size, packed }
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> &[T] {
        &self.packed[i * (i + 1) / 2..][..=i]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, i: usize) -> &mut [T] {
        &mut self.packed[i * (i + 1) / 2..][..=i]
    }
}

impl PackedSymmetric<DoubleDouble> {
    /// Adds `other` to the leading rows and columns.
    pub fn add<T: Real>(&mut self, other: &PackedSymmetric<T>) {
        vectorized!(for (sum, &term) in self.packed.iter_mut().zip(&other.packed) {
            *sum += term.to_double_double();
        })
    }
}

#[inline(always)]
fn get_packed_index(i: usize, j: usize) -> usize {
    i.max(j) * (i.max(j) + 1) / 2 + i.min(j)
}

impl<T> Index<(usize, usize)> for PackedSymmetric<T> {
    type Output = T;
    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &T {
        &self.packed[get_packed_index(i, j)]
    }
}

impl<T> IndexMut<(usize, usize)> for PackedSymmetric<T> {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut T {
        &mut self.packed[get_packed_index(i, j)]
    }
}

/// The inner product over the length of `a`.
#[inline(always)]
pub fn dot<T: Real>(a: &[T], b: &[T]) -> T {
    let b = &b[..a.len()];
    if a.len() >= 16 { get_instruction_set().arch.dispatch(DotKernel(a, b)) } else { dot_scalar(a, b) }
}

#[inline(always)]
fn dot_scalar<T: Real>(a: &[T], b: &[T]) -> T {
    let mut total = T::ZERO;
    for (&a, &b) in a.iter().zip(b) {
        total += a * b;
    }
    total
}

struct DotKernel<'a, T>(&'a [T], &'a [T]);

impl<T: Real> WithSimd for DotKernel<'_, T> {
    type Output = T;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> T {
        let load = |numbers: &[T]| Lanes::load(simd, numbers);
        let lane_count = S::F64_LANES;
        let mut sums = [Lanes::splat(simd, DoubleDouble::ZERO); 4];
        let (a, b) = (self.0.chunks_exact(4 * lane_count), self.1.chunks_exact(4 * lane_count));
        let (a_tail, b_tail) = (a.remainder().chunks_exact(lane_count), b.remainder().chunks_exact(lane_count));
        let scalar_tail = dot_scalar(a_tail.remainder(), b_tail.remainder());
        for (a, b) in a.zip(b) {
            for k in 0..4 {
                sums[k] = sums[k].add_product::<T>(simd, load(&a[k * lane_count..]), load(&b[k * lane_count..]));
            }
        }
        let mut sum = sums[0];
        for (a, b) in a_tail.zip(b_tail) {
            sum = sum.add_product::<T>(simd, load(a), load(b));
        }
        for other in &sums[1..] {
            sum = sum.add_product::<T>(simd, *other, Lanes::splat(simd, 1.0.into()));
        }
        sum.reduce_sum::<T>(simd) + scalar_tail
    }
}

/// `y += a * x`, over the shorter of the two. Call it inside `vectorized!`.
#[inline(always)]
pub fn axpy<T: Real>(y: &mut [T], a: T, x: &[T]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = y.add_product(a, x);
    }
}

/// `A x`, for the packed lower triangle of a symmetric `A`. Rows beyond the length of `x` are ignored.
pub fn multiply_symmetric(packed: &[DoubleDouble], x: &[DoubleDouble]) -> Vec<DoubleDouble> {
    let mut product = memory::allocate_zeroed::<DoubleDouble>(x.len());
    vectorized!(for i in 0..x.len() {
        // Each stored row serves as a row and as part of a column.
        let row = &packed[i * (i + 1) / 2..][..=i];
        product[i] = dot(row, x);
        axpy(&mut product[..i], x[i], row);
    });
    product
}
