"""Fitting and predicting on real worker processes. The oracle is the same call in memory."""

import gc
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Status, Worker, WorkerPlugin, get_client, get_worker
from sklearn.base import clone
from support_dask import assert_nothing_is_left, held, kill, make_rows, place, start_cluster

import hornbeam as hb
from hornbeam import dask as hbd
from hornbeam._shards import size
from hornbeam.dask import _fit, _supervisor
from hornbeam.dask._observer import Observer

ROWS = make_rows()
CLASSES, AMOUNTS = ROWS.drop(columns="amount"), ROWS.drop(columns="kind")
SMALL = {"n_estimators": 4, "max_depth": 3}
# For the booster that tunes itself.
QUICK = {"learning_rate": 0.8, "max_depth": 2, "early_stopping_rounds": 3}


@pytest.fixture(scope="module")
def cluster():
    with start_cluster(3) as client:
        # An idle worker may not collect garbage for hours, so no cleaning up may rely on it.
        client.run(gc.disable)
        yield client


@pytest.fixture
def client(cluster):
    yield cluster
    assert_nothing_is_left(cluster, 3)


@pytest.fixture
def same_file(tmp_path):
    def check(fitted, expected):
        fitted.save(tmp_path / "cluster")
        expected.save(tmp_path / "memory")
        assert (tmp_path / "cluster").read_bytes() == (tmp_path / "memory").read_bytes()

    return check


@pytest.fixture
def all_large(client, monkeypatch):
    class SmallSample(WorkerPlugin):
        """A plugin, so that it reaches a worker that has been restarted."""

        name, usual = "small sample", size._MOST_ROWS

        def setup(self, worker):
            size._MOST_ROWS = 500

        def teardown(self, worker):
            size._MOST_ROWS = self.usual

    monkeypatch.setattr(size, "_MOST_ROWS", 500)
    client.register_plugin(SmallSample())
    yield
    client.unregister_worker_plugin(SmallSample.name)


def divided(table, n_partitions=5):
    return dd.from_pandas(table, npartitions=n_partitions)


def use_workers(monkeypatch, count):
    workers = _supervisor._workers
    monkeypatch.setattr(_supervisor, "_workers", lambda c: dict([*workers(c).items()][:count]))


# The same model


def test_missing_and_min_child_samples(client, same_file):
    values = np.round(np.random.default_rng(0).normal(size=(3000, 3)) * 2)
    table = pd.DataFrame(values, columns=list("abc")).eval("y = a * b + (c == 0)")
    model = hb.BoosterRegressor(**SMALL, missing=0, min_child_samples=150, cap_outliers=True)
    fitted = hbd.fit(clone(model), divided(table), "y", client=client)
    same_file(fitted, model.fit(table, "y"))


def test_survival(client, same_file):
    x, noise, end = np.random.default_rng(0).normal(size=(3, 1500))
    table = pd.DataFrame(
        {"x": x, "days": np.exp(np.minimum(x + noise, end)), "died": x + noise < end}
    )
    model = hb.BoosterSurvival(objective="aft", **SMALL)
    fitted = hbd.fit(clone(model), divided(table), "days", event="died", client=client)
    same_file(fitted, model.fit(table, "days", event="died"))
    sets = [table[:400], (table[400:800], "days"), (table[800:], "days", "died")]
    fitted = hbd.fit(
        clone(model), divided(table), "days", event="died", eval_set=sets, client=client
    )
    assert (
        fitted.evals_result_ == model.fit(table, "days", event="died", eval_set=sets).evals_result_
    )
    with pytest.raises(ValueError, match="'cox' needs every row in memory"):
        hbd.fit(hb.BoosterSurvival(**SMALL), divided(table), "days", event="died", client=client)


@pytest.mark.parametrize("per_row", [{}, {"groups": "town"}])
def test_intervals(client, same_file, per_row):
    model, table = hb.BoosterRegressor(**SMALL, intervals=True), AMOUNTS.dropna(subset="town")
    fitted = hbd.fit(clone(model), divided(table), "amount", client=client, **per_row)
    same_file(fitted, model.fit(table, "amount", **per_row))
    bounds = hbd.predict(fitted, divided(table), "predict_interval").compute()
    assert bounds.columns.tolist() == ["lower", "upper"]
    assert (bounds.to_numpy() == model.predict_interval(table)).all()


