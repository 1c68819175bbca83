//! Arrow arrays as columns.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, make_array, new_empty_array};
use arrow_data::ArrayData;
use arrow_schema::{DataType, TimeUnit};

use super::chunk::Chunk;
use super::chunked::Column;
use super::numbers::{ElementType, Missing, Numbers, Strided};
use super::text::Text;
use crate::error::{Error, Result};
use crate::memory;

/// The name of the logical type that a model assigns to a column of `data_type`.
pub fn get_kind(data_type: &DataType) -> &'static str {
    match data_type {
        DataType::Boolean => "boolean",
        DataType::Float16 | DataType::Float32 => "float32",
        DataType::UInt64 => "uint64",
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => "text",
        DataType::Dictionary(..) => "category",
        DataType::Date32 | DataType::Date64 => "date",
        DataType::Timestamp(..) => "timestamp",
        _ => "number",
    }
}

fn get_divisor(data_type: &DataType) -> f64 {
    use DataType::*;
    match data_type {
        Timestamp(unit, _) | Duration(unit) | Time32(unit) | Time64(unit) => match unit {
            TimeUnit::Second => 1.0,
            TimeUnit::Millisecond => 1e3,
            TimeUnit::Microsecond => 1e6,
            TimeUnit::Nanosecond => 1e9,
        },
        Date64 => 86_400e3,
        Dictionary(_, values) => get_divisor(values),
        _ => get_decimal_scale(data_type).map_or(1.0, |scale| format!("1e{scale}").parse().expect("a float literal")),
    }
}

fn get_decimal_scale(data_type: &DataType) -> Option<i8> {
    use DataType::*;
    match data_type {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => Some(*scale),
        Dictionary(_, values) => get_decimal_scale(values),
        _ => None,
    }
}

/// `retained` receives the buffers that the chunk points into.
fn borrow_numbers(array: &dyn Array, retained: &mut Vec<ArrayData>) -> Result<Numbers> {
    use DataType::*;
    let element_type = match array.data_type() {
        Null => {
            memory::require_bytes(9 * array.len());
            return borrow_numbers(&Float64Array::new_null(array.len()), retained);
        }
        Decimal256(..) => ElementType::I256,
        Boolean => ElementType::Bits(array.as_boolean().clone()),
        Float64 => ElementType::F64,
        Float32 => ElementType::F32,
        Float16 => ElementType::F16,
        Int8 => ElementType::I8,
        Int16 => ElementType::I16,
        Int32 | Date32 | Time32(_) | Decimal32(..) => ElementType::I32,
        Int64 | Date64 | Time64(_) | Timestamp(..) | Duration(_) | Decimal64(..) => ElementType::I64,
        Decimal128(..) => ElementType::I128,
        UInt8 => ElementType::U8,
        UInt16 => ElementType::U16,
        UInt32 => ElementType::U32,
        UInt64 => ElementType::U64,
        other => return Err(Error::InvalidInput(format!("has type {other}, which is neither numbers nor text"))),
    };
    let data = array.to_data();
    let width = array.data_type().primitive_width().unwrap_or(0);
    let start = data.buffers()[0].as_ptr().wrapping_add(data.offset() * width);
    let missing = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => Missing::Validity(BooleanArray::new(nulls.inner().clone(), None)),
        None => Missing::None,
    };
    memory::push(retained, data);
    // SAFETY: `element_type` is the array's type, and `retained`, which becomes the column's owner, retains its buffer.
    Ok(unsafe { Numbers::new(Strided::new(start, width as isize, array.len()), element_type, missing) })
}

fn borrow_chunk(array: &ArrayRef, retained: &mut Vec<ArrayData>) -> Result<Chunk> {
    Ok(match array.data_type() {
        DataType::Utf8 => Chunk::Text(Text::Offsets(array.as_string().clone())),
        DataType::LargeUtf8 => Chunk::Text(Text::LargeOffsets(array.as_string().clone())),
        DataType::Utf8View => Chunk::Text(Text::Views(array.as_string_view().clone())),
        DataType::Dictionary(..) => {
            let array = array.as_any_dictionary();
            Chunk::Dictionary {
                indices: borrow_numbers(array.keys(), retained)?,
                values: Box::new(borrow_chunk(array.values(), retained)?),
            }
        }
        _ => Chunk::Numbers(borrow_numbers(array, retained)?),
    })
}

pub fn borrow_column(data_type: &DataType, arrays: &[ArrayData]) -> Result<Column> {
    let mut arrays: Vec<ArrayRef> =
        memory::collect(arrays.iter().filter(|data| !data.is_empty()).cloned().map(make_array));
    if arrays.is_empty() {
        arrays.push(new_empty_array(data_type));
    }
    let mut retained = Vec::new();
    let mut chunks = memory::with_capacity(arrays.len());
    for array in &arrays {
        chunks.push(borrow_chunk(array, &mut retained)?);
        memory::check_reserve();
    }
    // SAFETY: the chunks either own their buffers or point into `retained`.
    let mut column = unsafe { Column::new(chunks, get_divisor(data_type), Box::new(retained)) };
    column.decimal_scale = get_decimal_scale(data_type);
    Ok(column)
}
