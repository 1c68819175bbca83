"""The solver's options for a design, and its cross-products solved for subsets of the columns."""

from collections import Counter
from collections.abc import Sequence, Set
from itertools import accumulate, pairwise
from typing import NamedTuple

from betahat import _core
from betahat.design.design import Design
from betahat.expression.compiler import Compiler
from betahat.expression.plan import translate_core_error
from betahat.formula.syntax import find_column_names


def find_rounded_columns(design: Design, compiler: Compiler) -> set[str]:
    """The columns of the design that carry the rounding of float32 in this batch."""
    rounded_columns = set()
    for name in design.columns:
        column = compiler.batch.get_column(name)
        if column.kind == "float32" and column.has_short_float_rounding():
            rounded_columns.add(name)
    return rounded_columns


def _find_rounded_variables(design: Design, rounded_columns: Set[str]) -> set[int]:
    """The variables that carry the rounding of a float32 column.

    Where one column feeds several regressors, as in a polynomial, they share its rounding, and that cannot make them
    look collinear.
    """
    columns_by_variable = {
        index: rounded_columns & set(find_column_names(design.terms.variables[index]))
        for index, variable in enumerate(design.variables)
        if variable.kind == "number"
    }
    use_counts = Counter(
        name for index, names in columns_by_variable.items() for name in names for _ in design.variables[index].labels
    )
    return {index for index, names in columns_by_variable.items() if any(use_counts[name] == 1 for name in names)}


def build_solver_options(
    design: Design, rounded_columns: Set[str], tol: float, max_rank: int, norms: Sequence[float] | None = None
) -> _core.SolverOptions:
    tolerances = [tol] * design.slot_count
    tolerances[_core.CONSTANT_SLOT] = 0.0
    if rounded_columns:
        rounded_variables = _find_rounded_variables(design, rounded_columns)
        for term in design.term_columns:
            for slot in () if rounded_variables.isdisjoint(term.variables) else design.get_term_slots(term):
                tolerances[slot] = max(tol, _core.FLOAT32_TOLERANCE)
    return _core.SolverOptions(design.pivot_order, tolerances, max_rank, design.is_exact_indicator, norms)


class NormalEquations(NamedTuple):
    """Cross-products that are solved again for other subsets and orders of their columns."""

    design: Design
    moments: _core.Moments
    options: _core.SolverOptions
    precision: _core.Precision
    """Of the cross-products."""

    def solve_in_order(self, order: Sequence[int]) -> _core.Solution:
        try:
            return _core.solve_in_order(self.moments, self.options, order, self.precision)
        except _core.CoreError as error:
            raise translate_core_error(error, self.design.get_slot_names()) from None

    def build_restrictions(self, groups: Sequence[Sequence[int]]) -> tuple[_core.Restrictions, list[range]]:
        """A restriction for each dimension that a group of slots adds to the span of the earlier groups.

        Its row times the coefficients is the component of the fitted values in that dimension. The ranges are the
        rows of each group.
        """
        relative_pivots = self.solve_in_order([slot for group in groups for slot in group]).relative_pivots
        kept_groups = [[slot for slot in group if relative_pivots[slot]] for group in groups]
        kept_slots = [slot for group in kept_groups for slot in group]
        bounds = accumulate(map(len, kept_groups), initial=0)
        row_ranges = [range(start, stop) for start, stop in pairwise(bounds)]
        return _core.Restrictions.from_sequence(self.moments.gram, kept_slots), row_ranges
