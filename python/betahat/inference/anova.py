"""Analysis of variance by term, within one fit."""

import math
from typing import Any, NamedTuple

import numpy as np

from betahat import _core
from betahat.design.design import Design
from betahat.errors import BetahatError
from betahat.estimation.estimate import Estimate
from betahat.inference.covariance.result import Covariance, format_names
from betahat.inference.distributions import compute_f_sf
from betahat.inference.fit_statistics import safe_divide


class _TermSumOfSquares(NamedTuple):
    df: int
    sum_sq: float


def _sum_by_term(solution: _core.Solution, terms: list[list[int]]) -> list[_TermSumOfSquares]:
    """What the slots of each term add to the earlier ones, in the order in which `solution` took them."""
    pivots = solution.relative_pivots
    sums = solution.sequential_sum_squares
    return [_TermSumOfSquares(int(np.count_nonzero(pivots[slots])), float(sums[slots].sum())) for slots in terms]


def _partition_slots(design: Design, term_index: int) -> list[list[int]]:
    """The slots of the terms that do not contain the term, its own, and those of the terms that do contain it."""
    variables = set(design.terms.terms[term_index])
    groups: list[list[int]] = [design.intercept_slots, [], []]
    for index, term in enumerate(design.term_columns):
        group = 1 if index == term_index else 2 if variables <= set(term.variables) else 0
        groups[group] += design.get_term_slots(term)
    return groups


def _compute_type_2_sum(estimate: Estimate, term_index: int) -> _TermSumOfSquares:
    earlier_slots, slots, _ = _partition_slots(estimate.design, term_index)
    (result,) = _sum_by_term(estimate.normal_equations.solve_in_order(earlier_slots + slots), [slots])
    return result if result.df else _TermSumOfSquares(0, math.nan)


def _compute_wald_f(
    covariance: Covariance, restrictions: _core.Restrictions, tested_rows: range, assumed_rows: range = range(0)
) -> float:
    """Of the restrictions `tested_rows`, given that `assumed_rows` hold."""
    if not tested_rows:
        return math.nan
    wald = covariance.core_covariance.compute_wald_test(restrictions.take([*assumed_rows, *tested_rows]))
    return float(np.mean(wald.chi_squared[len(assumed_rows) :]))


def _test_terms(covariance: Covariance, anova_type: int) -> list[float]:
    """Each term's Wald F. With iid errors it would be the ratio of mean squares."""
    design = covariance.estimate.design
    equations = covariance.estimate.normal_equations
    if anova_type == 1:
        groups = [design.intercept_slots, *map(design.get_term_slots, design.term_columns)]
        restrictions, row_ranges = equations.build_restrictions(groups)
        return [_compute_wald_f(covariance, restrictions, rows) for rows in row_ranges[1:]]
    statistics = []
    for term_index in range(len(design.term_columns)):
        restrictions, (_, rows, containing_rows) = equations.build_restrictions(_partition_slots(design, term_index))
        statistics.append(_compute_wald_f(covariance, restrictions, rows, containing_rows))
    return statistics


def compute_anova_columns(covariance: Covariance, anova_type: int) -> dict[str, Any]:
    if isinstance(anova_type, bool) or anova_type not in (1, 2):
        raise BetahatError(
            f"type must be 1 (sequential) or 2 (each term after those that do not contain it), not {anova_type!r}."
        )
    estimate = covariance.estimate
    design = estimate.design
    solution = estimate.fit.solution
    if anova_type == 1:
        sums = _sum_by_term(solution, list(map(design.get_term_slots, design.term_columns)))
    else:
        sums = [_compute_type_2_sum(estimate, index) for index in range(len(design.term_columns))]
    listed_terms = [index for index, term in enumerate(sums) if anova_type == 2 or term.df]
    all_labels = design.terms.labels
    labels = [all_labels[index] for index in listed_terms]
    df = np.array([*(sums[index].df for index in listed_terms), estimate.df_resid])
    sum_sq = np.array([*(sums[index].sum_sq for index in listed_terms), solution.rss])
    mean_sq = safe_divide(sum_sq, df)
    if covariance.is_iid:
        statistic = np.append(safe_divide(mean_sq[:-1], mean_sq[-1:]), np.nan)
    else:
        statistic = np.append(np.array(_test_terms(covariance, anova_type))[listed_terms], np.nan)
        undefined = [label for index, label in enumerate(labels) if df[index] and np.isnan(statistic[index])]
        if undefined:
            covariance.warn_not_positive_definite(f"The test of {format_names(undefined)}")
    statistic[sum_sq < solution.rounding_sum_squares] = np.nan
    return {
        "term": [*labels, "Residuals"],
        "df": df,
        "sum_sq": sum_sq,
        "mean_sq": mean_sq,
        "statistic": statistic,
        "p_value": compute_f_sf(statistic, df, covariance.core_covariance.df),
    }
