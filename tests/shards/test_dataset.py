"""What a Dataset, or a fit that streams, refuses, and what it leaves on disk."""

import re
import sys
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from support import run_python, squared_error

import hornbeam as hb
from hornbeam._base.memory import cgroup_limits, resolve_memory_limit
from hornbeam._input.class_weight import exact_totals
from hornbeam._shards import size

Regressor, Classifier = hb.BoosterRegressor, hb.BoosterClassifier
_ROW = np.arange(1500)
TABLE = pl.DataFrame({"x": np.sin(_ROW), "k": _ROW % 5, "y": _ROW % 2, "w": 1.0 + _ROW % 3})


def batches(table, size=500):
    return (table[start : start + size] for start in range(0, len(table), size))


def changed(column, value, row=1204):
    return TABLE.with_columns(TABLE[column].cast(pl.Float64).scatter(row, value))


def unread():
    raise AssertionError("the source was read")
    yield


def read_no_further():
    yield TABLE
    yield from unread()


@pytest.fixture(scope="module")
def data():
    return hb.Dataset(TABLE, "y")


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (changed("y", None), {}, "target 'y' has at least 1 missing value.*row 1,204"),
        (changed("y", np.inf), {}, "infinite value, the first in row 1,204"),
        (changed("w", -1), {"sample_weight": "w"}, "negative value, the first in row 1,204"),
        (changed("w", 0, 1205), {"exposure": "w"}, "is 0 in row 1,205, where the target"),
        (TABLE, {"sample_weight": 0}, "sample_weight is zero in every row"),
        (TABLE, {"offset": np.ones(700)}, "X has at least 1,000 rows, but offset has 700"),
        (TABLE, {"offset": np.ones(1501)}, "X has 1,500 rows, but offset has 1,501"),
        (TABLE, {"class_weight": {0: 0, 1: 0}}, "leaves every row with weight 0"),
        (TABLE, {"class_weight": {2: 1}}, "names the class 2"),
        (TABLE.clear(), {}, "0 sample"),
    ],
)
def test_a_fault_is_placed_in_the_whole_source(table, arguments, message):
    with pytest.raises(ValueError, match=message):
        hb.Dataset(batches(table), "y", **arguments)


@pytest.mark.parametrize("limit", [1, None])
@pytest.mark.parametrize(
    ("later", "message"),
    [
        (TABLE.drop("k"), "starts at row 1,500 lacks the column 'k'"),
        (TABLE.drop("y"), "starts at row 1,500 lacks the column 'y'"),
        (TABLE.cast({"k": pl.String}), "'k'.*numeric.*text|'k'.*text.*numeric"),
        (TABLE.cast({"y": pl.String}), "in one batch and .* in another"),
        (
            TABLE.to_numpy(),
            "starts at row 1,500 is an array of 4 columns, but the first is a table",
        ),
        ("rows.csv", "must be a table, a 2D array or an .X, y. pair, but one is a str"),
        ((TABLE, TABLE["y"]), "pairs, and y is given too"),
    ],
)
def test_a_batch_that_does_not_follow_is_refused(later, message, limit):
    with pytest.raises((TypeError, ValueError), match=message):
        Classifier(n_estimators=1, memory_limit=limit).fit(iter([TABLE, later]), "y")


def test_a_leaked_target_is_judged_on_all_the_rows():
    X, y = TABLE.select("x", "k"), TABLE["k"].to_numpy()
    with pytest.raises(ValueError, match="column 'k' of X equals the target"):
        hb.Dataset(zip(batches(X, 50), batches(y, 50), strict=True))
    assert hb.Dataset(batches(X), np.where(_ROW == 1499, 0, y)).n_rows == 1500
    assert hb.Dataset(X[:5], y[:5]).n_rows == 5


@pytest.mark.parametrize(
    ("family", "table", "settings", "message"),
    [
        (Classifier, changed("y", 0.5), {}, "continuous.*0.5.*Use a regressor"),
        (
            Classifier,
            TABLE.with_columns(pl.col("y") + 2**60),
            {},
            "too large.*Convert them to text",
        ),
        (Regressor, TABLE.cast({"y": pl.String}), {}, "target 'y' must be numeric"),
        (Regressor, changed("y", -1), {"objective": "poisson"}, "negative in row 1,204"),
        (Regressor, TABLE[1:], {"objective": "gamma"}, "zero or negative in row 1,"),
    ],
)
def test_a_target_is_checked_against_the_estimator(family, table, settings, message):
    data = hb.Dataset(batches(table), "y")
    with pytest.raises(ValueError, match=message):
        family(n_estimators=1, **settings).fit(data)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_bin": 16}, "max_bin is 16, but the Dataset has max_bin=256"),
        ({"tree_method": "approx", "max_bin": 100}, "Pass max_bin=700 to the Dataset"),
        ({"class_weight": "balanced"}, "Pass class_weight='balanced' to the Dataset"),
        ({"scale_pos_weight": 2}, "Pass class_weight={0: 1.0, 1: 2.0} to the Dataset"),
        ({"features": ["k", "x", "w"]}, "Pass features= to the Dataset"),
        ({"ignore": "w"}, "Pass ignore= to the Dataset"),
        ({"categorical_features": [1]}, "Pass categorical_features= to the Dataset"),
    ],
)
def test_settings_that_disagree_with_the_dataset_are_refused(data, settings, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Classifier(n_estimators=1, **settings).fit(data)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_estimators": 1, "tree_method": "exact"}, "tree_method='exact' needs every row"),
        ({"n_estimators": 1, "objective": squared_error}, "a function needs every row"),
    ],
)
def test_what_needs_memory_is_refused_before_the_long_read(data, settings, message, monkeypatch):
    monkeypatch.setattr(size, "_MOST_ROWS", 1000)
    with pytest.raises(ValueError, match=message):
        Regressor(**settings).fit(data)
    with pytest.raises(ValueError, match=f"does not fit in memory_limit.*{message}"):
        Regressor(**settings, memory_limit="1kB").fit(read_no_further(), "y")


