"""In `lm_by` a term means the same in every group, keys keep their type, and errors name the group."""

import datetime
import decimal
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import betahat as bh
from assertions import assert_close, assert_raises_with, assert_warns_with, get_summary_notes
from datasets import make_ill_conditioned_problem, make_sample
from oracles import build_exact_powers, solve_least_squares_exactly

pytestmark = pytest.mark.filterwarnings("error::betahat.BetahatWarning")


def make_regions():
    """Region 1 lacks the level a, and region 2 the level c. Region 3 has a only where `late` is false."""
    data = make_sample(480).assign(region=np.arange(480) % 4, late=lambda frame: frame.year > 2003)
    absent_masks = {1: data.g == "a", 2: data.g == "c", 3: (data.g == "a") & data.late}
    is_dropped = np.any([(data.region == region) & is_absent for region, is_absent in absent_masks.items()], axis=0)
    return data[~is_dropped]


def find_estimable(X):
    """Whether each coefficient is determined by the rows `X`: whether its unit vector is in their span."""
    return np.isclose(np.diag(np.linalg.pinv(X, 1e-10) @ X), 1)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(
    "terms",
    [
        "x + g",
        "x * g",
        "g * late",
        "0 + late + g",
        "0 + g + x",
        "g / x",
        "x + relevel(g, 'c')",
        "x + C(g, sum)",
        "x + ordered(g)",
        "x + I(g != 'a')",
        "x + factor(g, labels = c('A', 'B', 'C'))",
    ],
)
def test_a_coefficient_is_nan_unless_the_group_determines_it(terms, is_streamed):
    data = make_regions()
    formula = f"y ~ {terms}"
    pooled_fit = bh.lm(formula, data)
    source = (lambda: iter([data[:100], data[100:]])) if is_streamed else data
    fits = bh.lm_by(formula, source, "region")
    assert fits.names == pooled_fit.names
    for region, tidy in fits.tidy().groupby("region"):
        is_member = (data.region == region).to_numpy()
        X, y = pooled_fit.model_matrix()[is_member], data.y[is_member]
        expected = np.where(find_estimable(X), np.linalg.pinv(X, 1e-10) @ y, np.nan)
        assert_close(tidy.estimate, expected, scale=1)
        assert (tidy.std_error.isna() == np.isnan(expected)).all()
        for fit in fits[region], pickle.loads(pickle.dumps(fits[region])):
            assert_close([dict(fit.coef).get(name, np.nan) for name in pooled_fit.names], expected, scale=1)
            assert_close(fit.predict(data[is_member]), X @ np.linalg.pinv(X, 1e-10) @ y, scale=1)


@pytest.mark.parametrize("formula", ["y ~ x + g | year", "y ~ scale(x) + g"])
def test_estimability_in_serial_fits_and_on_dask(formula):
    data = make_regions()
    for source in data, dd.from_pandas(data, 3):
        estimates = bh.lm_by(formula, source, "region").tidy().set_index(["term", "region"]).estimate
        assert estimates["gc"].isna().tolist() == [False, True, True, False]
        assert estimates["gb"].isna().tolist() == [False, True, False, False]


def test_a_group_summary_lists_inestimable_coefficients():
    fit = bh.lm_by("y ~ x + g", make_regions(), "region")[1]
    assert "Not estimable from the levels of this group: (Intercept), gb" in get_summary_notes(fit)
    assert np.isnan(fit.dfbetas[:, [0, 2, 3]]).all()
    with assert_raises_with("gb"):
        fit.test("gb = 0")


