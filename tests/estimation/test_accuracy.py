"""Ill-conditioned problems, against NIST's certified values and against exact arithmetic."""

import numpy as np
import pytest

import betahat as bh
from assertions import assert_close, assert_close_normwise, assert_matches_solution
from datasets import ILL_CONDITIONED_CASES, make_ill_conditioned_problem, make_polynomial_formula, require_shared_file
from oracles import add_intercept, solve_least_squares, solve_least_squares_exactly

NIST_FORMULAS = {
    "Norris": "y ~ x",
    "Pontius": make_polynomial_formula(2),
    "NoInt1": "y ~ 0 + x",
    "NoInt2": "y ~ 0 + x",
    "Filip": make_polynomial_formula(10),
    "Longley": "y ~ x1 + x2 + x3 + x4 + x5 + x6",
} | {f"Wampler{number}": make_polynomial_formula(5) for number in range(1, 6)}


def read_nist(name):
    lines = [line.split() for line in require_shared_file(f"nist/{name}.dat").read_text().splitlines()]
    certified = np.array([fields[1:] for fields in lines[30:59] if fields and fields[0][1:].isdigit()], float)
    values = np.array([fields for fields in lines[60:] if fields], float)
    columns = dict(zip(lines[59][1:], values.T, strict=True))
    coef, se = certified.T
    return columns, coef, se


@pytest.mark.parametrize("name", NIST_FORMULAS)
def test_nist_certified_values(name, default_precision):
    columns, coef, se = read_nist(name)
    fit = bh.lm(NIST_FORMULAS[name], columns)
    assert_close(fit.coef, coef, 1e-13)
    assert_close(fit.se, se, 1e-12, scale=se == 0)


@pytest.mark.parametrize("seed", range(10))
def test_filip_is_accurate_in_any_row_order(seed):
    columns, coef, se = read_nist("Filip")
    order = np.random.default_rng(seed).permutation(len(columns["y"]))
    fit = bh.lm(NIST_FORMULAS["Filip"], {name: values[order] for name, values in columns.items()})
    assert_close(fit.coef, coef, 2e-14)
    assert_close(fit.se, se, 1e-12)


@pytest.mark.parametrize("name", ILL_CONDITIONED_CASES)
@pytest.mark.parametrize("weights", [None, "w"])
def test_ill_conditioned_designs_match_exact_arithmetic(name, weights):
    formula, columns, X = make_ill_conditioned_problem(name)
    fit = bh.lm(formula, columns, weights=weights)
    exact = solve_least_squares_exactly(X, columns["y"], columns.get(weights))
    assert_matches_solution(fit, exact, 1e-10)
    assert_close_normwise(fit.residuals, exact.residuals)
    assert_close_normwise(fit.fitted, exact.fitted)
    assert_close_normwise(fit.leverage, exact.leverage)


@pytest.mark.parametrize("name", ILL_CONDITIONED_CASES)
def test_large_problems_escalate_their_precision(name):
    # Repeating every row changes no coefficient, and exceeds the size limit for starting in extended precision.
    formula, columns, X = make_ill_conditioned_problem(name)
    repeat_count = 5_000
    exact = solve_least_squares_exactly(X, columns["y"])
    fit = bh.lm(formula, {key: np.tile(column, repeat_count) for key, column in columns.items()})
    assert_close(fit.coef, exact.coef, 1e-10, exact.compute_se())
    assert_close(fit.rss, repeat_count * exact.rss, 1e-10)
    assert_close(fit.se, exact.compute_se() * np.sqrt(exact.df_resid / fit.df_resid), 1e-10)


def test_no_intercept_far_from_the_origin():
    rng = np.random.default_rng(0)
    X = 1e8 + rng.normal(size=(50, 2))
    y = 1e8 + rng.normal(size=50)
    assert_matches_solution(bh.lm_fit(X, y, intercept=False), solve_least_squares_exactly(X, y), 1e-10)


def test_unrepresentative_leading_rows():
    # A shift taken from the first rows is far from the weighted mean here.
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 100_000))
    weights = np.ones_like(x)
    x[:2_000] += 1e6
    weights[:2_000] = 1e-14
    y = 1 + x + noise
    expected = solve_least_squares(add_intercept(x), y, weights)
    assert_matches_solution(bh.lm_fit(x[:, None], y, weights=weights), expected)


def test_negligible_leading_weights_do_not_alias_a_column():
    x = np.exp(-np.arange(4000) / 100)
    ratio = 2 + np.random.default_rng(0).normal(size=len(x))
    data = {"y": x * ratio, "x": x, "g": np.zeros(len(x))}
    fit = bh.lm("y ~ x", data, weights="1/x^2")
    # Dividing by x gives the same model without weights.
    intercept, slope = np.polyfit(1 / x, ratio, 1)
    assert fit.coef["x"] == pytest.approx(slope, rel=1e-10)
    assert fit.coef["(Intercept)"] == pytest.approx(intercept, rel=1e-10, abs=0)
    grouped = bh.lm_by("y ~ x", data, "g", weights="1/x^2").tidy()
    np.testing.assert_allclose(grouped["estimate"], [intercept, slope], rtol=1e-10)
