"""F tests between nested fits."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.estimation.sample import EstimationSample
from betahat.inference.distributions import compute_f_sf
from betahat.inference.fit_result import FitResult
from betahat.inference.fit_statistics import safe_divide
from betahat.inference.nesting import Nesting, find_nesting


def _find_nesting(smaller: FitResult, larger: FitResult) -> Nesting:
    sample = larger.origin
    if not isinstance(sample, EstimationSample) or sample.dataset.source.is_single_pass:
        return find_nesting(smaller.estimate, larger.estimate, None)
    return find_nesting(smaller.estimate, larger.estimate, sample)


def _compute_wald_f(smaller: FitResult, larger: FitResult, nesting: Nesting) -> float:
    """Of the restrictions that give `smaller`, with the covariance of `larger`."""
    covariance = larger.covariance
    restrictions = nesting.build_restrictions(larger.design)
    if len(restrictions) != smaller.estimate.df_resid - larger.estimate.df_resid:
        raise BetahatError(
            f"The fits differ in their absorbed effects, which the standard errors ({covariance.label}) do not cover."
            ' Write those effects as factors in both fits, or compare the fits with_vcov("iid").'
        )
    statistic = covariance.core_covariance.compute_wald_test(restrictions).f_statistic
    if math.isnan(statistic):
        covariance.warn_not_positive_definite(f"The test of {smaller.design.formula!r:.200}")
    return statistic


def _require_same_rows(first: FitResult, second: FitResult) -> None:
    responses = first.design.response.text, second.design.response.text
    if responses[0] != responses[1]:
        raise BetahatError(f"The fits must have the same response, but have {responses[0]} and {responses[1]}.")
    if first.estimate.nobs != second.estimate.nobs:
        raise BetahatError(
            f"The fits use different rows: {first.estimate.nobs:,} and {second.estimate.nobs:,}."
            " Drop the rows with missing values first."
        )
    if first.signature != second.signature and None not in (first.signature, second.signature):
        raise BetahatError("The fits use different rows or weights, though as many. Fit them to the same data.")


def compute_comparison_columns(results: Sequence[FitResult]) -> dict[str, Any]:
    """A row for each fit, which tests it against the one before."""
    for first, second in pairwise(results):
        _require_same_rows(first, second)
    df_resid = np.array([result.estimate.df_resid for result in results])
    rss = np.array([result.statistics.rss for result in results])
    df, sum_sq, statistic = np.full((3, len(results)), np.nan)
    df[1:] = df_resid[:-1] - df_resid[1:]
    sum_sq[1:] = rss[:-1] - rss[1:]
    largest = results[int(df_resid.argmin())]
    df_test = np.full_like(df_resid, df_resid.min())
    for index, pair in enumerate(pairwise(results), 1):
        smaller, larger = pair if df[index] >= 0 else pair[::-1]
        nesting = _find_nesting(smaller, larger)
        if df[index] and not larger.covariance.is_iid:
            statistic[index] = _compute_wald_f(smaller, larger, nesting)
            df_test[index] = larger.df_test
        elif df[index]:
            if larger is not largest:
                _find_nesting(larger, largest)
            mean_square = float(sum_sq[index] / df[index])
            statistic[index] = safe_divide(mean_square, largest.estimate.variance) if mean_square >= 0 else np.nan
        if abs(sum_sq[index]) < larger.estimate.fit.solution.rounding_sum_squares:
            statistic[index] = np.nan
    return {
        "df_resid": df_resid,
        "rss": rss,
        "df": df,
        "sum_sq": sum_sq,
        "statistic": statistic,
        "p_value": compute_f_sf(statistic, abs(df), df_test),
    }
