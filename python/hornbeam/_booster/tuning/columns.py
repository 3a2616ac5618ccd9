"""Chooses derived columns from the rows that a fit trains on."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hornbeam._booster.derived import Recipe, fault_of, from_recipes, sources_of
from hornbeam._booster.trainer import Trainer
from hornbeam._booster.tuning.candidates import DerivedTier, may_share_trees
from hornbeam._input.problem import Examples
from hornbeam._validation.repeats import FEW_UNITS, count_units, ordered_sum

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
# The categories that get statistics without a screening: the most in a table of up to `_VALUES`,
# and fewer in proportion beyond that.
_FEWEST_CATEGORIES, _MOST_CATEGORIES, _VALUES = 32, 128, 5_000_000
_SCREENED_RESPONSES = 10
# In standard errors.
_CLEAR_SCORE = 4.0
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
    affordable = _MOST_CATEGORIES * _VALUES // (rows.n_weighted * len(features.schema))
    affordable = min(max(affordable, _FEWEST_CATEGORIES), _MOST_CATEGORIES)
    if len(categories) > affordable:
        categories = _most_relevant(categories, rows, affordable)
    categories.sort(key=lambda at: -levels[at])
    plain = from_recipes([{"statistics": [at]} for at in sorted(categories)], features)
    plain += from_recipes(
        [{"score": [at]} for at in features.lists if not features.is_binned], features
    )
    # The screening takes time for every class, and a column seldom serves many of them.
    if may_share_trees(given, trainer.loss.problem.n_classes):
        return [plain] * len(DerivedTier)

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
    # Among very many such categories, a pair that no screening chose would be a blind guess.
    n_wide = sum(count > _MANY_LEVELS for count in levels.values())
    widest = widest[:_MOST_CROSSED] if n_wide <= affordable else []
    crossed = [set(each["statistics"]) for each in suggested if "statistics" in each]
    pairs = [pair for pair in itertools.combinations(widest, 2) if set(pair) not in crossed]
    suggested += [{"statistics": list(pair)} for pair in pairs]

    likely: list[Recipe] = []
    doubtful: list[Recipe] = []
    # These get several linear columns, none of which is fitted to the loss itself.
    has_many_lines = trainer.loss.problem.n_classes > 2 or trainer.loss.is_survival
    for recipe in suggested:
        if "slopes" in recipe and rows.n_weighted > _ROWS_OF_A_LEVEL * levels[recipe["slopes"][0]]:
            continue
        if fault_of(recipe, features, trainer.fixed, trainer.is_timed) is None:
            is_doubtful = "statistics" in recipe or ("linear" in recipe and has_many_lines)
            (doubtful if is_doubtful else likely).append(recipe)
    by_tier: tuple[list[Recipe], ...] = ([], likely, likely + doubtful)
    hidden = from_recipes([{"statistics": [at]} for at in ids], features)
    return [hidden, *(plain + from_recipes(more, features) for more in by_tier)]


def _most_relevant(categories: list[int], rows: Examples, count: int) -> list[int]:
    """The `count` whose levels' mean targets differ most, and any more that clearly differ."""
    weights = rows.every_weight / rows.every_weight.max()
    if rows.targets.dtype == np.uint16:
        commonest = np.argsort(-np.bincount(rows.targets, weights), kind="stable")
        responses = [rows.targets == each for each in commonest[:_SCREENED_RESPONSES]]
    else:
        # By rank, so that neither an outlier nor the unit matters.
        targets = rows.targets.reshape(rows.n_rows, -1).T[:_SCREENED_RESPONSES]
        responses = [np.searchsorted(np.sort(each), each) for each in targets]
    total = ordered_sum(weights)
    residuals = [weights * (each - ordered_sum(weights * each) / total) for each in responses]

    def score(feature: int) -> float:
        cells = np.nan_to_num(rows.table.values(feature) + 1).astype(np.intp)
        # A level's squared sum, over its sum of squares, is 1 by chance.
        sums = [(np.bincount(cells, each), np.bincount(cells, each * each)) for each in residuals]
        ratios = np.concatenate([a[b > 0] * a[b > 0] / b[b > 0] for a, b in sums])
        return ordered_sum(ratios - 1) / math.sqrt(max(2 * len(ratios), 1))

    scores = {at: score(at) for at in categories}
    count = max(count, sum(each > _CLEAR_SCORE for each in scores.values()))
    return sorted(sorted(categories, key=lambda at: -scores[at])[: min(count, _MOST_CATEGORIES)])
