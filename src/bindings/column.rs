//! Borrowing columns from numpy, dictionary-encoding them, and partitioning rows by their codes.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use super::arrays::{InputArray, OutputArray, as_slice};
use super::errors::catch_out_of_memory;
use crate::column::encode::{self, EncodedColumn, Keys};
use crate::column::{Chunk, Column, ElementType, FixedWidth, Missing, Numbers, RowSelection, Strided, Text};
use crate::error::Error;
use crate::memory;
use crate::partition::Partition;

/// A column as a code for each row and the distinct values.
#[pyclass(name = "EncodedColumn", frozen, module = "betahat._core")]
pub struct PyEncodedColumn {
    /// Each row's index in `keys`, or -1 if the value is missing.
    #[pyo3(get)]
    codes: Py<PyArray1<i32>>,
    /// An array of numbers, or a list of strings or objects. Decimals are integers or strings.
    #[pyo3(get)]
    keys: Py<PyAny>,
    #[pyo3(get)]
    has_missing: bool,
}

impl PyEncodedColumn {
    fn from_encoded(py: Python<'_>, encoded: EncodedColumn) -> PyResult<Self> {
        let keys = match encoded.keys {
            Keys::Integers(keys) | Keys::IntegralDecimals(keys) => keys.into_pyarray(py).into_any(),
            Keys::Floats(keys) => keys.into_pyarray(py).into_any(),
            Keys::Text(keys) | Keys::Decimals(keys) => build_string_list(py, keys)?,
        };
        let codes = encoded.codes.into_pyarray(py);
        Ok(Self { codes: codes.unbind(), keys: keys.unbind(), has_missing: encoded.has_missing })
    }
}