@pytest.mark.parametrize("name", ["groups", "time"])
def test_a_dataset_is_not_tuned_in_disregard_of_its_order(data, name):
    with pytest.raises(ValueError, match=f"{name} does not apply.*eval_set"):
        Regressor().fit(data, **{name: "k"})


def test_a_lone_row_of_a_class_is_trained_on():
    data = hb.Dataset(TABLE.with_columns(y=_ROW == 0), "y")
    assert 0 < Classifier().fit(data).predict_proba(TABLE)[:, 1].mean() < 2 / len(TABLE)


def test_arithmetic_is_continued_on_a_source_but_not_on_its_bins(data):
    table = TABLE.with_columns(y=pl.col("x") / pl.col("w"))
    earlier = Regressor(n_estimators=1, derived_columns=[["ratio", "x", "w"]]).fit(table, "y")
    model = Regressor(n_estimators=1, memory_limit="1kB")
    with pytest.raises(ValueError, match="init_model has derived columns that need values"):
        model.fit(data, init_model=earlier)
    model.fit(table.lazy(), "y", init_model=earlier)
    assert model.model_.n_trees == 2


def test_only_boosters_of_single_rows_take_a_dataset(data):
    others = [name for name in hb.__all__ if name.endswith(("Regressor", "Ranker"))]
    for name in set(others) - {"BoosterRegressor"}:
        with pytest.raises(TypeError, match="serves only to fit BoosterClassifier"):
            getattr(hb, name)().fit(data)
    model = Regressor(n_estimators=1).fit(data)
    with pytest.raises(TypeError, match="a Dataset holds bins"):
        model.predict(data)
    with pytest.raises(TypeError, match="a Dataset holds bins"):
        model.fit(TABLE, "y", eval_set=data)
    with pytest.raises(ValueError, match="sample_weight does not apply to a fit on a Dataset"):
        model.fit(data, sample_weight="w")
    with pytest.raises(ValueError, match="ranking needs every row"):
        hb.BoosterRanker(n_estimators=1, memory_limit=1).fit(TABLE.lazy(), "y", groups="k")


