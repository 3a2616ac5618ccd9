"""From `n_jobs` to a number of threads."""

from numbers import Integral

from hornbeam import _core
from hornbeam._base.limits import MOST_THREADS


def resolve_threads(n_jobs: object, available: int | None = None) -> int:
    """None is all that are `available`, by default every core the process may use.

    As in joblib, -1 is too, and -2 is all but one.
    """
    if type(n_jobs) is int and 0 < n_jobs <= MOST_THREADS:
        return n_jobs
    if n_jobs is None:
        return available or _core.available_threads()
    wanted = "n_jobs must be None, a number of threads, or negative to count back from all cores"
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral):
        raise TypeError(f"{wanted}, not {n_jobs!r}.")
    count = int(n_jobs)
    if count == 0:
        raise ValueError(f"{wanted}, not {count}.")
    if abs(count) > MOST_THREADS:
        raise ValueError(f"n_jobs must be from -{MOST_THREADS:,} to {MOST_THREADS:,}, not {count}.")
    return count if count > 0 else max(1, resolve_threads(None, available) + 1 + count)
