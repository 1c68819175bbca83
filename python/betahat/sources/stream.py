"""The base class of sources that this process reads in batches."""

import threading
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial, reduce
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from betahat import _core
from betahat.errors import BetahatError
from betahat.sources.base import ExternalSource
from betahat.sources.batch import Batch
from betahat.sources.column_types import ColumnType, Schema, conform_to_schema, make_empty_batch
from betahat.sources.progress import track_progress

T = TypeVar("T")

BATCH_ROWS = 1 << 20
BATCH_CELLS = 1 << 21
"""Each batch has a fixed cost in Python, and a merge of the sums of all its levels. Larger batches use more memory."""
MAX_READERS = 4
"""Each reader thread holds a batch and a few pages of every column. Further threads are used for computation."""


class LocatedBatch(NamedTuple):
    """A batch, with the index of its first row in its file or stream."""

    batch: Batch
    start_row: int
    file_name: str | None = None


Split = Iterable[LocatedBatch]
"""Consecutive batches that one thread reads."""
SplitIterator = Generator[Split, None, None]


class _PartialResult(NamedTuple):
    """The merged result of some rows. `value` is meaningless if `row_count` is zero."""

    row_count: int = 0
    value: Any = None


def compute_batch_size(columns: Sequence[str]) -> int:
    """The number of rows in a batch of `columns`."""
    return max(min(BATCH_ROWS, BATCH_CELLS // max(len(columns), 1)), 1)


def _format_row_location(start_row: int, file_name: str | None, row: int) -> str:
    return f"row {start_row + row}" + (f" of {file_name}" if file_name else "")


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Limit the threads that the core uses for calls from the current thread."""
    previous_limit = _core.limit_threads(thread_count)
    try:
        yield
    finally:
        _core.limit_threads(previous_limit)


def rebatch(tables: Iterable[Any], batch_size: int, concatenate: Callable[[list[Any]], Any]) -> Iterator[Any]:
    """Yield the same rows in tables of `batch_size` rows, so that no result depends on a query engine's batching."""
    pending_slices = []
    pending_row_count = 0
    for table in tables:
        start = 0
        while start < len(table):
            table_slice = table.slice(start, batch_size - pending_row_count)
            pending_slices.append(table_slice)
            start += len(table_slice)
            pending_row_count += len(table_slice)
            if pending_row_count == batch_size:
                yield concatenate(pending_slices)
                pending_slices = []
                pending_row_count = 0
    if pending_slices:
        yield concatenate(pending_slices)


def make_splits(batches: Iterable[Batch], file_name: str | None = None) -> SplitIterator:
    """Make one split of each batch, numbering the rows consecutively."""
    start_row = 0
    for batch in batches:
        yield [LocatedBatch(batch, start_row, file_name)]
        start_row += batch.row_count


class StreamSource(ExternalSource):
    """A subclass implements `get_column_names`, `get_schema` and `iter_splits`. This class runs the passes."""

    row_count: int | None = None
    """Known from metadata, or after the first pass."""
    error_hint = ""
    """As in `Batch`."""

    @abstractmethod
    def get_schema(self, columns: Sequence[str]) -> dict[str, ColumnType]:
        """The type of each of `columns`."""

    @abstractmethod
    def iter_splits(self, columns: Sequence[str]) -> SplitIterator:
        """One pass. If `columns` is empty, the batches still have their row counts."""

    def get_max_worker_threads(self) -> int:
        """How many splits worker threads can process at once. With zero, the calling thread reads and processes."""
        return 0

    def get_schema_batch(self, columns: Sequence[str]) -> Batch:
        return make_empty_batch(self.get_schema(columns))

    def _read_split(self, split: Split, schema: Schema) -> Iterator[Batch]:
        for batch, start_row, file_name in split:
            if batch.row_count:
                format_row_location = partial(_format_row_location, start_row, file_name)
                yield conform_to_schema(batch, schema, format_row_location, self.error_hint)

    def _record_row_count(self, row_count: int) -> None:
        if self.row_count not in (None, row_count):
            raise BetahatError(
                f"The data has changed between two passes: it had {self.row_count:,} rows and now has {row_count:,}."
                " A query must give the same rows each time; if it cannot, write them to a Parquet file first."
            )
        self.row_count = row_count

    def iter_batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """One pass on the calling thread, for work that is not a fold. No batch is empty."""
        schema = self.get_schema(columns)
        row_count = 0
        with track_progress(self.row_count, "rows") as advance_progress, closing(self.iter_splits(columns)) as splits:
            for split in splits:
                for batch in self._read_split(split, schema):
                    yield batch
                    row_count += batch.row_count
                    advance_progress(batch.row_count)
        self._record_row_count(row_count)

    def fold_batches(self, columns: Sequence[str], work: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        # Results merge within each split and then across splits, so rounding does not depend on the thread count.
        schema = self.get_schema(columns)
        stop_event = threading.Event()
        thread_count = _core.get_thread_count()
        reader_count = min(self.get_max_worker_threads(), thread_count, MAX_READERS)
        threads_per_reader = thread_count // max(reader_count, 1)

        def merge_partial_results(first: _PartialResult, second: _PartialResult) -> _PartialResult:
            if not first.row_count:
                return second
            if not second.row_count:
                return first
            return _PartialResult(first.row_count + second.row_count, merge(first.value, second.value))

        def fold_split(split: Split) -> _PartialResult:
            result = _PartialResult()
            with limit_threads(threads_per_reader):
                for batch in self._read_split(split, schema):
                    if stop_event.is_set():
                        break
                    result = merge_partial_results(result, _PartialResult(batch.row_count, work(batch)))
                    advance_progress(batch.row_count)
            return result

        with track_progress(self.row_count, "rows") as advance_progress, closing(self.iter_splits(columns)) as splits:
            if reader_count:
                results = _map_in_threads(fold_split, splits, reader_count, stop_event)
            else:
                results = (fold_split(split) for split in splits)
            with closing(results):
                total = reduce(merge_partial_results, results, _PartialResult())
        self._record_row_count(total.row_count)
        return total.value if total.row_count else work(make_empty_batch(schema))


def _map_in_threads(
    work: Callable[[Split], T], splits: SplitIterator, thread_count: int, stop_event: threading.Event
) -> Generator[T, None, None]:
    """Yield the results in order. At most `2 * thread_count` splits are read ahead, which bounds the memory."""
    first_splits = list(islice(splits, 2))
    if len(first_splits) < 2:
        yield from map(work, first_splits)
        return
    futures: deque[Future[T]] = deque()
    pool = ThreadPoolExecutor(thread_count, "betahat")
    try:
        # Popping releases the batches of the first splits as soon as they are processed.
        for split in chain((first_splits.pop(0) for _ in range(2)), splits):
            futures.append(pool.submit(work, split))
            if len(futures) > 2 * thread_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        stop_event.set()
        pool.shutdown(cancel_futures=True)