def test_workers_agree_on_what_a_column_is(client, same_file, tmp_path):
    row = np.arange(600)
    table = pd.DataFrame(
        {
            "ref": [None if each % 9 == 0 else f"r{each}" for each in row],
            "shop": [f"s{each % 120}" for each in row],
            "count": [*map(str, row[:-1] % 50), "NA"],
            "size": pd.Categorical.from_codes(row % 3, ["small", "medium", "large"], ordered=True),
            "y": row % 50 + 9.0 * (row % 3),
        }
    )
    settings = SMALL | {"monotone_constraints": {"size": 1}}
    fitted = hbd.fit(hb.BoosterRegressor(**settings), divided(table), "y", client=client)
    same_file(fitted, hb.BoosterRegressor(**settings).fit(table, "y"))

    table[::-1].rename_axis("customer").to_parquet(tmp_path / "rows.parquet", index=True)
    fitted = hbd.fit(hb.BoosterRegressor(**SMALL), [tmp_path / "rows.parquet"], "y", client=client)
    assert fitted.feature_names_in_.tolist() == ["ref", "shop", "count", "size"]


@pytest.mark.parametrize("n_workers", [1, 2, 3])
def test_any_number_of_workers_gives_the_model_of_memory(client, same_file, monkeypatch, n_workers):
    use_workers(monkeypatch, n_workers)
    model = hb.BoosterClassifier(**SMALL, subsample=0.7, colsample_bytree=0.8, max_bin=32)
    expected = clone(model).fit(CLASSES, "kind", "weight")
    assert hbd.fit(model, divided(CLASSES), "kind", "weight", client=client) is model
    same_file(model, expected)


def test_one_worker_is_empty_and_one_lacks_a_class(client, same_file):
    tables = [CLASSES[:400], CLASSES[:0], CLASSES[400:900], CLASSES[900:]]
    tables = [table.astype({"town": "category", "kind": "category"}) for table in tables]
    assert "extra" not in tables[0].kind.cat.categories
    source = place(client, tables, [2, 2, 1, 1])
    model = hb.BoosterClassifier(**SMALL, class_weight="balanced")
    expected = clone(model).fit(CLASSES, "kind")
    same_file(hbd.fit(model, source, "kind", client=client), expected)


def test_persisted_partitions_stay_where_they_are(client):
    def fetched(dask_worker):
        return [key for entry in dask_worker.transfer_incoming_log for key in entry["keys"]]

    source = client.persist(divided(AMOUNTS, 6), workers=[min(client.nthreads())])
    client.gather(client.futures_of(source))
    before = client.run(fetched)
    hbd.fit(hb.BoosterRegressor(**SMALL), source, "amount", client=client)
    moved = [key for at, keys in client.run(fetched).items() for key in keys[len(before[at]) :]]
    assert moved
    assert all(str(key).startswith("hornbeam") for key in moved)


@pytest.mark.parametrize(
    ("settings", "per_row"),
    [
        ({"tree_method": "approx"}, {"sample_weight": "weight"}),
        ({"objective": "huber"}, {}),
        ({"objective": "quantile", "quantile_alpha": [0.2, 0.8]}, {"offset": "b"}),
        ({"objective": "poisson", "ignore": ["weight"]}, {"exposure": "years"}),
        ({"grow_policy": "lossguide", "max_leaves": 6, "memory_limit": "20kB"}, {}),
    ],
    ids=["approx", "huber", "quantile", "poisson", "spilled"],
)
def test_parquet_files_with_each_kind_of_setting(client, same_file, tmp_path, settings, per_row):
    table = pl.from_pandas(AMOUNTS).with_columns(years=pl.col("weight") + 1)
    paths = [tmp_path / f"{number}.parquet" for number in range(3)]
    for path, part in zip(paths, [table[:1_000], table[:0], table[1_000:]], strict=True):
        part.write_parquet(path, row_group_size=300)
    model = hb.BoosterRegressor(**SMALL, **settings)
    expected = clone(model).fit(table, "amount", **per_row)
    same_file(hbd.fit(model, paths, "amount", client=client, **per_row), expected)


