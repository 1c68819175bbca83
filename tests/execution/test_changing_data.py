"""No result mixes passes over data that has changed between them."""

import dask
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings

import betahat as bh
from assertions import assert_close, assert_raises_with
from betahat.settings import PRECISION
from datasets import make_sample, random_generators

ROW_COUNT = 120


def make_computation(formula, extract_result=lambda fit: fit.se, **options):
    return lambda source: extract_result(bh.lm(formula, source, **options))


# Computations that take several passes, each with the columns that it reads.
FEATURES = {
    "factor": (make_computation("y ~ x + g"), "y x g"),
    "scale": (make_computation("y ~ scale(x * z)"), "y x z"),
    "poly": (make_computation("y ~ poly(x, 2) + z"), "y x z"),
    "spline": (make_computation("y ~ ns(x, 3)"), "y x"),
    "labels": (make_computation("y ~ factor(g, labels = c(1, 2, 3))"), "y g"),
    "extended precision": (make_computation("y ~ year + I(year^2) + I(year^3) + I(year^4)", weights="w"), "y year w"),
    "HC3": (make_computation("y ~ x", vcov="HC3", weights="w"), "y x w"),
    "Newey-West": (make_computation("y ~ x", vcov=bh.newey_west(2)), "y x"),
    "Newey-West by time": (make_computation("y ~ x", vcov=bh.newey_west(2, "z", "g")), "y x z g"),
    "clusters": (make_computation("y ~ x", cluster=["long_id", "g"]), "y x long_id g"),
    "one effect": (make_computation("y ~ x | long_id"), "y x long_id"),
    "two effects": (make_computation("y ~ x | g + year", cluster="firm"), "y x g year firm"),
    "extreme row": (make_computation("y ~ I(x + 1e9 * (w == max(w))) | g", vcov="HC3"), "y x w g"),
    "with_vcov": (make_computation("y ~ x", lambda fit: fit.with_vcov(cluster="firm").se), "y x"),
    "summary": (make_computation("y ~ x", lambda fit: fit.summary().residuals.values), "y x"),
    "influence": (make_computation("y ~ x | g", lambda fit: fit.cooks_distance), "y x g"),
    "intervals": (make_computation("y ~ x", lambda fit: fit.predict(interval="prediction"), weights="w"), "y x w"),
    "diagnostics": (make_computation("y ~ x", lambda fit: [fit.breusch_pagan().statistic, fit.durbin_watson()]), "y x"),
    "new rows": (lambda source: bh.lm("y ~ x", make_data(), weights="w").predict(source, "prediction"), "x"),
    "cor": (lambda source: bh.cor(source, columns=["x", "g"]).r, "x g"),
}
# Columns that only the last pass reads.
READ_ONLY_IN_LAST_PASS = {"scale": "y", "poly": "y z", "spline": "y", "labels": "y", "cor": "x g"}
# Columns that the earlier passes read in isolation, so that a permutation does not change the transform state.
LEARNED_SEPARATELY = {"poly": "x", "spline": "x", "labels": "g"}


def make_data():
    data = make_sample(ROW_COUNT)
    return data.assign(long_id=2**62 + data.firm)


def modify_column(data, column, change, rng):
    values = data[column].to_numpy(copy=True)
    row = rng.integers(ROW_COUNT)
    other_row = rng.choice(np.flatnonzero(values != values[row]))
    if change == "pairing":
        values[[row, other_row]] = values[[other_row, row]]
    elif change == "other value" and column == "z":
        values[row] += 0.5  # A copy would be a duplicate period for Newey-West errors.
    elif change == "other value" or column == "g":
        values[row] = values[other_row]
    else:
        values[row] = np.nextafter(values[row], np.inf) if values.dtype.kind == "f" else values[row] + 1
    return data.assign(**{column: values})


