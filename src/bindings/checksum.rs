//! Hashes and checksums of the rows of a batch.

use std::sync::Arc;

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};

use super::arrays::{InputArray, OutputArray, as_slice};
use super::column::PyColumn;
use super::errors::catch_out_of_memory;
use super::pickling::reduce_to_fields;
use crate::memory;
use crate::scan::checksum::{self, BatchChecksum, Checksum, HashedColumn, HashedValues, hash_bytes};

fn hash_text(text: &Bound<'_, PyString>) -> u64 {
    hash_bytes(text.to_string_lossy().as_bytes())
}

/// The values of a column to hash, with a seed that is derived from the column's name.
#[pyclass(name = "HashedColumn", frozen, module = "betahat._core")]
pub struct PyHashedColumn(Arc<HashedColumn>);

#[pymethods]
impl PyHashedColumn {
    #[staticmethod]
    fn from_numbers(name: Bound<'_, PyString>, column: Bound<'_, PyColumn>) -> Self {
        let values = HashedValues::Numbers(column.get().0.clone());
        Self(Arc::new(HashedColumn { values, seed: hash_text(&name) }))
    }

    /// `codes` has each row's index in `key_hashes`, or -1 if the value is missing.
    #[staticmethod]
    fn from_codes(
        name: Bound<'_, PyString>,
        codes: InputArray<'_, i32>,
        key_hashes: InputArray<'_, u64>,
    ) -> PyResult<Self> {
        catch_out_of_memory(|| {
            let codes = memory::copy_slice(as_slice(&codes));
            let key_hashes = memory::copy_slice(as_slice(&key_hashes));
            let values = HashedValues::Codes(codes, key_hashes);
            Ok(Self(Arc::new(HashedColumn { values, seed: hash_text(&name) })))
        })
    }
}

fn unwrap_columns(columns: &[Bound<'_, PyHashedColumn>]) -> Vec<Arc<HashedColumn>> {
    columns.iter().map(|column| column.get().0.clone()).collect()
}

/// The checksums of a sequence of rows. It compares by value.
#[pyclass(name = "Checksum", frozen, eq, module = "betahat._core")]
#[derive(PartialEq)]
pub struct PyChecksum(Checksum);

#[pymethods]
impl PyChecksum {
    #[new]
    fn new(row_count: u64, unordered: u64, ordered: u64) -> Self {
        Self(Checksum { row_count, unordered, ordered })
    }

    #[getter]
    fn row_count(&self) -> u64 {
        self.0.row_count
    }

    /// The sum of the rows' hashes, modulo 2^64.
    #[getter]
    fn unordered(&self) -> u64 {
        self.0.unordered
    }

    /// The sum of each row's hash times its index, modulo 2^64.
    #[getter]
    fn ordered(&self) -> u64 {
        self.0.ordered
    }

    /// The checksum of these rows concatenated with the rows of `following`.
    fn merge(&self, following: Bound<'_, PyChecksum>) -> Self {
        Self(self.0.merge(following.get().0))
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["row_count", "unordered", "ordered"])
    }
}

/// The checksum of a batch, which a pass computes block by block as it reads the rows.
#[pyclass(name = "BatchChecksum", frozen, module = "betahat._core")]
pub struct PyBatchChecksum(pub Arc<BatchChecksum>);

#[pymethods]
impl PyBatchChecksum {
    #[new]
    fn new(columns: Vec<Bound<'_, PyHashedColumn>>, row_count: usize) -> PyResult<Self> {
        catch_out_of_memory(|| Ok(Self(Arc::new(BatchChecksum::new(unwrap_columns(&columns), row_count)))))
    }

    /// Hashes the blocks that no pass has read, and returns the checksum of the batch.
    fn finish(&self, py: Python<'_>) -> PyResult<PyChecksum> {
        catch_out_of_memory(|| Ok(PyChecksum(py.detach(|| self.0.finish())?)))
    }
}

/// A hash of each string, which is the same in every process that runs this build.
#[pyfunction]
pub fn hash_texts<'py>(py: Python<'py>, texts: Bound<'py, PyList>) -> PyResult<OutputArray<'py, u64>> {
    catch_out_of_memory(|| {
        let mut hashes = memory::with_capacity(texts.len());
        for text in texts {
            hashes.push(hash_text(text.cast()?));
        }
        Ok(hashes.into_pyarray(py))
    })
}

/// A hash of each row's values in `columns`.
#[pyfunction]
pub fn hash_rows<'py>(
    py: Python<'py>,
    columns: Vec<Bound<'py, PyHashedColumn>>,
    row_count: usize,
) -> PyResult<OutputArray<'py, u64>> {
    catch_out_of_memory(|| {
        let columns = unwrap_columns(&columns);
        Ok(py.detach(|| checksum::hash_rows(&columns, row_count))?.into_pyarray(py))
    })
}
