"""Running out of memory, staying within `memory_limit`, and panics."""

import pickle
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from support import Forked, model_bytes, run_python

import hornbeam as hb
from hornbeam import _core
from hornbeam._base import memory_checks as _needs
from hornbeam._base.memory import cgroup_limits, free_memory
from hornbeam._input import ids, queries
from hornbeam._shards import size, spooling
from hornbeam._shards.plan import BinningPlan
from hornbeam._shards.source import Selection

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux says what is free")

LEAVE = """
        import resource, numpy as np, polars as pl, hornbeam as hb

        def leave(n_bytes):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + n_bytes, resource.RLIM_INFINITY))

        def outcome(model, *rows):
            try:
                return type(model.fit(*rows)).__name__
            except MemoryError as error:
                return str(error)
"""


@linux
@pytest.mark.parametrize(
    "model",
    [
        "BoosterRegressor()",
        "BoosterRegressor(n_estimators=2)",
        "BoosterRegressor(n_estimators=2, tree_method='exact')",
        "RandomForestRegressor()",
        "DecisionTreeRegressor()",
        "AdaBoostRegressor()",
        "GradientBoostingRegressor()",
    ],
)
def test_a_fit_that_is_too_large_is_refused(model):
    code = f"""{LEAVE}
        X = np.random.default_rng(0).random((1_000_000, 20), dtype=np.float32)
        leave(40_000_000)
        print(outcome(hb.{model}.set_params(n_jobs=1), X, X[:, 0]))
    """
    message = Forked(code).last_line()
    assert "MB to train on 1,000,000 rows of 20 features" in message
    assert "Pass fewer rows" in message


@linux
@pytest.mark.parametrize("model", ["BoosterRegressor(n_jobs=2)", "RandomForestRegressor(n_jobs=2)"])
@pytest.mark.parametrize("megabytes", [1, 12, 30, 70, 140])
def test_a_tiny_fit_under_a_tight_limit_ends_well_or_is_refused(model, megabytes):
    code = f"""{LEAVE}
        X, model = np.random.default_rng(0).random((200, 4)), hb.{model}
        leave({megabytes}_000_000)
        print(outcome(model, X, X[:, 0]))
    """
    expected = "26 MB to start training with n_jobs=2" if megabytes < 26 else "Regressor"
    assert expected in Forked(code).last_line()


@linux
def test_a_forest_that_outgrows_memory_is_stopped_and_a_smaller_one_fits():
    code = f"""{LEAVE}
        X = np.random.default_rng(0).random((20_000, 2))
        leave(150_000_000)
        large, small = (hb.RandomForestRegressor(n, n_jobs=1) for n in (5000, 3))
        print(outcome(large, X, X.sum(axis=1)), outcome(small, X, X.sum(axis=1)))
    """
    message = Forked(code).last_line()
    assert "of 5,000 trees" in message
    assert message.endswith("RandomForestRegressor")


@linux
def test_a_small_fit_starts_in_memory_that_was_freed_but_is_still_mapped():
    code = f"""{LEAVE}
        X = np.random.default_rng(0).random((20_000, 2))
        model = hb.RandomForestRegressor(3, n_jobs=1)
        blocks = [bytearray(50_000) for _ in range(4000)]
        del blocks[:-1]
        leave(8_000_000)
        print(outcome(model, X, X.sum(axis=1)))
    """
    assert Forked(code).last_line() == "RandomForestRegressor"


def test_columns_that_are_mostly_zero_are_not_taken_for_dense(monkeypatch):
    X = np.eye(200, dtype=np.float32)[np.arange(20_000) % 200]
    monkeypatch.setattr(_needs, "free_memory", lambda: 50e6)
    hb.DecisionTreeRegressor(max_depth=1, n_jobs=1).fit(X, X[:, 0])
    with pytest.raises(MemoryError):
        hb.DecisionTreeRegressor(max_depth=1, n_jobs=1).fit(X + 1, X[:, 0])


