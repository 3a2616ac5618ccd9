"""The file from which a killed fit resumes: a model file, with the fit's progress beside it."""

import hashlib
import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from hornbeam import _core
from hornbeam._base.record import encode
from hornbeam._base.settings import Integer
from hornbeam._input.problem import Problem, RowSet
from hornbeam._model import file
from hornbeam._model.model import Model, model_of

# The rounds done, their metrics by set, metric and round, and the best of them.
Progress = tuple[int, list[list[list[float]]], int | None]

_USUAL_INTERVAL = timedelta(minutes=1)


@dataclass(frozen=True)
class _Stage:
    """A fit: digests of what it was given, and how far it has come."""

    settings: str
    data: str
    progress: Progress = (0, [], None)
    is_finished: bool = False


class Saved(NamedTuple):
    model: _core.Model
    progress: Progress
    is_finished: bool


def check_interval(path: object, every: object, random_state: object) -> int | timedelta:
    """Check the arguments that ask for checkpoints, and return the interval between them."""
    if path is None and every is not None:
        raise ValueError("checkpoint_every has no file to write. Pass checkpoint= too.")
    if path is not None and not isinstance(path, str | os.PathLike):
        raise TypeError(f"checkpoint must be the path of a file, not {path!r}.")
    if path is not None and random_state is None:
        raise ValueError("a checkpoint cannot resume with random_state=None. Give an integer.")
    if every is None or isinstance(every, timedelta):
        return _USUAL_INTERVAL if every is None else every
    return Integer(1).check("checkpoint_every, unless it is a timedelta,", every)


class Checkpoint:
    """Of a booster that tunes itself, it covers the last fit."""

    def __init__(
        self, path: str | os.PathLike[str], every: int | timedelta, problem: Problem, threads: int
    ) -> None:
        # A callback may change the working directory.
        self._path, self._every = Path(path).absolute(), every
        self._problem, self._threads = problem, threads
        if not self._path.parent.is_dir():
            raise ValueError(f"checkpoint {str(self._path)!r} is in no folder. Create the folder.")
        self._saved = self._read()
        self._written_at = time.monotonic()

    def enter(
        self, settings: object, sets: Sequence[RowSet], start: _core.Model | None
    ) -> Saved | None:
        """Begin the fit, and return what the file holds of it."""
        stage = _Stage(_digest(json.dumps(encode(settings)).encode()), self._data(sets, start))
        self._stage = stage
        if self._saved is None:
            return None
        saved, model = self._saved
        if (saved.data, saved.settings) != (stage.data, stage.settings):
            other = "other settings" if saved.data == stage.data else "other data"
            raise ValueError(
                f"checkpoint {str(self._path)!r} is from a fit with {other}. "
                "Delete it to start afresh, or give another path."
            )
        rounds, history, best_round = saved.progress
        return Saved(model, (rounds, history, best_round), saved.is_finished)

    def is_due(self, round_: int) -> bool:
        if isinstance(self._every, timedelta):
            return time.monotonic() - self._written_at >= self._every.total_seconds()
        return (round_ + 1) % self._every == 0

    def write(self, progress: Progress, model: _core.Model, is_finished: bool = False) -> None:
        stage = replace(self._stage, progress=progress, is_finished=is_finished)
        self._read()  # Something else may have been saved there since.
        record = {"holds": "checkpoint", "stages": [vars(stage)]}
        file.write(self._path, model_of(self._problem, model)._describe() | record)
        self._written_at = time.monotonic()

    def _read(self) -> tuple[_Stage, _core.Model] | None:
        if not self._path.exists():
            return None
        problem = (
            f"checkpoint {str(self._path)!r} exists, but is not a whole checkpoint. "
            "It is left as it is: give another path."
        )
        if not self._path.is_file():
            raise ValueError(problem)
        try:
            record = file.read(self._path)
            with file.checking(self._path):
                return _Stage(**record["stages"][-1]), Model(**record["model"])._native
        except ValueError as error:
            raise ValueError(problem) from error

    def _data(self, sets: Sequence[RowSet], start: _core.Model | None) -> str:
        parts = [json.dumps(encode(self._problem.classes))]
        parts.append("" if start is None else _digest(start.to_bytes("{}")))
        parts += [digest for rows in sets for digest in rows.digests(self._threads)]
        return _digest(json.dumps(parts).encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
