"""The candidate settings that the search tries."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from hornbeam._booster.tuning.budget import BUDGETS, Budget
from hornbeam._metrics.builtin import SURVIVAL_OBJECTIVES

Settings = dict[str, Any]

_DEEPEST_TRIED = 8
_ROWS_FOR_MORE_DEPTH = 100_000
_CAUTIOUS_FEATURES = 10
# Among fewer, a draw of rows or features adds more noise than averaging takes away.
_ROWS_TO_DRAW, _FEATURES_TO_DRAW = 500, 7
# On more rows, finer trials are dear, and flatter a candidate beside the others.
_ROWS_FOR_FINER_TRIALS = 30_000
# A symmetric tree visits every feature at every node, even those that a sparse table leaves empty.
_WIDEST_SYMMETRIC = 1000
# Class labels locate a threshold less precisely than numbers do, so they get fewer bins.
# Either count fits in a byte, with a bin for missing values.
_BINS_FOR_CLASSES, _BINS, _FEWEST_BINS = 127, 255, 15
# A histogram may always have this many cells. Beyond that, a bin must have several rows.
_CELLS, _ROWS_OF_A_BIN = 256_000, 8

_MOST_CLASSES_APART = 32
_SPLIT_OUTPUTS = 4
# Shared trees get this many rounds, and more for each row that a class has. A table of fewer rows
# than `_CHEAP_ROWS` gets the rounds and the depth of one that has so many.
_FEWEST_SHARED_ROUNDS, _ROUNDS_FOR_A_ROW, _CHEAP_ROWS = 135, 1.5, 10_000
# Their nodes hold at most this many values for each row.
_VALUES_FOR_A_ROW = 550


class DerivedTier(IntEnum):
    """The derived columns that a booster gets. Each tier includes those before it."""

    # Only the target statistics that replace an id column, so that trees cannot split on it.
    NONE = 0
    # The statistics of single categories.
    SINGLE = 1
    # Arithmetic, slopes, and the linear column of one output.
    LIKELY = 2
    # Those that help some tables and harm others: crosses, and the linear columns of many classes
    # or of survival.
    DOUBTFUL = 3


@dataclass(frozen=True)
class CandidateSettings:
    """A kind of booster. `rate_multiplier` multiplies its learning rate and divides its rounds."""

    name: str
    settings: Settings
    rate_multiplier: int
    tier: DerivedTier = DerivedTier.LIKELY
    # Its trials take so many steps for each usual one. Noisy trees need that to show their worth.
    fineness: int = 1


def candidates_for(
    given: Mapping[str, Any], size: tuple[int, int], n_classes: int, hessian: float
) -> list[CandidateSettings]:
    """Each keeps the `given` settings. Penalties scale with `hessian`, that of one observation."""
    n_rows, n_features = size
    # Most rows are soon certain not to be of a class, and then have next to no Hessian.
    has_many_classes = n_classes > 2
    has_many_rows = n_rows >= _ROWS_FOR_MORE_DEPTH
    symmetric = {
        "grow_policy": "symmetric",
        "max_depth": _DEEPEST_TRIED if has_many_rows else 6,
        "reg_lambda": hessian * (0.5 if has_many_classes else 1),
        "min_child_weight": 0.0,
        "colsample_bytree": 0.6,
        "colsample_bylevel": 0.6,
        "colsample_bynode": 1.0,
        "split_noise": 0.3,
        "subsample": 1.0,
    }
    # The time of an event is so noisy a target that every candidate gains by drawing rows.
    if given.get("objective") in SURVIVAL_OBJECTIVES and n_rows >= _ROWS_TO_DRAW:
        symmetric["subsample"] = 0.6
    deep: Settings = symmetric | {
        "grow_policy": "depthwise",
        "max_depth": 10,
        "reg_lambda": hessian * (0.5 if has_many_classes else 3),
        "min_child_weight": hessian * (0.05 if has_many_classes else 1),
        "colsample_bylevel": 1.0,
        "colsample_bynode": 0.35,
        "split_noise": 0.0,
    }
    cautious = symmetric | {
        "max_depth": 4,
        "reg_lambda": hessian * (0.5 if has_many_classes else 2),
        "colsample_bytree": round(min(max(_CAUTIOUS_FEATURES / n_features, 0.2), 1.0), 2),
    }
    # On many rows a penalty is guard enough, and trees without draws get further in a round.
    greedy = symmetric | {"max_depth": 6, "reg_lambda": hessian * 20, "split_noise": 0.0}
    greedy |= {"colsample_bytree": 1.0, "colsample_bylevel": 1.0}
    plain = deep | {"max_depth": 6, "colsample_bytree": 1.0, "colsample_bynode": 1.0}
    # The softmax's Hessian is doubled, which halves each step.
    rate_multiplier = 2 if has_many_classes else 1
    candidates = [
        CandidateSettings("symmetric", symmetric, rate_multiplier),
        CandidateSettings("deep", deep, rate_multiplier),
    ]
    if has_many_rows:
        candidates += [CandidateSettings("greedy", greedy, rate_multiplier, DerivedTier.NONE)]
    else:
        candidates += [CandidateSettings("cautious", cautious, rate_multiplier, DerivedTier.SINGLE)]
    # Derived columns can mislead, and statistics stand in for a category of many levels.
    candidates += [CandidateSettings("plain", plain, rate_multiplier, DerivedTier.NONE)]
    # Splits drawn nearly at random give a smoother mean, as they do in a forest.
    random = symmetric | {"max_depth": _DEEPEST_TRIED, "split_noise": 1.0}
    random |= {"colsample_bytree": 1.0, "colsample_bylevel": 0.12}
    forest = plain | {"max_depth": 14, "colsample_bynode": 0.15, "subsample": 0.6}
    forest |= {"reg_lambda": hessian * (0.5 if has_many_classes else 2)}
    forest |= {"min_child_weight": hessian * (0.05 if has_many_classes else 0.2)}
    additive = random | {"max_depth": 2, "colsample_bylevel": 0.3, "subsample": 0.6}
    candidates += [CandidateSettings("random", random, rate_multiplier)]
    varied = [
        CandidateSettings("forest", forest, rate_multiplier, DerivedTier.NONE, 3),
        CandidateSettings("additive", additive, rate_multiplier, DerivedTier.SINGLE),
    ]
    candidates += varied if n_rows >= _ROWS_TO_DRAW and n_features >= _FEATURES_TO_DRAW else []
    rules_out_symmetric = any(map(_rules_out_symmetric, [given, *given.get("members", [])]))
    rules_out_symmetric |= n_features > _WIDEST_SYMMETRIC
    if policy := given.get("grow_policy", "depthwise" if rules_out_symmetric else None):
        is_symmetric = policy == "symmetric"
        candidates = [each for each in candidates if _is_asymmetric(each.settings) != is_symmetric]
    if may_share_trees(given, n_classes):
        shape = candidates[0].settings | {"max_depth": symmetric["max_depth"]}
        candidates = _for_many_classes(shape, n_rows, n_classes, hessian)
        if "multi_strategy" in given:
            candidates = [each for each in candidates if "multi_strategy" in each.settings]
    # A member that grows in another way would inherit the noise.
    kept = (
        {"split_noise": 0.0, **given}
        if any(map(_is_asymmetric, given.get("members", [])))
        else given
    )
    return [
        replace(each, settings={name: kept.get(name, own) for name, own in each.settings.items()})
        for each in candidates
    ]


def afforded(
    candidates: list[CandidateSettings], budget: Budget, n_rows: int
) -> list[CandidateSettings]:
    finest = math.inf if n_rows < _ROWS_FOR_FINER_TRIALS else budget.fineness
    return [
        replace(each, fineness=max(each.fineness, budget.fineness))
        for each in candidates
        if each.name in budget.candidates and each.fineness <= finest
    ]


def bins_for(size: tuple[int, int], n_classes: int) -> int:
    """A search takes time for every bin, and a wide table may have nearly one for each value."""
    n_rows, n_features = size
    affordable = max(_CELLS // n_features, n_rows // _ROWS_OF_A_BIN, _FEWEST_BINS)
    return min(_BINS_FOR_CLASSES if n_classes else _BINS, affordable)


def may_share_trees(given: Mapping[str, Any], n_classes: int) -> bool:
    """Whether the classes are so many that they cannot each have large trees of their own."""
    return (
        n_classes > _MOST_CLASSES_APART
        and given.get("multi_strategy") != "one_output_per_tree"
        and given.get("tree_method", "hist") == "hist"
        and not given.get("min_child_samples")
    )


def _for_many_classes(
    shape: Settings, n_rows: int, n_classes: int, hessian: float
) -> list[CandidateSettings]:
    """Vector leaves, as deep as the rows allow and half as deep, and small trees for each class."""
    n_rows = max(n_rows, _CHEAP_ROWS)
    rounds = _FEWEST_SHARED_ROUNDS + _ROUNDS_FOR_A_ROW * n_rows / n_classes
    usual = BUDGETS["normal"].rounds
    rate_multiplier = max(round(usual / rounds), 2)
    n_nodes = _VALUES_FOR_A_ROW * n_rows * rate_multiplier // (usual * n_classes)
    depth = min(max((n_nodes + 1).bit_length() - 2, 2), shape["max_depth"])
    apart = shape | {
        "max_depth": math.ceil(depth / 2),
        "reg_lambda": hessian * 0.1,
        "min_child_weight": 0.0,
        # A rare class has so little Hessian that Newton's step would overshoot.
        "max_delta_step": round(6 / rate_multiplier, 2),
    }
    shallow = apart | {"multi_strategy": "multi_output_tree", "split_outputs": _SPLIT_OUTPUTS}
    # A shared tree has too few leaves where each class has a level or a word of its own.
    shapes = {"shared": shallow | {"max_depth": depth}, "shallow": shallow, "apart": apart}
    return [
        CandidateSettings(*each, rate_multiplier, DerivedTier.SINGLE) for each in shapes.items()
    ]


def _is_asymmetric(given: Mapping[str, Any]) -> bool:
    return bool(given.get("grow_policy", "symmetric") != "symmetric")


def _rules_out_symmetric(given: Mapping[str, Any]) -> bool:
    return bool(
        given.get("tree_method") == "exact"
        or given.get("max_leaves")
        or given.get("min_child_samples")
        or not 1 <= given.get("max_depth", 1) <= _DEEPEST_TRIED
    )
