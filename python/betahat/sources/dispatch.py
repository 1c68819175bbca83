"""Selects the source for the `data` argument."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.sources import in_memory
from betahat.sources.base import Source

_Predicate = Callable[[Any], bool]
_SourceFactory = Callable[[Any, Sequence[str]], Source]
"""Takes the arguments of `open_source`."""


def open_source(data: Any, used_columns: Sequence[str] = ()) -> Source:
    """`used_columns` names columns that will be read. They determine the row count of a mapping."""
    for is_match, open_data in _SOURCE_FACTORIES:
        if is_match(data):
            return open_data(data, used_columns)
    hint = " For a matrix, use lm_fit(X, y)." if isinstance(data, np.ndarray) else ""
    raise BetahatError(
        f"data must be a data frame, a dict of arrays or the path of Parquet or CSV files, not {type(data).__name__}."
        + hint
    )


def _match_class(module_name: str, *class_names: str) -> _Predicate:
    """Make an `isinstance` test for classes of a library, which does not import that library."""

    def is_instance(data: Any) -> bool:
        module = sys.modules.get(module_name)
        if module is not None:
            for class_name in class_names:
                if isinstance(data, getattr(module, class_name)):
                    return True
        return False

    return is_instance


def _is_structured_array(data: Any) -> bool:
    return isinstance(data, np.ndarray) and bool(data.dtype.names)


def _is_paths(data: Any) -> bool:
    first_entry = data[0] if isinstance(data, list | tuple) and len(data) > 0 else data
    return isinstance(first_entry, str | os.PathLike)


def _is_function(data: Any) -> bool:
    return callable(data) and not isinstance(data, type)


def _is_iterator(data: Any) -> bool:
    return isinstance(data, Iterator)


def _import(name: str) -> ModuleType:
    """Import a module of this package on first use, so that `import betahat` does not pay for it."""
    return import_module(f"betahat.sources.{name}")


_is_arrow_reader = _match_class("pyarrow", "RecordBatchReader")

_SOURCE_FACTORIES: tuple[tuple[_Predicate, _SourceFactory], ...] = (
    (_match_class("pandas", "DataFrame"), lambda data, _: in_memory.from_pandas(data)),
    (lambda data: isinstance(data, Source), lambda data, _: data.reopen()),
    (_match_class("polars", "DataFrame"), lambda data, _: in_memory.from_polars(data)),
    (_match_class("pyarrow", "Table", "RecordBatch"), lambda data, _: in_memory.from_pyarrow(data)),
    (_match_class("narwhals", "DataFrame", "LazyFrame"), lambda data, columns: open_source(data.to_native(), columns)),
    (lambda data: isinstance(data, Mapping), in_memory.from_mapping),
    (_is_structured_array, in_memory.from_structured_array),
    (_is_paths, lambda data, _: _import("paths").open_paths(data)),
    (_match_class("polars", "LazyFrame"), lambda data, _: _import("queries").PolarsSource(data)),
    (_match_class("duckdb", "DuckDBPyRelation"), lambda data, _: _import("queries").DuckDBSource(data)),
    (_match_class("dask.dataframe", "DataFrame"), lambda data, _: _import("partitions").DaskSource(data)),
    (_is_function, lambda data, _: _import("iterators").IteratorSource(data, open_source)),
    (_is_arrow_reader, lambda data, _: _import("iterators").open_iterator(data, open_source, data.schema)),
    (_is_iterator, lambda data, _: _import("iterators").open_iterator(data, open_source)),
    (lambda data: hasattr(data, "__arrow_c_stream__"), lambda data, _: in_memory.from_arrow(data)),
)
"""The first match is used. pandas is first for speed. The Arrow stream protocol is last, since it reads all the rows
into memory and several of the other types implement it."""
