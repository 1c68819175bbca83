"""Irregular data, streamed sources over it, and assertions that a streamed fit matches the in-memory fit."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl

import betahat as bh
import datasets
from assertions import assert_close, assert_close_normwise, assert_same_fit
from betahat.fit import get_result

STREAMING_TOLERANCE = 1e-10
MODELS = [
    ("y ~ x + z", {}),
    ("y ~ 0 + x + k", {"weights": "w", "vcov": "HC1"}),
    ("y ~ x * g + flag + factor(k)", {"vcov": "HC3"}),
    ("y ~ poly(x, 3) + scale(z) + cut(w, 3)", {"cluster": "firm"}),
    ("y ~ ns(x, df = 3) + g", {"cluster": ["firm", "year"], "weights": "w"}),
    ("y ~ x + z", {"vcov": bh.newey_west(7)}),
    ("y ~ year + I(year^2) + I(year^3) + x + I(2 * x)", {}),
    ("y ~ x + g | firm", {"cluster": "k", "weights": "w"}),
    ("y ~ x + z | firm + year", {"vcov": "HC2"}),
]


def make_irregular_frame(row_count=300, seed=0):
    """Return a frame with runs of missing values, a zero weight, and a level that occurs only in the last rows."""
    frame = datasets.make_sample(row_count, seed)
    frame = frame.assign(k=np.arange(row_count) % 4.0, flag=frame.w > 1)
    frame.loc[row_count - 4 :, "g"] = "A"
    frame.loc[:9, "g"] = None
    frame.loc[20:39, "z"] = np.nan
    frame.loc[50:52, "k"] = np.nan
    frame.loc[60, "y"] = np.nan
    frame.loc[70, "firm"] = np.nan
    frame.loc[80, "w"] = 0
    return frame


def split_frame(frame, split_indices):
    """Split `frame` into batches, each with the dtypes that would be inferred from its values alone."""
    boundaries = [0, *sorted(split_indices), len(frame)]
    batches = [frame.iloc[start:stop] for start, stop in pairwise(boundaries)]
    batches = [batch.astype({"k": int}) if batch.k.notna().all() else batch for batch in batches]
    return [batch.assign(g=np.nan) if len(batch) and batch.g.isna().all() else batch for batch in batches]


def make_streamed_source(kind, frame, split_indices, directory):
    batches = split_frame(frame, split_indices)
    if kind in ("parquet", "csv"):
        for index, batch in enumerate(batches):
            getattr(batch, f"to_{kind}")(directory / f"part{index}.{kind}", index=False)
        return directory / f"*.{kind}"
    if kind == "dask":
        return dd.from_delayed([dask.delayed(batch) for batch in batches], meta=frame.iloc[:0], verify_meta=False)
    if kind == "polars":
        return pl.from_pandas(frame).lazy()
    if kind == "duckdb":
        return duckdb.connect().from_df(frame)
    return lambda: iter(batches)


def assert_matches_in_memory_fit(fit, expected, compare_rows=True):
    assert_same_fit(fit, expected, STREAMING_TOLERANCE)
    assert_close_normwise(fit.summary().residuals.values, expected.summary().residuals.values, STREAMING_TOLERANCE)
    assert_close(fit.durbin_watson(), expected.durbin_watson(), STREAMING_TOLERANCE)
    assert get_result(fit).signature == get_result(expected).signature
    if compare_rows:
        assert_close_normwise(fit.residuals, expected.residuals, STREAMING_TOLERANCE)
        assert_close_normwise(fit.leverage, expected.leverage, STREAMING_TOLERANCE)


def assert_same_groups(fits, expected):
    assert list(fits) == list(expected)
    for method_name in ("tidy", "glance"):
        frames = [pd.DataFrame(dict(getattr(grouped, method_name)().to_dict())) for grouped in (fits, expected)]
        pd.testing.assert_frame_equal(
            *frames, check_dtype=False, rtol=STREAMING_TOLERANCE * 100, atol=STREAMING_TOLERANCE
        )
    key = list(expected)[1]
    assert_same_fit(fits[key], expected[key], STREAMING_TOLERANCE)
