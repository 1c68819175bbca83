"""Scatter plots, with a fitted line and its interval band for each group."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from betahat.arrays import Floats
from betahat.execution.dataset import Dataset
from betahat.execution.variables import format_variable_name, get_variable_kind
from betahat.formula.syntax import Node
from betahat.graphics import canvas, scatter_data
from betahat.graphics.inputs import Grouping, read_variables, report_omitted_rows
from betahat.inference.predict import Interval

_LINE_POINT_COUNT = 101

Predictor = Callable[[Floats, Floats, Floats], Floats | None]
"""Takes `x`, `y` and `new_x`, fits `y` on `x`, and predicts at `new_x`.

It returns an array whose three rows are the predictions and their lower and upper limits, or `None` if the data does
not determine them.
"""


class GroupModel(NamedTuple):
    """What is fitted to the rows of each group."""

    predict_line: Predictor
    predict_mean: Predictor
    """Fits only an intercept. It is applied to each level of a factor on the x axis."""
    interval: Interval | None
    """`None` if the limits are not drawn."""
    level: float


def _get_line_color(group: int) -> Any:
    """Darker than the markers of the group."""
    return tuple(0.7 * np.array(to_rgb(canvas.get_color(group))))


def _draw_line(ax: Axes, model: GroupModel, group: int, x: Floats, y: Floats, x_kind: str, y_kind: str) -> bool:
    """Returns whether the rows determine a line. If they do not, nothing is drawn."""
    new_x = np.linspace(x.min(), x.max(), _LINE_POINT_COUNT)
    predictions = model.predict_line(x, y, new_x) if new_x[0] < new_x[-1] else None
    if predictions is None:
        return False
    line_x = canvas.to_axis_units(new_x, x_kind)
    line_y, lower, upper = canvas.to_axis_units(predictions, y_kind)
    color = _get_line_color(group)
    if model.interval:
        ax.fill_between(line_x, lower, upper, color=color, alpha=0.2, lw=0, gid="band")
    outline = [withStroke(linewidth=3.2, foreground="white")] if len(x) > scatter_data.MAX_SPARSE_ROWS else []
    ax.plot(line_x, line_y, color=color, ls=canvas.get_line_style(group), lw=1.8, path_effects=outline, gid="line")
    return True


def _draw_means(ax: Axes, model: GroupModel, group: int, codes: Floats, y: Floats, y_kind: str, offset: float) -> None:
    """Draw the mean of `y` at each level of a factor, `offset` to the right of the level's code."""
    color = _get_line_color(group)
    for code in np.unique(codes):
        is_in_level = codes == code
        predictions = model.predict_mean(codes[is_in_level], y[is_in_level], np.array([code]))
        if predictions is None:
            continue
        mean, lower, upper = canvas.to_axis_units(predictions[:, 0], y_kind)
        position = code + offset
        if model.interval:
            outline = [withStroke(linewidth=3.5, foreground="white")]
            ax.plot([position, position], [lower, upper], color=color, lw=2, path_effects=outline, gid="band")
        ax.plot(position, mean, "D", color=color, mec="white", ms=7, gid="line")


def _make_legend_handle(group: int, has_line: bool) -> Line2D:
    line_style = canvas.get_line_style(group) if has_line else ""
    return Line2D([], [], color=canvas.get_color(group), marker=canvas.get_marker(group), ls=line_style)


def draw_scatter(
    dataset: Dataset, x_node: Node, y_node: Node, group_node: Node | None, model: GroupModel | None, ax: Axes | None
) -> Figure:
    """Without a `model`, only the points are drawn."""
    x_kind = get_variable_kind(dataset, x_node)
    y_kind = get_variable_kind(dataset, y_node)
    x: Floats
    x_factor: Grouping | None = None
    if x_kind in ("text", "boolean"):
        (y,), (x_factor, grouping) = read_variables(dataset, [y_node], [x_node, group_node])
        x = x_factor.codes.astype(float)
    else:
        (x, y), (grouping,) = read_variables(dataset, [x_node, y_node], [group_node])
    group_rows = grouping.partition_rows()
    group_count = len(group_rows)
    notes = report_omitted_rows(sum(map(len, group_rows)), len(y), [y_node, x_node, group_node])

    legend_names = [] if group_node is None else grouping.levels
    plot_width = 6.4 if x_factor is None else max(6.4, 1.5 + 0.45 * len(x_factor.levels))
    figure_width = plot_width + canvas.measure_legend_width(legend_names, grouping.title)
    figure_height = max(4.8, canvas.measure_legend_height(legend_names))
    figure, (ax,) = canvas.resolve_axes(ax, 1, (figure_width, figure_height))

    # At each level of a factor, the groups are side by side and their points are jittered.
    group_offsets = (np.arange(group_count) - (group_count - 1) / 2) * 0.8 / group_count
    point_x: Floats = x
    if x_factor is not None:
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(x)) / group_count
        point_x = x + group_offsets[grouping.codes] + jitter
    points = scatter_data.build_scatter_data(
        canvas.to_axis_units(point_x, x_kind), canvas.to_axis_units(y, y_kind), grouping.codes, group_count
    )
    scatter_data.draw_points(ax, points)

    if model is not None:
        unfitted_levels = []
        for group, rows in enumerate(group_rows):
            if x_factor is not None:
                _draw_means(ax, model, group, x[rows], y[rows], y_kind, group_offsets[group])
            elif len(rows) and not _draw_line(ax, model, group, x[rows], y[rows], x_kind, y_kind):
                unfitted_levels.append(grouping.levels[group])
        if unfitted_levels:
            subject = "The rows" if group_node is None else f"The rows of {', '.join(unfitted_levels)}"
            notes.append(f"{subject} do not determine a line.")
        if model.interval and len(unfitted_levels) < group_count:
            subject = "Lines" if x_factor is None else "Means"
            notes.insert(0, f"{subject} with {100 * model.level:g}% {model.interval} intervals.")

    canvas.label_axes(ax, format_variable_name(x_node), format_variable_name(y_node))
    canvas.configure_ticks(ax.yaxis, y_kind)
    if x_factor is None:
        canvas.configure_ticks(ax.xaxis, x_kind)
    else:
        level_count = len(x_factor.levels)
        max_label_width = canvas.get_axes_size(ax).width * plot_width / figure_width / level_count
        canvas.set_x_tick_labels(ax, np.arange(level_count, dtype=float), x_factor.levels, max_label_width)
        ax.set_xlim(-0.5, level_count - 0.5)
    if legend_names:
        handles = [_make_legend_handle(group, model is not None) for group in range(group_count)]
        canvas.add_legend(ax, handles, legend_names, grouping.title)
    canvas.add_footnote(ax, notes + points.format_notes())
    return figure
