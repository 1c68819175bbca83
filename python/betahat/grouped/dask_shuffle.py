"""Fits every group of a Dask frame: a shuffle gathers the rows of each partition of groups on one worker.

"Source partition" means a partition of the frame, and "shuffle partition" a set of groups that are fitted together.
"""

import pickle
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import itemgetter
from typing import TypeVar

import numpy as np

from betahat import _core
from betahat.arrays import Array
from betahat.errors import import_optional
from betahat.execution.aggregates import GroupSumAccumulator
from betahat.execution.dataset import Dataset
from betahat.execution.variables import count_codes
from betahat.expression.compiler import Compiler
from betahat.fitting import FitArguments
from betahat.formula.syntax import Node, collect_column_names
from betahat.grouped.in_memory import concatenate_in_pooled_order
from betahat.grouped.partitioning import (
    Grouper,
    StreamedFits,
    assign_partitions,
    build_validated_pooled_model,
    fit_large_groups,
    fit_partition,
)
from betahat.grouped.pooled import PooledModel, make_no_rows_error
from betahat.grouped.results import GroupResults
from betahat.grouped.shuffle_blocks import concatenate_blocks
from betahat.grouped.spill import get_max_row_count
from betahat.grouped.unavailable_source import UnavailableSource
from betahat.sources.base import Source
from betahat.sources.batch import Batch
from betahat.sources.checksums import merge_checksums, run_with_checksums
from betahat.sources.ids import Keys
from betahat.sources.in_memory import InMemoryTable
from betahat.sources.partitions import DaskSource, reduce_tree, serialize

T = TypeVar("T")
_ShuffleRecord = tuple[int, int, bytes]
"""The index of a shuffle partition, the index of a source partition, and a serialized block of the rows in both."""

_CHECKSUM_PARTITION = -1
"""A shuffle partition whose records hold checksums instead of blocks, so that they pass through the same shuffle."""


class _FilteredSource(Source):
    """The rows of `source` that have one `key`."""

    def __init__(self, source: Source, grouper: Grouper, key: Keys) -> None:
        self._source = source
        self._grouper = grouper
        self._key = key
        self.library = source.library
        self.is_distributed = source.is_distributed

    def get_column_names(self) -> Sequence[str]:
        return self._source.get_column_names()

    def get_schema_batch(self, columns: Sequence[str]) -> Batch:
        return self._source.get_schema_batch(columns)

    def fold(
        self, columns: Sequence[str], work: Callable[[Batch], T], merge: Callable[[T, T], T], is_ordered: bool = False
    ) -> T:
        # `process_batch` is serialized, so it must not refer to `self`, which holds the source.
        grouper = self._grouper
        key = self._key

        def process_batch(batch: Batch) -> T:
            rows = np.flatnonzero(grouper.find_group_indices(batch, key) == 0)
            return work(batch.take(rows.astype(np.uint32)))

        key_columns = [name for name in collect_column_names(grouper.by) if name in grouper.columns]
        return self._source.fold(list(dict.fromkeys([*columns, *key_columns])), process_batch, merge, is_ordered)


def _count_group_rows(dataset: Dataset, by: Sequence[Node]) -> tuple[Keys, Array]:
    """Return the key and the row count of each group."""

    def count_batch(compiler: Compiler) -> GroupSumAccumulator:
        ids = compiler.get_ids(by)
        counts = count_codes(ids.codes, ids.key_count).astype(np.float64)
        return GroupSumAccumulator.from_sums(ids.keys, _core.GroupSums(counts.reshape(-1, 1)))

    keys, sums = dataset.run_pass(count_batch, GroupSumAccumulator.merge).compute_total()
    return keys, sums.high.ravel()


def _tag_shuffle_blocks(serialized_blocks: bytes, source_index: int) -> list[_ShuffleRecord]:
    return [(shuffle_index, source_index, block) for shuffle_index, block in pickle.loads(serialized_blocks)]


