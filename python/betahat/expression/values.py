"""The values that expressions compile to. Each refers to nodes of a `Graph`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from betahat.arrays import Array
from betahat.sources.columns import Column
from betahat.sources.ids import EncodedIds

TIME_KINDS = ("date", "timestamp")


class NumericColumn(NamedTuple):
    """One number for each row."""

    node: int
    kind: str = "number"
    """One of "number", "boolean", "date" (in days) and "timestamp" (in seconds)."""
    column: Column | None = None
    """The column of the data, if the value is that column unchanged."""
    time_zone: str | None = None


class Matrix(NamedTuple):
    """Several columns, each named by the expression followed by its suffix."""

    nodes: Sequence[int]
    suffixes: tuple[str, ...]


@dataclass(slots=True)
class Factor:
    """One categorical value for each row."""

    node: int
    """Each row's code, which indexes `labels`."""
    labels: Sequence[str | None]
    """Several codes may have the same label. `None` makes a code missing."""
    keys: Array | Sequence[Any]
    """The sort key of each code."""
    declared_levels: Sequence[str] | None = None
    """The order of the levels, if it is not that of `keys`."""
    ids: EncodedIds | None = None
    """The codes, if they are materialized."""
    contrasts: str = "treatment"
    reference: str | int | None = None
    """The label or the 1-based number of the baseline, if it is not the first level."""
    is_releveled: bool = False
    """Whether `reference` becomes the first level, even where every level gets a column."""
    is_plain_text: bool = False
    """Whether the value is text that neither the data nor the formula declares to be a factor."""


Value = NumericColumn | Matrix | Factor


def make_basis_value(nodes: Sequence[int]) -> NumericColumn | Matrix:
    """Return the columns of a basis, numbered from 1. As in R, a single column has no suffix."""
    if len(nodes) == 1:
        return NumericColumn(nodes[0])
    return Matrix(nodes, tuple(str(index + 1) for index in range(len(nodes))))