def test_arrays_with_arguments_in_other_chunks(client, same_file):
    X, y, weights = (ROWS[name].to_numpy() for name in (["a", "b", "c"], ["amount", "a"], "weight"))
    model = hb.BoosterRegressor(**SMALL)
    expected = clone(model).fit(X, y, weights)
    source, targets = da.from_array(X, (500, 2)), da.from_array(y, (333, 1))
    same_file(hbd.fit(model, source, targets, weights, client=client), expected)


def test_a_series_as_the_target_of_filtered_parquet(client, same_file, tmp_path):
    divided(CLASSES).to_parquet(tmp_path / "rows", compute_kwargs={"scheduler": "sync"})
    source = dd.read_parquet(tmp_path / "rows")
    source, kept = source[source.a > -1], CLASSES[CLASSES.a > -1]
    model = hb.BoosterClassifier(**SMALL)
    expected = clone(model).fit(kept[["a", "town"]], kept.kind)
    same_file(hbd.fit(model, source[["a", "town"]], source.kind, client=client), expected)


def test_early_stopping_on_local_and_distributed_sets(client, same_file):
    train, first, last = CLASSES[:800], CLASSES[800:1_000], CLASSES[1_000:]
    metrics = ["error", "auc", "log_loss"]
    stopping = {"n_estimators": 50, "early_stopping_rounds": 2, "eval_metric": metrics}
    model = hb.BoosterClassifier(learning_rate=0.8, **stopping)
    expected = clone(model).fit(train, "kind", eval_set=[first, last])
    hbd.fit(model, divided(train), "kind", eval_set=[first, divided(last, 2)], client=client)
    assert model.best_iteration_ < 20
    same_file(model, expected)


def test_continuing_a_model(client, same_file):
    start = hb.BoosterRegressor(**SMALL).fit(AMOUNTS, "amount")
    model = hb.BoosterRegressor(**SMALL)
    expected = clone(model).fit(AMOUNTS, "amount", init_model=start)
    same_file(hbd.fit(model, divided(AMOUNTS), "amount", init_model=start, client=client), expected)


def test_callbacks_and_the_bar_run_once_on_the_client(client, capsys):
    seen, lock = [], threading.Lock()

    def watch(round_, metrics):
        with lock:  # It cannot be pickled.
            seen.append(metrics["validation_0"]["rmse"])
        return round_ == 2

    model = hb.BoosterRegressor(n_estimators=9, callbacks=watch, log_every=2, verbose=True)
    hbd.fit(model, divided(AMOUNTS), "amount", eval_set=[AMOUNTS], client=client)
    assert model.model_.n_trees == 3
    assert seen == model.evals_result_["validation_0"]["rmse"]
    printed = capsys.readouterr()
    assert "3/9" in printed.err
    assert printed.out.splitlines() == [
        f"[{at}]\tvalidation_0-rmse:{seen[at]:.5f}" for at in (0, 2)
    ]


def test_two_fits_at_once(client, same_file):
    barrier = threading.Barrier(2, timeout=60)

    def fit(seed, where):
        callbacks = (lambda *_: barrier.wait()) if where else (lambda *_: None)
        model = hb.BoosterRegressor(**SMALL, subsample=0.5, random_state=seed, callbacks=callbacks)
        if where is None:
            return model.fit(AMOUNTS, "amount")
        return hbd.fit(model, divided(AMOUNTS), "amount", client=where)

    with ThreadPoolExecutor(2) as pool:
        for seed, model in enumerate(pool.map(fit, [0, 1], [client] * 2)):
            same_file(model, fit(seed, None))


def test_a_fit_inside_a_task_does_not_wait_for_its_own_thread(client, same_file):
    model, table = hb.BoosterRegressor(**SMALL), AMOUNTS
    task = client.submit(lambda: hbd.fit(model, dd.from_pandas(table, npartitions=3), "amount"))
    same_file(task.result(timeout=60), model.fit(AMOUNTS, "amount"))


