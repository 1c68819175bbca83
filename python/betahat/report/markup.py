"""Escapes user-supplied text for each output format, and builds HTML tables."""

import html
import re
import unicodedata
from collections.abc import Iterable, Sequence

_CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_LATEX_ESCAPES = {character: "\\" + character for character in "&%$#_{}"}
# After the \\ that ends a row, LaTeX would parse a bare [ or * as an argument.
_LATEX_ESCAPES |= {character: "{" + character + "}" for character in "[]*"}
_LATEX_ESCAPES |= {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",  # The default font encoding has no \textquotedbl.
}
_GREEK_LETTER_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa mu nu xi pi rho sigma tau upsilon phi chi psi omega"
)
# pdfLaTeX rejects these characters, which are common in variable names.
_MATH_COMMANDS = {unicodedata.lookup(f"GREEK SMALL LETTER {name}"): "\\" + name for name in _GREEK_LETTER_NAMES.split()}
_MATH_COMMANDS |= {
    unicodedata.lookup(f"GREEK CAPITAL LETTER {name}"): "\\" + name
    for name in ("Gamma", "Delta", "Theta", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega")
}
_MATH_COMMANDS |= {"λ": r"\lambda", "Λ": r"\Lambda"}
_MATH_COMMANDS |= {"≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "∞": r"\infty", "\u2212": "-"}
_LATEX_TRANSLATION = str.maketrans(
    _LATEX_ESCAPES | {character: rf"\ensuremath{{{command}}}" for character, command in _MATH_COMMANDS.items()}
)

_MARKDOWN_TRANSLATION = str.maketrans(
    {character: "\\" + character for character in "\\`*_[]|$~^#@"}
    | {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": "<br>"}
)

_CSS_ALIGNMENTS = {"l": "left", "c": "center", "r": "right"}

BORDER_STYLE = "1px solid currentColor"
"""It has the color of the text, so that it is visible in light and dark themes."""
NOTE_STYLE = "font-size:0.9em"


def escape_text(text: str) -> str:
    """Normalize line breaks to \\n, and replace control characters and surrogates with escape sequences."""
    text = text.replace("\r\n", "\n")
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_html(text: str) -> str:
    return html.escape(escape_text(text)).replace("\n", "<br>")


def escape_latex(text: str) -> str:
    """Escape `text` as a single line: a line break becomes a space."""
    text = escape_text(text).replace("\n", " ").translate(_LATEX_TRANSLATION)
    text = re.sub(r"([-,])(?=\1)", r"\1{}", text)  # Doubled, these would form a ligature: a dash or a quotation mark.
    return re.sub(r"(?:^|(?<= )) ", r"\\ ", text)


def escape_markdown(text: str) -> str:
    """Escape `text` for a cell of a pipe table, or for inline use."""
    return re.sub(r"(?:^|(?<= )) | $", "&nbsp;", escape_text(text).translate(_MARKDOWN_TRANSLATION))


def format_html_cell(
    content: str, align: str = "right", *, is_header: bool = False, span: int = 1, style: str = ""
) -> str:
    """`content` is already escaped. Styles are inline, to override the style sheet that a notebook has for tables."""
    tag = "th" if is_header else "td"
    span_attribute = f' colspan="{span}"' if span > 1 else ""
    vertical_align = "bottom" if is_header else "top"
    declarations = f"text-align:{align};padding:0.15em 0.7em;white-space:pre;vertical-align:{vertical_align}"
    if style:
        declarations += f";{style}"
    return f'<{tag}{span_attribute} style="{declarations}">{content}</{tag}>'


def format_html_grid(
    header_rows: Sequence[Iterable[str]], bodies: Sequence[Sequence[Iterable[str]]], caption: str = ""
) -> str:
    """Format rows of `format_html_cell`, with borders around the header and each body. `caption` is plain text."""
    lines = ['<table style="border-collapse:collapse;margin:0.5em 0;font-variant-numeric:tabular-nums">']
    if caption:
        style = "caption-side:top;text-align:left;font-weight:bold;color:inherit;padding:0.3em 0;white-space:pre-wrap"
        lines.append(f'<caption style="{style}">{escape_html(caption)}</caption>')
    for tag, rows in (("thead", header_rows), *(("tbody", body) for body in bodies)):
        if rows:
            lines.append(f'<{tag} style="border-top:{BORDER_STYLE};border-bottom:{BORDER_STYLE}">')
            lines += [f'<tr style="background:none">{"".join(row)}</tr>' for row in rows]
            lines.append(f"</{tag}>")
    return "\n".join([*lines, "</table>"])


def format_html_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, align: str = "l", caption: str = ""
) -> str:
    """Format a table of plain text. `align` has l, c or r for each of the first columns; the others are r."""
    alignments = [_CSS_ALIGNMENTS[code] for code in align.ljust(len(header), "r")]

    def format_row(row: Sequence[str], is_header: bool) -> list[str]:
        return [
            format_html_cell(escape_html(text), alignment, is_header=is_header)
            for text, alignment in zip(row, alignments, strict=True)
        ]

    body = [format_row(row, is_header=False) for row in rows]
    return format_html_grid([format_row(header, is_header=True)], [body], caption)


def format_html_paragraph(lines: Iterable[str], style: str = "") -> str:
    """Format `lines` of plain text as one paragraph. The result is empty if there is no text."""
    text = "\n".join(lines)
    return f'<p style="margin:0.3em 0;white-space:pre-wrap;{style}">{escape_html(text)}</p>' if text else ""


def format_html_block(*parts: str) -> str:
    """Wrap `parts` for a notebook. The classes stop MathJax from parsing the text between two $ as mathematics."""
    content = "\n".join(filter(None, parts))
    return f'<div class="betahat tex2jax_ignore mathjax_ignore" style="overflow-x:auto">\n{content}\n</div>'
