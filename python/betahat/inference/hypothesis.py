"""Wald tests of linear hypotheses, written with the coefficients' names."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from betahat import _core
from betahat.arrays import Floats
from betahat.design.design import Design
from betahat.errors import BetahatError, FormulaError, suggest_name, validate_choice
from betahat.formula.parser import MAX_LENGTH, parse_expression
from betahat.formula.syntax import Call, Name, Node, Number, split_chain
from betahat.inference.covariance.result import Covariance, format_names
from betahat.inference.distributions import compute_f_sf, compute_t_cdf, compute_t_pvalue
from betahat.inference.fit_statistics import safe_divide
from betahat.vector import index_names, make_ambiguity_error

Alternative = Literal["two-sided", "less", "greater"]

_OPERATORS = ("+", "-", "*", "/")
_MAX_LISTED_NAMES = 5


@dataclass(frozen=True)
class HypothesisTest:
    """The result of `Fit.test`: a t test of one restriction, or an F test of a list of them."""

    hypotheses: tuple[str, ...]
    kind: Literal["t", "F"]
    statistic: float
    pvalue: float
    df: int
    """The number of restrictions."""
    df_resid: int
    alternative: Alternative
    errors: str
    """The kind of standard error."""
    estimate: float = math.nan
    """For one restriction: the value of its side that has the coefficients."""
    se: float = math.nan

    def __repr__(self) -> str:
        lines = [f"Hypothesis: {text}" for text in self.hypotheses]
        if self.df == 1:
            lines.append(f"Estimate: {self.estimate:.6g}, standard error: {self.se:.4g}")
        df = f"{self.df_resid}" if self.kind == "t" else f"{self.df} and {self.df_resid}"
        side = "" if self.alternative == "two-sided" else f" (alternative: {self.alternative})"
        lines.append(f"{self.kind} = {self.statistic:.5g} on {df} DF, p-value: {self.pvalue:.4g}{side}")
        return "\n".join([*lines, f"Standard errors: {self.errors}"])


def compute_hypothesis_test(
    covariance: Covariance, hypothesis: str | Sequence[str], alternative: Alternative
) -> HypothesisTest:
    validate_choice("alternative", alternative, get_args(Alternative))
    texts = tuple(hypothesis) if isinstance(hypothesis, list | tuple) else (hypothesis,)
    if not texts or not all(isinstance(text, str) for text in texts):
        raise BetahatError(f'A hypothesis is a string such as "x = 0", or a list of them, not {hypothesis!r}.')
    if len(texts) > 1 and alternative != "two-sided":
        raise BetahatError("A one-sided alternative applies to a single restriction, not to several.")
    estimate = covariance.estimate
    design = estimate.design
    _reject_term_labels(design, texts)
    forms = np.array([_parse_restriction(str(text), design.names) for text in texts])
    rows = np.zeros((len(texts), design.slot_count))
    rows[:, design.slots] = forms[:, :-1]
    for slot in (*estimate.fit.solution.aliased_slots, *estimate.inestimable_slots):
        if rows[:, slot].any():
            name = design.names[design.slots.index(slot)]
            raise BetahatError(f"{name} is aliased: it has no estimate, so it cannot be tested.")
    restrictions = _core.Restrictions.from_uncentered(rows, -forms[:, -1], estimate.fit.moments.shift)

    wald = covariance.core_covariance.compute_wald_test(restrictions)
    difference = wald.differences[0]
    standard_error = wald.standard_errors[0]
    f = wald.f_statistic
    t = float(safe_divide(difference, standard_error))
    if math.isnan(f):
        _explain_undefined(covariance, restrictions, texts)
    if covariance.core_covariance.is_rounding_error(restrictions):
        f = t = math.nan
    df = covariance.core_covariance.df
    estimate_and_se = (float(difference - forms[0, -1]), standard_error) if len(texts) == 1 else ()
    if not isinstance(hypothesis, str) and alternative == "two-sided":
        pvalue = float(compute_f_sf(f, len(texts), df))
        return HypothesisTest(texts, "F", f, pvalue, len(texts), df, alternative, covariance.label, *estimate_and_se)
    if alternative == "two-sided":
        pvalue = float(compute_t_pvalue(t, df))
    else:
        pvalue = float(compute_t_cdf(t if alternative == "less" else -t, df))
    return HypothesisTest(texts, "t", t, pvalue, 1, df, alternative, covariance.label, *estimate_and_se)


def _explain_undefined(covariance: Covariance, restrictions: _core.Restrictions, texts: Sequence[str]) -> None:
    """An error if the restrictions are linearly dependent, and a warning if the covariance is at fault."""
    unit_covariance = _core.Covariance(covariance.estimate.fit, None, scale=1.0, df=0)
    if math.isnan(unit_covariance.compute_wald_test(restrictions).f_statistic):
        raise BetahatError(
            "These restrictions cannot be tested together: one is redundant, since it follows from the others or"
            " contradicts them."
        )
    covariance.warn_not_positive_definite(f"The test of {format_names(texts)}")


def _reject_term_labels(design: Design, texts: Sequence[str]) -> None:
    """The nearest name would be one level of a factor, which is another hypothesis."""
    unknown_names = {text.partition("=")[0].strip() for text in texts}.difference(design.names)
    if not unknown_names:
        return
    for label, term in zip(design.terms.labels, design.term_columns, strict=True):
        if label in unknown_names and len(term.columns) > 1:
            names = [repr(design.names[column]) for column in term.columns[:_MAX_LISTED_NAMES]]
            if len(term.columns) > _MAX_LISTED_NAMES:
                names.append("...")
            raise BetahatError(
                f"{label} is a term with {len(term.columns):,} coefficients."
                f" To test that all are zero, pass a list of their names: [{', '.join(names)}]."
            )


def _parse_restriction(text: str, names: Sequence[str]) -> Floats:
    """The multiple of each coefficient, then a constant, such that the hypothesis says that they add up to zero."""
    if len(text) > MAX_LENGTH:
        raise BetahatError(f"A hypothesis can have at most {MAX_LENGTH:,} characters.")
    indexed_text = _replace_names_by_indices(text, names)
    if re.search("[<>!]", indexed_text):
        raise BetahatError(
            f'{text!r} must be an equation of coefficients. For one side, pass alternative="less" or "greater".'
        )
    sides = re.split("==?", indexed_text)
    try:
        if len(sides) > 2:
            raise FormulaError
        forms = [_evaluate_linear_form(parse_expression(side), text, names) for side in sides]
    except FormulaError:
        raise BetahatError(
            f'The hypothesis {text!r} cannot be read. Write one equation, such as "a - 2*b = 1", with the'
            f" coefficients' names as they print.{suggest_name(text.partition('=')[0], names)}"
        ) from None
    form = forms[0] - forms[1] if len(forms) == 2 else forms[0]
    if not form[:-1].any() or not np.isfinite(form).all():
        raise BetahatError(f"The hypothesis {text!r} must involve a coefficient, and finite numbers only.")
    return form


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())


def _replace_names_by_indices(text: str, names: Sequence[str]) -> str:
    """Replaces each coefficient's name, however it is spaced, by its index in backticks. The longest name wins."""
    compact_text = _remove_whitespace(text)
    indices = [index for index, name in enumerate(names) if _remove_whitespace(name) in compact_text]
    if not indices:
        return text
    # An exact spelling beats one that differs in its spaces.
    indices.sort(key=lambda index: (-len(_remove_whitespace(names[index])), names[index] not in text))
    groups = ["(" + r"\s*".join(map(re.escape, _remove_whitespace(names[index]))) + ")" for index in indices]
    pattern = re.compile(rf"(?<![\w.:])(?:{'|'.join(groups)})(?![\w.:(])")
    return pattern.sub(lambda match: f"`#{indices[(match.lastindex or 1) - 1]}`", text).replace("``", "`")


