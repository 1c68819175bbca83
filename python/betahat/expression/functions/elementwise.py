"""Elementwise numeric functions, and the unary minus."""

from functools import partial

from betahat.errors import FormulaError
from betahat.expression.arguments import bind_arguments
from betahat.expression.compiler import Compiler
from betahat.expression.functions.definition import FormulaFunction
from betahat.expression.values import NumericColumn, Value
from betahat.formula.syntax import Call

_UNARY_OPERATIONS = (
    *("abs", "sign", "floor", "ceiling", "trunc", "sqrt", "exp", "expm1", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
"""Functions that the core implements under the same name."""
_MAX_ROUND_DIGITS = 15


def _compile_unary(operation: str, compiler: Compiler, call: Call) -> NumericColumn:
    operand = compiler.compile_numeric_node(bind_arguments(call, "x")["x"])
    return NumericColumn(compiler.graph.apply(operation, operand))


def _compile_negation(compiler: Compiler, call: Call) -> NumericColumn:
    operand = compiler.compile_numeric_node(bind_arguments(call, "x")["x"])
    return NumericColumn(compiler.graph.apply_with_constant("*", operand, -1))


def _compile_square(compiler: Compiler, call: Call) -> NumericColumn:
    operand = compiler.compile_numeric_node(bind_arguments(call, "x")["x"])
    return NumericColumn(compiler.graph.add_power(operand, 2))


def _compile_power(compiler: Compiler, call: Call) -> Value:
    arguments = bind_arguments(call, "x", "y", required_count=2)
    return compiler.compile(Call("^", (arguments["x"], arguments["y"])))


def _compile_log(compiler: Compiler, call: Call) -> NumericColumn:
    graph = compiler.graph
    arguments = bind_arguments(call, "x", "base")
    operand = compiler.compile_numeric_node(arguments["x"])
    if "base" not in arguments:
        return NumericColumn(graph.apply("log", operand))
    if compiler.is_constant(arguments["base"]):
        base = compiler.evaluate_number(arguments["base"])
        if base in (2, 10):
            return NumericColumn(graph.apply(f"log{base:.0f}", operand))
    numerator = graph.apply("log", operand)
    denominator = graph.apply("log", compiler.compile_numeric_node(arguments["base"]))
    return NumericColumn(graph.apply("/", numerator, denominator))


def _compile_round(compiler: Compiler, call: Call) -> NumericColumn:
    arguments = bind_arguments(call, "x", "digits")
    digit_count = 0
    if "digits" in arguments:
        digit_count = compiler.evaluate_integer(
            arguments["digits"], -_MAX_ROUND_DIGITS, _MAX_ROUND_DIGITS, "The digits of round()"
        )
    operand = compiler.compile_numeric_node(arguments["x"])
    return NumericColumn(compiler.graph.apply_with_constant("round", operand, digit_count))


def _compile_extremum(operation: str, compiler: Compiler, call: Call) -> NumericColumn:
    if call.keywords or not call.args:
        raise FormulaError(f"{call.function}() takes 1 or more unnamed arguments.")
    result = compiler.compile_numeric_node(call.args[0])
    for argument in call.args[1:]:
        result = compiler.graph.apply(operation, result, compiler.compile_numeric_node(argument))
    return NumericColumn(result)


def _compile_atan2(compiler: Compiler, call: Call) -> NumericColumn:
    if call.keywords or len(call.args) != 2:
        raise FormulaError(f"{call.function}() takes 2 unnamed arguments.")
    return NumericColumn(compiler.graph.apply("atan2", *map(compiler.compile_numeric_node, call.args)))


FUNCTIONS: dict[str, FormulaFunction] = {
    **{name: FormulaFunction(partial(_compile_unary, name), is_cacheable=True) for name in _UNARY_OPERATIONS},
    "-": FormulaFunction(_compile_negation, is_cacheable=True),
    "square": FormulaFunction(_compile_square, is_cacheable=True),
    "power": FormulaFunction(_compile_power, is_cacheable=True),
    "log": FormulaFunction(_compile_log, is_cacheable=True),
    "round": FormulaFunction(_compile_round, is_cacheable=True),
    "pmin": FormulaFunction(partial(_compile_extremum, "pmin"), is_cacheable=True),
    "pmax": FormulaFunction(partial(_compile_extremum, "pmax"), is_cacheable=True),
    "atan2": FormulaFunction(_compile_atan2, is_cacheable=True),
}
