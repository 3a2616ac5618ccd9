"""Copies stay on one side of every split, and rows that only look alike do not."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, r2_score
from support import model_bytes, replayed

import hornbeam as hb
from hornbeam._booster import subsample
from hornbeam._shards import size
from hornbeam._validation.repeats import count_units, find_repeats

R, C = hb.BoosterRegressor, hb.BoosterClassifier
N = 600
RNG = np.random.default_rng(7)
X, NEW = RNG.normal(size=(N, 5)), RNG.normal(size=(4000, 5))
ROW = np.arange(N)


def signal(X):
    return X[:, 0] + 0.8 * np.tanh(2 * X[:, 1])


def chance(X):
    return 1 / (1 + np.exp(-signal(X)))


Y, NEW_Y = (signal(each) + RNG.normal(size=len(each)) for each in (X, NEW))
LABEL, NEW_LABEL = (RNG.random(len(each)) < chance(each) for each in (X, NEW))
COPYING = {
    "five times": np.tile(ROW, 5),
    "bootstrap": RNG.integers(N, size=2 * N),
    "join": np.repeat(ROW, RNG.geometric(0.3, N)),
}
THRICE = np.tile(ROW, 3)

# Twenty cells, each with an effect of its own that its two levels do not foretell.
A, B = RNG.integers(5, size=8000), RNG.integers(4, size=8000)
RATE = RNG.uniform(0.1, 0.9, (5, 4))[A, B]
CELLS = pl.DataFrame({"a": np.array(list("vwxyz"))[A], "b": np.array(list("pqrs"))[B]})
EVENT = RNG.random(8000) < RATE
COUNTED = CELLS.with_columns(y=EVENT).group_by(pl.all(), maintain_order=True).len("n")


def observations(X, y, weights=None):
    family = C if np.asarray(y).dtype == bool else R
    problem = family()._read(X, {"y": y, "sample_weight": weights}, None, {}, 1)
    return count_units(find_repeats(problem.training, 1).rows)


def beside(X, **columns):
    listed = {name: pl.Series(v) if isinstance(v, list) else v for name, v in columns.items()}
    return pl.from_numpy(X).with_columns(**listed)


@pytest.mark.parametrize("y", [Y, LABEL], ids=["numbers", "classes"])
@pytest.mark.parametrize(
    "table",
    [
        X[THRICE],
        X[THRICE, :1],
        scipy.sparse.csr_array((X * (X > -0.3))[THRICE] + np.eye(5)[0] * X[THRICE, :1]),
        np.c_[np.zeros((3 * N, 9)), X[THRICE]],
        beside(np.round(3 * X[THRICE]), id=np.arange(3 * N), label=THRICE.astype(str))[
            :, :-1
        ].with_columns(column_0=X[THRICE, 0]),
        beside(X[THRICE], ref=[f"r{at}" for at in range(3 * N)]),
        beside(X[THRICE], ref=[f"r{at}" for at in THRICE]),
        beside(X[THRICE], id=np.arange(3 * N), loaded=np.arange(3 * N).astype("datetime64[ms]")),
    ],
    ids=["array", "one column", "sparse", "late", "number", "text id", "copied id", "two ids"],
)
def test_copies_count_once(table, y):
    assert observations(table, y[THRICE]) == N


STORE = RNG.integers(40, size=8000)
WEEKDAY = RNG.integers(7, size=8000)
LOOKALIKES = {
    "levels": CELLS,
    "indicators": np.c_[np.eye(40)[STORE], np.eye(7)[WEEKDAY]],
    "attributes": np.c_[RNG.normal(size=(40, 6))[STORE], WEEKDAY],
    "attributes alone": RNG.normal(size=(40, 6))[STORE],
    "one category": pl.DataFrame({"c": [f"s{at}" for at in RNG.integers(900, size=8000)]}),
    "two to a cell": RNG.integers(64, size=(8000, 2)),
    "with a row number": CELLS.with_columns(id=np.arange(8000)),
}


@pytest.mark.parametrize("y", [EVENT, RNG.normal(size=8000)], ids=["classes", "numbers"])
@pytest.mark.parametrize("name", LOOKALIKES)
def test_rows_of_cells_that_recur_are_separate(name, y):
    assert observations(LOOKALIKES[name], y) == 8000


def test_rounded_targets_that_recur_are_separate():
    rounded = np.round(100 * RATE + np.random.default_rng(0).normal(size=8000))
    # There are some 130 distinct rows. A value that only one cell has may still pass for a copy.
    assert observations(CELLS, rounded) > 7000


def test_copies_are_found_among_cells_that_recur():
    rows = np.tile(np.arange(8000), 3)
    assert observations(CELLS[rows], EVENT[rows]) == 8000
    assert observations(CELLS[rows], RNG.normal(size=8000)[rows]) == 8000


def test_weights_count_observations_only_where_cells_recur():
    assert observations(COUNTED["a", "b"], COUNTED["y"], COUNTED["n"]) == 8000
    assert observations(np.r_[X, X], np.arange(2 * N) < N, np.full(2 * N, 30)) == N
    assert observations(X, Y, np.full(N, 5000)) == N
    assert observations(X[:, :1], Y, np.full(N, 5000)) == N


@pytest.mark.parametrize("source", ["table", "dataset", "large", "large dataset"])
@pytest.mark.parametrize("how", COPYING)
def test_the_search_is_not_fooled_by_copies(how, source, monkeypatch):
    rows = COPYING[how]
    monkeypatch.setattr(size, "_MOST_ROWS", len(rows) // 3 if "large" in source else 10**6)
    table = beside(X[rows], id=np.arange(len(rows)), y=LABEL[rows])
    given = [hb.Dataset(table, "y")] if "dataset" in source else [table, "y"]
    # A third of the rows make a noisier search. A fooled one is above 1.5.
    n_seeds, bound = (3, 1.2) if "large" in source else (1, 1.12)
    models = [C(random_state=seed).fit(*given) for seed in range(n_seeds)]
    new = beside(NEW, id=10**5)
    loss = np.mean([log_loss(NEW_LABEL, model.predict_proba(new)) for model in models])
    assert loss < bound * log_loss(NEW_LABEL, chance(NEW))
    assert np.mean([model.best_score_ for model in models]) == pytest.approx(loss, rel=bound - 1)


def test_a_sample_of_whole_copies_is_the_same_from_a_stream(monkeypatch):
    monkeypatch.setattr(size, "_MOST_ROWS", 600)
    monkeypatch.setattr(subsample, "_FEWEST_UNITS", 50)
    draws, draw = [], subsample.draw_training
    monkeypatch.setattr(
        "hornbeam._booster.base.draw_training", lambda *x: draws.append(draw(*x)) or draws[-1]
    )
    sparse = np.c_[X, np.eye(60)[ROW % 60]][THRICE]
    models = [
        R(learning_rate=0.5, memory_limit=1).fit(*each)
        for each in (
            [sparse, Y[THRICE]],
            [[(sparse[:700], Y[THRICE][:700]), (sparse[700:], Y[THRICE][700:])]],
        )
    ]
    assert set(np.bincount(THRICE[draws[0].numbers])) == {0, 3}
    assert model_bytes(models[0]) == model_bytes(models[1])
    assert models[0].best_score_ == models[1].best_score_ > 0.85


@pytest.mark.parametrize("n_rows", [120, N])
def test_an_id_that_was_copied_with_its_row_is_not_split_on(n_rows):
    rows = np.repeat(ROW[:n_rows], 1 + 11 * LABEL[:n_rows])
    model = replayed(C(), beside(X[rows], ref=[f"r{at}" for at in rows]), LABEL[rows])
    assert model.feature_importances_[-1] == 0


@pytest.mark.parametrize("n_rows", [120, N])
def test_a_dataset_leaves_a_copied_id_unused(n_rows):
    rows = np.repeat(ROW[:n_rows], 1 + 7 * LABEL[:n_rows])
    table = beside(X[rows], ref=[f"r{at}" for at in rows], y=LABEL[rows])
    model = C().fit(hb.Dataset(table, "y"))
    assert model.settings_["unused_features"] == ["ref"]
    assert model.feature_importances_[-1] == 0
    assert model_bytes(C(**model.settings_).fit(table, "y")) == model_bytes(model)
    with pytest.raises(ValueError, match="unused_features does not apply"):
        C(unused_features=["ref"], derived_columns=[["sum", 0, 1]]).fit(table, "y")


@pytest.mark.parametrize("is_listed", [False, True], ids=["counted", "listed"])
def test_a_row_for_the_events_and_one_for_the_rest(is_listed):
    events = RNG.binomial(25, chance(X))
    rows, y, counts = np.r_[ROW, ROW], np.arange(2 * N) < N, np.r_[events, 25 - events]
    table = beside(X, shop=[f"s{at}" for at in ROW % 90])[rows]
    if is_listed:
        model = C().fit(table[np.repeat(np.arange(2 * N), counts)], np.repeat(y, counts))
    else:
        model = C().fit(table, y, counts)
    assert r2_score(chance(NEW), model.predict_proba(beside(NEW, shop=pl.lit("s1")))[:, 1]) > 0.93


@pytest.mark.parametrize(
    "model",
    [C(), hb.DecisionTreeClassifier(cv=5, cp=0, min_samples_split=2)],
    ids=["booster", "tree"],
)
@pytest.mark.parametrize("how", ["listed", "counted", "shares"])
def test_a_table_of_few_cells_is_learned_cell_by_cell(model, how):
    if how == "listed":
        model.fit(CELLS, EVENT)
    else:
        model.fit(COUNTED.with_columns(pl.col("n") / (8000 if how == "shares" else 1)), "y", "n")
    # A tree is pruned by its error rate, so it need only be on the right side of a half.
    assert model.score(CELLS, EVENT) > np.maximum(RATE, 1 - RATE).mean() - 0.015
    if isinstance(model, C):
        assert log_loss(EVENT, model.predict_proba(CELLS)) < 1.005 * log_loss(EVENT, RATE)


@pytest.mark.parametrize("source", ["dataset", "large"])
def test_few_cells_are_learned_beyond_memory_too(source, monkeypatch):
    monkeypatch.setattr(size, "_MOST_ROWS", 2000 if source == "large" else 10**6)
    rows = hb.Dataset(*([CELLS, EVENT] if source == "large" else [COUNTED, "y", "n"]))
    assert log_loss(EVENT, C().fit(rows).predict_proba(CELLS)) < 1.01 * log_loss(EVENT, RATE)


def test_cell_means_with_their_counts_are_given_back():
    means = CELLS.with_columns(y=RATE).group_by(pl.all(), maintain_order=True).len("n")
    assert_allclose(R().fit(means, "y", "n").predict(CELLS), RATE, atol=0.02)


@pytest.mark.parametrize("family", [hb.Ridge, hb.Lasso, hb.LogisticRegression])
def test_a_penalty_is_chosen_on_the_observations_of_counted_rows(family):
    model = family(penalty="l2") if family is hb.LogisticRegression else family()
    table = COUNTED.select(cell=pl.col("a") + pl.col("b"), y=pl.col("y").cast(int), n="n")
    model.fit(table, "y", "n")
    new = CELLS.select(cell=pl.col("a") + pl.col("b"))
    rates = (
        model.predict_proba(new)[:, 1] if hasattr(model, "predict_proba") else model.predict(new)
    )
    assert r2_score(RATE, rates) > 0.97


@pytest.mark.parametrize("how", COPYING)
def test_cp_alpha_and_rounds_are_chosen_as_on_the_originals(how):
    rows = COPYING[how]
    for model in (
        hb.DecisionTreeRegressor(cv=5, cp=0, min_samples_split=2),
        hb.GradientBoostingRegressor(n_estimators=1000, n_iter_no_change=10),
    ):
        assert model.fit(X[rows], Y[rows]).score(NEW, NEW_Y) > 0.45
    wide, new = (np.c_[each, RNG.normal(size=(len(each), 150))] for each in (X, NEW))
    rows = rows[rows < 150]
    assert hb.Lasso().fit(wide[rows], Y[rows]).score(new, NEW_Y) > 0.4


def test_a_comparison_is_not_won_by_remembering():
    models = {"remembers": hb.DecisionTreeRegressor(cp=0, min_samples_split=2), "line": hb.Ridge()}
    losses = hb.compare(models, X[THRICE], Y[THRICE])["loss"]
    assert losses[0] > losses[1]


def test_copies_in_different_groups_stay_together():
    model = C().fit(X[THRICE], LABEL[THRICE], groups=np.arange(3 * N))
    assert model.best_score_ > 0.5


def test_target_statistics_do_not_see_a_rows_copies():
    noise = np.random.default_rng(0).normal(size=N)
    table = beside(X[:, :1], shop=[f"s{at}" for at in ROW % 300], y=noise)[THRICE]
    model = R(n_estimators=1, max_depth=1, derived_columns=[["statistics", "shop"]])
    # A mean that held the row's own copies would explain a quarter of the squares.
    assert model.fit(table, "y").trees_to_frame()["gain"][0] < 0.05 * len(table)
