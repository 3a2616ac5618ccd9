"""Chooses derived columns from the rows that a fit trains on."""

import itertools
from collections.abc import Mapping
from typing import Any

from hornbeam._booster.derived import Recipe, fault_of, from_recipes, sources_of
from hornbeam._booster.trainer import Trainer
from hornbeam._booster.tuning.candidates import DerivedTier
from hornbeam._input.problem import Examples
from hornbeam._validation.repeats import FEW_UNITS, count_units

_PILOT = {
    "n_estimators": 20,
    "learning_rate": 0.25,
    "max_depth": 4,
    "max_bin": 63,
    "reg_lambda": 10.0,
    "min_child_weight": 1.0,
    "colsample_bynode": 0.7,
}
_SCREENING = {
    "n_paired": 12,
    "arithmetic": (16, 1.5),
    "crosses": (24, 4.0),
    "slopes": (4, 6.0),
    "n_linear": 128,
}
_MOST_CATEGORIES = 128
_MANY_LEVELS = 32
_MOST_CROSSED = 9
# With more rows for each level, trees follow its curve better than one slope does.
_ROWS_OF_A_LEVEL = 500


# A value of `derived_columns` for each `DerivedTier`.
ColumnsByTier = list[list[list[Any]]]


def choose_columns(
    trainer: Trainer, given: Mapping[str, Any], hessian: float, rows: Examples
) -> ColumnsByTier:
    if "derived_columns" in given or given.get("unused_features"):
        return [given.get("derived_columns", [])] * len(DerivedTier)
    # The parts of a counted row cannot be kept from seeing each other's targets.
    if rows.counts is not None or count_units(rows) < FEW_UNITS:
        return [[]] * len(DerivedTier)
    features, directions = trainer.features, trainer.fixed["monotone_constraints"]
    levels = {at: count for at, count in enumerate(features.n_levels) if count is not None}
    categories = [at for at in levels if levels[at] > 2]
    categories = sorted(categories, key=lambda at: -levels[at])[:_MOST_CATEGORIES]
    plain = from_recipes([{"statistics": [at]} for at in sorted(categories)], features)
    plain += from_recipes(
        [{"score": [at]} for at in features.lists if not features.is_binned], features
    )

    free = (at for at in range(len(features.schema)) if not (directions and directions[at]))
    # Arithmetic on a date means nothing. Dates have their own columns: see `temporal`.
    free = (at for at in free if at not in features.dates)
    pilot = _PILOT | {name: hessian * _PILOT[name] for name in ("reg_lambda", "min_child_weight")}
    suggested = trainer.suggest(
        pilot | {"derived_columns": plain, "text_features": given.get("text_features")},
        _SCREENING | {"sources": [at for at in free if at not in features.lists]},
        rows,
    )
    ids = [at for at in sorted(categories) if {"statistics": [at]} in suggested]
    suggested = [each for each in suggested if len(sources_of(each)) > 1]
    # Rows of a rare level pull each other's statistics, which hides a cross from the screening.
    widest = [at for at in categories if levels[at] > _MANY_LEVELS and at not in ids]
    widest = widest[:_MOST_CROSSED]
    crossed = [set(each["statistics"]) for each in suggested if "statistics" in each]
    pairs = [pair for pair in itertools.combinations(widest, 2) if set(pair) not in crossed]
    suggested += [{"statistics": list(pair)} for pair in pairs]

    likely: list[Recipe] = []
    doubtful: list[Recipe] = []
    has_many_classes = trainer.loss.problem.n_classes > 2
    for recipe in suggested:
        if "slopes" in recipe and rows.n_rows > _ROWS_OF_A_LEVEL * levels[recipe["slopes"][0]]:
            continue
        if fault_of(recipe, features, trainer.fixed, trainer.is_timed) is None:
            is_doubtful = "statistics" in recipe or ("linear" in recipe and has_many_classes)
            (doubtful if is_doubtful else likely).append(recipe)
    by_tier: tuple[list[Recipe], ...] = ([], likely, likely + doubtful)
    hidden = from_recipes([{"statistics": [at]} for at in ids], features)
    return [hidden, *(plain + from_recipes(more, features) for more in by_tier)]
