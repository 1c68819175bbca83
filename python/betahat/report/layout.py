"""A regression table as cells of text, and its rendering as plain text, HTML, LaTeX and Markdown."""

import math
import os
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Literal, NamedTuple

from betahat.atomic import as_path, write_atomically
from betahat.errors import BetahatError, check_keyword_arguments, validate_choice
from betahat.formatting import collapse_whitespace, get_display_width
from betahat.report import markup
from betahat.report.markup import escape_html, escape_latex, escape_markdown, escape_text

_COLUMN_GAP = 2
_MAX_LATEX_NOTE_WIDTH = 90
_UNDERLINE_STYLE = f"border-bottom:{markup.BORDER_STYLE}"
_UNCERTAINTY_ROW_STYLE = "padding-top:0;padding-bottom:0.4em"


class Cell(NamedTuple):
    text: str = ""
    superscript: str = ""
    """Significance stars, or the exponent of R squared."""
    detail: str = ""
    """A qualifier such as the degrees of freedom. LaTeX puts it on a separate line, to keep the table narrow."""
    is_numeric: bool = False
    """Whether a hyphen in `text` is a minus sign."""
    span: int = 1
    """The number of columns that the cell covers."""

    def __str__(self) -> str:
        text = self.text + self.superscript
        return f"{text} {self.detail}" if self.detail else text


Row = tuple[Cell, ...]
"""The label, followed by the cells of the fits."""


