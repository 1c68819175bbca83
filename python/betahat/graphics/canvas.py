"""Common to all plots: figures, group styles, axes, and text that renders verbatim and overlaps no other text."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from betahat.arrays import Floats
from betahat.errors import BetahatError
from betahat.expression.values import TIME_KINDS
from betahat.report.markup import escape_text

COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555")
"""Okabe and Ito's colorblind-safe palette, with gray in place of black."""
BLUE = COLORS[0]
RED = COLORS[5]
GRAY = "#777777"
MAX_GROUPS = 3 * len(COLORS)
"""After the first eight groups, the colors repeat with other markers, line styles and hatch patterns."""
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The text properties that disable mathtext and TeX."""
POINTS_PER_INCH = 72
ANNOTATION_FONT_SIZE = 8
"""Of footnotes and of row labels, in points."""
LABEL_FONT_SIZE = 9
"""Of legend entries and of tick labels that are names, in points."""
_SECONDS_PER_DAY = 86_400


class Size(NamedTuple):
    """In points."""

    width: float
    height: float


class _NotebookFigure(Figure):
    def _repr_html_(self) -> Any:
        # A notebook is displaying this as a cell's value. If left open, it is displayed again at the end of the cell.
        if matplotlib.get_backend().endswith("inline"):
            plt.close(self)
        return super()._repr_html_()


# Group styles


def get_color(group: int) -> str:
    return COLORS[group % len(COLORS)]


def get_marker(group: int) -> str:
    return "o^s"[group // len(COLORS)]


def get_line_style(group: int) -> Any:
    return ("-", "--", ":")[group // len(COLORS)]


def get_hatch(group: int) -> str:
    return ("", "//", "..")[group // len(COLORS)]


# Figures and axes


def resolve_axes(
    ax: Any, panel_count: int, figure_size: tuple[float, float], column_count: int = 1
) -> tuple[Figure, list[Axes]]:
    """The user's `ax` as a list, or if it is `None`, the axes of a new figure of `figure_size` inches."""
    if ax is None:
        figure = plt.figure(figsize=figure_size, layout="constrained", FigureClass=_NotebookFigure)
        row_count = math.ceil(panel_count / column_count)
        return figure, [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]
    axes = np.ravel(np.array(ax, dtype=object)).tolist()
    if len(axes) != panel_count or not all(isinstance(entry, Axes) for entry in axes):
        expected = "a matplotlib Axes" if panel_count == 1 else f"{panel_count} matplotlib Axes, one for each panel"
        raise BetahatError(f"ax must be {expected}, not {ax!r}.")
    return axes[0].figure.figure, axes


def get_axes_size(ax: Axes) -> Size:
    """The size before the layout engine has run."""
    dpi = ax.figure.dpi
    return Size(ax.bbox.width * POINTS_PER_INCH / dpi, ax.bbox.height * POINTS_PER_INCH / dpi)


def to_axis_units(values: Floats, kind: str) -> Floats:
    """Convert dates and timestamps to matplotlib's date numbers. Values of another `kind` are returned unchanged."""
    if kind not in TIME_KINDS:
        return values
    units_per_day = _SECONDS_PER_DAY if kind == "timestamp" else 1
    return values / units_per_day + date2num(np.datetime64("1970-01-01"))


def configure_ticks(axis: Axis, kind: str) -> None:
    """Set the tick locator and formatter for values of this `kind`."""
    if kind in TIME_KINDS:
        locator = AutoDateLocator(minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))
    elif kind == "boolean":
        axis.set_ticks([0, 1], ["FALSE", "TRUE"])
    else:
        assert axis.axes is not None
        if axis is axis.axes.xaxis:
            # With the default number of ticks, long labels would overlap.
            max_intervals = int(np.clip(get_axes_size(axis.axes).width / 40, 3, 8))
            axis.set_major_locator(MaxNLocator(max_intervals, steps=[1, 2, 2.5, 5, 10]))
        axis.axes.ticklabel_format(axis=axis.axis_name, scilimits=(-3, 5))  # type: ignore[attr-defined]


# Text


def wrap_text(text: str, line_length: int, max_lines: int = 3) -> str:
    """Escape `text` and wrap it at `line_length` characters. Past `max_lines`, an ellipsis replaces its middle."""
    text = escape_text(text)
    if len(text) <= line_length:
        return text
    text = text.replace("\n", " ")
    lines = textwrap.wrap(text, line_length)
    if len(lines) > max_lines:
        max_length = line_length * max_lines
        if len(text) > max_length:
            half_length = (max_length - 1) // 2
            text = f"{text[:half_length]}…{text[-half_length:]}"
        lines = [text[start : start + line_length] for start in range(0, len(text), line_length)]
    return "\n".join(lines)


