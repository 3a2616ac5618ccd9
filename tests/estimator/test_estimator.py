"""What every estimator shares: saving, seeds, failed fits, progress and imports."""

import io
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from support import TREES, run_python, saved_bytes, scores

import hornbeam as hb
from hornbeam._base import progress as _progress
from hornbeam._model import file


def test_load_gives_back_the_estimator(family, tmp_path):
    table = family.table(n_classes=3)
    model = family.estimator(ignore=["b"], n_jobs=1, verbose=False).fit(table, "y")
    saved = saved_bytes(model, tmp_path)
    loaded = hb.load(tmp_path / "bytes.hornbeam")
    assert type(loaded) is family.estimator
    assert loaded.get_params() == model.get_params() | {"n_jobs": None, "verbose": None}
    for name in model._results:
        assert_equal(getattr(loaded, name), getattr(model, name))
    assert_array_equal(scores(loaded, table), scores(model, table))
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    assert saved_bytes(loaded, tmp_path) == saved


def test_settings_in_any_container_are_saved(family, tmp_path):
    table = family.table()
    names, state = table.to_pandas().columns[:2], np.random.RandomState(0)
    model = family.plain(features=names, max_depth=np.int64(3), random_state=state)
    model.fit(table, "y").save(tmp_path / "model")
    expected = {"features": ["a", "b"], "max_depth": 3, "random_state": None}
    assert hb.load(tmp_path / "model").get_params().items() >= expected.items()


def test_a_subclass_is_saved_as_its_base(family, tmp_path):
    class Mine(family.estimator):
        pass

    Mine(**family.plain_settings).fit(*family.numeric()).save(tmp_path / "model")
    assert type(hb.load(tmp_path / "model")) is family.estimator


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record | {"holds": "tree model"}, "holds a model but no estimator"),
        (lambda record: {"holds": record["holds"]}, "its record of the estimator is incomplete"),
        (lambda record: record | {"class": "collections.Counter"}, "uses 'collections.Counter'"),
        (lambda record: record | {"class": "compare"}, "uses 'compare'"),
        (lambda record: record | {"settings": {"newer": 1}}, "uses 'newer'"),
        (lambda record: record | {"results": {}}, "is damaged"),
    ],
)
def test_load_checks_the_record(family, tmp_path, change, message):
    path = tmp_path / "model"
    family.plain().fit(*family.numeric()).save(path)
    file.write(path, change(file.read(path)))
    with pytest.raises(ValueError, match=message):
        hb.load(path)


def test_a_failed_fit_changes_nothing(family):
    X, y = family.numeric()
    for model in (family.plain(), family.plain().fit(family.table(), "y")):
        before = dict(vars(model))
        with pytest.raises(ValueError, match="sample_weight"):
            model.fit(X, y, sample_weight=-np.ones(len(y)))
        assert vars(model) == before


def test_the_seed_decides_the_draws(family):
    X, y = family.numeric()

    def fitted(seed):
        model = family.sampling(random_state=seed).fit(X, y)
        # Different folds often choose the same subtree.
        return (model.cp_table_.to_numpy() if family in TREES else scores(model, X)).tobytes()

    assert fitted(1) == fitted(1) != fitted(2**64 - 1)
    assert fitted(None) != fitted(None)
    state = np.random.RandomState(5)
    assert fitted(np.random.RandomState(5)) == fitted(state) != fitted(state)


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("stream", "verbose", "quiet_seconds", "shows"),
    [
        (Terminal, None, 0, True),
        (Notebook, None, 0, True),
        (Terminal, None, 3600, False),
        (Terminal, False, 0, False),
        (io.StringIO, None, 0, False),
        (io.StringIO, True, 3600, True),
    ],
)
def test_when_the_bar_shows(family, monkeypatch, stream, verbose, quiet_seconds, shows):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(sys, "stderr", stream())
    family.plain(verbose=verbose).fit(*family.numeric())
    assert ("100%" in sys.stderr.getvalue()) if shows else (sys.stderr.getvalue() == "")


def test_serving_imports_neither_sklearn_nor_polars(family, tmp_path):
    X, y = family.numeric()
    model = family.plain().fit(X, y)
    model.save(tmp_path / "model")
    code = """
        import sys, numpy, hornbeam
        print(hornbeam.Model.load(sys.argv[1]).predict(numpy.ones((1, 4))).tolist())
        assert not {"sklearn", "polars", "pandas", "scipy"} & sys.modules.keys()
    """
    assert run_python(code, tmp_path / "model") == str(model.predict(np.ones((1, 4))).tolist())


def test_every_public_name_resolves():
    assert all(hasattr(hb, name) for name in hb.__all__)
    assert {name for names in hb._HOMES.values() for name in names} - set(dir(hb)) == {"unpickle"}
    assert not hasattr(hb, "Boster")
