"""Renders fits and summaries as HTML, for notebooks."""

import math
from collections.abc import Sequence

from betahat import formatting
from betahat.estimation.sample import ResidualSummary
from betahat.formatting import CoefficientCells
from betahat.inference.fit_result import FitResult
from betahat.report.markup import NOTE_STYLE, format_html_block, format_html_paragraph, format_html_table

MAX_ROWS = 200
"""A notebook file stores all of its output, so a longer table of coefficients is truncated."""


def format_fit_html(result: FitResult) -> str:
    """Format the call and the coefficients, which needs no pass over the data."""
    rows = [
        [name, "NA" if math.isnan(estimate) else formatting.format_significant(estimate, 4)]
        for name, estimate in result.coef.items()
    ]
    call = _format_call(result.design.formula, result.design.weights_label)
    return format_html_block(call, *_format_coefficients(["", "Estimate"], rows, align="l"))


def format_summary_html(
    *,
    formula: str,
    weights: str | None,
    residuals: ResidualSummary | None,
    names: Sequence[str],
    cells: CoefficientCells,
    statistics: Sequence[str],
    notes: Sequence[str],
) -> str:
    """Format the parts of a `Summary`. The cells are those of the printed summary, so the two always agree."""
    parts = [_format_call(formula, weights)]
    if residuals is not None:
        residual_cells = formatting.format_residual_cells(residuals.values, residuals.names)
        caption = "Weighted residuals" if weights else "Residuals"
        parts.append(format_html_table(residuals.names, [_remove_padding(residual_cells)], align="r", caption=caption))

    codes = cells.significance_codes or [""] * len(names)
    rows = list(zip(names, *map(_remove_padding, cells.columns), codes, strict=True))
    parts += _format_coefficients(["", *formatting.COEFFICIENT_HEADER, ""], rows, align="lrrrrl")
    if cells.significance_codes is not None:
        parts.append(format_html_paragraph([formatting.SIGNIFICANCE_LEGEND], NOTE_STYLE))

    parts.append(format_html_paragraph(map(formatting.collapse_whitespace, statistics)))
    parts.append(format_html_paragraph(notes))
    return format_html_block(*parts)


def _format_call(formula: str, weights: str | None) -> str:
    return format_html_paragraph([formatting.format_call(formula, weights)], "font-family:monospace")


def _format_coefficients(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> list[str]:
    if not rows:
        return [format_html_paragraph(["No coefficients"])]
    parts = [format_html_table(header, rows[:MAX_ROWS], align=align, caption="Coefficients")]
    if len(rows) > MAX_ROWS:
        truncation_note = f"... and {len(rows) - MAX_ROWS:,} more. Use print() or tidy() to see all."
        parts.append(format_html_paragraph([truncation_note]))
    return parts


def _remove_padding(cells: Sequence[str]) -> list[str]:
    """Padding also follows the < of a bound on a p-value."""
    return [cell.replace(" ", "") for cell in cells]
