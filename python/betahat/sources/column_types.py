"""Assigns one type to each column of a source, whose batches may differ.

A column may have integers in one batch and floats in another, and any type in a batch where all its values are missing.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from betahat import _core
from betahat.errors import UnreadableColumnError, make_unreadable_column_error
from betahat.sources.batch import Batch
from betahat.sources.columns import Column
from betahat.sources.ids import EncodedIds, make_object_array
from betahat.sources.key_types import PLAIN, KeyType

_TYPE_CATEGORIES = {
    "text": "text",
    "category": "text",
    "boolean": "booleans",
    "date": "dates",
    "timestamp": "timestamps",
}
_PREFIX_ROWS = 64


class ColumnType(NamedTuple):
    """The attributes `kind`, `declared_levels` and `key_type` of a `Column`."""

    kind: str = "number"
    declared_levels: Sequence[str] | None = None
    key_type: KeyType = PLAIN

    @staticmethod
    def from_column(column: Column) -> "ColumnType":
        return ColumnType(column.kind, column.declared_levels, column.key_type)

    @property
    def type_category(self) -> str:
        """Types of one category are compatible across batches."""
        return _TYPE_CATEGORIES.get(self.kind, "numbers")

    def make_all_missing_column(self, row_count: int) -> Column:
        codes = np.full(row_count, -1, dtype=np.int32)
        data = _core.Column.from_numpy(codes, sentinel=-1)
        ids = EncodedIds(codes, (make_object_array([]),), row_count > 0)
        return Column(data, self.kind, declared_levels=self.declared_levels, ids=ids, key_type=self.key_type)


Schema = Mapping[str, ColumnType]


def is_all_missing(column: Column) -> bool:
    if column.is_factor:
        return not column.get_ids().key_count
    row_count = len(column.data)
    # A short prefix nearly always contains a value, which avoids reading the entire column.
    for prefix_length in (min(row_count, _PREFIX_ROWS), row_count):
        values = column.data.take(np.arange(prefix_length, dtype=np.uint32))
        if not np.isnan(values).all():
            return False
    return True


def infer_column_types(batch: Batch, columns: Iterable[str]) -> dict[str, ColumnType]:
    """The types of those `columns` that have at least one value in `batch`."""
    column_types = {}
    for name in columns:
        column = batch.get_column(name)
        if not is_all_missing(column):
            column_types[name] = ColumnType.from_column(column)
    return column_types


def make_empty_batch(schema: Schema) -> Batch:
    return Batch(lambda name: schema[name].make_all_missing_column(0), 0)


def make_type_mismatch_error(
    name: str, actual: ColumnType, actual_location: str, expected: ColumnType, expected_location: str
) -> UnreadableColumnError:
    return make_unreadable_column_error(
        name,
        f"holds {actual.type_category} in {actual_location}, but {expected.type_category} in {expected_location}."
        " Give it one type throughout",
    )


def conform_to_schema(
    batch: Batch, schema: Schema, format_row_location: Callable[[int], str], error_hint: str = ""
) -> Batch:
    """Wrap `batch` so that each column is checked against `schema` when it is read."""

    def read_column(name: str) -> Column:
        column = batch.get_column(name)
        expected = schema[name]
        has_other_type = (column.kind, column.declared_levels) != (expected.kind, expected.declared_levels)
        if has_other_type and is_all_missing(column):
            return expected.make_all_missing_column(batch.row_count)
        actual = ColumnType.from_column(column)
        if actual.type_category != expected.type_category:
            location = f"the batch from {format_row_location(0)}"
            raise make_type_mismatch_error(name, actual, location, expected, "the data's schema or first rows")
        if column.key_type.time_zone != expected.key_type.time_zone:
            column.key_type = expected.key_type
        return column

    return Batch(read_column, batch.row_count, format_row_location, error_hint)
