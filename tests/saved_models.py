"""Models for the serialization tests. Run this file to write fixtures for a new version of the format."""

import json
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import betahat as bh

FIXTURE_DIRECTORY = Path(__file__).parent / "serialization"


@cache
def make_frame(row_count=160):
    """Build the data with integer arithmetic, so that it is the same for every numpy version and machine."""
    row_index = np.arange(row_count)

    def make_uniform(stream):
        return (row_index**3 * (7919 * stream + 13) + row_index * 104729 * stream + 17 * stream) % 10007 / 10007

    def make_codes(stream, level_count):
        return (make_uniform(stream) * level_count).astype(int)

    x = 4 * make_uniform(1) - 2
    z = 1 + 3 * make_uniform(2)
    data = pd.DataFrame(
        {
            "y": 9 + x - z / 2 + make_codes(3, 3) + make_uniform(4) * z,
            "x": x,
            "z": z,
            "s": x + z,
            "w": 0.5 + make_uniform(5),
            "g": np.array(["a", "R&D_5%", 'é"\n'])[make_codes(3, 3)],
            "many": row_index % 34,
            "b": make_uniform(6) > 0.5,
            "firm": make_codes(7, 12) * 10**12 - 5,
            "city": np.array(["Oslo", "東京", "", "Rome"])[make_codes(8, 4)],
            "day": np.datetime64("2020-01-01") + make_codes(9, 5),
            "dose": make_codes(10, 4) / 3,
            "year": 1990 + row_index % 30,
            "True": make_uniform(11),
            "unit price": make_uniform(12),
        }
    )
    data["moment"] = pd.date_range("2020-03-27", periods=row_count, freq="h", tz="Europe/Berlin")
    data["short"] = (make_codes(10, 4) / 10).astype("float32")
    data["row"] = row_index
    data["month"] = pd.period_range("2020-01", periods=4, freq="M")[make_codes(8, 4)]
    data["band"] = pd.cut(z, 3)
    data.loc[[5, 50], "x"] = np.nan
    data.loc[7, "firm"] = 1  # A singleton.
    return data


def _make_fit_factory(formula, row_count=None, **options):
    return lambda: bh.lm(formula, make_frame().iloc[:row_count], **options)


def _fit_matrix_model():
    data = make_frame()
    return bh.lm_fit(data[["x", "z"]].to_numpy(), data.y, names=["x", "unit price"], weights=data.w.to_numpy())


MODELS = {
    "factors": _make_fit_factory("log(y) ~ g * x + b + C(city, sum) + offset(z / 3)", weights="w", vcov="HC3"),
    "learned": _make_fit_factory(
        "y ~ poly(x, 3) + ns(z, 3) + scale(w) + cut(year, 3) + I(dose > median(dose))"
        " + factor(b, labels = c('no', 'yes'))"
    ),
    "aliased": _make_fit_factory("y ~ 0 + x + z + s + ordered(g)", vcov=bh.newey_west(2)),
    "many_levels": _make_fit_factory("y ~ factor(many) + x", cluster="city"),
    "one_effect": _make_fit_factory("y ~ x + z | firm", weights="w"),
    "three_effects": _make_fit_factory("y ~ x + g | firm + city^b + day", cluster=["firm", "year"]),
    "matrix": _fit_matrix_model,
}
"""Each has a fixture in every format version."""

_STORED_TYPE_FORMULA = 'y ~ x + I(moment >= "2020-03-30") + I(short <= 0.2) + I(z * (short == 0.1))'

VERSION_1_MODELS = {
    "repaired": _make_fit_factory("y ~ x + factor(dose) + g", cluster=["dose", "g"]),
    "zero_variance": _make_fit_factory("y ~ b", cluster="b"),
    "crossed_with_itself": _make_fit_factory("y ~ x + x^2 + (b | z > 2)"),
    "absorbed_regressor": _make_fit_factory("y ~ x + dose | dose"),
    "row_order_panel": _make_fit_factory("y ~ x | city", vcov=bh.newey_west(2)),
    "compared_as_doubles": _make_fit_factory(_STORED_TYPE_FORMULA),
    "numeric_labels": _make_fit_factory("y ~ factor(as.Date(moment)) + factor(short)"),
    "numeric_keys": _make_fit_factory("y ~ x | as.Date(moment)"),
}
"""These are now rejected or fitted differently. betahat 0.1.0 wrote their fixtures, given the argument `v1`."""

