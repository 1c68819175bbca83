//! The Gram matrix `Z'Z`, accumulated block by block.
//!
//! A sum in the working precision spans at most `FLUSH_INTERVAL` blocks and is then added to a double-double total, so
//! the rounding error does not grow with the row count.

use pulp::{Simd, WithSimd};

use super::gram_outer::OuterProductAccumulator;
use crate::numeric::simd::{Lanes, distribute_prefetches, get_instruction_set, get_lane_count, prefetch, vectorized};
use crate::numeric::{BLOCK_ROWS, ColumnBuffer, DoubleDouble, PackedSymmetric, ROW_ALIGNMENT, Real};
use crate::scan::block::Block;

/// The number of blocks between two additions to the double-double total.
const FLUSH_INTERVAL: usize = 64;

/// The column count from which outer products are faster than tiles of inner products, which need horizontal sums.
fn get_outer_product_threshold() -> usize {
    if get_lane_count() == 8 { 40 } else { 200 }
}

pub struct GramAccumulator<T> {
    total: PackedSymmetric<DoubleDouble>,
    /// The sums of the dense columns since the last flush.
    partial: PackedSymmetric<T>,
    /// Replaces `partial` for wide designs in double precision.
    outer: Option<OuterProductAccumulator>,
    /// The number of blocks since the last flush.
    block_count: usize,
}

impl<T: Real> GramAccumulator<T> {
    /// For `slot_count` columns, of which the first `dense_count` are dense.
    pub fn new(slot_count: usize, dense_count: usize) -> Self {
        let uses_outer_products = !T::EXTENDED && dense_count >= get_outer_product_threshold();
        let outer = uses_outer_products.then(|| OuterProductAccumulator::new(dense_count));
        let partial = PackedSymmetric::zeros(if uses_outer_products { 0 } else { dense_count });
        Self { total: PackedSymmetric::zeros(slot_count), partial, outer, block_count: 0 }
    }

    pub fn uses_outer_products(&self) -> bool {
        self.outer.is_some()
    }

    /// Adds `row_count` rows of dense columns, which are padded with zeros to a multiple of `ROW_ALIGNMENT`.
    fn add_dense(&mut self, columns: &ColumnBuffer<T>, row_count: usize, prefetch_addresses: &[usize]) {
        if let Some(outer) = &mut self.outer {
            outer.add(&columns.hi, columns.stride, row_count, prefetch_addresses);
        } else {
            let kernel = InnerProductKernel { columns, row_count, prefetch_addresses, out: &mut self.partial };
            get_instruction_set().arch.dispatch(kernel);
        }
        self.block_count += 1;
        if self.block_count == FLUSH_INTERVAL {
            self.flush();
        }
    }

    pub fn add(&mut self, block: &Block<T>) {
        self.add_dense(&block.columns, block.row_count, &block.prefetch_addresses);
        let total = &mut self.total;
        vectorized!(for (term_index, (slots, values)) in block.iter_sparse_terms().enumerate() {
            for j in 0..block.plan.dense_slot_count() {
                let dense = block.columns.column(j, block.row_count);
                for (i, &slot) in slots.iter().enumerate() {
                    total[(slot as usize, j)] += (values.get(i) * dense.get(i)).to_double_double();
                }
            }
            for (other_slots, other_values) in block.iter_sparse_terms().take(term_index + 1) {
                for (i, (&slot, &other)) in slots.iter().zip(other_slots).enumerate() {
                    total[(slot as usize, other as usize)] += (values.get(i) * other_values.get(i)).to_double_double();
                }
            }
        })
    }

    fn flush(&mut self) {
        if let Some(outer) = &mut self.outer {
            vectorized!(outer.flush(&mut self.total));
        }
        self.total.add(&self.partial);
        self.partial.packed.fill(T::ZERO);
        self.block_count = 0;
    }

    pub fn finish(mut self) -> PackedSymmetric<DoubleDouble> {
        self.flush();
        self.total
    }
}

/// Accumulates the Gram matrix of rows that are pushed one at a time, by buffering them into blocks.
pub struct RowGramAccumulator<T> {
    gram: GramAccumulator<T>,
    columns: ColumnBuffer<T>,
    /// The number of rows in `columns`.
    row_count: usize,
}

impl<T: Real> RowGramAccumulator<T> {
    pub fn new(slot_count: usize, max_row_count: usize) -> Self {
        let gram = GramAccumulator::new(slot_count, slot_count);
        Self { gram, columns: ColumnBuffer::new(slot_count, max_row_count), row_count: 0 }
    }

    /// Adds the row that has `get_value(slot)` in each slot.
    #[inline(always)]
    pub fn push(&mut self, get_value: impl Fn(usize) -> T) {
        for slot in 0..self.gram.total.size {
            self.columns.column_mut(slot, self.row_count + 1).set(self.row_count, get_value(slot));
        }
        self.row_count += 1;
        if self.row_count == BLOCK_ROWS {
            self.gram.add_dense(&self.columns, std::mem::take(&mut self.row_count), &[]);
        }
    }

    pub fn finish(mut self) -> PackedSymmetric<DoubleDouble> {
        for slot in 0..self.gram.total.size {
            self.columns.column_mut(slot, self.row_count.next_multiple_of(ROW_ALIGNMENT)).clear_from(self.row_count);
        }
        self.gram.add_dense(&self.columns, self.row_count, &[]);
        self.gram.finish()
    }
}

/// Adds one block to `out` in tiles of inner products, each summed in registers. The tiles prefetch the next block, so
/// that memory access overlaps arithmetic.
struct InnerProductKernel<'a, T> {
    columns: &'a ColumnBuffer<T>,
    row_count: usize,
    prefetch_addresses: &'a [usize],
    out: &'a mut PackedSymmetric<T>,
}

