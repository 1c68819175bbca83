"""A scikit-learn estimator on betahat's core."""

from typing import Any, Self

import numpy as np

from betahat.arrays import Floats
from betahat.design.columns import INTERCEPT
from betahat.errors import BetahatError
from betahat.fit import Fit, get_result
from betahat.fitting import lm_fit
from betahat.inference.covariance.registry import Vcov

try:
    from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
    from sklearn.utils.validation import (
        assert_all_finite,
        check_array,
        check_consistent_length,
        check_is_fitted,
        validate_data,
    )
except ImportError as error:
    raise ImportError("betahat.sklearn needs scikit-learn 1.6 or later: pip install 'betahat[sklearn]'") from error

__all__ = ["LinearRegression"]

_ZERO_COPY_DTYPES = {"float64", "float32", "int64", "int32"}


class LinearRegression(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Ordinary least squares, with the inference of `betahat.lm` in `fit_`.

    Args:
        fit_intercept: Whether the model has an intercept.
        vcov: The standard errors of `fit_`: "iid" (the default), "HC0" to "HC3", or `newey_west(lag)`.

    Attributes:
        fit_: The full `Fit`; for a `y` of two dimensions, a list with one for each target. It refers to the training
            data, for residuals and other per-row results. A pickle omits that data.
        coef_: Of shape (n_features,) or (n_targets, n_features). If the features are collinear, it is the solution
            of minimum norm, while `fit_` has NaN for each column that is collinear with earlier ones.
        intercept_: A number, or one for each target.
        rank_: The number of features that are not collinear with earlier ones or the intercept.

    Example:
        model = LinearRegression(vcov="HC3").fit(X, y)
        model.predict(X), model.fit_.summary()
    """

    def __init__(self, *, fit_intercept: bool = True, vcov: Vcov | None = None) -> None:
        self.fit_intercept = fit_intercept
        self.vcov = vcov

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. As everywhere in scikit-learn, a missing value is an error.

        Args:
            X: An array or frame of shape (n_samples, n_features).
            y: Of shape (n_samples,) or (n_samples, n_targets).
            sample_weight: A weight for each row. The coefficients are those of repeated rows, and the standard errors
                those of precision weights.

        Returns:
            The estimator itself.

        Example:
            LinearRegression().fit(X, y).coef_
        """
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise BetahatError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        X, y = validate_data(self, X, y, skip_check_array=True)
        # The core reads columns in place and detects NaN and infinity during its scan, so neither needs a pass here.
        if not _is_numeric_frame(X):
            X = check_array(X, ensure_all_finite=False, estimator=self, input_name="X")
            X = X if X.dtype.kind in "biuf" else X.astype(np.float64)
        y = check_array(y, ensure_2d=False, dtype=[np.float64, np.float32], ensure_all_finite=False, input_name="y")
        weights = _validate_sample_weight(sample_weight)
        check_consistent_length(X, y, weights)
        self.n_features_in_ = X.shape[1]

        fits = [self._fit_target(X, target, weights) for target in y.reshape(len(y), -1).T]
        coefficients = np.array(list(map(_compute_coefficients, fits)))
        intercept_count = int(self.fit_intercept)
        slopes = coefficients[:, intercept_count:]
        intercepts = coefficients[:, 0] if self.fit_intercept else np.zeros(len(fits))
        is_single_target = y.ndim == 1
        self.rank_ = fits[0].rank - intercept_count
        self.fit_ = fits[0] if is_single_target else fits
        self.coef_ = slopes[0] if is_single_target else slopes
        self.intercept_ = intercepts[0] if is_single_target else intercepts
        return self

    def _fit_target(self, X: Any, y: Floats, weights: Floats | None) -> Fit:
        """Raises an error for missing values, whose rows `lm_fit` drops."""
        names = list(getattr(self, "feature_names_in_", ()))
        if len({*names, INTERCEPT}) <= X.shape[1]:
            names = [f"x{index + 1}" for index in range(X.shape[1])]
        try:
            fit = lm_fit(X, y, intercept=self.fit_intercept, names=names, weights=weights, vcov=self.vcov)
        except BetahatError:
            self._require_finite(X, y)
            raise
        if fit.nobs < len(y):
            self._require_finite(X, y)
        return fit

    def _require_finite(self, X: Any, y: Floats) -> None:
        assert_all_finite(np.asarray(X, np.float64), estimator_name=type(self).__name__, input_name="X")
        assert_all_finite(y, input_name="y")

    def predict(self, X: Any) -> Floats:
        """Predict the targets. For intervals, use `fit_.predict`.

        Args:
            X: An array or frame with the features that were fitted.

        Returns:
            An array of shape (n_samples,) or (n_samples, n_targets).

        Example:
            model.predict(X[:5])
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, ensure_all_finite=False)
        with np.errstate(invalid="ignore"):
            predictions = X @ self.coef_.T + self.intercept_
        # NaN and infinity propagate to the product, unless BLAS skips a column whose coefficient is zero.
        if not (self.coef_.all() and np.isfinite(predictions).all()):
            assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
        return predictions

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")


def _compute_coefficients(fit: Fit) -> Floats:
    """In the order of the names. If any column is aliased, they are the solution of minimum norm."""
    estimate = get_result(fit).estimate
    if not estimate.fit.solution.aliased_slots:
        return fit.coef.values
    return estimate.fit.compute_minimum_norm()[estimate.design.slots]


def _is_numeric_frame(X: Any) -> bool:
    """Whether `X` is a pandas or polars frame of numbers that `lm_fit` can read without converting it to a matrix."""
    if not (hasattr(X, "columns") and hasattr(X, "dtypes") and all(X.shape)):
        return False
    has_distinct_names = len(set(map(str, X.columns))) == X.shape[1]
    return has_distinct_names and {str(dtype).lower() for dtype in X.dtypes} <= _ZERO_COPY_DTYPES


def _validate_sample_weight(sample_weight: Any) -> Floats | None:
    """Return `None` for a positive scalar, since a constant weight does not change the results."""
    if sample_weight is None or (np.isscalar(sample_weight) and 0 < sample_weight < np.inf):  # type: ignore[operator]
        return None
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.ndim != 1:
        raise BetahatError(f"sample_weight must have one dimension, but has the shape {weights.shape}.")
    if not weights.any():
        raise BetahatError("sample_weight is zero in every row. Some weights must be positive.")
    return weights
