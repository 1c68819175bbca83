"""Everything about a fit that depends neither on its rows nor on the kind of standard error."""

import math
from typing import NamedTuple

from betahat import _core
from betahat.arrays import Array
from betahat.caching import immutable, lazy_property
from betahat.design.design import Design
from betahat.estimation.fixed_effects import FixedEffects
from betahat.estimation.normal_equations import NormalEquations


class ExtremeRowIndex(NamedTuple):
    """The rows of a fit with absorbed effects whose leave-one-out quantities need passes of their own."""

    hashes: Array
    """Of each row's values in `Design.columns`, in ascending order."""
    parts: list[_core.ExtremeRows]
    """For consecutive rows of `hashes`."""


@immutable
class Estimate:
    design: Design
    fit: _core.LeastSquaresFit
    options: _core.SolverOptions
    nobs: int
    incomplete_count: int
    """Rows that were dropped for a missing value."""
    fixed_effects: FixedEffects | None = None
    inestimable_slots: tuple[int, ...] = ()
    """In the fit of a group: the coefficients that its rows do not determine, though the solution has a value."""
    extreme_rows: ExtremeRowIndex | None = None

    @lazy_property
    def rank(self) -> int:
        return len(self.design.slots) - len(self.fit.solution.aliased_slots)

    @property
    def parameter_count(self) -> int:
        """The rank, absorbed effects included."""
        return self.rank + (self.fixed_effects.rank if self.fixed_effects else 0)

    @property
    def df_model(self) -> int:
        """The number of `slope_slots`."""
        return self.rank - self.design.has_intercept

    @lazy_property
    def df_resid(self) -> int:
        return max(self.nobs - self.parameter_count, 0)

    @property
    def variance(self) -> float:
        """Of the errors."""
        return self.fit.solution.rss / self.df_resid if self.df_resid else math.nan

    @property
    def kept_slots(self) -> list[int]:
        """The slots that are not aliased, in the order of the formula."""
        if self.rank == len(self.design.slots):
            return self.design.slots
        aliased_slots = set(self.fit.solution.aliased_slots)
        return [slot for slot in self.design.slots if slot not in aliased_slots]

    @property
    def slope_slots(self) -> list[int]:
        """The kept slots other than the intercept, which is the first and is never aliased."""
        return self.kept_slots[self.design.has_intercept :]

    @property
    def normal_equations(self) -> NormalEquations:
        return NormalEquations(self.design, self.fit.moments, self.options, self.fit.solution.precision)

    def build_model(self, covariance: _core.SymmetricMatrix | None = None) -> _core.FittedModel:
        """What the core's row passes take. `covariance` replaces the inverse of the cross-products."""
        effects = self.fixed_effects.tables if self.fixed_effects else ()
        extreme_rows = self.extreme_rows.parts if self.extreme_rows else ()
        return _core.FittedModel(self.fit, self.df_resid, self.parameter_count, effects, extreme_rows, covariance)
