"""In-memory tables: pandas, polars, pyarrow, other Arrow producers and mappings of arrays.

Each holds a shallow copy, so that later changes to the user's frame do not affect a fit.
"""

import json
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from betahat import _core
from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.settings import MAX_COLUMNS
from betahat.sources.base import Source
from betahat.sources.batch import Batch
from betahat.sources.columns import Column, as_column, from_arrow_column, from_polars_series
from betahat.sources.frames import make_frame, take_rows

T = TypeVar("T")


class InMemoryTable(Source):
    """A source with a single batch."""

    batch: Batch

    def __init__(
        self,
        names: Sequence[str],
        batch: Batch,
        get_native: Callable[[], Any] | None = None,
        library: str | None = None,
        index: Any = None,
        index_names: Sequence[str] = (),
    ) -> None:
        """`index_names` are levels of the index, which `batch` reads as columns but a dot in a formula excludes."""
        self._names = names
        self._name_set = frozenset(names)
        self._get_native = get_native
        self.batch = batch
        self.library = library
        self.index = index
        self.index_names = index_names

    def get_column_names(self) -> Sequence[str]:
        return self._names

    def __contains__(self, name: object) -> bool:
        return name in self._name_set or name in self.index_names

    def require_column(self, name: str) -> None:
        if name not in self._name_set:
            super().require_column(name)
        if len(self._name_set) < len(self._names):
            count = Counter(self._names)[name]
            if count > 1:
                raise BetahatError(f"The data has {count} columns called {name!r}. Rename or drop the duplicates.")

    def get_schema_batch(self, columns: Sequence[str]) -> Batch:
        return self.batch

    def fold(
        self, columns: Sequence[str], work: Callable[[Batch], T], merge: Callable[[T, T], T], is_ordered: bool = False
    ) -> T:
        return work(self.batch)

    def to_native(self) -> Any:
        return self._get_native() if self._get_native else super().to_native()

    def with_columns(self, arrays: dict[str, Any]) -> Source:
        aligned_arrays = {name: _align_to_index(name, values, self.index) for name, values in arrays.items()}
        base_batch = self.batch

        def read_column(name: str) -> Column:
            return as_column(aligned_arrays[name]) if name in aligned_arrays else base_batch.get_column(name)

        batch = Batch(read_column, base_batch.row_count, base_batch.format_row_location)
        names = [*(name for name in self._names if name not in arrays), *arrays]
        return InMemoryTable(names, batch, self._get_native, self.library, self.index, self.index_names)

    def take(self, rows: Array) -> "InMemoryTable":
        """Select `rows`, which are ascending uint32 indices."""

        def take_native() -> Any:
            return take_rows(self.to_native(), rows)

        index = None if self.index is None else self.index[rows]
        return InMemoryTable(self._names, self.batch.take(rows), take_native, self.library, index, self.index_names)


def _get_pandas_index(values: Any) -> Any:
    pandas = sys.modules.get("pandas")
    return values.index if pandas and isinstance(values, pandas.Series | pandas.DataFrame) else None


def _align_to_index(name: str, values: Any, index: Any) -> Any:
    """Reorder `values` by `index`, if it is a pandas series. Labeled rows are never paired by position."""
    values_index = _get_pandas_index(values)
    if values_index is None:
        return values
    if index is None or values_index.equals(index):
        return values.copy(deep=False)
    if values_index.is_unique and index.isin(values_index).all():
        return values.reindex(index)
    raise BetahatError(
        f"The index of {name} differs from the index of the data. Align them, or pass .to_numpy() to pair by position."
    )


def from_pandas(frame: Any) -> InMemoryTable:
    labels = frame.columns.values
    if len(labels) and hasattr(frame, "_get_column_array"):
        frame._get_column_array(0)  # pandas locates the columns on first access, and copies inherit the result.
    frame = frame.copy(deep=False)
    is_arrow_backed = isinstance(labels, sys.modules["pandas"].arrays.ArrowExtensionArray)
    names = list(map(str, labels.__arrow_array__().to_pylist() if is_arrow_backed else labels.tolist()))
    column_indices = dict(zip(names, range(len(names)), strict=True))
    # Constructing a Series costs as much as a small fit, so read the underlying array if this pandas version can.
    get_array = getattr(frame, "_get_column_array", lambda column_index: frame.iloc[:, column_index])
    index = frame.index

    def read_column(name: str) -> Column:
        return as_column(get_array(column_indices[name]) if name in column_indices else index.get_level_values(name))

    level_names = index.names if index.nlevels > 1 else [index.name]
    index_names = [name for name in level_names if isinstance(name, str) and level_names.count(name) == 1]
    return InMemoryTable(names, Batch(read_column, len(index)), lambda: frame, "pandas", index, index_names)


