"""The betahat equivalents of names from R, Stata, patsy and statsmodels, used as hints in error messages."""


def _expand_names(table: dict[str, str]) -> dict[str, str]:
    """Return one entry per name, where each key of `table` lists several names separated by spaces."""
    return {name: equivalent for names, equivalent in table.items() for name in names.split()}


def _expand_options(option: str, table: dict[str, str]) -> dict[str, tuple[str, str]]:
    return {name: (option, equivalent) for name, equivalent in _expand_names(table).items()}


_ROBUST_HINT = 'For robust standard errors, pass vcov="HC1" (as Stata) or vcov="HC3" (as R\'s sandwich).'
_CLUSTER_HINT = 'For clustered standard errors, pass cluster="column".'
_NEWEY_WEST_HINT = "For autocorrelation, pass vcov=bh.newey_west(lag)."

OPTION_HINTS = {
    **_expand_options(
        "vcov",
        {
            "cov_type vce se se_type": 'Pass vcov=, as in vcov="HC1", or cluster="column".',
            "robust": _ROBUST_HINT,
            "cov_kwds vcov_kwargs maxlags": f"{_CLUSTER_HINT} {_NEWEY_WEST_HINT}",
            "clusters groups": _CLUSTER_HINT,
        },
    ),
    **_expand_options("weights", {"aweight aweights sample_weight": "Pass weights=."}),
    **_expand_options(
        "formula",
        {
            "fml": "Pass formula=.",
            "absorb fixef fixed_effects": 'Write absorbed effects after a bar, as in "y ~ x | firm".',
            "offset": 'Write the offset in the formula, as in "y ~ x + offset(z)".',
            "contrasts": "Write contrasts in the formula, as in C(g, contr.sum).",
            "subset": "Select the rows of the data before fitting.",
            "na_action na_rm missing": "Rows with a missing value are always dropped.",
        },
    ),
    **_expand_options("intercept", {"fit_intercept noconstant hasconst": "Pass intercept=."}),
    **_expand_options("level", {"alpha conf_level": "Pass the confidence level, as in level=0.95."}),
    **_expand_options(
        "newdata",
        {
            "exog data": "Pass newdata=.",
            "se_fit": 'For the uncertainty of predictions, pass interval="confidence".',
            "obs": 'Pass interval="prediction".',
        },
    ),
    **_expand_options("type", {"typ": "Pass type=."}),
}
"""By keyword argument: the parameter that the called function must have for the hint to apply, and the hint."""

VCOV_HINTS = _expand_names(
    {
        "robust hetero white hc stata": _ROBUST_HINT,
        "cluster clustered crv1 cr1 twoway": _CLUSTER_HINT,
        "hac nw newey newey_west neweywest newey-west": _NEWEY_WEST_HINT,
        "nonrobust classical standard unadjusted const ols": 'For the usual standard errors, pass vcov="iid".',
    }
)
"""Hints by lower-case value of `vcov`."""

ATTRIBUTE_HINTS = _expand_names(
    {
        "params coefficients coef_": "fit.coef",
        "bse std_errors": "fit.se",
        "tstat tstats": "fit.tvalues",
        "conf_int": "fit.confint()",
        "cov_params": "fit.vcov",
        "cov_type": "fit.vcov_type",
        "get_robustcov_results": 'fit.with_vcov("HC1")',
        **{f"HC{number}_se": f'fit.with_vcov("HC{number}").se' for number in range(4)},
        "resid resids": "fit.residuals",
        "fittedvalues fitted_values": "fit.fitted",
        "rsquared r2": "fit.r_squared",
        "rsquared_adj r2_a": "fit.adj_r_squared",
        "fvalue fstatistic": "fit.f_statistic",
        "llf logLik": "fit.loglik",
        "ssr deviance": "fit.rss",
        "centered_tss": "fit.tss",
        "scale mse_resid": "fit.sigma ** 2",
        "df_residual": "fit.df_resid",
        "t_test f_test wald_test": 'fit.test("a = b")',
        "get_prediction": 'fit.predict(newdata, interval="confidence")',
        "get_influence": "fit.augment()",
        "hatvalues": "fit.leverage",
        "rstandard": "fit.std_residuals",
        "rstudent": "fit.studentized_residuals",
        "fixef": "fit.fixed_effects",
    }
)
"""Equivalent expressions by attribute name of a fit."""

FUNCTION_HINTS = _expand_names(
    {
        "logit qlogis": "Write log(p / (1 - p)).",
        "expit plogis invlogit": "Write I(1 / (1 + exp(-x))).",
        "ln": "Write log(x).",
        "paste paste0 interaction": "For the combinations of two factors, write a:b, or a^b after the bar.",
        "i": "For an indicator of each level, write factor(x).",
        "lag lead diff shift L F D l f d": "Add the shifted column to the data first.",
        "center": "Write I(x - mean(x)).",
        "standardize": "Write scale(x).",
        "cr": "For a natural cubic spline, write ns(x, df = 4).",
        "Q": "Put the column's name in backticks, as in `unit price`.",
        "cbind": "Fit one response at a time, and join regressors with +.",
        "pow": "Write I(x^p).",
        "if_else": "Write ifelse(test, yes, no).",
        "std": "Write sd(x).",
    }
)
"""Hints by function name in a formula."""