def test_a_cluster_with_tls(same_file):
    model = hb.BoosterRegressor(**SMALL)
    expected = clone(model).fit(AMOUNTS, "amount")
    with start_cluster(2, security=True, processes=False, protocol="tls") as client:
        assert all(address.startswith("tls://") for address in client.nthreads())
        same_file(hbd.fit(model, divided(AMOUNTS), "amount", client=client), expected)


@pytest.mark.parametrize("name", ["part[1].parquet", "part?.parquet", "p*.parquet", "[a]/part1"])
def test_a_path_is_not_a_pattern(client, same_file, tmp_path, name):
    (tmp_path / "[a]").mkdir()
    AMOUNTS[:50].to_parquet(tmp_path / "part1.parquet")
    with open(tmp_path / name, "wb") as file:
        AMOUNTS.rename_axis("row").to_parquet(file, index=True)
    expected = hb.BoosterRegressor(**SMALL).fit(AMOUNTS, "amount")
    fitted = hbd.fit(clone(expected), [tmp_path / name], "amount", client=client)
    same_file(fitted, expected)
    predicted = hbd.predict(fitted, [tmp_path / name]).compute(scheduler="sync")
    np.testing.assert_array_equal(predicted, expected.predict(AMOUNTS))


def test_workers_that_are_contacted_by_host_name(same_file):
    model = hb.BoosterRegressor(**SMALL)
    expected = clone(model).fit(AMOUNTS, "amount")
    with start_cluster(0, processes=False, protocol="tcp") as client:
        cluster = client.cluster
        for name in range(2):
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            own = {"port": port, "contact_address": f"tcp://localhost:{port}"}
            cluster.worker_spec[name] = {
                "cls": Worker,
                "options": cluster.new_spec["options"] | own,
            }
            cluster.scale(name + 1)
            client.wait_for_workers(name + 1)
        same_file(hbd.fit(model, divided(AMOUNTS), "amount", client=client), expected)


@pytest.mark.parametrize("n_workers", [0, 2])
def test_an_adaptive_cluster_starts_a_worker_and_retires_none_that_waits(same_file, n_workers):
    def slowly(table):
        time.sleep(1.5)
        return table

    model = hb.BoosterRegressor(**SMALL)
    expected = clone(model).fit(AMOUNTS, "amount")
    source = divided(AMOUNTS, 1).map_partitions(slowly, meta=AMOUNTS[:0])
    with (
        start_cluster(n_workers, processes=False, protocol="tcp") as client,
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
    ):
        client.cluster.adapt(minimum=0, maximum=2, interval="50ms", wait_count=10)
        same_file(hbd.fit(model, source, "amount", client=client), expected)
        deadline = time.monotonic() + 60
        while client.nthreads():
            assert time.monotonic() < deadline, "the cluster did not scale down afterwards"
            time.sleep(0.05)


def test_negative_n_jobs_counts_back_from_the_threads_of_a_worker():
    def record_threads(dask_worker):
        from hornbeam.dask import _predict, _work

        def recording(*arguments, resolve=_work.resolve_threads):
            dask_worker.resolved.append(resolve(*arguments))
            return dask_worker.resolved[-1]

        dask_worker.resolved = []
        _work.resolve_threads = _predict.resolve_threads = recording

    with start_cluster(1, threads_per_worker=3) as client:
        client.run(record_threads)
        for n_jobs in (None, -1, -2):
            model, source = hb.BoosterRegressor(**SMALL, n_jobs=n_jobs), divided(AMOUNTS, 1)
            hbd.fit(model, source, "amount", client=client)
            client.compute(hbd.predict(model, source)).result()
        (resolved,) = client.run(lambda dask_worker: dask_worker.resolved).values()
    assert resolved == [3, 1, 3, 3, 2, 2]


# The booster that tunes itself


