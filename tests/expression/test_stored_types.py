"""Expressions evaluate a column in its stored type and time zone."""

import datetime
import operator
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import betahat as bh
from assertions import assert_close, assert_close_normwise, assert_raises_with, assert_same_fit
from datasets import make_sample

OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
CONVERTERS = [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas, lambda data: lambda: iter([data[:50], data[50:]])]


def evaluate_condition(condition, data):
    return bh.lm(f"y ~ I({condition})", data).model_matrix()[:, 1] == 1


def make_hourly_frame(zone, start="2024-03-29"):
    return make_sample().assign(t=pd.date_range(start, periods=120, freq="h", tz=zone))


@pytest.mark.parametrize("convert", CONVERTERS)
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/St_Johns", "Pacific/Auckland", "UTC", None])
def test_times_are_read_in_the_zone_of_the_column(zone, convert):
    data = make_hourly_frame(zone)
    midnight = pd.Timestamp("2024-04-01", tz=zone)
    conditions = {
        't >= "2024-04-01"': data.t >= midnight,
        '"2024-04-01" > t': data.t < midnight,
        't >= as.Date("2024-04-01")': data.t >= midnight,
        'as.Date(t) == "2024-04-01"': data.t.dt.date == midnight.date(),
        't %in% c("2024-04-01", "2024-04-01 05:00")': data.t.isin([midnight, midnight + pd.Timedelta("5h")]),
        't > "2024-04-01T00:00+02:00"': pd.to_datetime(data.t, utc=True) > "2024-04-01T00:00+02:00",
    }
    for condition, expected in conditions.items():
        assert (evaluate_condition(condition, convert(data)) == expected).all(), condition
    days = data.t.dt.strftime("%Y-%m-%d")
    fit = bh.lm("y ~ 0 + factor(as.Date(t))", convert(data))
    assert [name[-10:] for name in fit.names] == sorted(set(days))
    assert_close(fit.coef, data.groupby(days).y.mean())
    assert list(bh.lm_by("y ~ x", convert(data), "as.Date(t)")) == sorted(set(data.t.dt.date))


def test_new_rows_are_read_in_the_zone_of_the_fit():
    data = make_hourly_frame("Europe/Berlin", "2024-10-28")
    fit = bh.lm('y ~ t + I(t >= "2024-10-30") + factor(as.Date(t))', data)
    for model in fit, pickle.loads(pickle.dumps(fit)):
        for times in data.t.dt.tz_convert("Asia/Tokyo"), data.t.dt.tz_localize(None):
            assert_close_normwise(model.predict(data.assign(t=times)), fit.fitted)
        assert_close_normwise(model.predict({"t": [datetime.date(2024, 10, 30)]}), fit.fitted[[48]])
        with assert_raises_with("t", "plain numbers"):
            model.predict({"t": [2024]})
        assert np.isnan(model.predict({"t": [None]})).all()


def test_an_hour_that_occurs_twice_is_two_levels():
    data = make_sample().assign(t=pd.date_range("2024-10-27 01:00", periods=3, freq="h", tz="Europe/Berlin").repeat(40))
    names = [name.removeprefix("factor(t)2024-10-27 ") for name in bh.lm("y ~ 0 + factor(t)", data).names]
    assert names == ["01:00:00", "02:00:00", "02:00:00+0100"]


@pytest.mark.parametrize("convert", CONVERTERS)
@pytest.mark.parametrize("symbol", OPERATORS)
def test_comparisons_use_the_stored_type(symbol, convert):
    steps = np.arange(120) % 5
    data = make_sample().assign(dose=(steps / 10).astype("float32"), key=2**60 + steps, other=2**60 + steps[::-1])
    data = data.assign(negative=-data.key, unsigned=np.uint64(2**63) + steps.astype("uint64"))
    data["t"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(steps * 123, "ms")).as_unit("ns")
    compare = OPERATORS[symbol]
    conditions = {
        f"dose {symbol} 0.2": compare(steps, 2),
        f"0.3 {symbol} dose": compare(3, steps),
        f"key {symbol} {2**60 + 2}": compare(steps, 2),
        f"negative {symbol} -{2**60 + 2}": compare(2, steps),
        f"unsigned {symbol} {2**63 + 2}": compare(steps, 2),
        f"key {symbol} other": compare(steps, steps[::-1]),
        f't {symbol} "2024-01-01 00:00:00.369"': compare(steps, 3),
    }
    for condition, expected in conditions.items():
        assert (evaluate_condition(condition, convert(data)) == expected).all(), condition


def test_sets_intervals_and_levels_use_the_stored_type():
    steps = np.arange(120) % 5
    data = make_sample().assign(dose=(steps / 10).astype("float32"), key=2**60 + steps)
    assert (evaluate_condition("dose %in% c(0.1, 0.2)", data) == np.isin(steps, [1, 2])).all()
    assert (evaluate_condition(f"key %in% c({2**60}, {2**60 + 2})", data) == np.isin(steps, [0, 2])).all()
    for term in "factor(dose)", "cut(dose, c(-1, 0.1, 0.2, 1))", "factor(dose, levels = c(0.2, 0.1))":
        assert_same_fit(bh.lm(f"y ~ {term}", data), bh.lm(f"y ~ {term}", data.assign(dose=steps / 10)))
    formula = f"y ~ I(key == {2**60 + 1}) + I(key == {2**60 + 2})"
    fit = bh.lm(formula, data)
    assert fit.rank == 3
    assert_close_normwise(pickle.loads(pickle.dumps(fit)).predict(data), fit.fitted)
    assert_close(bh.lm_by(formula + " | firm", data.assign(g=0), "g")[0].coef, bh.lm(formula + " | firm", data).coef)


@pytest.mark.parametrize("formula", ["y ~ year + square", "y ~ year + square | firm"])
def test_float32_integers_are_exact(formula):
    data = make_sample().assign(year=lambda frame: 2019 + frame.year % 3, key=0)
    data["square"] = data.year**2
    expected = bh.lm(formula, data)
    float32_data = data.astype({"year": "float32", "square": "float32"})
    assert not np.isnan(expected.coef).any()
    for convert in CONVERTERS:
        assert_same_fit(bh.lm(formula, convert(float32_data)), expected)
        assert_close(bh.lm_by(formula, convert(float32_data), "key").tidy()["estimate"], expected.coef)
    assert_same_fit(
        bh.lm("y ~ year + square", iter([float32_data[:50], float32_data[50:]])), bh.lm("y ~ year + square", data)
    )


@pytest.mark.parametrize(
    "pattern", ["{:.1f} kg", "{:.0f} kg", "1 {:03.0f}", "({:.0f})", "USD {:.2f}", "{:.1f}°C", "{:.0f}-"]
)
def test_numeric_text_is_rejected_in_frames_and_files(pattern, tmp_path):
    data = make_sample().assign(mass=[pattern.format(100 + 1.3 * row) for row in range(120)])
    path = tmp_path / "data.csv"
    data.to_csv(path, index=False)
    for source in data, path:
        with assert_raises_with("mass", "factor(mass)"):
            bh.lm("y ~ mass", source)


@pytest.mark.parametrize("pattern", ["E11.{}", "v1.{}", "{}A", "store {}"])
def test_codes_that_contain_numbers_are_levels(pattern):
    assert bh.lm("y ~ code", make_sample().assign(code=[pattern.format(row % 30) for row in range(120)])).rank == 30
