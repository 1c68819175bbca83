"""Sums by key, which merge across batches whose keys differ."""

from typing import NamedTuple

from betahat import _core
from betahat.sources.ids import Keys, encode_union


class KeyedSums(NamedTuple):
    keys: Keys
    sums: _core.GroupSums
    """A row for each key."""


def _combine(parts: list[KeyedSums]) -> KeyedSums:
    if len(parts) == 1:
        return parts[0]
    ids = encode_union(*[part.keys for part in parts])
    return KeyedSums(ids.keys, _core.GroupSums.merge([part.sums for part in parts], ids.codes, ids.key_count))


class GroupSumAccumulator(NamedTuple):
    """Parts are combined only once they outweigh the largest, so the time is proportional to their total size."""

    parts: list[KeyedSums]

    @staticmethod
    def from_sums(keys: Keys, sums: _core.GroupSums) -> "GroupSumAccumulator":
        return GroupSumAccumulator([KeyedSums(keys, sums)])

    def merge(self, other: "GroupSumAccumulator") -> "GroupSumAccumulator":
        parts = self.parts + other.parts
        sizes = [len(part.sums) for part in parts]
        return GroupSumAccumulator([_combine(parts)] if sum(sizes) >= 2 * max(sizes) else parts)

    def compute_total(self) -> KeyedSums:
        return _combine(self.parts)
