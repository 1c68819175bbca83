"""Fits every group of a table that is in memory.

Groups that have the same levels share a design, and the core fits all of those in one call. Where each group needs
passes of its own (learned terms, absorbed effects, or a covariance that the core cannot batch), they are fitted
serially.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from betahat import _core
from betahat.arrays import Codes
from betahat.design.complete_rows import build_completeness_plan
from betahat.design.design import Design
from betahat.design.levels import build_design, compile_factors, describe_variables
from betahat.design.logical_plan import LogicalPlan
from betahat.design.specification import ModelSpecification
from betahat.estimation.least_squares import build_fit_policy
from betahat.estimation.normal_equations import build_solver_options, find_rounded_columns
from betahat.execution.dataset import Dataset
from betahat.expression.compiler import Compiler
from betahat.expression.levels import collect_levels
from betahat.expression.plan import translate_core_error
from betahat.fitting import FitArguments
from betahat.formula.syntax import Node
from betahat.grouped.pooled import PooledModel
from betahat.grouped.results import GroupResults, concatenate_results
from betahat.grouped.single import add_group_to_error, summarize_single_group
from betahat.sources.ids import EncodedIds, Keys
from betahat.sources.in_memory import InMemoryTable


def _take_keys(groups: EncodedIds, indices: Codes | slice) -> Keys:
    return tuple(column[indices] for column in groups.keys)


def fit_groups(
    arguments: FitArguments, by: Sequence[Node], pooled: PooledModel, dataset: Dataset
) -> tuple[GroupResults, bool]:
    """The results for the groups of `dataset`, and whether some transform may have made NaN.

    `dataset` is in memory, and may have only some of the groups of `pooled`.
    """
    compiler = dataset.get_schema_compiler()
    table = dataset.source
    assert isinstance(table, InMemoryTable)
    groups = compiler.get_ids(by)
    partition = _core.Partition(groups.codes, groups.key_count)
    covariance = arguments.estimator.build_grouped_covariance(compiler)
    parts = []
    serial_groups: list[int] = []
    has_undefined = False
    if covariance is None or pooled.learns_by_group or arguments.specification.terms.effects:
        serial_groups += range(groups.key_count)
        has_undefined = True
    else:
        for design, members in _group_by_design(arguments.specification, dataset, pooled, groups):
            if design is None:
                parts.append(GroupResults.without_fits(_take_keys(groups, members), 0))
                continue
            estimates, statistics = _fit_groups_batched(
                arguments, pooled, compiler, design, covariance, groups, partition, members
            )
            part = GroupResults.from_core(_take_keys(groups, members), design, estimates)
            # Such a group has values out of range, for which its own fit raises the error.
            is_declined = np.isnan(estimates.rank) & (estimates.nobs > 0)
            parts.append(part.take(np.flatnonzero(~is_declined)) if is_declined.any() else part)
            serial_groups += members[is_declined].tolist()
            has_undefined = has_undefined or bool(statistics.undefined_counts)
    for group in serial_groups:
        key = _take_keys(groups, slice(group, group + 1))
        parts.append(summarize_single_group(arguments, pooled, key, table.take(partition.get_rows(group))))
    results = concatenate_in_pooled_order(parts, pooled) if parts else GroupResults.without_fits(groups.keys, 0)
    return results, has_undefined


def concatenate_in_pooled_order(parts: Sequence[GroupResults], pooled: PooledModel) -> GroupResults:
    keys = pooled.design.coefficient_keys
    if pooled.learns_by_group:  # Where the groups learn their own breaks, the pooled model has levels that none has.
        occurring_keys = {key for part in parts for key in part.coefficient_keys}
        keys = [key for key in keys if key in occurring_keys]
    return concatenate_results(parts, keys)


def _group_by_design(
    specification: ModelSpecification, dataset: Dataset, pooled: PooledModel, groups: EncodedIds
) -> Iterator[tuple[Design | None, Codes]]:
    """Each design, with the groups that have exactly its levels. `None` for groups with no complete row."""
    compiler = dataset.get_schema_compiler()
    factors = compile_factors(compiler, specification)
    if not groups.key_count:
        return
    if not factors:
        design = pooled.design
        if any(term.is_sparse for term in design.term_columns):
            design = build_design(dataset, specification, design.variables, allow_sparse=False)
        yield design, np.arange(groups.key_count, dtype=np.int32)
        return
    with build_completeness_plan(compiler, specification) as core_plan:
        is_complete = (core_plan.evaluate(_core.RowStatistic.WEIGHT)[0] > 0) & (groups.codes >= 0)
    presence_tables = {}
    for index, factor in factors.items():
        presence_tables[index] = np.zeros((groups.key_count, len(factor.labels) or 1), dtype=bool)
        presence_tables[index][groups.codes[is_complete], compiler.get_codes(factor)[is_complete]] = True
    bits = np.ascontiguousarray(np.packbits(np.hstack(list(presence_tables.values())), axis=1))
    patterns = _core.Column.from_numpy(bits.view(f"S{bits.shape[1]}").ravel()).encode().codes
    pattern_count = patterns.max() + 1
    groups_by_pattern = _core.Partition(patterns, pattern_count)
    for pattern in range(pattern_count):
        members = groups_by_pattern.get_rows(pattern).astype(np.int32)
        levels = {index: collect_levels(factors[index], table[members[0]]) for index, table in presence_tables.items()}
        if all(levels.values()):
            variables = describe_variables(compiler, specification.terms, levels, pooled.design.variables)
            yield build_design(dataset, specification, variables, allow_sparse=False), members
        else:
            yield None, members


def _fit_groups_batched(
    arguments: FitArguments,
    pooled: PooledModel,
    compiler: Compiler,
    design: Design,
    covariance: _core.GroupedCovariance,
    groups: EncodedIds,
    partition: _core.Partition,
    members: Codes,
) -> tuple[_core.GroupedEstimates, _core.ScanStatistics]:
    # The core sets the maximum rank for each group.
    options = build_solver_options(design, find_rounded_columns(design, compiler), arguments.tol, max_rank=0)
    is_checked = pooled.find_checked_slots(design)
    plan = LogicalPlan(design, arguments.estimator.required_ids).get_plan(compiler)
    with plan as core_plan:
        try:
            return core_plan.fit_groups(
                partition, members, build_fit_policy(design), options, covariance, design.slots, is_checked
            )
        except (_core.InfiniteValueError, _core.NegativeWeightError) as error:
            translated = translate_core_error(error, plan.program.variable_names, compiler.batch.format_row_location)
            raise add_group_to_error(translated, _take_keys(groups, groups.codes[[error.row]])) from None
