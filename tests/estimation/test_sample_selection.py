"""Missing values, infinities and weights: which rows are in the estimation sample."""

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
    assert_warns_with,
    contains_phrase,
    expand_to_all_rows,
    get_summary_notes,
)
from datasets import MODEL, build_design_matrix
from oracles import add_intercept, solve_least_squares

ROW_STATISTICS = [
    "fitted",
    "residuals",
    "leverage",
    "std_residuals",
    "studentized_residuals",
    "cooks_distance",
    "dffits",
]
MISSING_ROWS = [0, 9, 10, 37, 63, 64, 119]

MISSING_VALUE_SETTERS = {
    "NaN": lambda data, name, is_missing: data.assign(**{name: data[name].mask(is_missing)}),
    "None": lambda data, name, is_missing: data.assign(**{name: data[name].astype(object).mask(is_missing, None)}),
    "pd.NA": lambda data, name, is_missing: data.assign(**{name: data[name].convert_dtypes().mask(is_missing)}),
    "Arrow null": lambda data, name, is_missing: pa.table(data.drop(columns=name)).append_column(
        name, pa.array(data[name].to_numpy(), mask=is_missing)
    ),
}


@pytest.mark.parametrize("set_missing", MISSING_VALUE_SETTERS.values(), ids=MISSING_VALUE_SETTERS)
@pytest.mark.parametrize(
    ("name", "formula"), [(name, MODEL) for name in ["y", "x", "g", "w", "firm"]] + [("year", "y ~ x | year")]
)
def test_a_missing_value_drops_its_row_everywhere(data, set_missing, name, formula):
    is_missing = data.index.isin(MISSING_ROWS)
    fit = bh.lm(formula, set_missing(data, name, is_missing), weights="w", cluster="firm")
    expected = bh.lm(formula, data[~is_missing], weights="w", cluster="firm")
    assert_same_fit(fit, expected)
    for statistic in [*ROW_STATISTICS, "dfbetas"]:
        assert_close_normwise(getattr(fit, statistic), expand_to_all_rows(getattr(expected, statistic), ~is_missing))
    assert contains_phrase(get_summary_notes(fit), "7 observations")


def test_nan_in_polars_is_missing_too(data):
    frame = pl.DataFrame({"y": data.y.to_numpy(), "x": data.x.mask(data.index.isin(MISSING_ROWS)).to_numpy()})
    assert_same_fit(bh.lm("y ~ x", frame), bh.lm("y ~ x", data.drop(index=MISSING_ROWS)))


def test_masked_entries_are_missing(data):
    columns = {"y": data.y.to_numpy(), "x": np.ma.array(data.x.to_numpy(), mask=data.index.isin(MISSING_ROWS))}
    assert_same_fit(bh.lm("y ~ x", columns), bh.lm("y ~ x", data.drop(index=MISSING_ROWS)))


@pytest.mark.parametrize("index", [np.zeros(120, int), np.arange(120)[::-1], [f"r{row % 7}" for row in range(120)]])
def test_unused_columns_and_index_labels_do_not_matter(data, index):
    data.loc[37, "x"] = np.nan
    expected = bh.lm(MODEL, data, weights="w")
    fit = bh.lm(MODEL, data.assign(gap=np.nan, far=np.inf, odd=[{}] * 120).set_axis(index), weights="w")
    assert_same_fit(fit, expected)
    assert_close_normwise(fit.residuals, expected.residuals)
    assert_close_normwise(fit.augment()["residual"], expected.residuals)


@pytest.mark.parametrize(
    ("formula", "value", "term"),
    [
        ("y ~ x + dose", np.inf, "dose"),
        ("dose ~ x", -np.inf, "dose"),
        ("y ~ x + log(dose)", 0, "log(dose)"),
        ("log(dose) ~ x", 0, "log(dose)"),
        ("y ~ g:I(1/dose)", 0, "I(1/dose)"),
        ("y ~ exp(dose)", 1e4, "exp(dose)"),
        ("y ~ poly(dose, 2)", np.inf, "dose"),
        ("y ~ dose | firm", np.inf, "dose"),
    ],
)
def test_infinity_names_the_term_and_its_first_row(data, formula, value, term):
    data["dose"] = data.w.mask(data.index.isin([37, 90]), value)
    data.loc[5, ["y", "x"]] = np.nan
    with assert_raises_with(term, 37):
        bh.lm(formula, data.set_axis(data.index + 1000))


def test_first_infinity_among_many_chunks():
    x = np.arange(400_000.0)
    x[[199_999, 200_001, 399_999]] = np.inf
    with pytest.raises(bh.BetahatError, match=r"\b199,?999\b"):
        bh.lm("y ~ x", {"y": np.ones_like(x), "x": x})


@pytest.mark.parametrize("term", ["log(dose)", "sqrt(dose)"])
def test_a_transform_that_produces_nan_drops_the_row_and_warns(data, term):
    data["dose"] = data.w.mask(data.index.isin(MISSING_ROWS), -1)
    with assert_warns_with(term):
        fit = bh.lm(f"y ~ x + {term}", data)
    assert_same_fit(fit, bh.lm(f"y ~ x + {term}", data.drop(index=MISSING_ROWS)))
    assert list(np.flatnonzero(np.isnan(fit.residuals))) == MISSING_ROWS


