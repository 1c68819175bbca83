"""Least squares and its covariances from the textbook formulas, on a dense design, with no use of betahat."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations

import numpy as np


def encode_groups(*ids):
    """Return the codes 0, 1, ... of the distinct combinations of `ids`, in sorted order."""
    column_codes = np.column_stack([np.unique(np.asarray(column), return_inverse=True)[1] for column in ids])
    return np.unique(column_codes, axis=0, return_inverse=True)[1].ravel()


def build_indicators(*ids):
    group_codes = encode_groups(*ids)
    return (group_codes[:, None] == np.arange(group_codes.max() + 1)).astype(float)


def build_treatment_contrasts(ids):
    return build_indicators(ids)[:, 1:]


def build_interaction(left, right):
    """Return all products of columns, with the column of `left` varying fastest, as in R."""
    left = np.column_stack([left])
    right = np.column_stack([right])
    return (right[:, :, None] * left[:, None, :]).reshape(len(left), -1)


def add_intercept(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])


def compute_non_singleton_mask(*ids):
    """Return a mask of the rows that remain after singleton groups are dropped iteratively."""
    is_kept = np.ones(len(ids[0]), bool)
    while True:
        singleton_masks = [
            np.bincount(group_codes, is_kept)[group_codes] == 1 for group_codes in map(encode_groups, ids)
        ]
        is_dropped = is_kept & np.any(singleton_masks, axis=0)
        if not is_dropped.any():
            return is_kept
        is_kept &= ~is_dropped


def mask_negative_variances(vcov):
    return np.where(np.diag(np.diag(vcov) < 0), np.nan, vcov)


@dataclass(frozen=True)
class Solution:
    """A fit with positive weights. Vectors of coefficients hold NaN where a column is aliased."""

    y: np.ndarray
    weights: np.ndarray
    is_estimable: np.ndarray
    estimates: np.ndarray
    residuals: np.ndarray
    leverage: np.ndarray
    # Row i is w_i x_i' (X'WX)^-1, the derivative of the estimates with respect to y_i. Every covariance below is a
    # sum of products of these rows, so none of them inherits the condition number of X.
    sensitivity: np.ndarray

    def _insert_aliased(self, values):
        expanded = np.full(len(self.is_estimable), np.nan)
        expanded[self.is_estimable] = values
        return expanded

    @property
    def coef(self):
        return self._insert_aliased(self.estimates)

    @property
    def nobs(self):
        return len(self.y)

    @property
    def rank(self):
        return int(self.is_estimable.sum())

    @property
    def df_resid(self):
        return self.nobs - self.rank

    @property
    def fitted(self):
        return self.y - self.residuals

    @property
    def rss(self):
        return self.weights @ self.residuals**2

    @property
    def sigma(self):
        return np.sqrt(self.rss / self.df_resid)

    @property
    def loglik(self):
        return (np.log(self.weights).sum() - self.nobs * (np.log(2 * np.pi * self.rss / self.nobs) + 1)) / 2

    @property
    def bread(self):
        return (self.sensitivity.T / self.weights) @ self.sensitivity

    @property
    def std_residuals(self):
        return self.residuals * np.sqrt(self.weights / (1 - self.leverage)) / self.sigma

    @property
    def cooks_distance(self):
        return self.std_residuals**2 * self.leverage / (1 - self.leverage) / self.rank

    @property
    def scores(self):
        return self.sensitivity * self.residuals[:, None]

    def compute_tss(self, is_centered=True):
        center = np.average(self.y, weights=self.weights) if is_centered else 0
        return self.weights @ (self.y - center) ** 2

    def compute_se(self, vcov=None):
        return self._insert_aliased(np.sqrt(np.diag(self.compute_vcov() if vcov is None else vcov)))

    def compute_vcov(self, kind="iid"):
        """Return the covariance of the estimable coefficients."""
        if kind == "iid":
            return self.sigma**2 * self.bread
        power = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}[kind]
        scale = self.nobs / self.df_resid if kind == "HC1" else 1
        return scale * (self.scores.T / (1 - self.leverage) ** power) @ self.scores

    def compute_newey_west_vcov(self, lag, time=None, unit=None):
        periods = np.arange(self.nobs) if time is None else encode_groups(time)
        kernel = np.maximum(1 - np.abs(np.subtract.outer(periods, periods)) / (lag + 1), 0)
        if unit is not None:
            kernel *= np.equal.outer(encode_groups(unit), encode_groups(unit))
        period_count = periods.max() + 1
        factor = period_count / (period_count - 1) * (self.nobs - 1) / self.df_resid
        return factor * self.scores.T @ kernel @ self.scores

    def compute_clustered_vcov(self, *ids, parameter_count=None):
        """Cameron, Gelbach and Miller (2011), with one small-sample factor."""
        total = 0
        for subset_size in range(1, len(ids) + 1):
            for subset in combinations(ids, subset_size):
                group_codes = encode_groups(*subset)
                cluster_sums = np.zeros((group_codes.max() + 1, self.rank))
                np.add.at(cluster_sums, group_codes, self.scores)
                total = total - (-1) ** subset_size * cluster_sums.T @ cluster_sums
        min_cluster_count = min(encode_groups(column).max() + 1 for column in ids)
        df_resid = self.nobs - (parameter_count or self.rank)
        return total * min_cluster_count / (min_cluster_count - 1) * (self.nobs - 1) / df_resid


def _resolve_weights(weights, row_count):
    return np.ones(row_count) if weights is None else np.asarray(weights, float)


def solve_least_squares(X, y, weights=None):
    """Solve by QR, dropping each column that earlier columns span. Requires a well-conditioned design."""
    X = np.asarray(X, float)
    y = np.asarray(y, float)
    weights = _resolve_weights(weights, len(y))
    sqrt_weights = np.sqrt(weights)[:, None]
    is_estimable = X.any(axis=0)
    while True:
        columns = np.flatnonzero(is_estimable)[: len(y)]
        scaled = sqrt_weights * X[:, columns]
        q, r = np.linalg.qr(scaled)
        is_aliased = np.abs(np.diag(r)) < 1e-9 * np.linalg.norm(scaled, axis=0)
        if not is_aliased.any():
            break
        is_estimable[columns[is_aliased.argmax()]] = False
    is_estimable[columns[-1] + 1 :] = False
    sensitivity = sqrt_weights * np.linalg.solve(r, q.T).T
    estimates = y @ sensitivity
    residuals = y - X[:, is_estimable] @ estimates
    leverage = (q**2).sum(axis=1)
    return Solution(y, weights, is_estimable, estimates, residuals, leverage, sensitivity)


def to_rational(values):
    """Convert floats exactly to an object array of Fractions."""
    return np.frompyfunc(Fraction, 1, 1)(np.asarray(values).astype(object))


def build_exact_powers(x, degree):
    return np.column_stack([to_rational(x) ** power for power in range(degree + 1)])


def solve_least_squares_exactly(X, y, weights=None):
    """Solve in rational arithmetic, and round once at the end. `X` must have full column rank."""
    X = to_rational(X)
    y = to_rational(y)
    weights = to_rational(_resolve_weights(weights, len(y)))
    column_count = X.shape[1]
    weighted = X * weights[:, None]
    tableau = np.hstack([weighted.T @ X, to_rational(np.eye(column_count))])
    for column in range(column_count):
        pivot_row = tableau[column] / tableau[column, column]
        tableau -= np.outer(tableau[:, column], pivot_row)
        tableau[column] = pivot_row
    sensitivity = weighted @ tableau[:, column_count:]
    estimates = y @ sensitivity
    residuals = y - X @ estimates
    leverage = (sensitivity * X).sum(axis=1)
    return Solution(
        y=y.astype(float),
        weights=weights.astype(float),
        is_estimable=np.ones(column_count, bool),
        estimates=estimates.astype(float),
        residuals=residuals.astype(float),
        leverage=leverage.astype(float),
        sensitivity=sensitivity.astype(float),
    )


def compute_wald_statistic(estimates, vcov):
    """Return the F statistic of the hypothesis that all `estimates` are zero."""
    return estimates @ np.linalg.solve(vcov, estimates) / len(estimates)
