"""The heat map of a correlation matrix."""

from collections.abc import Collection, Sequence
from numbers import Real

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.arrays import Array, Floats
from betahat.errors import BetahatError
from betahat.graphics import canvas

MAX_COLUMNS = 100
_MAX_ANNOTATED_COLUMNS = 25
"""Up to this many columns, a new figure has cells that are large enough to show their values."""
_MIN_ANNOTATED_CELL_SIZE = 26
"""In points."""


def _annotate_cells(ax: Axes, values: Floats, is_lower: Array, cell_size: float) -> None:
    font_size = min(cell_size / 4, 10)
    for row, column in np.argwhere(is_lower):
        value = values[row, column]
        if np.isnan(value):
            text = "NA"
            color = canvas.GRAY
        else:
            text = f"{value:z.2f}".replace("-", "\N{MINUS SIGN}")
            color = "white" if abs(value) > 0.6 else "black"
        ax.text(column, row, text, ha="center", va="center", size=font_size, color=color, gid="value")


def _label_variables(ax: Axes, labels: Sequence[str], cell_size: float) -> None:
    positions = range(len(labels) - 1)
    ax.set_yticks(positions, labels[1:], fontsize=canvas.LABEL_FONT_SIZE, **canvas.VERBATIM)
    rotation = 90 if canvas.measure_text(labels[:-1]).width > cell_size - 4 else 0
    ax.set_xticks(positions, labels[:-1], fontsize=canvas.LABEL_FONT_SIZE, rotation=rotation, **canvas.VERBATIM)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def draw_heatmap(
    names: Sequence[str],
    correlations: Floats,
    ax: Axes | None,
    *,
    alpha: float,
    p_values: Floats,
    omitted: Collection[str],
) -> Figure:
    """Draw the strict lower triangle of `correlations`, and mark the cells whose `p_values` are `alpha` or more.

    The footnote lists the names of the `omitted` columns.
    """
    if not isinstance(alpha, Real) or not 0 < alpha <= 1:
        raise BetahatError(f"alpha must be a number above 0 and at most 1, such as 0.05, not {alpha!r}.")
    if len(names) > MAX_COLUMNS:
        raise BetahatError(f"A heat map takes at most {MAX_COLUMNS} columns, not {len(names):,}. Pass cor fewer.")
    # The first row and the last column have no cell below the diagonal.
    grid_size = len(names) - 1
    is_lower = np.tri(grid_size, dtype=bool)
    values = np.where(is_lower, correlations[1:, :-1], np.nan)
    is_insignificant = np.isfinite(values) & ~(p_values[1:, :-1] < alpha)
    is_undefined = is_lower & np.isnan(values)

    min_cell_size = 36 if len(names) <= _MAX_ANNOTATED_COLUMNS else 13
    cell_size = float(np.clip(290 / grid_size, min_cell_size, 130))
    labels = [canvas.wrap_text(name, 32, max_lines=min(int(cell_size / 12), 3)) for name in names]
    side_length = grid_size * cell_size + canvas.measure_text(labels).width
    figure_size = ((side_length + 110) / canvas.POINTS_PER_INCH, (side_length + 60) / canvas.POINTS_PER_INCH)
    has_user_axes = ax is not None
    figure, (ax,) = canvas.resolve_axes(ax, 1, figure_size)
    if has_user_axes:
        cell_size = min(canvas.get_axes_size(ax)) / grid_size

    edges = np.arange(grid_size + 1) - 0.5
    mesh = ax.pcolormesh(edges, edges, values, cmap="RdBu", vmin=-1, vmax=1, edgecolors="white", lw=0.5, gid="cells")
    ax.set(aspect="equal", ylim=(grid_size - 0.5, -0.5))
    colorbar = ax.figure.colorbar(mesh, ax=ax, shrink=0.7, ticks=[-1, -0.5, 0, 0.5, 1], label="Correlation")
    colorbar.outline.set_visible(False)
    is_annotated = cell_size >= _MIN_ANNOTATED_CELL_SIZE
    if is_annotated:
        _annotate_cells(ax, values, is_lower, cell_size)

    # In the corner of a cell, the marker does not cover the value.
    offset = 0.32 if is_annotated else 0.0
    rows, columns = is_insignificant.nonzero()
    marker_size = min(cell_size / 6 + 1.5, 8)
    ax.plot(columns + offset, rows - offset, "x", color="black", ms=marker_size, mew=1, gid="doubtful")
    notes = [f"\N{MULTIPLICATION SIGN} marks a correlation that is not significant at {alpha:g}."]
    if not is_annotated and is_undefined.any():
        rows, columns = is_undefined.nonzero()
        ax.plot(columns, rows, "_", color=canvas.GRAY, ms=cell_size / 3)
        notes.append("A dash marks a pair that has none.")
    if omitted:
        notes.append(f"Left out: {', '.join(omitted)}.")
    _label_variables(ax, labels, cell_size)
    canvas.add_footnote(ax, notes)
    return figure
