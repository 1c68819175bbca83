//! For each row `z` of a block, the linear form `b'z` and the quadratic form `z'Az`.

use std::cmp::Ordering;
use std::sync::{Arc, OnceLock};

use pulp::{Simd, WithSimd};

use crate::memory;
use crate::numeric::simd::{Lanes, get_instruction_set, prefetch};
use crate::numeric::{BLOCK_ROWS, DoubleDouble, PackedSymmetric, ROW_ALIGNMENT, Real};
use crate::scan::block::Block;

/// The number of vectors of rows that are processed together. They span at most `ROW_ALIGNMENT` rows.
const STRIP_VECTORS: usize = 4;

/// The number of matrix rows that are multiplied together.
const BAND_ROWS: usize = 4;

/// A symmetric matrix `A`. With `H` its lower triangle with the diagonal halved, `z'Az = 2 z'Hz`.
pub struct QuadraticForm {
    pub matrix: Arc<PackedSymmetric<DoubleDouble>>,
    /// The dense part of `H`, packed into column-major bands of `BAND_ROWS` rows. Computed on first use.
    bands: OnceLock<Vec<[DoubleDouble; BAND_ROWS]>>,
}

impl QuadraticForm {
    pub fn new(matrix: Arc<PackedSymmetric<DoubleDouble>>) -> Self {
        Self { matrix, bands: OnceLock::new() }
    }

    fn get_bands(&self, dense_count: usize) -> &[[DoubleDouble; BAND_ROWS]] {
        let matrix: &PackedSymmetric<DoubleDouble> = &self.matrix;
        let get_entry = |i: usize, j: usize| match i.cmp(&j) {
            Ordering::Greater if i < dense_count => matrix[(i, j)],
            Ordering::Equal => halve(matrix[(i, i)]),
            _ => DoubleDouble::ZERO,
        };
        let pack_band = |first_slot: usize| {
            (0..dense_count.min(first_slot + BAND_ROWS))
                .map(move |j| std::array::from_fn(|n| get_entry(first_slot + n, j)))
        };
        self.bands.get_or_init(|| memory::collect((0..dense_count).step_by(BAND_ROWS).flat_map(pack_band)))
    }
}

/// Writes `b'z` for each row to `out`, rounded once to a double.
pub fn evaluate_linear_form<T: Real>(block: &Block<T>, coefficients: &[DoubleDouble], out: &mut [f64; BLOCK_ROWS]) {
    get_instruction_set().arch.dispatch(FormKernel::<T, false> { block, matrix: None, bands: &[], coefficients, out })
}

/// Writes `z'Az` for each row to `out`, rounded once to a double.
pub fn evaluate_quadratic_form<T: Real>(block: &Block<T>, form: &QuadraticForm, out: &mut [f64; BLOCK_ROWS]) {
    let bands = form.get_bands(block.plan.dense_slot_count());
    let matrix = Some(&*form.matrix);
    get_instruction_set().arch.dispatch(FormKernel::<T, true> { block, matrix, bands, coefficients: &[], out })
}

struct FormKernel<'a, T, const IS_QUADRATIC: bool> {
    block: &'a Block<'a, T>,
    matrix: Option<&'a PackedSymmetric<DoubleDouble>>,
    bands: &'a [[DoubleDouble; BAND_ROWS]],
    coefficients: &'a [DoubleDouble],
    out: &'a mut [f64; BLOCK_ROWS],
}

impl<T: Real, const IS_QUADRATIC: bool> WithSimd for FormKernel<'_, T, IS_QUADRATIC> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let block = self.block;
        let dense_count = block.plan.dense_slot_count();
        let strip_rows = STRIP_VECTORS * S::F64_LANES;
        for first_row in (0..block.row_count).step_by(strip_rows) {
            for address in &block.prefetch_addresses {
                for byte in (0..strip_rows * 4).step_by(64) {
                    prefetch(address + (block.row_count + first_row) * 4 + byte);
                }
            }
            let strip = Strip { block, simd, first_row };
            let mut sums = strip.sum_sparse_terms(self.matrix, self.coefficients);
            if IS_QUADRATIC {
                let mut bands = self.bands;
                for first_slot in (0..dense_count).step_by(BAND_ROWS) {
                    let column_count = dense_count.min(first_slot + BAND_ROWS);
                    let band = bands.split_off(..column_count).expect("a band for each `BAND_ROWS` rows");
                    if T::EXTENDED || S::REGISTER_COUNT < 32 {
                        strip.add_band::<2, 0>(band, first_slot, &mut sums);
                        strip.add_band::<2, 2>(band, first_slot, &mut sums);
                    } else {
                        strip.add_band::<BAND_ROWS, 0>(band, first_slot, &mut sums);
                    }
                }
                for sum in &mut sums {
                    *sum = sum.double(simd);
                }
            } else {
                for (j, &coefficient) in self.coefficients[..dense_count].iter().enumerate() {
                    strip.add_multiple(coefficient, &strip.load_column(j), &mut sums);
                }
            }
            let out = &mut S::as_mut_simd_f64s(&mut self.out[first_row..first_row + strip_rows]).0[..STRIP_VECTORS];
            for k in 0..STRIP_VECTORS {
                out[k] = sums[k].normalize::<T>(simd).hi;
            }
        }
    }
}

