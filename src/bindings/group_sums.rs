//! Tables that have a row of sums for each group.

use std::ops::Range;

use numpy::{IntoPyArray, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::aggregates::PyMeat;
use super::arrays::{InputArray, OutputArray, OutputMatrix, as_slice, borrow_matrix, copy_array};
use super::enums::with_precision;
use super::errors::{catch_out_of_memory, require_size};
use super::matrices::PySymmetricMatrix;
use super::pickling::reduce_to_fields;
use crate::aggregate::group_sums::{self, GroupSums, aggregate_by_group, compute_cross_products};
use crate::aggregate::panel_hac;
use crate::error::Error;
use crate::memory;
use crate::numeric::{DoubleDouble, Precision, Real};
use crate::regression::covariance::Meat;

/// A row for each group and a column for each slot, in either precision.
#[pyclass(name = "GroupSums", frozen, module = "betahat._core")]
pub struct PyGroupSums {
    storage: Vec<f64>,
    /// The part of `storage` that is the table, counted in numbers of `precision`.
    range: Range<usize>,
    /// The numbers in a row, padding included.
    width: usize,
    slot_count: usize,
    precision: Precision,
}

impl PyGroupSums {
    pub fn from_sums<T: Real>(sums: GroupSums<T>, slot_count: usize) -> Self {
        let (storage, range) = sums.table.into_parts();
        Self { storage: bytemuck::cast_vec(storage), range, width: sums.width, slot_count, precision: T::PRECISION }
    }

    /// `rows` is in row-major order, with no padding.
    pub fn from_rows<T: Real>(rows: Vec<T>, slot_count: usize) -> Self {
        let range = 0..rows.len();
        Self { storage: bytemuck::cast_vec(rows), range, width: slot_count, slot_count, precision: T::PRECISION }
    }

    fn get_table<T: Real>(&self) -> &[T] {
        assert!(T::PRECISION == self.precision);
        &bytemuck::cast_slice(&self.storage)[self.range.clone()]
    }

    /// The high parts for an `offset` of 0, and the low parts for 1.
    fn borrow_part<'py>(slf: &Bound<'py, Self>, offset: usize) -> OutputMatrix<'py> {
        let sums = slf.get();
        let step = if sums.precision == Precision::Extended { 2 } else { 1 };
        let entries = sums.storage.get(sums.range.start * step + offset..).unwrap_or(&[]);
        // SAFETY: the object is frozen, so its storage neither moves nor changes.
        unsafe { borrow_matrix(slf.as_any(), entries, [sums.__len__(), sums.slot_count], [sums.width * step, step]) }
    }
}

#[pymethods]
impl PyGroupSums {
    /// With `low` parts, the sums are in extended precision.
    #[new]
    #[pyo3(signature = (high, low=None))]
    fn new(high: PyReadonlyArray2<f64>, low: Option<PyReadonlyArray2<f64>>) -> PyResult<Self> {
        let slot_count = high.shape()[1];
        catch_out_of_memory(|| {
            let Some(low) = low else { return Ok(Self::from_rows(copy_array(&high), slot_count)) };
            require_size("low", low.len(), high.len())?;
            let (high, low) = (high.as_array(), low.as_array());
            let entries = high.iter().zip(low).map(|(&hi, &lo)| DoubleDouble { hi, lo });
            Ok(Self::from_rows(memory::collect(entries), slot_count))
        })
    }

    /// Adds each row of the `parts`, taken one after another, to its entry of `groups`.
    #[staticmethod]
    fn merge(parts: Vec<Bound<Self>>, groups: InputArray<i32>, group_count: usize) -> PyResult<Self> {
        let parts: Vec<&Self> = parts.iter().map(Bound::get).collect();
        let Self { precision, slot_count, .. } = *parts[0];
        require_size("groups", groups.len(), parts.iter().map(|part| part.__len__()).sum())?;
        catch_out_of_memory(|| {
            with_precision!(precision, T => {
                let rows = parts.iter().flat_map(|part| part.get_table::<T>().chunks_exact(part.width));
                Ok(Self::from_rows(aggregate_by_group(rows, as_slice(&groups), group_count, slot_count), slot_count))
            })
        })
    }

    fn __len__(&self) -> usize {
        self.range.len() / self.width
    }

    #[getter]
    fn high<'py>(slf: &Bound<'py, Self>) -> OutputMatrix<'py> {
        Self::borrow_part(slf, 0)
    }

    #[getter]
    fn low<'py>(slf: &Bound<'py, Self>) -> Option<OutputMatrix<'py>> {
        (slf.get().precision == Precision::Extended).then(|| Self::borrow_part(slf, 1))
    }

    fn compute_cross_products(&self, py: Python<'_>) -> PyResult<PySymmetricMatrix> {
        let compute = || with_precision!(self.precision, T => compute_cross_products(self.get_table::<T>(), self.width, self.slot_count));
        catch_out_of_memory(|| Ok(PySymmetricMatrix(py.detach(compute).into())))
    }

    /// For the scores of `Plan.collect_scores`. `positions` has each row's position in time, with units more than `lag`
    /// apart, or -1 for a row that is not used.
    fn compute_panel_hac_meat(&self, py: Python<'_>, positions: InputArray<i64>, lag: usize) -> PyResult<PyMeat> {
        require_size("a row", self.width, self.slot_count)?;
        let positions = as_slice(&positions);
        let compute = || {
            let sorted_rows = panel_hac::sort_by_position(positions);
            if let Some(row) = panel_hac::find_duplicate(&sorted_rows) {
                return Err(Error::DuplicatePeriod { row });
            }
            with_precision!(self.precision, T => panel_hac::compute_meat(self.get_table::<T>(), self.width, &sorted_rows, lag))
        };
        catch_out_of_memory(|| Ok(PyMeat(Meat::from_matrix(py.detach(compute)?))))
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["high", "low"])
    }
}

/// The cluster that each level lies in (-1 for a level with no used row), or `None` if some level spans two.
#[pyfunction]
pub fn map_levels_to_clusters<'py>(
    py: Python<'py>,
    levels: InputArray<i32>,
    level_count: usize,
    clusters: InputArray<i32>,
    weights: Option<InputArray>,
) -> PyResult<Option<OutputArray<'py, i32>>> {
    catch_out_of_memory(|| {
        let weights = weights.as_ref().map(as_slice);
        let mapping = group_sums::map_levels_to_clusters(as_slice(&levels), level_count, as_slice(&clusters), weights);
        Ok(mapping.map(|mapping| mapping.into_pyarray(py)))
    })
}
