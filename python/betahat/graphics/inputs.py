"""Evaluates the user's columns and expressions into the arrays that are drawn."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from betahat import _core
from betahat.arrays import Array, Codes, Floats
from betahat.errors import BetahatError
from betahat.execution.dataset import Dataset
from betahat.execution.variables import evaluate_variables, find_ordered_levels, format_variable_name, resolve_variables
from betahat.formula.syntax import Node
from betahat.graphics import canvas
from betahat.sources.base import Source


def resolve_variable(source: Source, value: Any, option: str) -> Node:
    """The column or expression that the user's `value` names. `option` is the parameter's name, for messages."""
    if not isinstance(value, str):
        raise BetahatError(f"{option} must be one column's name or one expression, as text, not {value!r}.")
    return resolve_variables(source, value, option)[0]


class Grouping(NamedTuple):
    """The rows, grouped by the levels of a variable."""

    title: str
    levels: list[str]
    codes: Codes
    """Each row's index in `levels`, or -1 for a row that is not drawn."""

    def partition_rows(self) -> list[Array]:
        """The row indices of each level."""
        partition = _core.Partition(self.codes, len(self.levels))
        return [partition.get_rows(group) for group in range(len(self.levels))]


def read_variables(
    dataset: Dataset, numeric_nodes: Sequence[Node], factor_nodes: Sequence[Node | None]
) -> tuple[list[Floats], list[Grouping]]:
    """The values of each numeric node, and the grouping by each factor node.

    A row in which any variable is missing or infinite is in no group. A factor node of `None` gives a single group of
    all the other rows.
    """
    levels_by_node = {
        node: find_ordered_levels(
            dataset, node, canvas.MAX_GROUPS, f"Plot fewer, or make some with cut({node.text}, 4)."
        )
        for node in filter(None, factor_nodes)
    }
    columns = evaluate_variables(dataset, [*((node, None) for node in numeric_nodes), *levels_by_node.items()])
    is_complete = reduce(np.logical_and, map(np.isfinite, columns))
    codes_by_node = dict(zip(levels_by_node, columns[len(numeric_nodes) :], strict=True))

    def build_grouping(node: Node | None) -> Grouping:
        if node is None:
            return Grouping("", [""], is_complete.astype(np.int32) - 1)
        codes = np.where(is_complete, codes_by_node[node], -1).astype(np.int32)
        return Grouping(format_variable_name(node), levels_by_node[node], codes)

    return columns[: len(numeric_nodes)], list(map(build_grouping, factor_nodes))


def report_omitted_rows(drawn_count: int, row_count: int, nodes: Sequence[Node | None]) -> list[str]:
    """The note, if any, on the rows that lack a value of one of `nodes`. Raises an error if `drawn_count` is zero."""
    if not drawn_count:
        names = ", ".join(format_variable_name(node) for node in nodes if node is not None)
        raise BetahatError(f"There is nothing to plot: no row has a value, not missing or infinite, for {names}.")
    if drawn_count == row_count:
        return []
    return [f"Not shown: {canvas.format_row_count(row_count - drawn_count)} with a missing or infinite value."]
