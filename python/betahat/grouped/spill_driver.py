"""Fits every group of a stream: one pass copies its rows to a spill file, from which each partition is then read."""

import numpy as np

from betahat.arrays import Array
from betahat.execution.dataset import Dataset
from betahat.execution.learning import create_dataset
from betahat.execution.variables import count_codes
from betahat.fitting import FitArguments
from betahat.grouped.in_memory import concatenate_in_pooled_order
from betahat.grouped.partitioning import (
    Grouper,
    StreamedFits,
    assign_partitions,
    build_validated_pooled_model,
    fit_large_groups,
    fit_partition,
)
from betahat.grouped.pooled import make_no_rows_error
from betahat.grouped.shuffle_blocks import ShuffleBlock, concatenate_blocks, remap_codes
from betahat.grouped.spill import SpilledSource, SpillFile, assign_buckets, get_max_row_count
from betahat.sources.base import Source
from betahat.sources.batch import Batch
from betahat.sources.ids import Keys, encode_union, match_keys
from betahat.sources.in_memory import InMemoryTable
from betahat.sources.progress import track_progress
from betahat.sources.stream import StreamSource


class _SpillWriter:
    """Buffers batches, gives their groups indices that are the same in all batches, and writes them."""

    def __init__(self, spill_file: SpillFile, grouper: Grouper) -> None:
        self._spill_file = spill_file
        self._grouper = grouper
        self._pending_blocks: list[tuple[ShuffleBlock, Keys]] = []
        self._pending_row_count = 0
        self.keys: Keys = tuple(np.empty(0) for _ in grouper.by)
        """The key of each group that has been written."""
        self.group_sizes: Array = np.zeros(0, dtype=np.int64)

    def add_batch(self, batch: Batch) -> None:
        if self._pending_row_count > get_max_row_count(self._grouper.columns):
            self._flush_blocks(is_last=False)
        self._pending_blocks.append(self._grouper.make_block(batch, self._spill_file.register_batch(batch)))
        self._pending_row_count += batch.row_count

    def finish(self) -> None:
        if self._pending_blocks:
            self._flush_blocks(is_last=True)

    def _merge_pending_blocks(self) -> ShuffleBlock:
        """Return the pending rows with their global group indices, and append the new groups to `keys`."""
        known_count = len(self.keys[0])
        union = encode_union(self.keys, *(keys for _, keys in self._pending_blocks))
        # Known groups keep their indices, and new ones follow.
        is_new = np.ones(union.key_count, dtype=bool)
        is_new[union.codes[:known_count]] = False
        code_by_group = np.concatenate([union.codes[:known_count], np.flatnonzero(is_new)])
        group_by_code = np.empty(union.key_count, dtype=np.int32)
        group_by_code[code_by_group] = np.arange(union.key_count)
        self.keys = tuple(column[code_by_group] for column in union.keys)
        blocks = []
        start = known_count
        for block, keys in self._pending_blocks:
            end = start + len(keys[0])
            blocks.append(block._replace(groups=remap_codes(block.groups, group_by_code[union.codes[start:end]])))
            start = end
        return concatenate_blocks(blocks)

    def _flush_blocks(self, is_last: bool) -> None:
        block = self._merge_pending_blocks()
        # Release the pending blocks before `write_block` makes another copy of their rows.
        self._pending_blocks.clear()
        self._pending_row_count = 0
        group_count = len(self.keys[0])
        previous_sizes = np.pad(self.group_sizes, (0, group_count - len(self.group_sizes)))
        self.group_sizes = previous_sizes + count_codes(block.groups, group_count)
        self._spill_file.write_block(block, is_last)


def _spill_source(spill_file: SpillFile, grouper: Grouper) -> tuple[Keys, Array]:
    """Run the only pass over the source. Return the key and the row count of each group."""
    writer = _SpillWriter(spill_file, grouper)
    for batch in spill_file.source.iter_batches(grouper.columns):
        writer.add_batch(batch)
    writer.finish()
    return writer.keys, writer.group_sizes


def fit_spilled_groups(
    arguments: FitArguments, source: StreamSource, dataset: Dataset, grouper: Grouper
) -> StreamedFits:
    columns = arguments.columns
    max_row_count = get_max_row_count(columns)
    spill_file = SpillFile(source, columns)
    keys, group_sizes = _spill_source(spill_file, grouper)
    if not len(group_sizes):
        raise make_no_rows_error()

    def read_groups(groups: Array) -> Source:
        block = concatenate_blocks(list(spill_file.iter_blocks(groups)))
        return InMemoryTable(columns, spill_file.make_batch(block), library=source.library)

    def select_group(key: Keys) -> Source:
        groups = match_keys(keys, key)
        return read_groups(groups) if group_sizes[groups[0]] <= max_row_count else SpilledSource(spill_file, groups)

    spilled_dataset = create_dataset(SpilledSource(spill_file), columns, dataset.transform_state)
    pooled = build_validated_pooled_model(arguments, grouper.by, spilled_dataset)
    # In this order, each partition reads few buckets.
    order = np.argsort(assign_buckets(np.arange(len(group_sizes))), kind="stable")
    partitions = assign_partitions(group_sizes, order, max_row_count)
    parts = []
    with track_progress(sum(map(len, partitions)), "groups") as advance_progress:
        for partition in partitions:
            parts.append(fit_partition(arguments, grouper.by, pooled, read_groups(partition)))
            advance_progress(len(partition))
    parts += fit_large_groups(arguments, pooled, keys, group_sizes, select_group)
    return StreamedFits(pooled, concatenate_in_pooled_order(parts, pooled), select_group)
