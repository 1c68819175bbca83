"""Matches the arguments of a call to a function's parameters, as R does."""

from betahat.errors import FormulaError, suggest_name
from betahat.formula.syntax import Call, Node


def bind_arguments(call: Call, *parameters: str, required_count: int = 1) -> dict[str, Node]:
    """Match by full name or unique prefix first, then by position.

    The first `required_count` parameters must have an argument. Other parameters without one are not in the result.
    """
    if not call.keywords and len(call.args) == required_count == 1:
        return {parameters[0]: call.args[0]}
    arguments: dict[str, Node] = {}
    for keyword, value in call.keywords:
        # Python users write na_rm for na.rm.
        prefix = keyword.replace("_", ".")
        matches = [prefix] if prefix in parameters else [name for name in parameters if name.startswith(prefix)]
        if len(matches) != 1:
            raise FormulaError(
                f"{call.function}() has no argument {keyword!r}; it takes {', '.join(parameters)}."
                + suggest_name(keyword, parameters)
            )
        if matches[0] in arguments:
            raise FormulaError(f"{call.text} gives {matches[0]} twice.")
        arguments[matches[0]] = value
    unbound_parameters = [name for name in parameters if name not in arguments]
    if len(call.args) > len(unbound_parameters):
        raise FormulaError(f"{call.text} has too many arguments: {call.function}() takes {', '.join(parameters)}.")
    arguments.update(zip(unbound_parameters, call.args, strict=False))
    for name in parameters[:required_count]:
        if name not in arguments:
            raise FormulaError(f"{call.text} lacks the argument {name}.")
    return arguments
