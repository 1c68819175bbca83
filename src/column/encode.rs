//! Dictionary encoding: a column becomes its distinct values (the keys) and a code for each row.
//!
//! Integers in a narrow range index a direct-address table, and their keys are sorted. All other values are hashed, and
//! their keys are in order of first appearance. Neither order depends on the thread count or on the hash function.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow_buffer::i256;
use hashbrown::HashMap;

use super::chunk::Chunk;
use super::chunked::Column;
use super::numbers::Numbers;
use super::selection::RowSelection;
use super::text::Key;
use crate::error::{Error, Result};
use crate::memory;
use crate::numeric::BLOCK_ROWS;
use crate::numeric::simd::vectorized;
use crate::parallel::{self, Cost, check_interrupt, split_range};

#[derive(Debug, PartialEq)]
pub enum Keys {
    /// As stored, before the column's divisor.
    Integers(Vec<i64>),
    /// Decimals that are all integers of 64 bits: their values, to which the divisor does not apply.
    IntegralDecimals(Vec<i64>),
    Floats(Vec<f64>),
    Text(Vec<String>),
    /// Any other decimals, each as its exact digits and exponent.
    Decimals(Vec<String>),
}

pub struct EncodedColumn {
    /// Each row's index in `keys`; -1 where it is missing. Every key occurs.
    pub codes: Vec<i32>,
    pub keys: Keys,
    pub has_missing: bool,
}

impl EncodedColumn {
    fn new(codes: Vec<i32>, keys: Keys) -> Self {
        let has_missing = vectorized!(codes.iter().fold(0, |signs, code| signs | code) < 0);
        Self { codes, keys, has_missing }
    }
}

pub fn encode_column(column: &Column) -> Result<EncodedColumn> {
    if column.row_count() > i32::MAX as usize {
        return Err(Error::InvalidInput(format!("a factor or id in memory can have at most {} rows", i32::MAX)));
    }
    if let Chunk::Numbers(numbers) = &column.chunks[0]
        && let Some(range) = find_narrow_range(column)?
    {
        return encode_by_table(column, numbers, range);
    }
    encode_by_hash(column)
}

/// Each string is a small allocation, which may have used the allocator's reserve.
fn collect_strings(strings: impl Iterator<Item = String>) -> Vec<String> {
    memory::collect(strings.inspect(|_| memory::check_reserve()))
}

fn decode_integer(key: &Key) -> i256 {
    match *key {
        Key::Number(bits) => i256::from(bits as i64),
        Key::Long(bytes) => match bytes.try_into() {
            Ok(bytes) => i256::from_le_bytes(bytes),
            Err(_) => i256::from_i128(i128::from_ne_bytes(bytes.try_into().expect("an integer of 128 or 256 bits"))),
        },
        Key::Short(_) => unreachable!("only text has short keys"),
    }
}

/// The keys for the decimals `unscaled / 10^scale`. As doubles, distinct long ids would collide.
fn build_decimal_keys(unscaled: impl ExactSizeIterator<Item = i256> + Clone, scale: i8) -> Keys {
    let power = u32::try_from(scale).ok().and_then(|scale| i256::from(10).checked_pow(scale));
    let convert_to_integer = |value: i256| {
        let quotient = value.checked_div(power?)?;
        i64::try_from(quotient.to_i128()?).ok().filter(|_| Some(value) == power.map(|power| quotient * power))
    };
    let integers = memory::collect(unscaled.clone().map_while(convert_to_integer));
    if integers.len() == unscaled.len() {
        return Keys::IntegralDecimals(integers);
    }
    Keys::Decimals(collect_strings(unscaled.map(|value| format!("{value}e{}", -i32::from(scale)))))
}

/// Encodes `first * second_key_count + second`, for two arrays of codes. A pair is missing if either code is negative.
pub fn encode_pairs(first: &[i32], second: &[i32], second_key_count: usize) -> Result<EncodedColumn> {
    let combine = |(&a, &b): (&i32, &i32)| {
        if a < 0 || b < 0 { -1 } else { i64::from(a) * second_key_count as i64 + i64::from(b) }
    };
    encode_column(&Column::from_codes(vectorized!(memory::collect(first.iter().zip(second).map(combine)))))
}

