"""Absorbed effects: their levels, and the projection of the model's columns on them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from betahat import _core
from betahat.arrays import Array, Codes, Floats
from betahat.caching import immutable, lazy_property
from betahat.design.logical_plan import EffectLevels, LogicalPlan
from betahat.errors import BetahatError, InsufficientDataError
from betahat.execution.aggregates import GroupSumAccumulator
from betahat.execution.dataset import Dataset
from betahat.expression.compiler import Compiler
from betahat.expression.plan import translate_core_error
from betahat.sources.ids import EncodedIds, argsort_keys, combine_ids, encode_keys
from betahat.sources.key_types import KeyType, restore_scalars


@contextmanager
def _translate_errors(names: Sequence[str] = ()) -> Iterator[None]:
    try:
        yield
    except _core.CoreError as error:
        raise translate_core_error(error, names) from None


def compute_row_weights(plan: LogicalPlan, compiler: Compiler, statistics: _core.ScanStatistics) -> Floats | None:
    """NaN in incomplete rows; `None` if all are one."""
    if plan.design.weights is None and not statistics.incomplete_count:
        return None
    with plan.get_plan(compiler) as core_plan:
        return core_plan.evaluate(_core.RowStatistic.WEIGHT)[0]


class _Cells(NamedTuple):
    """In memory each row is a cell. From batches, each distinct combination of levels is one."""

    ids: list[EncodedIds]
    weights: Floats | None
    row_counts: Floats | None
    shift: Floats | None
    statistics: _core.ScanStatistics


def _find_cells_in_memory(dataset: Dataset, plan: LogicalPlan, compiler: Compiler) -> _Cells:
    shift, statistics = dataset.scan(
        plan.get_plan, lambda core_plan, _: (core_plan.estimate_shift(), core_plan.count_rows()), lambda first, _: first
    )
    ids = list(map(compiler.get_ids, plan.design.terms.effects))
    return _Cells(ids, compute_row_weights(plan, compiler, statistics), None, shift, statistics)


def _find_cells_in_batches(dataset: Dataset, plan: LogicalPlan) -> _Cells:
    effects = plan.design.terms.effects
    if dataset.source.is_distributed and len(effects) > 1:
        raise BetahatError(
            f"Absorbing several effects ({', '.join(plan.design.effect_labels)}) cannot be distributed: it needs every"
            " pair of levels in one process. Absorb one effect, or fit from the files."
        )

    def sum_cells(core_plan: _core.Plan, compiler: Compiler) -> tuple[Any, _core.ScanStatistics]:
        statistics = core_plan.count_rows()
        ids = compiler.get_ids([node for effect in effects for node in effect])
        weights = compute_row_weights(plan, compiler, statistics)
        weights = np.ones(len(ids.codes)) if weights is None else weights
        is_used = weights > 0
        codes = ids.codes[is_used]
        columns = [np.bincount(codes, values, ids.key_count) for values in (weights[is_used], None)]
        sums = _core.GroupSums(np.stack(columns, axis=1, dtype=np.float64))
        return (core_plan.estimate_shift(), GroupSumAccumulator.from_sums(ids.keys, sums)), statistics

    (shift, accumulator), statistics = dataset.scan(
        plan.get_plan, sum_cells, lambda a, b: (b[0] if a[0] is None else a[0], a[1].merge(b[1]))
    )
    keys, sums = accumulator.compute_total()
    key_columns = iter(keys)
    ids = [combine_ids([encode_keys(next(key_columns)) for _ in effect]) for effect in effects]
    weights, row_counts = np.ascontiguousarray(sums.high.T)
    return _Cells(ids, weights, row_counts, shift, statistics)


class FixedEffectIndex(NamedTuple):
    """The result of the first pass of a fit with absorbed effects."""

    plan: LogicalPlan
    """With the levels."""
    solver: _core.FixedEffectSolver
    shift: Floats
    incomplete_count: int


def build_fixed_effect_index(dataset: Dataset, plan: LogicalPlan) -> FixedEffectIndex | None:
    """`None` if no row is complete."""
    compiler = dataset.in_memory_compiler
    cells = (
        _find_cells_in_batches(dataset, plan) if compiler is None else _find_cells_in_memory(dataset, plan, compiler)
    )
    if cells.shift is None:
        return None
    codes = [ids.codes for ids in cells.ids]
    solver = _core.FixedEffectSolver(codes, [ids.key_count for ids in cells.ids], cells.weights, cells.row_counts)
    if not solver.row_count:
        raise InsufficientDataError(
            f"No rows are left: all {solver.singleton_count:,} are singletons, alone in a level of"
            f" {' or '.join(plan.design.effect_labels)}. Absorb an effect that has fewer levels."
        )
    levels = list(map(EffectLevels, [ids.keys for ids in cells.ids], solver.get_level_weights()))
    return FixedEffectIndex(replace(plan, effects=levels), solver, cells.shift, cells.statistics.incomplete_count)


def project_fixed_effects(
    dataset: Dataset,
    plan: LogicalPlan,
    solver: _core.FixedEffectSolver,
    shift: Floats,
    previous_effects: Sequence[_core.EffectTable] = (),
) -> _core.Projection:
    """Projects each column, less `previous_effects`, on the effects' indicators. With those, it uses double-double."""
    centering = _core.Centering(shift, previous_effects)
    precision = _core.Precision.EXTENDED if previous_effects else _core.Precision.DOUBLE
    level_counts = [len(levels.weights) for levels in plan.effects]
    sums, _ = dataset.scan(
        plan.get_plan,
        lambda core_plan, _: core_plan.sum_by_effect(centering, level_counts, precision),
        lambda a, b: a.merge(b),
    )
    try:
        return solver.project(sums, shift)
    except _core.CoreError as error:
        raise translate_core_error(error, plan.design.get_slot_names()) from None


