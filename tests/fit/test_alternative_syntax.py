"""Common syntax and argument forms that R does not have: each is supported, or rejected with a hint."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import betahat as bh
from assertions import assert_close, assert_raises_with
from datasets import make_sample


@pytest.fixture
def data():
    return make_sample(200)


@pytest.mark.parametrize(
    ("term", "equivalent_term"),
    [
        ("cut(x, quantile(x, 0:4/4), include.lowest = TRUE)", "cut(x, quantile(x), include.lowest = TRUE)"),
        ("splines::ns(x, knots = -c(1, -1)/4)", "ns(x, knots = c(-0.25, 0.25))"),
        ("I(w / sum(w))", "I(w / mean(w) / 200)"),
        ("C(g, levels = ['b', 'a', 'c'])", "relevel(g, 'b')"),
    ],
)
def test_equivalent_terms_give_the_same_coefficients(data, term, equivalent_term):
    assert_close(bh.lm(f"y ~ {term}", data).coef, bh.lm(f"y ~ {equivalent_term}", data).coef)


@pytest.mark.parametrize("term", ["scale(x, center = c())", "cut(x, c(1, 2) + c(1, 2, 3))", "cut(x, 1:1e9)"])
def test_invalid_vectors_are_rejected(data, term):
    with assert_raises_with("c" if "c(" in term else "10,000"):
        bh.lm(f"y ~ {term}", data)


def test_scalars_are_broadcast_in_predict(data):
    fit = bh.lm("y ~ x * g", data)
    expected = fit.predict({"x": [1.0, 2.0], "g": ["b", "b"]})
    assert_close(fit.predict({"x": [1.0, 2.0], "g": "b"}), expected)
    assert_close(fit.predict(pd.Series({"x": 1.0, "g": "b"})), expected[:1])


def test_a_misspelled_keyword_suggests_the_closest_match(data):
    with assert_raises_with("wieghts", "weights"):
        bh.lm("y ~ x", data, wieghts="w")
    with pytest.raises(TypeError, match="'interval'"):
        bh.lm("y ~ x", data).predict(data, intervall="confidence")


def test_a_frame_of_cluster_ids_gives_multiway_clustering(data):
    data = data.assign(a=np.arange(200) // 10, b=np.arange(200) % 10)
    assert_close(bh.lm("y ~ x", data, cluster=data[["a", "b"]]).se, bh.lm("y ~ x", data, cluster=["a", "b"]).se)


@pytest.mark.skipif(not hasattr(pl, "Int128"), reason="this polars has no Int128")
def test_int128_columns():
    frame = pl.DataFrame({"y": [1.0, 3.0, 2.0, 7.0], "x": [1, 2, 3, 5]})
    assert_close(bh.lm("y ~ x", frame.cast({"x": pl.Int128})).coef, bh.lm("y ~ x", frame).coef)


def test_an_integer_that_overflows_float64_is_rejected():
    with assert_raises_with("x", "large"):
        bh.lm("y ~ x", {"y": [1, 2, 4], "x": [10**400, 1, 2]})


@pytest.mark.parametrize(("term", "hint"), [("lag(x)", "shifted column"), ("i(year)", "factor(x)")])
def test_functions_of_other_packages_get_a_specific_hint(data, term, hint):
    with assert_raises_with(hint):
        bh.lm(f"y ~ {term}", data)


def test_vcov_hac_suggests_newey_west(data):
    with assert_raises_with("For autocorrelation"):
        bh.lm("y ~ x", data, vcov="HAC")


def test_text_for_a_date_column_suggests_conversion():
    fit = bh.lm("y ~ day", {"y": [1, 3, 2, 5], "day": pd.date_range("2024-01-01", periods=4)})
    with assert_raises_with("to dates"):
        fit.predict({"day": ["2024-02-01"]})
