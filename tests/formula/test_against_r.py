"""Parsing, printing, term order and factor coding against R. terms.R generates the fixture."""

import itertools
import json
from pathlib import Path

import pytest

from betahat.errors import FormulaError
from betahat.formula.parser import parse_expression, parse_formula
from betahat.formula.syntax import Call
from betahat.formula.terms import expand_terms, find_full_coding

CASES = json.loads(Path(__file__).with_name("terms.json").read_text(encoding="utf-8"))
COLUMNS = ["x", "f", "y", "g", "z", "h", "b", "u v"]
FACTORS = {"f", "g", "h", "b"}

# R accepts these, and ignores the power.
POWERS_OF_ONE_TERM = {
    "~ ((1 + g)^7 * log(x) + `u v`)",
    "y ~ (-y + b + -b)^2",
    "y ~ ((b + b)^2 + g)^3 %in% `u v` + x",
    "y ~ +(b + 1)^4",
    "log(y + z) ~ (log(x) : f * ((g + 1)^3 : (b + g)^4))",
    "y ~ (log(x) * 1 %in% (log(x) + log(x))^2)",
    "y ~ g * (g - `u v` + g)^2 - 1",
    "y ~ (0 + g)^2 : g : y + h",
}


def format_prefix_notation(node):
    if not isinstance(node, Call):
        return node.text
    parts = [*node.args, *(value for _, value in node.keywords)]
    return f"[{node.function} {' '.join(map(format_prefix_notation, parts))}]"


def build_column_names(terms):
    names = ["(Intercept)"] if terms.has_intercept else []
    coding = find_full_coding(terms, [variable.text in FACTORS for variable in terms.variables])
    for term, full_coding_flags in zip(terms.terms, coding, strict=True):
        parts = []
        for index, is_fully_coded in zip(term, full_coding_flags, strict=True):
            name = terms.variables[index].text
            levels = (1, 2) if is_fully_coded else (2,)
            parts.append([f"{name}<{name}{level}>" for level in levels] if name in FACTORS else [name])
        names += [":".join(reversed(cell)) for cell in itertools.product(*reversed(parts))]
    return names


@pytest.mark.parametrize("case", CASES["expressions"], ids=lambda case: case["typed"])
def test_expression(case):
    if "text" not in case:
        with pytest.raises(FormulaError):
            parse_expression(case["typed"])
        return
    node = parse_expression(case["typed"])
    assert format_prefix_notation(node) == case["tree"]
    assert node.text == case["text"]


@pytest.mark.parametrize("case", CASES["formulas"], ids=lambda case: case["typed"])
def test_formula(case):
    formula = parse_formula(case["typed"])
    if "text" not in case:
        with pytest.raises(FormulaError):
            expand_terms(formula, COLUMNS)
        return
    if case["typed"].strip() in POWERS_OF_ONE_TERM:
        with pytest.raises(FormulaError, match="crosses one term with itself"):
            expand_terms(formula, COLUMNS)
        return
    terms = expand_terms(formula, COLUMNS)
    response = terms.response and terms.response.text
    assert formula.text == case["text"]
    assert list(terms.labels) == [label for label in case["labels"] if label != response]
    assert terms.has_dropped_response == (response in case["labels"])
    assert terms.has_intercept == case["intercept"]
    assert [f"offset({offset.text})" for offset in terms.offsets] == case["offsets"]
    assert [variable.text for variable in terms.variables if variable != terms.response] == [
        variable for variable in case["variables"] if variable not in (response, *case["offsets"])
    ]
    assert build_column_names(terms) == case["columns"]
