//! The solver and the fitting policy. The core's types of the same names describe their fields.

use std::sync::Arc;

use numpy::{IntoPyArray, ToPyArray};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::aggregates::PyMoments;
use super::arrays::{InputArray, OutputArray, copy_array};
use super::centering::PyCentering;
use super::enums::PyPrecision;
use super::errors::{catch_out_of_memory, require_size};
use super::matrices::{PyExtendedVector, PySymmetricMatrix};
use super::pickling::reduce_to_fields;
use crate::memory;
use crate::regression::estimability::{compute_minimum_norm, find_inestimable};
use crate::regression::estimator::{FitPolicy, PassRequest, Step};
use crate::regression::solve::{self, Alias, LeastSquaresFit, Solution, SolverOptions};

#[pyclass(name = "SolverOptions", frozen, get_all, module = "betahat._core")]
pub struct PySolverOptions {
    order: Vec<usize>,
    tolerances: Vec<f64>,
    max_rank: usize,
    is_exact_indicator: Vec<bool>,
    norms: Option<Vec<f64>>,
}

impl PySolverOptions {
    pub fn as_options(&self) -> SolverOptions<'_> {
        SolverOptions {
            order: &self.order,
            tolerances: &self.tolerances,
            is_exact_indicator: &self.is_exact_indicator,
            norms: self.norms.as_deref(),
            max_rank: self.max_rank,
        }
    }
}

#[pymethods]
impl PySolverOptions {
    #[new]
    #[pyo3(signature = (order, tolerances, max_rank, is_exact_indicator=None, norms=None))]
    fn new(
        order: Vec<usize>,
        tolerances: Vec<f64>,
        max_rank: usize,
        is_exact_indicator: Option<Vec<bool>>,
        norms: Option<Vec<f64>>,
    ) -> Self {
        let is_exact_indicator = is_exact_indicator.unwrap_or_else(|| vec![false; tolerances.len()]);
        Self { order, tolerances, max_rank, is_exact_indicator, norms }
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["order", "tolerances", "max_rank", "is_exact_indicator", "norms"])
    }
}

fn copy_alias(alias: &Alias) -> Alias {
    Alias { combination: memory::copy_slice(&alias.combination), ..*alias }
}

#[pyclass(name = "Alias", frozen, module = "betahat._core")]
pub struct PyAlias(Alias);

#[pymethods]
impl PyAlias {
    #[new]
    fn new(slot: usize, combination: &PyExtendedVector, tolerance: f64) -> PyResult<Self> {
        Ok(Self(Alias { slot, combination: PyExtendedVector::from_slice(&combination.0)?.0, tolerance }))
    }

    #[getter]
    fn slot(&self) -> usize {
        self.0.slot
    }

    #[getter]
    fn combination(&self) -> PyResult<PyExtendedVector> {
        PyExtendedVector::from_slice(&self.0.combination)
    }

    #[getter]
    fn tolerance(&self) -> f64 {
        self.0.tolerance
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["slot", "combination", "tolerance"])
    }
}

#[pyclass(name = "Solution", frozen, module = "betahat._core")]
pub struct PySolution(Arc<Solution>);

#[pymethods]
impl PySolution {
    #[new]
    #[allow(clippy::too_many_arguments)]
    fn new(
        coefficients: &PyExtendedVector,
        inverse: &PySymmetricMatrix,
        sequential_sum_squares: InputArray,
        relative_pivots: InputArray,
        aliases: Vec<Bound<PyAlias>>,
        rss: f64,
        is_perfect: bool,
        rounding_sum_squares: f64,
        relative_error: f64,
        precision: PyPrecision,
    ) -> PyResult<Self> {
        let solution = catch_out_of_memory(|| {
            Ok(Solution {
                coefficients: coefficients.0.clone(),
                inverse: inverse.0.clone(),
                sequential_sum_squares: copy_array(&sequential_sum_squares),
                relative_pivots: copy_array(&relative_pivots),
                aliases: aliases.iter().map(|alias| copy_alias(&alias.get().0)).collect(),
                rss,
                is_perfect,
                rounding_sum_squares,
                relative_error,
                precision: precision.into(),
            })
        })?;
        let slot_count = solution.inverse.size;
        require_size("coefficients", solution.coefficients.len(), slot_count)?;
        require_size("sequential_sum_squares", solution.sequential_sum_squares.len(), slot_count)?;
        require_size("relative_pivots", solution.relative_pivots.len(), slot_count)?;
        solution.aliases.iter().try_for_each(|alias| require_size("an alias", alias.combination.len(), slot_count))?;
        Ok(Self(Arc::new(solution)))
    }

    #[getter]
    fn coefficients(&self) -> PyResult<PyExtendedVector> {
        PyExtendedVector::from_slice(&self.0.coefficients)
    }

    #[getter]
    fn inverse(&self) -> PySymmetricMatrix {
        PySymmetricMatrix(self.0.inverse.clone())
    }

