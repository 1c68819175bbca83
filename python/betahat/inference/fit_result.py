"""The plain result of a fit, which reports, plots and storage take. `Fit` is its public interface."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from betahat._core import RowStatistic
from betahat.arrays import Floats, make_read_only
from betahat.caching import immutable, lazy_property
from betahat.design.design import Design
from betahat.errors import BetahatError
from betahat.estimation.estimate import Estimate
from betahat.estimation.sample import EstimationSample, ResidualSummary, SampleSummary
from betahat.execution.learning import extend_dataset
from betahat.inference.covariance.registry import resolve_estimator
from betahat.inference.covariance.result import Covariance
from betahat.inference.distributions import compute_f_sf, compute_t_critical_value, compute_t_pvalue
from betahat.inference.fit_statistics import FitStatistics, safe_divide
from betahat.vector import NamedVector


@immutable
class FitResult:
    """`Fit` documents the members that it has too."""

    estimate: Estimate
    covariance: Covariance
    origin: EstimationSample | SampleSummary
    """The rows, or in a loaded fit what was saved of them."""

    @property
    def design(self) -> Design:
        return self.estimate.design

    # Coefficients

    @lazy_property
    def coef(self) -> NamedVector:
        return NamedVector(self.estimate.design.names, self.covariance.coefficient_table.estimates)

    @lazy_property
    def se(self) -> NamedVector:
        return NamedVector(self.estimate.design.names, self.covariance.coefficient_table.standard_errors)

    @lazy_property
    def tvalues(self) -> NamedVector:
        return NamedVector(self.estimate.design.names, self.covariance.coefficient_table.t_values)

    @lazy_property
    def pvalues(self) -> NamedVector:
        pvalues = compute_t_pvalue(
            self.covariance.coefficient_table.t_values, float(self.covariance.core_covariance.df)
        )
        return NamedVector(self.estimate.design.names, pvalues)

    def compute_confint(self, level: float) -> Floats:
        half_widths = compute_t_critical_value(level, self.df_test) * self.se.values
        return self.coef.values[:, None] + np.outer(half_widths, [-1, 1])

    def compute_fixed_effects(self) -> dict[str, dict[Any, float]]:
        fit = self.estimate.fit
        if self.estimate.fixed_effects is None:
            return {}
        values = self.estimate.fixed_effects.compute_estimates(fit.moments.shift, fit.solution.coefficients.high)
        return dict(zip(self.design.effect_labels, values, strict=True))

    # Statistics of the whole fit

    @lazy_property
    def statistics(self) -> FitStatistics:
        estimate = self.estimate
        moments = estimate.fit.moments
        solution = estimate.fit.solution
        ess = solution.explained_sum_squares
        if estimate.fixed_effects is not None:
            ess = max(estimate.fixed_effects.tss - solution.rss, ess)
        parameter_count = estimate.nobs - estimate.df_resid
        is_centered = estimate.design.has_intercept or estimate.fixed_effects is not None
        return FitStatistics(
            estimate.nobs, parameter_count, is_centered, solution.rss, ess, moments.log_weights, moments.weight_sum
        )

    @property
    def sigma(self) -> float:
        return float(self.estimate.variance**0.5)

    @property
    def df_test(self) -> int:
        return self.covariance.core_covariance.df

    @property
    def within_r_squared(self) -> float:
        if self.estimate.fixed_effects is None:
            return math.nan
        solution = self.estimate.fit.solution
        return float(safe_divide(solution.explained_sum_squares, solution.explained_sum_squares + solution.rss))

    @lazy_property
    def f_statistic(self) -> float:
        slots = self.estimate.slope_slots
        statistic = self.covariance.core_covariance.compute_overall_f(slots)
        if math.isnan(statistic) and slots:
            self.covariance.warn_not_positive_definite("The overall F statistic")
        return statistic

    @property
    def f_pvalue(self) -> float:
        return float(compute_f_sf(self.f_statistic, float(self.estimate.df_model), float(self.df_test)))

    # What needs the rows

    @property
    def sample(self) -> EstimationSample:
        if isinstance(self.origin, SampleSummary):
            raise BetahatError("This needs the rows of the data, which are not stored in a saved fit. Fit it again.")
        return self.origin

    def compute_row_statistic(self, name: str, statistic: RowStatistic) -> Floats:
        """`name` is the result's, for messages."""
        return make_read_only(self.sample.retry_in_extended_precision(lambda sample: sample.evaluate(name, statistic)))

    def compute_dfbetas(self) -> Floats:
        slots = self.design.slots

        def compute(sample: EstimationSample) -> Floats:
            model = sample.estimate.build_model()
            return sample.collect(
                "dfbetas", lambda core_plan, _: core_plan.compute_dfbetas(model, slots), needs_leverage=True
            )

        dfbetas = self.sample.retry_in_extended_precision(compute)
        for slot in self.estimate.inestimable_slots:
            dfbetas[:, slots.index(slot)] = np.nan
        return make_read_only(dfbetas)

    def build_model_matrix(self) -> Floats:
        slots = self.design.slots
        return self.sample.collect("model_matrix", lambda core_plan, _: core_plan.build_matrix(slots))

    def with_vcov(self, vcov: Any, cluster: Any) -> "FitResult":
        if cluster is None and isinstance(vcov, str) and vcov.lower() == "iid":  # This one needs no rows.
            return replace(self, covariance=Covariance.from_iid(self.estimate))
        sample = self.sample
        estimator, source = resolve_estimator(sample.dataset.source, vcov, cluster)
        estimator.validate_model(self.estimate.fixed_effects is not None)
        id_nodes = [node for key in estimator.required_ids for node in key]
        if id_nodes:
            sample = replace(sample, dataset=extend_dataset(sample.dataset, source, id_nodes))
            sample.dataset.get_schema_compiler().get_ids(id_nodes)
        covariance = estimator.compute_covariance(sample)
        covariance.warn_undefined_variances()
        return replace(self, covariance=covariance)

    # What a saved fit keeps of the rows

    @property
    def library(self) -> str | None:
        """The library that frames of results are made with."""
        return self.origin.library if isinstance(self.origin, SampleSummary) else self.origin.dataset.source.library

    @lazy_property
    def residual_summary(self) -> ResidualSummary | None:
        return self.origin.residuals if isinstance(self.origin, SampleSummary) else self.origin.summarize_residuals()

    @lazy_property
    def signature(self) -> int | None:
        """A number that fits share only if they have the same response and weights in their rows."""
        return self.origin.signature if isinstance(self.origin, SampleSummary) else self.origin.compute_signature()

    @lazy_property
    def sample_summary(self) -> SampleSummary:
        """The results are worth saving even if the data has changed or gone, however its reader reports that."""
        residuals = signature = None
        with suppress(Exception):
            residuals = self.residual_summary
            signature = self.signature
        return SampleSummary(residuals, signature, self.library)

    def prepare_for_pickle(self) -> "FitResult":
        """Dask pickles a fit while it holds its own lock, so a pass over its partitions from here could never end."""
        is_distributed = isinstance(self.origin, EstimationSample) and self.origin.dataset.source.is_distributed
        if not is_distributed or "sample_summary" in vars(self):
            return self
        return replace(self, origin=SampleSummary(vars(self).get("residual_summary"), None, self.library))
