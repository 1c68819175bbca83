"""The public exception and warning classes, and helpers that build their messages."""

import functools
import importlib
import re
import sys
import warnings
from collections.abc import Callable, Iterable
from types import FrameType, ModuleType
from typing import Any, TypeVar, cast

from betahat.migration_hints import OPTION_HINTS

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MAX_MISSPELLING_LENGTH = 200


class BetahatError(ValueError):
    """An invalid formula, data set or option. The base class of betahat's exceptions.

    Args:
        *args: The message, which names the problem and its remedy.

    Example:
        try:
            fit = bh.lm("y ~ x", data)
        except bh.BetahatError as error:
            print(error)
    """


class FormulaError(BetahatError):
    """An error in the text of a formula: invalid syntax, an unknown function or an invalid argument.

    Args:
        *args: The message, which gives the position in the formula where one is known.

    Example:
        try:
            fit = bh.lm("y ~ x +", data)
        except bh.FormulaError as error:
            print(error)
    """


class UnknownOptionError(BetahatError, TypeError):
    """A keyword argument that the function does not accept. It is also a `TypeError`, as Python would raise."""


class AmbiguousNameError(BetahatError, KeyError):
    """A lookup by a name that several coefficients have. It is also a `KeyError`."""

    def __str__(self) -> str:
        return str(self.args[0])


class InsufficientDataError(BetahatError):
    """The data has too few rows, or too little variation, for the model. In `lm_by` such a group gets NaN."""


class UnreadableColumnError(BetahatError):
    """A column whose type, shape or length prevents its use.

    Args:
        message: The complete message, which names the column.
        reason: The problem alone, without the column name or a final period. Stored as the attribute `reason`.
    """

    # Unpickling passes only `message`, and then restores the attributes.
    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class BetahatWarning(UserWarning):
    """The result is valid but may be unexpected, as when a transform makes rows undefined and they are dropped.

    Args:
        *args: The message.

    Example:
        warnings.simplefilter("error", bh.BetahatWarning)
    """


def make_unreadable_column_error(name: str, reason: str) -> UnreadableColumnError:
    """`reason` continues a sentence that starts with "Column 'name'", and has no final period."""
    return UnreadableColumnError(f"Column {name!r} {reason}.", reason.rstrip("."))


def convert_core_error(error: Exception) -> BetahatError:
    """Convert a `_core.InvalidInputError`, whose only argument is a message that starts in lower case."""
    message = str(error.args[0])
    return BetahatError(message[:1].upper() + message[1:])


def _compute_edit_distance(first: str, second: str) -> int:
    """The minimum number of insertions, deletions, substitutions and adjacent transpositions between two strings."""
    second_previous_row: list[int] = []
    previous_row = list(range(len(second) + 1))
    for i in range(1, len(first) + 1):
        row = [i]
        for j in range(1, len(second) + 1):
            substitution_cost = int(first[i - 1] != second[j - 1])
            distance = min(previous_row[j] + 1, row[j - 1] + 1, previous_row[j - 1] + substitution_cost)
            if i > 1 and j > 1 and first[i - 1] == second[j - 2] and first[i - 2] == second[j - 1]:
                distance = min(distance, second_previous_row[j - 2] + 1)
            row.append(distance)
        second_previous_row = previous_row
        previous_row = row
    return previous_row[-1]


def suggest_name(name: object, known_names: Iterable[str]) -> str:
    """Return " Did you mean ...?" if `name` is a likely misspelling of one of `known_names`, and otherwise ""."""
    import difflib

    normalized = str(name).strip().casefold()
    candidates = {candidate.strip().casefold(): candidate for candidate in known_names}
    if normalized in candidates:
        return f" Did you mean {candidates[normalized]!r}?"
    if len(normalized) > _MAX_MISSPELLING_LENGTH:
        return ""
    for candidate in difflib.get_close_matches(normalized, candidates, n=5, cutoff=0.6):
        # Names that differ only in digits, such as x1 and x2, are different variables and not misspellings.
        differs_only_in_digits = re.sub(r"\d+", "", normalized) == re.sub(r"\d+", "", candidate)
        max_distance = 1 if min(len(normalized), len(candidate)) < 7 else 2
        if not differs_only_in_digits and _compute_edit_distance(normalized, candidate) <= max_distance:
            return f" Did you mean {candidates[candidate]!r}?"
    return ""


def validate_choice(option: str, value: object, choices: Iterable[str]) -> str:
    """Return `value` if it is one of `choices`, and otherwise raise an error that names `option`."""
    choices = list(choices)
    if isinstance(value, str) and value in choices:
        return value
    choice_list = ", ".join(map(repr, choices))
    raise BetahatError(f"{option} must be one of {choice_list}, not {value!r}.{suggest_name(value, choices)}")


def check_keyword_arguments(function: _Function) -> _Function:
    """Decorate `function` so that an unknown keyword argument raises `UnknownOptionError`, with a hint."""
    code = function.__code__
    parameter_count = code.co_argcount + code.co_kwonlyargcount
    parameters = [name for name in code.co_varnames[:parameter_count] if name != "self"]

    @functools.wraps(function)
    def call_checked(*arguments: Any, **options: Any) -> Any:
        for option in options:
            if option not in parameters:
                required_parameter, equivalent = OPTION_HINTS.get(option, (None, ""))
                hint = f" {equivalent}" if required_parameter in parameters else suggest_name(option, parameters)
                raise UnknownOptionError(f"{function.__name__}() has no option {option!r}.{hint}")
        return function(*arguments, **options)

    return cast(_Function, call_checked)


def import_optional(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names the `extra` that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BetahatError(f'This kind of data needs {module} ({error}): pip install "betahat[{extra}]"') from None


def warn(message: str) -> None:
    """Issue a `BetahatWarning`, attributed to the innermost stack frame outside this package."""
    frame: FrameType | None = sys._getframe()
    stack_level = 1
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] == "betahat":
        frame = frame.f_back
        stack_level += 1
    warnings.warn(message, BetahatWarning, stacklevel=stack_level)
