"""Parquet files, read by pyarrow. Each thread decodes a separate row group, one batch at a time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote

from betahat import _core
from betahat.errors import BetahatError, import_optional
from betahat.sources import in_memory
from betahat.sources.batch import Batch
from betahat.sources.column_types import ColumnType, infer_column_types, make_type_mismatch_error
from betahat.sources.columns import Column
from betahat.sources.files import File, Paths, find_files, make_missing_column_error
from betahat.sources.stream import LocatedBatch, SplitIterator, StreamSource, compute_batch_size

_BUFFER_BYTES = 1 << 16
"""With any buffer, pyarrow reads one page at a time. Without one it reads entire column chunks of a row group."""
_MAX_DICTIONARY_BYTES_PER_ROW = 2
"""A text column chunk that is smaller than this is stored as codes into a small dictionary."""
_INDEX_COLUMN_PATTERN = r"__(index_level_\d+|null_dask_index)__"
_INTEGER_PATTERN = r"0|-?[1-9][0-9]{0,17}"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class _ObservedType(NamedTuple):
    column_type: ColumnType
    file_name: str


@contextmanager
def _translate_read_errors(file: File) -> Iterator[None]:
    """A change to `file` takes precedence over any other error."""
    file.verify_unchanged()
    try:
        yield
    except (OSError, import_optional("pyarrow", "files").ArrowException) as error:
        file.verify_unchanged()
        raise BetahatError(f"{file.name} cannot be read as Parquet. It may be truncated or damaged: {error}") from None
    file.verify_unchanged()


@contextmanager
def _open_file(file: File, metadata: Any = None, dictionary_columns: Sequence[str] = ()) -> Iterator[Any]:
    pyarrow_parquet = import_optional("pyarrow.parquet", "files")
    with _translate_read_errors(file), import_optional("pyarrow", "files").OSFile(file.path) as handle:
        yield pyarrow_parquet.ParquetFile(
            handle,
            metadata=metadata,
            read_dictionary=dictionary_columns,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )


def _parse_partition_columns(files: Sequence[File]) -> dict[str, Any]:
    """For each Hive partition column, as in the directory year=2024, an Arrow array with its value for each file."""
    pyarrow = import_optional("pyarrow", "files")
    partitions = [dict(name.split("=", 1) for name in file.directories if "=" in name) for file in files]
    columns = {}
    for name in partitions[0]:
        for file, partition in zip(files, partitions, strict=True):
            if name not in partition:
                raise make_missing_column_error(file, name, files[0])
        texts = [None if partition[name] == _NULL_PARTITION else unquote(partition[name]) for partition in partitions]
        is_integer = all(text is None or re.fullmatch(_INTEGER_PATTERN, text) for text in texts)
        arrow_type = pyarrow.int64() if is_integer else pyarrow.string()
        columns[unquote(name)] = pyarrow.array(texts, pyarrow.string()).cast(arrow_type)
    return columns


def _convert_field_type(field: Any) -> ColumnType:
    pyarrow = import_optional("pyarrow", "files")
    table = pyarrow.Table.from_arrays([pyarrow.nulls(0, field.type)], schema=pyarrow.schema([field]))
    return ColumnType.from_column(in_memory.from_pyarrow(table).batch.get_column(field.name))


class ParquetSource(StreamSource):
    """Parquet files to pass as `data`. `parquet` creates it."""

    def __init__(self, files: Sequence[File]) -> None:
        self._files = files
        self._arrow_schemas: list[Any] = []
        self._row_group_count = 0
        self._column_types: dict[str, ColumnType] = {}
        row_count = 0
        for file in files:
            # Footers can be large, so they are not retained: each pass reads them again.
            with _open_file(file) as reader:
                schema = reader.schema_arrow.remove_metadata()
                if self._arrow_schemas and schema == self._arrow_schemas[0]:
                    schema = self._arrow_schemas[0]  # Equal schemas are stored once.
                self._arrow_schemas.append(schema)
                self._row_group_count += reader.num_row_groups
                row_count += reader.metadata.num_rows
        self.row_count = row_count
        stored_columns = [
            name for name in self._arrow_schemas[0].names if not re.fullmatch(_INDEX_COLUMN_PATTERN, name)
        ]
        self._partition_columns = {
            name: values for name, values in _parse_partition_columns(files).items() if name not in stored_columns
        }
        self._names = [*stored_columns, *self._partition_columns]

    def get_column_names(self) -> Sequence[str]:
        return self._names

    def get_max_worker_threads(self) -> int:
        return self._row_group_count if self._row_group_count > 1 else 0

    def get_schema(self, columns: Sequence[str]) -> dict[str, ColumnType]:
        self._column_types |= {
            name: self._infer_column_type(name) for name in columns if name not in self._column_types
        }
        return {name: self._column_types[name] for name in columns}

    def _infer_column_type(self, name: str) -> ColumnType:
        if name in self._partition_columns:
            is_text = self._partition_columns[name].type == import_optional("pyarrow", "files").string()
            return ColumnType("text" if is_text else "number")
        file_groups = self._group_files_by_type(name)
        declared_types = [_convert_field_type(self._arrow_schemas[group[0]].field(name)) for group in file_groups]
        if len(declared_types) == 1 and declared_types[0].kind != "category":
            return declared_types[0]

        # A dictionary's levels are not in the schema, and the type of a column without values is irrelevant.
        observed_types = []
        for group in file_groups:
            observed = self._find_first_observed_type(name, group)
            if observed is not None:
                observed_types.append(observed)
        if not observed_types:
            return declared_types[0]
        first_type, first_file_name = observed_types[0]
        for column_type, file_name in observed_types:
            if column_type.type_category != first_type.type_category:
                raise make_type_mismatch_error(name, column_type, file_name, first_type, first_file_name)
        return next((column_type for column_type, _ in observed_types if column_type.kind != "float32"), first_type)

    def _group_files_by_type(self, name: str) -> list[list[int]]:
        """For each Arrow type that the column has, the indices of the files in which it has that type."""
        file_indices_by_type: dict[Any, list[int]] = {}
        for file_index, (file, schema) in enumerate(zip(self._files, self._arrow_schemas, strict=True)):
            field_indices = schema.get_all_field_indices(name)
            if not field_indices:
                raise make_missing_column_error(file, name, self._files[0])
            if len(field_indices) > 1:
                raise BetahatError(
                    f"{file.name} has {len(field_indices)} columns called {name!r}. Rename the duplicates."
                )
            file_indices_by_type.setdefault(schema.field(field_indices[0]).type, []).append(file_index)
        return list(file_indices_by_type.values())

    def _find_first_observed_type(self, name: str, file_indices: Sequence[int]) -> _ObservedType | None:
        """The type in the first batch in which the column has a value."""
        for split in self._iter_file_splits([name], file_indices):
            for batch, _, file_name in split:
                if column_types := infer_column_types(batch, [name]):
                    return _ObservedType(column_types[name], str(file_name))
        return None

    def iter_splits(self, columns: Sequence[str]) -> SplitIterator:
        return self._iter_file_splits(columns, range(len(self._files)))

    def _iter_file_splits(self, columns: Sequence[str], file_indices: Sequence[int]) -> SplitIterator:
        batch_size = compute_batch_size(columns)
        for file_index in file_indices:
            with _open_file(self._files[file_index]) as reader:
                metadata = reader.metadata
            # Small row groups are read together, since each batch has a fixed cost.
            first_group = 0
            start_row = 0
            end_row = 0
            for group in range(metadata.num_row_groups):
                end_row += metadata.row_group(group).num_rows
                is_last_group = group == metadata.num_row_groups - 1
                if end_row - start_row >= batch_size or (is_last_group and end_row > start_row):
                    row_groups = range(first_group, group + 1)
                    yield self._read_row_groups(file_index, metadata, row_groups, range(start_row, end_row), columns)
                    first_group = group + 1
                    start_row = end_row

    def _read_row_groups(
        self, file_index: int, metadata: Any, row_groups: range, rows: range, columns: Sequence[str]
    ) -> Iterator[LocatedBatch]:
        pyarrow = import_optional("pyarrow", "files")
        file = self._files[file_index]
        stored_columns = [name for name in columns if name not in self._partition_columns]
        dictionary_columns = _select_dictionary_columns(
            metadata.row_group(row_groups[0]), self._arrow_schemas[file_index], stored_columns
        )
        start_row = rows.start
        with _open_file(file, metadata, dictionary_columns) as reader:
            use_threads = self._row_group_count == 1 and _core.get_thread_count() > 1
            batch_size = compute_batch_size(columns)
            for table in reader.iter_batches(batch_size, row_groups, stored_columns, use_threads=use_threads):
                for name in columns:
                    if name in self._partition_columns:
                        value = self._partition_columns[name][file_index]
                        table = table.append_column(name, pyarrow.repeat(value, len(table)))
                batch = _restore_text_columns(in_memory.from_pyarrow(table).batch, dictionary_columns)
                yield LocatedBatch(batch, start_row, file.name)
                start_row += len(table)
        if start_row != rows.stop:
            raise BetahatError(f"{file.name} is damaged: it has fewer rows than its footer says.")


def _select_dictionary_columns(row_group: Any, arrow_schema: Any, columns: Sequence[str]) -> list[str]:
    """The text columns that are faster to read dictionary-encoded."""
    text_columns = {name for name in columns if str(arrow_schema.field(name).type) in ("string", "large_string")}
    if not text_columns:
        return []
    max_size = _MAX_DICTIONARY_BYTES_PER_ROW * row_group.num_rows
    return [
        chunk.path_in_schema
        for chunk in map(row_group.column, range(row_group.num_columns))
        if chunk.total_uncompressed_size < max_size and chunk.path_in_schema in text_columns
    ]


def _restore_text_columns(batch: Batch, dictionary_columns: Sequence[str]) -> Batch:
    """Give `dictionary_columns` the kind "text" of their schema, instead of "category"."""

    def read_column(name: str) -> Column:
        column = batch.get_column(name)
        return Column(column.data, "text") if name in dictionary_columns else column

    return Batch(read_column, batch.row_count) if dictionary_columns else batch


def parquet(path: Paths) -> ParquetSource:
    """Parquet files as a value for `data`, regardless of their suffixes.

    The files are read in batches, so they may be larger than memory. Directories such as `year=2024` define columns.

    Args:
        path: A file, a glob, a directory or a list of those. A list keeps its order, and the matches of each entry are
            sorted by name.

    Returns:
        A source that can be passed as `data` any number of times, while the files are unchanged.

    Example:
        bh.lm("y ~ x", bh.parquet("sales/part-*"))
    """
    return ParquetSource(find_files(path))
