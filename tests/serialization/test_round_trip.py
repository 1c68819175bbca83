"""A loaded fit is the original without its rows."""

import base64
import copy
import datetime
import json
import pickle
import re
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import betahat as bh
from assertions import assert_close, assert_close_normwise, assert_raises_with, run_python
from betahat.sources.base import ExternalSource
from betahat.sources.dispatch import open_source
from saved_models import (
    ADDITIONAL_MODELS,
    FIXTURE_DIRECTORY,
    MODELS,
    VERSION_1_MODELS,
    VERSION_2_MODELS,
    collect_results,
    make_frame,
)

ALL_MODELS = MODELS | ADDITIONAL_MODELS


def fit_model(name):
    with warnings.catch_warnings(action="ignore", category=bh.BetahatWarning):
        return ALL_MODELS[name]()


def round_trip_pickle(fit):
    return pickle.loads(pickle.dumps(fit))


def assert_results_close(actual, expected):
    for key, value in expected.items():
        if isinstance(value, str):
            assert actual[key] == value
        else:
            assert_close(actual[key], value, 1e-11, 1e-3)


@pytest.mark.parametrize("name", ALL_MODELS)
def test_every_result_is_bitwise_identical(name, tmp_path):
    fit = fit_model(name)
    path = tmp_path / "fit.json"
    fit.save(path)
    loaded = bh.load(path)
    np.testing.assert_equal(collect_results(loaded), collect_results(fit))
    content = path.read_bytes()
    json.loads(content, parse_constant=pytest.fail)
    assert content in pickle.dumps(fit)
    loaded.save(str(path))
    assert path.read_bytes() == content
    assert [entry.name for entry in tmp_path.iterdir()] == ["fit.json"]


def read_expected(version, name, file_name="expected.txt"):
    return json.loads((FIXTURE_DIRECTORY / version / file_name).read_text())[name]


def assert_keeps_stored_values(loaded, expected):
    """Compare all results except those whose definition has changed since version 1; see the changelog."""
    actual = collect_results(loaded)
    expected = dict(expected)
    if loaded.vcov_type != "iid":
        for table in actual, expected:
            table |= {key: [row[:3] for row in table[key]] for key in ("anova", "anova2")}
    if "weights = " in repr(loaded):
        expected.pop("intervals", None)
        rmse_index = list(loaded.glance()).index("rmse")
        del actual["glance"][0][rmse_index], expected["glance"][0][rmse_index]
    assert_results_close(actual, expected)


@pytest.mark.parametrize("name", MODELS)
def test_files_of_version_1_load(name):
    loaded = bh.load(FIXTURE_DIRECTORY / "v1" / f"{name}.json")
    assert_keeps_stored_values(loaded, read_expected("v1", name))
    assert str(loaded.summary()) == str(fit_model(name).summary())


@pytest.mark.parametrize("name", VERSION_1_MODELS)
def test_files_of_version_1_keep_values_that_a_new_fit_would_not_give(name):
    loaded = bh.load(FIXTURE_DIRECTORY / "v1" / f"{name}.json")
    for fit in loaded, round_trip_pickle(loaded):
        assert_keeps_stored_values(fit, read_expected("v1", name, "expected_redefined.txt"))
    assert ("set to zero" in str(loaded.summary())) == ("set to zero" in str(bh.table(loaded))) == (name == "repaired")


@pytest.mark.parametrize("name", MODELS | VERSION_2_MODELS)
def test_files_of_version_2_load(name):
    assert_results_close(collect_results(bh.load(FIXTURE_DIRECTORY / "v2" / f"{name}.json")), read_expected("v2", name))


def test_a_file_of_version_1_compares_with_a_new_fit():
    loaded = bh.load(FIXTURE_DIRECTORY / "v1" / "learned.json")
    restricted_fit = bh.lm("y ~ x", make_frame())
    assert_close(bh.anova(restricted_fit, loaded).statistic, bh.anova(restricted_fit, fit_model("learned")).statistic)
    with assert_raises_with("different rows"):
        bh.anova(bh.lm("y ~ x", make_frame().assign(y=make_frame().y + 1)), loaded)


