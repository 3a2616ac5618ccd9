"""The progress bar, and the rule for when it shows."""

import numbers
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

Report = Callable[[int, int], None]

_QUIET_SECONDS = 2.0
_NOTEBOOK_PACKAGES = ("ipykernel", "marimo")


class Bar:
    """A `Report` that draws."""

    def __init__(self, bar: Any, label: str) -> None:
        self._bar, self._label = bar, label

    def __call__(self, done: int, total: int) -> None:
        self._bar.total = total
        self._bar.update(done - self._bar.n)

    def begin(self, stage: str) -> None:
        """Name the stage of the work that the next reports count."""
        self._bar.set_description(f"{self._label}, {stage}", refresh=False)
        self(0, 0)


class Canceller:
    """Stops fits on other threads, which never see Ctrl-C. It is their `Report`."""

    _is_cancelled = False

    def __call__(self, done: int, total: int) -> None:
        if self._is_cancelled:
            raise CancelledError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_cancelled = True

    def run(self, task: Callable[..., Any], *arguments: object) -> Any:
        """Run a task. Its fits without a progress bar are cancelled when the `with` block ends."""
        token = _CANCELLER.set(self)
        try:
            return task(*arguments)
        finally:
            _CANCELLER.reset(token)


_CANCELLER: ContextVar[Canceller | None] = ContextVar("canceller", default=None)


@contextmanager
def progress_bar(verbose: object, label: str, unit: str) -> Iterator[Report | None]:
    """Yield a `report(done, total)` that draws a bar. With no bar, the `Canceller` or None."""
    if not (verbose is None or isinstance(verbose, numbers.Integral | np.bool_)):
        raise TypeError(f"verbose must be None, True or False, not {verbose!r}.")
    # LightGBM's users write -1 for silence.
    if not (_someone_is_watching() if verbose is None else int(verbose) > 0):
        yield _CANCELLER.get()
        return

    from tqdm import tqdm

    delay = _QUIET_SECONDS if verbose is None else 0
    with tqdm(desc=label, unit=unit, delay=delay, miniters=0) as bar:
        yield Bar(bar, label)


def _someone_is_watching() -> bool:
    stream = sys.stderr
    in_notebook = type(stream).__module__.startswith(_NOTEBOOK_PACKAGES)
    return in_notebook or (hasattr(stream, "isatty") and stream.isatty())
