"""Permutes arrays between the core's slots and the order of the file, which does not depend on those slots."""

import math
from collections.abc import Sequence

import numpy as np

from betahat._core import CONSTANT_SLOT, RESPONSE_SLOT, EffectTable, ExtendedVector, SymmetricMatrix
from betahat.arrays import Array, Floats
from betahat.design.design import Design
from betahat.serialization.fields import Field, encode_array, encode_extended


class Basis:
    """The constant, the response, and then each coefficient but the intercept, in the order of the names.

    Each `encode_` method takes values by slot, and each `decode_` method returns them by slot.
    """

    def __init__(self, design: Design) -> None:
        self._slots = [CONSTANT_SLOT, RESPONSE_SLOT, *(slot for slot in design.slots if slot != CONSTANT_SLOT)]
        self._size = len(self._slots)
        # The inverse permutation: the index in the basis of each slot.
        self._indices = sorted(range(self._size), key=self._slots.__getitem__)
        self._is_identity = self._slots == list(range(self._size))

    def encode_vector(self, values: Floats | Sequence[float]) -> str:
        return encode_array(np.asarray(values)[self._slots])

    def decode_vector(self, field: Field, minimum: float = -math.inf, allow_non_finite: bool = False) -> Floats:
        return field.read_floats(self._size, minimum, allow_non_finite)[self._indices]

    def encode_extended(self, vector: ExtendedVector) -> dict[str, str | None]:
        return encode_extended(vector.take(self._slots))

    def decode_extended(self, field: Field) -> ExtendedVector:
        return field.read_extended(self._size).take(self._indices)

    def encode_matrix(self, matrix: SymmetricMatrix) -> dict[str, str | None]:
        permuted = matrix if self._is_identity else matrix.take(self._slots)
        return encode_extended(permuted.lower_triangle)

    def decode_matrix(self, field: Field, allow_non_finite: bool = False) -> SymmetricMatrix:
        entry_count = self._size * (self._size + 1) // 2
        matrix = SymmetricMatrix(field.read_extended(entry_count, allow_non_finite))
        return matrix if self._is_identity else matrix.take(self._indices)

    def encode_table(self, table: EffectTable, is_used: Array) -> str:
        """A row for each level. Where `is_used` is false it is zero, so that the file discloses no dropped row."""
        return encode_array(np.where(is_used[:, None], table.values[:, self._slots], 0.0))

    def decode_table(self, field: Field, effect_index: int, level_count: int) -> EffectTable:
        values = field.read_floats(level_count * self._size).reshape(level_count, self._size)
        return EffectTable(effect_index, values.take(self._indices, axis=1))
