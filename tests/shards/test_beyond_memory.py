"""A Dataset, or a source that spills, gives the very file that the same rows give in memory."""

import datetime as dt
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import f1_score, median_absolute_error
from support import saved_bytes

import hornbeam as hb
from hornbeam import _core
from hornbeam._booster.checkpoint import Checkpoint
from hornbeam._shards import size
from hornbeam._shards.spooling import Writer

Regressor, Classifier = hb.BoosterRegressor, hb.BoosterClassifier
FEATURES = ["a", "b", "city", "shop", "day"]
COLUMNS = {"features": FEATURES, "categorical_features": ["shop"]}
# With this limit every source spills, and nothing is kept between passes.
NOTHING = 1


def make_rows(n, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    city = rng.choice(["Oslo", "Lima", "Pune", "Kiev"], n)
    signal = a + np.sin(2 * b) + (city == "Lima") + rng.normal(size=n) / 2
    exposure = np.where(np.arange(n) % 250 == 249, 0, rng.uniform(0.5, 2, n))
    table = pl.DataFrame(
        {
            "a": np.where(rng.random(n) < 0.1, np.nan, a),
            "b": b.astype(np.float32),
            "city": pl.Series(city).scatter(range(0, n, 13), None),
            "shop": rng.integers(100, 106, n),
            "day": rng.integers(18_000, 18_400, n).astype("datetime64[D]"),
            "value": signal,
            "amount": np.exp(signal / 2),
            "count": rng.poisson(np.exp(signal / 3) * exposure),
            "flag": signal > 0.8,
            "grade": np.digitize(signal, [-0.5, 1]) * 5 - 3,
            "word": np.array(["low", "mid", "high"])[np.digitize(signal, [-0.5, 1])],
            "weight": np.where(np.arange(n) < 100, 0, rng.uniform(0, 3, n)),
            "shift": rng.normal(size=n) / 4,
            "years": exposure,
        }
    )
    return table


TRAIN, HELD = make_rows(700, 0), make_rows(300, 1)


def batches(table, size):
    return (table[start : start + size] for start in range(0, len(table), size))


@pytest.fixture
def saved(tmp_path):
    return lambda model: saved_bytes(model, tmp_path)


@pytest.fixture
def spills(monkeypatch):
    """It gains an item for each source that goes to shards."""
    spilled, finish = [], Writer.finish
    monkeypatch.setattr(Writer, "finish", lambda self: spilled.append(True) or finish(self))
    return spilled


CASES = {
    "squared error": (Regressor, {}, {"y": "value"}),
    "integer target": (Regressor, {}, {"y": "grade"}),
    "weights and offsets": (
        Regressor,
        {"max_bin": 16},
        {"y": "value", "sample_weight": "weight", "offset": "shift"},
    ),
    "absolute error": (Regressor, {"objective": "absolute_error"}, {"y": "value"}),
    "huber": (Regressor, {"objective": "huber"}, {"y": "value", "sample_weight": "weight"}),
    "quantiles": (
        Regressor,
        {"objective": "quantile", "quantile_alpha": [0.1, 0.9]},
        {"y": "value"},
    ),
    "poisson": (Regressor, {"objective": "poisson"}, {"y": "count", "exposure": "years"}),
    "even exposure": (Regressor, {"objective": "tweedie"}, {"y": "count", "exposure": "amount"}),
    "gamma": (Regressor, {"objective": "gamma"}, {"y": "amount", "exposure": 2.5}),
    "two targets": (Regressor, {}, {"y": ["value", "amount"], "offset": ["shift", "years"]}),
    "vector leaves": (
        Regressor,
        {"multi_strategy": "multi_output_tree"},
        {"y": ["value", "count"]},
    ),
    "sampling": (Regressor, {"subsample": 0.6, "colsample_bynode": 0.5}, {"y": "value"}),
    "gradient sampling": (
        Regressor,
        {"subsample": 0.4, "sampling_method": "gradient_based"},
        {"y": "value"},
    ),
    "constraints": (
        Regressor,
        {"monotone_constraints": {"a": 1}, "interaction_constraints": [["a", "city"], [1, 3]]},
        {"y": "value"},
    ),
    "best first": (Regressor, {"grow_policy": "lossguide", "max_leaves": 6}, {"y": "value"}),
    "symmetric": (Regressor, {"grow_policy": "symmetric"}, {"y": "value"}),
    "approx": (Classifier, {"tree_method": "approx"}, {"y": "flag"}),
    "booleans": (Classifier, {}, {"y": "flag"}),
    "integer classes": (Classifier, {}, {"y": "grade"}),
    "words": (Classifier, {"class_weight": {"low": 0.3, "high": 2}}, {"y": "word"}),
    "balanced": (
        Classifier,
        {"class_weight": "balanced", "max_bin": 20},
        {"y": "grade", "sample_weight": "weight"},
    ),
    "arrays": (Regressor, {}, {"y": TRAIN["value"].to_numpy(), "offset": list(TRAIN["shift"])}),
}


@pytest.mark.parametrize("name", CASES)
def test_shards_give_the_file_that_memory_gives(name, saved, tmp_path):
    family, settings, per_row = CASES[name]
    model = family(n_estimators=4, max_depth=4, **COLUMNS, **settings)
    expected = saved(clone(model).fit(TRAIN, **per_row))
    shaping = {key: settings[key] for key in ("max_bin", "class_weight") if key in settings}

    in_memory = hb.Dataset(TRAIN, **per_row, **COLUMNS, **shaping)
    assert saved(clone(model).fit(in_memory)) == expected
    folders = [tmp_path / "one", tmp_path / "two"]
    hb.Dataset(
        batches(TRAIN, 97),
        **per_row,
        **COLUMNS,
        **shaping,
        directories=folders,
        memory_limit=NOTHING,
    )
    assert saved(clone(model).fit(hb.Dataset.open(folders))) == expected
    assert saved(clone(model).fit(batches(TRAIN, 300), **per_row)) == expected
    model.set_params(memory_limit=NOTHING)
    assert saved(model.fit(TRAIN.lazy(), **per_row)) == expected


@pytest.mark.parametrize("limit", [NOTHING, "60kB", "1 MiB", 10**9])
@pytest.mark.parametrize(
    "settings",
    [
        {"scale_pos_weight": 3.3, "class_weight": "balanced"},
        {"tree_method": "approx", "max_bin": 50},
    ],
    ids=["scaled", "approx"],
)
def test_no_limit_changes_the_file(settings, limit, saved):
    model = Classifier(n_estimators=3, features=FEATURES, **settings)
    expected = saved(model.fit(TRAIN, "flag", "weight"))
    model.set_params(memory_limit=limit)
    assert saved(model.fit(batches(TRAIN, 64), "flag", "weight")) == expected


def test_many_blocks_over_several_directories(saved, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, size=(9000, 600), dtype=np.int8)
    y = X[:, 0] * X[:, 599] + rng.normal(size=len(X))
    model = Regressor(n_estimators=2, max_depth=3, subsample=0.7, colsample_bytree=0.2)
    expected = saved(model.fit(X, y))
    folders = [tmp_path / str(i) for i in range(3)]
    data = hb.Dataset(zip(batches(X, 2500), batches(y, 2500), strict=True), directories=folders)
    assert all(sum(f.stat().st_size for f in each.iterdir()) > 100_000 for each in folders)
    for limit in (NOTHING, None):
        assert saved(model.set_params(memory_limit=limit).fit(data)) == expected


def awkward_batches(table):
    """Of three libraries, with columns in other orders and of other types, and an empty one."""
    first, second, third, fourth = (table[a:b] for a, b in pairwise([0, 30, 31, 400, len(table)]))
    yield first.with_columns(a=None, city=None)
    yield table.clear()
    yield second.select(reversed(table.columns)).with_columns(pl.col("city").cast(pl.Categorical))
    yield third.to_pandas().astype({"city": "category", "shop": "Int16"}).assign(extra=0)
    yield fourth.with_columns(
        pl.col("b").cast(pl.Float64), pl.col("day").cast(pl.Datetime)
    ).to_arrow()


@pytest.mark.parametrize("limit", [NOTHING, None])
def test_batches_may_differ_in_all_but_meaning(limit, saved):
    is_late = pl.int_range(pl.len()) >= 30
    table = TRAIN.sort("word", descending=True, maintain_order=True)
    table = table.select(*FEATURES, "word").with_columns(pl.when(is_late).then(pl.col("a", "city")))
    model = Classifier(n_estimators=3, categorical_features=[3], memory_limit=limit)
    assert saved(clone(model).fit(awkward_batches(table), "word")) == saved(
        model.fit(table, "word")
    )


FORMS = {
    "numpy": lambda X, y: (X, y),
    "sparse": lambda X, y: (sparse.csr_array(X), list(y)),
    "pandas": lambda X, y: (pd.DataFrame(X), pd.Series(y)),
    "dates": lambda X, y: (X, [dt.date(2020, 1, len(label)) for label in y]),
}


@pytest.mark.parametrize("limit", [NOTHING, None])
@pytest.mark.parametrize("form", FORMS)
def test_pairs(form, limit, saved):
    table = TRAIN.sort("word", descending=True, maintain_order=True)
    X, y = table.select("a", "b", "count").to_numpy(), np.array(table["word"].to_list())
    y[y == "mid"] = "m"
    pairs = [
        FORMS[form](X[a : a + 150], np.array(y[a : a + 150].tolist())) for a in range(0, 700, 150)
    ]
    model = Classifier(n_estimators=3, memory_limit=limit)
    assert saved(clone(model).fit(pairs)) == saved(model.fit(*FORMS[form](X, y)))


def test_an_arrow_reader_is_read_in_batches(saved):
    table = TRAIN.select("a", "city", "value").to_arrow()
    reader = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(100))
    model = Regressor(n_estimators=2, memory_limit=NOTHING)
    assert saved(clone(model).fit(reader, "value")) == saved(model.fit(table, "value"))


