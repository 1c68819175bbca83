"""Each influence measure against an explicit leave-one-out refit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import betahat as bh
from assertions import assert_close, assert_close_normwise
from datasets import MODEL, regression_problems
from oracles import solve_least_squares


@given(regression_problems(max_rows=20, max_columns=6))
def test_influence_matches_refitting(problem):
    X = problem.design
    y = problem.y
    full_solution = solve_least_squares(X, y, problem.weights)
    w = full_solution.weights
    refits = [solve_least_squares(*(np.delete(values, row, axis=0) for values in (X, y, w))) for row in range(len(y))]
    coefficient_changes = full_solution.coef - np.array([refit.coef for refit in refits])
    deleted_sigmas = np.array([refit.sigma for refit in refits])
    deleted_residuals = np.array([y[row] - X[row] @ refit.coef for row, refit in enumerate(refits)])
    prediction_variances = np.array([1 / w[row] + X[row] @ refit.bread @ X[row] for row, refit in enumerate(refits)])

    fit = bh.lm(problem.formula, problem.columns, weights=problem.weights)
    assert_close_normwise(fit.leverage, 1 - full_solution.residuals / deleted_residuals)
    assert_close_normwise(fit.std_residuals, deleted_residuals / np.sqrt(prediction_variances) / full_solution.sigma)
    assert_close_normwise(fit.studentized_residuals, deleted_residuals / np.sqrt(prediction_variances) / deleted_sigmas)
    assert_close_normwise(
        fit.cooks_distance, (coefficient_changes @ X.T) ** 2 @ w / full_solution.rank / full_solution.sigma**2
    )
    assert_close_normwise(
        fit.dffits, (X * coefficient_changes).sum(axis=1) * np.sqrt(w / full_solution.leverage) / deleted_sigmas
    )
    assert_close_normwise(
        fit.dfbetas, coefficient_changes / np.outer(deleted_sigmas, np.sqrt(np.diag(full_solution.bread)))
    )


def test_aliased_columns_and_the_covariance_do_not_change_influence(data):
    fit = bh.lm("y ~ x + I(2 * x) + z", data, cluster="firm")
    full_rank_fit = bh.lm("y ~ x + z", data)
    assert_close_normwise(fit.cooks_distance, full_rank_fit.cooks_distance)
    assert_close_normwise(fit.dfbetas, np.insert(full_rank_fit.dfbetas, 2, np.nan, axis=1))


def test_augment_adds_columns_to_the_data(data):
    data.loc[37, "x"] = np.nan
    data = data.set_axis(data.index[::-1])
    fit = bh.lm(MODEL, data, weights="w")
    expected_columns = {
        "fitted": fit.fitted,
        "residual": fit.residuals,
        "leverage": fit.leverage,
        "std_residual": fit.std_residuals,
        "studentized_residual": fit.studentized_residuals,
        "cooks_distance": fit.cooks_distance,
        "dffits": fit.dffits,
    }
    pd.testing.assert_frame_equal(fit.augment(), data.assign(**expected_columns), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("row_count", [200, 30_000])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_missing_value_sentinel_in_the_response(row_count, is_weighted):
    rng = np.random.default_rng(0)
    x = rng.normal(size=row_count)
    y = rng.normal(size=row_count)
    w = rng.uniform(1, 2, row_count) if is_weighted else np.ones(row_count)
    X = np.column_stack([np.ones(row_count), x])
    y[-1] = 999_999_999
    full_solution = solve_least_squares(X, y, w)
    leave_one_out = solve_least_squares(X[:-1], y[:-1], w[:-1])
    fit = bh.lm("y ~ x", {"x": x, "y": y}, weights=w if is_weighted else None)
    leverage = full_solution.leverage[-1]
    studentized = (y[-1] - X[-1] @ leave_one_out.coef) * np.sqrt(w[-1] * (1 - leverage)) / leave_one_out.sigma
    assert_close(
        [fit.studentized_residuals[-1], fit.dffits[-1]], [studentized, studentized * np.sqrt(leverage / (1 - leverage))]
    )
    assert_close(
        fit.dfbetas[-1],
        (full_solution.coef - leave_one_out.coef) / leave_one_out.sigma / np.sqrt(np.diag(full_solution.bread)),
    )