def _fit_shuffle_partitions(partitions: Sequence[tuple[int, Sequence[_ShuffleRecord]]], payload: bytes) -> bytes:
    """Serialize the results of `partitions`, and the checksums of the pass if `_CHECKSUM_PARTITION` is among them."""
    arguments, by, pooled = pickle.loads(payload)
    parts = []
    checksums: list[_core.Checksum] = []
    for shuffle_index, records in partitions:
        # Sorting by the source partition restores the order of the rows.
        contents = [pickle.loads(content) for _, _, content in sorted(records, key=itemgetter(1))]
        if shuffle_index == _CHECKSUM_PARTITION:
            checksums = reduce(merge_checksums, contents)
        else:
            table = InMemoryTable(arguments.columns, concatenate_blocks(contents).to_batch())
            parts.append(fit_partition(arguments, by, pooled, table))
    return serialize((parts, checksums))


def _shuffle_and_fit(
    arguments: FitArguments,
    source: DaskSource,
    grouper: Grouper,
    pooled: PooledModel,
    keys: Keys,
    partitions: Sequence[Array],
) -> list[GroupResults]:
    """Each of the shuffle `partitions` has indices into `keys`."""
    partition_count = len(partitions)
    # The additional last entry is for the rows in no group, whose index is -1.
    partition_by_group = np.full(len(keys[0]) + 1, -1)
    for index, groups in enumerate(partitions):
        partition_by_group[groups] = index
    column_sets = source.verifier.select_column_sets(arguments.columns)

    def serialize_blocks(batch: Batch) -> list[tuple[int, bytes]]:
        block, _ = grouper.make_block(batch)
        blocks = block.split(partition_by_group[grouper.find_group_indices(batch, keys)], partition_count)
        return [(index, serialize(partition_block)) for index, partition_block in blocks.items()]

    def split_batch(batch: Batch) -> list[tuple[int, bytes]]:
        batch_checksums, blocks = run_with_checksums(serialize_blocks, column_sets, batch)
        return [(_CHECKSUM_PARTITION, serialize(batch_checksums)), *blocks]

    delayed = import_optional("dask", "dask").delayed
    split_tasks = source.build_tasks(arguments.columns, split_batch)
    tag_tasks = [delayed(_tag_shuffle_blocks)(task, index) for index, task in enumerate(split_tasks)]
    records = import_optional("dask.bag", "dask").from_delayed(tag_tasks)
    worker_arguments = arguments._replace(source=UnavailableSource(None))
    payload = delayed(serialize((worker_arguments, grouper.by, pooled)), traverse=False)
    # The bag optimizer drops tasks of a frame's graph.
    shuffled = records.groupby(itemgetter(0)).to_delayed(optimize_graph=False)
    fit_tasks = [delayed(_fit_shuffle_partitions)(task, payload) for task in shuffled]
    parts, checksums = reduce_tree(fit_tasks, lambda first, second: (first[0] + second[0], first[1] + second[1]))
    source.verifier.verify(column_sets, checksums)
    return parts


def fit_shuffled_groups(
    arguments: FitArguments, source: DaskSource, dataset: Dataset, grouper: Grouper
) -> StreamedFits:
    keys, group_sizes = _count_group_rows(dataset, grouper.by)
    if not len(group_sizes):
        raise make_no_rows_error()
    pooled = build_validated_pooled_model(arguments, grouper.by, dataset)
    select_group = partial(_FilteredSource, source, grouper)
    partitions = assign_partitions(group_sizes, np.arange(len(group_sizes)), get_max_row_count(arguments.columns))
    parts = _shuffle_and_fit(arguments, source, grouper, pooled, keys, partitions) if partitions else []
    parts += fit_large_groups(arguments, pooled, keys, group_sizes, select_group)
    return StreamedFits(pooled, concatenate_in_pooled_order(parts, pooled), select_group)
