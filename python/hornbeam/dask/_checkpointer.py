"""A worker's record of how far a fit has come, from which another attempt goes on."""

import time
from collections.abc import Callable

from hornbeam import _core
from hornbeam._booster.checkpoint import Progress, Saved
from hornbeam.dask._observer import Snapshot

# Snapshots grow with the model. At this spacing they total about ten times its final size.
_SHARE_AT_RISK = 0.1


class Snapshots:
    """A `Checkpointer`. Every worker resumes from `saved`, and only one has `send`."""

    def __init__(
        self, saved: Snapshot | None, seconds: float, send: Callable[[Snapshot], object] | None
    ) -> None:
        self._saved, self._seconds, self._send = saved, seconds, send
        self._finished: list[Progress] = []
        self._unsent: _core.Model | None = None
        self._started_at = self._sent_at = time.monotonic()

    def enter(self, settings: object, sets: object, start: object) -> Saved | None:
        # A call's end is sent only if another follows: the last is the fit's result anyway.
        if self._unsent is not None:
            self._post(self._unsent, self._finished, is_finished=True)
            self._unsent = None
        saved, call = self._saved, len(self._finished)
        if saved is None or call >= len(saved.calls):
            return None
        is_finished = saved.is_finished or call + 1 < len(saved.calls)
        if is_finished:
            self._finished.append(saved.calls[call])
        return Saved(_core.Model.from_bytes(saved.model)[0], saved.calls[call], is_finished)

    def is_due(self, round_: int) -> bool:
        at_risk = (self._sent_at - self._started_at) * _SHARE_AT_RISK
        is_late = time.monotonic() - self._sent_at >= max(self._seconds, at_risk)
        return self._send is not None and (is_late or not self._seconds)

    def write(self, progress: Progress, model: _core.Model) -> None:
        self._post(model, [*self._finished, progress], is_finished=False)

    def finish(self, progress: Progress, model: _core.Model | None) -> None:
        self._finished.append(progress)
        self._unsent = model

    def _post(self, model: _core.Model, calls: list[Progress], *, is_finished: bool) -> None:
        if self._send is not None:
            self._send(Snapshot(model.to_bytes("{}"), list(calls), is_finished))
            self._sent_at = time.monotonic()
