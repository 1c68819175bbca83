"""The rows that a fit was made from, for the results that need another pass over them."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from betahat import _core
from betahat._core import RowStatistic
from betahat.arrays import Floats
from betahat.caching import immutable, lazy_property
from betahat.design.logical_plan import LogicalPlan
from betahat.errors import BetahatError
from betahat.estimation.estimate import Estimate
from betahat.estimation.extreme_rows import find_extreme_rows, index_rows
from betahat.estimation.least_squares import refit_in_extended_precision
from betahat.execution.dataset import Dataset, Planner, ScanWork
from betahat.execution.quantiles import QuantileSelector
from betahat.expression.compiler import Compiler
from betahat.expression.plan import Plan

T = TypeVar("T")

_MAX_LISTED_DF = 5
"""As in R, a summary lists every residual up to this many residual degrees of freedom."""
_MAX_LISTED_ROWS = 100


class ResidualSummary(NamedTuple):
    """Weighted residuals: five quantiles, or all of them when there are few degrees of freedom."""

    names: tuple[str, ...]
    values: Floats


class SampleSummary(NamedTuple):
    """What a saved fit keeps in place of its rows."""

    residuals: ResidualSummary | None
    signature: int | None
    library: str | None


@immutable
class EstimationSample:
    dataset: Dataset
    plan: LogicalPlan
    estimate: Estimate
    statistics: _core.ScanStatistics | None
    """Of the fit's passes. `None` for new rows."""

    @lazy_property
    def _more_precise(self) -> "EstimationSample":
        """With the estimate in extended precision, or if it is already, with its extreme rows."""
        estimate = self.estimate
        if estimate.fit.solution.precision == _core.Precision.DOUBLE:
            return replace(self, estimate=refit_in_extended_precision(self.dataset, self.plan, estimate))
        if estimate.extreme_rows is not None:
            raise BetahatError("The data has changed since the model was fitted: it has other rows of leverage near 1.")
        extreme_rows = find_extreme_rows(self.dataset, self.plan, estimate, self._get_leverage_planner())
        return replace(self, estimate=replace(estimate, extreme_rows=extreme_rows))

    def retry_in_extended_precision(self, compute: Callable[["EstimationSample"], T]) -> T:
        """`compute(self)`, repeated with a more precise estimate whenever the core raises `PrecisionError`."""
        try:
            return compute(self)
        except _core.PrecisionError:
            pass
        return self._more_precise.retry_in_extended_precision(compute)

    def _get_leverage_planner(self) -> Planner:
        plan = self.plan
        fixed_effects = self.estimate.fixed_effects
        extreme_rows = self.estimate.extreme_rows
        if fixed_effects is None:
            return plan.get_plan
        if self.dataset.source.is_distributed:
            raise BetahatError("Leverage with absorbed effects, and so HC2 and HC3, cannot be distributed.")

        def build_plan(compiler: Compiler) -> Plan:
            indices = None if extreme_rows is None else index_rows(compiler, plan, extreme_rows.hashes)
            leverage = fixed_effects.compute_leverage(plan.get_effect_codes(compiler))
            return plan.build_leverage_plan(compiler, leverage, indices)

        return build_plan

    def scan(
        self, work: ScanWork[T], merge: Callable[[T, T], T], needs_leverage: bool = False, is_ordered: bool = False
    ) -> T:
        """One pass, which fails if the data is no longer what was fitted. `work` may be sent to other processes."""
        planner = self._get_leverage_planner() if needs_leverage else self.plan.get_plan
        return self.dataset.scan(planner, work, merge, is_ordered)[0]

    def collect(self, name: str, work: ScanWork[Floats], needs_leverage: bool = False) -> Floats:
        """The concatenation of the batches' arrays. `name` is the result's, for messages."""
        if self.dataset.source.is_distributed:
            raise BetahatError(
                f"{name} has an entry for every row, so it cannot be distributed."
                " Use predict on each partition, as in frame.map_partitions(fit.predict)."
            )

        def scan_batch(core_plan: _core.Plan, compiler: Compiler) -> tuple[list[Floats], _core.ScanStatistics]:
            values, statistics = work(core_plan, compiler)
            return [values], statistics

        parts = self.scan(scan_batch, list.__add__, needs_leverage, is_ordered=True)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def evaluate(self, name: str, statistic: RowStatistic, covariance: _core.SymmetricMatrix | None = None) -> Floats:
        """The `statistic` of each row. `name` is as in `collect`, and `covariance` as in `Estimate.build_model`."""
        model = self.estimate.build_model(covariance)
        return self.collect(name, lambda core_plan, _: core_plan.evaluate(statistic, model), statistic.needs_leverage)

    def compute_signature(self) -> int | None:
        """A hash of the responses and weights, in any order. `None` for a stream that cannot be read again."""
        if self.dataset.source.is_single_pass:
            return None
        return self.scan(lambda core_plan, _: core_plan.compute_signature(), int.__add__) % 2**64

    def summarize_residuals(self) -> ResidualSummary | None:
        """`None` for a stream that cannot be read again. As in R, rows of zero weight count as zeros."""
        estimate = self.estimate
        source = self.dataset.source
        if source.is_single_pass:
            return None
        if estimate.df_resid <= _MAX_LISTED_DF and source.batch is not None and estimate.nobs <= _MAX_LISTED_ROWS:
            values = self.evaluate("summary", RowStatistic.SUMMARY_RESIDUAL)
            rows = np.flatnonzero(~np.isnan(values))
            return ResidualSummary(tuple(str(row + 1) for row in rows), values[rows])
        model = estimate.build_model()
        selector = QuantileSelector(self.dataset, self.plan.get_plan, "The data", RowStatistic.SUMMARY_RESIDUAL, model)
        if estimate.design.weights is None or self.statistics is None:
            count = estimate.nobs
        elif source.batch is not None:
            count = source.batch.row_count - self.statistics.incomplete_count
        else:
            count = selector.require_range().count
        quantiles = selector.compute_quantiles((0, 0.25, 0.5, 0.75, 1), count)
        return ResidualSummary(("Min", "1Q", "Median", "3Q", "Max"), quantiles)
