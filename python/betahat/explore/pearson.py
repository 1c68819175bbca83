"""Pearson correlations of many columns from one pass of cross-products, with or without missing values.

Let z be a centered column that is zero where missing, and m the indicator of its presence. Over the rows in which both
column i and column j are present, the count is m_i'm_j, the sum is z_i'm_j, the sum of squares is (z_i^2)'m_j and the
sum of products is z_i'z_j.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from betahat import _core
from betahat.arrays import Array, Floats
from betahat.execution.dataset import Dataset
from betahat.execution.variables import compile_level_index, project_dataset
from betahat.explore.moments import apply_scale, compute_cross_products
from betahat.expression.compiler import Compiler
from betahat.formula.syntax import Node

_MIN_PAIRWISE_CENTERED_FRACTION = 1e-4
"""If centering on a pair's rows leaves a smaller fraction of a sum of squares, too many digits have canceled."""
_MIN_COMPLETE_CENTERED_FRACTION = 0.01
"""The same bound for `correlate_complete_columns`, whose shift is estimated from the first rows."""
_MIN_SUM_SQUARES = 1e-60
_MAX_SUM_SQUARES = 1e60


class CorrelationColumn(NamedTuple):
    """A column to correlate: a numeric variable, or the indicator of one level of a factor."""

    node: Node
    has_missing: bool
    mean: float
    """NaN if some value is infinite."""
    scale: float = 1.0
    levels: Sequence[str] | None = None
    """`None` for a numeric variable."""
    level_index: int = 0

    def compile_nodes(self, compiler: Compiler) -> tuple[int, int]:
        """Return the graph nodes of the scaled value and of its row filter, which is NaN in the same rows.

        All the indicators of a factor have the same row filter.
        """
        levels = self.levels
        if levels is None:
            value = compiler.compile_numeric_node(self.node)
            return apply_scale(compiler, value, self.scale), value
        indices = compiler.get_or_compute(
            ("level index", self.node), lambda _: compile_level_index(compiler, self.node, levels)
        )
        return compiler.graph.apply_with_constant("==", indices, self.level_index), indices


def _compile_filters(compiler: Compiler, columns: Sequence[CorrelationColumn]) -> list[int]:
    return list(dict.fromkeys(column.compile_nodes(compiler)[1] for column in columns if column.has_missing))


def _correlate_pair(
    dataset: Dataset, pair: Sequence[CorrelationColumn], required_columns: Sequence[CorrelationColumn]
) -> float:
    """Run a separate pass for `pair`, centered on the rows where it and `required_columns` are present."""
    used_columns = [*pair, *required_columns]

    def build_layout(compiler: Compiler) -> _core.ColumnLayout:
        values = [column.compile_nodes(compiler)[0] for column in pair]
        return _core.ColumnLayout(values, (), _compile_filters(compiler, used_columns))

    gram, _ = compute_cross_products(project_dataset(dataset, [column.node for column in used_columns]), build_layout)
    centered = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    return float(centered[0, 1] / np.sqrt(centered[0, 0]) / np.sqrt(centered[1, 1]))


class _PairSums(NamedTuple):
    """Entry (i, j) of each array is a sum over the rows in which columns i and j are both used."""

    counts: Floats
    sums: Floats
    """Of column i."""
    sum_squares: Floats
    """Of column i. It has a single column, which broadcasts, if every pair uses the same rows."""
    products: Floats


