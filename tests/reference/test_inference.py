"""Inference on real data against R's stats, sandwich, lmtest, car and fixest. See inference.R."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import betahat as bh
from assertions import assert_close, assert_close_normwise, assert_pvalues_close
from datasets import load_r_dataset

CASES = json.loads(Path(__file__).with_name("inference.json").read_text())
TOLERANCE = 1e-8

# The warnings that R gives on these models too are tested elsewhere.
pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")


@cache
def load_case(name):
    case = CASES[name]
    data = load_r_dataset(*case["data"])
    return case, data, bh.lm(case["formula"], data, weights=case["weights"])


def get_estimable_mask(fit):
    return ~np.isnan(np.asarray(fit.coef))


def assert_table_close(table, expected):
    for column, values in expected.items():
        if column == "term":
            assert list(table.term) == values
        elif column == "p_value":
            assert_pvalues_close(table[column], values, TOLERANCE)
        else:
            assert_close(table[column], values, TOLERANCE)


@pytest.mark.parametrize("name", CASES)
def test_estimates(name):
    case, _, fit = load_case(name)
    assert list(fit.names) == case["names"]
    assert_close(fit.coef, case["coef"], TOLERANCE)
    assert_close([getattr(fit, key) for key in case["scalars"]], list(case["scalars"].values()), TOLERANCE)


@pytest.mark.parametrize(("name", "kind"), [(name, kind) for name in CASES for kind in CASES[name]["covariances"]])
def test_covariances(name, kind):
    case, data, fit = load_case(name)
    expected = case["covariances"][kind]
    if kind.split(" + ")[0] in data:
        fit = fit.with_vcov(cluster=kind.split(" + "))
    else:
        fit = fit.with_vcov(bh.newey_west(4) if kind == "NW" else kind)
    assert_close(np.asarray(fit.se)[get_estimable_mask(fit)], expected["se"], TOLERANCE)
    assert_pvalues_close(np.asarray(fit.pvalues)[get_estimable_mask(fit)], expected["pvalues"], TOLERANCE)

    _, second, *_, last = np.array(fit.names)[get_estimable_mask(fit)]
    joint = fit.test([f"{second} = 0", f"{second} - 2*{last} = 1"])
    assert joint.df_resid == expected["df"]
    # R's values are meaningless where the covariance of the tested coefficients is not positive definite.
    statistic, pvalue = expected["joint"] or (np.nan, np.nan)
    assert_close(joint.statistic, statistic, TOLERANCE)
    assert_pvalues_close(joint.pvalue, pvalue, TOLERANCE)
    statistic, pvalue = expected["overall"] or (np.nan, np.nan)
    assert_close(fit.f_statistic, statistic, TOLERANCE)
    assert_pvalues_close(fit.f_pvalue, pvalue, TOLERANCE)


@pytest.mark.parametrize("name", CASES)
def test_influence_and_intervals(name):
    case, data, fit = load_case(name)
    for statistic, expected in case["per_row"].items():
        assert_close_normwise(getattr(fit, statistic)[case["rows"]], expected, TOLERANCE)
    assert_close_normwise(fit.dfbetas[case["rows"]][:, get_estimable_mask(fit)], case["dfbetas"], TOLERANCE)
    for interval, expected in case["intervals"].items():
        assert_close_normwise(fit.predict(data.iloc[case["rows"]], interval=interval, level=0.9), expected, TOLERANCE)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("anova_type", [1, 2])
def test_anova(name, anova_type):
    case, _, fit = load_case(name)
    table = fit.anova(type=anova_type)
    assert list(table) == ["term", "df", "sum_sq", "mean_sq", "statistic", "p_value"]
    assert_table_close(table, case["anova"][anova_type - 1])
    assert_close(table.mean_sq, table.sum_sq / table.df)


@pytest.mark.parametrize("name", CASES)
def test_nested_models(name):
    case, data, fit = load_case(name)
    table = bh.anova(*(bh.lm(formula, data, weights=case["weights"]) for formula in case["smaller"]), fit)
    assert list(table) == list(case["nested"])
    assert_table_close(table, case["nested"])


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["robust_anova"]])
def test_analysis_of_variance_with_robust_errors(name):
    case, data, fit = load_case(name)
    robust = fit.with_vcov("HC3")
    smallest = bh.lm(case["smaller"][0], data, weights=case["weights"])
    assert_close(robust.anova(type=2).statistic, case["robust_anova"], TOLERANCE)
    assert_close(bh.anova(smallest, robust).statistic[1], case["robust_nested"], TOLERANCE)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["vif"]])
def test_vif(name):
    case, _, fit = load_case(name)
    vif = fit.vif()
    values = np.array(case["vif"]["values"])
    # car prints the degrees of freedom and the adjusted value only if some term has several columns.
    expected = values if values.shape[1] == 3 else values ** [1, 0, 0.5]
    assert list(dict(vif)) == case["vif"]["term"]
    assert_close(np.column_stack([vif, vif.df, vif.adjusted]), expected, TOLERANCE)


def assert_breusch_pagan(case, fit):
    result = fit.breusch_pagan()
    statistic, df, pvalue = case["breusch_pagan"]
    assert_close([result.statistic, result.df], [statistic, df], TOLERANCE)
    assert_pvalues_close(result.pvalue, pvalue, TOLERANCE)


@pytest.mark.parametrize("name", [name for name in CASES if not CASES[name]["weights"]])
def test_residual_diagnostics(name):
    case, _, fit = load_case(name)
    assert_breusch_pagan(case, fit)
    assert_close(fit.durbin_watson(), case["durbin_watson"], TOLERANCE)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["weights"]])
def test_weighted_breusch_pagan(name):
    case, _, fit = load_case(name)
    assert_breusch_pagan(case, fit)
