"""Cases of ANOVA and diagnostics that R leaves undefined or rejects. tests/reference compares the others with R."""

import numpy as np
import pytest

import betahat as bh
from assertions import assert_close, assert_raises_with
from datasets import MODEL, build_design_matrix
from oracles import add_intercept, solve_least_squares


def test_vif_matches_the_auxiliary_regression_for_any_covariance(data):
    data["z"] += data.x
    auxiliary = solve_least_squares(add_intercept(data.z, data.year), data.x, data.w)
    vif = bh.lm("y ~ x + z + year", data, weights="w", vcov="HC3").vif()
    assert_close(vif["x"], auxiliary.compute_tss() / auxiliary.rss)


def test_vif_without_an_intercept_is_uncentered(data):
    auxiliary = solve_least_squares(data[["w"]], data.year)
    vif = bh.lm("y ~ 0 + year + w", data).vif()
    assert_close(vif["year"], auxiliary.compute_tss(is_centered=False) / auxiliary.rss)


def test_weighted_durbin_watson_uses_scaled_residuals(data):
    scaled = solve_least_squares(build_design_matrix(data), data.y, data.w).residuals * np.sqrt(data.w.to_numpy())
    assert_close(bh.lm(MODEL, data, weights="w").durbin_watson(), np.sum(np.diff(scaled) ** 2) / np.sum(scaled**2))


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x + z"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_breusch_pagan_regresses_squared_weighted_residuals_on_a_constant_and_the_regressors(data, formula, weights):
    data["w"] = data.w.mask(data.index < 5, 0)
    sample_rows = data[data.w > 0] if weights else data
    X = add_intercept(sample_rows.x, sample_rows.z)
    design_matrix = X[:, 1:] if "0" in formula else X
    solution = solve_least_squares(design_matrix, sample_rows.y, sample_rows.get(weights))
    auxiliary = solve_least_squares(X, solution.weights * solution.residuals**2)
    result = bh.lm(formula, data, weights=weights).breusch_pagan()
    assert_close([result.statistic, result.df], [len(sample_rows) * (1 - auxiliary.rss / auxiliary.compute_tss()), 2])


def test_diagnostics_respect_an_offset(data):
    fit = bh.lm("y ~ x + offset(z)", data)
    subtracted_fit = bh.lm("I(y - z) ~ x", data)
    assert_close(fit.durbin_watson(), subtracted_fit.durbin_watson())
    assert_close(fit.breusch_pagan().statistic, subtracted_fit.breusch_pagan().statistic)
    assert_close(fit.anova().sum_sq, subtracted_fit.anova().sum_sq)


def test_fits_on_different_rows_are_not_compared(data):
    data = data.assign(a=data.z.mask(data.index == 3), b=data.z.mask(data.index == 4))
    for smaller, larger in [("y ~ x", "y ~ x + a"), ("y ~ a", "y ~ x + b")]:
        fits = bh.lm(smaller, data), bh.lm(larger, data)
        with assert_raises_with("rows"):
            bh.anova(*fits)


@pytest.mark.parametrize(
    ("call", "phrases"),
    [
        (lambda data: bh.anova(bh.lm("y ~ x", data), bh.lm("w ~ x + z", data)), ["response"]),
        (lambda data: bh.anova(bh.lm("y ~ x", data), bh.lm("y ~ x + z", data, weights="w")), []),
        (lambda data: bh.lm(MODEL, data).anova(type=4), ["type"]),
        (lambda data: bh.lm("y ~ x + z + I(x + z)", data).vif(), ["I(x + z)"]),
        (lambda data: bh.lm("y ~ g", data).vif(), []),
        (lambda data: bh.lm("y ~ 1", data).breusch_pagan(), []),
    ],
)
def test_invalid_arguments_are_rejected(data, call, phrases):
    with assert_raises_with(*phrases):
        call(data)
