//! Weighted cross-products of the shifted columns. They merge across threads, batches and machines.

use std::sync::Arc;

use crate::column::RowSelection;
use crate::error::Result;
use crate::kernel::GramAccumulator;
use crate::numeric::log::sum_logs;
use crate::numeric::simd::vectorized;
use crate::numeric::{BLOCK_ROWS, DoubleDouble, PackedSymmetric, Real, two_sum};
use crate::parallel::{check_interrupt, split_range};
use crate::scan::block::Block;
use crate::scan::centering::Centering;
use crate::scan::driver::scan_parallel;
use crate::scan::plan::{CONSTANT_SLOT, Plan};
use crate::scan::statistics::ScanStatistics;

#[derive(Clone)]
pub struct Moments {
    pub gram: Arc<PackedSymmetric<DoubleDouble>>,
    pub shift: Vec<f64>,
    /// The sum of the logarithms of the positive weights, for the likelihood.
    pub log_weights: f64,
}

impl Moments {
    pub fn get_weight_sum(&self) -> f64 {
        self.gram[(CONSTANT_SLOT, CONSTANT_SLOT)].hi
    }

    /// The result has the shift of `self`, unless that has no rows.
    pub fn merge(&mut self, mut other: Moments) {
        if self.get_weight_sum() == 0.0 {
            std::mem::swap(self, &mut other);
        }
        if other.shift != self.shift {
            // With d the change of shift, (z_i + d_i)(z_j + d_j) expands into moments that are already there.
            let d: Vec<_> = other.shift.iter().zip(&self.shift).map(|(&from, &to)| two_sum(from, -to)).collect();
            let gram = Arc::make_mut(&mut other.gram);
            let sums: Vec<_> = (0..d.len()).map(|i| gram[(i, CONSTANT_SLOT)]).collect();
            vectorized!(for i in 0..d.len() {
                let shifted_sum = sums[i] + d[i] * sums[CONSTANT_SLOT];
                for (j, entry) in gram.row_mut(i).iter_mut().enumerate() {
                    *entry += d[i] * sums[j] + d[j] * shifted_sum;
                }
            })
        }
        Arc::make_mut(&mut self.gram).add(&other.gram);
        self.log_weights += other.log_weights;
    }
}

/// A shift from the first block that has a used row. If it has only one, the shift would be that row, and a saved fit
/// would disclose it; so the shift moves halfway to that of the next such block.
pub fn estimate_shift(plan: &Plan) -> Result<Option<Vec<f64>>> {
    let mut block = Block::<f64>::new(plan);
    let mut single_row: Option<Vec<f64>> = None;
    for rows in split_range(0..plan.row_count(), BLOCK_ROWS) {
        block.load(&RowSelection::Range(rows))?;
        if let Some(shift) = block.estimate_shift() {
            if let Some(row) = single_row {
                return Ok(Some(row.iter().zip(shift).map(|(&a, b)| a.midpoint(b)).collect()));
            }
            if block.filter.weights[..block.row_count].iter().filter(|&&weight| weight > 0.0).count() > 1 {
                return Ok(Some(shift));
            }
            single_row = Some(shift);
        }
        check_interrupt()?;
    }
    Ok(single_row)
}

pub struct MomentsAccumulator<T> {
    gram: GramAccumulator<T>,
    log_weights: f64,
}

impl<T: Real> MomentsAccumulator<T> {
    pub fn new(plan: &Plan) -> Self {
        Self { gram: GramAccumulator::new(plan.slot_count(), plan.dense_slot_count()), log_weights: 0.0 }
    }

    /// Adds a loaded block.
    pub fn add(&mut self, block: &mut Block<T>, centering: &Centering) {
        block.apply_centering(centering);
        block.apply_weights(
            #[inline(always)]
            |weight| weight.sqrt(),
        );
        block.has_long_kernel = self.gram.uses_outer_products();
        self.gram.add(block);
        if block.plan.layout.weights.is_some() {
            self.log_weights += sum_logs(&block.filter.weights[..block.row_count]);
        }
    }

    pub fn finish(self, shift: Vec<f64>) -> Moments {
        Moments { gram: Arc::new(self.gram.finish()), shift, log_weights: self.log_weights }
    }
}

/// Without a `centering`, the shift is estimated from the first rows. It is zero if no row is used.
pub fn compute_moments<T: Real>(plan: &Plan, centering: Option<&Centering>) -> Result<(Moments, ScanStatistics)> {
    let Some(centering) = centering else {
        let shift = estimate_shift(plan)?.unwrap_or_else(|| vec![0.0; plan.slot_count()]);
        return compute_moments::<T>(plan, Some(&Centering::from_shift(shift)));
    };
    let scan_chunk = |block: &mut Block<T>, rows| {
        let mut accumulator = MomentsAccumulator::new(plan);
        block.for_each_block(rows, |block, _| {
            accumulator.add(block, centering);
            Ok(())
        })?;
        Ok(accumulator.finish(centering.shift.clone()))
    };
    scan_parallel(plan, plan.estimate_quadratic_cost(T::EXTENDED), scan_chunk, Moments::merge)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan_response(y: &[f64], shift: f64) -> (Moments, ScanStatistics) {
        let plan = Plan::from_columns(&[y.to_vec()]);
        compute_moments::<f64>(&plan, Some(&Centering::from_shift(vec![0.0, shift]))).unwrap()
    }

    #[test]
    fn parts_with_different_shifts_merge_into_the_total() {
        let y: Vec<f64> = (0..1000).map(|i| f64::from(i * i % 97)).collect();
        let (mut merged, _) = scan_response(&y[..300], 40.0);
        merged.merge(scan_response(&y[300..], -7.0).0);
        assert_eq!(merged.gram.packed, scan_response(&y, 40.0).0.gram.packed);
    }

    #[test]
    fn the_checksum_depends_on_signs_and_order() {
        let y: Vec<f64> = (1..=1024).map(f64::from).collect();
        let negated: Vec<f64> = y.iter().map(|value| -value).collect();
        let mut swapped = y.clone();
        swapped.swap(3, 19);
        let [original, swapped, negated] = [&y, &swapped, &negated].map(|y| scan_response(y, 0.0).1);
        assert!(original.checksum != swapped.checksum && original.checksum != negated.checksum);
    }
}