def test_a_small_frame_is_gathered_in_order(client, same_file):
    tables = [CLASSES[:400], CLASSES[:0], CLASSES[400:900]]
    tables = [table.astype({"town": "category", "kind": "category"}) for table in tables]
    source, first, last = place(client, tables, [2, 1, 0]), CLASSES[900:1_000], CLASSES[1_000:]
    model = hb.BoosterClassifier(**QUICK, memory_limit=1)
    expected = clone(model).fit(CLASSES[:900], "kind", "weight", eval_set=[first, last])
    assert expected.settings_["derived_columns"]
    hbd.fit(model, source, "kind", "weight", eval_set=[first, divided(last, 2)], client=client)
    same_file(model, expected)
    expected = clone(model).fit(CLASSES[:900][["a", "town"]], CLASSES.kind[:900])
    same_file(hbd.fit(model, source[["a", "town"]], source.kind, client=client), expected)


def test_small_files_and_arrays_are_gathered_for_what_needs_memory(client, same_file, tmp_path):
    paths, table = [tmp_path / "first", tmp_path / "last"], pl.from_pandas(AMOUNTS)
    for path, part in zip(paths, [table[:700], table[700:]], strict=True):
        part.write_parquet(path)
    rounds = []
    model = hb.BoosterRegressor(**QUICK, ignore=[1], callbacks=lambda at, _: rounds.append(at))
    hbd.fit(model, paths, "amount", groups="town", client=client)
    assert rounds == list(range(model.settings_["n_estimators"]))
    expected = hb.BoosterRegressor(**QUICK, ignore=[1]).fit(table, "amount", groups="town")
    same_file(model.set_params(callbacks=None), expected)

    X, y, time = (ROWS[name].to_numpy() for name in (["a", "b", "c"], ["amount", "a"], "b"))
    model = hb.BoosterRegressor(**QUICK, tree_method="exact")
    expected = clone(model).fit(X, y, time=time)
    same_file(hbd.fit(model, da.from_array(X, (500, 2)), y, time=time, client=client), expected)


@pytest.mark.usefixtures("all_large")
@pytest.mark.parametrize(
    ("n_workers", "settings", "arguments"),
    [
        (1, {}, {"eval_set": [CLASSES[::3]]}),
        (2, {"class_weight": "balanced", "eval_metric": "auc"}, {"sample_weight": "weight"}),
        (3, {"objective": "poisson"}, {"exposure": "years"}),
        (2, {}, {"groups": "weight", "time": "order"}),
    ],
    ids=["eval_set", "weights", "exposure", "groups and time"],
)
def test_a_large_source_is_tuned_on_the_workers(
    client, same_file, monkeypatch, n_workers, settings, arguments
):
    use_workers(monkeypatch, n_workers)
    family, table, y = hb.BoosterClassifier, CLASSES, "kind"
    if "exposure" in arguments:
        family, table, y = hb.BoosterRegressor, AMOUNTS.assign(years=ROWS.weight + 1), "amount"
    if "time" in arguments:
        table = table.assign(order=np.arange(len(table)) % 97, weight=np.arange(len(table)) % 50)
    model = family(**QUICK, **settings)
    expected = clone(model).fit(table, y, **arguments)
    assert expected.settings_["derived_columns"] or expected.settings_["members"]
    monkeypatch.delattr(_supervisor._Attempt, "_gather")
    # By its own rows, the first worker would have too few for a search.
    source = place(client, [table[:40], table[40:]], [0, 1])
    same_file(hbd.fit(model, source, y, client=client, **arguments), expected)


@pytest.mark.usefixtures("all_large")
@pytest.mark.parametrize("settings", [SMALL, QUICK], ids=["plain", "tuned"])
def test_several_labels(client, same_file, settings):
    table = AMOUNTS.assign(large=ROWS.amount > ROWS.amount.median(), heavy=ROWS.weight > 1)
    table, labels = table.drop(columns=["amount", "weight"]), ["large", "heavy"]
    model, source = hb.BoosterClassifier(**settings), dd.from_pandas(table, npartitions=2)
    expected = clone(model).fit(table, labels)
    same_file(hbd.fit(model, source, labels, client=client), expected)
    same_file(hbd.fit(model, source.drop(columns=labels), source[labels], client=client), expected)
    found = hbd.predict(model, source).compute(scheduler="synchronous")
    assert list(found.columns) == labels
    np.testing.assert_array_equal(found, expected.predict(table), strict=True)


