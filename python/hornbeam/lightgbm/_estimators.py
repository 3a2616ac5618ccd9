"""LightGBM's scikit-learn estimators."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted

from hornbeam._model.model import Model
from hornbeam._porting.results import contributions, split_totals, squeezed
from hornbeam._porting.settings import KeywordEstimator, check_honoured, refusal
from hornbeam._porting.training import (
    Array,
    Rows,
    entry,
    fit_rounds,
    n_rounds,
    only_rounds,
    queries_of,
)
from hornbeam.lightgbm._callbacks import (
    Callback,
    CallbackEnv,
    EarlyStopException,
    Result,
    early_stopping,
    record_evaluation,
    reset_parameter,
)
from hornbeam.lightgbm._metrics import Metrics, call_with_rows
from hornbeam.lightgbm._settings import hessian_ratio, objective_of, our_settings, plain_names


@dataclass
class Booster:
    """An estimator's `booster_`. `model_` is its trees as a `hornbeam.Model`."""

    model_: Model
    best_iteration: int
    best_score: dict[str, dict[str, float]]
    _is_raw: bool
    _n_jobs: int | None
    # Our gains are LightGBM's over this.
    _hessian_ratio: float

    def predict(
        self,
        data: Any,
        start_iteration: int = 0,
        num_iteration: int | None = None,
        raw_score: bool = False,
        pred_leaf: bool = False,
        pred_contrib: bool = False,
        **others: Any,
    ) -> Array:
        """Predict values, probabilities, raw scores, leaves or SHAP values."""
        check_honoured(others, ("validate_features", "num_threads", "n_jobs", "verbose"), {})
        start, n_jobs = max(start_iteration, 0), self._n_jobs
        count = num_iteration if num_iteration and num_iteration > 0 else self.current_iteration()
        model = only_rounds(self.model_, start, start + count)
        if pred_leaf:
            return model.apply(data, n_jobs=n_jobs)
        raw = model.predict_raw(data, n_jobs=n_jobs)
        # LightGBM's first round holds the base score.
        raw = raw.reshape(len(raw), -1) - (model._native.base_scores if start else 0)
        if pred_contrib:
            return contributions(model, data, raw, n_jobs).reshape(len(raw), -1)
        if raw_score or self._is_raw:
            return squeezed(raw)
        return squeezed(model._native.respond(raw), raw.shape[1] == 1)

    def feature_importance(self, importance_type: str = "split") -> Array:
        """Return each feature's number of splits, or with "gain" their total gain."""
        if importance_type not in ("split", "gain"):
            raise ValueError(f"importance_type must be 'split' or 'gain', not {importance_type!r}.")
        if importance_type == "split":
            return split_totals(self.model_, None).astype(np.int32)
        return split_totals(self.model_, "gain") * self._hessian_ratio

    def feature_name(self) -> list[str]:
        """Return the names of the features."""
        schema = self.model_._schema
        return schema.names if schema.named else [f"Column_{at}" for at in range(len(schema))]

    def current_iteration(self) -> int:
        """Count the rounds."""
        return n_rounds(self.model_)

    def num_trees(self) -> int:
        """Count the trees."""
        return self.model_.n_trees

    def save_model(self, *_: Any, **__: Any) -> None:
        """Refuse, since hornbeam does not write LightGBM's format."""
        raise refusal("LightGBM's file format", "Pickle the estimator, or use model_.save.")