def _compute_pair_sums(dataset: Dataset, columns: Sequence[CorrelationColumn], is_pairwise: bool) -> _PairSums:
    """The slots are the constant, each z, and if pairs differ in their rows each z^2 and each variable's m."""
    column_count = len(columns)
    incomplete_variables = {column.node: column for column in columns if is_pairwise and column.has_missing}

    def build_layout(compiler: Compiler) -> _core.ColumnLayout:
        graph = compiler.graph
        zero = graph.add_constant(0)
        dense = []
        for column in columns:
            value, row_filter = column.compile_nodes(compiler)
            value = zero if np.isnan(column.mean) else graph.apply_with_constant("-", value, column.mean * column.scale)
            if is_pairwise and column.has_missing:
                value = graph.apply("ifelse", graph.apply("is.na", row_filter), zero, value)
            dense.append(value)
        if incomplete_variables:
            indicators = [
                graph.apply_with_constant("==", graph.apply("is.na", column.compile_nodes(compiler)[1]), 0)
                for column in incomplete_variables.values()
            ]
            squares = [graph.apply("*", value, value) for value in dense]
            dense += squares + indicators
        return _core.ColumnLayout(dense, (), () if is_pairwise else _compile_filters(compiler, columns))

    first_indicator_slot = 1 + 2 * column_count
    slot_count = first_indicator_slot + len(incomplete_variables) if incomplete_variables else 1 + column_count
    gram, _ = compute_cross_products(dataset, build_layout, np.zeros(slot_count))
    value_slots = np.arange(1, column_count + 1)
    slots_by_variable = {node: slot for slot, node in enumerate(incomplete_variables, first_indicator_slot)}
    indicator_slots = np.array([slots_by_variable.get(column.node, _core.CONSTANT_SLOT) for column in columns])
    products = gram[np.ix_(value_slots, value_slots)]
    if incomplete_variables:
        sum_squares = gram[np.ix_(value_slots + column_count, indicator_slots)]
    else:
        sum_squares = np.diag(products)[:, None]
    counts = gram[np.ix_(indicator_slots, indicator_slots)]
    return _PairSums(counts, gram[np.ix_(value_slots, indicator_slots)], sum_squares, products)


def correlate_columns(
    dataset: Dataset, columns: Sequence[CorrelationColumn], is_pairwise: bool
) -> tuple[Floats, Array]:
    """Return the correlations, NaN where undefined, and the row count of each."""
    counts, sums, sum_squares, products = _compute_pair_sums(dataset, columns, is_pairwise)
    required_columns = [] if is_pairwise else columns
    with np.errstate(all="ignore"):
        centered_squares = sum_squares - sums * sums / counts
        correlations = (products - sums * sums.T / counts) / np.sqrt(centered_squares) / np.sqrt(centered_squares.T)
        has_infinity = np.isnan([column.mean for column in columns])
        is_inaccurate = (centered_squares < _MIN_PAIRWISE_CENTERED_FRACTION * sum_squares) | has_infinity[:, None]
        for i, j in np.argwhere(np.tril((is_inaccurate | is_inaccurate.T) & (counts > 1))):
            correlations[i, j] = _correlate_pair(dataset, [columns[i], columns[j]], required_columns)
    correlations = np.where(np.tri(len(columns), dtype=bool), correlations, correlations.T)
    correlations = np.where(np.isfinite(correlations) & (counts > 1), correlations, np.nan)
    return _clamp_correlations(correlations), counts.astype(np.int64)


def _clamp_correlations(correlations: Floats) -> Floats:
    """Remove rounding errors that take an entry outside [-1, 1], or the diagonal away from 1. Modifies the argument."""
    correlations.flat[:: len(correlations) + 1] = np.sign(correlations.diagonal())
    return np.minimum(np.maximum(correlations, -1), 1)


class CompleteCorrelations(NamedTuple):
    """The result of the fast path, which does not handle missing, infinite or extreme values."""

    row_count: int
    means: dict[Node, float]
    """Only of the columns that have no such values."""
    correlations: Floats
    """Of all the columns, but valid only for those in `means`."""


def correlate_complete_columns(dataset: Dataset, nodes: Sequence[Node]) -> CompleteCorrelations:
    gram, shift = compute_cross_products(
        project_dataset(dataset, nodes),
        lambda compiler: _core.ColumnLayout(list(map(compiler.compile_numeric_node, nodes))),
    )
    row_count = gram[0, 0]
    sums = gram[0, 1:]
    with np.errstate(all="ignore"):
        centered = gram[1:, 1:] - sums[:, None] * sums / row_count
        centered_squares = centered.diagonal()
        means = (shift[1:] + sums / row_count).tolist()
        is_valid = (
            (centered_squares > _MIN_COMPLETE_CENTERED_FRACTION * gram.diagonal()[1:])
            & (centered_squares > _MIN_SUM_SQUARES)
            & (centered_squares < _MAX_SUM_SQUARES)
        )
        correlations = _clamp_correlations(centered / np.sqrt(centered_squares[:, None] * centered_squares))
    valid_means = dict(compress(zip(nodes, means, strict=True), is_valid.tolist()))
    return CompleteCorrelations(int(row_count), valid_means, correlations)
