"""Distinguishes numbers that are stored as text from the levels of a factor."""

import re
from collections.abc import Sequence

from betahat.errors import BetahatError

_NUMBER_PATTERN = re.compile(r"\s*[-+$€£]*\s*[\d.,]*\d[.,]?([eE][-+]?\d+)?\s*%?\s*")
_SEPARATOR_AND_SIGN_PATTERN = re.compile("[\\s'()\u2019\u2212]|-$")
"""Digit group separators and notations for negative numbers."""
_QUANTITY_PATTERN = re.compile(
    r"(?:[^\w\s]{1,2}|[A-Z]{1,2}\$|[A-Za-z]{2,3}\s)?\s?\d[\d.,]*[.,]\d+\D{0,6}|-?\d+\s[^\d\s]{1,4}"
)
"""A decimal with a currency or a unit, or an integer with a unit. Codes such as E11.9, v1.2 and 3A do not match."""
_MAX_INTEGER_LEVELS = 20
"""Up to this many distinct integers are accepted as levels."""
_MAX_DECIMAL_LEVELS = 6
"""Up to this many distinct numbers with a decimal separator, such as doses, are accepted as levels."""


def is_numeric_text(label: str) -> bool:
    """Whether `label` is a number, possibly with grouped digits, an accounting minus sign, a currency or a unit."""
    stripped = _SEPARATOR_AND_SIGN_PATTERN.sub("", label)
    return bool(_NUMBER_PATTERN.fullmatch(stripped) or _QUANTITY_PATTERN.fullmatch(label))


def find_example_label(labels: Sequence[str | None]) -> str | None:
    """A label for an error message: the first that is not a number, or else the first that is not missing."""
    candidates = [label for label in labels[:10_000] if label is not None]
    fallback = candidates[0] if candidates else None
    return next((label for label in candidates if not _NUMBER_PATTERN.fullmatch(label)), fallback)


def reject_numeric_text(name: str, labels: Sequence[str]) -> None:
    """Raise an error if the distinct `labels` of the text variable `name` are numerous and nearly all numeric."""
    if len(labels) <= _MAX_DECIMAL_LEVELS:
        return
    sample = labels[:: max(1, len(labels) // 2000)]
    numeric_labels = [label for label in sample if is_numeric_text(label)]
    decimal_count = sum("." in label or "," in label for label in numeric_labels)
    has_many_numbers = len(numeric_labels) > _MAX_INTEGER_LEVELS or decimal_count > _MAX_DECIMAL_LEVELS
    if has_many_numbers and len(numeric_labels) >= 0.8 * len(sample):
        example = next((label for label in labels if not is_numeric_text(label)), numeric_labels[0])
        raise BetahatError(
            f"{name} is text, but nearly all of its {len(labels):,} values look like numbers; it holds {example!r}."
            f" Clean it and convert it to numbers, or write factor({name}) if each value is a level."
        )
