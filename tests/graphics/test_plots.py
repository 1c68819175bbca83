import subprocess
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from matplotlib.dates import date2num
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.special import stdtr

import betahat as bh
from figure_inspection import assert_legible, collect_text_boxes, find_artists, get_note, get_points, get_texts
from shuffled_source import ShuffledSource


def get_bars(ax):
    return [artist.get_data()[:2] for artist in find_artists(ax, "bars")]


def test_histograms_share_bins_and_count_each_group(data):
    data.loc[0, "w"] = 0
    data.loc[1, "g"] = None
    axes = bh.plot.histogram(pl.from_pandas(data), "log(w)", by="g").axes
    edges = get_bars(axes[0])[0][1]
    for ax, (level, group) in zip(axes, data[2:].groupby("g"), strict=True):
        assert ax.get_title() == f"g = {level}"
        assert_array_equal(get_bars(ax)[0][0], np.histogram(np.log(group.w), edges)[0])
        assert get_bars(ax)[0][0].sum() == len(group)
    assert "2 rows with a missing or infinite value" in get_note(axes[-1])


@pytest.mark.parametrize(
    "values", [np.arange(8), np.arange(12) / 10, np.array([3.0, 3.0]), 1e9 + np.arange(9), np.arange(9) * 1e-200]
)
def test_default_bins_give_equal_counts_for_evenly_spaced_values(values):
    ((counts, _),) = get_bars(bh.plot.histogram({"x": values}, "x").axes[0])
    assert counts.sum() == len(values)
    assert len(set(counts) - {0}) == 1


def test_densities_in_one_axes_and_rows_outside_the_bins(data):
    ax = plt.subplots()[1]
    bh.plot.histogram(data, "x", "g", bins=[-1, 0, 2], density=True, ax=ax)
    for (heights, edges), (_, group) in zip(get_bars(ax), data.groupby("g"), strict=True):
        assert_allclose(heights, np.histogram(group.x, edges, density=True)[0])
    assert f"Outside the bins: {(~data.x.between(-1, 2)).sum()} rows" in get_note(ax)


@pytest.mark.parametrize(
    ("formula", "statsmodels_formula", "interval"),
    [
        ("y ~ x", "y ~ x", "confidence"),
        ("y ~ poly(x, 2)", "y ~ x + I(x**2)", "prediction"),
        ("y ~ 0 + x", "y ~ 0 + x", "confidence"),
    ],
)
def test_lines_and_bands_equal_statsmodels(data, formula, statsmodels_formula, interval):
    (ax,) = bh.plot.scatter(data, formula, "g", interval=interval, level=0.9).axes
    assert sorted(get_points(ax).tolist()) == sorted(data[["x", "y"]].to_numpy().tolist())
    for line, band, (_, group) in zip(
        find_artists(ax, "line"), find_artists(ax, "band"), data.groupby("g"), strict=True
    ):
        x, y = line.get_data()
        expected = smf.ols(statsmodels_formula, group).fit().get_prediction(pd.DataFrame({"x": x}))
        assert (x[0], x[-1]) == (group.x.min(), group.x.max())
        assert_allclose(y, expected.predicted_mean)
        band_limits = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])
        # Older scipy has only nine digits of t's quantiles, so invert its distribution function.
        t = brentq(lambda t, df: stdtr(df, t) - 0.95, 0, 10, args=(expected.df,))
        half_width = t * (expected.se_obs if interval == "prediction" else expected.se_mean)
        assert_allclose(band_limits, expected.predicted_mean[:, None] + np.outer(half_width, [-1, 1]))


@pytest.mark.parametrize(
    "plot", [lambda frame: bh.plot.scatter(frame, "y ~ x", "g"), lambda frame: bh.lm("y ~ x + g", frame).plot()]
)
def test_points_are_independent_of_the_row_order_of_each_pass(data, plot):
    for actual, expected in zip(plot(ShuffledSource(data)).axes, plot(data).axes, strict=True):
        assert_allclose(sorted(get_points(actual).tolist()), sorted(get_points(expected).tolist()), atol=1e-9)


def test_expressions_are_the_axes(data):
    (ax,) = bh.plot.scatter(data, "exp(x) ~ log(w)").axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("log(w)", "exp(x)")
    assert_allclose(get_points(ax).T, [np.log(data.w), np.exp(data.x)])


def test_a_factor_on_x_gives_means(data):
    (ax,) = bh.plot.scatter(data, "y ~ g").axes
    assert_allclose([mean.get_ydata()[0] for mean in find_artists(ax, "line")], data.groupby("g").y.mean())


def test_timestamps_use_matplotlib_date_coordinates(data):
    data["t"] = pd.Timestamp("2020") + pd.to_timedelta(data.firm, unit="h")
    assert_allclose(get_points(bh.plot.scatter(data, "y ~ t").axes[0])[:, 0], date2num(data.t), rtol=1e-14)


def test_a_group_too_small_for_a_line_is_named(data):
    data.loc[0, "g"] = "alone"
    (ax,) = bh.plot.scatter(data, "y ~ x", "g").axes
    assert len(find_artists(ax, "line")) == 3
    assert "alone do not determine a line" in get_note(ax)


def test_an_outlier_among_many_rows_is_drawn():
    x, y = np.random.default_rng(0).normal(size=(2, 100_000))
    x[9], y[9] = 9, -8
    (ax,) = bh.plot.scatter({"x": x, "y": y}, "y ~ x", "x > 0").axes
    assert find_artists(ax, "density")
    assert [9, -8] in get_points(ax, "outlying").tolist()


