"""Settings and fixtures for all tests."""

import os

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import betahat as bh

pytest.register_assert_rewrite("assertions")

import datasets  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def data():
    return datasets.make_sample()


@pytest.fixture(scope="session")
def oj():
    return pd.read_csv(datasets.require_shared_file("oj.csv"))


@pytest.fixture
def set_threads():
    yield bh.set_threads
    bh.set_threads(int(os.environ.get("BETAHAT_NUM_THREADS", os.cpu_count())))


@pytest.fixture
def default_precision(monkeypatch):
    """Override BETAHAT_PRECISION, for tests of guarantees that hold only at the default precision."""
    monkeypatch.setattr("betahat.settings.PRECISION", "auto")
