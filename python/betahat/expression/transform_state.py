"""The state of stateful transforms: the moments, ranges, quantiles, polynomials and levels learned from the data.

As in R, each is learned from every row where its argument is present, before other variables drop any rows. It is
stored, so that new rows get the same basis.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from typing import Any, Literal, NamedTuple, Protocol

from betahat.caching import immutable
from betahat.errors import BetahatError
from betahat.formula.syntax import Call, Logical, Node, Number

StateKind = Literal["moments", "range", "levels", "quantiles", "polynomials"]


class StateKey(NamedTuple):
    """Identifies one learned value."""

    kind: StateKind
    expression: str
    """The text of the expression that the value is learned from."""
    probabilities: tuple[float, ...] = ()
    """Only for "quantiles"."""
    degree: int = 0
    """Only for "polynomials"."""

    def format_description(self) -> str:
        """Return a noun phrase for error messages, such as "moments of x"."""
        if self.kind == "quantiles":
            return f"quantiles {list(self.probabilities)} of {self.expression}"
        if self.kind == "polynomials":
            return f"polynomials of degree {self.degree} in {self.expression}"
        return f"{self.kind} of {self.expression}"


class Learner(Protocol):
    """Computes the values that a `TransformState` does not have yet."""

    def learn_value(self, key: StateKey, node: Node, state: TransformState) -> list[Any]:
        """Compute the value for `key` from the expression `node`. Transforms nested in `node` use `state`."""
        ...


@immutable
class TransformState:
    learner: Learner | None = None
    """`None` if the state is frozen."""
    values: dict[StateKey, list[Any]] = field(default_factory=dict)
    """By the kind of the key:

    - "moments": the count, the mean and the variance;
    - "range": the minimum and the maximum;
    - "levels": the labels, in order;
    - "quantiles": one value for each probability;
    - "polynomials": the `degree` coefficients a, then the `degree + 1` coefficients b, of the three-term recurrence.
    """
    times: dict[str, tuple[str, str | None]] = field(default_factory=dict)
    """For each column of times, its kind ("date" or "timestamp") and its time zone in fitting."""
    uses_stored_types: bool = True
    """False in a fit that was saved in format 1, whose expressions compared and labeled every value as a double."""

    def freeze(self) -> TransformState:
        """Return a read-only view with no learner; a missing key then raises `BetahatError`."""
        return TransformState(None, self.values, self.times, self.uses_stored_types)

    def copy_with_learner(self, learner: Learner) -> TransformState:
        """Return an independent copy that gets its missing values from `learner`."""
        return TransformState(learner, dict(self.values), dict(self.times), self.uses_stored_types)

    def get_time_type(self, name: str, kind: str, time_zone: str | None) -> tuple[str, str | None]:
        """Return the kind and the time zone that column `name` had in fitting. The arguments are its current ones."""
        if self.learner is None:
            return self.times.get(name, (kind, time_zone))
        return self.times.setdefault(name, (kind, time_zone))

    def get_count_mean_variance(self, node: Node) -> list[float]:
        """Return the count, the mean and the variance."""
        return self._get_or_learn(StateKey("moments", node.text), node)

    def get_range(self, node: Node) -> list[float]:
        """Return the minimum and the maximum."""
        return self._get_or_learn(StateKey("range", node.text), node)

    def get_levels(self, node: Node) -> list[str]:
        return self._get_or_learn(StateKey("levels", node.text), node)

    def get_quantiles(
        self, node: Node, probabilities: Sequence[float], bounds: Sequence[float] | None = None
    ) -> list[float]:
        """With `bounds`, only the values in that closed interval count."""
        if not probabilities:
            return []
        if bounds is not None:
            is_inside = Call("&", (Call(">=", (node, Number(bounds[0]))), Call("<=", (node, Number(bounds[1])))))
            node = Call("ifelse", (is_inside, node, Logical(None)))
        return self._get_or_learn(StateKey("quantiles", node.text, tuple(map(float, probabilities))), node)

    def get_recurrence(self, node: Node, degree: int) -> tuple[float, list[float], list[float]]:
        """Return the mean, and the recurrence coefficients a and b of the orthonormal polynomials in `node - mean`."""
        _, mean, _ = self.get_count_mean_variance(node)
        coefficients = self._get_or_learn(StateKey("polynomials", node.text, degree=degree), node)
        return mean, coefficients[:degree], coefficients[degree:]

    def _get_or_learn(self, key: StateKey, node: Node) -> list[Any]:
        if key not in self.values:
            if self.learner is None:
                raise BetahatError(f"The model has not stored the {key.format_description()}.")
            self.values[key] = self.learner.learn_value(key, node, self)
        return self.values[key]
