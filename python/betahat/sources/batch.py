"""A batch of rows: the unit of work of a pass over a source."""

import threading
from collections.abc import Callable, Sequence

from betahat import _core
from betahat.arrays import Array
from betahat.errors import make_unreadable_column_error
from betahat.sources.columns import Column


class Batch:
    """Rows that are in memory together. Each column is read on first access, and cached."""

    checksums: Sequence[_core.BatchChecksum] = ()
    """The checksums in progress. A scan in the core adds each block to them as it reads the block."""

    def __init__(
        self,
        read_column: Callable[[str], Column],
        row_count: int,
        format_row_location: Callable[[int], str] = "row {}".format,
        error_hint: str = "",
    ) -> None:
        self._read_column = read_column
        self.row_count = row_count
        self.format_row_location = format_row_location
        """Describes a row in an error message, given its index in the batch."""
        self.error_hint = error_hint
        """Appended to an error message about text that should be numeric."""
        self.lock = threading.RLock()
        self._columns: dict[str, Column] = {}

    def get_column(self, name: str) -> Column:
        """Raises `UnreadableColumnError` if the type, shape or length of the column is invalid."""
        column = self._columns.get(name)
        if column is None:
            try:
                column = self._read_column(name)
            except _core.InvalidInputError as error:
                raise make_unreadable_column_error(name, error.args[0]) from None
            if len(column.data) != self.row_count:
                raise make_unreadable_column_error(
                    name, f"has length {len(column.data):,}, but the data has {self.row_count:,} rows"
                )
            self._columns[name] = column
        return column

    def take(self, rows: Array) -> "Batch":
        """Select `rows`, which are ascending uint32 indices."""
        return Batch(
            lambda name: self.get_column(name).take(rows),
            len(rows),
            lambda row: self.format_row_location(int(rows[row])),
        )
