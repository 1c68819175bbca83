//! One chunk of numbers of any stored type, read as doubles.

use arrow_array::BooleanArray;
use arrow_buffer::i256;

use crate::numeric::simd::{make_nan_mask, vectorized};

/// An array of `len` items, `stride` bytes apart.
pub struct Strided {
    start: *const u8,
    stride: isize,
    len: usize,
}

// SAFETY: the items are only ever read.
unsafe impl Send for Strided {}
// SAFETY: the items are only ever read.
unsafe impl Sync for Strided {}

impl Strided {
    /// # Safety
    /// The items lie in one allocation, which stays readable for as long as the result lives.
    pub unsafe fn new(start: *const u8, stride: isize, len: usize) -> Self {
        Self { start, stride, len }
    }

    #[inline(always)]
    pub fn stride(&self) -> isize {
        self.stride
    }

    #[inline(always)]
    pub fn row_count(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn address(&self, row: usize) -> *const u8 {
        self.start.wrapping_offset(self.stride * row as isize)
    }

    /// # Safety
    /// The items are `T`s.
    #[inline(always)]
    unsafe fn read_item<T>(&self, row: usize) -> T {
        assert!(row < self.len);
        // SAFETY: the row is in bounds, and the read needs no alignment.
        unsafe { self.address(row).cast::<T>().read_unaligned() }
    }

    /// `out[i] = convert(item start + i, out[i])`
    ///
    /// # Safety
    /// The items are `T`s.
    #[inline(always)]
    unsafe fn convert_items<T>(&self, start: usize, out: &mut [f64], convert: impl Fn(T, f64) -> f64) {
        assert!(start + out.len() <= self.len);
        let base = self.address(start);
        if self.stride == size_of::<T>() as isize {
            vectorized!(for (i, out) in out.iter_mut().enumerate() {
                // SAFETY: the assertion bounds the rows, and the read needs no alignment.
                *out = convert(unsafe { base.cast::<T>().add(i).read_unaligned() }, *out);
            })
        } else {
            // SAFETY: as above.
            let read = |i: usize| unsafe { base.offset(self.stride * i as isize).cast::<T>().read_unaligned() };
            // The compiler does not unroll a loop whose stride it does not know.
            let (chunks, remainder) = out.as_chunks_mut::<8>();
            for (offset, chunk) in (0..).step_by(8).zip(&mut *chunks) {
                *chunk = std::array::from_fn(|i| convert(read(offset + i), chunk[i]));
            }
            for (i, out) in (8 * chunks.len()..).zip(remainder) {
                *out = convert(read(i), *out);
            }
        }
    }
}

#[derive(Clone)]
pub enum ElementType {
    F64,
    F32,
    F16,
    I8,
    I16,
    I32,
    I64,
    I128,
    I256,
    U8,
    U16,
    U32,
    U64,
    /// A byte, which is true unless it is zero.
    Bool,
    /// Bit-packed booleans.
    Bits(BooleanArray),
}

pub enum Missing {
    None,
    /// Arrow's validity bitmap.
    Validity(BooleanArray),
    /// Bytes, nonzero where the value is missing.
    Mask(Strided),
    /// The value that marks a missing one: -1 in codes, `i64::MIN` in times.
    Sentinel(f64),
}

pub struct Numbers {
    data: Strided,
    element_type: ElementType,
    missing: Missing,
}

/// Evaluates `$body` with `$convert` bound to the conversion of the stored type, or `$bits` for packed booleans.
macro_rules! with_conversion {
    ($element:expr, $convert:ident => $body:expr, $array:ident => $bits:expr) => {
        with_conversion!(@ $element, $convert => $body, $array => $bits;
            F64: |v: f64| v, F32: |v: f32| v as f64, F16: |v: half::f16| v.to_f64(),
            I8: |v: i8| v as f64, I16: |v: i16| v as f64, I32: |v: i32| v as f64, I64: |v: i64| v as f64,
            I128: |v: i128| v as f64, U8: |v: u8| v as f64, U16: |v: u16| v as f64, U32: |v: u32| v as f64,
            U64: |v: u64| v as f64, I256: round_to_double, Bool: |v: u8| v.min(1) as f64)
    };
    (@ $element:expr, $convert:ident => $body:expr, $array:ident => $bits:expr; $($name:ident: $function:expr),*) => {
        match $element {
            $(ElementType::$name => { let $convert = $function; $body })*
            ElementType::Bits($array) => $bits,
        }
    };
}

/// `out[i] = select(bit start + i, out[i])`, a word of bits at a time.
#[inline(always)]
fn map_bits(bits: &BooleanArray, start: usize, out: &mut [f64], select: impl Fn(bool, f64) -> f64) {
    let bits = bits.values();
    let words = bits.inner().bit_chunks(bits.offset() + start, out.len());
    vectorized!(for (word, out) in words.iter_padded().zip(out.chunks_mut(64)) {
        for (i, out) in out.iter_mut().enumerate() {
            *out = select(word >> i & 1 == 1, *out);
        }
    })
}

fn round_to_double(value: i256) -> f64 {
    match (value.to_i128(), value.to_parts()) {
        (Some(value), _) => value as f64,
        (None, (low, high)) => high as f64 * 2f64.powi(128) + low as f64,
    }
}

impl Numbers {
    /// # Safety
    /// The items of `data` have `element_type`, unless that is `ElementType::Bits`. Those of a mask are bytes.
    pub unsafe fn new(data: Strided, element_type: ElementType, missing: Missing) -> Self {
        Self { data, element_type, missing }
    }