@pytest.mark.parametrize("name", ["many_levels", "three_effects"])
def test_a_clustered_fit_of_version_1_has_the_table_of_a_new_fit(name):
    table_text = str(bh.table(bh.load(FIXTURE_DIRECTORY / "v1" / f"{name}.json")))
    assert " clusters)" in table_text
    assert table_text == str(bh.table(fit_model(name)))


def test_pickles_of_version_1_load():
    content = (FIXTURE_DIRECTORY / "v1" / "matrix.json").read_bytes()
    pickled = b"\x80\x03cbetahat.storage\nloads\nB" + len(content).to_bytes(4, "little") + content + b"\x85R."
    assert_close(pickle.loads(pickled).coef, fit_model("matrix").coef)


@pytest.mark.parametrize("instruction_set", ["scalar", "avx2"])
def test_in_a_new_process_on_another_instruction_set(instruction_set, tmp_path, monkeypatch):
    fits = {name: fit_model(name) for name in MODELS}
    (tmp_path / "fits").write_bytes(pickle.dumps(fits))
    monkeypatch.setenv("BETAHAT_SIMD", instruction_set)
    script = f"""
        import json, pickle, sys
        sys.path.insert(0, {str(FIXTURE_DIRECTORY.parent)!r})
        from saved_models import MODELS, bh, collect_results
        fits = pickle.load(open({str(tmp_path / "fits")!r}, "rb"))
        for name, fit in fits.items():
            bh.anova(fit.with_vcov("iid"), MODELS[name]().with_vcov("iid"))
        print(json.dumps({{name: collect_results(fit) for name, fit in fits.items()}}))
    """
    for name, actual in json.loads(run_python(script)).items():
        assert_results_close(actual, collect_results(fits[name]))


def test_random_formulas():
    reference = json.loads((FIXTURE_DIRECTORY.parent / "reference" / "formulas_random.json").read_text())
    data, new_data = (pd.DataFrame(reference[part]).astype({"b": "boolean"}) for part in ("data", "new"))
    with warnings.catch_warnings(action="ignore", category=bh.BetahatWarning):
        for case in reference["cases"]:
            formula = case["formula"].replace("(`unit price` + `unit price` + `unit price`)^2", "`unit price`")
            fit = bh.lm(formula, data[case.get("columns", data.columns)], weights=case["weights"])
            loaded = round_trip_pickle(fit)
            assert str(loaded.summary()) == str(fit.summary())
            options = {"interval": "prediction", "unseen": "nan", "weights": 2}
            assert loaded.predict(new_data, **options).equals(fit.predict(new_data, **options))


KEY_CONVERTERS = {
    "uint64": lambda codes: codes.astype(np.uint64) + np.uint64(2**63),
    "int8": lambda codes: codes.astype(np.int8) - 2,
    "float32": lambda codes: codes.astype(np.float32) / 3,
    "infinite": lambda codes: np.where(codes == 0, np.inf, codes),
    "boolean": lambda codes: codes > 1,
    "nanoseconds": lambda codes: np.datetime64("2020-01-01", "ns") + codes,
    "zoned": lambda codes: pd.to_datetime(codes, unit="h", utc=True).tz_convert("Asia/Tokyo"),
    "dates": lambda codes: [datetime.date(2020, 1, 1 + int(day)) for day in codes],
    "durations": lambda codes: codes.astype("m8[s]"),
    "bytes": lambda codes: codes.astype("S3"),
    "text": lambda codes: pd.array(np.array(["", "\0", "\ud800", "😀", "a,b"], object)[codes], object),
    "periods": lambda codes: pd.period_range("2020", periods=5, freq="Q")[codes],
    "categories": lambda codes: pd.Categorical(codes.astype(np.int16), [4, 3, 2, 1, 0, 9]),
    "float32 categories": lambda codes: pd.Categorical(codes.astype(np.float32) / 3),
    "duration categories": lambda codes: pd.Categorical(codes.astype("m8[s]")),
    "intervals": lambda codes: pd.cut(codes, 3),
}


