"""The original type of a column's values, and the conversion of keys back to that type.

Ids are matched by normalized keys: numbers, UTC times, and the labels of categories.
"""

import datetime
import decimal
import re
import sys
from typing import Any, NamedTuple

import numpy as np

from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.sources.ids import Keys, convert_to_scalars, format_levels


class KeyType(NamedTuple):
    logical_type: str | None = None
    """One of "duration", "time", "decimal", "period", "interval" and "float16", which `Column.kind` does not record."""
    dtype: Any = None
    """The column's type in numpy, pandas, polars or pyarrow."""
    time_zone: str | None = None
    categories: Any = None
    """The original value of each label, as a mapping or as an array of objects."""

    @property
    def is_plain(self) -> bool:
        """Whether the normalized keys are the original values."""
        return self.logical_type in (None, "float16") and self.time_zone is None and self.categories is None


PLAIN = KeyType()


def get_time_zone_name(zone: datetime.tzinfo) -> str:
    """An IANA name, or an offset such as "+05:30", for a time zone of zoneinfo, pytz, dateutil or datetime."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name:
        return str(name)
    if zone.utcoffset(None) is not None:
        offset = datetime.time(tzinfo=zone).isoformat().removeprefix("00:00:00")
        return "UTC" if offset == "+00:00" else offset
    return str(getattr(zone, "_filename", zone)).rpartition("zoneinfo/")[2]


def load_time_zone(name: str) -> datetime.tzinfo:
    """The inverse of `get_time_zone_name`."""
    import zoneinfo  # Slow to import, and seldom needed.

    try:
        if name == "UTC" or re.match("[-+]", name):
            return datetime.time.fromisoformat("00:00" + name.replace("UTC", "Z")).tzinfo or datetime.UTC
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise BetahatError(
            f"The time zone {name!r} is not in this system's time zone database. Convert the column to a zone such"
            " as 'Europe/Berlin', or install the database with: pip install tzdata"
        ) from None


def _convert_decimal(key: Any) -> decimal.Decimal:
    return decimal.Decimal(str(key))


def _convert_time_of_day(seconds: float) -> datetime.time:
    return (datetime.datetime.min + datetime.timedelta(seconds=seconds)).time()


def _parse_intervals(labels: list[str], dtype: Any) -> list[Any]:
    pandas = sys.modules["pandas"]
    bounds = [label[1:-1].split(", ") for label in labels]
    left = pandas.Index([pair[0] for pair in bounds]).astype(dtype.subtype)
    right = pandas.Index([pair[1] for pair in bounds]).astype(dtype.subtype)
    return list(pandas.IntervalIndex.from_arrays(left, right, dtype.closed))


def _restore_values(keys: Array, key_type: KeyType) -> list[Any]:
    if key_type.categories is not None:
        values_by_label = key_type.categories
        if not isinstance(values_by_label, dict):
            values_by_label = dict(zip(format_levels(key_type.categories), key_type.categories, strict=True))
        return [values_by_label.get(label, label) for label in format_levels(keys)]
    if key_type.time_zone is not None and keys.dtype.kind == "M":
        zone = load_time_zone(key_type.time_zone)
        if "pandas" in sys.modules:  # Its timestamps also represent nanoseconds.
            return list(sys.modules["pandas"].DatetimeIndex(keys, tz="UTC").tz_convert(zone))
        timestamps = keys.astype("M8[us]").tolist()
        return [timestamp.replace(tzinfo=datetime.UTC).astimezone(zone) for timestamp in timestamps]
    values = convert_to_scalars((keys,))
    match key_type.logical_type:
        case "duration":
            return [datetime.timedelta(seconds=seconds) for seconds in values]
        case "time":
            return list(map(_convert_time_of_day, values))
        case "decimal":
            return list(map(_convert_decimal, values))
        case "period":
            return list(sys.modules["pandas"].array(values, dtype=key_type.dtype))
        case "interval":
            return _parse_intervals(values, key_type.dtype)
    return values


def restore_scalars(keys: Keys, key_types: tuple[KeyType, ...]) -> list[Any]:
    """Convert `keys` to values of their original types for lookups: tuples if there are several columns."""
    if all(key_type.is_plain for key_type in key_types):
        return convert_to_scalars(keys)
    columns = [_restore_values(column_keys, key_type) for column_keys, key_type in zip(keys, key_types, strict=True)]
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _get_library(dtype: Any) -> str:
    return type(dtype).__module__.partition(".")[0]


def _build_native_column(values: Any, dtype: Any, library: str) -> Any:
    """Build a column of `dtype` for a frame of `library`, or return `None` if such a frame cannot have that type."""
    module = sys.modules[library]
    dtype_library = _get_library(dtype)
    if dtype_library == "pyarrow" and library != "polars":
        pyarrow = sys.modules["pyarrow"]
        column = pyarrow.array(values).cast(getattr(dtype, "value_type", dtype))
        if pyarrow.types.is_dictionary(dtype):
            column = column.dictionary_encode().cast(dtype)
        return column if library == "pyarrow" else column.to_pandas()
    if library == "polars" and dtype_library == "polars":
        return module.Series(values).cast(dtype)
    if library == "pandas" and dtype_library in ("numpy", "pandas"):
        if isinstance(dtype, module.CategoricalDtype) and (dtype.categories.get_indexer(values) < 0).any():
            return module.Series(values, dtype="category")
        return module.Series(values, dtype=dtype)
    return None


def restore_column(keys: Array, key_type: KeyType, library: str) -> Any:
    """Convert `keys` to a column of the original type, for a frame of `library`, which must already be imported."""
    dtype = key_type.dtype
    if (
        keys.dtype == np.int64
        and key_type.is_plain
        and _get_library(dtype) != "pandas"
        and str(dtype).lower() == "int64"
    ):
        return keys
    needs_objects = not key_type.is_plain or keys.dtype.kind == "O" or str(dtype) == "object"
    values: Any = _restore_values(keys, key_type) if needs_objects else keys
    if isinstance(values, np.ndarray) and values.dtype == "M8[s]" and library == "polars":
        values = values.astype("M8[ms]")
    # Later batches of a stream can have a wider numeric type than the first batch, which determined `dtype`.
    is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "iuf"
    if is_numeric and values.dtype.kind == "f" and "int" in str(dtype).lower() and (values % 1).any():
        return values
    if dtype is None or (isinstance(dtype, np.dtype) and dtype.kind in "SU"):
        return values
    column = _build_native_column(values, dtype, library)
    if column is None or (is_numeric and not np.array_equal(column, values)):
        return values
    return column
