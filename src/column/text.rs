//! One chunk of text, read as keys.

use arrow_array::{Array, GenericStringArray, LargeStringArray, OffsetSizeTrait, StringArray, StringViewArray};

use super::numbers::Strided;

pub enum Text {
    Offsets(StringArray),
    LargeOffsets(LargeStringArray),
    Views(StringViewArray),
    Fixed(FixedWidth),
}

/// numpy's strings: `width` bytes each, padded with zeros.
pub struct FixedWidth {
    data: Strided,
    width: usize,
    is_utf32: bool,
}

impl FixedWidth {
    /// # Safety
    /// Each item of `data` has `width` bytes.
    pub unsafe fn new(data: Strided, width: usize, is_utf32: bool) -> Self {
        Self { data, width, is_utf32 }
    }
}

/// A value to intern. Up to 15 bytes pack into one number, with their count in its last byte.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key<'a> {
    Number(u64),
    Short(u128),
    Long(&'a [u8]),
}

impl<'a> Key<'a> {
    /// The first `len` bytes of `bytes`. Bytes after them allow a 16-byte load without a branch on `len`.
    #[inline(always)]
    fn new(bytes: &'a [u8], len: usize) -> Self {
        if len > 15 {
            return Key::Long(&bytes[..len]);
        }
        let word = bytes.first_chunk().copied().unwrap_or_else(|| {
            let mut word = [0; 16];
            word[..len].copy_from_slice(&bytes[..len]);
            word
        });
        Self::from_word(u128::from_le_bytes(word), len)
    }

    #[inline(always)]
    fn from_word(word: u128, len: usize) -> Self {
        Key::Short(word & ((1 << (8 * len)) - 1) | (len as u128) << 120)
    }
}

#[inline(always)]
fn read_offset_key<O: OffsetSizeTrait>(array: &GenericStringArray<O>, row: usize) -> Option<Key<'_>> {
    let (start, end) = (array.value_offsets()[row].as_usize(), array.value_offsets()[row + 1].as_usize());
    array.is_valid(row).then(|| Key::new(&array.value_data()[start..], end - start))
}

impl Text {
    pub fn row_count(&self) -> usize {
        match self {
            Text::Offsets(array) => array.len(),
            Text::LargeOffsets(array) => array.len(),
            Text::Views(array) => array.len(),
            Text::Fixed(text) => text.data.row_count(),
        }
    }

    /// `out[i] = get_code(the key of row start + i)`, or -1 where it is missing.
    #[inline(always)]
    pub fn encode<'a>(&'a self, start: usize, out: &mut [i32], mut get_code: impl FnMut(Key<'a>) -> i32) {
        assert!(start + out.len() <= self.row_count());
        macro_rules! encode_rows {
            ($row:ident => $key:expr) => {
                for ($row, out) in (start..).zip(out) {
                    *out = if let Some(key) = $key { get_code(key) } else { -1 };
                }
            };
        }
        match self {
            Text::Offsets(array) => encode_rows!(row => read_offset_key(array, row)),
            Text::LargeOffsets(array) => encode_rows!(row => read_offset_key(array, row)),
            Text::Views(array) => encode_rows!(row => array.is_valid(row).then(|| {
                // A view has the length in its low 32 bits, followed by the bytes if there are at most 12.
                let view = array.views()[row];
                let len = view as u32 as usize;
                if len <= 12 { Key::from_word(view >> 32, len) } else { Key::new(array.value(row).as_bytes(), len) }
            })),
            Text::Fixed(FixedWidth { data, width, .. }) => encode_rows!(row => {
                // SAFETY: the row is in bounds, and each item has `width` bytes.
                Some(Key::new(unsafe { std::slice::from_raw_parts(data.address(row), *width) }, *width))
            }),
        }
    }

    pub fn decode(&self, key: Key) -> String {
        let word;
        let bytes = match key {
            Key::Number(_) => unreachable!("text has no numeric keys"),
            Key::Long(bytes) => bytes,
            Key::Short(short) => {
                word = short.to_le_bytes();
                &word[..word[15] as usize]
            }
        };
        let mut text: String = if let Text::Fixed(FixedWidth { is_utf32: true, .. }) = self {
            let decode_char = |unit: &[u8; 4]| char::from_u32(u32::from_ne_bytes(*unit));
            bytes.as_chunks().0.iter().map(|unit| decode_char(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
        } else {
            // Bytes that are not UTF-8 are escaped, so that different values keep different names.
            bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
        };
        if let Text::Fixed(_) = self {
            text.truncate(text.trim_end_matches('\0').len());
        }
        text
    }
}
