"""`skim`: descriptive statistics of every column, by type and by group."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat import _core
from betahat.arrays import Array
from betahat.errors import BetahatError
from betahat.execution.dataset import Dataset
from betahat.execution.variables import (
    count_rows,
    find_ordered_levels,
    find_readable_columns,
    format_variable_name,
    get_variable_kind,
    prepare_dataset,
    project_dataset,
    resolve_variables,
)
from betahat.explore.describe import SECTION_BY_KIND, SECTION_FIELDS, describe_variable
from betahat.formula.syntax import Name, Node
from betahat.report.columns import Report, format_omissions, tabulate_columns
from betahat.settings import MAX_COLUMNS
from betahat.sources.dispatch import open_source
from betahat.sources.frames import make_frame
from betahat.sources.ids import EncodedIds, argsort_keys, combine_ids, format_levels, make_object_array
from betahat.sources.in_memory import InMemoryTable

MAX_GROUPS = MAX_COLUMNS


@dataclass(frozen=True, eq=False, repr=False)
class Skim:
    """The result of `skim`. Each type of column has a frame, with a row for each variable and group.

    Example:
        skim = bh.skim(data)
        skim.numeric["mean"], skim.text["n_unique"]
    """

    rows: int
    by: list[str]
    types: dict[str, int]
    """The number of variables of each type."""
    omitted: dict[str, str]
    """The reason for each column that holds neither numbers, times nor text."""
    _sections: dict[str, dict[str, Array]]
    _library: str | None

    @property
    def numeric(self) -> Any:
        """The statistics of numeric columns."""
        return make_frame(self._library, self._sections["numeric"])

    @property
    def text(self) -> Any:
        """The statistics of text and categories. `min` and `max` are lengths."""
        return make_frame(self._library, self._sections["text"])

    @property
    def boolean(self) -> Any:
        """The statistics of boolean columns."""
        return make_frame(self._library, self._sections["boolean"])

    @property
    def date(self) -> Any:
        """The statistics of dates and timestamps. Those with a time zone are given in UTC."""
        return make_frame(self._library, self._sections["date"])

    def _build_report(self) -> Report:
        counts = [f"{count:,} {name}" for name, count in self.types.items()]
        heading = f"Rows: {self.rows:,}. Columns: {', '.join(counts) or 'none'}."
        if self.by:
            heading += f" Grouped by {', '.join(self.by)}."
        tables = [tabulate_columns(name.title(), self._sections[name], 1 + len(self.by)) for name in self.types]
        return Report(heading, tables, format_omissions(self.omitted))

    def __repr__(self) -> str:
        return self._build_report().render_text()

    def _repr_html_(self) -> str:
        return self._build_report().render_html()


def _encode_level_ranks(dataset: Dataset, node: Node) -> tuple[EncodedIds, Array]:
    """Return ids whose keys are the ranks of the levels, and the value that has each rank. Missing ranks last."""
    ids = dataset.get_schema_compiler().get_ids([node])
    levels = find_ordered_levels(dataset, node, MAX_GROUPS, "Group by fewer values, as with cut(x, 5).")
    rank_by_level = {level: rank for rank, level in enumerate(levels)}
    # The code -1 selects the last entry.
    rank_by_code = np.array([*map(rank_by_level.__getitem__, format_levels(ids.keys[0])), len(levels)], dtype=np.int32)
    _, first_codes = np.unique(rank_by_code[:-1], return_index=True)
    values = ids.keys[0][first_codes]
    if ids.has_missing:
        is_time = values.dtype.kind == "M"
        values = np.append(values, np.datetime64("NaT")) if is_time else make_object_array([*values.tolist(), None])
    return EncodedIds(rank_by_code[ids.codes], (np.arange(len(values)),), False), values


def _split_groups(dataset: Dataset, by: Sequence[Node]) -> tuple[list[Array], Iterable[Dataset]]:
    """Return the key columns of the groups that occur, in sorted order, and a lazy iterable of their datasets."""
    if dataset.in_memory_compiler is None:
        raise BetahatError("skim with by= needs the data in memory. Load the columns, or skim one group at a time.")
    batch = dataset.in_memory_compiler.batch
    encodings = [_encode_level_ranks(dataset, node) for node in by]
    groups = combine_ids([ids for ids, _ in encodings])
    if groups.key_count > MAX_GROUPS:
        raise BetahatError(
            f"by makes {groups.key_count:,} groups, more than the limit of {MAX_GROUPS}. Use fewer columns."
        )
    order = argsort_keys(groups.keys)
    partition = _core.Partition(groups.codes, groups.key_count)
    tables = (InMemoryTable(dataset.columns, batch.take(partition.get_rows(group))) for group in order)
    key_columns = [values[ranks[order]] for (_, values), ranks in zip(encodings, groups.keys, strict=True)]
    return key_columns, (Dataset(table, dataset.columns, dataset.transform_state) for table in tables)


def _build_section(
    section: str, variable_names: list[str], key_columns: dict[str, Array], records: list[list[Any]]
) -> dict[str, Array]:
    """`records` has the statistics of each variable and group, with the group varying fastest."""
    fields = {"n_missing": np.int64, "complete_rate": float} | SECTION_FIELDS[section]
    statistics = {
        field: np.array([record[index] for record in records], dtype)
        for index, (field, dtype) in enumerate(fields.items())
    }
    group_count = len(records) // max(len(variable_names), 1)
    columns: dict[str, Array] = {"variable": np.repeat(make_object_array(variable_names), group_count)}
    for name, keys in key_columns.items():
        is_reserved = name in statistics or name == "variable"
        columns[f".{name}" if is_reserved else name] = np.tile(keys, len(variable_names))
    return columns | statistics


def skim(data: Any, by: str | Sequence[str] | None = None, *, columns: str | Sequence[str] | None = None) -> Skim:
    """Describe each column, as R's skimr does.

    Args:
        data: Anything that `lm` takes.
        by: Columns or expressions to group the rows by. Rows with a missing key form a separate group.
        columns: The columns or expressions to describe. The default is every column that is not in `by`.

    Returns:
        The `Skim`.

    Example:
        bh.skim(data, by="brand", columns=["price", "log(sales)"]).numeric
    """
    source = open_source(data)
    by_nodes = [] if by is None else resolve_variables(source, by, "by")
    if columns is None:
        nodes, omitted = find_readable_columns(source, [node.name for node in by_nodes if isinstance(node, Name)])
    else:
        nodes = resolve_variables(source, columns, "columns")
        omitted = {}
    dataset = prepare_dataset(source, [*nodes, *by_nodes])
    kinds = {node: get_variable_kind(dataset, node) for node in nodes}
    row_count = count_rows(dataset)
    keys: list[Array] = []
    groups: Iterable[Dataset] = [dataset]
    if by_nodes:
        keys, groups = _split_groups(dataset, by_nodes)

    records: dict[Node, list[list[Any]]] = {node: [] for node in nodes}
    for group in groups:
        group_size = row_count if group.in_memory_compiler is None else group.in_memory_compiler.batch.row_count
        for node, kind in kinds.items():
            present_count, statistics = describe_variable(project_dataset(group, [node]), node, kind, group_size)
            complete_rate = present_count / group_size if group_size else np.nan
            records[node].append([group_size - present_count, complete_rate, *statistics])

    by_names = list(map(format_variable_name, by_nodes))
    key_columns = dict(zip(by_names, keys, strict=True))
    sections = {}
    variable_counts = {}
    for section in SECTION_FIELDS:
        section_nodes = [node for node in nodes if SECTION_BY_KIND[kinds[node]] == section]
        section_records = [record for node in section_nodes for record in records[node]]
        variable_names = list(map(format_variable_name, section_nodes))
        sections[section] = _build_section(section, variable_names, key_columns, section_records)
        if section_nodes:
            variable_counts[section] = len(section_nodes)
    return Skim(row_count, by_names, variable_counts, omitted, sections, source.library)
