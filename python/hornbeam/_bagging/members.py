"""One member of a bagged ensemble: how it is fitted, and how it votes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.utils.validation import has_fit_parameter

from hornbeam import _core
from hornbeam._estimator.ensemble import Floats
from hornbeam._estimator.trees import TreeEstimator
from hornbeam._input import read_training
from hornbeam._input.frames import as_frame
from hornbeam._input.raw import RawInput, is_arrow, take_rows
from hornbeam._input.sparse import is_sparse
from hornbeam._validation.splitter import draws_for


def check_template(template: Any, classifies: bool) -> Any:
    methods = ("fit", "predict", "get_params")
    if isinstance(template, type) or not all(hasattr(template, name) for name in methods):
        raise TypeError(
            "estimator must be an object with fit, predict and get_params, such as "
            f"LinearRegression(), not {template!r}."
        )
    is_other_kind = is_regressor if classifies else is_classifier
    if hasattr(template, "__sklearn_tags__") and is_other_kind(template):
        kind = "Regressor" if classifies else "Classifier"
        raise TypeError(f"estimator {template!r} is a {kind.lower()}. Use Bagging{kind}.")
    return template


def prepare(template: Any, categorical: Sequence[str | int]) -> Any:
    """A copy, with the settings that the ensemble decides."""
    template = clone(template)
    if categorical:
        if "categorical_features" not in template.get_params():
            raise ValueError(
                f"{type(template).__name__} has no categorical_features. Leave the setting out."
            )
        template.set_params(categorical_features=categorical)
    if isinstance(template, TreeEstimator):
        # The ensemble runs members in parallel, and draws the one progress bar.
        template.set_params(n_jobs=1, verbose=False)
    return template


def takes_weights(template: Any) -> bool:
    return bool(has_fit_parameter(template, "sample_weight"))


def fit_member(
    template: Any, rows: RawInput, y: NDArray[Any], draw_weight: float, counts: Floats, seed: int
) -> Any:
    """Fit a copy of `template`. `counts` says how often each row was drawn.

    Counts become weights, of `draw_weight` for each draw, if the member takes them, because a
    repeated row could fall on both sides of the member's own holdout.
    """
    drawn = np.flatnonzero(counts)
    member = clone(template)
    seeded = [name for name in member.get_params() if name.split("__")[-1] == "random_state"]
    if seeded:
        member.set_params(**{name: (seed + at) % 2**31 for at, name in enumerate(seeded)})
    labels = y[drawn]
    is_foreign = not isinstance(member, TreeEstimator) and hasattr(member, "__sklearn_tags__")
    if is_foreign and is_classifier(member) and (labels == labels[0]).all():
        # Many classifiers refuse a single class.
        return DummyClassifier().fit(np.zeros((1, 1)), labels[:1])
    if takes_weights(member):
        member.fit(take_rows(rows.X, drawn), labels, sample_weight=counts[drawn] * draw_weight)
    else:
        own = counts[drawn]
        # Rows that share one draw have fractions of it, which plain rounding would bias.
        nudges = draws_for(len(own), seed) / 2**64 - 0.5 if own.min() < 1 else 0
        # The limit keeps one huge weight from filling the memory.
        repeats = np.rint(own + nudges).clip(max=len(counts)).astype(np.intp)
        repeated = np.repeat(drawn, repeats)
        member.fit(take_rows(rows.X, repeated), y[repeated])
    return member


@dataclass(frozen=True)
class Voter:
    """Puts any member's predictions in the ensemble's columns. `classes` is None in regression."""

    classes: NDArray[Any] | None
    is_hard: bool

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def width(self) -> int:
        return max(self.n_classes, 1)

    def vote(self, member: Any, X: Any) -> Floats:
        if self.classes is None:
            return np.asarray(member.predict(X), dtype=np.float64).reshape(-1, 1)
        if self.is_hard or not hasattr(member, "predict_proba"):
            chosen = np.searchsorted(self.classes, np.ravel(member.predict(X)))
            return np.asarray(chosen[:, None] == np.arange(self.width), dtype=np.float64)
        own = np.asarray(member.predict_proba(X), dtype=np.float64)
        if np.array_equal(member.classes_, self.classes):
            return own
        # A member's draw may have lacked some classes.
        shares = np.zeros((len(own), self.width))
        shares[:, np.searchsorted(self.classes, member.classes_)] = own
        return shares

    def votes_on_rows(
        self, member: Any, sample: RawInput, rows: NDArray[Any]
    ) -> tuple[NDArray[np.uint32], Floats]:
        """A member's votes on some rows, flattened and with the row numbers, for the core."""
        votes = self.vote(member, take_rows(sample.X, rows)) if len(rows) else np.zeros(0)
        return rows.astype(np.uint32), votes.ravel()


def as_table(rows: RawInput, template: Any, threads: int) -> _core.Table | None:
    """The features as a member reads them, or None if they are of a kind that only it can read."""
    is_tree = isinstance(template, TreeEstimator)
    X = rows.X
    settings = ("features", "ignore", "categorical_features") if is_tree else ()
    selection = {name: getattr(template, name) for name in settings}
    try:
        if rows.n_features is None and not is_tree:
            # Documents are numbered, because a lone category's levels are expected to recur.
            X = np.unique(X, return_inverse=True)[1][:, None]
        return read_training(X, {}, **selection, for_trees=is_tree, threads=threads).table
    except (TypeError, ValueError):
        if is_tree:
            raise
        return None


def with_normalised_numbers(rows: RawInput, table: _core.Table) -> RawInput:
    """Write out afresh the numbers that are held as text, so that all members read them alike.

    A member that drew none of a column's stray words would take its digits for codes.
    """
    frame, X = as_frame(rows.X), rows.X
    if frame is None and not (X.ndim == 2 and X.dtype.kind in "OUST"):
        return rows
    names, kinds = table.schema.names, table.schema.kinds
    for at, origin in table.schema.origins.items():
        if origin == "text" and kinds[at] == "numeric":
            texts = pl.Series(names[at], table.values(at)).fill_nan(None).cast(pl.String)
            X = with_feature(X, at, texts)
    return replace(rows, X=X)


def with_feature(X: Any, at: int, values: pl.Series) -> Any:
    """A copy with other values in one column: a table's of their name, or an array's at `at`."""
    if isinstance(X, pl.DataFrame):
        return X.with_columns(values)
    if (frame := as_frame(X)) is None:
        X = X.astype(np.float64).tolil() if is_sparse(X) else X.astype(object)
        X[:, [at]] = values.to_numpy()[:, None]
        return X
    at = frame.names.index(values.name)
    if is_arrow(X):
        return X.set_column(at, values.name, values.to_arrow(compat_level=pl.CompatLevel.oldest()))
    X = X.copy(deep=False)
    X.isetitem(at, values.to_numpy())
    return X