@pytest.mark.parametrize("kind", KEY_CONVERTERS)
def test_keys_of_absorbed_effects(data, kind):
    data = {"y": data.y.to_numpy(), "x": data.x.to_numpy(), "id": KEY_CONVERTERS[kind](data.firm.to_numpy() % 5)}
    fit = bh.lm("y ~ x | id", data)
    loaded = round_trip_pickle(fit)
    assert loaded.fixed_effects == fit.fixed_effects
    assert_close_normwise(loaded.predict(data), fit.fitted)


def test_unseen_levels_are_rejected_after_loading():
    for name, column, level in (("factors", "g", "new"), ("one_effect", "firm", 77)):
        loaded = round_trip_pickle(fit_model(name))
        rows = make_frame().iloc[:2].assign(**{column: level})
        with assert_raises_with(column, level):
            loaded.predict(rows)
        assert np.isnan(loaded.predict(rows, unseen="nan")).all()


def test_a_long_formula():
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=20), "x": rng.normal(size=20)}
    fit = bh.lm(f"y ~ I({' + '.join(['x'] * 3000)})", data)
    assert_close_normwise(round_trip_pickle(fit).predict(data), fit.fitted)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_the_frame_library_is_preserved(data, convert):
    assert type(round_trip_pickle(bh.lm("y ~ x", convert(data))).tidy()) is type(convert(data))


ROW_DEPENDENT_CALLS = {
    **{name: lambda fit, name=name: getattr(fit, name) for name in ("fitted", "residuals", "leverage", "dfbetas")},
    **{name: lambda fit, name=name: getattr(fit, name)() for name in ("predict", "augment", "model_matrix")},
    **{name: lambda fit, name=name: getattr(fit, name)() for name in ("breusch_pagan", "durbin_watson")},
    "with_vcov": lambda fit: fit.with_vcov("HC1"),
}


@pytest.mark.parametrize("name", ROW_DEPENDENT_CALLS)
def test_results_that_need_rows_raise_after_loading(name):
    with assert_raises_with("not stored"):
        ROW_DEPENDENT_CALLS[name](round_trip_pickle(fit_model("factors")))


def test_intervals_with_several_effects_need_the_rows():
    with assert_raises_with("not stored"):
        round_trip_pickle(fit_model("two_effects")).predict(make_frame(), interval="confidence")


def extract_floats(content):
    """Return every float in `content`, whether decimal text or base64-packed."""
    floats = [float(text) for text in re.findall(rb"-?\d+\.\d+(?:e[-+]\d+)?", content)]
    for text in re.findall(rb'"([A-Za-z0-9+/]{8,}=*)"', content):
        if len(text) % 4 != 0:
            continue
        packed = base64.b64decode(text)
        if len(packed) % 8 == 0:
            floats += np.frombuffer(packed).tolist()
    return np.array(floats)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x + z | firm", "y ~ x | firm + year"])