@pytest.mark.usefixtures("all_large")
@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"tree_method": "exact"}, {}, "exact' needs every row"),
        ({"eval_metric": lambda y, predicted: 0.0}, {}, "a function needs every row"),
    ],
)
def test_a_large_source_is_refused_what_needs_memory(client, settings, arguments, message):
    model = hb.BoosterRegressor(**settings)
    with pytest.raises(ValueError, match=message):
        hbd.fit(model, divided(AMOUNTS), "amount", client=client, **arguments)


# Errors


def test_a_fault_in_one_partition_is_raised_on_the_client(client):
    table = AMOUNTS.assign(amount=AMOUNTS.amount.mask(AMOUNTS.index == 610))
    model = hb.BoosterRegressor(**SMALL)
    with pytest.raises(ValueError, match="partition 2: target 'amount' .* missing .* row 130"):
        hbd.fit(model, divided(table), "amount", client=client)
    assert not hasattr(model, "model_")
    with pytest.raises(FileNotFoundError, match="absent.parquet"):
        hbd.fit(model, ["absent.parquet"], "amount", client=client)
    with pytest.raises(ValueError, match="0 sample"):
        hbd.fit(model, divided(AMOUNTS).query("a > 99"), "amount", client=client)


def test_weights_too_light_for_any_split_are_refused(client):
    table = divided(AMOUNTS.assign(weight=1 / len(AMOUNTS)))
    with pytest.raises(ValueError, match="min_child_weight=1 allows no split"):
        hbd.fit(hb.BoosterRegressor(**SMALL), table, "amount", "weight", client=client)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interrupt_leaves_nothing_behind(client, error):
    def interrupt(round_, metrics):
        assert sys.platform != "linux" or any(client.run(held).values())
        raise error

    model = hb.BoosterRegressor(n_estimators=10_000, callbacks=interrupt, memory_limit="20kB")
    with pytest.raises(error):
        hbd.fit(model, divided(AMOUNTS), "amount", client=client)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (hb.RandomForestRegressor(), {}, "not RandomForestRegressor"),
        (hb.BoosterRanker(), {}, "not BoosterRanker"),
        (hb.BoosterRegressor(**SMALL, tree_method="exact"), {}, "tree_method='exact'"),
        (hb.BoosterRegressor(**SMALL, objective=max), {}, "objective that is a function"),
        (hb.BoosterRegressor(**SMALL, eval_metric=max), {"eval_set": [ROWS]}, "eval_metric"),
        (hb.BoosterRegressor(**SMALL, memory_limit="much"), {}, "memory_limit"),
        (hb.BoosterRegressor(**SMALL), {"y": None}, "requires y"),
        (hb.BoosterRegressor(**SMALL), {"y": ROWS.amount}, "y must be the name of a column"),
        (hb.BoosterRegressor(**SMALL), {"y": divided(ROWS, 2).amount}, "but y has 2"),
        (hb.BoosterRegressor(**SMALL), {"source": AMOUNTS}, "must be a Dask DataFrame"),
        (hb.BoosterRegressor(**SMALL), {}, "client"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(model, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hbd.fit(model, **{"source": divided(AMOUNTS), "y": "amount", **arguments})


def test_the_missing_extra_is_named():
    code = "import sys; sys.modules['distributed'] = None; import hornbeam.dask"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'hornbeam[dask]'" in run.stderr


def test_a_cluster_without_workers():
    with (
        start_cluster(0) as client,
        dask.config.set({"distributed.comm.timeouts.connect": "0.5s"}),
        pytest.raises(RuntimeError, match="no running worker"),
    ):
        hbd.fit(hb.BoosterRegressor(**SMALL), divided(AMOUNTS), "amount", client=client)


# Predicting


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (hb.BoosterClassifier(**SMALL), "predict"),
        (hb.BoosterClassifier(**SMALL), "predict_proba"),
        (hb.BoosterClassifier(**SMALL), "predict_raw"),
        (hb.BoosterClassifier(**SMALL), "shap_values"),
        (hb.RandomForestClassifier(n_estimators=3), "predict_proba"),
        (hb.AdaBoostClassifier(n_estimators=3), "decision_function"),
        (hb.BaggingClassifier(n_estimators=3), "predict"),
        (hb.DecisionTreeRegressor(), "shap_values"),
    ],
    ids=lambda each: each if isinstance(each, str) else type(each).__name__,
)
def test_predictions_of_any_model_and_source(model, method, tmp_path):
    table = ROWS[["a", "b", "c"]].set_axis(ROWS.index * 2)
    model.fit(table, ROWS.kind if "Classifier" in type(model).__name__ else ROWS.amount)
    kept = table[table.index >= 600]
    expected = getattr(model if hasattr(model, method) else model.model_, method)(kept)
    frame = divided(table.assign(at=table.index))
    frame = frame[frame["at"] >= 600]
    paths = [tmp_path / "empty.parquet", tmp_path / "all.parquet"]
    kept[:0].to_parquet(paths[0], index=False)
    kept.to_parquet(paths[1], index=False)
    for source in (frame, da.from_array(kept.to_numpy(), (400, 2)), paths):
        lazy = hbd.predict(model, source, method)
        result = lazy.compute(scheduler="sync")
        np.testing.assert_array_equal(result, expected)
        assert lazy.ndim == expected.ndim
        if isinstance(lazy, da.Array):
            assert (lazy.shape[1:], lazy.dtype) == (expected.shape[1:], expected.dtype)
        else:
            assert result.index.equals(kept.index)


