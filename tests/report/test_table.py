"""Regression tables: the published one, and each option."""

import re

import numpy as np
import pytest
from scipy import stats

import betahat as bh
from assertions import assert_raises_with
from table_parsing import ROW_PARSERS, parse_text_rows

MODELS = ["log(price)", "brand + log(price)", "brand * log(price)", "brand * ad * log(price)"]
ESTIMATES = {
    "brandminute.maid": ["", "0.870*** (0.013)", "0.888*** (0.042)", "0.047 (0.047)"],
    "brandtropicana": ["", "1.530*** (0.016)", "0.962*** (0.046)", "0.708*** (0.051)"],
    "ad": ["", "", "", "1.094*** (0.038)"],
    "log(price)": ["-1.601*** (0.018)", "-3.139*** (0.023)", "-3.378*** (0.036)", "-2.774*** (0.039)"],
    "brandminute.maid:ad": ["", "", "", "1.173*** (0.082)"],
    "brandtropicana:ad": ["", "", "", "0.785*** (0.099)"],
    "brandminute.maid:log(price)": ["", "", "0.057 (0.057)", "0.783*** (0.061)"],
    "brandtropicana:log(price)": ["", "", "0.666*** (0.054)", "0.736*** (0.057)"],
    "ad:log(price)": ["", "", "", "-0.471*** (0.074)"],
    "brandminute.maid:ad:log(price)": ["", "", "", "-1.109*** (0.122)"],
    "brandtropicana:ad:log(price)": ["", "", "", "-0.986*** (0.124)"],
    "Constant": ["10.423*** (0.015)", "10.829*** (0.015)", "10.955*** (0.021)", "10.407*** (0.023)"],
}
STATISTICS = {
    "Observations": ["28,947"] * 4,
    "R2": ["0.208", "0.394", "0.398", "0.535"],
    "Adjusted R2": ["0.208", "0.394", "0.398", "0.535"],
    "Residual Std. Error": ["0.907 (df = 28945)", "0.794 (df = 28943)", "0.791 (df = 28941)", "0.695 (df = 28935)"],
    "F Statistic": [
        "7,608.212*** (df = 1; 28945)",
        "6,275.074*** (df = 3; 28943)",
        "3,823.404*** (df = 5; 28941)",
        "3,031.232*** (df = 11; 28935)",
    ],
}


def parse_cells(table, output_format="html"):
    """Return the cells by row label. The cells of an unlabeled row are appended to those of the preceding row."""
    rows = []
    for label, *row_cells in ROW_PARSERS[output_format](table):
        if label:
            rows.append((label, row_cells))
        else:
            previous_label, previous_cells = rows[-1]
            joined_cells = [f"{upper} {lower}".strip() for upper, lower in zip(previous_cells, row_cells, strict=True)]
            rows[-1] = previous_label, joined_cells
    return dict(rows)


def get_coefficient_labels(table):
    return [row[0].text for row in table.estimates[::2]]


@pytest.fixture
def fits(data):
    return [bh.lm("y ~ x", data), bh.lm("y ~ z + g * x", data)]


@pytest.mark.parametrize("output_format", ROW_PARSERS)
def test_every_published_cell(oj, output_format):
    table = bh.table(*(bh.lm(f"log(sales) ~ {terms}", oj) for terms in MODELS))
    assert list(parse_cells(table, output_format).items()) == list((ESTIMATES | STATISTICS).items())
    assert str(table).splitlines()[1].split() == ["Dependent", "variable", "log(sales)"]
    assert str(table).splitlines()[-1] == "Note: *p<0.1; **p<0.05; ***p<0.01"


def test_the_formats_agree(data, fits):
    table = bh.table(*fits, bh.lm("w ~ x | firm", data, cluster="year"), show="intervals")
    assert all(parse_cells(table, output_format) == parse_cells(table) for output_format in ROW_PARSERS)


def test_text_is_aligned_on_the_decimal_point(data):
    lines = str(bh.table(bh.lm("I(1000 * y) ~ x + I(1000 * z)", data))).splitlines()
    assert len({line.rindex(".") for line in lines[4:10]}) == 1


