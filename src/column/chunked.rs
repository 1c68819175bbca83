//! A column as a sequence of chunks, read as doubles.

use std::any::Any;
use std::ops::Range;

use arrow_buffer::i256;

use super::chunk::Chunk;
use super::numbers::{ElementType, Missing, Numbers, Strided};
use super::selection::RowSelection;
use crate::error::Result;
use crate::memory;
use crate::numeric::BLOCK_ROWS;
use crate::numeric::simd::vectorized;
use crate::parallel::{self, Cost, split_range};

/// From this magnitude on, a double cannot represent every integer.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

pub struct Column {
    pub(super) chunks: Vec<Chunk>,
    /// The first row of each chunk, followed by the row count.
    starts: Vec<usize>,
    /// The divisor of the stored numbers: the ticks in a second, or a decimal's power of ten.
    pub divisor: f64,
    /// For decimals, the exponent of that power of ten.
    pub(super) decimal_scale: Option<i8>,
    /// Owns the buffers that the chunks point into.
    _owner: Box<dyn Any + Send + Sync>,
}

impl Column {
    /// # Safety
    /// There is at least one chunk, and all that the chunks point to stays readable for as long as `owner` lives.
    pub unsafe fn new(chunks: Vec<Chunk>, divisor: f64, owner: Box<dyn Any + Send + Sync>) -> Self {
        let mut starts = memory::with_capacity(chunks.len() + 1);
        starts.push(0);
        starts.extend(chunks.iter().scan(0, |row_count, chunk| {
            *row_count += chunk.row_count();
            Some(*row_count)
        }));
        Self { chunks, starts, divisor, decimal_scale: None, _owner: owner }
    }

    pub fn from_values(values: Vec<f64>) -> Self {
        Self::from_vec(values, ElementType::F64, Missing::None)
    }

    /// Integers, with -1 for a missing one.
    pub fn from_codes(codes: Vec<i64>) -> Self {
        Self::from_vec(codes, ElementType::I64, Missing::Sentinel(-1.0))
    }

