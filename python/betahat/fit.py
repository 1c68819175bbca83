"""The public result of a fit. It delegates each statistic to the module of its topic.

A module that most programs never need is imported by the methods that use it, which keeps `import betahat` quick.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from betahat._core import RowStatistic
from betahat.arrays import Floats, make_read_only
from betahat.caching import lazy_property
from betahat.errors import BetahatError, check_keyword_arguments, suggest_name, validate_choice
from betahat.inference.covariance.registry import Vcov
from betahat.inference.fit_result import FitResult
from betahat.inference.fit_statistics import build_tidy_columns
from betahat.inference.predict import Interval, Unseen, compute_interval_columns, open_new_rows, predict_new_rows
from betahat.migration_hints import ATTRIBUTE_HINTS
from betahat.report.summary import Summary, build_summary, format_fit
from betahat.sources.frames import add_columns, make_frame
from betahat.vector import NamedVector

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from betahat.inference.diagnostics import BreuschPagan, VarianceInflationFactors
    from betahat.inference.hypothesis import Alternative, HypothesisTest

DiagnosticPlot = Literal["residuals", "qq", "scale_location", "leverage"]


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted linear model, as `lm` returns it. It cannot be changed.

    Per-row results have one entry for each row of the data, with NaN where a row was dropped. They are computed on
    first use.

    Example:
        fit = bh.lm("y ~ x + group", data)
        fit.coef["x"], fit.se["x"], fit.summary()
    """

    _result: FitResult

    # The model

    @property
    def formula(self) -> str:
        """As it was typed."""
        return self._result.design.formula

    @property
    def response(self) -> str:
        """The expression on the left of the formula."""
        return self._result.design.response.text

    @property
    def names(self) -> list[str]:
        """R's names of the coefficients, in R's order."""
        return list(self._result.design.names)

    @property
    def absorbed(self) -> list[str]:
        """The names of the absorbed effects."""
        return self._result.design.effect_labels

    @property
    def vcov_type(self) -> str:
        """The kind of standard error: "iid", "HC0" to "HC3", "newey_west" or "cluster"."""
        return self._result.covariance.vcov_type

    @property
    def vcov_label(self) -> str:
        """The kind of standard error, as the summary names it."""
        return self._result.covariance.label

    # Coefficients

    @property
    def coef(self) -> NamedVector:
        """The estimates. NaN for a coefficient that is aliased."""
        return self._result.coef

    @property
    def se(self) -> NamedVector:
        """The standard errors."""
        return self._result.se

    @property
    def tvalues(self) -> NamedVector:
        """The t statistics of the hypotheses that each coefficient is zero."""
        return self._result.tvalues

    @property
    def pvalues(self) -> NamedVector:
        """The two-sided p-values of `tvalues`."""
        return self._result.pvalues

    @lazy_property
    def vcov(self) -> Floats:
        """The covariance of the coefficients, with NaN in the rows and columns of aliased ones.

        A variance that is negative or rounding error is NaN too.
        """
        return make_read_only(self._result.covariance.compute_matrix())

    @check_keyword_arguments
    def confint(self, level: float = 0.95) -> Floats:
        """Confidence intervals of the coefficients.

        Args:
            level: The confidence level.

        Returns:
            An array with the lower and upper limit of each coefficient in a row.

        Example:
            lower, upper = fit.confint(0.9).T
        """
        return self._result.compute_confint(level)

    @lazy_property
    def fixed_effects(self) -> dict[str, dict[Any, float]]:
        """For each absorbed effect, its value at each level.

        The first effect takes the constant. Every other has its first level at zero in each connected set of levels.
        """
        return self._result.compute_fixed_effects()

    # Statistics of the whole fit

    @property
    def nobs(self) -> int:
        """The number of rows that were used."""
        return self._result.estimate.nobs

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased. Absorbed effects are not among them."""
        return self._result.estimate.rank

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom."""
        return self._result.estimate.df_resid

    @property
    def df_model(self) -> int:
        """The first degrees of freedom of `f_statistic`."""
        return self._result.estimate.df_model

    @property
    def df_test(self) -> int:
        """The degrees of freedom of t, and the second of F: `df_resid`, or one less than the clusters."""
        return self._result.df_test

    @property
    def rss(self) -> float:
        """The residual sum of squares."""
        return float(self._result.statistics.rss)

    @property
    def ess(self) -> float:
        """The explained sum of squares."""
        return float(self._result.statistics.ess)

    @property
    def tss(self) -> float:
        """The total sum of squares: about the mean, or about zero without an intercept."""
        return self.ess + self.rss

    @property
    def mse(self) -> float:
        """The weighted mean of the squared residuals."""
        return float(self._result.statistics.mse)

    @property
    def rmse(self) -> float:
        """The square root of `mse`."""
        return float(self.mse**0.5)

    @property
    def sigma(self) -> float:
        """The residual standard error."""
        return self._result.sigma

    @property
    def r_squared(self) -> float:
        """`ess` over `tss`."""
        return float(self._result.statistics.r_squared)

    @property
    def adj_r_squared(self) -> float:
        """R squared adjusted for the degrees of freedom."""
        return float(self._result.statistics.adj_r_squared)

    @property
    def within_r_squared(self) -> float:
        """R squared net of the absorbed effects; NaN without any."""
        return self._result.within_r_squared

    @property
    def f_statistic(self) -> float:
        """Tests that all coefficients but the intercept are zero, with the fit's covariance."""
        return self._result.f_statistic

    @property
    def f_pvalue(self) -> float:
        """The p-value of `f_statistic`."""
        return self._result.f_pvalue

    @property
    def loglik(self) -> float:
        """The log-likelihood under normal errors."""
        return float(self._result.statistics.loglik)

    @property
    def aic(self) -> float:
        """Akaike's information criterion. As in R, it counts the error variance as a parameter."""
        return float(self._result.statistics.aic)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the parameters of `aic`."""
        return float(self._result.statistics.bic)

    # Per-row results

    @lazy_property
    def fitted(self) -> Floats:
        """The fitted values, with any offset and absorbed effects."""
        return self._result.compute_row_statistic("fitted", RowStatistic.FITTED)

    @lazy_property
    def residuals(self) -> Floats:
        """The response less `fitted`."""
        return self._result.compute_row_statistic("residuals", RowStatistic.RESIDUAL)

    @lazy_property
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""
        return self._result.compute_row_statistic("leverage", RowStatistic.LEVERAGE)

    @lazy_property
    def std_residuals(self) -> Floats:
        """Each residual over its standard error, as R's `rstandard`."""
        return self._result.compute_row_statistic("std_residuals", RowStatistic.STANDARDIZED_RESIDUAL)

    @lazy_property
    def studentized_residuals(self) -> Floats:
        """As `std_residuals`, with the error variance of the fit without the row: R's `rstudent`."""
        return self._result.compute_row_statistic("studentized_residuals", RowStatistic.STUDENTIZED_RESIDUAL)

    @lazy_property
    def cooks_distance(self) -> Floats:
        """Cook's distance of each row."""
        return self._result.compute_row_statistic("cooks_distance", RowStatistic.COOKS_DISTANCE)

    @lazy_property
    def dffits(self) -> Floats:
        """The change in each row's fitted value on leaving it out, in standard errors."""
        return self._result.compute_row_statistic("dffits", RowStatistic.DFFITS)

    @lazy_property
    def dfbetas(self) -> Floats:
        """The change in each coefficient (a column) on leaving out each row, in standard errors."""
        return self._result.compute_dfbetas()

    def model_matrix(self) -> Floats:
        """The design matrix. It is for inspection: no fit ever builds it.

        Returns:
            An array with a column for each of `names`, and NaN in the rows that were dropped.

        Example:
            pd.DataFrame(fit.model_matrix(), columns=fit.names)
        """
        return self._result.build_model_matrix()

    @overload
    def predict(
        self,
        newdata: Any = None,
        interval: Literal["none"] | None = None,
        level: float = 0.95,
        *,
        unseen: Unseen = "error",
        weights: Any = None,
    ) -> Floats: ...

    @overload
    def predict(
        self,
        newdata: Any = None,
        interval: Interval = ...,
        level: float = 0.95,
        *,
        unseen: Unseen = "error",
        weights: Any = None,
    ) -> Any: ...

    @check_keyword_arguments
    def predict(
        self,
        newdata: Any = None,
        interval: Interval | Literal["none"] | None = None,
        level: float = 0.95,
        *,
        unseen: Unseen = "error",
        weights: Any = None,
    ) -> Any:
        """Predictions, with or without intervals.

        Args:
            newdata: The rows to predict, of any kind that `lm` takes. The default is the rows that were fitted.
            interval: "confidence" for the mean response, or "prediction" for a new observation.
            level: The confidence level of the interval.
            unseen: "nan" predicts NaN for a level that the fit did not see, which is otherwise an error.
            weights: The precision weights of the rows in a prediction interval: a number, a column's name, an
                expression or an array. The default is the fit's own expression, evaluated on `newdata`.

        Returns:
            An array; with `interval`, a frame of `fit`, `lwr` and `upr`.

        Example:
            fit.predict({"x": [1, 2], "group": "a"}, interval="prediction")
        """
        validate_choice("unseen", unseen, ("error", "nan"))
        interval = "none" if interval is None else interval
        validate_choice("interval", interval, ("none", "confidence", "prediction"))
        result = self._result
        sample = result.sample if newdata is None else open_new_rows(result.estimate, newdata, unseen)
        source = sample.dataset.source
        if interval != "none":
            source.require_multiple_passes("An interval")
        predictions = sample.evaluate("fitted", RowStatistic.FITTED) if newdata is None else predict_new_rows(sample)
        if interval == "none":
            return predictions
        columns = compute_interval_columns(sample, result.covariance, predictions, interval, level, weights)
        return make_frame(source.library, columns, source.index)

    # Inference

    @check_keyword_arguments
    def with_vcov(self, vcov: Vcov | None = None, *, cluster: Any = None) -> Fit:
        """The same fit with other standard errors.

        Args:
            vcov: "iid", "HC0" to "HC3", or `newey_west(lag, time, unit)`.
            cluster: The column to cluster standard errors by, or a list of columns.

        Returns:
            A new `Fit`.

        Example:
            fit.with_vcov(cluster="firm").summary()
        """
        if vcov is None and cluster is None:
            raise BetahatError('with_vcov needs a kind of standard error, such as "HC3", or cluster=.')
        return Fit(self._result.with_vcov(vcov, cluster))

    @check_keyword_arguments
    def test(self, hypothesis: str | Sequence[str], *, alternative: Alternative = "two-sided") -> HypothesisTest:
        """A Wald test of linear restrictions, with the fit's covariance.

        Args:
            hypothesis: An equation in the coefficients' names, for a t test; or a list of them, for a joint F test.
            alternative: "less" or "greater" for a one-sided test of one equation.

        Returns:
            The test, with `statistic` and `pvalue`.

        Example:
            fit.test("x - 2*z = 1").pvalue
        """
        from betahat.inference.hypothesis import compute_hypothesis_test

        return compute_hypothesis_test(self._result.covariance, hypothesis, alternative)

    @check_keyword_arguments
    def anova(self, type: Literal[1, 2] = 1) -> Any:
        """F tests by term, with the fit's covariance.

        Args:
            type: 1 tests each term after the earlier ones, and 2 after all the terms that do not contain it.

        Returns:
            A frame of `term`, `df`, `sum_sq`, `mean_sq`, `statistic` and `p_value`.

        Example:
            fit.anova(type=2)
        """
        from betahat.inference.anova import compute_anova_columns

        return make_frame(self._result.library, compute_anova_columns(self._result.covariance, type))

    def vif(self) -> VarianceInflationFactors:
        """Variance inflation factors, generalized for terms of several columns.

        Returns:
            A named vector with an entry for each term.

        Example:
            fit.vif()["x"]
        """
        from betahat.inference.diagnostics import compute_vif

        return compute_vif(self._result.estimate)

    def breusch_pagan(self) -> BreuschPagan:
        """The studentized Breusch-Pagan test of heteroskedasticity.

        Returns:
            The test, with `statistic`, `df` and `pvalue`.

        Example:
            fit.breusch_pagan().pvalue
        """
        from betahat.inference.diagnostics import compute_breusch_pagan

        return compute_breusch_pagan(self._result.sample)

    def durbin_watson(self) -> float:
        """The Durbin-Watson statistic of the residuals, in the order of the rows.

        Returns:
            A number from 0 to 4, which is near 2 without autocorrelation.

        Example:
            fit.durbin_watson()
        """
        from betahat.inference.diagnostics import compute_durbin_watson

        return compute_durbin_watson(self._result.sample)

    # Reports

    def summary(self) -> Summary:
        """The summary of the fit.

        Returns:
            A value that prints as R's `summary.lm` does.

        Example:
            print(fit.summary())
        """
        return build_summary(self._result)

    @check_keyword_arguments
    def tidy(self, level: float = 0.95) -> Any:
        """The table of coefficients.

        Args:
            level: The confidence level of the intervals.

        Returns:
            A frame of `term`, `estimate`, `std_error`, `statistic`, `p_value`, `conf_low` and `conf_high`.

        Example:
            fit.tidy(level=0.9)
        """
        columns = build_tidy_columns(self.coef.values, self.se.values, self.tvalues.values, self.df_test, level)
        return make_frame(self._result.library, {"term": self.names} | columns)

    def glance(self) -> Any:
        """The statistics of the whole fit.

        Returns:
            A frame of one row.

        Example:
            fit.glance()["r_squared"]
        """
        row = self._result.statistics.build_glance_columns(self.f_statistic, self.df_model, self.df_test)
        if self.absorbed:
            row["within_r_squared"] = self.within_r_squared
        return make_frame(self._result.library, {name: np.array([value]) for name, value in row.items()})

    def augment(self) -> Any:
        """The data with the per-row results.

        Returns:
            A new frame. A new column whose name is taken gets a leading dot.

        Example:
            fit.augment()["cooks_distance"]
        """
        source = self._result.sample.dataset.source
        frame = source.to_native()
        columns = {
            "fitted": self.fitted,
            "residual": self.residuals,
            "leverage": self.leverage,
            "std_residual": self.std_residuals,
            "studentized_residual": self.studentized_residuals,
            "cooks_distance": self.cooks_distance,
            "dffits": self.dffits,
        }
        return add_columns(frame, {source.make_unused_name(name): values for name, values in columns.items()})

    def plot(
        self, which: DiagnosticPlot | Sequence[DiagnosticPlot] | None = None, *, labels: int = 3, ax: Any = None
    ) -> Figure:
        """The diagnostic plots.

        Args:
            which: Some of "residuals", "qq", "scale_location" and "leverage". The default is all four.
            labels: The number of the most extreme rows to name.
            ax: A matplotlib Axes for each panel.

        Returns:
            The matplotlib figure.

        Example:
            fit.plot("qq").savefig("qq.png")
        """
        from betahat.graphics.diagnostics import draw_diagnostics

        return draw_diagnostics(self._result, which, labels, ax)

    # Saving

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the design and the results, but no rows of data, to a JSON file that `load` reads.

        Args:
            path: The file. One that exists is replaced.

        Example:
            fit.save("model.json")
        """
        from betahat.serialization.document import save_result

        save_result(self._result, path)

    def _serialize(self) -> bytes:
        from betahat.serialization.document import serialize_result

        return serialize_result(self._result.prepare_for_pickle())

    def __reduce__(self) -> tuple[Any, ...]:
        # The one import from a higher layer: every pickle names this function.
        from betahat.storage import loads

        return loads, (self._serialize(),)

    def __dask_tokenize__(self) -> bytes:
        """Dask would otherwise hash the fields of a dataclass, rows and all, in `map_partitions(fit.predict)`."""
        return self._serialize()

    # A fit cannot change, so it is its own copy, and keeps its rows.

    def __copy__(self) -> Fit:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Fit:
        return self

    if not TYPE_CHECKING:  # A type checker would accept every attribute.

        def __getattr__(self, name: str) -> Any:
            if name in ATTRIBUTE_HINTS:
                hint = f" Use {ATTRIBUTE_HINTS[name]}."
            else:
                hint = "" if name.startswith("_") else suggest_name(name, dir(type(self)))
            raise AttributeError(f"A fit has no attribute {name!r}.{hint}")

    def __repr__(self) -> str:
        return format_fit(self._result)

    def _repr_html_(self) -> str:
        from betahat.report.notebook import format_fit_html

        return format_fit_html(self._result)


def get_result(fit: Fit) -> FitResult:
    """For the public functions that take fits."""
    return fit._result