    #[inline(always)]
    pub fn data(&self) -> &Strided {
        &self.data
    }

    /// The data, if it is aligned doubles that need no mask.
    pub fn as_doubles(&self) -> Option<&Strided> {
        let is_aligned = (self.data.start as usize | self.data.stride as usize).is_multiple_of(8);
        (is_aligned
            && self.data.len > 0
            && matches!((&self.element_type, &self.missing), (ElementType::F64, Missing::None)))
        .then_some(&self.data)
    }

    pub fn is_integer(&self) -> bool {
        !matches!(self.element_type, ElementType::F64 | ElementType::F32 | ElementType::F16)
    }

    /// Reads the rows from `start` on into `out`. A missing value is NaN.
    pub fn read(&self, start: usize, out: &mut [f64]) {
        with_conversion!(&self.element_type,
            // SAFETY: `element_type` is the type of the items.
            convert => unsafe { self.data.convert_items(start, out, |value, _| convert(value)) },
            bits => map_bits(bits, start, out, |bit, _| if bit { 1.0 } else { 0.0 }));
        let mask_with_nan = make_nan_mask();
        match &self.missing {
            Missing::None => {}
            Missing::Validity(validity) => {
                map_bits(validity, start, out, |is_valid, value| mask_with_nan(!is_valid, value))
            }
            Missing::Mask(mask) => {
                // SAFETY: a mask is bytes.
                unsafe { mask.convert_items(start, out, |byte: u8, value| mask_with_nan(byte != 0, value)) }
            }
            &Missing::Sentinel(sentinel) => vectorized!(for out in out {
                *out = mask_with_nan(*out == sentinel, *out);
            }),
        }
    }

    /// Reads `rows`, which are indices in a column where this chunk starts at `chunk_start`. A missing value is NaN.
    pub fn gather(&self, rows: &[u32], chunk_start: usize, out: &mut [f64]) {
        let rows = rows.iter().map(|&row| row as usize - chunk_start);
        with_conversion!(&self.element_type,
            convert => rows.clone().zip(&mut *out).for_each(|(row, out)| {
                // SAFETY: `element_type` is the type of the items.
                *out = convert(unsafe { self.data.read_item(row) })
            }),
            bits => rows.clone().zip(&mut *out).for_each(|(row, out)| *out = f64::from(bits.value(row))));
        let mut mask_missing = |is_missing: &dyn Fn(usize, f64) -> bool| {
            rows.clone()
                .zip(&mut *out)
                .filter(|(row, out)| is_missing(*row, **out))
                .for_each(|(_, out)| *out = f64::NAN)
        };
        match &self.missing {
            Missing::None => {}
            Missing::Validity(validity) => mask_missing(&|row, _| !validity.value(row)),
            // SAFETY: a mask is bytes.
            Missing::Mask(mask) => mask_missing(&|row, _| unsafe { mask.read_item::<u8>(row) } != 0),
            Missing::Sentinel(sentinel) => mask_missing(&|_, value| value == *sentinel),
        }
    }

    /// Whether the stored type has integers that a double cannot represent.
    pub fn is_wide_integer(&self) -> bool {
        matches!(self.element_type, ElementType::I64 | ElementType::U64 | ElementType::I128 | ElementType::I256)
    }

    pub fn is_wider_than_64_bits(&self) -> bool {
        matches!(self.element_type, ElementType::I128 | ElementType::I256)
    }

    /// The bytes of the item in `row`, if `is_wider_than_64_bits`; otherwise none.
    #[inline]
    pub fn get_wide_bytes(&self, row: usize) -> &[u8] {
        assert!(row < self.data.len);
        let width = match self.element_type {
            ElementType::I128 => 16,
            ElementType::I256 => 32,
            _ => 0,
        };
        // SAFETY: the row is in bounds, and an item of this `element_type` has `width` bytes.
        unsafe { std::slice::from_raw_parts(self.data.address(row), width) }
    }

    /// The exact value of the integer in `row`, which was read as `value`.
    #[inline]
    pub fn get_integer(&self, row: usize, value: f64) -> i256 {
        // SAFETY: `element_type` is the type of the items.
        unsafe {
            match self.element_type {
                ElementType::I64 => i256::from_i128(self.data.read_item::<i64>(row).into()),
                ElementType::U64 => i256::from_i128(self.data.read_item::<u64>(row).into()),
                ElementType::I128 => i256::from_i128(self.data.read_item(row)),
                ElementType::I256 => self.data.read_item(row),
                _ => i256::from_i128(value as i128),
            }
        }
    }

    /// The bits that identify the `value` read from `row`: distinct 64-bit integers may round to the same double.
    #[inline(always)]
    pub fn get_key_bits(&self, row: usize, value: f64) -> u64 {
        match self.element_type {
            // SAFETY: both types have 64 bits.
            ElementType::I64 | ElementType::U64 => unsafe { self.data.read_item(row) },
            _ if self.is_integer() => value as i64 as u64,
            _ => (value + 0.0).to_bits(),
        }
    }
}
