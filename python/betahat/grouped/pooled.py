"""The model of all the groups together, which fixes what each coefficient means in every group."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from betahat import _core
from betahat.design.design import CoefficientKey, Design
from betahat.design.levels import build_design, infer_variables
from betahat.design.logical_plan import LogicalPlan
from betahat.design.specification import ModelSpecification
from betahat.errors import BetahatError, InsufficientDataError
from betahat.estimation.least_squares import fit_least_squares
from betahat.execution.dataset import Dataset
from betahat.execution.learning import extend_dataset
from betahat.expression.transform_state import TransformState
from betahat.fitting import FitArguments
from betahat.formula.syntax import Node


class PooledModel(NamedTuple):
    """It holds no data, so it can be sent to other processes."""

    plan: LogicalPlan
    """Of the rows that belong to a group."""
    aliased: frozenset[CoefficientKey]
    """The columns that are aliased in all the rows together, such as the baseline of an event study."""

    @property
    def design(self) -> Design:
        return self.plan.design

    @property
    def learns_by_group(self) -> bool:
        return any(key.kind != "levels" for key in self.design.transform_state.values)

    @property
    def shared_state(self) -> TransformState:
        """What a group starts from. It learns its own means and knots, but `labels=` must name the same levels."""
        state = self.design.transform_state
        return TransformState(
            None, {key: value for key, value in state.values.items() if key.kind == "levels"}, state.times
        )

    def find_checked_slots(self, design: Design) -> list[bool]:
        """For each slot of a group's `design`, whether its being aliased changes the meaning of other coefficients.

        That is so for a column of a factor, which the group's own levels have aliased. Without the baseline, say, the
        other levels would be compared with the last one.
        """
        is_checked = [False] * design.slot_count
        for key, slot in zip(design.coefficient_keys, design.slots, strict=True):
            is_checked[slot] = bool(key.factor_term) and key not in self.aliased
        return is_checked

    def count_rows(self, dataset: Dataset) -> _core.ScanStatistics:
        """One pass, which also raises the errors of single rows, such as an infinite value."""
        return dataset.scan(self.plan.get_plan, lambda core_plan, _: (None, core_plan.count_rows()), lambda a, b: None)[
            1
        ]


def _find_aliased(
    dataset: Dataset, specification: ModelSpecification, design: Design, tol: float
) -> frozenset[CoefficientKey]:
    if not any(map(design.has_factor, design.term_columns)):
        return frozenset()
    if dataset.source.is_distributed:  # It can absorb only one effect.
        design = replace(design, terms=replace(design.terms, effects=design.terms.effects[:1]))
    dataset = extend_dataset(dataset, dataset.source, (), is_same_model=False)
    try:
        slots = set(fit_least_squares(dataset, specification, design, tol).estimate.fit.solution.aliased_slots)
    except BetahatError:
        # The cause lies in some group, whose own fit raises it with the group's key.
        return frozenset()
    return frozenset(key for key, slot in zip(design.coefficient_keys, design.slots, strict=True) if slot in slots)


def make_no_rows_error() -> BetahatError:
    return InsufficientDataError("No group has a complete row with a positive weight.")


def build_pooled_model(arguments: FitArguments, by: Sequence[Node], dataset: Dataset) -> PooledModel:
    required_ids = (*arguments.specification.required_ids, tuple(by))
    specification = replace(arguments.specification, required_ids=required_ids)
    design = build_design(dataset, specification, infer_variables(dataset, specification))
    return PooledModel(LogicalPlan(design, required_ids), _find_aliased(dataset, specification, design, arguments.tol))
