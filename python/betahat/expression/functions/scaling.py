"""Centering and scaling: `scale`."""

import math
from typing import Any

from betahat.errors import FormulaError, InsufficientDataError
from betahat.expression.arguments import bind_arguments
from betahat.expression.compiler import Compiler
from betahat.expression.functions.definition import FormulaFunction
from betahat.expression.values import NumericColumn
from betahat.formula.syntax import Call, Node


def _evaluate_option(compiler: Compiler, node: Node | None) -> Any:
    """`True`, the default, means that the value is learned, and `False` that the step is skipped."""
    return True if node is None else compiler.evaluate_constants(node)[0]


def _compile_scale(compiler: Compiler, call: Call) -> NumericColumn:
    arguments = bind_arguments(call, "x", "center", "scale")
    node = arguments["x"]
    center = _evaluate_option(compiler, arguments.get("center"))
    scale = _evaluate_option(compiler, arguments.get("scale"))
    if isinstance(center, str) or isinstance(scale, str):
        raise FormulaError(f"In {call.text}, center and scale must be TRUE, FALSE or a number.")
    if center is True or scale is True:
        count, mean, variance = compiler.transform_state.get_count_mean_variance(node)
        if center is True:
            center = mean
        if scale is True:
            # As in R, the root mean square about `center`, with the divisor count - 1.
            scale = math.sqrt(variance + (mean - center) ** 2 * count / max(count - 1, 1))
    if scale is not False and not scale > 0:
        raise InsufficientDataError(f"{call.text} cannot be made: {node.text} does not vary.")
    centered = compiler.graph.apply_with_constant("-", compiler.compile_numeric_node(node), center)
    return NumericColumn(compiler.graph.apply_with_constant("/", centered, scale or 1))


FUNCTIONS: dict[str, FormulaFunction] = {"scale": FormulaFunction(_compile_scale)}