@pytest.mark.parametrize("missing_count", [0, 300])
def test_no_value_of_the_data_is_in_the_file(formula, missing_count, tmp_path):
    rng = np.random.default_rng(1)
    file_sizes = []
    for row_count in (1000, 20_000):
        values = dict(zip("yxzw", rng.uniform(1, 2, (4, row_count)), strict=True))
        values["y"][1 : 1 + missing_count] = np.nan  # The first block has one complete row.
        ids = {"firm": np.r_[rng.integers(0, 9, row_count - 1), 99], "year": rng.integers(0, 5, row_count)}
        bh.lm(formula, values | ids, weights=values["w"], cluster=np.arange(row_count) // 2).save(tmp_path / "fit")
        content = (tmp_path / "fit").read_bytes()
        assert not np.isin(extract_floats(content), np.concatenate(list(values.values()))).any()
        file_sizes.append(len(content))
    assert file_sizes[1] < 1.5 * file_sizes[0] < 10_000


@pytest.mark.parametrize("is_summarized", [False, True])
def test_saving_after_the_data_has_changed(data, is_summarized):
    X, y = data[["x", "z"]].to_numpy().copy(), data.y.to_numpy().copy()
    fit = bh.lm_fit(X, y)
    reference_fit = bh.lm_fit(X.copy(), y.copy())
    if is_summarized:
        fit.summary()
    y[:] = y[::-1] + 1
    loaded = round_trip_pickle(fit)
    lines, expected = (set(str(compared_fit.summary()).splitlines()) for compared_fit in (loaded, reference_fit))
    assert lines - expected == (set() if is_summarized else {"(not available: the data was not read again)"})
    assert bh.anova(loaded, reference_fit).df.iloc[1] == 0


class SinglePassSource(ExternalSource):
    is_single_pass = True

    def __init__(self, data):
        self.table = open_source(data)
        self.pass_count = 0

    def get_column_names(self):
        return self.table.get_column_names()

    def get_schema_batch(self, columns):
        return self.table.batch

    def reopen(self):
        return self

    def fold_batches(self, columns, work, merge):
        self.pass_count += 1
        return work(self.table.batch)


def test_saving_the_fit_of_a_stream_does_not_read_it_again(data):
    stream = SinglePassSource(data)
    fit = bh.lm("y ~ x", stream)
    assert str(round_trip_pickle(fit).summary()) == str(fit.summary())
    assert stream.pass_count == 1


class TwoBatchSource(SinglePassSource):
    is_single_pass = False
    is_disconnected = False

    def fold_batches(self, columns, work, merge):
        if self.is_disconnected:
            raise ConnectionError
        halves = np.array_split(np.arange(self.table.batch.row_count, dtype=np.uint32), 2)
        return merge(*(work(self.table.batch.take(row_indices)) for row_indices in halves))


def test_saving_before_and_after_the_source_disconnects(data):
    formula = "y ~ poly(x, 2) + g | firm"
    source = TwoBatchSource(data)
    saved_before_disconnect = round_trip_pickle(bh.lm(formula, source))
    saved_after_disconnect = bh.lm(formula, source)
    in_memory_fit = bh.lm(formula, data)
    source.is_disconnected = True
    assert str(saved_before_disconnect.summary()) == str(in_memory_fit.summary())
    assert bh.anova(saved_before_disconnect, in_memory_fit).df[1] == 0
    assert "was not read again" in str(round_trip_pickle(saved_after_disconnect).summary())
    assert_close_normwise(round_trip_pickle(saved_after_disconnect).predict(data), in_memory_fit.fitted)


def test_pickling_starts_no_work_on_a_cluster(data, tmp_path):
    source = SinglePassSource(data)
    source.is_single_pass = False
    source.is_distributed = True
    fit = bh.lm("y ~ x", source)
    pass_count = source.pass_count
    assert "was not read again" in str(round_trip_pickle(fit).summary())
    assert source.pass_count == pass_count
    fit.save(tmp_path / "fit.json")
    assert str(bh.load(tmp_path / "fit.json").summary()) == str(round_trip_pickle(fit).summary()) == str(fit.summary())


def test_dask_can_send_a_fit_to_its_partitions(data):
    fit = bh.lm("y ~ x + g", data)
    assert_close_normwise(dd.from_pandas(data, npartitions=3).map_partitions(fit.predict).compute(), fit.fitted)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_copies_keep_their_rows(data, duplicate):
    fit = bh.lm("y ~ x", data)
    fits = bh.lm_by("y ~ x", data, "g")
    assert_close_normwise(duplicate(fit).residuals, data.y - fit.predict(data))
    assert_close_normwise(duplicate(fits)["a"].residuals, bh.lm("y ~ x", data[data.g == "a"]).residuals)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_other_results_pickle(data, protocol):
    fit = bh.lm("y ~ x + g", data)
    values = [fit, fit.coef, fit.vif(), fit.summary(), fit.test("x = 1"), fit.breusch_pagan(), bh.table(fit)]
    unpickled = pickle.loads(pickle.dumps(values, protocol))
    assert list(map(repr, unpickled)) == list(map(repr, values))
    assert not unpickled[1].values.flags.writeable
    assert dict(unpickled[2].adjusted) == dict(fit.vif().adjusted)


def test_grouped_fits_pickle_their_results(data):
    fits = bh.lm_by("y ~ x", data, ["g", "year"], weights=data.w.to_numpy())
    loaded = round_trip_pickle(fits)
    assert loaded.tidy().equals(fits.tidy())
    assert loaded.glance().equals(fits.glance())
    assert list(loaded) == list(fits)
    with assert_raises_with("not stored", "dict(fits)"):
        loaded["a", 2000]
