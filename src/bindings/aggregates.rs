//! The results of passes that merge across batches. The core's types of the same names describe their fields.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyArray2, ToPyArray};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::{InputArray, OutputArray, as_slice, copy_array, into_matrix};
use super::errors::{catch_out_of_memory, require_size};
use super::matrices::{PyExtendedVector, PySymmetricMatrix};
use super::pickling::reduce_to_fields;
use crate::aggregate::hac::HacState;
use crate::aggregate::moments::Moments;
use crate::memory;
use crate::numeric::{DoubleDouble, PackedSymmetric};
use crate::regression::covariance::Meat;
use crate::regression::quantiles::BracketCounts;
use crate::regression::row_statistics::SquaredDifferences;
use crate::scan::statistics::ScanStatistics;

#[pyclass(name = "ScanStatistics", frozen, module = "betahat._core")]
pub struct PyScanStatistics(pub ScanStatistics);

#[pymethods]
impl PyScanStatistics {
    #[new]
    fn new(used_count: usize, incomplete_count: usize, undefined_counts: Vec<usize>, checksum: u64) -> Self {
        Self(ScanStatistics { used_count, incomplete_count, undefined_counts, checksum })
    }

    #[getter]
    fn used_count(&self) -> usize {
        self.0.used_count
    }

    #[getter]
    fn incomplete_count(&self) -> usize {
        self.0.incomplete_count
    }

    #[getter]
    fn undefined_counts(&self) -> Vec<usize> {
        self.0.undefined_counts.clone()
    }

    #[getter]
    fn checksum(&self) -> u64 {
        self.0.checksum
    }

    fn merge(&self, other: &Self) -> Self {
        let mut total = self.0.clone();
        total.merge(other.0.clone());
        Self(total)
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["used_count", "incomplete_count", "undefined_counts", "checksum"])
    }
}

#[pyclass(name = "Moments", frozen, module = "betahat._core")]
pub struct PyMoments(pub Arc<Moments>);

#[pymethods]
impl PyMoments {
    #[new]
    fn new(gram: &PySymmetricMatrix, shift: InputArray, log_weights: f64) -> PyResult<Self> {
        let shift = catch_out_of_memory(|| Ok(copy_array(&shift)))?;
        require_size("shift", shift.len(), gram.0.size)?;
        Ok(Self(Arc::new(Moments { gram: gram.0.clone(), shift, log_weights })))
    }

    #[getter]
    fn gram(&self) -> PySymmetricMatrix {
        PySymmetricMatrix(self.0.gram.clone())
    }

    #[getter]
    fn shift<'py>(&self, py: Python<'py>) -> OutputArray<'py> {
        self.0.shift.to_pyarray(py)
    }

    #[getter]
    fn log_weights(&self) -> f64 {
        self.0.log_weights
    }

    #[getter]
    fn weight_sum(&self) -> f64 {
        self.0.get_weight_sum()
    }

    fn merge(&self, other: &Self) -> PyResult<Self> {
        catch_out_of_memory(|| {
            let mut total = Moments::clone(&self.0);
            total.merge(Moments::clone(&other.0));
            Ok(Self(Arc::new(total)))
        })
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["gram", "shift", "log_weights"])
    }
}

#[pyclass(name = "Meat", frozen, module = "betahat._core")]
pub struct PyMeat(pub Meat);

#[pymethods]
impl PyMeat {
    #[new]
    #[pyo3(signature = (matrix, extreme_row_scores=None, unit_leverage_row=None))]
    fn new(
        matrix: &PySymmetricMatrix,
        extreme_row_scores: Option<&PyExtendedVector>,
        unit_leverage_row: Option<usize>,
    ) -> Self {
        let extreme_row_scores = extreme_row_scores.map_or(Vec::new(), |terms| terms.0.clone());
        Self(Meat { matrix: matrix.0.clone(), extreme_row_scores, unit_leverage_row })
    }

    #[getter]
    fn matrix(&self) -> PySymmetricMatrix {
        PySymmetricMatrix(self.0.matrix.clone())
    }

    #[getter]
    fn extreme_row_scores(&self) -> PyResult<PyExtendedVector> {
        PyExtendedVector::from_slice(&self.0.extreme_row_scores)
    }

