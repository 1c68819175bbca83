"""The public `table`, which validates its arguments and unwraps the fits for `betahat.report`."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal

from betahat.errors import BetahatError, check_keyword_arguments, validate_choice
from betahat.fit import Fit, get_result
from betahat.inference.fit_result import FitResult
from betahat.report.layout import Table
from betahat.report.selection import Selector, convert_to_list, resolve_renaming, select_coefficients
from betahat.report.table_rows import TableStyle, build_table

MAX_FITS = 200
MAX_DIGITS = 15
MAX_STARS = 5

_DEFAULT_STARS = (0.1, 0.05, 0.01)


@check_keyword_arguments
def table(
    *fits: Fit | Sequence[Fit] | Mapping[Any, Fit],
    labels: Sequence[str] | None = None,
    title: str | None = None,
    keep: Selector | Sequence[Selector] | None = None,
    drop: Selector | Sequence[Selector] | None = None,
    order: Selector | Sequence[Selector] | None = None,
    rename: Mapping[str, str] | None = None,
    digits: int | None = None,
    stars: Sequence[float] | bool | None = _DEFAULT_STARS,
    show: Literal["errors", "intervals"] = "errors",
    level: float = 0.95,
    notes: str | Sequence[str] | None = None,
) -> Table:
    """A regression table, with one column for each fit.

    Args:
        fits: The fits; or one list of them; or one mapping, such as the result of `lm_by`, whose keys are the labels.
        labels: A heading for each fit.
        title: The caption.
        keep: The only coefficients to display. Each entry is a coefficient's name, a term of a formula, or a compiled
            regular expression that is searched for in the names.
        drop: The coefficients to omit, specified as for `keep`.
        order: The coefficients to display first, specified as for `keep`.
        rename: A mapping from the names of coefficients, responses and absorbed effects to their display names.
        digits: The number of decimals. The default is three, and more for a number below 0.001.
        stars: Significance levels. An estimate gets a star for each that its p-value is below. `None` for no stars.
        show: What to display below each estimate: "errors" or "intervals".
        level: The confidence level of the intervals.
        notes: Additional lines for the footer.

    Returns:
        A `Table`, which renders as text, HTML, LaTeX or Markdown.

    Example:
        print(bh.table(small, large, labels=["Small", "Large"], rename={"x": "Price"}))
    """
    results, headings = resolve_fits(fits, labels)
    validate_choice("show", show, ("errors", "intervals"))
    style = TableStyle(_resolve_digits(digits), _resolve_stars(stars), level if show == "intervals" else None)
    if not isinstance(title, str | None):
        raise BetahatError(f"title must be text, not {title!r}.")
    display_names = resolve_renaming(results, rename)
    keys = select_coefficients(results, keep, drop, order)
    user_notes = [str(note) for note in convert_to_list("notes", notes)]
    return build_table(results, keys, display_names, style, title=title or "", headings=headings, notes=user_notes)


def resolve_fits(fits: Any, labels: Any) -> tuple[list[FitResult], list[str]]:
    """Validate the arguments `*fits` and `labels` of `table`. Return the results, and their headings if any."""
    if len(fits) == 1 and isinstance(fits[0], list | tuple | Mapping):
        fits = fits[0]
    if not 1 <= len(fits) <= MAX_FITS:
        raise BetahatError(f"A table takes from 1 to {MAX_FITS} fits, not {len(fits):,}. For many, use tidy().")
    if isinstance(fits, Mapping):
        if labels is None:
            labels = [", ".join(map(str, key)) if isinstance(key, tuple) else key for key in fits]
        fits = list(fits.values())
    for fit in fits:
        if not isinstance(fit, Fit):
            raise BetahatError(f"table takes results of lm, as in table(small, large), not {type(fit).__name__}.")
    headings = [str(label) for label in convert_to_list("labels", labels)]
    if labels is not None and len(headings) != len(fits):
        raise BetahatError(f"labels must have one entry for each of the {len(fits)} fits, but has {len(headings)}.")
    return [get_result(fit) for fit in fits], headings


def _resolve_digits(digits: Any) -> int | None:
    if digits is None:
        return None
    if isinstance(digits, bool) or not isinstance(digits, Integral) or not 0 <= int(digits) <= MAX_DIGITS:
        raise BetahatError(f"digits must be a whole number from 0 to {MAX_DIGITS}, not {digits!r}.")
    return int(digits)


def _resolve_stars(stars: Any) -> list[float]:
    """Return the distinct significance levels, in descending order."""
    if isinstance(stars, bool):
        return list(_DEFAULT_STARS) if stars else []
    levels = [stars] if isinstance(stars, Real) else convert_to_list("stars", stars)
    if len(levels) > MAX_STARS or not all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels):
        raise BetahatError(f"stars must be up to {MAX_STARS} levels between 0 and 1, or None, not {stars!r}.")
    return sorted(set(map(float, levels)), reverse=True)
