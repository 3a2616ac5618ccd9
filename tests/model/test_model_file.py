"""Saving and loading a `Model`."""

import datetime as dt
import errno
import math
import os
import pickle
import stat
import struct
import subprocess
import sys
import zlib
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam import _core
from hornbeam._model import file

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")

X = np.random.default_rng(0).normal(size=(400, 3))


@pytest.fixture(scope="module")
def model():
    return hb.BoosterClassifier(n_estimators=20).fit(X, X[:, 0] > X[:, 1]).model_


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.hornbeam")
    return tmp_path / "model.hornbeam"


def run_python(code, *arguments):
    command = [sys.executable, "-B", "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_loaded_model_predicts_and_saves_the_same(model, path):
    saved = path.read_bytes()
    loaded = hb.Model.load(path)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    loaded.save(str(path))
    assert path.read_bytes() == saved


def test_infinity_is_unchanged_by_saving(path):
    x = np.array([[3], [np.inf], [np.nan]])
    settings = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0}
    hb.BoosterRegressor(**settings).fit(x, [0, 0, 1]).save(path)
    assert hb.Model.load(path).predict(x) == pytest.approx([0, 0, 1], abs=1e-6)


LABELS = [
    np.array([False, True]),
    np.array([-3, 7], dtype=np.int8),
    np.array([0, 2**64 - 1], dtype=np.uint64),
    np.array([0.1, np.inf], dtype=np.float32),
    np.array(["", "年"], dtype="U9"),
    np.array([b"a", b"\xff"]),
    np.array(["2020-01-01", "2021-01-01"], dtype="datetime64[ns]"),
    np.array([1, 2], dtype="timedelta64[D]"),
    *(
        np.array(pair, dtype=object)
        for pair in [
            ["a\0", "\ud800"],
            [False, True],
            [1, 10**30],
            [0.1, -math.inf],
            [b"a", b"\xff"],
            [np.int16(1), np.str_("b")],
            [Decimal("1.10"), Decimal(2)],
            [dt.date(2020, 1, 1), dt.datetime(2020, 1, 1, 5, tzinfo=dt.UTC)],
            [dt.time(1, 2), dt.timedelta(days=-1, microseconds=1)],
        ]
    ),
]
if hasattr(np.dtypes, "StringDType"):
    LABELS.append(np.array(["a", "年"], dtype="T"))


@pytest.mark.parametrize("labels", LABELS, ids=ascii)
def test_labels_keep_their_type(model, path, labels):
    hb.Model(model._native, labels).save(path)
    loaded = hb.Model.load(path)
    assert_array_equal(loaded.predict(X), labels[model.predict(X).astype(int)], strict=True)
    assert list(map(type, loaded.classes_)) == list(map(type, labels))


def test_other_labels_can_only_be_pickled(model, path):
    exotic = hb.Model(model._native, np.array([Fraction(1, 3), Fraction(1, 2)]))
    with pytest.raises(TypeError, match=r"cannot save the class label Fraction\(1, 3\)"):
        exotic.save(path)
    assert_array_equal(pickle.loads(pickle.dumps(exotic)).classes_, exotic.classes_)


def test_an_estimators_state_travels_with_the_model(model, path):
    record = file.read(path)
    assert record.keys() == {"holds", "model"}
    state = {"z": [math.inf, math.nan, 0.1], "a": {"年": None}, "b": b"\xff", "c": np.eye(2)}
    file.write(path, record | {"state": state})
    assert repr(file.read(path)["state"]) == repr(state)
    assert hb.Model.load(path).n_trees == 20


def as_version_3(data):
    fields = struct.pack("<I", 3) + data[12:24]
    return data[:8] + fields + struct.pack("<I", zlib.crc32(fields)) + data[28:]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:99] + bytes([data[99] ^ 4]) + data[100:], "damaged.*checksum"),
        (as_version_3, r"newer format \(version 3\)"),
        (pickle.dumps, "not a hornbeam model file"),
    ],
)
def test_a_bad_file_says_what_is_wrong(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=rf"model\.hornbeam.*{message}"):
        hb.Model.load(path)


def with_classes(classes):
    model = '{"core": {"$attachment": 0}, "classes": ' + classes + "}"
    return '{"holds": "tree model", "model": ' + model + "}"


@pytest.mark.parametrize(
    "metadata",
    [
        "",
        "[]",
        "[" * 100_000,
        '{"holds": "tree model", "model": 3}',
        with_classes("null"),
        with_classes('{"$array": [{"dtype": "|u1", "attachment": 1}, [16]]}'),
        with_classes('{"$array": [{"dtype": "|O", "attachment": 1}, [2]]}'),
        with_classes('{"$array": [{"dtype": "<u8", "attachment": 2}, [2]]}'),
        with_classes('{"$array": [{"dtype": "<u8", "attachment": 1}, [2000000000000]]}'),
        with_classes('[{"$attachment": 1}, {"$attachment": 1}]'),
    ],
    ids=lambda metadata: metadata[-40:],
)
def test_bad_metadata_is_a_value_error(model, path, metadata):
    _core.save_file(str(path), metadata, [model._native, b"\1" * 16])
    with pytest.raises(ValueError, match="metadata is invalid"):
        hb.Model.load(path)


@posix
def test_bad_paths_are_the_usual_os_errors(model, tmp_path):
    for use in (model.save, hb.Model.load):
        with pytest.raises(FileNotFoundError, match="absent"):
            use(tmp_path / "absent" / "model")
        with pytest.raises(IsADirectoryError):
            use(tmp_path)
    assert list(tmp_path.iterdir()) == []


SAVE_ON_A_FULL_DISK = """
import resource, signal, sys
import hornbeam as hb
model = hb.Model.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
model.save(sys.argv[1])
"""


@posix
def test_a_failed_save_leaves_the_old_file_and_nothing_else(path):
    old = path.read_bytes()
    assert f"[Errno {errno.EFBIG}]" in run_python(SAVE_ON_A_FULL_DISK, path, "SIG_IGN").stderr
    assert path.read_bytes() == old
    assert list(path.parent.iterdir()) == [path]


@posix
def test_dying_in_a_save_leaves_the_old_file(path):
    old = path.read_bytes()
    assert run_python(SAVE_ON_A_FULL_DISK, path, "SIG_DFL").returncode < 0
    assert path.read_bytes() == old


@posix
def test_permissions_are_those_of_an_ordinary_write(model, path):
    ordinary = path.with_name("ordinary")
    ordinary.touch()
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o660)
    model.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o660


@posix
def test_a_link_is_written_through(model, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    os.symlink("target", "link")
    for _ in ("dangling", "whole"):
        model.save("link")
        assert os.path.islink("link")
        assert path.with_name("target").read_bytes() == path.read_bytes()


def test_serving_imports_neither_scikit_learn_nor_polars(path):
    code = """
import sys
import numpy as np
import hornbeam as hb
hb.Model.load(sys.argv[1]).predict(np.zeros((2, 3)))
print(sorted({"sklearn", "polars", "pandas", "scipy"} & set(sys.modules)))
"""
    result = run_python(code, path)
    assert result.stdout == "[]\n", result.stderr
