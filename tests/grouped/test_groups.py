"""`lm_by` equals a loop of `lm`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import betahat as bh
from assertions import assert_close, assert_close_normwise, assert_pvalues_close, assert_raises_with, assert_same_fit
from datasets import MODEL, make_ill_conditioned_problem, make_sample, random_generators
from oracles import solve_least_squares_exactly

OPTIONS = [{}, {"weights": "w"}, {"vcov": "HC1"}, {"weights": "w", "vcov": "HC3"}, {"vcov": bh.newey_west(2)}]


def assert_equals_loop(formula, data, by, **options):
    fits = bh.lm_by(formula, data, by, **options)
    keys = [by] if isinstance(by, str) else by
    groups = dict(iter(data.groupby(by)))
    assert (len(fits), list(fits)) == (len(groups), list(groups))
    tidy = fits.tidy()
    glance = fits.glance()
    assert list(tidy)[: len(keys) + 1] == [*keys, "term"]
    assert list(glance)[: len(keys)] == keys
    assert (len(tidy), len(glance)) == (len(groups) * tidy.term.nunique(), len(groups))

    tidy_by_key = dict(iter(tidy.groupby(by)))
    glance_by_key = dict(iter(glance.groupby(by)))
    for key, rows in groups.items():
        single_fit = bh.lm(formula, rows, **options)
        assert_same_fit(fits[key], single_fit)
        assert set(single_fit.names) <= set(tidy_by_key[key].term)
        expected = single_fit.tidy().set_index("term").reindex(tidy_by_key[key].term)
        for name in ["estimate", "std_error", "conf_low", "conf_high"]:
            assert_close(tidy_by_key[key][name], expected[name], scale=expected.std_error.to_numpy())
        assert_close(tidy_by_key[key].statistic, expected.statistic, scale=1)
        assert_pvalues_close(tidy_by_key[key].p_value, expected.p_value)
        assert_close(glance_by_key[key][list(single_fit.glance())], single_fit.glance(), scale=1)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x + log(w)", "y ~ x * g", "y ~ poly(x, 2) + scale(w)"])
@settings(max_examples=10)
@given(random_generators, st.sampled_from([*OPTIONS, {"cluster": "firm"}]), st.sampled_from(["key", ["label", "key"]]))
def test_groups_equal_a_loop(formula, rng, options, by):
    data = make_sample(500, rng.integers(1000))
    data["key"] = rng.choice([7, -2, 10, np.nan], 500, p=[0.45, 0.25, 0.25, 0.05])
    data["label"] = rng.choice(["south", "North"], 500)
    data["z"] = data.z.mask(rng.random(500) < 0.05)
    assert_equals_loop(formula, data, by, **options)


def test_a_group_may_lack_any_level_but_the_baseline():
    data = make_sample(240).assign(key=np.arange(240) % 3)
    is_excluded = ((data.key == 0) & (data.g == "b")) | ((data.key == 1) & (data.g == "c"))
    assert_equals_loop(MODEL, data[~is_excluded], "key")


def test_groups_with_absorbed_effects():
    assert_equals_loop("y ~ x + z | year", make_sample(300), "g", cluster="firm")


def test_weights_as_an_array(data):
    by_name, by_value = (bh.lm_by("y ~ x", data, "g", weights=weights).tidy() for weights in ("w", data.w.to_numpy()))
    pd.testing.assert_frame_equal(by_name, by_value)


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("options", [*OPTIONS, {"cluster": "firm"}], ids=str)
def test_a_degenerate_group_does_not_affect_the_others(data, options):
    data["key"] = np.repeat(["one row", "collinear", "all missing", "good"], [1, 30, 9, 80])
    data["z"] = data.z.mask(data.key == "collinear", 2 * data.x).mask(data.key == "all missing")
    tidy = bh.lm_by("y ~ x + z", data, "key", **options).tidy().set_index("key")
    for key in "good", "collinear":
        single_fit = bh.lm("y ~ x + z", data[data.key == key], **options)
        assert_close(tidy.loc[key, ["estimate", "std_error"]], np.column_stack([single_fit.coef, single_fit.se]))
    assert list(tidy.estimate["collinear"].isna()) == [False, False, True]
    assert tidy.estimate["one row"][1:].isna().all()
    assert tidy.std_error["one row"].isna().all()
    assert tidy.estimate["all missing"].isna().all()


def test_precision_escalates_by_group():
    formula, columns, X = make_ill_conditioned_problem("cubic in the year")
    ill_conditioned_group = pd.DataFrame(columns).assign(key=1)
    well_conditioned_groups = make_sample(60_000).assign(key=np.arange(60_000) % 500 + 2)
    data = pd.concat([well_conditioned_groups, ill_conditioned_group]).sample(frac=1, random_state=0)
    rows = bh.lm_by(formula, data, "key").tidy().head(4)
    exact = solve_least_squares_exactly(X, ill_conditioned_group.y)
    assert_close(rows.estimate, exact.coef)
    assert_close(rows.std_error, exact.compute_se())


def test_many_groups():
    data = make_sample(200_000).assign(key=np.random.default_rng(0).permutation(200_000) % 20_000)
    centered = data[["x", "y"]] - data.groupby("key")[["x", "y"]].transform("mean")
    slopes = (centered.x * centered.y).groupby(data.key).sum() / (centered.x**2).groupby(data.key).sum()
    tidy = bh.lm_by("y ~ x", pl.from_pandas(data), "key").tidy()
    assert isinstance(tidy, pl.DataFrame)
    assert_close_normwise(tidy.filter(term="x")["estimate"].to_numpy(), slopes)


def test_invalid_keys_are_rejected(data):
    with assert_raises_with("frim", "firm"):
        bh.lm_by("y ~ x", data, "frim")
    fits = bh.lm_by("y ~ x", data, "g")
    with pytest.raises((KeyError, bh.BetahatError), match="acme"):
        fits["acme"]


def test_editing_a_frame_of_results_does_not_change_the_fits(data):
    fits = bh.lm_by("y ~ x", data, "g")
    for make_frame in fits.tidy, fits.glance:
        frame = make_frame()
        expected = frame.copy()
        frame.loc[:, frame.select_dtypes(float).columns] = 0.0
        assert make_frame().equals(expected)
