//! Pickling, so that plans and aggregates can be sent to other processes.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// The result of `__reduce__` for an object whose constructor takes its attributes `fields`, in that order.
pub fn reduce_to_fields<'py>(object: &Bound<'py, PyAny>, fields: &[&str]) -> PyResult<Bound<'py, PyTuple>> {
    let arguments = fields.iter().map(|&field| object.getattr(field)).collect::<PyResult<Vec<_>>>()?;
    (object.get_type(), PyTuple::new(object.py(), arguments)?).into_pyobject(object.py())
}
