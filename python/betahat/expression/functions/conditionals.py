"""Conditions: `ifelse`, `is.na` and logical negation."""

from betahat.expression.arguments import bind_arguments
from betahat.expression.compiler import Compiler
from betahat.expression.functions.definition import FormulaFunction
from betahat.expression.values import Factor, NumericColumn, Value
from betahat.formula.syntax import Call, Node


def _compile_ifelse(compiler: Compiler, call: Call) -> Value:
    arguments = bind_arguments(call, "test", "yes", "no", required_count=3)
    condition = compiler.compile_numeric_node(arguments["test"])
    true_value = compiler.compile(arguments["yes"])
    false_value = compiler.compile(arguments["no"])
    if isinstance(true_value, Factor) or isinstance(false_value, Factor):
        return _compile_factor_ifelse(compiler, condition, arguments["yes"], arguments["no"])
    true_numeric = compiler.as_numeric_column(true_value, arguments["yes"])
    false_numeric = compiler.as_numeric_column(false_value, arguments["no"])
    kind = "boolean" if true_numeric.kind == false_numeric.kind == "boolean" else "number"
    return NumericColumn(compiler.graph.apply("ifelse", condition, true_numeric.node, false_numeric.node), kind)


def _compile_factor_ifelse(compiler: Compiler, condition: int, true_node: Node, false_node: Node) -> Factor:
    """The codes of the false branch follow those of the true branch."""
    graph = compiler.graph
    true_factor = compiler.compile_factor(true_node)
    false_factor = compiler.compile_factor(false_node)
    false_codes = graph.apply_with_constant("+", false_factor.node, len(true_factor.labels))
    labels = [*true_factor.labels, *false_factor.labels]
    return Factor(graph.apply("ifelse", condition, true_factor.node, false_codes), labels, labels)


def _compile_is_na(compiler: Compiler, call: Call) -> NumericColumn:
    node = bind_arguments(call, "x")["x"]
    value = compiler.compile(node)
    operand = compiler.compile_presence(value) if isinstance(value, Factor) else compiler.compile_numeric_node(node)
    return NumericColumn(compiler.graph.apply("is.na", operand), "boolean")


def _compile_not(compiler: Compiler, call: Call) -> NumericColumn:
    operand = compiler.compile_numeric_node(bind_arguments(call, "x")["x"])
    return NumericColumn(compiler.graph.apply("!", operand), "boolean")


FUNCTIONS: dict[str, FormulaFunction] = {
    "ifelse": FormulaFunction(_compile_ifelse),
    "is.na": FormulaFunction(_compile_is_na),
    "!": FormulaFunction(_compile_not),
}
