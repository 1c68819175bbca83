"""Binary operators inside expressions."""

import math

import numpy as np

from betahat.errors import BetahatError, FormulaError, suggest_name
from betahat.expression.comparisons import (
    compile_numeric_operands,
    has_large_integers,
    is_large_integer,
    round_to_stored_type,
)
from betahat.expression.compiler import Compiler
from betahat.expression.times import convert_time, parse_time
from betahat.expression.values import TIME_KINDS, Factor, NumericColumn, Value
from betahat.formula.syntax import Call, String
from betahat.sources.ids import format_level

CACHEABLE_OPERATORS = frozenset(("+", "-", "*", "/", "^"))
"""See `evaluation.is_cacheable`. Comparisons are not cacheable, since they depend on stored types and values."""
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


def compile_operator(compiler: Compiler, call: Call, left: Value) -> Value:
    """Compile one binary operation. `left` is the compiled first operand, so that a chain needs no recursion."""
    graph = compiler.graph
    operator = call.function
    left_node, right_node = call.args
    if operator == ":":
        raise FormulaError(
            f"{call.text} is inside a function, where : does not make an interaction. Use * to multiply."
        )
    if operator == "%in%":
        return _compile_membership(compiler, call, left)
    if operator == "^" and compiler.is_constant(right_node):
        base = compiler.as_numeric_column(left, left_node)
        return NumericColumn(graph.add_power(base.node, compiler.evaluate_number(right_node)))
    right = compiler.compile(right_node)
    if operator in _COMPARISONS and (isinstance(left, Factor) or isinstance(right, Factor)):
        return NumericColumn(graph.apply(operator, *_compile_text_operands(compiler, call, left, right)), "boolean")
    left_numeric = compiler.as_numeric_column(left, left_node)
    right_numeric = compiler.as_numeric_column(right, right_node)
    if left_numeric.kind in TIME_KINDS and right_numeric.kind in TIME_KINDS:
        time_zone = left_numeric.time_zone or right_numeric.time_zone
        time_kind = "date" if left_numeric.kind == right_numeric.kind == "date" else "timestamp"
        left_numeric = convert_time(compiler, left_numeric, time_kind, time_zone)
        right_numeric = convert_time(compiler, right_numeric, time_kind, time_zone)
    if operator in _COMPARISONS:
        operands = compile_numeric_operands(compiler, (left_numeric, right_numeric), call.args)
        return NumericColumn(graph.apply(operator, *operands), "boolean")
    kind = "boolean" if operator in ("&", "|") else "number"
    return NumericColumn(graph.apply(operator, left_numeric.node, right_numeric.node), kind)


def _compile_text_operands(compiler: Compiler, call: Call, left: Value, right: Value) -> list[int]:
    """Return two graph nodes that compare as `left` and `right` do, of which at least one is text or a factor."""
    graph = compiler.graph
    is_equality = call.function in ("==", "!=")
    factors: list[Factor] = []
    for index, value in enumerate((left, right)):
        if isinstance(value, Factor):
            factors.append(value)
            continue
        node = call.args[index]
        other_node = call.args[1 - index]
        numeric = compiler.as_numeric_column(value, node)
        if numeric.kind in TIME_KINDS and isinstance(other_node, String):
            literal = graph.add_constant(parse_time(other_node.value, numeric))
            return [numeric.node, literal] if index == 0 else [literal, numeric.node]
        if compiler.is_constant(node):
            constant_label = format_level(compiler.evaluate_constants(node)[0])
            factors.append(Factor(graph.add_constant(0), [constant_label], [constant_label]))
        elif is_equality:
            factors.append(compiler.compile_factor(node))
    declared_levels = next((factor.declared_levels for factor in factors if factor.declared_levels is not None), None)
    ordered_labels = sorted({label for factor in factors for label in factor.labels if label is not None})
    if not is_equality:
        if declared_levels is None and not (isinstance(left, Factor) and isinstance(right, Factor)):
            return [
                compiler.as_numeric_column(left, call.args[0]).node,
                compiler.as_numeric_column(right, call.args[1]).node,
            ]
        if len(factors) < 2:
            raise BetahatError(f"{call.text} compares a factor with numbers.")
        if declared_levels is not None:
            unknown_labels = set(ordered_labels) - set(declared_levels)
            if unknown_labels:
                example = min(unknown_labels)
                hint = suggest_name(example, declared_levels)
                raise BetahatError(f"In {call.text}, {example!r} is not a level.{hint}")
            ordered_labels = list(declared_levels)
    ranks: dict[str | None, float] = {label: rank for rank, label in enumerate(ordered_labels)}
    return [
        graph.add_lookup(factor.node, [ranks.get(label, math.nan) for label in factor.labels]) for factor in factors
    ]


def _compile_membership(compiler: Compiler, call: Call, left: Value) -> NumericColumn:
    """Compile `%in%`. As in R, a missing value is a member only of a set that contains NA."""
    graph = compiler.graph
    left_node, right_node = call.args
    members = compiler.evaluate_constants(right_node)
    has_missing = any(member != member for member in members)
    members = [member for member in members if member == member]
    if isinstance(left, NumericColumn) and left.kind in TIME_KINDS:
        members = [parse_time(member, left) if isinstance(member, str) else member for member in members]
    if isinstance(left, NumericColumn) and any(map(is_large_integer, members)) and has_large_integers(compiler, left):
        members = [str(int(member)) if is_large_integer(member) else member for member in members]
    if not isinstance(left, Factor) and any(isinstance(member, str) for member in members):
        left = compiler.compile_factor(left_node)
    if isinstance(left, Factor):
        member_labels = set(map(format_level, members))
        table = [math.nan if label is None else float(label in member_labels) for label in left.labels]
        is_member = graph.add_lookup(left.node, table)
    else:
        # x is a member if the count of members <= x exceeds the count of members < x.
        numeric = compiler.as_numeric_column(left, left_node)
        points = np.unique(np.array(round_to_stored_type(compiler, numeric, members), dtype=float))
        inclusive_count = graph.add_interval(numeric.node, points)
        exclusive_count = graph.add_interval(numeric.node, np.nextafter(points, np.inf))
        is_member = graph.apply(">", inclusive_count, exclusive_count)
    is_missing = graph.apply("is.na", is_member)
    return NumericColumn(graph.apply("ifelse", is_missing, graph.add_constant(has_missing), is_member), "boolean")
