"""Learns the state of stateful transforms with passes over a source, and creates datasets that do so on demand."""

import math
from collections.abc import Iterable
from decimal import Decimal, localcontext
from typing import Any, NamedTuple, assert_never

import numpy as np

from betahat import _core
from betahat.caching import immutable
from betahat.errors import BetahatError, InsufficientDataError
from betahat.execution.dataset import Dataset, select_columns
from betahat.execution.quantiles import QuantileSelector
from betahat.expression.compiler import Compiler
from betahat.expression.levels import ObservedLevels, collect_levels, order_levels
from betahat.expression.plan import Plan, build_plan
from betahat.expression.transform_state import StateKey, TransformState
from betahat.formula.syntax import Node, collect_column_names
from betahat.sources.base import Source

_DECIMAL_PRECISION = 50
"""In digits. It exceeds the 32 digits of the core's extended precision."""
_MIN_RELATIVE_SQUARED_NORM = Decimal("1e-19")
"""At or below this fraction of the squared norm of x^k, the monic orthogonal polynomial of degree k counts as zero."""


@immutable
class SourceLearner:
    """The `Learner` that reads `source`."""

    source: Source

    def learn_value(self, key: StateKey, node: Node, state: TransformState) -> list[Any]:
        self.source.require_multiple_passes(f"Learning the {key.format_description()}")
        dataset = Dataset(self.source, select_columns(self.source, collect_column_names([node])), state)
        # Transforms nested in `node` must be learned now, since the state is frozen during a pass.
        dataset.get_schema_compiler().compile(node)
        match key.kind:
            case "moments":
                return _learn_moments(dataset, node)
            case "range":
                value_range = _make_selector(dataset, node).require_range()
                return [value_range.minimum, value_range.maximum]
            case "quantiles":
                selector = _make_selector(dataset, node)
                return list(selector.compute_quantiles(key.probabilities, selector.require_range().count).tolist())
            case "polynomials":
                return _learn_recurrence(dataset, node, key.degree)
            case "levels":
                return _learn_levels(dataset, node)
            case unknown_kind:
                assert_never(unknown_kind)


def create_dataset(source: Source, columns: tuple[str, ...], state: TransformState | None = None) -> Dataset:
    """Create a dataset whose state starts as a copy of `state`, or empty, and learns missing values from `source`."""
    learner = SourceLearner(source)
    return Dataset(source, columns, TransformState(learner) if state is None else state.copy_with_learner(learner))


def extend_dataset(dataset: Dataset, source: Source, nodes: Iterable[Node], is_same_model: bool = True) -> Dataset:
    """Create a dataset of the same rows that also has the columns of `nodes`.

    `source` is `dataset.source`, perhaps with arrays as additional columns. `is_same_model` must be False if the new
    dataset's plans have other variables than those scanned so far, so that their checksums are not compared.
    """
    new_columns = select_columns(source, collect_column_names(nodes))
    columns = tuple(dict.fromkeys(dataset.columns + new_columns))
    state = dataset.transform_state.copy_with_learner(SourceLearner(source))
    return Dataset(source, columns, state, dict(dataset.checksums) if is_same_model else None)


def _learn_levels(dataset: Dataset, node: Node) -> list[str]:
    def collect_batch_levels(compiler: Compiler) -> ObservedLevels:
        batch_factor = compiler.compile_factor(node)
        return collect_levels(batch_factor, [True] * len(batch_factor.labels))

    factor = dataset.get_schema_compiler().compile_factor(node)
    observed_levels = dataset.run_pass(collect_batch_levels, lambda first, second: first | second)
    labels, _ = order_levels(node.text, factor, observed_levels)
    return list(labels)


def _make_selector(dataset: Dataset, node: Node) -> QuantileSelector:
    def build_value_plan(compiler: Compiler) -> Plan:
        value = compiler.compile_numeric_node(node)
        return build_plan(compiler.graph, compiler.batch, _core.ColumnLayout([value], [value]), [node.text])

    return QuantileSelector(dataset, build_value_plan, node.text)


class _Standardization(NamedTuple):
    """The transform z = (x - center) * multiplier."""

    center: float
    multiplier: float


class _PowerSums(NamedTuple):
    row_count: int
    shift: Decimal
    sums: list[Decimal]
    """Entry k is the sum of the k-th powers."""