VERSION_2_MODELS = {
    "stored_types": _make_fit_factory(_STORED_TYPE_FORMULA + " + factor(as.Date(moment))"),
    "undefined_variance": _make_fit_factory("y ~ b", cluster="b"),
    "panel_newey_west": lambda: bh.lm("y ~ x | city", make_frame(), vcov=bh.newey_west(2, "row", "city")),
    "typed_keys": _make_fit_factory("y ~ x | month + band"),
    "group_without_baseline": lambda: bh.lm_by("y ~ x + city", make_frame().query("b or city != ''"), "b")[False],
}

ADDITIONAL_MODELS = VERSION_2_MODELS | {
    "mean": _make_fit_factory("y ~ 1"),
    "empty": _make_fit_factory("y ~ 0"),
    "tiny": _make_fit_factory("y ~ x", 5),
    "saturated": _make_fit_factory("y ~ x + z + w", 3),
    "perfect": _make_fit_factory("s ~ x + z"),
    "cubic": _make_fit_factory("y ~ year + I(year^2) + I(year^3)"),
    "dot": lambda: bh.lm(
        "y ~ z + b:(.) - w", make_frame()[["y", "x", "b", "z", "w", "True", "unit price"]], weights="w"
    ),
    "digits": _make_fit_factory(
        "y ~ I(x * 0.12345678901234567) + I(z + 100000L) + I(`True`^-2) + scale(z * w / 1e5 + 100000L)"
    ),
    "splines": _make_fit_factory(
        "y ~ bs(x, df = 5, Boundary.knots = c(-3, 3)) + relevel(factor(g), 'a') + C(city, base = 2)"
    ),
    "leverage_one": _make_fit_factory("y ~ z + factor(firm)", vcov="HC2"),
    "text_effect": _make_fit_factory("y ~ x | city"),
    "date_effect": _make_fit_factory("y ~ x | day"),
    "float_effect": _make_fit_factory("y ~ x + I(2 * dose) | dose"),
    "two_effects": _make_fit_factory("y ~ x | many + factor(year)"),
    "only_effects": _make_fit_factory("y ~ 1 | city^day"),
    "group": lambda: bh.lm_by("y ~ x + g", make_frame(), "g")["a"],
}


def make_new_rows(fit):
    data = make_frame().iloc[2:14]
    return data[["x", "z"]].to_numpy() if fit.names[-1:] == ["unit price"] else data


def _get_values_or_error(call):
    try:
        result = call()
    except bh.BetahatError as error:
        return str(error)
    if hasattr(result, "select_dtypes"):
        result = result.select_dtypes("number")
    return np.asarray(result, float).tolist()


def collect_results(fit):
    """Return every result that `fit` can compute without its rows."""
    prediction_rows = make_new_rows(fit)
    estimable_names = [name for name, value in fit.coef.items() if not np.isnan(value)]
    calls = {
        "tidy": fit.tidy,
        "glance": fit.glance,
        "vcov": lambda: fit.vcov,
        "iid": lambda: fit.with_vcov("iid").se,
        "anova": fit.anova,
        "anova2": lambda: fit.anova(type=2),
        "vif": fit.vif,
        "test": lambda: fit.test([f"{name} = 0.5" for name in estimable_names[-2:]]).pvalue,
        "predict": lambda: fit.predict(prediction_rows),
        "effects": lambda: [value for effect in fit.fixed_effects.values() for value in effect.values()],
    }
    if len(fit.absorbed) < 2:
        calls |= {"intervals": lambda: fit.predict(prediction_rows, interval="prediction")}
    with warnings.catch_warnings(action="ignore", category=bh.BetahatWarning):
        numeric_results = {name: _get_values_or_error(call) for name, call in calls.items()}
    levels = [[str(level) for level in effect] for effect in fit.fixed_effects.values()]
    return {"summary": str(fit.summary()), "table": str(bh.table(fit)), "levels": str(levels)} | numeric_results


def write_fixtures(models, directory, file_name):
    fits = {name: fit_model() for name, fit_model in models.items()}
    # Wording may change between versions; numbers and levels may not.
    expected = {
        name: {
            key: value for key, value in collect_results(fit).items() if key == "levels" or not isinstance(value, str)
        }
        for name, fit in fits.items()
    }
    directory.mkdir(exist_ok=True)
    with (directory / file_name).open("x") as file:  # Mode "x": existing fixtures are never overwritten.
        file.write(json.dumps(expected) + "\n")
    for name, fit in fits.items():
        fit.save(directory / f"{name}.json")


if __name__ == "__main__":
    if sys.argv[1] == "v1":
        write_fixtures(VERSION_1_MODELS, FIXTURE_DIRECTORY / "v1", "expected_redefined.txt")
    else:
        write_fixtures(MODELS | VERSION_2_MODELS, FIXTURE_DIRECTORY / sys.argv[1], "expected.txt")
