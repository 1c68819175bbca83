"""The summary of a fit, and the text of fits and summaries in R's layout."""

from dataclasses import dataclass

import numpy as np

from betahat import formatting
from betahat.estimation.fixed_effects import FixedEffects
from betahat.estimation.sample import ResidualSummary
from betahat.inference.distributions import compute_f_sf
from betahat.inference.fit_result import FitResult
from betahat.vector import NamedVector

R_TOLERANCE = 1e-7
"""R drops a column whose residual norm, given the earlier columns, is less than this fraction of its norm."""
MAX_LISTED_NAMES = 12

_DIGITS = 4


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The result of `Fit.summary`. It prints as R's `summary.lm` does, and renders as HTML in a notebook.

    Example:
        summary = fit.summary()
        summary.r_squared, summary.pvalues["x"]
    """

    formula: str
    weights: str | None
    residuals: ResidualSummary | None
    """`None` if the data could not be read again."""
    coef: NamedVector
    se: NamedVector
    tvalues: NamedVector
    pvalues: NamedVector
    sigma: float
    nobs: int
    df_resid: int
    incomplete: int
    """The number of rows that were dropped for missing values."""
    r_squared: float
    adj_r_squared: float
    f_statistic: float
    f_df: tuple[int, int]
    """The numerator and denominator degrees of freedom of `f_statistic`."""
    notes: tuple[str, ...]
    """The lines that R does not print: the kind of standard error, the absorbed effects, and numerical caveats."""

    @property
    def f_pvalue(self) -> float:
        """The p-value of `f_statistic`."""
        return float(compute_f_sf(self.f_statistic, *self.f_df))

    def statistics(self) -> list[str]:
        """The printed lines below the coefficients: the residual standard error, R squared and the F statistic."""
        df_model, df_test = self.f_df
        sigma = formatting.format_significant(self.sigma, _DIGITS)
        lines = [f"Residual standard error: {sigma} on {self.df_resid} degrees of freedom"]
        if self.incomplete:
            lines.append(f"  ({_format_observation_count(self.incomplete)} deleted due to missingness)")
        if df_model or self.r_squared:
            r_squared = formatting.format_c(self.r_squared, _DIGITS)
            adj_r_squared = formatting.format_c(self.adj_r_squared, _DIGITS)
            lines.append(f"Multiple R-squared:  {r_squared},\tAdjusted R-squared:  {adj_r_squared} ")
        if df_model:
            f_statistic = formatting.format_c(self.f_statistic, _DIGITS)
            pvalue = formatting.format_pvalue(self.f_pvalue, _DIGITS)
            lines.append(f"F-statistic: {f_statistic} on {df_model} and {df_test} DF,  p-value: {pvalue}")
        return lines

    def _format_residuals(self) -> list[str]:
        heading = "Weighted Residuals:" if self.weights else "Residuals:"
        if not self.df_resid:
            return [heading, f"ALL {self.nobs} residuals are 0: no residual degrees of freedom!"]
        if self.residuals is None:
            return [heading, "(not available: the data was not read again)"]
        return [heading, *formatting.format_residuals(self.residuals.values, self.residuals.names)]

    def _format_coefficients(self) -> list[str]:
        if not len(self.coef):
            return ["No Coefficients"]
        heading = "Coefficients:"
        aliased_count = int(np.isnan(self.coef.values).sum())
        if aliased_count:
            heading += f" ({aliased_count} not defined because of singularities)"
        table = formatting.format_coefficient_table(self.coef.names, self.coef, self.se, self.tvalues, self.pvalues)
        return [heading, *table]

    def __repr__(self) -> str:
        lines = _format_call_section(self.formula, self.weights)
        for section in (self._format_residuals(), self._format_coefficients(), self.statistics(), self.notes):
            lines += [*section, ""]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from betahat.report.notebook import format_summary_html

        return format_summary_html(
            formula=self.formula,
            weights=self.weights,
            residuals=self.residuals if self.df_resid else None,
            names=self.coef.names,
            cells=formatting.format_coefficient_cells(self.coef, self.se, self.tvalues, self.pvalues),
            statistics=self.statistics(),
            notes=self.notes,
        )


def build_summary(result: FitResult) -> Summary:
    """The first call for a `result` reads its rows again, for the quantiles of the residuals."""
    estimate = result.estimate
    design = estimate.design
    statistics = result.statistics
    return Summary(
        design.formula,
        design.weights_label,
        result.residual_summary,
        result.coef,
        result.se,
        result.tvalues,
        result.pvalues,
        result.sigma,
        estimate.nobs,
        estimate.df_resid,
        estimate.incomplete_count,
        float(statistics.r_squared),
        float(statistics.adj_r_squared),
        result.f_statistic,
        (estimate.df_model, result.covariance.core_covariance.df),
        _build_notes(result),
    )


def format_fit(result: FitResult) -> str:
    """Format the call and the coefficients, as R's `print.lm` does."""
    design = result.design
    lines = _format_call_section(design.formula, design.weights_label)
    if design.names:
        lines += ["Coefficients:", *formatting.format_coefficients(design.names, result.coef)]
    else:
        lines.append("No coefficients")
    return "\n".join([*lines, ""])


