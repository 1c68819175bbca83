"""A source together with the columns that some expressions read. Every pass over the rows goes through it."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from betahat import _core
from betahat.errors import BetahatError
from betahat.expression.compiler import Compiler
from betahat.expression.evaluation import RESERVED_NAMES, ExpressionCompiler
from betahat.expression.plan import Plan
from betahat.expression.transform_state import TransformState
from betahat.sources.base import Source

T = TypeVar("T")
Planner = Callable[[Compiler], Plan]
ScanWork = Callable[[_core.Plan, Compiler], tuple[T, _core.ScanStatistics]]


def select_columns(source: Source, names: Iterable[str]) -> tuple[str, ...]:
    """The `names` that are columns. Fails if another is not reserved, as `pi` is."""
    columns = tuple([name for name in names if name not in RESERVED_NAMES or name in source])
    for name in columns:
        source.require_column(name)
    return columns


class Dataset:
    """Runs passes over the rows, in which each batch comes with a compiler."""

    def __init__(
        self,
        source: Source,
        columns: tuple[str, ...],
        state: TransformState,
        checksums: dict[tuple[str, ...], int] | None = None,
    ) -> None:
        self.source = source
        self.columns = columns
        self.transform_state = state
        self.checksums = {} if checksums is None else checksums
        """For data in memory, the checksum of the first scan of each list of variables."""
        self.in_memory_compiler: Compiler | None = None
        """The compiler of all the rows, if they are in memory."""
        if source.batch is not None:
            self.in_memory_compiler = ExpressionCompiler(source.batch, frozenset(columns), state)

    def get_schema_compiler(self) -> Compiler:
        """A compiler that shows types. Compiling an expression with it also learns the expression's state."""
        if self.in_memory_compiler is not None:
            return self.in_memory_compiler
        return ExpressionCompiler(
            self.source.get_schema_batch(self.columns), frozenset(self.columns), self.transform_state
        )

    def run_pass(self, work: Callable[[Compiler], T], merge: Callable[[T, T], T], is_ordered: bool = False) -> T:
        """Applies `work` to each batch, and merges the results in the order of the rows.

        Neither function may hold the source, since they may be sent to other processes. A source that is not in memory
        verifies that the pass has read the same rows as the earlier ones, and with `is_ordered` in the same order.
        """
        if self.in_memory_compiler is not None:
            return work(self.in_memory_compiler)
        columns = frozenset(self.columns)
        state = self.transform_state.freeze()
        return self.source.fold(
            self.columns, lambda batch: work(ExpressionCompiler(batch, columns, state)), merge, is_ordered
        )

    def scan(
        self, build_plan: Planner, work: ScanWork[T], merge: Callable[[T, T], T], is_ordered: bool = False
    ) -> tuple[T, _core.ScanStatistics]:
        """A `run_pass` in which `work` runs one of the core's passes over a plan.

        It also verifies data in memory, by the checksum that the core computes as it reads the plan's variables.
        """

        def scan_batch(compiler: Compiler) -> tuple[T, _core.ScanStatistics, tuple[str, ...]]:
            plan = build_plan(compiler)
            with plan as core_plan:
                return *work(core_plan, compiler), plan.program.variable_names

        result, statistics, variable_names = self.run_pass(
            scan_batch, lambda a, b: (merge(a[0], b[0]), a[1].merge(b[1]), a[2]), is_ordered
        )
        if self.in_memory_compiler is not None and variable_names:
            checksum = statistics.checksum
            if self.checksums.setdefault(variable_names, checksum) != checksum:
                raise BetahatError(
                    "The data has changed since the model was fitted, so this result would not describe the fit."
                    " Fit again, or fit a copy of data that is going to be modified in place."
                )
        return result, statistics
