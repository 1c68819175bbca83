"""Binning of numbers into intervals: `cut`."""

import math
from itertools import pairwise

import numpy as np

from betahat.arrays import Floats
from betahat.errors import FormulaError, InsufficientDataError
from betahat.expression.arguments import bind_arguments
from betahat.expression.comparisons import round_to_stored_type
from betahat.expression.compiler import Compiler
from betahat.expression.constants import MAX_VECTOR_LENGTH
from betahat.expression.functions.definition import FormulaFunction
from betahat.expression.values import Factor
from betahat.formula.syntax import Call, Node
from betahat.sources.ids import format_level

_MAX_AUTOMATIC_DIGITS = 12
"""As in R, labels get more digits than `dig.lab`, up to this many, if that makes the breaks distinct."""


def _compile_cut(compiler: Compiler, call: Call) -> Factor:
    arguments = bind_arguments(
        call, "x", "breaks", "labels", "include.lowest", "right", "dig.lab", "ordered.result", required_count=2
    )
    breaks = _resolve_breaks(compiler, call, arguments)
    is_right_closed = compiler.evaluate_flag(arguments.get("right"), True)
    includes_lowest = compiler.evaluate_flag(arguments.get("include.lowest"), False)
    if "labels" in arguments:
        labels = list(map(format_level, compiler.evaluate_constants(arguments["labels"])))
        if labels == ["FALSE"]:
            raise FormulaError(f"{call.text} would give numbers, not a factor. Leave labels out.")
        if len(labels) != len(breaks) - 1:
            raise FormulaError(f"{call.text} has {len(breaks) - 1} intervals but {len(labels)} labels.")
    else:
        min_digits = compiler.evaluate_integer(arguments["dig.lab"], 1, 17, "dig.lab") if "dig.lab" in arguments else 3
        labels = _format_intervals(breaks.tolist(), min_digits, is_right_closed, includes_lowest)
    value = compiler.as_numeric_column(compiler.compile(arguments["x"]), arguments["x"])
    rounded_breaks = np.array(round_to_stored_type(compiler, value, breaks.tolist()))
    thresholds = _compute_thresholds(rounded_breaks, is_right_closed, includes_lowest)
    codes = compiler.graph.add_interval(value.node, thresholds)
    is_ordered = compiler.evaluate_flag(arguments.get("ordered.result"), False)
    contrasts = "poly" if is_ordered else "treatment"
    # The first and the last code are for values outside the breaks.
    return Factor(codes, [None, *labels, None], range(len(labels) + 2), labels, contrasts=contrasts)


def _resolve_breaks(compiler: Compiler, call: Call, arguments: dict[str, Node]) -> Floats:
    """Return the breaks in ascending order. A single number is a count of equal intervals over the range of x."""
    breaks = np.sort(compiler.evaluate_numbers(arguments["breaks"]))
    if len(breaks) == 1:
        interval_count = compiler.evaluate_integer(
            arguments["breaks"], 2, MAX_VECTOR_LENGTH, "The number of intervals of cut()"
        )
        minimum, maximum = compiler.transform_state.get_range(arguments["x"])
        if not minimum < maximum:
            raise InsufficientDataError(f"{call.text} cannot be made: {arguments['x'].text} has only one value.")
        breaks = np.linspace(minimum, maximum, interval_count + 1)
        breaks[[0, -1]] += [(minimum - maximum) / 1000, (maximum - minimum) / 1000]
    if len(breaks) < 2 or (breaks[1:] == breaks[:-1]).any():
        raise InsufficientDataError(f"The breaks of {call.text} are not distinct: {breaks.tolist()}.")
    return breaks


def _compute_thresholds(breaks: Floats, is_right_closed: bool, includes_lowest: bool) -> Floats:
    """The core counts the thresholds <= x, so a break that belongs to the interval on its left moves up by one ulp."""
    belongs_to_left = np.full(len(breaks), is_right_closed)
    if includes_lowest:
        belongs_to_left[0 if is_right_closed else -1] = not is_right_closed
    thresholds = np.where(belongs_to_left, np.nextafter(breaks, np.inf), breaks)
    if belongs_to_left[-1] and breaks[-1] == np.inf:
        return thresholds[:-1]
    return thresholds


def _format_intervals(breaks: list[float], min_digits: int, is_right_closed: bool, includes_lowest: bool) -> list[str]:
    infinity_texts = {-math.inf: "-Inf", math.inf: " Inf" if breaks[0] == -math.inf else "Inf"}
    for digit_count in range(min_digits, max(_MAX_AUTOMATIC_DIGITS, min_digits) + 1):
        # Adding 0.0 turns -0.0 into 0.0.
        texts = [infinity_texts.get(value) or f"{value + 0.0:.{digit_count}g}" for value in breaks]
        if len(set(texts)) == len(texts):
            break
    else:
        return [f"Range_{number}" for number in range(1, len(breaks))]
    labels = [f"({lower},{upper}]" if is_right_closed else f"[{lower},{upper})" for lower, upper in pairwise(texts)]
    if includes_lowest:
        index = 0 if is_right_closed else -1
        labels[index] = f"[{labels[index][1:-1]}]"
    return labels


FUNCTIONS: dict[str, FormulaFunction] = {"cut": FormulaFunction(_compile_cut)}
