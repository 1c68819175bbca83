"""Random numeric problems against numpy, and the transformations of the input under which a fit is invariant."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import betahat as bh
from assertions import (
    assert_close,
    assert_close_normwise,
    assert_matches_solution,
    assert_pvalues_close,
    assert_same_fit,
    assert_vcov_close,
)
from datasets import make_sample, random_generators, regression_problems
from oracles import add_intercept, solve_least_squares


def fit_arrays(problem):
    return bh.lm_fit(problem.X, problem.y, intercept=problem.has_intercept, weights=problem.weights)


def solve_problem(problem):
    return solve_least_squares(problem.design, problem.y, problem.weights)


@given(regression_problems())
def test_estimates_and_row_statistics_match_numpy(problem):
    expected = solve_problem(problem)
    intercept_names = ["(Intercept)"] if problem.has_intercept else []
    for fit in fit_arrays(problem), bh.lm(problem.formula, problem.columns, weights=problem.weights):
        assert list(fit.names) == intercept_names + list(problem.columns)[1:]
        assert_matches_solution(fit, expected)
        assert_vcov_close(fit.vcov, expected.compute_vcov())
        assert_close_normwise(fit.fitted, expected.fitted)
        assert_close_normwise(fit.residuals, expected.residuals)
        assert_close_normwise(fit.leverage, expected.leverage)


@given(regression_problems())
def test_covariance_inverts_the_cross_products(problem):
    fit = fit_arrays(problem)
    cross_products = (problem.design.T * solve_problem(problem).weights) @ problem.design
    assert_vcov_close(np.linalg.inv(fit.vcov) * fit.sigma**2, cross_products)


@given(regression_problems())
def test_statistics_follow_their_definitions(problem):
    fit = fit_arrays(problem)
    expected = solve_problem(problem)
    row_count = expected.nobs
    df = expected.df_resid
    rss = expected.rss
    tss = expected.compute_tss(problem.has_intercept)
    slope_count = problem.X.shape[1]
    f_statistic = (tss - rss) / slope_count / (rss / df)
    mse = np.average(expected.residuals**2, weights=expected.weights)
    assert fit.rank == expected.rank
    assert_close([fit.tss, fit.mse, fit.rmse, fit.sigma], [tss, mse, np.sqrt(mse), expected.sigma])
    assert_close(fit.ess, tss - rss, scale=tss)
    adj_r_squared = 1 - rss / df / (tss / (row_count - int(problem.has_intercept)))
    assert_close(
        [fit.r_squared, fit.adj_r_squared, fit.f_statistic], [1 - rss / tss, adj_r_squared, f_statistic], scale=1
    )
    assert_pvalues_close(fit.f_pvalue, stats.f.sf(f_statistic, slope_count, df))
    deviance = -2 * expected.loglik
    parameter_count = expected.rank + 1
    criteria = [expected.loglik, deviance + 2 * parameter_count, deviance + np.log(row_count) * parameter_count]
    assert_close([fit.loglik, fit.aic, fit.bic], criteria, scale=row_count)

    t_values = expected.coef / expected.compute_se()
    assert_close(fit.tvalues, t_values, scale=1)
    assert_pvalues_close(fit.pvalues, 2 * stats.t.sf(np.abs(t_values), df))
    margin = np.outer(expected.compute_se(), stats.t.ppf([0.05, 0.95], df))
    assert_close_normwise(fit.confint(level=0.9), expected.coef[:, None] + margin)


@pytest.mark.parametrize(("row_count", "column_count"), [(70_001, 3), (20_011, 33), (3_001, 130), (1_500, 301)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_tall_and_wide_problems_match_numpy(row_count, column_count, is_weighted):
    rng = np.random.default_rng(column_count)
    X = rng.normal(1, 1, (row_count, column_count))
    weights = rng.uniform(0.5, 2, row_count) if is_weighted else None
    y = X @ rng.normal(size=column_count) + rng.normal(size=row_count)
    fit = bh.lm_fit(X, y, weights=weights)
    expected = solve_least_squares(add_intercept(X), y, weights)
    assert_matches_solution(fit, expected)
    assert_close_normwise(fit.leverage, expected.leverage)
    assert_vcov_close(fit.with_vcov("HC3").vcov, expected.compute_vcov("HC3"))


@given(regression_problems(), random_generators)
def test_row_order_does_not_matter(problem, rng):
    order = rng.permutation(len(problem.y))
    weights = None if problem.weights is None else problem.weights[order]
    fit = fit_arrays(problem)
    shuffled = fit_arrays(replace(problem, X=problem.X[order], y=problem.y[order], weights=weights))
    assert_same_fit(shuffled, fit)
    assert_close_normwise(shuffled.residuals, fit.residuals[order])


@given(regression_problems(), random_generators, st.integers(-20, 20))
def test_rescaling_columns_only_rescales_estimates(problem, rng, exponent):
    units = 10.0 ** rng.integers(-20, 21, problem.X.shape[1])
    y_unit = 10.0**exponent
    fit = fit_arrays(problem)
    scaled = fit_arrays(replace(problem, X=problem.X * units, y=problem.y * y_unit))
    column_units = np.r_[1.0, units] if problem.has_intercept else units
    inverse_scales = column_units / y_unit
    assert_close(np.asarray(scaled.coef) * inverse_scales, fit.coef, scale=np.asarray(fit.se))
    assert_close(np.asarray(scaled.se) * inverse_scales, fit.se)
    assert_close_normwise(scaled.leverage, fit.leverage)


@given(regression_problems(), random_generators)
def test_shifting_columns_only_changes_the_intercept(problem, rng):
    # On a grid of 2^-10 the shifts are exact, so the two fits see the same problem.
    problem = replace(
        problem, X=np.round(problem.X * 1024) / 1024, y=np.round(problem.y * 1024) / 1024, has_intercept=True
    )
    shifts = 10.0 ** rng.integers(0, 10, problem.X.shape[1])
    fit = fit_arrays(problem)
    shifted = fit_arrays(replace(problem, X=problem.X + shifts, y=problem.y - 1e9))
    assert_close(np.asarray(shifted.coef)[1:], np.asarray(fit.coef)[1:], scale=np.asarray(fit.se)[1:])
    assert_close(np.asarray(shifted.se)[1:], np.asarray(fit.se)[1:])
    assert_close_normwise(shifted.residuals, fit.residuals)
    assert_close_normwise(shifted.leverage, fit.leverage)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "every other row": lambda array: np.repeat(array, 2, axis=0)[::2],
    "every other entry": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "negative strides": lambda array: np.flip(np.flip(array).copy()),
    "big-endian": lambda array: array.astype(">f8"),
    "unaligned": lambda array: np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape),
}


@pytest.mark.parametrize("convert_layout", LAYOUTS.values(), ids=LAYOUTS)
@given(regression_problems())
def test_memory_layout_does_not_matter(convert_layout, problem):
    fit = fit_arrays(problem)
    converted = fit_arrays(replace(problem, X=convert_layout(problem.X), y=convert_layout(problem.y)))
    assert_same_fit(converted, fit)
    assert_close_normwise(converted.residuals, fit.residuals)


@pytest.fixture(scope="module")
def tall_data():
    data = make_sample(300_001)
    return data.assign(many=np.arange(len(data)) * 7919 % 200, late=data.x + 2000, z=data.z.mask(data.index % 97 == 0))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * g + z", {}),
        ("y ~ poly(x, 2) + scale(w)", {"weights": "w", "vcov": "HC3"}),
        ("y ~ late + I(late^2) + I(late^3)", {}),
        ("y ~ x + factor(many)", {"vcov": "HC1"}),
        ("y ~ x + z", {"cluster": ["many", "firm"]}),
        ("y ~ x + z | many + firm", {"cluster": "many"}),
    ],
)
def test_results_are_bitwise_identical_for_any_thread_count(tall_data, set_threads, formula, options):
    def compute_results(thread_count):
        set_threads(thread_count)
        fit = bh.lm(formula, tall_data, **options)
        return np.r_[np.asarray(fit.coef), np.ravel(fit.vcov), fit.rss, fit.tss, fit.residuals]

    single_threaded = compute_results(1)
    for thread_count in 2, 5:
        np.testing.assert_array_equal(compute_results(thread_count), single_threaded)
