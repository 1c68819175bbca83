"""Collinearity, extreme scales and degenerate fits."""

import numpy as np
import pytest

import betahat as bh
from assertions import (
    assert_close,
    assert_close_normwise,
    assert_matches_solution,
    assert_raises_with,
    assert_warns_with,
    contains_phrase,
    get_summary_notes,
)
from datasets import MODEL, build_design_matrix, make_ill_conditioned_problem, make_sample
from oracles import add_intercept, solve_least_squares, solve_least_squares_exactly

ROUND_TRIPS = {
    "none": lambda data: data,
    "15 digits": lambda data: data.assign(
        **{name: data[name].map("{:.15g}".format).map(float) for name in ["x", "z", "total"]}
    ),
    "float32 total": lambda data: data.astype({"total": "float32"}),
    "float32 parts": lambda data: data.astype({"x": "float32", "z": "float32"}),
    "float32 all": lambda data: data.astype({"x": "float32", "z": "float32", "total": "float32"}),
}


@pytest.mark.parametrize("round_trip", ROUND_TRIPS.values(), ids=ROUND_TRIPS)
@pytest.mark.parametrize("row_count", [120, 30_000])
def test_a_sum_of_earlier_columns_is_aliased(round_trip, row_count):
    data = make_sample(row_count)
    data = round_trip(data.assign(x=data.x + 5, total=data.x + 5 + data.z))
    fit = bh.lm("y ~ x + z + total + w", data)
    expected = solve_least_squares(add_intercept(data.x, data.z, np.zeros(row_count), data.w), data.y)
    assert_matches_solution(fit, expected)
    assert fit.rank == 4
    assert np.isnan([fit.tvalues["total"], fit.pvalues["total"], *fit.confint()[3], *fit.vcov[3]]).all()
    assert ["total", "NA"] in [line.split()[:2] for line in str(fit.summary()).splitlines()]


@pytest.mark.parametrize("value", [0, 0.1, 1e9])
def test_a_constant_column_is_aliased(data, value):
    fit = bh.lm("y ~ constant + x", data.assign(constant=value), weights="w")
    assert_matches_solution(fit, solve_least_squares(add_intercept(np.zeros(120), data.x), data.y, data.w))


@pytest.mark.parametrize("unit", [1e-7, 1e14])
def test_rescaling_aliases_no_column(data, unit):
    data["x"] *= unit
    assert_matches_solution(bh.lm(MODEL, data), solve_least_squares_exactly(build_design_matrix(data), data.y))


@pytest.mark.parametrize("name", ["epoch seconds", "cubic in the year"])
def test_shifting_aliases_no_column(name):
    formula, columns, _ = make_ill_conditioned_problem(name)
    fit = bh.lm(formula, columns)
    centered = bh.lm(formula, columns | {"x": columns["x"] - columns["x"][20]})
    assert fit.rank == len(fit.names)
    assert_close([fit.coef[-1], fit.se[-1], fit.rss], [centered.coef[-1], centered.se[-1], centered.rss])
    assert_close_normwise(fit.predict(columns), centered.fitted)


def test_nearly_collinear_columns_are_kept_and_reported(data):
    data["twin"] = data.x + 1e-9 * data.z
    fit = bh.lm("y ~ x + twin", data)
    assert_matches_solution(fit, solve_least_squares_exactly(add_intercept(data.x, data.twin), data.y))
    assert contains_phrase(get_summary_notes(fit), "twin")
    assert not contains_phrase(get_summary_notes(bh.lm("y ~ x + twin", data.assign(twin=data.z))), "twin")


def test_tol_sets_the_alias_threshold(data):
    fit = bh.lm("y ~ x + twin", data.assign(twin=data.x + 1e-9 * data.z), tol=1e-7)
    assert_matches_solution(fit, solve_least_squares(add_intercept(data.x, np.zeros(120)), data.y))


