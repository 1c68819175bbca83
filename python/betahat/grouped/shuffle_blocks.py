"""Copies of rows as plain arrays, which can be repartitioned, written to disk and sent to other processes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from betahat import _core
from betahat.arrays import Array
from betahat.sources.batch import Batch
from betahat.sources.column_types import ColumnType
from betahat.sources.columns import Column
from betahat.sources.ids import EncodedIds, encode_union


def remap_codes(codes: Array, new_codes: Array) -> Array:
    """Replace each of `codes` by its entry in `new_codes`. The missing code, -1, is preserved."""
    return np.append(new_codes, np.int32(-1))[codes]


class SerializedColumn(NamedTuple):
    """A column's numbers, its codes into `keys`, or both if the numbers alone would not identify its levels."""

    column_type: ColumnType
    numbers: Array | None
    codes: Array | None
    keys: Array | None

    @staticmethod
    def from_column(column: Column, is_id: bool) -> "SerializedColumn":
        column_type = ColumnType.from_column(column)
        numbers = None if column.is_factor else column.data.take(np.arange(len(column.data), dtype=np.uint32))
        if not is_id and column.kind in ("number", "float32", "uint64"):
            return SerializedColumn(column_type, numbers, None, None)
        ids = column.get_ids()
        return SerializedColumn(column_type, numbers, ids.codes, ids.keys[0])

    def take(self, rows: Array) -> "SerializedColumn":
        """Select `rows`, and keep only the keys that occur in them."""
        numbers = None if self.numbers is None else self.numbers.take(rows)
        if self.codes is None or self.keys is None:
            return self._replace(numbers=numbers)
        encoded = _core.Column.from_numpy(self.codes.take(rows), sentinel=-1).encode()
        return SerializedColumn(self.column_type, numbers, encoded.codes, self.keys[encoded.keys])

    def to_column(self) -> Column:
        ids = None
        if self.codes is not None and self.keys is not None:
            ids = EncodedIds(self.codes, (self.keys,), bool((self.codes < 0).any()))
        if self.numbers is not None:
            data = _core.Column.from_numpy(self.numbers)
        else:
            data = _core.Column.from_numpy(np.asarray(self.codes), sentinel=-1)
        kind, declared_levels, key_type = self.column_type
        return Column(data, kind, declared_levels=declared_levels, ids=ids, key_type=key_type)


def _concatenate_columns(parts: Sequence[SerializedColumn]) -> SerializedColumn:
    first = parts[0]
    numbers = None if first.numbers is None else np.concatenate([np.asarray(part.numbers) for part in parts])
    if first.codes is None:
        return first._replace(numbers=numbers)
    part_keys = [np.asarray(part.keys) for part in parts]
    union = encode_union(*((keys,) for keys in part_keys))
    code_maps = np.split(union.codes, np.cumsum([len(keys) for keys in part_keys[:-1]], dtype=int))
    codes = [remap_codes(np.asarray(part.codes), code_map) for part, code_map in zip(parts, code_maps, strict=True)]
    return SerializedColumn(first.column_type, numbers, np.concatenate(codes), union.keys[0])


class ShuffleBlock(NamedTuple):
    columns: dict[str, SerializedColumn]
    groups: Array
    """The index of each row's group, or -1."""
    row_ids: Array
    """For each row, a number that the creator of the block can convert to the row's location in the source."""

    @property
    def row_count(self) -> int:
        return len(self.groups)

    def take(self, rows: Array) -> "ShuffleBlock":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return ShuffleBlock(columns, self.groups.take(rows), self.row_ids.take(rows))

    def split(self, buckets: Array, bucket_count: int) -> dict[int, "ShuffleBlock"]:
        """Return a block for each nonempty bucket, in row order. `buckets` has each row's bucket, or -1 for none."""
        partition = _core.Partition(buckets.astype(np.int32), bucket_count)
        blocks = {}
        for bucket in range(bucket_count):
            rows = partition.get_rows(bucket)
            if len(rows):
                blocks[bucket] = self.take(rows)
        return blocks

    def to_batch(self, format_row_id: Callable[[int], str] = "row {}".format, error_hint: str = "") -> Batch:
        return Batch(
            lambda name: self.columns[name].to_column(),
            self.row_count,
            lambda row: format_row_id(int(self.row_ids[row])),
            error_hint,
        )


def concatenate_blocks(blocks: Sequence[ShuffleBlock]) -> ShuffleBlock:
    if len(blocks) == 1:
        return blocks[0]
    columns = {name: _concatenate_columns([block.columns[name] for block in blocks]) for name in blocks[0].columns}
    groups = np.concatenate([block.groups for block in blocks])
    return ShuffleBlock(columns, groups, np.concatenate([block.row_ids for block in blocks]))
