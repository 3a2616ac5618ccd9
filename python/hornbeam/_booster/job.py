"""One call of `fit`: its checked settings, and where and how it runs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Protocol

from hornbeam import _core
from hornbeam._booster.checkpoint import Progress, Saved
from hornbeam._input.problem import RowSet
from hornbeam._model.model import Model
from hornbeam._shards.streaming import Reader


class Checkpointer(Protocol):
    """Keeps the progress of a fit, so that it can be resumed."""

    def enter(
        self, settings: object, sets: Sequence[RowSet], start: _core.Model | None
    ) -> Saved | None:
        """Begin the fit, and return what is kept of it."""

    def is_due(self, round_: int) -> bool: ...

    def write(self, progress: Progress, model: _core.Model, is_finished: bool = False) -> None: ...


class ProgressListener(Protocol):
    """Is told of every stage and round. Callbacks see only the rounds of the final fit."""

    def begin(self, stage: str) -> None: ...

    def count(self, done: int, total: int) -> None: ...


@dataclass(frozen=True)
class Cluster:
    """One worker's place in a fit that several share."""

    peers: _core.Peers | None = None
    checkpointer: Checkpointer | None = None
    listener: ProgressListener | None = None
    spill_directory: str | None = None


@dataclass
class Job:
    """One call of `fit`: its checked settings, and how it is to run."""

    given: dict[str, Any]
    seed: int
    threads: int
    memory_limit: int
    verbose: object
    earlier: Model | None = None
    checkpoint: str | os.PathLike[str] | None = None
    interval: int | timedelta = 1
    cluster: Cluster = field(default_factory=Cluster)
    # See `FeatureLookup.zones`.
    zones: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_self_tuning(self) -> bool:
        return "n_estimators" not in self.given

    @property
    def caps_outliers(self) -> bool:
        return bool(self.given.get("cap_outliers", self.is_self_tuning))

    @property
    def derives(self) -> bool:
        return self.is_self_tuning or any(map(self.given.get, ("derived_columns", "text_features")))

    @property
    def splits_rows(self) -> bool:
        """Whether the fit needs to know which rows are related, and a sample if they are many."""
        return self.derives or bool(self.given.get("intervals"))

    @property
    def needs_values(self) -> bool:
        """Whether the fit reads more of the features than their bins."""
        was_derived = self.earlier is not None and _core.derived_sources(self.earlier._native)
        return self.splits_rows or bool(was_derived or self.given.keys() & {"trend", "recency"})

    def adopt_missing(self, schema: _core.Schema, owner: str) -> None:
        """Take the `missing` of a model or of shards, and refuse a setting that differs."""
        own = self.given.get("missing", schema.missing)
        # As text, NaN equals itself.
        if own != schema.missing and str(own) != str(schema.missing):
            raise ValueError(
                f"this fit has missing={own}, but {owner} was made with missing={schema.missing}. "
                "Give both the same."
            )
        if own is not None:
            self.given["missing"] = own

    @property
    def known_classes(self) -> Any:
        return None if self.earlier is None else self.earlier._classes

    @property
    def reader(self) -> Reader:
        return Reader(self.memory_limit, self.threads, self.verbose)