@pytest.mark.parametrize("limit", [NOTHING, None])
def test_a_query_runs_once_so_its_order_may_change(limit):
    runs = []

    def shuffle(table):
        runs.append(len(table))
        return table.sample(fraction=1, shuffle=True, seed=len(runs))

    table = pl.DataFrame({"x": np.arange(400) % 4}).with_columns(y=pl.col("x") * 10)
    model = Regressor(n_estimators=1, learning_rate=1, reg_lambda=0, memory_limit=limit)
    model.fit(table.lazy().map_batches(shuffle, streamable=False), "y")
    assert runs == [400]
    np.testing.assert_allclose(model.predict(table), table["y"], atol=1e-6)


def test_a_query_of_several_batches_reads_only_its_columns(saved, tmp_path):
    x = np.arange(300_000) % 1009
    table = pl.DataFrame({"junk": "text", "x": x, "y": x % 7})
    table.write_parquet(tmp_path / "rows.parquet", row_group_size=50_000)
    query = pl.scan_parquet(tmp_path / "rows.parquet").with_columns(pl.col("junk").cast(pl.Int8))
    model = Regressor(n_estimators=1, ignore=[0], subsample=0.5, memory_limit="30MB")
    assert saved(clone(model).fit(query, "y")) == saved(model.fit(table, "y"))


