//! Covariances, coefficient tables and Wald tests. The core's items of the same names describe them.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::aggregates::PyMeat;
use super::arrays::{InputArray, OutputMatrix, copy_array, into_matrix};
use super::enums::PyVcovType;
use super::errors::{catch_out_of_memory, require_size};
use super::matrices::{PyExtendedVector, PySymmetricMatrix};
use super::pickling::reduce_to_fields;
use super::solving::PyLeastSquaresFit;
use crate::memory;
use crate::regression::coefficient_table::CoefficientTable;
use crate::regression::covariance::{Covariance, SampleCounts};
use crate::regression::wald::{self, Restrictions, WaldTest};

#[pyclass(name = "SampleCounts", frozen, module = "betahat._core")]
pub struct PySampleCounts(SampleCounts);

#[pymethods]
impl PySampleCounts {
    #[new]
    #[pyo3(signature = (*, row_count, df_resid, parameter_count, group_count, has_absorbed_effects))]
    fn new(
        row_count: usize,
        df_resid: usize,
        parameter_count: usize,
        group_count: Option<usize>,
        has_absorbed_effects: bool,
    ) -> Self {
        Self(SampleCounts { row_count, df_resid, parameter_count, group_count, has_absorbed_effects })
    }

    #[getter]
    fn row_count(&self) -> usize {
        self.0.row_count
    }

    #[getter]
    fn parameter_count(&self) -> usize {
        self.0.parameter_count
    }

    #[getter]
    fn group_count(&self) -> Option<usize> {
        self.0.group_count
    }

    fn compute_small_sample_factor(&self, vcov_type: PyVcovType) -> f64 {
        self.0.compute_small_sample_factor(vcov_type.into())
    }
}

#[pyclass(name = "CoefficientTable", frozen, get_all, module = "betahat._core")]
pub struct PyCoefficientTable {
    estimates: Py<PyArray1<f64>>,
    standard_errors: Py<PyArray1<f64>>,
    t_values: Py<PyArray1<f64>>,
}

#[pyclass(name = "Restrictions", frozen, module = "betahat._core")]
pub struct PyRestrictions(Restrictions);

#[pymethods]
impl PyRestrictions {
    /// `rows` has a column for each slot.
    #[staticmethod]
    fn from_uncentered(rows: PyReadonlyArray2<f64>, targets: InputArray, shift: InputArray) -> PyResult<Self> {
        require_size("rows", rows.len(), targets.len() * shift.len())?;
        catch_out_of_memory(|| {
            Ok(Self(Restrictions::from_uncentered(&copy_array(&rows), &copy_array(&targets), &copy_array(&shift))))
        })
    }

    #[staticmethod]
    fn from_sequence(py: Python<'_>, gram: &PySymmetricMatrix, order: Vec<usize>) -> PyResult<Self> {
        catch_out_of_memory(|| Ok(Self(py.detach(|| Restrictions::from_sequence(&gram.0, &order))?)))
    }

    fn __len__(&self) -> usize {
        self.0.targets.len()
    }

    #[getter]
    fn targets(&self) -> PyResult<PyExtendedVector> {
        PyExtendedVector::from_slice(&self.0.targets)
    }

    fn get_column(&self, slot: usize) -> PyExtendedVector {
        PyExtendedVector(self.0.iter_rows().map(|row| row[slot]).collect())
    }

    fn take(&self, rows: Vec<usize>) -> PyResult<Self> {
        catch_out_of_memory(|| Ok(Self(self.0.take(&rows))))
    }

    fn with_targets(&self, targets: &PyExtendedVector) -> PyResult<Self> {
        require_size("targets", targets.0.len(), self.0.targets.len())?;
        let rows = catch_out_of_memory(|| Ok(memory::copy_slice(&self.0.rows)))?;
        Ok(Self(Restrictions { rows, targets: targets.0.clone(), ..self.0 }))
    }

    fn move_columns(&self, sources: Vec<usize>, destinations: Vec<usize>, slot_count: usize) -> PyResult<Self> {
        catch_out_of_memory(|| Ok(Self(self.0.move_columns(&sources, &destinations, slot_count))))
    }
}

#[pyclass(name = "WaldTest", frozen, get_all, module = "betahat._core")]
pub struct PyWaldTest {
    differences: Vec<f64>,
    standard_errors: Vec<f64>,
    chi_squared: Vec<f64>,
    f_statistic: f64,
}

#[pyclass(name = "Covariance", frozen, module = "betahat._core")]
pub struct PyCovariance(Covariance);

