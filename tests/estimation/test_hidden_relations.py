"""Three effects whose indicators have linear dependencies that no pair of them has."""

import numpy as np
import pytest

import betahat as bh
from oracles import build_indicators


def make_cohort_ids(rng, row_count, level_count):
    age, year = rng.integers(level_count, size=(2, row_count))
    return age, year, year - age


def make_trend_ids(rng, row_count, level_count):
    firm = rng.integers(4 * level_count, size=row_count)
    year = rng.integers(5, size=row_count)
    return firm, firm % 4 * 5 + year, firm // level_count * 5 + year


@pytest.mark.parametrize("make_ids", [make_cohort_ids, make_trend_ids])
@pytest.mark.parametrize("level_count", [4, 20, 90])
@pytest.mark.parametrize("log_weight_scale", [0, 1])
def test_the_fit_equals_the_indicator_fit(make_ids, level_count, log_weight_scale):
    rng = np.random.default_rng(level_count)
    row_count = 40 * level_count
    data = dict(zip("abc", make_ids(rng, row_count, level_count), strict=True))
    data |= {"x": rng.normal(size=row_count), "y": rng.normal(size=row_count) + np.sin(data["c"])}
    weights = np.exp(log_weight_scale * rng.normal(size=row_count))
    fit = bh.lm("y ~ x | a + b + c", data, weights=weights)
    is_used = ~np.isnan(fit.residuals)
    sqrt_weights = np.sqrt(weights[is_used])
    effect_columns = [build_indicators(np.unique(data[effect][is_used], return_inverse=True)[1]) for effect in "abc"]
    X = np.column_stack([*effect_columns, data["x"][is_used]])
    basis, singular_values, _ = np.linalg.svd(X * sqrt_weights[:, None], full_matrices=False)
    basis = basis[:, singular_values > 1e-9]
    fitted = basis @ (basis.T @ (data["y"][is_used] * sqrt_weights)) / sqrt_weights
    assert fit.df_resid == is_used.sum() - basis.shape[1]
    np.testing.assert_allclose(fit.fitted[is_used], fitted, atol=1e-10)
    np.testing.assert_allclose(fit.predict(data)[is_used], fitted, atol=1e-10)
    np.testing.assert_allclose(fit.leverage[is_used], (basis**2).sum(axis=1), atol=1e-9)


def test_a_cohort_other_than_year_minus_age_is_not_estimable():
    rng = np.random.default_rng(0)
    data = dict(zip("abc", make_cohort_ids(rng, 500, 6), strict=True)) | {"y": rng.normal(size=500)}
    with pytest.warns(Warning, match="cannot be estimated"):
        predicted = bh.lm("y ~ 1 | a + b + c", data).predict({"a": 2, "b": 3, "c": [1, 2]})
    assert np.isnan(predicted).tolist() == [False, True]


def test_clustered_errors_are_unchanged_by_computing_leverage():
    rng = np.random.default_rng(0)
    row_count = 30_000
    data = dict(zip("abc", make_cohort_ids(rng, row_count, 520), strict=True))
    data |= {"x": rng.normal(size=row_count), "y": rng.normal(size=row_count), "g": rng.integers(50, size=row_count)}
    fit = bh.lm("y ~ x | a + b + c", data)
    se_before_leverage = fit.with_vcov(cluster="g").se["x"]
    assert np.nanmin(fit.leverage) > 0
    assert fit.with_vcov(cluster="g").se["x"] == se_before_leverage
