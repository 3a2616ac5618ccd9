"""XGBoost's `train` and `cv`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.model_selection import StratifiedKFold

from hornbeam._model.model import Model
from hornbeam._porting.results import raw_of, squeezed
from hornbeam._porting.training import Array, fit_rounds
from hornbeam.xgboost._booster import Booster
from hornbeam.xgboost._data import DMatrix
from hornbeam.xgboost._file import loss_of
from hornbeam.xgboost._settings import Plan, as_dict, plan
from hornbeam.xgboost.callback import (
    EarlyStopping,
    EvaluationMonitor,
    LearningRateScheduler,
    TrainingCallback,
)

_Function = Callable[[Array, DMatrix], Any]
# One round's scores, by set and metric.
_Scores = dict[tuple[str, str], Any]
# In `cv`, the shortest run of rounds that a fold takes before the callbacks see them.
_FEWEST_ROUNDS_AHEAD = 16


class _CallbackRunner:
    """The callbacks of one training, with the log that they read."""

    def __init__(
        self,
        booster: Booster,
        n_rounds: int,
        callbacks: Sequence[TrainingCallback] | None,
        verbose: bool | int | None,
        patience: int | None,
        maximize: bool | None,
        show_stdv: bool = False,
    ) -> None:
        self.callbacks, self.n_rounds = list(callbacks or ()), n_rounds
        for each in self.callbacks:
            if not isinstance(each, TrainingCallback):
                raise TypeError(
                    f"a callback must extend hornbeam.xgboost.callback.TrainingCallback: {each!r}."
                )
        if verbose and verbose > 0:
            self.callbacks.append(EvaluationMonitor(period=int(verbose), show_stdv=show_stdv))
        if patience:
            self.callbacks.append(EarlyStopping(rounds=patience, maximize=maximize))
        self.log: dict[str, dict[str, list[Any]]] = {}
        for each in self.callbacks:
            booster = each.before_training(booster)
        self.booster = booster
        self.has_stopped = self._stops_before(0)

    def rates(self, settings: dict[str, Any]) -> list[float]:
        rates = [settings.get("learning_rate", 0.3)] * self.n_rounds
        for each in self.callbacks:
            if isinstance(each, LearningRateScheduler):
                rates[1:] = map(each.learning_rates, range(self.n_rounds - 1))
        return rates

    def record(self, epoch: int, scores: _Scores) -> bool:
        """Log a round, and say whether it is the last."""
        for (data, metric), score in scores.items():
            self.log.setdefault(data, {}).setdefault(metric, []).append(score)
        stops = any(each.after_iteration(self.booster, epoch, self.log) for each in self.callbacks)
        self.has_stopped = stops or self._stops_before(epoch + 1)
        return self.has_stopped

    def finish(self) -> Booster:
        for each in self.callbacks:
            self.booster = each.after_training(self.booster)
        return self.booster

    def _stops_before(self, epoch: int) -> bool:
        return epoch >= self.n_rounds or any(
            each.before_iteration(self.booster, epoch, self.log) for each in self.callbacks
        )


@dataclass
class _Fit:
    """One model's rows and trees."""

    plan: Plan
    dtrain: DMatrix
    evals: Sequence[tuple[DMatrix, str]]
    obj: _Function | None
    metric: _Function | None
    model: Model | None = None
    history: list[_Scores] = field(default_factory=list)

    def add_rounds(
        self, rates: list[float], watch: Callable[[int, _Scores], bool] | None = None
    ) -> None:
        settings = self.plan.settings | {"n_estimators": len(rates), "learning_rate": rates}
        training, n_classes = self.dtrain._rows(self.plan.objective), self.plan.n_classes
        if (obj := self.obj) is not None:
            # XGBoost leaves the weights to the objective.
            training = training._replace(weight=None)
            settings["objective"] = lambda _, raw: obj(raw, self.dtrain)

        def after_round(epoch: int, values: list[list[float]], responses: list[Array]) -> bool:
            scores: _Scores = {}
            for (data, name), own, found in zip(self.evals, values, responses, strict=False):
                scores |= {(name, k): v for k, v in zip(self.plan.metrics, own, strict=True)}
                scores |= {(name, k): float(v) for k, v in self._custom_scores(found, data)}
            self.history.append(scores)
            return watch is not None and watch(epoch, scores)

        self.model = fit_rounds(
            settings,
            n_classes,
            training,
            [data._rows(self.plan.objective) for data, _ in self.evals],
            self.plan.metrics,
            after_round if self.evals or watch else None,
            wants_predictions=self.metric is not None,
            earlier=self.model,
        )

    def _custom_scores(self, responses: Array, data: DMatrix) -> list[tuple[str, float]]:
        if self.metric is None:
            return []
        if self.plan.n_classes and np.ndim(label := data._info["label"]) > 1 and label.shape[1] > 1:
            predictions = responses if self.obj is None else logit(responses)
        elif self.obj is not None:
            predictions = raw_of(responses, self.plan.n_classes)
        elif self.plan.objective == "multi:softmax":
            predictions = responses.argmax(axis=1)
        else:
            predictions = squeezed(responses, self.plan.n_classes == 2)
        found = self.metric(predictions, data)
        return found if isinstance(found, list) else [found]


