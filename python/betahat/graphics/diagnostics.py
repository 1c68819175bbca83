"""The four diagnostic plots of a fit."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from scipy.special import ndtr, ndtri

from betahat import _core
from betahat._core import RowStatistic
from betahat.arrays import Array, Floats
from betahat.errors import BetahatError, validate_choice
from betahat.estimation.sample import EstimationSample
from betahat.execution.variables import concatenate_batches, require_local_source
from betahat.expression.compiler import Compiler
from betahat.graphics import canvas, scatter_data
from betahat.inference.fit_result import FitResult
from betahat.report.columns import format_number

MAX_LABELS = 20
COOKS_DISTANCE_LEVELS = (0.5, 1.0)
_EXTREME_ROW_COUNT = 100
"""Where the rows are binned, this many of the most extreme are also drawn as individual points."""
_QQ_TAIL_COUNT = 1000
"""A QQ plot of more than `MAX_POINTS` rows has this many in each tail, and as many quantiles between the tails."""
_STANDARDIZED_LABEL = "Standardized residuals"
_ROW_STATISTICS = {
    "fitted": RowStatistic.FITTED,
    "weighted_residuals": RowStatistic.WEIGHTED_RESIDUAL,
    "std_residuals": RowStatistic.STANDARDIZED_RESIDUAL,
    "leverage": RowStatistic.LEVERAGE,
    "cooks_distance": RowStatistic.COOKS_DISTANCE,
}


class _Panel:
    """One Axes of the figure, with its points, its row labels and its notes."""

    def __init__(self, result: FitResult, columns: dict[str, Floats], ax: Axes, label_count: int) -> None:
        self.result = result
        self.columns = columns
        """The per-row results, by their names in `_ROW_STATISTICS`."""
        self.ax = ax
        self.label_count = label_count
        self.notes: list[str] = []
        self.points = scatter_data.build_scatter_data(np.empty(0), np.empty(0))

    def draw_points(self, x: Floats, y: Floats) -> None:
        self.points = scatter_data.build_scatter_data(x, y)
        scatter_data.draw_points(self.ax, self.points)

    def draw_rows(self, x: Floats, y: Floats, priorities: Floats, has_lowess: bool = True) -> None:
        """The rows with the largest magnitudes of `priorities` are drawn individually even if the rows are binned."""
        self.draw_points(x, y)
        points = self.points
        self.report_omitted_rows(points.row_count)
        self.notes += points.format_notes()
        if points.cell_counts is not None:
            extreme_rows = _core.find_largest(priorities, _EXTREME_ROW_COUNT)
            self.ax.scatter(x[extreme_rows], y[extreme_rows], 9, canvas.BLUE, lw=0, gid="extremes")
        if has_lowess and points.row_count > 2:
            is_dense = points.row_count > scatter_data.MAX_SPARSE_ROWS
            outline = [withStroke(linewidth=2.8, foreground="white")] if is_dense else []
            self.ax.plot(*points.compute_lowess(), color=canvas.RED, lw=1.6, path_effects=outline, gid="smooth")

    def report_omitted_rows(self, drawn_count: int) -> None:
        omitted_count = self.result.estimate.nobs - drawn_count
        if omitted_count > 0:
            self.notes.append(f"Not shown: {canvas.format_row_count(omitted_count)} with leverage 1.")

    def draw_zero_line(self) -> None:
        self.ax.axhline(0, color=canvas.GRAY, lw=0.8, ls=":")

    def label_largest(self, x: Floats, y: Floats, priorities: Floats) -> None:
        """Label the rows with the largest magnitudes of `priorities`."""
        rows = _core.find_largest(priorities, self.label_count)
        self.label_rows(rows, x[rows], y[rows])

    def label_rows(self, rows: list[int], x: Floats, y: Floats) -> None:
        """Label `rows`, whose points are at `x` and `y`. Labels that would overlap are separated vertically."""
        if not rows:
            return
        ax = self.ax
        index = self.result.sample.dataset.source.index
        names = [canvas.wrap_text(str(row if index is None else index[row]), 24, max_lines=1) for row in rows]
        bottom, top = ax.get_ylim()
        height = 0.8 * canvas.get_axes_size(ax).height
        y_fractions = (y - bottom) / (top - bottom)
        label_fractions = canvas.separate_positions(y_fractions, 11 / height, 5 / height, 1 - 5 / height)
        y_offsets = (label_fractions - y_fractions) * height
        for name, point_x, point_y, y_offset in zip(names, x, y, y_offsets, strict=True):
            label_y = point_y + y_offset / height * (top - bottom)
            label_width = canvas.measure_text([name], canvas.ANNOTATION_FONT_SIZE).width
            side = self._choose_label_side(point_x, label_y, label_width)
            leader = {"arrowstyle": "-", "lw": 0.5, "color": canvas.GRAY, "shrinkA": 0, "relpos": (side < 0, 0.5)}
            text = ax.annotate(
                name, (point_x, point_y), (10 * side, y_offset), textcoords="offset points", arrowprops=leader
            )
            text.set(ha="left" if side > 0 else "right", va="center", size=canvas.ANNOTATION_FONT_SIZE)
            text.set(gid="label", in_layout=False, **canvas.VERBATIM)
            text.set(path_effects=[withStroke(linewidth=2, foreground=ax.get_facecolor())])

    def _choose_label_side(self, x: float, y: float, label_width: float) -> int:
        """1 for the right and -1 for the left: toward the center, unless the other side fits and hides fewer points."""
        left, right = self.ax.get_xlim()
        bottom, top = self.ax.get_ylim()
        width, height = canvas.get_axes_size(self.ax)
        inward = 1 if x < (left + right) / 2 else -1
        label_span = (label_width + 14) / (0.9 * width) * (right - left)
        is_at_label_height = abs(self.points.y - y) < 6 / height * (top - bottom)
        offsets = inward * (self.points.x[is_at_label_height] - x) / label_span
        inward_hidden_count = np.count_nonzero((offsets > 0.1) & (offsets < 1))
        outward_hidden_count = np.count_nonzero((offsets < -0.1) & (offsets > -1))
        has_outward_space = left < x - inward * label_span < right
        return -inward if has_outward_space and outward_hidden_count < inward_hidden_count else inward


def _is_perfect(result: FitResult) -> bool:
    solution = result.estimate.fit.solution
    return solution.is_perfect or not result.estimate.df_resid or not solution.rss


def _evaluate_columns(sample: EstimationSample, names: Sequence[str]) -> dict[str, Floats]:
    """All the per-row results come from one pass, because a query may return its rows in another order each time."""
    require_local_source(sample.dataset)
    model = sample.estimate.build_model()
    row_statistics = [_ROW_STATISTICS[name] for name in names]

    def scan_batch(core_plan: _core.Plan, compiler: Compiler) -> tuple[list[list[Floats]], _core.ScanStatistics]:
        columns, scan_statistics = zip(
            *(core_plan.evaluate(statistic, model) for statistic in row_statistics), strict=True
        )
        return [list(columns)], scan_statistics[0]

    needs_leverage = any(statistic.needs_leverage for statistic in row_statistics)
    batches = sample.scan(scan_batch, list.__add__, needs_leverage)
    return dict(zip(names, concatenate_batches(batches), strict=True))


def _get_fitted_values(panel: _Panel) -> Floats:
    """Values that differ only by rounding error are made equal, or the axis would be scaled to that error."""
    fitted = panel.columns["fitted"]
    minimum = np.nanmin(fitted)
    maximum = np.nanmax(fitted)
    rmse = float(panel.result.statistics.mse) ** 0.5
    is_constant = maximum - minimum <= 1e-14 * max(abs(minimum), abs(maximum), rmse)
    # Multiplying by zero preserves the NaN of a dropped row.
    return fitted * 0 + minimum if is_constant else fitted


def _draw_residuals(panel: _Panel) -> None:
    fitted = _get_fitted_values(panel)
    residuals = panel.columns["weighted_residuals"]
    panel.draw_zero_line()
    if _is_perfect(panel.result):
        panel.notes.append("The fit is perfect: every residual is zero to within rounding.")
        panel.draw_rows(fitted, residuals * 0, residuals, has_lowess=False)
    else:
        panel.draw_rows(fitted, residuals, residuals)
        panel.label_largest(fitted, residuals, residuals)


def _compute_normal_scores(ranks: Array, row_count: int) -> Floats:
    """The normal quantiles at R's plotting positions (`ppoints`). `ranks` count from 0."""
    offset = 3 / 8 if row_count <= 10 else 1 / 2
    return ndtri((ranks + 1 - offset) / (row_count + 1 - 2 * offset))


