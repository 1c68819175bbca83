"""The abstract compiler: everything that operators and formula functions call to compile their arguments.

`evaluation.ExpressionCompiler` adds the dispatch to those operators and functions, which import this module.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from betahat import _core
from betahat.arrays import Codes, Floats
from betahat.errors import BetahatError, FormulaError
from betahat.expression.graph import Graph
from betahat.expression.plan import build_plan
from betahat.expression.time_zones import format_local_times
from betahat.expression.transform_state import TransformState
from betahat.expression.values import TIME_KINDS, Factor, Matrix, NumericColumn, Value
from betahat.formula.numeric_text import find_example_label
from betahat.formula.syntax import Call, Name, Node
from betahat.sources.batch import Batch
from betahat.sources.columns import as_column
from betahat.sources.ids import EncodedIds, combine_ids, format_levels, make_object_array
from betahat.sources.key_types import PLAIN, KeyType

T = TypeVar("T")


def _unwrap_factor(node: Node) -> Node:
    """Return the expression inside any calls that only convert it to a factor."""
    while isinstance(node, Call) and node.function in ("factor", "as.factor", "C") and not node.keywords:
        if len(node.args) != 1:
            break
        node = node.args[0]
    return node


class Compiler(ABC):
    """Compiles expressions into nodes of `graph`, for one batch of rows. Names in `columns` refer to the data."""

    def __init__(self, batch: Batch, columns: frozenset[str], state: TransformState) -> None:
        self.batch = batch
        self.columns = columns
        self.transform_state = state
        self.graph: Graph = Graph()
        self._values: dict[str | int, tuple[Value, Node]] = {}
        self._cache: dict[Any, Any] = {}

    @abstractmethod
    def _compile_uncached(self, node: Node) -> Value:
        """Dispatch on the type of `node`."""

    @abstractmethod
    def is_constant(self, node: Node) -> bool:
        """Return whether `node` has the same value in every row."""

    @abstractmethod
    def evaluate_constants(self, node: Node) -> list[Any]:
        """Evaluate an argument that must be the same in every row, such as `c(1, 2)`."""

    def get_or_compute(self, key: Any, compute: Callable[["Compiler"], T]) -> T:
        """Return the cached result for `key`. `compute(self)` runs under the batch's lock, and may add nodes."""
        if key not in self._cache:
            with self.batch.lock:
                if key not in self._cache:
                    self._cache[key] = compute(self)
        result: T = self._cache[key]
        return result

    # Values for each row

    def compile(self, node: Node) -> Value:
        key = node.name if type(node) is Name else id(node)
        if key not in self._values:
            # The reference to the node prevents its id from being reused.
            self._values[key] = self._compile_uncached(node), node
        return self._values[key][0]

    def compile_numeric_node(self, node: Node) -> int:
        """Return the graph node of an expression that must have one number for each row."""
        value = self.compile(node)
        return value.node if type(value) is NumericColumn else self.as_numeric_column(value, node).node

    def as_numeric_column(self, value: Value, node: Node) -> NumericColumn:
        """Require `value`, which was compiled from `node`, to have one number for each row."""
        if isinstance(value, NumericColumn):
            return value
        if isinstance(value, Matrix):
            raise FormulaError(f"{node.text} has several columns, but one is needed here.")
        example = find_example_label(value.labels)
        if example is None:  # Every value is missing.
            return NumericColumn(self.graph.add_constant(math.nan))
        expected_type = "dates" if re.match(r"\d{4}-\d\d-\d\d", example) else "numbers"
        raise BetahatError(
            f"{node.text} is text or a factor (it holds {example!r}), but numbers are needed here."
            f" Convert the column to {expected_type} first.{self.batch.error_hint}"
        )

    def compile_factor(self, node: Node) -> Factor:
        """Compile an expression as a factor whose levels are its distinct values."""
        value = self.compile(node)
        if isinstance(value, Factor):
            return value
        factor = self._make_factor(self._encode_values(node))
        key_type = self.get_key_type(node)
        if isinstance(value, NumericColumn) and self.transform_state.uses_stored_types and len(factor.keys):
            if key_type.time_zone is not None:
                factor.labels = format_local_times(np.asarray(factor.keys), value.time_zone or key_type.time_zone)
            elif value.column is not None and (float_type := value.column.short_float_type):
                # The shortest digits that identify the float in its stored type.
                factor.labels = format_levels(np.asarray(factor.keys, float_type).astype(str).astype(float))
        return factor

    def _make_factor(
        self,
        ids: EncodedIds,
        declared_levels: Sequence[str] | None = None,
        is_plain_text: bool = False,
        column_name: str | None = None,
    ) -> Factor:
        """`column_name` is set only if `ids` are those of a factor column of the data."""
        node = self.graph.add_array(ids.codes, -1 if ids.has_missing else None, name=column_name)
        keys = ids.keys[0]
        return Factor(node, format_levels(keys), keys, declared_levels, ids, is_plain_text=is_plain_text)

    def compile_presence(self, factor: Factor) -> int:
        """Return a graph node that is NaN exactly where `factor` is missing."""
        if None not in factor.labels:
            return factor.node
        return self.graph.add_lookup(factor.node, [math.nan if label is None else 0 for label in factor.labels])

    def evaluate_node(self, node: int) -> Floats:
        """Compute the value of a graph node in every row."""
        with build_plan(self.graph, self.batch, _core.ColumnLayout([node])) as core_plan:
            return core_plan.evaluate(_core.RowStatistic.VALUE)[0]

    # Codes and ids

    def get_codes(self, factor: Factor) -> Codes:
        """Return each row's index into `factor.labels`, or -1."""
        if factor.ids is not None:
            return factor.ids.codes
        return self.get_or_compute(
            ("codes", factor.node), lambda _: np.nan_to_num(self.evaluate_node(factor.node), nan=-1).astype("i4")
        )

    def get_ids(self, nodes: Sequence[Node]) -> EncodedIds:
        """Encode the combinations of the expressions' values, for fixed effects, clusters and groups."""
        return self.get_or_compute(
            ("ids", *nodes), lambda _: combine_ids([self._encode_values(node) for node in nodes])
        )

    def get_key_type(self, node: Node) -> KeyType:
        """Return the type of the keys that `get_ids` gives for one expression."""
        node = _unwrap_factor(node)
        if isinstance(node, Name) and node.name in self.columns:
            return self.batch.get_column(node.name).key_type
        value = self.compile(node)
        return KeyType(time_zone=value.time_zone) if isinstance(value, NumericColumn) else PLAIN

    def _encode_values(self, node: Node) -> EncodedIds:
        node = _unwrap_factor(node)
        if isinstance(node, Name) and node.name in self.columns:
            return self.batch.get_column(node.name).get_ids()
        value = self.compile(node)
        if isinstance(value, Factor):
            return self._encode_labels(value)
        numeric = self.as_numeric_column(value, node)
        row_values = self.evaluate_node(numeric.node)
        if numeric.kind in TIME_KINDS and self.transform_state.uses_stored_types:
            is_date = numeric.kind == "date"
            ids = as_column(np.floor(row_values) if is_date else np.round(row_values * 1e6)).get_ids()
            times = ids.keys[0].astype(np.int64).astype("M8[D]" if is_date else "M8[us]")
            return ids._replace(keys=(times,))
        ids = as_column(row_values).get_ids()
        return ids._replace(keys=(ids.keys[0].astype(bool),)) if numeric.kind == "boolean" else ids

    def _encode_labels(self, factor: Factor) -> EncodedIds:
        """Codes of `factor` that have the same label get the same id."""
        label_ids = as_column(make_object_array(factor.labels)).get_ids()
        label_node = self.graph.add_lookup(factor.node, np.where(label_ids.codes < 0, np.nan, label_ids.codes))
        ids = as_column(self.evaluate_node(label_node)).get_ids()
        labels = label_ids.keys[0][ids.keys[0].astype(np.intp)]
        return ids._replace(keys=(labels,))

    # Constant arguments

    def evaluate_numbers(self, node: Node) -> list[float]:
        values = self.evaluate_constants(node)
        if any(isinstance(value, str) or math.isnan(value) for value in values):
            raise FormulaError(f"{node.text} must be numbers.")
        return [float(value) for value in values]

    def evaluate_number(self, node: Node) -> float:
        values = self.evaluate_numbers(node)
        if len(values) != 1:
            raise FormulaError(f"{node.text} must be a single number.")
        return values[0]

    def evaluate_integer(self, node: Node, minimum: int, maximum: int, description: str) -> int:
        """`description` names the argument at the start of the error message."""
        value = self.evaluate_number(node)
        if not minimum <= value <= maximum or value % 1:
            raise FormulaError(f"{description} must be an integer from {minimum} to {maximum}, not {node.text}.")
        return int(value)

    def evaluate_flag(self, node: Node | None, default: bool) -> bool:
        return default if node is None else self.evaluate_number(node) != 0

    def make_constant_compiler(self) -> Self:
        """Return a compiler with an empty graph and one row, for expressions that read no column."""
        return type(self)(Batch(self.batch.get_column, 1), self.columns, self.transform_state)
