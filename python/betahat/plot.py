"""Plots, drawn with matplotlib. Each takes an optional `ax` and returns its figure."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from betahat.arrays import Array, Floats
from betahat.design.columns import INTERCEPT
from betahat.errors import BetahatError, BetahatWarning, FormulaError, validate_choice
from betahat.execution.dataset import select_columns
from betahat.execution.variables import prepare_dataset
from betahat.expression.values import Matrix
from betahat.fit import Fit, get_result
from betahat.fitting import lm
from betahat.formula.parser import parse_formula
from betahat.formula.syntax import Name, Node, collect_column_names
from betahat.formula.terms import expand_terms, uses_dot
from betahat.graphics.coefficients import check_fit_count, draw_coefficients
from betahat.graphics.histogram import draw_histogram
from betahat.graphics.inputs import resolve_variable
from betahat.graphics.mosaic import draw_mosaic
from betahat.graphics.scatter import GroupModel, draw_scatter
from betahat.inference.covariance.registry import Vcov, resolve_estimator
from betahat.inference.distributions import compute_t_critical_value
from betahat.inference.predict import Interval, compute_interval_columns, open_new_rows, predict_new_rows
from betahat.report.selection import Selector, resolve_renaming, select_coefficients
from betahat.sources.base import Source
from betahat.sources.dispatch import open_source
from betahat.tables import resolve_fits

# `betahat.graphics` must be the first to import matplotlib, since its error has the install command.
if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["coefficients", "histogram", "mosaic", "scatter"]


def __dir__() -> list[str]:
    return __all__


def coefficients(
    *fits: Fit | Sequence[Fit] | Mapping[Any, Fit],
    labels: Sequence[str] | None = None,
    keep: Selector | Sequence[Selector] | None = None,
    drop: Selector | Sequence[Selector] | None = None,
    order: Selector | Sequence[Selector] | None = None,
    rename: Mapping[str, str] | None = None,
    intercept: bool = False,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Figure:
    """Plot each coefficient as a point on its confidence interval, with a color for each fit.

    Args:
        fits: The fits; or one list of them; or one mapping, such as the result of `lm_by`, whose keys are the labels.
        labels: The legend entry of each fit. For several fits, the default is their formulas.
        keep: The only coefficients to draw. Each entry is a coefficient's name, a term of a formula, or a compiled
            regular expression that is searched for in the names.
        drop: Coefficients to omit, specified as for `keep`.
        order: Coefficients to draw first, specified as for `keep`.
        rename: Maps the names of coefficients and responses to the text to display.
        intercept: Whether to draw the intercept. It is also drawn if `keep` selects it or there is nothing else.
        level: The confidence level of the intervals.
        ax: The matplotlib Axes to draw in. The default is a new figure.

    Returns:
        The matplotlib figure.

    Example:
        bh.plot.coefficients(bh.lm("y ~ x", data), bh.lm("y ~ x + z", data), labels=["Simple", "Adjusted"])
    """
    results, fit_labels = resolve_fits(fits, labels)
    check_fit_count(len(results))
    keys = select_coefficients(results, keep, drop, order)
    display_names = resolve_renaming(results, rename)
    if not intercept and keep is None:
        keys = [key for key in keys if key.name != INTERCEPT] or keys
    return draw_coefficients(results, fit_labels, keys, display_names, level, ax)


def histogram(
    data: Any,
    x: str,
    by: str | None = None,
    *,
    bins: int | Sequence[float] | Array | None = None,
    density: bool = False,
    ax: Any = None,
) -> Figure:
    """Plot a histogram of a column or expression, with a panel for each level of `by`.

    Args:
        data: Anything that `lm` takes.
        x: A column or an expression, such as "log(price)".
        by: A column or expression to group by. The groups have the same bins and axis limits.
        bins: The number of bins, or a list of their edges. A bin includes its left edge, and the last bin also its
            right edge. The default is bins whose width is 1, 2 or 5 times a power of ten.
        density: Whether to scale each group to an area of one, instead of showing counts.
        ax: A matplotlib Axes for each group, or a single one in which the groups are overlaid as outlines. The default
            is a new figure.

    Returns:
        The matplotlib figure.

    Example:
        bh.plot.histogram(data, "log(price)", by="brand", bins=30)
    """
    source = open_source(data)
    x_node = resolve_variable(source, x, "x")
    group_node = None if by is None else resolve_variable(source, by, "by")
    dataset = prepare_dataset(source, [x_node] if group_node is None else [x_node, group_node])
    return draw_histogram(dataset, x_node, group_node, bins, density, ax)


def mosaic(data: Any, x: str, by: str, *, ax: Axes | None = None) -> Figure:
    """Plot the joint frequencies of two factors as tiles, each with an area proportional to its number of rows.

    Args:
        data: Anything that `lm` takes.
        x: A column or an expression. Each level is a bar whose width is its fraction of the rows.
        by: A column or an expression. Each bar is divided by the fractions of these levels among its rows.
        ax: The matplotlib Axes to draw in. The default is a new figure.

    Returns:
        The matplotlib figure.

    Example:
        bh.plot.mosaic(data, "brand", by="price > 2")
    """
    source = open_source(data)
    x_node = resolve_variable(source, x, "x")
    group_node = resolve_variable(source, by, "by")
    return draw_mosaic(prepare_dataset(source, [x_node, group_node]), x_node, group_node, ax)


class _ScatterFormula(NamedTuple):
    """The variables on the two axes, and the right-hand side that is fitted in each group."""

    x_node: Node
    y_node: Node
    rhs: str
    x_name: str
    """The name by which `rhs` refers to the values of `x_node`."""


def _resolve_scatter_formula(source: Source, formula: Any) -> _ScatterFormula:
    parsed = parse_formula(formula, source) if isinstance(formula, str) else None
    if parsed is None or parsed.response is None or parsed.effects is not None or uses_dot(parsed):
        raise FormulaError(f'scatter needs a formula of one variable on another, such as "y ~ x", not {formula!r}.')
    terms = expand_terms(parsed)
    if len(terms.variables) == len(terms.terms) == 1 and not terms.offsets:
        (node,) = terms.variables
        value = prepare_dataset(source, [node]).get_schema_compiler().compile(node)
        if not isinstance(value, Matrix):
            return _ScatterFormula(node, parsed.response, f"{int(terms.has_intercept)} + x", "x")
    columns = select_columns(source, collect_column_names([*terms.variables, *terms.offsets]))
    if len(columns) != 1:
        raise FormulaError(
            f"scatter has one x axis, but {parsed.rhs.text} uses {len(columns)} columns. Give one expression or a curve"
            " in one column, as in y ~ poly(x, 2), and pass groups as by=."
        )
    # Compiling the variables raises their errors now. In a group's fit they would be reported as too few rows.
    prepare_dataset(source, terms.variables)
    return _ScatterFormula(Name(columns[0]), parsed.response, parsed.rhs.text, columns[0])


class _Regression(NamedTuple):
    """A regression on `rhs`, in which the values on the x axis are called `x_name`."""

    rhs: str
    x_name: str
    vcov: Vcov | None
    interval: Interval
    level: float

    def predict(self, x: Floats, y: Floats, new_x: Floats) -> Floats | None:
        """Implements `betahat.graphics.scatter.Predictor`."""
        y_name = self.x_name + "_"
        try:
            with warnings.catch_warnings(action="ignore", category=BetahatWarning):
                fit = lm(f"{Name(y_name).text} ~ {self.rhs}", {self.x_name: x, y_name: y}, vcov=self.vcov)
                result = get_result(fit)
                sample = open_new_rows(result.estimate, {self.x_name: new_x}, "nan")
                predictions = predict_new_rows(sample)
                columns = compute_interval_columns(sample, result.covariance, predictions, self.interval, self.level)
        except BetahatError:
            return None
        return np.array(list(columns.values())) if fit.rank == len(fit.names) else None


def scatter(
    data: Any,
    formula: str,
    by: str | None = None,
    *,
    line: bool = True,
    interval: Interval | None = "confidence",
    level: float = 0.95,
    vcov: Vcov | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Plot the rows as points, with the least-squares line and its band for each level of `by`.

    Args:
        data: Anything that `lm` takes.
        formula: "y ~ x", where either may be an expression; or a curve in one column, such as "y ~ poly(x, 2)".
            If x is a factor, the mean of each level replaces the line.
        by: A column or expression to group by. Each group has a separate color and fit.
        line: Whether to draw the fitted lines or means.
        interval: The band: "confidence" for the mean response, "prediction" for a new observation, or `None`.
        level: The confidence level of the band.
        vcov: The kind of standard error that the band uses, as for `lm`.
        ax: The matplotlib Axes to draw in. The default is a new figure.

    Returns:
        The matplotlib figure.

    Example:
        bh.plot.scatter(data, "log(sales) ~ log(price)", by="brand", interval="prediction")
    """
    source = open_source(data)
    x_node, y_node, rhs, x_name = _resolve_scatter_formula(source, formula)
    # `_Regression.predict` suppresses errors, so its options are validated here.
    if interval is not None:
        validate_choice("interval", interval, ("confidence", "prediction"))
    compute_t_critical_value(level, 1)
    resolve_estimator(source, vcov, None)
    group_node = None if by is None else resolve_variable(source, by, "by")
    dataset = prepare_dataset(source, [x_node, y_node] if group_node is None else [x_node, y_node, group_node])
    model = None
    if line:
        regression = _Regression(rhs, x_name, vcov, interval or "confidence", level)
        model = GroupModel(regression.predict, regression._replace(rhs="1").predict, interval, level)
    return draw_scatter(dataset, x_node, y_node, group_node, model, ax)