def test_predictions_on_a_cluster_line_up_with_their_source(client):
    estimator = hb.BoosterRegressor(**SMALL, objective="poisson")
    table = AMOUNTS.assign(weight=AMOUNTS.weight + 1)
    model, source = estimator.fit(table, "amount", exposure="weight").model_, divided(table)
    result = source.assign(
        usual=hbd.predict(estimator, source, client=client),
        rate=hbd.predict(model, source, client=client, exposure=1),
        twice=hbd.predict(model, source, client=client, exposure=source.weight * 2),
    )
    estimator.fit(table[:50], "amount")
    result = client.compute(result).result()
    np.testing.assert_array_equal(result.usual, model.predict(table))
    np.testing.assert_array_equal(result.rate, model.predict(table, exposure=1))
    np.testing.assert_array_equal(result.twice, 2 * result.usual)


def test_probabilities_are_named_for_their_classes():
    model = hb.BoosterClassifier(**SMALL).fit(CLASSES, "kind")
    assert [*hbd.predict(model, divided(CLASSES), "predict_proba")] == ["extra", "high", "low"]
    with pytest.raises(ValueError, match="method must be one of"):
        hbd.predict(model, divided(CLASSES), "score")


# Lost workers. Each costs the start of a process, so these come last.


def test_workers_die_at_every_stage(client, same_file, monkeypatch, tmp_path):
    monkeypatch.setattr(_fit, "SNAPSHOT_SECONDS", 0)
    marker, rounds, asked = tmp_path / "died", [], []
    answer = Observer.after_round
    monkeypatch.setattr(Observer, "after_round", lambda *x: asked.append(x[1]) or answer(*x))

    def die_in_binning():
        from hornbeam._shards.spooling import Writer

        Writer.finish = lambda *_: os._exit(1)

    def die_once(table):
        if table.index[0] == 0 and not marker.exists():
            marker.touch()
            os._exit(1)
        return table

    def watch(round_, metrics):
        rounds.append(round_)
        if round_ in (3, 5):
            kill(client, rank=0 if round_ == 3 else -1)
        if round_ == 3:
            client.run(die_in_binning, workers=[max(client.nthreads())])

    settings = {"n_estimators": 8, "subsample": 0.7, "early_stopping_rounds": 5}
    model = hb.BoosterClassifier(**settings, callbacks=watch)
    source = divided(CLASSES)
    source = source.map_partitions(die_once, meta=source._meta)
    hbd.fit(model, source, "kind", eval_set=[CLASSES[::3]], client=client)
    assert marker.exists()
    assert rounds == list(range(8))
    assert asked == sorted(asked), "an attempt began before the last snapshot"
    expected = hb.BoosterClassifier(**settings).fit(CLASSES, "kind", eval_set=[CLASSES[::3]])
    same_file(model.set_params(callbacks=None), expected)