def test_distinct_labels_count_and_repeated_ones_do_not(monkeypatch):
    row, model = pl.int_range(200_000), hb.BoosterRegressor(n_estimators=1)
    table = pl.select(y=row % 2, id=pl.format("u{}", row), shop=pl.format("s{}", row % 9))
    monkeypatch.setattr(_needs, "free_memory", lambda: 15e6)
    model.fit(table.drop("id"), "y")
    with pytest.raises(MemoryError, match="200,000 rows of 2 features"):
        model.fit(table, "y")


@pytest.mark.parametrize(
    "settings",
    [
        {"colsample_bytree": 1.0},
        {"multi_strategy": "multi_output_tree"},
        {"subsample": 0.5, "n_jobs": 2},
    ],
)
def test_each_tree_that_is_held_at_one_time_counts(monkeypatch, settings):
    X = np.random.default_rng(0).random((100_000, 10), dtype=np.float32)
    y = (X[:, 0] * 12).astype(int)
    model = hb.BoosterClassifier(n_estimators=1, max_depth=1, colsample_bytree=0.5, n_jobs=1)
    monkeypatch.setattr(_needs, "free_memory", lambda: 19e6)
    model.fit(X, y)
    with pytest.raises(MemoryError, match="100,000 rows of 10 features"):
        model.set_params(**settings).fit(X, y)


def test_fits_at_the_same_time_need_their_sum(monkeypatch):
    table = _core.Table.learn(np.zeros((2, 1)), None, [], 1)
    monkeypatch.setattr(_needs, "free_memory", lambda: 1.5e9)
    with _needs.claim(table, 1e9), pytest.raises(MemoryError), _needs.claim(table, 1e9):
        pass
    with _needs.claim(table, 1e9):
        pass


def test_a_query_that_does_not_fit_is_not_collected(monkeypatch):
    query = pl.LazyFrame({"x": np.arange(3e6), "y": 1.0})
    monkeypatch.setattr(queries, "free_memory", lambda: 1e6)
    for model in (hb.DecisionTreeRegressor(), hb.Ridge()):
        with pytest.raises(MemoryError, match="LazyFrame does not fit in memory: its first"):
            model.fit(query, "y")


@linux
def test_the_default_limit_sees_the_address_space():
    code = f"""{LEAVE}
        leave(200_000_000)
        print(hb._base.memory.resolve_memory_limit(None))
    """
    assert 90e6 < int(Forked(code).last_line()) <= 101e6


