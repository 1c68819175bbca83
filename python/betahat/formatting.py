"""Formats numbers, named vectors and coefficient tables as R prints them for a linear model."""

import math
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

QUANTILE_NAMES = ("Min", "1Q", "Median", "3Q", "Max")
COEFFICIENT_HEADER = ("Estimate", "Std. Error", "t value", "Pr(>|t|)")
SIGNIFICANCE_LEGEND = "Signif. codes:  0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"

_DIGITS = 4
_LINE_WIDTH = 80
_MAX_FORMULA_LENGTH = 500
_SIGNIFICANCE_CODES = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_INFINITY_TEXTS = {math.inf: "Inf", -math.inf: "-Inf"}
_EPSILON = sys.float_info.epsilon


class CoefficientCells(NamedTuple):
    """The cells of a summary's table, without its header and row names."""

    columns: list[list[str]]
    """One for each entry of `COEFFICIENT_HEADER`. The cells may contain spaces as padding."""
    significance_codes: list[str] | None
    """One for each row. `None` if no p-value is significant, in which case the table has no legend."""


def format_call(formula: str, weights: str | None) -> str:
    """Format the R call that fits the model, on one line."""
    formula = collapse_whitespace(formula)
    if len(formula) > _MAX_FORMULA_LENGTH:
        formula = formula[:_MAX_FORMULA_LENGTH] + " ..."
    return f"lm(formula = {formula}, weights = {weights})" if weights else f"lm(formula = {formula})"


def format_coefficient_cells(
    estimates: Iterable[float], standard_errors: Iterable[float], statistics: Iterable[float], pvalues: Iterable[float]
) -> CoefficientCells:
    """Format the numbers of a summary's table. A NaN estimate marks an aliased row."""
    estimates = list(map(float, estimates))
    estimates_and_errors = [*estimates, *map(float, standard_errors)]
    pvalues = list(map(float, pvalues))

    # Estimates and standard errors have a common format, with enough decimals for the smallest magnitude.
    min_magnitude = min((abs(value) for value in estimates_and_errors if value and math.isfinite(value)), default=1.0)
    decimals = max(1, _DIGITS - 1 - math.floor(math.log10(min_magnitude)))
    common_cells = _format_common([_round_decimals(value, decimals) for value in estimates_and_errors], _DIGITS)
    columns = []
    for column in (
        common_cells[: len(estimates)],
        common_cells[len(estimates) :],
        _format_common([_round_decimals(float(statistic), _DIGITS - 1) for statistic in statistics], _DIGITS),
        _format_pvalues(pvalues, _DIGITS - 1),
    ):
        cells = [cell.strip() if cell.endswith("NaN") else cell for cell in column]
        columns.append(["NA" if math.isnan(estimates[row]) else cell for row, cell in enumerate(cells)])
    has_significant_pvalue = any(pvalue < _SIGNIFICANCE_CODES[-1][0] for pvalue in pvalues)
    return CoefficientCells(columns, list(map(_get_significance_code, pvalues)) if has_significant_pvalue else None)


def format_coefficient_table(
    names: Sequence[str],
    estimates: Iterable[float],
    standard_errors: Iterable[float],
    statistics: Iterable[float],
    pvalues: Iterable[float],
) -> list[str]:
    """Format the lines of a summary's table, from its header to its legend. A NaN estimate marks an aliased row."""
    cells = format_coefficient_cells(estimates, standard_errors, statistics, pvalues)
    labels = ["", *names]
    label_width = max(map(get_display_width, labels))
    table = [[label + " " * (label_width - get_display_width(label)) for label in labels]]
    for heading, column in zip(COEFFICIENT_HEADER, cells.columns, strict=True):
        table.append(_align_right([heading, *column]))
    footer = []
    if cells.significance_codes is not None:
        codes = ["", *cells.significance_codes]
        code_width = max(map(len, codes))
        table.append([code.ljust(code_width) for code in codes])
        footer = ["---", SIGNIFICANCE_LEGEND]
    return [" ".join(row) for row in zip(*table, strict=True)] + footer


def format_named_values(
    names: Sequence[str], values: Iterable[float], digits: int, gap: int = 1, width: int = _LINE_WIDTH
) -> list[str]:
    """Format alternating lines of names and values, in columns of equal width. NaN is printed as NA."""
    return _wrap_named_cells(names, _format_common(list(map(float, values)), digits, nan_text="NA"), gap, width)


def format_residual_cells(values: Iterable[float], names: Sequence[str] = QUANTILE_NAMES) -> list[str]:
    """Format the five quantiles of the residuals or, with any other `names`, the residuals, in right-aligned cells."""
    values = list(map(float, values))
    max_magnitude = max(map(abs, values), default=0.0)
    if tuple(names) == QUANTILE_NAMES and 0 < max_magnitude < math.inf:
        # A median that is only rounding error would otherwise force scientific notation on the other quantiles.
        decimals = max(0, math.floor(_DIGITS + 1.5 - math.log10(max_magnitude)))
        values = [_round_decimals(value, decimals) for value in values]
    return _format_common(values, _DIGITS, nan_text="NA")


def format_residuals(values: Iterable[float], names: Sequence[str] = QUANTILE_NAMES) -> list[str]:
    """Format alternating lines of `names` and of the cells from `format_residual_cells`."""
    return _wrap_named_cells(names, format_residual_cells(values, names), gap=1, width=_LINE_WIDTH)