def test_labels_responses_and_title(data, fits):
    table = bh.table(*fits, bh.lm("log(w) ~ x", data), labels=["Short", "Long", "Other"], title="Three", notes="Mine.")
    lines = str(table).splitlines()
    assert (lines[0], lines[-1]) == ("Three", "Mine.")
    assert [line.split()[-3:] for line in lines[2:5]] == [
        ["variable", "y", "log(w)"],
        ["Short", "Long", "Other"],
        ["(1)", "(2)", "(3)"],
    ]
    assert r"Dependent variable & \multicolumn{2}{c}{y} & log(w) \\" in table.latex()
    assert r"\cmidrule(lr){2-3} \cmidrule(lr){4-4}" in table.latex()


def test_a_list_or_a_mapping_of_fits(data, fits):
    assert bh.table(fits) == bh.table(*fits)
    assert bh.table({"a": fits[0], "b": fits[1]}) == bh.table(*fits, labels=["a", "b"])
    expected = bh.table(*(bh.lm("y ~ x", data[data.g == level]) for level in "abc"), labels=["a", "b", "c"])
    assert bh.table(bh.lm_by("y ~ x", data, "g")) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["z", "gb", "gc", "x", "gb:x", "gc:x", "Constant"]),
        ({"keep": "x"}, ["x"]),
        ({"keep": ["Constant", "g"]}, ["gb", "gc", "Constant"]),
        ({"keep": []}, []),
        ({"drop": ["g:x", "(Intercept)"]}, ["z", "gb", "gc", "x"]),
        ({"keep": re.compile("^g"), "drop": re.compile("c")}, ["gb", "gb:x"]),
        ({"order": ["Constant", "gc", "x", "g"]}, ["Constant", "gc", "x", "gb", "z", "gb:x", "gc:x"]),
        ({"keep": ["x", "Constant"], "rename": {"x": "Price", "Constant": "Base"}}, ["Price", "Base"]),
    ],
)
def test_row_selection(fits, options, expected):
    assert get_coefficient_labels(bh.table(*fits, **options)) == expected


def test_duplicate_names_keep_separate_rows(data):
    fit = bh.lm("y ~ g + gb + Constant", data.assign(gb=data.x, Constant=data.z))
    rows = parse_text_rows(bh.table(fit, stars=None))[:10:2]
    assert rows == [[name, f"{value:.3f}"] for name, value in [*fit.coef.items()[1:], fit.coef.items()[0]]]


def test_digits_and_stars(fits):
    fit = fits[1]
    actual = parse_cells(bh.table(fit, digits=5, stars=[1e-6, 0.5]))
    for name, estimate, standard_error, pvalue in list(zip(fit.names, fit.coef, fit.se, fit.pvalues, strict=True))[1:]:
        stars = "*" * sum(pvalue < threshold for threshold in (0.5, 1e-6))
        assert actual[name] == [f"{estimate:.5f}{stars} ({standard_error:.5f})"]
    assert "*p<0.5; **p<1e-06" in str(bh.table(fit, stars=[1e-6, 0.5]))
    assert "*" not in str(bh.table(fit, stars=None))


def test_intervals(fits):
    fit = fits[0]
    table = bh.table(fit, show="intervals", level=0.9)
    low, high = stats.t.interval(0.9, fit.df_resid, fit.coef["x"], fit.se["x"])
    assert parse_cells(table)["x"] == [f"{fit.coef['x']:.3f}*** [{low:.3f}, {high:.3f}]"]
    assert "90% confidence intervals" in str(table)


@pytest.mark.parametrize("power", range(-20, 41, 1))
def test_no_estimate_or_error_prints_as_zero(data, power):
    fit = bh.lm("y ~ z", data.assign(z=data.z * 10.0**power))
    actual = [float(text.strip("()*").replace(",", "")) for text in parse_cells(bh.table(fit))["z"][0].split()]
    np.testing.assert_allclose(actual, [fit.coef["z"], fit.se["z"]], rtol=0.34 if 1 < power < 4 else 0.05)