/// Calls `visit` with the offset and stored values of each block of `rows`.
fn for_each_block(column: &Column, rows: Range<usize>, mut visit: impl FnMut(usize, &[f64])) {
    let mut buffer = [0.0; BLOCK_ROWS];
    for block in split_range(rows.clone(), BLOCK_ROWS) {
        column.read_stored(&RowSelection::Range(block.clone()), &mut buffer[..block.len()]);
        visit(block.start - rows.start, &buffer[..block.len()]);
    }
}

/// The bounds of the values that are not missing. They are meaningful only if `is_integer`.
struct IntegerBounds {
    minimum: i64,
    maximum: i64,
    /// Whether all of those values are integers of magnitude below 1e15.
    is_integer: bool,
}

impl IntegerBounds {
    const EMPTY: Self = Self { minimum: i64::MAX, maximum: i64::MIN, is_integer: true };

    /// Call it inside `vectorized!`.
    #[inline(always)]
    fn from_values(values: &[f64]) -> Self {
        let Self { mut minimum, mut maximum, mut is_integer } = Self::EMPTY;
        for &value in values {
            let integer = to_small_integer(value);
            let is_missing = value.is_nan();
            minimum = minimum.min(if is_missing { i64::MAX } else { integer });
            maximum = maximum.max(if is_missing { i64::MIN } else { integer });
            is_integer &= is_missing | (value.abs() < 1e15) & (value.floor() == value);
        }
        Self { minimum, maximum, is_integer }
    }

    fn merge(&mut self, other: Self) {
        self.minimum = self.minimum.min(other.minimum);
        self.maximum = self.maximum.max(other.maximum);
        self.is_integer &= other.is_integer;
    }
}

/// The range of the values, if they are integers and a table over that range is at most 1024 entries longer than
/// the column.
fn find_narrow_range(column: &Column) -> Result<Option<Range<i64>>> {
    let work = |rows| {
        let mut bounds = IntegerBounds::EMPTY;
        for_each_block(column, rows, |_, values| bounds.merge(vectorized!(IntegerBounds::from_values(values))));
        Ok(bounds)
    };
    let chunks = Cost::per_row(0.5).split(column.row_count());
    let IntegerBounds { minimum, maximum, is_integer } = parallel::reduce(chunks, work, IntegerBounds::merge)?;
    let max_table_size = (column.row_count() as i64 + 1024).min(i32::MAX.into());
    Ok((is_integer && minimum <= maximum && maximum - minimum < max_table_size).then(|| minimum..maximum + 1))
}

/// Converts an integer `value` of magnitude below 2^51, by an addition that vectorizes on every instruction set.
#[inline(always)]
pub fn to_small_integer(value: f64) -> i64 {
    const BIAS: f64 = (3u64 << 51) as f64;
    (value + BIAS).to_bits().wrapping_sub(BIAS.to_bits()) as i64
}

fn encode_by_table(column: &Column, numbers: &Numbers, range: Range<i64>) -> Result<EncodedColumn> {
    let is_present: Vec<AtomicBool> = memory::collect(range.clone().map(|_| AtomicBool::new(false)));
    let mut codes = memory::allocate_zeroed::<i32>(column.row_count());
    let chunk_size = Cost::per_row(1.0).compute_chunk_size(codes.len());
    parallel::fill(&mut codes, chunk_size, |start, codes| {
        for_each_block(column, start..start + codes.len(), |offset, values| {
            let codes = &mut codes[offset..][..values.len()];
            let minimum = range.start;
            vectorized!(for (code, &value) in codes.iter_mut().zip(values) {
                *code = if value.is_nan() { -1 } else { to_small_integer(value).wrapping_sub(minimum) as i32 };
            });
            for is_present in codes.iter().filter_map(|&code| is_present.get(code as usize)) {
                // Writing only once avoids contention between the threads for the cache line.
                if !is_present.load(Relaxed) {
                    is_present.store(true, Relaxed);
                }
            }
        });
        Ok(())
    })?;
    let keys: Vec<i64> = memory::collect(
        range.clone().zip(&is_present).filter(|(_, is_present)| is_present.load(Relaxed)).map(|(key, _)| key),
    );
    if keys.len() < is_present.len() {
        let mut ranks = memory::allocate_zeroed(is_present.len());
        (0..).zip(&keys).for_each(|(code, key)| ranks[(key - range.start) as usize] = code);
        remap_codes(&mut codes, &ranks)?;
    }
    let keys = match column.decimal_scale {
        Some(scale) => build_decimal_keys(keys.iter().map(|&key| i256::from(key)), scale),
        None if numbers.is_integer() => Keys::Integers(keys),
        None => Keys::Floats(memory::collect(keys.into_iter().map(|key| key as f64))),
    };
    Ok(EncodedColumn::new(codes, keys))
}

