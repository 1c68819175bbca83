//! The first read of a block's variables. One fused loop updates their checksum, detects non-finite values and
//! subtracts the shift, because a second read from the cache costs more than all that arithmetic.

use bytemuck::{cast, cast_slice};
use pulp::Simd;

use super::statistics::ScanStatistics;
use crate::numeric::simd::prefetch;

/// The number of lanes of the checksum, which does not depend on the vector width.
const CHECKSUM_LANES: usize = 8;
/// The number of values in one iteration: two cache lines.
const STEP_LENGTH: usize = 2 * CHECKSUM_LANES;
/// 2^64 divided by the golden ratio. It is odd, so multiplication by it is a bijection.
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// Each array is sized for vectors of one lane. Wider vectors use a prefix, and the compiler removes the rest.
pub struct ChecksumKernel<S: Simd, const HAS_CHECKSUM: bool> {
    simd: S,
    ordered_checksum: [S::u64s; CHECKSUM_LANES],
    unordered_checksum: [S::u64s; CHECKSUM_LANES],
    /// Sums of zero times each value, which become NaN if a value is not finite.
    nan_accumulator: [S::f64s; STEP_LENGTH],
}

impl<S: Simd, const HAS_CHECKSUM: bool> ChecksumKernel<S, HAS_CHECKSUM> {
    const VECTOR_COUNT: usize = CHECKSUM_LANES / S::F64_LANES;

    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zeros = [simd.splat_u64s(0); CHECKSUM_LANES];
        let nan_accumulator = [simd.splat_f64s(0.0); STEP_LENGTH];
        Self { simd, ordered_checksum: zeros, unordered_checksum: zeros, nan_accumulator }
    }

    /// Swaps the 32-bit halves of each lane. This moves the sign out of the top bit, where two changes would cancel.
    #[inline(always)]
    fn swap_halves(&self, bits: S::u64s) -> S::u64s {
        cast(self.simd.swap_re_im_c32s(cast(bits)))
    }

    #[inline(always)]
    fn add_step(&mut self, values: &[f64; STEP_LENGTH], shift: S::f64s, output: &mut [f64; STEP_LENGTH]) {
        let simd = self.simd;
        let values = S::as_simd_f64s(values).0;
        let output = S::as_mut_simd_f64s(output).0;
        for index in 0..2 * Self::VECTOR_COUNT {
            let value = values[index];
            if HAS_CHECKSUM {
                let checksum_index = index % Self::VECTOR_COUNT;
                let bits = self.swap_halves(cast(value));
                // Fletcher's sum of sums, with an exclusive or so that no regular pattern of changes cancels.
                let unordered = simd.add_u64s(self.unordered_checksum[checksum_index], bits);
                let ordered = simd.add_u64s(simd.xor_u64s(self.ordered_checksum[checksum_index], bits), unordered);
                self.unordered_checksum[checksum_index] = unordered;
                self.ordered_checksum[checksum_index] = ordered;
            }
            self.nan_accumulator[index] = simd.mul_add_e_f64s(value, simd.splat_f64s(0.0), self.nan_accumulator[index]);
            output[index] = simd.sub_f64s(value, shift);
        }
    }

    /// Writes `values - shift` to `output`, which must hold the padded rows, and prefetches half as many bytes as it
    /// reads from `prefetch_address` on.
    #[inline(always)]
    pub fn add_variable(&mut self, values: &[f64], shift: f64, output: &mut [f64], prefetch_address: usize) {
        let (steps, remainder) = values.as_chunks::<STEP_LENGTH>();
        let output_steps = output.as_chunks_mut::<STEP_LENGTH>().0;
        let shift = self.simd.splat_f64s(shift);
        for (index, (step, output_step)) in steps.iter().zip(&mut *output_steps).enumerate() {
            prefetch(prefetch_address + 64 * index);
            self.add_step(step, shift, output_step);
        }
        if !remainder.is_empty() {
            let mut padded_step = [0.0; STEP_LENGTH];
            padded_step[..remainder.len()].copy_from_slice(remainder);
            self.add_step(&padded_step, shift, &mut output_steps[steps.len()]);
        }
        for index in 0..Self::VECTOR_COUNT {
            self.ordered_checksum[index] = self.swap_halves(self.ordered_checksum[index]);
        }
    }

    /// Adds the block's checksum, seeded with `first_row`, to `statistics`. Returns whether all values were finite.
    #[inline(always)]
    pub fn finish(self, first_row: usize, statistics: &mut ScanStatistics) -> bool {
        let simd = self.simd;
        let mut hash = first_row as u64;
        for index in 0..Self::VECTOR_COUNT {
            for &lane_checksum in cast_slice::<_, u64>(&[self.ordered_checksum[index]]) {
                hash = (hash ^ hash >> 32 ^ lane_checksum).wrapping_mul(HASH_MULTIPLIER);
            }
        }
        let mut nan_sum = self.nan_accumulator[0];
        for index in 1..2 * Self::VECTOR_COUNT {
            nan_sum = simd.add_f64s(nan_sum, self.nan_accumulator[index]);
        }
        statistics.checksum = statistics.checksum.wrapping_add(hash ^ hash >> 32);
        simd.reduce_sum_f64s(nan_sum) == 0.0
    }
}
