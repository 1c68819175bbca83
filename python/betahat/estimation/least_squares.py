"""Runs the passes that the core's `FitPolicy` requests, until it has a solution."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from betahat import _core, settings
from betahat.arrays import Floats
from betahat.design.complete_rows import make_no_complete_rows_error
from betahat.design.design import Design
from betahat.design.logical_plan import LogicalPlan
from betahat.design.specification import ModelSpecification
from betahat.errors import warn
from betahat.estimation.estimate import Estimate
from betahat.estimation.fixed_effects import FixedEffects, build_fixed_effect_index, project_fixed_effects
from betahat.estimation.normal_equations import build_solver_options, find_rounded_columns
from betahat.execution.dataset import Dataset
from betahat.expression.compiler import Compiler
from betahat.expression.plan import translate_core_error

_INITIAL_PRECISIONS = {"auto": None, "double": _core.Precision.DOUBLE, "extended": _core.Precision.EXTENDED}


class MomentsPass(NamedTuple):
    moments: _core.Moments
    rounded_columns: set[str]
    """Those that carry the rounding of float32."""
    statistics: _core.ScanStatistics


def compute_moments(
    dataset: Dataset, plan: LogicalPlan, centering: _core.Centering | None, precision: _core.Precision
) -> MomentsPass:
    """Without a `centering`, each batch estimates a shift from its first rows."""

    def scan_batch(core_plan: _core.Plan, compiler: Compiler) -> tuple[Any, _core.ScanStatistics]:
        moments, statistics = core_plan.compute_moments(centering, precision)
        return (moments, find_rounded_columns(plan.design, compiler)), statistics

    (moments, rounded_columns), statistics = dataset.scan(
        plan.get_plan, scan_batch, lambda a, b: (a[0].merge(b[0]), a[1] | b[1])
    )
    return MomentsPass(moments, rounded_columns, statistics)


def compute_extended_moments(
    dataset: Dataset, plan: LogicalPlan, fixed_effects: FixedEffects | None, shift: Floats
) -> tuple[_core.Moments, list[float] | None]:
    """The moments of other columns, over the rows and effects of an earlier fit; and `SolverOptions.norms`."""
    norms = None
    tables: Sequence[_core.EffectTable] = ()
    if fixed_effects is not None:
        assert fixed_effects.solver is not None
        projection = project_fixed_effects(dataset, plan, fixed_effects.solver, shift)
        norms = projection.norms
        tables = replace(fixed_effects, tables=projection.tables).refine(dataset, plan, shift).tables
    return compute_moments(dataset, plan, _core.Centering(shift, tables), _core.Precision.EXTENDED).moments, norms


def build_fit_policy(
    design: Design, is_repeatable: bool = True, projection: _core.Projection | None = None
) -> _core.FitPolicy:
    return _core.FitPolicy(
        initial_precision=_INITIAL_PRECISIONS[settings.PRECISION],
        is_repeatable=is_repeatable,
        has_weights=design.weights is not None,
        unprojected_sum_squares=None if projection is None else projection.sum_squares,
    )


class LeastSquaresResult(NamedTuple):
    estimate: Estimate
    plan: LogicalPlan
    """For later passes over the same rows."""
    statistics: _core.ScanStatistics
    """Of a pass of `plan`."""


def _follow_policy(
    dataset: Dataset,
    plan: LogicalPlan,
    policy: _core.FitPolicy,
    request: _core.PassRequest,
    fixed_effects: FixedEffects | None,
    build_options: Callable[[MomentsPass, FixedEffects | None], _core.SolverOptions],
) -> LeastSquaresResult:
    step: _core.PassRequest | _core.LeastSquaresFit = request
    while isinstance(step, _core.PassRequest):
        centering = step.centering
        if fixed_effects is not None and centering is not None:
            if step.precision == _core.Precision.EXTENDED:
                fixed_effects = fixed_effects.refine(dataset, plan, centering.shift)
            centering = _core.Centering(centering.shift, fixed_effects.tables)
        result = compute_moments(dataset, plan, centering, step.precision)
        options = build_options(result, fixed_effects)
        try:
            step = policy.choose_next_step(step, result.moments, options)
        except _core.CoreError as error:
            raise translate_core_error(error, plan.design.get_slot_names()) from None
    statistics = result.statistics
    estimate = Estimate(plan.design, step, options, statistics.used_count, statistics.incomplete_count, fixed_effects)
    return LeastSquaresResult(estimate, plan, statistics)


def fit_least_squares(
    dataset: Dataset, specification: ModelSpecification, design: Design, tol: float
) -> LeastSquaresResult:
    plan = LogicalPlan(design, specification.required_ids)
    shift = None if design.has_intercept else np.zeros(design.slot_count)
    index = projection = fixed_effects = None
    if design.terms.effects:
        index = build_fixed_effect_index(dataset, plan)
        if index is None:
            raise make_no_complete_rows_error(dataset, specification)
        plan = index.plan
        shift = index.shift
        projection = project_fixed_effects(dataset, plan, index.solver, shift)
        fixed_effects = FixedEffects.from_projection(dataset.get_schema_compiler(), index, projection)

    def build_options(result: MomentsPass, effects: FixedEffects | None) -> _core.SolverOptions:
        row_count = result.statistics.used_count
        if not row_count:
            raise make_no_complete_rows_error(dataset, specification)
        if effects is None:
            return build_solver_options(design, result.rounded_columns, tol, row_count)
        max_rank = max(row_count - effects.rank, 0)
        return build_solver_options(design, result.rounded_columns, tol, max_rank, effects.norms)

    source = dataset.source
    policy = build_fit_policy(design, not source.is_single_pass, projection)
    request = policy.plan_first_pass(design.slot_count, None if source.batch is None else source.batch.row_count, shift)
    result = _follow_policy(dataset, plan, policy, request, fixed_effects, build_options)
    if index is None:
        return result
    # The passes after the first count singletons as incomplete.
    return result._replace(estimate=replace(result.estimate, incomplete_count=index.incomplete_count))


def refit_in_extended_precision(dataset: Dataset, plan: LogicalPlan, estimate: Estimate) -> Estimate:
    """With the same shift and degrees of freedom, so that a covariance of the result also serves `estimate`."""
    # The policy never asks for a further pass over data that it may not read again.
    policy = _core.FitPolicy(initial_precision=_core.Precision.EXTENDED, is_repeatable=False, has_weights=False)
    request = policy.plan_first_pass(estimate.design.slot_count, None, estimate.fit.moments.shift)
    fixed_effects = estimate.fixed_effects
    precise = _follow_policy(dataset, plan, policy, request, fixed_effects, lambda *_: estimate.options).estimate
    if fixed_effects is not None and precise.fixed_effects is not None:
        fixed_effects = replace(fixed_effects, tables=precise.fixed_effects.tables)
    return replace(estimate, fit=precise.fit, fixed_effects=fixed_effects)


def warn_undefined_values(
    dataset: Dataset, plan: LogicalPlan, statistics: _core.ScanStatistics, consequence: str = "are dropped"
) -> None:
    """For each transform that made NaN out of numbers, as the logarithm of a negative number does."""
    counts = statistics.undefined_counts
    if not counts:
        return
    names = plan.get_plan(dataset.get_schema_compiler()).program.variable_names
    for name, count in dict(zip(names, counts, strict=True)).items():
        if count:
            warn(f"{name} is NaN in {count:,} of the rows where its inputs are present. Those rows {consequence}.")
