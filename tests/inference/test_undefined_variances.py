"""A variance that is negative or rounding error is NaN, in every result that depends on it."""

import pickle

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from assertions import assert_close, assert_vcov_close, assert_warns_with
from datasets import MODEL, build_design_matrix, make_sample
from oracles import mask_negative_variances, solve_least_squares


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_an_indefinite_covariance_is_not_repaired(unit):
    data = make_sample(40).assign(firm=np.arange(40) % 5, year=np.arange(40) % 4, key=0)
    data["y"] *= unit
    solution = solve_least_squares(build_design_matrix(data), data.y)
    expected = mask_negative_variances(solution.compute_clustered_vcov(data.firm, data.year))
    assert np.isnan(np.diag(expected)).tolist() == [False, True, False, False, False]
    with assert_warns_with("x", "negative"):
        fit = bh.lm(MODEL, data, cluster=["firm", "year"])
    for model in fit, pickle.loads(pickle.dumps(fit)):
        assert_vcov_close(model.vcov, expected)
        assert_close(model.se, np.sqrt(np.diag(expected)))
        assert np.isnan([model.pvalues["x"], model.tvalues["x"], *model.confint()[1]]).all()
        with assert_warns_with("x = 0"):
            assert np.isnan(model.test("x = 0").pvalue)
        with assert_warns_with("negative"):
            assert model.predict({"x": 1e6, "z": 0, "g": "a"}, interval="confidence").lwr.isna().all()
    with assert_warns_with("x", "negative"):
        assert_close(bh.lm_by(MODEL, data, "key", cluster=["firm", "year"]).tidy().std_error, fit.se)


@pytest.mark.parametrize("row_count", [60, 100_000])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("formula", ["y ~ treated", "y ~ treated:post | treated + post", "y ~ factor(treated) * post"])
def test_scores_that_cancel_in_every_cluster(formula, weights, row_count):
    data = make_sample(row_count).assign(treated=np.arange(row_count) % 2, post=np.arange(row_count) // 2 % 2, key=0)
    data["y"] += 1e6
    with assert_warns_with("zero up to rounding", "cluster"):
        fit = bh.lm(formula, data, weights=weights, cluster="treated")
    with assert_warns_with("zero up to rounding"):
        switched = fit.with_vcov("iid").with_vcov(cluster="treated")
    with assert_warns_with("zero up to rounding", "group 0"):
        grouped = bh.lm_by(formula, data, "key", weights=weights, cluster="treated").tidy()
    assert np.isnan([fit.se, fit.pvalues, np.diag(fit.vcov), switched.se, grouped.std_error, grouped.p_value]).all()
    assert_close(grouped.estimate, fit.coef)


@pytest.mark.parametrize("row_count", [60, 100_000])
def test_only_the_affected_combination_is_undefined(row_count):
    data = make_sample(row_count)
    data["y"] = data.y.mask(data.g == "b", 0.1)
    fit = bh.lm("y ~ g", data, vcov="HC1")
    assert np.isfinite(fit.se).all()
    with assert_warns_with("positive definite"):
        assert np.isnan(fit.test("(Intercept) + gb = 0").pvalue)
    with assert_warns_with("zero up to rounding"):
        assert fit.predict({"g": list("abc")}, interval="confidence").lwr.isna().tolist() == [False, True, False]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("row_count", [60, 100_000])
def test_a_small_true_variance_is_kept(row_count):
    data = make_sample(row_count)
    data["y"] *= np.where(data.g == "b", 1e-9, 1)
    residuals = data.y - data.groupby("g").y.transform("mean")
    expected = (residuals**2).groupby(data.g).sum() ** 0.5 / data.groupby("g").size()
    assert_close(bh.lm("y ~ 0 + g", data, vcov="HC0").se, expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("vcov", ["iid", "HC1"])
def test_a_perfect_fit_tests_only_what_is_not_rounding_error(vcov):
    data = make_sample().assign(y=lambda frame: 0.1 + 0.3 * frame.x, key=0)
    fit = bh.lm("y ~ x + z", data, vcov=vcov)
    assert (fit.se < 1e-15).all()
    for tidy in fit.tidy(), bh.lm_by("y ~ x + z", data, "key", vcov=vcov).tidy():
        assert_close(tidy.p_value, [0, 0, np.nan], scale=1e-50)
    assert np.isnan([fit.test("x = 0.3").pvalue, fit.anova().p_value[1], fit.breusch_pagan().pvalue]).all()
    assert pd.isna(bh.anova(bh.lm("y ~ x", data), fit).p_value[1])