class ChangingSource:
    """Yields `original` in the first `change_after` passes, and `modified` from then on."""

    def __init__(self, original, modified, change_after):
        self.original = original
        self.modified = modified
        self.change_after = change_after
        self.pass_count = 0

    def __call__(self):
        frame = self.original if self.pass_count < self.change_after else self.modified
        self.pass_count += 1
        return iter([frame[:50], frame[50:]])


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("change", ["last bit", "other value", "pairing"])
@pytest.mark.parametrize(
    ("feature", "column"),
    [(feature, column) for feature, (_, columns) in FEATURES.items() for column in columns.split()],
)
@settings(max_examples=2)
@given(random_generators)
def test_a_change_between_any_two_passes_never_gives_a_mixed_result(feature, column, change, rng):
    if feature == "extended precision" and PRECISION == "extended":
        pytest.skip("The first pass is already in extended precision.")
    compute, _ = FEATURES[feature]
    data = make_data()
    modified = modify_column(data, column, change, rng)
    unchanged = ChangingSource(modified, modified, 0)
    expected = np.asarray(compute(unchanged))
    assert unchanged.pass_count > 1
    error_count = 0
    for change_after in range(1, unchanged.pass_count):
        try:
            actual = np.asarray(compute(ChangingSource(data, modified, change_after)))
        except bh.BetahatError as error:
            assert "changed" in str(error)
            error_count += 1
        else:
            # The earlier passes did not see the change, so the result is that of the modified data alone.
            np.testing.assert_allclose(actual, expected, rtol=1e-13, atol=1e-15)
    is_read_once = column in READ_ONLY_IN_LAST_PASS.get(feature, "").split()
    is_harmless_permutation = change == "pairing" and column == LEARNED_SEPARATELY.get(feature)
    assert error_count > 0 or is_read_once or is_harmless_permutation


def test_reordering_and_rebatching_are_not_changes():
    data = make_data()
    rng = np.random.default_rng(0)

    def read_shuffled_batches():
        rows = data.iloc[rng.permutation(ROW_COUNT)]
        split_index = rng.integers(1, ROW_COUNT)
        return iter([rows[:split_index], rows[split_index:]])

    formula = "y ~ scale(x) + g | long_id"
    options = {"cluster": "year"}
    fit = bh.lm(formula, read_shuffled_batches, **options)
    assert_close(fit.se, bh.lm(formula, data, **options).se)
    with assert_raises_with("order"):
        _ = fit.residuals


def test_nondeterministic_queries_are_rejected():
    data = make_sample(5000)
    relation = duckdb.from_df(data).query("data", "SELECT * FROM data USING SAMPLE 1000 ROWS")
    shuffled = pl.from_pandas(data).lazy().with_columns(pl.col("x").shuffle())
    for source in relation, shuffled:
        with assert_raises_with("changed"):
            bh.lm("y ~ x | firm", source)


@pytest.mark.parametrize("change_after", [1, 2])
def test_the_shuffle_of_grouped_fits_on_dask_is_verified(change_after):
    data = make_data()
    source = ChangingSource(data, modify_column(data, "x", "pairing", np.random.default_rng(0)), change_after)
    frame = dd.from_map(lambda _: pd.concat(source()), [0], meta=data[:0])
    with dask.config.set(scheduler="synchronous"), assert_raises_with("changed"):
        bh.lm_by("y ~ x", frame, "firm")


@pytest.mark.parametrize("column", ["y", "x", "z"])
def test_arrays_that_are_modified_in_place(column):
    data = {name: values.to_numpy(copy=True) for name, values in make_data()[["y", "x", "z", "firm"]].items()}
    data["z"][0] = np.nan
    fit = bh.lm("y ~ x + z - z", data)
    smaller = bh.lm("y ~ z - z", data)
    fits = bh.lm_by("y ~ x + z - z", data, "firm")
    other_row = np.flatnonzero(data["firm"] == data["firm"][1])[-1]
    rows = [0, 1] if column == "z" else [1, other_row]
    data[column][rows] = data[column][rows[::-1]]
    for compute in (
        lambda: fit.residuals,
        lambda: fit.with_vcov(cluster="firm"),
        lambda: bh.anova(smaller, fit),
        lambda: dict(fits),
    ):
        with assert_raises_with("changed"):
            compute()
