"""The rows of a stream, partitioned by group into buckets in a temporary file."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import IO, TypeVar

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.grouped.shuffle_blocks import ShuffleBlock, concatenate_blocks
from betahat.sources.base import Source
from betahat.sources.batch import Batch
from betahat.sources.column_types import make_empty_batch
from betahat.sources.stream import StreamSource

T = TypeVar("T")

BUCKET_COUNT = 127
MAX_CELLS = 4_000_000
"""The maximum number of values that are partitioned, or fitted, together."""
_BATCH_ID_STRIDE = 2**32
"""A row's id is the index of its batch times this, plus its index in the batch."""


def get_max_row_count(columns: Sequence[str]) -> int:
    """A row also has a group index and an id."""
    return MAX_CELLS // (len(columns) + 2)


def assign_buckets(groups: Array) -> Array:
    """Rows in no group (-1) get a bucket too, since stateful transforms learn from them."""
    return groups % BUCKET_COUNT


class SpillFile:
    """Blocks of rows by bucket. All the rows of a group are in one bucket."""

    def __init__(self, source: StreamSource, columns: Sequence[str]) -> None:
        self.source = source
        self.columns = columns
        self.schema = source.get_schema(columns)
        self._location_formatters: list[Callable[[int], str]] = []
        """The `format_row_location` of each batch of the source."""
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self._buckets: list[list[int | ShuffleBlock]] = [[] for _ in range(BUCKET_COUNT)]
        """Each entry is the offset of a block in the file, or a block that stays in memory."""

    def register_batch(self, batch: Batch) -> int:
        """Record the location of `batch` for error messages, and return the id of its first row."""
        first_row_id = len(self._location_formatters) * _BATCH_ID_STRIDE
        self._location_formatters.append(batch.format_row_location)
        return first_row_id

    def write_block(self, block: ShuffleBlock, is_last: bool) -> None:
        """The last block stays in memory, so that small data is never written to disk."""
        try:
            if self._file is None and not is_last:
                # Only this process can open the file, and it is deleted when it is closed.
                self._file = tempfile.TemporaryFile(prefix="betahat")  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            for bucket, bucket_block in block.split(assign_buckets(block.groups), BUCKET_COUNT).items():
                if is_last or self._file is None:
                    self._buckets[bucket].append(bucket_block)
                else:
                    self._buckets[bucket].append(self._file.tell())
                    pickle.dump(bucket_block, self._file, protocol=5)
                    self._file.flush()
        except OSError as error:
            raise BetahatError(
                f"lm_by cannot write its temporary file in {tempfile.gettempdir()}: {error.strerror}."
                " Set TMPDIR to a directory that has enough free space for the model's columns."
            ) from None

    def _load_block(self, entry: int | ShuffleBlock) -> ShuffleBlock:
        if isinstance(entry, ShuffleBlock):
            return entry
        assert self._file is not None
        with self._lock:
            self._file.seek(entry)
            block: ShuffleBlock = pickle.load(self._file)
        return block

    def _iter_stored_blocks(self, groups: Array | None) -> Iterator[ShuffleBlock]:
        if groups is None:
            for entries in self._buckets:
                yield from map(self._load_block, entries)
            return
        buckets = assign_buckets(groups)
        for bucket in np.unique(buckets):
            bucket_groups = groups[buckets == bucket]
            for block in map(self._load_block, self._buckets[bucket]):
                is_selected = np.isin(block.groups, bucket_groups)
                yield block if is_selected.all() else block.take(np.flatnonzero(is_selected))

    def iter_blocks(self, groups: Array | None) -> Iterator[ShuffleBlock]:
        """Yield the rows of `groups`, or all rows, with small blocks coalesced. Each group's rows keep their order."""
        min_row_count = get_max_row_count(self.columns) // 4
        pending_blocks: list[ShuffleBlock] = []
        pending_row_count = 0
        for block in self._iter_stored_blocks(groups):
            pending_blocks.append(block)
            pending_row_count += block.row_count
            if pending_row_count > min_row_count:
                yield concatenate_blocks(pending_blocks)
                pending_blocks = []
                pending_row_count = 0
        if pending_row_count:
            yield concatenate_blocks(pending_blocks)

    def _format_row_id(self, row_id: int) -> str:
        batch_index, row = divmod(row_id, _BATCH_ID_STRIDE)
        return self._location_formatters[batch_index](row)

    def make_batch(self, block: ShuffleBlock) -> Batch:
        """Convert `block` to a batch whose error messages give locations in the source."""
        return block.to_batch(self._format_row_id, self.source.error_hint)


class SpilledSource(Source):
    """The rows of some `groups` in a spill file, or by default all its rows."""

    def __init__(self, spill_file: SpillFile, groups: Array | None = None) -> None:
        self._spill_file = spill_file
        self._groups = groups
        self.library = spill_file.source.library

    def get_column_names(self) -> Sequence[str]:
        return self._spill_file.columns

    def check_levels(self, name: str, levels: Sequence[str]) -> None:
        if self._groups is None:
            self._spill_file.source.check_levels(name, levels)

    def get_schema_batch(self, columns: Sequence[str]) -> Batch:
        return make_empty_batch(self._spill_file.schema)

    def fold(
        self, columns: Sequence[str], work: Callable[[Batch], T], merge: Callable[[T, T], T], is_ordered: bool = False
    ) -> T:
        blocks = self._spill_file.iter_blocks(self._groups)
        return reduce(merge, (work(self._spill_file.make_batch(block)) for block in blocks))
