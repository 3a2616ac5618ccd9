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
        self._started_at = self._sent_at = time.monotonic()

    def enter(self, settings: object, sets: object, start: object) -> Saved | None:
        if (saved := self._saved) is None:
            return None
        return Saved(_core.Model.from_bytes(saved.model)[0], saved.progress, False)

    def is_due(self, round_: int) -> bool:
        at_risk = (self._sent_at - self._started_at) * _SHARE_AT_RISK
        is_late = time.monotonic() - self._sent_at >= max(self._seconds, at_risk)
        return self._send is not None and (is_late or not self._seconds)

    def write(self, progress: Progress, model: _core.Model, is_finished: bool = False) -> None:
        # A finished model is sent anyway, as the fit's result.
        if self._send is not None and not is_finished:
            self._send(Snapshot(model.to_bytes("{}"), progress))
            self._sent_at = time.monotonic()
