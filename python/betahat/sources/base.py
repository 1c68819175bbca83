"""The abstract interface of a data source."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from betahat.caching import lazy_property
from betahat.errors import BetahatError, suggest_name
from betahat.sources.batch import Batch
from betahat.sources.checksums import PassVerifier, merge_checksums, run_with_checksums

T = TypeVar("T")


class Source(ABC):
    """A table, which may be larger than memory. Each `fold` is one pass over it."""

    batch: Batch | None = None
    """All the rows, if they are in memory."""
    library: str | None = None
    """The library for result frames: "pandas", "polars" or "pyarrow"."""
    index: Any = None
    """The row labels, if the rows are in memory and come from pandas."""
    is_single_pass = False
    """Whether the rows can be read only once."""
    is_distributed = False
    """Whether `work` runs in other processes, so that it should not return results as large as the data."""

    @abstractmethod
    def get_column_names(self) -> Sequence[str]:
        """The names of all the columns."""

    def __contains__(self, name: object) -> bool:
        return name in self.get_column_names()

    def make_unused_name(self, name: str) -> str:
        """Prefix `name` with dots until no column has that name."""
        while name in self:
            name = "." + name
        return name

    def require_column(self, name: str) -> None:
        if name not in self:
            raise BetahatError(f"The data has no column {name!r}.{suggest_name(name, self.get_column_names())}")

    def require_multiple_passes(self, operation: str) -> None:
        """`operation` is the subject of the error message."""
        if self.is_single_pass:
            raise BetahatError(
                f"{operation} needs another pass over the data, but this stream can be read only once."
                " Pass files, or a function that makes the iterator anew for each pass."
            )

    def check_levels(self, name: str, levels: Sequence[str]) -> None:  # noqa: B027
        """Reject a text column that is about to become a factor, if the reader may have inferred the wrong type."""

    @abstractmethod
    def get_schema_batch(self, columns: Sequence[str]) -> Batch:
        """A batch, possibly empty, with the types of `columns`. It does not count as a pass."""

    @abstractmethod
    def fold(
        self, columns: Sequence[str], work: Callable[[Batch], T], merge: Callable[[T, T], T], is_ordered: bool = False
    ) -> T:
        """Apply `work` to at least one batch and merge the results.

        `merge` must be associative, and receives the results in row order. `is_ordered` declares that the result
        depends on that order.
        """

    def reopen(self) -> "Source":
        """The source to use for another call of the public API."""
        return self

    def with_columns(self, arrays: dict[str, Any]) -> "Source":
        """The table with additional columns, each an array with one entry per row."""
        raise BetahatError("With data that is not in memory, give weights and clusters as names of columns.")

    def to_native(self) -> Any:
        """The table as an in-memory frame of its library."""
        raise BetahatError("This returns all the rows, so it needs the data in memory, as a data frame.")


class ExternalSource(Source):
    """A source that produces its rows again for each pass, so that each pass must be verified against the others."""

    @lazy_property
    def verifier(self) -> PassVerifier:
        return PassVerifier()

    @abstractmethod
    def fold_batches(self, columns: Sequence[str], work: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        """As `fold`, without the verification."""

    def fold(
        self, columns: Sequence[str], work: Callable[[Batch], T], merge: Callable[[T, T], T], is_ordered: bool = False
    ) -> T:
        if self.is_single_pass:
            return self.fold_batches(columns, work, merge)
        column_sets = self.verifier.select_column_sets(columns)
        work_with_checksums = partial(run_with_checksums, work, column_sets)
        checksums, result = self.fold_batches(
            columns,
            work_with_checksums,
            lambda first, second: (merge_checksums(first[0], second[0]), merge(first[1], second[1])),
        )
        self.verifier.verify(column_sets, checksums, is_ordered)
        return result

    def reopen(self) -> Source:
        """Discard the checksums of earlier calls, which each later pass would otherwise compute again."""
        if self.is_single_pass:
            return self
        source = copy.copy(self)
        vars(source).pop("verifier", None)
        return source
