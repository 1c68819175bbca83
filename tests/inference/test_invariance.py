"""Covariances and tests do not depend on the order of terms or rows, the units of columns or the scale of weights."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import betahat as bh
from assertions import assert_close
from datasets import random_generators

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

COVARIANCES = {
    **{kind: {"vcov": kind} for kind in ("iid", "HC0", "HC1", "HC2", "HC3")},
    "row order": {"vcov": bh.newey_west(2)},
    "panel": {"vcov": bh.newey_west(2, time="year", unit="firm")},
    "one-way": {"cluster": "firm"},
    "two-way": {"cluster": ["firm", "year"]},
    "three-way": {"cluster": ["firm", "year", "g"]},
}
TOLERANCE = 1e-7


def make_panel(rng):
    firm_count = rng.integers(12, 200)
    year_count = rng.integers(5, 10)
    firm, year = np.divmod(np.arange(firm_count * year_count), year_count)
    x, z, noise = rng.normal(size=(3, len(firm)))
    columns = {"firm": firm, "year": year, "x": x + year / 4, "assets": np.exp(z), "w": rng.uniform(0.3, 3, len(firm))}
    frame = pd.DataFrame(columns | {"y": 0.1 * x + noise * np.exp(x / 3), "g": rng.choice(list("abc"), len(firm))})
    return frame[rng.random(len(frame)) < 0.95]


def compute_results(data, terms, effects, options, units):
    """Return every result in the original units, in an order that does not depend on the order of `terms`."""
    fit = bh.lm(f"y ~ {' + '.join(terms)}{effects}", data, weights="w", **options)
    names = sorted(fit.names)
    order = [fit.names.index(name) for name in names]
    scale_factors = np.array([units.get(name, 1) for name in names]) / units["y"]
    iid_errors = fit.with_vcov("iid").se.values[order] * scale_factors
    restriction = f"{units['x'] / units['y']} * x - {units['assets'] / units['y']} * assets = 0.1"
    smaller = bh.lm(f"y ~ x{effects}", data, weights="w")
    results = {
        "t": fit.tvalues.values[order],
        "p": fit.pvalues.values[order],
        "vcov": fit.vcov[np.ix_(order, order)] * np.outer(scale_factors / iid_errors, scale_factors / iid_errors),
        "overall F": fit.f_statistic,
        "single": fit.test(restriction).statistic,
        "joint": fit.test([restriction, "gb = 0"]).statistic,
        "type 2": fit.anova(type=2).sort_values("term").statistic,
        "nested": bh.anova(smaller, fit).statistic[1],
        "rmse": fit.rmse / units["y"],
        "vif": [fit.vif()[term] for term in sorted(terms)],
        "cooks": np.sort(fit.cooks_distance),
    }
    if not effects:
        results["Breusch-Pagan"] = fit.breusch_pagan().statistic
        results["intervals"] = fit.predict(data.sort_index()[:5], interval="prediction") / units["y"]
    return results


@pytest.mark.parametrize(
    ("covariance", "effects"),
    [
        (name, effects)
        for name in COVARIANCES
        for effects in ("", " | firm")
        if (name, effects) != ("row order", " | firm")
    ],
)
@settings(max_examples=6)
@given(random_generators, st.permutations(["x", "assets", "g", "factor(year)"]))
def test_results_are_invariant(covariance, effects, rng, terms):
    data = make_panel(rng)
    options = COVARIANCES[covariance]
    expected = compute_results(data, sorted(terms), effects, options, dict.fromkeys(["y", "x", "assets"], 1.0))
    units = dict(zip(["y", "x", "assets", "w"], (10 ** rng.uniform(-9, 9, 4)).tolist(), strict=True))
    transformed = data.assign(**{name: data[name] * unit for name, unit in units.items()})
    if covariance != "row order":
        transformed = transformed.iloc[rng.permutation(len(data))]
    actual = compute_results(transformed, terms, effects, options, units)
    for name, values in expected.items():
        assert_close(actual[name], values, TOLERANCE, scale=1)


@pytest.mark.parametrize("cluster", ["firm", ["firm", "year"]])
@settings(max_examples=10)
@given(random_generators)
def test_indicators_and_absorbed_effects_give_the_same_variances(cluster, rng):
    data = make_panel(rng).assign(assets=lambda frame: frame.assets * 1e10, period=lambda frame: frame.index % 4)
    indicator_fit = bh.lm("y ~ x + assets + factor(period)", data, cluster=cluster)
    absorbed_fit = bh.lm("y ~ x + assets | period", data, cluster=cluster)
    if data.groupby("period").year.nunique().max() > 1:  # An effect within clusters is not counted as parameters.
        assert_close(indicator_fit.se[["x", "assets"]], absorbed_fit.se, TOLERANCE)