/// `STRIP_VECTORS` vectors of a block's rows, from `first_row` on.
struct Strip<'a, T, S> {
    block: &'a Block<'a, T>,
    simd: S,
    first_row: usize,
}

impl<T: Real, S: Simd> Strip<'_, T, S> {
    #[inline(always)]
    fn make_zeros(&self) -> [Lanes<S>; STRIP_VECTORS] {
        [Lanes::splat(self.simd, DoubleDouble::ZERO); STRIP_VECTORS]
    }

    #[inline(always)]
    fn load_column(&self, slot: usize) -> [Lanes<S>; STRIP_VECTORS] {
        let view = self.block.columns.slice_column(slot, self.first_row, STRIP_VECTORS * S::F64_LANES);
        let mut vectors = self.make_zeros();
        for k in 0..STRIP_VECTORS {
            vectors[k] = view.load_lanes(k);
        }
        vectors
    }

    /// `sums += factor * z`
    #[inline(always)]
    fn add_multiple(&self, factor: DoubleDouble, z: &[Lanes<S>; STRIP_VECTORS], sums: &mut [Lanes<S>; STRIP_VECTORS]) {
        for k in 0..STRIP_VECTORS {
            sums[k] = sums[k].add_product::<T>(self.simd, Lanes::splat(self.simd, factor), z[k]);
        }
    }

    /// Adds `z_i (H z)_i` for the `N` indices `i` from `first_slot + OFFSET` on. `band` starts at row `first_slot`.
    #[inline(always)]
    fn add_band<const N: usize, const OFFSET: usize>(
        &self,
        band: &[[DoubleDouble; BAND_ROWS]],
        first_slot: usize,
        sums: &mut [Lanes<S>; STRIP_VECTORS],
    ) {
        let mut products = [self.make_zeros(); N];
        for (j, entries) in band.iter().enumerate() {
            let z = self.load_column(j);
            for n in 0..N {
                self.add_multiple(entries[OFFSET + n], &z, &mut products[n]);
            }
        }
        for n in 0..N {
            // The rows that pad the last band are zero, so their column index can be clamped.
            let z = self.load_column((first_slot + OFFSET + n).min(band.len() - 1));
            for k in 0..STRIP_VECTORS {
                sums[k] = sums[k].add_product::<T>(self.simd, products[n][k].normalize::<T>(self.simd), z[k]);
            }
        }
    }

    /// The contribution of the sparse terms to `z'Hz` if there is a `matrix`, and otherwise to `b'z`.
    #[inline(always)]
    fn sum_sparse_terms(
        &self,
        matrix: Option<&PackedSymmetric<DoubleDouble>>,
        coefficients: &[DoubleDouble],
    ) -> [Lanes<S>; STRIP_VECTORS] {
        let block = self.block;
        let mut sums = self.make_zeros();
        if block.sparse_slots.is_empty() {
            return sums;
        }
        let rows = self.first_row..block.row_count.min(self.first_row + STRIP_VECTORS * S::F64_LANES);
        let dense_count = block.plan.dense_slot_count();
        let mut totals = [T::ZERO; ROW_ALIGNMENT];
        for (term_index, (slots, values)) in block.iter_sparse_terms().enumerate() {
            for (total, i) in totals.iter_mut().zip(rows.clone()) {
                let slot = slots[i] as usize;
                let factor = if let Some(matrix) = matrix {
                    let mut product = T::from_double_double(halve(matrix[(slot, slot)])) * values.get(i);
                    for j in 0..dense_count {
                        let entry = T::from_double_double(matrix[(slot, j)]);
                        product += entry * block.columns.column(j, block.row_count).get(i);
                    }
                    for (other_slots, other_values) in block.iter_sparse_terms().take(term_index) {
                        let entry = T::from_double_double(matrix[(slot, other_slots[i] as usize)]);
                        product += entry * other_values.get(i);
                    }
                    product
                } else {
                    T::from_double_double(coefficients[slot])
                };
                *total += factor * values.get(i);
            }
        }
        let hi = totals.map(T::hi);
        let lo = totals.map(|total| total.to_double_double().lo);
        for k in 0..STRIP_VECTORS {
            sums[k] = Lanes { hi: S::as_simd_f64s(&hi).0[k], lo: S::as_simd_f64s(&lo).0[k] };
        }
        sums
    }
}

#[inline(always)]
fn halve(value: DoubleDouble) -> DoubleDouble {
    DoubleDouble { hi: value.hi / 2.0, lo: value.lo / 2.0 }
}
