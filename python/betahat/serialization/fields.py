"""The JSON encodings of numbers, arrays and keys, and readers that validate their type, size and range."""

import base64
import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from betahat._core import ExtendedVector
from betahat.arrays import Array, Floats
from betahat.sources.ids import make_object_array

_NON_FINITE_TEXTS = ("nan", "inf", "-inf")
_NUMERIC_TYPE_NAMES = {"b": "boolean", "i": "integer", "u": "unsigned", "f": "float"}
"""By numpy's `dtype.kind`."""
_NUMERIC_DTYPES = {"boolean": "?", "integer": "<i8", "unsigned": "<u8", "float": "<f8"}
_TIME_TYPE_NAMES = {"M": "datetime", "m": "duration"}
"""By numpy's `dtype.kind`."""
_TIME_KINDS = {type_name: kind for kind, type_name in _TIME_TYPE_NAMES.items()}
_TIME_UNITS = ("D", "s", "ms", "us", "ns")


def encode_number(value: float) -> float | str:
    """JSON has no NaN or infinity, so those are strings. Python writes any other float so that it round-trips."""
    return float(value) if math.isfinite(value) else str(float(value))


def encode_array(values: Any, dtype: str = "<f8") -> str:
    """Return the base64 of `values` as `dtype`, in row-major order."""
    return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()


def encode_extended(vector: ExtendedVector) -> dict[str, str | None]:
    low = vector.low
    return {"high": encode_array(vector.high), "low": encode_array(low) if low.any() else None}


def encode_key_array(keys: Array) -> dict[str, str]:
    kind = keys.dtype.kind
    if kind in _NUMERIC_TYPE_NAMES:
        type_name = _NUMERIC_TYPE_NAMES[kind]
        return {"type": type_name, "values": encode_array(keys, _NUMERIC_DTYPES[type_name])}
    if kind in _TIME_TYPE_NAMES:
        unit, _ = np.datetime_data(keys.dtype)
        return {"type": _TIME_TYPE_NAMES[kind], "unit": unit, "values": encode_array(keys, "<i8")}
    texts = keys.tolist()
    joined_text = base64.b64encode("".join(texts).encode(errors="surrogatepass")).decode()
    return {"type": "text", "values": joined_text, "lengths": encode_array(list(map(len, texts)), "<u4")}


@dataclass(frozen=True)
class Field:
    """An untrusted JSON value. Each `read_` method raises a `ValueError` that names `path` if the value is invalid."""

    value: Any
    path: str = ""

    def require(self, condition: Any, expected: str) -> None:
        """`expected` completes the message "`path` must be ..."."""
        if not condition:
            raise ValueError(f"{self.path} must be {expected}")

    def __getitem__(self, name: str) -> "Field":
        self.require(isinstance(self.value, dict) and name in self.value, f"an object with the field {name!r}")
        return Field(self.value[name], f"{self.path}.{name}".lstrip("."))

    @property
    def is_null(self) -> bool:
        return self.value is None

    def read_object(self) -> dict[str, Any]:
        """Return the parsed object itself, not a copy."""
        self.require(isinstance(self.value, dict), "an object")
        return self.value

    def read_list(self, max_count: int, min_count: int = 0) -> list["Field"]:
        count_text = f"{min_count:,}" if min_count == max_count else f"{min_count:,} to {max_count:,}"
        is_valid = isinstance(self.value, list) and min_count <= len(self.value) <= max_count
        self.require(is_valid, f"a list of {count_text} entries")
        return [Field(entry, f"{self.path}[{index}]") for index, entry in enumerate(self.value)]

    def read_exact_list(self, count: int) -> list["Field"]:
        return self.read_list(count, count)

    def read_text(self) -> str:
        self.require(isinstance(self.value, str), "text")
        return str(self.value)

    def read_texts(self, max_count: int, min_count: int = 0) -> list[str]:
        return [entry.read_text() for entry in self.read_list(max_count, min_count)]

    def read_choice(self, choices: Collection[str]) -> str:
        text = self.read_text()
        self.require(text in choices, f"one of {', '.join(choices)}")
        return text

    def read_boolean(self) -> bool:
        self.require(isinstance(self.value, bool), "true or false")
        return bool(self.value)

    def read_integer(self, minimum: int = 0, maximum: int = 2**53) -> int:
        is_valid = type(self.value) is int and minimum <= self.value <= maximum
        self.require(is_valid, f"an integer from {minimum} to {maximum}")
        return int(self.value)

    def read_number(self) -> float:
        """The result may be NaN or infinite."""
        self.require(isinstance(self.value, float) or self.value in _NON_FINITE_TEXTS, "a floating-point number")
        return float(self.value)

    def read_numbers(self, count: int) -> list[float]:
        return [entry.read_number() for entry in self.read_exact_list(count)]

    def read_finite(self, minimum: float = -math.inf) -> float:
        value = self.read_number()
        expected = "finite" if minimum == -math.inf else f"finite and at least {minimum}"
        self.require(math.isfinite(value) and value >= minimum, expected)
        return value

    def _read_bytes(self) -> bytes:
        text = self.read_text()
        try:
            return base64.b64decode(text, validate=True)
        except ValueError:
            raise ValueError(f"{self.path} must be base64") from None

    def read_array(self, count: int, dtype: str) -> Array:
        """Return a writable array in native byte order."""
        content = self._read_bytes()
        stored_dtype = np.dtype(dtype)
        self.require(len(content) == count * stored_dtype.itemsize, f"an array of {count:,} entries")
        # Casting booleans from bytes normalizes every nonzero byte to 1.
        return np.frombuffer(content, "u1" if dtype == "?" else stored_dtype).astype(stored_dtype.newbyteorder("="))

    def read_floats(self, count: int, minimum: float = -math.inf, allow_non_finite: bool = False) -> Floats:
        values = self.read_array(count, "<f8")
        self.require(allow_non_finite or np.isfinite(values).all(), "finite")
        self.require(not (values < minimum).any(), f"at least {minimum}")
        return values

    def read_extended(self, count: int, allow_non_finite: bool = False) -> ExtendedVector:
        high = self["high"].read_floats(count, allow_non_finite=allow_non_finite)
        if self["low"].is_null:
            return ExtendedVector(high)
        return ExtendedVector(high, self["low"].read_floats(count, allow_non_finite=allow_non_finite))

    def read_key_array(self, count: int) -> Array:
        type_name = self["type"].read_choice([*_NUMERIC_DTYPES, *_TIME_KINDS, "text"])
        values = self["values"]
        if type_name in _NUMERIC_DTYPES:
            return values.read_array(count, _NUMERIC_DTYPES[type_name])
        if type_name in _TIME_KINDS:
            unit = self["unit"].read_choice(_TIME_UNITS)
            return values.read_array(count, "<i8").view(f"{_TIME_KINDS[type_name]}8[{unit}]")
        joined_text = values._read_bytes().decode(errors="surrogatepass")
        offsets = [0, *self["lengths"].read_array(count, "<u4").cumsum(dtype=np.int64).tolist()]
        values.require(offsets[-1] == len(joined_text), "as long as the sum of its lengths")
        return make_object_array([joined_text[start:end] for start, end in pairwise(offsets)])
