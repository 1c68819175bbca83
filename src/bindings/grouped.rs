//! The options and the results of grouped fits.

use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;

use super::arrays::into_matrix;
use super::enums::PyVcovType;
use crate::memory;
use crate::regression::covariance::VcovType;
use crate::regression::grouped::{GroupStatistics, GroupedEstimates};

/// The core's `GroupedCovariance` describes the fields.
#[pyclass(name = "GroupedCovariance", frozen, module = "betahat._core")]
pub struct PyGroupedCovariance {
    pub vcov_type: VcovType,
    pub lag: usize,
    pub clusters: Option<Py<PyArray1<i32>>>,
    pub cluster_count: usize,
}

#[pymethods]
impl PyGroupedCovariance {
    #[new]
    #[pyo3(signature = (vcov_type, lag=0, clusters=None, cluster_count=0))]
    fn new(vcov_type: PyVcovType, lag: usize, clusters: Option<Py<PyArray1<i32>>>, cluster_count: usize) -> Self {
        Self { vcov_type: vcov_type.into(), lag, clusters, cluster_count }
    }
}

/// Each array has a row for each group. The core's `GroupStatistics` describes those of one dimension.
#[pyclass(name = "GroupedEstimates", frozen, get_all, module = "betahat._core")]
pub struct PyGroupedEstimates {
    estimates: Py<PyArray2<f64>>,
    standard_errors: Py<PyArray2<f64>>,
    t_values: Py<PyArray2<f64>>,
    nobs: Py<PyArray1<f64>>,
    rank: Py<PyArray1<f64>>,
    rss: Py<PyArray1<f64>>,
    ess: Py<PyArray1<f64>>,
    log_weights: Py<PyArray1<f64>>,
    weight_sum: Py<PyArray1<f64>>,
    f_statistic: Py<PyArray1<f64>>,
    df_test: Py<PyArray1<f64>>,
}

impl PyGroupedEstimates {
    pub fn from_estimates(py: Python<'_>, results: GroupedEstimates, coefficient_count: usize) -> PyResult<Self> {
        let GroupedEstimates { statistics, estimates, standard_errors, t_values } = results;
        let shape = [statistics.len(), coefficient_count];
        let collect_field = |get_field: fn(&GroupStatistics) -> f64| {
            memory::collect(statistics.iter().map(get_field)).into_pyarray(py).unbind()
        };
        Ok(Self {
            estimates: into_matrix(py, estimates, shape)?.unbind(),
            standard_errors: into_matrix(py, standard_errors, shape)?.unbind(),
            t_values: into_matrix(py, t_values, shape)?.unbind(),
            nobs: collect_field(|group| group.nobs),
            rank: collect_field(|group| group.rank),
            rss: collect_field(|group| group.rss),
            ess: collect_field(|group| group.ess),
            log_weights: collect_field(|group| group.log_weights),
            weight_sum: collect_field(|group| group.weight_sum),
            f_statistic: collect_field(|group| group.f_statistic),
            df_test: collect_field(|group| group.df_test),
        })
    }
}