@dataclass(frozen=True, repr=False)
class Table:
    """A regression table, as `table` returns it. It prints as text, and renders as HTML in a notebook.

    Example:
        table = bh.table(small, large, title="Sales")
        print(table)
        table.save("sales.tex")
    """

    title: str
    head: tuple[Row, ...]
    """The header rows. The first has the responses, and is the only row whose cells span columns."""
    estimates: tuple[Row, ...]
    """Two rows for each coefficient: the estimates, then the standard errors or intervals without a label."""
    sections: tuple[tuple[Row, ...], ...]
    notes: tuple[str, ...]

    @property
    def _bodies(self) -> list[tuple[Row, ...]]:
        return [rows for rows in (self.estimates, *self.sections) if rows]

    @property
    def _column_count(self) -> int:
        return len(self.head[-1])

    def __repr__(self) -> str:
        bodies = [rows for rows in (_align_decimal_points(self.estimates), *self.sections) if rows]
        row_groups = [self.head, *bodies]
        column_widths = _compute_column_widths([row for rows in row_groups for row in rows], self._column_count)
        total_width = _compute_span_width(column_widths)
        lines = _split_lines(self.title) if self.title else []
        lines.append("=" * total_width)
        for rows in row_groups:
            lines += [line for row in rows for line in _format_text_row(row, column_widths)]
            lines.append("-" * total_width)
        lines[-1] = "=" * total_width
        return "\n".join([*lines, *map(escape_text, self.notes)])

    def html(self) -> str:
        """The table as HTML.

        Returns:
            A fragment that needs no style sheet.

        Example:
            page = f"<h1>Results</h1>{table.html()}"
        """
        header_rows = [
            _format_html_row(row, is_header=True, is_underlined=index == 0) for index, row in enumerate(self.head)
        ]
        bodies = [
            [_format_html_row(row, style="" if row[0].text else _UNCERTAINTY_ROW_STYLE) for row in rows]
            for rows in self._bodies
        ]
        grid = markup.format_html_grid(header_rows, bodies, self.title)
        return markup.format_html_block(grid, markup.format_html_paragraph(self.notes, markup.NOTE_STYLE))

    def _repr_html_(self) -> str:
        return self.html()

    @check_keyword_arguments
    def latex(
        self, *, label: str | None = None, environment: Literal["table", "longtable", "tabular"] = "table"
    ) -> str:
        """The table as LaTeX, which needs the package booktabs.

        Args:
            label: The key for a reference to the caption.
            environment: "table" is a float; "longtable" breaks across pages, and also needs the package longtable;
                "tabular" has neither a float nor a caption.

        Returns:
            The source of the environment, after a comment that names the packages.

        Example:
            print(bh.table(fit, title="Sales").latex(label="tab:sales"))
        """
        validate_choice("environment", environment, ("table", "longtable", "tabular"))
        caption = _format_latex_caption("" if environment == "tabular" else self.title, label)
        column_spec = "l" + "c" * (self._column_count - 1)
        header = self._format_latex_header()
        body = self._format_latex_body()
        if environment == "longtable":
            lines = _format_latex_longtable(column_spec, caption, header, body)
        else:
            lines = [rf"\begin{{tabular}}{{{column_spec}}}", *header, *body, r"\end{tabular}"]
        if environment == "table":
            lines = _wrap_in_latex_float(lines, caption)
        packages = "booktabs,longtable" if environment == "longtable" else "booktabs"
        return "\n".join([rf"% Needs \usepackage{{{packages}}}", *lines, ""])

    def _format_latex_header(self) -> list[str]:
        response_row, *other_rows = self.head
        lines = [r"\toprule", *_format_latex_row(response_row, "b"), _format_latex_underlines(response_row)]
        for row in other_rows:
            lines += _format_latex_row(row, "b")
        return [*lines, r"\midrule"]

    def _format_latex_body(self) -> list[str]:
        """The lines below the header, including the notes."""
        lines = []
        for index, rows in enumerate(self._bodies):
            if index > 0:
                lines.append(r"\midrule")
            lines += _format_latex_section(rows)
        lines.append(r"\bottomrule")
        for note in self.notes:
            for line in _wrap_latex_note(note):
                lines.append(rf"\multicolumn{{{self._column_count}}}{{l}}{{\footnotesize {escape_latex(line)}}} \\")
        return lines

    def markdown(self) -> str:
        """The table as Markdown, for GitHub, Jupyter and Pandoc.

        Returns:
            A pipe table. That has a single header row, so each heading combines all the header rows.

        Example:
            print(table.markdown())
        """
        expanded_header = [[cell for cell in row for _ in range(cell.span)] for row in self.head]
        headings = tuple(
            Cell("\n".join(cell.text for cell in column if cell.text)) for column in zip(*expanded_header, strict=True)
        )
        body_rows = [row for rows in self._bodies for row in rows]
        text_rows = [[escape_markdown(str(cell)) for cell in row] for row in (headings, *body_rows)]
        widths = [max(3, *map(get_display_width, column)) for column in zip(*text_rows, strict=True)]
        delimiter_row = [":" + "-" * (width - 2) + (":" if index else "-") for index, width in enumerate(widths)]
        text_rows.insert(1, delimiter_row)

        paragraphs = [f"**{escape_markdown(self.title)}**"] if self.title else []
        paragraphs.append("\n".join("| " + " | ".join(_pad_cells(row, widths)) + " |" for row in text_rows))
        # Escape a leading list marker, which would turn the note into a list item.
        paragraphs += [re.sub(r"^(\d*)([-+.)])", r"\1\\\2", escape_markdown(note)) for note in self.notes]
        return "\n\n".join(paragraphs) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table to a file, in UTF-8.

        Args:
            path: The file. Its suffix selects the format: .txt, .html, .htm, .tex or .md.

        Example:
            table.save("sales.tex")
        """
        formatters: dict[str, Callable[[], str]] = {
            ".txt": lambda: f"{self}\n",
            ".html": self._format_html_document,
            ".htm": self._format_html_document,
            ".tex": self.latex,
            ".md": self.markdown,
        }
        suffix = validate_choice("The suffix of a table's file", as_path(path).suffix.lower(), formatters)
        write_atomically(path, formatters[suffix]().encode())

    def _format_html_document(self) -> str:
        title = escape_html(collapse_whitespace(self.title) or "Regression table")
        return f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>{title}</title>\n{self.html()}\n'


def _split_lines(text: str) -> list[str]:
    return escape_text(text).split("\n")


def _iter_cell_starts(row: Row) -> Iterator[tuple[int, Cell]]:
    """Yield each cell with the index of the first column that it covers."""
    start = 0
    for cell in row:
        yield start, cell
        start += cell.span


# Plain text


def _align_decimal_points(rows: tuple[Row, ...]) -> tuple[Row, ...]:
    """Pad the numbers of each column so that their decimal points align once centered. Intervals are not padded."""
    columns = list(zip(*rows, strict=True))
    for index, column in enumerate(columns[1:], 1):
        if not any(cell.text.startswith("[") for cell in column):
            parts = [re.split(r"(?=[.)*]|$)", str(cell), maxsplit=1) for cell in column]
            left_width = max(len(left) for left, _ in parts)
            right_width = max(len(right) for _, right in parts)
            columns[index] = tuple(Cell(left.rjust(left_width) + right.ljust(right_width)) for left, right in parts)
    return tuple(zip(*columns, strict=True))


def _compute_span_width(column_widths: Sequence[int]) -> int:
    """The width of adjacent columns, including the gaps between them."""
    return sum(column_widths) + _COLUMN_GAP * (len(column_widths) - 1)


def _compute_column_widths(rows: list[Row], column_count: int) -> list[int]:
    """Widen the columns for each cell in order of increasing span, dividing any deficit evenly among its columns."""
    requirements = [
        (cell.span, start, max(map(get_display_width, _split_lines(str(cell)))))
        for row in rows
        for start, cell in _iter_cell_starts(row)
    ]
    column_widths = [0] * column_count
    for span, start, cell_width in sorted(requirements):
        deficit = max(0, cell_width - _compute_span_width(column_widths[start : start + span]))
        for index in range(start, start + span):
            column_widths[index] += math.ceil(deficit / span)
    return column_widths


def _pad_cells(texts: Sequence[str], widths: Sequence[int]) -> list[str]:
    """Left-align the first of `texts`, which is the row's label, and center the others."""
    padded_texts = []
    for index, (text, width) in enumerate(zip(texts, widths, strict=True)):
        padding = width - get_display_width(text)
        left_padding = padding // 2 if index else 0
        padded_texts.append(" " * left_padding + text + " " * (padding - left_padding))
    return padded_texts


