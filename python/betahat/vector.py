"""A vector of floats whose entries have names."""

from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from betahat.arrays import Floats
from betahat.errors import AmbiguousNameError, BetahatError, suggest_name
from betahat.formatting import format_named_values


def index_names(names: Sequence[str]) -> dict[str, list[int]]:
    """Map each name to its indices. A level `1` of `q` and a column `q1` give two coefficients the same name."""
    indices: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        indices.setdefault(name, []).append(index)
    return indices


def make_ambiguity_error(name: str, indices: Sequence[int]) -> AmbiguousNameError:
    return AmbiguousNameError(
        f"The name {name!r} is ambiguous: it belongs to the coefficients at the indices {list(indices)}."
        " Rename a column or a level so that their names differ."
    )


class NamedVector(NDArrayOperatorsMixin):
    """A vector of floats that is indexed by name or by position, such as `fit.coef`.

    A name or an integer selects one float. A list of those, a slice or a boolean mask selects a `NamedVector`.
    `dict(v)` maps the names to the values. Iteration and `np.asarray(v)` give only the values. Arithmetic keeps the
    names, and aligns the entries of two named vectors by name.

    Args:
        names: The name of each entry.
        values: A one-dimensional float64 array. It is not copied.
        is_writable: Whether entries may be assigned. If not, `values` is made read-only.

    Example:
        fit = bh.lm("y ~ x + z", data)
        slope = fit.coef["x"]
        upper_bounds = (fit.coef + 2 * fit.se)[["x", "z"]]
    """

    __slots__ = ("_indices_by_name", "_names", "_values")

    def __init__(self, names: Sequence[str], values: Floats, is_writable: bool = False) -> None:
        if not is_writable:
            values.setflags(write=False)
        self._names = names
        self._values = values
        self._indices_by_name: dict[str, list[int]] | None = None

    @property
    def names(self) -> list[str]:
        """The names, as a new list."""
        return list(self._names)

    @property
    def values(self) -> Floats:
        """The underlying array, which is read-only for the results of a fit."""
        return self._values

    def keys(self) -> list[str]:
        """Return the names, as a new list."""
        return self.names

    def items(self) -> list[tuple[str, float]]:
        """Return a (name, value) pair for each entry."""
        return list(zip(self._names, self.tolist(), strict=True))

    def tolist(self) -> list[float]:
        """Return the values as Python floats."""
        return list(self._values.tolist())

    def _resolve_key(self, key: Any) -> Any:
        """Convert a name to its index. Any other key is returned unchanged."""
        if not isinstance(key, str):
            return key
        if self._indices_by_name is None:
            self._indices_by_name = index_names(self._names)
        indices = self._indices_by_name.get(key)
        if indices is None:
            raise KeyError(f"There is no {key!r}.{suggest_name(key, self._names)}")
        if len(indices) > 1:
            raise make_ambiguity_error(key, indices)
        return indices[0]

    @overload
    def __getitem__(self, key: str | int) -> float: ...

    @overload
    def __getitem__(self, key: Any) -> Any: ...

    def __getitem__(self, key: Any) -> Any:
        index = [self._resolve_key(entry) for entry in key] if isinstance(key, list) else self._resolve_key(key)
        if isinstance(index, int | np.integer):
            return float(self._values[index])
        return NamedVector(np.array(self._names, dtype=object)[index].tolist(), self._values[index])

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[float]:
        return iter(self.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self._values, dtype=dtype)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._require_writable()
        self._values[self._resolve_key(key)] = value

    def __getattr__(self, name: str) -> Any:
        """Delegate the attributes of a numpy array, such as `shape` and `max`, to the values."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"A named vector has no attribute {name!r}.")
        return getattr(self._values, name)

    def _require_writable(self) -> None:
        if not self._values.flags.writeable:
            raise TypeError("A fit's results cannot be changed. Work on np.asarray(vector).")

    def _align_operand(self, operand: Any) -> Any:
        """Return the values of a named `operand` in the order of this vector's names, and any other unchanged."""
        if not isinstance(operand, NamedVector):
            return operand
        if operand._names is self._names or operand.names == self.names:
            return operand._values
        if unmatched_names := sorted(set(self._names) ^ set(operand._names)):
            name_list = ", ".join(map(repr, unmatched_names[:5]))
            raise BetahatError(
                f"The vectors have different names: {name_list} is in only one of them."
                ' Select the same names, as in vector[["x", "z"]], or pair by position with np.asarray(vector).'
            )
        indices = []
        for name in self._names:
            self._resolve_key(name)  # Raises if the name is ambiguous in this vector.
            indices.append(operand._resolve_key(name))
        return operand._values[indices]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out", ())
        named_outputs = [output for output in outputs if isinstance(output, NamedVector)]
        for output in named_outputs:
            output._require_writable()
        reference = named_outputs[0] if named_outputs else self
        if outputs:
            options["out"] = tuple(output._values if isinstance(output, NamedVector) else output for output in outputs)
        result = getattr(ufunc, method)(*map(reference._align_operand, inputs), **options)
        is_elementwise = method == "__call__" and ufunc.signature is None and type(result) is np.ndarray
        if is_elementwise and not outputs and result.shape == self._values.shape and result.dtype.kind == "f":
            return NamedVector(self._names, result, is_writable=True)
        return outputs[0] if len(outputs) == 1 else result

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedVector, (self._names, self._values)

    def __repr__(self) -> str:
        return "\n".join(format_named_values(self._names, self._values, 7))
