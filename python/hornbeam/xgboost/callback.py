"""XGBoost's callbacks. Their `model` has no trees until training ends."""

from collections.abc import Callable, Sequence
from typing import Any

__all__ = ["EarlyStopping", "EvaluationMonitor", "LearningRateScheduler", "TrainingCallback"]

# By set and metric, a score for each round. In `cv` it is a mean and a standard deviation.
_Log = dict[str, dict[str, list[Any]]]
_RISING = ("auc", "pre", "map", "ndcg", "interval-regression-accuracy")


class TrainingCallback:
    """The base of a callback. An `epoch` counts this training's rounds from 0."""

    EvalsLog = _Log

    def before_training(self, model: Any) -> Any:
        """Run once, and return the model."""
        return model

    def after_training(self, model: Any) -> Any:
        """Run once, and return the model."""
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        """Return True to stop before this round."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        """Return True to stop after this round."""
        return False


class LearningRateScheduler(TrainingCallback):
    """Takes rates from a list, or a function of the epoch. Each applies to the round after it."""

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        self.learning_rates = (
            learning_rates if callable(learning_rates) else learning_rates.__getitem__
        )


class EarlyStopping(TrainingCallback):
    """Stops after so many `rounds` without gain, by default in the last set's last metric."""

    def __init__(
        self,
        *,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool | None = False,
        min_delta: float = 0.0,
    ) -> None:
        if min_delta < 0:
            raise ValueError(f"min_delta must be at least 0, not {min_delta!r}.")
        self.rounds, self.metric_name, self.data_name = rounds, metric_name, data_name
        self.maximize, self.save_best, self.min_delta = maximize, save_best, min_delta

    def before_training(self, model: Any) -> Any:
        """Forget any earlier training."""
        self._first = 0 if model._model is None else model.num_boosted_rounds()
        self._best_epoch, self._best = -1, 0.0
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        """Note the best round on the model, and say whether the wait is over."""
        if not any(evals_log.values()):
            raise ValueError("early stopping needs an evaluation set and a metric.")
        curves = evals_log[_chosen("data_name", self.data_name, list(evals_log))]
        metric = _chosen("metric_name", self.metric_name, list(curves))
        score = curves[metric][-1]
        score = score[0] if isinstance(score, tuple) else score
        rises = self.maximize
        if rises is None:
            rises = metric != "mape" and metric.startswith(_RISING)
        gain = score - self._best if rises else self._best - score
        if self._best_epoch < 0 or gain > self.min_delta:
            self._best_epoch, self._best = epoch, score
            model.best_iteration, model.best_score = self._first + epoch, score
            return False
        return epoch - self._best_epoch >= self.rounds

    def after_training(self, model: Any) -> Any:
        """With `save_best`, drop the rounds after the best."""
        if not self.save_best or model._model is None or self._best_epoch < 0:
            return model
        best = model[: model.best_iteration + 1]
        best.best_iteration, best.best_score = model.best_iteration, model.best_score
        return best


class EvaluationMonitor(TrainingCallback):
    """Prints the metrics of every `period` rounds, and of the last."""

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], None] | None = None,
    ) -> None:
        self.period, self.show_stdv, self._logger = period, show_stdv, logger
        self._unprinted: str | None = None

    def after_iteration(self, model: Any, epoch: int, evals_log: _Log) -> bool:
        """Print this round, if it is due."""
        cells = [
            f"\t{data}-{metric}:{self._format(curve[-1])}"
            for data, curves in evals_log.items()
            for metric, curve in curves.items()
        ]
        self._unprinted = f"[{epoch}]{''.join(cells)}\n" if cells else None
        if epoch % self.period == 0:
            self._flush()
        return False

    def after_training(self, model: Any) -> Any:
        """Print the last round, if it was not due."""
        self._flush()
        return model

    def _format(self, score: Any) -> str:
        parts = score[: 1 + self.show_stdv] if isinstance(score, tuple) else [score]
        return "+".join(f"{part:.5f}" for part in parts)

    def _flush(self) -> None:
        line, self._unprinted = self._unprinted, None
        if line and self._logger:
            self._logger(line)
        elif line:
            print(line, end="", flush=True)


def _chosen(argument: str, name: str | None, names: list[str]) -> str:
    if name is not None and name not in names:
        raise ValueError(f"{argument} must be one of {names}, not {name!r}.")
    return name or names[-1]
