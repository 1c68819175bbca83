"""Print each package's minimum number of correct digits on NIST's certified least-squares problems."""

import argparse
import re
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench.harness import is_installed
from bench.ours import import_betahat
from bench.peers.r import get_rscript_path
from bench.report import format_markdown

CERTIFIED_DIGITS = 15.0
FIRST_DATA_LINE = 60

R_SCRIPT = """
fit <- lm(as.formula(commandArgs(TRUE)), read.csv("stdin"))
cat(sprintf("%.17g", c(coef(fit), sqrt(diag(suppressWarnings(vcov(fit)))))))
"""


@dataclass(frozen=True)
class Problem:
    name: str
    frame: pd.DataFrame
    terms: list[tuple[str, int]]
    has_intercept: bool
    coef: list[Decimal]
    se: list[Decimal]

    @property
    def formula(self) -> str:
        terms = [name if power == 1 else f"I({name}^{power})" for name, power in self.terms]
        return "y ~ " + " + ".join(terms if self.has_intercept else ["0", *terms])

    @property
    def regressors(self) -> np.ndarray:
        return np.column_stack([self.frame[name] ** power for name, power in self.terms])

    @property
    def design(self) -> np.ndarray:
        return np.column_stack([np.ones(len(self.frame)), self.regressors]) if self.has_intercept else self.regressors


def read_problem(path: Path) -> Problem:
    text = path.read_text()
    certified = re.findall(r"^\s+B(\d+)\s+(\S+)\s+(\S+)\s*$", text, re.MULTILINE)
    table = np.loadtxt(path, skiprows=FIRST_DATA_LINE)
    names = [f"x{index}" for index in range(1, table.shape[1])]
    indices = [int(index) for index, _, _ in certified if index != "0"]
    return Problem(
        name=path.stem,
        frame=pd.DataFrame(table, columns=["y", *names]),
        terms=[("x1", index) if len(names) == 1 else (f"x{index}", 1) for index in indices],
        has_intercept=certified[0][0] == "0",
        coef=[Decimal(coef) for _, coef, _ in certified],
        se=[Decimal(se) for _, _, se in certified],
    )


def format_correct_digits(actual: Any, certified: list[Decimal]) -> str:
    """The log relative error of the worst entry; the log absolute error where the certified value is zero."""
    if actual is None:
        return "n/a"
    actual = np.asarray(actual, dtype=float)
    if not np.isfinite(actual).all():
        return "missing"
    max_error = max(
        abs(Decimal(value) - expected) / (abs(expected) or 1)
        for value, expected in zip(actual.tolist(), certified, strict=True)
    )
    return f"{min(CERTIFIED_DIGITS, max(0.0, -float(max_error.log10()))):.1f}"


def _fit_betahat(problem: Problem) -> tuple[Any, Any]:
    fit = import_betahat().lm(problem.formula, problem.frame)
    return fit.coef, fit.se


def _fit_r(problem: Problem) -> tuple[Any, Any]:
    # Hexadecimal floats, because R does not always round decimal text to the nearest double.
    table = problem.frame.map(float.hex).to_csv(index=False)
    command = [get_rscript_path(), "-e", R_SCRIPT.strip().replace("\n", "; "), problem.formula]
    output = subprocess.run(command, input=table, capture_output=True, text=True, check=True).stdout
    coef, se = np.split(np.array(output.replace("NA", "nan").split(), dtype=float), 2)
    return coef, se


def _fit_statsmodels(problem: Problem) -> tuple[Any, Any]:
    from statsmodels.regression.linear_model import OLS

    fit = OLS(problem.frame["y"], problem.design).fit()
    return fit.params, fit.bse


def _fit_numpy(problem: Problem) -> tuple[Any, Any]:
    return np.linalg.lstsq(problem.design, problem.frame["y"])[0], None


def _fit_sklearn(problem: Problem) -> tuple[Any, Any]:
    from sklearn.linear_model import LinearRegression

    fit = LinearRegression(fit_intercept=problem.has_intercept).fit(problem.regressors, problem.frame["y"])
    return [fit.intercept_, *fit.coef_] if problem.has_intercept else fit.coef_, None


def _fit_polars_ds(problem: Problem) -> tuple[Any, Any]:
    import polars as pl
    import polars_ds as pds

    frame = pl.from_numpy(problem.design, orient="row")
    report = pds.lin_reg_report(*frame.columns, target="y").alias("report")
    table = frame.with_columns(y=problem.frame["y"].to_numpy()).select(report).unnest("report")
    return table["beta"], table["std_err"]


PACKAGES: dict[str, tuple[str, Callable[[Problem], tuple[Any, Any]]]] = {
    "betahat": ("betahat", _fit_betahat),
    "R lm": ("R", _fit_r),
    "statsmodels": ("statsmodels", _fit_statsmodels),
    "numpy lstsq": ("numpy", _fit_numpy),
    "scikit-learn": ("sklearn", _fit_sklearn),
    "polars-ds": ("polars_ds", _fit_polars_ds),
}


def _format_cell(fit: Callable[[Problem], tuple[Any, Any]], problem: Problem) -> str:
    with warnings.catch_warnings(action="ignore"):
        coef, se = fit(problem)
    return f"{format_correct_digits(coef, problem.coef)} / {format_correct_digits(se, problem.se)}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy", description=__doc__)
    parser.add_argument("directory", type=Path, help="contains NIST's linear least-squares .dat files")
    directory = parser.parse_args().directory
    problems = [read_problem(path) for path in sorted(directory.glob("*.dat"))]
    if not problems:
        parser.error(f"directory {directory} has no .dat files")
    fit_functions = {name: fit for name, (requirement, fit) in PACKAGES.items() if is_installed(requirement)}
    for name in PACKAGES.keys() - fit_functions.keys():
        print(f"{name} skipped: it is not installed", file=sys.stderr)
    print("Fewest correct digits in the coefficients / the standard errors, at default settings.")
    print('NIST certifies 15. "missing": a value is NaN; "n/a": the package gives no standard errors.\n')
    rows = ([problem.name, *(_format_cell(fit, problem) for fit in fit_functions.values())] for problem in problems)
    print(format_markdown(["problem", *fit_functions], rows))


if __name__ == "__main__":
    main()
