//! The meat of Newey and West's (1987) heteroskedasticity and autocorrelation consistent (HAC) covariance, in time that
//! does not grow with the lag.
//!
//! Two scores `d` rows apart are both in `lag + 1 - d` windows of `lag + 1` rows. So the cross-products of the window
//! sums, divided by `lag + 1`, weight each pair by the Bartlett kernel.

use std::collections::VecDeque;

use crate::kernel::RowGramAccumulator;
use crate::memory;
use crate::numeric::{DoubleDouble, PackedSymmetric, Real};
use crate::scan::block::Block;

/// The partial aggregate of a range of consecutive rows.
pub struct HacState {
    /// The cross-products of the sums of the windows that are entirely within the range.
    pub gram: PackedSymmetric<DoubleDouble>,
    /// The scores of the first `lag` rows, or of all if there are fewer, in row-major order.
    pub head: Vec<DoubleDouble>,
    /// The same for the last `lag` rows.
    pub tail: Vec<DoubleDouble>,
}

impl HacState {
    /// Appends the range that immediately follows this one.
    pub fn merge(&mut self, following: HacState, lag: usize) {
        let slot_count = self.gram.size;
        let boundary_row_count = (self.tail.len() + following.head.len()) / slot_count;
        let mut boundary_windows = HacAccumulator::<DoubleDouble>::new(slot_count, lag, boundary_row_count);
        for scores in self.tail.chunks_exact(slot_count).chain(following.head.chunks_exact(slot_count)) {
            boundary_windows.push_row(scores);
        }
        self.gram.add(&boundary_windows.finish().gram);
        self.gram.add(&following.gram);
        memory::extend(&mut self.head, following.head);
        self.head.truncate(lag * slot_count);
        memory::extend(&mut self.tail, following.tail);
        self.tail.drain(..self.tail.len().saturating_sub(lag * slot_count));
    }

    /// Returns the meat. `lag` rows of zeros at each end add the windows that extend beyond the data.
    pub fn into_meat(self, lag: usize) -> PackedSymmetric<DoubleDouble> {
        let slot_count = self.gram.size;
        let make_padding = || HacState {
            gram: PackedSymmetric::zeros(slot_count),
            head: memory::allocate_zeroed(lag * slot_count),
            tail: memory::allocate_zeroed(lag * slot_count),
        };
        let mut padded = make_padding();
        padded.merge(self, lag);
        padded.merge(make_padding(), lag);
        let window_length = DoubleDouble::from((lag + 1) as f64);
        padded.gram.packed.iter_mut().for_each(|entry| *entry = *entry / window_length);
        padded.gram
    }
}

/// Builds a [`HacState`] with a sliding window.
pub struct HacAccumulator<T> {
    gram: RowGramAccumulator<T>,
    /// The sum of the rows in `window`.
    window_sum: Vec<T>,
    head: Vec<DoubleDouble>,
    /// The scores of the most recent rows, in row-major order.
    window: VecDeque<T>,
    /// The number of scores in `lag` rows.
    lagged_score_count: usize,
}

impl<T: Real> HacAccumulator<T> {
    pub fn new(slot_count: usize, lag: usize, max_row_count: usize) -> Self {
        let capacity = (lag + 1).min(max_row_count) * slot_count;
        Self {
            gram: RowGramAccumulator::new(slot_count, max_row_count),
            window_sum: vec![T::ZERO; slot_count],
            head: memory::with_capacity(capacity),
            window: memory::with_capacity(capacity).into(),
            lagged_score_count: lag * slot_count,
        }
    }

    fn push_row(&mut self, scores: &[T]) {
        self.window_sum.iter_mut().zip(scores).for_each(|(sum, &score)| *sum += score);
        self.window.extend(scores);
        if self.window.len() <= self.lagged_score_count {
            return self.head.extend(scores.iter().map(|score| score.to_double_double()));
        }
        self.gram.push(|slot| self.window_sum[slot]);
        self.window_sum.iter_mut().zip(self.window.drain(..scores.len())).for_each(|(sum, score)| *sum += -score);
    }

    /// Adds the used rows of `block`, whose columns hold scores.
    pub fn add(&mut self, block: &Block<T>) {
        let mut scores = vec![T::ZERO; self.window_sum.len()];
        for row in (0..block.row_count).filter(|&row| block.filter.weights[row] > 0.0) {
            scores.fill(T::ZERO);
            block.for_each_entry(row, |slot, score| scores[slot] += score);
            self.push_row(&scores);
        }
    }

    pub fn finish(self) -> HacState {
        HacState {
            gram: self.gram.finish(),
            head: self.head,
            tail: memory::collect(self.window.into_iter().map(T::to_double_double)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn meat_has_bartlett_weights_for_any_chunk_size() {
        let scores: Vec<f64> = (0..23).map(|row| f64::from(row * row % 11) - 5.0).collect();
        for (lag, chunk_size) in [(0, 5), (3, 1), (3, 2), (3, 23), (7, 4)] {
            let states = scores.chunks(chunk_size).map(|chunk| {
                let mut accumulator = HacAccumulator::<f64>::new(1, lag, chunk.len());
                chunk.iter().for_each(|&score| accumulator.push_row(&[score]));
                accumulator.finish()
            });
            let merged = states.reduce(|mut total, following| {
                total.merge(following, lag);
                total
            });
            let mut expected = 0.0;
            for i in 0..scores.len() {
                for j in 0..scores.len() {
                    let weight = 1.0 - i.abs_diff(j) as f64 / (lag + 1) as f64;
                    expected += weight.max(0.0) * scores[i] * scores[j];
                }
            }
            assert_eq!(merged.unwrap().into_meat(lag)[(0, 0)].hi, expected);
        }
    }
}
