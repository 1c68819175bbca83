"""Rows in two dimensions: as points, or past `MAX_POINTS` as a histogram in which every row stays visible."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.image import AxesImage
from numpy.lib.stride_tricks import sliding_window_view

from betahat import _core
from betahat.arrays import Array, Codes, Floats
from betahat.graphics import canvas

MAX_POINTS = 50_000
"""More rows than this are binned."""
GRID_SHAPE = (150, 200)
"""The number of cells along y and along x."""
MAX_SPARSE_ROWS = 500
"""With more rows than this the markers are small and translucent, so outliers are drawn again, opaque."""
_MAX_VECTOR_MARKERS = 5000
"""More markers than this are rasterized."""
_OUTLIER_GRID_SIZE = 60
_MAX_OUTLIER_NEIGHBORS = 4
_CELL_MARKER_SIZE = 7
_MIN_OUTLIER_MARKER_SIZE = 9


class ScatterData(NamedTuple):
    """Each point is a row, or if the rows are binned, the mean of the rows of one group in one cell."""

    x: Floats
    y: Floats
    counts: Floats
    """The number of rows that each point represents."""
    groups: Array
    extent: list[float] | None = None
    """`[x_min, x_max, y_min, y_max]` of the grid, if the rows are binned."""
    cell_counts: Floats | None = None
    """The row counts, indexed by group, y and x, if the rows are binned."""

    @property
    def row_count(self) -> int:
        return int(self.counts.sum())

    def format_notes(self) -> list[str]:
        if self.cell_counts is None:
            return []
        return [f"Shading: rows per cell, up to {int(self.cell_counts.sum(0).max()):,}, on a log scale."]

    def find_outliers(self) -> Array:
        """Whether each point has at most `_MAX_OUTLIER_NEIGHBORS` other rows in the 3 by 3 coarse cells around it."""
        size = _OUTLIER_GRID_SIZE
        x_indices, y_indices = (
            ((values - values.min()) / (np.ptp(values) or 1) * (size - 1)).astype(np.intp)
            for values in (self.x, self.y)
        )
        counts = np.bincount(x_indices * size + y_indices, self.counts, size * size).reshape(size, size)
        neighborhood_counts = sliding_window_view(np.pad(counts, 1), (3, 3)).sum((2, 3))
        return neighborhood_counts[x_indices, y_indices] <= _MAX_OUTLIER_NEIGHBORS + 1

    def compute_lowess(self) -> tuple[Floats, Floats]:
        """The x and y coordinates of the knots of the lowess curve."""
        order = np.argsort(self.x, kind="stable")
        return _core.compute_lowess(self.x[order], self.y[order], self.counts[order])


def build_scatter_data(x: Floats, y: Floats, codes: Codes | None = None, group_count: int = 1) -> ScatterData:
    """Uses the rows where `x` and `y` are finite and the group's code is not negative."""
    if len(x) > MAX_POINTS:
        binned = _core.bin_points(x, y, codes, group_count, *GRID_SHAPE)
        cell_counts, x_sums, y_sums = np.moveaxis(binned.cells, 3, 0)
        if cell_counts.sum() > MAX_POINTS:
            is_occupied = cell_counts > 0
            counts = cell_counts[is_occupied]
            x_means = x_sums[is_occupied] / counts
            y_means = y_sums[is_occupied] / counts
            return ScatterData(x_means, y_means, counts, is_occupied.nonzero()[0], binned.extent, cell_counts)
    codes = np.zeros(len(x), np.int32) if codes is None else codes
    is_valid = np.isfinite(x) & np.isfinite(y) & (codes >= 0)
    return ScatterData(x[is_valid], y[is_valid], np.ones(is_valid.sum()), codes[is_valid])


def draw_points(ax: Axes, points: ScatterData) -> None:
    marker_size: float
    palette = np.array([to_rgb(canvas.get_color(group)) for group in range(canvas.MAX_GROUPS)])
    if points.cell_counts is None:
        log_count = np.log10(max(len(points.x), 1))
        marker_size = float(np.interp(log_count, [2, 4.7], [22, 5]))
        alpha = float(np.interp(log_count, [2, 4.7], [0.8, 0.3]))
        _draw_markers(ax, points.x, points.y, points.groups, palette[points.groups], marker_size, alpha)
    else:
        marker_size = _CELL_MARKER_SIZE
        _draw_density(ax, points, palette)
    if points.row_count > MAX_SPARSE_ROWS:
        is_outlier = points.find_outliers()
        groups = points.groups[is_outlier]
        outlier_size = max(marker_size, _MIN_OUTLIER_MARKER_SIZE)
        _draw_markers(
            ax, points.x[is_outlier], points.y[is_outlier], groups, palette[groups], outlier_size, gid="outlying"
        )


def _draw_density(ax: Axes, points: ScatterData, palette: Floats) -> None:
    """A cell has the mean color of its rows, and darkens with the logarithm of their number."""
    cell_counts = points.cell_counts
    assert cell_counts is not None and points.extent is not None
    totals = cell_counts.sum(0)
    mean_colors = np.tensordot(cell_counts, palette[: len(cell_counts)], (0, 0)) / np.maximum(totals, 1)[..., None]
    intensity = (np.log(np.maximum(totals, 1)) / np.log(max(totals.max(), 2)))[..., None]
    cell_colors = 1 - (1 - mean_colors * (1 - 0.35 * intensity**2)) * (0.4 + 0.6 * intensity)
    left, right, bottom, top = points.extent
    if left < right and bottom < top:
        # Unlike `imshow`, adding the image as an artist changes neither the margins nor the aspect ratio of the axes.
        image = AxesImage(ax, origin="lower", interpolation="nearest", extent=(left, right, bottom, top), gid="density")
        image.set_data(np.dstack([cell_colors, totals > 0]))
        image.set_clip_path(ax.patch)
        ax.add_image(image)
    # An isolated cell is too small to see, so each cell next to an empty one also gets a marker at its rows' mean.
    is_occupied = np.pad(totals > 0, 1)
    is_interior = is_occupied[:-2, 1:-1] & is_occupied[2:, 1:-1] & is_occupied[1:-1, :-2] & is_occupied[1:-1, 2:]
    _, y_indices, x_indices = cell_counts.nonzero()
    is_boundary = ~is_interior[y_indices, x_indices]
    colors = cell_colors[y_indices, x_indices][is_boundary]
    _draw_markers(
        ax, points.x[is_boundary], points.y[is_boundary], points.groups[is_boundary], colors, _CELL_MARKER_SIZE
    )


def _draw_markers(
    ax: Axes, x: Floats, y: Floats, groups: Array, colors: Floats, size: float, alpha: float = 1, gid: str = "rows"
) -> None:
    # In the order of the data, the last group would cover the others.
    order = np.random.default_rng(0).permutation(len(x)) if groups.any() else np.arange(len(x))
    marker_indices = groups[order] // len(canvas.COLORS)
    is_rasterized = len(x) > _MAX_VECTOR_MARKERS
    for marker_index in np.unique(marker_indices):
        indices = order[marker_indices == marker_index]
        marker = canvas.get_marker(marker_index * len(canvas.COLORS))
        # A single color renders much faster than an array of equal colors.
        is_uniform = (colors[indices] == colors[indices[0]]).all()
        fill = colors[indices[:1]] if is_uniform else colors[indices]
        ax.scatter(
            x[indices], y[indices], size, fill, marker=marker, alpha=alpha, lw=0, rasterized=is_rasterized, gid=gid
        )