#[pymethods]
impl PyCovariance {
    #[new]
    #[pyo3(signature = (fit, matrix, scale, df, variance_tolerance=None, has_clipped_eigenvalues=false))]
    fn new(
        fit: &PyLeastSquaresFit,
        matrix: Option<&PySymmetricMatrix>,
        scale: f64,
        df: usize,
        variance_tolerance: Option<f64>,
        has_clipped_eigenvalues: bool,
    ) -> PyResult<Self> {
        matrix.map_or(Ok(()), |matrix| require_size("matrix", matrix.0.size, fit.0.moments.gram.size))?;
        let matrix = matrix.map(|matrix| matrix.0.clone());
        Ok(Self(Covariance { fit: fit.0.clone(), matrix, scale, df, variance_tolerance, has_clipped_eigenvalues }))
    }

    #[staticmethod]
    fn from_iid(fit: &PyLeastSquaresFit, df_resid: usize) -> Self {
        Self(Covariance::from_iid(fit.0.clone(), df_resid))
    }

    /// Raises `PrecisionError` if `meat_fit` must be computed again in extended precision.
    #[staticmethod]
    fn from_meat(
        py: Python<'_>,
        fit: &PyLeastSquaresFit,
        meat: Option<&PyMeat>,
        small_sample_factor: f64,
        counts: &PySampleCounts,
        meat_fit: &PyLeastSquaresFit,
    ) -> PyResult<Self> {
        let meat = meat.map(|meat| &meat.0);
        let compute = || Covariance::from_meat(fit.0.clone(), meat, small_sample_factor, &counts.0, &meat_fit.0);
        catch_out_of_memory(|| Ok(Self(py.detach(compute)?)))
    }

    #[getter]
    fn fit(&self) -> PyLeastSquaresFit {
        PyLeastSquaresFit(self.0.fit.clone())
    }

    #[getter]
    fn matrix(&self) -> Option<PySymmetricMatrix> {
        self.0.matrix.clone().map(PySymmetricMatrix)
    }

    #[getter]
    fn scale(&self) -> f64 {
        self.0.scale
    }

    #[getter]
    fn df(&self) -> usize {
        self.0.df
    }

    #[getter]
    fn variance_tolerance(&self) -> Option<f64> {
        self.0.variance_tolerance
    }

    #[getter]
    fn has_clipped_eigenvalues(&self) -> bool {
        self.0.has_clipped_eigenvalues
    }

    fn compute_coefficient_table(
        &self,
        py: Python<'_>,
        slots: Vec<usize>,
        inestimable_slots: Vec<usize>,
    ) -> PyResult<PyCoefficientTable> {
        catch_out_of_memory(|| {
            let mut columns = [(); 3].map(|()| vec![0.0; slots.len()]);
            let [estimates, standard_errors, t_values] = &mut columns;
            let mut table = CoefficientTable { estimates, standard_errors, t_values };
            table.fill(&self.0, &slots, |slot| inestimable_slots.contains(&slot));
            let [estimates, standard_errors, t_values] = columns.map(|column| column.into_pyarray(py).unbind());
            Ok(PyCoefficientTable { estimates, standard_errors, t_values })
        })
    }

    fn compute_uncentered<'py>(&self, py: Python<'py>, slots: Vec<usize>) -> PyResult<OutputMatrix<'py>> {
        catch_out_of_memory(|| into_matrix(py, self.0.compute_uncentered(&slots), [slots.len(), slots.len()]))
    }

    fn find_negative_variances(&self, slots: Vec<usize>) -> PyResult<Vec<bool>> {
        catch_out_of_memory(|| Ok(self.0.find_negative_variances(&slots)))
    }

    fn exceeds_variance_tolerance(&self, py: Python<'_>, slots: Vec<usize>) -> PyResult<bool> {
        catch_out_of_memory(|| Ok(py.detach(|| self.0.get_unscaled().exceeds_variance_tolerance(&slots))?))
    }

    fn compute_overall_f(&self, py: Python<'_>, slots: Vec<usize>) -> PyResult<f64> {
        catch_out_of_memory(|| Ok(py.detach(|| wald::compute_overall_f(&self.0, &slots))?))
    }

    fn compute_wald_test(&self, py: Python<'_>, restrictions: &PyRestrictions) -> PyResult<PyWaldTest> {
        require_size("a restriction", restrictions.0.slot_count, self.0.fit.moments.gram.size)?;
        let test = catch_out_of_memory(|| Ok(py.detach(|| wald::compute_wald_test(&self.0, &restrictions.0))?))?;
        let f_statistic = test.compute_f_statistic();
        let WaldTest { differences, standard_errors, chi_squared } = test;
        Ok(PyWaldTest { differences, standard_errors, chi_squared, f_statistic })
    }

    fn is_rounding_error(&self, py: Python<'_>, restrictions: &PyRestrictions) -> PyResult<bool> {
        catch_out_of_memory(|| Ok(py.detach(|| wald::is_rounding_error(&self.0, &restrictions.0))?))
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(
            slf.as_any(),
            &["fit", "matrix", "scale", "df", "variance_tolerance", "has_clipped_eigenvalues"],
        )
    }
}
