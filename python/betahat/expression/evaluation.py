"""The concrete compiler, which dispatches on the syntax tree to columns, operators, constants and functions."""

import math
from typing import Any

from betahat.errors import BetahatError
from betahat.expression import constants
from betahat.expression.compiler import Compiler
from betahat.expression.functions.factors import CONTRAST_NAMES
from betahat.expression.functions.registry import get_function, is_cacheable_function
from betahat.expression.operators import CACHEABLE_OPERATORS, compile_operator
from betahat.expression.times import compile_time_column
from betahat.expression.values import TIME_KINDS, Factor, NumericColumn, Value
from betahat.formula.syntax import Call, Logical, Name, Node, Number, String, split_chain

BUILT_IN: dict[str, Node] = {"T": Logical(True), "F": Logical(False), "pi": Number(math.pi), "np.pi": Number(math.pi)}
"""Names that refer to a constant unless the data has such a column."""

RESERVED_NAMES = frozenset(BUILT_IN) | CONTRAST_NAMES
"""Names that are valid in an expression even if the data has no such column."""


class ExpressionCompiler(Compiler):
    def is_constant(self, node: Node) -> bool:
        return constants.is_constant(node, self.columns)

    def evaluate_constants(self, node: Node) -> list[Any]:
        return constants.evaluate_constants(self, node)

    def _compile_uncached(self, node: Node) -> Value:
        if isinstance(node, Name):
            if node.name in self.columns:
                return self._compile_column(node.name)
            if node.name in BUILT_IN:
                return self.compile(BUILT_IN[node.name])
            raise BetahatError(f"The data has no column {node.name!r}.")
        if isinstance(node, Number):
            return NumericColumn(self.graph.add_constant(node.value))
        if isinstance(node, Logical):
            return NumericColumn(self.graph.add_constant(math.nan if node.value is None else node.value), "boolean")
        if isinstance(node, String):
            return Factor(self.graph.add_constant(0), [node.value], [node.value])
        first_operand, operations = split_chain(node)
        if not operations:
            return get_function(node.function).compile(self, node)
        value = self.compile(first_operand)
        for operation in operations:
            value = compile_operator(self, operation, value)
        return value

    def _compile_column(self, name: str) -> Value:
        """The input that this adds to the graph must be the one in `program_cache.Schema.inputs`."""
        column = self.batch.get_column(name)
        if column.is_factor:
            return self._make_factor(
                column.get_ids(), column.declared_levels, is_plain_text=column.kind == "text", column_name=name
            )
        if column.kind in TIME_KINDS or name in self.transform_state.times:
            return compile_time_column(self, name, column)
        kind = "boolean" if column.kind == "boolean" else "number"
        return NumericColumn(self.graph.add_column(name, column.data), kind, column)


def is_cacheable(node: Node) -> bool:
    """Return whether `node` has only names, numbers, cacheable operators and cacheable functions.

    The graph of such an expression depends only on each column's kind and levels, provided that no column holds times
    or held them in fitting: the conversion of a time column depends on its time zone, its values and the state.
    """
    # An explicit stack, since a long sum is a tree as deep as it has terms.
    pending = [node]
    while pending:
        part = pending.pop()
        if isinstance(part, Call):
            is_cacheable_operator = len(part.args) == 2 and part.function in CACHEABLE_OPERATORS
            if not is_cacheable_operator and not is_cacheable_function(part.function):
                return False
            pending += part.args
            for _, argument in part.keywords:
                pending.append(argument)
        elif not isinstance(part, (Name, Number)):
            return False
    return True
