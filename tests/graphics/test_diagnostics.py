import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import betahat as bh
from betahat.graphics import scatter_data
from datasets import load_r_dataset
from figure_inspection import assert_legible, find_artists, get_note, get_points, get_texts

CASES = json.loads(Path(__file__).with_name("reference.json").read_text())["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_points_curves_and_labels_equal_r(case):
    fit = bh.lm(case["formula"], load_r_dataset(case["package"], case["name"]), weights=case["weights"])
    axes = dict(zip(["residuals", "qq", "scale_location", "leverage"], fit.plot().axes, strict=True))
    for name, ax in axes.items():
        assert_allclose(get_points(ax).T, [case[name]["x"], case[name]["y"]], atol=1e-7, err_msg=name)
        if name != "qq":
            (curve,) = find_artists(ax, "smooth")
            assert_allclose(np.interp(np.sort(case[name]["x"]), *curve.get_data()), case[name]["smooth"], atol=1e-7)
    (line,) = find_artists(axes["qq"], "line")
    assert_allclose(np.transpose([line.get_xy1(), line.get_xy2()]), [norm.ppf([0.25, 0.75]), case["qq"]["quartiles"]])
    assert get_texts(axes["leverage"], "label") == list(map(str, case["influential"]))
    for ax in axes.values():
        assert all(list(label.xy) in get_points(ax).tolist() for label in find_artists(ax, "label"))


def test_a_contour_passes_through_a_row_with_that_cooks_distance(data):
    data.loc[0, ["x", "y"]] = 9, 0
    fit = bh.lm("y ~ x | g", data)
    upper_contour = find_artists(fit.plot("leverage").axes[0], "cook 0.5")[-1]
    height = np.interp(fit.leverage[0], *upper_contour.get_data())
    assert 0.5 * (fit.std_residuals[0] / height) ** 2 == pytest.approx(fit.cooks_distance[0], rel=1e-3)


def test_absorbed_effects_plot_the_same_points_as_indicators(data):
    absorbed_axes, indicator_axes = (
        bh.lm(formula, data, weights="w").plot().axes for formula in ("y ~ x | firm", "y ~ x + factor(firm)")
    )
    for absorbed_ax, indicator_ax in zip(absorbed_axes, indicator_axes, strict=True):
        assert_allclose(get_points(absorbed_ax), get_points(indicator_ax), atol=1e-9)


def test_dropped_and_zero_weight_rows_are_not_drawn_and_labels_follow_the_index(data):
    data.loc[3, "x"] = np.nan
    data.loc[4, "w"] = 0
    data.loc[[4, 9], "y"] = 99
    data.index = [f"${index}$" for index in data.index]
    for ax in bh.lm("y ~ x", data, weights="w").plot().axes:
        assert len(get_points(ax)) == 118
        assert get_texts(ax, "label")[0] == "$9$"


@pytest.mark.parametrize("row_count", [2, 50])
def test_a_perfect_fit_shows_no_rounding_noise(data, row_count):
    residual_ax, *other_axes = bh.lm("I(x / 3 + 0.1) ~ x", data.head(row_count)).plot().axes
    assert not get_points(residual_ax)[:, 1].any() and "perfect" in get_note(residual_ax)
    assert all("perfect" in get_note(ax) and not ax.collections for ax in other_axes)


def test_rows_with_leverage_one_are_reported(data):
    data.loc[0, "g"] = "alone"
    residual_ax, *other_axes = bh.lm("y ~ x + g", data).plot().axes
    assert len(get_points(residual_ax)) == 120
    assert all(len(get_points(ax)) == 119 and "1 row with leverage 1" in get_note(ax) for ax in other_axes)


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ 1", "y ~ 0"])
def test_constant_leverage_gives_residuals_by_row(data, formula):
    fit = bh.lm(formula, data)
    figure = fit.plot()
    assert_allclose(get_points(figure.axes[3]).T, [np.arange(120), fit.std_residuals])
    assert_legible(figure)


@pytest.fixture(scope="module")
def large_fit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=120_000)
    y = x + 0.3 * x * x + rng.standard_t(5, len(x))
    x[5], y[5] = 12, 0  # High leverage.
    y[6] = 40  # Large residual.
    y[7] = np.nan
    return bh.lm("y ~ x", {"x": x, "y": y})


def test_bin_counts_equal_numpy_histogram2d(large_fit):
    is_used = ~np.isnan(large_fit.fitted)
    expected = np.histogram2d(large_fit.residuals[is_used], large_fit.fitted[is_used], scatter_data.GRID_SHAPE)[0]
    assert (scatter_data.build_scatter_data(large_fit.fitted, large_fit.residuals).cell_counts[0] == expected).all()


def test_large_data_is_drawn_as_a_density_with_extreme_points(large_fit):
    figure = large_fit.plot()
    residual_ax, qq_ax, _, leverage_ax = figure.axes
    assert all(sum(len(collection.get_offsets()) for collection in ax.collections) < 6000 for ax in figure.axes)
    assert find_artists(residual_ax, "density")
    influential_indices = np.argsort(-np.nan_to_num(large_fit.cooks_distance))[:100]
    assert_allclose(
        get_points(leverage_ax, "extremes").T,
        [large_fit.leverage[influential_indices], large_fit.std_residuals[influential_indices]],
    )
    assert (get_texts(residual_ax, "label")[0], get_texts(leverage_ax, "label")[0]) == ("6", "5")
    sorted_residuals = np.sort(large_fit.std_residuals)[:-1]
    ranks = np.round(norm.cdf(get_points(qq_ax)[:, 0]) * len(sorted_residuals) - 0.5).astype(int)
    assert (get_points(qq_ax)[:, 1] == sorted_residuals[ranks]).all()
    assert ranks[:1000].tolist() == list(range(1000)) and ranks[-1] == len(sorted_residuals) - 1
    assert_legible(figure)


def test_binned_lowess_is_within_one_bin_of_unbinned_lowess(large_fit, monkeypatch):
    binned = scatter_data.build_scatter_data(large_fit.fitted, large_fit.residuals)
    monkeypatch.setattr(scatter_data, "MAX_POINTS", 10**6)
    x, y = scatter_data.build_scatter_data(large_fit.fitted, large_fit.residuals).compute_lowess()
    assert_allclose(
        np.interp(x, *binned.compute_lowess()), y, atol=np.ptp(binned.extent[2:]) / scatter_data.GRID_SHAPE[0]
    )


def test_panels_are_drawn_in_the_supplied_axes(data):
    figure, axes = plt.subplots(1, 2, figsize=(10, 4))
    assert bh.lm("y ~ x", data).plot(["qq", "residuals"], ax=axes, labels=0) is figure
    assert [ax.get_title() for ax in axes] == ["Normal QQ", "Residuals against fitted"]
    assert not get_texts(axes[0], "label")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"which": "q"}, "Did you mean 'qq'"), ({"labels": -1}, "from 0 to 20"), ({"ax": [1]}, "4 matplotlib Axes")],
)
def test_invalid_options_open_no_figure(data, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.lm("y ~ x", data).plot(**options)
    assert not plt.get_fignums()
