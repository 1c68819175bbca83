"""Functions that do not return one value for each row. `constants` evaluates them where they are arguments."""

from betahat.errors import FormulaError
from betahat.expression.compiler import Compiler
from betahat.expression.constants import SUMMARY_FUNCTIONS
from betahat.expression.functions.definition import FormulaFunction
from betahat.expression.values import NumericColumn, Value
from betahat.formula.syntax import Call


def _compile_summary(compiler: Compiler, call: Call) -> NumericColumn:
    """Broadcast a summary such as `mean(x)` to every row."""
    return NumericColumn(compiler.graph.add_constant(compiler.evaluate_number(call)))


def _reject_call(compiler: Compiler, call: Call) -> Value:
    """Vectors are valid only as constant arguments, and `offset()` only as a term."""
    raise FormulaError(f"{call.text} cannot be used here: it does not give one value for each row.")


FUNCTIONS: dict[str, FormulaFunction] = {
    **{name: FormulaFunction(_compile_summary) for name in SUMMARY_FUNCTIONS},
    "c": FormulaFunction(_reject_call),
    "seq": FormulaFunction(_reject_call),
    "offset": FormulaFunction(_reject_call),
}
