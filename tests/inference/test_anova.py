"""Analysis of variance with a sandwich covariance, and the check that fits are nested."""

import pickle

import numpy as np
import pytest

import betahat as bh
from assertions import assert_close, assert_pvalues_close, assert_raises_with, assert_warns_with
from datasets import make_sample
from oracles import compute_wald_statistic, solve_least_squares

SANDWICH_OPTIONS = [{"vcov": "HC3"}, {"cluster": "firm"}]


@pytest.mark.parametrize("options", SANDWICH_OPTIONS, ids=str)
@pytest.mark.parametrize("formula", ["y ~ x + g + z + x:g", "y ~ 0 + g + x + I(2 * x) + z", "y ~ x + g + z | year"])
def test_sequential_tests_use_the_components_that_each_term_adds(data, formula, options):
    fit = bh.lm(formula, data, weights="w", **options)
    is_estimable = ~np.isnan(fit.coef)
    gram = np.linalg.inv(fit.with_vcov("iid").vcov[np.ix_(is_estimable, is_estimable)])
    first_slope_index = 1 if "(Intercept)" in fit.names else 0
    components = np.linalg.cholesky(gram).T[first_slope_index:]
    table = fit.anova()
    vcov = fit.vcov[np.ix_(is_estimable, is_estimable)]
    estimates = fit.coef.values[is_estimable]
    term_components = np.split(components, np.cumsum(table.df[:-2]))
    assert_close(
        table.statistic[:-1],
        [compute_wald_statistic(rows @ estimates, rows @ vcov @ rows.T) for rows in term_components],
    )
    assert_close(table.sum_sq, fit.with_vcov("iid").anova().sum_sq)
    assert_close(pickle.loads(pickle.dumps(fit)).anova().statistic, table.statistic)


def test_type_2_uses_the_degrees_of_freedom_of_the_clusters(data):
    fit = bh.lm("y ~ x + g + I(x + 1)", data, cluster="firm")
    table = fit.anova(type=2).set_index("term")
    assert_pvalues_close(table.p_value["g"], fit.test(["gb = 0", "gc = 0"]).pvalue)
    assert table.p_value[["x", "I(x + 1)"]].isna().all()


def test_a_term_with_more_columns_than_clusters_is_nan(data):
    with assert_warns_with("factor(year)", "positive definite"):
        assert bh.lm("y ~ x + factor(year)", data, cluster="g").anova().statistic.isna().tolist() == [False, True, True]


@pytest.mark.parametrize("options", [{}, *SANDWICH_OPTIONS], ids=str)
@pytest.mark.parametrize(
    ("smaller", "larger", "hypotheses"),
    [
        ("y ~ x", "y ~ z + x + g", ["z = 0", "gb = 0", "gc = 0"]),
        ("y ~ x", "y ~ poly(x, 3)", ["poly(x, 3)2 = 0", "poly(x, 3)3 = 0"]),
        ("y ~ I(x + z)", "y ~ x + z", ["x = z"]),
        ("y ~ x + offset(-z)", "y ~ x + z", ["z = -1"]),
        ("y ~ x", "y ~ x + z + offset(z)", ["z = -1"]),
        ("y ~ 0 + x", "y ~ x + z", ["(Intercept) = 0", "z = 0"]),
        ("y ~ x", "y ~ 0 + g + x", ["ga = gb", "gb = gc"]),
        ("y ~ I(g == 'c')", "y ~ g", ["gb = 0"]),
        ("y ~ x | year", "y ~ x + z | year", ["z = 0"]),
        ("y ~ I(x - z) | year + g", "y ~ x + z | g + year", ["x + z = 0"]),
    ],
)
def test_nested_fits_give_the_wald_test_of_their_restrictions(data, smaller, larger, hypotheses, options):
    data["y"] += 100
    for source in data, lambda: iter([data[:50], data[50:]]):
        fits = bh.lm(smaller, source, weights="w"), bh.lm(larger, source, weights="w", **options)
        expected = fits[1].test(hypotheses)
        for table in bh.anova(*fits), bh.anova(*fits[::-1]):
            assert_close([table.statistic[1], abs(table.df[1])], [expected.statistic, expected.df])
            assert_pvalues_close(table.p_value[1], expected.pvalue)


@pytest.mark.parametrize(
    ("smaller", "larger"),
    [
        ("y ~ x", "y ~ x | firm"),
        ("y ~ x | year", "y ~ x | firm + year"),
        ("y ~ x | year", "y ~ x + z + factor(year)"),
        ("y ~ x + year", "y ~ x | year"),
        ("y ~ x | I(firm %/% 3)", "y ~ x | firm"),
        ("y ~ x + g", "y ~ x | g^I(firm %% 2)"),
        ("y ~ year", "y ~ factor(year)"),
        ("y ~ x", "y ~ ns(x, 4)"),
        ("y ~ factor(many)", "y ~ factor(many %/% 2) * I(many %% 2) + x"),
    ],
)
def test_nesting_depends_on_column_spans_not_on_names(smaller, larger):
    data = make_sample(400).assign(many=np.arange(400) % 80)
    fits = bh.lm(smaller, data), bh.lm(larger, data)
    expected = (fits[0].rss - fits[1].rss) / (fits[0].df_resid - fits[1].df_resid) / fits[1].sigma ** 2
    assert_close(bh.anova(*fits).statistic[1], expected)


@pytest.mark.parametrize(
    "formulas",
    [
        ("y ~ z", "y ~ x + w"),
        ("y ~ z", "y ~ x"),
        ("y ~ log(w)", "y ~ poly(w, 3)"),
        ("y ~ x", "y ~ 0 + x + z + w"),
        ("y ~ x + offset(z)", "y ~ x + w"),
        ("y ~ x | year", "y ~ x | firm"),
        ("y ~ x | g", "y ~ x + factor(year)"),
        ("y ~ z", "y ~ x | firm"),
        ("y ~ z", "y ~ 1", "y ~ x + w"),
    ],
)
def test_non_nested_fits_are_rejected(data, formulas):
    fits = [bh.lm(formula, data) for formula in formulas]
    for models in fits, pickle.loads(pickle.dumps(fits)):
        with assert_raises_with("nested"):
            bh.anova(*models)


def test_equal_names_with_different_values_are_not_nested(data):
    other_data = data.assign(x=solve_least_squares(data[["z"]], data.w).residuals)
    with assert_raises_with("nested"):
        bh.anova(bh.lm("y ~ x", other_data), bh.lm("y ~ x + z", data))


def test_a_sandwich_cannot_test_absorbed_effects(data):
    with assert_raises_with("absorbed effects", "iid"):
        bh.anova(bh.lm("y ~ x", data), bh.lm("y ~ x + z | year", data, vcov="HC1"))
