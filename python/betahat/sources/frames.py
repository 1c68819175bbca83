"""Builds result frames in the library of the input data."""

import importlib
import importlib.util
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError

_FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")


class Repeated(NamedTuple):
    """The column `values[rows]`. The frame library expands it, which for text is much faster than converting it."""

    values: Any
    rows: Array


def import_frame_library(library: str | None) -> ModuleType:
    """The default `library` is the first of pandas, polars and pyarrow that is installed."""
    library = library or next((name for name in _FRAME_LIBRARIES if importlib.util.find_spec(name)), None)
    if library is None:
        raise BetahatError("This result is a data frame, which needs pandas or polars: pip install pandas")
    return importlib.import_module(library)


def make_frame(library: str | None, columns: Mapping[str, Any], index: Any = None) -> Any:
    """Only pandas uses `index`."""
    module = import_frame_library(library)
    library = module.__name__
    converted_columns = {name: _convert_column(module, values) for name, values in columns.items()}
    if library == "pandas":
        return module.DataFrame(converted_columns, index=index, copy=False)
    if library == "polars":
        return module.DataFrame([module.Series(name, values) for name, values in converted_columns.items()])
    return module.table(converted_columns)


def _convert_column(module: Any, values: Any) -> Any:
    if isinstance(values, Repeated):
        return _expand_repeated(module, values)
    return values if module.__name__ == "pandas" else _make_arrow_compatible(values)


def _expand_repeated(module: Any, column: Repeated) -> Any:
    if module.__name__ == "pandas":
        series = module.Series(column.values)
        if series.dtype == object:
            # From a bare array of objects, the frame would infer another type.
            return series.take(column.rows).reset_index(drop=True)
        return series.array.take(column.rows)
    values = _make_arrow_compatible(column.values)
    if isinstance(values, np.ndarray):
        return values[column.rows]
    if module.__name__ == "polars":
        return module.Series(values)[column.rows]
    array = values if isinstance(values, module.Array) else module.array(values)
    return array.take(column.rows)


def _make_arrow_compatible(values: Any) -> Any:
    """For polars and pyarrow, convert an array of objects to a list, and timestamps in seconds to milliseconds."""
    if not isinstance(values, np.ndarray):
        return values
    if values.dtype.kind == "O":
        return values.tolist()
    return values.astype("M8[ms]") if values.dtype == "M8[s]" else values


def take_rows(frame: Any, rows: Array) -> Any:
    import narwhals

    table = narwhals.from_native(frame, eager_only=True, pass_through=True)
    if not isinstance(table, narwhals.DataFrame):
        raise BetahatError(f"Rows cannot be selected from a {type(frame).__name__}. Convert it to pandas or polars.")
    return table[rows.astype(np.int64)].to_native()


def add_columns(frame: Any, columns: Mapping[str, Any]) -> Any:
    """Return a new frame; `frame` is not modified."""
    import narwhals

    table = narwhals.from_native(frame, eager_only=True, pass_through=True)
    if not isinstance(table, narwhals.DataFrame):
        raise BetahatError(f"Columns cannot be added to a {type(frame).__name__}. Convert it to pandas or polars.")
    series = [narwhals.new_series(name, values, backend=table.implementation) for name, values in columns.items()]
    return table.with_columns(series).to_native()
