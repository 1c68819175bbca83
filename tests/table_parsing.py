"""Parses rendered tables of each format into the rows of cells below the header."""

import re
from html.parser import HTMLParser

from markdown_it import MarkdownIt


class ParsedHtml(HTMLParser):
    """The tags of an HTML fragment, the cells of its tables, and the text outside them."""

    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.head = []
        self.body = []
        self.outside_text = ""
        self.section = None
        self.row = None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag in ("thead", "tbody"):
            self.section = self.head if tag == "thead" else self.body
        elif tag == "tr":
            self.section.append([])
        elif tag in ("td", "th"):
            self.row = self.section[-1]
            self.row.append("")
        elif tag == "br":
            self.handle_data("\n")

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.row = None

    def handle_data(self, data):
        if self.row is None:
            self.outside_text += data.replace("\xa0", " ")
        else:
            self.row[-1] += data.replace("\xa0", " ")


def parse_markdown(text):
    return ParsedHtml(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def parse_text_rows(table):
    """Assign each cell to the column whose header number is horizontally nearest; labels go to column 0."""
    content = re.split(r"(?m)^=+$", str(table))[1].strip("\n")
    header, *sections = re.split(r"\n-+\n", content)
    column_centers = [sum(match.span()) / 2 for match in re.finditer(r"\S+", header.splitlines()[-1])]
    rows = []
    for line in "\n".join(sections).split("\n"):
        rows.append([""] * (len(column_centers) + 1))
        for match in re.finditer(r"\S+(?: \S+)*", line):
            distances = [abs(center - sum(match.span()) / 2) for center in column_centers]
            column_index = 0 if match.start() == 0 else 1 + distances.index(min(distances))
            rows[-1][column_index] = match[0]
    return rows


def parse_latex_rows(table):
    body = table.latex().partition(r"\midrule")[2].partition(r"\bottomrule")[0]
    lines = [re.sub(r"[$^{}]", "", line[:-3]) for line in body.splitlines() if line.endswith(r" \\")]
    return [line.split(" & ") for line in lines]


ROW_PARSERS = {
    "text": parse_text_rows,
    "html": lambda table: ParsedHtml(table.html()).body,
    "latex": parse_latex_rows,
    "markdown": lambda table: parse_markdown(table.markdown()).body,
}