class _LGBMModel(KeywordEstimator):
    _defaults: ClassVar = {
        "boosting_type": "gbdt",
        "num_leaves": 31,
        "max_depth": -1,
        "learning_rate": 0.1,
        "n_estimators": 100,
        "subsample_for_bin": 200_000,
        "objective": None,
        "class_weight": None,
        "min_split_gain": 0.0,
        "min_child_weight": 1e-3,
        "min_child_samples": 20,
        "subsample": 1.0,
        "subsample_freq": 0,
        "colsample_bytree": 1.0,
        "reg_alpha": 0.0,
        "reg_lambda": 0.0,
        "random_state": None,
        "n_jobs": None,
        "importance_type": "split",
    }
    _objective: ClassVar[str]
    _booster: Booster

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        init_score: Any = None,
        eval_set: Any = None,
        eval_names: Sequence[str] | None = None,
        eval_sample_weight: Any = None,
        *,
        eval_init_score: Any = None,
        eval_metric: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        callbacks: Sequence[Callback] | None = None,
        init_model: Any = None,
        eval_X: Any = None,
        eval_y: Any = None,
        group: Any = None,
        eval_group: Any = None,
        eval_at: Any = None,
        **others: Any,
    ) -> Self:
        """Train. `group`, `eval_group` and `eval_at` are for the ranker."""
        check_honoured({k: v for k, v in others.items() if v is not None}, (), {})
        params = plain_names(self._defaults) | plain_names({"eval_at": eval_at})
        params |= plain_names(self.get_params())
        classes = np.unique(y) if isinstance(self, ClassifierMixin) else None
        n_classes = 0 if classes is None else len(classes)
        usual = ("binary" if n_classes <= 2 else "multiclass") if n_classes else self._objective
        objective = params.setdefault("objective", usual)
        ours, metric = objective_of(usual if callable(objective) else objective)
        if (ours == "log_loss") != bool(n_classes):
            raise refusal(f"objective={objective!r} in {type(self).__name__}")
        settings = our_settings(params, n_classes)
        metrics = Metrics(eval_metric, params, metric, n_classes)

        def rows_of(X: Any, y: Any, weight: Any, margin: Any, sizes: Any) -> Rows:
            if not isinstance(feature_name, str):
                X = _named(X, feature_name)
            weight = None if weight is None else np.asarray(weight)
            return Rows(X, _coded(np.ravel(y), classes), weight, margin, queries_of(sizes))

        if params.get("class_weight") is not None:
            by_class = compute_sample_weight(params["class_weight"], y)
            sample_weight = by_class * (1 if sample_weight is None else np.asarray(sample_weight))
        training = rows_of(X, y, sample_weight, init_score, group)
        if eval_X is not None:
            is_several = isinstance(eval_X, tuple)
            eval_set = list(zip(eval_X, eval_y, strict=True)) if is_several else (eval_X, eval_y)
        sets = {}
        for at, pair in enumerate([eval_set] if isinstance(eval_set, tuple) else eval_set or ()):
            name = eval_names[at] if eval_names and at < len(eval_names) else None
            if pair[0] is X and pair[1] is y:
                sets[name or "training"] = training
            else:
                own = (
                    entry(each, at) for each in (eval_sample_weight, eval_init_score, eval_group)
                )
                sets[name or f"valid_{at}"] = rows_of(*pair, *own)

        if callable(objective):
            given = training
            settings["objective"] = lambda _, raw: call_with_rows(objective, given, raw)
            training = training._replace(weight=None)
        elif n_classes == 2:
            settings |= _balance(params, training, init_score is None and init_model is None)
        if not isinstance(categorical_feature, str):
            settings["categorical_features"] = list(categorical_feature)
        self._train(params, settings, n_classes, training, sets, metrics, callbacks, init_model)
        self._classes, self.objective_ = classes, objective
        return self

    def _train(
        self,
        params: dict[str, Any],
        settings: dict[str, Any],
        n_classes: int,
        training: Rows,
        sets: dict[str, Rows],
        metrics: Metrics,
        callbacks: Sequence[Callback] | None,
        init_model: Any,
    ) -> None:
        earlier, ratio = _earlier(init_model), hessian_ratio(params, n_classes)
        first, count = 0 if earlier is None else n_rounds(earlier), settings["n_estimators"]
        log: dict[str, dict[str, list[float]]] = {}
        watchers: list[Callback] = [*(callbacks or ()), record_evaluation(log)]
        if patience := params.get("early_stopping_round"):
            is_first_only = params.get("first_metric_only", False)
            delta = params.get("early_stopping_min_delta", 0.0)
            is_loud = params.get("verbose", 1) > 0
            watchers.append(early_stopping(patience, is_first_only, is_loud, delta))
        watchers.sort(key=lambda each: getattr(each, "order", 0))
        for each in watchers:
            if getattr(each, "before_iteration", False):
                raise refusal("a callback that runs before each round")
            if isinstance(each, reset_parameter) and (rates := each.learning_rate) is not None:
                listed = map(rates, range(count)) if callable(rates) else rates
                settings["learning_rate"] = [rate * ratio for rate in listed]
        best = 0
        results: list[Result] = []

        def after_round(at: int, values: list[list[float]], responses: list[Array]) -> bool:
            nonlocal best, results
            results = []
            for (name, rows), own, found in zip(sets.items(), values, responses, strict=False):
                results += metrics.results(name, rows, own, found)
            results.sort(key=lambda result: result[0] != "training")
            try:
                for watcher in watchers:
                    watcher(CallbackEnv(None, params, first + at, first, first + count, results))
            except EarlyStopException as stop:
                best, results = stop.best_iteration + 1, stop.best_score
            return best > 0

        model = fit_rounds(
            settings,
            n_classes,
            training,
            list(sets.values()),
            metrics.ours,
            after_round if sets or len(watchers) > 1 else None,
            wants_predictions=metrics.wants_predictions,
            earlier=earlier,
        )
        scores: dict[str, dict[str, float]] = {}
        for data, metric, value, _ in results:
            scores.setdefault(data, {})[metric] = value
        model = only_rounds(model, 0, best or first + count)
        is_raw = callable(params["objective"])
        self._booster = Booster(model, best, scores, is_raw, settings["n_jobs"], ratio)
        self.evals_result_, self.best_iteration_, self.best_score_ = log, best, scores
        self.n_estimators_ = self.n_iter_ = n_rounds(model)
        self.n_features_ = self.n_features_in_ = model.n_features_in_
        self.feature_name_ = self._booster.feature_name()

    def predict(self, X: Any, raw_score: bool = False, **options: Any) -> Array:
        """Predict, with the options of `booster_.predict`."""
        return self.booster_.predict(X, raw_score=raw_score, **options)

    @property
    def booster_(self) -> Booster:
        """The fitted trees."""
        check_is_fitted(self)
        return self._booster

    @property
    def feature_importances_(self) -> Array:
        """Each feature's number of splits or total gain, as `importance_type` says."""
        return self.booster_.feature_importance(vars(self)["importance_type"])

    @property
    def feature_names_in_(self) -> Array:
        """The names of the features, after a fit on a table."""
        return self.booster_.model_.feature_names_in_


