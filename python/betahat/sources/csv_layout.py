"""Detects the layout of a CSV file with DuckDB's sniffer, and builds the queries that read it.

Paths and options are passed to DuckDB as values, never as SQL text, and columns are read under generated names.
"""

import glob
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from betahat import _core
from betahat.errors import BetahatError, import_optional, warn
from betahat.sources.files import File

KINDS_BY_SQL_TYPE = {
    "DOUBLE": "number",
    "BIGINT": "number",
    "TIMESTAMPTZ": "timestamp",
    "TIMESTAMP": "timestamp",
    "DATE": "date",
    "BOOLEAN": "boolean",
    "VARCHAR": "text",
}
"""Where files differ, the type that is first here is used, so that stray text is an error and never makes a factor."""
PADDED_QUOTES_PATTERN = r'^\s+"(.*)"\s*$'
"""A quoted field after leading whitespace, whose quotes DuckDB treats as data."""
_BOOLEAN_SAMPLE_ROWS = 20_480
_DEFAULT_SAMPLE_ROWS = 64
_BOOLEAN_LITERALS = frozenset({"true", "false"})

NUMBER_FORMAT_HINT = (
    ' In a CSV file, pass bh.csv(path, decimal_separator=",") for decimal commas, thousands="," for grouped digits,'
    ' nullstr=["NA", "n/a"] for words that mean a missing value, or skip= for lines above the header.'
)
LAYOUT_HINT = (
    ' With bh.csv(path, ...), pass skip= for lines above the header, delim=";" for the separator, names=[...] if there'
    ' is no header, comment="#" for comment lines, or null_padding=True for short lines.'
)
CONVERSION_HINT = NUMBER_FORMAT_HINT + ' To read a column as text, pass types={"name": "VARCHAR"}.'
_HINTS_BY_ERROR_PATTERN = {
    "unicode|utf-?8|encod": ' Pass its encoding, as in bh.csv(path, encoding="latin-1") or encoding="utf-16".',
    r"Original Line:\s*;": " That line has nothing but spaces. Delete it.",
    "when sniffing": " Its lines may differ in their endings, their quotes or their number of fields." + LAYOUT_HINT,
    "convert|failed to parse": CONVERSION_HINT,
    "": LAYOUT_HINT,
}
"""The first pattern that matches the message of DuckDB or pyarrow selects the hint."""


class CsvOptions(NamedTuple):
    reader_options: dict[str, Any]
    """Options of DuckDB's `read_csv`."""
    sql_types: Mapping[str, str]
    """The types that the user has specified, by column name."""
    names: Sequence[str] | None


class CsvLayout(NamedTuple):
    file: File
    reader_options: dict[str, Any]
    names: list[str]
    sql_types: list[str]
    guessed_formats: dict[str, str]
    """For DATE and TIMESTAMP, a format that the sniffer has only guessed."""


@contextmanager
def translate_read_errors(file: File, names: Sequence[str] = ()) -> Iterator[None]:
    """`names` replace the generated column names in the message. A change to `file` takes precedence over errors."""
    duckdb = import_optional("duckdb", "files")
    pyarrow = import_optional("pyarrow", "files")
    file.verify_unchanged()
    try:
        yield
    except (duckdb.Error, pyarrow.ArrowException, OSError, UnicodeError) as error:
        file.verify_unchanged()
        # The rest of DuckDB's message suggests options that skip rows, and lists all its settings.
        cause = re.split(r"\n\s*(?:\n|Possible|It was not|The search)", str(error))[0].strip().replace("\n", "; ")
        if names:
            cause = re.sub(r'(?<=column )"c(\d+)"', lambda match: repr(names[int(match[1])]), cause)
        hint = next(
            hint for pattern, hint in _HINTS_BY_ERROR_PATTERN.items() if re.search(pattern, cause, re.IGNORECASE)
        )
        raise BetahatError(f"{file.name} cannot be read as CSV: {cause[:600].rstrip('.')}.{hint}") from None
    file.verify_unchanged()


def open_connection() -> Any:
    config = {"threads": _core.get_thread_count(), "autoinstall_known_extensions": False}
    connection = import_optional("duckdb", "files").connect(config=config)
    return connection.execute("SET enable_progress_bar = false")


def build_query(
    connection: Any, select_list: str, function: str, file: File, options: dict[str, Any], limit_clause: str = ""
) -> Any:
    """A relation that calls the table function `function` on `file`."""
    # A query with parameters may be materialized at once, whereas one that reads a variable is streamed.
    connection.execute("SET VARIABLE csv = $1", [{"path": glob.escape(file.path), **options}])
    arguments = "".join(f", {name} = getvariable('csv')['{name}']" for name in options)
    return connection.sql(f"SELECT {select_list} FROM {function}(getvariable('csv')['path']{arguments}) {limit_clause}")


