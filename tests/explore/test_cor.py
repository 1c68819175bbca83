import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import betahat as bh
from datasets import random_generators


@pytest.mark.parametrize("case", range(2))
def test_equals_r(reference, edge_case_frame, case):
    expected = reference["cor"][case]
    cor = bh.cor(edge_case_frame, expected["columns"], missing=expected["missing"])
    assert cor.names == [*expected["columns"][:-1], "group_a", "group_b", "group_c"]
    assert_array_equal(cor.n.ravel(), expected["n"])
    assert_allclose(cor.r.ravel(), np.array(expected["r"], float), atol=1e-12)
    assert_allclose(cor.p.ravel(), np.array(expected["p"], float), rtol=1e-9, atol=1e-100)


@given(random_generators)
def test_each_pair_equals_numpy_on_its_complete_rows(rng):
    row_count = rng.integers(30, 900)
    values = rng.normal(size=(4, row_count)) + rng.normal(size=row_count)
    values[rng.random(values.shape) < rng.choice([0, 0.3], (4, 1))] = np.nan
    cor = bh.cor(dict(zip("abcd", values * 10.0 ** rng.integers(-200, 200, (4, 1)), strict=True)))
    for i, j in np.ndindex(4, 4):
        pair = values[[i, j]][:, ~np.isnan(values[i] + values[j])]
        assert cor.r[i, j] == pytest.approx(np.corrcoef(pair)[0, 1], abs=1e-12)


def test_a_pair_whose_rows_are_far_from_the_mean_or_constant():
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    y[50:] = np.nan
    is_second_half = np.arange(100) >= 50
    cor = bh.cor({"y": y, "x": x + 1e12 * is_second_half, "step": np.where(is_second_half, 0.7, 0.1)})
    assert cor.r[0, 1] == pytest.approx(np.corrcoef(x[:50], y[:50])[0, 1], abs=1e-13)
    assert np.isnan(cor.r[0, 2])


def test_dates_count_as_numbers(data):
    cor = bh.cor({"x": data.x, "day": pd.Timestamp("2020") + pd.to_timedelta(data.firm, unit="D")})
    assert cor.r[0, 1] == pytest.approx(np.corrcoef(data.x, data.firm)[0, 1])


def test_ids_are_omitted_unless_requested(data):
    data = data.assign(id=[f"p{index}" for index in range(len(data))])
    cor = bh.cor(data)
    assert list(cor.omitted) == ["id"]
    assert "Left out: id is text with 120 distinct values" in str(cor)
    assert len(bh.cor(data, ["x", "id"]).names) == 121


def test_indicators_from_dummies_are_not_repeated(data):
    actual = bh.cor(bh.dummies(data[["x", "g"]], "g"))
    expected = bh.cor(data[["x", "g"]])
    assert actual.names == expected.names == ["x", "g_a", "g_b", "g_c"]
    assert_allclose(actual.r, expected.r)


def test_tidy_and_html(data):
    cor = bh.cor(data[["x", "z", "y"]].rename(columns={"z": "<z>"}))
    assert cor.tidy().iloc[2].tolist() == ["<z>", "y", cor.r[1, 2], cor.p[1, 2], 120]
    assert "&lt;z&gt;" in cor._repr_html_()


def test_invalid_arguments_are_rejected(data):
    with pytest.raises(bh.BetahatError, match="at least two columns"):
        bh.cor(data, "x")
    with pytest.raises(bh.BetahatError, match="Did you mean 'pairwise'"):
        bh.cor(data, missing="pairwize")


def test_one_expression_with_missing_values_under_two_names():
    columns = {"x": [1.0, 2.0, np.nan, 4.0, 7.0], "y": [2.0, 1.0, 5.0, 3.0, 9.0]}
    r = np.corrcoef([1, 2, 4, 7], [2, 1, 3, 9])[0, 1]
    actual = bh.cor(columns, columns=["x", "I(x)", "y"]).r
    np.testing.assert_allclose(actual, [[1, 1, r], [1, 1, r], [r, r, 1]], rtol=1e-14)
