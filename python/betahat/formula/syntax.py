"""The syntax tree of a formula, and its text as R prints it.

A long sum is a left-deep chain of binary operators, so this module traverses such chains iteratively. The parser
bounds every other kind of depth.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

_SPACED_OPERATORS = ("+", "-", "*", "%in%", "==", "!=", "<", "<=", ">", ">=", "&", "|")
_UNSPACED_OPERATORS = ("/", "^", ":", "%%", "%/%")
_INFIX_TEXTS = {
    **{operator: f" {operator} " for operator in _SPACED_OPERATORS},
    **{operator: operator for operator in _UNSPACED_OPERATORS},
}
_RESERVED_WORDS = frozenset(
    {"if", "else", "repeat", "while", "function", "for", "in", "next", "break", "TRUE", "FALSE", "NULL", "Inf", "NaN"}
    | {"NA", "NA_integer_", "NA_real_", "NA_character_", "NA_complex_"}
)
ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\\": "\\"}
"""The character that each letter denotes after a backslash."""
_ESCAPE_TABLE = {
    **{code: f"\\{code:03o}" for code in (*range(32), 127)},
    **{ord(character): f"\\{letter}" for letter, character in ESCAPES.items()},
}


class _Node:
    """Two nodes are equal if they have the same text and the same numbers. Positions are ignored."""

    @property
    def text(self) -> str:
        raise NotImplementedError

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Node) and self.text == other.text and self._list_numbers() == other._list_numbers()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.text}>"

    def _list_numbers(self) -> list[str]:
        # `text` keeps only 15 significant digits.
        return [repr(float(node.value)) for node in _iter_nodes(self) if isinstance(node, Number)]


@dataclass(frozen=True, eq=False, repr=False)
class Number(_Node):
    value: float
    position: int = 0
    has_integer_suffix: bool = False
    """Whether the literal ends in L. R's coefficient names drop the L, but never use scientific notation for it."""
    exact: int | None = None
    """The exact value of an integer literal with more digits than a double is guaranteed to hold."""

    @cached_property
    def text(self) -> str:
        if self.exact is not None and self.exact != self.value:
            return str(self.exact)
        return f"{self.value:.0f}" if self.has_integer_suffix else _format_number(self.value)


@dataclass(frozen=True, eq=False, repr=False)
class String(_Node):
    value: str
    position: int = 0

    @cached_property
    def text(self) -> str:
        return _quote_text(self.value, '"')


@dataclass(frozen=True, eq=False, repr=False)
class Logical(_Node):
    """TRUE, FALSE, or NA (`None`)."""

    value: bool | None
    position: int = 0

    @property
    def text(self) -> str:
        return "NA" if self.value is None else str(self.value).upper()


@dataclass(frozen=True, eq=False, repr=False)
class Name(_Node):
    name: str
    position: int = 0

    @cached_property
    def text(self) -> str:
        return _format_name(self.name)


@dataclass(frozen=True, eq=False, repr=False)
class Call(_Node):
    """A function call, an operation, or parentheses (the function "("). An operation's position is its operator's."""

    function: str
    args: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()
    position: int = 0
    keyword_indices: tuple[int, ...] = ()
    """The index of each keyword argument among all the arguments. If this is empty, keyword arguments come last."""

    @cached_property
    def text(self) -> str:
        # Computed on first use, since storing the text of every link of a chain would take quadratic memory.
        first, links = split_chain(self)
        if links:
            return first.text + "".join([_INFIX_TEXTS[link.function] + link.args[1].text for link in links])
        arguments = [argument.text for argument in self.args]
        if self.function == "(":
            return f"({arguments[0]})"
        if self.function in ("+", "-", "!"):
            return self.function + arguments[0]
        for index, (keyword, value) in enumerate(self.keywords):
            argument_index = self.keyword_indices[index] if self.keyword_indices else len(arguments)
            arguments.insert(argument_index, f"{_format_name(keyword)} = {value.text}")
        return f"{self.function}({', '.join(arguments)})"

    def __reduce__(self) -> tuple[Any, ...]:
        first, links = split_chain(self)
        if links:
            return _join_chain, (first, [(link.function, link.args[1], link.position) for link in links])
        return Call, (self.function, self.args, self.keywords, self.position, self.keyword_indices)


Node = Number | String | Logical | Name | Call


def split_chain(node: Node, operators: Container[str] = _INFIX_TEXTS) -> tuple[Node, list[Call]]:
    """Split a chain of binary `operators` into its leftmost operand and its links, in order of application."""
    links = []
    while isinstance(node, Call) and len(node.args) == 2 and node.function in operators:
        links.append(node)
        node = node.args[0]
    return node, links[::-1]


def find_column_names(node: Node) -> tuple[str, ...]:
    """The distinct names in `node`, in order of appearance, excluding those of functions and keyword arguments."""
    return tuple(dict.fromkeys(descendant.name for descendant in _iter_nodes(node) if isinstance(descendant, Name)))


def collect_column_names(nodes: Iterable[Node]) -> list[str]:
    """The distinct names in all of `nodes`, in order of appearance."""
    names: dict[str, None] = {}
    for node in nodes:
        if isinstance(node, Name):
            names[node.name] = None
        else:
            for name in find_column_names(node):
                names[name] = None
    return list(names)


def is_name(text: str) -> bool:
    """Whether `text` has only identifier characters, in any script, and does not start like a number."""
    return text.replace(".", "_").isidentifier() and not (text[0] == "." and text[1:2].isdigit())


def _join_chain(node: Node, links: list[tuple[str, Node, int]]) -> Node:
    for operator, right_operand, position in links:
        node = Call(operator, (node, right_operand), (), position)
    return node


def _iter_nodes(root: _Node) -> Iterator[_Node]:
    """Traverse the tree in pre-order."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, Call):
            stack += [value for _, value in reversed(node.keywords)]
            stack += reversed(node.args)


def _quote_text(text: str, quote: str) -> str:
    return quote + text.translate(_ESCAPE_TABLE).replace(quote, "\\" + quote) + quote


def _format_name(name: str) -> str:
    is_syntactic = is_name(name) and name[0] != "_" and name not in _RESERVED_WORDS
    return name if is_syntactic else _quote_text(name, "`")


def _format_number(value: float) -> str:
    """Use up to 15 significant digits, in fixed notation unless scientific is shorter."""
    if not math.isfinite(value):
        if math.isnan(value):
            return "NaN"
        return "Inf" if value > 0 else "-Inf"
    mantissa, exponent = f"{value:.14e}".split("e")
    integer_part, fraction = mantissa.rstrip("0").split(".")
    scientific = f"{integer_part}.{fraction}".rstrip(".") + f"e{exponent}"
    fixed = f"{value:.{max(0, len(fraction) - int(exponent))}f}"
    return fixed if len(fixed) <= len(scientific) else scientific
