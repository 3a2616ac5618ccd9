"""The estimators under test, generated data, and a way to run code in a fresh process."""

import multiprocessing
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import dedent

import numpy as np
import polars as pl
from sklearn.base import is_classifier

import hornbeam as hb

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Family:
    """An estimator, with the settings that put it in each mood the shared tests need."""

    estimator: type
    plain_settings: dict  # quick, with no sampling and no search
    exact_settings: dict  # fits a few rows exactly
    sampling_settings: dict  # every random draw there is
    endless_settings: dict  # runs for minutes on `numeric` data
    # Why `estimator()`, or `plain()`, cannot treat a weight as repeated rows: they are sampled,
    # held out or counted. None if it can.
    default_weights_differ: str | None = None
    plain_weights_differ: str | None = None
    # Further settings under which `plain()` must treat a weight as repeated rows.
    weight_settings: tuple = ({},)
    variant: str = ""

    @property
    def name(self):
        return self.estimator.__name__ + self.variant

    @property
    def classifies(self):
        return is_classifier(self.estimator())

    def plain(self, **settings):
        return self.estimator(**self.plain_settings | settings)

    def exact(self, **settings):
        return self.estimator(**self.exact_settings | settings)

    def sampling(self, **settings):
        return self.plain(**self.sampling_settings | settings)

    def target(self, signal, n_classes=2):
        """The signal itself, or classes of equal size cut from it."""
        cuts = np.quantile(signal, np.arange(1, n_classes) / n_classes)
        return np.digitize(signal, cuts) if self.classifies else signal

    def numeric(self, rows=400, columns=4, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows, columns))
        return X, self.target(X[:, 0] + X[:, 1] * X[:, -1] + rng.normal(size=rows) / 2)

    def table(self, rows=400, seed=0, n_classes=2):
        """Numbers, few and many categories and nulls, with the target in "y"."""
        rng = np.random.default_rng(seed)
        a, b, noise = rng.integers(-(2**20), 2**20, size=(3, rows)) / 2**19
        few, many = rng.integers(4, size=rows), rng.integers(max(rows // 100, 8), size=rows)
        signal = a + a * b + few % 2 + (many % 3 == 0) + noise / 2
        return pl.DataFrame(
            {
                "a": a,
                "b": pl.Series(b).scatter(np.arange(0, rows, 7), None),
                "few": pl.Series(np.array(list("wxyz"))[few]).scatter(np.arange(0, rows, 9), None),
                "many": pl.Series(many).cast(pl.String),
                "y": self.target(signal, n_classes),
            }
        )


_BOOSTER = {
    "plain_settings": {"n_estimators": 8},
    "exact_settings": {
        "n_estimators": 3,
        "learning_rate": 1,
        "reg_lambda": 0,
        "min_child_weight": 0,
    },
    "sampling_settings": {
        "subsample": 0.7,
        "colsample_bytree": 0.9,
        "colsample_bylevel": 0.9,
        "colsample_bynode": 0.9,
    },
    "endless_settings": {"n_estimators": 100_000, "max_depth": 0, "learning_rate": 1e-5},
    "weight_settings": ({"max_bin": 2}, {"max_bin": 256}),
}
BOOSTER_REGRESSOR = Family(hb.BoosterRegressor, **_BOOSTER)
BOOSTER_CLASSIFIER = Family(hb.BoosterClassifier, **_BOOSTER)
BOOSTERS = [BOOSTER_REGRESSOR, BOOSTER_CLASSIFIER]


def _variant(family, **settings):
    return replace(
        family,
        plain_settings=family.plain_settings | settings,
        exact_settings=family.exact_settings | settings,
        weight_settings=({},),
        variant=f"-{next(iter(settings.values()))}",
    )


BOOSTER_VARIANTS = [
    _variant(BOOSTER_REGRESSOR, tree_method="exact"),
    _variant(BOOSTER_CLASSIFIER, tree_method="approx"),
    _variant(BOOSTER_REGRESSOR, grow_policy="lossguide", max_leaves=40),
    _variant(BOOSTER_REGRESSOR, grow_policy="symmetric"),
    _variant(BOOSTER_CLASSIFIER, multi_strategy="multi_output_tree"),
]


def squared_error(y, raw):
    return raw - y, np.ones_like(raw)


@dataclass(frozen=True)
class Mode:
    """One of the booster's losses or searches, with every random draw, and rows that suit it."""

    settings: dict
    n_classes: int = 0
    needs: str | None = None

    def booster(self, **settings):
        family = BOOSTER_CLASSIFIER if self.n_classes else BOOSTER_REGRESSOR
        return family.sampling(**self.settings | settings)

    def table(self, rows=600, seed=0):
        family = BOOSTER_CLASSIFIER if self.n_classes else BOOSTER_REGRESSOR
        table = family.table(rows, seed, max(self.n_classes, 2))
        table = table if self.n_classes else table.with_columns(pl.col("y").abs() + 0.125)
        extra = {self.needs: 0.5 + np.arange(rows) % 5 / 4} if self.needs else {}
        return table.with_columns(**extra)

    def fit(self, model, table, **arguments):
        return model.fit(
            table, "y", **arguments, **({self.needs: self.needs} if self.needs else {})
        )


_CONSTRAINTS = {"monotone_constraints": {"a": 1}, "interaction_constraints": [["a", "b"], ["few"]]}
MODES = {
    "hist": Mode({}),
    "approx": Mode({"tree_method": "approx"}, 2),
    "exact": Mode({"tree_method": "exact"}),
    "exact classes": Mode({"tree_method": "exact"}, 3),
    "lossguide": Mode({"grow_policy": "lossguide", "max_leaves": 11}),
    "symmetric": Mode({"grow_policy": "symmetric"}, 3),
    "vector leaves": Mode({"multi_strategy": "multi_output_tree"}, 3),
    "constraints": Mode(_CONSTRAINTS | {"max_delta_step": 0.5, "base_score": 0.3}, 2),
    "class weights": Mode({"class_weight": "balanced", "scale_pos_weight": 2.5}, 2),
    "gradient sampling": Mode({"sampling_method": "gradient_based", "subsample": 0.4}, 2),
    "offset": Mode({}, 2, "offset"),
    "absolute_error": Mode({"objective": "absolute_error"}, needs="offset"),
    "huber": Mode({"objective": "huber", "tree_method": "approx"}),
    "quantile": Mode({"objective": "quantile", "quantile_alpha": [0.4, 0.5, 0.6]}),
    "poisson": Mode({"objective": "poisson"}, needs="exposure"),
    "gamma": Mode({"objective": "gamma", "tree_method": "exact"}),
    "tweedie": Mode({"objective": "tweedie", "tweedie_variance_power": 1.3}, needs="exposure"),
    "custom": Mode({"objective": squared_error}),
}

_FOREST = {
    "plain_settings": {
        "n_estimators": 8,
        "bootstrap": False,
        "max_features": None,
        "min_samples_leaf": 7,
        "max_depth": 6,
    },
    "exact_settings": {"n_estimators": 2, "bootstrap": False, "min_samples_leaf": 1},
    "sampling_settings": {"bootstrap": True, "max_samples": 0.8, "max_features": 0.6},
    "endless_settings": {"n_estimators": 100_000},
    "default_weights_differ": "rows are sampled",
    "plain_weights_differ": "limits on node size count rows",
}
FOREST_REGRESSOR = Family(hb.RandomForestRegressor, **_FOREST)
FOREST_CLASSIFIER = Family(hb.RandomForestClassifier, **_FOREST)
FORESTS = [FOREST_REGRESSOR, FOREST_CLASSIFIER]


_ADABOOST = {
    "plain_settings": {"n_estimators": 8, "max_depth": 3},
    "exact_settings": {"n_estimators": 3, "max_depth": 6},
    "sampling_settings": {"resample": True},
    "endless_settings": {"n_estimators": 10**6, "max_depth": 6, "learning_rate": 1e-9},
}
ADABOOST_CLASSIFIER = Family(hb.AdaBoostClassifier, **_ADABOOST)
ADABOOSTS = [Family(hb.AdaBoostRegressor, **_ADABOOST), ADABOOST_CLASSIFIER]

_GRADIENT_BOOSTING = {
    "plain_settings": {"n_estimators": 8, "learning_rate": 0.3},
    "exact_settings": {"n_estimators": 3, "learning_rate": 1, "max_leaf_nodes": None},
    "sampling_settings": {"subsample": 0.7},
    "endless_settings": {"n_estimators": 100_000, "max_leaf_nodes": None, "learning_rate": 1e-5},
}
GRADIENT_BOOSTING_CLASSIFIER = Family(hb.GradientBoostingClassifier, **_GRADIENT_BOOSTING)
GRADIENT_BOOSTINGS = [
    Family(hb.GradientBoostingRegressor, **_GRADIENT_BOOSTING),
    GRADIENT_BOOSTING_CLASSIFIER,
]

_TREE = {
    "plain_settings": {
        "min_samples_split": 2,
        "max_depth": 6,
        "cp": 0,
        "min_impurity_decrease": 1e-3,
    },
    "exact_settings": {"min_samples_split": 2, "max_depth": None, "cp": 0},
    "sampling_settings": {"cv": 3},
    "endless_settings": {"min_samples_split": 2, "cv": 10_000},
    "default_weights_differ": "limits on node size count rows",
}
TREE_REGRESSOR = Family(hb.DecisionTreeRegressor, **_TREE)
TREE_CLASSIFIER = Family(hb.DecisionTreeClassifier, **_TREE)
TREES = [TREE_REGRESSOR, TREE_CLASSIFIER]

FAMILIES = [*BOOSTERS, *TREES, *ADABOOSTS, *GRADIENT_BOOSTINGS, *FORESTS]


def family_named(name):
    return next(family for family in FAMILIES if family.name == name)


def scores(model, X):
    """The finest output that a model has."""
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def saved_bytes(model, folder):
    everything = {} if isinstance(model, hb.Model) else {"training_rows": True}
    model.save(folder / "bytes.hornbeam", **everything)
    return (folder / "bytes.hornbeam").read_bytes()


def replayed(model, X, y, eval_set=None, **arguments):
    """Fit a booster, and check that `settings_` gives the same model."""
    model.fit(X, y, eval_set=eval_set, **arguments)
    assert model_bytes(type(model)(**model.settings_).fit(X, y, **arguments)) == model_bytes(model)
    return model


def model_bytes(model):
    """The trees and derived columns, without the settings or the curves."""
    return model.model_._native.to_bytes("{}")


def start_python(code, *arguments, wrapper=(), **environment):
    folders = {path.parent for path in (ROOT / "tests").rglob("test_*.py")}
    paths = [*map(str, sorted(folders)), str(Path(hb.__file__).resolve().parent.parent)]
    return subprocess.Popen(
        [*wrapper, sys.executable, "-c", dedent(code), *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """Wait for a process to succeed, and return what it printed. The limit only catches a hang."""
    with process:
        try:
            output, errors = process.communicate(timeout=240)
        finally:
            process.kill()
    assert process.returncode == 0, errors
    return output.strip()


class Forked:
    """Runs code in a child of one server that has done the slow imports, and nothing else."""

    def __init__(self, code, *arguments, **environment):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["polars", "sklearn.base", "sklearn.model_selection"])
        self._lines, end = context.Pipe(duplex=False)
        task = (dedent(code), ["-c", *map(str, arguments)], environment, end)
        self.process = context.Process(target=_run_forked, args=task, daemon=True)
        self.process.start()
        end.close()

    def next_line(self):
        """What the code next printed. The limit only catches a hang."""
        assert self._lines.poll(240)
        return self._lines.recv()

    def last_line(self):
        try:
            line = self.next_line()
            self.process.join(240)
            assert self.process.exitcode == 0
            return line
        finally:
            self.process.kill()
            self._lines.close()


def _run_forked(code, argv, environment, lines):
    # The server may have been started by a Dask cluster, which sets this.
    os.environ.pop("OMP_NUM_THREADS", None)
    os.environ.update(environment)
    sys.argv = argv
    exec(code, {"print": lambda *values, **_: lines.send(" ".join(map(str, values)))})


def run_python(code, *arguments, **environment):
    return finish(start_python(code, *arguments, **environment))
