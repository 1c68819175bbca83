//! What is subtracted from each column before any product, and the arithmetic that chooses and subtracts it.

use std::sync::Arc;

use super::plan::RESPONSE_SLOT;
use crate::numeric::simd::vectorized;
use crate::numeric::{AlignedVec, BLOCK_ROWS, ColumnBuffer, ColumnView, DoubleDouble, Real, two_sum};

/// The estimates of one absorbed effect for every column.
#[derive(Clone)]
pub struct EffectTable {
    /// The index in `ColumnLayout::effects`.
    pub effect_index: usize,
    /// A row of `get_table_width(slot_count)` values for each level.
    pub values: Arc<AlignedVec<f64>>,
}

#[derive(Clone, Default)]
pub struct Centering {
    /// For each slot, a value near the column's mean, so that a large mean does not cause cancellation.
    pub shift: Vec<f64>,
    /// A refined effect has two tables.
    pub effects: Vec<EffectTable>,
    /// For iterative refinement: a coefficient for each centered column, by slot, with zero for the response. If set,
    /// the centered response is replaced with its residual.
    pub coefficients: Option<Vec<DoubleDouble>>,
}

impl Centering {
    pub fn from_shift(shift: Vec<f64>) -> Self {
        Self { shift, effects: Vec::new(), coefficients: None }
    }
}

/// `value - shift`. `value` need not be normalized; the result is.
#[inline(always)]
pub(super) fn subtract_shift<T: Real>(value: T, shift: f64) -> T {
    let DoubleDouble { hi, lo } = value.to_double_double();
    let difference = two_sum(hi, -shift);
    T::from_double_double(if T::EXTENDED { two_sum(difference.hi, difference.lo + lo) } else { difference })
}

/// The mean of the `used_count` values of positive weight, rounded to a multiple of a power of two near 1/16 of their
/// range. It has few significant bits, so that shifted indicators and small integers stay exact. The length of `values`
/// must be a multiple of eight.
pub(super) fn compute_rounded_mean(values: &[f64], weights: &[f64], used_count: usize) -> f64 {
    const EXPONENT_MASK: u64 = 0x7ff << 52;
    let (sum, minimum, maximum) = vectorized!(compute_sum_and_range(values, weights));
    let step = f64::from_bits((maximum - minimum).to_bits() & EXPONENT_MASK) / 16.0;
    let rounded = (sum / used_count as f64 / step).round() * step;
    if rounded.is_finite() { rounded } else { minimum }
}

/// The sum, minimum and maximum of the values of positive weight. The length of `values` must be a multiple of eight.
#[inline(always)]
fn compute_sum_and_range(values: &[f64], weights: &[f64]) -> (f64, f64, f64) {
    let mut sums = [0.0; 8];
    let mut minima = [f64::INFINITY; 8];
    let mut maxima = [f64::NEG_INFINITY; 8];
    for (values, weights) in values.as_chunks::<8>().0.iter().zip(weights.as_chunks::<8>().0) {
        for lane in 0..8 {
            let value = values[lane];
            let is_used = weights[lane] > 0.0;
            sums[lane] += if is_used { value } else { 0.0 };
            minima[lane] = if is_used & (value < minima[lane]) { value } else { minima[lane] };
            maxima[lane] = if is_used & (value > maxima[lane]) { value } else { maxima[lane] };
        }
    }
    let reduce_lanes = |lanes: [f64; 8], precedes: fn(&f64, &f64) -> bool| {
        lanes.into_iter().reduce(|extreme, value| if precedes(&value, &extreme) { value } else { extreme })
    };
    (sums.iter().sum(), reduce_lanes(minima, f64::lt).unwrap_or(0.0), reduce_lanes(maxima, f64::gt).unwrap_or(0.0))
}

/// Replaces the response `y` in `columns` with `y - b'z`, in precision `T`, where `b` is `coefficients` and `z` is the
/// rest of the row. `columns` and `sparse_slots` are those of a centered block, and `complete` has one entry for each
/// of its rows. Incomplete rows stay zero, and padding rows are not written.
pub(super) fn replace_response_with_residual<T: Real>(
    columns: &mut ColumnBuffer<T>,
    dense_slot_count: usize,
    sparse_slots: &[[u32; BLOCK_ROWS]],
    complete: &[f64],
    coefficients: &[DoubleDouble],
) {
    let row_count = complete.len();
    vectorized!({
        let (mut hi_buffer, mut lo_buffer) = ([0.0; BLOCK_ROWS], [0.0; BLOCK_ROWS]);
        let (hi, lo) = (&mut hi_buffer[..row_count], &mut lo_buffer[..row_count]);
        let response = columns.column(RESPONSE_SLOT, row_count);
        hi.copy_from_slice(response.hi);
        if T::EXTENDED {
            lo.copy_from_slice(response.lo);
        }
        for slot in (0..dense_slot_count).filter(|&slot| slot != RESPONSE_SLOT) {
            let coefficient = coefficients[slot];
            subtract_products(
                hi,
                lo,
                columns.column(slot, row_count),
                #[inline(always)]
                |_| coefficient,
            );
        }
        for (column, slots) in (dense_slot_count..).zip(sparse_slots) {
            subtract_products(
                hi,
                lo,
                columns.column(column, row_count),
                #[inline(always)]
                |row| coefficients[slots[row] as usize],
            );
        }
        let residuals = ColumnView::<T>::new(hi, lo);
        columns.column_mut(RESPONSE_SLOT, row_count).update(
            #[inline(always)]
            |row, _| if complete[row] == 0.0 { T::ZERO } else { residuals.get(row) },
        );
    })
}

/// Subtracts `get_coefficient(row) * values[row]` from each `hi[row] + lo[row]`. Call it inside `vectorized!`.
#[inline(always)]
fn subtract_products<T: Real>(
    hi: &mut [f64],
    lo: &mut [f64],
    values: ColumnView<T>,
    get_coefficient: impl Fn(usize) -> DoubleDouble,
) {
    let row_count = hi.len();
    let lo = &mut lo[..row_count];
    let values = values.first(row_count);
    for row in 0..row_count {
        let minuend = T::from_double_double(DoubleDouble { hi: hi[row], lo: lo[row] });
        let difference = minuend.add_product(-T::from_double_double(get_coefficient(row)), values.get(row));
        hi[row] = difference.hi();
        if T::EXTENDED {
            lo[row] = difference.to_double_double().lo;
        }
    }
}