@pytest.mark.parametrize("unit", [1e200, 1e-200, 1e155, 1e-160])
@pytest.mark.parametrize("names", ["x", "y", "xy", "w"])
def test_extreme_magnitudes_are_accurate_or_rejected(data, unit, names):
    expected = solve_least_squares(add_intercept(data.x), data.y, data.w)
    x_unit, y_unit = (unit if name in names else 1 for name in "xy")
    try:
        fit = bh.lm("y ~ x", data.assign(**{name: data[name] * unit for name in names}), weights="w")
    except bh.BetahatError:
        return
    units = np.array([y_unit, y_unit / x_unit])
    assert_close(fit.coef, expected.coef * units)
    assert_close(fit.se, expected.compute_se() * units)
    assert_close(fit.r_squared, 1 - expected.rss / expected.compute_tss())


@pytest.mark.parametrize("row_count", [10, 120, 100_000])
@pytest.mark.parametrize("slope", [2, 0.1, 0])
def test_a_perfect_fit(row_count, slope):
    x = np.arange(float(row_count))
    fit = bh.lm("y ~ x", {"x": x, "y": 3 + slope * x})
    assert_close_normwise(fit.coef, [3, slope])
    assert 0 <= fit.rss <= row_count * (1e-15 * (3 + slope * row_count)) ** 2
    assert "perfect" in get_summary_notes(fit).lower()


def test_an_ordinary_summary_has_no_degeneracy_notes(data):
    text = get_summary_notes(bh.lm(MODEL, data)).lower()
    assert [word for word in ["perfect", "uncent", "deleted"] if word in text] == []


def test_r_squared_without_an_intercept_is_uncentered_and_noted(data):
    fit = bh.lm("y ~ 0 + x + z", data)
    rss = solve_least_squares(data[["x", "z"]], data.y).rss
    tss = data.y @ data.y
    assert_close([fit.r_squared, fit.f_statistic], [1 - rss / tss, (tss - rss) / 2 / (rss / 118)])
    assert "uncent" in get_summary_notes(fit).lower()


@pytest.fixture
def singleton_level_data(data):
    data.loc[37, "g"] = "alone"
    data.loc[2, "x"] = np.nan
    return data


@pytest.mark.parametrize("attribute", ["std_residuals", "studentized_residuals", "cooks_distance", "dffits"])
def test_leverage_one_has_no_studentized_values(singleton_level_data, attribute):
    fit = bh.lm(MODEL, singleton_level_data, weights="w")
    assert_close(fit.leverage[37], 1)
    assert list(np.flatnonzero(np.isnan(getattr(fit, attribute)))) == [2, 37]


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
def test_leverage_one_has_no_hc2_or_hc3(singleton_level_data, kind):
    with assert_warns_with(37):
        se = bh.lm(MODEL, singleton_level_data, vcov=kind).se
    assert np.isnan(np.asarray(se)).all()
    assert np.isfinite(np.asarray(bh.lm(MODEL, singleton_level_data, vcov="HC1").se)).all()


def test_integer_weights_equal_repeated_rows(data):
    repeat_counts = 1 + data.index.to_numpy() % 3
    fit = bh.lm(MODEL, data, weights=repeat_counts)
    repeated = bh.lm(MODEL, data.loc[data.index.repeat(repeat_counts)])
    assert_close(fit.coef, repeated.coef)
    assert_close_normwise(fit.leverage, np.bincount(data.index.repeat(repeat_counts), repeated.leverage))


@pytest.mark.parametrize("cluster", ["country", ["firm", "country"]])
def test_a_single_cluster_is_rejected(data, cluster):
    data["country"] = np.where(data.index == 0, "dropped", "only")
    data.loc[0, "x"] = np.nan
    with assert_raises_with("country"):
        bh.lm(MODEL, data, cluster=cluster)


@pytest.mark.parametrize("formula", ["y ~ 0", "y ~ 1 | g"])
def test_a_fit_without_coefficients_has_matrices_without_columns(formula):
    fit = bh.lm(formula, {"y": [1.0, 2, 4, 3], "g": list("abab")})
    assert np.shape(fit.model_matrix()) == np.shape(fit.dfbetas) == (4, 0)