/// Replaces each code that is not missing by its entry in `table`.
pub fn remap_codes(codes: &mut [i32], table: &[i32]) -> Result<()> {
    parallel::fill(codes, Cost::per_row(0.5).compute_chunk_size(codes.len()), |_, codes| {
        codes.iter_mut().for_each(|code| *code = *table.get(*code as usize).unwrap_or(&-1));
        Ok(())
    })
}

#[derive(Default)]
struct Interner<'a> {
    numbers: HashMap<u64, i32>,
    short: HashMap<u128, i32>,
    long: HashMap<&'a [u8], i32>,
    keys: Vec<Key<'a>>,
}

impl<'a> Interner<'a> {
    /// Returns the code of `key`, and assigns the next code to a new key.
    #[inline(always)]
    fn intern(&mut self, key: Key<'a>) -> i32 {
        let existing = match key {
            Key::Number(bits) => self.numbers.get(&bits),
            Key::Short(word) => self.short.get(&word),
            Key::Long(bytes) => self.long.get(bytes),
        };
        if let Some(&code) = existing { code } else { self.insert(key) }
    }

    #[inline(never)]
    fn insert(&mut self, key: Key<'a>) -> i32 {
        let code = self.keys.len() as i32;
        memory::push(&mut self.keys, key);
        match key {
            Key::Number(bits) => memory::insert(&mut self.numbers, bits, code),
            Key::Short(word) => memory::insert(&mut self.short, word, code),
            Key::Long(bytes) => memory::insert(&mut self.long, bytes, code),
        }
        code
    }

    fn encode_chunk(&mut self, chunk: &'a Chunk, start: usize, out: &mut [i32]) {
        match chunk {
            Chunk::Text(text) => text.encode(
                start,
                out,
                #[inline(always)]
                |key| self.intern(key),
            ),
            Chunk::Numbers(numbers) if numbers.is_wider_than_64_bits() => {
                encode_numbers(numbers, start, out, |row, _| self.intern(Key::Long(numbers.get_wide_bytes(row))))
            }
            Chunk::Numbers(numbers) => encode_numbers(numbers, start, out, |row, value| {
                self.intern(Key::Number(numbers.get_key_bits(row, value)))
            }),
            Chunk::Dictionary { indices, values } => {
                // Entries are interned on first use, so that unused ones make no keys. The cache holds `code + 2`,
                // or zero for an entry that has not been interned.
                let mut cache = memory::allocate_zeroed::<i32>(values.row_count());
                encode_numbers(indices, start, out, |_, index| {
                    let cached = &mut cache[index as usize];
                    if *cached == 0 {
                        let mut code = [0];
                        self.encode_chunk(values, index as usize, &mut code);
                        *cached = code[0] + 2;
                    }
                    *cached - 2
                })
            }
        }
    }
}

/// `out[i] = get_code(start + i, value)`, or -1 where the value is missing.
#[inline(always)]
fn encode_numbers(numbers: &Numbers, start: usize, out: &mut [i32], mut get_code: impl FnMut(usize, f64) -> i32) {
    let mut buffer = [0.0; BLOCK_ROWS];
    for (start, out) in (start..).step_by(BLOCK_ROWS).zip(out.chunks_mut(BLOCK_ROWS)) {
        numbers.read(start, &mut buffer[..out.len()]);
        for ((row, out), &value) in (start..).zip(out).zip(&buffer) {
            *out = if value.is_nan() { -1 } else { get_code(row, value) };
        }
    }
}

