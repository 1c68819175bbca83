"""Looks up formula functions by name."""

from importlib import import_module

from betahat.errors import FormulaError, suggest_name
from betahat.expression.functions.definition import FormulaFunction
from betahat.migration_hints import FUNCTION_HINTS

_MODULES = (
    "elementwise",
    "summaries",
    "conversions",
    "conditionals",
    "scaling",
    "polynomials",
    "splines",
    "intervals",
    "factors",
)
"""The modules of this package that have a dict `FUNCTIONS`, from each name to its `FormulaFunction`."""

FUNCTIONS: dict[str, FormulaFunction] = {
    name: function
    for module in _MODULES
    for name, function in import_module(f"{__package__}.{module}").FUNCTIONS.items()
}

_PYTHON_PREFIXES = ("np.", "numpy.", "math.")
_R_PREFIXES = ("splines::", "stats::", "base::")
_PYTHON_ALIASES = {
    "ceil": "ceiling",
    "absolute": "abs",
    "where": "ifelse",
    "minimum": "pmin",
    "maximum": "pmax",
    "isnan": "is.na",
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arcsinh": "asinh",
    "arccosh": "acosh",
    "arctanh": "atanh",
    "arctan2": "atan2",
}
"""The R names of functions that are named differently after one of `_PYTHON_PREFIXES`."""


def _normalize_name(name: str) -> str:
    """Remove a module or package prefix, and translate a Python name to R's."""
    for prefix in _PYTHON_PREFIXES:
        if name.startswith(prefix):
            unqualified_name = name.removeprefix(prefix)
            return _PYTHON_ALIASES.get(unqualified_name, unqualified_name)
    for prefix in _R_PREFIXES:
        if name.startswith(prefix):
            return name.removeprefix(prefix)
    return name


def get_function(name: str) -> FormulaFunction:
    """Return the function that a formula calls `name`, or raise `FormulaError`."""
    normalized_name = name if name in FUNCTIONS else _normalize_name(name)
    if normalized_name in FUNCTIONS:
        return FUNCTIONS[normalized_name]
    if normalized_name in FUNCTION_HINTS:
        hint = f" {FUNCTION_HINTS[normalized_name]}"
    else:
        hint = suggest_name(normalized_name, [candidate for candidate in FUNCTIONS if candidate[0].isalpha()])
    raise FormulaError(f"There is no function {name!r} in formulas.{hint}")


def is_cacheable_function(name: str) -> bool:
    """Return False for an unknown `name` too, so that compiling it reports the error."""
    normalized_name = name if name in FUNCTIONS else _normalize_name(name)
    return normalized_name in FUNCTIONS and FUNCTIONS[normalized_name].is_cacheable
