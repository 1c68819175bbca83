//! Vectors and symmetric matrices of double-double numbers.

use std::sync::Arc;

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::{InputArray, OutputArray, OutputMatrix, into_matrix};
use super::errors::{catch_out_of_memory, require_size};
use super::pickling::reduce_to_fields;
use crate::memory;
use crate::numeric::{DoubleDouble, PackedSymmetric, axpy};
use crate::regression::solve::compute_log_pivots;

/// The sum of each of `multiples` times its term.
fn combine_terms(multiples: &[f64], terms: &[&[DoubleDouble]]) -> PyResult<Vec<DoubleDouble>> {
    require_size("multiples", multiples.len(), terms.len())?;
    let mut sum = memory::allocate_zeroed(terms.first().map_or(0, |term| term.len()));
    for (&multiple, term) in multiples.iter().zip(terms) {
        require_size("a term", term.len(), sum.len())?;
        axpy(&mut sum, multiple.into(), term);
    }
    Ok(sum)
}

/// Each entry is the exact sum of its `high` and `low` parts.
#[pyclass(name = "ExtendedVector", frozen, module = "betahat._core")]
pub struct PyExtendedVector(pub Vec<DoubleDouble>);

impl PyExtendedVector {
    pub fn from_slice(entries: &[DoubleDouble]) -> PyResult<Self> {
        catch_out_of_memory(|| Ok(Self(memory::copy_slice(entries))))
    }
}

#[pymethods]
impl PyExtendedVector {
    #[new]
    #[pyo3(signature = (high, low=None))]
    fn new(high: InputArray, low: Option<InputArray>) -> PyResult<Self> {
        catch_out_of_memory(|| {
            let mut entries: Vec<DoubleDouble> = memory::collect(high.as_array().iter().map(|&hi| hi.into()));
            if let Some(low) = low {
                require_size("low", low.as_array().len(), entries.len())?;
                entries.iter_mut().zip(low.as_array()).for_each(|(entry, &lo)| entry.lo = lo);
            }
            Ok(Self(entries))
        })
    }

    /// The linear combination of `vectors`.
    #[staticmethod]
    fn combine(multiples: Vec<f64>, vectors: Vec<Bound<Self>>) -> PyResult<Self> {
        let terms: Vec<_> = vectors.iter().map(|vector| &vector.get().0[..]).collect();
        catch_out_of_memory(|| Ok(Self(combine_terms(&multiples, &terms)?)))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    #[getter]
    fn high<'py>(&self, py: Python<'py>) -> PyResult<OutputArray<'py>> {
        catch_out_of_memory(|| Ok(memory::collect(self.0.iter().map(|entry| entry.hi)).into_pyarray(py)))
    }

    #[getter]
    fn low<'py>(&self, py: Python<'py>) -> PyResult<OutputArray<'py>> {
        catch_out_of_memory(|| Ok(memory::collect(self.0.iter().map(|entry| entry.lo)).into_pyarray(py)))
    }

    fn take(&self, indices: Vec<usize>) -> Self {
        Self(indices.iter().map(|&index| self.0[index]).collect())
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["high", "low"])
    }
}

/// It shares its entries with the values that it is part of.
#[pyclass(name = "SymmetricMatrix", frozen, module = "betahat._core")]
pub struct PySymmetricMatrix(pub Arc<PackedSymmetric<DoubleDouble>>);

impl PySymmetricMatrix {
    fn from_packed(packed: Vec<DoubleDouble>) -> Self {
        Self(Arc::new(PackedSymmetric::from_packed(packed)))
    }
}

#[pymethods]
impl PySymmetricMatrix {
    /// `lower_triangle` has the rows of the lower triangle, end to end.
    #[new]
    fn new(lower_triangle: &PyExtendedVector) -> PyResult<Self> {
        let size = (2 * lower_triangle.0.len()).isqrt();
        require_size("lower_triangle", lower_triangle.0.len(), size * (size + 1) / 2)?;
        catch_out_of_memory(|| Ok(Self::from_packed(memory::copy_slice(&lower_triangle.0))))
    }

    /// The linear combination of `matrices`.
    #[staticmethod]
    fn combine(multiples: Vec<f64>, matrices: Vec<Bound<Self>>) -> PyResult<Self> {
        let terms: Vec<_> = matrices.iter().map(|matrix| &matrix.get().0.packed[..]).collect();
        catch_out_of_memory(|| Ok(Self::from_packed(combine_terms(&multiples, &terms)?)))
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size
    }

    #[getter]
    fn lower_triangle(&self) -> PyResult<PyExtendedVector> {
        PyExtendedVector::from_slice(&self.0.packed)
    }

    fn get_row(&self, index: usize) -> PyExtendedVector {
        PyExtendedVector((0..self.0.size).map(|column| self.0[(index, column)]).collect())
    }

    /// The matrix whose rows and columns are this one's `indices`.
    fn take(&self, indices: Vec<usize>) -> PyResult<Self> {
        if indices.iter().copied().eq(0..self.0.size) {
            return Ok(Self(self.0.clone()));
        }
        catch_out_of_memory(|| {
            let mut packed = memory::with_capacity(indices.len() * (indices.len() + 1) / 2);
            for (position, &row) in indices.iter().enumerate() {
                packed.extend(indices[..=position].iter().map(|&column| self.0[(row, column)]));
            }
            Ok(Self::from_packed(packed))
        })
    }

    /// The square matrix, rounded to double precision.
    fn to_array<'py>(&self, py: Python<'py>) -> PyResult<OutputMatrix<'py>> {
        let size = self.0.size;
        catch_out_of_memory(|| {
            let mut entries = memory::with_capacity(size * size);
            (0..size).for_each(|row| entries.extend((0..size).map(|column| self.0[(row, column)].hi)));
            into_matrix(py, entries, [size, size])
        })
    }

    /// The logarithms of the Cholesky pivots of the rows and columns `indices`.
    fn compute_log_pivots<'py>(&self, py: Python<'py>, indices: Vec<usize>) -> PyResult<OutputArray<'py>> {
        catch_out_of_memory(|| Ok(compute_log_pivots(&self.0, &indices)?.into_pyarray(py)))
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["lower_triangle"])
    }
}