/// `PyList::new` would panic if Python is out of memory.
fn build_string_list(py: Python<'_>, strings: Vec<String>) -> PyResult<Bound<'_, PyAny>> {
    let list = PyList::empty(py);
    for string in strings {
        list.append(PyString::from_bytes(py, string.as_bytes())?)?;
    }
    Ok(list.into_any())
}

#[pyclass(name = "Column", frozen, module = "betahat._core")]
pub struct PyColumn(pub Arc<Column>);

/// # Safety
/// The array must be held for as long as the result lives.
unsafe fn borrow_items(array: &Bound<'_, PyUntypedArray>) -> Strided {
    assert_eq!(array.ndim(), 1);
    // SAFETY: the pointer is to a live numpy array, and numpy does not move or free a referenced array's buffer.
    unsafe {
        let start = (*numpy::npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast_const().cast();
        Strided::new(start, array.strides()[0], array.len())
    }
}

#[pymethods]
impl PyColumn {
    /// A one-dimensional array in native byte order, of numbers, booleans or fixed-width strings.
    #[staticmethod]
    #[pyo3(signature = (array, mask=None, sentinel=None, divisor=1.0))]
    fn from_numpy(
        array: Bound<'_, PyUntypedArray>,
        mask: Option<Bound<'_, PyUntypedArray>>,
        sentinel: Option<f64>,
        divisor: f64,
    ) -> PyResult<Self> {
        let dtype = array.dtype();
        assert_ne!(dtype.is_native_byteorder(), Some(false));
        assert!(mask.as_ref().is_none_or(|mask| mask.dtype().itemsize() == 1));
        let element_type = match (dtype.kind(), dtype.itemsize()) {
            (b'f', 8) => Some(ElementType::F64),
            (b'f', 4) => Some(ElementType::F32),
            (b'f', 2) => Some(ElementType::F16),
            (b'i' | b'M' | b'm', 8) => Some(ElementType::I64),
            (b'i', 4) => Some(ElementType::I32),
            (b'i', 2) => Some(ElementType::I16),
            (b'i', 1) => Some(ElementType::I8),
            (b'u', 8) => Some(ElementType::U64),
            (b'u', 4) => Some(ElementType::U32),
            (b'u', 2) => Some(ElementType::U16),
            (b'u', 1) => Some(ElementType::U8),
            (b'b', 1) => Some(ElementType::Bool),
            (b'U' | b'S', _) => None,
            _ => return Err(Error::InvalidInput(format!("has type {dtype}, which is neither numbers nor text")).into()),
        };
        // SAFETY: the column's owner holds both arrays, and `element_type` and the text width come from the dtype.
        let column = unsafe {
            let data = borrow_items(&array);
            let missing = match &mask {
                Some(mask) => Missing::Mask(borrow_items(mask)),
                None => sentinel.map_or(Missing::None, Missing::Sentinel),
            };
            let chunk = match element_type {
                Some(element_type) => Chunk::Numbers(Numbers::new(data, element_type, missing)),
                None => Chunk::Text(Text::Fixed(FixedWidth::new(data, dtype.itemsize(), dtype.kind() == b'U'))),
            };
            Column::new(vec![chunk], divisor, Box::new((array.unbind(), mask.map(Bound::unbind))))
        };
        Ok(Self(Arc::new(column)))
    }

    fn __len__(&self) -> usize {
        self.0.row_count()
    }

    #[getter]
    fn divisor(&self) -> f64 {
        self.0.divisor
    }

    fn encode(&self, py: Python<'_>) -> PyResult<PyEncodedColumn> {
        catch_out_of_memory(|| PyEncodedColumn::from_encoded(py, py.detach(|| encode::encode_column(&self.0))?))
    }

    #[getter]
    fn is_integer(&self) -> bool {
        self.0.is_integer()
    }

    /// The values of a numeric column at `rows`, which must be ascending.
    fn take<'py>(&self, py: Python<'py>, rows: InputArray<'py, u32>) -> PyResult<OutputArray<'py, f64>> {
        catch_out_of_memory(|| {
            let mut out = memory::allocate_zeroed(as_slice(&rows).len());
            self.0.read(&RowSelection::Indices(as_slice(&rows)), &mut out);
            Ok(out.into_pyarray(py))
        })
    }

    /// Whether every number that is not missing is an integer of magnitude at most `limit`.
    fn has_only_integers(&self, py: Python<'_>, limit: f64) -> PyResult<bool> {
        catch_out_of_memory(|| Ok(py.detach(|| self.0.has_only_integers(limit))?))
    }
}

/// Encodes an array of objects. The keys are a list of the distinct objects in order of first appearance. `None` and
/// NaN are keys like any other, so `has_missing` is false.
#[pyfunction]
pub fn encode_objects<'py>(py: Python<'py>, array: InputArray<'py, Py<PyAny>>) -> PyResult<PyEncodedColumn> {
    // A column usually repeats a few objects, so a direct-mapped cache by address avoids hashing their contents.
    const MAX_CACHE_SIZE: usize = 4096;
    let cache_size = array.len().clamp(1, MAX_CACHE_SIZE).next_power_of_two();
    let mut cache: Vec<Option<(Bound<PyAny>, i32)>> = vec![None; cache_size];
    let code_by_key = PyDict::new(py);
    let items = array.as_array();
    let mut codes: Vec<i32> = catch_out_of_memory(|| Ok(memory::with_capacity(items.len())))?;
    for item in items {
        let address_hash = (item.as_ptr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        let cache_index = address_hash as usize & (cache.len() - 1);
        codes.push(match &cache[cache_index] {
            Some((cached, code)) if cached.is(item) => *code,
            _ => {
                let item = item.bind(py).clone();
                let code = match code_by_key.get_item(&item)? {
                    Some(code) => code.extract()?,
                    None => {
                        py.check_signals()?;
                        code_by_key.set_item(&item, code_by_key.len())?;
                        code_by_key.len() as i32 - 1
                    }
                };
                cache[cache_index] = Some((item, code));
                code
            }
        });
    }
    let keys = py.get_type::<PyList>().call1((code_by_key,))?;
    Ok(PyEncodedColumn { codes: codes.into_pyarray(py).unbind(), keys: keys.unbind(), has_missing: false })
}

/// Encodes `first * second_key_count + second`. A pair is missing if either code is negative.
#[pyfunction]
pub fn encode_pairs(
    py: Python<'_>,
    first: InputArray<'_, i32>,
    second: InputArray<'_, i32>,
    second_key_count: usize,
) -> PyResult<PyEncodedColumn> {
    let (first, second) = (as_slice(&first), as_slice(&second));
    catch_out_of_memory(|| {
        let encoded = py.detach(|| encode::encode_pairs(first, second, second_key_count))?;
        PyEncodedColumn::from_encoded(py, encoded)
    })
}

/// The row indices of each group. Rows with a negative code are in no group.
#[pyclass(name = "Partition", frozen, module = "betahat._core")]
pub struct PyPartition(pub Partition);

#[pymethods]
impl PyPartition {
    #[new]
    fn new(py: Python<'_>, codes: InputArray<'_, i32>, group_count: usize) -> PyResult<Self> {
        let codes = as_slice(&codes);
        catch_out_of_memory(|| Ok(Self(py.detach(|| Partition::new(codes, group_count))?)))
    }

    /// The row indices of `group`, in ascending order.
    fn get_rows<'py>(&self, py: Python<'py>, group: usize) -> PyResult<OutputArray<'py, u32>> {
        catch_out_of_memory(|| Ok(memory::copy_slice(self.0.get_rows(group)).into_pyarray(py)))
    }
}
