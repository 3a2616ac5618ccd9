"""The progress bar, and the rule for when it shows."""

import numbers
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

Report = Callable[[int, int], None]

_QUIET_SECONDS = 2.0
_NOTEBOOK_PACKAGES = ("ipykernel", "marimo")


@contextmanager
def progress_bar(verbose: object, label: str, unit: str) -> Iterator[Report | None]:
    """Yield a `report(done, total)` that draws a bar, or None when the fit is to be silent."""
    if not (verbose is None or isinstance(verbose, numbers.Integral | np.bool_)):
        raise TypeError(f"verbose must be None, True or False, not {verbose!r}.")
    if not (_someone_is_watching() if verbose is None else verbose):
        yield None
        return

    from tqdm import tqdm

    delay = _QUIET_SECONDS if verbose is None else 0
    with tqdm(desc=label, unit=unit, delay=delay, miniters=0) as bar:

        def report(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield report


def _someone_is_watching() -> bool:
    stream = sys.stderr
    in_notebook = type(stream).__module__.startswith(_NOTEBOOK_PACKAGES)
    return in_notebook or (hasattr(stream, "isatty") and stream.isatty())