class EffectStructure(NamedTuple):
    """What the levels' connections imply. A saved fit stores it in place of the solver."""

    components: list[tuple[Array, Array]]
    """For each effect after the first: the connected component of each level of the first effect, and of its own."""
    null_vector: list[Floats]
    """By effect and level. A row's entries add up to zero if the data determines the sum of its effects."""


@immutable
class FixedEffects:
    levels: Sequence[EffectLevels]
    tables: Sequence[_core.EffectTable]
    """The effects of every column. After each projection, each effect has one more table; its tables add up."""
    norms: list[float]
    """Of each column before it is shifted and projected."""
    tss: float
    rank: int
    singleton_count: int
    key_types: list[tuple[KeyType, ...]]
    """For each effect, of each column that it combines."""
    solver: _core.FixedEffectSolver | None = None
    """`None` in a loaded fit."""
    stored_structure: EffectStructure | None = None

    @staticmethod
    def from_projection(compiler: Compiler, index: FixedEffectIndex, projection: _core.Projection) -> "FixedEffects":
        levels = index.plan.effects
        key_types = [tuple(map(compiler.get_key_type, effect)) for effect in index.plan.design.terms.effects]
        return FixedEffects(
            levels,
            projection.tables,
            projection.norms,
            projection.tss,
            index.solver.compute_rank(range(len(levels))),
            index.solver.singleton_count,
            key_types,
            index.solver,
        )

    def refine(self, dataset: Dataset, plan: LogicalPlan, shift: Floats) -> "FixedEffects":
        """With a projection of the first one's residuals, which extended precision needs."""
        assert self.solver is not None
        tables = [*self.tables, *project_fixed_effects(dataset, plan, self.solver, shift, self.tables).tables]
        # The projection may have factored the reduced system, which makes the rank exact.
        return replace(self, tables=tables, rank=self.solver.compute_rank(range(len(self.levels))))

    @lazy_property
    def structure(self) -> EffectStructure:
        if self.solver is None:
            assert self.stored_structure is not None
            return self.stored_structure
        with _translate_errors():
            components = [self.solver.find_components(0, effect) for effect in range(1, len(self.levels))]
            return EffectStructure(components, self.solver.compute_null_vector())

    def compute_leverage(self, codes: list[Codes]) -> Floats:
        """For rows with these levels, the variance of the sum of their effects in units of the error variance."""
        if len(codes) == 1:
            weights = self.levels[0].weights
            return np.append(1 / np.where(weights > 0, weights, np.nan), np.nan)[codes[0]]
        if self.solver is None:
            raise BetahatError("With several absorbed effects this needs the data, which is not stored in a saved fit.")
        with _translate_errors():
            return self.solver.compute_leverage(codes)

    def compute_estimates(self, shift: Floats, coefficients: Floats) -> list[dict[Any, float]]:
        """The first effect takes the constant. Each other has its first level at zero in every connected component."""
        residual_combination = -coefficients
        residual_combination[_core.CONSTANT_SLOT] = 0
        residual_combination[_core.RESPONSE_SLOT] = 1
        values = [np.zeros(len(levels.weights)) for levels in self.levels]
        for table in self.tables:
            # BLAS would end the process if it could not allocate its buffers.
            values[table.effect_index] += np.einsum("ij,j", table.values, residual_combination)
        values[0] += shift @ residual_combination

        orders = []  # For each effect, its used levels in ascending order.
        for levels in self.levels:
            order = argsort_keys(levels.keys)
            orders.append(order[levels.weights[order] > 0])
        for effect, (first_components, components) in enumerate(self.structure.components, 1):
            order = orders[effect]
            first_ranks = np.full(len(components), len(components))
            np.minimum.at(first_ranks, components[order], np.arange(len(order)))
            sorted_values = np.zeros(len(components) + 1)
            sorted_values[: len(order)] = values[effect][order]
            offsets = sorted_values[first_ranks]
            values[effect] -= offsets[components]
            values[0] += offsets[first_components]

        estimates = []
        for levels, key_types, effect_values, order in zip(self.levels, self.key_types, values, orders, strict=True):
            keys = restore_scalars(tuple(column[order] for column in levels.keys), key_types)
            estimates.append(dict(zip(keys, effect_values[order].tolist(), strict=True)))
        return estimates
