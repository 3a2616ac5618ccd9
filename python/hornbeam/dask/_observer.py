"""What the client keeps of a fit from one attempt to the next, and the user's code that it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hornbeam._base.progress import Bar, Report
from hornbeam._booster.callbacks import Callback, ask_to_stop
from hornbeam._booster.checkpoint import Progress


class Snapshot(NamedTuple):
    model: bytes
    progress: Progress


class Position(NamedTuple):
    """Where a fit is. A later position compares as greater."""

    n_stages: int = 0
    stage: str = ""
    done: int = 0
    total: int = 0


@dataclass
class Observer:
    callbacks: Sequence[Callback]
    bar: Report | None
    saved: Snapshot | None = None
    _last_round: int = -1
    _has_stopped: bool = False
    _shown: Position = field(default_factory=Position)

    def report(self, position: Position) -> None:
        """The bar waits while an attempt repeats what a lost one had done."""
        if isinstance(self.bar, Bar) and position.n_stages > self._shown.n_stages:
            self.bar.begin(position.stage)
        self._shown = max(self._shown, position)
        if self.bar is not None:
            self.bar(self._shown.done, self._shown.total)

    def after_round(self, round_: int, metrics: dict[str, dict[str, float]]) -> bool:
        """Whether to stop. A round that is run again after a loss gets the answer that it had."""
        if round_ > self._last_round:
            self._last_round = round_
            names = list(next(iter(metrics.values()), []))
            latest = [list(scores.values()) for scores in metrics.values()]
            self._has_stopped = ask_to_stop(self.callbacks, round_, names, latest)
        return self._has_stopped and round_ == self._last_round

    def save(self, snapshot: Snapshot) -> None:
        self.saved = snapshot
