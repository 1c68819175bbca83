"""Variables outside a model formula: the columns and expressions that an option names, their levels and values."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from betahat.arrays import Array, Codes, Floats
from betahat.errors import BetahatError, FormulaError, UnreadableColumnError
from betahat.execution.dataset import Dataset, select_columns
from betahat.execution.learning import create_dataset
from betahat.expression.compiler import Compiler
from betahat.expression.values import Factor
from betahat.formula.parser import parse_expression
from betahat.formula.syntax import Name, Node, collect_column_names
from betahat.sources.base import Source
from betahat.sources.ids import EncodedIds, Keys, encode_union, format_levels


def format_variable_name(node: Node) -> str:
    """Return the text of `node`, without the backticks that would quote a column name in a formula."""
    return node.name if isinstance(node, Name) else node.text


def resolve_expression(source: Source, text: str) -> Node:
    """Return the column called `text`, or else `text` parsed as an expression."""
    if text not in source:
        try:
            return parse_expression(text, source)
        except FormulaError:
            pass
    return Name(text)


def resolve_variables(source: Source, value: Any, option: str) -> list[Node]:
    """Resolve the `value` of `option`: a column name, an expression, or a list of those. Duplicates are removed."""
    entries = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not entries:
        raise BetahatError(f"{option} is an empty list. Name at least one column.")
    for entry in entries:
        if not isinstance(entry, str):
            raise BetahatError(f"{option} takes names of columns or expressions, as text, not {entry!r}.")
    return list(dict.fromkeys(resolve_expression(source, entry) for entry in entries))


def find_readable_columns(source: Source, excluded_names: Sequence[str] = ()) -> tuple[list[Node], dict[str, str]]:
    """Return the columns of numbers, times or text, and for each other column the reason that it is unreadable."""
    nodes: list[Node] = []
    reasons = {}
    for name in source.get_column_names():
        if name in excluded_names:
            continue
        source.require_column(name)
        try:
            source.get_schema_batch([name]).get_column(name)
        except UnreadableColumnError as error:
            reasons[name] = error.reason
        except BetahatError as error:  # For example, one of several files lacks the column.
            reasons[name] = str(error).rstrip(".")
        else:
            nodes.append(Name(name))
    return nodes, reasons


def prepare_dataset(source: Source, nodes: Sequence[Node]) -> Dataset:
    """Create a dataset of the columns that `nodes` read, and learn the state of their transforms."""
    dataset = create_dataset(source, select_columns(source, collect_column_names(nodes)))
    for node in nodes:
        if not isinstance(node, Name):
            dataset.get_schema_compiler().compile(node)
    return dataset


def project_dataset(dataset: Dataset, nodes: Sequence[Node]) -> Dataset:
    """Restrict `dataset` to the columns that `nodes` read, so that a pass over a file reads no others."""
    if dataset.in_memory_compiler is not None:
        return dataset
    return Dataset(dataset.source, select_columns(dataset.source, collect_column_names(nodes)), dataset.transform_state)


def get_variable_kind(dataset: Dataset, node: Node) -> str:
    """Return "text" for any factor, and otherwise the `NumericColumn.kind`."""
    compiler = dataset.get_schema_compiler()
    if isinstance(node, Name) and node.name in dataset.columns and compiler.batch.get_column(node.name).is_factor:
        return "text"
    value = compiler.compile(node)
    return "text" if isinstance(value, Factor) else compiler.as_numeric_column(value, node).kind


def count_rows(dataset: Dataset) -> int:
    return dataset.run_pass(lambda compiler: compiler.batch.row_count, int.__add__)


def count_codes(codes: Codes, key_count: int) -> Array:
    """Count the occurrences of each code in `range(key_count)`. Missing values (-1) are not counted."""
    return np.bincount(np.add(codes, 1, dtype=np.intp), minlength=key_count + 1)[1:]


class ValueCounts(NamedTuple):
    """The distinct values of a variable, and the number of rows that have each."""

    keys: Keys
    counts: Array

    @staticmethod
    def from_ids(ids: EncodedIds) -> "ValueCounts":
        return ValueCounts(ids.keys, count_codes(ids.codes, ids.key_count))

    def merge(self, other: "ValueCounts") -> "ValueCounts":
        union = encode_union(self.keys, other.keys)
        return ValueCounts(union.keys, np.bincount(union.codes, np.append(self.counts, other.counts)).astype(np.int64))


def count_values(dataset: Dataset, node: Node) -> ValueCounts:
    return dataset.run_pass(lambda compiler: ValueCounts.from_ids(compiler.get_ids([node])), ValueCounts.merge)


def find_ordered_levels(dataset: Dataset, node: Node, max_level_count: int, error_hint: str) -> list[str]:
    """Return the levels that occur, in the order that a model gives them."""
    (keys,) = dataset.run_pass(
        lambda compiler: compiler.get_ids([node]).keys, lambda first, second: encode_union(first, second).keys
    )
    if len(keys) > max_level_count:
        raise BetahatError(
            f"{format_variable_name(node)} has {len(keys):,} distinct values, more than the limit of {max_level_count}."
            f" {error_hint}"
        )
    levels = dataset.transform_state.get_levels(node)
    if not isinstance(dataset.get_schema_compiler().compile(node), Factor):
        return list(levels)
    observed_levels = set(format_levels(keys))
    return [level for level in levels if level in observed_levels]


def compile_level_index(compiler: Compiler, node: Node, levels: Sequence[str]) -> int:
    """Return a graph node that gives each row's index in `levels`, or NaN."""
    factor = compiler.compile_factor(node)
    indices: dict[str | None, int] = {level: index for index, level in enumerate(levels)}
    return compiler.graph.add_lookup(factor.node, [indices.get(label, np.nan) for label in factor.labels] or [np.nan])


def format_indicator_names(node: Node, levels: Sequence[str]) -> list[str]:
    name = format_variable_name(node)
    return [f"{name}_{level}" for level in levels]


def require_local_source(dataset: Dataset) -> None:
    if dataset.source.is_distributed:
        raise BetahatError("This needs a value for every row, so it cannot be distributed. Pass a sample in memory.")


def concatenate_batches(batches: list[list[Floats]]) -> list[Floats]:
    """Concatenate each column across `batches`, each of which is a list of columns."""
    return batches[0] if len(batches) == 1 else [np.concatenate(parts) for parts in zip(*batches, strict=True)]


def evaluate_variables(dataset: Dataset, variables: Sequence[tuple[Node, Sequence[str] | None]]) -> list[Floats]:
    """Return a new array for each pair (node, levels): the numeric values if `levels` is None, else indices in it.

    Missing values are NaN. All arrays come from one pass, because a query may return its rows in another order each
    time.
    """
    require_local_source(dataset)

    def evaluate_batch(compiler: Compiler) -> list[list[Floats]]:
        columns = []
        for node, levels in variables:
            value = (
                compiler.compile_numeric_node(node) if levels is None else compile_level_index(compiler, node, levels)
            )
            columns.append(compiler.evaluate_node(value))
        return [columns]

    return concatenate_batches(dataset.run_pass(evaluate_batch, list.__add__))
