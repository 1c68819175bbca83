"""Parses the text of a formula into a syntax tree, by precedence climbing with R's operator precedence."""

import re
from collections.abc import Container
from dataclasses import dataclass
from typing import NamedTuple

from betahat.errors import FormulaError
from betahat.formula.syntax import ESCAPES, Call, Logical, Name, Node, Number, String, is_name, split_chain

MAX_LENGTH = 200_000
"""The maximum number of characters in a formula."""
MAX_NESTING = 50
"""The maximum nesting depth of parentheses, calls and operators. The length of a sum or product does not count."""

_COMPARISON_PRECEDENCE = 4
_POWER_PRECEDENCE = 10
_BINARY_PRECEDENCE = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), _COMPARISON_PRECEDENCE),
    **dict.fromkeys(("+", "-"), 5),
    **dict.fromkeys(("*", "/"), 6),
    **dict.fromkeys(("%in%", "%%", "%/%"), 7),
    ":": 8,
    "^": _POWER_PRECEDENCE,
}
_UNARY_PRECEDENCE = {"!": 3, "+": 9, "-": 9}
_LOGICALS = {"TRUE": True, "True": True, "FALSE": False, "False": False, "NA": None}
PYTHON_LOGICALS = ("True", "False")
"""R does not reserve these words, so a column with such a name takes precedence."""

