"""The extensions of R's term expansion, its errors and its limits."""

import pytest

from betahat.errors import FormulaError
from betahat.formula.parser import parse_formula
from betahat.formula.terms import MAX_TERMS, expand_terms, find_full_coding, uses_dot


def parse_terms(text, columns=()):
    return expand_terms(parse_formula(text), columns)


def make_names(count):
    return [f"x{index}" for index in range(count)]


@pytest.mark.parametrize(
    ("effects", "expected"),
    [
        ("firm + year", [["firm"], ["year"]]),
        ("a^b^c + factor(d)", [["a", "b", "c"], ["factor(d)"]]),
        ("(a + (b:c)) + c^b + a", [["a"], ["b", "c"]]),
        ("0", []),
    ],
)
def test_effects(effects, expected):
    assert [[part.text for part in effect] for effect in parse_terms(f"y ~ x | {effects}").effects] == expected


def test_dot_excludes_response_and_effects():
    text = "log(y / n) ~ . | firm^year"
    assert parse_terms(text, ["n", "a b", "firm", "y", "year", "x"]).labels == ("`a b`", "x")
    assert uses_dot(parse_formula(text))
    assert not uses_dot(parse_formula("y ~ Solar.R + I(x * .5)"))


def test_response_is_a_variable_only_within_an_interaction():
    assert [variable.text for variable in parse_terms("y ~ y + x").variables] == ["x"]
    assert [variable.text for variable in parse_terms("y ~ x:y").variables] == ["y", "x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ 2 * x", r"position 4 .* inside I\(\)"),
        ("y ~ 'x'", "backticks"),
        ("y ~ x^0.5", r"use I\(x\^p\)"),
        ("y ~ x^z", r"use I\(x\^p\)"),
        ("y ~ offset(a, b)", "one argument"),
        ("y ~ x + (1 | g)", "random effect"),
        ("y ~ x | a * b", "cannot be absorbed"),
        ("y ~ x | a^2", "cannot be absorbed"),
        ("y ~ x | .", "cannot be absorbed"),
    ],
)
def test_errors(text, message):
    with pytest.raises(FormulaError, match=message):
        parse_terms(text)


@pytest.mark.parametrize(
    ("rhs", "column_count", "message"),
    [
        ("*".join(make_names(30)), 0, "10,000 terms"),
        ("+".join(make_names(MAX_TERMS + 1)), 0, "10,000 terms"),
        (".", MAX_TERMS + 1, "10,000 terms"),
        (".^30", 30, "10,000 terms"),
        (":".join(make_names(33)), 0, "32 variables"),
        (".:.", 5000, "300,000 steps"),
        ("." + "+." * 1000, 5000, "300,000 steps"),
    ],
    ids=["product", "sum", "dot", "power", "order", "square", "dots"],
)
def test_limits(rhs, column_count, message):
    with pytest.raises(FormulaError, match=message):
        parse_terms(f"y ~ {rhs}", make_names(column_count))


def test_a_huge_power_stops_at_the_fixed_point():
    assert parse_terms("y ~ (a + b)^2000000000").labels == ("a", "b", "a:b")


def test_coding_of_five_thousand_terms():
    terms = parse_terms("y ~ .^2 - 1", make_names(100))
    assert find_full_coding(terms, [True] * 100) == ((True,),) + ((False,),) * 99 + ((False, False),) * 4950
