//! Checksums of a batch's rows, by which a pass over a stream is compared with the earlier passes.
//!
//! A row's hash is a nonlinear function of the sum of its values' hashes, so it changes if a column is permuted. The
//! sum of the rows' hashes depends neither on their order nor on how they are split into batches. Both steps are the
//! multiplication of 32-bit halves of Black et al. (1999), "UMAC", which vectorizes on every instruction set. The
//! checksums detect accidental changes, and are not cryptographic.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytemuck::cast_slice;
use pulp::{Simd, WithSimd};

use crate::column::{Column, RowSelection};
use crate::error::Result;
use crate::memory;
use crate::numeric::BLOCK_ROWS;
use crate::numeric::simd::{get_instruction_set, vectorized};
use crate::parallel::{self, Cost};

const ROW_SEED: u64 = 0x9e37_79b9_7f4a_7c15;

pub enum HashedValues {
    Numbers(Arc<Column>),
    /// Each row's code, or -1, and the hash of each code's key. Codes differ between batches; keys do not.
    Codes(Vec<i32>, Vec<u64>),
}

pub struct HashedColumn {
    pub values: HashedValues,
    /// Distinguishes the column from the others.
    pub seed: u64,
}

/// The checksum of a sequence of rows. The sums are modulo 2^64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Checksum {
    pub row_count: u64,
    /// The sum of the rows' hashes.
    pub unordered: u64,
    /// The sum of each row's hash times its index in the sequence.
    pub ordered: u64,
}

impl Checksum {
    /// The checksum of these rows concatenated with the `following` rows, whose indices increase by `self.row_count`.
    #[must_use]
    pub fn merge(self, following: Self) -> Self {
        let following_ordered = following.ordered.wrapping_add(following.unordered.wrapping_mul(self.row_count));
        Self {
            row_count: self.row_count + following.row_count,
            unordered: self.unordered.wrapping_add(following.unordered),
            ordered: self.ordered.wrapping_add(following_ordered),
        }
    }
}

/// The result is the same in every process that runs this build.
pub fn hash_bytes(bytes: &[u8]) -> u64 {
    foldhash::quality::FixedState::default().hash_one(bytes)
}

/// Two values collide under about one seed in 2^32.
#[inline(always)]
fn mix_bits(bits: u64, seed: u64) -> u64 {
    let keyed = bits ^ seed;
    (keyed & 0xffff_ffff) * (keyed >> 32)
}

#[inline(always)]
fn add_double_hashes(values: &[f64], seed: u64, sums: &mut [u64]) {
    // Every NaN gets the same bits.
    let hash_value = |value: f64| mix_bits(value.to_bits() | u64::from(value.is_nan()).wrapping_neg(), seed);
    let (sum_chunks, remaining_sums) = sums.as_chunks_mut::<32>();
    let (value_chunks, remaining_values) = values.as_chunks::<32>();
    for (sums, values) in sum_chunks.iter_mut().zip(value_chunks) {
        for index in 0..32 {
            sums[index] = sums[index].wrapping_add(hash_value(values[index]));
        }
    }
    for (sum, &value) in remaining_sums.iter_mut().zip(remaining_values) {
        *sum = sum.wrapping_add(hash_value(value));
    }
}

fn add_number_hashes(column: &Column, seed: u64, rows: Range<usize>, sums: &mut [u64]) {
    if let Some(values) = column.borrow(&rows) {
        return vectorized!(add_double_hashes(values, seed, sums));
    }
    let mut buffer = [0.0; BLOCK_ROWS];
    let values = &mut buffer[..sums.len()];
    column.read_stored(&RowSelection::Range(rows.clone()), values);
    vectorized!(add_double_hashes(values, seed, sums));
    column.for_each_large_integer(rows.start, values, |offset, integer| {
        sums[offset] = sums[offset].wrapping_add(mix_bits(integer.as_i128() as u64, !seed));
    });
}

