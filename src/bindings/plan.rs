//! A program bound to a batch, and the passes over its rows. The core's functions of the same names describe them.

use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;

use super::aggregates::{PyBracketCounts, PyHacState, PyMeat, PyMoments, PyScanStatistics};
use super::arrays::{InputArray, OutputArray, OutputMatrix, as_slice, into_matrix};
use super::centering::PyCentering;
use super::checksum::PyBatchChecksum;
use super::column::{PyColumn, PyPartition};
use super::enums::{PyPrecision, PyRowStatistic, PyVcovType, with_precision};
use super::errors::catch_out_of_memory;
use super::fixed_effects::PyEffectSums;
use super::group_sums::PyGroupSums;
use super::grouped::{PyGroupedCovariance, PyGroupedEstimates};
use super::model::{PyFittedModel, bind_statistic};
use super::program::PyProgram;
use super::solving::{PyFitPolicy, PySolverOptions};
use crate::aggregate::{effect_sums, level_presence, moments, signature};
use crate::error::Result;
use crate::expression::evaluation::BoundProgram;
use crate::regression::grouped::{GroupedCovariance, GroupedEstimator};
use crate::regression::{meat, quantiles, row_statistics};
use crate::scan::driver;
use crate::scan::plan::Plan;
use crate::scan::statistics::ScanStatistics;

type PassResult<T> = PyResult<(T, PyScanStatistics)>;

/// Runs `pass` with the interpreter released, and then converts its result.
fn run_detached<A: Send, T>(
    py: Python<'_>,
    pass: impl FnOnce() -> Result<(A, ScanStatistics)> + Send,
    convert: impl FnOnce(A) -> PyResult<T>,
) -> PassResult<T> {
    catch_out_of_memory(|| {
        let (result, statistics) = py.detach(pass)?;
        Ok((convert(result)?, PyScanStatistics(statistics)))
    })
}

fn zip_codes<'a>(codes: &'a [InputArray<i32>], counts: Vec<usize>) -> Vec<(&'a [i32], usize)> {
    codes.iter().map(as_slice).zip(counts).collect()
}

#[pyclass(name = "Plan", frozen, module = "betahat._core")]
pub struct PyPlan(Plan);

#[pymethods]
impl PyPlan {
    #[new]
    fn new(
        program: &PyProgram,
        inputs: Vec<Bound<PyColumn>>,
        row_count: usize,
        checksums: Vec<Bound<PyBatchChecksum>>,
    ) -> Self {
        let inputs = inputs.iter().map(|column| column.get().0.clone()).collect();
        Self(Plan {
            program: BoundProgram::new(program.program.clone(), inputs, row_count),
            layout: program.layout.clone(),
            checksums: checksums.iter().map(|checksum| checksum.get().0.clone()).collect(),
        })
    }

    /// Each result has a byte for each code: 1 if it occurs in a complete row, and otherwise 0.
    fn find_present_codes(
        &self,
        py: Python<'_>,
        codes: Vec<InputArray<i32>>,
        level_counts: Vec<usize>,
    ) -> PyResult<Vec<Vec<u8>>> {
        let factors = zip_codes(&codes, level_counts);
        let presence =
            catch_out_of_memory(|| Ok(py.detach(|| level_presence::find_present_codes(&self.0, &factors))?))?;
        Ok(presence.into_iter().map(|flags| flags.into_iter().map(u8::from).collect()).collect())
    }

