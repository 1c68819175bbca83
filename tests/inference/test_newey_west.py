"""Newey-West errors by time and unit against the dense kernel."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import betahat as bh
from assertions import assert_close, assert_raises_with, assert_vcov_close, assert_warns_with
from datasets import make_ill_conditioned_problem, make_sample, random_generators
from oracles import add_intercept, build_indicators, solve_least_squares, solve_least_squares_exactly

PANEL_VCOV = bh.newey_west(2, time="year", unit="firm")


def make_panel(rng, firm_count=12):
    """Return a shuffled, unbalanced panel with a year in which no firm is observed."""
    firm, year = np.divmod(np.arange(firm_count * 10), 10)
    data = make_sample(len(firm), rng.integers(1000)).assign(firm=firm, year=2000 + year + (year > 5))
    return data.iloc[rng.permutation(len(data))[: len(data) * 9 // 10]]


@settings(max_examples=15)
@given(random_generators, st.integers(0, 6), st.sampled_from([None, "w"]), st.booleans(), st.sampled_from([8, 90]))
def test_panels_match_the_dense_kernel(rng, lag, weights, is_absorbed, firm_count):
    data = make_panel(rng, firm_count)
    X = np.column_stack([build_indicators(data.firm) if is_absorbed else np.ones(len(data)), data.x, data.z])
    solution = solve_least_squares(X, data.y, data.get(weights))
    expected = solution.compute_newey_west_vcov(lag, data.year, data.firm)[-2:, -2:]
    formula = "y ~ x + z" + (" | firm" if is_absorbed else "")
    vcov = bh.newey_west(lag, "year", "firm")
    for fit in bh.lm(formula, data, weights=weights, vcov=vcov), bh.lm(formula, data, weights=weights).with_vcov(vcov):
        assert_vcov_close(fit.vcov[-2:, -2:], expected)
        assert fit.df_test == 9


def test_a_time_series_in_any_order_equals_row_order():
    formula, columns, X = make_ill_conditioned_problem("cubic in the year")
    shuffled = pd.DataFrame(columns).sample(frac=1, random_state=0)
    fit = bh.lm(formula, shuffled, vcov=bh.newey_west(3, time="x"))
    assert_vcov_close(fit.vcov, solve_least_squares_exactly(X, columns["y"]).compute_newey_west_vcov(3))


@pytest.mark.parametrize(
    "convert",
    [
        lambda year: pd.to_datetime(year.astype(str)),
        lambda year: pd.to_datetime(year.astype(str)).dt.to_period("Y"),
        lambda year: year.astype(str) + "-01",
        lambda year: pd.Categorical((year - 1995).astype(str), [str(number) for number in range(5, 16)]),
    ],
    ids=["timestamps", "periods", "ISO text", "declared order"],
)
def test_every_source_and_time_type(convert, tmp_path):
    data = make_panel(np.random.default_rng(0))
    expected = bh.lm("y ~ x | firm", data, vcov=PANEL_VCOV).se
    data = data.assign(year=convert(data.year), key=0)
    data.to_parquet(tmp_path / "panel.parquet", row_group_size=40)
    for source in data, tmp_path / "panel.parquet", dd.from_pandas(data, 3), lambda: iter([data[:50], data[50:]]):
        assert_close(bh.lm("y ~ x | firm", source, vcov=PANEL_VCOV).se, expected)
    assert_close(bh.lm_by("y ~ x | firm", data, "key", vcov=PANEL_VCOV).tidy().std_error, expected)


def test_rows_without_a_time_or_weight_are_dropped():
    data = make_panel(np.random.default_rng(0))
    data = data.assign(w=data.w.mask(data.year == 2003, 0), year=data.year.mask(data.x > 1.5))
    sample_rows = data[(data.w > 0) & data.year.notna()]
    solution = solve_least_squares(add_intercept(sample_rows.x), sample_rows.y, sample_rows.w)
    expected = solution.compute_newey_west_vcov(2, sample_rows.year, sample_rows.firm)
    assert_vcov_close(bh.lm("y ~ x", data, weights="w", vcov=PANEL_VCOV).vcov, expected)
    with assert_raises_with("year", "missing"):
        bh.lm("y ~ x", data, weights="w").with_vcov(PANEL_VCOV)


@pytest.mark.parametrize(
    ("call", "phrases"),
    [
        (lambda data: bh.lm("y ~ x | firm", data, vcov=bh.newey_west(2)), ["time=", "unit="]),
        (lambda data: bh.lm("y ~ x | firm", data).with_vcov(bh.newey_west(2)), ["time="]),
        (lambda data: bh.lm_by("y ~ x | firm", data, "g", vcov=bh.newey_west(2)), ["time="]),
        (lambda data: bh.lm("y ~ x", data, vcov=bh.newey_west(2, "year")), ["year = 2000", "unit="]),
        (lambda data: bh.lm("y ~ x", pd.concat([data, data]), vcov=PANEL_VCOV), ["year =", "firm ="]),
        (lambda data: bh.lm("y ~ x", data, vcov=bh.newey_west(10, "year", "firm")), ["11 periods", "year"]),
        (lambda data: bh.lm("y ~ x", data, vcov=bh.newey_west(1, "g", "firm")), ["g", "text"]),
        (lambda data: bh.lm("y ~ x", data, vcov=bh.newey_west(1, "yaer")), ["yaer", "year"]),
        (lambda data: bh.newey_west(1, unit="firm"), ["time="]),
        (lambda data: bh.newey_west(1, data.year), ["name"]),
    ],
)
def test_invalid_arguments_are_rejected(call, phrases):
    with assert_raises_with(*phrases):
        call(make_panel(np.random.default_rng(0)))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ scale(x)"])
def test_a_group_with_too_few_rows_for_the_lag_keeps_its_estimates(formula):
    data = make_sample(40).assign(key=np.arange(40) // 30)
    data.loc[35:, "y"] = np.nan
    with assert_warns_with("group 1", "lag"):
        fits = bh.lm_by(formula, data, "key", vcov=bh.newey_west(5))
    assert fits.tidy().estimate.notna().all()
    assert fits.tidy().std_error.isna().tolist() == [False, False, True, True]
    assert np.isnan(fits[1].se).all()
