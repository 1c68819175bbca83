"""Compiles a design into the plan of its columns, for any batch of rows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Literal

import numpy as np

from betahat import _core
from betahat.arrays import Array, Codes, Floats
from betahat.caching import immutable
from betahat.design.columns import NUMBER, TermColumns, Variable
from betahat.design.complete_rows import compile_filter, compile_id_filters
from betahat.design.design import Design
from betahat.design.specification import GroupingKey, GroupingKeys
from betahat.errors import BetahatError, suggest_name
from betahat.expression.compiler import Compiler
from betahat.expression.graph import Graph
from betahat.expression.levels import compute_contrast_columns
from betahat.expression.plan import Plan, build_plan
from betahat.expression.program_cache import get_or_compile_plan
from betahat.expression.values import Factor, Matrix, NumericColumn
from betahat.formula.syntax import Node
from betahat.sources.ids import Keys, convert_to_scalars, match_keys

_NO_SLOT = -1e9
"""Added to a row's slot for a baseline level, it makes the sum negative."""

VariableNodes = Sequence[Sequence[int]]
"""For each variable, the graph nodes of its columns of numbers, or the node of a factor's level index."""


@immutable
class EffectLevels:
    """The levels of one absorbed effect."""

    keys: Keys
    weights: Floats
    """Zero for a level that has no rows in the fit."""

    def find_indices(self, keys: Keys) -> Codes | None:
        """The level of each of `keys`, or -1. `None` if they are the levels themselves."""
        if keys is self.keys and self.weights.all():
            return None
        indices = np.arange(len(self.weights), dtype=np.int32) if keys is self.keys else match_keys(self.keys, keys)
        return np.where(self.weights[indices] > 0, indices, np.int32(-1))


