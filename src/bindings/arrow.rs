//! Borrowing columns and tables through the Arrow C stream interface.

use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::Arc;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{Array, StructArray};
use arrow_buffer::NullBuffer;
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::column::PyColumn;
use super::errors::catch_out_of_memory;
use crate::column::arrow;
use crate::error::Error;
use crate::memory;

fn make_read_error(cause: impl std::fmt::Display) -> Error {
    Error::InvalidInput(format!("cannot be read through Arrow: {cause}"))
}

/// Fails with the producer's message unless `status` is zero.
fn check_status(stream: &mut FFI_ArrowArrayStream, status: Option<i32>) -> Result<(), Error> {
    if status == Some(0) {
        return Ok(());
    }
    // SAFETY: the callback belongs to this stream, and is called after a failure, as the protocol allows.
    let message = stream.get_last_error().map_or(std::ptr::null(), |get_last_error| unsafe { get_last_error(stream) });
    if message.is_null() {
        return Err(make_read_error("its producer reported a failure"));
    }
    // SAFETY: the message is a C string that lives until the next call on the stream.
    Err(make_read_error(unsafe { CStr::from_ptr(message) }.to_string_lossy().trim_end()))
}

fn read_stream(capsule: &Bound<'_, PyCapsule>) -> PyResult<(Field, Vec<ArrayData>)> {
    let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds a stream. We move it out and leave a released one, as the protocol requires.
    let mut stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
    let mut schema = FFI_ArrowSchema::empty();
    // SAFETY: the callback belongs to this stream, and receives the stream and the address of its result.
    let status = stream.get_schema().map(|get_schema| unsafe { get_schema(&mut stream, &mut schema) });
    check_status(&mut stream, status)?;
    let field = Field::try_from(&schema).map_err(make_read_error)?;
    let mut arrays = Vec::new();
    loop {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: as above.
        let status = stream.get_next().map(|get_next| unsafe { get_next(&mut stream, &mut array) });
        check_status(&mut stream, status)?;
        if array.is_released() {
            return Ok((field, arrays));
        }
        let data = match field.data_type() {
            // polars gives such an array a buffer, which the importer would reject.
            DataType::Null => ArrayData::new_null(&DataType::Null, array.len()),
            // SAFETY: the producer guarantees that its arrays have the type of its schema.
            data_type => unsafe { from_ffi_and_data_type(array, data_type.clone()) }.map_err(make_read_error)?,
        };
        memory::push(&mut arrays, data);
        memory::check_reserve();
    }
}

fn copy_metadata(field: &Field) -> HashMap<String, String> {
    field.metadata().iter().map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// One column's arrays, and the field that describes them.
#[pyclass(frozen, module = "betahat._core")]
pub struct ArrowColumn {
    field: Field,
    arrays: Vec<ArrayData>,
}

impl ArrowColumn {
    fn get_value_type(&self) -> &DataType {
        match self.field.data_type() {
            DataType::Dictionary(_, values) => values,
            data_type => data_type,
        }
    }
}

#[pymethods]
impl ArrowColumn {
    /// From a capsule of `__arrow_c_stream__`.
    #[new]
    fn new(capsule: Bound<'_, PyCapsule>) -> PyResult<Self> {
        catch_out_of_memory(|| read_stream(&capsule).map(|(field, arrays)| Self { field, arrays }))
    }

    #[getter]
    fn kind(&self) -> &'static str {
        arrow::get_kind(self.field.data_type())
    }

    /// The kind of a dictionary's values, or else the kind of the column.
    #[getter]
    fn value_kind(&self) -> &'static str {
        arrow::get_kind(self.get_value_type())
    }

    /// The logical type of the numbers, if they are durations, times of day, float16 or decimals.
    #[getter]
    fn logical_type(&self) -> Option<&'static str> {
        match self.get_value_type() {
            DataType::Duration(_) => Some("duration"),
            DataType::Time32(_) | DataType::Time64(_) => Some("time"),
            DataType::Float16 => Some("float16"),
            data_type => data_type.is_decimal().then_some("decimal"),
        }
    }

    #[getter]
    fn time_zone(&self) -> Option<&str> {
        if let DataType::Timestamp(_, zone) = self.get_value_type() { zone.as_deref() } else { None }
    }

    #[getter]
    fn is_ordered(&self) -> bool {
        self.field.dict_is_ordered() == Some(true)
    }

    #[getter]
    fn metadata(&self) -> HashMap<String, String> {
        copy_metadata(&self.field)
    }

    fn borrow_values(&self) -> PyResult<PyColumn> {
        catch_out_of_memory(|| Ok(PyColumn(Arc::new(arrow::borrow_column(self.field.data_type(), &self.arrays)?))))
    }

    /// The concatenated dictionaries of all the arrays.
    fn borrow_dictionary(&self) -> PyResult<PyColumn> {
        catch_out_of_memory(|| {
            let dictionaries = memory::collect(self.arrays.iter().flat_map(ArrayData::child_data).cloned());
            Ok(PyColumn(Arc::new(arrow::borrow_column(self.get_value_type(), &dictionaries)?)))
        })
    }
}

/// The record batches of any Arrow producer.
#[pyclass(frozen, module = "betahat._core")]
pub struct ArrowTable {
    schema: Field,
    fields: Vec<Field>,
    batches: Vec<StructArray>,
}

/// A row that is null in the struct array is null in every column, whatever the child array holds there.
fn extract_column(batch: &StructArray, index: usize) -> Result<ArrayData, ArrowError> {
    let data = batch.column(index).to_data();
    if batch.null_count() == 0 || data.data_type().is_nested() || data.data_type() == &DataType::Null {
        return Ok(data);
    }
    memory::require_bytes(batch.len() / 4);
    let nulls = NullBuffer::union(batch.nulls(), data.nulls());
    data.into_builder().nulls(nulls).build()
}

#[pymethods]
impl ArrowTable {
    #[new]
    fn new(capsule: Bound<'_, PyCapsule>) -> PyResult<Self> {
        catch_out_of_memory(|| {
            let (schema, arrays) = read_stream(&capsule)?;
            let DataType::Struct(fields) = schema.data_type() else {
                return Err(Error::InvalidInput("is one column, not a table".into()).into());
            };
            let fields = fields.iter().map(|field| Field::clone(field)).collect();
            Ok(Self { schema, fields, batches: memory::collect(arrays.into_iter().map(StructArray::from)) })
        })
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(Array::len).sum()
    }

    #[getter]
    fn column_names(&self) -> Vec<&str> {
        self.fields.iter().map(|field| field.name().as_str()).collect()
    }

    #[getter]
    fn metadata(&self) -> HashMap<String, String> {
        copy_metadata(&self.schema)
    }

    fn get_column(&self, index: usize) -> PyResult<ArrowColumn> {
        catch_out_of_memory(|| {
            let mut arrays = memory::with_capacity(self.batches.len());
            for batch in &self.batches {
                arrays.push(extract_column(batch, index).map_err(make_read_error)?);
            }
            Ok(ArrowColumn { field: self.fields[index].clone(), arrays })
        })
    }
}
