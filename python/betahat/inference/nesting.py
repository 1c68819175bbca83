"""Whether one fit is nested in another, and the restrictions that turn the larger into the smaller."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from betahat import _core
from betahat._core import CONSTANT_SLOT, RESPONSE_SLOT, ExtendedVector
from betahat.design.columns import NUMBER, TermColumns, assign_slots
from betahat.design.design import Design
from betahat.design.specification import GroupingKeys
from betahat.errors import BetahatError
from betahat.estimation.estimate import Estimate
from betahat.estimation.least_squares import compute_extended_moments
from betahat.estimation.normal_equations import NormalEquations
from betahat.estimation.sample import EstimationSample
from betahat.execution.learning import extend_dataset
from betahat.expression.compiler import Compiler
from betahat.formula.syntax import Call, Node, Number, collect_column_names
from betahat.sources.ids import format_levels

_SPAN_TOLERANCE = 1e-9
"""A column is in the span of others if they leave less than this fraction of it. Bases such as splines are rounded."""


class Nesting(NamedTuple):
    """The smaller fit, as some columns in a system of normal equations that also has the larger fit's."""

    equations: NormalEquations
    smaller_slots: list[int]
    larger_slots: list[int]
    """In the order of the larger fit's names."""
    offset_slot: int | None = None
    """Of the smaller fit's offset less the larger's."""

    def _build_joint_restrictions(self, larger: Design) -> _core.Restrictions:
        """By slot of the joint equations."""
        smaller_slots = set(self.smaller_slots)
        added_slots = [slot for slot in self.larger_slots if slot not in smaller_slots]
        restrictions, (_, added_rows) = self.equations.build_restrictions([self.smaller_slots, added_slots])
        restrictions = restrictions.take(added_rows)
        offsets = restrictions.targets if self.offset_slot is None else restrictions.get_column(self.offset_slot)
        # Without a constant, the smaller fit also restricts the shift of the response to zero.
        shift = self.equations.moments.shift[RESPONSE_SLOT] if larger.has_intercept else 0.0
        constants = restrictions.get_column(CONSTANT_SLOT)
        return restrictions.with_targets(ExtendedVector.combine([1.0, -shift], [offsets, constants]))

    def build_restrictions(self, larger: Design) -> _core.Restrictions:
        """By slot of the `larger` design."""
        return self._build_joint_restrictions(larger).move_columns(self.larger_slots, larger.slots, larger.slot_count)

    def reproduces_fit(self, smaller: Estimate, larger: Estimate) -> bool:
        """Whether the restrictions give the rank and the residual sum of squares of `smaller`.

        The same names may stand for other values in the data of each fit. Both must have the same absorbed effects.
        """
        restrictions = self._build_joint_restrictions(larger.design)
        responses = restrictions.get_column(RESPONSE_SLOT)
        components = ExtendedVector.combine([1.0, -1.0], [responses, restrictions.targets]).high
        rss = larger.fit.solution.rss + float(components @ components)
        return _is_same_fit(smaller, larger, larger.rank - len(restrictions), rss)


def _is_same_fit(smaller: Estimate, larger: Estimate, rank: int, rss: float) -> bool:
    expected_rss = smaller.fit.solution.rss
    tolerance = 1e-9 * expected_rss + 1e-13 * (larger.fit.solution.rss + larger.fit.solution.explained_sum_squares)
    return rank == smaller.rank and bool(abs(rss - expected_rss) <= tolerance)


def _get_term_variables(design: Design, term: TermColumns) -> frozenset[Node]:
    return frozenset(design.terms.variables[index] for index in term.variables)