@pytest.mark.usefixtures("all_large")
def test_workers_die_after_a_search(client, same_file, monkeypatch, capsys):
    monkeypatch.setattr(_fit, "SNAPSHOT_SECONDS", 0)
    rounds, places, deaths, save = [], [], [], Observer.save

    def save_and_kill(observer, snapshot):
        save(observer, snapshot)
        places.append(snapshot.progress[0])
        if len(places) in (1, 3):
            deaths.append(kill(client, rank=len(deaths)))

    monkeypatch.setattr(Observer, "save", save_and_kill)
    settings = QUICK | {"grow_policy": "depthwise", "subsample": 0.7, "verbose": True}
    model = hb.BoosterRegressor(**settings, callbacks=lambda at, _: rounds.append(at))
    # A main effect, so that the last fit has several rounds.
    rows = AMOUNTS.assign(amount=AMOUNTS["amount"] + AMOUNTS["a"])
    hbd.fit(model, divided(rows), "amount", client=client)
    assert len(deaths) == 2
    assert places == sorted(set(places)), "an attempt began before the last snapshot"
    assert rounds == list(range(model.model_.n_trees))
    assert "BoosterRegressor, fitting: 100%" in capsys.readouterr().err
    expected = hb.BoosterRegressor(**settings).fit(rows, "amount")
    same_file(model.set_params(callbacks=None), expected)


def test_a_death_in_every_attempt_ends_in_an_error(client, monkeypatch):
    monkeypatch.setattr(Observer, "after_round", lambda *_: kill(client, rank=0))
    model = hb.BoosterRegressor(**SMALL, callbacks=print)
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        pytest.raises(RuntimeError, match="lost a worker 2 times"),
    ):
        hbd.fit(model, divided(AMOUNTS), "amount", client=client)


def test_a_worker_that_stays_paused_ends_in_an_error(client):
    def set_paused(is_paused, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-9 if is_paused else 0.8
        dask_worker.status = Status.paused if is_paused else Status.running

    def pause_the_others(table):
        others = set(get_client().nthreads()) - {get_worker().address}
        get_client().run(set_paused, True, workers=list(others))
        return table

    source = divided(AMOUNTS, 1).map_partitions(pause_the_others, meta=AMOUNTS[:0])
    try:
        with (
            dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
            pytest.raises(MemoryError, match="is paused"),
        ):
            hbd.fit(hb.BoosterRegressor(**SMALL), source, "amount", client=client)
    finally:
        client.run(set_paused, False)


def test_lost_scattered_rows_are_an_error(client):
    futures = client.scatter([AMOUNTS], workers=[sorted(client.nthreads())[2]])
    source = dd.from_delayed(futures, meta=AMOUNTS[:0], verify_meta=False)
    model = hb.BoosterRegressor(**SMALL, callbacks=lambda at, _: at == 1 and kill(client, rank=2))
    with pytest.raises(RuntimeError, match="scattered data"):
        hbd.fit(model, source, "amount", client=client)


def test_a_peer_that_cannot_be_reached_ends_in_an_error(client):
    def refuse_connections(is_refusing):
        from hornbeam.dask import _links

        async def refuse(address, **options):
            raise ConnectionRefusedError("refused")

        _links.connect = refuse if is_refusing else sys.modules["distributed.comm"].connect

    client.run(refuse_connections, True, workers=[max(client.nthreads())])
    try:
        with pytest.raises(RuntimeError, match="4 times without getting further.* cannot reach"):
            hbd.fit(hb.BoosterRegressor(**SMALL), divided(AMOUNTS), "amount", client=client)
    finally:
        client.run(refuse_connections, False)
