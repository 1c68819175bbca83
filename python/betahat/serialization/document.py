"""The JSON document of a saved fit: its version, its checksum and its size limits."""

import hashlib
import json
import os
import re
from typing import Any

import numpy as np

from betahat._core import VERSION as PACKAGE_VERSION
from betahat.atomic import as_path, write_atomically
from betahat.errors import BetahatError
from betahat.inference.fit_result import FitResult
from betahat.serialization.fields import Field
from betahat.serialization.migrations import MIGRATIONS
from betahat.serialization.result import decode_result, encode_result

FORMAT_NAME = "betahat-fit"
FORMAT_VERSION = 2
MAX_BYTES = 2**31
MAX_DEPTH = 16
MAX_VALUES = 2_000_000
"""Of JSON. Long arrays are single strings, so no fit comes near this, and it bounds the time and memory of parsing."""

# The closing quote is optional so that an unterminated string is scanned once, not once for each quote within it.
_STRING_PATTERN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_PREFIX_PATTERN = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")
_PREFIX_BYTE_COUNT = 4096


def _compute_checksum(document: dict[str, Any]) -> str:
    """Hash the canonical JSON of the other fields, so that a tool may indent the file or reorder its fields."""
    fields = {name: value for name, value in document.items() if name != "sha256"}
    text = json.dumps(fields, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def _parse_json(content: bytes) -> Any:
    """Check the size limits, then parse. Raises `ValueError` with the reason, as a clause whose subject is "it"."""
    if content.count(b'"') > 2 * MAX_VALUES:
        raise ValueError("it is too large")
    without_strings = _STRING_PATTERN.sub(b"", content)
    if len(without_strings) > 32 * MAX_VALUES:
        raise ValueError("it is too large")
    if sum(map(without_strings.count, (b",", b"[", b"{", b"]", b"}"))) > MAX_VALUES:
        raise ValueError(f"it has more than {MAX_VALUES:,} values")
    brackets = np.frombuffer(re.sub(rb"[^][{}]+", b"", without_strings), np.uint8)
    depths = np.where(np.isin(brackets, list(b"[{")), 1, -1).cumsum()
    if depths.max(initial=0) > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    try:
        return json.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"it is truncated or is not valid JSON ({error})") from None


def serialize_result(result: FitResult) -> bytes:
    """Return the content of the saved file."""
    document: dict[str, Any] = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "sha256": "",
        "written_by": PACKAGE_VERSION,
        **encode_result(result),
    }
    document["sha256"] = _compute_checksum(document)
    # One line for each top-level field keeps the formula and the estimates readable in a text editor.
    lines = [f'"{name}":{json.dumps(value, separators=(",", ":"))}' for name, value in document.items()]
    content = ("{" + ",\n".join(lines) + "}\n").encode()
    if len(content) > MAX_BYTES:
        raise BetahatError(
            f"The fit would take {len(content):,} bytes, and a saved fit can have at most {MAX_BYTES:,}."
            " Save tidy() and fixed_effects instead."
        )
    # A fit that exceeds a limit of the decoder must fail now, while it still exists, and not when it is loaded.
    try:
        decode_result(Field(_parse_json(content)))
    except ValueError as error:
        raise BetahatError(f"The fit cannot be saved, since {error}. Save tidy() and glance() instead.") from None
    return content


def deserialize_result(content: bytes, name: str) -> FitResult:
    """The inverse of `serialize_result`, for this and every older version. `name` is the subject of error messages."""
    try:
        document = _parse_json(content)
        if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
            raise ValueError("it was not written by Fit.save")
        root = Field(document)
        version = root["version"].read_integer(1)
        if version <= FORMAT_VERSION:
            if document.get("sha256") != _compute_checksum(document):
                raise ValueError("its checksum does not match, so it has changed since it was saved")
            for older_version in range(version, FORMAT_VERSION):
                MIGRATIONS[older_version](root)
            return decode_result(root)
    except ValueError as error:
        raise BetahatError(
            f"{name} is damaged or is not a saved fit: {error}. Restore it from a copy, or fit and save again."
        ) from None
    raise BetahatError(
        f"{name} has version {version} of the format, which is newer than this betahat ({PACKAGE_VERSION}) can read:"
        f" it reads up to version {FORMAT_VERSION}. To upgrade, run python -m pip install . in an up-to-date clone of"
        " betahat."
    )


def save_result(result: FitResult, path: str | os.PathLike[str]) -> None:
    write_atomically(as_path(path), serialize_result(result))


def load_result(path: str | os.PathLike[str]) -> FitResult:
    file_path = as_path(path)
    try:
        byte_count = file_path.stat().st_size
        if not file_path.is_file():
            raise BetahatError(f"{path} is not a regular file. Give the name of a file that Fit.save wrote.")
        if byte_count > MAX_BYTES:
            raise BetahatError(
                f"{path} is too large to be a saved fit: {byte_count:,} bytes, past the limit of {MAX_BYTES:,}."
            )
        with file_path.open("rb") as file:
            if not _PREFIX_PATTERN.match(file.read(_PREFIX_BYTE_COUNT)):
                raise BetahatError(
                    f"{path} is damaged or is not a saved fit: it does not start as Fit.save writes one."
                )
            file.seek(0)
            content = file.read(byte_count)
    except OSError as error:
        raise BetahatError(f"{path} cannot be read: {error.strerror}.") from error
    return deserialize_result(content, str(path))
