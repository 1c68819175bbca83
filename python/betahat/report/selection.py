"""Resolves the options `keep`, `drop`, `order` and `rename`, which tables and coefficient plots have in common."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from betahat.design.columns import INTERCEPT
from betahat.design.design import CoefficientKey
from betahat.errors import AmbiguousNameError, BetahatError, suggest_name
from betahat.inference.fit_result import FitResult

CONSTANT_LABEL = "Constant"

Selector = str | re.Pattern[str]
"""A coefficient's name, a term's label, or a pattern that is searched for in the coefficients' names."""

DisplayNames = dict[str | CoefficientKey, str]
"""The text to display for a response or an absorbed effect, by its name, and for a coefficient, by its key."""

_KeysByName = dict[str, set[CoefficientKey]]


def convert_to_list(option: str, value: Any) -> list[Any]:
    """Convert the `value` of an option that takes `None`, one string or pattern, or an iterable."""
    if value is None:
        return []
    if isinstance(value, str | re.Pattern):
        return [value]
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        hint = " To rename coefficients, pass rename=." if isinstance(value, Mapping) else ""
        raise BetahatError(f"{option} must be a list, not {value!r}.{hint}")
    return list(value)


def resolve_renaming(results: Sequence[FitResult], rename: Any) -> DisplayNames:
    """Validate `rename`, and add the default label of the intercept."""
    if not isinstance(rename, Mapping | None):
        raise BetahatError(f"rename must be a dict from names to what is shown in their place, not {rename!r}.")
    designs = [result.design for result in results]
    known_names = {name for design in designs for name in (*design.names, design.response.text, *design.effect_labels)}
    labels_by_name = {INTERCEPT: INTERCEPT if CONSTANT_LABEL in known_names else CONSTANT_LABEL}
    for requested_name, label in (rename or {}).items():
        is_intercept_label = requested_name == labels_by_name[INTERCEPT] and requested_name not in known_names
        name = INTERCEPT if is_intercept_label else requested_name
        if name not in known_names:
            hint = suggest_name(requested_name, sorted(known_names))
            raise BetahatError(f"rename has {requested_name!r}, which is in none of the fits.{hint}")
        labels_by_name[name] = str(label)

    keys_by_name = _index_keys_by_name(results)
    display_names: DisplayNames = {}
    for name, label in labels_by_name.items():
        display_names[name] = label
        for key in _resolve_name(keys_by_name, name):
            display_names[key] = label
    return display_names


def select_coefficients(results: Sequence[FitResult], keep: Any, drop: Any, order: Any) -> list[CoefficientKey]:
    """Return the keys of the coefficients to display, in display order. The options are as in `betahat.table`."""
    keys = _merge_keys(results)
    keys_by_term = _index_keys_by_term(results)
    keys_by_name = _index_keys_by_name(results)
    if INTERCEPT in keys_by_name:
        keys_by_name.setdefault(CONSTANT_LABEL, keys_by_name[INTERCEPT])

    def match_selector(option: str, selector: Any) -> set[CoefficientKey]:
        matched_keys: set[CoefficientKey] = set()
        if isinstance(selector, re.Pattern):
            matched_keys = {key for key in keys if selector.search(key.name)}
        elif isinstance(selector, str):
            matched_keys = keys_by_term.get(selector) or _resolve_name(keys_by_name, selector)
        if matched_keys:
            return matched_keys
        hint = ""
        if isinstance(selector, str):
            hint = suggest_name(selector, [*keys_by_term, *keys_by_name]) or " For a pattern, pass re.compile(...)."
        raise BetahatError(f"{option} has {selector!r}, which matches no coefficient or term of the fits.{hint}")

    def match_option(option: str, value: Any) -> list[set[CoefficientKey]]:
        return [match_selector(option, selector) for selector in convert_to_list(option, value)]

    selected_keys = set(keys) if keep is None else set().union(*match_option("keep", keep))
    selected_keys = selected_keys.difference(*match_option("drop", drop))
    ranks: dict[CoefficientKey, int] = {}
    for rank, ranked_keys in enumerate(match_option("order", order)):
        for key in ranked_keys:
            ranks.setdefault(key, rank)
    return sorted((key for key in keys if key in selected_keys), key=lambda key: ranks.get(key, math.inf))


def _index_keys_by_name(results: Sequence[FitResult]) -> _KeysByName:
    keys_by_name: _KeysByName = {}
    for result in results:
        for key in result.design.coefficient_keys:
            keys_by_name.setdefault(key.name, set()).add(key)
    return keys_by_name


def _index_keys_by_term(results: Sequence[FitResult]) -> _KeysByName:
    keys_by_term: _KeysByName = {}
    for result in results:
        design = result.design
        for label, term in zip(design.terms.labels, design.term_columns, strict=True):
            term_keys = design.coefficient_keys[term.columns.start : term.columns.stop]
            keys_by_term.setdefault(label, set()).update(term_keys)
    return keys_by_term


def _resolve_name(keys_by_name: _KeysByName, name: str) -> set[CoefficientKey]:
    """Return a set of at most one key. If several coefficients have `name`, the numeric term of that name is chosen."""
    keys = keys_by_name.get(name, set())
    if len(keys) <= 1:
        return keys
    numeric_key = CoefficientKey(name, "", 0)
    if numeric_key in keys:
        return {numeric_key}
    terms = ", ".join(sorted({key.factor_term for key in keys}))
    raise AmbiguousNameError(f"The name {name!r} is ambiguous: it belongs to several coefficients of {terms}.")


def _merge_keys(results: Sequence[FitResult]) -> list[CoefficientKey]:
    """Insert each fit's new keys before its next key that is already merged. The intercept is sorted last."""
    merged_keys: list[CoefficientKey] = []
    for result in results:
        insertions_before: dict[CoefficientKey, list[CoefficientKey]] = {key: [] for key in merged_keys}
        pending_keys: list[CoefficientKey] = []
        for key in result.design.coefficient_keys:
            if key not in insertions_before:
                pending_keys.append(key)
            elif key.name != INTERCEPT:
                insertions_before[key] = pending_keys
                pending_keys = []
        merged_keys = [key for anchor in merged_keys for key in (*insertions_before[anchor], anchor)] + pending_keys
    return sorted(merged_keys, key=lambda key: key.name == INTERCEPT)