def _sample_ranks(row_count: int) -> Array:
    """Every rank in the two tails, and between them ranks whose normal scores are evenly spaced."""
    tail_ranks = np.arange(_QQ_TAIL_COUNT)
    tail_score = ndtri(_QQ_TAIL_COUNT / row_count)
    middle_ranks = (ndtr(np.linspace(tail_score, -tail_score, _QQ_TAIL_COUNT)) * row_count).astype(np.int64)
    return np.unique(np.concatenate([tail_ranks, middle_ranks, row_count - 1 - tail_ranks]))


def _draw_qq(panel: _Panel) -> None:
    residuals = panel.columns["std_residuals"]
    sorted_residuals = np.sort(residuals)
    row_count = int(np.searchsorted(sorted_residuals, np.nan))  # NaN sorts last.
    ranks: Array
    if row_count > scatter_data.MAX_POINTS:
        ranks = _sample_ranks(row_count)
        panel.notes.append(f"The {_QQ_TAIL_COUNT:,} rows at each end, and quantiles between.")
    else:
        ranks = np.arange(row_count)
    panel.draw_points(_compute_normal_scores(ranks, row_count), sorted_residuals[ranks])
    panel.report_omitted_rows(row_count)

    quartile_ranks = np.array([0.25, 0.75]) * (row_count - 1)
    quartiles = [
        np.interp(rank % 1, [0, 1], sorted_residuals[[int(rank), int(np.ceil(rank))]]) for rank in quartile_ranks
    ]
    panel.ax.axline(*zip(ndtri([0.25, 0.75]), quartiles, strict=True), color=canvas.RED, lw=1.2, ls="--", gid="line")

    rows = _core.find_largest(residuals, panel.label_count)
    values = residuals[rows]
    # Tied values take the outermost of their ranks first.
    tie_counts = np.array([np.count_nonzero(values[:index] == value) for index, value in enumerate(values)], dtype=int)
    first_ranks = np.searchsorted(sorted_residuals, values, "left")
    last_ranks = np.searchsorted(sorted_residuals, values, "right") - 1
    label_ranks = np.where(values < 0, first_ranks + tie_counts, last_ranks - tie_counts)
    panel.label_rows(rows, _compute_normal_scores(label_ranks, row_count), values)


