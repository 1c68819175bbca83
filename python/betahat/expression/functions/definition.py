"""The definition of a formula function."""

from collections.abc import Callable
from typing import NamedTuple

from betahat.expression.compiler import Compiler
from betahat.expression.values import Value
from betahat.formula.syntax import Call


class FormulaFunction(NamedTuple):
    compile: Callable[[Compiler, Call], Value]
    """Binds the arguments of a call and adds its nodes to the compiler's graph."""
    is_cacheable: bool = False
    """Whether `compile` never reads row values, stored types, time zones or learned state.

    The program of a cacheable expression is reused for other data, so an incorrect `True` gives incorrect results.
    """
