"""What every covariance estimator provides, and the steps that all sandwich estimators share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

from betahat import _core
from betahat.design.logical_plan import LogicalPlan
from betahat.design.specification import GroupingKeys, format_grouping_key
from betahat.errors import BetahatError
from betahat.estimation.estimate import Estimate
from betahat.estimation.fixed_effects import compute_row_weights
from betahat.estimation.sample import EstimationSample
from betahat.expression.compiler import Compiler
from betahat.inference.covariance.result import ClusterCount, Covariance
from betahat.sources.base import Source


class CovarianceEstimator(ABC):
    """A type of standard error, with its options. It holds no data, so it can be sent to other processes."""

    vcov_types: ClassVar[tuple[str, ...]]
    """The values that `vcov_type` can have. A saved fit with another is refused."""
    option_values: ClassVar[tuple[str, ...]] = ()
    """How a user asks for it with `vcov=`, for the error that lists the choices."""
    vcov_type: str
    """`Fit.vcov_type`."""
    required_ids: GroupingKeys = ()
    """The ids that each row of the fit must have."""
    nan_reason: str = ""
    """Why a group of `lm_by` may have no such standard errors, such as "only one cluster"."""

    @classmethod
    @abstractmethod
    def try_from_vcov(cls, vcov: Any, source: Source) -> Self | None:
        """The estimator, if the user's `vcov` asks for this class."""

    def validate_model(self, has_absorbed_effects: bool) -> None:  # noqa: B027
        """Fails if the estimator has no meaning for the model."""

    @abstractmethod
    def compute_covariance(self, sample: EstimationSample) -> Covariance: ...

    def build_grouped_covariance(self, compiler: Compiler) -> _core.GroupedCovariance | None:
        """For `lm_by`, if the core can compute the same covariance for all groups in one call.

        Otherwise the groups are fitted serially. A class that overrides this is `final`, since a subclass would inherit
        a covariance that is not its own.
        """
        return None


class MeatResult(NamedTuple):
    meat: _core.Meat | None
    """`None` if it is undefined."""
    label: str
    """As in `Covariance`, and so are `clusters` and `unit_leverage_row`."""
    group_count: int | None = None
    """The clusters or periods that the small-sample factor and the degrees of freedom count, if not the rows."""
    parameter_count: int | None = None
    """The parameters that the small-sample factor counts, if not all of them."""
    clusters: tuple[ClusterCount, ...] = ()
    unit_leverage_row: str | None = None


class SandwichEstimator(CovarianceEstimator):
    """A subclass gives the meat and the small-sample factor. The core makes the sandwich."""

    @abstractmethod
    def compute_meat(self, sample: EstimationSample) -> MeatResult:
        """The cross-products of the scores of `sample.estimate`."""

    @abstractmethod
    def compute_small_sample_factor(self, counts: _core.SampleCounts) -> float:
        """What the sandwich is multiplied by."""

    def compute_covariance(self, sample: EstimationSample) -> Covariance:
        return sample.retry_in_extended_precision(
            lambda precise: self.build_covariance(sample.estimate, self.compute_meat(precise), precise.estimate)
        )

    def build_covariance(self, estimate: Estimate, result: MeatResult, meat_estimate: Estimate) -> Covariance:
        """`meat_estimate`, which the meat was computed from, is `estimate` or a more precise copy of it."""
        counts = _core.SampleCounts(
            row_count=estimate.nobs,
            df_resid=estimate.df_resid,
            parameter_count=estimate.parameter_count if result.parameter_count is None else result.parameter_count,
            group_count=result.group_count,
            has_absorbed_effects=estimate.fixed_effects is not None,
        )
        factor = self.compute_small_sample_factor(counts)
        core_covariance = _core.Covariance.from_meat(estimate.fit, result.meat, factor, counts, meat_estimate.fit)
        return Covariance(
            estimate, core_covariance, self.vcov_type, result.label, result.clusters, result.unit_leverage_row
        )


def require_ids(
    keys: GroupingKeys,
    role: str,
    option: str,
    plan: LogicalPlan,
    statistics: _core.ScanStatistics | None,
    compiler: Compiler,
) -> None:
    """Fails if a row of the fit lacks one of `keys`, which can happen only if they were chosen after fitting.

    `role` says what the keys are to the user, and `option` is the argument of `lm` that takes them.
    """
    for key in keys:
        ids = compiler.get_ids(key)
        if ids.has_missing and statistics is not None and key not in plan.required_ids:
            weights = compute_row_weights(plan, compiler, statistics)
            if weights is None or (weights[ids.codes < 0] > 0).any():
                raise BetahatError(
                    f"The {role} {format_grouping_key(key)} is missing in some rows of the fit."
                    f" Pass {option}= to lm instead, which drops those rows."
                )
