//! What a pass subtracts from each column.

use numpy::ToPyArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::{InputArray, OutputArray, copy_array};
use super::errors::catch_out_of_memory;
use super::fixed_effects::PyEffectTable;
use super::matrices::PyExtendedVector;
use super::pickling::reduce_to_fields;
use crate::scan::centering::Centering;

#[pyclass(name = "Centering", frozen, module = "betahat._core")]
pub struct PyCentering(pub Centering);

#[pymethods]
impl PyCentering {
    #[new]
    #[pyo3(signature = (shift, effects=vec![], coefficients=None))]
    fn new(shift: InputArray, effects: Vec<PyEffectTable>, coefficients: Option<&PyExtendedVector>) -> PyResult<Self> {
        Ok(Self(Centering {
            shift: catch_out_of_memory(|| Ok(copy_array(&shift)))?,
            effects: effects.into_iter().map(|effect| effect.table).collect(),
            coefficients: coefficients.map(|coefficients| coefficients.0.clone()),
        }))
    }

    #[getter]
    fn shift<'py>(&self, py: Python<'py>) -> OutputArray<'py> {
        self.0.shift.to_pyarray(py)
    }

    #[getter]
    fn effects(&self) -> Vec<PyEffectTable> {
        let slot_count = self.0.shift.len();
        self.0.effects.iter().map(|table| PyEffectTable { table: table.clone(), slot_count }).collect()
    }

    #[getter]
    fn coefficients(&self) -> Option<PyExtendedVector> {
        self.0.coefficients.clone().map(PyExtendedVector)
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["shift", "effects", "coefficients"])
    }
}