def format_coefficients(names: Sequence[str], values: Iterable[float]) -> list[str]:
    """Format the coefficients as R's `print.lm` does."""
    return format_named_values(names, values, _DIGITS, gap=2)


def format_significant(value: float, digits: int) -> str:
    """Format `value` rounded to `digits` significant digits, as R prints the residual standard error."""
    value = float(value)
    if value and math.isfinite(value):
        value = _round_decimals(value, digits - 1 - math.floor(math.log10(abs(value))))
    return _format_common([value], max(digits, 7))[0]


def format_c(value: float, digits: int) -> str:
    """Format `value` with C's %g, padded as R's `formatC` prints R squared and the F statistic."""
    text = f"{value:.{digits}g}" if math.isfinite(value) else _format_common([value], digits)[0]
    return text.rjust(digits + 1)


def format_pvalue(pvalue: float, digits: int) -> str:
    """Format a p-value, or an upper bound if it is below the machine epsilon. NaN is printed as NA."""
    return "NA" if math.isnan(pvalue) else _format_pvalues([float(pvalue)], digits)[0]


def get_display_width(text: str) -> int:
    """The width of `text` in terminal columns: two for an East Asian character, and none for a combining mark."""
    if text.isascii():
        return len(text)
    spacing_characters = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing_characters)


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace with one space, and strip both ends."""
    return " ".join(text.split())


def _wrap_named_cells(names: Sequence[str], value_cells: list[str], gap: int, width: int) -> list[str]:
    """Lay out alternating lines of names and values, with `gap` spaces after each cell, wrapped at `width`."""
    cells = [cell + " " * gap for cell in _align_right([*names, *value_cells])]
    name_cells = cells[: len(names)]
    value_cells = cells[len(names) :]
    cells_per_line = max(1, width // max(map(get_display_width, cells), default=1))
    lines = []
    for start in range(0, len(names), cells_per_line):
        lines.append("".join(name_cells[start : start + cells_per_line]))
        lines.append("".join(value_cells[start : start + cells_per_line]))
    return lines


def _get_significance_code(pvalue: float) -> str:
    return next((code for level, code in _SIGNIFICANCE_CODES if pvalue <= level), "")


def _format_pvalues(pvalues: list[float], digits: int) -> list[str]:
    """Use one common format for ordinary p-values and another for small ones.

    Those below the machine epsilon are printed as an upper bound, shortened to the width of the others.
    """
    min_ordinary_exponent = -4 if digits > 1 else -3
    printable_pvalues = [pvalue for pvalue in pvalues if pvalue >= _EPSILON]
    texts: dict[float, str] = {}
    for is_small in (False, True):
        group = [pvalue for pvalue in printable_pvalues if (math.log10(pvalue) < min_ordinary_exponent) == is_small]
        texts.update(zip(group, _format_common(group, digits), strict=True))
    width = max(map(len, texts.values()), default=0)
    bound_digits = max(1, digits - 2)
    if texts and width < bound_digits + 6:
        bound_digits = max(1, width - 7)
    bound_prefix = "<" if bound_digits == 1 and width <= 6 else "< "
    bound_text = bound_prefix + _format_common([_EPSILON], bound_digits)[0]
    return ["NaN" if math.isnan(pvalue) else texts.get(pvalue, bound_text) for pvalue in pvalues]


def _format_common(values: list[float], digits: int, nan_text: str = "NaN") -> list[str]:
    """Use one format that gives every value `digits` significant digits: fixed, unless scientific is narrower."""
    finite_values = [value + 0.0 for value in values if math.isfinite(value)]  # Adding zero clears the sign of -0.
    integer_width = 0
    fixed_decimals = 0
    mantissa_decimals = 0
    exponent_width = 0
    for value in finite_values:
        mantissa, exponent = f"{abs(value):.{digits - 1}e}".split("e")
        required_decimals = len(mantissa[2:].rstrip("0"))
        mantissa_decimals = max(mantissa_decimals, required_decimals)
        fixed_decimals = max(fixed_decimals, required_decimals - int(exponent))
        exponent_width = max(exponent_width, len(exponent))
        integer_part = f"{value:.{max(0, digits - int(exponent))}f}".partition(".")[0]
        integer_width = max(integer_width, len(integer_part))
    fixed_width = integer_width + (fixed_decimals + 1 if fixed_decimals else 0)
    sign_width = 1 if any(value < 0 for value in finite_values) else 0
    scientific_width = sign_width + len(f"{0:.{mantissa_decimals}f}e") + exponent_width
    format_spec = f".{fixed_decimals}f" if fixed_width <= scientific_width else f".{mantissa_decimals}e"
    width = min(fixed_width, scientific_width)
    texts = [
        format(value + 0.0, format_spec) if math.isfinite(value) else _INFINITY_TEXTS.get(value, nan_text)
        for value in values
    ]
    return _align_right([text.rjust(width) for text in texts])


def _round_decimals(value: float, decimals: int) -> float:
    """Round to the nearer candidate with `decimals` decimals, measured in floating point, with ties to even."""
    if not (0 <= decimals <= 22 and abs(value) * 10.0**decimals < 1e15):  # Beyond these bounds, scaling is inexact.
        return round(value, decimals)
    scale = 10.0**decimals
    lower = math.floor(value * scale)
    return min(lower, lower + 1, key=lambda candidate: (abs(candidate / scale - value), candidate % 2)) / scale


def _align_right(cells: list[str]) -> list[str]:
    width = max(map(get_display_width, cells), default=0)
    return [" " * (width - get_display_width(cell)) + cell for cell in cells]
