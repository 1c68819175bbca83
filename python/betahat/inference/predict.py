"""Predictions and their intervals."""

from collections.abc import Mapping
from functools import reduce
from numbers import Real
from typing import Any, Literal

import numpy as np

from betahat import _core
from betahat._core import RowStatistic
from betahat.arrays import Array, Floats
from betahat.design.logical_plan import LogicalPlan
from betahat.design.specification import resolve_weights
from betahat.errors import BetahatError, warn
from betahat.estimation.estimate import Estimate
from betahat.estimation.least_squares import warn_undefined_values
from betahat.estimation.sample import EstimationSample
from betahat.execution.dataset import Dataset
from betahat.execution.learning import extend_dataset
from betahat.expression.compiler import Compiler
from betahat.formula.syntax import collect_column_names
from betahat.inference.covariance.result import Covariance
from betahat.inference.distributions import compute_t_critical_value
from betahat.inference.fit_statistics import safe_divide
from betahat.sources.dispatch import open_source
from betahat.sources.in_memory import from_matrix

Interval = Literal["confidence", "prediction"]
Unseen = Literal["error", "nan"]

_NULL_VECTOR_TOLERANCE = 0.01
"""The entries of the null vector differ by about 1 or more between levels that are not connected."""


def open_new_rows(estimate: Estimate, newdata: Any, unseen: Unseen) -> EstimationSample:
    design = estimate.design
    terms = design.terms
    pairs = zip(terms.variables, design.variables, strict=True)
    nodes = [node for node, variable in pairs if variable.kind != "unused"]
    nodes += [*terms.offsets, *(node for effect in terms.effects for node in effect)]
    fitted_columns = set(design.columns)
    columns = tuple(name for name in collect_column_names(nodes) if name in fitted_columns)
    if isinstance(newdata, Mapping) or (type(newdata).__name__ == "Series" and hasattr(newdata, "index")):
        newdata = _broadcast_scalars(newdata, columns, design.columns)
    is_matrix = isinstance(newdata, list) or (isinstance(newdata, np.ndarray) and not newdata.dtype.names)
    if is_matrix and not design.is_from_matrix:
        raise BetahatError(f"newdata must be a frame or a dict with the columns {', '.join(columns)}.")
    source = from_matrix(newdata, columns) if is_matrix else open_source(newdata, columns)
    for name in columns:
        source.require_column(name)
    levels = estimate.fixed_effects.levels if estimate.fixed_effects else ()
    plan = LogicalPlan(design, (), levels, unseen)
    return EstimationSample(Dataset(source, columns, design.transform_state), plan, estimate, None)


def _broadcast_scalars(newdata: Any, columns: tuple[str, ...], fitted_columns: tuple[str, ...]) -> dict[str, Any]:
    """Single values are repeated, as in R's `data.frame(x = 1:3, g = "a")`. A pandas series is one row."""
    values = {
        name: value[()] if isinstance(value, np.ndarray) and not value.ndim else value
        for name, value in newdata.items()
    }
    scalars = {name for name, value in values.items() if isinstance(value, str) or not hasattr(value, "__len__")}
    row_count = next((len(values[name]) for name in (*columns, *values) if name in values and name not in scalars), 1)
    return {
        name: [value] * row_count if name in scalars and (name in fitted_columns or not columns) else value
        for name, value in values.items()
    }


def predict_new_rows(sample: EstimationSample) -> Floats:
    """NaN, with a warning, where the data that was fitted does not determine the prediction."""
    estimate = sample.estimate
    plan = sample.plan
    model = estimate.build_model()
    is_rank_deficient = estimate.rank < len(estimate.design.slots)
    has_several_effects = len(plan.effects) > 1
    if is_rank_deficient or has_several_effects:
        sample.dataset.source.require_multiple_passes("Checking which rows this fit can estimate")
    batch_statistics = []

    def scan_batch(core_plan: _core.Plan, compiler: Compiler) -> tuple[Floats, _core.ScanStatistics]:
        values, statistics = core_plan.evaluate(RowStatistic.FITTED, model)
        # Only this process runs it, since `collect` refuses distributed data. The counts add in any order.
        batch_statistics.append(statistics)
        return values, statistics

    predictions = sample.collect("predict", scan_batch)
    warn_undefined_values(sample.dataset, plan, reduce(_core.ScanStatistics.merge, batch_statistics), "predict NaN")
    if is_rank_deficient:
        is_inestimable = sample.evaluate("predict", RowStatistic.IS_ESTIMABLE) == 0
        reason = "the fit is rank-deficient, and they break a relation that held among its columns"
        _mask_inestimable(predictions, is_inestimable, reason)
    if has_several_effects:
        assert estimate.fixed_effects is not None
        null_vector = estimate.fixed_effects.structure.null_vector

        def find_disconnected(compiler: Compiler) -> list[Array]:
            pairs = zip(null_vector, plan.get_effect_codes(compiler), strict=True)
            return [np.abs(sum(entries[codes] for entries, codes in pairs)) > _NULL_VECTOR_TOLERANCE]

        is_inestimable = np.concatenate(sample.dataset.run_pass(find_disconnected, list.__add__, is_ordered=True))
        reason = "their absorbed effects are not connected in the data that was fitted"
        _mask_inestimable(predictions, is_inestimable, reason)
    return predictions