def _named(X: Any, names: Sequence[str]) -> Any:
    if hasattr(X, "columns") and list(X.columns) == list(names):
        return X
    if not isinstance(X, np.ndarray):
        raise refusal("feature_name for a table or a sparse matrix", "Rename the table's columns.")
    import polars as pl

    return pl.DataFrame(X, schema=list(names), orient="row")


def _coded(y: Array, classes: Array | None) -> Array:
    if classes is None:
        return y
    if len(unseen := y[~np.isin(y, classes)]):
        raise ValueError(f"an evaluation set has the class {unseen[0]!r}, which y lacks.")
    return np.searchsorted(classes, y)


def _balance(params: dict[str, Any], rows: Rows, has_base_score: bool) -> dict[str, Any]:
    """LightGBM weighs the gradients of two classes, but not the base score."""
    weights = [1.0, params.get("scale_pos_weight", 1)]
    if params.get("is_unbalance"):
        if weights[1] != 1:
            raise ValueError("give is_unbalance or scale_pos_weight, but not both.")
        counts = np.bincount(rows.y)
        weights = (counts.max() / counts).tolist()
    if weights == [1, 1]:
        return {}
    share = float(np.average(rows.y, weights=rows.weight)) if has_base_score else None
    return {"class_weight": dict(enumerate(weights)), "base_score": share}


def _earlier(init_model: Any) -> Model | None:
    """The trees of one of these estimators, of one of LightGBM's own, or of its file."""
    if init_model is None:
        return None
    is_path = isinstance(init_model, str | os.PathLike)
    booster = init_model if is_path else getattr(init_model, "booster_", init_model)
    if isinstance(booster, Booster):
        return booster.model_
    return Model.from_lightgbm(booster)


class LGBMRegressor(RegressorMixin, _LGBMModel):  # type: ignore[misc]
    """Boosted trees that predict a number, with LightGBM's settings and defaults."""

    _objective = "regression"


class LGBMClassifier(ClassifierMixin, _LGBMModel):  # type: ignore[misc]
    """Boosted trees that predict a class, with LightGBM's settings and defaults."""

    def predict(self, X: Any, raw_score: bool = False, **options: Any) -> Array:
        """Predict the most probable class. With a custom objective, it gives raw scores."""
        found = self.predict_proba(X, raw_score, **options)
        return found if self._gives_scores(raw_score, options) else self.classes_[found.argmax(1)]

    def predict_proba(self, X: Any, raw_score: bool = False, **options: Any) -> Array:
        """Predict the probability of each class. With a custom objective, it gives raw scores."""
        found = super().predict(X, raw_score, **options)
        is_whole = found.ndim == 2 or self._gives_scores(raw_score, options)
        return found if is_whole else np.column_stack([1 - found, found])

    @property
    def classes_(self) -> Array:
        """The class labels, sorted."""
        check_is_fitted(self)
        return np.asarray(self._classes)

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    def _gives_scores(self, raw_score: bool, options: dict[str, Any]) -> bool:
        asked = raw_score or options.get("pred_leaf") or options.get("pred_contrib")
        return bool(asked or self._booster._is_raw)


class LGBMRanker(_LGBMModel):
    """Boosted trees that order the rows of each query, with LightGBM's settings and defaults."""

    _objective = "lambdarank"
