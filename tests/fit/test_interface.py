"""The arguments that `lm` and `lm_fit` accept or reject, and the types and shapes of a Fit's results."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import betahat as bh
from assertions import (
    assert_close,
    assert_close_normwise,
    assert_matches_solution,
    assert_raises_with,
    assert_same_fit,
    assert_vcov_close,
)
from datasets import MODEL, build_design_matrix
from oracles import add_intercept, solve_least_squares


@pytest.mark.parametrize("attribute", ["coef", "se", "tvalues", "pvalues"])
def test_named_vectors(data, attribute):
    values = getattr(bh.lm(MODEL, data), attribute)
    array = np.asarray(values)
    assert (len(values), array.dtype) == (5, np.float64)
    assert list(dict(values).items()) == list(zip(["(Intercept)", "x", "z", "gb", "gc"], array, strict=True))
    assert (values["z"], values[2], values[-1]) == (array[2], array[2], array[4])


def test_fit_is_immutable(data):
    fit = bh.lm(MODEL, data)
    with pytest.raises(AttributeError):
        fit.coef = None


def test_tidy_and_glance(data):
    fit = bh.lm(MODEL, data, weights="w", vcov="HC1")
    tidy = fit.tidy()
    assert list(tidy) == ["term", "estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
    assert list(tidy.term) == list(fit.names)
    assert_close(tidy.iloc[:, 1:], np.column_stack([fit.coef, fit.se, fit.tvalues, fit.pvalues, fit.confint()]))

    attribute_columns = [
        "r_squared",
        "adj_r_squared",
        "sigma",
        "df_resid",
        "nobs",
        "loglik",
        "aic",
        "bic",
        "rss",
        "rmse",
    ]
    expected = {name: getattr(fit, name) for name in attribute_columns}
    expected |= {"statistic": fit.f_statistic, "p_value": fit.f_pvalue, "df": 4}
    assert_close(fit.glance()[list(expected)], [list(expected.values())])


@pytest.mark.parametrize(
    ("convert", "expected_type"),
    [(pd.DataFrame, pd.DataFrame), (pl.DataFrame, pl.DataFrame), (pa.table, pa.Table), (dict, pd.DataFrame)],
)
def test_output_frames_use_the_input_library(data, convert, expected_type):
    source = convert({name: data[name].to_numpy() for name in ["y", "x"]})
    fit = bh.lm("y ~ x", source)
    frames = fit.tidy(), fit.glance(), fit.augment(), fit.anova(), fit.predict(source, interval="confidence")
    assert [type(frame) for frame in frames] == [expected_type] * 5


def test_the_input_data_is_not_modified(data):
    data.loc[3, "x"] = np.nan
    original = data.copy(deep=True)
    bh.lm(MODEL, data, weights="w", cluster="firm").augment()
    pd.testing.assert_frame_equal(data, original)


def test_intercept_only_model(data):
    fit = bh.lm("y ~ 1", data, weights="w")
    assert_matches_solution(fit, solve_least_squares(np.ones((len(data), 1)), data.y, data.w))
    assert_close(fit.r_squared, 0, scale=1)


def test_no_coefficients(data):
    fit = bh.lm("y ~ 0", data)
    assert (len(fit.names), fit.df_resid) == (0, len(data))
    assert_close_normwise(fit.residuals, data.y)


def test_offset_is_a_known_part_of_the_response(data):
    fit = bh.lm("y ~ x + offset(z)", data)
    expected = solve_least_squares(add_intercept(data.x), data.y - data.z)
    assert_matches_solution(fit, expected)
    assert_close(fit.r_squared, 1 - expected.rss / expected.compute_tss())
    assert_close_normwise(fit.fitted, expected.fitted + data.z)
    assert_close_normwise(fit.predict(data), expected.fitted + data.z)


def test_lm_fit_accepts_names_clusters_and_missing_values(data):
    X = build_design_matrix(data)[:, 1:].copy()
    X[0, 1] = np.nan
    fit = bh.lm_fit(X, data.y.to_numpy(), names=list("abcd"), cluster=data.firm.to_numpy())
    assert list(fit.names) == ["(Intercept)", *"abcd"]
    expected = solve_least_squares(build_design_matrix(data)[1:], data.y[1:]).compute_clustered_vcov(data.firm[1:])
    assert_vcov_close(fit.vcov, expected)


@pytest.mark.parametrize(
    ("call", "phrases"),
    [
        (lambda: bh.lm("y ~ dose", {"y": np.ones(17), "dose": np.ones(13)}), [17, 13]),
        (lambda: bh.lm_fit(np.ones((13, 2)), np.ones(17)), [17, 13]),
        (lambda: bh.lm_fit(np.ones((5, 2, 2)), np.ones(5)), []),
        (lambda: bh.lm_fit(np.eye(5, 2), np.ones(5), names=["a"]), ["names"]),
        (lambda: bh.lm_fit(np.ones((0, 2)), np.ones(0)), ["rows"]),
        (lambda: bh.lm("y ~ x", {"y": np.ones(0), "x": np.ones(0)}), ["rows"]),
        (lambda: bh.lm("y ~ x", 3), []),
        (lambda: bh.lm("y ~ x + * x", {"y": np.ones(5), "x": np.ones(5)}), ["*"]),
        (lambda: bh.set_threads(-1), []),
    ],
)
def test_invalid_calls_are_rejected(call, phrases):
    with assert_raises_with(*phrases):
        call()


def test_named_index_levels_serve_as_columns(data):
    indexed = data.set_index(["firm", "year"])
    fit = bh.lm("y ~ x + year | firm", indexed, cluster="firm")
    assert_same_fit(fit, bh.lm("y ~ x + year | firm", data, cluster="firm"))
    assert_close(fit.predict(indexed), fit.fitted)
    assert bh.lm("y ~ .", indexed[["y", "x"]]).names == ["(Intercept)", "x"]
    assert len(bh.lm_by("y ~ x", indexed, "firm")) == 15


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_single_column_frame_is_accepted_as_the_response(data, convert):
    assert_same_fit(bh.lm_fit(convert(data[["x"]]), convert(data[["y"]])), bh.lm("y ~ x", data))
