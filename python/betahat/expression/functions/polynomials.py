"""Orthonormal and raw polynomial bases: `poly`."""

from betahat.errors import FormulaError
from betahat.expression.arguments import bind_arguments
from betahat.expression.compiler import Compiler
from betahat.expression.functions.definition import FormulaFunction
from betahat.expression.values import Matrix, NumericColumn, make_basis_value
from betahat.formula.syntax import Call

MAX_DEGREE = 30


def _compile_poly(compiler: Compiler, call: Call) -> NumericColumn | Matrix:
    if any(not compiler.is_constant(node) for node in call.args[1:]):
        raise FormulaError(f"poly() takes one variable and a degree. For {call.text}, cross one poly() with another.")
    graph = compiler.graph
    arguments = bind_arguments(call, "x", "degree", "raw")
    degree = 1
    if "degree" in arguments:
        degree = compiler.evaluate_integer(arguments["degree"], 1, MAX_DEGREE, "The degree of poly()")
    operand = compiler.compile_numeric_node(arguments["x"])
    if compiler.evaluate_flag(arguments.get("raw"), False):
        return make_basis_value([graph.add_power(operand, exponent) for exponent in range(1, degree + 1)])
    # Orthonormal polynomials satisfy  b[k+1] q[k+1] = (x - a[k]) q[k] - b[k] q[k-1],  with  q[0] = 1 / b[0].
    mean, a, b = compiler.transform_state.get_recurrence(arguments["x"], degree)
    x = graph.apply_with_constant("-", operand, mean)
    q = [graph.add_constant(1 / b[0])]
    for k in range(degree):
        unnormalized = graph.apply("*", graph.apply_with_constant("-", x, a[k]), q[k])
        if k > 0:
            unnormalized = graph.apply("-", unnormalized, graph.apply_with_constant("*", q[k - 1], b[k]))
        q.append(graph.apply_with_constant("*", unnormalized, 1 / b[k + 1]))
    return make_basis_value(q[1:])


FUNCTIONS: dict[str, FormulaFunction] = {"poly": FormulaFunction(_compile_poly)}
