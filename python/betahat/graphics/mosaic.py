"""The mosaic plot of two factors."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch, Patch
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import offset_copy

from betahat.arrays import Array, Floats
from betahat.execution.dataset import Dataset
from betahat.execution.variables import count_codes
from betahat.formula.syntax import Node
from betahat.graphics import canvas
from betahat.graphics.inputs import read_variables, report_omitted_rows

_COLUMN_GAP = 0.012
"""As a fraction of the width of the axes."""
_DARK_COLORS = (canvas.COLORS[0], canvas.COLORS[7])
"""The colors on which white text has more contrast than black."""


class _TileLayout(NamedTuple):
    """In fractions of the axes. `lefts` and `widths` are indexed by column, the others by column and group."""

    lefts: Floats
    widths: Floats
    bottoms: Floats
    heights: Floats


def _compute_layout(counts: Array) -> _TileLayout:
    """`counts` is indexed by column and group. No column may be empty."""
    widths = counts.sum(1) / counts.sum() * (1 - _COLUMN_GAP * (len(counts) - 1))
    lefts = np.cumsum(widths + _COLUMN_GAP) - widths - _COLUMN_GAP
    heights = counts / counts.sum(1, keepdims=True)
    bottoms = np.cumsum(heights, 1) - heights
    return _TileLayout(lefts, widths, bottoms, heights)


def _draw_tiles(ax: Axes, layout: _TileLayout, axes_size: canvas.Size) -> list[Patch]:
    """Returns the legend handle of each group."""
    lefts, widths, bottoms, heights = layout
    colors = [canvas.get_color(group) for group in range(heights.shape[1])]
    handles = []
    for group, color in enumerate(colors):
        style: dict[str, Any] = {"fc": color, "hatch": canvas.get_hatch(group), "ec": "white", "lw": 0}
        ax.bar(lefts, heights[:, group], widths, bottoms[:, group], align="edge", gid="tile", **style)
        handles.append(Patch(**style))
        text_color = "white" if color in _DARK_COLORS else "black"
        has_text_space = (widths * axes_size.width > 28) & (heights[:, group] * axes_size.height > 12)
        for column in np.flatnonzero(has_text_space):
            fraction = heights[column, group]
            text = ax.text(lefts[column] + widths[column] / 2, bottoms[column, group] + fraction / 2, f"{fraction:.0%}")
            text.set(ha="center", va="center", size=canvas.LABEL_FONT_SIZE, color=text_color, usetex=False)
            text.set_bbox({"fc": color, "lw": 0, "pad": 1.5})
    # A column that is narrower than a pixel may not be rendered, so it is also drawn as a line.
    for column in np.flatnonzero(widths * axes_size.width < 1):
        tops = bottoms[column] + heights[column]
        ax.vlines([lefts[column]] * len(colors), bottoms[column], tops, colors, lw=1, clip_on=False)
    return handles


def _label_columns(ax: Axes, centers: Floats, names: list[str], axes_width: float) -> None:
    """Labels that would overlap below narrow columns are separated. A leader line joins each to its column."""
    max_label_width = max(axes_width / len(names) / 1.5, np.diff(centers).min(initial=1) * axes_width)
    canvas.set_x_tick_labels(ax, centers, names, max_label_width)
    labels = ax.get_xticklabels()
    texts = [label.get_text() for label in labels]
    text_size = canvas.measure_text(texts)
    label_width = text_size.height if labels[0].get_rotation() else text_size.width
    positions = canvas.separate_positions(centers, (label_width + 4) / axes_width)
    ax.set_xticks(positions, texts)
    # Leader lines with a large horizontal offset need more height to stay distinct.
    leader_height = min(7 + abs(positions - centers).max() * axes_width / 3, 45)
    ax.tick_params(axis="x", length=0, pad=leader_height + 2)
    label_transform = offset_copy(ax.transAxes, ax.figure.figure, y=-leader_height, units="points")
    for center, position in zip(centers, positions, strict=True):
        leader = ConnectionPatch((center, 0), (position, 0), ax.transAxes, label_transform, color=canvas.GRAY, lw=0.7)
        ax.add_artist(leader)


def draw_mosaic(dataset: Dataset, x_node: Node, group_node: Node, ax: Axes | None) -> Figure:
    """Each level of `x_node` is a column, with a tile for each level of `group_node`."""
    nodes = [x_node, group_node]
    _, (columns, groups) = read_variables(dataset, [], nodes)
    column_count = len(columns.levels)
    group_count = len(groups.levels)
    tile_codes = np.where(columns.codes < 0, -1, columns.codes * group_count + groups.codes)
    counts = count_codes(tile_codes, column_count * group_count).reshape(column_count, group_count)
    notes = report_omitted_rows(int(counts.sum()), len(tile_codes), nodes)
    column_names = [level for level, row_count in zip(columns.levels, counts.sum(1), strict=True) if row_count]
    layout = _compute_layout(counts[counts.any(1)])

    plot_width = max(6.4, 1.5 + 0.5 * len(column_names))
    figure_width = plot_width + canvas.measure_legend_width(groups.levels, groups.title)
    figure_height = max(5.2, canvas.measure_legend_height(groups.levels))
    figure, (ax,) = canvas.resolve_axes(ax, 1, (figure_width, figure_height))
    initial_size = canvas.get_axes_size(ax)
    # An estimate of the size after the layout has made space for the legend and the labels.
    axes_size = canvas.Size(initial_size.width * plot_width / figure_width, 0.8 * initial_size.height)
    handles = _draw_tiles(ax, layout, axes_size)

    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    canvas.label_axes(ax, columns.title, f"Share of each {groups.title}")
    ax.spines["bottom"].set_visible(False)
    _label_columns(ax, layout.lefts + layout.widths / 2, column_names, axes_size.width)
    canvas.add_legend(ax, handles[::-1], groups.levels[::-1], groups.title)
    canvas.add_footnote(ax, notes)
    return figure
