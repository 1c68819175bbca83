"""Histograms, with a panel for each group."""

import math
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from betahat.arrays import Array, Floats
from betahat.errors import BetahatError
from betahat.execution.dataset import Dataset
from betahat.execution.variables import format_variable_name, get_variable_kind
from betahat.formula.syntax import Node
from betahat.graphics import canvas
from betahat.graphics.inputs import read_variables, report_omitted_rows

MAX_BINS = 2000
_MIN_VISIBLE_FRACTION = 0.015
"""A bar that is lower than this fraction of the highest is hard to see, and gets a marker."""
_MAX_SEPARATED_EDGES = 100
"""With more edges than this, no line separates adjacent bars."""
_INTEGER_SAMPLE_SIZE = 10_000
"""The number of values of each group that are tested for being integers."""


def _compute_default_edges(group_values: list[Floats], minimum: Any, maximum: Any) -> Floats:
    """The bin width is 1, 2 or 5 times a power of ten.

    For integer data the edges are half-integers, so that each bin spans equally many integers.
    """
    span = maximum - minimum
    if span <= 1e-13 * abs(maximum):
        return minimum + np.array([-0.5, 0.5]) * max(1, abs(minimum) / 1000)
    target_count = min(max(2 * max(map(len, group_values)) ** (1 / 3), 12), 60)
    unit = 10.0 ** math.floor(math.log10(span / target_count))
    width = unit * min((1, 2, 5, 10), key=lambda step: abs(math.log(step * unit * target_count / span)))
    is_integer = (
        width < 100
        and abs(maximum) < 1e15
        and not any((values[:_INTEGER_SAMPLE_SIZE] % 1).any() for values in group_values)
    )
    shift = 0.0
    if is_integer:
        width = max(width, 1)
        shift = 0.5
    first_bin = math.floor((minimum + shift) / width)
    last_bin = math.floor((maximum + shift) / width)
    multiples = np.arange(first_bin - 1, last_bin + 3, dtype=float)
    # Dividing by an integer gives the double nearest to a decimal such as 0.3, which multiplying by 0.1 does not.
    edges = (multiples / np.round(1 / width) if width < 1 else multiples * width) - shift
    return edges[edges.searchsorted(minimum, "right") - 1 : edges.searchsorted(maximum, "right") + 1]


def _resolve_edges(bins: Any, group_values: list[Floats]) -> Floats:
    """The bin edges for the user's `bins`. No array of `group_values` may be empty."""
    minimum = min(values.min() for values in group_values)
    maximum = max(values.max() for values in group_values)
    if bins is None:
        return _compute_default_edges(group_values, minimum, maximum)
    if isinstance(bins, int | np.integer) and not isinstance(bins, bool) and 1 <= bins <= MAX_BINS:
        padding = 0.5 if minimum == maximum else 0.0
        return np.linspace(minimum - padding, maximum + padding, int(bins) + 1)
    edges = np.asarray(bins)
    is_edge_list = edges.ndim == 1 and edges.dtype.kind in "iuf" and 2 <= len(edges) <= MAX_BINS + 1
    if is_edge_list and np.isfinite(edges).all() and (edges[1:] > edges[:-1]).all():
        return edges.astype(float)
    raise BetahatError(f"bins must be a count from 1 to {MAX_BINS:,} or a list of increasing edges, not {bins!r}.")


def _draw_filled_bars(ax: Axes, heights: Floats, edges: Floats, color: str) -> Artist:
    bars = ax.stairs(heights, edges, fill=True, color=color, lw=0, gid="bars")
    if len(edges) <= _MAX_SEPARATED_EDGES:
        separator_heights = np.minimum(heights[1:], heights[:-1])
        ax.vlines(edges[1:-1], 0, separator_heights, color=ax.get_facecolor(), lw=0.5)
    return bars


def _draw_bars(axes: list[Axes], heights: Floats, edges: Floats, is_overlaid: bool) -> list[Artist]:
    """`heights` has a row for each group. Returns the legend handle of each group."""
    handles: list[Artist] = []
    is_low = _find_low_bars(heights)
    has_color_per_group = is_overlaid or len(heights) <= len(canvas.COLORS)
    for group in range(len(heights)):
        ax = axes[0 if is_overlaid else group]
        color = canvas.get_color(group if has_color_per_group else 0)
        if is_overlaid:
            line_style = canvas.get_line_style(group)
            handles.append(ax.stairs(heights[group], edges, fill=False, color=color, lw=1.5, ls=line_style, gid="bars"))
        else:
            handles.append(_draw_filled_bars(ax, heights[group], edges, color))
        if is_low[group].any():
            centers = (edges[:-1] + edges[1:])[is_low[group]] / 2
            ax.plot(centers, np.zeros(len(centers)), "|", color=color, ms=6, clip_on=False, zorder=3, gid="low bars")
    return handles


def _find_low_bars(heights: Floats) -> Array:
    return (heights > 0) & (heights < _MIN_VISIBLE_FRACTION * heights.max())


def draw_histogram(
    dataset: Dataset, x_node: Node, group_node: Node | None, bins: Any, is_density: bool, ax: Any
) -> Figure:
    """`betahat.plot.histogram` documents the options."""
    kind = get_variable_kind(dataset, x_node)
    (x,), (grouping,) = read_variables(dataset, [x_node], [group_node])
    group_values = [canvas.to_axis_units(x[rows], kind) for rows in grouping.partition_rows()]
    drawn_count = sum(map(len, group_values))
    notes = report_omitted_rows(drawn_count, len(x), [x_node, group_node])
    edges = _resolve_edges(bins, [values for values in group_values if len(values)])
    counts: Array = np.array([np.histogram(values, edges)[0] for values in group_values])
    outside_count = drawn_count - int(counts.sum())
    if outside_count:
        notes.append(f"Outside the bins: {canvas.format_row_count(outside_count)}.")
    heights = counts / np.maximum(counts.sum(1, keepdims=True), 1) / np.diff(edges) if is_density else counts
    if _find_low_bars(heights).any():
        notes.append("Ticks mark bars that are too low to see.")

    group_count = len(group_values)
    is_overlaid = isinstance(ax, Axes) and group_count > 1
    column_count = 1 if group_count <= 4 else 2 if group_count <= 10 else 3
    figure_size = (3.4 + 3 * column_count, max(4.8, 1 + 1.7 * math.ceil(group_count / column_count)))
    figure, axes = canvas.resolve_axes(ax, 1 if is_overlaid else group_count, figure_size, column_count)
    handles = _draw_bars(axes, heights, edges, is_overlaid)

    x_label = format_variable_name(x_node)
    y_label = "Density" if is_density else "Rows"
    x_limits = edges[[0, -1]] + np.array([-0.03, 0.03]) * np.ptp(edges)
    for index, panel_ax in enumerate(axes):
        # In a new figure, only the bottom panel of each column and the left panel of each row have a label.
        has_x_label = ax is not None or index + column_count >= len(axes)
        has_y_label = ax is not None or index % column_count == 0
        title = "" if is_overlaid or group_node is None else f"{grouping.title} = {grouping.levels[index]}"
        canvas.label_axes(panel_ax, x_label if has_x_label else "", y_label if has_y_label else "", title)
        canvas.configure_ticks(panel_ax.xaxis, "number" if kind == "boolean" and bins is not None else kind)
        panel_ax.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=not is_density))
        panel_ax.set(xlim=x_limits, ylim=(0, 1.05 * heights.max() or 1))
    if is_overlaid:
        canvas.add_legend(axes[0], handles, grouping.levels, grouping.title)
    canvas.add_footnote(axes[-1], notes)
    return figure
