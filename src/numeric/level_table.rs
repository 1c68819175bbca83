//! Tables that have a row for each level and a column for each slot.

use super::simd::prefetch;

/// The number of rows by which a loop over a large table prefetches in advance.
pub const PREFETCH_DISTANCE: usize = 48;

/// The length of a table row: `slot_count`, padded to a multiple of four doubles.
pub fn get_table_width(slot_count: usize) -> usize {
    slot_count.next_multiple_of(4)
}

/// `vectorized!($body)`, with `$width` a constant if it is one of the common ones, so that loops over a row unroll.
macro_rules! with_width {
    ($width:ident, $body:expr) => {
        $crate::numeric::level_table::with_width!($width, $body; 4, 8, 12)
    };
    ($width:ident, $body:expr; $($common:literal),*) => {
        match $width {
            $($common => vectorized!({ let $width: usize = $common; $body }),)*
            _ => vectorized!($body),
        }
    };
}
pub(crate) use with_width;

/// `sum += row`. Call it inside `vectorized!`.
#[inline(always)]
pub fn add_row(sum: &mut [f64], row: &[f64]) {
    for (sum, row) in sum.as_chunks_mut::<4>().0.iter_mut().zip(row.as_chunks::<4>().0) {
        *sum = [sum[0] + row[0], sum[1] + row[1], sum[2] + row[2], sum[3] + row[3]];
    }
}

/// Prefetches both ends of the first `used_count` entries of the row of `level`, which may be out of bounds.
#[inline(always)]
pub fn prefetch_row(table: &[f64], level: usize, width: usize, used_count: usize) {
    let address = table.as_ptr().wrapping_add(level.wrapping_mul(width)) as usize;
    prefetch(address);
    if used_count > 8 {
        prefetch(address.wrapping_add(used_count * 8 - 1));
    }
}
