"""The coefficients of one or several fits, with their confidence intervals."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.arrays import Floats
from betahat.design.design import CoefficientKey
from betahat.errors import BetahatError
from betahat.graphics import canvas
from betahat.inference.fit_result import FitResult

MAX_COEFFICIENTS = 150
_MARKERS = "os^Dv<>P"


def check_fit_count(fit_count: int) -> None:
    if fit_count > canvas.MAX_GROUPS:
        raise BetahatError(f"A coefficient plot takes at most {canvas.MAX_GROUPS} fits, not {fit_count}.")


def _draw_estimates(ax: Axes, fit_index: int, estimates: Floats, limits: Floats, y: Floats) -> Artist:
    """Draw the coefficients of one fit at the heights `y`, and return its legend handle."""
    color = canvas.get_color(fit_index)
    ax.hlines(y, limits[:, 0], limits[:, 1], color=color, lw=1.6, gid="intervals")
    # Each cycle of the colors starts one marker later, so that no two fits have the same color and marker.
    marker = _MARKERS[(fit_index + fit_index // len(_MARKERS)) % len(_MARKERS)]
    (handle,) = ax.plot(estimates, y, marker, color=color, ms=4.5, gid="estimates")
    for aliased_y in y[np.isnan(estimates)]:
        ax.annotate("NA", (0, aliased_y), (3, 0), textcoords="offset points", va="center", size=7, color=color)
    return handle


def _compute_figure_size(tick_labels: Sequence[str], fit_labels: Sequence[str], fit_count: int) -> tuple[float, float]:
    """In inches."""
    label_size = canvas.measure_text(tick_labels)
    row_height = max(label_size.height + 7, 7 * fit_count + 8)
    width = 5 + label_size.width / canvas.POINTS_PER_INCH + canvas.measure_legend_width(fit_labels)
    height = 1.3 + len(tick_labels) * row_height / canvas.POINTS_PER_INCH
    return width, max(height, canvas.measure_legend_height(fit_labels), 2.4)


def draw_coefficients(
    results: Sequence[FitResult],
    fit_labels: Sequence[str],
    keys: Sequence[CoefficientKey],
    display_names: Mapping[str | CoefficientKey, str],
    level: float,
    ax: Axes | None,
) -> Figure:
    """Draw the coefficients `keys` from top to bottom, with intervals of the confidence `level`.

    `fit_labels` may be empty. `display_names` replaces the names of coefficients, by key, and of responses, by name.
    """
    if not 1 <= len(keys) <= MAX_COEFFICIENTS:
        raise BetahatError(
            f"A plot takes from 1 to {MAX_COEFFICIENTS} coefficients, not {len(keys):,}. Choose with keep=."
        )
    fit_count = len(results)
    limits_by_fit = [result.compute_confint(level) for result in results]
    if fit_count > 1 and not fit_labels:
        fit_labels = [f"({number}) {result.design.formula}" for number, result in enumerate(results, 1)]
    tick_labels = [canvas.wrap_text(display_names.get(key, key.name), 40) for key in keys]
    figure, (ax,) = canvas.resolve_axes(ax, 1, _compute_figure_size(tick_labels, fit_labels, fit_count))

    rows_by_key = {key: row for row, key in enumerate(keys)}
    handles = []
    has_aliased = False
    for fit_index, (result, limits) in enumerate(zip(results, limits_by_fit, strict=True)):
        fit_keys = result.design.coefficient_keys
        indices = [index for index, key in enumerate(fit_keys) if key in rows_by_key]
        y_offset = (fit_index - (fit_count - 1) / 2) * 0.8 / fit_count
        y = np.array([rows_by_key[fit_keys[index]] + y_offset for index in indices])
        estimates = result.coef.values[indices]
        handles.append(_draw_estimates(ax, fit_index, estimates, limits[indices], y))
        has_aliased |= bool(np.isnan(estimates).any())

    ax.axvline(0, color=canvas.GRAY, lw=0.8, ls=":")
    if len(keys) > 1:
        for row in range(0, len(keys), 2):
            ax.axhspan(row - 0.5, row + 0.5, color=canvas.GRAY, alpha=0.08, lw=0, zorder=0)
    ax.set_yticks(range(len(keys)), tick_labels, fontsize=canvas.LABEL_FONT_SIZE, **canvas.VERBATIM)
    ax.set_ylim(len(keys) - 0.5, -0.5)
    responses = {display_names.get(result.design.response.text, result.design.response.text) for result in results}
    title = responses.pop() if len(responses) == 1 else ""
    canvas.label_axes(ax, f"Estimate and {100 * level:g}% confidence interval", title=title)
    canvas.configure_ticks(ax.xaxis, "number")
    if fit_labels:
        canvas.add_legend(ax, handles, fit_labels)
    if has_aliased:
        canvas.add_footnote(ax, ["NA: aliased, and so not estimated."])
    return figure
