"""Modified or corrupt files are rejected, and a failed save preserves the existing file."""

import hashlib
import json
import os
import warnings

import numpy as np
import pytest

import betahat as bh
from assertions import assert_close, assert_raises_with
from betahat.serialization.document import MAX_BYTES
from betahat.storage import loads
from saved_models import FIXTURE_DIRECTORY, make_new_rows


def read_fixture(name):
    return (FIXTURE_DIRECTORY / "v1" / f"{name}.json").read_bytes()


def serialize_with_checksum(document):
    """Serialize `document` with the checksum that docs/saved-format.md defines."""
    fields = {name: value for name, value in document.items() if name != "sha256"}
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    return json.dumps(fields | {"sha256": digest}).encode()


@pytest.fixture
def load_bytes(tmp_path):
    def write_and_load(content):
        (tmp_path / "model.json").write_bytes(content)
        return bh.load(tmp_path / "model.json")

    return write_and_load


def test_reformatted_json_loads_identically(load_bytes):
    content = read_fixture("three_effects")
    text = json.dumps(json.loads(content), indent=4, sort_keys=True, ensure_ascii=False).replace("\n", "\r\n")
    assert str(load_bytes(text.encode("utf-8-sig")).summary()) == str(load_bytes(content).summary())


def test_every_truncation_is_rejected(load_bytes):
    content = read_fixture("matrix").rstrip()
    for byte_count in range(0, len(content), 7):
        with assert_raises_with("model.json", "damaged"):
            load_bytes(content[:byte_count])


def test_a_flipped_bit_is_rejected_or_changes_nothing():
    content = read_fixture("matrix")
    for index in range(len(content)):
        corrupted = bytearray(content)
        corrupted[index] ^= 1 << index % 8
        try:
            loads(bytes(corrupted))
        except bh.BetahatError:
            continue
        assert json.loads(corrupted) == json.loads(content)


def test_an_edited_field_is_rejected(load_bytes):
    document = json.loads(read_fixture("factors"))
    document["coefficients"]["estimates"][1] += 1
    with assert_raises_with("checksum"):
        load_bytes(json.dumps(document).encode())
    with assert_raises_with("coefficients.estimates"):
        load_bytes(serialize_with_checksum(document))


def test_a_newer_format_version_suggests_upgrading(load_bytes):
    with assert_raises_with("version 99", "newer", "pip install ."):
        load_bytes(b'{"format": "betahat-fit", "version": 99}')


INVALID_FILES = {
    "empty": (b"", "not a saved fit"),
    "csv": (b"y,x\n1,2\n", "not a saved fit"),
    "pickle": (b"\x80\x04N.", "not a saved fit"),
    "other json": (b'{"a": 1}', "Fit.save"),
    "not utf-8": (b'{"\xff": 1}', "JSON"),
    "nested": (b'{"a":' + b"[" * 500_000 + b"]" * 500_000 + b"}", "nested"),
    "many values": (b'{"a":[' + b"0," * 3_000_000 + b"0]}", "values"),
    "unterminated string": (b'{"' + b'\\"' * 500_000, "JSON"),
    "long number": (b'{"a":' + b"9" * 1_000_000 + b"}", "JSON"),
    "nan": (b'{"format": "betahat-fit", "version": 1, "a": NaN}', "JSON"),
    "non-integer version": (b'{"format": "betahat-fit", "version": "1"}', "version"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_files_are_rejected(load_bytes, name):
    content, phrase = INVALID_FILES[name]
    with assert_raises_with("model.json", phrase):
        load_bytes(content)


def test_a_file_above_the_size_limit_is_not_read(tmp_path):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with assert_raises_with("too large"):
        bh.load(tmp_path / "big")
    (tmp_path / "big").unlink()


def test_invalid_paths_are_rejected(tmp_path):
    fit = loads(read_fixture("matrix"))
    for call in (bh.load, fit.save):
        with assert_raises_with("fit.json"):
            call(tmp_path / "absent" / "fit.json")
        with assert_raises_with("not a regular file"):
            call(tmp_path)
        with assert_raises_with("path"):
            call(3)


def iter_fields(value):
    """Yield (container, key) for every nested field; of a list, only the first three entries."""
    entries = value.items() if isinstance(value, dict) else enumerate(value[:3])
    for key, child in entries:
        yield value, key
        if isinstance(child, dict | list):
            yield from iter_fields(child)


def make_substitutes(value):
    if isinstance(value, bool):
        return [not value, 1]
    if isinstance(value, int):
        return [None, -1, 0, value + 1, 2**40]
    if isinstance(value, float):
        return [None, 0.0, -1e308, "nan", "inf"]
    if isinstance(value, str):
        return [[], "", value[32:], value * 2, "/" * len(value), "poly(x, 2)", "number", "unused"]
    if isinstance(value, list):
        return [None, {}, [], value[1:], value * 2, value[::-1]]
    return [None, {}, []]


@pytest.mark.parametrize("name", ["factors", "learned", "aliased", "one_effect", "three_effects"])
def test_invalid_fields_with_a_valid_checksum_raise_only_betahat_errors(name):
    document = json.loads(read_fixture(name))
    rejection_count = 0
    rows = make_new_rows(loads(read_fixture(name)))
    operations = [
        lambda fit: (str(fit.summary()), str(bh.table(fit)), fit.fixed_effects, fit.vcov),
        lambda fit: (fit.predict(rows), fit.predict(rows, interval="prediction")),
        lambda fit: (fit.anova(type=2), fit.vif()),
    ]
    for container, key in list(iter_fields(document)):
        original = container[key]
        for substitute in make_substitutes(original):
            container[key] = substitute
            for operation in operations:
                try:
                    with warnings.catch_warnings(action="ignore"):
                        operation(loads(serialize_with_checksum(document)))
                except bh.BetahatError:
                    rejection_count += 1
        container[key] = original
    assert rejection_count > 500


def test_an_expression_cannot_run_code(tmp_path):
    document = json.loads(read_fixture("factors"))
    marker_path = tmp_path / "ran"
    document["design"]["offsets"] = [{"expression": f"open({marker_path.as_posix()!r}, 'w')"}]
    loaded = loads(serialize_with_checksum(document))
    with assert_raises_with("no function 'open'"):
        loaded.predict(make_new_rows(loaded))
    assert not marker_path.exists()


def test_a_file_that_could_not_be_loaded_is_not_written(tmp_path, monkeypatch):
    fit = loads(read_fixture("matrix"))
    monkeypatch.setattr("betahat.serialization.document.MAX_VALUES", 50)
    with assert_raises_with("cannot be saved"):
        fit.save(tmp_path / "fit.json")
    assert not list(tmp_path.iterdir())


def test_a_failed_save_preserves_the_existing_file(tmp_path, monkeypatch):
    path = tmp_path / "fit.json"
    path.write_text("old")

    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with assert_raises_with("fit.json", "No space"):
        loads(read_fixture("matrix")).save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_saving_preserves_symlinks_and_permissions(tmp_path):
    path = tmp_path / "fit.json"
    link = tmp_path / "latest.json"
    fit = loads(read_fixture("matrix"))
    path.touch(0o600)
    link.symlink_to(path)
    fit.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert_close(bh.load(path).coef, np.asarray(fit.coef), 0)
