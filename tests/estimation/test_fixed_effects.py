"""Absorbed effects give the fit with one indicator column per level."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import betahat as bh
from assertions import (
    assert_close,
    assert_close_normwise,
    assert_matches_solution,
    assert_pvalues_close,
    assert_raises_with,
    assert_same_fit,
    assert_vcov_close,
    assert_warns_with,
    contains_phrase,
    expand_to_all_rows,
    get_summary_notes,
)
from datasets import PANEL_SHAPES, make_panel, make_sample, random_generators
from oracles import (
    build_indicators,
    compute_non_singleton_mask,
    compute_wald_statistic,
    encode_groups,
    solve_least_squares,
)

SLOPE_BLOCK = np.s_[-2:, -2:]


def encode_effects(data, effects):
    return [encode_groups(*(data[name] for name in effect.split("^"))) for effect in effects.split(" + ")]


def solve_with_indicators(data, effects, regressors=("x", "z"), weights=None):
    """Return the mask of non-singleton rows, and the dense fit on those rows with the regressors last."""
    is_used = compute_non_singleton_mask(*encode_effects(data, effects))
    data = data[is_used]
    X = np.column_stack([*map(build_indicators, encode_effects(data, effects)), data[list(regressors)]])
    return is_used, solve_least_squares(X, data.y, data.get(weights))


def make_seeded_panel(shape, worker_count=24):
    return make_panel(shape, np.random.default_rng(0), worker_count)


@pytest.mark.parametrize("shape", PANEL_SHAPES)
@pytest.mark.parametrize("effects", ["worker", "worker + firm", "firm + worker", "worker + firm^year"])
@settings(max_examples=8)
@given(random_generators, st.sampled_from([None, "w"]))
def test_absorbed_equals_indicators(shape, effects, rng, weights):
    # In a chain, most firms have one row a year, and dropping those singletons would cascade to every row.
    data = make_panel(shape, rng)
    data = data.assign(year=data.firm % 2) if shape == "chain" else data
    is_used, expected = solve_with_indicators(data, effects, weights=weights)
    fit = bh.lm(f"y ~ x + z | {effects}", data, weights=weights)
    assert (list(fit.names), fit.rank) == (["x", "z"], 2)
    assert_matches_solution(fit, expected)
    for attribute_name in ["residuals", "fitted", "leverage"]:
        assert_close_normwise(
            getattr(fit, attribute_name), expand_to_all_rows(getattr(expected, attribute_name), is_used)
        )
    assert_vcov_close(fit.with_vcov("HC1").vcov, expected.compute_vcov("HC1")[SLOPE_BLOCK])


@pytest.mark.parametrize("shape", PANEL_SHAPES)
@settings(max_examples=8)
@given(random_generators, st.sampled_from([None, "w"]))
def test_three_effects(shape, rng, weights):
    # Degrees of freedom are guaranteed exact for two effects only, so they are excluded from this comparison.
    data = make_panel(shape, rng)
    is_used, expected = solve_with_indicators(data, "worker + firm + year", weights=weights)
    fit = bh.lm("y ~ x + z | worker + firm + year", data, weights=weights, vcov="HC0")
    assert_close_normwise(fit.coef, expected.coef[-2:])
    assert_vcov_close(fit.vcov, expected.compute_vcov("HC0")[SLOPE_BLOCK])
    assert_close_normwise(fit.residuals, expand_to_all_rows(expected.residuals, is_used))
    assert_close_normwise(fit.leverage, expand_to_all_rows(expected.leverage, is_used))


@pytest.mark.parametrize("effects", ["firm", "firm + year", "firm + year + g", "firm + g^year"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_statistics_equal_those_of_the_indicator_fit(effects, weights):
    data = make_sample(400)
    _, expected = solve_with_indicators(data, effects, weights=weights)
    _, effects_only = solve_with_indicators(data, effects, [], weights)
    fit = bh.lm(f"y ~ x + z | {effects}", data, weights=weights)
    assert_matches_solution(fit, expected)
    assert contains_phrase(get_summary_notes(fit), "iid")
    unexplained_fraction = expected.rss / expected.compute_tss()
    assert_close(
        [fit.r_squared, fit.adj_r_squared],
        [1 - unexplained_fraction, 1 - unexplained_fraction * 399 / expected.df_resid],
    )
    assert_close(fit.within_r_squared, 1 - expected.rss / effects_only.rss)
    assert_close([fit.loglik, fit.aic], [expected.loglik, 2 * (expected.rank + 1 - expected.loglik)])
    assert_close(fit.f_statistic, compute_wald_statistic(expected.coef[-2:], expected.compute_vcov()[SLOPE_BLOCK]))
    for kind in "HC2", "HC3":
        assert_vcov_close(fit.with_vcov(kind).vcov, expected.compute_vcov(kind)[SLOPE_BLOCK])
    assert_close_normwise(fit.std_residuals, expected.std_residuals)
    assert_close_normwise(fit.cooks_distance, expected.cooks_distance)


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("effects", [["firm"], ["firm", "year"]])
@pytest.mark.parametrize("weights", [None, "w"])
def test_influence_and_prediction_equal_those_with_factors(data, effects, weights):
    fit = bh.lm("y ~ poly(x, 2) + g + offset(z) | " + " + ".join(effects), data, weights=weights)
    factor_terms = "".join(f" + factor({effect})" for effect in effects)
    dense_fit = bh.lm("y ~ poly(x, 2) + g + offset(z)" + factor_terms, data, weights=weights)
    assert list(fit.names) == list(dense_fit.names)[1:5]
    assert_close_normwise(fit.studentized_residuals, dense_fit.studentized_residuals)
    assert_close_normwise(fit.dffits, dense_fit.dffits)
    assert_close_normwise(fit.dfbetas, dense_fit.dfbetas[:, 1:5])
    new_data = make_sample(30, seed=1)
    new_data.loc[3, "firm"] = np.nan
    assert_close_normwise(fit.predict(new_data), dense_fit.predict(new_data))
    for interval in "confidence", "prediction":
        assert_close_normwise(fit.predict(new_data, interval=interval), dense_fit.predict(new_data, interval=interval))


@pytest.mark.parametrize(
    ("effects", "cluster", "effect_parameter_count"),
    [
        ("firm", ["firm"], 1),
        ("firm", ["sector"], 1),
        ("firm", ["year"], 15),
        ("sector", ["firm"], 5),
        ("firm + year", ["firm"], 8),
        ("firm + year", ["g"], 22),
        ("firm + year", ["firm", "year"], 1),
        ("firm + sector", ["sector"], 1),
        ("firm^g + year", ["firm"], 8),
    ],
)
def test_effects_nested_in_a_cluster_are_not_counted(effects, cluster, effect_parameter_count):
    data = make_sample(600)
    data["sector"] = data.firm // 3
    _, expected = solve_with_indicators(data, effects, weights="w")
    cluster_ids = [data[name] for name in cluster]
    vcov = expected.compute_clustered_vcov(*cluster_ids, parameter_count=2 + effect_parameter_count)[SLOPE_BLOCK]
    fit = bh.lm(f"y ~ x + z | {effects}", data, weights="w", cluster=cluster)
    assert_vcov_close(fit.vcov, vcov)
    t_statistics = expected.coef[-2:] / np.sqrt(np.diag(vcov))
    assert_pvalues_close(fit.pvalues, 2 * stats.t.sf(np.abs(t_statistics), data[cluster].nunique().min() - 1))


def test_singletons_are_dropped_repeatedly_and_counted(data):
    # Each of these rows becomes a singleton only after the next one is dropped.
    singleton_chain = make_sample(11, seed=1).assign(
        firm=100 + np.arange(11) // 2, year=2007 + (np.arange(11) + 1) // 2
    )
    fit = bh.lm("y ~ x + z | firm + year", pd.concat([data, singleton_chain]), cluster="firm")
    assert_same_fit(fit, bh.lm("y ~ x + z | firm + year", data, cluster="firm"))
    assert list(np.flatnonzero(np.isnan(fit.residuals))) == list(range(120, 131))
    assert any(
        "singleton" in line.lower() and contains_phrase(line, 11) for line in get_summary_notes(fit).splitlines()
    )


@pytest.mark.parametrize(("name", "value"), [("x", np.nan), ("w", 0)])
def test_dropped_rows_can_leave_a_singleton_or_an_empty_level(data, name, value):
    data.loc[data.index[data.firm == 3][1:].union(data.index[data.firm == 4]), name] = value
    filtered = data[~data.firm.isin([3, 4])]
    assert_same_fit(*(bh.lm("y ~ x | firm + year", frame, weights="w") for frame in (data, filtered)))


def test_a_sample_of_only_singletons_is_rejected(data):
    with pytest.raises(bh.BetahatError, match="singleton"):
        bh.lm("y ~ x | row", data.assign(row=data.index))


@pytest.mark.parametrize(("shape", "worker_count"), [(shape, 24) for shape in PANEL_SHAPES] + [("chain", 300)])
def test_a_regressor_that_the_effects_absorb(shape, worker_count):
    data = make_seeded_panel(shape, worker_count)
    data["tenure"] = np.sqrt(data.worker) + 100 * np.sin(data.firm)
    is_used, expected = solve_with_indicators(data, "worker + firm", ["x", "tenure", "z"])
    fit = bh.lm("y ~ x + tenure + z | worker + firm", data)
    assert np.isnan(fit.coef["tenure"])
    assert_matches_solution(fit, expected)
    assert_close_normwise(fit.residuals, expand_to_all_rows(expected.residuals, is_used))
    assert ["tenure", "NA"] in [line.split()[:2] for line in str(fit.summary()).splitlines()]


def test_a_long_chain():
    # Every pair of a worker and a firm is a bridge, so the effects span exactly the indicators of the pairs.
    data = make_seeded_panel("chain", 30_000)
    values = data[["x", "z", "y"]]
    demeaned = values - values.groupby([data.worker, data.firm]).transform("mean")
    expected = solve_least_squares(demeaned[["x", "z"]], demeaned.y)
    fit = bh.lm("y ~ x + z | worker + firm", data)
    assert fit.df_resid == 60_000 - 2
    assert_close(fit.coef, expected.coef)
    assert_close_normwise(fit.residuals, expected.residuals, 1e-8)


def test_a_large_balanced_panel():
    # In a balanced panel, demeaning by each effect in sequence is exact.
    data = make_sample(240_000).assign(firm=np.arange(240_000) // 400, year=np.arange(240_000) % 400)
    demeaned = data[["x", "z", "y"]]
    for effect in "firm", "year":
        demeaned = demeaned - demeaned.groupby(data[effect]).transform("mean")
    expected = solve_least_squares(demeaned[["x", "z"]], demeaned.y)
    fit = bh.lm("y ~ x + z | firm + year", data, cluster="firm")
    assert_close(fit.coef, expected.coef)
    assert_vcov_close(fit.vcov, expected.compute_clustered_vcov(data.firm, parameter_count=402))


@pytest.mark.parametrize("effects", ["firm", "firm + year"])
def test_large_effects_lose_no_precision(data, effects):
    data[["x", "y"]] = np.round(data[["x", "y"]] * 1024) / 1024
    shifted = data.assign(x=data.x + 1e7 * data.firm, y=data.y - 1e8 * data.firm)
    assert_matches_solution(bh.lm(f"y ~ x + z | {effects}", shifted), solve_with_indicators(data, effects)[1])


ID_CONVERTERS = {
    "negative": lambda codes: -codes,
    "huge": lambda codes: 2**62 + codes,
    "int64 extremes": lambda codes: np.where(codes % 2, 2**63 - 1 - codes, -(2**63) + codes),
    "unsigned": lambda codes: np.uint64(2**64 - 1) - codes.astype("uint64"),
    "float": lambda codes: codes / 10 - 0.7,
    "signed zero": lambda codes: np.where((codes == 0) & (np.arange(len(codes)) % 2 == 0), -0.0, codes),
    "text": lambda codes: np.char.add("firm ", codes.astype(str)),
    "numeric text": lambda codes: (codes / 4).astype(str),
    "date": lambda codes: codes.astype("datetime64[D]"),
    "nanoseconds": lambda codes: (17 * 10**17 + codes).astype("datetime64[ns]"),
}


@pytest.mark.parametrize("convert_ids", ID_CONVERTERS.values(), ids=ID_CONVERTERS)
@pytest.mark.parametrize("library", [dict, pl.DataFrame])
def test_ids_of_any_type(data, convert_ids, library):
    columns = {name: data[name].to_numpy() for name in ["y", "x", "year"]} | {"firm": convert_ids(data.firm.to_numpy())}
    fit, expected = (bh.lm("y ~ x | firm + year", source, cluster="firm") for source in (library(columns), data))
    assert_same_fit(fit, expected)
    assert_close_normwise(fit.predict(library(columns)), expected.fitted)


@pytest.mark.parametrize("effects", ["firm", "firm + year", "firm + g^year"])
def test_fixed_effects_sum_to_the_fitted_values(effects):
    data = make_sample(400)
    fit = bh.lm(f"y ~ x + z | {effects}", data, weights="w")
    assert list(fit.fixed_effects) == effects.split(" + ")
    total = data[["x", "z"]].to_numpy() @ np.asarray(fit.coef)
    for label, values in fit.fixed_effects.items():
        keys = list(zip(data.g, data.year, strict=True)) if "^" in label else data[label].tolist()
        assert len(values) == len(set(keys))
        total += [values[key] for key in keys]
    assert_close_normwise(total, fit.fitted)


def test_effects_with_no_regressor(data):
    fit = bh.lm("y ~ 1 | firm", data)
    assert (len(fit.names), fit.df_resid) == (0, 105)
    assert_close_normwise(fit.fitted, data.groupby("firm").y.transform("mean"))


def test_an_unseen_level_of_an_effect(data):
    fit = bh.lm("y ~ x | firm + year", data)
    new_data = data.head(3).copy()
    new_data.loc[1, "year"] = 1987
    with assert_raises_with("year", 1987):
        fit.predict(new_data)
    assert_close_normwise(fit.predict(new_data, unseen="nan"), fit.fitted[:3] * [1, np.nan, 1])


def test_levels_of_different_components_cannot_be_combined():
    data = make_seeded_panel("disconnected")
    fit = bh.lm("y ~ x | worker + firm", data)
    new_data = data.head(3).copy()
    new_data.loc[1, "firm"] = (new_data.firm[1] + 3) % 9
    with assert_warns_with():
        assert_close_normwise(fit.predict(new_data), fit.fitted[:3] * [1, np.nan, 1])


def test_intervals_need_iid_errors(data):
    fit = bh.lm("y ~ x | firm", data, cluster="firm")
    with assert_raises_with("iid"):
        fit.predict(data, interval="prediction")
