//! Conversions between numpy arrays and the core's slices.

use numpy::ndarray::{ArrayView2, Dimension, ShapeBuilder};
use numpy::{Element, IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::memory;

pub type InputArray<'py, T = f64> = PyReadonlyArray1<'py, T>;
pub type OutputArray<'py, T = f64> = Bound<'py, PyArray1<T>>;
pub type OutputMatrix<'py, T = f64> = Bound<'py, PyArray2<T>>;

pub fn as_slice<'a, T: Element>(array: &'a InputArray<T>) -> &'a [T] {
    array.as_slice().expect("the package passes contiguous arrays")
}

/// The entries of an array of any strides, in row-major order.
pub fn copy_array<D: Dimension>(array: &PyReadonlyArray<f64, D>) -> Vec<f64> {
    memory::collect(array.as_array().iter().copied())
}

/// `entries` are in row-major order.
pub fn into_matrix<T: Element>(py: Python<'_>, entries: Vec<T>, shape: [usize; 2]) -> PyResult<OutputMatrix<'_, T>> {
    entries.into_pyarray(py).reshape(shape)
}

/// A read-only view of `entries`, with `strides` counted in entries.
///
/// # Safety
/// `entries` must neither move nor change for as long as `owner` lives.
pub unsafe fn borrow_matrix<'py>(
    owner: &Bound<'py, PyAny>,
    entries: &[f64],
    shape: [usize; 2],
    strides: [usize; 2],
) -> OutputMatrix<'py> {
    if shape.contains(&0) {
        return PyArray2::zeros(owner.py(), shape, false);
    }
    let view = ArrayView2::from_shape(shape.strides(strides), entries).expect("the shape lies within the entries");
    // SAFETY: the array holds `owner`, so the caller's guarantee covers its lifetime, and Python cannot write to it.
    let array = unsafe { PyArray2::borrow_from_array(&view, owner.clone()) };
    array.readwrite().make_nonwriteable();
    array
}
