"""Assertions shared by the test suite."""

import re
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import numpy as np
import pytest

import betahat as bh

# A fit in double precision is accurate to about 1e-11 of the problem's scale; derived statistics compound that.
TOLERANCE = 1e-9


def assert_close(actual, expected, tolerance=TOLERANCE, scale=0.0):
    """Assert that |actual - expected| <= tolerance * (|expected| + scale), with NaN at the same indices."""
    actual = np.asarray(actual, float)
    expected = np.asarray(expected, float)
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected), "NaN at different indices")
    is_mismatch = np.abs(actual - expected) > tolerance * (np.abs(expected) + np.nan_to_num(scale))
    examples = f"got {actual[is_mismatch][:4]}, expected {expected[is_mismatch][:4]}"
    assert not is_mismatch.any(), f"{is_mismatch.sum()} of {is_mismatch.size} differ: {examples}"


def assert_close_normwise(actual, expected, tolerance=TOLERANCE):
    """Compare relative to the maximum norm of `expected`, for values in one unit that may be near zero."""
    assert_close(actual, expected, tolerance, np.nanmax(np.abs(np.asarray(expected, float))))


def assert_vcov_close(actual, expected, tolerance=TOLERANCE):
    se = np.sqrt(np.diag(expected))
    assert_close(actual, expected, tolerance, np.outer(se, se))


def assert_pvalues_close(actual, expected, tolerance=TOLERANCE):
    """Compare logarithms, because far in the tail a relative error in t is amplified by t squared in p."""
    actual, expected = (np.log(np.maximum(np.asarray(p, float), 1e-300)) for p in (actual, expected))
    assert_close(actual, expected, tolerance, 1)


def assert_matches_solution(fit, solution, tolerance=TOLERANCE):
    """Compare `fit` with the trailing coefficients of an oracle's `solution`, whose design may start with effects."""
    fit_columns = slice(-len(fit.names), None)
    assert (fit.nobs, fit.df_resid) == (solution.nobs, solution.df_resid)
    assert_close(fit.coef, solution.coef[fit_columns], tolerance, solution.compute_se()[fit_columns])
    assert_close(fit.se, solution.compute_se()[fit_columns], tolerance)
    assert_close(fit.rss, solution.rss, tolerance)


def assert_same_fit(fit, other, tolerance=TOLERANCE):
    assert list(fit.names) == list(other.names)
    assert (fit.nobs, fit.df_resid, fit.rank) == (other.nobs, other.df_resid, other.rank)
    assert_close(fit.coef, other.coef, tolerance, np.asarray(other.se))
    assert_close(fit.se, other.se, tolerance)
    assert_close([fit.rss, fit.tss, fit.loglik], [other.rss, other.tss, other.loglik], tolerance)


def expand_to_all_rows(values, is_used):
    """Return one entry per input row: `values` where `is_used` is true, and NaN elsewhere."""
    expanded = np.full((len(is_used), *np.shape(values)[1:]), np.nan)
    expanded[np.asarray(is_used)] = values
    return expanded


def contains_phrase(text, phrase):
    """Return whether `phrase` occurs in `text` other than as part of a longer word or number."""
    phrase = str(phrase)
    start, end = (r"\b" if edge.isalnum() else "" for edge in (phrase[0], phrase[-1]))
    return re.search(start + re.escape(phrase) + end, str(text)) is not None


def get_summary_notes(fit):
    """Return the summary text without the formula and the coefficient rows."""
    coefficient_row = re.compile(rf"({'|'.join(map(re.escape, fit.names))}) +(-?\d|NA)")
    lines = str(fit.summary()).splitlines()
    return "\n".join(line for line in lines if "~" not in line and not coefficient_row.match(line))


@contextmanager
def assert_raises_with(*phrases):
    """Assert that the block raises a BetahatError whose message contains all `phrases`."""
    with pytest.raises(bh.BetahatError) as exception_info:
        yield
    message = str(exception_info.value)
    assert [phrase for phrase in phrases if not contains_phrase(message, phrase)] == [], message


@contextmanager
def assert_warns_with(*phrases):
    """Assert that the block emits at least one BetahatWarning, and that the warnings contain all `phrases`."""
    with pytest.warns(bh.BetahatWarning) as recorded_warnings:
        yield
    text = "\n".join(str(warning.message) for warning in recorded_warnings)
    assert [phrase for phrase in phrases if not contains_phrase(text, phrase)] == [], text


def run_python(source):
    """Run `source` in a subprocess and return its stdout. The timeout only turns a hang into a failure."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()