def _build_notes(result: FitResult) -> tuple[str, ...]:
    estimate = result.estimate
    design = estimate.design
    solution = estimate.fit.solution
    fixed_effects = estimate.fixed_effects
    notes = [] if fixed_effects is None else _build_fixed_effect_notes(result, fixed_effects)
    notes.append(f"Standard errors: {result.covariance.label}")
    if result.covariance.core_covariance.has_clipped_eigenvalues:
        notes.append("The covariance was not positive semi-definite: its negative eigenvalues were set to zero.")
    if not design.has_intercept and fixed_effects is None:
        notes.append("No intercept: R-squared and F are uncentred.")
    relative_pivots = solution.relative_pivots.tolist()
    if min(map(relative_pivots.__getitem__, design.slots), default=1) < R_TOLERANCE:
        notes += _build_collinearity_notes(result, relative_pivots)
    if estimate.inestimable_slots:
        named_slots = zip(design.names, design.slots, strict=True)
        inestimable_names = [name for name, slot in named_slots if slot in estimate.inestimable_slots]
        notes.append(f"Not estimable from the levels of this group: {_format_names(inestimable_names)}")
    if solution.is_perfect:
        notes.append("The fit is perfect to within rounding.")
    return tuple(notes)


def _build_fixed_effect_notes(result: FitResult, fixed_effects: FixedEffects) -> list[str]:
    effects = [
        f"{label} ({np.count_nonzero(levels.weights):,} levels)"
        for label, levels in zip(result.design.effect_labels, fixed_effects.levels, strict=True)
    ]
    notes = [f"Absorbed effects: {', '.join(effects)}", f"Within R-squared: {result.within_r_squared:.4g}"]
    if fixed_effects.singleton_count:
        singletons = _format_observation_count(fixed_effects.singleton_count)
        notes.append(f"Dropped as singletons, alone in their level: {singletons}")
    return notes


def _build_collinearity_notes(result: FitResult, relative_pivots: list[float]) -> list[str]:
    """`relative_pivots` is indexed by slot, and is zero for an aliased column."""
    design = result.design
    named_pivots = [(name, relative_pivots[slot]) for name, slot in zip(design.names, design.slots, strict=True)]
    notes = []
    if aliased_names := [name for name, pivot in named_pivots if not pivot]:
        cause = "earlier columns"
        if result.estimate.fixed_effects is not None:
            cause += " or the absorbed effects"
        notes.append(f"Aliased with {cause}: {_format_names(aliased_names)}")
    if collinear_names := [name for name, pivot in named_pivots if 0 < pivot < R_TOLERANCE]:
        name_list = _format_names(collinear_names)
        notes.append(f"Nearly collinear with earlier columns, but kept (R would drop them): {name_list}")
    return notes


def _format_call_section(formula: str, weights: str | None) -> list[str]:
    return ["", "Call:", formatting.format_call(formula, weights), ""]


def _format_observation_count(count: int) -> str:
    return "1 observation" if count == 1 else f"{count} observations"


def _format_names(names: list[str]) -> str:
    name_list = ", ".join(names[:MAX_LISTED_NAMES])
    omitted_count = len(names) - MAX_LISTED_NAMES
    return f"{name_list} and {omitted_count} more" if omitted_count > 0 else name_list
