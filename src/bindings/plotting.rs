//! The loops over rows that plots need.

use numpy::{IntoPyArray, PyArray4, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyList;

use super::arrays::{InputArray, OutputArray, as_slice};
use super::errors::catch_out_of_memory;
use crate::plotting::binning::{self, Grid};
use crate::plotting::lowess::Points;

/// A two-dimensional histogram for each group.
#[pyclass(name = "BinnedPoints", frozen, module = "betahat._core")]
pub struct PyBinnedPoints {
    /// `[x_min, x_max, y_min, y_max]` over the rows where both values are finite.
    #[pyo3(get)]
    extent: Py<PyList>,
    /// The shape is `(group_count, height, width, 3)`. The last axis has the row count and the sums of `x` and `y`.
    #[pyo3(get)]
    cells: Py<PyArray4<f64>>,
}

/// Bins the rows where `x` and `y` are finite and the code is not negative. Without `codes`, every code is zero.
#[pyfunction]
pub fn bin_points(
    py: Python<'_>,
    x: InputArray<'_, f64>,
    y: InputArray<'_, f64>,
    codes: Option<InputArray<'_, i32>>,
    group_count: usize,
    height: usize,
    width: usize,
) -> PyResult<PyBinnedPoints> {
    catch_out_of_memory(|| {
        let (x, y) = (as_slice(&x), as_slice(&y));
        let codes = codes.as_ref().map(as_slice);
        let extent = py.detach(|| binning::compute_extent(x, y))?;
        let grid = Grid { extent, width, height, group_count };
        let cells = py.detach(|| grid.bin_points(x, y, codes))?;
        let cells = cells.into_flattened().into_pyarray(py).reshape([group_count, height, width, 3])?;
        Ok(PyBinnedPoints { extent: PyList::new(py, extent)?.unbind(), cells: cells.unbind() })
    })
}

/// The indices of the `count` largest magnitudes, largest first.
#[pyfunction]
pub fn find_largest(py: Python<'_>, values: InputArray<'_, f64>, count: usize) -> Vec<usize> {
    let values = as_slice(&values);
    py.detach(|| binning::find_largest(values, count))
}

/// The coordinates of the knots of the lowess curve. `x` is ascending, and each point represents `counts` rows.
#[pyfunction]
pub fn compute_lowess<'py>(
    py: Python<'py>,
    x: InputArray<'py, f64>,
    y: InputArray<'py, f64>,
    counts: InputArray<'py, f64>,
) -> PyResult<(OutputArray<'py, f64>, OutputArray<'py, f64>)> {
    catch_out_of_memory(|| {
        let points = Points { x: as_slice(&x), y: as_slice(&y), counts: as_slice(&counts) };
        let (knot_x, knot_y) = py.detach(|| points.compute_lowess())?;
        Ok((knot_x.into_pyarray(py), knot_y.into_pyarray(py)))
    })
}
