"""An estimator that follows docs/architecture.md works wherever a built-in one does."""

import pickle

import numpy as np
import pandas as pd
import pytest

import betahat as bh
from betahat import _core
from betahat.inference.covariance import registry
from betahat.inference.covariance.estimator import SandwichEstimator
from betahat.inference.covariance.robust import compute_row_meat
from betahat.serialization import result


class JackknifeEstimator(SandwichEstimator):
    vcov_types = option_values = ("jackknife",)
    vcov_type = "jackknife"

    @classmethod
    def try_from_vcov(cls, vcov, source):
        return cls() if vcov == "jackknife" else None

    def compute_meat(self, sample):
        return compute_row_meat(sample, _core.VcovType.HC3, "leave-one-out jackknife")

    def compute_small_sample_factor(self, counts):
        return (counts.row_count - 1) / counts.row_count


def compute_jackknife_errors(data):
    X = np.column_stack([np.ones(len(data)), data.x])
    y = data.y.to_numpy()
    refits = np.array([np.linalg.lstsq(np.delete(X, row, 0), np.delete(y, row))[0] for row in range(len(y))])
    return np.sqrt(((refits - np.linalg.lstsq(X, y)[0]) ** 2).sum(axis=0) * (len(y) - 1) / len(y))


@pytest.fixture
def data(monkeypatch):
    monkeypatch.setattr(registry, "ESTIMATORS", (*registry.ESTIMATORS, JackknifeEstimator))
    monkeypatch.setattr(result, "VCOV_TYPES", (*registry.VCOV_TYPES, "jackknife"))
    rng = np.random.default_rng(0)
    return pd.DataFrame({"y": rng.normal(size=30), "x": rng.normal(size=30), "g": np.arange(30) % 2})


def test_fits_tables_and_saved_models(data):
    fit = bh.lm("y ~ x", data, vcov="jackknife")
    streamed = bh.lm("y ~ x", lambda: iter([data[:11], data[11:]]), vcov="jackknife")
    for actual in (fit, streamed, bh.lm("y ~ x", data).with_vcov("jackknife"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(actual.se, compute_jackknife_errors(data), rtol=1e-12)
        assert "leave-one-out jackknife" in str(bh.table(actual))


def test_groups(data):
    table = bh.lm_by("y ~ x", data, by="g", vcov="jackknife").tidy()
    expected = [compute_jackknife_errors(rows) for _, rows in data.groupby("g")]
    np.testing.assert_allclose(table["std_error"], np.concatenate(expected), rtol=1e-12)
