"""Resolves paths, globs and directories to files, and detects later changes to those files."""

import glob
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from betahat.errors import BetahatError

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_CSV_SUFFIXES = tuple(
    suffix + compression for suffix in (".csv", ".tsv", ".txt", ".tab") for compression in ("", ".gz", ".zst")
)
_WILDCARD_PATTERN = r"[*?[]"

_PANDAS_READERS = {
    **dict.fromkeys((".feather", ".arrow", ".ipc"), ("Feather", "read_feather")),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), ("spreadsheet", "read_excel")),
    **dict.fromkeys((".sas7bdat", ".xpt"), ("SAS", "read_sas")),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), ("JSON", "read_json")),
    ".dta": ("Stata", "read_stata"),
    ".sav": ("SPSS", "read_spss"),
    ".orc": ("ORC", "read_orc"),
    ".h5": ("HDF5", "read_hdf"),
}
"""By suffix, the formats that are not read by path, each with the pandas function that reads it."""

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class StatSignature(NamedTuple):
    size: int
    modification_time_ns: int
    inode: int


class File(NamedTuple):
    name: str
    """The path as error messages print it."""
    path: str
    """Absolute, so that a later change of the working directory has no effect."""
    directories: tuple[str, ...]
    """The path components between the directory or glob that the user passed and the file."""
    stat_signature: StatSignature

    def verify_unchanged(self) -> None:
        if _read_stat_signature(self.name, self.path) != self.stat_signature:
            raise BetahatError(f"{self.name} has changed since it was first read. Fit again once it is complete.")

    @property
    def format(self) -> str | None:
        path = self.path.lower()
        if path.endswith(_PARQUET_SUFFIXES):
            return "Parquet"
        return "CSV" if path.endswith(_CSV_SUFFIXES) else None


def _read_stat_signature(name: str, path: str) -> StatSignature:
    try:
        status = os.stat(path)
    except OSError as error:
        raise BetahatError(f"{name} cannot be read: {error.strerror}.") from None
    if not os.path.isfile(path):
        raise BetahatError(f"{name} is not a regular file, so it cannot be read more than once.")
    return StatSignature(status.st_size, status.st_mtime_ns, status.st_ino)


def _make_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Sorts part.2 before part.10."""
    tokens = re.split(r"([0-9]+)", name)
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], name


def _expand_path(path: str) -> list[File]:
    if "://" in path:
        raise BetahatError(
            f"{path} is not a local path. Download it, or pass a polars LazyFrame, a DuckDB relation or a Dask frame"
            " that reads it."
        )
    pattern = os.path.expanduser(path)
    if os.path.isdir(pattern):
        root = pattern
        matches = glob.glob(os.path.join(glob.escape(pattern), "**"), recursive=True)
    elif os.path.exists(pattern) or not re.search(_WILDCARD_PATTERN, pattern):
        return [File(path, os.path.abspath(pattern), (), _read_stat_signature(path, pattern))]
    else:
        root = os.path.dirname(re.split(_WILDCARD_PATTERN, pattern)[0])
        matches = glob.glob(pattern, recursive=True)
    files = []
    for name in sorted(set(matches), key=_make_natural_sort_key):
        components = os.path.relpath(name, root or os.curdir).split(os.sep)
        # Spark and Dask write metadata next to the data, as _SUCCESS, _metadata and _temporary.
        is_metadata = root == pattern and any(
            component.startswith("_") and "=" not in component for component in components
        )
        if not is_metadata and not os.path.isdir(name):
            files.append(File(name, os.path.abspath(name), tuple(components[:-1]), _read_stat_signature(name, name)))
    if not files:
        raise BetahatError(f"There are no files that match {path}.")
    return files


def find_files(paths: Paths) -> list[File]:
    """A list keeps its order; the matches of each entry are sorted by name."""
    entries: Any = paths if isinstance(paths, list | tuple) else [paths]
    if not entries or not all(isinstance(entry, str | os.PathLike) for entry in entries):
        raise BetahatError(f"Files are given as a path, a glob, a directory or a list of those, not {paths!r}.")
    return [file for entry in entries for file in _expand_path(os.fspath(entry))]


def detect_format(files: Sequence[File]) -> str:
    """The format that the suffixes of all `files` indicate: "Parquet" or "CSV"."""
    for file in files:
        suffix = os.path.splitext(file.path)[1].lower()
        if suffix in _PANDAS_READERS:
            format_name, reader = _PANDAS_READERS[suffix]
            raise BetahatError(
                f"{file.name} is a {format_name} file, and only Parquet and CSV files are read by path."
                f" Read it into a frame first, as with pandas.{reader}(path)."
            )
        if file.format is None:
            raise BetahatError(
                f"{file.name} does not end in .parquet or .csv. Leave it out with a glob such as *.parquet, or name"
                " its format with bh.parquet(path) or bh.csv(path)."
            )
        if file.format != files[0].format:
            raise BetahatError(f"{files[0].name} and {file.name} have different formats. Use a glob that matches one.")
    return str(files[0].format)


def make_missing_column_error(file: File, name: str, first_file: File) -> BetahatError:
    return BetahatError(
        f"{file.name} has no column {name!r}, which {first_file.name} has. All files need the same columns."
    )
