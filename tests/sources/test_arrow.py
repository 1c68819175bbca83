"""Arrow data gives the same fit as the equivalent pandas frame."""

import narwhals
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import betahat as bh
from assertions import assert_raises_with, assert_same_fit


class ArrowStream:
    """A producer that implements only the Arrow C stream interface."""

    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize("wrap", [ArrowStream, narwhals.from_native])
def test_the_declared_level_order_is_preserved(data, wrap):
    data["g"] = pd.Categorical(data.g, ["c", "unused", "a", "b"], ordered=True)
    ordered_table = pa.Table.from_pandas(data).replace_schema_metadata(None)
    unordered_table = pa.Table.from_pandas(data.assign(g=data.g.cat.as_unordered()))
    enum_frame = pl.from_pandas(data.astype({"g": str})).cast({"g": pl.Enum(["c", "unused", "a", "b"])})
    for table in data, ordered_table, unordered_table, enum_frame:
        assert_same_fit(bh.lm("y ~ g", wrap(table)), bh.lm("y ~ g", data))
    for column in ArrowStream(ordered_table["g"]), narwhals.from_native(ordered_table)["g"]:
        assert_same_fit(bh.lm("y ~ g", {"y": data.y, "g": column}), bh.lm("y ~ g", data))


def test_periods_are_a_factor_through_arrow_too(data, tmp_path):
    data["month"] = pd.period_range("2020-11", periods=15, freq="M")[data.firm]
    data.loc[3, "month"] = None
    path = tmp_path / "data.parquet"
    data.to_parquet(path)
    for source in pa.Table.from_pandas(data), ArrowStream(pa.Table.from_pandas(data)), path:
        assert_same_fit(bh.lm("y ~ month", source), bh.lm("y ~ month", data))
        assert list(bh.lm_by("y ~ x", source, "month")) == sorted(set(data.month.dropna()))


def test_an_unknown_extension_type_is_rejected(data):
    field = pa.field("code", pa.int64(), metadata={"ARROW:extension:name": "example.bitmask"})
    table = pa.table([data.y, data.firm], schema=pa.schema([("y", pa.float64()), field]))
    for source in table, ArrowStream(table):
        with assert_raises_with("code", "example.bitmask"):
            bh.lm("y ~ code", source)


def test_a_stream_error_is_reported(data):
    batch = pa.RecordBatch.from_pandas(data)

    def generate_batches():
        yield batch
        raise OSError("simulated read failure")

    with assert_raises_with("simulated read failure"):
        bh.lm("y ~ x", ArrowStream(pa.RecordBatchReader.from_batches(batch.schema, generate_batches())))


def test_null_rows_of_a_struct_are_missing(data):
    is_null = (data.firm == 3).to_numpy()
    columns = [pa.array(data.y), pa.array(data.x), pa.array(data.g.tolist()), pa.array(data.z > 0)]
    struct = pa.StructArray.from_arrays(columns, ["y", "x", "g", "b"], mask=pa.array(is_null))
    fit = bh.lm("y ~ x + g + b", ArrowStream(pa.chunked_array([struct[:37], struct[37:]])))
    assert_same_fit(fit, bh.lm("y ~ x + g + b", data.assign(b=data.z > 0)[~is_null]))
