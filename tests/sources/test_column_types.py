"""The fit depends on the values of a column, not on its library, dtype or memory layout."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import betahat as bh
from assertions import (
    assert_close_normwise,
    assert_matches_solution,
    assert_raises_with,
    expand_to_all_rows,
    run_python,
)
from datasets import make_sample, random_generators
from oracles import add_intercept, build_interaction, build_treatment_contrasts, solve_least_squares

INTEGERS = np.random.default_rng(1).integers(0, 100, 120)
NUMERIC_DTYPES = [f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]] + ["float32", "float64"]


def make_table(y, x):
    """Return a table of `y` and `x` in the library that the column `x` belongs to."""
    y = np.asarray(y)
    if isinstance(x, pa.Array | pa.ChunkedArray):
        return pa.table({"y": y, "x": x})
    table_type = {pd.Series: pd.DataFrame, pl.Series: pl.DataFrame}.get(type(x), dict)
    return table_type({"y": y, "x": x})


def make_chunked_array(array):
    """Split `array` into chunks of unequal length, one empty, that start at odd offsets in their buffers."""
    padded = pa.concat_arrays([array[:3], array])
    return pa.chunked_array([padded[3:8], padded[8:8], padded[8:21], padded[21:]])


DECIMALS = [Decimal(int(value)).quantize(Decimal("0.01")) for value in INTEGERS]
NUMERIC_COLUMNS = (
    {dtype: INTEGERS.astype(dtype) for dtype in [*NUMERIC_DTYPES, "float16", "longdouble", ">f8", ">f4", ">i4"]}
    | {f"nullable {dtype}": pd.Series(INTEGERS.astype(dtype)).convert_dtypes() for dtype in NUMERIC_DTYPES}
    | {f"Arrow {dtype}": make_chunked_array(pa.array(INTEGERS.astype(dtype))) for dtype in [*NUMERIC_DTYPES, "float16"]}
    | {
        "Arrow-backed": pd.Series(INTEGERS, dtype="int16[pyarrow]"),
        "Arrow decimal": pa.array(DECIMALS, pa.decimal128(9, 2)),
        "Arrow decimal256": pa.array(DECIMALS, pa.decimal256(40, 2)),
        "polars decimal": pl.Series(DECIMALS),
        "polars slice": pl.Series(np.r_[7, INTEGERS])[1:],
        "Python decimals": pd.Series(DECIMALS),
        "object integers": pd.Series(INTEGERS, dtype=object),
        "object mixture": np.array([float(value) if value % 2 else int(value) for value in INTEGERS], object),
        "list": INTEGERS.tolist(),
        "strided": np.repeat(INTEGERS, 3)[::3],
        "reversed": INTEGERS[::-1].astype(float)[::-1],
        "read-only": np.frombuffer(INTEGERS.astype(float).tobytes()),
        "field of a record": np.rec.fromarrays([INTEGERS.astype("i1"), INTEGERS.astype("f8")])["f1"],
    }
)


@pytest.mark.parametrize("kind", NUMERIC_COLUMNS)
def test_numeric_columns_of_any_storage_type(data, kind):
    fit = bh.lm("y ~ x + I(x^2)", make_table(data.y, NUMERIC_COLUMNS[kind]))
    assert_matches_solution(fit, solve_least_squares(add_intercept(INTEGERS, INTEGERS**2), data.y))


@pytest.mark.parametrize(("dtype", "unit"), [("int32", 2 * 10**7), ("int64", 9 * 10**16), ("uint64", 18 * 10**16)])
def test_integer_products_do_not_overflow(data, dtype, unit):
    a = INTEGERS.astype(dtype) * np.array(unit, dtype)
    fit = bh.lm("y ~ I(a^2) + I(a - b) + a:b", {"y": data.y.to_numpy(), "a": a, "b": a[::-1]})
    a, b = a.astype(float), a[::-1].astype(float)
    assert_matches_solution(fit, solve_least_squares(add_intercept(a**2, a - b, a * b), data.y))


class ArrowStream:
    """A producer that implements only the Arrow C stream interface."""

    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


def convert_text_column(table, convert):
    return table.set_column(table.column_names.index("g"), "g", convert(table["g"]))


TABLE_CONVERTERS = {
    "pandas": lambda table: table.to_pandas(),
    "pandas objects": lambda table: table.to_pandas().astype({"g": object}),
    "pandas nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas Arrow-backed": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categorical": lambda table: table.to_pandas().astype({"g": "category"}),
    "polars": pl.from_arrow,
    "polars categorical": lambda table: pl.from_arrow(table).cast({"g": pl.Categorical}),
    "pyarrow": lambda table: table,
    "pyarrow chunks": lambda table: pa.table(
        {name: make_chunked_array(table[name].chunk(0)) for name in table.column_names}
    ),
    "pyarrow batch": lambda table: table.to_batches()[0],
    "pyarrow large text": lambda table: convert_text_column(table, lambda g: g.cast(pa.large_string())),
    "pyarrow text views": lambda table: convert_text_column(table, lambda g: pa.array(g.to_pylist(), pa.string_view())),
    "Arrow stream": ArrowStream,
    "dict of arrays": lambda table: {name: table[name].to_numpy() for name in table.column_names},
    "dict of lists": lambda table: table.to_pydict(),
}


@given(random_generators, st.integers(80, 600), st.sampled_from([0, 0.03]))
def test_every_table_type_gives_the_same_fit(rng, row_count, missing_fraction):
    # A level longer than twelve bytes is stored out of line in a text view.
    data = make_sample(row_count, rng.integers(1000))
    data = data.replace({"g": {"a": "Z", "b": "a level with a long name", "c": "é"}})
    data["flag"] = data.z > 0
    missing_masks = {name: rng.random(row_count) < missing_fraction for name in ["y", "x", "g", "w", "firm", "flag"]}
    table = pa.table({name: pa.array(data[name].tolist(), mask=mask) for name, mask in missing_masks.items()})
    is_used = ~np.any(list(missing_masks.values()), axis=0)
    complete = data[is_used]
    X = add_intercept(
        complete.x,
        build_treatment_contrasts(complete.g),
        complete.firm,
        complete.flag,
        build_interaction(complete.x, build_treatment_contrasts(complete.g)),
    )
    expected = solve_least_squares(X, complete.y, complete.w)
    for kind, convert in TABLE_CONVERTERS.items():
        fit = bh.lm("y ~ x * g + firm + flag", convert(table), weights="w")
        assert list(fit.names)[2:6] == ["ga level with a long name", "gé", "firm", "flagTRUE"], kind
        assert_matches_solution(fit, expected)
        assert_close_normwise(fit.residuals, expand_to_all_rows(expected.residuals, is_used))


def test_pandas_without_pyarrow():
    script = """
        import sys

        class WithoutPyarrow:
            def find_spec(name, path=None, target=None):
                if name == "pyarrow":
                    raise ModuleNotFoundError(name=name)

        sys.meta_path.insert(0, WithoutPyarrow)
        import pandas as pd
        import betahat as bh

        g = ["a", "b", "a", "b", "a", "b", None]
        y = pd.array([1, 4, 2, 5, 3, 6, 7], "Int64")
        flag = pd.array([False, True] * 3 + [None], "boolean")
        for x in pd.Series(g), pd.Series(g, dtype=object), pd.array(g, "string"), pd.Categorical(g), flag:
            frame = pd.DataFrame({"y": y, "x": x})
            fit = bh.lm("y ~ x", frame)
            print(fit.nobs, fit.tidy().estimate.round(9).tolist(), round(fit.predict(frame)[1], 9))
    """
    assert run_python(script).splitlines() == ["6 [2.0, 3.0] 5.0"] * 5


@pytest.mark.parametrize("make_column", [np.array, pd.Series, pl.Series, pa.array])
def test_numeric_text_is_rejected_unless_wrapped_in_factor(make_column):
    data = make_sample(400)
    text = [f"{row % 200 / 100 + 1:.2f}" for row in range(399)] + ["n/a"]
    table = make_table(data.y, make_column(text))
    with assert_raises_with("n/a", "factor"):
        bh.lm("y ~ x", table)
    assert bh.lm("y ~ factor(x)", table).rank == 201


@pytest.mark.parametrize(
    "make_column",
    [
        np.array,
        pl.Series,
        pa.array,
        lambda values: pd.Series(values, dtype="boolean"),
        lambda values: np.array(values, object),
    ],
)
def test_boolean_columns(data, make_column):
    flag = data.x > 0
    table = make_table(data.y, make_column(flag.tolist()))
    fit = bh.lm("y ~ x", table)
    assert list(fit.names) == ["(Intercept)", "xTRUE"]
    assert_matches_solution(fit, solve_least_squares(add_intercept(flag), data.y))
    assert list(bh.lm("y ~ 0 + x", table).names) == ["xFALSE", "xTRUE"]
    assert_matches_solution(bh.lm("x ~ y", table), solve_least_squares(add_intercept(data.y), flag))


DAYS = (INTEGERS * 30 - 500).astype("datetime64[D]")
TIMESTAMPS = (INTEGERS * 100_003 - 10**6).astype("datetime64[s]")
TEMPORAL_COLUMNS = (
    {f"date {make_column.__name__}": (make_column(DAYS), DAYS) for make_column in [np.array, pl.Series, pa.array]}
    | {f"numpy {unit}": (TIMESTAMPS.astype(f"datetime64[{unit}]"), TIMESTAMPS) for unit in ["s", "ms", "us", "ns"]}
    | {f"Arrow {unit}": (pa.array(TIMESTAMPS).cast(pa.timestamp(unit)), TIMESTAMPS) for unit in ["s", "ms", "us", "ns"]}
    | {
        "Python dates": (pd.Series(DAYS.tolist()), DAYS),
        "Arrow date64": (pa.array(DAYS).cast(pa.date64()), DAYS),
        "pandas": (pd.Series(TIMESTAMPS), TIMESTAMPS),
        "pandas with a zone": (pd.Series(TIMESTAMPS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), TIMESTAMPS),
        "polars": (pl.Series(TIMESTAMPS.astype("datetime64[us]")), TIMESTAMPS),
    }
)


@pytest.mark.parametrize("kind", TEMPORAL_COLUMNS)
def test_dates_are_days_and_timestamps_are_seconds(data, kind):
    column, expected_times = TEMPORAL_COLUMNS[kind]
    expected = solve_least_squares(add_intercept(expected_times.astype(int)), data.y)
    assert_matches_solution(bh.lm("y ~ x", make_table(data.y, column)), expected)


def test_nat_is_missing(data):
    fit = bh.lm("y ~ t", data.assign(t=pd.Series(TIMESTAMPS).mask(data.index == 0)))
    assert_matches_solution(fit, solve_least_squares(add_intercept(TIMESTAMPS[1:].astype(int)), data.y[1:]))


LEVELS = ["b", "é", "B", "a b", "_", "😀", "ﬁ", "10", "9"]


@pytest.mark.parametrize(
    ("make_column", "order"),
    [(make_column, sorted(LEVELS)) for make_column in [np.array, pd.Series, pl.Series, pa.array]]
    + [
        (lambda values: pl.Series(values, dtype=pl.Categorical), sorted(LEVELS)),
        (lambda values: pl.Series(values, dtype=pl.Enum(["unused", *LEVELS[::-1]])), LEVELS[::-1]),
        (lambda values: pd.Series(pd.Categorical(values, ["unused", *LEVELS[::-1]])), LEVELS[::-1]),
        (lambda values: pd.Series(pd.Categorical(values, LEVELS[::-1], ordered=True)), LEVELS[::-1]),
    ],
)
def test_level_order(data, make_column, order):
    values = [LEVELS[row % 9] for row in range(120)]
    fit = bh.lm("y ~ x", make_table(data.y, make_column(values)))
    assert list(fit.names) == ["(Intercept)"] + [f"x{level}" for level in order[1:]]
    expected = solve_least_squares(
        add_intercept(build_treatment_contrasts([order.index(level) for level in values])), data.y
    )
    assert_matches_solution(fit, expected)


def test_chunks_with_different_dictionaries(data):
    halves = [pa.array(half.tolist()).dictionary_encode() for half in (data.g[:50].sort_values(), data.g[50:][::-1])]
    decoded = [value for half in halves for value in half.to_pylist()]
    fit = bh.lm("y ~ x", make_table(data.y, pa.chunked_array(halves)))
    assert_matches_solution(fit, solve_least_squares(add_intercept(build_treatment_contrasts(decoded)), data.y))
