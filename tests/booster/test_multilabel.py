"""Several columns of 0 and 1 as a classifier's target. The oracles are XGBoost and scikit-learn."""

import pickle

import duckdb
import numpy as np
import onnxruntime
import polars as pl
import pytest
import xgboost
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score
from support import saved_bytes

import hornbeam as hb
import hornbeam.xgboost
from hornbeam._shards import size

RNG = np.random.default_rng(0)
X = RNG.integers(-8, 9, size=(600, 4)) / 4
Y = (RNG.random((600, 3)) < expit(2 * X[:, :3] - [0, 1, 3])).astype(int)
WEIGHTS = RNG.integers(4, size=600)
LABELS = ["urgent", "billing", "a bug"]
TABLE = pl.DataFrame(X, list("abcd")).hstack(pl.DataFrame(Y, LABELS))
FEATURES = TABLE.drop(LABELS)
SMALL = {"n_estimators": 5, "max_depth": 3}
STRATEGIES = pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])


def plain(**settings):
    return hb.BoosterClassifier(**SMALL | settings)


@pytest.fixture(scope="module", params=[2, 3])
def model(request):
    """Two labels are easily mistaken for two classes."""
    return plain().fit(TABLE.drop(LABELS[request.param :]), LABELS[: request.param])


@STRATEGIES
def test_it_agrees_with_xgboost(strategy, tmp_path):
    settings = SMALL | {"multi_strategy": strategy, "min_child_weight": 0}
    settings |= {"eval_metric": ["logloss", "error"]}
    theirs = xgboost.XGBClassifier(**settings).fit(X, Y, eval_set=[(X, Y)], verbose=False)
    ported = hornbeam.xgboost.XGBClassifier(**settings).fit(X, Y, eval_set=[(X, Y)], verbose=False)
    ours = hb.BoosterClassifier(**settings).fit(X, Y, eval_set=[(X, Y)])
    theirs.save_model(tmp_path / "theirs.json")
    imported = map(hb.Model.from_xgboost, [theirs, tmp_path / "theirs.json"])
    for each in (ours, ported, *imported):
        assert_allclose(each.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
        assert_array_equal(each.predict(X), theirs.predict(X))
    for name, curve in theirs.evals_result()["validation_0"].items():
        assert_allclose(ported.evals_result()["validation_0"][name], curve, atol=1e-4)
    assert_array_equal(ported.classes_, theirs.classes_)
    ours.to_xgboost(tmp_path / "ours.json")
    theirs.load_model(tmp_path / "ours.json")
    assert_allclose(theirs.predict_proba(X), ours.predict_proba(X), atol=1e-5)
    assert_array_equal(theirs.predict(X), ours.predict(X))


def test_each_label_is_fitted_as_two_classes_would_be():
    found = plain().fit(X, Y, WEIGHTS).decision_function(X)
    apart = [plain().fit(X, y, WEIGHTS).decision_function(X) for y in Y.T]
    assert_allclose(found, np.transpose(apart), atol=1e-9)


def test_every_form_of_target_gives_the_same_model(tmp_path):
    unnamed = [Y, Y > 0, Y.tolist(), sparse.csr_array(Y), sparse.coo_matrix(Y)]
    assert len({saved_bytes(plain().fit(X, y), tmp_path) for y in unnamed}) == 1
    own = TABLE[LABELS]
    named = [(TABLE, LABELS), (FEATURES, own), (FEATURES, own.cast(pl.Boolean).to_pandas())]
    models = [plain().fit(*pair) for pair in named]
    assert len({saved_bytes(each, tmp_path) for each in models}) == 1
    assert models[0].classes_.tolist() == LABELS
    assert plain().fit(X, Y).classes_.tolist() == [0, 1, 2]


def test_classes_that_are_also_column_names_are_still_classes():
    for y in (["a", "b"], ["a", "b", "a"]):
        assert plain().fit(FEATURES[: len(y)], y).predict(FEATURES).shape == (600,)


def test_the_methods_agree(model):
    shares, labels = model.predict_proba(TABLE), model.classes_.tolist()
    assert_allclose(shares, expit(model.decision_function(TABLE)))
    assert_array_equal(model.predict(TABLE), (shares > 0.5).astype(np.int64), strict=True)
    for method in ("predict", "predict_proba", "decision_function"):
        *_, last = getattr(model, f"staged_{method}")(TABLE)
        assert_array_equal(last, getattr(model, method)(TABLE))
        fields = TABLE.select(model.expr(method)).unnest(method)
        assert fields.columns == labels
        assert_array_equal(fields.to_numpy(), last, strict=True)
    expected = metrics.accuracy_score(TABLE[labels], model.predict(TABLE))
    for y in (labels, labels[::-1], TABLE[labels[::-1]], sparse.csr_array(Y[:, : len(labels)])):
        assert model.score(TABLE, y) == expected
    total = model.shap_values(TABLE).sum(axis=1) + model.expected_value_
    assert_allclose(total, model.decision_function(TABLE), atol=1e-9)
    assert model.partial_dependence(TABLE, "a").columns == ["a", *labels]


def test_it_is_saved_and_exported(model, tmp_path):
    shares, chosen = model.predict_proba(TABLE), model.predict(TABLE)
    model.save(path := tmp_path / "model")
    for each in (hb.load(path), hb.Model.load(path), pickle.loads(pickle.dumps(model))):
        assert_array_equal(each.predict(TABLE), chosen)
        assert_array_equal(each.classes_, model.classes_)
    model.to_onnx(path)
    feed = {column.name: column.to_numpy()[:, None] for column in FEATURES}
    found = onnxruntime.InferenceSession(path).run(["label", "probabilities"], feed)
    assert_array_equal(found[0], chosen, strict=True)
    assert_allclose(found[1], shares)
    found = duckdb.from_arrow(FEATURES.to_arrow()).query("t", model.to_sql("t")).pl()
    assert_array_equal(found[[f"prediction_{each}" for each in model.classes_]], chosen)
    assert_allclose(found[[f"probability_{each}" for each in model.classes_]], shares)


def test_plots(model):
    def axes():
        return Figure().subplots()

    labels = model.classes_.tolist()
    assert len(hb.plot.partial_dependence(model, TABLE, "a", ax=axes()).lines) >= len(labels)
    assert hb.plot.shap_summary(model, TABLE[:20], ax=axes()).get_legend() is not None
    hb.plot.shap_waterfall(model, TABLE[:1], output="billing", ax=axes())
    hb.plot.partition(model, TABLE, "billing", output="billing", ax=axes())
    hb.plot.learning_curve(model, TABLE, labels, ax=axes())
    hb.plot.tree(model, ax=axes())


def test_metrics_are_means_over_the_labels():
    y = np.c_[Y, np.zeros(600)]
    names = ["log_loss", "error@0.3", "auc", "aucpr", metrics.hamming_loss]
    model = plain(eval_metric=names)
    model.fit(X, y, eval_set=[(X, y)], sample_weight_eval_set=[WEIGHTS])
    shares, (curves,) = model.predict_proba(X), model.evals_result_.values()
    expected = [
        np.average(-np.log(np.where(y, shares, 1 - shares)).mean(axis=1), weights=WEIGHTS),
        metrics.hamming_loss(y, shares > 0.3, sample_weight=WEIGHTS),
        metrics.roc_auc_score(Y, shares[:, :3], sample_weight=WEIGHTS),
        metrics.average_precision_score(Y, shares[:, :3], sample_weight=WEIGHTS),
        metrics.hamming_loss(y, shares > 0.5, sample_weight=WEIGHTS),
    ]
    assert_allclose([curve[-1] for curve in curves.values()], expected)


@STRATEGIES
def test_continuing_matches_labels_by_name(strategy):
    first = plain(multi_strategy=strategy).fit(TABLE, LABELS)
    both = plain().fit(TABLE, LABELS[::-1], init_model=first)
    whole = plain(n_estimators=10, multi_strategy=strategy).fit(TABLE, LABELS)
    assert_allclose(both.predict_proba(TABLE), whole.predict_proba(TABLE))
    with pytest.raises(ValueError, match="init_model was fitted on a column for each label"):
        plain().fit(FEATURES, Y[:, 0], init_model=first)


def test_a_custom_objective_and_an_offset():
    def log_loss(y, raw):
        return expit(raw) - y, expit(raw) * expit(-raw)

    custom, usual = (
        plain(objective=each, base_score=0.5).fit(X, Y, offset=X[:, 1:])
        for each in (log_loss, None)
    )
    assert_allclose(*(each.predict_proba(X, offset=X[:, 1:]) for each in (custom, usual)))


@pytest.mark.parametrize("arguments", [{}, {"groups": X[:, 3]}, {"time": np.arange(600)}], ids=list)
def test_early_stopping_on_a_holdout(arguments):
    model = plain(n_estimators=200, early_stopping_rounds=3).fit(X, Y, **arguments)
    assert 3 < model.best_iteration_ < 100


@pytest.mark.parametrize("settings", [SMALL, {"effort": "quick"}], ids=["plain", "tuned"])
def test_streams_give_the_same_bytes(settings, tmp_path, monkeypatch):
    monkeypatch.setattr(size, "_MOST_ROWS", 300)

    def fitted(*source, **more):
        model = hb.BoosterClassifier(**settings, **more).fit(*source)
        return saved_bytes(model, tmp_path)

    expected = fitted(TABLE, LABELS)
    pairs = [(each.drop(LABELS), each[LABELS]) for each in TABLE.iter_slices(250)]
    for limit in (None, 1000):
        assert fitted(TABLE.lazy(), LABELS, memory_limit=limit) == expected
        assert fitted(iter(pairs), memory_limit=limit) == expected


def test_a_dataset():
    data = hb.Dataset(TABLE, LABELS)
    sets = [hb.Dataset(TABLE[:200], LABELS, reference=data), TABLE[200:]]
    found = plain(eval_metric="auc").fit(data, eval_set=sets)
    expected = plain(eval_metric="auc").fit(TABLE, LABELS, eval_set=[TABLE[:200], TABLE[200:]])
    assert_array_equal(found.predict_proba(TABLE), expected.predict_proba(TABLE))
    assert found.evals_result_ == expected.evals_result_
    assert found.classes_.tolist() == LABELS
    with pytest.raises(ValueError, match="which are 0 or 1"):
        plain().fit(hb.Dataset(TABLE, ["a", "b"]))
    with pytest.raises(ValueError, match="class_weight does not apply"):
        plain(class_weight="balanced").fit(data)


def test_it_tunes_itself_on_text_and_categories():
    words = np.array([f"word{at}" for at in range(60)])[RNG.integers(60, size=(600, 8))]
    shop = RNG.integers(30, size=600)
    table = pl.DataFrame({"note": list(map(" ".join, words)), "shop": shop.astype(str)})
    y = np.c_[(words == "word7").any(axis=1), shop % 3 == 0]
    model = hb.BoosterClassifier(effort="quick").fit(table[:400], y[:400])
    assert model.score(table[400:], y[400:]) > 0.95
    assert model.word_importances()["word"][0] == "word7"


def test_derived_columns_serve_each_of_two_labels():
    table = TABLE.drop("a bug").with_columns(shop=pl.col("b").cast(pl.String))
    model = plain(derived_columns=[["statistics", "shop"], ["linear", "a", "b"]])
    shares = model.fit(table, LABELS[:2]).predict_proba(table)
    assert model.trees_to_frame()["feature"].str.contains("billing").any()
    found = duckdb.from_arrow(table.to_arrow()).query("t", model.to_sql("t")).pl()
    assert_allclose(found["probability_urgent", "probability_billing"], shares)


def test_it_tunes_itself_on_many_labels():
    y = X[:200, np.arange(40) % 4] > np.linspace(-1, 1.9, 40)
    model = hb.BoosterClassifier(effort="quick").fit(X[:200], y)
    assert (model.predict(X[:200]) == y).mean() > 0.98


def test_cv_and_compare():
    found = hb.cv(plain(), TABLE, LABELS, cv=3, metric=["auc", "error", "log_loss"])
    assert found.predictions.shape == Y.shape
    errors = (found.predictions > 0.5) != Y
    assert found.scores["error"].mean() == pytest.approx(errors.mean(), abs=1e-3)
    losses = -np.log(np.where(Y, found.predictions, 1 - found.predictions))
    assert found.scores["log_loss"].mean() == pytest.approx(losses.mean(), abs=1e-3)
    models = {"ours": plain(), "forest": RandomForestClassifier(5, random_state=0)}
    assert hb.compare(models, FEATURES, TABLE[LABELS], cv=2, metric="auc")["auc"].min() > 0.7
    for scoring in ("roc_auc", "f1_macro"):
        assert cross_val_score(plain(), FEATURES, TABLE[LABELS], scoring=scoring, cv=2).min() > 0.5


@pytest.mark.parametrize("limit", [None, 1000])
@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"class_weight": "balanced"}, {}, "class_weight does not apply to a multi-label"),
        ({"scale_pos_weight": 2}, {}, "scale_pos_weight does not apply to a multi-label"),
        ({}, {"billing": 2}, "'billing' holds 2 in row 0.* 0 or 1"),
        ({}, {"billing": pl.lit("yes")}, "'billing' holds 'yes' in row 0"),
        ({}, {"billing": pl.lit(None, pl.Int8)}, "'billing' has .* missing"),
    ],
)
def test_errors(settings, change, message, limit):
    with pytest.raises(ValueError, match=message):
        plain(**settings, memory_limit=limit).fit(TABLE.with_columns(**change).lazy(), LABELS)


