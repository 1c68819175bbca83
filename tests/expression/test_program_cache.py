"""A cached program gives the result of a new one, whatever data it was compiled for."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import betahat as bh
from betahat.expression import program_cache

ROW_COUNT = 40
FORMULAS = ["y ~ g * log(x + 9)", "y ~ 0 + g:x + flag", "y ~ I(x^2) + g - g", "y ~ x + offset(x / 2) + (g)"]


def make_variant(seed):
    """Data of the same column names, whose types, levels, level order and missing values depend on `seed`."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(["a", "b", "c", "d"])[: rng.integers(3, 5)]
    g = np.resize(labels, ROW_COUNT).astype(object)
    y = rng.normal(size=ROW_COUNT)
    if rng.random() < 0.3:
        g[-1] = None
    if rng.random() < 0.3:
        y[g == labels[0]] = np.nan
    g = [g, pd.Categorical(g, categories=rng.permutation(labels)), np.arange(ROW_COUNT) % 3][rng.integers(3)]
    x = rng.normal(size=ROW_COUNT).astype(rng.choice(["f4", "f8"]))
    flag = (np.arange(ROW_COUNT) % 5 < 2).astype(rng.choice(["?", "f8"]))
    return pd.DataFrame({"y": y, "x": x, "g": g, "flag": flag})


def collect_results(formula, data):
    fit = bh.lm(formula, data)
    arrays = fit.coef, fit.se, fit.residuals, fit.predict(data[::-1], unseen="nan")
    return fit.names, [np.asarray(values).tobytes() for values in arrays]


@pytest.mark.parametrize("formula", FORMULAS)
@given(st.lists(st.integers(0, 200), min_size=2, max_size=6))
def test_results_do_not_depend_on_earlier_fits(formula, seeds):
    variants = list(map(make_variant, seeds))
    actual = [collect_results(formula, data) for data in variants + variants]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program_cache, "MAX_CACHED_COLUMNS", 0)
        expected = [collect_results(formula, data) for data in variants]
    assert actual == expected + expected


def test_other_values_of_the_same_schema_add_no_entry(monkeypatch):
    entries = {}
    monkeypatch.setattr(program_cache, "_entries", entries)
    data = make_variant(1).assign(g=np.resize(["a", "b"], ROW_COUNT))
    first = bh.lm("y ~ g * x", data)
    entry_count = len(entries)
    second = bh.lm("y ~ g * x", data.assign(y=2 * data.y))
    assert len(entries) == entry_count > 0
    np.testing.assert_allclose(second.coef, 2 * first.coef, rtol=1e-14)


def test_the_cache_is_bounded(monkeypatch):
    entries = {}
    monkeypatch.setattr(program_cache, "_entries", entries)
    monkeypatch.setattr(program_cache, "MAX_ENTRIES", 5)
    for power in range(1, 20):
        bh.lm(f"y ~ I(x / {power})", make_variant(1))
        assert 0 < len(entries) <= 5


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": [1.0, 2, 4], "x": [1.0, 2, 3], "w": [0.0, 0, 0]}, "every complete row has a weight of zero"),
        ({"y": [1.0, np.nan], "x": [np.nan, 2], "w": [1.0, 1]}, "each of them has a missing value"),
    ],
)
@pytest.mark.parametrize("max_entries", [1, 2, 3, 256])
def test_a_failed_fit_does_not_affect_a_later_one(monkeypatch, data, message, max_entries):
    monkeypatch.setattr(program_cache, "_entries", {})
    monkeypatch.setattr(program_cache, "MAX_ENTRIES", max_entries)
    with pytest.raises(bh.BetahatError, match=message):
        bh.lm("y ~ x", data, weights="w")
    fit = bh.lm("y ~ x", {"y": [1.0, 2, 4], "x": [1.0, 2, 3], "w": [1.0, 1, 1]}, weights="w")
    assert fit.coef["x"] == pytest.approx(1.5, rel=1e-14)
