"""XGBoost's scikit-learn estimators."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from hornbeam._base.settings import resolve_seed
from hornbeam._porting.settings import KeywordEstimator
from hornbeam._porting.training import Array, entry
from hornbeam.xgboost._booster import Booster
from hornbeam.xgboost._data import DMatrix
from hornbeam.xgboost._settings import AS_THEY_ARE, NUMBERS
from hornbeam.xgboost._training import train

# The estimator uses these itself, and passes the rest to `train` as parameters.
_OWN: dict[str, Any] = {"missing": np.nan, "enable_categorical": False} | dict.fromkeys(
    [
        *("n_estimators", "early_stopping_rounds", "callbacks", "importance_type"),
        *("feature_types", "feature_weights"),
    ]
)
_SHARED = _OWN | dict.fromkeys(
    [
        *NUMBERS,
        *AS_THEY_ARE,
        *("booster", "device", "eval_metric", "scale_pos_weight", "num_parallel_tree"),
        *("max_cat_threshold", "max_cat_to_onehot", "validate_parameters", "verbosity"),
    ]
)


class _XGBModel(KeywordEstimator):
    _booster: Booster

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        feature_weights: Any = None,
        _queries: Sequence[dict[str, Any]] | None = None,
    ) -> Self:
        """Train, and print the metrics of `eval_set` every `verbose` rounds."""
        own, params = self.get_params(), self.get_xgb_params()
        if feature_weights is None:
            feature_weights = own["feature_weights"]
        dtrain = self._matrix(X, y, weight=sample_weight, base_margin=base_margin)
        dtrain.set_info(feature_weights=feature_weights, **entry(_queries, 0) or {})
        evals = []
        for at, pair in enumerate(eval_set or ()):
            data = self._matrix(*pair, weight=entry(sample_weight_eval_set, at))
            data.set_info(base_margin=entry(base_margin_eval_set, at))
            data.set_info(**entry(_queries, at + 1) or {})
            evals.append((data, f"validation_{at}"))

        objective, listed = params["objective"], params.pop("eval_metric")
        listed = listed if isinstance(listed, list | tuple) else [listed] * (listed is not None)
        functions = [each for each in listed if callable(each)]
        params["eval_metric"] = [each for each in listed if not callable(each)] or None
        if callable(objective) or (objective is None and xgb_model is None):
            params["objective"] = self._defaults["objective"]

        def obj(raw: Array, data: DMatrix) -> Any:
            return objective(data._info["label"], raw, **_weights(data))

        def metric(found: Array, data: DMatrix) -> Any:
            y = data._info["label"]
            return [(f.__name__, f(y, found, **_weights(data))) for f in functions]

        log: dict[str, Any] = {}
        self._booster = train(
            self._for_labels(params, dtrain),
            dtrain,
            100 if own["n_estimators"] is None else own["n_estimators"],
            evals,
            obj=obj if callable(objective) else None,
            custom_metric=metric if functions else None,
            early_stopping_rounds=own["early_stopping_rounds"],
            evals_result=log,
            verbose_eval=verbose,
            xgb_model=xgb_model,
            callbacks=own["callbacks"],
        )
        self.evals_result_ = log
        return self

    def predict(self, X: Any, **options: Any) -> Array:
        """Predict, up to the best round unless `iteration_range` is given.

        It also takes `output_margin` and `base_margin`.
        """
        return self._predict(X, **options)

    def apply(self, X: Any, iteration_range: tuple[int, int] | None = None) -> Array:
        """Find the leaf that each row reaches in each tree."""
        return self._predict(X, iteration_range=iteration_range, pred_leaf=True)

    def get_booster(self) -> Booster:
        """Return the fitted `Booster`."""
        check_is_fitted(self)
        return self._booster

    def get_xgb_params(self) -> dict[str, Any]:
        """Return the settings that `train` takes as its parameters."""
        params = {k: v for k, v in self.get_params().items() if k not in _OWN}
        if params["random_state"] is not None:
            params["random_state"] = resolve_seed(params["random_state"])
        return params

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Return each metric by evaluation set and round."""
        return self.evals_result_

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write XGBoost's format: JSON if the name ends in `.json`, and otherwise UBJSON."""
        self.get_booster().save_model(fname)

    def load_model(self, fname: Any) -> None:
        """Read XGBoost's format, and take the file's objective."""
        self._booster = Booster(model_file=fname)
        self.set_params(objective=self._booster._loss["objective"])

    @property
    def best_iteration(self) -> int:
        """The best round, from 0. It exists only after early stopping."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        """The stopping metric at the best round."""
        return self.get_booster().best_score

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of `importance_type`, which is the mean gain by default."""
        scores = self.get_booster()._importances(vars(self)["importance_type"] or "gain")
        return np.asarray(scores / (scores.sum() or 1), np.float32)

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> Array:
        """The names of the features, after a fit on a table."""
        return self.get_booster().model_.feature_names_in_

    def _matrix(self, X: Any, y: Any = None, **info: Any) -> DMatrix:
        own = vars(self)
        return DMatrix(X, y, missing=own["missing"], feature_types=own["feature_types"], **info)

    def _for_labels(self, params: dict[str, Any], dtrain: DMatrix) -> dict[str, Any]:
        return params

    def _predict(
        self, X: Any, *, base_margin: Any = None, iteration_range: Any = None, **options: Any
    ) -> Array:
        booster = self.get_booster()
        if iteration_range is None or iteration_range[1] == 0:
            iteration_range = (0, getattr(booster, "best_iteration", -1) + 1)
        data = self._matrix(X, base_margin=base_margin)
        return booster.predict(data, iteration_range=iteration_range, **options)


