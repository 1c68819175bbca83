"""CSV files, read by DuckDB.

Its sniffer proposes each file's layout and types. The passes then read strictly by that proposal, so a line that does
not conform to it is an error.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from betahat.errors import BetahatError, import_optional, make_unreadable_column_error, suggest_name, validate_choice
from betahat.formula.numeric_text import is_numeric_text
from betahat.sources.batch import Batch
from betahat.sources.column_types import ColumnType
from betahat.sources.columns import Column, as_column
from betahat.sources.csv_layout import (
    CONVERSION_HINT,
    KINDS_BY_SQL_TYPE,
    LAYOUT_HINT,
    NUMBER_FORMAT_HINT,
    PADDED_QUOTES_PATTERN,
    CsvLayout,
    CsvOptions,
    build_column_options,
    build_query,
    open_connection,
    sniff_layout,
    translate_read_errors,
)
from betahat.sources.files import File, Paths, find_files, make_missing_column_error
from betahat.sources.key_types import PLAIN, KeyType
from betahat.sources.queries import read_arrow_tables
from betahat.sources.stream import SplitIterator, StreamSource, compute_batch_size, make_splits

_DATE_PATTERN = re.compile(r"\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{2,4}|\d{4}[-/.]\d{1,2}[-/.]\d")
_MAX_LISTED_NAMES = 8


class CsvSource(StreamSource):
    """CSV files to pass as `data`. `csv` creates it."""

    error_hint = NUMBER_FORMAT_HINT

    def __init__(self, files: Sequence[File], options: CsvOptions) -> None:
        self._options = options
        self._sql_types: dict[str, str] = {}
        with open_connection() as connection:
            self._layouts = [sniff_layout(connection, file, options) for file in files]
        for name in options.sql_types:
            self.require_column(name)

    def get_column_names(self) -> Sequence[str]:
        return self._layouts[0].names

    def require_column(self, name: str) -> None:
        if name not in self:
            names = self.get_column_names()
            name_list = ", ".join(repr(known_name[:60]) for known_name in names[:_MAX_LISTED_NAMES])
            if len(names) > _MAX_LISTED_NAMES:
                name_list += ", ..."
            raise BetahatError(
                f"{self._layouts[0].file.name} has no column {name!r}.{suggest_name(name, names)}"
                f" Its header was read as {name_list}.{LAYOUT_HINT}"
            )

    def get_max_worker_threads(self) -> int:
        return 1

    def _resolve_sql_type(self, name: str) -> str:
        """The type with which the column is read from every file."""
        sql_types = set()
        for layout in self._layouts:
            file = layout.file
            count = layout.names.count(name)
            if not count:
                raise make_missing_column_error(file, name, self._layouts[0].file)
            if count > 1:
                raise BetahatError(f"{file.name} has {count} columns called {name!r}. Pass names= and skip=.")
            sql_type = self._options.sql_types.get(name, layout.sql_types[layout.names.index(name)])
            if sql_type in layout.guessed_formats:
                option = f'{sql_type.lower()}format="{layout.guessed_formats[sql_type]}"'
                raise make_unreadable_column_error(
                    name,
                    f"of {file.name} holds dates that are not written as 2024-12-31, so the order of day and month is"
                    f" a guess. Pass it, as in bh.csv(path, {option})",
                )
            sql_types.add(sql_type)
        return next(sql_type for sql_type in KINDS_BY_SQL_TYPE if sql_type in sql_types)

    def get_schema(self, columns: Sequence[str]) -> dict[str, ColumnType]:
        self._sql_types |= {name: self._resolve_sql_type(name) for name in columns if name not in self._sql_types}
        return {name: _convert_sql_type(self._sql_types[name]) for name in columns}

    def check_levels(self, name: str, levels: Sequence[str]) -> None:
        if name in self._options.sql_types:
            return
        location = self._layouts[0].file.name
        if len(self._layouts) > 1:
            location += " and the other files"
        factor_hint = f' If each value is a level, write factor({name}) or pass types={{"{name}": "VARCHAR"}}.'
        numeric_levels = [level for level in levels if is_numeric_text(level)]
        if numeric_levels and 2 * len(numeric_levels) >= len(levels):
            example = min(set(levels) - set(numeric_levels), default=max(numeric_levels, key=len))
            raise BetahatError(
                f"Column {name!r} of {location} looks like numbers but was read as text; it holds {example!r}."
                f"{NUMBER_FORMAT_HINT}{factor_hint}"
            )
        date_count = sum(bool(_DATE_PATTERN.match(level)) for level in levels)
        if 2 * date_count > len(levels):
            raise BetahatError(
                f"Column {name!r} of {location} looks like dates but was read as text; it holds {levels[0]!r}."
                f' Pass their format, as in bh.csv(path, dateformat="%d %b %Y").{factor_hint}'
            )

    def iter_splits(self, columns: Sequence[str]) -> SplitIterator:
        for layout in self._layouts:
            yield from make_splits(self._read_file(layout, columns), layout.file.name)

    def _read_file(self, layout: CsvLayout, columns: Sequence[str]) -> Iterator[Batch]:
        column_indices = [layout.names.index(name) for name in columns]
        reader_types = ["VARCHAR"] * len(layout.names)
        for name, index in zip(columns, column_indices, strict=True):
            # Integers and booleans are read as text, which `_make_batch` parses.
            if self._sql_types[name] not in ("BIGINT", "BOOLEAN"):
                reader_types[index] = self._sql_types[name]
        select_list = ", ".join(f"c{index}" for index in column_indices or [0])
        options = layout.reader_options | build_column_options(reader_types)
        with translate_read_errors(layout.file, layout.names), open_connection() as connection:
            relation = build_query(connection, select_list, "read_csv", layout.file, options)
            for table in read_arrow_tables(relation.to_arrow_reader(compute_batch_size(columns)), columns):
                yield self._make_batch(layout, table.rename_columns(columns or [""]))

    def _make_batch(self, layout: CsvLayout, table: Any) -> Batch:
        def read_column(name: str) -> Column:
            values = table.column(name)
            sql_type = self._sql_types[name]
            if sql_type == "BIGINT":
                return as_column(_parse_numbers(_trim_fields(values, layout), name, layout))
            if sql_type == "BOOLEAN":
                with translate_read_errors(layout.file):
                    return as_column(_trim_fields(values, layout).cast("bool"))
            if sql_type != "VARCHAR":
                return as_column(values)
            encoded = values.combine_chunks().dictionary_encode()
            compute = import_optional("pyarrow.compute", "files")
            unquoted = compute.replace_substring_regex(encoded.dictionary, PADDED_QUOTES_PATTERN, r"\1")
            return as_column(_trim_fields(unquoted, layout).take(encoded.indices))

        return Batch(read_column, len(table))


def _convert_sql_type(sql_type: str) -> ColumnType:
    key_type = KeyType(time_zone="UTC") if sql_type == "TIMESTAMPTZ" else PLAIN
    return ColumnType(KINDS_BY_SQL_TYPE[sql_type], key_type=key_type)


def _trim_fields(texts: Any, layout: CsvLayout) -> Any:
    """Strip whitespace, and replace each field that is then a null string with null."""
    pyarrow = import_optional("pyarrow", "files")
    compute = import_optional("pyarrow.compute", "files")
    texts = compute.utf8_trim_whitespace(texts)
    null_strings = pyarrow.array(layout.reader_options["nullstr"], pyarrow.string())
    return compute.if_else(compute.is_in(texts, null_strings), None, texts)


def _parse_numbers(texts: Any, name: str, layout: CsvLayout) -> Any:
    """Parse a column whose first rows are integers: as int64 if possible, and otherwise as float64.

    With BIGINT DuckDB would round or reject a later fraction, and with DOUBLE it would merge large ids.
    """
    pyarrow = import_optional("pyarrow", "files")
    compute = import_optional("pyarrow.compute", "files")
    if "thousands" in layout.reader_options:
        texts = compute.replace_substring(texts, layout.reader_options["thousands"], "")
    try:
        return texts.cast(pyarrow.int64())
    except pyarrow.ArrowInvalid:
        texts = compute.replace_substring(texts, layout.reader_options.get("decimal_separator", "."), ".")
    try:
        return texts.cast(pyarrow.float64())
    except pyarrow.ArrowInvalid as error:
        raise BetahatError(
            f"Column {name!r} of {layout.file.name} holds numbers and something else: {error}.{CONVERSION_HINT}"
        ) from None


def build_csv_options(
    overrides: Mapping[str, Any] | None = None,
    types: Mapping[str, str] | None = None,
    names: Sequence[str] | None = None,
) -> CsvOptions:
    """`overrides` has options of DuckDB's `read_csv`, in which `None` selects the default."""
    # The sniffer could select an apostrophe as the quote or # as the comment character, and either would lose rows.
    reader_options: dict[str, Any] = {"header": names is None, "quote": '"', "comment": "", "nullstr": ["NA"]}
    reader_options |= {name: value for name, value in (overrides or {}).items() if value is not None}
    null_strings = reader_options["nullstr"]
    if isinstance(null_strings, str):
        null_strings = [null_strings]
    reader_options["nullstr"] = ["", *null_strings]
    reader_options.setdefault("escape", reader_options["quote"])
    sql_types = {
        name: validate_choice(f"The type of {name}", str(sql_type).upper(), KINDS_BY_SQL_TYPE)
        for name, sql_type in (types or {}).items()
    }
    return CsvOptions(reader_options, sql_types, names)