def test_explicit_digits_are_not_overridden(data):
    assert parse_cells(bh.table(bh.lm("y ~ I(z * 1e9)", data), digits=2, stars=None))["I(z * 1e+09)"] == ["0.00 (0.00)"]


def test_effects_and_errors_appear_when_they_apply(data, fits):
    assert not {"Standard errors", "Within R2"} & set(parse_cells(bh.table(*fits)))
    panel_fit = bh.lm("y ~ x | firm + year", data, cluster=["firm", "year"])
    robust_fits = fits[0].with_vcov("HC3"), fits[0].with_vcov(bh.newey_west(2))
    actual = parse_cells(bh.table(fits[0], panel_fit, *robust_fits, rename={"firm": "Firm"}))
    assert actual["Firm fixed effects"] == actual["year fixed effects"] == ["No", "Yes", "No", "No"]
    expected_labels = ["iid", "clustered by firm and year (15; 8 clusters)", "HC3", "Newey-West, lag 2"]
    assert actual["Standard errors"] == expected_labels
    assert actual["Within R2"] == ["", f"{panel_fit.within_r_squared:.3f}", "", ""]
    assert actual["F Statistic"][1].endswith("(df = 1; 7)")


def test_degenerate_fits(data):
    table = bh.table(bh.lm("y ~ x + I(2 * x)", data), bh.lm("y ~ 0", data), bh.lm("y ~ x", data[:2]))
    actual = parse_cells(table)
    assert actual["I(2 * x)"] == ["NA", "", ""]
    assert actual["x"][2].endswith(" (NA)")
    assert actual["F Statistic"][1:] == ["", ""]
    assert "collinear" in str(table)
    assert "No intercept in (2)" in str(table)


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({"labels": ["one"]}, ["labels", "2"]),
        ({"labels": {"x": "X"}}, ["rename="]),
        ({"keep": "gb:xx"}, ["keep", "'gb:x'"]),
        ({"drop": re.compile("q")}, ["drop"]),
        ({"order": 3}, ["order"]),
        ({"rename": {"zz": "Z"}}, ["'zz'", "'z'"]),
        ({"rename": ["Z"]}, ["rename"]),
        ({"digits": -1}, ["digits"]),
        ({"digits": 2.5}, ["digits"]),
        ({"stars": [5, 1]}, ["stars"]),
        ({"stars": "***"}, ["stars"]),
        ({"show": "interval"}, ["'intervals'"]),
        ({"show": "intervals", "level": 95}, ["level"]),
        ({"title": ["a"]}, ["title"]),
        ({"lables": ["a", "b"]}, ["'labels'"]),
    ],
)
def test_invalid_options_are_rejected(fits, options, phrases):
    with assert_raises_with(*phrases):
        bh.table(*fits, **options)


def test_invalid_fits_are_rejected(fits):
    with assert_raises_with("Summary"):
        bh.table(fits[0].summary())
    for fit_count in (0, 201):
        with assert_raises_with("200"):
            bh.table(fits[:1] * fit_count)


def test_invalid_latex_options_are_rejected(fits):
    with assert_raises_with("title"):
        bh.table(*fits).latex(label="tab:a")
    with assert_raises_with("label"):
        bh.table(*fits, title="A").latex(label="a}b")
    with assert_raises_with("'longtable'"):
        bh.table(*fits).latex(environment="long")


def test_save_selects_the_format_by_suffix(fits, tmp_path):
    table = bh.table(*fits, title="Été")
    expected = {"t.txt": str(table), "t.HTML": table.html(), "t.tex": table.latex(), "t.md": table.markdown()}
    for name, text in expected.items():
        table.save(tmp_path / name)
        assert text in (tmp_path / name).read_text(encoding="utf-8")
    assert 'charset="utf-8"' in (tmp_path / "t.HTML").read_text(encoding="utf-8")
    with assert_raises_with(".docx", ".tex"):
        table.save(tmp_path / "t.docx")
