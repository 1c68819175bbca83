"""The identity, and conversions to numbers, booleans and dates."""

from betahat.expression.arguments import bind_arguments
from betahat.expression.compiler import Compiler
from betahat.expression.functions.definition import FormulaFunction
from betahat.expression.time_zones import SECONDS_PER_DAY
from betahat.expression.times import compile_local_seconds, parse_time
from betahat.expression.values import NumericColumn, Value
from betahat.formula.syntax import Call, String


def _compile_identity(compiler: Compiler, call: Call) -> Value:
    return compiler.compile(bind_arguments(call, "x")["x"])


def _compile_as_numeric(compiler: Compiler, call: Call) -> NumericColumn:
    return NumericColumn(compiler.compile_numeric_node(bind_arguments(call, "x")["x"]))


def _compile_as_integer(compiler: Compiler, call: Call) -> NumericColumn:
    operand = compiler.compile_numeric_node(bind_arguments(call, "x")["x"])
    return NumericColumn(compiler.graph.apply("trunc", operand))


def _compile_as_logical(compiler: Compiler, call: Call) -> NumericColumn:
    operand = compiler.compile_numeric_node(bind_arguments(call, "x")["x"])
    return NumericColumn(compiler.graph.apply_with_constant("!=", operand, 0), "boolean")


def _compile_as_date(compiler: Compiler, call: Call) -> NumericColumn:
    graph = compiler.graph
    node = bind_arguments(call, "x")["x"]
    if isinstance(node, String):
        return NumericColumn(graph.add_constant(parse_time(node.value, NumericColumn(0, "date"))), "date")
    value = compiler.as_numeric_column(compiler.compile(node), node)
    if value.kind != "timestamp":
        return NumericColumn(value.node, "date")
    days = graph.apply_with_constant("/", compile_local_seconds(compiler, value), SECONDS_PER_DAY)
    return NumericColumn(graph.apply("floor", days), "date")


FUNCTIONS: dict[str, FormulaFunction] = {
    "I": FormulaFunction(_compile_identity, is_cacheable=True),
    "(": FormulaFunction(_compile_identity, is_cacheable=True),
    "+": FormulaFunction(_compile_as_numeric, is_cacheable=True),
    "as.numeric": FormulaFunction(_compile_as_numeric, is_cacheable=True),
    "as.double": FormulaFunction(_compile_as_numeric, is_cacheable=True),
    "as.integer": FormulaFunction(_compile_as_integer, is_cacheable=True),
    "as.logical": FormulaFunction(_compile_as_logical),
    "as.Date": FormulaFunction(_compile_as_date),
}