impl<T: Real> WithSimd for InnerProductKernel<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match (T::EXTENDED, S::REGISTER_COUNT >= 32) {
            (true, _) => self.add_tiles::<S, 2, 2>(simd),
            (false, false) => self.add_tiles::<S, 4, 3>(simd),
            (false, true) => self.add_tiles::<S, 4, 4>(simd),
        }
    }
}

impl<T: Real> InnerProductKernel<'_, T> {
    /// Covers `out` with tiles of `M` rows and up to `N` columns. The `size % M` remaining rows form the first band,
    /// because that band has only one tile.
    #[inline(always)]
    fn add_tiles<S: Simd, const M: usize, const N: usize>(mut self, simd: S) {
        let size = self.out.size;
        let band_starts = (size % M..size).step_by(M);
        let tile_count: usize = band_starts.clone().map(|i| i.div_ceil(N) + 1).sum();
        let mut prefetches = distribute_prefetches(self.prefetch_addresses, tile_count);
        let first_addresses = if tile_count == 0 { self.prefetch_addresses } else { &[] };
        match size % M {
            0 => {}
            1 => self.add_tile::<S, 1, 1, true>(simd, 0, 0, first_addresses),
            2 => self.add_tile::<S, 2, 2, true>(simd, 0, 0, first_addresses),
            _ => self.add_tile::<S, 3, 3, true>(simd, 0, 0, first_addresses),
        }
        for i in band_starts {
            let mut j = 0;
            for remaining_count in (1..=i.div_ceil(N)).rev() {
                let width = (i - j).div_ceil(remaining_count);
                let addresses = prefetches.next().unwrap_or(&[]);
                match width {
                    1 => self.add_tile::<S, M, 1, false>(simd, i, j, addresses),
                    2 => self.add_tile::<S, M, 2, false>(simd, i, j, addresses),
                    3 if N > 3 => self.add_tile::<S, M, 3, false>(simd, i, j, addresses),
                    _ => self.add_tile::<S, M, N, false>(simd, i, j, addresses),
                }
                j += width;
            }
            self.add_tile::<S, M, M, true>(simd, i, i, prefetches.next().unwrap_or(&[]));
        }
    }

    /// Adds the inner products of the columns `i..i + M` with the columns `j..j + N`.
    #[inline(always)]
    fn add_tile<S: Simd, const M: usize, const N: usize, const IS_DIAGONAL: bool>(
        &mut self,
        simd: S,
        i: usize,
        j: usize,
        prefetch_addresses: &[usize],
    ) {
        let vectors_per_segment = ROW_ALIGNMENT / S::F64_LANES;
        let mut sums = [[Lanes::splat(simd, DoubleDouble::ZERO); N]; M];
        let segment_count = self.row_count.div_ceil(ROW_ALIGNMENT);
        let empty = self.columns.get_segments(0, 0);
        let (mut left, mut right) = ([empty; M], [empty; N]);
        for k in 0..M {
            left[k] = self.columns.get_segments(i + k, segment_count);
        }
        for k in 0..N {
            right[k] = self.columns.get_segments(j + k, segment_count);
        }
        for segment in 0..segment_count {
            for address in prefetch_addresses {
                prefetch(address + self.row_count * 4 + segment * 128);
                prefetch(address + self.row_count * 4 + segment * 128 + 64);
            }
            for vector in 0..vectors_per_segment {
                for a in 0..M {
                    for b in 0..if IS_DIAGONAL { a + 1 } else { N } {
                        let other = if IS_DIAGONAL { left[b] } else { right[b] };
                        sums[a][b] = sums[a][b].add_product::<T>(
                            simd,
                            left[a].load_lanes(segment, vector),
                            other.load_lanes(segment, vector),
                        );
                        if T::EXTENDED && vector % 4 == 3 {
                            // Keeps the rounding error of the low word as small with one lane as with eight.
                            sums[a][b] = sums[a][b].normalize::<T>(simd);
                        }
                    }
                }
            }
        }
        let mut totals = [[T::ZERO; N]; M];
        for a in 0..M {
            for b in 0..if IS_DIAGONAL { a + 1 } else { N } {
                totals[a][b] = sums[a][b].reduce_sum(simd);
            }
        }
        for a in 0..M {
            let row = &mut self.out.row_mut(i + a)[j..];
            for b in 0..if IS_DIAGONAL { a + 1 } else { N } {
                row[b] += totals[a][b];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_exact_on_integers<T: Real>(bit_count: u32) {
        for (row_count, slot_count) in [(1, 1), (31, 5), (700, 13), (300, get_outer_product_threshold() + 1)] {
            let get_value = |i: usize, j: usize| ((i * 7919 + j * 104_729 + 1) as i128).pow(3) % (1 << bit_count) - 5;
            let mut accumulator = RowGramAccumulator::<T>::new(slot_count, row_count);
            (0..row_count).for_each(|i| accumulator.push(|j| (get_value(i, j) as f64).into()));
            let gram = accumulator.finish();
            for (a, b) in (0..slot_count).flat_map(|a| (0..=a).map(move |b| (a, b))) {
                let expected: i128 = (0..row_count).map(|i| get_value(i, a) * get_value(i, b)).sum();
                assert_eq!(gram[(a, b)].hi as i128 + gram[(a, b)].lo as i128, expected);
            }
        }
    }

    #[test]
    fn cross_products_of_integers_are_exact() {
        assert_exact_on_integers::<f64>(20);
        assert_exact_on_integers::<DoubleDouble>(44);
    }
}