_NAME_CHARACTER = r"(?:[A-Za-z0-9_.]|[^\x00-\x7f\s])"
_TOKEN_PATTERN = re.compile(
    rf"""(?P<number>(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?+L?+(?!{_NAME_CHARACTER}))
    |(?P<name>{_NAME_CHARACTER}++(?::::?{_NAME_CHARACTER}++)?)
    |(?P<quoted>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`(?:[^`\\]|\\.)*+`)
    |(?P<symbol>\*\*|[=!<>]=|<-|&&|\|\||%(?:in|/)?%|\S)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE_PATTERN = re.compile(
    r"\\(?:([0-7]{1,3})|(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8})|(.))", re.DOTALL
)

_BACKTICKS_HINT = "Put a column name that has spaces or signs in backticks, as in `unit price`."
_INSTRUMENTS_HINT = "Instrumental variables are not supported."
_UNEXPECTED_TOKEN_HINTS = {
    "=": "Use ~ after the response, and == to compare.",
    "<-": "To compare with a negative number, write < - with a space.",
    "&&": "Use &.",
    "||": "Use |. Random effects, as in (x || id), are not supported.",
    "%": f"The operators with % are %in%, %% and %/%. {_BACKTICKS_HINT}",
    "$": f"Write the column's name alone, without its frame. {_BACKTICKS_HINT}",
    "[": "Indexing and varying slopes are not supported.",
    "~": f"A formula has one ~, after the response. {_INSTRUMENTS_HINT}",
    ")": "Check the parentheses, and that nothing is missing before this one.",
    ",": "Join terms with +, and leave no argument empty.",
}


@dataclass(frozen=True)
class Formula:
    """`response ~ rhs | effects`, and its text as R prints it."""

    response: Node | None
    rhs: Node
    effects: Node | None
    text: str


def parse_formula(text: str, columns: Container[str] = ()) -> Formula:
    """`columns` has the column names of the data, of which only those in `PYTHON_LOGICALS` affect the result."""
    parser = _Parser(text, columns)
    response = None if parser.token.kind == "~" else parser.parse_expression()
    if parser.token.kind == "end":
        raise parser.make_error("A formula needs a ~ between the response and the terms, as in y ~ x.")
    parser.expect("~")
    rhs, bars = split_chain(parser.parse_expression(), ("|",))
    if len(bars) > 1:
        message = f"A formula has at most one |. Join absorbed effects with +. {_INSTRUMENTS_HINT}"
        raise parser.make_error(message, bars[1].position)
    parser.expect("end")
    effects = bars[0].args[1] if bars else None
    response_text = "~" if response is None else f"{response.text} ~ "
    effects_text = "" if effects is None else f" | {effects.text}"
    return Formula(response, rhs, effects, response_text + rhs.text + effects_text)


def parse_expression(text: str, columns: Container[str] = ()) -> Node:
    """Parse one expression, without a `~`. `columns` is as in `parse_formula`."""
    parser = _Parser(text, columns)
    node = parser.parse_expression()
    parser.expect("end")
    return node


class _Token(NamedTuple):
    kind: str
    """One of "number", "name", "quoted" and "end", or else the symbol itself."""
    text: str
    position: int


class _Parser:
    """A recursive descent parser with one token of lookahead, `token`."""

    def __init__(self, text: str, columns: Container[str]) -> None:
        if not isinstance(text, str):
            raise FormulaError(f'A formula must be a string, such as "y ~ x", not {type(text).__name__}.')
        if len(text) > MAX_LENGTH:
            raise FormulaError(
                f"The formula has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. "
                "Write . for all other columns, or use lm_fit."
            )
        self.text = text
        self.columns = columns
        self.matches = _TOKEN_PATTERN.finditer(text)
        self.token = self.read_token()

    def read_token(self) -> _Token:
        match = next(self.matches, None)
        if match is None:
            return _Token("end", "", len(self.text.rstrip()))
        kind = str(match.lastgroup)
        text = match[0]
        if kind == "symbol":
            if text in ("'", '"', "`"):
                raise self.make_error(f"This {text} is never closed.", match.start())
            kind = "^" if text == "**" else text
        return _Token(kind, text, match.start())

    def advance(self) -> _Token:
        """Consume and return the current token."""
        token = self.token
        self.token = self.read_token()
        return token

    def expect(self, kind: str) -> None:
        if self.token.kind != kind:
            raise self.make_unexpected_token_error()
        self.advance()

    def parse_expression(self, outer_precedence: int = 0, depth: int = 0) -> Node:
        """Parse an operand and every following operator whose precedence exceeds `outer_precedence`."""
        if depth > MAX_NESTING:
            raise self.make_error(
                f"The formula is nested more than {MAX_NESTING} deep. Compute part of it as a column."
            )
        node = self.parse_operand(depth + 1)
        previous_precedence = 0
        while (precedence := _BINARY_PRECEDENCE.get(self.token.kind, 0)) > outer_precedence:
            if precedence == previous_precedence == _COMPARISON_PRECEDENCE:
                raise self.make_error("Comparisons cannot be chained. Join them with &, as in a < x & x < b.")
            operator = self.advance()
            is_right_associative = precedence == _POWER_PRECEDENCE
            right_operand = self.parse_expression(precedence - 1 if is_right_associative else precedence, depth + 1)
            node = Call(operator.kind, (node, right_operand), (), operator.position)
            previous_precedence = precedence
        return node

    def parse_operand(self, depth: int) -> Node:
        kind, text, position = self.token
        if kind not in ("name", "number", "quoted", "(", "[") and kind not in _UNARY_PRECEDENCE:
            raise self.make_unexpected_token_error()
        self.advance()
        if kind == "name":
            return self.parse_name(text, position, depth)
        if kind == "number":
            number = float(text.removesuffix("L"))
            has_integer_suffix = text.endswith("L") and number.is_integer() and number < 2**31
            is_long_integer = 2**53 <= number < 2**128 and text.isdecimal() and len(text) < 100
            return Number(number, position, has_integer_suffix, int(text) if is_long_integer else None)
        if kind == "quoted":
            value = _ESCAPE_PATTERN.sub(lambda match: self.decode_escape(match, position + 1), text[1:-1])
            if text == "``":
                raise self.make_error("There is no name between these backticks.", position)
            return Name(value, position) if text[0] == "`" else String(value, position)
        if kind == "[":
            return self.parse_call("c", position, "]", depth)
        operand = self.parse_expression(_UNARY_PRECEDENCE.get(kind, 0), depth)
        if kind == "(":
            self.expect_closing_bracket(")", position)
        return Call(kind, (operand,), (), position)

    def parse_name(self, text: str, position: int, depth: int) -> Node:
        """Parse what starts with the consumed name `text`: a call, a literal or a column name."""
        if not all(is_name(part) for part in text.split(":") if part):
            raise self.make_error(f"{text[:40]!r} is neither a name nor a number. {_BACKTICKS_HINT}", position)
        if self.token.kind == "(":
            self.advance()
            return self.parse_call(text, position, ")", depth)
        if ":" in text:
            message = "Only a function can follow ::. An interaction has one colon."
            raise self.make_error(message, position + text.index(":"))
        if text in _LOGICALS and not (text in PYTHON_LOGICALS and text in self.columns):
            return Logical(_LOGICALS[text], position)
        return Number(float(text), position) if text in ("Inf", "NaN") else Name(text, position)

    def parse_call(self, function: str, position: int, closing_bracket: str, depth: int) -> Call:
        """Parse the arguments of `function`, whose opening bracket has been consumed."""
        arguments: list[Node] = []
        keywords: dict[str, Node] = {}
        keyword_indices = []
        while self.token.kind not in (closing_bracket, "end"):
            node = self.parse_expression(0, depth)
            if self.token.kind == "=" and isinstance(node, Name | String):
                keyword = node.name if isinstance(node, Name) else node.value
                if keyword in keywords:
                    raise self.make_error(f"The argument {keyword!r} is given twice.", node.position)
                self.advance()
                keyword_indices.append(len(arguments) + len(keywords))
                keywords[keyword] = self.parse_expression(0, depth)
            else:
                arguments.append(node)
            if self.token.kind != ",":
                break
            self.advance()
        self.expect_closing_bracket(closing_bracket, position)
        return Call(function, tuple(arguments), tuple(keywords.items()), position, tuple(keyword_indices))

    def expect_closing_bracket(self, bracket: str, opening_position: int) -> None:
        if self.token.kind == "end":
            raise self.make_error(f"The closing {bracket} of this is missing.", opening_position)
        self.expect(bracket)

    def decode_escape(self, match: re.Match[str], offset: int) -> str:
        """`offset` is the position in the formula of the string that `match` refers to."""
        octal, hexadecimal, letter = match.groups()
        if letter is None:
            code_point = int(octal, 8) if octal else int(hexadecimal[1:], 16)
            if code_point < 0xD800 or 0xDFFF < code_point <= 0x10FFFF:
                return chr(code_point)
        elif letter in ESCAPES or letter in "\"'` ":
            return ESCAPES.get(letter, letter)
        raise self.make_error("This escape is unknown. Write a backslash as two.", offset + match.start())

    def make_unexpected_token_error(self) -> FormulaError:
        kind, text, _ = self.token
        if kind == "end":
            return self.make_error("The formula ends too early: a name or a number should follow.")
        if kind in _BINARY_PRECEDENCE:
            return self.make_error(f"A name or a number is missing before {text}.")
        hint = _UNEXPECTED_TOKEN_HINTS.get(kind, f"An operator such as + may be missing. {_BACKTICKS_HINT}")
        return self.make_error(f"Unexpected {text[:40]!r}. {hint}")

    def make_error(self, message: str, position: int | None = None) -> FormulaError:
        """Add an excerpt with a caret at `position`, which defaults to that of the current token."""
        position = self.token.position if position is None else position
        start = max(0, position - 50)
        stop = position + 30
        before = ("..." if start else "") + self.text[start:position]
        after = self.text[position:stop] + ("..." if stop < len(self.text) else "")
        excerpt = "".join(character if character.isprintable() else " " for character in before + after)
        return FormulaError(f"{message}\nAt position {position}:\n  {excerpt}\n  {' ' * len(before)}^")