def _draw_scale_location(panel: _Panel) -> None:
    fitted = _get_fitted_values(panel)
    scales = np.abs(panel.columns["std_residuals"])
    np.sqrt(scales, out=scales)
    panel.draw_rows(fitted, scales, scales)
    panel.ax.set_ylim(bottom=0)
    panel.label_largest(fitted, scales, scales)


def _draw_residuals_by_row(panel: _Panel, leverage: float) -> None:
    """Replaces the leverage panel if every row has the same `leverage`."""
    residuals = panel.columns["std_residuals"]
    row_indices = np.arange(len(residuals), dtype=float)
    canvas.label_axes(panel.ax, "Row", _STANDARDIZED_LABEL, "Residuals by row")
    panel.notes.append(f"Each row shown has the same leverage, {leverage:.3g}.")
    panel.draw_rows(row_indices, residuals, residuals)
    panel.label_largest(row_indices, residuals, residuals)


def _draw_cooks_contours(ax: Axes, parameter_count: int, max_leverage: float) -> list[float]:
    """Returns the `COOKS_DISTANCE_LEVELS` whose contours are within the y limits of `ax`."""
    bottom, top = ax.get_ylim()
    drawn_levels = []
    # Cook's distance is r^2 h / (p (1 - h)) for a standardized residual r, a leverage h and p parameters.
    h = np.geomspace(1e-6, 1, 400) * max_leverage
    for level in COOKS_DISTANCE_LEVELS:
        r = np.sqrt(level * parameter_count * (1 - h) / h)
        for contour in (-r, r):
            visible_indices = np.flatnonzero((bottom < contour) & (contour < top))
            if len(visible_indices):
                start = max(int(visible_indices[0]) - 1, 0)
                line_style = "--" if level < 1 else "-"
                ax.plot(h[start:], contour[start:], color=canvas.GRAY, lw=0.9, ls=line_style, gid=f"cook {level:g}")
                drawn_levels.append(level)
    return list(dict.fromkeys(drawn_levels))


