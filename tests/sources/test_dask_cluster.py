"""Fits on a local Dask cluster of two worker processes."""

import os

import dask.dataframe as dd
import pytest
from distributed import Client, LocalCluster

import betahat as bh
from assertions import assert_raises_with, assert_same_fit
from betahat.sources import partitions
from streaming import (
    MODELS,
    STREAMING_TOLERANCE,
    assert_matches_in_memory_fit,
    assert_same_groups,
    make_irregular_frame,
)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as dask_client,
    ):
        yield dask_client


@pytest.mark.parametrize(("formula", "options"), MODELS[:-1])
def test_fit(formula, options):
    frame = make_irregular_frame()
    assert_matches_in_memory_fit(
        bh.lm(formula, dd.from_pandas(frame, 10), **options), bh.lm(formula, frame, **options), compare_rows=False
    )


def test_groups_with_progress(monkeypatch):
    monkeypatch.setattr(partitions, "is_progress_enabled", lambda: True)
    frame = make_irregular_frame()
    assert_same_groups(bh.lm_by("y ~ x", dd.from_pandas(frame, 4), "g"), bh.lm_by("y ~ x", frame, "g"))


def test_rows_stay_on_the_workers():
    with assert_raises_with("residuals", "distributed"):
        _ = bh.lm("y ~ x", dd.from_pandas(make_irregular_frame(), 3)).residuals


def test_a_worker_exits_during_a_pass(tmp_path):
    frame = make_irregular_frame()
    marker_path = tmp_path / "exited"

    def exit_once(partition):
        if 150 in partition.index and not marker_path.exists():
            marker_path.touch()
            os._exit(1)
        return partition

    source = dd.from_pandas(frame, 12).map_partitions(exit_once, meta=frame.iloc[:0])
    assert_same_fit(bh.lm("y ~ x + z", source, vcov="HC1"), bh.lm("y ~ x + z", frame, vcov="HC1"), STREAMING_TOLERANCE)
    assert marker_path.exists()
