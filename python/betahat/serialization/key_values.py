"""The original values of an absorbed effect's normalized keys, where they are not plain numbers, text or times."""

import datetime
import decimal
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from betahat.arrays import Array
from betahat.serialization.fields import Field, encode_key_array
from betahat.sources.ids import format_levels, make_object_array
from betahat.sources.key_types import PLAIN, KeyType, get_time_zone_name, load_time_zone, restore_scalars

_MICROSECOND = datetime.timedelta(microseconds=1)
_PARSERS: dict[str, Callable[[str], Any]] = {
    "timestamp": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "duration": lambda text: int(text) * _MICROSECOND,
    "decimal": decimal.Decimal,
    "integer": int,
    "float": float,
}


def encode_key_values(normalized_keys: Array, key_type: KeyType) -> dict[str, Any] | None:
    return None if key_type.is_plain else _encode_scalars(restore_scalars((normalized_keys,), (key_type,)))


def _encode_texts(type_name: str, texts: list[str]) -> dict[str, Any]:
    return {"type": type_name, "texts": encode_key_array(make_object_array(texts))}


def _encode_scalars(values: Sequence[Any]) -> dict[str, Any] | None:
    """`None` unless the values are all of one type that the format supports."""
    first = values[0]
    if len(set(map(type, values))) > 1 or isinstance(first, bool):
        return None
    if isinstance(first, datetime.datetime):
        time_zone = None if first.tzinfo is None else get_time_zone_name(first.tzinfo)
        return _encode_texts("timestamp", [value.isoformat() for value in values]) | {"time_zone": time_zone}
    if isinstance(first, datetime.date):
        return _encode_texts("date", [value.isoformat() for value in values])
    if isinstance(first, datetime.time):
        return _encode_texts("time", [value.isoformat() for value in values])
    if isinstance(first, datetime.timedelta):
        return _encode_texts("duration", [str(value // _MICROSECOND) for value in values])
    if isinstance(first, decimal.Decimal):
        return _encode_texts("decimal", [str(value) for value in values])
    if isinstance(first, int | np.integer):
        return _encode_texts("integer", [str(value) for value in values])
    if isinstance(first, float | np.floating):
        return _encode_texts("float", [repr(float(value)) for value in values])
    # pandas is optional, so its types are identified by name.
    if type(first).__name__ == "Period":
        return _encode_texts("period", [str(value.ordinal) for value in values]) | {"frequency": first.freqstr}
    if type(first).__name__ == "Interval":
        left = _encode_scalars([value.left for value in values])
        right = _encode_scalars([value.right for value in values])
        if left is not None and right is not None:
            return {"type": "interval", "closed": first.closed, "left": left, "right": right}
    return None


def decode_key_type(field: Field, normalized_keys: Array) -> KeyType:
    """If pandas is not installed, its periods and intervals are represented by their labels."""
    if field.is_null:
        return PLAIN
    try:
        values = _decode_scalars(field, len(normalized_keys))
    except ImportError:
        return PLAIN
    except (ArithmeticError, TypeError):
        raise ValueError(f"{field.path} must be values of its type") from None
    return KeyType(categories=dict(zip(format_levels(normalized_keys), values, strict=True)))


def _decode_scalars(field: Field, count: int) -> list[Any]:
    type_name = field["type"].read_choice((*_PARSERS, "period", "interval"))
    if type_name == "interval":
        closed = field["closed"].read_choice(("left", "right", "both", "neither"))
        pandas = import_module("pandas")
        left = pandas.Index(_decode_scalars(field["left"], count))
        right = pandas.Index(_decode_scalars(field["right"], count))
        return list(pandas.IntervalIndex.from_arrays(left, right, closed=closed))
    texts = field["texts"].read_key_array(count).tolist()
    if type_name == "period":
        pandas = import_module("pandas")
        frequency = field["frequency"].read_text()
        return [pandas.Period(ordinal=int(text), freq=frequency) for text in texts]
    values = list(map(_PARSERS[type_name], texts))
    if type_name == "timestamp" and not field["time_zone"].is_null:
        time_zone = load_time_zone(field["time_zone"].read_text())
        return [value.astimezone(time_zone) for value in values]
    return values
