"""Gives new rows and the model that a fit continues one schema."""

import os
from collections.abc import Collection
from dataclasses import replace

from hornbeam import _core
from hornbeam._estimator.trees import TreeEstimator
from hornbeam._input import ParsedInput, read_prediction_with, read_training
from hornbeam._input.frames import Frame
from hornbeam._input.offsets import NEEDED_AGAIN
from hornbeam._input.per_row import sources_of, split_columns
from hornbeam._input.zones import has_datetime_levels
from hornbeam._model.model import Model
from hornbeam._shards.stored import StoredRows

_CODED = "integer category"


def open_model(init_model: object, *, classify: bool, is_survival: bool) -> Model:
    """The model behind an estimator or a path."""
    if isinstance(init_model, str | os.PathLike):
        init_model = Model.load(init_model)
    elif isinstance(init_model, TreeEstimator):
        if not init_model.__sklearn_is_fitted__():
            raise ValueError("init_model is not fitted yet. Fit it, or leave it out.")
        init_model = init_model.model_
    if not isinstance(init_model, Model):
        raise TypeError(
            "init_model must be a fitted hornbeam booster, its model_ or the path of its file, "
            f"not {type(init_model).__module__}.{type(init_model).__name__}."
        )
    if init_model._baseline is not None and not is_survival:
        raise ValueError(
            "init_model predicts the risk of an event. Continue it with BoosterSurvival."
        )
    if (init_model._classes is not None) != classify:
        kind = "numbers" if classify else "classes"
        raise ValueError(f"init_model predicts {kind}. Continue it with an estimator of its kind.")
    return init_model


def line_up(
    model: Model, X: object, rows: ParsedInput, threads: int
) -> tuple[_core.Model, ParsedInput]:
    """The model and the rows on one schema: the model's, with the rows' new levels.

    `rows` is what `X` gives when it is read with no model in mind.
    """
    old, new = model._schema, rows.table.schema
    _check_needs(model, rows.per_row)
    _check_target(model, len(rows.per_row["y"].columns))
    _check_features(old, new)
    names, kinds = new.names, new.kinds
    twins = old.names if old.named and new.named else names
    coded = {name for name, kind in zip(twins, old.kinds, strict=True) if kind == _CODED}
    pairs = list(zip(names, kinds, strict=True))
    texts = [name for name, kind in pairs if kind == "text"]
    has_zones = isinstance(X, Frame) and any(has_datetime_levels(X.vector(name)) for name in texts)
    if has_zones or any(name in coded and kind == "numeric" for name, kind in pairs):
        marked = [
            name if new.named else position
            for position, (name, kind) in enumerate(pairs)
            if position in rows.declared.categories
            or kind == _CODED
            or (name in coded and kind == "numeric")
        ]
        features = names if new.named else None
        ranked = {names[at]: 1 for at, _ in rows.declared.orders}
        again = read_training(
            X,
            {},
            features=features,
            categorical_features=marked,
            monotone=ranked,
            threads=threads,
            like=old,
            missing=new.missing,
        )
        rows = replace(rows, table=again.table)
    core = model._native.widened(rows.table.schema)
    if core.schema == rows.table.schema:
        return core, rows
    named = split_columns(X, sources_of(rows.per_row), ["offset", "y"])
    read = read_prediction_with(X, named, core.schema, threads=threads, owner="init_model")
    return core, replace(rows, table=read.table)


def line_up_stored(model: Model, rows: StoredRows) -> _core.Model:
    """The model on the schema of shards, which cannot be read again to suit it."""
    _check_needs(model, rows.summary.sources)
    _check_target(model, rows.n_targets)
    _check_features(model._schema, rows.schema)
    core = model._native.widened(rows.schema)
    if core.schema.missing is None and rows.schema.missing is not None:
        raise ValueError("the Dataset has missing=, but init_model has not. Give both the same.")
    if core.schema != rows.schema:
        raise ValueError(
            "init_model has categories that the shards lack, or its features in another order. "
            "Beyond memory, continue a model on the rows that it was fitted on."
        )
    return core


def _check_needs(model: Model, given: Collection[str]) -> None:
    for name in NEEDED_AGAIN:
        if name in model._needs and name not in given:
            raise ValueError(f"init_model was fitted with an {name}. Pass {name}= again.")
        if name in given and name not in model._needs:
            raise ValueError(f"init_model was fitted without an {name}. Leave {name}= out.")


def _check_target(model: Model, n_targets: int) -> None:
    if model._classes is not None and model._is_multilabel != (n_targets > 1):
        kind = "a column for each label" if model._is_multilabel else "one column of classes"
        raise ValueError(f"init_model was fitted on {kind}. Give y in that form, or fit afresh.")


def _check_features(old: _core.Schema, new: _core.Schema) -> None:
    if old.named and new.named:
        if absent := sorted(set(old.names) - set(new.names)):
            raise ValueError(
                f"init_model has the feature {absent[0]!r}, which this fit lacks. Add that column."
            )
        if extra := sorted(set(new.names) - set(old.names)):
            raise ValueError(
                f"column {extra[0]!r} is not a feature of init_model, and none can be added. "
                "List it in ignore=."
            )
    elif len(old) != len(new):
        raise ValueError(f"X has {len(new):,} features, but init_model has {len(old):,}.")