/// Adds the hashes of each row's values to `sums`.
fn sum_value_hashes(columns: &[Arc<HashedColumn>], rows: Range<usize>, sums: &mut [u64]) {
    for column in columns {
        let seed = column.seed;
        match &column.values {
            HashedValues::Numbers(numbers) => add_number_hashes(numbers, seed, rows.clone(), sums),
            HashedValues::Codes(codes, key_hashes) => {
                for (sum, &code) in sums.iter_mut().zip(&codes[rows.clone()]) {
                    *sum = sum.wrapping_add(mix_bits(*key_hashes.get(code as usize).unwrap_or(&u64::MAX), seed));
                }
            }
        }
    }
}

/// The hash of a row from the `sum` of its values' hashes. Zero maps to zero, so the padding of a block adds nothing.
#[inline(always)]
fn hash_row(sum: u64) -> u64 {
    mix_bits(sum, ROW_SEED).wrapping_sub(mix_bits(0, ROW_SEED)).wrapping_add(sum)
}

/// Replaces each sum of a row's value hashes by the row's hash.
fn hash_sums(sums: &mut [u64]) {
    vectorized!(sums.iter_mut().for_each(|sum| *sum = hash_row(*sum)))
}

/// Computes the checksum of one block. It uses explicit SIMD because the compiler does not vectorize the loop.
struct SumRowHashes<'a> {
    /// Zero from `row_count` on.
    row_hashes: &'a [u64; BLOCK_ROWS],
    row_count: usize,
}

impl WithSimd for SumRowHashes<'_> {
    type Output = Checksum;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Checksum {
        // Each hash is added to `weighted_sums` once for each earlier vector of the block.
        let mut sums = simd.splat_u64s(0);
        let mut weighted_sums = simd.splat_u64s(0);
        for &hashes in S::as_simd_u64s(self.row_hashes).0.iter().rev() {
            weighted_sums = simd.add_u64s(weighted_sums, sums);
            sums = simd.add_u64s(sums, hashes);
        }
        let mut checksum = Checksum { row_count: self.row_count as u64, unordered: 0, ordered: 0 };
        for lane in 0..S::U64_LANES {
            let [sum, weighted_sum] = [sums, weighted_sums].map(|vector| cast_slice::<_, u64>(&[vector])[lane]);
            let ordered = weighted_sum.wrapping_mul(S::U64_LANES as u64).wrapping_add(sum.wrapping_mul(lane as u64));
            checksum.unordered = checksum.unordered.wrapping_add(sum);
            checksum.ordered = checksum.ordered.wrapping_add(ordered);
        }
        checksum
    }
}

fn estimate_cost(columns: &[Arc<HashedColumn>]) -> Cost {
    Cost::per_row(0.3 * (columns.len() + 1) as f64)
}

pub fn hash_rows(columns: &[Arc<HashedColumn>], row_count: usize) -> Result<Vec<u64>> {
    let mut hashes = memory::allocate_zeroed(row_count);
    let chunk_size = estimate_cost(columns).compute_chunk_size(row_count);
    parallel::fill(&mut hashes, chunk_size, |chunk_start, chunk| {
        for (first_row, block) in (chunk_start..).step_by(BLOCK_ROWS).zip(chunk.chunks_mut(BLOCK_ROWS)) {
            sum_value_hashes(columns, first_row..first_row + block.len(), block);
            hash_sums(block);
        }
        Ok(())
    })?;
    Ok(hashes)
}

/// Hashes each block of a batch once. A pass over the batch triggers that while the block is in the cache.
pub struct BatchChecksum {
    columns: Vec<Arc<HashedColumn>>,
    row_count: usize,
    block_checksums: Vec<OnceLock<Checksum>>,
}

impl BatchChecksum {
    pub fn new(columns: Vec<Arc<HashedColumn>>, row_count: usize) -> Self {
        let block_count = row_count.div_ceil(BLOCK_ROWS);
        let mut block_checksums = memory::with_capacity(block_count);
        block_checksums.resize_with(block_count, OnceLock::new);
        Self { columns, row_count, block_checksums }
    }

