"""The columns of each term: their R names, and their slots in the core."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from betahat._core import CONSTANT_SLOT, RESPONSE_SLOT
from betahat.errors import BetahatError
from betahat.expression.levels import MAX_POLY_LEVELS, get_contrast_names, make_too_many_levels_error
from betahat.formula.syntax import Name
from betahat.formula.terms import Terms, find_full_coding
from betahat.settings import MAX_COLUMNS

INTERCEPT = "(Intercept)"
MIN_SPARSE_COLUMNS = 32
"""A term with this many indicators costs less as sums by level than as dense columns."""


class Variable(NamedTuple):
    kind: Literal["number", "boolean", "factor", "unused"]
    """An unused variable only drops the rows where it is missing."""
    labels: tuple[str, ...] = ("",)
    """A factor's levels, or the suffix of each column of numbers."""
    contrasts: str = "treatment"
    baseline: int = 0
    has_named_baseline: bool = False

    @property
    def is_factor(self) -> bool:
        return self.kind in ("boolean", "factor")

    def count_columns(self, is_full: bool) -> int:
        """`is_full` says whether a factor has an indicator for every level, in place of contrasts."""
        return len(self.labels) - 1 if self.is_factor and not is_full else len(self.labels)

    def get_column_names(self, text: str, is_full: bool) -> list[str]:
        """`text` is the variable's expression."""
        if is_full or not self.is_factor:
            return [text + label for label in self.labels]
        if self.contrasts == "poly" and len(self.labels) > MAX_POLY_LEVELS:
            raise BetahatError(f"{text} has more than {MAX_POLY_LEVELS} levels, too many for polynomial contrasts.")
        return [text + name for name in get_contrast_names(self.labels, self.contrasts, self.baseline)]

    def is_coded_as_indicators(self, is_full: bool) -> bool:
        return self.is_factor and (is_full or self.contrasts == "treatment")


NUMBER = Variable("number")
BOOLEAN = Variable("boolean", ("FALSE", "TRUE"))


class TermColumns(NamedTuple):
    variables: tuple[int, ...]
    is_full: tuple[bool, ...]
    """For each variable, whether it has an indicator for every level."""
    columns: range
    is_sparse: bool
    is_indicators: bool
    """Whether its columns hold only zeros and ones."""


class ColumnAssignment(NamedTuple):
    """`Design` describes the fields. Designs share these lists."""

    names: list[str]
    term_columns: list[TermColumns]
    slots: list[int]


class _VariableShape(NamedTuple):
    """All that the positions of the columns depend on."""

    is_factor: bool
    size: int
    is_treatment: bool


@lru_cache(maxsize=128)
def _position_columns(
    terms: tuple[tuple[int, ...], ...],
    shapes: tuple[_VariableShape, ...],
    has_intercept: bool,
    has_effects: bool,
    starts_with_response: bool,
    allow_sparse: bool,
) -> tuple[list[TermColumns], list[int]]:
    """Each term's columns, and each column's slot. There are no slots if the columns exceed the limit."""
    # Absorbed effects span the constant, so factors are coded as they are beside an intercept.
    has_constant = has_intercept or has_effects
    anonymous_terms = Terms(Name(""), (Name(""),) * len(shapes), terms, has_constant, (), (), starts_with_response)
    codings = find_full_coding(anonymous_terms, [shape.is_factor for shape in shapes])
    term_columns = []
    column_count = int(has_intercept)
    for term, coding in zip(terms, codings, strict=True):
        parts = [(shapes[index], is_full) for index, is_full in zip(term, coding, strict=True)]
        cell_count = math.prod(shape.size - (not is_full) for shape, is_full in parts if shape.is_factor)
        numeric_count = math.prod(shape.size for shape, _ in parts if not shape.is_factor)
        is_indicators = [shape.is_factor and (is_full or shape.is_treatment) for shape, is_full in parts]
        has_only_indicator_factors = is_indicators == [shape.is_factor for shape, _ in parts]
        is_sparse = allow_sparse and cell_count >= MIN_SPARSE_COLUMNS and has_only_indicator_factors
        columns = range(column_count, column_count + cell_count * numeric_count)
        term_columns.append(TermColumns(term, coding, columns, is_sparse, all(is_indicators)))
        column_count = columns.stop
        if column_count > MAX_COLUMNS:
            return term_columns, []
    return term_columns, assign_slots(term_columns, column_count)


def assign_slots(term_columns: Sequence[TermColumns], column_count: int) -> list[int]:
    """Each column's slot: the dense terms come before the sparse ones. A column of no term is the intercept."""
    slots = [CONSTANT_SLOT] * column_count
    next_slot = RESPONSE_SLOT + 1
    for term in sorted(term_columns, key=lambda term: term.is_sparse):
        slots[term.columns.start : term.columns.stop] = range(next_slot, next_slot + len(term.columns))
        next_slot += len(term.columns)
    return slots


@lru_cache(maxsize=8)
def assign_columns(terms: Terms, variables: tuple[Variable, ...], allow_sparse: bool = True) -> ColumnAssignment:
    has_effects = bool(terms.effects)
    has_intercept = terms.has_intercept and not has_effects
    shapes = [
        _VariableShape(variable.is_factor, len(variable.labels), variable.contrasts == "treatment")
        for variable in variables
    ]
    starts_with_response = terms.has_dropped_response and terms.variables[:1] == (terms.response,)
    term_columns, slots = _position_columns(
        terms.terms, tuple(shapes), has_intercept, has_effects, starts_with_response, allow_sparse and not has_effects
    )
    if term_columns and term_columns[-1].columns.stop > MAX_COLUMNS:
        raise _make_too_many_columns_error(terms, variables, term_columns[-1].variables)
    names = [INTERCEPT] if has_intercept else []
    names_by_coding: dict[tuple[int, bool], list[str]] = {}
    for term in term_columns:
        term_names = None
        for index, is_full in zip(term.variables, term.is_full, strict=True):
            if (index, is_full) not in names_by_coding:
                text = terms.variables[index].text
                names_by_coding[index, is_full] = variables[index].get_column_names(text, is_full)
            variable_names = names_by_coding[index, is_full]
            if term_names is None:
                term_names = variable_names
            else:
                term_names = [f"{earlier}:{later}" for later in variable_names for earlier in term_names]
        names += term_names or ()
    return ColumnAssignment(names, term_columns, slots)


def _make_too_many_columns_error(terms: Terms, variables: Sequence[Variable], term: tuple[int, ...]) -> BetahatError:
    factors = [index for index, variable in enumerate(variables) if variable.kind == "factor"]
    largest = max(factors, key=lambda index: len(variables[index].labels), default=None)
    if largest is not None and len(variables[largest].labels) > MAX_COLUMNS:
        return make_too_many_levels_error(terms.variables[largest].text, len(variables[largest].labels))
    label = ":".join(terms.variables[index].text for index in term)
    hint = "" if largest is None else f" Absorb the largest factor, as in y ~ x | {terms.variables[largest].text}."
    return BetahatError(f"With the term {label}, the model has more than the limit of {MAX_COLUMNS:,} columns.{hint}")
