"""Arguments that are the same in every row: numbers, text, vectors of them, and summaries of the data."""

import math
from collections.abc import Container
from typing import Any

import numpy as np

from betahat.errors import FormulaError
from betahat.expression.arguments import bind_arguments
from betahat.expression.compiler import Compiler
from betahat.expression.values import NumericColumn
from betahat.formula.syntax import Call, Logical, Name, Node, Number, String, split_chain

MAX_VECTOR_LENGTH = 10_000
"""The length of the longest vector that a formula can create."""
SUMMARY_FUNCTIONS = ("sum", "mean", "sd", "var", "min", "max", "median", "quantile", "range")
_ARITHMETIC_UFUNCS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_DEFAULT_PROBABILITIES = (0.0, 0.25, 0.5, 0.75, 1.0)


def is_constant(node: Node, columns: Container[str]) -> bool:
    """Return whether `node` refers to none of `columns` outside of summary functions."""
    pending = [node]
    while pending:
        part = pending.pop()
        if isinstance(part, Name) and part.name in columns:
            return False
        if isinstance(part, Call) and part.function.removeprefix("np.") not in SUMMARY_FUNCTIONS:
            pending += [*part.args, *(argument for _, argument in part.keywords)]
    return True


def evaluate_constants(compiler: Compiler, node: Node) -> list[Any]:
    """Evaluate `node` to a vector of floats, exact integers, booleans or strings."""
    if isinstance(node, Number) and node.exact is not None:
        return [node.exact]
    if isinstance(node, Number | String):
        return [node.value]
    if isinstance(node, Logical):
        return [math.nan if node.value is None else node.value]
    if not is_constant(node, compiler.columns):
        raise FormulaError(f"{node.text} must be a constant here, but it depends on a column.")
    if isinstance(node, Call):
        function = node.function.removeprefix("np.")
        if function == "(":
            return evaluate_constants(compiler, node.args[0])
        if function == "c":
            return _evaluate_concatenation(compiler, node)
        if function in (":", "seq"):
            return _evaluate_sequence(compiler, node)
        if function in SUMMARY_FUNCTIONS:
            return _evaluate_summary(compiler, function, node)
        if function in _ARITHMETIC_UFUNCS:
            return _evaluate_arithmetic(compiler, node)
    return [_evaluate_in_core(compiler, node)]


def _evaluate_in_core(compiler: Compiler, node: Node) -> float | bool:
    """Evaluate any other constant expression as a program over one row."""
    constant_compiler = compiler.make_constant_compiler()
    value = constant_compiler.compile(node)
    numeric = constant_compiler.as_numeric_column(value, node)
    number = float(constant_compiler.evaluate_node(numeric.node)[0])
    is_boolean = isinstance(value, NumericColumn) and value.kind == "boolean"
    return bool(number) if is_boolean and not math.isnan(number) else number


def _evaluate_arithmetic(compiler: Compiler, call: Call) -> list[float]:
    """The operands may be vectors, as in `0:4 / 4`."""
    first_operand, operations = split_chain(call, _ARITHMETIC_UFUNCS)
    if not operations:
        operand = call.args[0]
        is_exact = isinstance(operand, Number) and operand.exact is not None
        values = evaluate_constants(compiler, operand) if is_exact else compiler.evaluate_numbers(operand)
        return [-value if call.function == "-" else value for value in values]
    result = np.array(compiler.evaluate_numbers(first_operand))
    for operation in operations:
        right_values = compiler.evaluate_numbers(operation.args[1])
        if len(right_values) != len(result) and 1 not in (len(right_values), len(result)):
            raise FormulaError(f"The two sides of {operation.text} have different lengths.")
        with np.errstate(all="ignore"):
            result = _ARITHMETIC_UFUNCS[operation.function](result, right_values)
    return list(result.tolist())


def _validate_length(call: Call, length: float) -> int:
    """Return `length` rounded down, if the vector that `call` creates may have that length."""
    if not 1 <= length <= MAX_VECTOR_LENGTH:
        raise FormulaError(f"{call.text} must have from 1 to {MAX_VECTOR_LENGTH:,} values.")
    return int(length)


def _evaluate_concatenation(compiler: Compiler, call: Call) -> list[Any]:
    arguments = [*call.args, *(argument for _, argument in call.keywords)]
    values = [value for argument in arguments for value in evaluate_constants(compiler, argument)]
    _validate_length(call, len(values))
    return values


def _evaluate_sequence(compiler: Compiler, call: Call) -> list[float]:
    arguments = bind_arguments(call, "from", "to", "by", "length.out", required_count=2)
    numbers = {name: compiler.evaluate_number(node) for name, node in arguments.items()}
    start = numbers["from"]
    end = numbers["to"]
    if "length.out" in numbers:
        length = _validate_length(call, numbers["length.out"])
        step = (end - start) / max(length - 1, 1)
        return [end if 0 < index == length - 1 else start + index * step for index in range(length)]
    step = numbers.get("by", 1.0 if end >= start else -1.0)
    # The tolerance keeps 0.3 in seq(0, 0.3, 0.1), as in R.
    length = _validate_length(call, (end - start) / step + 1 + 1e-10 if step else math.inf)
    values = [start + index * step for index in range(length)]
    return [min(value, end) if step > 0 else max(value, end) for value in values]


def _evaluate_summary(compiler: Compiler, function: str, call: Call) -> list[float]:
    """Missing values are always skipped, so `na.rm` is accepted and has no effect."""
    if function == "quantile":
        return _evaluate_quantiles(compiler, call)
    if len(call.args) > 1:
        hint = f" For a value in each row, use p{function}()." if function in ("min", "max") else ""
        raise FormulaError(f"{call.text} must summarize one column.{hint}")
    state = compiler.transform_state
    node = bind_arguments(call, "x", "na.rm")["x"]
    if function == "median":
        return state.get_quantiles(node, [0.5])
    if function in ("min", "max", "range"):
        minimum, maximum = state.get_range(node)
        return {"min": [minimum], "max": [maximum], "range": [minimum, maximum]}[function]
    count, mean, variance = state.get_count_mean_variance(node)
    return [{"sum": count * mean, "mean": mean, "var": variance, "sd": math.sqrt(variance)}[function]]


def _evaluate_quantiles(compiler: Compiler, call: Call) -> list[float]:
    arguments = bind_arguments(call, "x", "probs", "na.rm")
    if "probs" not in arguments:
        return compiler.transform_state.get_quantiles(arguments["x"], _DEFAULT_PROBABILITIES)
    probabilities = compiler.evaluate_numbers(arguments["probs"])
    if not all(0 <= probability <= 1 for probability in probabilities):
        raise FormulaError(f"The probabilities in {call.text} must lie between 0 and 1.")
    return compiler.transform_state.get_quantiles(arguments["x"], probabilities)
