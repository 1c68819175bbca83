"""Heteroskedasticity-robust covariances: HC0 to HC3 of MacKinnon and White (1985)."""

from typing import Any, Self, final

from betahat import _core
from betahat.estimation.sample import EstimationSample
from betahat.expression.compiler import Compiler
from betahat.inference.covariance.estimator import MeatResult, SandwichEstimator
from betahat.sources.base import Source

_BatchMeat = tuple[_core.Meat, str | None]
"""With the location of the first row of leverage 1."""


def compute_row_meat(sample: EstimationSample, vcov_type: _core.VcovType, label: str) -> MeatResult:
    """The meat of HC0 to HC3, in which each row has its own score."""
    model = sample.estimate.build_model()

    def scan_batch(core_plan: _core.Plan, compiler: Compiler) -> tuple[_BatchMeat, _core.ScanStatistics]:
        meat, statistics = core_plan.compute_row_meat(model, vcov_type)
        row = meat.unit_leverage_row
        return (meat, None if row is None else compiler.batch.format_row_location(row)), statistics

    def merge_meats(first: _BatchMeat, second: _BatchMeat) -> _BatchMeat:
        return first[0].merge(second[0]), first[1] or second[1]

    meat, unit_leverage_row = sample.scan(scan_batch, merge_meats, vcov_type.needs_leverage)
    return MeatResult(meat, label, unit_leverage_row=unit_leverage_row)


@final
class RobustEstimator(SandwichEstimator):
    vcov_types = option_values = ("HC0", "HC1", "HC2", "HC3")

    def __init__(self, vcov_type: str) -> None:
        self.vcov_type = vcov_type
        self._core_vcov_type: _core.VcovType = getattr(_core.VcovType, vcov_type)
        self.nan_reason = "a row of leverage 1" if self._core_vcov_type.needs_leverage else ""

    @classmethod
    def try_from_vcov(cls, vcov: Any, source: Source) -> Self | None:
        return cls(vcov.upper()) if isinstance(vcov, str) and vcov.upper() in cls.vcov_types else None

    def compute_meat(self, sample: EstimationSample) -> MeatResult:
        return compute_row_meat(sample, self._core_vcov_type, f"heteroskedasticity-robust ({self.vcov_type})")

    def compute_small_sample_factor(self, counts: _core.SampleCounts) -> float:
        return counts.compute_small_sample_factor(self._core_vcov_type)

    def build_grouped_covariance(self, compiler: Compiler) -> _core.GroupedCovariance:
        return _core.GroupedCovariance(self._core_vcov_type)