EVALUATED = {
    "classes": (Classifier, "grade", ["error", "auc", f1_score, "logloss"]),
    "words": (Classifier, "word", ["aucpr", "logloss"]),
    "numbers": (Regressor, "amount", ["mape", "gamma", median_absolute_error, "rmse"]),
    "two targets": (Regressor, ["value", "amount"], [median_absolute_error, "mae"]),
}


@pytest.mark.parametrize("name", EVALUATED)
def test_evaluation_sets_of_every_form_stop_a_fit_alike(name, saved):
    family, y, metrics = EVALUATED[name]
    held = HELD.with_columns(pl.col("city").replace("Oslo", "Rome"))
    lacking = held.filter(pl.col("word") != "low")
    stopping = {"n_estimators": 50, "early_stopping_rounds": 2, "eval_metric": metrics}
    model = family(learning_rate=1, **stopping, **COLUMNS)
    expected = saved(clone(model).fit(TRAIN, y, "weight", eval_set=[lacking, held]))

    data = hb.Dataset(batches(TRAIN, 200), y, "weight", **COLUMNS)
    sets = [hb.Dataset(batches(lacking, 70), reference=data), held]
    assert saved(clone(model).fit(data, eval_set=sets)) == expected
    model.set_params(memory_limit=NOTHING)
    assert (
        saved(model.fit(TRAIN.lazy(), y, "weight", eval_set=[lacking.lazy(), held.lazy()]))
        == expected
    )
    assert model.best_iteration_ < 20


