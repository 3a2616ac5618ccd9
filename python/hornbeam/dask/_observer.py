"""What the client keeps of a fit from one attempt to the next, and the user's code that it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hornbeam._callbacks import Callback, ask_to_stop
from hornbeam._checkpoint import Progress
from hornbeam._progress import Report


class Snapshot(NamedTuple):
    model: bytes
    progress: Progress


@dataclass
class Observer:
    callbacks: Sequence[Callback]
    bar: Report | None
    n_rounds: int
    saved: Snapshot | None = None
    _last_round: int = -1
    _has_stopped: bool = False
    _shown: int = 0

    def report(self, done: int) -> None:
        if self.bar is not None:
            self._shown = max(self._shown, done)
            self.bar(self._shown, self.n_rounds)

    def after_round(self, round_: int, metrics: dict[str, dict[str, float]]) -> bool:
        """Whether to stop. A round that is run again after a loss gets the answer that it had."""
        if round_ > self._last_round:
            self._last_round = round_
            names = list(next(iter(metrics.values()), []))
            latest = [list(scores.values()) for scores in metrics.values()]
            self._has_stopped = ask_to_stop(self.callbacks, round_, names, latest)
            self.report(round_ + 1)
        return self._has_stopped and round_ == self._last_round

    def save(self, snapshot: Snapshot) -> None:
        self.saved = snapshot