    fn estimate_shift<'py>(&self, py: Python<'py>) -> PyResult<Option<OutputArray<'py>>> {
        catch_out_of_memory(|| Ok(py.detach(|| moments::estimate_shift(&self.0))?.map(|shift| shift.into_pyarray(py))))
    }

    fn count_rows(&self, py: Python<'_>) -> PyResult<PyScanStatistics> {
        catch_out_of_memory(|| Ok(PyScanStatistics(py.detach(|| driver::count_rows(&self.0))?)))
    }

    fn compute_signature(&self, py: Python<'_>) -> PassResult<u64> {
        run_detached(py, || signature::compute_signature(&self.0), Ok)
    }

    fn compute_moments(
        &self,
        py: Python<'_>,
        centering: Option<&PyCentering>,
        precision: PyPrecision,
    ) -> PassResult<PyMoments> {
        let centering = centering.map(|centering| &centering.0);
        let pass = || with_precision!(precision.into(), T => moments::compute_moments::<T>(&self.0, centering));
        run_detached(py, pass, |moments| Ok(PyMoments(moments.into())))
    }

    fn sum_by_effect(
        &self,
        py: Python<'_>,
        centering: &PyCentering,
        level_counts: Vec<usize>,
        precision: PyPrecision,
    ) -> PassResult<PyEffectSums> {
        let pass = || with_precision!(precision.into(), T => effect_sums::sum_by_effect::<T>(&self.0, &centering.0, &level_counts));
        run_detached(py, pass, |sums| Ok(PyEffectSums::from_sums(sums)))
    }

    #[pyo3(signature = (statistic, model=None))]
    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        statistic: PyRowStatistic,
        model: Option<&PyFittedModel>,
    ) -> PassResult<OutputArray<'py>> {
        let (statistic, precision) = bind_statistic(statistic, model)?;
        let pass = || with_precision!(precision, T => row_statistics::evaluate_rows::<T>(&self.0, &statistic));
        run_detached(py, pass, |values| Ok(values.into_pyarray(py)))
    }

    fn compute_dfbetas<'py>(
        &self,
        py: Python<'py>,
        model: &PyFittedModel,
        slots: Vec<usize>,
    ) -> PassResult<OutputMatrix<'py>> {
        let pass = || {
            with_precision!(model.get_precision(), T => {
                row_statistics::compute_dfbetas::<T>(&self.0, &model.model, model.residual_statistics, &slots)
            })
        };
        run_detached(py, pass, |values| into_matrix(py, values, [self.0.row_count(), slots.len()]))
    }

    fn build_matrix<'py>(&self, py: Python<'py>, slots: Vec<usize>) -> PassResult<OutputMatrix<'py>> {
        let pass = || row_statistics::build_matrix(&self.0, &slots);
        run_detached(py, pass, |values| into_matrix(py, values, [self.0.row_count(), slots.len()]))
    }

    fn sample_values<'py>(
        &self,
        py: Python<'py>,
        statistic: PyRowStatistic,
        model: Option<&PyFittedModel>,
        fraction: f64,
    ) -> PyResult<OutputArray<'py>> {
        let (statistic, precision) = bind_statistic(statistic, model)?;
        let pass = || with_precision!(precision, T => quantiles::sample_values::<T>(&self.0, &statistic, fraction));
        catch_out_of_memory(|| Ok(py.detach(pass)?.into_pyarray(py)))
    }

    fn count_in_brackets(
        &self,
        py: Python<'_>,
        statistic: PyRowStatistic,
        model: Option<&PyFittedModel>,
        brackets: Vec<(f64, f64)>,
        sample_stride: usize,
    ) -> PassResult<PyBracketCounts> {
        let (statistic, precision) = bind_statistic(statistic, model)?;
        let pass = || with_precision!(precision, T => quantiles::count_in_brackets::<T>(&self.0, &statistic, &brackets, sample_stride));
        run_detached(py, pass, |counts| PyBracketCounts::from_counts(py, counts))
    }

    fn compute_row_meat(&self, py: Python<'_>, model: &PyFittedModel, vcov_type: PyVcovType) -> PassResult<PyMeat> {
        let pass = || with_precision!(model.get_precision(), T => meat::compute_row_meat::<T>(&self.0, &model.model, vcov_type.into()));
        run_detached(py, pass, |meat| Ok(PyMeat(meat)))
    }

    fn sum_scores_by_group(
        &self,
        py: Python<'_>,
        model: &PyFittedModel,
        codes: Vec<InputArray<i32>>,
        group_counts: Vec<usize>,
    ) -> PassResult<Vec<PyGroupSums>> {
        let groupings = zip_codes(&codes, group_counts);
        with_precision!(model.get_precision(), T => {
            let pass = || meat::sum_scores_by_group::<T>(&self.0, &model.model, &groupings);
            let convert = |sums| PyGroupSums::from_sums(sums, self.0.slot_count());
            run_detached(py, pass, |tables| Ok(tables.into_iter().map(convert).collect()))
        })
    }

    /// Each row is a group.
    fn collect_scores(&self, py: Python<'_>, model: &PyFittedModel) -> PassResult<PyGroupSums> {
        with_precision!(model.get_precision(), T => {
            let pass = || meat::collect_scores::<T>(&self.0, &model.model);
            run_detached(py, pass, |scores| Ok(PyGroupSums::from_rows(scores, self.0.slot_count())))
        })
    }

    fn compute_hac_state(&self, py: Python<'_>, model: &PyFittedModel, lag: usize) -> PassResult<PyHacState> {
        let pass =
            || with_precision!(model.get_precision(), T => meat::compute_hac_state::<T>(&self.0, &model.model, lag));
        run_detached(py, pass, |state| Ok(PyHacState { state, lag }))
    }

    #[allow(clippy::too_many_arguments)]
    fn fit_groups(
        &self,
        py: Python<'_>,
        partition: &PyPartition,
        groups: InputArray<i32>,
        policy: &PyFitPolicy,
        options: &PySolverOptions,
        covariance: &PyGroupedCovariance,
        reported_slots: Vec<usize>,
        is_checked: Vec<bool>,
    ) -> PassResult<PyGroupedEstimates> {
        let clusters = covariance.clusters.as_ref().map(|clusters| clusters.bind(py).readonly());
        let estimator = GroupedEstimator {
            plan: &self.0,
            policy: &policy.0,
            options: options.as_options(),
            covariance: GroupedCovariance {
                vcov_type: covariance.vcov_type,
                lag: covariance.lag,
                clusters: clusters.as_ref().map_or(&[], as_slice),
                cluster_count: covariance.cluster_count,
            },
            reported_slots: &reported_slots,
            is_checked: &is_checked,
        };
        let groups = as_slice(&groups);
        let convert = |results| PyGroupedEstimates::from_estimates(py, results, reported_slots.len());
        run_detached(py, || estimator.fit_groups(&partition.0, groups), convert)
    }
}
