"""HC2, HC3 and influence where one row has a large missing-value sentinel, against exact arithmetic."""

from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import betahat as bh
from assertions import assert_close, assert_warns_with
from datasets import make_sample
from oracles import add_intercept, build_treatment_contrasts, to_rational

ROW_COUNT = 48
SENTINEL = 999_999_999
SENTINEL_CELLS = {"x": [(5, "x")], "x and z": [(5, "x"), (5, "z")], "two rows": [(5, "x"), (40, "z")], "y": [(5, "y")]}
FORMULAS = ["y ~ x + z + g + factor(period)", "y ~ x + z + g | period", "y ~ x + z | g + period"]


def make_data(scenario, sentinel=SENTINEL):
    data = make_sample(ROW_COUNT).assign(period=np.arange(ROW_COUNT) % 4, key=0)
    for row, column in SENTINEL_CELLS[scenario]:
        data.loc[row, column] = sentinel
    return data


@cache
def compute_exact_results(scenario, weights, sentinel=SENTINEL):
    """Return each result for the coefficients of x and z, in rational arithmetic up to the final square root."""
    data = make_data(scenario, sentinel)
    X = to_rational(
        add_intercept(data.x, data.z, build_treatment_contrasts(data.g), build_treatment_contrasts(data.period))
    )
    y = to_rational(data.y)
    w = to_rational(data.w if weights else np.ones(ROW_COUNT))
    column_count = X.shape[1]
    tableau = np.hstack([(X * w[:, None]).T @ X, to_rational(np.eye(column_count))])
    for column in range(column_count):
        pivot_row = tableau[column] / tableau[column, column]
        tableau -= np.outer(tableau[:, column], pivot_row)
        tableau[column] = pivot_row
    bread = tableau[:, column_count:]
    sensitivities = (X * w[:, None]) @ bread
    residuals = y - X @ (y @ sensitivities)
    one_minus_leverage = 1 - (sensitivities * X).sum(axis=1)
    rss = w @ residuals**2
    df = ROW_COUNT - column_count
    deleted_sigmas = np.sqrt(((rss - w * residuals**2 / one_minus_leverage) / (df - 1)).astype(float))
    coefficient_changes = sensitivities[:, 1:3] * (residuals / one_minus_leverage)[:, None]
    studentized = (residuals.astype(float) * np.sqrt((w / one_minus_leverage).astype(float))) / deleted_sigmas
    leverage_odds = (1 - one_minus_leverage) / one_minus_leverage
    return {
        "HC2": np.sqrt((one_minus_leverage @ coefficient_changes**2).astype(float)),
        "HC3": np.sqrt((coefficient_changes**2).sum(axis=0).astype(float)),
        "leverage": (1 - one_minus_leverage).astype(float),
        "studentized_residuals": studentized,
        "cooks_distance": (
            w * residuals**2 / one_minus_leverage * leverage_odds * Fraction(df, column_count) / rss
        ).astype(float),
        "dffits": studentized * np.sqrt(leverage_odds.astype(float)),
        "dfbetas": coefficient_changes.astype(float)
        / deleted_sigmas[:, None]
        / np.sqrt(np.diag(bread)[1:3].astype(float)),
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("precision", ["double", "extended"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("scenario", SENTINEL_CELLS)
def test_results_match_exact_arithmetic(scenario, formula, weights, precision, monkeypatch):
    monkeypatch.setattr("betahat.settings.PRECISION", precision)
    data = make_data(scenario)
    expected = compute_exact_results(scenario, weights)
    # With effects absorbed, the other rows inherit the rounding error of a sentinel of 1e9 in two columns.
    tolerance = 1e-6 if scenario == "x and z" and "|" in formula else 1e-8
    for source in data, lambda: iter([data[:20], data[20:]]):
        fit = bh.lm(formula, source, weights=weights)
        for kind in "HC2", "HC3":
            assert_close(fit.with_vcov(kind).se[["x", "z"]], expected[kind], tolerance)
        for name in "leverage", "studentized_residuals", "cooks_distance", "dffits":
            assert_close(getattr(fit, name), expected[name], tolerance, scale=0.1)
        assert_close(fit.dfbetas[:, [fit.names.index("x"), fit.names.index("z")]], expected["dfbetas"], tolerance, 0.1)
    tidy = bh.lm_by(formula, data, "key", weights=weights, vcov="HC3").tidy().set_index("term")
    assert_close(tidy.std_error[["x", "z"]], expected["HC3"], tolerance)


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("sentinel", [9999, 10**7, 10**11])
def test_sentinels_of_other_magnitudes(formula, sentinel):
    fit = bh.lm(formula, make_data("x", sentinel), vcov="HC3")
    assert_close(fit.se[["x", "z"]], compute_exact_results("x", None, sentinel)["HC3"], 1e-8)


@pytest.mark.parametrize("row_count", [60, 50_000])
@pytest.mark.parametrize(
    "formula", ["y ~ x + perturbed", "y ~ x + perturbed | g", "y ~ x + perturbed | g + firm", "y ~ x + factor(id)"]
)
def test_an_exact_leverage_of_one_is_detected(formula, row_count):
    data = make_sample(row_count)
    data["perturbed"] = data.x + 0.7 * (data.index == 17)
    level_count = row_count // 2 if row_count < 99 else 40
    data["id"] = np.where(data.index == 17, 99, data.index // 2 % level_count)
    data.loc[16, "id"] = 0
    fit = bh.lm(formula, data, weights="w")
    assert np.flatnonzero(fit.leverage == 1).tolist() == np.flatnonzero(np.isnan(fit.cooks_distance)).tolist() == [17]
    with assert_warns_with("row 17", "leverage 1"):
        assert np.isnan(fit.with_vcov("HC3").se).all()
