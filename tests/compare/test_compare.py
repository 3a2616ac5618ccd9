"""`compare` against scikit-learn's cross-validation and against loops written out."""

import numpy as np
import polars as pl
import pytest
import xgboost
from scipy import sparse
from sklearn import metrics as sk
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import hornbeam as hb

N = 120
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 3))
Y = X @ [1.0, -1.0, 0.0] + RNG.normal(size=N)
WEIGHTS, YEARS = RNG.uniform(0.5, 2, (2, N))
COUNTS = RNG.poisson(YEARS * np.exp(X[:, 0] / 2))
SPLITS = list(KFold(3, shuffle=True, random_state=0).split(X))
TABLE = pl.DataFrame({"a": X[:, 0], "kind": ["p", "p", "q"] * (N // 3), "y": Y})
# The level "rare" is in row 0 alone.
RARE = TABLE.with_columns(TABLE["kind"].clone().scatter(0, "rare"))
FORMS = {
    "polars": lambda table: table,
    "enum": lambda table: table.cast({"kind": pl.Enum(["rare", "q", "p"])}),
    "pandas": lambda table: table.to_pandas().set_axis(range(N, 0, -1)),
    "category": lambda table: table.to_pandas().astype({"kind": "category"}),
    "arrow": lambda table: table.to_arrow(),
}


def classes(n):
    return np.array(["ash", "elm", "oak"])[np.digitize(Y, [0, 1][: n - 1])]


def losses(*arguments, **options):
    return np.array(hb.compare(*arguments, **options)["fold_losses"].to_list(), dtype=float)


@pytest.fixture
def spy():
    """A regressor that records what each of its clones is given."""

    class Spy(RegressorMixin, BaseEstimator):
        fits, predictions = [], []

        def fit(self, X, y, sample_weight=None):
            self.fits.append((X, y))
            return self

        def predict(self, X):
            self.predictions.append(X)
            return np.zeros(len(X))

    return Spy()


def test_the_report():
    models = [Ridge(), hb.DecisionTreeRegressor(), Ridge(1000)]
    report = hb.compare(models, X, Y, SPLITS)
    assert report["model"].to_list() == ["Ridge", "DecisionTreeRegressor", "Ridge_2"]
    assert report["metric"].to_list() == ["rmse"] * 3
    for row, model in zip(report.iter_rows(named=True), models, strict=True):
        assert not hasattr(model, "n_features_in_")
        peer = -cross_val_score(model, X, Y, cv=SPLITS, scoring="neg_root_mean_squared_error")
        assert row["fold_losses"] == pytest.approx(peer)
        assert (row["loss"], row["loss_std"]) == pytest.approx((peer.mean(), peer.std(ddof=1)))
        assert row["fit_seconds"] > 0 and row["predict_seconds"] > 0 and row["n_replaced"] == 0


@pytest.mark.parametrize(
    ("metric", "n_classes", "scoring", "sign"),
    [
        (None, 2, "neg_log_loss", -1),
        (None, 3, "neg_log_loss", -1),
        ("auc", 2, "roc_auc", 1),
        ("auc", 3, "roc_auc_ovr_weighted", 1),
        (
            "aucpr",
            2,
            sk.make_scorer(
                sk.average_precision_score, response_method="predict_proba", pos_label="elm"
            ),
            1,
        ),
        ("error", 3, sk.make_scorer(sk.zero_one_loss), 1),
        ("error@0.5001", 2, sk.make_scorer(sk.zero_one_loss), 1),
        (sk.f1_score, 3, "f1_macro", 1),
        (sk.log_loss, 3, "neg_log_loss", -1),
    ],
    ids=range(9),
)
def test_class_metrics_match_scikit_learn(metric, n_classes, scoring, sign):
    models, y = [LogisticRegression(), hb.DecisionTreeClassifier()], classes(n_classes)
    peer = [sign * cross_val_score(model, X, y, cv=SPLITS, scoring=scoring) for model in models]
    assert losses(models, X, y, SPLITS, metric) == pytest.approx(np.array(peer))


def test_several_metrics_are_each_headed_by_name():
    # This tree's labels are not its likeliest classes.
    models = [LogisticRegression(), hb.DecisionTreeClassifier(loss_matrix=[[0, 9], [1, 0]])]
    y, scorings = Y > 0, {"auc": "roc_auc", "f1_score": "f1"}
    report = hb.compare(models, X, y, SPLITS, ["auc", sk.f1_score])
    assert "loss" not in report.columns
    for name, scoring in scorings.items():
        peer = np.array([cross_val_score(m, X, y, cv=SPLITS, scoring=scoring) for m in models])
        assert np.array(report[f"{name}_folds"].to_list()) == pytest.approx(peer)
        assert report[name].to_numpy() == pytest.approx(peer.mean(axis=1))
        assert report[f"{name}_std"].to_numpy() == pytest.approx(peer.std(axis=1, ddof=1))


def test_a_metric_may_have_the_name_of_another_column():
    def loss(y, predicted):
        return np.abs(y - predicted).mean()

    (row,) = hb.compare([Ridge()], X, Y, metric=loss).iter_rows(named=True)
    assert row["metric"] == "loss"
    assert row["loss"] == row["loss_2"]
    assert hb.compare([Ridge()], X, Y, metric=["mae", "mae"])["mae_2"][0] == pytest.approx(
        row["loss"]
    )


@pytest.mark.parametrize("metric", ["mae", sk.mean_absolute_error])
def test_weights_reach_the_fit_and_the_loss(metric):
    expected = [
        sk.mean_absolute_error(
            Y[held],
            Ridge().fit(X[kept], Y[kept], WEIGHTS[kept]).predict(X[held]),
            sample_weight=WEIGHTS[held],
        )
        for kept, held in SPLITS
    ]
    models = [Ridge(), make_pipeline(Ridge()), GridSearchCV(Ridge(), {"alpha": [1]}, cv=2)]
    found = losses(models, X, Y, SPLITS, metric, sample_weight=WEIGHTS)
    assert found == pytest.approx(np.array([expected] * 3))


def test_an_exposure_is_fitted_predicted_and_scored_by_deviance():
    table = pl.DataFrame({"a": X[:, 0], "years": YEARS, "claims": COUNTS})
    expected = []
    for kept, held in SPLITS:
        peer = PoissonRegressor(alpha=0, tol=1e-10)
        peer.fit(X[kept, :1], (COUNTS / YEARS)[kept], YEARS[kept])
        expected.append(
            sk.mean_poisson_deviance(COUNTS[held], peer.predict(X[held, :1]) * YEARS[held])
        )
    glm = hb.GLM(family="poisson")
    models = [
        glm,
        make_pipeline(StandardScaler(), glm),
        hb.GLM(family="poisson", formula="claims ~ ."),
    ]
    expected = pytest.approx(np.array([expected] * 3))
    assert losses(models, table, "claims", SPLITS, exposure="years") == expected
    logs = table.with_columns(pl.col("years").log())
    assert losses(models, logs, "claims", SPLITS, "poisson", offset="years") == expected
    assert losses([glm] * 3, X[:, :1], COUNTS, SPLITS, exposure=YEARS) == expected


def test_rows_that_count_for_nothing_change_nothing():
    is_live, tree = np.arange(N) % 4 > 0, [hb.DecisionTreeRegressor(criterion="poisson")]
    expected = losses(tree, X[is_live], COUNTS[is_live], exposure=YEARS[is_live])
    assert losses(tree, X, COUNTS * is_live, exposure=YEARS * is_live) == pytest.approx(expected)
    assert losses(tree, X, COUNTS, exposure=YEARS, sample_weight=is_live) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "argument", "message"),
    [
        (PoissonRegressor(), "exposure", "takes no exposure"),
        (hb.AdaBoostRegressor(), "exposure", "takes no exposure"),
        (GridSearchCV(hb.BoosterRegressor(), {"max_depth": [1]}), "exposure", "takes no exposure"),
        (hb.DecisionTreeRegressor(), "exposure", "applies only to counts"),
        (hb.DecisionTreeRegressor(), "offset", "takes no offset"),
        (make_pipeline(KNeighborsRegressor()), "sample_weight", "takes no sample_weight"),
    ],
)
def test_a_model_that_cannot_honour_an_argument_is_refused_by_name(model, argument, message):
    with pytest.raises(ValueError, match=f"model 'mine'.*{message}"):
        hb.compare({"mine": model}, X, COUNTS, **{argument: YEARS})


def test_named_columns_are_features_of_no_model(spy):
    table = TABLE.with_columns(site=np.arange(N) // 4, day=np.arange(N), w=WEIGHTS, copy=Y)
    named = {"groups": "site", "time": "day", "sample_weight": "w"}
    boost = hb.AdaBoostRegressor(n_estimators=2, ignore=[1])
    found = losses([boost, spy], table, "y", ignore=["copy"], **named)
    assert {tuple(X.columns) for X, _ in spy.fits} == {("a", "kind")}
    by_value = {name: table[column] for name, column in named.items()}
    assert (found[0] == losses([boost], table["a", "kind"], Y, **by_value)).all()
    assert boost.ignore == [1]


def test_every_model_has_the_same_folds_even_from_a_shuffling_splitter(spy):
    hb.compare([spy, spy], X, Y, KFold(3, shuffle=True))
    assert all((spy.fits[at][1] == spy.fits[at + 1][1]).all() for at in (0, 2, 4))
    first, again, other = (losses([Ridge()], X, Y, random_state=seed) for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).all()


def test_folds_are_stratified():
    found = losses([DummyClassifier()], X, np.arange(N) < 20, metric="error")
    assert found == pytest.approx(1 / 6)


def test_groups_stay_together_and_time_runs_forward(spy):
    key = RNG.permutation(N) // 4
    hb.compare([spy], key[:, None], Y, 3, groups=key)
    hb.compare([spy], key[:, None], Y, 3, time=key)
    sides = [(kept, held) for (kept, _), held in zip(spy.fits, spy.predictions, strict=True)]
    assert not any(np.isin(kept, held).any() for kept, held in sides)
    assert [kept.max() < held.min() for kept, held in sides[3:]] == [True] * 3


def test_a_lazy_query_runs_once():
    runs = []

    def count(table):
        runs.append(len(table))
        return table

    trees = [hb.DecisionTreeRegressor(), DummyRegressor()]
    assert (losses(trees, TABLE.lazy().map_batches(count), "y") == losses(trees, TABLE, "y")).all()
    assert runs == [N]


def test_lists_and_sparse_matrices_are_rows_too():
    tree = [hb.DecisionTreeRegressor()]
    expected = losses(tree, X, Y)
    assert (losses(tree, X.tolist(), Y.tolist()) == expected).all()
    assert (losses(tree, sparse.coo_array(X), Y) == expected).all()


@pytest.mark.parametrize("form", FORMS)
def test_a_refused_level_stands_in_as_the_commonest(form):
    models = [
        hb.LinearRegression(),
        hb.LinearRegression(baseline={"kind": "rare"}),
        hb.DecisionTreeRegressor(),
    ]
    table = FORMS[form](RARE)
    report = hb.compare(models, table, "y", SPLITS)
    assert report["n_replaced"].to_list() == [1, 1, 0]
    expected = [
        sk.root_mean_squared_error(
            Y[held], hb.LinearRegression().fit(RARE[kept], "y").predict(TABLE[held])
        )
        for kept, held in SPLITS
    ]
    assert np.array(report["fold_losses"][:2].to_list()) == pytest.approx(np.array([expected] * 2))
    assert "rare" in str(table["kind"])


def test_only_the_column_that_is_refused_is_replaced():
    notes = [f"{'good' if y > 0 else 'bad'} n{at}" for at, y in enumerate(Y)]

    def pipeline(unknown):
        steps = (OneHotEncoder(handle_unknown=unknown), ["kind"]), (CountVectorizer(), "note")
        return make_pipeline(make_column_transformer(*steps), Ridge())

    table = RARE.with_columns(note=pl.Series(notes)).to_pandas()
    report = hb.compare([pipeline("error"), pipeline("ignore")], table, "y", SPLITS)
    assert report["n_replaced"].to_list() == [1, 0]
    assert report["loss"][0] == pytest.approx(report["loss"][1], rel=0.01)


def test_a_rare_integer_level_in_an_array():
    codes = np.c_[X[:, 0], np.r_[7, np.arange(N - 1) % 2]]
    model = hb.LinearRegression(categorical_features=[1], baseline={1: 7})
    assert hb.compare([model], codes, Y)["n_replaced"][0] == 1


@pytest.mark.parametrize("bad", [None, np.inf])
def test_a_bad_value_is_not_taken_for_a_rare_level(bad):
    table = RARE.with_columns(RARE["a"].clone().scatter(1, bad))
    with pytest.raises(ValueError, match=r"model 'LinearRegression', in fold 0.*'a'"):
        hb.compare([hb.LinearRegression()], table, "y", [(np.arange(9, N), np.arange(9))])


def test_a_class_that_a_fold_lacks_has_probability_zero():
    y = np.r_[1, np.where(Y > 0, 2, 0)[1:]]
    models = [
        DummyClassifier(),
        hb.DecisionTreeClassifier(cp=1, loss_matrix=1 - np.eye(3)),
        LogisticRegression(class_weight={0: 1, 1: 5, 2: 1}),
        LogisticRegression(),
        xgboost.XGBClassifier(n_estimators=1, n_jobs=1),
    ]
    found = losses(models, X, y, [(np.arange(30, N), np.arange(30))])[:, 0]
    shares = np.tile(np.bincount(y[30:]) / 90, (30, 1))
    assert found[:2] == pytest.approx(sk.log_loss(y[:30], shares))
    assert found[2] == pytest.approx(found[3])
    assert found[4] < found[0]


def test_training_rows_of_one_class_predict_that_class():
    y = np.arange(N) == 0
    found = losses([LogisticRegression()], X, y, [(np.arange(30, N), np.arange(30))], "error")
    assert found == pytest.approx(1 / 30)


def test_a_fold_where_the_metric_is_undefined_counts_for_no_model():
    report = hb.compare([LogisticRegression(), DummyClassifier()], X, np.arange(N) < 3, 5, "auc")
    assert report["fold_losses"].list.drop_nulls().list.len().to_list() == [3, 3]
    assert report["loss"][1] == 0.5
    with pytest.raises(ValueError, match="undefined on every fold"):
        hb.compare([DummyClassifier()], X[:4], [0, 0, 1, 1], 4, "auc")


def test_a_classifier_without_probabilities_is_scored_by_its_labels_or_refused():
    model, y = RidgeClassifier(), classes(3)
    expected = 1 - cross_val_score(model, X, y, cv=SPLITS)
    assert losses([model], X, y, SPLITS, "error")[0] == pytest.approx(expected)
    with pytest.raises(ValueError, match="model 'RidgeClassifier'.*no predict_proba"):
        hb.compare([model], X, y)


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"models": []}, ValueError, "models is empty"),
        ({"models": Ridge()}, TypeError, "a dict or a list"),
        ({"models": [Ridge]}, TypeError, "must be a classifier or a regressor"),
        ({"models": [hb.BoosterRanker()]}, TypeError, "must be a classifier or a regressor"),
        ({"models": [Ridge(), DummyClassifier()]}, TypeError, "no loss in common"),
        ({"y": None}, ValueError, "y is None"),
        ({"y": "z"}, ValueError, "names the column 'z'"),
        ({"y": Y}, ValueError, "column 'y' of X equals the target"),
        ({"y": Y[1:]}, ValueError, "inconsistent numbers"),
        ({"X": TABLE.clear()}, ValueError, "0 sample"),
        ({"X": X, "y": Y, "ignore": [0]}, ValueError, "X is an array"),
        ({"metric": "auc"}, ValueError, "^metric must be one of 'rmse'"),
        ({"metric": "poisson"}, ValueError, "^metric 'poisson' is undefined on X.*metric.$"),
        ({"metric": [["rmse"]]}, TypeError, "a name, a function or a list"),
        ({"metric": []}, ValueError, "metric is empty"),
        ({"cv": 1}, ValueError, "cv must be"),
        ({"models": [DummyClassifier()], "y": [1] * N}, ValueError, "one class"),
    ],
)
def test_bad_input_is_named(change, kind, message):
    with pytest.raises(kind, match=message):
        hb.compare(**{"models": [DummyRegressor()], "X": TABLE, "y": "y"} | change)
