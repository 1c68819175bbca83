"""The classical covariance, for independent errors of equal variance."""

from typing import Any, Self, final

from betahat import _core
from betahat.estimation.sample import EstimationSample
from betahat.expression.compiler import Compiler
from betahat.inference.covariance.estimator import CovarianceEstimator
from betahat.inference.covariance.result import Covariance
from betahat.sources.base import Source


@final
class IidEstimator(CovarianceEstimator):
    vcov_types = option_values = ("iid",)
    vcov_type = "iid"

    @classmethod
    def try_from_vcov(cls, vcov: Any, source: Source) -> Self | None:
        return cls() if vcov is None or (isinstance(vcov, str) and vcov.lower() == "iid") else None

    def compute_covariance(self, sample: EstimationSample) -> Covariance:
        return Covariance.from_iid(sample.estimate)

    def build_grouped_covariance(self, compiler: Compiler) -> _core.GroupedCovariance:
        return _core.GroupedCovariance(_core.VcovType.IID)
