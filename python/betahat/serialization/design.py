"""The "design" field of a saved fit: the expanded terms, and the state that their transforms learned from the data."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from betahat.design.columns import BOOLEAN, INTERCEPT, Variable, assign_columns
from betahat.design.design import Design
from betahat.expression.constants import MAX_VECTOR_LENGTH
from betahat.expression.functions.polynomials import MAX_DEGREE
from betahat.expression.transform_state import StateKey, TransformState
from betahat.formula.parser import MAX_LENGTH, parse_expression
from betahat.formula.syntax import Call, Name, Node, Number, split_chain
from betahat.formula.terms import MAX_ORDER, MAX_TERMS, Terms
from betahat.serialization.fields import Field, encode_number
from betahat.settings import MAX_COLUMNS

_MAX_NAMES = MAX_LENGTH // 2
"""As many as the longest formula can contain."""
_MAX_LEVELS = 10 * MAX_COLUMNS
_MAX_TOTAL_EXPRESSION_LENGTH = 8 * MAX_LENGTH
"""The longest that a formula and its weights can print. It bounds the time of parsing."""


def encode_design(design: Design) -> dict[str, Any]:
    terms = design.terms
    state = design.transform_state
    learned_keys = sorted(state.values, key=StateKey.format_description)
    return {
        "response": _encode_node(design.response),
        "intercept": terms.has_intercept,
        "variables": [_encode_variable(*pair) for pair in zip(terms.variables, design.variables, strict=True)],
        "terms": [list(term) for term in terms.terms],
        "response_dropped": terms.has_dropped_response,
        "offsets": list(map(_encode_node, terms.offsets)),
        "effects": [list(map(_encode_node, effect)) for effect in terms.effects],
        "weights": None if design.weights is None else _encode_node(design.weights),
        "columns": list(design.columns),
        "from_matrix": design.is_from_matrix,
        "learned": [_encode_learned_value(key, state.values[key]) for key in learned_keys],
        "times": {
            name: {"kind": kind, "time_zone": time_zone} for name, (kind, time_zone) in sorted(state.times.items())
        },
        "uses_stored_types": state.uses_stored_types,
    }


def decode_design(field: Field, formula: str, names_field: Field) -> Design:
    """`names_field` lists the names of the coefficients, which must be those that the terms generate."""
    variable_fields = field["variables"].read_list(_MAX_NAMES)
    offset_fields = field["offsets"].read_list(_MAX_NAMES)
    effect_fields = [effect.read_list(_MAX_NAMES, 1) for effect in field["effects"].read_list(_MAX_NAMES)]
    node_fields = [*variable_fields, field["response"], field["weights"], *offset_fields]
    node_fields += [part for effect in effect_fields for part in effect]
    field.require(sum(map(_get_expression_length, node_fields)) <= _MAX_TOTAL_EXPRESSION_LENGTH, "shorter")

    variables = tuple(map(_decode_variable, variable_fields))
    terms = Terms(
        response=_decode_node(field["response"]),
        variables=tuple(map(_decode_node, variable_fields)),
        terms=tuple(_decode_term(term, variables) for term in field["terms"].read_list(MAX_TERMS)),
        has_intercept=field["intercept"].read_boolean(),
        offsets=tuple(map(_decode_node, offset_fields)),
        effects=tuple(tuple(map(_decode_node, effect)) for effect in effect_fields),
        has_dropped_response=field["response_dropped"].read_boolean(),
    )
    assignment = assign_columns(terms, variables)
    names = names_field.read_texts(len(assignment.names), len(assignment.names))
    is_from_matrix = field["from_matrix"].read_boolean()
    expected_names = _list_matrix_names(terms) if is_from_matrix else assignment.names
    names_field.require(names == expected_names, "the names that the terms give")
    return Design(
        formula=formula,
        terms=terms,
        columns=tuple(field["columns"].read_texts(_MAX_NAMES)),
        variables=variables,
        transform_state=_decode_state(field),
        weights=None if field["weights"].is_null else _decode_node(field["weights"]),
        names=names,
        term_columns=assignment.term_columns,
        slots=assignment.slots,
        is_from_matrix=is_from_matrix,
    )


def _list_matrix_names(terms: Terms) -> list[str]:
    """The names that `lm_fit` gives its coefficients: those of the columns, without backticks."""
    column_names = [node.name for node in terms.variables if isinstance(node, Name)]
    return [INTERCEPT, *column_names] if terms.has_intercept else column_names


# Expressions


class _VerbatimNode(NamedTuple):
    """Replaces a node whose printed text would not parse as the same node."""

    text: str


def _make_lossless(node: Node) -> Any:
    """Return a tree whose `text` parses as `node`. It may contain `_VerbatimNode`s, so it can only be printed."""
    first, links = split_chain(node)
    if links:
        result = _make_lossless(first)
        for link in links:
            result = Call(link.function, (result, _make_lossless(link.args[1])))
        return result
    if isinstance(node, Call):
        keywords = tuple((name, _make_lossless(value)) for name, value in node.keywords)
        return replace(node, args=tuple(map(_make_lossless, node.args)), keywords=keywords)
    if isinstance(node, Number):
        if node.has_integer_suffix:
            return _VerbatimNode(node.text + "L")
        if node.exact is not None:
            return _VerbatimNode(str(node.exact))
        if math.isfinite(node.value) and float(node.text) != node.value:
            return _VerbatimNode(repr(node.value))
    if isinstance(node, Name) and node.name in ("True", "False"):
        return _VerbatimNode(f"`{node.name}`")
    return node


def _encode_node(node: Node) -> dict[str, Any]:
    return {"column": node.name} if isinstance(node, Name) else {"expression": _make_lossless(node).text}


def _get_expression_length(field: Field) -> int:
    """The length of the text that `_decode_node` would parse."""
    return len(str(field.value.get("expression", ""))) if isinstance(field.value, dict) else 0


def _decode_node(field: Field) -> Node:
    if isinstance(field.value, dict) and "column" in field.value:
        return Name(field["column"].read_text())
    return parse_expression(field["expression"].read_text())


# Variables and terms


def _encode_variable(node: Node, variable: Variable) -> dict[str, Any]:
    fields = _encode_node(node) | {"kind": variable.kind}
    if variable.kind == "factor":
        return fields | {"levels": variable.labels, "contrasts": variable.contrasts, "baseline": variable.baseline}
    if variable.kind == "number":
        return fields | {"suffixes": variable.labels}
    return fields


def _decode_variable(field: Field) -> Variable:
    kind = field["kind"].read_choice(("number", "boolean", "factor", "unused"))
    if kind == "number":
        return Variable("number", tuple(field["suffixes"].read_texts(MAX_COLUMNS, 1)))
    if kind == "boolean":
        return BOOLEAN
    if kind == "unused":
        return Variable("unused")
    levels = tuple(field["levels"].read_texts(MAX_COLUMNS + 1, 1))
    field["levels"].require(len(set(levels)) == len(levels), "distinct")
    contrasts = field["contrasts"].read_choice(("treatment", "sum", "poly", "helmert"))
    return Variable("factor", levels, contrasts, field["baseline"].read_integer(0, len(levels) - 1))


def _decode_term(field: Field, variables: tuple[Variable, ...]) -> tuple[int, ...]:
    indices = [entry.read_integer(0, len(variables) - 1) for entry in field.read_list(MAX_ORDER, 1)]
    is_all_used = all(variables[index].kind != "unused" for index in indices)
    field.require(is_all_used and indices == sorted(set(indices)), "ascending indices of variables that are in use")
    return tuple(indices)


# Transform state


def _encode_learned_value(key: StateKey, values: list[Any]) -> dict[str, Any]:
    """`TransformState.values` describes the layout of `values`."""
    fields: dict[str, Any] = {"kind": key.kind, "of": key.expression}
    if key.kind == "levels":
        return fields | {"levels": values}
    numbers = list(map(encode_number, values))
    if key.kind == "moments":
        return fields | {"count": int(values[0]), "mean": numbers[1], "variance": numbers[2]}
    if key.kind == "range":
        return fields | {"min": numbers[0], "max": numbers[1]}
    if key.kind == "quantiles":
        return fields | {"probabilities": list(key.probabilities), "values": numbers}
    return fields | {"a": numbers[: key.degree], "b": numbers[key.degree :]}


def _decode_learned_value(field: Field) -> tuple[StateKey, list[Any]]:
    kind = field["kind"].read_choice(("moments", "range", "levels", "quantiles", "polynomials"))
    expression = field["of"].read_text()
    if kind == "levels":
        return StateKey("levels", expression), field["levels"].read_texts(_MAX_LEVELS)
    if kind == "moments":
        moments = [field["count"].read_integer(1), field["mean"].read_finite(), field["variance"].read_finite(0)]
        return StateKey("moments", expression), moments
    if kind == "range":
        return StateKey("range", expression), [field["min"].read_number(), field["max"].read_number()]
    if kind == "quantiles":
        probabilities = tuple(entry.read_finite(0) for entry in field["probabilities"].read_list(MAX_VECTOR_LENGTH, 1))
        return StateKey("quantiles", expression, probabilities), field["values"].read_numbers(len(probabilities))
    # The coefficients of the three-term recurrence. Those of b are divisors, so they must be positive.
    a = [entry.read_finite() for entry in field["a"].read_list(MAX_DEGREE, 1)]
    b = [entry.read_finite(math.ulp(0)) for entry in field["b"].read_exact_list(len(a) + 1)]
    return StateKey("polynomials", expression, degree=len(a)), a + b


def _decode_time_type(field: Field) -> tuple[str, str | None]:
    kind = field["kind"].read_choice(("date", "timestamp"))
    time_zone = None if field["time_zone"].is_null else field["time_zone"].read_text()
    return kind, time_zone


def _decode_state(field: Field) -> TransformState:
    """Return the frozen state, from the whole "design" field."""
    times = {name: _decode_time_type(field["times"][name]) for name in field["times"].read_object()}
    values = dict(map(_decode_learned_value, field["learned"].read_list(_MAX_NAMES)))
    return TransformState(None, values, times, field["uses_stored_types"].read_boolean())