def _match_terms(smaller: Design, larger: Design, by_data_columns: bool) -> list[int] | None:
    """For each term of `smaller`, the slots of the same term of `larger`. `None` if one is absent.

    With `by_data_columns`, the first slots of a term of the same columns also serve, as in poly(x, 2) for x.
    """
    by_variables = {_get_term_variables(larger, term): larger.get_term_slots(term) for term in larger.term_columns}
    by_columns: dict[frozenset[str], list[int]] = {}
    matched_slots = [CONSTANT_SLOT] if smaller.has_intercept and larger.has_intercept else []
    for term in smaller.term_columns:
        variables = _get_term_variables(smaller, term)
        if variables in by_variables:
            matched_slots += by_variables[variables]
            continue
        by_columns = by_columns or {
            frozenset(collect_column_names(nodes)): slots for nodes, slots in reversed(by_variables.items())
        }
        columns = frozenset(collect_column_names(variables))
        if not by_data_columns or columns not in by_columns:
            return None
        matched_slots += by_columns[columns][: len(term.columns)]
    return list(dict.fromkeys(matched_slots))


def _find_unmatched_effects(smaller: Design, larger: Design) -> GroupingKeys:
    """The absorbed effects of `smaller` that no effect of `larger` is sure to span."""
    return tuple(
        effect
        for effect in smaller.terms.effects
        if not any(set(effect) <= set(other) for other in larger.terms.effects)
    )


def _nest_by_terms(smaller: Estimate, larger: Estimate) -> Nesting | None:
    """From the formulas and the larger fit's cross-products, which need no rows of data."""
    design = larger.design
    has_same_offsets = set(smaller.design.terms.offsets) == set(design.terms.offsets)
    if not has_same_offsets or _find_unmatched_effects(smaller.design, design):
        return None
    has_same_effects = not _find_unmatched_effects(design, smaller.design)
    slots = _match_terms(smaller.design, design, by_data_columns=has_same_effects)
    if slots is None or (smaller.design.has_intercept and not design.has_intercept and not design.terms.effects):
        return None
    if has_same_effects:
        restricted = larger.normal_equations.solve_in_order(slots)
        is_same = _is_same_fit(smaller, larger, len(slots) - len(restricted.aliased_slots), restricted.rss)
        if not is_same or design.has_intercept != smaller.design.has_intercept:
            return None
    return Nesting(larger.normal_equations, slots, design.slots)


def _sum_nodes(nodes: Sequence[Node]) -> Node:
    total: Node = Number(0)
    for node in nodes:
        total = Call("+", (total, Call("(", (node,))))
    return total


def _join_designs(smaller: Design, larger: Design, allow_sparse: bool) -> Design:
    """The larger design's columns, then the smaller one's, then the difference of their offsets."""
    offset = Call("-", (_sum_nodes(smaller.terms.offsets), Call("(", (_sum_nodes(larger.terms.offsets),))))
    added_variables = sorted(smaller.terms.used_variables)
    joint_indices = {index: joint_index for joint_index, index in enumerate(added_variables, len(larger.variables))}
    start = len(larger.names) - smaller.has_intercept
    term_columns = larger.term_columns + [
        term._replace(
            variables=tuple(joint_indices[index] for index in term.variables),
            columns=range(start + term.columns.start, start + term.columns.stop),
        )
        for term in smaller.term_columns
    ]
    names = [*larger.names, *smaller.names[smaller.has_intercept :], "the offset"]
    offset_variable = len(larger.variables) + len(added_variables)
    term_columns.append(TermColumns((offset_variable,), (False,), range(len(names) - 1, len(names)), False, False))
    term_columns = [term._replace(is_sparse=term.is_sparse and allow_sparse) for term in term_columns]
    nodes = (*larger.terms.variables, *(smaller.terms.variables[index] for index in added_variables), offset)
    return replace(
        larger,
        terms=replace(larger.terms, variables=nodes, terms=tuple(term.variables for term in term_columns)),
        variables=(*larger.variables, *(smaller.variables[index] for index in added_variables), NUMBER),
        names=names,
        term_columns=term_columns,
        slots=assign_slots(term_columns, len(names)),
        caches_programs=False,
    )


