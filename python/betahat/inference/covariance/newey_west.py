"""The covariance of Newey and West (1987): in the order of the rows, or by time within each unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self, final

import numpy as np

from betahat import _core
from betahat.arrays import Array, Codes
from betahat.design.specification import GroupingKeys, format_grouping_key, split_grouping_key
from betahat.errors import BetahatError, InsufficientDataError, check_keyword_arguments
from betahat.estimation.sample import EstimationSample
from betahat.execution.variables import resolve_expression
from betahat.expression.compiler import Compiler
from betahat.expression.values import Factor
from betahat.formula.syntax import Node
from betahat.inference.covariance.estimator import MeatResult, SandwichEstimator, require_ids
from betahat.sources.base import Source
from betahat.sources.ids import EncodedIds, encode_union, format_levels

MAX_LAG = 100_000


@dataclass(frozen=True)
class NeweyWest:
    """The result of `newey_west`, which describes the fields."""

    lag: int
    time: str | None = None
    unit: str | None = None


@check_keyword_arguments
def newey_west(lag: int, time: str | None = None, unit: str | None = None) -> NeweyWest:
    """Standard errors that allow for autocorrelation.

    Args:
        lag: Errors may be correlated up to this many periods apart.
        time: The column whose distinct values, in ascending order, are the periods. Without it each row is a period,
            in the order of the rows.
        unit: For a panel, the column that identifies the unit. Errors of different units are uncorrelated.

    Returns:
        A value for `vcov`.

    Example:
        bh.lm("y ~ x | firm", data, vcov=bh.newey_west(2, time="year", unit="firm"))
    """
    if isinstance(lag, bool) or not isinstance(lag, Integral) or not 0 <= int(lag) <= MAX_LAG:
        raise BetahatError(f"The lag of newey_west must be a whole number from 0 to {MAX_LAG:,}, not {lag!r}.")
    for option, value in (("time", time), ("unit", unit)):
        if not isinstance(value, str | None):
            raise BetahatError(f"The {option} of newey_west must be a column's name, not {type(value).__name__}.")
    if unit is not None and time is None:
        raise BetahatError("newey_west needs time= with unit=, to order the rows of each unit.")
    return NeweyWest(int(lag), time, unit)


class _BatchScores(NamedTuple):
    scores: _core.GroupSums
    """A row for each row of the batch."""
    ids: list[EncodedIds]
    """The time, and then the unit if there is one."""


@final
class NeweyWestEstimator(SandwichEstimator):
    vcov_types = ("newey_west",)
    option_values = ("newey_west(lag)",)
    vcov_type = "newey_west"
    nan_reason = "too few periods for the lag"

    def __init__(self, lag: int, panel_index: GroupingKeys) -> None:
        """`panel_index` is empty, or the time and then the unit if there is one."""
        self.lag = lag
        self.required_ids = panel_index

    @classmethod
    def try_from_vcov(cls, vcov: Any, source: Source) -> Self | None:
        if not isinstance(vcov, NeweyWest):
            return None
        time = () if vcov.time is None else ((resolve_expression(source, vcov.time),),)
        unit = () if vcov.unit is None else (split_grouping_key(resolve_expression(source, vcov.unit)),)
        return cls(vcov.lag, time + unit)

    def validate_model(self, has_absorbed_effects: bool) -> None:
        """Absorbed effects mean a panel, in which adjacent rows need not be consecutive periods of one unit."""
        if has_absorbed_effects and not self.required_ids:
            raise BetahatError(
                "With absorbed effects, Newey-West errors cannot follow the order of the rows. Pass time=, and for a"
                f' panel unit=, as in bh.newey_west({self.lag}, time="year", unit="firm").'
            )

    def compute_meat(self, sample: EstimationSample) -> MeatResult:
        return self._compute_by_time(sample) if self.required_ids else self._compute_in_row_order(sample)

    def compute_small_sample_factor(self, counts: _core.SampleCounts) -> float:
        return counts.compute_small_sample_factor(_core.VcovType.NEWEY_WEST)

    def build_grouped_covariance(self, compiler: Compiler) -> _core.GroupedCovariance | None:
        return None if self.required_ids else _core.GroupedCovariance(_core.VcovType.NEWEY_WEST, self.lag)

    def _compute_in_row_order(self, sample: EstimationSample) -> MeatResult:
        lag = self.lag
        nobs = sample.estimate.nobs
        if lag >= nobs:
            raise InsufficientDataError(f"The lag of newey_west, {lag:,}, must be less than the {nobs:,} rows.")
        model = sample.estimate.build_model()
        state = sample.scan(
            lambda core_plan, _: core_plan.compute_hac_state(model, lag), lambda a, b: a.merge(b), is_ordered=True
        )
        return MeatResult(state.compute_meat(), f"Newey-West, lag {lag}")

    def _collect_scores(self, sample: EstimationSample) -> _BatchScores:
        model = sample.estimate.build_model()
        plan = sample.plan
        fit_statistics = sample.statistics

        def scan_batch(core_plan: _core.Plan, compiler: Compiler) -> tuple[list[_BatchScores], _core.ScanStatistics]:
            require_ids(self.required_ids, "time or unit", "vcov", plan, fit_statistics, compiler)
            scores, statistics = core_plan.collect_scores(model)
            return [_BatchScores(scores, list(map(compiler.get_ids, self.required_ids)))], statistics

        batches = sample.scan(scan_batch, list.__add__)
        if len(batches) == 1:
            return batches[0]
        row_count = sum(len(batch.scores) for batch in batches)
        rows = np.arange(row_count, dtype=np.int32)
        scores = _core.GroupSums.merge([batch.scores for batch in batches], rows, row_count)
        return _BatchScores(scores, list(map(_concatenate_ids, zip(*(batch.ids for batch in batches), strict=True))))

    def _compute_by_time(self, sample: EstimationSample) -> MeatResult:
        lag = self.lag
        time_key = self.required_ids[0]
        scores, ids = self._collect_scores(sample)
        # The response's slot holds each row's weight.
        is_used = scores.high[:, _core.RESPONSE_SLOT] > 0
        ranks, period_count = _rank_periods(sample.dataset.get_schema_compiler(), time_key[0], ids[0], is_used)
        unit_starts = ids[1].codes.astype(np.int64) * (period_count + lag) if len(ids) > 1 else np.int64(0)
        positions = np.where(is_used, unit_starts + ranks.astype(np.int64), -1)
        try:
            meat = scores.compute_panel_hac_meat(positions, min(lag, period_count))
        except _core.DuplicatePeriodError as error:
            raise self._make_duplicate_error(ids, error.row) from None
        if max(lag, 1) >= period_count:
            raise InsufficientDataError(
                f"Newey-West errors with the lag {lag:,} need at least {max(lag, 1) + 1:,} periods, but"
                f" {format_grouping_key(time_key)} has {period_count:,}."
            )
        label = f"Newey-West, lag {lag}, by " + " within ".join(map(format_grouping_key, self.required_ids))
        return MeatResult(meat, label, period_count)

    def _make_duplicate_error(self, ids: Sequence[EncodedIds], row: int) -> BetahatError:
        values = ["^".join(format_levels(keys[part.codes[[row]]])[0] for keys in part.keys) for part in ids]
        pairs = zip(self.required_ids, values, strict=True)
        cell = " and ".join(f"{format_grouping_key(key)} = {value}" for key, value in pairs)
        hint = "Each unit needs one row for each period." if len(ids) > 1 else "For a panel, pass unit= too."
        return BetahatError(f"Newey-West errors need distinct periods, but several rows have {cell}. {hint}")


def _concatenate_ids(parts: Sequence[EncodedIds]) -> EncodedIds:
    union = encode_union(*(part.keys for part in parts))
    tables = np.split(union.codes, np.cumsum([part.key_count for part in parts[:-1]]))
    codes = [np.append(table, np.int32(-1))[part.codes] for table, part in zip(tables, parts, strict=True)]
    return EncodedIds(np.concatenate(codes), union.keys, any(part.has_missing for part in parts))


def _sort_periods(compiler: Compiler, node: Node, keys: Array) -> Array:
    """The indices of `keys` in order of time. Text has such an order only if it is declared, or like 2024-01."""
    value = compiler.compile(node)
    if keys.dtype.kind != "O":
        return np.argsort(keys)
    labels = format_levels(keys)
    if len({re.sub(r"\d", "0", label) for label in labels}) == 1 and re.match(r"\d{4}", labels[0]):
        return np.argsort(keys)
    declared_levels = value.declared_levels if isinstance(value, Factor) else None
    ranks = {label: rank for rank, label in enumerate(declared_levels or ())}
    if not ranks.keys() >= set(labels) or list(ranks) == sorted(ranks):
        raise BetahatError(
            f"The time {node.text} is text, such as {labels[0]!r}, whose alphabetical order need not be the order of"
            " time. Convert it to numbers or dates."
        )
    return np.argsort([ranks[label] for label in labels])


def _rank_periods(compiler: Compiler, node: Node, times: EncodedIds, is_used: Array) -> tuple[Codes, int]:
    """Each row's rank among the periods of the used rows, and the number of those periods."""
    periods = np.flatnonzero(np.bincount(times.codes[is_used], minlength=times.key_count))
    ranks = np.zeros(times.key_count, dtype=np.int32)
    ranks[periods[_sort_periods(compiler, node, times.keys[0][periods])]] = np.arange(len(periods))
    return ranks[times.codes], len(periods)
