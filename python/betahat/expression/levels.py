"""The levels of a factor: which occur, their order, and their contrasts."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import compress, pairwise
from typing import Any

import numpy as np

from betahat.arrays import Floats
from betahat.errors import BetahatError, suggest_name
from betahat.expression.values import Factor
from betahat.settings import MAX_COLUMNS

MAX_POLY_LEVELS = 95

ObservedLevels = dict[str, tuple[Sequence[str] | None, Any]]
"""Maps each label that occurs to the level order that its batch declares, if any, and to its sort key."""


def make_too_many_levels_error(name: str, level_count: int) -> BetahatError:
    return BetahatError(
        f"{name} has at least {level_count:,} levels, and a model can have at most {MAX_COLUMNS:,} columns."
        f" Absorb it as a fixed effect instead, as in y ~ x | {name}."
    )


def collect_levels(factor: Factor, is_present: Iterable[int]) -> ObservedLevels:
    """Collect the levels whose codes are present. It stops one level past the limit, enough to reject the model."""
    levels: ObservedLevels = {}
    for label, key in compress(zip(factor.labels, factor.keys, strict=True), is_present):
        if label is not None and len(levels) <= MAX_COLUMNS + 1:
            levels[label] = (factor.declared_levels, key)
    return levels


def _sort_levels(levels: ObservedLevels) -> list[str]:
    """Each batch may declare some of the levels. The result respects every declared order; sort keys break ties."""
    declarations = {id(order): order for order, _ in levels.values() if order}.values()

    def get_sort_key(label: str) -> tuple[bool, Any]:
        """One batch of a stream may have text where another has categories of numbers, which then come first."""
        _, key = levels[label]
        return isinstance(key, str), key

    if not declarations:
        return sorted(levels, key=get_sort_key)
    orders = {tuple(label for label in dict.fromkeys(order) if label in levels) for order in declarations}
    if len(orders) == 1:
        (common_order,) = orders
        if len(common_order) == len(levels):
            return list(common_order)
    return _sort_topologically(sorted(levels, key=get_sort_key), orders)


def _sort_topologically(labels: list[str], orders: Iterable[Sequence[str]]) -> list[str]:
    """Merge the partial `orders`. Among the labels that may come next, the first in `labels` does."""
    ranks = {label: rank for rank, label in enumerate(labels)}
    sorter: TopologicalSorter[int] = TopologicalSorter({rank: () for rank in range(len(labels))})
    for earlier, later in {pair for order in orders for pair in pairwise(order)}:
        sorter.add(ranks[later], ranks[earlier])
    try:
        sorter.prepare()
    except CycleError:  # The orders contradict each other, so all are ignored.
        return labels
    ready_ranks: list[int] = []
    sorted_labels = []
    while sorter.is_active():
        ready_ranks = sorted([*ready_ranks, *sorter.get_ready()], reverse=True)
        next_rank = ready_ranks.pop()
        sorted_labels.append(labels[next_rank])
        sorter.done(next_rank)
    return sorted_labels


def order_levels(name: str, factor: Factor, levels: ObservedLevels) -> tuple[tuple[str, ...], int]:
    """Return the labels of `levels` in order, and the index of the baseline. `name` is for error messages."""
    labels = _sort_levels(levels)
    reference = factor.reference
    if isinstance(reference, int):
        reference = labels[reference - 1] if reference <= len(labels) else f"number {reference}"
    if reference is None or (reference not in levels and reference in factor.labels):
        return tuple(labels), 0
    if reference not in levels:
        raise BetahatError(f"{name} has no level {reference!r} for its baseline.{suggest_name(reference, labels)}")
    if factor.is_releveled:
        return (reference, *(label for label in labels if label != reference)), 0
    return tuple(labels), labels.index(reference)


def get_contrast_names(levels: Sequence[str], contrasts: str, baseline: int) -> Sequence[str]:
    if contrasts == "treatment":
        return [*levels[:baseline], *levels[baseline + 1 :]]
    if contrasts == "poly":
        return [(".L", ".Q", ".C")[degree - 1] if degree <= 3 else f"^{degree}" for degree in range(1, len(levels))]
    return [str(number) for number in range(1, len(levels))]


def compute_contrast_columns(level_count: int, contrasts: str) -> Floats:
    """For contrasts other than "treatment": an array with a row for each contrast and an entry for each level."""
    contrast_count = level_count - 1
    if contrasts == "sum":
        return np.column_stack([np.eye(contrast_count), np.full(contrast_count, -1.0)])
    if contrasts == "helmert":
        return np.eye(contrast_count, level_count, 1) * np.arange(level_count) - np.tri(contrast_count, level_count)
    scores = np.arange(level_count) - contrast_count / 2
    columns = np.full((1, level_count), level_count**-0.5)
    for _ in range(contrast_count):
        column = scores * columns[-1]
        for _ in range(2):  # One Gram-Schmidt pass loses orthogonality at high degrees.
            column = column - (columns @ column) @ columns
        columns = np.vstack([columns, column / np.linalg.norm(column)])
    return columns[1:]