    fn from_vec<T: Send + Sync + 'static>(values: Vec<T>, element_type: ElementType, missing: Missing) -> Self {
        // SAFETY: both callers pass the `element_type` of `T`, and boxing the vector does not move its buffer.
        unsafe {
            let data = Strided::new(values.as_ptr().cast(), size_of::<T>() as isize, values.len());
            Self::new(vec![Chunk::Numbers(Numbers::new(data, element_type, missing))], 1.0, Box::new(values))
        }
    }

    pub fn row_count(&self) -> usize {
        self.starts[self.chunks.len()]
    }

    pub fn has_single_chunk(&self) -> bool {
        self.chunks.len() == 1
    }

    pub fn is_integer(&self) -> bool {
        matches!(&self.chunks[0], Chunk::Numbers(numbers) if numbers.is_integer())
    }

    #[inline(always)]
    fn find_chunk_index(&self, row: usize) -> usize {
        if self.chunks.len() == 1 {
            return 0;
        }
        self.starts[1..self.chunks.len()].partition_point(|&start| start <= row)
    }

    /// The chunks that overlap `rows`, each with the overlap relative to the chunk's first row.
    pub(super) fn iter_chunk_ranges(&self, rows: Range<usize>) -> impl Iterator<Item = (&Chunk, Range<usize>)> {
        let indices = self.find_chunk_index(rows.start)..self.chunks.len();
        indices.take_while(move |&i| self.starts[i] < rows.end).map(move |i| {
            let (start, end) = (self.starts[i], self.starts[i + 1]);
            (&self.chunks[i], rows.start.max(start) - start..rows.end.min(end) - start)
        })
    }

    /// The chunk that contains `row`, and the row's index in that chunk.
    #[inline(always)]
    pub fn locate(&self, row: usize) -> (&Numbers, usize) {
        let chunk_index = self.find_chunk_index(row);
        (self.chunks[chunk_index].as_numbers(), row - self.starts[chunk_index])
    }

    /// The data, if it is a single chunk of aligned doubles with no mask and no divisor.
    pub fn as_doubles(&self) -> Option<&Strided> {
        match &self.chunks[..] {
            [Chunk::Numbers(numbers)] if self.divisor == 1.0 => numbers.as_doubles(),
            _ => None,
        }
    }

    /// Borrows `rows` without a copy, if they are stored as contiguous doubles.
    #[inline(always)]
    pub fn borrow(&self, rows: &Range<usize>) -> Option<&[f64]> {
        let (numbers, start) = self.locate(rows.start);
        let data = numbers.as_doubles().filter(|data| data.stride() == 8 && self.divisor == 1.0)?;
        // SAFETY: these doubles are aligned, contiguous, inside the chunk, and valid for as long as `self` lives.
        (start + rows.len() <= data.row_count())
            .then(|| unsafe { std::slice::from_raw_parts(data.address(start).cast(), rows.len()) })
    }

    /// Reads the stored numbers as doubles, without applying the divisor. A missing value is NaN.
    pub fn read_stored(&self, rows: &RowSelection, mut out: &mut [f64]) {
        match rows {
            RowSelection::Range(range) => {
                for (chunk, chunk_rows) in self.iter_chunk_ranges(range.clone()) {
                    let chunk_out = out.split_off_mut(..chunk_rows.len()).expect("`out` has an entry for each row");
                    chunk.as_numbers().read(chunk_rows.start, chunk_out);
                }
            }
            RowSelection::Indices(indices) => {
                let mut remaining = *indices;
                while let Some(&first_row) = remaining.first() {
                    let chunk_index = self.find_chunk_index(first_row as usize);
                    let (start, end) = (self.starts[chunk_index], self.starts[chunk_index + 1]);
                    let row_count = remaining.partition_point(|&row| (row as usize) < end).max(1);
                    let chunk_rows = remaining.split_off(..row_count).expect("`remaining` is not empty");
                    let chunk_out = out.split_off_mut(..row_count).expect("`out` has an entry for each row");
                    self.chunks[chunk_index].as_numbers().gather(chunk_rows, start, chunk_out);
                }
            }
        }
    }

    /// Reads `rows` as doubles, divided by the divisor. A missing value is NaN.
    pub fn read(&self, rows: &RowSelection, out: &mut [f64]) {
        self.read_stored(rows, out);
        if self.divisor != 1.0 {
            out.iter_mut().for_each(|value| *value /= self.divisor);
        }
    }

    /// Calls `visit` with the offset and the exact value of each integer that may have been rounded in `values`, which
    /// are the stored numbers from `first_row` on.
    pub fn for_each_large_integer(&self, first_row: usize, values: &[f64], mut visit: impl FnMut(usize, i256)) {
        let is_large = |value: &f64| value.abs() >= MAX_EXACT_INTEGER;
        if self.chunks[0].as_numbers().is_wide_integer()
            && vectorized!(values.iter().fold(false, |has_large, value| has_large | is_large(value)))
        {
            for (offset, &value) in values.iter().enumerate().filter(|(_, value)| is_large(value)) {
                let (numbers, row) = self.locate(first_row + offset);
                visit(offset, numbers.get_integer(row, value));
            }
        }
    }

    /// Whether every number that is not missing is an integer of magnitude at most `limit`.
    pub fn has_only_integers(&self, limit: f64) -> Result<bool> {
        let check_rows = |rows: Range<usize>| {
            let mut buffer = [0.0; BLOCK_ROWS];
            Ok(split_range(rows, BLOCK_ROWS).all(|block| {
                let values = &mut buffer[..block.len()];
                self.read(&RowSelection::Range(block), values);
                vectorized!(values.iter().fold(true, |is_valid, &value| {
                    is_valid & (value.is_nan() | (value.floor() == value) & (value.abs() <= limit))
                }))
            }))
        };
        // A column that fails nearly always does so in its first rows.
        if !check_rows(0..self.row_count().min(32))? {
            return Ok(false);
        }
        parallel::reduce(Cost::per_row(0.3).split(self.row_count()), check_rows, |total, partial| *total &= partial)
    }
}