fn encode_by_hash(column: &Column) -> Result<EncodedColumn> {
    let mut codes = memory::allocate_zeroed::<i32>(column.row_count());
    let rows_per_task = codes.len().div_ceil(parallel::get_thread_count()).max(1 << 15);
    let work = |(task_index, mut codes): (usize, &mut [i32])| {
        let mut interner = Interner::default();
        let first_row = task_index * rows_per_task;
        for rows in split_range(first_row..first_row + codes.len(), 1 << 20) {
            check_interrupt()?;
            for (chunk, chunk_rows) in column.iter_chunk_ranges(rows) {
                let out = codes.split_off_mut(..chunk_rows.len()).expect("`codes` has an entry for each row");
                interner.encode_chunk(chunk, chunk_rows.start, out);
            }
        }
        Ok(vec![interner])
    };
    let mut merged = Interner::default();
    if !codes.is_empty() {
        let tasks = codes.chunks_mut(rows_per_task).enumerate();
        let mut interners = parallel::reduce(tasks, work, |a, b| a.extend(b))?.into_iter();
        merged = interners.next().expect("one interner for each task");
        for (interner, codes) in interners.zip(codes.chunks_mut(rows_per_task).skip(1)) {
            remap_codes(codes, &memory::collect(interner.keys.iter().map(|&key| merged.intern(key))))?;
        }
    }
    let bits = merged.keys.iter().map(|key| if let Key::Number(bits) = key { *bits } else { unreachable!() });
    let mut values = &column.chunks[0];
    let keys = loop {
        match values {
            Chunk::Dictionary { values: inner, .. } => values = inner,
            Chunk::Text(text) => break Keys::Text(collect_strings(merged.keys.iter().map(|&key| text.decode(key)))),
            Chunk::Numbers(numbers) => match column.decimal_scale {
                Some(scale) => break build_decimal_keys(merged.keys.iter().map(decode_integer), scale),
                None if numbers.is_integer() => break Keys::Integers(memory::collect(bits.map(|bits| bits as i64))),
                None => break Keys::Floats(memory::collect(bits.map(f64::from_bits))),
            },
        }
    };
    Ok(EncodedColumn::new(codes, keys))
}

#[cfg(test)]
mod tests {
    use arrow_array::{Array, StringArray, StringViewArray};

    use super::*;

    #[test]
    fn integer_keys_are_sorted_and_other_keys_are_in_order_of_appearance() {
        let integers = encode_column(&Column::from_values(vec![7.0, f64::NAN, -2.0, 7.0])).unwrap();
        assert_eq!((integers.codes, integers.keys), (vec![1, -1, 0, 1], Keys::Floats(vec![-2.0, 7.0])));
        let fractions = encode_column(&Column::from_values(vec![0.5, -0.0, f64::NAN, 0.0, 0.5])).unwrap();
        assert_eq!((fractions.codes, fractions.keys), (vec![0, 1, -1, 1, 0], Keys::Floats(vec![0.5, 0.0])));
    }

    #[test]
    fn text_of_every_length_round_trips() {
        let words: Vec<String> = (0..20).map(|len| "é".repeat(len / 2) + &"x".repeat(len % 2)).collect();
        let iter_rows = || words.iter().chain(&words).map(|word| Some(word.as_str())).chain([None]);
        for data in [StringArray::from_iter(iter_rows()).to_data(), StringViewArray::from_iter(iter_rows()).to_data()] {
            let column = crate::column::arrow::borrow_column(&data.data_type().clone(), &[data]).unwrap();
            let EncodedColumn { codes, keys, .. } = encode_column(&column).unwrap();
            assert_eq!(codes, (0..20).chain(0..20).chain([-1]).collect::<Vec<_>>());
            assert_eq!(keys, Keys::Text(words.clone()));
        }
    }
}