def _draw_leverage(panel: _Panel) -> None:
    leverages = panel.columns["leverage"]
    residuals = panel.columns["std_residuals"]
    is_drawn = ~np.isnan(residuals)
    min_leverage = leverages.min(where=is_drawn, initial=1)
    max_leverage = leverages.max(where=is_drawn, initial=0)
    panel.draw_zero_line()
    if max_leverage - min_leverage <= 1e-9 * max_leverage:
        _draw_residuals_by_row(panel, max_leverage)
        return
    distances = panel.columns["cooks_distance"]
    panel.draw_rows(leverages, residuals, distances)
    right = min(1.05 * max_leverage, 1.02)
    # Setting the y limits turns off autoscaling, so that the contours do not extend them.
    panel.ax.set(xlim=(-0.02 * right, right), ylim=panel.ax.get_ylim())
    levels = _draw_cooks_contours(panel.ax, panel.result.estimate.parameter_count, min(right, 1))
    level_list = " and ".join(f"{level:g} ({'dashed' if level < 1 else 'solid'})" for level in levels)
    subject = f"Grey lines: Cook's distance {level_list}. The largest" if levels else "The largest Cook's distance"
    panel.notes.append(f"{subject} is {format_number(np.nanmax(distances))}.")
    panel.label_largest(leverages, residuals, distances)


class _PanelDefinition(NamedTuple):
    draw: Callable[[_Panel], None]
    title: str
    x_label: str
    y_label: str
    column_names: tuple[str, ...]
    """The keys of `_ROW_STATISTICS` that `draw` reads."""


_PANEL_DEFINITIONS = {
    "residuals": _PanelDefinition(
        _draw_residuals, "Residuals against fitted", "Fitted values", "Residuals", ("fitted", "weighted_residuals")
    ),
    "qq": _PanelDefinition(_draw_qq, "Normal QQ", "Normal quantiles", _STANDARDIZED_LABEL, ("std_residuals",)),
    "scale_location": _PanelDefinition(
        _draw_scale_location,
        "Scale and location",
        "Fitted values",
        "√|standardized residuals|",
        ("fitted", "std_residuals"),
    ),
    "leverage": _PanelDefinition(
        _draw_leverage,
        "Residuals against leverage",
        "Leverage",
        _STANDARDIZED_LABEL,
        ("leverage", "std_residuals", "cooks_distance"),
    ),
}


def _resolve_panel_names(which: str | Sequence[str] | None) -> list[str]:
    if which is None:
        return list(_PANEL_DEFINITIONS)
    if isinstance(which, list | tuple) and which:
        return [validate_choice("which", name, _PANEL_DEFINITIONS) for name in which]
    return [validate_choice("which", which, _PANEL_DEFINITIONS)]


def _draw_panel(panel: _Panel, name: str) -> None:
    definition = _PANEL_DEFINITIONS[name]
    is_weighted = name == "residuals" and panel.result.design.weights is not None
    y_label = "Weighted residuals" if is_weighted else definition.y_label
    canvas.label_axes(panel.ax, definition.x_label, y_label, definition.title)
    canvas.configure_ticks(panel.ax.xaxis, "number")
    if _is_perfect(panel.result) and "std_residuals" in definition.column_names:
        panel.ax.set(xticks=[], yticks=[])
        panel.notes.append("A perfect fit has no standardized residuals.")
    else:
        definition.draw(panel)
    canvas.add_footnote(panel.ax, panel.notes)


def draw_diagnostics(result: FitResult, which: str | Sequence[str] | None, labels: int, ax: Any) -> Figure:
    """`Fit.plot` documents `which`, `labels` and `ax`."""
    panel_names = _resolve_panel_names(which)
    if not isinstance(labels, int | np.integer) or not 0 <= labels <= MAX_LABELS:
        raise BetahatError(f"labels is how many rows to name, from 0 to {MAX_LABELS}, not {labels!r}.")
    column_names = sorted({column for name in panel_names for column in _PANEL_DEFINITIONS[name].column_names})
    columns = result.sample.retry_in_extended_precision(lambda sample: _evaluate_columns(sample, column_names))

    panel_count = len(panel_names)
    grid_column_count = min(panel_count, 2)
    grid_row_count = math.ceil(panel_count / grid_column_count)
    figure_size = (6.4, 4.8) if panel_count == 1 else (10.0, 0.4 + 3.8 * grid_row_count)
    figure, axes = canvas.resolve_axes(ax, panel_count, figure_size, grid_column_count)
    for name, panel_ax in zip(panel_names, axes, strict=True):
        _draw_panel(_Panel(result, columns, panel_ax, int(labels)), name)
    if ax is None:
        title = canvas.wrap_text(result.design.formula, int(figure_size[0] * 10), max_lines=2)
        figure.suptitle(title, **canvas.VERBATIM)
    return figure