def test_one_dataset_of_integers_serves_both_kinds():
    data = hb.Dataset(TRAIN, "grade", features=FEATURES)
    assert Classifier(n_estimators=1).fit(data).classes_.tolist() == [-3, 2, 7]
    assert Regressor(n_estimators=0).fit(data).predict(HELD)[0] == pytest.approx(
        TRAIN["grade"].mean()
    )


def test_an_estimator_takes_what_it_leaves_unset_from_the_dataset():
    shaping = {"max_bin": 8, "class_weight": {True: 4}, **COLUMNS}
    data = hb.Dataset(TRAIN, "flag", **shaping)
    model = Classifier(n_estimators=3).fit(data)
    twins = [
        Classifier(n_estimators=3, **shaping).fit(TRAIN, "flag"),
        Classifier(n_estimators=3, scale_pos_weight=4).fit(data),
        Classifier(**model.settings_).fit(TRAIN, "flag"),
        Classifier(**model.settings_).fit(data),
    ]
    for twin in twins:
        np.testing.assert_array_equal(twin.predict_proba(HELD), model.predict_proba(HELD))


def test_a_model_of_the_same_bins_is_continued():
    data = hb.Dataset(TRAIN, "grade", **COLUMNS)
    model = Classifier(n_estimators=2, subsample=0.5, **COLUMNS)
    continued = clone(model).fit(data, init_model=clone(model).fit(TRAIN, "grade"))
    whole = model.set_params(n_estimators=4).fit(TRAIN, "grade")
    np.testing.assert_array_equal(continued.predict_proba(HELD), whole.predict_proba(HELD))


def test_a_checkpoint_resumes_a_fit_that_spills(saved, tmp_path):
    rounds, stops = [], {3}

    def watch(round_, metrics):
        rounds.append(round_)
        if round_ in stops:
            stops.clear()
            raise KeyboardInterrupt

    model = Regressor(
        n_estimators=6, subsample=0.5, callbacks=watch, memory_limit=NOTHING, **COLUMNS
    )
    arguments = {"checkpoint": tmp_path / "progress", "checkpoint_every": 1}
    with pytest.raises(KeyboardInterrupt):
        model.fit(batches(TRAIN, 100), "value", **arguments)
    with pytest.raises(ValueError, match="other data"):
        model.fit(batches(TRAIN[1:], 100), "value", **arguments)
    resumed = saved(model.fit(batches(TRAIN, 333), "value", **arguments))
    assert rounds == [0, 1, 2, 3, 3, 4, 5]
    assert resumed == saved(model.fit(TRAIN, "value"))


def test_a_source_that_fits_is_gathered_for_what_needs_memory(saved):
    model = Regressor(tree_method="exact", learning_rate=0.8, features=["a", "city"])
    expected = saved(model.fit(TRAIN, "value", groups="shop"))
    assert saved(model.fit(batches(TRAIN, 99), "value", groups="shop")) == expected


def test_the_bar_counts_the_rows_that_are_read(capsys):
    Regressor(n_estimators=1, memory_limit=NOTHING, verbose=True).fit(batches(TRAIN, 99), "value")
    assert "Reading: 700row" in capsys.readouterr().err


def test_the_scores_of_many_classes_count_toward_the_limit(spills):
    model = Classifier(n_estimators=1, features=["a"], memory_limit="400kB")
    model.fit(TRAIN.lazy(), "flag")
    assert not spills
    model.fit(TRAIN.lazy(), np.arange(len(TRAIN)) % 50)
    assert spills