def _format_text_row(row: Row, column_widths: list[int]) -> list[str]:
    """A row has several lines if a cell contains line breaks."""
    widths = [_compute_span_width(column_widths[start : start + cell.span]) for start, cell in _iter_cell_starts(row)]
    texts_by_line = zip_longest(*(_split_lines(str(cell)) for cell in row), fillvalue="")
    return [(" " * _COLUMN_GAP).join(_pad_cells(texts, widths)).rstrip() for texts in texts_by_line]


# HTML


def _format_html_content(cell: Cell) -> str:
    content = escape_html(cell.text)
    if cell.superscript:
        content += f'<sup style="line-height:0">{cell.superscript}</sup>'
    if cell.detail:
        content += f" {escape_html(cell.detail)}"
    return content


def _format_html_row(row: Row, *, is_header: bool = False, is_underlined: bool = False, style: str = "") -> list[str]:
    """`is_underlined` and `style` apply to every cell but the label."""
    html_cells = [markup.format_html_cell(_format_html_content(row[0]), "left", is_header=is_header)]
    for cell in row[1:]:
        content = _format_html_content(cell)
        if is_underlined:
            # The border of an inner element leaves a gap between the underlines of adjacent responses.
            content = f'<div style="{_UNDERLINE_STYLE}">{content}</div>'
        html_cells.append(markup.format_html_cell(content, "center", is_header=is_header, span=cell.span, style=style))
    return html_cells


# LaTeX