    #[getter]
    fn unit_leverage_row(&self) -> Option<usize> {
        self.0.unit_leverage_row
    }

    fn merge(&self, other: &Self) -> PyResult<Self> {
        catch_out_of_memory(|| {
            let mut total = self.0.clone();
            total.merge(&other.0);
            Ok(Self(total))
        })
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["matrix", "extreme_row_scores", "unit_leverage_row"])
    }
}

#[pyclass(name = "HacState", frozen, module = "betahat._core")]
pub struct PyHacState {
    pub state: HacState,
    #[pyo3(get)]
    pub lag: usize,
}

fn copy_hac_state(gram: &PackedSymmetric<DoubleDouble>, head: &[DoubleDouble], tail: &[DoubleDouble]) -> HacState {
    HacState { gram: gram.clone(), head: memory::copy_slice(head), tail: memory::copy_slice(tail) }
}

impl PyHacState {
    fn copy_state(&self) -> HacState {
        copy_hac_state(&self.state.gram, &self.state.head, &self.state.tail)
    }
}

#[pymethods]
impl PyHacState {
    #[new]
    fn new(gram: &PySymmetricMatrix, head: &PyExtendedVector, tail: &PyExtendedVector, lag: usize) -> PyResult<Self> {
        catch_out_of_memory(|| Ok(Self { state: copy_hac_state(&gram.0, &head.0, &tail.0), lag }))
    }

    #[getter]
    fn gram(&self) -> PyResult<PySymmetricMatrix> {
        catch_out_of_memory(|| Ok(PySymmetricMatrix(Arc::new(self.state.gram.clone()))))
    }

    #[getter]
    fn head(&self) -> PyResult<PyExtendedVector> {
        PyExtendedVector::from_slice(&self.state.head)
    }

    #[getter]
    fn tail(&self) -> PyResult<PyExtendedVector> {
        PyExtendedVector::from_slice(&self.state.tail)
    }

    fn merge(&self, following: &Self) -> PyResult<Self> {
        catch_out_of_memory(|| {
            let mut state = self.copy_state();
            state.merge(following.copy_state(), self.lag);
            Ok(Self { state, lag: self.lag })
        })
    }

    fn compute_meat(&self) -> PyResult<PyMeat> {
        catch_out_of_memory(|| Ok(PyMeat(Meat::from_matrix(self.copy_state().into_meat(self.lag)))))
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["gram", "head", "tail", "lag"])
    }
}

#[pyclass(name = "BracketCounts", frozen, get_all, module = "betahat._core")]
pub struct PyBracketCounts {
    count: usize,
    minimum: f64,
    maximum: f64,
    ranks: Py<PyArray2<i64>>,
    inside: Py<PyArray1<f64>>,
}

impl PyBracketCounts {
    pub fn from_counts(py: Python<'_>, counts: BracketCounts) -> PyResult<Self> {
        let BracketCounts { count, minimum, maximum, ranks, inside } = counts;
        let entries = ranks.as_flattened().iter().map(|&rank| rank as i64).collect();
        let ranks = into_matrix(py, entries, [ranks.len(), 4])?.unbind();
        Ok(Self { count, minimum, maximum, ranks, inside: inside.into_pyarray(py).unbind() })
    }
}

#[pyclass(name = "SquaredDifferences", frozen, module = "betahat._core")]
pub struct PySquaredDifferences(SquaredDifferences);

#[pymethods]
impl PySquaredDifferences {
    #[new]
    fn new(first: f64, last: f64, total: f64) -> Self {
        Self(SquaredDifferences { first, last, total })
    }

    #[staticmethod]
    fn from_values(values: InputArray) -> Self {
        Self(SquaredDifferences::from_values(as_slice(&values)))
    }

    #[getter]
    fn first(&self) -> f64 {
        self.0.first
    }

    #[getter]
    fn last(&self) -> f64 {
        self.0.last
    }

    #[getter]
    fn total(&self) -> f64 {
        self.0.total
    }

    fn merge(&self, following: &Self) -> Self {
        Self(self.0.merge(following.0))
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["first", "last", "total"])
    }
}
