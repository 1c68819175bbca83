"""Verifies by checksums that every pass over an external source reads the same rows."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from betahat import _core
from betahat._core import Checksum
from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.sources.batch import Batch

T = TypeVar("T")
ColumnSet = tuple[str, ...]
"""Sorted column names."""


def _hash_keys(keys: Array) -> Array:
    if keys.dtype.kind == "O":
        return _core.hash_texts(keys.tolist())
    return keys.astype(np.float64 if keys.dtype.kind == "f" else np.int64).view(np.uint64)


def _make_hashed_column(batch: Batch, name: str) -> _core.HashedColumn:
    column = batch.get_column(name)
    if not column.is_encoded:
        return _core.HashedColumn.from_numbers(name, column.data)
    ids = column.get_ids()
    return _core.HashedColumn.from_codes(name, ids.codes, _hash_keys(ids.keys[0]))


def hash_rows(batch: Batch, columns: Sequence[str]) -> Array:
    """Hash each row's values in `columns`. The hash identifies the row in any batch of any pass."""
    return _core.hash_rows([_make_hashed_column(batch, name) for name in columns], batch.row_count)


def run_with_checksums(
    work: Callable[[Batch], T], column_sets: Sequence[ColumnSet], batch: Batch
) -> tuple[list[Checksum], T]:
    """Return a checksum for each of `column_sets`, of which the first contains the others, and the result of `work`."""
    hashed_columns = {name: _make_hashed_column(batch, name) for name in column_sets[0]}
    pending_checksums = [
        _core.BatchChecksum([hashed_columns[name] for name in column_set], batch.row_count)
        for column_set in column_sets
    ]
    batch.checksums = pending_checksums
    result = work(batch)
    return [checksum.finish() for checksum in pending_checksums], result


def merge_checksums(first: list[Checksum], second: list[Checksum]) -> list[Checksum]:
    """Merge pairwise. The rows of `second` follow those of `first`."""
    return list(map(Checksum.merge, first, second))


class PassVerifier:
    """Holds the checksum of each column set that a pass has read.

    A pass must reproduce the checksum of its column set. The first pass over a superset must also reproduce that of
    each known subset, which ties state that was learned from some columns, such as a mean, to the rows that are fitted.
    """

    def __init__(self) -> None:
        self._expected: dict[ColumnSet, Checksum] = {}
        self._verified_subsets: dict[ColumnSet, set[ColumnSet]] = {}

    def select_column_sets(self, columns: Sequence[str]) -> list[ColumnSet]:
        """The sets whose checksums a pass over `columns` must compute. The first is `columns`."""
        column_set = tuple(sorted(columns))
        names = set(columns)
        verified_subsets = self._verified_subsets.get(column_set, ())
        subsets = [known_set for known_set in list(self._expected) if set(known_set) < names]
        return [column_set, *(subset for subset in subsets if subset not in verified_subsets)]

    def verify(self, column_sets: list[ColumnSet], checksums: list[Checksum], is_ordered: bool = False) -> None:
        """With `is_ordered`, the rows must also be in the order of the first pass over each set."""
        has_same_order = True
        # A pass that fails on a subset must not become the reference for its full column set, which is checked last.
        for column_set, actual in reversed(list(zip(column_sets, checksums, strict=True))):
            expected = self._expected.setdefault(column_set, actual)
            if actual.row_count != expected.row_count or actual.unordered != expected.unordered:
                raise BetahatError(
                    f"The data has changed between two passes over the columns {', '.join(column_set[:10])}. A query"
                    " or a function must give the same rows each time. If it samples or draws random numbers, collect"
                    " its result or write it to a Parquet file first."
                )
            if actual.ordered != expected.ordered:
                has_same_order = False
        if is_ordered and not has_same_order:
            raise BetahatError(
                "This result depends on the order of the rows, and that order has changed between two passes."
                " Sort the query by a unique key, or write it to a file first."
            )
        self._verified_subsets.setdefault(column_sets[0], set()).update(column_sets[1:])