def test_an_evaluation_dataset_is_checked(data):
    for held, message in [
        (hb.Dataset(TABLE[:99], "y"), r"eval_set\[0\]: its bins are not.*reference="),
        (hb.Dataset(changed("y", 2), reference=data), "class 2.0, which no training row has"),
        (hb.Dataset(TABLE, offset=1, reference=data), "only one of it and the training rows has"),
        (
            hb.Dataset(TABLE, sample_weight=_ROW % 2, reference=data),
            "all its rows are of one class",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            Classifier(n_estimators=1, eval_metric="auc").fit(data, eval_set=held)
    with pytest.raises(ValueError, match="needs targets other than 0"):
        Regressor(n_estimators=1, eval_metric="mape").fit(data, eval_set=[data])
    with pytest.raises(ValueError, match="max_bin does not apply with reference="):
        hb.Dataset(unread(), max_bin=9, reference=data)


def test_a_model_of_other_bins_is_not_continued(data):
    earlier = Regressor(n_estimators=3).fit(TABLE.with_columns(pl.col("x") * 0.77)[:99], "y")
    with pytest.raises(ValueError, match="init_model"):
        Regressor(n_estimators=1).fit(data, init_model=earlier)


def test_a_wide_sparse_source_is_refused_and_not_made_dense():
    X = sparse.eye_array(10, 1_000_000, format="csr")
    with pytest.raises(ValueError, match="sparse matrix of 1,000,000 columns"):
        hb.Dataset(X, np.arange(10))


def test_stale_shards_are_replaced_only_on_request(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    hb.Dataset(TABLE, "y", directories=tmp_path)
    with pytest.raises((OSError, ValueError), match=f"{re.escape(str(tmp_path))}.*overwrite"):
        hb.Dataset(unread(), "y", directories=tmp_path)
    with pytest.raises(ValueError, match="missing value"):
        hb.Dataset(batches(changed("y", None)), "y", directories=tmp_path, overwrite=True)
    assert hb.Dataset.open(tmp_path).n_rows == 1500
    hb.Dataset(TABLE[:7], "y", ignore="w", directories=tmp_path, overwrite=True)
    assert repr(hb.Dataset.open(tmp_path)) == "<Dataset of 7 rows and 2 features>"
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["hornbeam.blocks", "hornbeam.manifest"])
@pytest.mark.parametrize("damage", ["flipped", "cut", "absent"])
def test_a_damaged_file_is_named(name, damage, tmp_path):
    hb.Dataset(TABLE, "y", directories=tmp_path)
    content = bytearray((tmp_path / name).read_bytes())
    content[len(content) // 2] ^= 4
    (tmp_path / name).unlink()
    if damage != "absent":
        (tmp_path / name).write_bytes(content if damage == "flipped" else content[:99])
    with pytest.raises((OSError, ValueError), match=re.escape(str(tmp_path))) as caught:
        Regressor(n_estimators=1).fit(hb.Dataset.open(tmp_path))
    assert name in str(caught.value)


def test_a_missing_directory_is_named(tmp_path):
    folders = [tmp_path / "one", tmp_path / "two"]
    hb.Dataset(TABLE, "y", directories=folders)
    folders[1].rename(tmp_path / "moved")
    with pytest.raises((OSError, ValueError), match=re.escape(str(folders[1]))):
        hb.Dataset.open(folders)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_and_a_killed_writer(tmp_path):
    code = """
        import os, resource, signal, sys
        import numpy as np
        import hornbeam as hb

        folder, X = sys.argv[1], np.random.default_rng(0).normal(size=(20_000, 10))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        for place in [{"memory_limit": 1}, {"directories": folder + "/full"}]:
            try:
                hb.Dataset(X, X[:, 0], **place)
            except OSError as error:
                print(error, flush=True)
        if os.fork() == 0:
            # Left to its default, this signal kills the writer as it passes the limit.
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            hb.Dataset(X, X[:, 0], directories=folder + "/killed")
            os._exit(0)
        print(os.WIFSIGNALED(os.wait()[1]))
    """
    temporary, killed = tmp_path / "temporary", tmp_path / "killed"
    temporary.mkdir()
    lines = run_python(code, tmp_path, TMPDIR=str(temporary)).splitlines()
    assert str(temporary) in lines[0]
    assert str(tmp_path / "full" / "hornbeam.blocks") in lines[1]
    assert lines[2] == "True"
    assert list(temporary.iterdir()) == list(tmp_path.glob("full/*")) == []
    with pytest.raises((OSError, ValueError), match=re.escape(str(killed))):
        hb.Dataset.open(killed)
    assert hb.Dataset(TABLE, "y", directories=killed, overwrite=True).n_rows == 1500


@pytest.mark.skipif(sys.platform != "linux", reason="finds nameless files in /proc")
def test_an_interrupt_leaves_no_temporary_file(tmp_path, monkeypatch):
    def open_files():
        return [fd for fd in Path("/proc/self/fd").iterdir() if tmp_path in fd.resolve().parents]

    def interrupted():
        yield from [TABLE] * 200
        assert open_files()
        raise KeyboardInterrupt

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with suppress(KeyboardInterrupt):
        Regressor(n_estimators=1, memory_limit=1).fit(interrupted(), "y")
    assert open_files() == list(tmp_path.iterdir()) == []


def test_class_totals_are_exact():
    rng = np.random.default_rng(0)
    codes, weights = rng.integers(0, 3, 500), 10.0 ** rng.uniform(-323, 300, 500)
    weights[::7] = 0
    exact = [sum(map(Fraction, weights[codes == code])) for code in range(4)]
    unit = exact_totals(np.zeros(1, int), np.ones(1), 1)[0]
    assert [Fraction(total, unit) for total in exact_totals(codes, weights, 4)] == exact


def test_memory_limits():
    sizes = {"512MB": 512 * 10**6, "2GiB": 2**31, " 1.5 gb": 15 * 10**8, "64": 64, 1e3: 1000}
    assert {size: resolve_memory_limit(size) for size in sizes} == sizes
    for bad in ["lots", "-1MB", "5iB", 0, float("nan"), True, [1]]:
        with pytest.raises((TypeError, ValueError), match="memory_limit must be a number of bytes"):
            Regressor(memory_limit=bad).fit(unread(), "y")


def test_every_control_group_above_the_process_limits_it(tmp_path):
    files = {
        "proc/self/cgroup": "0::/pod/job\n4:memory:/old\n3:cpu:/other\n",
        "sys/fs/cgroup/pod/job/memory.max": "max\n",
        "sys/fs/cgroup/pod/memory.max": "700\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "900\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cgroup_limits(tmp_path)) == [700, 900]
