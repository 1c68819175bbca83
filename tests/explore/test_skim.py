import datetime

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh


@pytest.mark.parametrize("case", range(3))
def test_equals_skimr(reference, edge_case_frame, case):
    expected = reference["cases"][case]
    columns = [name for name in reference["data"] if name not in ("infinite", *expected["by"])]
    skim = bh.skim(edge_case_frame, expected["by"], columns=columns) if expected["by"] else bh.skim(edge_case_frame)
    for section in ("numeric", "text", "boolean"):
        actual = nw.from_native(getattr(skim, section)).to_dict(as_series=False)
        expected_columns = dict(expected[section])
        assert actual["variable"] == expected_columns.pop("skim_variable", [])
        for name, values in expected_columns.items():
            if name == "hist":
                assert actual[name] == [text.strip() for text in values]
            elif name == "count":
                for label in ("true", "false"):
                    parsed_counts = [dict(part.split(": ") for part in text.split(", ")) for text in values]
                    assert actual[label] == [int(counts.get(label[:3].upper(), 0)) for counts in parsed_counts]
            elif name in expected["by"]:
                assert [None if pd.isna(key) else key for key in actual[name]] == values
            else:
                assert_allclose(np.array(actual[name], float), np.array(values, float), rtol=1e-12, err_msg=name)


def test_published_figures(oj):
    sales = bh.skim(oj).numeric.set_index("variable").loc["sales"]
    assert (round(sales["mean"], 2), round(sales["sd"], 2)) == (17312.21, 27477.66)
    assert [round(value, 2) for value in sales["p0":"p100"]] == [64, 4864, 8384, 17408, 716416]
    row = bh.skim(oj, ["brand", "ad"]).numeric.set_index(["variable", "brand", "ad"]).loc["sales", "tropicana", 1]
    assert (round(row["mean"], 2), round(row["sd"], 2), round(row["p50"], 2)) == (33047.02, 29632.94, 23808)


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_large_data_with_an_outlying_first_block(scale):
    x = np.random.default_rng(0).normal(size=200_000)
    x[:300] = 1e7
    x[1:300] = np.nan
    row = bh.skim({"x": x * scale}).numeric.iloc[0]
    expected = [np.nanmean(x), np.nanstd(x, ddof=1), *np.nanquantile(x, [0, 0.25, 0.5, 0.75, 1])]
    assert_allclose(row["mean":"p100"].to_numpy(float) / scale, expected, rtol=1e-11)


def test_many_rows_with_both_infinities():
    x = np.random.default_rng(0).normal(size=100_001)
    x[::3] = np.inf
    x[1] = -np.inf
    row = bh.skim({"x": x}).numeric.iloc[0]
    assert row["p0":"p100"].tolist() == np.sort(x)[::25_000].tolist()
    assert np.isnan(row["mean"]) and np.isnan(row["sd"])


def test_dates_and_timestamps():
    days = [datetime.date(2020, 1, day) for day in (9, 1, 3)] + [None]
    times = [datetime.datetime(2021, 5, 1, hour, 30) for hour in (1, 2, 4, 8)]
    skim = bh.skim(pl.DataFrame({"day": days, "time": times}))
    assert skim.date.rows() == [
        ("day", 1, 0.75, *(datetime.datetime(2020, 1, day) for day in (1, 3, 9))),
        ("time", 0, 1.0, times[0], times[0].replace(hour=3), times[3]),
    ]
    assert "2020-01-03 " in str(skim)
    assert str(bh.skim({"day": np.array(["NaT"], "M8[D]")})).split()[-3:] == ["NA"] * 3


def test_groups_follow_the_declared_order_and_keep_a_key_called_mean():
    frame = pd.DataFrame({"mean": pd.Categorical(["lo", "hi", "lo"], ["unused", "lo", "hi"]), "x": [1, 5, 3]})
    assert bh.skim(frame, "mean").numeric[[".mean", "mean"]].to_numpy().tolist() == [["lo", 2], ["hi", 5]]


def test_expressions(data):
    numeric = bh.skim(data, "x > 0", columns="log(w)").numeric
    assert_allclose(numeric["mean"], np.log(data.w).groupby(data.x > 0).mean())


def test_a_column_of_lists_is_reported_as_omitted():
    skim = bh.skim(pl.DataFrame({"x": [1, 2], "tags": [[1], [2, 3]]}))
    assert list(skim.omitted) == ["tags"]
    assert "Left out: tags" in str(skim)


@pytest.mark.parametrize("by", [None, "g"])
def test_no_rows(data, by):
    skim = bh.skim(data.astype({"g": "category"}).head(0), by)
    assert "Rows: 0." in str(skim)
    assert len(skim.numeric) == (0 if by else 6)


def test_names_are_escaped_in_html():
    html = bh.skim({"<b>x</b>": [1.0, 2.0], "g": ["R&D", "<i>"]}, "g")._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in html and "R&amp;D" in html and "<i>" not in html


@pytest.mark.parametrize(
    ("by", "message"), [("gg", "Did you mean 'g'"), ([], "empty list"), (3, "as text"), ("id", "6,000 distinct")]
)
def test_invalid_groups_are_rejected(by, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.skim({"g": np.zeros(6000), "id": np.arange(6000)}, by)
