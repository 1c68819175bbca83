"""One column of the input data and its logical type, borrowed without a copy where its storage allows."""

import datetime
import decimal
import json
import numbers
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from betahat import _core
from betahat.arrays import Array
from betahat.errors import convert_core_error
from betahat.sources.ids import EncodedIds, format_level, format_levels, make_object_array
from betahat.sources.key_types import PLAIN, KeyType, get_time_zone_name

_FLOAT64 = np.dtype(float)
_NAT_SENTINEL = float(np.iinfo(np.int64).min)
_TIME_DIVISORS = {"D": 1.0, "s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
"""By numpy time unit, the divisor that converts stored ticks to days for dates, and otherwise to seconds."""
_FLOAT_KEY_TYPES = {2: KeyType("float16", np.dtype("f2")), 4: KeyType(None, np.dtype("f4")), 8: PLAIN}
"""By item size in bytes."""
_FLOAT64_DIGITS = 15
"""Decimals of up to this many significant digits stay distinct as doubles."""


class Column:
    """`kind` is "boolean", "date", "timestamp", "text", "category", or for numbers "number", "float32" or "uint64"."""

    __slots__ = (
        "_ids",
        "categories",
        "data",
        "declared_levels",
        "is_encoded",
        "is_factor",
        "key_type",
        "kind",
        "value_kind",
    )

    def __init__(
        self,
        data: _core.Column,
        kind: str,
        value_kind: str | None = None,
        categories: Array | None = None,
        declared_levels: Sequence[str] | None = None,
        ids: EncodedIds | None = None,
        key_type: KeyType = PLAIN,
    ) -> None:
        self.data = data
        self.kind = kind
        self.value_kind = value_kind or kind
        """For an Arrow dictionary, the kind of its values. Otherwise `kind`."""
        self.categories = categories
        """The value of each code, if `data` holds codes."""
        self.declared_levels = declared_levels
        """The labels of the levels, if the data declares their order."""
        self._ids = ids
        self.key_type = key_type
        self.is_factor = kind in ("text", "category")
        self.is_encoded = self.is_factor or ids is not None
        """Whether the ids, and not `data`, identify the values."""

    def get_ids(self) -> EncodedIds:
        """The dictionary encoding of the column, computed on first use."""
        if self._ids is None:
            try:
                encoded = self.data.encode()
            except _core.InvalidInputError as error:
                raise convert_core_error(error) from None
            self._ids = EncodedIds(encoded.codes, (self._decode_keys(encoded.keys),), encoded.has_missing)
        return self._ids

    def _decode_keys(self, keys: Any) -> Array:
        """Convert distinct stored values to logical values."""
        is_decimal = self.key_type.logical_type == "decimal" and self.categories is None
        if isinstance(keys, list):
            return _normalize_decimals(list(map(decimal.Decimal, keys))) if is_decimal else make_object_array(keys)
        if self.categories is not None:
            return self.categories[keys.astype(np.intp)]
        kind = self.value_kind
        divisor = self.data.divisor
        if kind == "date":
            return (keys // int(divisor)).astype(np.int64).astype("M8[D]")
        if kind == "timestamp":
            unit = next(unit for unit in _TIME_DIVISORS if _TIME_DIVISORS[unit] == divisor and unit != "D")
            return keys.astype(f"M8[{unit}]")
        if kind in ("boolean", "uint64"):
            return keys.astype(bool if kind == "boolean" else np.uint64)
        return keys if divisor == 1 or is_decimal else keys / divisor

    @property
    def short_float_type(self) -> type[np.floating[Any]] | None:
        """The scalar type, if the values are floats with fewer bits than a double."""
        if self.value_kind != "float32":
            return None
        return np.float16 if self.key_type.logical_type == "float16" else np.float32

    def has_short_float_rounding(self) -> bool:
        """Whether the values may have the rounding error of a short float. Small integers are exact in any type."""
        significand_bits = 11 if self.key_type.logical_type == "float16" else 24
        return self.kind == "float32" and not self.data.has_only_integers(2.0**significand_bits)

    def take(self, rows: Array) -> "Column":
        """Copy `rows`, which are ascending uint32 indices."""
        data = None if self.is_factor else _core.Column.from_numpy(self.data.take(rows))
        if data is not None and self._ids is None and self.kind in ("number", "float32") and not self.data.is_integer:
            return Column(data, self.kind, key_type=self.key_type)
        all_ids = self.get_ids()
        codes = _core.Column.from_numpy(all_ids.codes[rows], sentinel=-1)
        encoded = codes.encode()
        ids = EncodedIds(encoded.codes, (all_ids.keys[0][encoded.keys],), encoded.has_missing)
        return Column(
            codes if data is None else data,
            self.kind,
            declared_levels=self.declared_levels,
            ids=ids,
            key_type=self.key_type,
        )


def _normalize_decimals(values: Sequence[decimal.Decimal]) -> Array:
    """Keys that are distinct where `values` are: integers or floats if those represent them all, or else text."""
    context = decimal.Context(prec=decimal.MAX_PREC)
    normalized = [value.normalize(context) for value in values]
    integer_mask = [value.is_finite() and value.adjusted() < 100 and value == int(value) for value in normalized]
    if all(integer_mask) and all(-(2**63) <= value < 2**63 for value in normalized):
        return np.array(list(map(int, normalized)), dtype=np.int64)
    float_mask = [len(value.as_tuple().digits) <= _FLOAT64_DIGITS for value in normalized]
    if all(float_mask) and all(abs(value) < 2**53 for value in normalized):
        return np.array(list(map(float, normalized)))
    labels = []
    for value, is_integer, is_float in zip(normalized, integer_mask, float_mask, strict=True):
        if is_integer:
            labels.append(str(int(value)))
        elif is_float:
            labels.append(format_level(float(value)))
        else:
            labels.append(str(value))
    return make_object_array(labels)


def as_column(values: Any) -> Column:
    """Convert a numpy array, a pandas or polars series, an Arrow array, a sequence, or a frame of one column.

    Invalid `values` raise `_core.InvalidInputError`. `Batch.get_column` prefixes its message with the column name.
    """
    if isinstance(values, np.ndarray):
        return _from_numpy(values)
    library = type(values).__module__.partition(".")[0]
    if library == "narwhals":
        return as_column(values.to_native())
    if library in ("pandas", "polars", "pyarrow") and type(values).__name__ in ("DataFrame", "Table", "RecordBatch"):
        names = list(getattr(values, "column_names", values.columns))
        if len(names) != 1:
            raise _core.InvalidInputError(f"is a table of {len(names)} columns, not one column")
        return as_column(values[names[0]])
    if library == "pandas":
        return _from_pandas(values)
    if library == "polars" and type(values).__name__ == "Series":
        return from_polars_series(values)
    if library == "pyarrow" and not hasattr(values, "chunks"):
        values = sys.modules["pyarrow"].chunked_array([values])
    if hasattr(values, "__arrow_c_stream__"):
        dtype = values.type if library == "pyarrow" else None
        return from_arrow_column(_core.ArrowColumn(values.__arrow_c_stream__()), dtype)
    if isinstance(values, list | tuple):
        return _from_numpy(make_object_array(values))
    return _from_numpy(np.asarray(values))


def from_polars_series(series: Any) -> Column:
    dtype = series.dtype
    type_name = type(dtype).__name__
    if type_name == "Object":
        return _from_numpy(make_object_array(series.to_list()))
    if type_name in ("Int128", "UInt128"):  # Arrow has no such type.
        series = series.cast(sys.modules["polars"].Decimal(38, 0))
    column = from_arrow_column(_core.ArrowColumn(series.__arrow_c_stream__()), dtype)
    if type_name == "Enum":
        column.declared_levels = dtype.categories.to_list()
    return column


def from_arrow_column(
    arrow: _core.ArrowColumn, dtype: Any, is_pandas_categorical: bool = False, metadata: Mapping[str, str] | None = None
) -> Column:
    """`dtype` is the type in the producer's library. `metadata` is the field's, for when `arrow` has lost it.

    The dictionary of a pandas Categorical is in the declared order even if it is not marked as ordered.
    """
    metadata = metadata or arrow.metadata
    if metadata:
        extension = metadata.get("ARROW:extension:name")
        if extension is not None and extension != "arrow.json":
            return _from_arrow_extension(arrow, extension, metadata)
    kind = arrow.kind
    key_type = KeyType(arrow.logical_type, dtype, arrow.time_zone)
    column = Column(arrow.borrow_values(), kind, arrow.value_kind, key_type=key_type)
    if kind == "category" and (
        arrow.is_ordered or is_pandas_categorical or any(key.startswith("_PL_ENUM") for key in metadata)
    ):
        dictionary = Column(arrow.borrow_dictionary(), arrow.value_kind, key_type=key_type).get_ids()
        levels = dictionary.keys[0][dictionary.codes[dictionary.codes >= 0]]
        column.declared_levels = list(dict.fromkeys(format_levels(levels)))
    return column


def _from_arrow_extension(arrow: _core.ArrowColumn, extension: str, metadata: Mapping[str, str]) -> Column:
    if extension == "pandas.period":
        return _from_period_ordinals(arrow.borrow_values(), json.loads(metadata["ARROW:extension:metadata"])["freq"])
    if extension != "arrow.bool8":
        raise _core.InvalidInputError(
            f"has the extension type {extension}, which is neither numbers nor text. Convert it to either"
        )
    data = arrow.borrow_values()
    values = data.take(np.arange(len(data), dtype=np.uint32))
    return _from_numpy(values != 0, np.isnan(values))


def _from_period_ordinals(data: _core.Column, frequency: str) -> Column:
    try:
        import pandas
    except ImportError:
        raise _core.InvalidInputError(
            "holds pandas periods, which cannot be read without pandas: pip install pandas"
        ) from None
    encoded = data.encode()
    ordinals = np.append(encoded.keys, pandas.NaT.value)[encoded.codes]  # The code -1 selects NaT.
    return _from_pandas(pandas.arrays.PeriodArray(ordinals, dtype=pandas.PeriodDtype(frequency)))


def _from_pandas(values: Any) -> Column:
    pandas = sys.modules["pandas"]
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(values.values if hasattr(values, "values") else np.asarray(values))
    array = getattr(values, "array", values)
    if isinstance(array, pandas.arrays.ArrowExtensionArray):
        return from_arrow_column(_core.ArrowColumn(array.__arrow_array__().__arrow_c_stream__()), dtype)
    if isinstance(array, pandas.Categorical):
        column = _from_categorical(array)
        column.key_type = KeyType(dtype=dtype, categories=column.key_type.categories)
    elif hasattr(dtype, "numpy_dtype") and dtype.kind in "biuf":
        # The public accessors copy both the values and the mask of a nullable array.
        data: Any = getattr(array, "_data", None)
        mask: Any = getattr(array, "_mask", None)
        if not (isinstance(data, np.ndarray) and isinstance(mask, np.ndarray)):
            data = array.to_numpy(dtype=dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
            mask = array.isna()
        column = _from_numpy(data, mask if np.count_nonzero(mask) else None)
        column.key_type = KeyType(dtype=dtype)
    elif isinstance(dtype, pandas.PeriodDtype | pandas.IntervalDtype):
        column = _from_categorical(pandas.Categorical(array))
        # Other batches of a stream have other values, so these are restored by parsing their labels.
        column.key_type = KeyType("period" if isinstance(dtype, pandas.PeriodDtype) else "interval", dtype)
    elif isinstance(dtype, pandas.DatetimeTZDtype):
        column = _from_numpy(np.asarray(array.tz_convert(None)))
        column.key_type = KeyType(dtype=dtype, time_zone=get_time_zone_name(dtype.tz))
    else:
        column = _from_numpy(np.asarray(array))
        column.key_type = column.key_type._replace(dtype=dtype)
    return column


def _from_categorical(array: Any) -> Column:
    categories = np.asarray(array.categories)
    declared_levels = format_levels(categories)
    key_type = PLAIN
    if categories.dtype.kind == "O":
        if array.categories.inferred_type != "string":
            key_type = KeyType(categories=categories)
        categories = make_object_array(declared_levels)
    codes = _core.Column.from_numpy(array.codes, sentinel=-1)
    return Column(codes, "category", categories=categories, declared_levels=declared_levels, key_type=key_type)


def _from_numpy(array: Array, mask: Array | None = None) -> Column:
    if array.ndim != 1:
        if array.ndim != 2 or array.shape[1] != 1:
            raise _core.InvalidInputError(f"must have one dimension, but has the shape {array.shape}")
        array = np.asarray(array)[:, 0] if isinstance(array, np.matrix) else array[:, 0]
    dtype = array.dtype
    if dtype is _FLOAT64 and type(array) is np.ndarray:
        return Column(_core.Column.from_numpy(array, mask), "number")
    if type(array) is not np.ndarray and hasattr(array, "mask"):
        mask = np.ma.getmaskarray(array)
        array = np.asarray(array)
        if dtype.kind not in "biuf":
            missing_value: Any = dtype.type("NaT") if dtype.kind in "Mm" else None
            array = np.where(mask, missing_value, array)
            mask = None
            dtype = array.dtype
    if not dtype.isnative:
        array = array.astype(dtype.newbyteorder("="))
    dtype_kind = dtype.kind
    if dtype_kind == "f":
        if dtype.char == "g":
            array = array.astype(np.float64)
        kind = "float32" if dtype.itemsize < 8 else "number"
        return Column(_core.Column.from_numpy(array, mask), kind, key_type=_FLOAT_KEY_TYPES[array.itemsize])
    if dtype_kind in "OT":
        column = _from_objects(np.require(array, object, "A"))
        column.key_type = column.key_type._replace(dtype=dtype if dtype_kind == "O" else None)
        return column
    if dtype_kind in "Mm":
        return _from_times(array)
    if dtype_kind == "b":
        kind = "boolean"
    elif dtype_kind in "US":
        kind = "text"
    elif dtype_kind == "u" and dtype.itemsize == 8:
        kind = "uint64"
    else:
        kind = "number"
    return Column(_core.Column.from_numpy(array, mask), kind, key_type=KeyType(None, array.dtype))


def _from_times(array: Array) -> Column:
    """Convert an array of datetime64 or timedelta64."""
    unit, unit_multiple = np.datetime_data(array.dtype)
    is_datetime = array.dtype.kind == "M"
    if unit not in _TIME_DIVISORS or unit_multiple != 1 or (unit == "D" and not is_datetime):
        if is_datetime and unit in "YMWD":
            unit = "D"
        elif unit in ("ns", "ps", "fs", "as"):
            unit = "ns"
        else:
            unit = "us"
        array = array.astype(f"{array.dtype.kind}8[{unit}]")
    data = _core.Column.from_numpy(array, sentinel=_NAT_SENTINEL, divisor=_TIME_DIVISORS[unit])
    if not is_datetime:
        return Column(data, "number", key_type=KeyType("duration", array.dtype))
    return Column(data, "date" if unit == "D" else "timestamp")


def _is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, float | np.floating | decimal.Decimal | np.datetime64) and bool(value != value)


def _encode_objects(array: Array) -> EncodedIds:
    """Encode an array of objects, giving the code -1 to every kind of missing value."""
    try:
        encoded = _core.encode_objects(array)
    except TypeError as error:
        raise _core.InvalidInputError(f"holds values that are neither numbers nor text ({error})") from None
    objects = encoded.keys
    keys = make_object_array(objects)
    if set(map(type, objects)) != {str}:
        is_missing = np.fromiter(map(_is_missing, objects), dtype=bool, count=len(objects))
        if is_missing.any():
            new_codes = np.where(is_missing, -1, np.cumsum(~is_missing) - 1).astype(np.int32)
            return EncodedIds(new_codes[encoded.codes], (keys[~is_missing],), True)
    return EncodedIds(encoded.codes, (keys,), False)


def _from_objects(array: Array) -> Column:
    """Infer the kind of the column from the types of its distinct objects."""
    if len(array) and type(array[0]) is float and set(map(type, array)) <= {float, type(None)}:
        return _from_numpy(array.astype(np.float64))
    ids = _encode_objects(array)
    keys = ids.keys[0]
    types = set(map(type, keys))
    if types and all(issubclass(object_type, str) for object_type in types):
        return Column(_core.Column.from_numpy(ids.codes), "text", ids=ids)
    try:
        key_values = _cast_objects(keys, types)
    except OverflowError:
        raise _core.InvalidInputError("holds a number that is too large for float64") from None
    placeholder: Any = key_values[:1] if len(key_values) else np.nan  # Selected by the code -1, and then masked.
    values = np.append(key_values, placeholder)[ids.codes]
    column = _from_numpy(np.ma.masked_array(values, ids.codes < 0) if ids.has_missing else values)
    # Decimals, and integers beyond 64 bits, that round to the same float are still different ids.
    has_big_integers = types == {int} and key_values.dtype.kind == "f"
    if has_big_integers or types == {decimal.Decimal}:
        exact_keys = _normalize_decimals(list(map(decimal.Decimal, keys)))
        if has_big_integers:
            key_type = KeyType(categories=dict(zip(format_levels(exact_keys), keys, strict=True)))
        else:
            key_type = KeyType("decimal")
        return Column(column.data, column.kind, ids=ids._replace(keys=(exact_keys,)), key_type=key_type)
    if column.kind == "timestamp" and getattr(keys[0], "tzinfo", None) is not None:
        time_zones = {get_time_zone_name(key.tzinfo) for key in keys if key.tzinfo}
        column.key_type = KeyType(time_zone=time_zones.pop() if len(time_zones) == 1 else "UTC")
    return column


def _cast_objects(keys: Array, types: set[type]) -> Array:
    """Cast `keys`, whose classes are `types`, to a numpy type that represents them all."""

    def are_all_instances(*classes: type) -> bool:
        return all(issubclass(object_type, classes) for object_type in types)

    if types and are_all_instances(bool, np.bool_):
        return keys.astype(bool)
    if types and are_all_instances(numbers.Integral) and -(2**63) <= keys.min() <= keys.max() < 2**63:
        return keys.astype(np.int64)
    if types and are_all_instances(numbers.Integral) and 0 <= keys.min() <= keys.max() < 2**64:
        return keys.astype(np.uint64)
    if are_all_instances(numbers.Real, decimal.Decimal, np.bool_):
        return keys.astype(np.float64)
    if are_all_instances(datetime.datetime):
        naive_times = [key.astimezone(datetime.UTC).replace(tzinfo=None) if key.tzinfo else key for key in keys]
        return np.array(naive_times, dtype="M8[us]")
    if are_all_instances(datetime.date, np.datetime64):
        return keys.astype("M8")
    texts = [key for key in keys if isinstance(key, str)]
    example = next(key for key in keys if not isinstance(key, str if texts else numbers.Real))
    if texts:
        raise _core.InvalidInputError(
            f"mixes text, such as {texts[0]!r}, with other values, such as {example!r}. Give it one type"
        )
    raise _core.InvalidInputError(f"holds {example!r}, which is neither a number nor text")
