"""Lazy queries of polars and DuckDB, which run once for each pass. Columns are selected by index, never by name."""

import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from betahat.errors import BetahatError, import_optional
from betahat.sources import in_memory
from betahat.sources.batch import Batch
from betahat.sources.column_types import ColumnType
from betahat.sources.columns import Column
from betahat.sources.stream import SplitIterator, StreamSource, compute_batch_size, make_splits, rebatch

_CONNECTION_LOCK = threading.RLock()
"""A DuckDB connection has one open result, which another query would close. The lock is global because a relation
does not expose its connection."""


@contextmanager
def _translate_query_errors(library: str, error_types: tuple[type[Exception], ...]) -> Iterator[None]:
    try:
        yield
    except error_types as error:
        raise BetahatError(f"The {library} query failed: {error}") from error


def read_arrow_tables(reader: Any, columns: Sequence[str]) -> Iterator[Any]:
    """Read a pyarrow `RecordBatchReader` as tables of the batch size for `columns`, and close it."""
    with reader:
        yield from rebatch(reader, compute_batch_size(columns), import_optional("pyarrow", "files").Table.from_batches)


class _QuerySource(StreamSource):
    _schema_table: in_memory.InMemoryTable
    """The columns of the query, without rows."""

    @abstractmethod
    def _run_query(self, column_indices: list[int], columns: Sequence[str]) -> Iterator[Batch]:
        """`column_indices` are those of `columns`, or [0] if `columns` is empty."""

    def get_column_names(self) -> Sequence[str]:
        return self._schema_table.get_column_names()

    def require_column(self, name: str) -> None:
        self._schema_table.require_column(name)

    def get_max_worker_threads(self) -> int:
        return 1

    def get_schema(self, columns: Sequence[str]) -> dict[str, ColumnType]:
        return {name: ColumnType.from_column(self._schema_table.batch.get_column(name)) for name in columns}

    def iter_splits(self, columns: Sequence[str]) -> SplitIterator:
        column_indices = [self.get_column_names().index(name) for name in columns] or [0]
        return make_splits(self._run_query(column_indices, columns))


class PolarsSource(_QuerySource):
    """A polars `LazyFrame`."""

    library = "polars"

    def __init__(self, frame: Any) -> None:
        self._frame = frame.clone()
        self._polars = import_optional("polars", "files")
        if not hasattr(frame, "collect_batches"):
            raise BetahatError("A LazyFrame needs polars 1.34 or later. Upgrade polars, or collect() the frame.")
        self._error_types = (self._polars.exceptions.PolarsError, OSError)
        with _translate_query_errors("polars", self._error_types):
            self._schema_table = in_memory.from_polars(self._polars.DataFrame(schema=frame.collect_schema()))

    def _run_query(self, column_indices: list[int], columns: Sequence[str]) -> Iterator[Batch]:
        with _translate_query_errors("polars", self._error_types):
            frames = self._frame.select(self._polars.nth(column_indices)).collect_batches()
            for frame in rebatch(frames, compute_batch_size(columns), partial(self._polars.concat, rechunk=False)):
                yield in_memory.from_polars(frame).batch


class DuckDBSource(_QuerySource):
    """A DuckDB relation."""

    def __init__(self, relation: Any) -> None:
        pyarrow = import_optional("pyarrow", "files")
        duckdb = import_optional("duckdb", "files")
        self._relation = relation
        self._error_types = (duckdb.Error, pyarrow.ArrowException, OSError)
        with (
            _CONNECTION_LOCK,
            _translate_query_errors("DuckDB", self._error_types),
            relation.limit(0).to_arrow_reader() as reader,
        ):
            self._schema_table = in_memory.from_pyarrow(reader.schema.empty_table())
        self._enum_levels = {
            name: dict(sql_type.children)["values"]
            for name, sql_type in zip(relation.columns, relation.types, strict=True)
            if sql_type.id == "enum"
        }

    def get_schema(self, columns: Sequence[str]) -> dict[str, ColumnType]:
        schema = super().get_schema(columns)
        return {
            name: column_type._replace(declared_levels=self._enum_levels.get(name))
            for name, column_type in schema.items()
        }

    def _run_query(self, column_indices: list[int], columns: Sequence[str]) -> Iterator[Batch]:
        names = [self.get_column_names()[index] for index in column_indices]
        with _CONNECTION_LOCK, _translate_query_errors("DuckDB", self._error_types):
            projection = self._relation.project(", ".join(f"#{index + 1}" for index in column_indices))
            for table in read_arrow_tables(projection.to_arrow_reader(compute_batch_size(columns)), columns):
                yield self._make_batch(table.rename_columns(names))

    def _make_batch(self, table: Any) -> Batch:
        batch = in_memory.from_pyarrow(table).batch

        def read_column(name: str) -> Column:
            column = batch.get_column(name)
            column.declared_levels = self._enum_levels.get(name)
            return column

        return Batch(read_column, batch.row_count)