def train(
    params: Any,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    evals: Iterable[tuple[DMatrix, str]] | None = None,
    *,
    obj: _Function | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: dict[str, Any] | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: _Function | None = None,
) -> Booster:
    """Train a `Booster`, perhaps after the rounds of `xgb_model`, which is left unchanged.

    The objective and its settings are those of `xgb_model`, unless `params` gives others.
    `obj` and `custom_metric` take the predictions and a `DMatrix`. With `obj`, both get raw scores.
    """
    booster = Booster(params)
    if xgb_model is not None:
        earlier = xgb_model.get_booster() if hasattr(xgb_model, "get_booster") else xgb_model
        if not isinstance(earlier, Booster):
            source = earlier.save_raw() if hasattr(earlier, "save_raw") else earlier
            earlier = Booster(model_file=source)
        booster._model, booster._params = earlier.model_, earlier._continued_with(booster._params)
    chosen = plan(booster._params, dtrain, obj is not None)
    booster._loss = loss_of(booster._params | {"objective": chosen.objective})
    fit = _Fit(chosen, dtrain, list(evals or ()), obj, custom_metric, booster._model)
    runner = _CallbackRunner(
        booster, num_boost_round, callbacks, verbose_eval, early_stopping_rounds, maximize
    )
    # Without a call between the rounds, the core never waits for Python.
    is_watched = fit.evals or callbacks or early_stopping_rounds
    rates = [] if runner.has_stopped else runner.rates(chosen.settings)
    fit.add_rounds(rates, runner.record if is_watched else None)
    runner.booster._model = fit.model
    if evals_result is not None:
        evals_result.update(runner.log)
    return runner.finish()


def cv(
    params: Any,
    dtrain: DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    *,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: _Function | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Callable[..., Any] | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: _Function | None = None,
) -> Any:
    """Cross-validate, and stop early on the folds' mean.

    It returns each metric's mean and standard deviation by round, as a pandas table or a dict.
    """
    params = as_dict(params) | as_dict({"eval_metric": metrics or None})
    fits = []
    for kept, held in _folds(dtrain, folds, nfold, stratified, shuffle, seed):
        parts = dtrain.slice(kept), dtrain.slice(held), dict(params)
        training, test, own = parts if fpreproc is None else fpreproc(*parts)
        evals = [(training, "train"), (test, "test")]
        fits.append(_Fit(plan(own, training, obj is not None), training, evals, obj, custom_metric))
    runner = _CallbackRunner(
        Booster(params),
        num_boost_round,
        callbacks,
        verbose_eval,
        early_stopping_rounds,
        maximize,
        show_stdv,
    )
    rates, done = [runner.rates(fit.plan.settings) for fit in fits], 0
    while not runner.has_stopped:
        # The folds take turns at a run of rounds, each of which bins the rows again.
        ahead = max(_FEWEST_ROUNDS_AHEAD, early_stopping_rounds or 0, done // 4)
        end = done + ahead if callbacks or early_stopping_rounds else num_boost_round
        for fit, own_rates in zip(fits, rates, strict=True):
            fit.add_rounds(own_rates[done:end])
        while done < end and not runner.has_stopped:
            scores = {k: [fit.history[done][k] for fit in fits] for k in fits[0].history[done]}
            runner.record(done, {k: (np.mean(v), np.std(v)) for k, v in scores.items()})
            done += 1
    booster = runner.finish()
    n_kept = getattr(booster, "best_iteration", done) + 1 if done < num_boost_round else done
    results = {
        f"{data}-{metric}-{name}": [float(pair[part]) for pair in curve[:n_kept]]
        for data, curves in runner.log.items()
        for metric, curve in curves.items()
        for part, name in enumerate(("mean", "std"))
    }
    if not (as_pandas and find_spec("pandas")):
        return results
    import pandas as pd

    return pd.DataFrame(results)


def _folds(
    data: DMatrix, folds: Any, count: int, stratified: bool, shuffle: bool, seed: int
) -> Iterable[tuple[Array, Array]]:
    """The training and test rows of each fold. A seed gives the folds that it does in XGBoost."""
    rows = np.arange(data.num_row())
    if folds is None and stratified:
        folds = StratifiedKFold(count, shuffle=True, random_state=seed)
    if folds is not None:
        return list(folds.split(rows, data.get_label()) if hasattr(folds, "split") else folds)
    order = np.random.RandomState(seed).permutation(rows) if shuffle else rows
    return [(np.delete(rows, held), held) for held in np.array_split(order, count)]
