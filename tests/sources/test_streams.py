"""Single-pass streams, invalid files, progress output and pass counts."""

import io
import sys

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import betahat as bh
from assertions import assert_raises_with, assert_same_fit
from betahat.sources import progress


def make_two_batches(data):
    return iter([data[:50], data[50:]])


@pytest.mark.parametrize("make_stream", [make_two_batches, lambda data: pa.table(data).to_reader(25)])
@pytest.mark.parametrize(
    ("formula", "vcov", "cause"),
    [
        ("y ~ g", None, "levels"),
        ("y ~ scale(x)", None, "Learning"),
        ("y ~ x", "HC1", "HC1"),
        ("y ~ x | g", None, "effects"),
    ],
)
def test_a_rejected_fit_does_not_consume_the_stream(data, make_stream, formula, vcov, cause):
    stream = make_stream(data)
    with assert_raises_with("only once", cause):
        bh.lm(formula, stream, vcov=vcov)
    fit = bh.lm("y ~ x", stream)
    assert_same_fit(fit, bh.lm("y ~ x", data))
    assert "Coefficients" in str(fit.summary())
    with assert_raises_with("only once"):
        _ = fit.residuals
    with assert_raises_with("only once"):
        bh.lm("y ~ x", stream)


def test_row_order_that_changes_between_passes(data):
    seeds = iter(range(99))

    def read_shuffled_batches():
        return make_two_batches(data.sample(frac=1, random_state=next(seeds)))

    assert_same_fit(bh.lm("y ~ x", read_shuffled_batches, cluster="firm"), bh.lm("y ~ x", data, cluster="firm"))
    with assert_raises_with("order"):
        bh.lm("y ~ x", read_shuffled_batches, vcov=bh.newey_west(2))


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data, path: path.write_bytes(path.read_bytes()[:-99]),
        lambda data, path: data.drop(columns="x").to_parquet(path),
        lambda data, path: data.assign(x="text").to_parquet(path),
        lambda data, path: data.assign(x=float("inf")).to_parquet(path),
        lambda data, path: path.unlink(),
    ],
)
def test_an_error_names_the_invalid_file(data, tmp_path, corrupt):
    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for path in paths:
        data.to_parquet(path)
    fit = bh.lm("y ~ x", paths)
    corrupt(data, paths[1])
    with assert_raises_with("b.parquet"):
        bh.lm("y ~ x", paths)
    with assert_raises_with("b.parquet"):
        fit.summary()


def test_hive_partition_directories(data, tmp_path):
    data.to_parquet(tmp_path, partition_cols=["g", "year"])
    assert_same_fit(bh.lm("y ~ x + g + year", tmp_path), bh.lm("y ~ x + g + year", data))


def test_special_characters_in_names_and_paths_are_quoted(data, tmp_path):
    name = "a.b\"'); --"
    data = data.rename(columns={"x": name})
    path = tmp_path / "it's [1].csv"
    data.to_csv(path, index=False)
    for source in (path, duckdb.connect().from_df(data)):
        assert_same_fit(bh.lm(f"y ~ `{name}`", source), bh.lm(f"y ~ `{name}`", data))


@pytest.mark.parametrize(
    ("is_terminal", "delay", "is_displayed"), [(True, 0, True), (False, 0, False), (True, 999, False)]
)
def test_progress(data, monkeypatch, is_terminal, delay, is_displayed):
    class FakeStderr(io.StringIO):
        def isatty(self):
            return is_terminal

    stderr = FakeStderr()
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(progress, "DELAY", delay)
    bh.lm("y ~ x", make_two_batches(data))
    assert bool(stderr.getvalue()) == is_displayed


@pytest.mark.parametrize(
    ("formula", "options", "expected_pass_count"),
    [
        ("y ~ x", {}, 1),
        ("y ~ g + factor(year)", {}, 2),
        ("y ~ year + I(year^2) + I(year^3)", {}, 2),
        ("y ~ scale(x)", {}, 2),
        ("y ~ cut(x, 3)", {}, 3),
        ("y ~ poly(x, 2)", {}, 3),
        ("y ~ x", {"vcov": "HC3"}, 2),
        ("y ~ x | firm + year", {}, 3),
        ("y ~ x | firm", {"cluster": "firm"}, 4),
        ("y ~ x | firm", {"cluster": "year"}, 5),
    ],
)
def test_pass_count(data, formula, options, expected_pass_count, default_precision):
    pass_count = 0

    def read_batches():
        nonlocal pass_count
        pass_count += 1
        return make_two_batches(data)

    bh.lm(formula, read_batches, **options)
    assert pass_count == expected_pass_count


def test_text_in_one_batch_matches_categories_of_numbers_in_another():
    text = pd.DataFrame({"y": np.arange(8.0) ** 2, "g": list("abab1212")})
    categories = text.assign(g=pd.Categorical([1, 2, 3, 1, 2, 3, 1, 2]))
    fit = bh.lm("y ~ 0 + g", lambda: iter([text, categories]))
    means = pd.concat([text, categories.astype({"g": str})]).groupby("g").y.mean()
    assert dict(zip(fit.names, fit.coef, strict=True)) == pytest.approx(means.add_prefix("g").to_dict(), rel=1e-14)
