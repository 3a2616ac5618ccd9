"""LightGBM's callbacks: functions of the state of training, called in order of their `order`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hornbeam._porting.settings import check_honoured

# A set, a metric, its value, and whether higher is better.
Result = tuple[str, str, float, bool]


class CallbackEnv(NamedTuple):
    """What a callback is given. `model` is None, since there are no trees until training ends."""

    model: None
    params: dict[str, Any]
    iteration: int
    begin_iteration: int
    end_iteration: int
    evaluation_result_list: list[Result]


Callback = Callable[[CallbackEnv], None]


class EarlyStopException(Exception):
    """A callback raises this to stop training, with the best round, from 0, and its results."""

    def __init__(self, best_iteration: int, best_score: list[Result]) -> None:
        super().__init__(best_iteration, best_score)
        self.best_iteration, self.best_score = best_iteration, best_score


def _line(iteration: int, results: list[Result]) -> str:
    cells = (f"{data}'s {metric}: {value:g}" for data, metric, value, _ in results)
    return "\t".join([f"[{iteration + 1}]", *cells])


@dataclass
class log_evaluation:
    """Prints the metrics of every `period` rounds."""

    period: int = 1
    show_stdv: bool = True
    order = 10

    def __call__(self, env: CallbackEnv) -> None:
        is_due = self.period > 0 and (env.iteration + 1) % self.period == 0
        if is_due and env.evaluation_result_list:
            print(_line(env.iteration, env.evaluation_result_list), flush=True)


@dataclass
class record_evaluation:
    """Fills a dict with each metric by set and round."""

    eval_result: dict[str, dict[str, list[float]]]
    order = 20

    def __call__(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            self.eval_result.clear()
        for data, metric, value, _ in env.evaluation_result_list:
            self.eval_result.setdefault(data, {}).setdefault(metric, []).append(value)


class reset_parameter:
    """Takes each round's `learning_rate` from a list, or from a function of the round."""

    def __init__(
        self, *, learning_rate: Sequence[float] | Callable[[int], float] | None = None, **rest: Any
    ) -> None:
        check_honoured(rest, (), {})
        self.learning_rate = learning_rate

    def __call__(self, env: CallbackEnv) -> None:
        """The rates are read before training starts."""


@dataclass
class early_stopping:
    """Stops once any metric, on any set but the training rows, has not improved for so long."""

    stopping_rounds: int
    first_metric_only: bool = False
    verbose: bool = True
    min_delta: float | list[float] = 0.0
    order = 30

    def __call__(self, env: CallbackEnv) -> None:
        results = env.evaluation_result_list
        if self.stopping_rounds <= 0:
            return
        if not results:
            raise ValueError("early stopping needs an evaluation set and a metric.")
        if env.iteration == env.begin_iteration:
            self._best = [(env.iteration, results)] * len(results)
            self._say(
                f"Training until validation scores don't improve for {self.stopping_rounds} rounds"
            )
        deltas = self.min_delta if isinstance(self.min_delta, list) else [self.min_delta]
        for at, (data, metric, value, rises) in enumerate(results):
            gain = (value - self._best[at][1][at][2]) * (1 if rises else -1)
            if gain > deltas[at % len(deltas)]:
                self._best[at] = env.iteration, results
            if data == "training" or (self.first_metric_only and metric != results[0][1]):
                continue
            has_waited = env.iteration - self._best[at][0] >= self.stopping_rounds
            if has_waited or env.iteration == env.end_iteration - 1:
                start = (
                    "Early stopping, best" if has_waited else "Did not meet early stopping. Best"
                )
                self._say(f"{start} iteration is:\n{_line(*self._best[at])}")
                if self.first_metric_only:
                    self._say(f"Evaluated only: {metric}")
                raise EarlyStopException(*self._best[at])

    def _say(self, message: str) -> None:
        if self.verbose:
            print(message, flush=True)
