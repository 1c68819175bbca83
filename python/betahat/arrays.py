"""Type aliases for the arrays that pass between Python and the core."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]
Array = NDArray[Any]

_ArrayType = TypeVar("_ArrayType", bound=Array)


def make_read_only(array: _ArrayType) -> _ArrayType:
    """Clear the writeable flag of `array` in place, and return it."""
    array.setflags(write=False)
    return array
