"""Runs the scripts of docs/examples, and checks their output for the published values."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

from datasets import load_r_dataset, require_shared_file

DOCS_DIRECTORY = Path(__file__).resolve().parents[1] / "docs"


def run_example(script, *arguments):
    """Run `script` and return its standard output, with consecutive whitespace collapsed to one space."""
    command = [sys.executable, "-W", "error::UserWarning:__main__", DOCS_DIRECTORY / "examples" / script, *arguments]
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    process = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)
    assert process.returncode == 0, process.stderr
    return " ".join(process.stdout.split())


def assert_tutorial_images_written(directory, prefixes):
    tutorial_images = re.findall(r"images/(\w+\.png)", (DOCS_DIRECTORY / "tutorial.md").read_text(encoding="utf-8"))
    expected_images = [name for name in tutorial_images if name.startswith(prefixes)]
    assert expected_images
    for name in expected_images:
        assert imread(directory / name).std() > 0.05
        assert (DOCS_DIRECTORY / "images" / name).exists()


def test_one_regressor(tmp_path):
    load_r_dataset("openintro", "satgpa").to_csv(tmp_path / "satgpa.csv")
    output = run_example(
        "one_regressor.py", require_shared_file("bball_allstars.csv"), tmp_path / "satgpa.csv", "--figures", tmp_path
    )
    for published in (
        "Mean height: 75.755556",
        "NBA 78.521739, WNBA 72.863636",
        "Intercept 66.99, slope 11.36; standard errors 2.444117 and 0.753520",
        "cov / var = 11.36; r sd(y) / sd(x) = 11.36 Mean residual: 0.000000",
        "Total 203924.759 = explained 37844.069 + residual 166080.690; R squared 0.185579",
    ):
        assert published in output
    slopes, r_squared_values = zip(*re.findall(r"slope ([\d.]+), R squared ([\d.]+)", output), strict=True)
    assert list(map(float, slopes)) == pytest.approx([5, 5], abs=0.25)
    assert list(map(float, r_squared_values)) == pytest.approx([25 / 26, 25 / 31.25], abs=0.03)
    assert_tutorial_images_written(tmp_path, ("guesses", "sat", "noise"))


def test_orange_juice(tmp_path):
    output = run_example("orange_juice.py", require_shared_file("oj.csv"), "--figures", tmp_path)
    for published in (
        "sales 0 1 17312.21 27477.66 64 4864 8384 17408 716416",
        "sales tropicana 1 0 1 33047.02 29632.94 1408 10816 23808",
        "log(price) -1.601*** -3.139*** -3.378*** -2.774*** (0.018) (0.023) (0.036) (0.039)",
        "Constant 10.423*** 10.829*** 10.955*** 10.407*** (0.015) (0.015) (0.021) (0.023)",
        "RMSE: 0.9070931, 0.7934692, 0.7910459, 0.6948168",
        "Partialled out: -3.139 Absorbed: -3.139",
    ):
        assert published in output
    assert_tutorial_images_written(tmp_path, "juice")


def test_bad_controls():
    output = run_example("bad_controls.py")
    assert "No controls Bad control With ability" in output
    estimates = re.search(r"female (\S+?)\*+ (\S+?)\*+ (\S+?)\*+ \((\S+)\) \((\S+)\) \((\S+)\)", output).groups()
    for estimate, standard_error, probability_limit in zip(estimates[:3], estimates[3:], (-3, 0.6, -1), strict=True):
        assert abs(float(estimate) - probability_limit) < 3 * float(standard_error)