    fn get_block_checksum(&self, block_index: usize) -> Checksum {
        *self.block_checksums[block_index].get_or_init(|| {
            let rows = block_index * BLOCK_ROWS..self.row_count.min((block_index + 1) * BLOCK_ROWS);
            let row_count = rows.len();
            let mut hashes = [0; BLOCK_ROWS];
            sum_value_hashes(&self.columns, rows, &mut hashes[..row_count]);
            hash_sums(&mut hashes);
            get_instruction_set().arch.dispatch(SumRowHashes { row_hashes: &hashes, row_count })
        })
    }

    /// Does nothing unless a block starts at `row`.
    pub fn hash_block_at(&self, row: usize) {
        if row.is_multiple_of(BLOCK_ROWS) && row < self.row_count {
            self.get_block_checksum(row / BLOCK_ROWS);
        }
    }

    /// Hashes the blocks that no pass has read, and returns the checksum of the batch.
    pub fn finish(&self) -> Result<Checksum> {
        let merge_blocks = |rows: Range<usize>| -> Result<Checksum> {
            let block_indices = rows.start.div_ceil(BLOCK_ROWS)..rows.end.div_ceil(BLOCK_ROWS);
            Ok(block_indices.map(|index| self.get_block_checksum(index)).fold(Checksum::default(), Checksum::merge))
        };
        if self.block_checksums.iter().all(|checksum| checksum.get().is_some()) {
            return merge_blocks(0..self.row_count);
        }
        let chunks = estimate_cost(&self.columns).split(self.row_count);
        parallel::reduce(chunks, merge_blocks, |total: &mut Checksum, following| *total = total.merge(following))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_columns(x: &[f64], y: &[f64]) -> Vec<Arc<HashedColumn>> {
        let make_column = |values: &[f64], name: &[u8]| {
            let values = HashedValues::Numbers(Arc::new(Column::from_values(values.to_vec())));
            Arc::new(HashedColumn { values, seed: hash_bytes(name) })
        };
        vec![make_column(x, b"x"), make_column(y, b"y")]
    }

    fn compute_checksum(x: &[f64], y: &[f64]) -> Checksum {
        let checksum = BatchChecksum::new(make_columns(x, y), x.len());
        checksum.hash_block_at(BLOCK_ROWS);
        checksum.finish().unwrap()
    }

    #[test]
    fn swapping_rows_changes_only_the_ordered_checksum_and_swapping_within_a_column_changes_both() {
        let x: Vec<f64> = (0..600).map(f64::from).collect();
        let y: Vec<f64> = (0..600).map(|row| f64::from(row % 2)).collect();
        let original = compute_checksum(&x, &y);
        for row in (1..600).step_by(2) {
            let (mut swapped_x, mut swapped_y) = (x.clone(), y.clone());
            swapped_x.swap(0, row);
            swapped_y.swap(0, row);
            assert_ne!(compute_checksum(&x, &swapped_y).unordered, original.unordered);
            let reordered = compute_checksum(&swapped_x, &swapped_y);
            assert_eq!(reordered.unordered, original.unordered);
            assert_ne!(reordered.ordered, original.ordered);
        }
    }

    #[test]
    fn merged_batches_match_the_definition_for_any_split() {
        let x: Vec<f64> = (0..600).map(f64::from).collect();
        let y: Vec<f64> = (0..600).map(|row| f64::from(row % 7)).collect();
        let mut expected = Checksum { row_count: 600, unordered: 0, ordered: 0 };
        for (row, hash) in hash_rows(&make_columns(&x, &y), 600).unwrap().into_iter().enumerate() {
            expected.unordered = expected.unordered.wrapping_add(hash);
            expected.ordered = expected.ordered.wrapping_add(hash.wrapping_mul(row as u64));
        }
        for split in [0, 1, BLOCK_ROWS, 333, 600] {
            let first = compute_checksum(&x[..split], &y[..split]);
            assert_eq!(first.merge(compute_checksum(&x[split..], &y[split..])), expected);
        }
    }
}
