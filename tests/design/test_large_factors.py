"""Factors with many levels, which are summed by group, against their dense indicator columns."""

import numpy as np
import pytest
from scipy import stats

import betahat as bh
from assertions import assert_close, assert_close_normwise, assert_matches_solution, assert_vcov_close
from datasets import make_sample
from oracles import add_intercept, build_indicators, build_interaction, build_treatment_contrasts, solve_least_squares

DESIGN_BUILDERS = {
    "f": lambda data: add_intercept(build_treatment_contrasts(data.f)),
    "0 + f + x": lambda data: np.column_stack([build_indicators(data.f), data.x]),
    "x + f + z": lambda data: add_intercept(data.x, build_treatment_contrasts(data.f), data.z),
    "f + h + x": lambda data: add_intercept(
        build_treatment_contrasts(data.f), build_treatment_contrasts(data.h), data.x
    ),
    "f * x": lambda data: add_intercept(
        build_treatment_contrasts(data.f), data.x, build_interaction(build_treatment_contrasts(data.f), data.x)
    ),
    "z + f:x": lambda data: add_intercept(data.z, build_interaction(build_indicators(data.f), data.x)),
    "x + g * f": lambda data: add_intercept(
        data.x,
        build_treatment_contrasts(data.g),
        build_treatment_contrasts(data.f),
        build_interaction(build_treatment_contrasts(data.g), build_treatment_contrasts(data.f)),
    ),
    "0 + x + f:g": lambda data: np.column_stack(
        [data.x, build_interaction(build_indicators(data.f), build_indicators(data.g))]
    ),
    "f + coarse + x": lambda data: add_intercept(
        build_treatment_contrasts(data.f), build_treatment_contrasts(data.coarse), data.x
    ),
    "C(f, sum) + x": lambda data: add_intercept(
        build_indicators(data.f)[:, :-1] - build_indicators(data.f)[:, -1:], data.x
    ),
}


def make_factor_frame(level_count, rows_per_level):
    data = make_sample(level_count * rows_per_level, seed=level_count)
    rng = np.random.default_rng(0)
    position = rng.permutation(len(data))
    codes = position % level_count
    return data.assign(
        y=data.y + np.sin(codes),
        f=[f"f{code:04}" for code in codes],
        g=np.array(["a", "b", "c"])[position // level_count % 3],
        h=[f"h{code:02}" for code in rng.permutation(len(data)) % 25],
        coarse=[f"c{code}" for code in codes % 4],
    )


@pytest.mark.parametrize(
    ("terms", "level_count", "rows_per_level", "weights"),
    [(terms, *configuration) for terms in DESIGN_BUILDERS for configuration in [(20, 12, None), (70, 9, "w")]]
    + [("f * x", 257, 8, "w"), ("f + h + x", 300, 5, None), ("x + f + z", 1000, 3, "w")],
)
def test_matches_dense_indicators(terms, level_count, rows_per_level, weights):
    data = make_factor_frame(level_count, rows_per_level)
    X = DESIGN_BUILDERS[terms](data)
    fit = bh.lm(f"y ~ {terms}", data, weights=weights)
    expected = solve_least_squares(X, data.y, data.get(weights))
    assert_matches_solution(fit, expected)
    assert_close_normwise(fit.residuals, expected.residuals)
    assert_close_normwise(fit.leverage, expected.leverage)
    assert_close_normwise(fit.cooks_distance, expected.cooks_distance)
    np.testing.assert_array_equal(fit.model_matrix(), X)

    estimable_block = np.ix_(expected.is_estimable, expected.is_estimable)
    assert_vcov_close(fit.with_vcov("HC3").vcov[estimable_block], expected.compute_vcov("HC3"))
    assert_vcov_close(fit.with_vcov(cluster="firm").vcov[estimable_block], expected.compute_clustered_vcov(data.firm))
    assert_vcov_close(fit.with_vcov(bh.newey_west(2)).vcov[estimable_block], expected.compute_newey_west_vcov(2))

    intervals = fit.predict(data.iloc[::7], interval="confidence")
    se = expected.sigma * np.sqrt(expected.leverage / expected.weights)[::7]
    assert_close_normwise(intervals["fit"], expected.fitted[::7])
    assert_close(intervals["upr"] - intervals["fit"], stats.t.ppf(0.975, expected.df_resid) * se)


def test_empty_cells_and_missing_rows():
    data = make_factor_frame(40, 12)
    data = data[~(data.f.isin(["f0007", "f0031"]) & (data.g == "b"))]
    data = data.assign(x=data.x.mask((data.f == "f0000") | (data.index % 23 == 0)))
    complete = data.dropna()
    expected = solve_least_squares(DESIGN_BUILDERS["x + g * f"](complete), complete.y)
    fit = bh.lm("y ~ x + g * f", data)
    assert_matches_solution(fit, expected)
    assert [name for name in fit.names if np.isnan(fit.coef[name])] == ["gb:ff0007", "gb:ff0031"]
    assert_close_normwise(fit.leverage[data.x.notna()], expected.leverage)


def test_slopes_by_level_far_from_the_origin():
    data = make_factor_frame(50, 10)
    data["x"] = np.round(data.x * 1024) / 1024
    fit = bh.lm("y ~ f * x", data.assign(x=data.x + 1e7))
    expected = solve_least_squares(DESIGN_BUILDERS["f * x"](data), data.y)
    assert_close(np.asarray(fit.coef)[50:], expected.coef[50:], scale=expected.compute_se()[50:])
    assert_close(np.asarray(fit.se)[50:], expected.compute_se()[50:])
    assert_close_normwise(fit.residuals, expected.residuals)
    assert_close_normwise(fit.leverage, expected.leverage)
