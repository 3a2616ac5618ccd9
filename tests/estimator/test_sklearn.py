"""scikit-learn's contract."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import FAMILIES, family_named, scores

import hornbeam as hb

# The oldest scikit-learn that we allow lacks this parameter.
HAS_OPTION = "xfail_strict" in inspect.signature(parametrize_with_checks).parameters
LENIENT = {"xfail_strict": False} if HAS_OPTION else {}


def expected_failures(estimator):
    family = family_named(type(estimator).__name__)
    is_plain = estimator.get_params() == family.plain().get_params()
    reason = family.plain_weights_differ if is_plain else family.default_weights_differ
    checks = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    return dict.fromkeys(checks, reason) if reason else {}


@pytest.mark.filterwarnings("ignore:alpha does not apply")
@parametrize_with_checks(
    [each for f in FAMILIES for each in (f.estimator(), f.plain())],
    expected_failed_checks=expected_failures,
    **LENIENT,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_clone_keeps_the_settings_and_drops_the_fit(family):
    model = family.sampling(ignore=["b"]).fit(family.table(), "y")
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError, match=f"{family.name} is not fitted"):
        clone(model).predict(family.table())


def test_grid_search_over_a_pipeline(family):
    X, y = family.numeric(rows=2000)
    pipeline = make_pipeline(StandardScaler(), family.plain())
    setting = f"{family.name.lower()}__max_depth"
    search = GridSearchCV(pipeline, {setting: [1, 4]}, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {setting: 4}


def test_cross_validation_of_a_table(family):
    table = family.table(1000)
    folds = cross_val_score(family.plain(), table.drop("y"), table["y"], error_score="raise")
    assert folds.mean() > 0.6


def test_weights_are_routed_through_a_pipeline(family):
    X, y = family.numeric()
    weights = np.arange(len(y)) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(family.plain().set_fit_request(sample_weight=True))
        pipeline.fit(X, y, sample_weight=weights)
    assert_array_equal(scores(pipeline, X), scores(family.plain().fit(X, y, weights), X))


def test_pickle(family):
    table = family.table()
    model = family.plain().fit(table, "y")
    assert_array_equal(scores(pickle.loads(pickle.dumps(model)), table), scores(model, table))


def test_feature_names_exist_only_after_a_fit_on_a_table(family):
    model = family.plain().fit(family.table(), "y")
    assert model.feature_names_in_.tolist() == ["a", "b", "few", "many"]
    assert not hasattr(model.fit(*family.numeric(columns=3)), "feature_names_in_")
    assert model.n_features_in_ == 3


def only_c_matters(model):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcd"))
    y = table["c"].to_numpy() + rng.normal(size=300) / 2
    return table, y > 0 if is_classifier(model) else y


@pytest.mark.parametrize(
    "chosen", [{}, {"ignore": ["b"]}, {"features": ["c", "a"]}, {"features": list("cdba")}], ids=str
)
def test_select_from_model_points_at_the_right_column(family, chosen):
    model = family.plain(**chosen)
    table, y = only_c_matters(model)
    selector = SelectFromModel(model, max_features=1).fit(table, y)
    assert selector.get_support().tolist() == [False, False, True, False]
    assert selector.get_feature_names_out().tolist() == ["c"]
    assert_array_equal(selector.transform(table), table[["c"]])


def test_columns_that_are_left_out_have_no_importance(family):
    model = family.plain(features=["c", "a"])
    table, y = only_c_matters(model)
    c, a = model.fit(table, y).model_.feature_importances_
    assert model.model_.feature_names_in_.tolist() == ["c", "a"]
    assert pickle.loads(pickle.dumps(model)).feature_importances_.tolist() == [a, 0, c, 0]
    assert model.fit(table.assign(y=y), "y").feature_names_in_.tolist() == ["c", "a"]


LINEAR = [
    hb.LogisticRegression(),
    hb.LogisticRegression(penalty="l1", alpha=20),
    hb.LogisticRegression(penalty="elasticnet", alpha=20),
    hb.LinearRegression(),
    hb.GLM(),
    hb.Lasso(alpha=0.2),
    hb.Ridge(alpha=1),
    hb.ElasticNet(alpha=0.2),
    hb.SGDClassifier(),
    hb.SGDRegressor(),
]


@pytest.mark.parametrize("model", LINEAR, ids=repr)
def test_select_from_a_linear_model(model):
    table, y = only_c_matters(model)
    assert_array_equal(SelectFromModel(model).fit_transform(table, y), table[["c"]])
    # `coef_` covers the features alone, so the selector knows no other column.
    selector = SelectFromModel(clone(model).set_params(features=["c", "a"])).fit(table, y)
    assert selector.get_feature_names_out().tolist() == ["c"]
    assert_array_equal(selector.transform(table[selector.feature_names_in_]), table[["c"]])
    with pytest.raises(ValueError, match="feature names should match"):
        selector.transform(table)


@pytest.mark.parametrize("model", [*LINEAR, *(each.plain() for each in FAMILIES)], ids=repr)
def test_recursive_elimination(model):
    table, y = only_c_matters(model)
    assert RFE(model, n_features_to_select=1).fit(table, y).get_feature_names_out() == ["c"]
    # It passes an array, or from scikit-learn 1.10 a table that in the end lacks the column.
    with pytest.raises(ValueError, match="choose among the columns of a table|names the column"):
        RFE(clone(model).set_params(features=list(table.columns))).fit(table, y)


def test_score_takes_column_names(family):
    table = family.table().with_columns(w=np.arange(400) % 3)
    model = family.plain().fit(table, "y", "w")
    expected = model.score(table, table["y"].to_numpy(), table["w"].to_numpy())
    for form in (table, table.lazy(), table.to_pandas(), table.to_arrow()):
        assert model.score(form, "y", "w") == expected


@pytest.mark.parametrize(
    "labels",
    [[False, True], [-1, 1], ["no", "yes"], [2.0, 5.0], [7, 2**60, 2**60 + 1], list("abc")],
)
@pytest.mark.parametrize("family", [f for f in FAMILIES if f.classifies], ids=lambda f: f.name)
def test_any_labels_come_back(family, labels):
    X = np.arange(len(labels))[:, None]
    predicted = family.exact().fit(X, labels).predict(X)
    assert [(type(each), each) for each in predicted.tolist()] == [(type(x), x) for x in labels]