def test_an_evaluation_dataset_of_arrays_is_matched_by_position():
    X, held = (table.select("a", "shop").to_numpy() for table in (TRAIN, HELD))
    model = Regressor(n_estimators=2, categorical_features=[1])
    expected = model.fit(X, TRAIN["value"], eval_set=(held, HELD["value"])).evals_result_
    data = hb.Dataset(X, TRAIN["value"], categorical_features=[1])
    model.fit(data, eval_set=hb.Dataset(held, HELD["value"], reference=data))
    assert model.evals_result_ == expected
    with pytest.raises(ValueError, match="Pass arrays here too"):
        hb.Dataset(HELD.select("a", "shop"), HELD["value"], reference=data)


# The booster that tunes itself. Long steps and shallow trees keep it quick.

QUICK = {"learning_rate": 0.6, "max_depth": 2}


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr(size, "_MOST_ROWS", 100)


def trees(model):
    return model.model_._native.to_bytes("{}")


@pytest.mark.parametrize("extra", [{}, {"time": "day"}, {"eval_set": HELD}], ids=",".join)
def test_a_small_source_is_gathered_whatever_the_limit(extra, saved, spills):
    model = Classifier(**QUICK, **COLUMNS, memory_limit=NOTHING)
    expected = saved(model.fit(TRAIN, "flag", **extra))
    for source in (TRAIN.lazy(), batches(TRAIN, 99)):
        assert saved(model.fit(source, "flag", **extra)) == expected
    assert not spills


def in_form(form):
    """A table with its arguments, the same in batches, and the values of its features."""
    X, y = TRAIN.select("b", "count", "grade").to_numpy(), TRAIN["value"].to_numpy()
    if form == "table":
        table = TRAIN.select("a", "city", "day", "weight", "value")
        # Neither the weights, nor an ignored column, nor one that comes later is a feature.
        stream = [table[:50], *batches(table[50:].with_columns(late=0), 200)]
        return (table, "value", "weight"), (stream, "value", "weight"), 2 * len(table)
    X = sparse.csr_array(X * (X > 0)) if form == "sparse" else X
    pairs = [(X[at : at + 200], y[at : at + 200]) for at in range(0, len(y), 200)]
    return (X, y), (pairs,), X.size


@pytest.mark.parametrize("form", ["table", "array", "sparse"])
def test_a_table_and_its_stream_are_on_one_side_of_the_bound(form, saved, spills, monkeypatch):
    whole, stream, n_values = in_form(form)
    model = Regressor(**QUICK, ignore=["day"] if form == "table" else None, memory_limit=NOTHING)
    n_rows = len(TRAIN)
    monkeypatch.setattr(size, "_FEWEST_ROWS", 1)
    for most_rows, most_values, is_spilled in [
        (n_rows, n_values, False),
        (n_rows, n_values - 1, True),
        (n_rows - 1, n_values, True),
    ]:
        monkeypatch.setattr(size, "_MOST_ROWS", most_rows)
        monkeypatch.setattr(size, "_MOST_VALUES", most_values)
        spills.clear()
        assert saved(model.fit(*stream)) == saved(model.fit(*whole))
        assert bool(spills) == is_spilled


TUNED = ["weights and offsets", "poisson", "balanced"]
UNEVALUATED = [*TUNED, "huber", "two targets", "gradient sampling", "approx"]