def from_polars(frame: Any) -> InMemoryTable:
    frame = frame.clone()
    batch = Batch(lambda name: from_polars_series(frame.get_column(name)), frame.height)
    return InMemoryTable(frame.columns, batch, lambda: frame, "polars")


def _is_pandas_categorical(pandas_metadata: str | bytes | None, name: str) -> bool:
    """The order of a dictionary that is not marked as ordered is meaningful only if it was a pandas Categorical."""
    entries = json.loads(pandas_metadata or "{}").get("columns", ())
    return any(entry.get("name") == name and entry.get("pandas_type") == "categorical" for entry in entries)


def from_pyarrow(table: Any) -> InMemoryTable:
    """`table` is a table or a record batch."""
    if not hasattr(table, "to_batches"):
        table = sys.modules["pyarrow"].Table.from_batches([table])
    schema = table.schema

    def read_column(name: str) -> Column:
        values = table.column(name)
        field = schema.field(name)
        arrow = _core.ArrowColumn(values.__arrow_c_stream__())
        is_categorical = arrow.kind == "category" and _is_pandas_categorical(
            (schema.metadata or {}).get(b"pandas"), name
        )
        # An extension type that is not registered with pyarrow is named only in the field's metadata.
        metadata = field.metadata
        if metadata:
            metadata = arrow.metadata or {
                key.decode("latin-1"): value.decode("latin-1") for key, value in metadata.items()
            }
        return from_arrow_column(arrow, field.type, is_categorical, metadata)

    return InMemoryTable(schema.names, Batch(read_column, table.num_rows), lambda: table, "pyarrow")


def from_arrow(producer: Any) -> InMemoryTable:
    """`producer` implements the Arrow C stream protocol."""
    try:
        table = _core.ArrowTable(producer.__arrow_c_stream__())
    except _core.InvalidInputError as error:
        raise BetahatError(f"The data {error.args[0]}.") from None
    names = table.column_names
    column_indices = {name: index for index, name in enumerate(names)}

    def read_column(name: str) -> Column:
        arrow = table.get_column(column_indices[name])
        is_categorical = arrow.kind == "category" and _is_pandas_categorical(table.metadata.get("pandas"), name)
        return from_arrow_column(arrow, None, is_categorical)

    return InMemoryTable(names, Batch(read_column, len(table)), lambda: producer)


def from_mapping(arrays: Mapping[Any, Any], used_columns: Sequence[str] = ()) -> InMemoryTable:
    """The first of `used_columns` that exists determines the row count, since unused columns may differ in length."""
    columns = {str(name): values for name, values in arrays.items()}
    reference_name = next((name for name in (*used_columns, *columns) if name in columns), None)
    if reference_name is None:
        raise BetahatError("The data has no columns.")
    reference_values = columns[reference_name]
    try:
        row_count = len(reference_values)
    except TypeError:
        raise BetahatError(f"Column {reference_name!r} must be an array or a list, not {reference_values!r}.") from None
    index = _get_pandas_index(reference_values)
    for used_name in used_columns:
        if index is not None:
            break
        index = _get_pandas_index(columns.get(used_name))

    def read_column(name: str) -> Column:
        values = columns[name]
        return as_column(values if type(values) is np.ndarray else _align_to_index(repr(name), values, index))

    return InMemoryTable(list(columns), Batch(read_column, row_count), lambda: make_frame(None, columns), None, index)


def from_structured_array(array: Any, used_columns: Sequence[str] = ()) -> InMemoryTable:
    return from_mapping({name: array[name] for name in array.dtype.names}, used_columns)


def split_matrix_columns(matrix: Any) -> list[Any]:
    """Return views of the columns of a two-dimensional array. A vector is one column."""
    if hasattr(matrix, "toarray"):
        raise BetahatError("X is a sparse matrix. Pass X.toarray(), or use a formula with factors.")
    try:
        array = matrix if isinstance(matrix, np.ma.MaskedArray) else np.asarray(matrix)
    except ValueError as error:
        raise BetahatError(f"X must be a matrix, with rows of equal length ({error})") from None
    if array.ndim not in (1, 2):
        raise BetahatError(f"X must have one or two dimensions, but has the shape {array.shape}.")
    if array.ndim == 2 and array.shape[1] > MAX_COLUMNS:
        raise BetahatError(f"X has {array.shape[1]:,} columns, more than the limit of {MAX_COLUMNS:,}.")
    return [array] if array.ndim == 1 else list(array.T)


def from_matrix(matrix: Any, names: Sequence[str]) -> InMemoryTable:
    columns = split_matrix_columns(matrix)
    if len(columns) != len(names):
        raise BetahatError(f"X has {len(columns)} columns, but the fit has {len(names)}.")
    if not columns:
        return from_mapping({"": np.empty(len(matrix))})  # A placeholder that carries the row count.
    return from_mapping(dict(zip(names, columns, strict=True)))