def _compute_power_sums(
    dataset: Dataset, node: Node, degree: int, standardization: _Standardization | None = None
) -> _PowerSums:
    """Sum the powers 0 to `2 * degree` of the standardized expression, in extended precision.

    Without `standardization`, `degree` must be 1, and the powers are those of the expression minus a shift that the
    core estimates from the first rows.
    """

    def build_power_plan(compiler: Compiler) -> Plan:
        graph = compiler.graph
        value = compiler.compile_numeric_node(node)
        base = value
        if standardization is not None:
            centered = graph.apply_with_constant("-", value, standardization.center)
            base = graph.apply_with_constant("*", centered, standardization.multiplier)
        powers = [graph.add_power(base, exponent) for exponent in range(1, degree + 1)]
        return build_plan(graph, compiler.batch, _core.ColumnLayout(powers, [value]), [node.text])

    def compute_batch_moments(core_plan: _core.Plan, compiler: Compiler) -> tuple[_core.Moments, _core.ScanStatistics]:
        centering = None if standardization is None else _core.Centering(np.zeros(degree + 1))
        return core_plan.compute_moments(centering, _core.Precision.EXTENDED)

    moments, statistics = dataset.scan(
        build_power_plan, compute_batch_moments, lambda first, second: first.merge(second)
    )
    if not statistics.used_count:
        raise InsufficientDataError(f"{node.text} has only missing values.")
    # Slot i holds the i-th power, so entry (i, j) of the Gram matrix is the sum of the powers i + j.
    sums = []
    with localcontext(prec=_DECIMAL_PRECISION):
        for exponent in range(2 * degree + 1):
            row = moments.gram.get_row((exponent + 1) // 2)
            high = row.high.item(exponent // 2)
            low = row.low.item(exponent // 2)
            if not math.isfinite(high):
                raise BetahatError(f"The values of {node.text} are too large: their squares overflow. Rescale them.")
            sums.append(Decimal(high) + Decimal(low))
    return _PowerSums(statistics.used_count, Decimal(moments.shift.item(_core.RESPONSE_SLOT)), sums)


def _learn_moments(dataset: Dataset, node: Node) -> list[float]:
    """Return the count, the mean and the variance."""
    count, shift, sums = _compute_power_sums(dataset, node, 1)
    _, total, sum_squares = sums
    mean = float(shift + total / count)
    variance = float(sum_squares - total * total / count) / (count - 1) if count > 1 else 0.0
    return [count, mean, max(variance, 0.0)]


def _learn_recurrence(dataset: Dataset, node: Node, degree: int) -> list[float]:
    """Return the coefficients a, then b, of the three-term recurrence of the orthonormal polynomials.

    This is Chebyshev's algorithm (Gautschi 1982), on power sums of 32 digits. At step k, `mixed_moments[j]` is the
    inner product of x^j with the monic orthogonal polynomial of degree k.
    """
    _, mean, variance = dataset.transform_state.get_count_mean_variance(node)
    standard_deviation = math.sqrt(variance) or 1.0
    # A power of two, so that scaling is exact.
    scale = 2.0 ** round(math.log2(standard_deviation))
    count, _, sums = _compute_power_sums(dataset, node, degree, _Standardization(mean, 1 / scale))
    a: list[float] = []
    b = [math.sqrt(count)]
    with localcontext(prec=_DECIMAL_PRECISION):
        previous_moments = [Decimal(0)] * len(sums)
        mixed_moments = sums
        previous_ratio = Decimal(0)
        beta = Decimal(0)
        for k in range(degree):
            ratio = mixed_moments[k + 1] / mixed_moments[k]
            alpha = ratio - previous_ratio
            next_moments = [
                mixed_moments[j + 1] - alpha * mixed_moments[j] - beta * previous_moments[j]
                for j in range(len(mixed_moments) - 1)
            ]
            if next_moments[k + 1] <= _MIN_RELATIVE_SQUARED_NORM * sums[2 * k + 2]:
                raise InsufficientDataError(
                    f"poly({node.text}, {degree}) cannot be made: the degree must be less than the number of distinct"
                    f" values, and these data support degree {k} at most."
                )
            beta = next_moments[k + 1] / mixed_moments[k]
            a.append(float(alpha) * scale)
            b.append(float(beta.sqrt()) * scale)
            previous_ratio = ratio
            previous_moments = mixed_moments
            mixed_moments = next_moments
    return a + b