def _evaluate_linear_form(node: Node, text: str, names: Sequence[str]) -> Floats:
    """As `_parse_restriction`, for one side of the hypothesis `text`."""
    first, links = split_chain(node, _OPERATORS)
    form = np.zeros(len(names) + 1)
    if isinstance(first, Number):
        form[-1] = first.value
    elif isinstance(first, Name) and re.fullmatch(r"#\d+", first.name) and int(first.name[1:]) < len(names):
        index = int(first.name[1:])
        if names.count(names[index]) > 1:
            raise make_ambiguity_error(names[index], index_names(names)[names[index]])
        form[index] = 1
    elif isinstance(first, Call) and first.function in ("(", "+", "-"):
        form = _evaluate_linear_form(first.args[0], text, names) * (-1 if first.function == "-" else 1)
    else:
        unknown = re.sub(r"`#(\d+)`", lambda match: names[int(match[1]) % len(names)], first.text)
        raise BetahatError(
            f"In the hypothesis {text!r}, {unknown} is not a coefficient or a linear combination of them."
            + suggest_name(unknown, names)
        )
    for link in links:
        operand = _evaluate_linear_form(link.args[1], text, names)
        if link.function in "+-":
            form = form + operand if link.function == "+" else form - operand
        elif not operand[:-1].any() and (link.function == "*" or operand[-1]):
            form = form * operand[-1] if link.function == "*" else form / operand[-1]
        elif link.function == "*" and not form[:-1].any():
            form = operand * form[-1]
        else:
            raise BetahatError(f"The hypothesis {text!r} is not linear in the coefficients.")
    return form
