"""Runs the Python code of each page, and checks what the pages show of its output and of the public names."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import betahat as bh
from datasets import load_r_dataset, make_sample, require_shared_file

ROOT = Path(__file__).resolve().parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
CODE_BLOCK_PATTERN = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


def read_page(name):
    return PAGES[name].read_text(encoding="utf-8")


def make_tutorial_namespace():
    """Return the variables that tutorial.md and exploring.md use without defining them."""
    oj = pd.read_csv(require_shared_file("oj.csv"))
    rng = np.random.default_rng(0)
    ability, occupation_error, wage_error = rng.normal(size=(3, 1000))
    return {
        "bh": bh,
        "oj": oj,
        "fit": bh.lm("log(sales) ~ log(price)", oj),
        "ax": plt.subplots()[1],
        "players": pd.read_csv(require_shared_file("bball_allstars.csv")),
        "students": load_r_dataset("openintro", "satgpa"),
        "female": rng.integers(0, 2, 1000),
        "ability": ability,
        "occupation_error": occupation_error,
        "wage_error": wage_error,
    }


def write_sales_files():
    sales = make_sample().assign(
        sales=lambda frame: np.exp(frame.y),
        price=lambda frame: frame.w,
        brand=lambda frame: frame.g,
        store=lambda frame: frame.firm,
    )
    Path("sales").mkdir()
    sales.to_parquet("sales/all.parquet")
    Path("sales.csv").write_text("Sales\nBy week\n" + sales[["y", "x"]].to_csv(sep=";", decimal=",", index=False))


@pytest.mark.parametrize("name", [name for name in PAGES if "```python" in read_page(name)])
def test_the_code_of_a_page_runs(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = make_tutorial_namespace() if name in ("tutorial.md", "exploring.md") else {}
    if name == "large-data.md":
        write_sales_files()
    for code, expected_output in CODE_BLOCK_PATTERN.findall(read_page(name)):
        url_match = re.search(r"https://\S+/dominick_oj.csv", code)
        if url_match:
            code = code.replace(url_match[0], require_shared_file("oj.csv").as_posix())
        script = tmp_path / "block.py"
        script.write_text(code, encoding="utf-8")
        namespace = runpy.run_path(str(script), namespace)
        actual_output = capsys.readouterr().out
        if expected_output and "print(" in code:
            assert actual_output.split() == expected_output.split()
    plt.close("all")
    assert "bh" in namespace


@pytest.mark.parametrize("name", PAGES)
def test_links_resolve(name):
    prose = re.sub(r"```.*?```|`[^`]*`", "", read_page(name), flags=re.DOTALL)
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose)
    for path, anchor in links:
        target = PAGES[name].parent / path if path else PAGES[name]
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    assert name == "README.md" or f"docs/{name}" in read_page("README.md")


def test_the_reference_has_every_public_name():
    public_names = [*bh.__all__, *dir(bh.Fit)]
    reference = read_page("reference.md")
    undocumented = [name for name in public_names if name[0] != "_" and not re.search(rf"[`.]{name}\b", reference)]
    assert undocumented == []


def test_ten_million_rows_example(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["ten_million_rows.py", "200000"])
    fit = runpy.run_path(str(ROOT / "docs/examples/ten_million_rows.py"))["fit"]
    assert list(fit.coef) == pytest.approx([1, -1, 1, 2], abs=0.03)
    assert "Fitted 200,000 rows" in capsys.readouterr().out
