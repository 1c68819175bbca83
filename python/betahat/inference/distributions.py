"""Tail probabilities and quantiles of t, F and chi-squared, for numbers or arrays."""

from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from betahat.errors import BetahatError, warn
from betahat.settings import get_threads

_MIN_THREADED_SIZE = 10_000
"""From this many values on, as for grouped fits, the tails take longer than starting threads."""


@cache
def _import_special() -> Any:
    """scipy is imported on first use, because that is slow."""
    import scipy.special

    return scipy.special


def _apply_ufunc(function: np.ufunc, *arguments: Any) -> Any:
    if getattr(arguments[-1], "size", 1) < _MIN_THREADED_SIZE:
        return function(*arguments)
    from concurrent.futures import ThreadPoolExecutor

    parts = [np.array_split(argument, get_threads()) for argument in np.broadcast_arrays(*arguments)]
    with ThreadPoolExecutor(get_threads()) as pool:
        return np.concatenate(list(pool.map(function, *parts)))


def compute_t_cdf(t: Any, df: Any) -> Any:
    return _apply_ufunc(_import_special().stdtr, df, t)


def compute_t_pvalue(t: Any, df: Any) -> Any:
    """Two-sided."""
    return 2.0 * compute_t_cdf(-abs(t), df)


def compute_t_critical_value(level: float, df: Any) -> Any:
    """The half-width, in standard errors, of a confidence interval of this `level`."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise BetahatError(f"level must be a number between 0 and 1, such as 0.95, not {level!r}.")
    if level < 0.5:
        warn(
            f"level={level:g} gives a {100 * level:g}% interval. It is the confidence level, not statsmodels' alpha:"
            f" for a {100 * (1 - level):g}% interval, pass level={1 - level:g}."
        )
    if not isinstance(df, np.ndarray):
        return _compute_t_upper_quantile((1 - level) / 2, df)
    distinct_dfs, indices = np.unique(df, return_inverse=True)
    return _compute_t_upper_quantile((1 - level) / 2, distinct_dfs)[indices].reshape(df.shape)


def _compute_t_upper_quantile(probability: float, df: Any) -> Any:
    """Older versions of scipy give about nine digits, so a step of Newton's method follows."""
    special = _import_special()
    df = np.where(df > 0, df, np.nan)
    t = special.stdtrit(df, probability)
    density = np.exp(-special.betaln(df / 2, 0.5) - (df + 1) / 2 * np.log1p(t * t / df)) / np.sqrt(df)
    return (special.stdtr(df, t) - probability) / density - t


def compute_f_sf(f: Any, df: Any, df_resid: Any) -> Any:
    """The survival function: the probability of a larger value."""
    return _apply_ufunc(_import_special().fdtrc, df, df_resid, f)


def compute_chi_squared_sf(statistic: float, df: int) -> float:
    return float(_import_special().chdtrc(df, statistic)) if df else np.nan
