"""The placeholder for the data in pickled arguments of `lm_by`."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from betahat.errors import BetahatError
from betahat.sources.base import Source


def _make_unavailable_error() -> BetahatError:
    return BetahatError(
        "The full fit of a group needs the rows of the data, which are not stored in a pickle of grouped fits."
        " Use tidy() and glance(), or pickle dict(fits) to keep the fit of every group."
    )


class UnavailableSource(Source):
    """It keeps only the library for result frames. Any access to the rows raises `BetahatError`."""

    def __init__(self, library: str | None) -> None:
        self.library = library

    def get_column_names(self) -> NoReturn:
        raise _make_unavailable_error()

    def get_schema_batch(self, columns: Sequence[str]) -> NoReturn:
        raise _make_unavailable_error()

    def fold(
        self, columns: Sequence[str], work: Callable[..., Any], merge: Callable[..., Any], is_ordered: bool = False
    ) -> NoReturn:
        raise _make_unavailable_error()
