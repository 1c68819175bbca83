//! The solver for absorbed effects, with its right-hand sides and its results.

use std::sync::{Arc, Mutex};

use numpy::{IntoPyArray, PyReadonlyArray2, PyUntypedArrayMethods, ToPyArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::{InputArray, OutputArray, OutputMatrix, as_slice, borrow_matrix, copy_array, into_matrix};
use super::errors::catch_out_of_memory;
use super::pickling::reduce_to_fields;
use crate::aggregate::effect_sums::EffectSums;
use crate::aggregate::group_sums::GroupSums;
use crate::fixed_effects::level_weights::Cells;
use crate::fixed_effects::solver::FixedEffectSolver;
use crate::memory;
use crate::numeric::level_table::get_table_width;
use crate::regression::projection::{Projection, project_fixed_effects};
use crate::scan::centering::EffectTable;

/// From an array with a row for each level and a column for each slot.
fn pad_table(values: &PyReadonlyArray2<f64>) -> PyResult<GroupSums<f64>> {
    let mut sums = GroupSums::new(values.shape()[0], values.shape()[1])?;
    for (padded_row, row) in sums.table.chunks_exact_mut(sums.width).zip(values.as_array().rows()) {
        padded_row.iter_mut().zip(row).for_each(|(entry, &value)| *entry = value);
    }
    Ok(sums)
}

/// One absorbed effect's value for each level and slot.
#[pyclass(name = "EffectTable", frozen, from_py_object, module = "betahat._core")]
#[derive(Clone)]
pub struct PyEffectTable {
    pub table: EffectTable,
    pub slot_count: usize,
}

#[pymethods]
impl PyEffectTable {
    #[new]
    fn new(effect_index: usize, values: PyReadonlyArray2<f64>) -> PyResult<Self> {
        let padded = catch_out_of_memory(|| pad_table(&values))?;
        Ok(Self { table: EffectTable { effect_index, values: Arc::new(padded.table) }, slot_count: values.shape()[1] })
    }

    #[getter]
    fn effect_index(&self) -> usize {
        self.table.effect_index
    }

    #[getter]
    fn values<'py>(slf: &Bound<'py, Self>) -> OutputMatrix<'py> {
        let Self { table, slot_count } = slf.get();
        let width = get_table_width(*slot_count);
        // SAFETY: the object is frozen and holds the values, which nothing changes.
        unsafe { borrow_matrix(slf.as_any(), &table.values, [table.values.len() / width, *slot_count], [width, 1]) }
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["effect_index", "values"])
    }
}

/// The sums can be as large as the data, so `merge` and `FixedEffectSolver.project` consume them and reuse their memory.
#[pyclass(name = "EffectSums", frozen, module = "betahat._core")]
pub struct PyEffectSums(Mutex<Option<EffectSums>>);

impl PyEffectSums {
    pub fn from_sums(sums: EffectSums) -> Self {
        Self(Mutex::new(Some(sums)))
    }

    fn access<T>(&self, body: impl FnOnce(&mut Option<EffectSums>) -> Option<T>) -> PyResult<T> {
        let mut sums = self.0.lock().expect("no access panics");
        catch_out_of_memory(|| body(&mut sums).ok_or_else(|| PyValueError::new_err("the sums have been consumed")))
    }
}

#[pymethods]
impl PyEffectSums {
    #[new]
    fn new(tables: Vec<PyReadonlyArray2<f64>>, sum_squares: InputArray) -> PyResult<Self> {
        catch_out_of_memory(|| {
            let tables = tables.iter().map(pad_table).collect::<PyResult<_>>()?;
            Ok(Self::from_sums(EffectSums { tables, sum_squares: copy_array(&sum_squares) }))
        })
    }