@pytest.mark.filterwarnings("error")
def test_a_value_that_was_already_missing_does_not_warn(data):
    data.loc[MISSING_ROWS, "w"] = np.nan
    assert bh.lm("y ~ log(w)", data).nobs == 113


@pytest.mark.parametrize(
    "options", [{}, {"vcov": "HC1"}, {"vcov": "HC3"}, {"vcov": bh.newey_west(3)}, {"cluster": "firm"}], ids=str
)
def test_zero_weights_equal_dropped_rows(data, options):
    is_used = ~data.index.isin(MISSING_ROWS) & (data.firm != 4)
    fit = bh.lm(MODEL, data.assign(w=data.w * is_used), weights="w", **options)
    expected = bh.lm(MODEL, data[is_used], weights="w", **options)
    assert_same_fit(fit, expected)
    assert_close(
        [fit.bic, fit.adj_r_squared, fit.f_statistic], [expected.bic, expected.adj_r_squared, expected.f_statistic]
    )
    assert_close_normwise(fit.confint(), expected.confint())
    assert_close(fit.durbin_watson(), expected.durbin_watson())
    assert_close(fit.breusch_pagan().statistic, expected.breusch_pagan().statistic)

    fitted = build_design_matrix(data) @ np.asarray(expected.coef)
    assert_close_normwise(fit.fitted, fitted)
    assert_close_normwise(fit.residuals, data.y - fitted)
    assert_close_normwise(fit.leverage, np.nan_to_num(expand_to_all_rows(expected.leverage, is_used)))
    for statistic in [*ROW_STATISTICS[3:], "dfbetas"]:
        assert_close_normwise(getattr(fit, statistic), expand_to_all_rows(getattr(expected, statistic), is_used))


@pytest.mark.parametrize(
    ("weights", "phrases"),
    [
        (np.where(np.arange(120) == 37, -1.0, 1), ["negative", 37]),
        (np.where(np.arange(120) == 37, np.inf, 1), [37]),
        (np.ones(119), [119, 120]),
        (np.ones(121), [121, 120]),
        (np.zeros(120), []),
        ("g", ["g"]),
        ("weight", ["weight"]),
    ],
)
def test_invalid_weights_are_rejected(data, weights, phrases):
    with assert_raises_with(*phrases):
        bh.lm("y ~ x", data, weights=weights)


def test_a_series_of_weights_is_never_aligned_by_position(data):
    expected = solve_least_squares(build_design_matrix(data), data.y, data.w)
    assert_matches_solution(bh.lm(MODEL, data, weights=data.w), expected)
    try:
        fit = bh.lm(MODEL, data, weights=data.w[::-1])
    except bh.BetahatError as error:
        assert "index" in str(error)
    else:
        assert_matches_solution(fit, expected)


def test_data_without_complete_rows_is_rejected(data):
    with assert_raises_with("missing"):
        bh.lm("y ~ x + z", data.assign(x=data.x.mask(data.index < 60), z=data.z.mask(data.index >= 60)))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_text_response_is_rejected(data, dtype):
    with assert_raises_with("brand"):
        bh.lm("brand ~ x", data.assign(brand=data.g.astype(dtype)))


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4, 7))
    y = rng.normal(size=4)
    fit = bh.lm_fit(X, y)
    assert (fit.rank, fit.df_resid) == (4, 0)
    assert_close_normwise(fit.coef, [*np.linalg.solve(add_intercept(X[:, :3]), y), *[np.nan] * 4])
    assert np.isnan(np.asarray(fit.se)).all()
    assert "x7" in str(fit.summary())


def overwrite_value(values):
    values[37] = 99.0


def swap_values(values):
    values[[3, 90]] = values[[90, 3]]


@pytest.mark.parametrize("modify", [overwrite_value, swap_values])
@pytest.mark.parametrize("name", ["y", "x", "w"])
@pytest.mark.parametrize(
    "wrap", [dict, lambda columns: pd.DataFrame(columns, copy=False), pa.table], ids=["dict", "pandas", "pyarrow"]
)
def test_buffers_modified_after_the_fit(data, wrap, name, modify):
    columns = {key: data[key].to_numpy(copy=True) for key in ["y", "x", "w"]}
    fit = bh.lm("y ~ x", wrap(columns), weights="w")
    modify(columns[name])
    expected = solve_least_squares(add_intercept(data.x), data.y, data.w)
    for compute_result, expected_result in [
        (lambda: fit.residuals, expected.residuals),
        (lambda: fit.cooks_distance, expected.cooks_distance),
        (lambda: fit.with_vcov("HC1").vcov, expected.compute_vcov("HC1")),
    ]:
        try:
            assert_close_normwise(compute_result(), expected_result)
        except bh.BetahatError as error:
            assert "changed" in str(error)


def test_frame_modified_after_the_fit(data):
    expected = solve_least_squares(build_design_matrix(data), data.y)
    fit = bh.lm(MODEL, data)
    data.loc[37, ["x", "g"]] = 99.0, "zz"
    data.sort_values("z", inplace=True)
    try:
        assert_close_normwise(fit.residuals, expected.residuals)
    except bh.BetahatError as error:
        assert "changed" in str(error)