def build_column_options(sql_types: Sequence[str]) -> dict[str, Any]:
    """Options that disable detection, and read the columns with `sql_types` under the names c0, c1, ..."""
    columns = {f"c{index}": sql_type for index, sql_type in enumerate(sql_types)}
    return {"auto_detect": False, "hive_partitioning": False, "columns": columns}


def _strip_padding(text: str | None) -> str:
    return re.sub(PADDED_QUOTES_PATTERN, r"\1", text or "").strip()


def _run_sniffer(connection: Any, file: File, reader_options: dict[str, Any]) -> Any:
    """Return the delimiter, the number of lines above the header, the columns, and the date and timestamp formats."""
    fields = "Delimiter, SkipRows, Columns, DateFormat, TimestampFormat"
    options = reader_options | {"auto_type_candidates": list(KINDS_BY_SQL_TYPE)}
    result = build_query(connection, fields, "sniff_csv", file, options).fetchall()[0]
    columns = result[2]
    if len(columns) == 1:
        # One ragged line makes the file look like one column. The passes report that line, and skip nothing.
        result = build_query(connection, fields, "sniff_csv", file, options | {"ignore_errors": True}).fetchall()[0]
    return result


def _read_text_sample(connection: Any, file: File, reader_options: dict[str, Any], sql_types: list[str]) -> Any:
    """Read the first lines, including the header, as an Arrow table of text."""
    options = reader_options | build_column_options(["VARCHAR"] * len(sql_types))
    options |= {"header": False, "nullstr": [""], "ignore_errors": True}
    row_count = _BOOLEAN_SAMPLE_ROWS if "BOOLEAN" in sql_types else _DEFAULT_SAMPLE_ROWS
    return build_query(connection, "*", "read_csv", file, options, f"LIMIT {row_count}").to_arrow_table()


def _correct_boolean_type(sql_type: str, values: Sequence[str | None], null_strings: Sequence[str]) -> str:
    """Choose between BOOLEAN and VARCHAR, from the sniffer's `sql_type` and a sample of distinct `values`."""
    literals = {text.lower() for text in map(_strip_padding, values) if text not in null_strings}
    if sql_type == "BOOLEAN" and not literals <= _BOOLEAN_LITERALS:
        # DuckDB reads "yes" and "F" as booleans. Their levels would lose their labels, and a later "M" would fail.
        return "VARCHAR"
    if literals and literals <= _BOOLEAN_LITERALS and any(value and value != value.strip() for value in values):
        # DuckDB reads padded booleans as text.
        return "BOOLEAN"
    return sql_type


def sniff_layout(connection: Any, file: File, options: CsvOptions) -> CsvLayout:
    if not file.stat_signature.size:
        raise BetahatError(f"{file.name} is empty.")
    with translate_read_errors(file):
        delimiter, skipped_line_count, columns, *time_formats = _run_sniffer(connection, file, options.reader_options)
        reader_options = options.reader_options | {"delim": delimiter, "skip": skipped_line_count}
        sql_types = [column["type"].replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ") for column in columns]
        sample = _read_text_sample(connection, file, reader_options, sql_types)
    header = [_strip_padding(column[0].as_py()) if len(column) else "" for column in sample.columns]
    names = list(options.names or (name or f"column{index}" for index, name in enumerate(header)))
    if len(names) != len(sql_types):
        raise BetahatError(f"{file.name} has {len(sql_types)} columns, but names has {len(names)}.")
    first_data_row = 1 if reader_options["header"] else 0
    for index, sql_type in enumerate(sql_types):
        if sql_type in ("BOOLEAN", "VARCHAR"):
            values = sample.column(index)[first_data_row:].unique().to_pylist()
            sql_types[index] = _correct_boolean_type(sql_type, values, reader_options["nullstr"])
    if skipped_line_count and "skip" not in options.reader_options:
        warn(
            f"The header of {file.name} seems to be line {skipped_line_count + 1}, so what is above it is not read."
            f" To confirm that, pass bh.csv(path, skip={skipped_line_count})."
        )
    guessed_formats = {
        sql_type: time_format
        for sql_type, time_format in zip(("DATE", "TIMESTAMP"), time_formats, strict=True)
        if time_format and not time_format.startswith("%Y-%m-%d") and f"{sql_type.lower()}format" not in reader_options
    }
    return CsvLayout(file, reader_options, names, sql_types, guessed_formats)
