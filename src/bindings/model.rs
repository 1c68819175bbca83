//! A solved model, as the passes over its rows take it.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::enums::PyRowStatistic;
use super::errors::catch_out_of_memory;
use super::fixed_effects::PyEffectTable;
use super::matrices::PySymmetricMatrix;
use super::pickling::reduce_to_fields;
use super::solving::PyLeastSquaresFit;
use crate::numeric::Precision;
use crate::regression::fitted_model::FittedModel;
use crate::regression::row_statistics::{InfluenceMeasure, ResidualStatistics, RowStatistic};
use crate::regression::solve::{LeastSquaresFit, Solution};
use crate::scan::centering::Centering;

/// Some extreme rows of a fit with absorbed effects: the cross-products of the slots and then the rows' indicators, and
/// the rows' weights.
#[pyclass(name = "ExtremeRows", frozen, get_all, module = "betahat._core")]
pub struct PyExtremeRows {
    gram: Py<PySymmetricMatrix>,
    weights: Vec<f64>,
}

#[pymethods]
impl PyExtremeRows {
    #[new]
    fn new(gram: Py<PySymmetricMatrix>, weights: Vec<f64>) -> Self {
        Self { gram, weights }
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        reduce_to_fields(slf.as_any(), &["gram", "weights"])
    }
}

#[pyclass(name = "FittedModel", frozen, module = "betahat._core")]
pub struct PyFittedModel {
    pub model: FittedModel,
    pub residual_statistics: ResidualStatistics,
    solution: Arc<Solution>,
    /// Of the constructor, for pickling.
    arguments: Py<PyTuple>,
}

#[pymethods]
impl PyFittedModel {
    /// A `covariance` replaces the inverse of the cross-products in the variances of predictions.
    #[new]
    #[pyo3(signature = (fit, df_resid, parameter_count, effects=vec![], extreme_rows=vec![], covariance=None))]
    fn new<'py>(
        fit: &Bound<'py, PyLeastSquaresFit>,
        df_resid: usize,
        parameter_count: usize,
        effects: Vec<Bound<'py, PyEffectTable>>,
        extreme_rows: Vec<Bound<'py, PyExtremeRows>>,
        covariance: Option<Bound<'py, PySymmetricMatrix>>,
    ) -> PyResult<Self> {
        let LeastSquaresFit { moments, solution } = &fit.get().0;
        let model = catch_out_of_memory(|| {
            let effects = effects.iter().map(|effect| effect.get().table.clone()).collect();
            let centering = Centering { effects, ..Centering::from_shift(moments.shift.clone()) };
            let inverse = covariance.as_ref().map_or(&solution.inverse, |matrix| &matrix.get().0).clone();
            let mut model = FittedModel::new(centering, &solution.coefficients, inverse, moments.gram.clone());
            for rows in extreme_rows.iter().map(Bound::get) {
                model.add_extreme_rows(&rows.gram.get().0.packed, &rows.weights);
            }
            Ok(model)
        })?;
        let arguments = (fit, df_resid, parameter_count, effects, extreme_rows, covariance).into_pyobject(fit.py())?;
        Ok(Self {
            model,
            residual_statistics: ResidualStatistics {
                rss: solution.rss,
                df_resid: df_resid as f64,
                parameter_count: parameter_count as f64,
            },
            solution: solution.clone(),
            arguments: arguments.unbind(),
        })
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        (slf.as_any().get_type(), &slf.get().arguments).into_pyobject(slf.py())
    }
}

impl PyFittedModel {
    pub fn get_precision(&self) -> Precision {
        self.solution.precision
    }
}

/// The core's `statistic` of `model`, and the precision to compute it in.
pub fn bind_statistic(
    statistic: PyRowStatistic,
    model: Option<&PyFittedModel>,
) -> PyResult<(RowStatistic<'_>, Precision)> {
    use PyRowStatistic as Name;
    let require_model = || model.ok_or_else(|| PyValueError::new_err("this statistic needs a model"));
    let get_model = || require_model().map(|fitted| &fitted.model);
    let bind_influence = |measure| {
        require_model().map(|fitted| RowStatistic::Influence(&fitted.model, fitted.residual_statistics, measure))
    };
    let bound = match statistic {
        Name::Value => return Ok((RowStatistic::Value, Precision::Double)),
        Name::Weight => return Ok((RowStatistic::Weight, Precision::Double)),
        Name::IsEstimable => {
            return Ok((
                RowStatistic::IsEstimable(get_model()?, &require_model()?.solution.aliases),
                Precision::Double,
            ));
        }
        Name::Fitted => RowStatistic::Fitted(get_model()?),
        Name::Residual => RowStatistic::Residual(get_model()?),
        Name::WeightedResidual => RowStatistic::WeightedResidual(get_model()?, f64::NAN),
        Name::SummaryResidual => RowStatistic::WeightedResidual(get_model()?, 0.0),
        Name::PredictionVariance => RowStatistic::PredictionVariance(get_model()?),
        Name::Leverage => RowStatistic::Leverage(get_model()?),
        Name::StandardizedResidual => bind_influence(InfluenceMeasure::StandardizedResidual)?,
        Name::StudentizedResidual => bind_influence(InfluenceMeasure::StudentizedResidual)?,
        Name::CooksDistance => bind_influence(InfluenceMeasure::CooksDistance)?,
        Name::Dffits => bind_influence(InfluenceMeasure::Dffits)?,
        Name::ExtremeRowWeight => RowStatistic::ExtremeRowWeight(get_model()?, require_model()?.residual_statistics),
    };
    Ok((bound, require_model()?.get_precision()))
}