@immutable
class LogicalPlan:
    """It holds no data, so it can be sent to other processes."""

    design: Design
    required_ids: GroupingKeys = ()
    """A row that lacks one of these is dropped."""
    effects: Sequence[EffectLevels] = ()
    """Empty until the levels are known."""
    unseen: Literal["error", "nan"] | None = None
    """For new rows, which have no response: the treatment of a level that the fit did not see."""
    compile_extra_columns: Callable[[Compiler], list[int]] | None = None
    """Gives nodes for more slots after those of the design, which must have no sparse term."""

    def get_plan(self, compiler: Compiler) -> Plan:
        return compiler.get_or_compute(self, self._build_plan)

    def _build_plan(self, compiler: Compiler) -> Plan:
        is_cached = self.design.caches_programs and self.compile_extra_columns is None
        return get_or_compile_plan(compiler, (self.design, self.unseen) if is_cached else None, self._compile)

    def build_unweighted_plan(self, compiler: Compiler, response: Floats) -> Plan:
        """The plan with another response, and with a weight of 1 in each row that is used."""
        plan = self.get_plan(compiler)
        graph = plan.copy_graph()
        layout = plan.program.core_program.layout
        weights = None if layout.weights is None else graph.apply_with_constant(">", layout.weights, 0)
        layout = layout.with_response(graph.add_array(response), weights)
        return build_plan(graph, compiler.batch, layout, plan.program.variable_names)

    def build_leverage_plan(self, compiler: Compiler, leverage: Floats, extreme_row_indices: Codes | None) -> Plan:
        """The plan with the absorbed effects' leverage, and each row's index among the extreme rows or -1."""
        plan = self.get_plan(compiler)
        graph = plan.copy_graph()
        index_node = None if extreme_row_indices is None else graph.add_array(extreme_row_indices, -1)
        layout = plan.program.core_program.layout.with_leverage(graph.add_array(leverage), index_node)
        return build_plan(graph, compiler.batch, layout, plan.program.variable_names)

    def get_effect_codes(self, compiler: Compiler) -> list[Codes]:
        """Each row's level in each effect, or -1."""

        def compute_codes(key: GroupingKey, levels: EffectLevels, compiler: Compiler) -> Codes:
            ids = compiler.get_ids(key)
            indices = levels.find_indices(ids.keys)
            return ids.codes if indices is None else np.append(indices, np.int32(-1))[ids.codes]

        return [
            compiler.get_or_compute(("effect codes", levels), partial(compute_codes, key, levels))
            for key, levels in zip(self.design.terms.effects, self.effects, strict=False)
        ]

    def _compile(self, compiler: Compiler) -> Plan:
        design = self.design
        graph = compiler.graph
        has_response = self.unseen is None
        variable_names: dict[int, str] = {}  # By node. An infinity in one of these is an error.
        observed = compiler.compile_numeric_node(design.response) if has_response else graph.add_constant(0)
        if has_response:
            variable_names[observed] = design.response.text
        # Once the levels of the effects are known, their codes are the filters.
        filters = compile_id_filters(compiler, self.required_ids + (() if self.effects else design.terms.effects))

        variable_nodes: list[Sequence[int]] = []
        for node, variable in zip(design.terms.variables, design.variables, strict=True):
            if variable.kind == "unused" and has_response:
                filters.append(compile_filter(compiler, node))
                variable_names.setdefault(graph.apply("is.na", filters[-1]), node.text)
            variable_nodes.append(() if variable.kind == "unused" else self._compile_variable(compiler, node, variable))
            for column in variable_nodes[-1]:
                variable_names.setdefault(column, node.text)

        response = observed
        for node in design.terms.offsets:
            offset = compiler.compile_numeric_node(node)
            variable_names.setdefault(offset, f"offset({node.text})")
            response = graph.apply("-", response, offset)
        weights = None
        if design.weights is not None and has_response:
            weights = compiler.compile_numeric_node(design.weights)
            variable_names.setdefault(weights, f"The weight {design.weights.text}")

        dense, sparse = _compile_terms(graph, design, variable_nodes)
        effects = self._compile_effects(compiler, filters) if self.effects else []
        extra_columns = self.compile_extra_columns(compiler) if self.compile_extra_columns else []
        layout = _core.ColumnLayout(
            [response, *dense, *extra_columns],
            list(variable_names),
            filters,
            sparse=sparse,
            slot_count=design.slot_count + len(extra_columns),
            weights=weights,
            effects=effects,
            observed=observed,
        )
        return build_plan(graph, compiler.batch, layout, list(variable_names.values()))

    def _compile_effects(self, compiler: Compiler, filters: list[int]) -> list[int]:
        """The node of each effect's codes. Those that some row lacks are appended to `filters`."""
        nodes = []
        for effect, codes in enumerate(self.get_effect_codes(compiler)):
            ids = compiler.get_ids(self.design.terms.effects[effect])
            is_complete = codes is ids.codes and not ids.has_missing
            nodes.append(compiler.graph.add_array(codes, None if is_complete else -1))
            if not is_complete:
                filters.append(nodes[-1])
            if self.unseen == "error":
                unknown = np.flatnonzero(match_keys(self.effects[effect].keys, ids.keys) < 0)
                if len(unknown):
                    (level,) = convert_to_scalars(tuple(keys[unknown[:1]] for keys in ids.keys))
                    raise _make_unseen_level_error(self.design.effect_labels[effect], level, ())
        return nodes

    def _compile_variable(self, compiler: Compiler, node: Node, variable: Variable) -> Sequence[int]:
        """The columns of numbers, or the index of a factor's level."""
        value = compiler.compile(node)
        if variable is NUMBER and type(value) is NumericColumn:
            return (value.node,)
        if variable.kind == "number":
            nodes = value.nodes if isinstance(value, Matrix) else (compiler.as_numeric_column(value, node).node,)
            if len(nodes) != len(variable.labels):  # Only a saved fit can disagree with its own expressions.
                raise BetahatError(f"The saved fit is damaged: {node.text} has another number of columns than it says.")
            return nodes
        if variable.kind == "boolean" and isinstance(value, NumericColumn) and value.kind == "boolean":
            return (value.node,)
        factor = compiler.compile_factor(node)
        indices: dict[str | None, float] = {label: index for index, label in enumerate(variable.labels)}
        if variable.kind == "boolean":
            indices |= {"0": 0, "1": 1}
        table = [indices.get(label, math.nan) for label in factor.labels]
        if self.unseen == "error":
            _reject_unseen_levels(compiler, node, factor, np.isnan(table), variable.labels)
        return (compiler.graph.add_lookup(factor.node, table),)


