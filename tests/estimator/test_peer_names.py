"""Another library's argument is answered with our name for it."""

import inspect
import re

import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import hornbeam as hb
from hornbeam._estimator.peers import _NAMES

ESTIMATORS = [kind for name in hb.__all__ if hasattr(kind := getattr(hb, name), "fit")]
X, Y = [[0], [1], [2], [3]], [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("kind", "name", "answer"),
    [
        (hb.BoosterRegressor, "num_leaves", "Use max_leaves= in the constructor"),
        (hb.GradientBoostingRegressor, "num_leaves", "Use max_leaf_nodes="),
        (hb.BoosterRegressor, "max_leaf_nodes", "Use max_leaves="),
        (hb.BoosterRanker, "eta", "Use learning_rate="),
        (hb.RandomForestClassifier, "nthread", "Use n_jobs="),
        (hb.BoosterClassifier, "iterations", "Use n_estimators="),
        (hb.BoosterClassifier, "feature_fraction", "Use colsample_bytree="),
        (hb.BoosterClassifier, "enable_categorical", "Leave it out"),
        (hb.BoosterClassifier, "eval_set", "Pass eval_set= in fit"),
        (hb.BoosterClassifier, "n_estimator", "Did you mean n_estimators="),
        (hb.Ridge, "eta", r"See help\(Ridge\)"),
    ],
)
def test_a_setting_is_answered(kind, name, answer):
    with pytest.raises(TypeError, match=f"{kind.__name__}.*'{name}'. {answer}"):
        kind(**{name: 1})
    with pytest.raises(ValueError, match=f"Invalid parameter '{name}'. {answer}"):
        kind().set_params(**{name: 1})


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("base_margin", "Use offset= in fit"),
        ("xgb_model", "Use init_model= in fit"),
        ("cat_features", "Use categorical_features= in the constructor"),
        ("early_stopping_rounds", "Pass early_stopping_rounds= in the constructor"),
        ("verbose", "Pass verbose= in the constructor"),
    ],
)
def test_an_argument_of_fit_is_answered(name, answer):
    with pytest.raises(TypeError, match=f"BoosterClassifier.fit.*'{name}'. {answer}"):
        hb.BoosterClassifier().fit(X, Y, **{name: 1})


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_all_are_answered_at_once_and_only_with_what_the_estimator_has(kind):
    has = {"fit": inspect.signature(kind.fit).parameters, "the": kind().get_params()}
    assert set(inspect.signature(kind).parameters) == set(has["the"])
    names = set(" ".join([*_NAMES, *_NAMES.values()]).split()) - set(has["fit"])
    with pytest.raises(TypeError) as caught:
        kind().fit(X, Y, **dict.fromkeys(names))
    assert len(str(caught.value).splitlines()) == len(names)
    suggested = re.findall(r"(\w+)= in (\w+)", str(caught.value))
    assert suggested and all(name in has[place] for name, place in suggested)


def test_nested_settings_and_subclasses():
    bagging = hb.BaggingRegressor(hb.BoosterRegressor())
    assert bagging.set_params(estimator__max_depth=2).estimator.max_depth == 2
    with pytest.raises(ValueError, match="Use learning_rate="):
        bagging.set_params(estimator__eta=1)

    class Mine(hb.BoosterRegressor):
        def __init__(self, eta=0.5, **others):
            super().__init__(learning_rate=eta, **others)
            self.eta = eta

    assert clone(Mine(eta=0.1, max_depth=2)).set_params(eta=0.2).eta == 0.2


@pytest.mark.parametrize(
    "model",
    [hb.LogisticRegression(max_iter=1), hb.Lasso(alpha=1e-6, tol=1e-12, max_iter=1)],
)
def test_a_warning_still_points_at_the_call_of_fit(model):
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit([[0, 1], [1, 1], [2, 3], [3, 2], [4, 4]], [0, 1, 0, 0, 1])
    assert caught[0].filename == __file__


@pytest.mark.parametrize(("verbose", "draws"), [(-1, False), (0, False), (1, True)])
def test_only_a_positive_verbose_draws_a_bar(verbose, draws, capsys):
    hb.BoosterRegressor(n_estimators=2, verbose=verbose).fit(X, Y)
    assert bool(capsys.readouterr().err) == draws
