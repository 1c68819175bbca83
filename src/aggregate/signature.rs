//! The hash that identifies a model's estimation sample. Saved fits contain it, so its definition must not change.

use std::ops::Range;

use crate::error::Result;
use crate::numeric::simd::vectorized;
use crate::scan::block::Block;
use crate::scan::driver::scan_parallel;
use crate::scan::plan::Plan;
use crate::scan::statistics::ScanStatistics;

const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A hash of the responses and weights of the used rows, which does not depend on their order.
pub fn compute_signature(plan: &Plan) -> Result<(u64, ScanStatistics)> {
    let scan_chunk = |block: &mut Block<f64>, rows: Range<usize>| -> Result<u64> {
        let mut sum = 0u64;
        block.for_each_block(rows, |block, _| {
            let responses = block.values.get(plan.layout.observed).hi;
            vectorized!(for (response, &weight) in responses.iter().zip(&block.filter.weights) {
                let hash = (response.to_bits().rotate_left(32) ^ weight.to_bits()).wrapping_mul(HASH_MULTIPLIER);
                sum = sum.wrapping_add(if weight > 0.0 { hash ^ hash >> 29 } else { 0 });
            });
            Ok(())
        })?;
        Ok(sum)
    };
    scan_parallel(plan, plan.estimate_linear_cost(), scan_chunk, |total, partial| *total = total.wrapping_add(partial))
}
