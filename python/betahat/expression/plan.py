"""A program bound to the columns of one batch, ready for the core's passes."""

from collections.abc import Callable, Sequence
from types import TracebackType
from typing import NamedTuple

from betahat import _core
from betahat.errors import BetahatError, convert_core_error
from betahat.expression.graph import Graph
from betahat.sources.batch import Batch


class CompiledProgram(NamedTuple):
    """It holds no data, so it can serve other batches that have the same schema."""

    core_program: _core.Program
    nodes: Sequence[_core.Node]
    input_names: Sequence[str | None]
    variable_names: tuple[str, ...]
    """For the layout's variables, as messages show them."""


class Plan:
    """`with plan as core:` gives the core's plan, and translates its errors into ones that name their cause."""

    __slots__ = ("_core", "_format_row_location", "_inputs", "program")

    def __init__(self, program: CompiledProgram, inputs: Sequence[_core.Column], batch: Batch) -> None:
        self.program = program
        self._inputs = inputs
        self._core = _core.Plan(program.core_program, inputs, batch.row_count, batch.checksums)
        self._format_row_location = batch.format_row_location

    def copy_graph(self) -> Graph:
        """A graph to extend with arrays that should not live as long as the batch."""
        return Graph(self.program.nodes, self._inputs)

    def __enter__(self) -> _core.Plan:
        return self._core

    def __exit__(self, error_type: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, _core.CoreError):
            raise translate_core_error(error, self.program.variable_names, self._format_row_location) from None


def build_plan(graph: Graph, batch: Batch, layout: _core.ColumnLayout, variable_names: Sequence[str] = ()) -> Plan:
    core_program = _core.Program(graph.nodes, layout)
    program = CompiledProgram(core_program, tuple(graph.nodes), tuple(graph.input_names), tuple(variable_names))
    return Plan(program, tuple(graph.inputs), batch)


def translate_core_error(
    error: _core.CoreError, names: Sequence[str] = (), format_row_location: Callable[[int], str] = str
) -> BetahatError:
    """`names` are those of the variables, or for an `OutOfRangeError` those of the slots."""
    if isinstance(error, _core.InfiniteValueError):
        return BetahatError(
            f"{names[error.variable]} is infinite in {format_row_location(error.row)} (counting from 0)."
            " Correct or drop such rows; log(0) and division by zero are common causes."
        )
    if isinstance(error, _core.NegativeWeightError):
        return BetahatError(
            f"The weight in {format_row_location(error.row)} (counting from 0) is negative."
            " Weights must be zero or more."
        )
    if isinstance(error, _core.OutOfRangeError):
        name = names[error.slot] if error.slot < len(names) else "a column"
        return BetahatError(
            f"The values of {name} are too large or too small: their sum of squares would overflow or underflow."
            " Rescale them to lie between about 1e-60 and 1e60."
        )
    return convert_core_error(error)
