"""The design: a formula's terms, with the levels and bases that they learned from the data."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from betahat._core import CONSTANT_SLOT, RESPONSE_SLOT
from betahat.caching import immutable, lazy_property
from betahat.design.columns import TermColumns, Variable
from betahat.design.specification import WEIGHTS_COLUMN
from betahat.expression.transform_state import TransformState
from betahat.formula.syntax import Node
from betahat.formula.terms import Terms


class CoefficientKey(NamedTuple):
    """Identifies a coefficient across fits. A name alone does not: level `1` of `q` and a column `q1` share one."""

    name: str
    factor_term: str
    """The label of its term, if that has a factor; otherwise empty."""
    repeat: int
    """The number of earlier coefficients of the fit that have the same name and `factor_term`."""


@immutable
class Design:
    formula: str
    """As typed."""
    terms: Terms
    columns: tuple[str, ...]
    """The columns of the data that the formula reads."""
    variables: tuple[Variable, ...]
    transform_state: TransformState
    weights: Node | None
    names: list[str]
    """Of the coefficients, in R's order."""
    term_columns: list[TermColumns]
    slots: list[int]
    """The core's slot for each name."""
    is_from_matrix: bool = False
    """Whether new rows may be a matrix too."""
    caches_programs: bool = False
    """Whether its expressions are cacheable, and it serves enough fits or batches for their programs to be cached."""

    @lazy_property
    def has_intercept(self) -> bool:
        """Absorbed effects replace the intercept."""
        return self.terms.has_intercept and not self.terms.effects

    @property
    def intercept_slots(self) -> list[int]:
        return [CONSTANT_SLOT] if self.has_intercept else []

    @lazy_property
    def slot_count(self) -> int:
        """The constant and the response always have a slot."""
        return len(self.names) + (1 if self.has_intercept else 2)

    @property
    def response(self) -> Node:
        assert self.terms.response is not None
        return self.terms.response

    @property
    def effect_labels(self) -> list[str]:
        return ["^".join(node.text for node in effect) for effect in self.terms.effects]

    @property
    def weights_label(self) -> str | None:
        return None if self.weights is None else self.weights.text.replace(f"`{WEIGHTS_COLUMN}`", "<array>")

    def get_term_slots(self, term: TermColumns) -> list[int]:
        return self.slots[term.columns.start : term.columns.stop]

    def has_factor(self, term: TermColumns) -> bool:
        return any(self.variables[index].is_factor for index in term.variables)

    def get_slot_names(self) -> list[str]:
        """As messages show them."""
        names = dict(zip(self.slots, self.names, strict=True))
        names |= {CONSTANT_SLOT: "the weights", RESPONSE_SLOT: self.response.text}
        return [names[slot] for slot in range(self.slot_count)]

    @lazy_property
    def coefficient_keys(self) -> list[CoefficientKey]:
        factor_terms = [""] if self.has_intercept else []
        for label, term in zip(self.terms.labels, self.term_columns, strict=True):
            factor_terms += [label if self.has_factor(term) else ""] * len(term.columns)
        counts: Counter[tuple[str, str]] = Counter()
        keys = []
        for name, factor_term in zip(self.names, factor_terms, strict=True):
            keys.append(CoefficientKey(name, factor_term, counts[name, factor_term]))
            counts[name, factor_term] += 1
        return keys

    @lazy_property
    def is_exact_indicator(self) -> list[bool]:
        """For each slot, whether it is an unweighted indicator, whose cross-products are exact counts."""
        flags = [False] * self.slot_count
        if self.weights is None and not self.terms.effects:
            flags[CONSTANT_SLOT] = True
            for term in self.term_columns:
                for slot in self.get_term_slots(term) if term.is_indicators else ():
                    flags[slot] = True
        return flags

    @lazy_property
    def pivot_order(self) -> list[int]:
        """The slots in the order in which the solver takes them, which aliases the last of any dependent columns.

        It is the formula's order, except that the columns of a named baseline come last in their term.
        """
        if not [variable for variable in self.variables if variable.has_named_baseline]:
            return self.slots
        order = self.intercept_slots
        for term in self.term_columns:
            is_baseline = np.zeros(len(term.columns), dtype=bool)
            stride = 1
            for index, is_full in zip(term.variables, term.is_full, strict=True):
                variable = self.variables[index]
                size = variable.count_columns(is_full)
                if is_full and variable.has_named_baseline and stride:
                    is_baseline |= np.arange(len(is_baseline)) // stride % size == variable.baseline
                stride *= size
            slots = self.get_term_slots(term)
            order += [slots[column] for column in np.argsort(is_baseline, kind="stable")]
        return order
