"""The parser's extensions of R's syntax, its errors and its limits."""

import copy
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from betahat.errors import BetahatError, FormulaError
from betahat.formula.parser import MAX_LENGTH, MAX_NESTING, parse_expression, parse_formula
from betahat.formula.syntax import Call, Logical, Name, Number, String, find_column_names
from betahat.formula.terms import expand_terms


def test_python_syntax():
    assert parse_expression("np.log(x**2)") == Call("np.log", (Call("^", (Name("x"), Number(2.0))),))
    assert parse_expression("[1, 'a', True, NA,]").args == (Number(1.0), String("a"), Logical(True), Logical(None))
    assert parse_expression("cut(x, breaks=[0, 1], right=False)").text == "cut(x, breaks = c(0, 1), right = FALSE)"


@pytest.mark.parametrize("name", ["Solar.R", "yield", "in", "_id", "T", "pi", "价格", "कीमत", "ราคา", "x.1", "e5"])
def test_bare_names(name):
    assert parse_formula(f"y ~\n\t{name}\n").rhs.name == name


def test_backticks_make_any_text_a_name():
    assert parse_expression(r"`a\`b ~ |`").name == "a`b ~ |"
    assert parse_expression("`TRUE`") != parse_expression("TRUE")


def test_equality_ignores_position_and_compares_all_digits():
    first = parse_expression("log(x+1)")
    second = parse_expression("  log( `x` + 1.0 )")
    assert (first.position, second.position) == (0, 2)
    assert len({first, second}) == 1
    assert parse_expression("t - 1700000000000001") != parse_expression("t - 1700000000000002")


def test_nodes_are_immutable():
    with pytest.raises(AttributeError):
        parse_expression("x").name = "z"


def test_find_column_names():
    assert find_column_names(parse_expression("f(b, a + b, df = k) * 'text'")) == ("b", "a", "k")


def test_only_a_top_level_bar_starts_effects():
    formula = parse_formula("y~I(a|b)+x|firm^year+g")
    assert (formula.rhs.text, formula.effects.text) == ("I(a | b) + x", "firm^year + g")
    assert formula.text == "y ~ I(a | b) + x | firm^year + g"


def test_error_marks_the_position():
    with pytest.raises(FormulaError) as exception_info:
        parse_formula("y ~ a +\n* b")
    assert str(exception_info.value).splitlines()[1:] == ["At position 8:", "  y ~ a + * b", "          ^"]


@pytest.mark.parametrize(
    ("text", "message", "position"),
    [
        ("", "ends too early", 0),
        ("y + x", "needs a ~", 5),
        ("y = x", "Use ~", 2),
        ("y ~ x + ", "ends too early", 7),
        ("y ~ unit price", "backticks", 9),
        ("y ~ 2x", "neither a name nor a number", 4),
        ("y ~ a\N{MINUS SIGN}b", "neither a name nor a number", 4),
        ("y ~ log(x", r"closing \)", 4),
        ("y ~ x)", "parentheses", 5),
        ("y ~ `x", "never closed", 4),
        ("y ~ ``", "no name", 4),
        (r"y ~ `a\qb`", "escape", 6),
        ("y ~ d$x", "without its frame", 5),
        ("y ~ a::b", "one colon", 5),
        ("y ~ I(x<-1)", "with a space", 7),
        ("y ~ I(0 < x < 1)", "chained", 12),
        ("y ~ f(k=1, k=2)", "twice", 11),
        ("y ~ x | f | a ~ z", "Instrumental", 10),
        ("y ~ x | a ~ z", "Instrumental", 10),
        ("y ~ x | f[t]", "varying slopes", 9),
    ],
)
def test_syntax_errors(text, message, position):
    with pytest.raises(FormulaError, match=f"{message}.*\nAt position {position}:"):
        parse_formula(text)


@pytest.mark.parametrize("value", [None, 3, b"y ~ x", ["y ~ x"]])
def test_formula_must_be_text(value):
    with pytest.raises(FormulaError, match="must be a string"):
        parse_formula(value)


def test_length_limit():
    assert parse_formula("y ~ x".ljust(MAX_LENGTH)).text == "y ~ x"
    with pytest.raises(FormulaError, match="limit is 200,000"):
        parse_formula("y ~ x".ljust(MAX_LENGTH + 1))


@pytest.mark.parametrize(("prefix", "suffix"), [("(", " + 1)"), ("f(k = ", ")"), ("-", ""), ("!", ""), ("x^", "")])
def test_nesting_limit(prefix, suffix):
    def make_nested_text(depth):
        return prefix * depth + "x" + suffix * depth

    max_depth = MAX_NESTING - 1 if "+" in suffix else MAX_NESTING
    assert copy.deepcopy(parse_expression(make_nested_text(max_depth))).text == make_nested_text(max_depth)
    for depth in (max_depth + 1, 10_000):
        with pytest.raises(FormulaError, match="nested more than 50"):
            parse_expression(make_nested_text(depth))


def test_long_sums_never_recurse():
    names = tuple(f"x{index}" for index in range(5000))
    text = "y ~ " + " + ".join(names)
    formula = parse_formula(text)
    restored = pickle.loads(pickle.dumps(formula))
    assert len({formula, restored}) == 1
    assert restored.rhs.position == text.rindex("+")
    assert text in repr(formula)
    assert find_column_names(formula.rhs) == expand_terms(formula).labels == names
    assert expand_terms(parse_formula(f"y ~ I({text[4:]})")).labels == (f"I({text[4:]})",)


TOKENS = [*"abxy.012eL+-*/^:|&!<>=~(),[]'\"`\\% \n", "**", "%in%", "::", "log(", "offset(", "I(", "NA", "Inf", "1e999"]
TOKEN_SEQUENCES = st.lists(st.sampled_from(TOKENS), max_size=12).map("".join)
GRAMMATICAL_EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "y", ".", "0", "1", "2", "1e999", "NaN", "NA", "'s'", "offset()"]),
    lambda inner: (
        st.tuples(inner, st.sampled_from([*"+-*/^:|&<", "%in%"]), inner).map(" ".join)
        | st.builds(str.format, st.sampled_from(["({})", "-{}", "!{}", "offset({})", "f(k={})", "[{}]"]), inner)
    ),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=1500, deadline=None, database=None)
@given(st.sampled_from(["y ~ ", "y ~ ", "~", ""]), st.text() | TOKEN_SEQUENCES | GRAMMATICAL_EXPRESSIONS)
def test_any_text_gives_terms_or_betahat_error(prefix, body):
    try:
        formula = parse_formula(prefix + body)
        terms = expand_terms(formula, ["y", "a", "b c"])
    except BetahatError as error:
        assert "position" in str(error)
    else:
        assert expand_terms(parse_formula(formula.text), ["y", "a", "b c"]).labels == terms.labels
        assert vars(pickle.loads(pickle.dumps(terms))) == vars(terms)