def _reject_unseen_levels(
    compiler: Compiler, node: Node, factor: Factor, is_unknown: Array, known_levels: Sequence[str]
) -> None:
    for code in np.flatnonzero(is_unknown).tolist():
        if factor.labels[code] is not None and (factor.ids is not None or code in compiler.get_codes(factor)):
            raise _make_unseen_level_error(node.text, factor.labels[code], known_levels)


def _make_unseen_level_error(name: str, level: object, known_levels: Sequence[str]) -> BetahatError:
    return BetahatError(
        f"{name} has the level {level!r}, which the fit did not see.{suggest_name(level, known_levels)}"
        ' Pass unseen="nan" to predict NaN for such rows.'
    )


def _compile_coding(graph: Graph, variable: Variable, nodes: Sequence[int], is_full: bool) -> Sequence[int]:
    """The columns of one variable: its numbers, its indicators or its contrasts."""
    if variable.is_coded_as_indicators(is_full):
        levels = [level for level in range(len(variable.labels)) if is_full or level != variable.baseline]
        return [graph.apply_with_constant("==", nodes[0], level) for level in levels]
    if variable.is_factor:
        tables = compute_contrast_columns(len(variable.labels), variable.contrasts)
        return [graph.add_lookup(nodes[0], table) for table in tables]
    return nodes


def _compile_terms(
    graph: Graph, design: Design, variable_nodes: VariableNodes
) -> tuple[list[int], list[_core.SparseTerm]]:
    """The nodes of the dense columns, and the sparse terms."""
    dense: list[int] = []
    sparse: list[_core.SparseTerm] = []
    codings: dict[tuple[int, bool], Sequence[int]] = {}
    for term in design.term_columns:
        if term.is_sparse:
            sparse += _compile_sparse_term(graph, design, term, variable_nodes)
            continue
        columns = None
        for index, is_full in zip(term.variables, term.is_full, strict=True):
            if (index, is_full) not in codings:
                variable = design.variables[index]
                codings[index, is_full] = _compile_coding(graph, variable, variable_nodes[index], is_full)
            coding = codings[index, is_full]
            # The first variable varies fastest.
            columns = coding if columns is None else [graph.apply("*", a, b) for b in coding for a in columns]
        dense += columns or ()
    return dense, sparse


def _compile_sparse_term(
    graph: Graph, design: Design, term: TermColumns, variable_nodes: VariableNodes
) -> list[_core.SparseTerm]:
    """One for each product of the columns of the term's numeric variables."""
    slot_node = graph.add_constant(design.slots[term.columns.start])
    stride = 1
    numeric_columns = []  # For each numeric variable, the slot offset and the node of each of its columns.
    for index, is_full in zip(term.variables, term.is_full, strict=True):
        variable = design.variables[index]
        if variable.is_factor:
            offsets = stride * np.arange(variable.count_columns(is_full), dtype=float)
            if not is_full:
                offsets = np.insert(offsets, variable.baseline, _NO_SLOT)
            slot_node = graph.apply("+", slot_node, graph.add_lookup(variable_nodes[index][0], offsets))
        else:
            numeric_columns.append([(stride * column, node) for column, node in enumerate(variable_nodes[index])])
        stride *= variable.count_columns(is_full)
    sparse_terms = []
    for combination in product(*numeric_columns):
        value_node = graph.add_constant(1)
        for _, node in combination:
            value_node = graph.apply("*", value_node, node)
        total_offset = sum(offset for offset, _ in combination)
        sparse_terms.append(_core.SparseTerm(graph.apply_with_constant("+", slot_node, total_offset), value_node))
    return sparse_terms
