"""Comparisons of numbers in the stored type of their column, where a comparison of doubles would select other rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat.expression.compiler import Compiler
from betahat.expression.values import NumericColumn
from betahat.formula.syntax import Node

MAX_EXACT_INTEGER = 2**53
"""From this magnitude on, a double cannot represent every integer."""
_LOW_WORD_MODULUS = 2**32


def round_to_stored_type(compiler: Compiler, value: NumericColumn, constants: Sequence[Any]) -> list[Any]:
    """Round `constants` as the column of `value` would store them: the double 0.2 differs from the float32 0.2."""
    float_type = None if value.column is None else value.column.short_float_type
    if float_type is None or not compiler.transform_state.uses_stored_types:
        return list(constants)
    with np.errstate(over="ignore"):
        rounded = np.array(constants, dtype=float_type)
    return list(np.where(np.isfinite(rounded), rounded, np.array(constants, dtype=float)).tolist())


def is_large_integer(constant: Any) -> bool:
    return not isinstance(constant, str) and MAX_EXACT_INTEGER <= abs(constant) < math.inf


def has_large_integers(compiler: Compiler, value: NumericColumn) -> bool:
    """Return whether `value` is a column of integers that conversion to double may round."""
    column = value.column
    if column is None or column.kind not in ("number", "uint64") or not compiler.transform_state.uses_stored_types:
        return False
    if not (column.data.is_integer or column.is_encoded) or column.data.has_only_integers(MAX_EXACT_INTEGER - 1):
        return False
    return column.get_ids().keys[0].dtype.kind in "iu"


def _split_integer(compiler: Compiler, value: NumericColumn, node: Node) -> tuple[int, int]:
    """Return two graph nodes whose sum is exactly `value`. The first is a multiple of 2^32 if `value` is large."""
    graph = compiler.graph
    if has_large_integers(compiler, value):
        assert value.column is not None
        ids = value.column.get_ids()
        codes = graph.add_array(ids.codes, -1)
        low_words = ids.keys[0] % _LOW_WORD_MODULUS
        return graph.add_lookup(codes, ids.keys[0] - low_words), graph.add_lookup(codes, low_words)
    if compiler.is_constant(node):
        constant = compiler.evaluate_constants(node)[0]
        if is_large_integer(constant):
            low_word = int(constant) % _LOW_WORD_MODULUS
            return graph.add_constant(int(constant) - low_word), graph.add_constant(low_word)
    return value.node, graph.add_constant(0)


def compile_numeric_operands(compiler: Compiler, values: Sequence[NumericColumn], nodes: Sequence[Node]) -> list[int]:
    """Return two graph nodes that compare as the two `values`, which were compiled from `nodes`, do."""
    graph = compiler.graph
    operands = [value.node for value in values]
    needs_exact_comparison = False
    for index, value in enumerate(values):
        if value.column is None or value.kind != "number":
            continue
        other_index = 1 - index
        if values[other_index].column is not None:
            needs_exact_comparison = needs_exact_comparison or has_large_integers(compiler, value)
        elif compiler.is_constant(nodes[other_index]):
            constant = compiler.evaluate_constants(nodes[other_index])[0]
            needs_exact_comparison = is_large_integer(constant) and has_large_integers(compiler, value)
            operands[other_index] = graph.add_constant(round_to_stored_type(compiler, value, [constant])[0])
    if not needs_exact_comparison:
        return operands
    left_high, left_low = _split_integer(compiler, values[0], nodes[0])
    right_high, right_low = _split_integer(compiler, values[1], nodes[1])
    return [graph.apply("-", left_high, right_high), graph.apply("-", right_low, left_low)]