def test_an_evaluation_set_needs_the_same_labels():
    for y, message in (
        (Y[:, 0], "each of the 3 labels, but has 1"),
        (TABLE[LABELS].rename({"urgent": "late"}), "lacks the label 'urgent'"),
    ):
        with pytest.raises(ValueError, match=message):
            plain().fit(TABLE, LABELS, eval_set=[(FEATURES, y)])


@pytest.mark.parametrize("n_labels", [2, 3])
@pytest.mark.parametrize("settings", [{"n_estimators": 3}, {"effort": "quick"}])
def test_one_column_of_offsets_serves_every_label(n_labels, settings):
    labels, one = X[:, :n_labels] > 0, X[:, 3]
    narrow, wide = (
        hb.BoosterClassifier(**settings).fit(X, labels, offset=each).predict_proba(X, offset=each)
        for each in (one, np.column_stack([one] * n_labels))
    )
    assert_allclose(narrow, wide)


def test_one_column_of_offsets_cannot_serve_three_classes():
    model, y = hb.BoosterClassifier(n_estimators=1), np.digitize(X[:, 0], [-1, 1])
    with pytest.raises(ValueError, match="a column for each raw score"):
        model.fit(X, y, offset=X[:, 3])
    with pytest.raises(ValueError, match="a column for each raw score"):
        model.fit(X, y, offset=X[:, 1:]).predict(X, offset=X[:, 3])
