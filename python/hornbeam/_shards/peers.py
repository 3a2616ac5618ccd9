"""Shares Python values among the workers of a fit."""

import pickle
from typing import TypeVar

from hornbeam import _core

_T = TypeVar("_T")


def gather(own: _T, peers: _core.Peers | None) -> list[_T]:
    """What each of the workers passes, in order of rank."""
    return [own] if peers is None else list(map(pickle.loads, peers.gather(pickle.dumps(own))))