def test_an_alias_that_all_groups_share_keeps_its_convention():
    data = make_sample(960).assign(firm=np.arange(960) // 8, year=np.arange(960) % 8)
    data = data.assign(treated=data.firm % 2, region=data.firm // 60)
    formula = "y ~ treated:C(year, Treatment(4)) | firm + year"
    tidy = bh.lm_by(formula, data, "region").tidy()
    assert_close(tidy.estimate[:8], bh.lm(formula, data[data.region == 0]).coef)
    assert tidy.estimate.isna().tolist() == [year == 4 for year in range(8)] * 2


def test_rows_without_a_key_do_not_set_the_baseline():
    data = make_sample().assign(key=lambda frame: np.where(frame.g == "a", np.nan, 1))
    assert_close(bh.lm_by("y ~ g", data, "key").tidy().estimate, bh.lm("y ~ g", data.dropna()).coef)


def test_coefficients_with_duplicate_names_remain_distinct():
    data = make_sample(200).assign(
        q=lambda frame: pd.Categorical(frame.firm % 3), q1=lambda frame: frame.x, key=np.arange(200) % 2
    )
    data = data[(data.key == 0) | (data.q != 2)]
    tidy = bh.lm_by("y ~ q + q1", data, "key").tidy()
    assert_close(tidy.estimate[:4], bh.lm("y ~ q + q1", data[data.key == 0]).coef)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | year", "y ~ x + scale(z)"])
@pytest.mark.parametrize(("value", "phrase"), [(1e200, "too large"), (np.inf, "infinite")])
def test_an_error_in_one_group_names_it(formula, value, phrase):
    data = make_sample()
    with assert_raises_with("group b", "x", phrase):
        bh.lm_by(formula, data.assign(x=data.x.mask(data.g == "b", data.x.abs() * value)), "g")


@pytest.mark.parametrize("formula", ["y ~ scale(x)", "y ~ poly(x, 2)", "y ~ ns(x, 3)", "y ~ cut(x, 2)", "y ~ z | firm"])
def test_a_group_with_too_little_variation_is_nan(formula):
    data = make_sample().assign(key=np.arange(120) < 3)
    data.loc[:2, ["x", "firm"]] = [[1, 1], [1, 2], [1, 3]]
    glance = bh.lm_by(formula, data, "key").glance()
    assert (glance.nobs[1], glance.rss.isna().tolist()) == (3, [False, True])


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ scale(x)"])
def test_a_group_with_one_cluster_keeps_its_estimates(formula):
    data = make_sample().assign(key=lambda frame: frame.firm == 0)
    with assert_warns_with("group TRUE", "one cluster"):
        tidy = bh.lm_by(formula, data, "key", cluster="firm").tidy()
    assert (tidy.estimate.notna().all(), tidy.std_error.isna().tolist()) == (True, [False, False, True, True])


@pytest.mark.parametrize("formula", ["y ~ log(x)", "y ~ log(x) | year"])
def test_one_warning_covers_all_the_groups(data, formula):
    with pytest.warns(bh.BetahatWarning) as caught:
        bh.lm_by(formula, data, "g")
    assert [f"in {(data.x < 0).sum()} of" in str(warning.message) for warning in caught] == [True]


def test_an_ill_conditioned_group_is_refined():
    _, columns, _ = make_ill_conditioned_problem("degree 8")
    formula = "y ~ x" + "".join(f" + I(x^{power})" for power in range(2, 12))
    x = columns["x"]
    tidy = bh.lm_by(formula, columns | {"key": np.zeros(len(x))}, "key").tidy()
    assert_close(tidy.estimate, solve_least_squares_exactly(build_exact_powers(x, 11), columns["y"]).coef, 1e-14)


CODES = np.arange(120) % 4
TIMESTAMPS = pd.date_range("2020-03-28", periods=4, tz="Europe/Berlin")
PANDAS_KEYS = {
    "zoned": TIMESTAMPS[CODES],
    "fixed offset": TIMESTAMPS.tz_convert("-03:30")[CODES],
    "naive": TIMESTAMPS.tz_localize(None).as_unit("s")[CODES],
    "periods": pd.period_range("2020-11", periods=4, freq="M")[CODES],
    "weeks": pd.period_range("2020-11", periods=4, freq="W")[CODES],
    "intervals": pd.interval_range(-10, 30, 4)[CODES],
    "float intervals": pd.IntervalIndex.from_breaks(np.arange(5) / 3, closed="left")[CODES],
    "zoned intervals": pd.interval_range(TIMESTAMPS[0], periods=4)[CODES],
    "cut": pd.cut(CODES * 7.5 - 10, 4),
    "text categories": pd.Categorical(np.array(list("abcd"))[CODES], list("dcbaz"), ordered=True),
    "integer categories": pd.Categorical(CODES * 5),
    "zoned categories": pd.Categorical(TIMESTAMPS[CODES]),
    "durations": pd.to_timedelta(CODES * 1.5, "h"),
    "dates": np.array([datetime.date(2020, 1, 1 + code) for code in CODES]),
    "decimals": np.array([decimal.Decimal(int(code)) / 10 for code in CODES]),
    "int8": CODES.astype("int8"),
    "nullable": pd.array(CODES, "Int16"),
    "float32": (CODES / 10).astype("float32"),
    "Arrow-backed": pd.array(TIMESTAMPS[CODES], pd.ArrowDtype(pa.timestamp("ms", "Europe/Berlin"))),
}


@pytest.mark.parametrize("name", PANDAS_KEYS)
def test_pandas_keys_keep_their_type(name):
    data = make_sample().assign(key=PANDAS_KEYS[name])
    for source in data, lambda: iter([data[:2], data[2:]]):
        fits = bh.lm_by("y ~ x", source, "key")
        for frame in fits.glance(), pickle.loads(pickle.dumps(fits)).tidy()[::2]:
            assert frame.key.dtype == data.key.dtype
            assert len(data.merge(frame, on="key")) == 120
        assert list(fits) == sorted(set(data.key))
        assert fits[data.key[0]].nobs == 30
        fit = bh.lm("y ~ x | key", source)
        for variant in fit, pickle.loads(pickle.dumps(fit)):
            effects = [variant.fixed_effects["key"][key] for key in data.key]
            assert_close(effects + fit.coef["x"] * data.x, fit.fitted, scale=1)


@pytest.mark.parametrize(
    "dtype",
    [
        pl.Datetime("ms", "Asia/Tokyo"),
        pl.Date,
        pl.Duration("ms"),
        pl.Time,
        pl.Decimal(9, 2),
        pl.UInt8,
        pl.Categorical,
        "enum",
    ],
    ids=str,
)
def test_polars_and_arrow_keys_keep_their_type(dtype, tmp_path):
    key = pl.Series("key", CODES * 1000 if dtype == pl.Time else CODES)
    dtype = pl.Enum(list("3210")) if dtype == "enum" else dtype
    key = key.cast(pl.String).cast(dtype) if dtype in (pl.Categorical, pl.Enum) else key.cast(dtype)
    data = pl.from_pandas(make_sample()).with_columns(key)
    for source in data, data.lazy():
        assert len(data.join(bh.lm_by("y ~ x", source, "key").glance(), on="key")) == 120
        assert set(bh.lm("y ~ x | key", source).fixed_effects["key"]) == set(key)
    table = data.to_arrow()
    assert bh.lm_by("y ~ x", table, "key").tidy()["key"].type == table["key"].type
    path = tmp_path / "data.parquet"
    data.write_parquet(path)
    assert len(pd.read_parquet(path).merge(bh.lm_by("y ~ x", path, "key").glance(), on="key")) == 120


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_the_fit_of_a_group_can_be_augmented(data, convert):
    augmented = bh.lm_by("y ~ x", convert(data), "g")["b"].augment()
    expected = bh.lm("y ~ x", data[data.g == "b"]).augment()
    assert_close([augmented["z"], augmented["residual"]], [expected.z, expected.residual])
