"""Functions that create factors and set their levels, baseline and contrasts."""

from dataclasses import replace

from betahat.errors import FormulaError, validate_choice
from betahat.expression.arguments import bind_arguments
from betahat.expression.compiler import Compiler
from betahat.expression.functions.definition import FormulaFunction
from betahat.expression.values import Factor
from betahat.formula.syntax import Call, Name, Node, String
from betahat.sources.ids import format_level

_CONTRASTS = ("treatment", "sum", "poly", "helmert")
CONTRAST_NAMES = frozenset(spelling for name in _CONTRASTS for spelling in (name, name.title(), f"contr.{name}"))
"""Names that select the contrasts in a call of `C`, where they do not refer to columns."""


def _compile_factor(compiler: Compiler, call: Call) -> Factor:
    arguments = bind_arguments(call, "x", "levels", "labels", "ordered")
    factor = replace(compiler.compile_factor(arguments["x"]), is_plain_text=False)
    if compiler.evaluate_flag(arguments.get("ordered"), call.function.endswith("ordered")):
        factor.contrasts = "poly"
    if "levels" in arguments:
        levels = list(map(format_level, compiler.evaluate_constants(arguments["levels"])))
        if len(set(levels)) < len(levels):
            raise FormulaError(f"{call.text} lists a level twice.")
    elif "labels" in arguments:
        levels = compiler.transform_state.get_levels(arguments["x"])
    else:
        return factor
    new_labels = levels
    if "labels" in arguments:
        new_labels = list(map(format_level, compiler.evaluate_constants(arguments["labels"])))
    if len(new_labels) != len(levels):
        raise FormulaError(f"{call.text} has {len(levels)} levels but {len(new_labels)} labels.")
    label_by_level: dict[str | None, str] = dict(zip(levels, new_labels, strict=True))
    labels = [label_by_level.get(level) for level in factor.labels]
    return replace(factor, labels=labels, declared_levels=new_labels, reference=None)


def _compile_as_character(compiler: Compiler, call: Call) -> Factor:
    """The result has no declared order, and its levels sort by their labels."""
    factor = compiler.compile_factor(bind_arguments(call, "x")["x"])
    return Factor(factor.node, factor.labels, factor.labels, ids=factor.ids)


def _evaluate_reference(compiler: Compiler, node: Node) -> str | int:
    """Text is the label of a level; a number is its 1-based index, as in R."""
    values = compiler.evaluate_constants(node)
    if len(values) == 1 and isinstance(values[0], str | bool):
        return format_level(values[0])
    if compiler.evaluate_number(node) < 1:
        raise FormulaError(
            f'A baseline given as a number counts levels from 1. For the level {node.text}, write "{node.text}".'
        )
    return compiler.evaluate_integer(node, 1, 2**31, "The number of the baseline level")


def _compile_relevel(compiler: Compiler, call: Call) -> Factor:
    arguments = bind_arguments(call, "x", "ref", required_count=2)
    reference = _evaluate_reference(compiler, arguments["ref"])
    factor = compiler.compile_factor(arguments["x"])
    return replace(factor, reference=reference, is_releveled=True, is_plain_text=False)


def _get_contrast_name(node: Node) -> str:
    if isinstance(node, Name):
        return node.name
    if isinstance(node, String):
        return node.value
    return node.function if isinstance(node, Call) else node.text


def _compile_contrasts(compiler: Compiler, call: Call) -> Factor:
    """Compile R's `C(g, sum)` and `C(g, base = 2)`, and patsy's `C(g, Sum)` and `C(g, Treatment("b"))`."""
    arguments = bind_arguments(call, "object", "contr", "base", "levels")
    factor_keywords = (("levels", arguments["levels"]),) if "levels" in arguments else ()
    factor = _compile_factor(compiler, Call("factor", (arguments["object"],), factor_keywords))
    if "contr" in arguments:
        contrast = arguments["contr"]
        if isinstance(contrast, Call) and (contrast.args or contrast.keywords):
            if contrast.function != "Treatment":
                raise FormulaError(f"In {call.text}, write the contrasts without arguments, as in C(g, contr.sum).")
            reference = bind_arguments(contrast, "reference")["reference"]
            factor.reference = format_level(compiler.evaluate_constants(reference)[0])
        contrast_name = _get_contrast_name(contrast).removeprefix("contr.").lower()
        factor.contrasts = validate_choice("The contrasts of C()", contrast_name, _CONTRASTS)
    if "base" in arguments:
        factor.reference = _evaluate_reference(compiler, arguments["base"])
    return factor


FUNCTIONS: dict[str, FormulaFunction] = {
    "factor": FormulaFunction(_compile_factor),
    "as.factor": FormulaFunction(_compile_factor),
    "ordered": FormulaFunction(_compile_factor),
    "as.ordered": FormulaFunction(_compile_factor),
    "as.character": FormulaFunction(_compile_as_character),
    "relevel": FormulaFunction(_compile_relevel),
    "C": FormulaFunction(_compile_contrasts),
}
