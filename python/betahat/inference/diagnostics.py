"""Checks of collinearity, heteroskedasticity and autocorrelation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat import _core
from betahat._core import RowStatistic
from betahat.arrays import Floats
from betahat.errors import BetahatError
from betahat.estimation.estimate import Estimate
from betahat.estimation.sample import EstimationSample
from betahat.expression.compiler import Compiler
from betahat.inference.distributions import compute_chi_squared_sf
from betahat.inference.fit_statistics import safe_divide
from betahat.vector import NamedVector


class VarianceInflationFactors(NamedVector):
    """The result of `Fit.vif`: each term's factor, generalized where the term has several columns.

    Attributes:
        df: The number of columns of each term.
        adjusted: GVIF^(1/(2 df)), which is comparable between terms.
    """

    __slots__ = ("adjusted", "df")

    def __init__(self, names: list[str], values: Floats, df: Floats) -> None:
        super().__init__(names, values)
        self.df = NamedVector(names, df)
        self.adjusted = NamedVector(names, values ** safe_divide(1, 2 * df))

    def __reduce__(self) -> tuple[Any, ...]:
        return VarianceInflationFactors, (self.names, self.values, self.df.values)


def compute_vif(estimate: Estimate) -> VarianceInflationFactors:
    """Fox and Monette (1992). With `G` the centered cross-products, a term's factor is `det(G_tt) det((G^-1)_tt)`."""
    design = estimate.design
    solution = estimate.fit.solution
    if len(design.term_columns) < 2:
        raise BetahatError("Variance inflation factors need a model with at least two terms.")
    if solution.aliased_slots:
        name = design.names[design.slots.index(solution.aliased_slots[0])]
        raise BetahatError(f"{name} is aliased, so variance inflation is infinite. Take it out of the formula.")
    log_factors = []
    for term in design.term_columns:
        slots = design.get_term_slots(term)
        gram_pivots = estimate.fit.moments.gram.compute_log_pivots(design.intercept_slots + slots)
        inverse_pivots = solution.inverse.compute_log_pivots(slots)
        log_factors.append(sum(gram_pivots[design.has_intercept :].tolist()) + sum(inverse_pivots.tolist()))
    df = np.array([len(term.columns) for term in design.term_columns], float)
    return VarianceInflationFactors(list(design.terms.labels), np.exp(log_factors), df)


@dataclass(frozen=True)
class BreuschPagan:
    """The result of `Fit.breusch_pagan`: a chi-squared `statistic` on `df` degrees of freedom, and its `pvalue`."""

    statistic: float
    df: int
    pvalue: float

    def __repr__(self) -> str:
        return f"studentized Breusch-Pagan test\nBP = {self.statistic:.5g}, df = {self.df}, p-value = {self.pvalue:.4g}"


def compute_breusch_pagan(sample: EstimationSample) -> BreuschPagan:
    """Koenker's (1981) form: what a constant and the regressors explain of the squared weighted residuals."""
    estimate = sample.estimate
    if estimate.fixed_effects is not None:
        raise BetahatError("The Breusch-Pagan test is not available with absorbed effects. Write them as factors.")
    plan = sample.plan
    model = estimate.build_model()
    precision = estimate.fit.solution.precision
    mean_square = estimate.fit.solution.rss / estimate.nobs or 1.0
    shift = estimate.fit.moments.shift
    shift[_core.RESPONSE_SLOT] = 0
    centering = _core.Centering(shift)

    def scan_batch(core_plan: _core.Plan, compiler: Compiler) -> tuple[_core.Moments, _core.ScanStatistics]:
        response, statistics = core_plan.evaluate(RowStatistic.WEIGHTED_RESIDUAL, model)
        response *= response
        response /= mean_square
        response -= 1
        np.nan_to_num(response, copy=False)
        with plan.build_unweighted_plan(compiler, response) as auxiliary_core:
            return auxiliary_core.compute_moments(centering, precision)[0], statistics

    equations = estimate.normal_equations._replace(moments=sample.scan(scan_batch, lambda a, b: a.merge(b)))
    solution = equations.solve_in_order([_core.CONSTANT_SLOT, *estimate.slope_slots])
    df = estimate.df_model - len(solution.aliased_slots)
    if not df:
        raise BetahatError("The Breusch-Pagan test needs at least one regressor besides the intercept.")
    if estimate.fit.solution.is_perfect:
        return BreuschPagan(np.nan, df, np.nan)
    explained = float(solution.sequential_sum_squares[estimate.slope_slots].sum())
    statistic = float(safe_divide(estimate.nobs * explained, explained + solution.rss))
    return BreuschPagan(statistic, df, compute_chi_squared_sf(statistic, df))


def compute_durbin_watson(sample: EstimationSample) -> float:
    model = sample.estimate.build_model()

    def scan_batch(core_plan: _core.Plan, compiler: Compiler) -> tuple[_core.SquaredDifferences, _core.ScanStatistics]:
        residuals, statistics = core_plan.evaluate(RowStatistic.WEIGHTED_RESIDUAL, model)
        return _core.SquaredDifferences.from_values(residuals), statistics

    differences = sample.scan(scan_batch, lambda a, b: a.merge(b), is_ordered=True)
    solution = sample.estimate.fit.solution
    return differences.total / (np.nan if solution.is_perfect else solution.rss)
