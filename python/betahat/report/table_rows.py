"""Builds the rows and notes of a regression table from the results of fits."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from betahat.design.design import CoefficientKey
from betahat.inference.covariance.result import Covariance
from betahat.inference.covariance.robust import RobustEstimator
from betahat.inference.fit_result import FitResult
from betahat.report.layout import Cell, Row, Table
from betahat.report.selection import DisplayNames

_DEFAULT_DECIMALS = 3
_MAX_DECIMALS = 7
"""A number that needs more decimals is formatted in scientific notation."""
_MIN_SCIENTIFIC_MAGNITUDE = 1e15


class TableStyle(NamedTuple):
    digits: int | None
    """The number of decimals, or `None` to choose it for each number."""
    significance_levels: list[float]
    """In descending order."""
    confidence_level: float | None
    """`None` to display standard errors instead of confidence intervals."""

    def format_number(self, value: float, standard_error: float = math.nan) -> str:
        """Without `digits`, use enough decimals for two significant digits of `value` and of `standard_error`."""
        if math.isnan(value):
            return "NA"
        if math.isinf(value):
            return "Inf" if value > 0 else "-Inf"
        decimals = self.digits
        if decimals is None:
            decimals = _count_required_decimals(value)
            if decimals > _MAX_DECIMALS:
                return f"{value:.2e}"
            error_decimals = _count_required_decimals(standard_error)
            if error_decimals <= _MAX_DECIMALS:
                decimals = max(decimals, error_decimals)
        return f"{value:z,.{decimals}f}" if abs(value) < _MIN_SCIENTIFIC_MAGNITUDE else f"{value:.{decimals}e}"

    def format_stars(self, pvalue: float) -> str:
        return "*" * sum(pvalue < level for level in self.significance_levels)


def _count_required_decimals(value: float) -> int:
    """The default number of decimals, or enough for two significant digits if `value` is below the last of those."""
    if 0 < abs(value) < 10**-_DEFAULT_DECIMALS:
        return 1 - math.floor(math.log10(abs(value)))
    return _DEFAULT_DECIMALS


def build_table(
    results: Sequence[FitResult],
    keys: Sequence[CoefficientKey],
    display_names: DisplayNames,
    style: TableStyle,
    *,
    title: str,
    headings: Sequence[str],
    notes: Sequence[str],
) -> Table:
    """Build a table of the coefficients `keys`. `headings` may be empty, and `notes` follow the generated notes."""
    header_rows = _build_header_rows(results, display_names, headings)
    estimate_rows = _build_estimate_rows(results, keys, display_names, style)
    sections = (_build_specification_rows(results, display_names), _build_statistic_rows(results, style))
    generated_notes = _build_notes(results, keys, style)
    return Table(title, header_rows, estimate_rows, sections, (*generated_notes, *notes))


def _build_header_rows(
    results: Sequence[FitResult], display_names: DisplayNames, headings: Sequence[str]
) -> tuple[Row, ...]:
    responses = [result.design.response.text for result in results]
    response_labels = [display_names.get(response, response) for response in responses]
    response_cells = [Cell(label, span=len(list(group))) for label, group in groupby(response_labels)]
    rows: list[Row] = [(Cell("Dependent variable"), *response_cells)]
    if headings:
        rows.append((Cell(), *map(Cell, headings)))
    rows.append((Cell(), *(Cell(f"({number})") for number in range(1, len(results) + 1))))
    return tuple(rows)


def _build_estimate_rows(
    results: Sequence[FitResult], keys: Sequence[CoefficientKey], display_names: DisplayNames, style: TableStyle
) -> tuple[Row, ...]:
    columns = [_build_estimate_cells(result, style) for result in results]
    empty_cells = (Cell(), Cell())
    rows: list[Row] = []
    for key in keys:
        estimate_cells, uncertainty_cells = zip(*(column.get(key, empty_cells) for column in columns), strict=True)
        rows.append((Cell(display_names.get(key, key.name)), *estimate_cells))
        rows.append((Cell(), *uncertainty_cells))
    return tuple(rows)


def _build_estimate_cells(result: FitResult, style: TableStyle) -> dict[CoefficientKey, tuple[Cell, Cell]]:
    """For each coefficient, the cell of its estimate and that of its standard error or confidence interval."""
    if style.confidence_level is None:
        uncertainties = [f"({style.format_number(standard_error)})" for standard_error in result.se]
    else:
        intervals = result.compute_confint(style.confidence_level).tolist()
        uncertainties = [
            f"[{style.format_number(lower, standard_error)}, {style.format_number(upper, standard_error)}]"
            for (lower, upper), standard_error in zip(intervals, result.se, strict=True)
        ]
    coefficients = zip(result.coef, result.se, result.pvalues, uncertainties, strict=True)
    cells = [
        (
            Cell(style.format_number(estimate, standard_error), style.format_stars(pvalue), is_numeric=True),
            Cell("" if math.isnan(estimate) else uncertainty, is_numeric=True),
        )
        for estimate, standard_error, pvalue, uncertainty in coefficients
    ]
    return dict(zip(result.design.coefficient_keys, cells, strict=True))


def _build_specification_rows(results: Sequence[FitResult], display_names: DisplayNames) -> tuple[Row, ...]:
    """A row for each absorbed effect, and one for the kinds of standard error unless all are iid."""
    effects_by_fit = [result.design.effect_labels for result in results]
    rows: list[Row] = []
    for effect in dict.fromkeys(effect for effects in effects_by_fit for effect in effects):
        cells = [Cell("Yes" if effect in effects else "No") for effects in effects_by_fit]
        rows.append((Cell(f"{display_names.get(effect, effect)} fixed effects"), *cells))
    if not all(result.covariance.is_iid for result in results):
        rows.append((Cell("Standard errors"), *(_build_covariance_cell(result.covariance) for result in results)))
    return tuple(rows)


def _build_covariance_cell(covariance: Covariance) -> Cell:
    if covariance.clusters:
        labels = " and ".join(dimension.label for dimension in covariance.clusters)
        counts = "; ".join(f"{dimension.cluster_count:,}" for dimension in covariance.clusters)
        return Cell(f"clustered by {labels}", detail=f"({counts} clusters)")
    return Cell(covariance.vcov_type if covariance.vcov_type in RobustEstimator.vcov_types else covariance.label)


def _build_statistic_rows(results: Sequence[FitResult], style: TableStyle) -> tuple[Row, ...]:
    """A statistic that is NaN has an empty cell, and a row with only empty cells is omitted."""

    def build_cell(value: float, stars: str = "", detail: str = "") -> Cell:
        return Cell() if math.isnan(value) else Cell(style.format_number(value), stars, detail, is_numeric=True)

    def build_f_cell(result: FitResult) -> Cell:
        detail = f"(df = {result.estimate.df_model}; {result.df_test})"
        return build_cell(result.f_statistic, style.format_stars(result.f_pvalue), detail)

    cells_by_label = {
        Cell("Observations"): [Cell(f"{result.estimate.nobs:,}") for result in results],
        Cell("R", "2"): [build_cell(float(result.statistics.r_squared)) for result in results],
        Cell("Adjusted R", "2"): [build_cell(float(result.statistics.adj_r_squared)) for result in results],
        Cell("Within R", "2"): [build_cell(result.within_r_squared) for result in results],
        Cell("Residual Std. Error"): [
            build_cell(result.sigma, detail=f"(df = {result.estimate.df_resid})") for result in results
        ],
        Cell("F Statistic"): [build_f_cell(result) for result in results],
    }
    return tuple((label, *cells) for label, cells in cells_by_label.items() if any(cell.text for cell in cells))


def _build_notes(results: Sequence[FitResult], keys: Sequence[CoefficientKey], style: TableStyle) -> list[str]:
    notes = []
    if style.significance_levels:
        legend = [f"{'*' * star_count}p<{level:g}" for star_count, level in enumerate(style.significance_levels, 1)]
        notes.append("Note: " + "; ".join(legend))
    if style.confidence_level is not None:
        notes.append(f"{100 * style.confidence_level:.10g}% confidence intervals in brackets.")
    if any(not _find_aliased_keys(result).isdisjoint(keys) for result in results):
        notes.append("NA: not estimable, because the column is collinear with others.")
    numbered_results = [(f"({number})", result) for number, result in enumerate(results, 1)]
    if uncentered_fits := [number for number, result in numbered_results if not result.statistics.is_centered]:
        notes.append(f"No intercept in {', '.join(uncentered_fits)}: R2 and F are uncentred.")
    if clipped_fits := [
        number for number, result in numbered_results if result.covariance.core_covariance.has_clipped_eigenvalues
    ]:
        notes.append(f"Negative eigenvalues of the covariance were set to zero in {', '.join(clipped_fits)}.")
    return notes


def _find_aliased_keys(result: FitResult) -> set[CoefficientKey]:
    keyed_estimates = zip(result.design.coefficient_keys, result.coef, strict=True)
    return {key for key, estimate in keyed_estimates if math.isnan(estimate)}