def test_tile_areas_are_proportional_to_frequencies(data):
    (ax,) = bh.plot.mosaic(data, "x > 0.5", by="g").axes
    areas = np.array([tile.get_width() * tile.get_height() for tile in find_artists(ax, "tile")])
    assert_allclose(areas / areas.sum(), pd.crosstab(data.g, data.x > 0.5, normalize=True).to_numpy().ravel())


def test_coefficients_are_aligned_by_name(data):
    fits = bh.lm("y ~ z", data), bh.lm("y ~ x + z", data, vcov="HC3")
    (ax,) = bh.plot.coefficients(*fits, level=0.8).axes
    names = [label.get_text() for label in ax.get_yticklabels()]
    for fit, markers, lines in zip(fits, find_artists(ax, "estimates"), find_artists(ax, "intervals"), strict=True):
        assert [names[round(y)] for y in markers.get_ydata()] == fit.names[1:]
        assert_allclose(markers.get_xdata(), fit.coef.values[1:])
        assert_allclose(np.array(lines.get_segments())[:, :, 0], fit.confint(0.8)[1:])


def test_the_heat_map_shows_the_lower_triangle_and_marks_what_is_not_significant(data):
    cor = bh.cor(data, ["y", "x", "z", "w"])
    ax = cor.plot().axes[0]
    lower_indices = np.tril_indices(4, -1)
    assert_allclose(find_artists(ax, "cells")[0].get_array().compressed(), cor.r[lower_indices])
    cell_values = [float(text.replace("\u2212", "-")) for text in get_texts(ax, "value")]
    assert cell_values == cor.r[lower_indices].round(2).tolist()
    marked = {(round(y) + 1, round(x)) for x, y in find_artists(ax, "doubtful")[0].get_xydata()}
    assert marked == {pair for pair in zip(*lower_indices, strict=True) if cor.p[pair] >= 0.05} != set()


PLOTS = {
    "histogram": lambda data: bh.plot.histogram(data, "$x_1$", by="g"),
    "scatter": lambda data: bh.plot.scatter(data, "y ~ `$x_1$`", by="g"),
    "means": lambda data: bh.plot.scatter(data, "y ~ g"),
    "mosaic": lambda data: bh.plot.mosaic(data, "g", by="firm"),
    "coefficients": lambda data: bh.plot.coefficients(
        *(bh.lm(formula, data) for formula in ("y ~ 0 + g", "y ~ g * `$x_1$`"))
    ),
    "heat map": lambda data: bh.cor(data).plot(),
    "diagnostics": lambda data: bh.lm(
        "y ~ `$x_1$`", data.assign(y=data.y + 99 * (data.index == 0)).set_index("g")
    ).plot(),
}


@pytest.mark.parametrize("name", PLOTS)
def test_special_characters_render_verbatim_and_rcparams_are_unchanged(data, name):
    # The first level is invalid as mathtext, so parsing it would raise.
    levels = [r"_$\no{$ <b>", "R&D_5%", "a very long level name that somebody typed into a survey form one day"]
    data = data.assign(g=np.array(levels)[np.minimum(data.index % 20, 2)]).rename(columns={"x": "$x_1$"})
    original_params = dict(matplotlib.rcParams)
    figure = PLOTS[name](data)
    assert_legible(figure)
    text_boxes = collect_text_boxes(figure)
    assert any(levels[0] in text.get_text().replace("\n", " ") for text in text_boxes)
    assert not any(text.get_parse_math() for text in text_boxes if "$" in text.get_text())
    assert dict(matplotlib.rcParams) == original_params


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: bh.plot.histogram(data, "g"), "numbers are needed"),
        (lambda data: bh.plot.histogram(data, "x", by="z"), "120 distinct values"),
        (lambda data: bh.plot.histogram(data, "x", bins=[2, 1]), "increasing edges"),
        (lambda data: bh.plot.histogram(data, "log(-w)"), "nothing to plot"),
        (lambda data: bh.plot.histogram(data.head(0), "x", "g"), "nothing to plot"),
        (lambda data: bh.plot.scatter(data, "y ~ x + z"), "one x axis"),
        (lambda data: bh.plot.scatter(data, "y ~ x", vcov="HC9"), "vcov must be"),
        (lambda data: bh.plot.mosaic(data, "g", "yaer"), "Did you mean 'year'"),
        (lambda data: bh.plot.mosaic(data.head(0), "g", "year"), "nothing to plot"),
        (lambda data: bh.plot.coefficients(data), "results of lm"),
        (lambda data: bh.cor(data).plot(alpha=5), "alpha must be"),
    ],
)
def test_invalid_arguments_open_no_figure(data, call, message):
    with pytest.raises(bh.BetahatError, match=message):
        call(data)
    assert not plt.get_fignums()


def test_missing_matplotlib_error_names_the_install_command():
    code = "import sys; sys.modules['matplotlib'] = None; from betahat import *; lm('y ~ 1', {'y': [1, 2]}).plot()"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install "betahat[plot]"' in process.stderr


def test_the_plot_module_lists_only_its_public_functions():
    assert dir(bh.plot) == bh.plot.__all__ == ["coefficients", "histogram", "mosaic", "scatter"]
