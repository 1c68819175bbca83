"""Predictions apply the fit's stored levels and transform state, and learn nothing from the new rows."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import betahat as bh
from assertions import assert_close_normwise, assert_raises_with, assert_warns_with, expand_to_all_rows
from datasets import MODEL, build_design_matrix, make_sample
from oracles import solve_least_squares


@pytest.mark.parametrize(
    "term", ["scale(x)", "poly(x, 3)", "ns(x, 4)", "bs(x, df = 5)", "cut(x, 3)", "I(x - mean(x))", "I(x / sd(x)):g"]
)
def test_stateful_transforms_reuse_their_state(data, term):
    fit = bh.lm(f"y ~ z + {term}", data)
    for rows in [[37], [5, 5, 90], list(range(60))]:
        assert_close_normwise(fit.predict(data.iloc[rows]), fit.fitted[rows])


@pytest.mark.parametrize(("term", "degree"), [("poly(x, 3)", 3), ("scale(x)", 1), ("I(x - mean(x))", 1)])
def test_stateful_transforms_extrapolate(data, term, degree):
    x = np.array([-7.0, 0.25, 11.0])
    expected = np.polyval(np.polyfit(data.x, data.y, degree), x)
    assert_close_normwise(bh.lm(f"y ~ {term}", data).predict({"x": x}), expected)


@pytest.mark.parametrize(
    ("term", "name", "level"),
    [("brand", "brand", "acme"), ("x:brand", "brand", "acme"), ("factor(year)", "year", 1987)],
)
def test_an_unseen_level_is_rejected_or_nan(data, term, name, level):
    data["brand"] = data.g
    fit = bh.lm(f"y ~ {term}", data)
    new_data = data.head(3).copy()
    new_data.loc[1, name] = level
    with assert_raises_with(name, level):
        fit.predict(new_data)
    assert_close_normwise(fit.predict(new_data, unseen="nan"), fit.fitted[:3] * [1, np.nan, 1])


def test_a_level_seen_only_in_dropped_rows_is_unseen(data):
    data.loc[0, ["y", "g"]] = np.nan, "acme"
    with assert_raises_with("acme"):
        bh.lm(MODEL, data).predict(data)


@pytest.mark.parametrize(
    "convert",
    [
        lambda new_data: new_data,
        lambda new_data: new_data.assign(g=pd.Categorical(new_data.g, ["unused", "c", "b"])),
        lambda new_data: new_data.astype({"year": float}).iloc[:, ::-1],
        lambda new_data: new_data.to_dict("list"),
        pa.table,
        pl.from_pandas,
        lambda new_data: pl.from_pandas(new_data).cast({"g": pl.Enum(["c", "b"]), "year": pl.Int16}),
    ],
)
def test_fewer_levels_in_another_order_or_library(data, convert):
    fit = bh.lm("y ~ x * g + factor(year)", data.astype({"g": "category"}))
    is_selected = (data.g != "a") & (data.year > 2003)
    assert_close_normwise(fit.predict(convert(data.loc[is_selected, ["x", "g", "year"]])), fit.fitted[is_selected])


@pytest.mark.parametrize("name", ["x", "z", "g"])
def test_a_missing_value_affects_only_its_row(data, name):
    fit = bh.lm("y ~ poly(x, 2) + z + g", data)
    is_used = data.index != 37
    new_data = data.assign(y=np.nan, **{name: data[name].where(is_used)})
    assert_close_normwise(fit.predict(new_data), expand_to_all_rows(fit.fitted[is_used], is_used))
    expected = fit.predict(data, interval="prediction").to_numpy()
    assert_close_normwise(fit.predict(new_data, interval="prediction"), expand_to_all_rows(expected[is_used], is_used))


def test_omitted_data_gives_fitted_values_and_empty_data_gives_an_empty_array(data):
    data.loc[37, "x"] = np.nan
    fit = bh.lm(MODEL, data)
    assert_close_normwise(fit.predict(), fit.fitted)
    assert fit.predict(data.head(0)).shape == (0,)


def test_non_estimable_rows_of_a_rank_deficient_fit_are_nan(data):
    fit = bh.lm("y ~ x + z + total", data.assign(total=data.x + data.z))
    new_data = data.head(3).assign(total=(data.x + data.z)[:3] + np.array([0, 0.5, 0]))
    with assert_warns_with():
        assert_close_normwise(fit.predict(new_data), fit.fitted[:3] * [1, np.nan, 1])


def test_an_empty_cell_is_not_estimable(data):
    data["high"] = data.z > 0
    is_in_empty_cell = (data.g == "a") & ~data.high
    fit = bh.lm("y ~ g * high", data[~is_in_empty_cell])
    with assert_warns_with():
        assert_close_normwise(fit.predict(data), data.groupby(["g", "high"]).y.transform("mean").mask(is_in_empty_cell))


@pytest.mark.filterwarnings("error")
def test_estimable_rows_do_not_warn(data):
    data["total"] = data.x + data.z
    fit = bh.lm("y ~ x + z + total", data[:60])
    assert_close_normwise(fit.predict(data), bh.lm("y ~ x + z", data[:60]).predict(data))


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("interval", ["confidence", "prediction"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("covariance", ["iid", "HC3", "cluster"])
def test_intervals_use_the_chosen_covariance(data, interval, weights, covariance):
    expected = solve_least_squares(build_design_matrix(data), data.y, data.get(weights))
    new_data = make_sample(9, seed=1)
    if covariance == "cluster":
        fit = bh.lm(MODEL, data, weights=weights, cluster="firm")
        vcov = expected.compute_clustered_vcov(data.firm)
        df = 14
    else:
        fit = bh.lm(MODEL, data, weights=weights, vcov=covariance)
        vcov = expected.compute_vcov(covariance)
        df = 115
    X = build_design_matrix(new_data)
    variance = ((X @ vcov) * X).sum(axis=1)
    if interval == "prediction":
        variance += expected.sigma**2 / np.asarray(new_data.get(weights, 1))
    bounds = (X @ expected.coef)[:, None] + np.outer(np.sqrt(variance), stats.t.ppf([0.5, 0.1, 0.9], df))
    result = fit.predict(new_data.drop(columns=["y", "firm"]), interval=interval, level=0.8)
    assert list(result) == ["fit", "lwr", "upr"]
    assert_close_normwise(result, bounds)


@pytest.mark.parametrize(
    ("modify", "options", "phrases"),
    [
        (lambda new_data: new_data.drop(columns="z"), {}, ["z"]),
        (lambda new_data: new_data.assign(x=new_data.g), {}, ["x"]),
        (lambda new_data: new_data.assign(g=1.5), {}, ["g"]),
        (lambda new_data: new_data, {"interval": "confidense"}, ["confidense", "confidence"]),
        (lambda new_data: new_data, {"interval": "confidence", "level": 95}, ["level"]),
        (lambda new_data: new_data, {"unseen": "baseline"}, ["baseline", "nan"]),
    ],
)
def test_invalid_arguments_are_rejected(data, modify, options, phrases):
    fit = bh.lm(MODEL, data)
    with assert_raises_with(*phrases):
        fit.predict(modify(data), **options)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_prediction_intervals_use_the_weights_of_the_new_rows(data, is_loaded):
    fit = bh.lm(MODEL, data, weights="1 / (w / mean(w))")
    weights = (data.w.mean() / data.w).to_numpy()[:9]
    expected = fit.predict(interval="prediction")[:9]
    new_data = data[:9]
    fit = pickle.loads(pickle.dumps(fit)) if is_loaded else fit
    assert_close_normwise(fit.predict(new_data, interval="prediction"), expected)
    assert_close_normwise(fit.predict(lambda: iter([new_data[:4], new_data[4:]]), interval="prediction"), expected)
    without_weights = new_data.drop(columns="w")
    assert_close_normwise(fit.predict(without_weights, interval="prediction", weights=weights), expected)
    assert_close_normwise(fit.predict(without_weights.assign(v=weights), interval="prediction", weights="v"), expected)
    assert_close_normwise(fit.predict(without_weights[:1], interval="prediction", weights=weights[0]), expected[:1])
    assert_close_normwise(fit.predict(dict(new_data.iloc[0]), interval="prediction"), expected[:1])
    assert fit.predict(without_weights, interval="confidence").notna().all().all()
    with assert_raises_with("weights=", "w"):
        fit.predict(without_weights, interval="prediction")
    with assert_raises_with("negative"):
        fit.predict(new_data, interval="prediction", weights=-weights)


def test_an_array_of_weights_does_not_apply_to_new_rows(data):
    with assert_raises_with("weights="):
        bh.lm(MODEL, data, weights=data.w.to_numpy()).predict(data, interval="prediction")


def test_a_level_below_one_half_warns(data):
    fit = bh.lm(MODEL, data)
    with assert_warns_with("5%", "level=0.95"):
        limits = fit.confint(0.05)
    assert_close_normwise(limits[:, 1] - fit.coef.values, stats.t.ppf(0.525, fit.df_resid) * fit.se.values)
