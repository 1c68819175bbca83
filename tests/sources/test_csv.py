"""An irregular CSV file gives the fit of the clean file, or an error that names the required option."""

import io

import pandas as pd
import pytest

import betahat as bh
import datasets
from assertions import assert_raises_with, assert_same_fit, assert_warns_with

CLEAN_CSV = "y,x,g\n1.5,1,no\n2.25,2,yes\n2.5,NA,no\n4.75,4,yes\n4.5,5,no\n7.5,7,no\n"
FORMULA = "y ~ x + g"


def fit_csv_file(directory, text, **options):
    (directory / "a.csv").write_bytes(text.encode())
    return bh.lm(FORMULA, bh.csv(directory / "a.csv", **options))


def fit_with_pandas(text=CLEAN_CSV):
    return bh.lm(FORMULA, pd.read_csv(io.StringIO(text)))


@pytest.mark.parametrize(
    ("old", "new"),
    [(",", ";"), (",", "\t"), ("y,", "\ufeffy,"), ("\n", "\r\n"), ("no\n", "no\n\n,,\n"), ("no", " no ")],
)
def test_dialect_variants_are_detected(tmp_path, old, new):
    assert_same_fit(fit_csv_file(tmp_path, CLEAN_CSV.replace(old, new)), fit_with_pandas())


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN_CSV.replace(",", ";").replace(".", ","), {"decimal_separator": ","}),
        (CLEAN_CSV.replace("NA", "n/a"), {"nullstr": "n/a"}),
        ("Title,,\n" + CLEAN_CSV, {"skip": 1}),
        (CLEAN_CSV + "3,4\n", {"null_padding": True}),
    ],
)
def test_the_suggested_option_works(tmp_path, text, options):
    with assert_raises_with(*options):
        fit_csv_file(tmp_path, text)
    assert_same_fit(fit_csv_file(tmp_path, text, **options), fit_with_pandas())


def test_malformed_numbers_never_become_a_factor(tmp_path):
    for suffix in ("-", ".5 kg", "%"):
        with assert_raises_with("x", "looks like numbers"):
            fit_csv_file(tmp_path, CLEAN_CSV.replace(",no", f"{suffix},no").replace(",yes", f"{suffix},yes"))


def test_padded_booleans(tmp_path):
    text = CLEAN_CSV.replace("no", "False").replace("yes", "True")
    assert_same_fit(fit_csv_file(tmp_path, text.replace(",F", ", F").replace(",T", ", T")), fit_with_pandas(text))


def test_a_title_is_not_skipped_silently(tmp_path):
    with assert_warns_with("skip=1"):
        assert_same_fit(fit_csv_file(tmp_path, "Title\n" + CLEAN_CSV), fit_with_pandas())


def test_values_after_the_type_inference_sample(tmp_path):
    long_csv = CLEAN_CSV + CLEAN_CSV.partition("\n")[2] * 5000
    assert_same_fit(fit_csv_file(tmp_path, long_csv + "1,99.5,no\n"), fit_with_pandas(long_csv + "1,99.5,no\n"))
    with assert_raises_with("a.csv", "oops"):
        fit_csv_file(tmp_path, long_csv + "1,oops,no\n")
    with assert_raises_with("a.csv"):
        fit_csv_file(tmp_path, long_csv + "1,2")


@pytest.mark.parametrize(
    ("name", "formula"),
    [("ford_escort.csv", "Price ~ Year + `Mileage (thousands)`"), ("bball_allstars.csv", "WEIGHT ~ HEIGHT * LEAGUE")],
)
def test_real_world_files(name, formula):
    path = datasets.require_shared_file(name)
    assert_same_fit(bh.lm(formula, path), bh.lm(formula, pd.read_csv(path, skipinitialspace=True)))