def csv(
    path: Paths,
    *,
    delim: str | None = None,
    skip: int | None = None,
    decimal_separator: Literal[".", ","] | None = None,
    thousands: str | None = None,
    nullstr: str | Sequence[str] | None = None,
    encoding: Literal["utf-8", "utf-16", "latin-1"] | None = None,
    quote: str | None = None,
    escape: str | None = None,
    comment: str | None = None,
    null_padding: bool | None = None,
    dateformat: str | None = None,
    timestampformat: str | None = None,
    types: Mapping[str, str] | None = None,
    names: Sequence[str] | None = None,
) -> CsvSource:
    """CSV files as a value for `data`, with options of DuckDB's `read_csv`.

    The files are read in batches, so they may be larger than memory.

    Args:
        path: A file, a glob, a directory or a list of those. A list keeps its order, and the matches of each entry are
            sorted by name.
        delim: The field delimiter. By default DuckDB detects it.
        skip: The number of lines above the header.
        decimal_separator: "." (the default) or ",".
        thousands: The digit group separator.
        nullstr: The strings that denote a missing value, in addition to an empty field. The default is "NA".
        encoding: "utf-8" (the default), "utf-16" or "latin-1".
        quote: The character that encloses a field that contains the delimiter. The default is a double quote.
        escape: The character that precedes a quote inside a quoted field. The default is the quote itself.
        comment: The character that starts a comment. By default there are no comments.
        null_padding: Whether a line may have too few fields, in which case the remaining values are missing.
        dateformat: The format of dates that are not written as 2024-12-31, such as "%d/%m/%Y".
        timestampformat: The same for dates with times.
        types: The types of some columns, by name: "VARCHAR", "DOUBLE", "BIGINT", "BOOLEAN", "DATE", "TIMESTAMP" or
            "TIMESTAMPTZ".
        names: The names of all the columns, for files that have no header.

    Returns:
        A source that can be passed as `data` any number of times, while the files are unchanged.

    Example:
        bh.lm("y ~ x", bh.csv("sales.csv", delim=";", decimal_separator=","))
    """
    overrides = {
        "delim": delim,
        "skip": skip,
        "decimal_separator": decimal_separator,
        "thousands": thousands,
        "nullstr": nullstr,
        "encoding": encoding,
        "quote": quote,
        "escape": escape,
        "comment": comment,
        "null_padding": null_padding,
        "dateformat": dateformat,
        "timestampformat": timestampformat,
    }
    return CsvSource(find_files(path), build_csv_options(overrides, types, names))
