"""The statistics that follow from sums of squares, for one fit or for an array of fits."""

import math
from typing import Any, NamedTuple

import numpy as np

from betahat.inference.distributions import compute_f_sf, compute_t_critical_value, compute_t_pvalue


def safe_divide(numerator: Any, denominator: Any) -> Any:
    """The quotient, with infinity or NaN in place of an error or a warning."""
    if type(denominator) in (float, int) and denominator:
        return numerator / denominator
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(numerator, denominator)


class FitStatistics(NamedTuple):
    nobs: Any
    parameter_count: Any
    """Absorbed effects included."""
    is_centered: bool
    """Whether the model has a constant, so that sums of squares are taken about the mean."""
    rss: Any
    ess: Any
    log_weights: Any
    weight_sum: Any

    @property
    def mse(self) -> Any:
        return safe_divide(self.rss, self.weight_sum)

    @property
    def df_resid(self) -> Any:
        return self.nobs - self.parameter_count

    @property
    def variance(self) -> Any:
        return safe_divide(self.rss, self.df_resid)

    @property
    def r_squared(self) -> Any:
        # A model of nothing but a constant explains nothing, even of a response that does not vary.
        return safe_divide(self.ess, self.ess + self.rss + (self.parameter_count <= self.is_centered))

    @property
    def adj_r_squared(self) -> Any:
        return 1 - safe_divide((1 - self.r_squared) * (self.nobs - self.is_centered), self.df_resid)

    @property
    def loglik(self) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            return (self.log_weights - self.nobs * (np.log(2 * math.pi * safe_divide(self.rss, self.nobs)) + 1)) / 2

    @property
    def aic(self) -> Any:
        return 2 * (self.parameter_count + 1) - 2 * self.loglik

    @property
    def bic(self) -> Any:
        return np.log(np.maximum(self.nobs, 1)) * (self.parameter_count + 1) - 2 * self.loglik

    def build_glance_columns(self, f_statistic: Any, df_model: Any, df_test: Any) -> dict[str, Any]:
        return {
            "r_squared": self.r_squared,
            "adj_r_squared": self.adj_r_squared,
            "sigma": self.variance**0.5,
            "statistic": f_statistic,
            "p_value": compute_f_sf(f_statistic, df_model, df_test),
            "df": df_model,
            "df_resid": self.df_resid,
            "nobs": self.nobs,
            "loglik": self.loglik,
            "aic": self.aic,
            "bic": self.bic,
            "rss": self.rss,
            "rmse": self.mse**0.5,
        }


def build_tidy_columns(estimates: Any, standard_errors: Any, t_values: Any, df: Any, level: float) -> dict[str, Any]:
    half_widths = compute_t_critical_value(level, df) * standard_errors
    return {
        "estimate": estimates,
        "std_error": standard_errors,
        "statistic": t_values,
        "p_value": compute_t_pvalue(t_values, df),
        "conf_low": estimates - half_widths,
        "conf_high": estimates + half_widths,
    }
