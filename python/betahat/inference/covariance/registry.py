"""The covariance estimators, and which of them the user's `vcov` and `cluster` ask for."""

from typing import Any, Literal

from betahat.design.specification import resolve_grouping_keys
from betahat.errors import BetahatError, suggest_name
from betahat.inference.covariance import clustered, iid, newey_west, robust
from betahat.inference.covariance.estimator import CovarianceEstimator
from betahat.migration_hints import VCOV_HINTS
from betahat.sources.base import Source

ESTIMATORS: tuple[type[CovarianceEstimator], ...] = (
    iid.IidEstimator,
    robust.RobustEstimator,
    newey_west.NeweyWestEstimator,
    clustered.ClusteredEstimator,
)
VCOV_TYPES = tuple(vcov_type for estimator in ESTIMATORS for vcov_type in estimator.vcov_types)

Vcov = Literal["iid", "HC0", "HC1", "HC2", "HC3"] | newey_west.NeweyWest
"""The type of the `vcov` option."""


def resolve_estimator(source: Source, vcov: Any, cluster: Any) -> tuple[CovarianceEstimator, Source]:
    """Arrays of clusters become columns of the source that is returned."""
    if cluster is not None:
        if vcov is not None:
            raise BetahatError("Pass vcov or cluster, not both: cluster already chooses the standard errors.")
        dimensions, source = resolve_grouping_keys(source, cluster, "cluster")
        return clustered.ClusteredEstimator(dimensions), source
    for estimator_class in ESTIMATORS:
        estimator = estimator_class.try_from_vcov(vcov, source)
        if estimator is not None:
            return estimator, source
    *option_values, last = (value for estimator_class in ESTIMATORS for value in estimator_class.option_values)
    equivalent = VCOV_HINTS.get(vcov.lower()) if isinstance(vcov, str) else None
    hint = (
        f" {equivalent}" if equivalent else f"{suggest_name(vcov, option_values)} For clustered errors, pass cluster=."
    )
    raise BetahatError(f"vcov must be one of {', '.join(option_values)} or {last}, not {vcov!r}.{hint}")
