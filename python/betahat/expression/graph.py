"""An expression graph: nodes that each apply one operation to earlier nodes, and the columns that they read."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from betahat import _core
from betahat.arrays import Array, Floats

_MAX_PRODUCT_EXPONENT = 64


def _as_table(values: ArrayLike) -> Floats:
    return np.ascontiguousarray(values, dtype=np.float64)


class Graph:
    """Each method returns the index of a node. The same operation on the same arguments gives the same node."""

    def __init__(self, nodes: Iterable[_core.Node] = (), inputs: Iterable[_core.Column] = ()) -> None:
        self.nodes = list(nodes)
        self.inputs = list(inputs)
        self.input_names: list[str | None] = [None] * len(self.inputs)
        """The column of the data that each input is. `None` for an array that was computed."""
        self._indices: dict[Hashable, int] = {}

    def _append(self, node: _core.Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _add_input(self, name: str | None, column: _core.Column) -> int:
        self.inputs.append(column)
        self.input_names.append(name)
        return self._append(_core.Node.input(len(self.inputs) - 1))

    def add_column(self, name: str, column: _core.Column) -> int:
        if column not in self._indices:
            self._indices[column] = self._add_input(name, column)
        return self._indices[column]

    def add_array(self, values: Array, sentinel: float | None = None, name: str | None = None) -> int:
        """`sentinel` is the value that means missing. `name` is given if `values` are the codes of that column."""
        return self._add_input(name, _core.Column.from_numpy(values, None, sentinel))

    def add_constant(self, value: float) -> int:
        value = float(value)
        if value not in self._indices:
            self._indices[value] = self._append(_core.Node.constant(value))
        return self._indices[value]

    def apply(self, operation: str, *arguments: int) -> int:
        """`operation` is the R name of an elementwise function or operator in src/expression/operation.rs."""
        key = (operation, arguments)
        if key not in self._indices:
            self._indices[key] = self._append(_core.Node.apply(operation, arguments))
        return self._indices[key]

    def apply_with_constant(self, operation: str, node: int, value: float) -> int:
        return self.apply(operation, node, self.add_constant(value))

    def add_lookup(self, codes: int, table: ArrayLike) -> int:
        """The entry of `table` at each code."""
        return self._append(_core.Node.lookup(codes, _as_table(table)))

    def add_interval(self, value: int, breaks: ArrayLike) -> int:
        """The number of the ascending `breaks` that are at most each value."""
        return self._append(_core.Node.interval(value, _as_table(breaks)))

    def add_piecewise(self, piece: int, offset: int, tables: Iterable[ArrayLike]) -> int:
        """A polynomial in `offset`. Each of `tables` has a coefficient for each `piece`, highest power first."""
        return self._append(_core.Node.piecewise(piece, offset, list(map(_as_table, tables))))

    def add_power(self, node: int, exponent: float) -> int:
        """Small integer powers are products, which the core can compute in extended precision."""
        if exponent == 0.5:
            return self.apply("sqrt", node)
        if not 1 <= abs(exponent) <= _MAX_PRODUCT_EXPONENT or exponent % 1:
            return self.apply_with_constant("^", node, exponent)
        if exponent < 0:
            return self.apply("/", self.add_constant(1), self.add_power(node, -exponent))
        if exponent == 1:
            return node
        half_power = self.add_power(node, exponent // 2)
        square = self.apply("*", half_power, half_power)
        return self.apply("*", square, node) if exponent % 2 else square
