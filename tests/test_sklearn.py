"""The scikit-learn estimator, against scikit-learn's checks and its `LinearRegression`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from sklearn import linear_model
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import betahat as bh
from assertions import assert_close, assert_close_normwise, assert_raises_with, assert_same_fit, run_python
from betahat.sklearn import LinearRegression
from datasets import regression_problems


@parametrize_with_checks([LinearRegression(), LinearRegression(fit_intercept=False), LinearRegression(vcov="HC1")])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_feature_names_are_checked():
    check_dataframe_column_names_consistency("LinearRegression", LinearRegression())


@given(regression_problems())
def test_equals_scikit_learn(problem):
    actual, expected = (
        estimator_class(fit_intercept=problem.has_intercept).fit(problem.X, problem.y, problem.weights)
        for estimator_class in (LinearRegression, linear_model.LinearRegression)
    )
    assert_close_normwise(np.r_[actual.intercept_, actual.coef_], np.r_[expected.intercept_, expected.coef_])
    assert_close_normwise(actual.predict(problem.X), expected.predict(problem.X))
    assert actual.rank_ == expected.rank_


@pytest.mark.parametrize("targets", [["y"], ["y", "w"]])
def test_several_targets(data, targets):
    X, y = data[["x", "z"]], data[targets]
    actual = LinearRegression().fit(X, y)
    expected = linear_model.LinearRegression().fit(X, y)
    assert_close(actual.coef_, expected.coef_)
    assert_close(actual.intercept_, expected.intercept_)
    assert_close_normwise(actual.predict(X), expected.predict(X))
    for fit, target in zip(actual.fit_, targets, strict=True):
        assert_same_fit(fit, bh.lm(f"{target} ~ x + z", data))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, lambda frame: frame.convert_dtypes()])
def test_the_full_fit_has_the_names_of_the_features(data, convert):
    X = convert(data[["x", "firm"]])
    model = LinearRegression(vcov="HC3").fit(X, data.y, data.w)
    expected = bh.lm("y ~ x + firm", data, weights="w", vcov="HC3")
    assert model.feature_names_in_.tolist() == ["x", "firm"]
    assert_same_fit(model.fit_, expected)
    assert_close_normwise(model.fit_.residuals, expected.residuals)
    assert_close_normwise(model.predict(X), expected.fitted)


def test_rows_are_matched_by_position_not_by_index(data):
    X = data[["x", "z"]]
    index = data.index[::-1]
    model = LinearRegression().fit(X, data.y.set_axis(index), data.w.set_axis(index))
    assert_same_fit(model.fit_, bh.lm("y ~ x + z", data, weights="w"))


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("row_count", "column_count", "rank"), [(30, 60, 30), (200, 12, 5), (3000, 40, 39), (1, 3, 1)])
def test_a_rank_deficient_fit_has_the_minimum_norm(fit_intercept, is_weighted, row_count, column_count, rank):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, size=(row_count, rank)) @ rng.normal(size=(rank, column_count))
    y = rng.normal(size=(row_count, 2))
    weights = rng.uniform(1, 3, row_count) if is_weighted else np.ones(row_count)
    x_mean = np.average(X, axis=0, weights=weights) if fit_intercept else np.zeros(column_count)
    y_mean = np.average(y, axis=0, weights=weights) if fit_intercept else np.zeros(2)
    sqrt_weights = np.sqrt(weights)[:, None]
    expected = np.linalg.pinv(sqrt_weights * (X - x_mean), 1e-10) @ (sqrt_weights * (y - y_mean))
    if fit_intercept and row_count == 1:  # A single centered row is zero, apart from rounding error.
        expected = np.zeros_like(expected)
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y, weights if is_weighted else None)
    np.testing.assert_allclose(model.coef_, expected.T, atol=1e-9)
    np.testing.assert_allclose(model.intercept_, y_mean - x_mean @ expected, atol=1e-9)


def test_collinear_columns_share_the_coefficient(data):
    X = np.column_stack([data.x, data.z, data.x + data.z])
    model = LinearRegression().fit(X, data.y)
    assert model.rank_ == 2
    assert np.isnan(model.fit_.coef["x3"])
    assert_close_normwise(model.coef_, linear_model.LinearRegression().fit(X, data.y).coef_)
    X[3, 2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, np.asarray])
@pytest.mark.parametrize("column", ["x", "y", "w"])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_no_row_is_dropped_silently(data, convert, column, value, message):
    data.loc[77, column] = value
    model = LinearRegression()
    with pytest.raises(ValueError, match=message):
        model.fit(convert(data[["x", "z"]]), data.y, data.w)
    with pytest.raises(NotFittedError):
        model.predict(data[["x", "z"]])


def test_invalid_options_are_rejected(data):
    X = data[["x"]]
    with assert_raises_with("fit_intercept"):
        LinearRegression(fit_intercept="no").fit(X, data.y)
    with assert_raises_with("HC3"):
        LinearRegression(vcov="HC33").fit(X, data.y)
    with assert_raises_with("negative"):
        LinearRegression().fit(X, data.y, -data.w)


def test_in_a_pipeline(data):
    actual, expected = (
        cross_val_score(make_pipeline(StandardScaler(), estimator_class()), data[["x", "z"]], data.y)
        for estimator_class in (LinearRegression, linear_model.LinearRegression)
    )
    assert_close(actual, expected)


def test_a_pickle_keeps_the_fit_and_omits_the_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 3)), rng.normal(size=20_000)
    model = LinearRegression().fit(X, y)
    content = pickle.dumps(model)
    assert len(content) < 5000
    assert str(pickle.loads(content).fit_.summary()) == str(model.fit_.summary())


def test_missing_scikit_learn_error_names_the_install_command():
    script = """
        import sys
        sys.modules["sklearn"] = None
        try:
            import betahat.sklearn
        except ImportError as error:
            print(error)
    """
    assert "pip install 'betahat[sklearn]'" in run_python(script)
