"""What the user asked to fit, and the options that name columns or pass arrays."""

from functools import lru_cache
from typing import Any

from betahat.caching import immutable, lazy_property
from betahat.errors import BetahatError
from betahat.execution.variables import resolve_expression
from betahat.expression.evaluation import is_cacheable
from betahat.formula.syntax import Name, Node, collect_column_names, split_chain
from betahat.formula.terms import Terms
from betahat.sources.base import Source

WEIGHTS_COLUMN = "(weights)"
"""The name under which an array of weights joins the data."""

GroupingKey = tuple[Node, ...]
"""The expressions whose combination identifies a group of rows: a cluster, or a level of an absorbed effect."""
GroupingKeys = tuple[GroupingKey, ...]


@immutable
class ModelSpecification:
    formula: str
    """As typed."""
    terms: Terms
    weights: Node | None = None
    required_ids: GroupingKeys = ()
    """A row that lacks one of these is dropped: its clusters, its time and unit, or its group."""

    @lazy_property
    def numeric_nodes(self) -> list[Node]:
        """The expressions that are not regressors and must be numbers."""
        return [*filter(None, (self.terms.response, self.weights)), *self.terms.offsets]

    @lazy_property
    def grouping_keys(self) -> GroupingKeys:
        return self.terms.effects + self.required_ids

    @lazy_property
    def nodes(self) -> list[Node]:
        id_nodes = [node for key in self.grouping_keys for node in key]
        return [*self.numeric_nodes, *self.terms.variables, *id_nodes]

    @lazy_property
    def column_names(self) -> list[str]:
        return collect_column_names(self.nodes)

    @lazy_property
    def is_cacheable(self) -> bool:
        """Whether its programs can be cached. See `betahat.expression.program_cache`."""
        return not self.grouping_keys and all(map(is_cacheable, self.nodes))


get_specification = lru_cache(maxsize=128)(ModelSpecification)
"""The same object for the same arguments, so that it can be a key of the program cache."""


def format_grouping_key(key: GroupingKey) -> str:
    return "^".join(node.name if isinstance(node, Name) else node.text for node in key)


def resolve_weights(source: Source, weights: Any) -> tuple[Node, Source]:
    """From a column's name, an expression or an array. An array becomes a column of the source that is returned."""
    if isinstance(weights, str):
        return resolve_expression(source, weights), source
    if not hasattr(weights, "__len__"):
        raise BetahatError(f"weights must be a column's name or an array, not {weights!r}.")
    return Name(WEIGHTS_COLUMN), source.with_columns({WEIGHTS_COLUMN: weights})


def split_grouping_key(node: Node) -> GroupingKey:
    """The parts of `a^b` or `a:b`."""
    first, links = split_chain(node, ("^", ":"))
    return (first, *(part for link in links for part in split_grouping_key(link.args[1])))


def _is_list_of_keys(source: Source, value: Any) -> bool:
    """False for a list that has one text label for each row."""
    if not isinstance(value, list | tuple) or not all(hasattr(entry, "__len__") for entry in value):
        return False
    has_entry_per_row = source.batch is not None and len(value) == source.batch.row_count
    return not (has_entry_per_row and isinstance(value[0], str) and value[0] not in source)


def resolve_grouping_keys(source: Source, value: Any, option: str) -> tuple[GroupingKeys, Source]:
    """From a name, an array, or a list or frame of those. Arrays become columns of the source that is returned."""
    if hasattr(value, "columns"):
        value = [value[name] for name in getattr(value, "column_names", value.columns)]
    is_list = _is_list_of_keys(source, value)
    keys = []
    for number, entry in enumerate(value if is_list else [value], 1):
        if not isinstance(entry, str):
            if not hasattr(entry, "__len__"):
                raise BetahatError(f"{option} must be a column's name, an array, or a list of those, not {entry!r}.")
            name = source.make_unused_name(f"({option} {number})" if is_list else f"({option})")
            source = source.with_columns({name: entry})
            entry = name
        text = entry if entry in source else entry.removeprefix("~")
        first, links = split_chain(resolve_expression(source, text), ("+",))
        keys += [split_grouping_key(node) for node in (first, *(link.args[1] for link in links))]
    if not keys:
        raise BetahatError(f"{option} is an empty list. Name at least one column.")
    return tuple(dict.fromkeys(keys)), source
