"""The steps that the two drivers for data not in memory, `spill_driver` and `dask_shuffle`, have in common.

A partition here is a set of entire groups that fits in memory. A group that exceeds the size limit is in no partition,
and is fitted from a source of its rows alone.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from betahat.arrays import Array
from betahat.estimation.least_squares import warn_undefined_values
from betahat.execution.dataset import Dataset
from betahat.expression.evaluation import ExpressionCompiler
from betahat.expression.transform_state import TransformState
from betahat.fitting import FitArguments
from betahat.formula.syntax import Node
from betahat.grouped.in_memory import fit_groups
from betahat.grouped.pooled import PooledModel, build_pooled_model
from betahat.grouped.results import GroupResults
from betahat.grouped.shuffle_blocks import SerializedColumn, ShuffleBlock, remap_codes
from betahat.grouped.single import summarize_single_group
from betahat.grouped.spill import get_max_row_count
from betahat.sources.base import Source
from betahat.sources.batch import Batch
from betahat.sources.ids import EncodedIds, Keys, match_keys

GroupSelector = Callable[[Keys], Source]
"""Returns the rows of the group that has a key."""


class StreamedFits(NamedTuple):
    pooled: PooledModel
    results: GroupResults
    select_group: GroupSelector


class Grouper(NamedTuple):
    """Assigns the rows of a batch to groups. It holds no data, so it can be sent to other processes."""

    by: Sequence[Node]
    columns: tuple[str, ...]
    transform_state: TransformState
    id_columns: frozenset[str]
    """The columns that may be used as ids or levels, and so must keep every digit."""

    def _encode_groups(self, batch: Batch) -> EncodedIds:
        return ExpressionCompiler(batch, frozenset(self.columns), self.transform_state).get_ids(self.by)

    def make_block(self, batch: Batch, first_row_id: int = 0) -> tuple[ShuffleBlock, Keys]:
        """Return a copy of `batch`, and the keys that the block's `groups` index."""
        ids = self._encode_groups(batch)
        columns = {
            name: SerializedColumn.from_column(batch.get_column(name), name in self.id_columns) for name in self.columns
        }
        return ShuffleBlock(columns, ids.codes, np.arange(batch.row_count) + first_row_id), ids.keys

    def find_group_indices(self, batch: Batch, keys: Keys) -> Array:
        """Return the index in `keys` of each row's group, or -1."""
        ids = self._encode_groups(batch)
        return remap_codes(ids.codes, match_keys(keys, ids.keys))


def build_validated_pooled_model(arguments: FitArguments, by: Sequence[Node], dataset: Dataset) -> PooledModel:
    """Also runs a pass that raises the errors of single rows, and warns about undefined values."""
    pooled = build_pooled_model(arguments, by, dataset)
    warn_undefined_values(dataset, pooled.plan, pooled.count_rows(dataset))
    return pooled


def assign_partitions(group_sizes: Array, order: Array, max_row_count: int) -> list[Array]:
    """Split the groups of at most `max_row_count` rows, taken in `order`, into partitions of at most twice as many."""
    small_groups = order[group_sizes[order] <= max_row_count]
    if not len(small_groups):
        return []
    partition_numbers = np.cumsum(group_sizes[small_groups]) // max_row_count
    return np.split(small_groups, np.flatnonzero(np.diff(partition_numbers)) + 1)


def fit_partition(arguments: FitArguments, by: Sequence[Node], pooled: PooledModel, table: Source) -> GroupResults:
    """`table` has the rows of one partition, in memory."""
    results, _ = fit_groups(arguments, by, pooled, Dataset(table, arguments.columns, pooled.design.transform_state))
    return results


def fit_large_groups(
    arguments: FitArguments, pooled: PooledModel, keys: Keys, group_sizes: Array, select_group: GroupSelector
) -> list[GroupResults]:
    """Fit each group that is too large for a partition."""
    parts = []
    for group in np.flatnonzero(group_sizes > get_max_row_count(arguments.columns)):
        key = tuple(column[group : group + 1] for column in keys)
        parts.append(summarize_single_group(arguments, pooled, key, select_group(key)))
    return parts
