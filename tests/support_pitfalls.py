"""Self-tuning, bagging, the ranker and the linear models, in the form that shared tests take."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.testing import assert_allclose
from support import BOOSTER_REGRESSOR, BOOSTERS, FAMILIES, TREE_CLASSIFIER, TREE_REGRESSOR, Family

import hornbeam as hb


class OneQueryRanker(hb.BoosterRanker):
    def fit(self, X, y=None, sample_weight=None, **arguments):
        return super().fit(X, y, sample_weight, groups=0, **arguments)


class RisingSurvival(hb.BoosterSurvival):
    """Its event comes the sooner the higher `y` is, so that its risk rises with `y`."""

    def _read_problem(self, *arguments):
        problem = super()._read_problem(*arguments)
        training, *evaluation = (
            rows._replace(targets=np.exp(-np.arcsinh(rows.targets)))
            for rows in [problem.training, *problem.evaluation]
        )
        return replace(problem, training=training, evaluation=evaluation)


class Survival(Family):
    pass


class Ranking(Family):
    def target(self, signal, n_classes=2):
        return np.digitize(signal, np.quantile(signal, [0.5, 0.8]))


@dataclass(frozen=True)
class Linear(Family):
    def table(self, rows=400, seed=0, n_classes=2):
        table = super().table(rows, seed, n_classes)
        return table.with_columns(pl.col("b").fill_null(0), pl.col("few").fill_null("w"))


RANKER = Ranking(
    OneQueryRanker,
    BOOSTER_REGRESSOR.plain_settings,
    BOOSTER_REGRESSOR.exact_settings | {"lambdarank_num_pair_per_sample": 1000, "reg_lambda": 1e-3},
    BOOSTER_REGRESSOR.sampling_settings,
    BOOSTER_REGRESSOR.endless_settings,
    plain_weights_differ="a repeated row takes another place in its query",
)
SURVIVALS = [
    Survival(
        RisingSurvival,
        BOOSTER_REGRESSOR.plain_settings | own,
        BOOSTER_REGRESSOR.exact_settings | own,
        BOOSTER_REGRESSOR.sampling_settings,
        BOOSTER_REGRESSOR.endless_settings,
        variant=f"-{own['objective']}",
    )
    for own in ({"objective": "cox"}, {"objective": "aft", "aft_loss_distribution_scale": 1})
]
# A high rate leaves the search as it is, and makes the last fit short.
TUNED = [
    replace(
        family,
        plain_settings={"learning_rate": 0.5},
        exact_settings=family.exact_settings | {"n_estimators": None},
        plain_weights_differ="rows are held out",
        variant="-tuned",
    )
    for family in BOOSTERS
]
INTERVALS = replace(
    BOOSTER_REGRESSOR,
    plain_settings={"n_estimators": 4, "intervals": True},
    exact_settings=BOOSTER_REGRESSOR.exact_settings | {"intervals": True},
    variant="-intervals",
)
BAGGINGS = [
    Family(
        bagging,
        {"estimator": tree.plain(), "n_estimators": 2, "bootstrap": False},
        {"n_estimators": 2, "bootstrap": False},
        {"bootstrap": True},
        {},
    )
    for bagging, tree in (
        (hb.BaggingRegressor, TREE_REGRESSOR),
        (hb.BaggingClassifier, TREE_CLASSIFIER),
    )
]


def _linear(estimator, plain, sampling=None, endless=None, variant=""):
    return Linear(estimator, plain, plain, sampling or {}, endless or {}, variant=variant)


_DESCENT = {"batch_size": None, "max_iter": 40, "tol": None}
_ENDLESS_DESCENT = {"tol": None, "max_iter": 10**9}
UNPENALISED = [
    _linear(hb.LinearRegression, {}),
    _linear(hb.GLM, {}),
    _linear(hb.LogisticRegression, {}),
]
LINEARS = [
    *UNPENALISED,
    _linear(hb.LogisticRegression, {"penalty": "l2", "alpha": 0.01}, variant="-l2"),
    _linear(hb.Ridge, {"alpha": 0.01}),
    _linear(hb.Lasso, {"alpha": 0.01}),
    _linear(hb.ElasticNet, {"alpha": 0.01}),
    _linear(hb.SGDRegressor, _DESCENT, sampling={"batch_size": 50}, endless=_ENDLESS_DESCENT),
    _linear(hb.SGDClassifier, _DESCENT, sampling={"batch_size": 50}),
]


def family_named(name):
    return next(
        each
        for each in [*FAMILIES, *TUNED, *BAGGINGS, INTERVALS, RANKER, *LINEARS]
        if each.name == name
    )


class ExactFit:
    """A fit of a few rows, which must tell their targets apart.

    Rankers, survival models and linear regressors are held only to the order of the targets,
    since they do not give back their values.
    """

    def __init__(self, family, X, y):
        self.model = family.exact().fit(X, y)
        self._outputs = {target: target for target in y}
        if isinstance(family, Ranking | Survival | Linear) and not family.classifies:
            self._outputs = dict(sorted(zip(y, self.model.predict(X), strict=True)))
            assert (np.diff(list(self._outputs.values())) > 1e-3).all()
        self.assert_predicts(X, y)

    def assert_predicts(self, X, targets):
        assert_allclose(self.model.predict(X), [self._outputs[each] for each in targets], atol=1e-6)