def test_what_control_groups_leave(tmp_path):
    files = {
        "proc/self/cgroup": "0::/job\n",
        "proc/meminfo": "MemAvailable:   9 kB\nSwapFree:   1 kB\n",
        "sys/fs/cgroup/job/memory.max": "700\n",
        "sys/fs/cgroup/job/memory.high": "500\n",
        "sys/fs/cgroup/job/memory.swap.max": "0\n",
        "sys/fs/cgroup/job/memory.stat": "anon 100\nfile 550\nshmem 50\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cgroup_limits(tmp_path)) == [700, 500]
    assert free_memory(tmp_path) == 550
    (tmp_path / "sys/fs/cgroup/job/memory.max").write_text("max\n")
    assert free_memory(tmp_path) == 10 * 1024


def test_a_panic_is_an_ordinary_exception():
    table = _core.Table.learn(np.zeros((2, 1)), None, [], 1)
    with pytest.raises(RuntimeError, match="out of bounds") as caught:
        table.revised([(9, _core.Revision.empty())])
    assert type(pickle.loads(pickle.dumps(caught.value))) is _core.PanicException
    assert not issubclass(pl.exceptions.PanicException, _core.PanicException)


N_LABELS = 30_000
# Each gives the label of a row, and says whether the labels that are rare can be dropped.
LABELS = {
    "ids": (lambda row: str(uuid.UUID(int=row * 7919**9 % 2**128)), True),
    "digits": (str, True),
    "padded digits": (lambda row: f"{row:06}", True),
    "padded digits and words": (
        lambda row: f"{row:06}" if row % 9 else ["", "guest"][row % 2],
        True,
    ),
    "integers": (int, True),
    "common and null": (lambda row: [f"u{row}", "guest", None, f"v{row}"][row % 4], True),
    "common only at the end": (lambda row: f"u{row}" if row < 29_000 else "late", True),
    "each twice, far apart": (lambda row: f"u{row % (N_LABELS // 2)}", False),
    "numbers": (lambda row: f"{row / 7:.3f}", False),
}


def examples_of(name):
    rows = np.arange(N_LABELS)
    y = rows % 4 + rows / 10_000 + 5 * (rows >= 29_000)
    return pl.DataFrame({"x": rows % 3, "id": list(map(LABELS[name][0], range(N_LABELS))), "y": y})


@pytest.mark.parametrize("name", LABELS)
def test_labels_on_disk_give_the_model_of_memory(name, monkeypatch):
    table, found = examples_of(name), []

    def spy(pages, may_parse):
        found.append(ids.common_in_pages(pages, may_parse=may_parse))
        return found[-1]

    monkeypatch.setattr(spooling, "common_in_pages", spy)
    marked = ["id"] if name == "integers" else None
    model = hb.BoosterRegressor(n_estimators=3, categorical_features=marked)
    expected = model_bytes(model.fit(table, "y", eval_set=[table.reverse()])), model.evals_result_
    model.set_params(memory_limit=1).fit(
        table.iter_slices(4000), "y", eval_set=[table.reverse().lazy()]
    )
    assert (model_bytes(model), model.evals_result_) == expected
    assert [kept is not None for kept in found] == [LABELS[name][1]]


@pytest.mark.parametrize("name", ["common and null", "each twice, far apart"])
def test_workers_agree_on_labels_that_some_have_on_disk(name):
    table = examples_of(name)
    parts = [table[:29_000], table[29_000:], None]
    links = [[Queue() for _ in parts] for _ in parts]

    def schema_of(rank):
        writer = spooling.Writer(BinningPlan(Selection(), 255, False), 1, 1, temporary=True)
        if parts[rank] is not None:
            writer.take(writer.open(parts[rank].iter_slices(4000), {"y": "y"}), rank)
        peers = _core.Peers(
            rank,
            len(parts),
            lambda to, message: links[rank][to].put(message),
            lambda source: links[source][rank].get(timeout=120),
        )
        return writer.finish(peers).schema

    with ThreadPoolExecutor(len(parts)) as pool:
        schemas = list(pool.map(schema_of, range(len(parts))))
    assert schemas == [hb.BoosterRegressor(n_estimators=1).fit(table, "y").model_._schema] * 3


@linux
def test_ids_stay_within_the_limit():
    code = """
        import resource, polars as pl, hornbeam as hb

        def peak_after(n_batches):
            row = pl.int_range(20_000)
            batches = (
                pl.select(x=row % 7, y=row % 3, id=pl.format("user-{}-{}", pl.lit(at), row))
                for at in range(n_batches)
            )
            hb.BoosterRegressor(n_estimators=1, memory_limit="64MB", n_jobs=1).fit(batches, "y")
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

        print(-peak_after(1) + peak_after(50))
    """
    assert int(run_python(code)) < 64e6


@pytest.fixture
def held(monkeypatch):
    """An evaluation set that counts as large, and cannot be collected whole."""
    monkeypatch.setattr(size, "_MOST_ROWS", 1000)
    monkeypatch.setattr("hornbeam._input.frames.collected", None)
    a, b, noise = np.random.default_rng(0).normal(size=(3, 6000))
    table = pl.DataFrame({"a": a, "y": a * b + noise, "b": b.clip(0), "c": np.arange(6000) % 7})
    return table.with_columns(pl.when(pl.col("a") < 2).then("a"))


def outcomes(model, rows, y, held, **arguments):
    """With the set in memory, lazy within the limit, and lazy beyond it."""
    for X, limit in ((held, None), (held.lazy(), None), (held.lazy(), 100_000)):
        model.set_params(memory_limit=limit).fit(rows, y, eval_set=[(X, "y")], **arguments)
        yield model_bytes(model), model.evals_result_, model.settings_


def squared_error(y, raw):
    return raw - y, np.ones_like(raw)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_estimators": 3},
        {"n_estimators": 3, "tree_method": "approx", "max_bin": 16},
        {"n_estimators": 4, "members": [{"max_depth": 2}, {"max_depth": 3}]},
        {"n_estimators": 3, "objective": squared_error, "eval_metric": "rmse"},
        {"n_estimators": 3, "derived_columns": [["product", "a", "b"]]},
        {"max_depth": 2, "learning_rate": 1},
        {"objective": squared_error, "eval_metric": "rmse", "learning_rate": 1},
        {},
    ],
)
def test_a_large_lazy_set_beside_few_training_rows_goes_to_shards(settings, held):
    few, model = held[::10], hb.BoosterRegressor(**settings)
    expected, *others = outcomes(model, few, "y", held)
    others += outcomes(model, [few[:150], few[150:]], "y", held)
    assert others == [expected] * 5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_large_lazy_set_is_matched_to_an_array_by_position(form, held):
    few, model = held[::10], hb.BoosterRegressor(n_estimators=3, categorical_features=[2])
    if form is not np.asarray:
        model.set_params(categorical_features=None)
    expected, *others = outcomes(model, form(few.drop("y").to_numpy()), few["y"], held)
    assert others == [expected] * 2
    with pytest.raises(ValueError, match=r"eval_set\[0\]"):
        model.fit(few.drop("y").to_numpy(), few["y"], eval_set=[(held.drop("b").lazy(), "y")])


