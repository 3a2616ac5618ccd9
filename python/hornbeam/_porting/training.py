"""One fit of our booster, on the terms that XGBoost and LightGBM have in common."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam._booster.estimators import BoosterClassifier, BoosterRegressor
from hornbeam._booster.objectives import properties_of
from hornbeam._booster.ranker import BoosterRanker
from hornbeam._model.model import Model
from hornbeam._porting import survival
from hornbeam._porting.settings import refusal

Array = NDArray[Any]
# Takes the round from 0, the metrics by set and the predictions by set. True stops the fit.
AfterRound = Callable[[int, list[list[float]], list[Array]], bool]

_RANKING = ("ndcg", "pairwise")
# By link, the prediction whose raw score is zero.
_NEUTRAL = {"Log": 1.0, "Logistic": 0.5, "Logit": 0.5}
# After early stopping, every prediction asks for the same rounds. Copying them takes far longer
# than predicting a row.
_LATEST_PARTS: WeakKeyDictionary[Model, tuple[tuple[int, int], Model]] = WeakKeyDictionary()


class Rows(NamedTuple):
    """`margin` takes the place of the base score, and `groups` has each row's query."""

    X: Any
    y: Any
    weight: Any = None
    margin: Any = None
    groups: Any = None


def queries_of(sizes: Any) -> Array | None:
    """Each row's query, from the sizes of consecutive queries."""
    return None if sizes is None else np.repeat(np.arange(len(sizes)), np.asarray(sizes, int))


def entry(listed: Any, position: int) -> Any:
    """One evaluation set's part of an argument that may be left out."""
    return None if listed is None else listed[position]


class _Predictions:
    """A metric that only keeps each set's predictions, for the user's own metrics to read."""

    def __init__(self, sets: Sequence[Rows]) -> None:
        self.latest: list[Array] = [np.empty(0)] * len(sets)
        self._scorers = [partial(self, at, len(rows.y)) for at, rows in enumerate(sets)]

    def __call__(self, position: int, n_rows: int, flat: Array) -> float:
        self.latest[position] = flat.reshape(n_rows, -1)
        return 0.0


def fit_rounds(
    settings: Mapping[str, Any],
    n_classes: int,
    training: Rows,
    sets: Sequence[Rows],
    metrics: Sequence[str],
    after_round: AfterRound | None,
    *,
    wants_predictions: bool,
    earlier: Model | None,
) -> Model:
    """Fit with our own `settings`, and keep every round. The model needs no margin to predict."""
    given, objective = dict(settings), settings["objective"]
    kept, first = _Predictions(sets), 0 if earlier is None else n_rounds(earlier)
    measures = [*metrics, *[kept] * wants_predictions]
    sets = sets if measures else []

    def callback(round_: int, found: dict[str, dict[str, float]]) -> bool:
        values = [list(own.values())[: len(metrics)] for own in found.values()]
        return after_round is not None and after_round(round_ - first, values, kept.latest)

    given |= {"eval_metric": measures if sets else None, "verbose": False}
    given["callbacks"] = after_round and callback
    arguments: dict[str, Any] = {"init_model": earlier}
    if sets:
        arguments["eval_set"] = [(rows.X, rows.y) for rows in sets]
        arguments["sample_weight_eval_set"] = [rows.weight for rows in sets]
    if any(rows.margin is not None for rows in [training, *sets]):
        if n_classes > 2 or training.margin is None:
            what = "for three classes or more" if n_classes > 2 else "for evaluation sets alone"
            raise refusal(f"initial scores {what}", "Leave them out.")
        base = 0.0 if earlier is None else np.squeeze(earlier._native.base_scores)
        offsets = [
            np.zeros((len(rows.y), *np.shape(training.margin)[1:]))
            if rows.margin is None
            else np.asarray(rows.margin) - base
            for rows in [training, *sets]
        ]
        arguments |= {"offset": offsets[0], "offset_eval_set": offsets[1:] or None}
        given["base_score"] = _NEUTRAL.get(properties_of(objective, n_classes)["link"], 0.0)
        if earlier is not None:
            arguments["init_model"] = with_core(earlier, earlier._native, {"offset": None})
    if earlier is not None:
        given["base_score"] = None
    kind: Any = BoosterClassifier if n_classes else BoosterRegressor
    if objective in survival.OBJECTIVES:
        kind = survival.PortedSurvival
    if objective in _RANKING:
        if any(rows.groups is None for rows in [training, *sets]):
            raise ValueError("ranking needs the queries of the training rows and of every set.")
        kind, arguments["groups"] = BoosterRanker, training.groups
        arguments["eval_set"] = [(rows.X, rows.y, rows.groups) for rows in sets] or None
    model: Model = kind(**given).fit(training.X, training.y, training.weight, **arguments).model_
    return with_core(model, model._native)


def with_core(model: Model, core: Any, needs: Mapping[str, None] | None = None) -> Model:
    return Model(core, model._classes, needs, model._label_types)


def n_rounds(model: Model) -> int:
    return model.n_trees // model._native.trees_in_round


def only_rounds(model: Model, start: int, stop: int) -> Model:
    if start == 0 and stop >= n_rounds(model):
        return model
    rounds, part = _LATEST_PARTS.get(model, (None, model))
    if rounds != (start, stop):
        step = model._native.trees_in_round
        part = with_core(model, model._native.with_trees(start * step, stop * step))
        _LATEST_PARTS[model] = (start, stop), part
    return part
