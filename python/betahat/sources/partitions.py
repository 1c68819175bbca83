"""Dask frames: the work runs on the worker that holds each partition, and the results merge in a tree reduction."""

import pickle
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

from betahat.errors import BetahatError, import_optional
from betahat.settings import MAX_THREADS
from betahat.sources import in_memory
from betahat.sources.base import ExternalSource
from betahat.sources.batch import Batch
from betahat.sources.column_types import ColumnType, Schema, conform_to_schema, infer_column_types, make_empty_batch
from betahat.sources.progress import is_progress_enabled, track_progress
from betahat.sources.stream import limit_threads

T = TypeVar("T")

_FAN_IN = 8
"""The number of results that one task of the reduction merges."""


def serialize(value: Any) -> bytes:
    """Pickle a value for another task. Dask would traverse containers, and pass arrays as read-only unaligned views."""
    payload: bytes = import_optional("cloudpickle", "dask").dumps(value)
    return payload


def _format_row_location(partition_index: int, row: int) -> str:
    return f"row {row} of partition {partition_index}"


def _process_partition(frame: Any, partition_index: int, partition_count: int, payload: bytes) -> bytes:
    schema, work = pickle.loads(payload)
    batch = in_memory.from_pandas(frame).batch
    if schema is not None:
        batch = conform_to_schema(batch, schema, partial(_format_row_location, partition_index))
    # With several partitions, Dask's worker threads already occupy the cores.
    with limit_threads(1 if partition_count > 1 else MAX_THREADS):
        return serialize(work(batch))


def _merge_results(serialized_merge: bytes, *serialized_results: bytes) -> bytes:
    return serialize(reduce(pickle.loads(serialized_merge), map(pickle.loads, serialized_results)))


def _signal_completion(result: bytes) -> None:
    """A task that reports the completion of `result` to the progress bar, without transferring it to the client."""


def reduce_tree(tasks: list[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """Run `tasks`, which return serialized results, on the user's scheduler, and merge the results in order."""
    dask = import_optional("dask", "dask")
    serialized_merge = dask.delayed(serialize(merge), traverse=False)
    level = tasks
    while len(level) > 1:
        level = [
            dask.delayed(_merge_results)(serialized_merge, *level[start : start + _FAN_IN])
            for start in range(0, len(level), _FAN_IN)
        ]
    root = level[0]
    return pickle.loads(_compute_with_progress(root, tasks) if is_progress_enabled() else root.compute())


def _compute_with_progress(root: Any, leaves: list[Any]) -> Any:
    dask = import_optional("dask", "dask")
    client: Any = getattr(dask.base.get_scheduler(collections=[root]), "__self__", None)
    with track_progress(len(leaves), "partitions") as advance_progress:
        if not hasattr(client, "compute"):
            leaf_keys = {leaf.key for leaf in leaves}
            callbacks = import_optional("dask.callbacks", "dask")
            with callbacks.Callback(posttask=lambda key, *_: advance_progress(int(key in leaf_keys))):
                return root.compute()
        root_future, *leaf_futures = client.compute([root, *map(dask.delayed(_signal_completion), leaves)])
        for future in import_optional("distributed", "dask").as_completed([root_future, *leaf_futures]):
            if future is root_future:
                break
            advance_progress(1)
        return root_future.result()


class DaskSource(ExternalSource):
    library = "pandas"
    is_distributed = True

    def __init__(self, frame: Any) -> None:
        self._frame = frame.copy()
        self._schema_table = in_memory.from_pandas(frame._meta)
        self._labels = dict(zip(self._schema_table.get_column_names(), frame.columns, strict=True))
        """The frame's label, which need not be a string, for each column name."""
        self._column_types: dict[str, ColumnType] = {}

    def get_column_names(self) -> Sequence[str]:
        return self._schema_table.get_column_names()

    def require_column(self, name: str) -> None:
        if name not in self and name in self._schema_table:
            raise BetahatError(f"{name!r} is the index of the Dask frame, not a column. Pass frame.reset_index().")
        self._schema_table.require_column(name)

    def _build_tasks(self, columns: Sequence[str], schema: Schema | None, work: Callable[[Batch], Any]) -> list[Any]:
        dask = import_optional("dask", "dask")
        labels = [self._labels[name] for name in columns or self.get_column_names()[:1]]
        partitions = self._frame[labels].to_delayed()
        payload = dask.delayed(serialize((schema, work)), traverse=False)
        return [
            dask.delayed(_process_partition)(partition, index, len(partitions), payload)
            for index, partition in enumerate(partitions)
        ]

    def _has_known_type(self, name: str) -> bool:
        """Dask's metadata does not describe the contents of an object column, and may omit categories."""
        dtype = self._frame._meta[self._labels[name]].dtype
        unknown_marker = import_optional("dask.dataframe.utils", "dask").UNKNOWN_CATEGORIES
        return str(dtype) != "object" and unknown_marker not in getattr(dtype, "categories", ())

    def _infer_column_types(self, columns: Sequence[str]) -> dict[str, ColumnType]:
        """Use the first partition with a value in each column. The others are read only if partition 0 has none."""
        tasks = self._build_tasks(columns, None, partial(infer_column_types, columns=columns))
        column_types: dict[str, ColumnType] = {}
        for task_group in (tasks[:1], tasks[1:]):
            if task_group and len(column_types) < len(columns):
                column_types = reduce_tree(task_group, lambda first, second: second | first) | column_types
        return column_types

    def get_schema(self, columns: Sequence[str]) -> dict[str, ColumnType]:
        new_columns = [name for name in columns if name not in self._column_types]
        column_types = {
            name: ColumnType.from_column(self._schema_table.batch.get_column(name))
            for name in new_columns
            if self._has_known_type(name)
        }
        if unknown_columns := [name for name in new_columns if name not in column_types]:
            column_types |= self._infer_column_types(unknown_columns)
        self._column_types |= {name: column_types.get(name, ColumnType()) for name in new_columns}
        return {name: self._column_types[name] for name in columns}

    def get_schema_batch(self, columns: Sequence[str]) -> Batch:
        return make_empty_batch(self.get_schema(columns))

    def build_tasks(self, columns: Sequence[str], work: Callable[[Batch], Any]) -> list[Any]:
        """For each partition, a delayed task that returns the serialized result of `work`."""
        return self._build_tasks(columns, self.get_schema(columns), work)

    def fold_batches(self, columns: Sequence[str], work: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        result: T = reduce_tree(self.build_tasks(columns, work), merge)
        return result
