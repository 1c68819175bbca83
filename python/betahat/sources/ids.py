"""Dictionary encoding: the distinct values (keys) of one or several columns, and each row's index (code) among them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from betahat import _core
from betahat.arrays import Array, Codes
from betahat.formula.syntax import Number

Keys = tuple[Array, ...]
"""Distinct combinations of values, as one array for each column."""


class EncodedIds(NamedTuple):
    codes: Codes
    """For each row, an index into `keys`, or -1 if a value is missing."""
    keys: Keys
    has_missing: bool

    @property
    def key_count(self) -> int:
        return len(self.keys[0])


def format_level(key: Any) -> str:
    """The label of a level. Values with the same label are one level, as in R."""
    if isinstance(key, bool | np.bool_):
        return "TRUE" if key else "FALSE"
    if isinstance(key, float | np.floating):
        is_exact_integer = math.isfinite(key) and key == int(key) and abs(float(key)) <= 2**53
        return str(int(key)) if is_exact_integer else Number(float(key)).text
    return str(key)


def _has_nanoseconds(times: Array) -> Array:
    """Whether each time has a fraction of a microsecond, which `datetime` cannot represent."""
    return np.asarray(times.astype("M8[us]") != times)


def format_levels(keys: Array) -> list[str]:
    if keys.dtype.kind == "M":
        microsecond_texts = np.datetime_as_string(keys.astype("M8[us]"))
        texts = np.where(_has_nanoseconds(keys), np.datetime_as_string(keys), microsecond_texts)
        return [text.removesuffix(".000000").removesuffix("T00:00:00").replace("T", " ") for text in texts.tolist()]
    return [key if type(key) is str else format_level(key) for key in keys.tolist()]


def make_object_array(values: Sequence[Any]) -> Array:
    return np.fromiter(values, dtype=object, count=len(values))


def encode_keys(values: Array) -> EncodedIds:
    """Encode an array of keys, which has no missing values."""
    if values.dtype.kind == "O":
        encoded = _core.encode_objects(values)
        return EncodedIds(encoded.codes, (make_object_array(encoded.keys),), False)
    encoded = _core.Column.from_numpy(values).encode()
    return EncodedIds(encoded.codes, (np.asarray(encoded.keys).astype(values.dtype),), encoded.has_missing)


def combine_ids(column_ids: Sequence[EncodedIds]) -> EncodedIds:
    """Encode the combinations of keys that occur in the rows."""
    combined = column_ids[0]
    for ids in column_ids[1:]:
        pairs = _core.encode_pairs(combined.codes, ids.codes, ids.key_count)
        first_codes, second_codes = np.divmod(pairs.keys, max(ids.key_count, 1))
        first_keys = [keys[first_codes] for keys in combined.keys]
        second_keys = [keys[second_codes] for keys in ids.keys]
        combined = EncodedIds(pairs.codes, (*first_keys, *second_keys), pairs.has_missing)
    return combined


def encode_union(*key_sets: Keys) -> EncodedIds:
    """Encode the concatenation of `key_sets`. The keys of the result are their union."""
    return combine_ids([encode_keys(_concatenate_keys(arrays)) for arrays in zip(*key_sets, strict=True)])


def _is_integral(array: Array) -> bool:
    """Whether every value is an integer that is safely within the range of int64."""
    return bool((abs(array) < 2**62).all() and not (array % 1).any())


def _concatenate_keys(arrays: Sequence[Array]) -> Array:
    """Keys of different types are converted to their labels, unless one numeric type represents them all exactly."""
    arrays = [array for array in arrays if len(array)] or arrays[:1]
    if {array.dtype.kind for array in arrays} == {"i", "f"}:
        arrays = [array.astype(np.int64) if _is_integral(array) else array for array in arrays]
        has_floats = any(array.dtype.kind == "f" for array in arrays)
        if has_floats and all(array.dtype.kind == "f" or (abs(array) < 2**53).all() for array in arrays):
            return np.concatenate(arrays, dtype=np.float64)
    if len({array.dtype.kind for array in arrays}) == 1:
        return np.concatenate(arrays)
    return make_object_array([label for array in arrays for label in format_levels(array)])


def match_keys(known_keys: Keys, keys: Keys) -> Codes:
    """The index of each of `keys` in `known_keys`, or -1."""
    union = encode_union(known_keys, keys)
    known_count = len(known_keys[0])
    indices = np.full(union.key_count, -1, dtype=np.int32)
    indices[union.codes[:known_count]] = np.arange(known_count)
    return indices[union.codes[known_count:]]


def _convert_to_list(keys: Array) -> list[Any]:
    if keys.dtype == "M8[ns]":
        if _has_nanoseconds(keys).any():
            return list(keys)
        keys = keys.astype("M8[us]")
    values: list[Any] = keys.tolist()
    return values


def convert_to_scalars(keys: Keys) -> list[Any]:
    """Convert `keys` to Python values for lookups: tuples if there are several columns."""
    columns = list(map(_convert_to_list, keys))
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def argsort_keys(keys: Keys) -> Array:
    """The indices that sort `keys` lexicographically, with the first column as the primary key."""
    return np.lexsort(keys[::-1])