def _mask_inestimable(predictions: Floats, is_inestimable: Array, reason: str) -> None:
    is_inestimable &= ~np.isnan(predictions)
    if is_inestimable.any():
        predictions[is_inestimable] = np.nan
        warn(
            f"{is_inestimable.sum():,} rows, from row {is_inestimable.argmax()} on, cannot be estimated and are NaN:"
            f" {reason}."
        )


def _evaluate_weights(sample: EstimationSample, weights: Any) -> Floats | float:
    """The weight of each row: the user's `weights`, or else the fit's own expression."""
    design = sample.estimate.design
    source = sample.dataset.source
    if isinstance(weights, Real):
        values: Any = float(weights)
    elif weights is None and design.weights is None:
        return 1.0
    elif weights is None and sample.statistics is not None:
        return sample.evaluate("predict", RowStatistic.WEIGHT)
    else:
        node, source = (design.weights, source) if weights is None else resolve_weights(source, weights)
        assert node is not None
        fitted_columns = [name for name in collect_column_names([node]) if name in design.columns]
        if weights is None and not all(name in source for name in fitted_columns):
            raise BetahatError(
                f"A prediction interval of a weighted fit needs each new row's weight, and newdata lacks the fit's"
                f" weights, {design.weights_label}. Add those columns, or pass weights= as a number, a column's name or"
                " an array."
            )
        dataset = extend_dataset(sample.dataset, source, [node])
        dataset.get_schema_compiler().compile_numeric_node(node)

        def evaluate_batch(compiler: Compiler) -> list[Floats]:
            return [compiler.evaluate_node(compiler.compile_numeric_node(node))]

        values = np.concatenate(dataset.run_pass(evaluate_batch, list.__add__, is_ordered=True))
    if np.any(values < 0):
        raise BetahatError(
            f"The weight in row {np.argmax(values < 0)} (counting from 0) is negative. Weights must be zero or more."
        )
    return values


def _compute_variances(sample: EstimationSample, covariance: Covariance) -> Floats:
    """Of the fitted values. NaN, with a warning, where one is negative or rounding error."""
    variances = sample.evaluate("predict", RowStatistic.PREDICTION_VARIANCE, covariance.core_covariance.matrix)
    variance_tolerance = covariance.core_covariance.variance_tolerance
    if variance_tolerance is not None and not covariance.exceeds_variance_tolerance:
        floors = sample.evaluate("predict", RowStatistic.PREDICTION_VARIANCE) * variance_tolerance
        is_undefined = variances < floors
        if is_undefined.any():
            cause = covariance.explain_undefined(bool((variances < -floors).any()))
            variances[is_undefined] = np.nan
            warn(
                f"The intervals of {is_undefined.sum():,} rows, from row {is_undefined.argmax()} on, are NaN:"
                f" their variance {cause}."
            )
    np.maximum(variances, 0, out=variances)
    variances *= covariance.core_covariance.scale
    return variances


def compute_interval_columns(
    sample: EstimationSample,
    covariance: Covariance,
    predictions: Floats,
    interval: Interval,
    level: float,
    weights: Any = None,
) -> dict[str, Floats]:
    critical_value = compute_t_critical_value(level, covariance.core_covariance.df)
    if sample.estimate.fixed_effects is not None and not covariance.is_iid:
        raise BetahatError(
            "Intervals with absorbed effects are exact for iid errors only."
            ' Use with_vcov("iid"), or write the effects as factors.'
        )
    variances = _compute_variances(sample, covariance)
    if interval == "prediction":
        variances += safe_divide(sample.estimate.variance, _evaluate_weights(sample, weights))
    half_widths = np.sqrt(variances, out=variances)
    half_widths *= critical_value
    lower = predictions - half_widths
    return {"fit": predictions, "lwr": lower, "upr": np.add(predictions, half_widths, out=half_widths)}