def test_a_large_lazy_set_serves_a_weighted_classifier(held):
    held = held.with_columns(pl.col("y").round().clip(-1, 1)).cast({"y": pl.String, "c": pl.String})
    few, model = held[::10], hb.BoosterClassifier(n_estimators=3, class_weight="balanced")
    expected, *others = outcomes(model, few, "y", held, sample_weight=np.arange(600) % 3)
    assert others == [expected] * 2


def test_a_large_lazy_set_serves_a_model_continued_on_its_own_rows(held):
    few, model = held[::10], hb.BoosterRegressor(n_estimators=3)
    earlier = model.fit(few, "y").model_
    expected, *others = outcomes(model, few, "y", held, init_model=earlier)
    assert others == [expected] * 2
    with pytest.raises(MemoryError, match=r"100,000 bytes, and init_model was fitted on other"):
        model.fit(held[1::10], "y", eval_set=[held.lazy()], init_model=earlier)


def test_a_lazy_set_that_needs_memory_is_refused_beyond_the_limit(held):
    fits = outcomes(hb.BoosterRegressor(n_estimators=3, tree_method="exact"), held[::10], "y", held)
    assert next(fits) == next(fits)
    with pytest.raises(MemoryError, match="100,000 bytes, and tree_method.*fewer"):
        next(fits)


@pytest.mark.parametrize("metric", ["auc", "aucpr", lambda y, p: float(p.mean())])
def test_a_metric_of_every_row_needs_room_for_a_lazy_sets_scores(metric, held, monkeypatch):
    monkeypatch.setattr("hornbeam._booster.stored_problem._ALLOWED_BYTES", 0)
    held = held.with_columns(pl.col("y") > 0)
    model = hb.BoosterClassifier(n_estimators=2, eval_metric=["logloss", metric])
    fits = outcomes(model, held[::10], "y", held)
    expected = next(fits)
    model.set_params(memory_limit=400_000).fit(held[::10], "y", eval_set=[held.lazy()])
    assert (model_bytes(model), model.evals_result_) == expected[:2]
    with pytest.raises(MemoryError, match=r"eval_metric\[1\] needs its 6,000 .* 336,000 bytes"):
        list(fits)


def test_a_rankers_lazy_set_is_refused_beyond_the_limit(held):
    held = held.with_columns(pl.col("y").abs().round())
    for entry in (held.lazy(), (held.lazy(), "y", "c")):
        model = hb.BoosterRanker(n_estimators=2)
        expected = model.fit(held[::10], "y", groups="c", eval_set=held).evals_result_
        assert model.fit(held[::10], "y", groups="c", eval_set=entry).evals_result_ == expected
        with pytest.raises(MemoryError, match="100,000 bytes, and ranking"):
            model.set_params(memory_limit=100_000).fit(held[::10], "y", groups="c", eval_set=entry)