def measure_text(texts: Sequence[str], font_size: float = LABEL_FONT_SIZE) -> Size:
    """The maximum width and the maximum height of `texts`."""
    font = FontProperties(size=font_size)
    lines_by_text = [text.split("\n") for text in texts]
    widths = (
        text_to_path.get_text_width_height_descent(line, font, False)[0] for lines in lines_by_text for line in lines
    )
    max_line_count = max(map(len, lines_by_text), default=0)
    return Size(max(widths, default=0), 1.25 * font_size * max_line_count)


def format_row_count(row_count: int) -> str:
    return "1 row" if row_count == 1 else f"{row_count:,} rows"


def label_axes(ax: Axes, x_label: str = "", y_label: str = "", title: str = "") -> None:
    """Set the labels and the title, wrapped to the size of `ax`, and hide the top and right spines."""
    width, height = get_axes_size(ax)
    ax.set_xlabel(wrap_text(x_label, max(int(width / 6), 20)), **VERBATIM)
    ax.set_ylabel(wrap_text(y_label, max(int(height / 6.5), 20)), **VERBATIM)
    ax.set_title(wrap_text(title, max(int(width / 7), 15), max_lines=2), fontsize="medium", **VERBATIM)
    ax.spines[["top", "right"]].set_visible(False)


def add_footnote(ax: Axes, notes: Sequence[str]) -> None:
    """Draw `notes` as one paragraph below the label of the x axis."""
    if not notes:
        return
    line_length = int(np.clip(get_axes_size(ax).width / 4.2, 30, 85))
    text = wrap_text(" ".join(notes), line_length, max_lines=8)
    coordinates: dict[str, Any] = {"xycoords": ("axes fraction", ax.xaxis.label), "textcoords": "offset points"}
    style: dict[str, Any] = {"ha": "center", "va": "top", "size": ANNOTATION_FONT_SIZE, "alpha": 0.75}
    ax.annotate(text, (0.5, 0), (0, -4), gid="note", **coordinates, **style, **VERBATIM)


def set_x_tick_labels(ax: Axes, positions: Floats, names: Sequence[str], max_width: float) -> None:
    """Label the ticks at `positions` with `names`, rotated by 90 degrees unless each fits in `max_width` points."""
    texts = [wrap_text(name, max(int(max_width / 6), 10)) for name in names]
    if measure_text(texts).width < max_width - 4:
        ax.set_xticks(positions, texts, fontsize=LABEL_FONT_SIZE, **VERBATIM)
    else:
        max_lines = min(max(int(max_width / 12), 2), 3)
        texts = [wrap_text(name, 30, max_lines) for name in names]
        ax.set_xticks(positions, texts, fontsize=LABEL_FONT_SIZE, rotation=90, multialignment="right", **VERBATIM)


def separate_positions(positions: Floats, min_gap: float, lower: float = 0, upper: float = 1) -> Floats:
    """The nearest positions, in the same order, that are `min_gap` apart and between `lower` and `upper`."""
    order = np.argsort(positions, kind="stable")
    gap = min(min_gap, (upper - lower) / max(len(positions) - 1, 1))
    offsets = gap * np.arange(len(positions))
    # Net of `offsets`, the positions need only be nondecreasing: this is isotonic regression in the maximum norm.
    shifted = positions[order] - offsets
    isotonic = (np.maximum.accumulate(shifted) + np.minimum.accumulate(shifted[::-1])[::-1]) / 2
    return (isotonic.clip(lower, upper - offsets[-1]) + offsets)[np.argsort(order)]


# Legends


def _wrap_legend_entry(name: str) -> str:
    return wrap_text(name, 30, max_lines=4)


def measure_legend_width(names: Sequence[str], title: str = "") -> float:
    """In inches. Zero if there are no `names`."""
    if not names:
        return 0
    return (measure_text([_wrap_legend_entry(name) for name in (*names, title)]).width + 45) / POINTS_PER_INCH


def measure_legend_height(names: Sequence[str]) -> float:
    """The figure height that the legend needs, in inches."""
    return 1.3 + sum(measure_text([_wrap_legend_entry(name)]).height + 4 for name in names) / POINTS_PER_INCH


def add_legend(ax: Axes, handles: Sequence[Artist], names: Sequence[str], title: str = "") -> None:
    """Draw a legend to the right of `ax`, where it covers no data."""
    # matplotlib omits an entry whose label starts with an underscore, so the names are set afterward.
    placeholders = ["x"] * len(names)
    legend = ax.legend(
        handles, placeholders, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=LABEL_FONT_SIZE
    )
    legend.set_title(_wrap_legend_entry(title), FontProperties(size=LABEL_FONT_SIZE, weight="bold"))
    legend.set_alignment("left")
    legend.get_title().set(**VERBATIM)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=_wrap_legend_entry(name), **VERBATIM)
