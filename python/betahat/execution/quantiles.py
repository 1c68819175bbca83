"""Exact quantiles of a per-row statistic, in memory that does not grow with the row count.

This is Floyd-Rivest selection in passes. A sample gives a bracket around each requested rank; a pass counts the values
below the bracket and keeps those inside it. One such pass nearly always suffices. If a bracket misses its rank or
contains too many values, its counts narrow the search for the next pass.

The functions that are passed to the dataset may be pickled, so they must not refer to `self`, which holds the source.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from betahat import _core
from betahat.arrays import Array, Floats
from betahat.errors import BetahatError, InsufficientDataError
from betahat.execution.dataset import Dataset
from betahat.expression.compiler import Compiler
from betahat.expression.plan import Plan

MAX_SORTED_VALUES = 30_000
"""Up to this many values are collected and sorted, with no brackets."""
MAX_KEPT_VALUES = 4_000_000
"""If the brackets of a pass are expected to contain more values than this, it keeps only a sample of them."""


class ValueRange(NamedTuple):
    count: int  # type: ignore[assignment]  # It shadows tuple.count.
    minimum: float
    maximum: float


class _Bracket(NamedTuple):
    low: float
    high: float


class _BracketSummary(NamedTuple):
    """The content of a `_core.BracketCounts`, in a form that can be pickled and merged."""

    value_count: int
    minimum: float
    maximum: float
    ranks: Array
    """A row for each bracket, with the counts of the values < low, <= low, < high and <= high."""
    inside_parts: list[Floats]
    """For each batch, the values that were kept from the interior of any bracket."""

    def merge(self, other: "_BracketSummary") -> "_BracketSummary":
        return _BracketSummary(
            self.value_count + other.value_count,
            min(self.minimum, other.minimum),
            max(self.maximum, other.maximum),
            self.ranks + other.ranks,
            self.inside_parts + other.inside_parts,
        )


class _SearchInterval(NamedTuple):
    """The values strictly between `low` and `high` have the ranks in `range(start_rank, end_rank)`."""

    low: float
    high: float
    start_rank: int
    end_rank: int
    sample: Floats
    """Sorted. It may extend beyond the interval."""

    def estimate_bracket(self, rank: int) -> tuple[_Bracket, float]:
        """Return a bracket that contains `rank` with high probability, and its expected number of values."""
        sample = self.sample[self.sample.searchsorted(self.low, "right") : self.sample.searchsorted(self.high)]
        value_count = self.end_rank - self.start_rank
        # The rounding gives adjacent ranks the same bracket. The margin is four standard deviations.
        center = int((rank - self.start_rank) / value_count * len(sample)) // 16 * 16
        margin = int(4 * math.sqrt(center * (1 - center / max(len(sample), 1)))) + 20
        low = sample.item(center - margin) if center >= margin else self.low
        high = sample.item(center + margin) if center + margin < len(sample) else self.high
        return _Bracket(low, high), value_count * min(1, 2 * margin / max(len(sample), 1))


def _concatenate_values(first: Floats, second: Floats) -> Floats:
    return np.concatenate((first, second))


class QuantileSelector(NamedTuple):
    """Order statistics of `statistic` over the rows of `dataset`. NaN values are skipped."""

    dataset: Dataset
    build_plan: Callable[[Compiler], Plan]
    name: str
    """The subject of error messages."""
    statistic: _core.RowStatistic = _core.RowStatistic.VALUE
    model: _core.FittedModel | None = None

    def compute_range(self) -> ValueRange:
        summary = self._count_in_brackets([])
        return ValueRange(summary.value_count, summary.minimum, summary.maximum)

    def require_range(self) -> ValueRange:
        """As `compute_range`, but raise `InsufficientDataError` if there are no values."""
        value_range = self.compute_range()
        if not value_range.count:
            raise InsufficientDataError(f"{self.name} has only missing values.")
        return value_range

    def count_at_most(self, limits: Sequence[float]) -> Array:
        """Count, for each of `limits`, the values that are less than or equal to it."""
        return self._count_in_brackets([_Bracket(limit, limit) for limit in limits]).ranks[:, 1]

    def compute_quantiles(self, probabilities: Sequence[float], count: int) -> Floats:
        """Compute R's default quantiles (type 7). `count` is the number of values, from an earlier pass."""
        get_order_statistic: Callable[[int], float]
        if count <= MAX_SORTED_VALUES:
            get_order_statistic = self._sort_values(count).item
        else:
            positions = [(count - 1) * probability for probability in probabilities]
            ranks = {*map(int, positions), *map(math.ceil, positions)}
            get_order_statistic = self._select_ranks(ranks, count).__getitem__
        quantiles = []
        for probability in probabilities:
            position = (count - 1) * probability
            rank = int(position)
            fraction = position - rank
            low = get_order_statistic(rank)
            high = get_order_statistic(rank + 1) if fraction else low
            quantiles.append(low if low == high else (1 - fraction) * low + fraction * high)
        return np.array(quantiles)

    def _make_changed_error(self) -> BetahatError:
        return BetahatError(f"{self.name} has changed between two passes over the data.")

    def _sort_values(self, count: int) -> Floats:
        statistic = self.statistic
        model = self.model

        def collect_values(core_plan: _core.Plan, compiler: Compiler) -> tuple[Floats, _core.ScanStatistics]:
            values, scan_statistics = core_plan.evaluate(statistic, model)
            return values[values == values], scan_statistics

        values, _ = self.dataset.scan(self.build_plan, collect_values, _concatenate_values)
        if len(values) != count:
            raise self._make_changed_error()
        values.sort()
        return values

    def _sample_values(self, fraction: float) -> Floats:
        """Return a sorted sample. The pass has no scan statistics to verify, and the sample only guides the search."""
        build_plan = self.build_plan
        statistic = self.statistic
        model = self.model

        def sample_batch(compiler: Compiler) -> list[Floats]:
            with build_plan(compiler) as core_plan:
                return [core_plan.sample_values(statistic, model, fraction)]

        samples = self.dataset.run_pass(sample_batch, lambda first, second: first + second)
        return np.sort(np.concatenate(samples))

    def _count_in_brackets(self, brackets: list[_Bracket], sample_stride: int = 1) -> _BracketSummary:
        """Keep one in `sample_stride` of the values inside the brackets."""
        statistic = self.statistic
        model = self.model

        def count_batch(core_plan: _core.Plan, compiler: Compiler) -> tuple[_BracketSummary, _core.ScanStatistics]:
            counts, scan_statistics = core_plan.count_in_brackets(statistic, model, brackets, sample_stride)
            ranks = counts.ranks.reshape(-1, 4)
            summary = _BracketSummary(counts.count, counts.minimum, counts.maximum, ranks, [counts.inside])
            return summary, scan_statistics

        return self.dataset.scan(self.build_plan, count_batch, _BracketSummary.merge)[0]

    def _select_ranks(self, ranks: set[int], count: int) -> dict[int, float]:
        """Return the order statistic for each of the 0-based `ranks`."""
        sample = self._sample_values(2 * count ** (-1 / 3))
        full_interval = _SearchInterval(-math.inf, math.inf, 0, count, sample)
        # Every pass gives the minimum and the maximum, so their ranks need no search.
        searches = dict.fromkeys(ranks - {0, count - 1}, full_interval)
        order_statistics: dict[int, float] = {}
        while not order_statistics or searches:
            estimates = {rank: interval.estimate_bracket(rank) for rank, interval in searches.items()}
            expected_counts = dict(estimates.values())
            sample_stride = math.ceil(sum(expected_counts.values()) / MAX_KEPT_VALUES) or 1
            summary = self._count_in_brackets(list(expected_counts), sample_stride)
            if summary.value_count != count:
                raise self._make_changed_error()
            order_statistics[0] = summary.minimum
            order_statistics[count - 1] = summary.maximum
            parts = summary.inside_parts
            inside = parts[0] if len(parts) == 1 else np.concatenate(parts)
            inside.sort()
            ranks_by_bracket = dict(zip(expected_counts, summary.ranks.tolist(), strict=True))
            for rank, (bracket, _) in estimates.items():
                interval = searches.pop(rank)
                # The values equal to bracket.low have the ranks in range(low_start, low_end); likewise for high.
                low_start, low_end, high_start, high_end = ranks_by_bracket[bracket]
                if rank < low_start:
                    searches[rank] = interval._replace(high=bracket.low, end_rank=low_start)
                elif rank >= high_end:
                    searches[rank] = interval._replace(low=bracket.high, start_rank=high_end)
                elif rank < low_end:
                    order_statistics[rank] = bracket.low
                elif rank >= high_start:
                    order_statistics[rank] = bracket.high
                elif sample_stride == 1:
                    order_statistics[rank] = float(inside[inside.searchsorted(bracket.low, "right") + rank - low_end])
                else:
                    searches[rank] = _SearchInterval(bracket.low, bracket.high, low_end, high_start, inside)
        return order_statistics