def _format_latex_caption(title: str, label: str | None) -> str:
    caption = rf"\caption{{{escape_latex(title)}}}" if title else ""
    if label is None:
        return caption
    if not caption:
        raise BetahatError('A label refers to a caption: give the table a title, and do not ask for "tabular".')
    if not re.fullmatch(r"[\w:./ -]+", str(label), re.ASCII):
        raise BetahatError(f"label can have letters, digits and _ : . / -, as in 'tab:sales'. It is {label!r}.")
    return rf"{caption}\label{{{label}}}"


def _format_latex_longtable(column_spec: str, caption: str, header: list[str], body: list[str]) -> list[str]:
    # Shrinkable margins center a table that is wider than the text, which would otherwise overflow to the right.
    lines = [r"{\small", r"\setlength{\LTleft}{0pt plus 1fil minus 1fil}\setlength{\LTright}{\LTleft}"]
    lines.append(rf"\begin{{longtable}}{{{column_spec}}}")
    if caption:
        lines.append(caption + r" \\")
    lines += [*header, r"\endfirsthead", *header, r"\endhead"]
    # \\* forbids a page break before a line without a label, which keeps an estimate with its standard error.
    lines += [line + "*" if next_line.startswith(" &") else line for line, next_line in pairwise([*body, ""])]
    return [*lines, r"\end{longtable}}"]


def _wrap_in_latex_float(tabular: list[str], caption: str) -> list[str]:
    lines = [r"\begin{table}[htbp]", r"\centering"]
    if caption:
        lines += [caption, r"\smallskip"]
    # \makebox centers a table that is wider than the text, which would otherwise overflow to the right.
    return [*lines, r"\small", r"\makebox[\linewidth]{%", *tabular[:-1], tabular[-1] + "}", r"\end{table}"]


def _format_latex_cell(cell: Cell, align: Literal["l", "c"], vertical_align: Literal["t", "b"]) -> str:
    """The alignments apply to a cell of several lines, which is a nested `tabular`."""
    lines = [escape_latex(line) for line in _split_lines(cell.text)]
    text = lines[0]
    if len(lines) > 1:
        text = rf"\begin{{tabular}}[{vertical_align}]{{@{{}}{align}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"
    if cell.is_numeric:
        text = text.replace("-", "$-$")
    if cell.superscript:
        text += f"$^{{{cell.superscript}}}$"
    return rf"\multicolumn{{{cell.span}}}{{c}}{{{text}}}" if cell.span > 1 else text


def _format_latex_row(row: Row, vertical_align: Literal["t", "b"]) -> list[str]:
    """One line, and a second if any cell has a `detail`."""
    rows = [row]
    if any(cell.detail for cell in row):
        rows.append(tuple(Cell(cell.detail) for cell in row))
    lines = []
    for label, *cells in rows:
        texts = [_format_latex_cell(label, "l", vertical_align)]
        texts += [_format_latex_cell(cell, "c", vertical_align) for cell in cells]
        lines.append(" & ".join(texts) + r" \\")
    return lines


def _format_latex_section(rows: tuple[Row, ...]) -> list[str]:
    """Vertical space follows each row of standard errors or intervals, except the last."""
    lines = []
    for index, row in enumerate(rows):
        lines += _format_latex_row(row, "t")
        if not row[0].text and index < len(rows) - 1:
            lines.append(r"\addlinespace[2pt]")
    return lines


def _format_latex_underlines(row: Row) -> str:
    """A rule below each cell but the label. LaTeX numbers columns from 1."""
    return " ".join(
        rf"\cmidrule(lr){{{start + 1}-{start + cell.span}}}" for start, cell in _iter_cell_starts(row) if start > 0
    )


def _wrap_latex_note(note: str) -> list[str]:
    """A `tabular` does not wrap lines."""
    return [
        wrapped_line
        for line in _split_lines(note)
        for wrapped_line in textwrap.wrap(line, _MAX_LATEX_NOTE_WIDTH, break_on_hyphens=False)
    ]