    #[getter]
    fn tables<'py>(&self, py: Python<'py>) -> PyResult<Vec<OutputMatrix<'py>>> {
        let unpadded = self.access(|sums| {
            let EffectSums { tables, sum_squares } = sums.as_ref()?;
            let slot_count = sum_squares.len();
            let unpad = |sums: &GroupSums<f64>| {
                let rows = sums.table.chunks_exact(sums.width);
                let shape = [rows.len(), slot_count];
                let mut entries = memory::with_capacity(rows.len() * slot_count);
                rows.for_each(|row| entries.extend_from_slice(&row[..slot_count]));
                (entries, shape)
            };
            Some(tables.iter().map(unpad).collect::<Vec<_>>())
        })?;
        unpadded.into_iter().map(|(entries, shape)| into_matrix(py, entries, shape)).collect()
    }

    #[getter]
    fn sum_squares<'py>(&self, py: Python<'py>) -> PyResult<OutputArray<'py>> {
        Ok(self.access(|sums| Some(sums.as_ref()?.sum_squares.clone()))?.to_pyarray(py))
    }

    fn merge(&self, other: &Self) -> PyResult<Self> {
        let mut total = self.access(Option::take)?;
        total.merge(other.access(Option::take)?);
        Ok(Self::from_sums(total))
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["tables", "sum_squares"])
    }
}

#[pyclass(name = "Projection", frozen, get_all, module = "betahat._core")]
pub struct PyProjection {
    tables: Vec<PyEffectTable>,
    sum_squares: Vec<f64>,
    norms: Vec<f64>,
    tss: f64,
}

#[pyclass(name = "FixedEffectSolver", frozen, module = "betahat._core")]
pub struct PyFixedEffectSolver(FixedEffectSolver);

#[pymethods]
impl PyFixedEffectSolver {
    /// Each cell is a combination of levels, with its weight and its number of rows. `None` stands for ones.
    #[new]
    fn new(
        py: Python<'_>,
        codes: Vec<InputArray<i32>>,
        level_counts: Vec<usize>,
        weights: Option<InputArray>,
        row_counts: Option<InputArray>,
    ) -> PyResult<Self> {
        let cells = Cells {
            codes: codes.iter().map(as_slice).collect(),
            weights: weights.as_ref().map(as_slice),
            row_counts: row_counts.as_ref().map(as_slice),
        };
        catch_out_of_memory(|| Ok(Self(py.detach(|| FixedEffectSolver::new(&cells, &level_counts))?)))
    }

    #[getter]
    fn row_count(&self) -> usize {
        self.0.row_count
    }

    #[getter]
    fn singleton_count(&self) -> usize {
        self.0.singleton_count
    }

    fn get_level_weights<'py>(&self, py: Python<'py>) -> PyResult<Vec<OutputArray<'py>>> {
        catch_out_of_memory(|| {
            Ok(self.0.level_weights.iter().map(|weights| memory::copy_slice(weights).into_pyarray(py)).collect())
        })
    }

    fn compute_rank(&self, py: Python<'_>, effects: Vec<usize>) -> PyResult<usize> {
        catch_out_of_memory(|| Ok(py.detach(|| self.0.compute_rank(&effects))))
    }

    fn project(&self, py: Python<'_>, sums: &PyEffectSums, shift: InputArray) -> PyResult<PyProjection> {
        let sums = sums.access(Option::take)?;
        let shift = as_slice(&shift);
        let Projection { tables, sum_squares, norms, tss } =
            catch_out_of_memory(|| Ok(py.detach(|| project_fixed_effects(&self.0, sums, shift))?))?;
        let tables = tables.into_iter().map(|table| PyEffectTable { table, slot_count: shift.len() }).collect();
        Ok(PyProjection { tables, sum_squares, norms, tss })
    }

    /// The connected component of each level of the effect `first`, and of each level of `second`.
    fn find_components<'py>(
        &self,
        py: Python<'py>,
        first: usize,
        second: usize,
    ) -> PyResult<(OutputArray<'py, u32>, OutputArray<'py, u32>)> {
        let (first, second) = catch_out_of_memory(|| Ok(py.detach(|| self.0.find_components(first, second))))?;
        Ok((first.into_pyarray(py), second.into_pyarray(py)))
    }

    fn compute_null_vector<'py>(&self, py: Python<'py>) -> PyResult<Vec<OutputArray<'py>>> {
        let null_vector = catch_out_of_memory(|| Ok(py.detach(|| self.0.compute_null_vector())?))?;
        Ok(null_vector.into_iter().map(|entries| entries.into_pyarray(py)).collect())
    }

    fn compute_leverage<'py>(&self, py: Python<'py>, codes: Vec<InputArray<i32>>) -> PyResult<OutputArray<'py>> {
        let codes: Vec<&[i32]> = codes.iter().map(as_slice).collect();
        catch_out_of_memory(|| Ok(py.detach(|| self.0.compute_leverage(&codes))?.into_pyarray(py)))
    }
}
