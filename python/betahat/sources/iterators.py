"""Frames that user code yields: from an iterator, once, or from a function that makes an iterator for each pass."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from betahat.errors import BetahatError
from betahat.sources import in_memory
from betahat.sources.base import Source
from betahat.sources.batch import Batch
from betahat.sources.column_types import ColumnType, infer_column_types
from betahat.sources.stream import SplitIterator, StreamSource, make_splits

MAX_LOOKAHEAD_ROWS = 1_000_000
"""The maximum number of rows that are buffered while searching for a value that determines a column's type."""


def _open_table(open_frame: Callable[[Any], Source], frame: Any) -> Source:
    table = open_frame(frame)
    if table.batch is None:
        raise BetahatError(f"A stream must yield frames or record batches, not {type(frame).__name__}.")
    return table


def _get_validated_batch(table: Source, columns: Sequence[str], frame_index: int) -> Batch:
    """An empty frame need not have `columns`."""
    assert table.batch is not None
    if table.batch.row_count:
        for name in columns:
            if name not in table:
                raise BetahatError(f"Frame {frame_index} of the stream (counting from 0) has no column {name!r}.")
            table.require_column(name)
    return table.batch


class IteratorSource(StreamSource):
    """Each frame is processed on the calling thread before the next is requested: the producer may reuse buffers."""

    def __init__(
        self,
        make_iterator: Callable[[], Iterable[Any]],
        open_frame: Callable[[Any], Source],
        is_single_pass: bool = False,
        arrow_schema: Any = None,
    ) -> None:
        """`open_frame` converts each frame. `arrow_schema` gives the names and most types without reading a frame."""
        self._make_iterator = make_iterator
        self._open_frame = open_frame
        self.is_single_pass = is_single_pass
        self._has_started = False
        self._buffered_tables: deque[Source] = deque()
        """Frames that were read to infer types. The next pass begins with them."""
        self._remaining_tables: Iterator[Source] | None = None
        self._column_types: dict[str, ColumnType] = {}
        self._schema_table: Source | None = None
        first_table: Source | None
        if arrow_schema is not None:
            first_table = in_memory.from_pyarrow(arrow_schema.empty_table())
            self._schema_table = first_table
        else:
            first_table = next((table for table in self._peek_tables() if table.get_column_names()), None)
        if first_table is None:
            raise BetahatError("The stream has no frames. An iterator is empty once it has been read.")
        self._names = first_table.get_column_names()
        self.library = first_table.library

    def _get_remaining_tables(self) -> Iterator[Source]:
        """The unread frames of the current iterator, or of a new one if the last pass has consumed it."""
        if self._remaining_tables is None:
            if self._has_started:
                self.require_multiple_passes("This result")
            frames = self._make_iterator()
            if not isinstance(frames, Iterable) or hasattr(frames, "columns"):
                raise BetahatError(f"The function must return an iterator of frames, not {type(frames).__name__}.")
            self._remaining_tables = map(partial(_open_table, self._open_frame), frames)
            self._has_started = True
        return self._remaining_tables

    def _peek_tables(self) -> Iterator[Source]:
        """Iterate from the first frame, buffering the frames for the next pass."""
        yield from list(self._buffered_tables)
        for table in self._get_remaining_tables():
            self._buffered_tables.append(table)
            yield table

    def get_column_names(self) -> Sequence[str]:
        return self._names

    def get_schema(self, columns: Sequence[str]) -> dict[str, ColumnType]:
        for name in columns:
            if name not in self._column_types:
                self._column_types[name] = self._infer_column_type(name)
        return {name: self._column_types[name] for name in columns}

    def _infer_column_type(self, name: str) -> ColumnType:
        column_type = ColumnType()
        if self._schema_table is not None:
            column_type = ColumnType.from_column(self._schema_table.get_schema_batch([name]).get_column(name))
            if column_type.kind != "category":
                return column_type
        row_count = 0
        for frame_index, table in enumerate(self._peek_tables()):
            batch = _get_validated_batch(table, [name], frame_index)
            if batch.row_count:
                if inferred_types := infer_column_types(batch, [name]):
                    return inferred_types[name]
                column_type = ColumnType.from_column(batch.get_column(name))
                row_count += batch.row_count
            if row_count > MAX_LOOKAHEAD_ROWS:
                break
        return column_type

    def iter_splits(self, columns: Sequence[str]) -> SplitIterator:
        remaining_tables = self._get_remaining_tables()
        buffered_tables = self._buffered_tables
        self._remaining_tables = None
        self._buffered_tables = deque()
        tables = chain((buffered_tables.popleft() for _ in range(len(buffered_tables))), remaining_tables)
        return make_splits(_get_validated_batch(table, columns, index) for index, table in enumerate(tables))


_recent_sources: deque[tuple[object, IteratorSource]] = deque(maxlen=4)
_recent_sources_lock = threading.Lock()


def open_iterator(iterator: Any, open_frame: Callable[[Any], Source], arrow_schema: Any = None) -> IteratorSource:
    """Return a single-pass source, which is the same source for the same `iterator`.

    A call with invalid arguments has already consumed a frame to find the columns, and one that fails later has
    consumed more. A retry must not fit only the remaining frames. Few iterators support weak references, so the most
    recent ones are held by strong references.
    """
    with _recent_sources_lock:
        source = next((source for known_iterator, source in _recent_sources if known_iterator is iterator), None)
    if source is None:
        source = IteratorSource(lambda: iterator, open_frame, is_single_pass=True, arrow_schema=arrow_schema)
        with _recent_sources_lock:
            _recent_sources.append((iterator, source))
    return source