def _weights(data: DMatrix) -> dict[str, Array]:
    return {"sample_weight": data._info["weight"]} if "weight" in data._info else {}


class XGBRegressor(RegressorMixin, _XGBModel):  # type: ignore[misc]
    """Boosted trees that predict a number, with XGBoost's settings and defaults."""

    _defaults = _SHARED | {"objective": "reg:squarederror"}


class XGBClassifier(ClassifierMixin, _XGBModel):  # type: ignore[misc]
    """Boosted trees that predict a class from 0 up, with XGBoost's settings and defaults."""

    _defaults = _SHARED | {"objective": "binary:logistic"}

    def predict(self, X: Any, *, output_margin: bool = False, **options: Any) -> Array:
        """Predict a class, or 0 or 1 for each label, or with `output_margin` the raw scores."""
        if output_margin:
            return self._predict(X, output_margin=True, **options)
        shares = self.predict_proba(X, **options)
        is_multilabel = self._booster.model_._is_multilabel
        labels: Array = (shares > 0.5).astype(float) if is_multilabel else shares.argmax(axis=1)
        return labels

    def predict_proba(self, X: Any, **options: Any) -> Array:
        """Predict the probability of each class."""
        raw = self._predict(X, output_margin=True, strict_shape=True, **options)
        return self._booster.model_._native.respond(raw.astype(float)).astype(np.float32)

    @property
    def classes_(self) -> Array:
        """The classes, which are 0, 1 and so on."""
        return np.arange(self.n_classes_)

    @property
    def n_classes_(self) -> int:
        """The number of classes, which is 2 if there are several labels."""
        model = self.get_booster().model_
        return 2 if model._is_multilabel else len(model.classes_)

    def _for_labels(self, params: dict[str, Any], dtrain: DMatrix) -> dict[str, Any]:
        if (count := len(np.unique(dtrain.get_label()))) <= 2:
            if not (params["objective"] or "binary:").startswith(("binary:", "multi:")):
                raise ValueError(f"XGBClassifier does not take objective={params['objective']!r}.")
            return params
        is_kept = params["objective"] == "multi:softmax"
        return params | {"num_class": count} | ({} if is_kept else {"objective": "multi:softprob"})


class XGBRanker(_XGBModel):
    """Boosted trees that order the rows of each query, with XGBoost's settings and defaults."""

    _defaults = _SHARED | {"objective": "rank:ndcg"}

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        eval_group: Any = None,
        eval_qid: Any = None,
        verbose: bool | int | None = False,
        **others: Any,
    ) -> Self:
        """Train. The queries are sizes in `group`, or each row's in `qid` or a "qid" column."""
        queries = [{"group": group, "qid": qid}] + [
            {"group": entry(eval_group, at), "qid": entry(eval_qid, at)}
            for at in range(len(others.get("eval_set") or ()))
        ]
        return super().fit(X, y, verbose=verbose, _queries=queries, **others)

    def _matrix(self, X: Any, y: Any = None, **info: Any) -> DMatrix:
        if hasattr(X, "iloc") and "qid" in X.columns:
            X, info["qid"] = X.drop(columns="qid"), X["qid"]
        return super()._matrix(X, y, **info)
