"""The count, range, mean and standard deviation of one variable, without overflow or underflow at any magnitude."""

import math
from collections.abc import Callable

import numpy as np

from betahat import _core
from betahat.arrays import Floats
from betahat.execution.dataset import Dataset
from betahat.execution.quantiles import QuantileSelector, ValueRange
from betahat.expression.compiler import Compiler
from betahat.expression.plan import Plan, build_plan
from betahat.formula.syntax import Node

LayoutBuilder = Callable[[Compiler], _core.ColumnLayout]

_MAX_SHIFT_ERROR_FRACTION = 0.99
"""If the shift's distance from the mean accounts for more of the sum of squares than this, the pass is repeated."""


def compute_cross_products(
    dataset: Dataset, build_layout: LayoutBuilder, shift: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the Gram matrix of a constant and the shifted columns, and the shift of each slot.

    If `shift` is None, the core estimates it from the first rows.
    """

    def compute_batch_moments(compiler: Compiler) -> _core.Moments:
        layout = build_layout(compiler)
        centering = None if shift is None else _core.Centering(shift)
        with build_plan(compiler.graph, compiler.batch, layout) as core_plan:
            return core_plan.compute_moments(centering, _core.Precision.DOUBLE)[0]

    moments = dataset.run_pass(compute_batch_moments, lambda first, second: first.merge(second))
    return moments.gram.to_array(), moments.shift


def make_selector(dataset: Dataset, node: Node, skips_infinite: bool = False) -> QuantileSelector:
    """Infinities count as values, unless `skips_infinite`."""

    def build_value_plan(compiler: Compiler) -> Plan:
        graph = compiler.graph
        value = compiler.compile_numeric_node(node)
        if skips_infinite:
            # Zero times infinity is NaN, which the selector skips.
            value = graph.apply("+", value, graph.apply_with_constant("*", value, 0))
        return build_plan(graph, compiler.batch, _core.ColumnLayout([value]))

    return QuantileSelector(dataset, build_value_plan, node.text)


def compute_range(dataset: Dataset, node: Node, skips_infinite: bool = False) -> ValueRange:
    """The minimum and the maximum are NaN if there are no values."""
    value_range = make_selector(dataset, node, skips_infinite).compute_range()
    return value_range if value_range.count else ValueRange(0, math.nan, math.nan)


def has_infinite_bound(value_range: ValueRange) -> bool:
    return math.isinf(value_range.minimum) or math.isinf(value_range.maximum)


def choose_scale(value_range: ValueRange) -> float:
    """Return a power of two by which to multiply the values, so that their squares neither overflow nor underflow."""
    _, exponent = math.frexp(max(-value_range.minimum, value_range.maximum))
    return 1.0 if abs(exponent) < 100 else 2.0 ** -max(exponent, -1000)


def apply_scale(compiler: Compiler, value: int, scale: float) -> int:
    return value if scale == 1 else compiler.graph.apply_with_constant("*", value, scale)


def compute_mean_and_sd(dataset: Dataset, node: Node, value_range: ValueRange, row_count: int) -> tuple[float, float]:
    """`value_range` is that of `node`. `row_count` includes the rows in which it is missing."""
    count, minimum, maximum = value_range
    if has_infinite_bound(value_range):
        return minimum + maximum, math.nan
    if not minimum < maximum:  # Also true without values, when both are NaN.
        return minimum, 0.0 if count > 1 else math.nan
    scale = choose_scale(value_range)
    has_missing = count < row_count

    def build_layout(compiler: Compiler) -> _core.ColumnLayout:
        value = compiler.compile_numeric_node(node)
        return _core.ColumnLayout([apply_scale(compiler, value, scale)], (), [value] if has_missing else ())

    gram, shift = compute_cross_products(dataset, build_layout)
    if gram[0, 1] ** 2 > _MAX_SHIFT_ERROR_FRACTION * gram[0, 0] * gram[1, 1]:
        gram, shift = compute_cross_products(dataset, build_layout, shift + np.array([0, gram[0, 1] / count]))
    total, sum_squares = gram[1].tolist()
    shifted_mean = total / count
    mean = (shift.item(1) + shifted_mean) / scale
    return mean, math.sqrt((sum_squares - shifted_mean * total) / (count - 1)) / scale
