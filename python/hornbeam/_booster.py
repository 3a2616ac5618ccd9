"""Second-order gradient boosting (Chen and Guestrin, 2016), under XGBoost's setting names."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from hornbeam import _booster_settings, _core
from hornbeam._booster_constraints import resolve_constraints
from hornbeam._booster_settings import (
    EVALUATION_ONLY,
    check_all_apply,
    chosen_metrics,
    trainer_json,
    with_defaults,
)
from hornbeam._class_weight import ClassWeight, weigh_classes
from hornbeam._estimator import Columns, Seed, TreeRegressor
from hornbeam._input.frames import as_frame
from hornbeam._metrics import Metrics, metric_names
from hornbeam._model import Model
from hornbeam._progress import progress_bar
from hornbeam._rows import Labelled, Problem
from hornbeam._settings import Setting, given_settings, resolve_seed
from hornbeam._staged import Staged, StagedClassifier
from hornbeam._threads import resolve_threads
from hornbeam._tuning import Run, tune

Directions = Mapping[str, int] | Mapping[int, int] | Sequence[int] | str
Groups = Sequence[Collection[str | int]] | str

_SHARED_DOC = """
    Give `n_estimators` and you get exactly the model you describe, with XGBoost's defaults for
    the settings left at None. Leave it out and the booster chooses it by early stopping, at a
    learning rate of 0.1 unless you give one.

    Parameters
    ----------
    n_estimators : int, optional
        The number of rounds.
    learning_rate : float, optional
        Scales every leaf. XGBoost's default is 0.3.
    max_depth : int, optional
        The depth of each tree, 6 by default. 0 means no limit.
    reg_lambda, reg_alpha : float, optional
        The L2 and L1 penalties on leaf values, 1 and 0 by default.
    gamma : float, optional
        After growth, a split with less gain is pruned unless one below it stays. 0 by default.
    min_child_weight : float, optional
        The least sum of weighted Hessians in a leaf, 1 by default.
    subsample : float, optional
        The share of rows drawn for each round, 1 by default.
    colsample_bytree, colsample_bylevel, colsample_bynode : float, optional
        The share of features drawn at each stage, from those of the stage before. 1 by default.
    max_bin : int, optional
        The most bins for a numeric feature, 256 by default.
    tree_method : {"hist", "auto"}, optional
        Features are binned once, before the first round.
    grow_policy : {"depthwise"}, optional
        Trees grow a level at a time.
    base_score : float, optional
        The first prediction: a value, or the probability of the second of two classes. By default
        it is the best constant.
    objective : str, optional
        "squared_error" for a regressor and "log_loss" for a classifier, or XGBoost's spellings.
    early_stopping_rounds : int, optional
        Stop after this many rounds without a better last metric on the last evaluation set, and
        keep the rounds up to the best.
    eval_metric : str or list of str, optional
        "rmse" or "mae" for a regressor; "log_loss" or "error" for a classifier. Default: the loss.
    features, ignore : list of str or int, optional
        The columns to use, or to leave out.
    categorical_features : list of str or int, optional
        Integer columns to treat as categories. Text columns always are.
    n_jobs : int, optional
        The number of threads; by default, all that the process may use. It never changes the model.
    random_state : int, RandomState or None, default=0
        Seeds the sampling and the internal holdout.
    verbose : bool, optional
        Whether to draw a progress bar. By default one appears after two seconds, on a terminal
        or in a notebook.

    Attributes
    ----------
    model_ : Model
        The fitted trees.
    settings_ : dict
        The settings that refit this model on the same rows, with no search and no `eval_set`.
    best_iteration_ : int or None
        The best round, counted from 0, which is the model's last. None without early stopping.
    best_score_ : float or None
        The stopping metric at that round.
    evals_result_ : dict
        Each metric by round, as in ``evals_result_["validation_0"]["rmse"]``.

    Examples
    --------"""


def _with_shared_doc(own: str) -> str:
    summary, _, examples = own.partition("\n")
    return f"{summary}\n{_SHARED_DOC}{examples}"


# A dataclass writes each `__init__`, so that a subclass lists only the settings that it adds.
@dataclass(kw_only=True, eq=False, repr=False)
class _Parameters:
    n_estimators: int | None = None
    learning_rate: float | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    grow_policy: str | None = None
    reg_lambda: float | None = None
    reg_alpha: float | None = None
    gamma: float | None = None
    min_child_weight: float | None = None
    max_delta_step: float | None = None
    subsample: float | None = None
    colsample_bytree: float | None = None
    colsample_bylevel: float | None = None
    colsample_bynode: float | None = None
    max_bin: int | None = None
    tree_method: str | None = None
    multi_strategy: str | None = None
    base_score: float | None = None
    objective: str | None = None
    monotone_constraints: Directions | None = None
    interaction_constraints: Groups | None = None
    early_stopping_rounds: int | None = None
    eval_metric: str | Sequence[str] | None = None
    features: Columns = None
    ignore: Columns = None
    categorical_features: Columns = None
    n_jobs: int | None = None
    random_state: Seed = 0
    verbose: bool | None = None


class _Booster(_Parameters, Staged):
    _declared: ClassVar[Mapping[str, Setting]]
    _results = ("settings_", "best_iteration_", "best_score_", "evals_result_")

    settings_: dict[str, Any]
    best_iteration_: int | None
    best_score_: float | None
    evals_result_: dict[str, dict[str, list[float]]]

    def fit(
        self,
        X: object,
        y: object,
        sample_weight: object = None,
        *,
        eval_set: object = None,
        sample_weight_eval_set: Sequence[object] | None = None,
        groups: object = None,
        time: object = None,
    ) -> Self:
        """Train the booster.

        With a table, `y`, `sample_weight`, `groups` and `time` may each be a column name, and
        that column is then not a feature.

        Parameters
        ----------
        X : array or table
            A NumPy array, or a Polars, pandas or Arrow table. Text, nulls and dates need no coding.
        y : array or str
            The target.
        sample_weight : array or str, optional
            A row of weight 2 counts as two rows, and one of weight 0 as none.
        eval_set : list, optional
            `(X, y)` pairs, or tables that hold the target and weight columns named here. They are
            scored after each round and never trained on.
        sample_weight_eval_set : list, optional
            Weights, a column name or None for each evaluation set.
        groups : array or str, optional
            The internal holdout keeps each group on one side.
        time : array or str, optional
            The internal holdout comes after the rows that it is trained on.

        Returns
        -------
        self
        """
        given = given_settings(self, self._declared)
        seed = resolve_seed(self.random_state)
        threads = resolve_threads(self.n_jobs)
        per_row = {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}

        with progress_bar(self.verbose, type(self).__name__) as report:
            frame = as_frame(X)
            X, columns = (X, None) if frame is None else (frame, frame.keys)
            problem = self._read(X, per_row, eval_set, sample_weight_eval_set, threads)
            check_all_apply(given, problem.n_classes, bool(problem.evaluation))
            problem = self._weigh(problem, given)
            constraints = resolve_constraints(given, problem, columns)

            def train(chosen: Mapping[str, Any], rows: Labelled, held: list[Labelled]) -> Run:
                settings = with_defaults(chosen, self._declared)
                metrics = Metrics(
                    chosen_metrics(settings, problem.n_classes), settings, problem, held
                )
                encoded = trainer_json(
                    settings, problem.n_classes, seed, {**constraints, "metrics": metrics.records}
                )
                model, history, best = _core.fit_booster(
                    encoded, rows, held, threads, report, metrics=metrics.custom
                )
                if best is not None:
                    settings["n_estimators"] = best + 1
                return Run(settings, model, history, best)

            if "n_estimators" in given:
                run = train(given, problem.training, problem.evaluation)
            else:
                run = tune(train, given, problem, seed)

        results = {"settings_": self._replay(run, seed), **_scores(run, problem.n_classes)}
        return self._keep(Model(run.model, problem.classes), results)

    @property
    def _trees_in_round(self) -> int:
        return self._model._native.trees_in_round

    def _weigh(self, problem: Problem, given: Mapping[str, Any]) -> Problem:
        return problem

    def _replay(self, run: Run, seed: int) -> dict[str, Any]:
        return {
            **{name: value for name, value in run.settings.items() if name not in EVALUATION_ONLY},
            "features": self.features,
            "ignore": self.ignore,
            "categorical_features": self.categorical_features,
            "random_state": seed,
        }


def _scores(run: Run, n_classes: int) -> dict[str, object]:
    names = metric_names(chosen_metrics(run.settings, n_classes))
    return {
        "best_iteration_": run.best_round,
        "best_score_": None if run.best_round is None else run.history[-1][-1][run.best_round],
        "evals_result_": {
            f"validation_{position}": dict(zip(names, curves, strict=True))
            for position, curves in enumerate(run.history)
        },
    }


class BoosterRegressor(_Booster, TreeRegressor):
    __doc__ = _with_shared_doc("""Boosted trees that predict a number.

    >>> import hornbeam as hb
    >>> X, y = [[10], [20], [25], [35]], [-10, 7, 8, -7]
    >>> model = hb.BoosterRegressor(n_estimators=1, max_depth=2, reg_lambda=0, base_score=0.5)
    >>> model.fit(X, y).predict(X).round(2).tolist()
    [-2.65, 2.6, 2.6, -1.75]
    """)

    _declared = _booster_settings.REGRESSOR


@dataclass(kw_only=True, eq=False, repr=False)
class _ClassParameters(_Parameters):
    class_weight: ClassWeight = None
    scale_pos_weight: float | None = None


class BoosterClassifier(_ClassParameters, _Booster, StagedClassifier):
    __doc__ = _with_shared_doc("""Boosted trees that predict one of two or more classes.

    >>> import hornbeam as hb
    >>> import polars as pl
    >>> days = pl.DataFrame({"sky": ["sun", "rain", None, "sun"], "go": ["yes", "no", "no", "yes"]})
    >>> model = hb.BoosterClassifier().fit(days, "go")
    >>> model.predict(pl.DataFrame({"sky": ["rain", "sun"]})).tolist()
    ['no', 'yes']
    """)

    _declared = _booster_settings.CLASSIFIER

    def _weigh(self, problem: Problem, given: Mapping[str, Any]) -> Problem:
        problem = weigh_classes(problem, self.class_weight)
        if (scale := given.get("scale_pos_weight", 1)) == 1 or problem.classes is None:
            return problem
        return weigh_classes(problem, {problem.classes[1]: scale})

    def _replay(self, run: Run, seed: int) -> dict[str, Any]:
        return super()._replay(run, seed) | {"class_weight": self.class_weight}