    #[getter]
    fn sequential_sum_squares<'py>(&self, py: Python<'py>) -> OutputArray<'py> {
        self.0.sequential_sum_squares.to_pyarray(py)
    }

    #[getter]
    fn relative_pivots<'py>(&self, py: Python<'py>) -> OutputArray<'py> {
        self.0.relative_pivots.to_pyarray(py)
    }

    #[getter]
    fn aliases(&self) -> PyResult<Vec<PyAlias>> {
        catch_out_of_memory(|| Ok(self.0.aliases.iter().map(|alias| PyAlias(copy_alias(alias))).collect()))
    }

    #[getter]
    fn rss(&self) -> f64 {
        self.0.rss
    }

    #[getter]
    fn is_perfect(&self) -> bool {
        self.0.is_perfect
    }

    #[getter]
    fn rounding_sum_squares(&self) -> f64 {
        self.0.rounding_sum_squares
    }

    #[getter]
    fn relative_error(&self) -> f64 {
        self.0.relative_error
    }

    #[getter]
    fn precision(&self) -> PyPrecision {
        self.0.precision.into()
    }

    #[getter]
    fn aliased_slots(&self) -> Vec<usize> {
        self.0.aliases.iter().map(|alias| alias.slot).collect()
    }

    #[getter]
    fn explained_sum_squares(&self) -> f64 {
        self.0.compute_explained_sum_squares()
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        let arrays = ["coefficients", "inverse", "sequential_sum_squares", "relative_pivots", "aliases"];
        let scalars = ["rss", "is_perfect", "rounding_sum_squares", "relative_error", "precision"];
        reduce_to_fields(slf.as_any(), &[arrays, scalars].concat())
    }
}

#[pyclass(name = "LeastSquaresFit", frozen, module = "betahat._core")]
pub struct PyLeastSquaresFit(pub LeastSquaresFit);

#[pymethods]
impl PyLeastSquaresFit {
    #[new]
    fn new(moments: &PyMoments, solution: &PySolution) -> PyResult<Self> {
        require_size("solution", solution.0.inverse.size, moments.0.gram.size)?;
        Ok(Self(LeastSquaresFit { moments: moments.0.clone(), solution: solution.0.clone() }))
    }

    #[getter]
    fn moments(&self) -> PyMoments {
        PyMoments(self.0.moments.clone())
    }

    #[getter]
    fn solution(&self) -> PySolution {
        PySolution(self.0.solution.clone())
    }

    fn find_inestimable(&self, options: &PySolverOptions, is_checked: Vec<bool>) -> Vec<bool> {
        find_inestimable(&self.0, &options.as_options(), &is_checked)
    }

    fn compute_minimum_norm<'py>(&self, py: Python<'py>) -> PyResult<OutputArray<'py>> {
        catch_out_of_memory(|| Ok(py.detach(|| compute_minimum_norm(&self.0))?.into_pyarray(py)))
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["moments", "solution"])
    }
}

#[pyclass(name = "PassRequest", frozen, module = "betahat._core")]
pub struct PyPassRequest(PassRequest);

#[pymethods]
impl PyPassRequest {
    #[getter]
    fn precision(&self) -> PyPrecision {
        self.0.precision.into()
    }

    #[getter]
    fn centering(&self) -> Option<PyCentering> {
        self.0.centering.clone().map(PyCentering)
    }
}

#[derive(IntoPyObject)]
enum PyStep {
    Done(PyLeastSquaresFit),
    Pass(PyPassRequest),
}

#[pyclass(name = "FitPolicy", frozen, module = "betahat._core")]
pub struct PyFitPolicy(pub FitPolicy);

#[pymethods]
impl PyFitPolicy {
    #[new]
    #[pyo3(signature = (*, initial_precision, is_repeatable, has_weights, unprojected_sum_squares=None))]
    fn new(
        initial_precision: Option<PyPrecision>,
        is_repeatable: bool,
        has_weights: bool,
        unprojected_sum_squares: Option<Vec<f64>>,
    ) -> Self {
        let initial_precision = initial_precision.map(Into::into);
        Self(FitPolicy { initial_precision, is_repeatable, has_weights, unprojected_sum_squares })
    }

    fn plan_first_pass(
        &self,
        slot_count: usize,
        row_count: Option<usize>,
        shift: Option<InputArray>,
    ) -> PyResult<PyPassRequest> {
        catch_out_of_memory(|| {
            Ok(PyPassRequest(self.0.plan_first_pass(slot_count, row_count, shift.as_ref().map(copy_array))))
        })
    }

    fn choose_next_step(
        &self,
        py: Python<'_>,
        request: &PyPassRequest,
        moments: &PyMoments,
        options: &PySolverOptions,
    ) -> PyResult<PyStep> {
        let choose = || self.0.choose_next_step(&request.0, moments.0.clone(), &options.as_options());
        Ok(match catch_out_of_memory(|| Ok(py.detach(choose)?))? {
            Step::Done(fit) => PyStep::Done(PyLeastSquaresFit(fit)),
            Step::Pass(request) => PyStep::Pass(PyPassRequest(request)),
        })
    }
}

/// Solves `moments`, which were computed in `precision`, for the slots `order` in place of `options.order`.
#[pyfunction]
pub fn solve_in_order(
    py: Python<'_>,
    moments: &PyMoments,
    options: &PySolverOptions,
    order: Vec<usize>,
    precision: PyPrecision,
) -> PyResult<PySolution> {
    let compute = || solve::solve_in_order(&moments.0, &options.as_options(), &order, precision.into());
    catch_out_of_memory(|| Ok(PySolution(Arc::new(py.detach(compute)?))))
}
