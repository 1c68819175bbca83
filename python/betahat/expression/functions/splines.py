"""Spline bases: `ns` and `bs`.

A basis is represented by its polynomial coefficients, in an array indexed by spline, interval and power. The powers
are those of the distance from the origin of the interval, which is its left end unless it is unbounded on the left.
"""

import math

import numpy as np

from betahat.arrays import Floats
from betahat.errors import InsufficientDataError
from betahat.expression.arguments import bind_arguments
from betahat.expression.compiler import Compiler
from betahat.expression.functions.definition import FormulaFunction
from betahat.expression.values import Matrix, NumericColumn, make_basis_value
from betahat.formula.syntax import Call, Node

MAX_KNOTS = 500
MAX_SPLINE_DEGREE = 10


def _compile_natural_splines(compiler: Compiler, call: Call) -> NumericColumn | Matrix:
    """Cubic B-splines, combined to have zero curvature at the boundary knots and to be linear beyond them."""
    arguments = bind_arguments(call, "x", "df", "knots", "intercept", "Boundary.knots")
    intercept_count = int(compiler.evaluate_flag(arguments.get("intercept"), False))
    knots = _resolve_knots(compiler, call, arguments, min_df=1 + intercept_count)
    breaks, coefficients = _compute_b_splines(knots, 3)
    coefficients = coefficients[1 - intercept_count :]

    # On the last interval, each spline is c0 + c1 t + c2 t^2 + c3 t^3 for t from 0 to `width`.
    width = breaks[-1] - breaks[-2]
    c0, c1, c2, c3 = coefficients[:, -1].T
    curvature = np.column_stack([2 * coefficients[:, 0, 2], 2 * c2 + 6 * c3 * width])
    # These must be exact zeros: the signs of rounding errors would change the Householder reflections of the QR.
    curvature[2 + intercept_count :, 0] = 0.0
    curvature[:-3, 1] = 0.0
    null_space = np.linalg.qr(curvature, mode="complete")[0][:, 2:]

    left_tail = coefficients[:, :1] * [1, 1, 0, 0]
    right_tail = np.zeros_like(coefficients[:, :1])
    right_tail[:, 0, 0] = c0 + width * (c1 + width * (c2 + width * c3))
    right_tail[:, 0, 1] = c1 + width * (2 * c2 + 3 * width * c3)
    coefficients = np.tensordot(null_space.T, np.concatenate([left_tail, coefficients, right_tail], axis=1), 1)
    return _compile_piecewise(compiler, arguments["x"], breaks, np.r_[breaks[0], breaks], coefficients)


def _compile_b_splines(compiler: Compiler, call: Call) -> NumericColumn | Matrix:
    """Beyond the boundary knots, the polynomials of the outer intervals are extrapolated."""
    arguments = bind_arguments(call, "x", "df", "knots", "degree", "intercept", "Boundary.knots")
    degree = 3
    if "degree" in arguments:
        degree = compiler.evaluate_integer(arguments["degree"], 1, MAX_SPLINE_DEGREE, "The degree of bs()")
    intercept_count = int(compiler.evaluate_flag(arguments.get("intercept"), False))
    knots = _resolve_knots(compiler, call, arguments, min_df=degree + intercept_count)
    breaks, coefficients = _compute_b_splines(knots, degree)
    return _compile_piecewise(compiler, arguments["x"], breaks[1:-1], breaks[:-1], coefficients[1 - intercept_count :])


def _resolve_knots(compiler: Compiler, call: Call, arguments: dict[str, Node], min_df: int) -> Floats:
    """Return the boundary knots with the interior knots between them. `min_df` is the df with no interior knot."""
    node = arguments["x"]
    has_explicit_boundary = "Boundary.knots" in arguments
    if has_explicit_boundary:
        boundary = sorted(compiler.evaluate_numbers(arguments["Boundary.knots"]))
    else:
        boundary = compiler.transform_state.get_range(node)
    if len(boundary) != 2 or not -math.inf < boundary[0] < boundary[1] < math.inf:
        raise InsufficientDataError(f"{call.text} needs two distinct, finite boundary knots, but has {boundary}.")
    knots: Floats = np.empty(0)
    if "knots" in arguments:
        knots = np.sort(compiler.evaluate_numbers(arguments["knots"]))
    elif "df" in arguments:
        df = compiler.evaluate_integer(arguments["df"], min_df, MAX_KNOTS, f"The df of {call.function}()")
        knot_count = df - min_df
        probabilities = [number * (1 / (knot_count + 1)) for number in range(1, knot_count + 1)]
        bounds = boundary if has_explicit_boundary else None
        knots = np.array(compiler.transform_state.get_quantiles(node, probabilities, bounds))
        # Ties can put quantiles on the boundary. As in R, those move inward by 1/8 of the distance to the next knot.
        for boundary_knot, find_nearest in zip(boundary, (np.min, np.max), strict=True):
            is_on_boundary = knots == boundary_knot
            if is_on_boundary.any() and not is_on_boundary.all():
                knots[is_on_boundary] += (find_nearest(knots[~is_on_boundary]) - boundary_knot) / 8
    if len(knots) > MAX_KNOTS or not ((boundary[0] < knots) & (knots < boundary[1])).all():
        raise InsufficientDataError(
            f"{call.text} needs at most {MAX_KNOTS} knots, all strictly between the boundary knots {boundary[0]:g}"
            f" and {boundary[1]:g}. Give other knots, or fewer degrees of freedom."
        )
    return np.r_[boundary[0], knots, boundary[1]]


def _compute_b_splines(knots: Floats, degree: int) -> tuple[Floats, Floats]:
    """Return the distinct knots, and the coefficients of the B-splines on the intervals between them.

    This is the Cox-de Boor recursion over the extended knot vector t, applied to the coefficients:
    B[i, k] = w[i, k] B[i, k-1] + (1 - w[i+1, k]) B[i+1, k-1],  with  w[i, k] = (x - t[i]) / (t[i+k] - t[i]).
    """
    breaks = np.unique(knots)
    t = np.r_[[knots[0]] * degree, knots, [knots[-1]] * degree]
    origins = breaks[:-1]
    splines = np.zeros((len(t) - 1, len(origins), degree + 1))
    splines[:, :, 0] = (t[:-1, None] <= origins) & (origins < t[1:, None])
    for k in range(1, degree + 1):
        knot_spans = (t[k:] - t[:-k])[:, None, None]
        weighted = splines * (origins - t[:-k, None])[:, :, None]
        weighted[:, :, 1:] += splines[:, :, :-1]
        weighted /= np.where(knot_spans > 0, knot_spans, np.inf)
        splines = weighted[:-1] + (splines[1:] - weighted[1:])
    return breaks, splines


def _compile_piecewise(
    compiler: Compiler, node: Node, breaks: Floats, origins: Floats, coefficients: Floats
) -> NumericColumn | Matrix:
    """`breaks` separate the intervals, and `origins` has an entry for each interval."""
    graph = compiler.graph
    operand = compiler.compile_numeric_node(node)
    interval = graph.add_interval(operand, breaks)
    offset = graph.apply("-", operand, graph.add_lookup(interval, origins))
    # The core takes one table for each power, from the highest down.
    return make_basis_value([graph.add_piecewise(interval, offset, list(spline.T[::-1])) for spline in coefficients])


FUNCTIONS: dict[str, FormulaFunction] = {
    "ns": FormulaFunction(_compile_natural_splines),
    "bs": FormulaFunction(_compile_b_splines),
}