@pytest.mark.usefixtures("all_large")
@pytest.mark.parametrize(
    ("name", "eval_set"),
    [*((name, None) for name in UNEVALUATED), *((name, HELD) for name in TUNED)],
)
def test_a_large_source_is_tuned_alike_everywhere(name, eval_set, saved, spills):
    family, settings, per_row = CASES[name]
    model = family(**QUICK, **COLUMNS, **settings, memory_limit=NOTHING)
    expected = saved(model.fit(TRAIN, **per_row, eval_set=eval_set))
    assert saved(model.fit(TRAIN.lazy(), **per_row, eval_set=eval_set)) == expected
    assert spills
    replayed = family(**model.settings_, memory_limit=NOTHING).fit(TRAIN.lazy(), **per_row)
    assert trees(replayed) == trees(model)

    shaping = {key: settings[key] for key in ("max_bin", "class_weight") if key in settings}
    data = hb.Dataset(batches(TRAIN, 97), **per_row, **COLUMNS, **shaping)
    model.set_params(memory_limit=None).fit(data, eval_set=eval_set)
    assert trees(family(**model.settings_).fit(data)) == trees(model)
    # Without derived columns, the bins are all that a fit reads.
    model.set_params(derived_columns=[]).fit(data, eval_set=eval_set)
    assert trees(family(**model.settings_).fit(TRAIN, **per_row)) == trees(model)


@pytest.mark.usefixtures("all_large")
def test_outliers_are_found_alike_in_batches(saved):
    table = TRAIN.with_columns(TRAIN["value"].clone().scatter([3, 250, 251], [1e9, 1e9, -1e7]))
    model = Regressor(**QUICK, **COLUMNS)
    table = table.with_columns(w=pl.Series(np.where(np.arange(len(table)) == 9, 1e9, 1.0)))
    files = []
    model.set_params(memory_limit=NOTHING)
    for rows in (table, batches(table, 97)):
        with pytest.warns(UserWarning, match="row 3 .* row 250 .* row 251 .* row 9 .weight"):
            files.append(saved(model.fit(rows, "value", "w")))
    assert files[0] == files[1]


@pytest.mark.usefixtures("all_large")
@pytest.mark.parametrize("name", ["groups", "time"])
def test_a_large_source_keeps_its_groups_and_time(name, saved):
    model, order = Regressor(**QUICK, features=["a", "b"]), {name: "day"}
    expected = saved(model.fit(TRAIN, "value", **order))
    assert saved(model.fit(TRAIN, "value")) != expected
    # Room for the rows, but too little for a source to be gathered without need.
    assert (
        saved(model.set_params(memory_limit="80kB").fit(TRAIN.lazy(), "value", **order)) == expected
    )
    expected = saved(model.fit(TRAIN, "value", eval_set=HELD, **order))
    model.set_params(memory_limit=NOTHING)
    assert saved(model.fit(TRAIN.lazy(), "value", eval_set=HELD, **order)) == expected


@pytest.mark.usefixtures("all_large")
@pytest.mark.parametrize("limit", [NOTHING, None])
def test_a_large_search_resumes_within_its_last_fit(limit, saved, tmp_path, monkeypatch):
    model = Regressor(**QUICK, **COLUMNS, subsample=0.7, memory_limit=limit)
    expected = saved(model.fit(TRAIN.lazy(), "value"))
    rounds, fit_booster = [], _core.fit_booster

    def note(*arguments, progress, **others):
        rounds.extend([] if progress is None else progress[:1])
        return fit_booster(*arguments, progress=progress, **others)

    def write_and_die(*arguments, write=Checkpoint.write):
        write(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(_core, "fit_booster", note)
    monkeypatch.setattr(Checkpoint, "write", write_and_die)
    model = clone(model)
    while not hasattr(model, "model_"):
        assert len(rounds) < 200, "the fit gets no further"
        with suppress(KeyboardInterrupt):
            model.fit(TRAIN.lazy(), "value", checkpoint=tmp_path / "progress", checkpoint_every=10)
    assert saved(model) == expected
    assert rounds[:2] == [10, 20]


@pytest.mark.usefixtures("all_large")
def test_a_large_search_begins_at_the_scores_of_init_model(saved):
    earlier = Regressor(n_estimators=20, **COLUMNS).fit(TRAIN, "value")
    model = Regressor(**QUICK, **COLUMNS, memory_limit=NOTHING)
    expected = saved(model.fit(TRAIN, "value", init_model=earlier))
    assert model.evals_result_["search"]["rmse"][0] < TRAIN["value"].std() / 2
    assert saved(model.fit(TRAIN.lazy(), "value", init_model=earlier)) == expected
