"""Any split into batches, files or partitions gives the in-memory fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import betahat as bh
from assertions import assert_close_normwise, assert_raises_with, assert_same_fit
from betahat.grouped import spill
from betahat.sources import stream
from streaming import (
    MODELS,
    STREAMING_TOLERANCE,
    assert_matches_in_memory_fit,
    assert_same_groups,
    make_irregular_frame,
    make_streamed_source,
)

SOURCE_KINDS = ["function", "parquet", "csv", "polars", "duckdb", "dask"]


@pytest.mark.parametrize("kind", SOURCE_KINDS)
@pytest.mark.parametrize(("formula", "options"), MODELS)
@settings(max_examples=2)
@example(split_indices=[0, 10, 20, 40, 40, 41, 297], batch_rows=64)
@given(split_indices=st.lists(st.integers(0, 300), max_size=4), batch_rows=st.integers(50, 400))
def test_any_split(kind, formula, options, split_indices, batch_rows, tmp_path_factory):
    frame = make_irregular_frame()
    source = make_streamed_source(kind, frame, split_indices, tmp_path_factory.mktemp("split"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "BATCH_ROWS", batch_rows)
        if kind == "dask" and "firm + year" in formula:
            with assert_raises_with("distributed", "firm", "year"):
                bh.lm(formula, source, **options)
        else:
            assert_matches_in_memory_fit(
                bh.lm(formula, source, **options), bh.lm(formula, frame, **options), compare_rows=kind != "dask"
            )


@pytest.mark.parametrize("kind", ["function", "parquet", "dask"])
@pytest.mark.parametrize("max_cells", [300, 1500, 10**6])
@pytest.mark.parametrize(
    ("formula", "by", "options"),
    [
        ("y ~ x + g", "k", {"vcov": bh.newey_west(2), "weights": "w"}),
        ("y ~ poly(x, 2) | firm", "flag", {}),
        ("y ~ z", ["g", "flag"], {"cluster": "firm"}),
    ],
)
def test_groups(kind, max_cells, formula, by, options, tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "MAX_CELLS", max_cells)
    frame = make_irregular_frame()
    source = make_streamed_source(kind, frame, [0, 10, 45, 120, 297], tmp_path)
    source = source() if kind == "function" else source
    assert_same_groups(bh.lm_by(formula, source, by, **options), bh.lm_by(formula, frame, by, **options))


def test_many_row_groups_match_memory_and_are_reproducible(tmp_path, set_threads, monkeypatch):
    monkeypatch.setattr(stream, "BATCH_ROWS", 30_000)
    frame = make_irregular_frame(300_000)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=50_000)
    fit = bh.lm("y ~ x + g", tmp_path)
    assert_matches_in_memory_fit(fit, bh.lm("y ~ x + g", frame))
    set_threads(1)
    np.testing.assert_array_equal(bh.lm("y ~ x + g", tmp_path).coef, fit.coef)


@pytest.mark.parametrize("kind", ["function", "parquet", "dask"])
def test_declared_levels(kind, tmp_path):
    frame = make_irregular_frame().iloc[10:].astype({"g": pd.CategoricalDtype(["c", "unused", "A", "a", "b"])})
    fit = bh.lm("y ~ g", make_streamed_source(kind, frame, [1, 100], tmp_path))
    assert fit.names == ["(Intercept)", "gA", "ga", "gb"]


def test_batches_with_different_declared_levels():
    frame = make_irregular_frame().iloc[10:].sort_values("g", ascending=False)
    batches = [frame.iloc[start : start + 70].astype({"g": "category"}) for start in range(0, 290, 70)]
    assert_same_fit(bh.lm("y ~ g", lambda: iter(batches)), bh.lm("y ~ g", frame), STREAMING_TOLERANCE)


@pytest.mark.parametrize("kind", SOURCE_KINDS[:-1])
def test_predict(kind, tmp_path):
    frame = make_irregular_frame()
    fit = bh.lm("y ~ poly(x, 2) + g | firm + year", frame)
    assert_close_normwise(
        fit.predict(make_streamed_source(kind, frame, [10, 99], tmp_path)), fit.predict(frame), STREAMING_TOLERANCE
    )
