"""Expands a formula into its terms, in R's order, and chooses the coding of their factors.

A term is a set of variables, and the operators act on ordered sets of terms: Wilkinson and Rogers (1973), Applied
Statistics 22, 392-399; Chambers and Hastie (1992), Statistical Models in S, chapter 2.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from operator import and_

from betahat.caching import immutable, lazy_property
from betahat.errors import FormulaError
from betahat.formula.parser import Formula
from betahat.formula.syntax import Call, Logical, Name, Node, Number, String, find_column_names, split_chain

MAX_TERMS = 10_000
"""The maximum number of terms in a formula, or in any subexpression of it."""
MAX_ORDER = 32
"""The maximum number of variables in one interaction."""
MAX_STEPS = 300_000
"""The maximum number of intermediate terms, duplicates included, that the products and dots of a formula generate."""

_OPERATORS = ("+", "-", "*", "/", ":", "^", "%in%")
_DOT = Name(".")

_Term = frozenset[int]
_TermSet = dict[_Term, None]  # An insertion-ordered set.


@immutable
class Terms:
    response: Node | None
    variables: tuple[Node, ...]
    """Includes those of removed terms, whose missing values drop rows, and the response if it is in an interaction."""
    terms: tuple[tuple[int, ...], ...]
    """For each term, indices into `variables`."""
    has_intercept: bool
    offsets: tuple[Node, ...]
    effects: tuple[tuple[Node, ...], ...]
    """For each absorbed effect, the variables that it combines."""
    has_dropped_response: bool = False
    """Whether the response was also a term, which was dropped."""

    @lazy_property
    def used_variables(self) -> frozenset[int]:
        """The indices of the variables that are in some term."""
        return frozenset(index for term in self.terms for index in term)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(":".join(self.variables[index].text for index in term) for term in self.terms)


def uses_dot(formula: Formula) -> bool:
    """Whether the terms depend on which columns the data has."""
    return "." in find_column_names(formula.rhs)


def expand_terms(formula: Formula, columns: Sequence[str] = ()) -> Terms:
    """Expand `formula`, where `.` denotes the `columns` that are in neither the response nor the effects."""
    excluded_columns = {
        name for node in (formula.response, formula.effects) if node is not None for name in find_column_names(node)
    }
    expander = _TermExpander(formula.response, [column for column in columns if column not in excluded_columns])
    terms = sorted(expander.expand(formula.rhs), key=len)
    nodes = list(expander.variable_indices)

    # As in R, an offset applies wherever it appears, and every term that contains it is removed.
    offsets = {index: node for index, node in enumerate(nodes) if isinstance(node, Call) and node.function == "offset"}
    terms = [term for term in terms if not any(index in offsets for index in term)]
    removed_indices = set(offsets)
    has_dropped_response = formula.response is not None and frozenset({0}) in terms
    if has_dropped_response:
        terms.remove(frozenset({0}))
    if formula.response is not None and not any(0 in term for term in terms):
        removed_indices.add(0)

    retained_indices = [index for index in range(len(nodes)) if index not in removed_indices]
    new_indices = {old_index: new_index for new_index, old_index in enumerate(retained_indices)}
    return Terms(
        response=formula.response,
        variables=tuple(nodes[index] for index in retained_indices),
        terms=tuple(tuple(new_indices[index] for index in sorted(term)) for term in terms),
        has_intercept=expander.has_intercept,
        offsets=tuple(map(_get_offset_argument, offsets.values())),
        effects=() if formula.effects is None else _expand_effects(formula.effects),
        has_dropped_response=has_dropped_response,
    )


def find_full_coding(terms: Terms, is_factor: Sequence[bool]) -> tuple[tuple[bool, ...], ...]:
    """For each variable of each term, whether it is a factor that gets an indicator for every level, not contrasts.

    A factor gets contrasts when the rest of its term is a subset of some earlier term, even one that does not span that
    margin, as in R. Without an intercept, the first factor of the model gets every level.
    """
    # Bit k of term_masks[v] is set if the earlier term k contains variable v. Bit 0 is for a dropped response.
    term_masks = [0] * len(terms.variables)
    if terms.has_dropped_response and terms.variables[:1] == (terms.response,):
        term_masks[0] = 1
    needs_constant = not terms.has_intercept
    coding = []
    for term_number, term in enumerate(terms.terms, start=1):
        is_fully_coded = []
        for variable in term:
            if is_factor[variable]:
                has_margin = reduce(and_, (term_masks[other] for other in term if other != variable), -1)
                is_fully_coded.append(needs_constant or not has_margin)
                needs_constant = False
            else:
                is_fully_coded.append(False)
        coding.append(tuple(is_fully_coded))
        for variable in term:
            term_masks[variable] |= 1 << term_number
    return tuple(coding)


class _TermExpander:
    """One left-to-right traversal, which numbers the variables. The last 0 or 1 determines `has_intercept`."""

    def __init__(self, response: Node | None, dot_columns: list[str]) -> None:
        self.variable_indices: dict[Node, int] = {} if response is None else {response: 0}
        self.dot_columns = dot_columns
        self.has_intercept = True
        self.step_count = 0

    def expand(self, node: Node, is_added: bool = True) -> _TermSet:
        """`is_added` is false under an odd number of minus signs."""
        first, links = split_chain(node, _OPERATORS)
        terms = self.expand_operand(first, is_added)
        for link in links:
            if link.function == "^":
                terms = self.expand_power(terms, link)
                continue
            right_terms = self.expand(link.args[1], not is_added if link.function == "-" else is_added)
            match link.function:
                case "+":
                    terms |= right_terms
                case "-":
                    for term in right_terms:
                        terms.pop(term, None)
                case ":":
                    terms = self.multiply_terms(terms, right_terms, link)
                case "%in%":
                    terms = self.multiply_terms(terms, [_merge_terms(right_terms)], link)
                # R gives no terms for 1*a and 1/a.
                case "*" if terms:
                    terms |= right_terms | self.multiply_terms(terms, right_terms, link)
                case "/" if terms:
                    self.count_steps(len(terms), link)
                    terms |= self.multiply_terms([_merge_terms(terms)], right_terms, link)
            _check_term_count(len(terms), link)
        return terms

    def expand_operand(self, node: Node, is_added: bool) -> _TermSet:
        match node:
            case Number(0 | 1) | Logical(True | False):
                self.has_intercept = bool(node.value) == is_added
                return {}
            case Number() | Logical():
                raise _make_error(
                    node, "cannot be a term: only 0 and 1 can. Put arithmetic inside I(), as in I(2 * x)."
                )
            case String():
                raise _make_error(node, "cannot be a term. Put a column's name in backticks, not quotes.")
            case Name("."):
                _check_term_count(len(self.dot_columns), node)
                self.count_steps(len(self.dot_columns), node)
                return self.register_variables(Name(column, node.position) for column in self.dot_columns)
            case Call("(" | "+", (operand,)):
                return self.expand(operand, is_added)
            case Call("-", (operand,)):
                self.expand(operand, not is_added)
                return {}
            case Call("|", (_, group)):
                raise _make_error(
                    node,
                    "is a random effect, which is not supported. Absorb a fixed effect with"
                    f" y ~ x | {group.text[:60]}. For a logical or, write I(a | b).",
                )
        return self.register_variables([node])

    def register_variables(self, nodes: Iterable[Node]) -> _TermSet:
        """Give each new variable an index, and return the main effect of each of `nodes`."""
        indices = self.variable_indices
        return {frozenset({indices.setdefault(node, len(indices))}): None for node in nodes}

    def expand_power(self, base: _TermSet, link: Call) -> _TermSet:
        exponent = link.args[1]
        if not (isinstance(exponent, Number) and 2 <= exponent.value < 2**31):
            raise _make_error(
                exponent, "cannot be an order of interaction, which is 2 or more. For a power, use I(x^p)."
            )
        if len(base) == 1 and _DOT.name not in find_column_names(link.args[0]):
            raise _make_error(
                link, f"crosses one term with itself, which changes nothing. For the power, write I({link.text})."
            )
        terms = base
        for _ in range(int(exponent.value) - 1):
            previous_terms = terms
            terms = self.multiply_terms(base, previous_terms, link)
            if list(terms) == list(previous_terms):
                break
        return terms

    def multiply_terms(self, left_terms: Collection[_Term], right_terms: Collection[_Term], link: Call) -> _TermSet:
        """The interaction of each of `left_terms` with each of `right_terms`."""
        self.count_steps(len(left_terms) * len(right_terms), link)
        terms: _TermSet = {}
        for left_term in left_terms:
            for right_term in right_terms:
                term = left_term | right_term
                if len(term) > MAX_ORDER:
                    raise _make_error(
                        link, f"makes an interaction of over {MAX_ORDER} variables, the limit. Use fewer."
                    )
                terms[term] = None
            _check_term_count(len(terms), link)
        return terms

    def count_steps(self, step_count: int, node: Node) -> None:
        self.step_count += step_count
        if self.step_count > MAX_STEPS:
            raise _make_error(
                node, f"takes the expansion past the limit of {MAX_STEPS:,} steps. Use fewer interactions."
            )


def _merge_terms(terms: _TermSet) -> _Term:
    return frozenset().union(*terms)


def _check_term_count(term_count: int, node: Node) -> None:
    if term_count > MAX_TERMS:
        raise _make_error(node, f"makes over {MAX_TERMS:,} terms, the limit. Use fewer variables or interactions.")


def _get_offset_argument(call: Call) -> Node:
    if len(call.args) != 1 or call.keywords:
        raise _make_error(call, "must have one argument, as in offset(log(n)).")
    return call.args[0]


def _expand_effects(node: Node) -> tuple[tuple[Node, ...], ...]:
    effects: dict[frozenset[Node], tuple[Node, ...]] = {}
    for effect in _flatten_operands(node, ("+",)):
        if effect == Number(0):  # fixest's notation for no effects.
            continue
        variables = tuple(dict.fromkeys(_flatten_operands(effect, ("^", ":"))))
        for variable in variables:
            is_call = isinstance(variable, Call) and variable.function not in (*_OPERATORS, "|")
            if variable == _DOT or not (is_call or isinstance(variable, Name)):
                raise _make_error(variable, "cannot be absorbed. After |, join columns with + and combine them with ^.")
        effects.setdefault(frozenset(variables), variables)
    return tuple(effects.values())


def _flatten_operands(node: Node, operators: tuple[str, ...]) -> list[Node]:
    """The operands that `operators` join in `node`, regardless of parentheses."""
    if isinstance(node, Call) and node.function == "(":
        return _flatten_operands(node.args[0], operators)
    first, links = split_chain(node, operators)
    if not links:
        return [node]
    operands = _flatten_operands(first, operators)
    for link in links:
        operands += _flatten_operands(link.args[1], operators)
    return operands


def _make_error(node: Node, problem: str) -> FormulaError:
    text = node.text if len(node.text) <= 60 else f"{node.text[:28]} ... {node.text[-28:]}"
    return FormulaError(f"At position {node.position} of the formula, {text} {problem}")
