"""Text and HTML tables of named columns and of square matrices, for the reports of `skim` and `cor`."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from betahat.arrays import Array, Floats
from betahat.formatting import get_display_width
from betahat.report.markup import escape_text, format_html_block, format_html_paragraph, format_html_table
from betahat.sources.ids import format_level, format_levels

MAX_DISPLAYED_ROWS = 200
MAX_DISPLAYED_COLUMNS = 30
_MAX_LINE_WIDTH = 120
_COLUMN_SEPARATOR = "  "


class TextTable(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]
    key_count: int
    """The number of leading columns that identify a row. They are left-aligned."""
    footer: str

    def render_text(self) -> str:
        """Columns that exceed the line width continue in another block, which repeats the key columns."""
        columns = [
            _pad_cells(cells, is_left_aligned=index < self.key_count)
            for index, cells in enumerate(zip(self.header, *self.rows, strict=True))
        ]
        blocks = [columns[: self.key_count + 1]]
        for column in columns[self.key_count + 1 :]:
            block_width = sum(get_display_width(other[0]) + len(_COLUMN_SEPARATOR) for other in blocks[-1])
            if block_width + get_display_width(column[0]) > _MAX_LINE_WIDTH:
                blocks.append(columns[: self.key_count])
            blocks[-1].append(column)
        body = "\n\n".join("\n".join(map(_COLUMN_SEPARATOR.join, zip(*block, strict=True))) for block in blocks)
        return "\n".join(filter(None, [self.caption, body, self.footer]))

    def render_html(self) -> str:
        table = format_html_table(self.header, self.rows, align="l" * self.key_count, caption=self.caption)
        return table + format_html_paragraph([self.footer])


class Report(NamedTuple):
    heading: str
    tables: Sequence[TextTable]
    notes: Sequence[str]

    def render_text(self) -> str:
        tables = [table.render_text() for table in self.tables]
        return "\n\n".join(filter(None, [escape_text(self.heading), *tables, escape_text("\n".join(self.notes))]))

    def render_html(self) -> str:
        tables = [table.render_html() for table in self.tables]
        return format_html_block(format_html_paragraph([self.heading]), *tables, format_html_paragraph(self.notes))


def _pad_cells(cells: Sequence[str], is_left_aligned: bool) -> list[str]:
    """Escape `cells`, and pad them to a common display width."""
    texts = [escape_text(cell).replace("\n", "\\n") for cell in cells]
    width = max(map(get_display_width, texts))
    padded_texts = []
    for text in texts:
        padding = " " * (width - get_display_width(text))
        padded_texts.append(text + padding if is_left_aligned else padding + text)
    return padded_texts


def format_omissions(omitted: Mapping[str, str]) -> list[str]:
    """Return a note for each omitted column. `omitted` maps its name to the reason."""
    return [f"Left out: {name} {reason}." for name, reason in omitted.items()]


def format_number(value: float) -> str:
    """Use two decimals, or as many as four significant digits need, without trailing zeros."""
    if math.isnan(value):
        return "NA"
    if math.isinf(value):
        return "Inf" if value > 0 else "-Inf"
    if value and not 1e-4 <= abs(value) < 1e12:
        return f"{value:.3e}"
    decimals = max(2, 3 - math.floor(math.log10(abs(value)))) if value else 2
    return f"{value:z.{decimals}f}".rstrip("0").rstrip(".")


def _format_cells(name: str, values: Array, is_key: bool) -> list[str]:
    if values.dtype.kind == "M":
        return np.where(np.isnat(values), "NA", format_levels(values)).tolist()
    if values.dtype.kind == "f" and not is_key:
        if name == "complete_rate":
            # A rate below 1 must not be rounded to 1, which would hide the missing values.
            values = np.where(values < 1, np.minimum(values, 0.9999), values)
        return list(map(format_number, values.tolist()))
    return ["NA" if value is None else format_level(value) for value in values.tolist()]


def tabulate_columns(caption: str, columns: Mapping[str, Array], key_count: int) -> TextTable:
    """Format a section of a skim. The first `key_count` of `columns`, starting with "variable", identify a row."""
    cells = [
        _format_cells(name, values[:MAX_DISPLAYED_ROWS], is_key=index < key_count)
        for index, (name, values) in enumerate(columns.items())
    ]
    hidden_count = len(columns["variable"]) - MAX_DISPLAYED_ROWS
    footer = f"... and {hidden_count:,} more rows in .{caption.lower()}" if hidden_count > 0 else ""
    return TextTable(caption, list(columns), list(map(list, zip(*cells, strict=True))), key_count, footer)


def tabulate_matrix(
    caption: str, names: Sequence[str], matrix: Floats, format_value: Callable[[float], str]
) -> TextTable:
    """Format a square matrix whose rows and columns are both labeled by `names`."""
    displayed_names = names[:MAX_DISPLAYED_COLUMNS]
    displayed_rows = matrix[:MAX_DISPLAYED_COLUMNS, :MAX_DISPLAYED_COLUMNS].tolist()
    rows = [
        [name, *("NA" if math.isnan(value) else format_value(value) for value in row)]
        for name, row in zip(displayed_names, displayed_rows, strict=True)
    ]
    hidden_count = len(names) - len(displayed_names)
    footer = f"... and {hidden_count:,} more rows and columns" if hidden_count else ""
    return TextTable(caption, ["", *displayed_names], rows, 1, footer)
