"""Values keep their identity and their unit, however they are stored."""

import pickle
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import betahat as bh

X, Y = np.random.default_rng(0).normal(size=(2, 60))
GROUP_CODES = np.arange(60) % 3
ID_COLUMNS = {
    "decimal column": pa.array(10**17 + GROUP_CODES).cast(pa.decimal128(38, 0)),
    "decimal objects": [Decimal(10**17 + int(code)) for code in GROUP_CODES],
    "long integers": [10**20 + int(code) for code in GROUP_CODES],
    "floats of 16 digits": 2e15 + GROUP_CODES,
    "nanoseconds": (10**18 + GROUP_CODES).astype("M8[ns]"),
    "latin-1 bytes": np.array([b"a", b"\xe8", b"\xe9"])[GROUP_CODES],
}


@pytest.mark.parametrize("kind", ID_COLUMNS)
def test_adjacent_ids_stay_distinct(kind):
    data = {"y": Y, "x": X, "g": ID_COLUMNS[kind]}
    slope = np.linalg.lstsq(np.column_stack([X, np.eye(3)[GROUP_CODES]]), Y)[0][0]
    absorbed_fit = bh.lm("y ~ x | g", data)
    factor_fit = bh.lm("y ~ x + factor(g)", data)
    assert [absorbed_fit.coef["x"], factor_fit.coef["x"]] == pytest.approx([slope, slope], rel=1e-12)
    assert len(absorbed_fit.fixed_effects["g"]) == len(list(bh.lm_by("y ~ x", data, "g"))) == 3
    for fit in (absorbed_fit, factor_fit):
        np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data), fit.fitted, atol=1e-12)


@pytest.mark.parametrize(
    ("first_id", "step", "arrow_type"),
    [
        (10**20, 1, pa.decimal128(38, 0)),
        (10**17, 1, pa.decimal128(38, 9)),
        (10**17, "0.01", pa.decimal128(38, 9)),
        (-(10**17), 1, pa.decimal256(60, 3)),
        (10**25, 1, pa.decimal256(76, 40)),
        (1, "0.25", pa.decimal128(5, 2)),
        (10**17, "0.01", None),
    ],
)
def test_decimal_ids_stay_distinct(first_id, step, arrow_type):
    values = [first_id + int(group) * Decimal(step) for group in GROUP_CODES]
    ids = values if arrow_type is None else pa.array(values, arrow_type)
    expected = bh.lm("y ~ x | g", {"y": Y, "x": X, "g": GROUP_CODES}, cluster="g")
    table = {"y": Y, "x": X, "g": ids}

    def read_batches():
        return ({name: column[start : start + 7] for name, column in table.items()} for start in range(0, len(Y), 7))

    for data in table, read_batches:
        fit = bh.lm("y ~ x | g", data, cluster="g")
        np.testing.assert_allclose([fit.coef, fit.se], [expected.coef, expected.se])
        assert set(fit.fixed_effects["g"]) == set(pickle.loads(pickle.dumps(fit)).fixed_effects["g"]) == set(values)
        assert list(bh.lm_by("y ~ x", data, "g")) == sorted(set(values))


@pytest.mark.parametrize("formula", ["y ~ t", "y ~ poly(t, 2)", 'y ~ I(t >= "2020-02-01")'])
@pytest.mark.parametrize("units", [("D", "us"), ("us", "D")])
def test_dates_and_timestamps_give_the_same_predictions(formula, units):
    training_times, new_times = ((np.datetime64("2020-01-01") + np.arange(60)).astype(f"M8[{unit}]") for unit in units)
    fit = bh.lm(formula, {"y": Y, "t": training_times})
    for model in (fit, pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(model.predict({"t": new_times}), fit.fitted, atol=1e-12)


def test_a_zero_dimensional_array_is_a_scalar():
    fit = bh.lm("y ~ x", {"y": Y, "x": X})
    assert fit.predict({"x": np.array(2.0)}) == pytest.approx([np.polyval(np.polyfit(X, Y, 1), 2)])
