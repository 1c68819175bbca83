//! The Gram matrix of many columns, as a sum of outer products (Goto and van de Geijn 2008).
//!
//! A band of columns is packed once in row-major order. Each tile then multiplies the vectors of a packed row by
//! broadcast entries of other columns, so no horizontal sum is needed.

use pulp::{Simd, WithSimd};

use crate::numeric::simd::{distribute_prefetches, get_instruction_set, prefetch, prefetch_far};
use crate::numeric::transpose::transpose;
use crate::numeric::{AlignedVec, BLOCK_ROWS, DoubleDouble, PackedSymmetric};

/// The lane count of the widest instruction set.
const MAX_LANES: usize = 8;
/// The number of columns whose packed bands stay in the L2 cache together: a multiple of every band width.
const PANEL_COLUMNS: usize = 120;

pub struct OuterProductAccumulator {
    size: usize,
    /// Row-major, with rows `stride` sums apart. Only the lower triangle is meaningful, and `MAX_LANES` rows of padding
    /// receive the parts of tiles that extend past `size`.
    sums: AlignedVec,
    stride: usize,
    /// The packed bands of one panel.
    packed: AlignedVec,
}

impl OuterProductAccumulator {
    pub fn new(size: usize) -> Self {
        // An odd number of cache lines keeps a tile's rows in different cache sets.
        let stride = (size.div_ceil(MAX_LANES) | 1) * MAX_LANES;
        let sums = AlignedVec::zeros((size + MAX_LANES) * stride);
        Self { size, sums, stride, packed: AlignedVec::zeros(BLOCK_ROWS * PANEL_COLUMNS) }
    }

    /// Adds `row_count` rows of `columns`, whose columns start `column_stride` entries apart.
    pub fn add(&mut self, columns: &[f64], column_stride: usize, row_count: usize, prefetch_addresses: &[usize]) {
        let kernel = OuterProductKernel { accumulator: self, columns, column_stride, row_count, prefetch_addresses };
        get_instruction_set().arch.dispatch(kernel)
    }

    /// Adds the sums to `total`, and resets them to zero. Call it inside `vectorized!`.
    #[inline(always)]
    pub fn flush(&mut self, total: &mut PackedSymmetric<DoubleDouble>) {
        for (i, row) in self.sums.chunks_exact_mut(self.stride).take(self.size).enumerate() {
            total.row_mut(i).iter_mut().zip(row).for_each(|(total, sum)| *total += std::mem::take(sum).into());
        }
    }
}

struct OuterProductKernel<'a> {
    accumulator: &'a mut OuterProductAccumulator,
    columns: &'a [f64],
    column_stride: usize,
    row_count: usize,
    prefetch_addresses: &'a [usize],
}

impl WithSimd for OuterProductKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // The sums, a row of the band and one broadcast entry must leave one register free.
        if S::REGISTER_COUNT >= 32 { self.add_tiles::<S, 8, 3>(simd) } else { self.add_tiles::<S, 6, 2>(simd) }
    }
}

impl OuterProductKernel<'_> {
    /// Covers the lower triangle with tiles of `N` columns by at most one band of `B` vectors.
    #[inline(always)]
    fn add_tiles<S: Simd, const N: usize, const B: usize>(self, simd: S) {
        let size = self.accumulator.size;
        let band_width = B * S::F64_LANES;
        let iter_band_starts = move |panel_start: usize, end: usize| {
            (panel_start..size.min(end).min(panel_start + PANEL_COLUMNS)).step_by(band_width)
        };
        let tile_count = (0..size)
            .step_by(PANEL_COLUMNS)
            .flat_map(|j| (j..size).step_by(N).map(move |i| iter_band_starts(j, i + N).len()))
            .sum();
        let mut prefetches = distribute_prefetches(self.prefetch_addresses, tile_count);
        for panel_start in (0..size).step_by(PANEL_COLUMNS) {
            for j in iter_band_starts(panel_start, size) {
                let source = &self.columns[j * self.column_stride..];
                let target = &mut self.accumulator.packed[(j - panel_start) * BLOCK_ROWS..];
                let column_count = band_width.min(size - j);
                let padded_row_count = self.row_count.next_multiple_of(8);
                transpose(source, self.column_stride, target, band_width, column_count, padded_row_count);
            }
            let OuterProductAccumulator { sums, stride, packed, .. } = &mut *self.accumulator;
            let line_count = self.row_count.div_ceil(8);
            for i in (panel_start..size).step_by(N) {
                // Column indices are clamped to `size - 1`, and the extra sums are never read. Padding rows are zero.
                let mut columns: [&[[f64; 8]]; N] = [&[]; N];
                for n in 0..N {
                    let offset = (i + n).min(size - 1) * self.column_stride;
                    columns[n] = &self.columns[offset..].as_chunks().0[..line_count];
                }
                for j in iter_band_starts(panel_start, i + N) {
                    let vectors = S::as_simd_f64s(&packed[(j - panel_start) * BLOCK_ROWS..]).0;
                    let band = &vectors.as_chunks::<B>().0.as_chunks::<8>().0[..line_count];
                    let out = &mut sums[i * *stride + j..];
                    let addresses = prefetches.next().unwrap_or(&[]);
                    match band_width.min(size.min(i + N) - j).div_ceil(S::F64_LANES) {
                        1 => add_tile::<S, N, B, 1>(simd, columns, band, out, *stride, addresses),
                        2 => add_tile::<S, N, B, 2>(simd, columns, band, out, *stride, addresses),
                        _ => add_tile::<S, N, B, B>(simd, columns, band, out, *stride, addresses),
                    }
                }
            }
        }
    }
}

/// Adds the products of `N` columns with the first `V` vectors of `band` to `N` rows of `out`. The rows of the data are
/// grouped by eight, which is one cache line of a column.
#[inline(always)]
fn add_tile<S: Simd, const N: usize, const B: usize, const V: usize>(
    simd: S,
    mut columns: [&[[f64; 8]]; N],
    band: &[[[S::f64s; B]; 8]],
    out: &mut [f64],
    stride: usize,
    prefetch_addresses: &[usize],
) {
    for n in 0..N {
        columns[n] = &columns[n][..band.len()];
        (0..V * S::F64_LANES).step_by(8).for_each(|v| prefetch(out.as_ptr() as usize + (n * stride + v) * 8));
    }
    let mut sums = [[simd.splat_f64s(0.0); V]; N];
    for line in 0..band.len() {
        prefetch_addresses.iter().for_each(|address| prefetch_far(address + line * 64));
        for row in 0..8 {
            for n in 0..N {
                let broadcast = simd.splat_f64s(columns[n][line][row]);
                for v in 0..V {
                    sums[n][v] = simd.mul_add_e_f64s(band[line][row][v], broadcast, sums[n][v]);
                }
            }
        }
    }
    for n in 0..N {
        let out = S::as_mut_simd_f64s(&mut out[n * stride..][..V * S::F64_LANES]).0;
        for v in 0..V {
            out[v] = simd.add_f64s(out[v], sums[n][v]);
        }
    }
}
