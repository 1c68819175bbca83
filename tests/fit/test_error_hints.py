"""The suggestions in error messages for misspelled names and for the names of other libraries."""

import traceback

import dask.dataframe as dd
import polars as pl
import pytest

import betahat as bh
from assertions import assert_raises_with
from datasets import MODEL


@pytest.mark.parametrize(
    ("formula", "options", "phrases"),
    [
        ("y ~ x + frim", {}, ["frim", "firm"]),
        ("y ~ x + Year", {}, ["Year", "year"]),
        ("y ~ x | yeer", {}, ["yeer", "year"]),
        ("y ~ sqtr(w)", {}, ["sqtr", "sqrt"]),
        ("y ~ poly(x, degere = 2)", {}, ["degere", "degree"]),
        ("y ~ x", {"cluster": "frim"}, ["frim", "firm"]),
        ("y ~ x", {"weights": "yeer"}, ["yeer", "year"]),
        ("y ~ x", {"vcov": "HC9"}, ["HC9", "HC3"]),
    ],
)
def test_misspelled_names_suggest_the_closest_match(data, formula, options, phrases):
    with assert_raises_with(*phrases):
        bh.lm(formula, data, **options)


def test_a_misspelled_keyword_is_not_ignored(data):
    with pytest.raises((TypeError, bh.BetahatError), match="wieghts"):
        bh.lm(MODEL, data, wieghts="w")


@pytest.mark.parametrize(
    ("call", "expected_text", "unexpected_text"),
    [
        (lambda data: bh.lm("y ~ logit(w)", data), "log(p / (1 - p))", "Did you mean"),
        (lambda data: bh.lm("y ~ x | paste(g, firm)", data), "a^b", "as.Date"),
        (lambda data: bh.lm("y ~ slog1(w)", data), "no function", "Did you mean"),
        (lambda data: bh.lm("y ~ sqr(w)", data), "'sqrt'", "Write"),
        (lambda data: bh.lm("y ~ x3", data.assign(x2=1)), "no column", "Did you mean"),
        (lambda data: bh.lm("y ~ x", data).predict(data, se_fit=True), 'interval="confidence"', "self"),
        (lambda data: bh.lm("y ~ x", data).confint(alpha=0.05), "level=0.95", "Did you mean"),
        (lambda data: bh.lm("y ~ x", data, cov_type="HC1"), 'vcov="HC1"', "Did you mean"),
        (lambda data: bh.lm("y ~ x", data, wieghts="w"), "'weights'", "_Unknown"),
        (lambda data: bh.lm("y ~ x", data, vcov="robust"), 'vcov="HC1"', "Did you mean"),
        (lambda data: bh.lm("y ~ x", data, vcov="HC4"), "HC3", "Did you mean"),
        (lambda data: bh.lm("y ~ x", data).params, "fit.coef", "Did you mean"),
        (lambda data: bh.lm("y ~ x", data).bse, "fit.se", "Did you mean"),
        (lambda data: bh.lm("y ~ x", data).residual, "'residuals'", "Use"),
        (lambda data: bh.lm("y ~ x | firm", dd.from_pandas(data.set_index("firm"), 2)), "reset_index", "no column"),
        (lambda data: bh.lm_fit(data[["x"]], pl.from_pandas(data[["y", "z"]])), "2 columns", "dtype"),
    ],
)
def test_messages_suggest_the_equivalent_or_a_close_match(data, call, expected_text, unexpected_text):
    with pytest.raises((bh.BetahatError, AttributeError)) as exception_info:
        call(data)
    message = "".join(traceback.format_exception_only(exception_info.value))
    assert expected_text in message
    assert unexpected_text not in message


@pytest.mark.parametrize(
    ("suffix", "reader"), [(".feather", "read_feather"), (".DTA", "read_stata"), (".xlsx", "read_excel")]
)
def test_an_unsupported_file_format_suggests_a_reader(tmp_path, suffix, reader):
    path = tmp_path / f"data{suffix}"
    path.touch()
    with assert_raises_with(reader):
        bh.lm("y ~ x", path)