def _compile_effect_probes(effects: GroupingKeys, compiler: Compiler) -> list[int]:
    """For each effect, a pseudo-random number for each level. A span that has it has all the effect's indicators."""
    nodes = []
    for effect in effects:
        ids = compiler.get_ids(effect)
        hashes = _core.hash_texts(["\0".join(parts) for parts in zip(*map(format_levels, ids.keys), strict=True)])
        nodes.append(compiler.graph.add_lookup(compiler.graph.add_array(ids.codes, -1), hashes / 2.0**64))
    return nodes


def _nest_by_data(smaller: Estimate, sample: EstimationSample) -> Nesting | None:
    """From the cross-products of both designs over the rows of the larger fit."""
    larger = sample.estimate
    design = larger.design
    source = sample.dataset.source
    effects = _find_unmatched_effects(smaller.design, design)
    joint = _join_designs(smaller.design, design, allow_sparse=not effects and not design.terms.effects)
    nodes = [*joint.terms.variables, *(node for effect in effects for node in effect)]
    if not all(name in source for name in collect_column_names(nodes) if name in smaller.design.columns):
        return None
    dataset = extend_dataset(sample.dataset, source, nodes, is_same_model=False)
    for node in nodes:
        dataset.get_schema_compiler().compile(node)
    plan = replace(sample.plan, design=joint, compile_extra_columns=partial(_compile_effect_probes, effects))

    larger_slots = joint.slots[: len(design.names)]
    *regressor_slots, offset_slot = joint.slots[len(design.names) :]
    slot_count = joint.slot_count + len(effects)
    shift = np.zeros(slot_count)
    shift[[RESPONSE_SLOT, *larger_slots]] = larger.fit.moments.shift[[RESPONSE_SLOT, *design.slots]]
    tolerances = np.full(slot_count, _SPAN_TOLERANCE)
    tolerances[[RESPONSE_SLOT, *larger_slots]] = np.array(larger.options.tolerances)[[RESPONSE_SLOT, *design.slots]]
    moments, norms = compute_extended_moments(dataset, plan, larger.fixed_effects, shift)
    options = _core.SolverOptions([], tolerances.tolist(), larger.options.max_rank, norms=norms)
    equations = NormalEquations(joint, moments, options, _core.Precision.EXTENDED)

    has_constant = smaller.design.has_intercept or bool(smaller.design.terms.effects)
    smaller_slots = [CONSTANT_SLOT, *regressor_slots] if has_constant and not design.terms.effects else regressor_slots
    probe_slots = range(joint.slot_count, slot_count)
    added_slots = [slot for slot in (*smaller_slots, offset_slot, *probe_slots) if slot not in larger_slots]
    solution = equations.solve_in_order([*larger_slots, *added_slots])
    has_same_rows = np.isclose(moments.weight_sum, larger.fit.moments.weight_sum, rtol=1e-9, atol=0)
    if solution.relative_pivots[added_slots].any() or not has_same_rows:
        return None
    nesting = Nesting(equations, smaller_slots, larger_slots, offset_slot)
    has_same_effects = not effects and not _find_unmatched_effects(design, smaller.design)
    return nesting if not has_same_effects or nesting.reproduces_fit(smaller, larger) else None


def find_nesting(smaller: Estimate, larger: Estimate, sample: EstimationSample | None) -> Nesting:
    """`sample` is that of the larger fit, if it can be read again. Fails unless the fits are known to be nested."""
    nesting = _nest_by_terms(smaller, larger)
    if nesting is None and sample is not None:
        nesting = _nest_by_data(smaller, sample)
    if nesting is not None:
        return nesting
    formulas = f"{smaller.design.formula!r:.200} and {larger.design.formula!r:.200}"
    if sample is None:
        raise BetahatError(
            f"The formulas do not show that {formulas} are nested, and the rows of the data are not available to check"
            " it. Fit both again."
        )
    raise BetahatError(
        f"The fits {formulas} are not nested: the first has a term that the second cannot reproduce from its data."
        " Compare them by aic or bic, or each with a fit that has the terms of both."
    )
