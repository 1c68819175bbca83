//! The meat of Newey and West's covariance for rows that have a period and, optionally, a panel unit.
//!
//! Each row has a position on a single axis: its period's rank, with the units more than `lag` apart. As in
//! [`super::hac`], the meat is the sum over all windows of `lag + 1` positions of the outer product of the window's
//! sum of scores. That sum changes only where a row enters or leaves, so each run of equal windows is added once.

use std::ops::Range;

use crate::error::Result;
use crate::kernel::RowGramAccumulator;
use crate::memory;
use crate::numeric::{DoubleDouble, PackedSymmetric, Real};
use crate::parallel::{self, Cost, check_interrupt};

/// The position and index of each row whose position is not negative, in ascending order.
pub fn sort_by_position(positions: &[i64]) -> Vec<(i64, usize)> {
    let mut rows = memory::collect(positions.iter().copied().zip(0..).filter(|&(position, _)| position >= 0));
    rows.sort_unstable();
    rows
}

/// The index of a row that has the same position as another.
pub fn find_duplicate(sorted_rows: &[(i64, usize)]) -> Option<usize> {
    sorted_rows.windows(2).find(|pair| pair[0].0 == pair[1].0).map(|pair| pair[1].1)
}

/// `scores` has `slot_count` values for each row. The positions of `sorted_rows` are distinct.
pub fn compute_meat<T: Real>(
    scores: &[T],
    slot_count: usize,
    sorted_rows: &[(i64, usize)],
    lag: usize,
) -> Result<PackedSymmetric<DoubleDouble>> {
    let window_length = lag as i64 + 1;
    let get_position = |rank: usize| sorted_rows.get(rank).map_or(i64::MAX, |row| row.0);
    let get_scores = |rank: usize| &scores[sorted_rows[rank].1 * slot_count..][..slot_count];
    // A chunk adds the windows whose last row is in `ranks`.
    let accumulate_chunk = |ranks: Range<usize>| {
        let mut gram = RowGramAccumulator::<T>::new(slot_count, 2 * ranks.len() + lag);
        let mut window_sum = vec![T::ZERO; slot_count];
        let first_rank = sorted_rows.partition_point(|row| row.0 <= get_position(ranks.start) - window_length);
        let mut oldest_rank = first_rank;
        for rank in first_rank..ranks.end {
            if rank % 4096 == 0 {
                check_interrupt()?;
            }
            if oldest_rank == rank {
                window_sum.fill(T::ZERO); // Discards the rounding errors of rows that have left the window.
            }
            window_sum.iter_mut().zip(get_scores(rank)).for_each(|(sum, &score)| *sum += score);
            let mut window_end = get_position(rank);
            while rank >= ranks.start && oldest_rank <= rank && window_end < get_position(rank + 1) {
                let exit_position = get_position(oldest_rank) + window_length;
                let next_change = exit_position.min(get_position(rank + 1));
                let factor = T::from((next_change - window_end) as f64).sqrt();
                gram.push(|slot| window_sum[slot] * factor);
                if next_change == exit_position {
                    window_sum.iter_mut().zip(get_scores(oldest_rank)).for_each(|(sum, &score)| *sum += -score);
                    oldest_rank += 1;
                }
                window_end = next_change;
            }
        }
        Ok(gram.finish())
    };
    let row_cost = slot_count as f64 * (4.0 + 0.04 * slot_count as f64);
    let cost = Cost { row: row_cost, chunk: 10.0 * (slot_count * (slot_count + lag)) as f64 };
    let mut meat =
        parallel::reduce(cost.split(sorted_rows.len()), accumulate_chunk, |total, partial| total.add(&partial))?;
    meat.packed.iter_mut().for_each(|entry| *entry = *entry / (window_length as f64).into());
    Ok(meat)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn meat_has_bartlett_weights_for_positions_with_gaps() {
        let positions: Vec<i64> =
            (0..30_000i64).rev().map(|i| if i % 7 == 3 { -1 } else { 3 * i + i * i % 3 }).collect();
        let scores: Vec<f64> = (0..30_000).map(|i| f64::from(i * i % 11) - 4.0).collect();
        for lag in [0, 2, 9] {
            let mut expected = 0.0;
            for i in (0..30_000usize).filter(|&i| positions[i] >= 0) {
                for j in (i.saturating_sub(9)..30_000.min(i + 10)).filter(|&j| positions[j] >= 0) {
                    let weight = 1.0 - positions[i].abs_diff(positions[j]) as f64 / (lag + 1) as f64;
                    expected += weight.max(0.0) * scores[i] * scores[j];
                }
            }
            let actual = compute_meat(&scores, 1, &sort_by_position(&positions), lag).unwrap()[(0, 0)].hi;
            assert!((actual / expected - 1.0).abs() < 1e-11);
        }
    }
}
