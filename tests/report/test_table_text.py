"""User-supplied text is rendered verbatim, in tables and in notebooks."""

import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import betahat as bh
from betahat.report.markup import escape_latex, format_html_table
from datasets import make_sample
from table_parsing import ParsedHtml, parse_markdown

SPECIAL_TEXTS = [
    "R&D_5%",
    "<b>",
    "a|b",
    "$5 to $9",
    "back\\slash\\|",
    "~^{#}",
    "[x](y)",
    "*bold*",
    "two\n[lines]\n*",
    "&amp;",
    "`q` 'r' \"s\"",
    "a--b,,c",
    "~~gone~~",
    "</table><script>",
    r"\input{x}",
    "!`?`",
    "1. a",
    "- b",
]
ALLOWED_TAGS = {"div", "table", "caption", "thead", "tbody", "tr", "th", "td", "sup", "br", "p", "strong"}
FIT = bh.lm("y ~ x", make_sample())


def make_table_with_text(text):
    return bh.table(FIT, labels=[text], title=text, notes=[text], rename={"x": text, "y": text})


def assert_rendered_verbatim(text):
    table = make_table_with_text(text)
    page = ParsedHtml(table.html())
    markdown = parse_markdown(table.markdown())
    assert page.tags | markdown.tags <= ALLOWED_TAGS
    assert page.body[0][0] == page.head[0][1] == page.head[1][1] == markdown.body[0][0] == text
    assert markdown.head[0][1] == f"{text}\n{text}\n(1)"
    for outside_text in (page.outside_text, markdown.outside_text):
        assert outside_text.lstrip("\n").startswith(text.lstrip("\n"))
        assert outside_text.rstrip("\n").endswith(text.rstrip("\n"))
    assert all(str(table).count(line.strip()) >= 5 for line in text.splitlines())


@pytest.mark.parametrize("text", SPECIAL_TEXTS)
def test_special_characters_are_rendered_verbatim(text):
    assert_rendered_verbatim(text)


@settings(max_examples=300)
@given(st.text("\\`*_{}[]()<>#+-=.!|$~^&%@:;'\"/ \na1é東", min_size=1, max_size=12))
def test_arbitrary_text_is_rendered_verbatim(text):
    assert_rendered_verbatim(text)


def test_control_characters_are_escaped(tmp_path):
    table = make_table_with_text("a\x1b[2J\t\ud800")
    assert r"a\x1b[2J\t\ud800" in str(table)
    for suffix in ("txt", "html", "tex", "md"):
        table.save(tmp_path / f"t.{suffix}")
        assert (tmp_path / f"t.{suffix}").read_text(encoding="utf-8").replace("\n", "").isprintable()


def test_wide_characters_take_two_columns():
    wide, narrow = (str(bh.table(FIT, rename={"x": name})) for name in ("東京", "abcd"))
    assert wide.replace("東京", "abcd") == narrow


def test_latex_escapes():
    assert escape_latex("R&D_5% $x$ #{}") == r"R\&D\_5\% \$x\$ \#\{\}"
    assert escape_latex("\\~^") == r"\textbackslash{}\textasciitilde{}\textasciicircum{}"
    assert escape_latex("<|>") == r"\textless{}\textbar{}\textgreater{}"
    assert escape_latex("[*] a---b  β") == r"{[}{*}{]} a-{}-{}-b \ \ensuremath{\beta}"


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_latex_compiles_and_shows_the_text(tmp_path):
    tables = [
        make_table_with_text(text).latex(label=f"tab:{index}") + r"\clearpage"
        for index, text in enumerate(SPECIAL_TEXTS)
    ]
    long_table = bh.table(bh.lm("y ~ factor(i)", make_sample().assign(i=np.arange(120) % 60)), title="Tall")
    tables += [
        make_table_with_text("βΩ≥").latex(environment="tabular"),
        long_table.latex(environment="longtable", label="tab:tall"),
    ]
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "t.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]), encoding="utf-8")
    process = subprocess.run(["pdflatex", "-interaction=nonstopmode", "t.tex"], cwd=tmp_path, capture_output=True)
    assert process.returncode == 0, process.stdout.decode(errors="replace")
    assert b"Overfull" not in process.stdout
    pages = subprocess.check_output(["pdftotext", "-layout", "t.pdf", "-"], cwd=tmp_path, encoding="utf-8").split("\f")
    for text, page in zip(SPECIAL_TEXTS, pages, strict=False):
        # The default fonts draw these with rules, accents or bitmaps, which pdftotext extracts as other characters.
        if not set(text) & set("_$~^`'"):
            assert all(page.replace(" ", "").count(line) >= 5 for line in text.replace(" ", "").splitlines()), page
    assert all(f"factor(i){index} " in "".join(pages) for index in range(1, 60))


def test_a_plain_html_table():
    page = ParsedHtml(format_html_table(["<i>", "n"], [["a&b", "1"]], caption="<u>"))
    assert (page.head, page.body, page.outside_text.strip()) == ([["<i>", "n"]], [["a&b", "1"]], "<u>")


@pytest.fixture
def special_text_fit():
    data = make_sample(400).assign(g=np.resize(["!", *SPECIAL_TEXTS], 400)).rename(columns={"x": "<i>", "firm": "<u>"})
    return bh.lm("y ~ g + `<i>` + I(2 * `<i>`)", data, weights="w", cluster="<u>")


def test_a_fit_in_a_notebook(special_text_fit):
    page = ParsedHtml(special_text_fit._repr_html_())
    assert page.tags <= ALLOWED_TAGS
    assert [row[0] for row in page.body] == special_text_fit.names
    actual = [float(row[1].replace("NA", "nan")) for row in page.body]
    np.testing.assert_allclose(actual, special_text_fit.coef, rtol=5e-4)
    assert special_text_fit.formula in page.outside_text


def test_the_html_summary_matches_the_text_summary(special_text_fit):
    summary = special_text_fit.summary()
    page = ParsedHtml(summary._repr_html_())
    printed = "".join(str(summary).split())
    assert page.tags <= ALLOWED_TAGS
    assert [row[0] for row in page.body[1:]] == special_text_fit.names
    assert all("".join("".join(row).split()) in printed for row in page.body)
    assert all(note in page.outside_text for note in summary.notes)
    assert "Residual standard error" in page.outside_text


@pytest.mark.parametrize(("formula", "row_count"), [("y ~ 0", 120), ("y ~ x", 2), ("y ~ x", 5), ("y ~ 1 | firm", 120)])
def test_degenerate_fits_in_a_notebook(formula, row_count):
    fit = bh.lm(formula, make_sample()[:row_count])
    for html in (fit._repr_html_(), fit.summary()._repr_html_()):
        assert formula in ParsedHtml(html).outside_text


def test_html_truncates_a_long_coefficient_list_with_a_note():
    page = ParsedHtml(bh.lm("y ~ factor(i)", make_sample(600).assign(i=np.arange(600) % 250))._repr_html_())
    assert len(page.body) == 200
    assert "50 more" in page.outside_text


def test_html_disables_mathjax():
    for value in (FIT, FIT.summary(), bh.table(FIT)):
        assert "tex2jax_ignore mathjax_ignore" in value._repr_html_()
