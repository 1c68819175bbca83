"""The covariance of a fit's coefficients, and the warnings for variances that it leaves undefined."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from betahat import _core
from betahat.arrays import Floats
from betahat.caching import immutable, lazy_property
from betahat.errors import warn
from betahat.estimation.estimate import Estimate

_MAX_LISTED_NAMES = 5


class ClusterCount(NamedTuple):
    """Of one dimension of clustering."""

    label: str
    cluster_count: int


@immutable
class Covariance:
    estimate: Estimate
    core_covariance: _core.Covariance
    """By slot, for the coefficients of the shifted columns."""
    vcov_type: str
    """`Fit.vcov_type`."""
    label: str
    """`Fit.vcov_label`."""
    clusters: tuple[ClusterCount, ...] = ()
    unit_leverage_row: str | None = None
    """The location of a row of leverage 1 that makes the matrix NaN."""

    @staticmethod
    def from_iid(estimate: Estimate) -> "Covariance":
        return Covariance(estimate, _core.Covariance.from_iid(estimate.fit, estimate.df_resid), "iid", "iid")

    @property
    def is_iid(self) -> bool:
        return self.vcov_type == "iid"

    @lazy_property
    def exceeds_variance_tolerance(self) -> bool:
        """Whether no combination of the coefficients has a variance that is negative or rounding error."""
        return self.core_covariance.exceeds_variance_tolerance(self.estimate.kept_slots)

    @lazy_property
    def coefficient_table(self) -> _core.CoefficientTable:
        """In the order of the names."""
        return self.core_covariance.compute_coefficient_table(
            self.estimate.design.slots, self.estimate.inestimable_slots
        )

    def compute_matrix(self) -> Floats:
        """In the order of the names, for the unshifted columns. NaN for aliased ones, and for an undefined variance."""
        matrix = self.core_covariance.compute_uncentered(self.estimate.design.slots)
        is_aliased = np.isnan(self.coefficient_table.estimates)
        matrix[is_aliased] = matrix[:, is_aliased] = np.nan
        undefined = np.flatnonzero(np.isnan(self.coefficient_table.standard_errors))
        matrix[undefined, undefined] = np.nan
        return matrix

    def explain_undefined(self, is_negative: bool) -> str:
        """Why a variance is undefined, as the end of a sentence whose subject is that variance."""
        if is_negative:
            return "is negative, as clustering in several ways can make it. Cluster in fewer ways"
        if self.clusters:
            return (
                "is zero up to rounding, because the scores cancel within every cluster, as for a regressor that"
                " singles out one cluster. Use more clusters"
            )
        return "is zero up to rounding, because the rows that determine it have residuals of zero"

    def warn_undefined_variances(self) -> None:
        if self.unit_leverage_row is not None:
            warn(
                f"{self.vcov_type} standard errors are NaN, because {self.unit_leverage_row} (counting from 0) has"
                " leverage 1. Use HC1."
            )
        if self.core_covariance.variance_tolerance is None:
            return
        table = self.coefficient_table
        if not math.isnan(sum(table.standard_errors.tolist())) or math.isnan(self.core_covariance.scale):
            return
        design = self.estimate.design
        is_undefined = np.isnan(table.standard_errors) & ~np.isnan(table.estimates)
        is_negative = np.array(self.core_covariance.find_negative_variances(design.slots))
        for sign in (True, False):
            names = np.array(design.names)[is_undefined & (is_negative == sign)].tolist()
            if names:
                warn(
                    f"The standard error of {format_names(names)} is NaN: its variance {self.explain_undefined(sign)}."
                )

    def warn_not_positive_definite(self, subject: str) -> None:
        """For a joint test that is NaN. `subject` starts the sentence."""
        if self.core_covariance.variance_tolerance is not None and not math.isnan(self.core_covariance.scale):
            cause = ", as happens with too few clusters or with clustering in several ways" if self.clusters else ""
            warn(f"{subject} is NaN: the covariance of the tested coefficients is not positive definite{cause}.")


def format_names(names: Sequence[str]) -> str:
    listed = ", ".join(names[:_MAX_LISTED_NAMES])
    return listed if len(names) <= _MAX_LISTED_NAMES else f"{listed} and {len(names) - _MAX_LISTED_NAMES:,} more"
