"""Constraints and weights on features, from the forms that users give to feature positions."""

import ast
from collections.abc import Callable, Mapping, Set
from typing import Any, TypeVar

import numpy as np

from hornbeam._base.settings import Real
from hornbeam._booster.features import FeatureLookup, column_of, is_collection
from hornbeam._input.lists import refuse_list
from hornbeam._input.problem import Problem

_T = TypeVar("_T")


class Monotone:
    """A direction by column, or one for each feature. XGBoost's "(1,0,-1)" is the latter."""

    def check(self, name: str, value: object) -> dict[Any, int] | list[int]:
        form = "a dict from column to direction, or a direction for each feature"
        given: Any = _literal(name, value, form)
        if isinstance(value, str) and isinstance(given, int):
            given = [given]
        return _by_column_or_in_order(name, given, _direction, f"{form}, not {value!r}")


class FeatureWeights:
    """A weight by column, or one for each feature."""

    def check(self, name: str, value: object) -> dict[Any, float] | list[float]:
        form = f"a dict from column to weight, or a weight for each feature, not {value!r}"
        return _by_column_or_in_order(name, value, Real(at_least=0).check, form)


class Interactions:
    """Groups of columns. XGBoost's "[[0, 1], [2, 3]]" is the same."""

    def check(self, name: str, value: object) -> list[list[str | int]]:
        form = "a list of lists of columns"
        given: Any = _literal(name, value, form)
        if not is_collection(given) or not all(map(is_collection, groups := list(given))):
            raise TypeError(f"{name} must be {form}, not {value!r}.")
        return [sorted({column_of(name, each) for each in group}, key=repr) for group in groups]


def _by_column_or_in_order(
    name: str, given: Any, check: Callable[[str, Any], _T], form: str
) -> dict[Any, _T] | list[_T]:
    if isinstance(given, Mapping):
        return {column_of(name, key): check(name, each) for key, each in given.items()}
    # A set has no order, and a pandas Series could be meant in either way.
    if not is_collection(given) or isinstance(given, Set) or hasattr(given, "items"):
        raise TypeError(f"{name} must be {form}.")
    return [check(name, each) for each in given]


def _literal(name: str, value: object, form: str) -> object:
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value.strip() or "()")
    except (SyntaxError, TypeError, ValueError):
        raise ValueError(f"{name} must be {form}, not {value!r}.") from None


def _direction(name: str, value: Any) -> int:
    if not isinstance(value, int | float | np.integer | np.floating) or value not in (-1, 0, 1):
        raise ValueError(f"{name} holds {value!r}. Use 1 to rise, -1 to fall and 0 for neither.")
    return int(value)


def resolve_constraints(
    given: Mapping[str, Any], problem: Problem, features: FeatureLookup
) -> dict[str, Any]:
    """Both constraints, and any feature weights, as the trainer takes them."""
    name, weights = "interaction_constraints", given.get("feature_weights")
    return {
        **({} if weights is None else {"feature_weights": _weights(weights, features)}),
        "monotone_constraints": _directions(given.get("monotone_constraints"), features, problem),
        name: [sorted(features.find_with_parts(group, name)) for group in given.get(name, [])],
    }


def _for_each_feature(
    given: Any, features: FeatureLookup, name: str, noun: str, default: float
) -> list[Any]:
    """From a list, or from a dict by column in which the others get `default`."""
    n_features = len(features.schema)
    if isinstance(given, dict):
        by_feature = dict(zip(features.find(list(given), name), given.values(), strict=True))
        return [by_feature.get(feature, default) for feature in range(n_features)]
    if len(given) != n_features:
        raise ValueError(
            f"{name} has {len(given):,} {noun} for {n_features:,} features. "
            "Give one for each feature, or a dict by column."
        )
    return list(given)


def _weights(given: Any, features: FeatureLookup) -> list[float]:
    name, schema = "feature_weights", features.schema
    weights = _for_each_feature(given, features, name, "weights", 1.0)
    if not any(weights):
        raise ValueError(f"{name} is 0 for every feature, so no tree could split.")
    with_parts = [*weights, *[0.0] * (schema.width - len(schema))]
    for at, (first, end) in features.lists.items():
        with_parts[first:end] = [weights[at]] * (end - first)
    return with_parts


def _directions(given: Any, features: FeatureLookup, problem: Problem) -> list[int]:
    if not given:
        return []
    name, schema = "monotone_constraints", features.schema
    directions = _for_each_feature(given, features, name, "directions", 0)
    constrained = [feature for feature, direction in enumerate(directions) if direction]
    if constrained and problem.n_codes > 2:
        raise ValueError(
            f"{name} applies to two classes, but the target has {problem.n_classes}: their "
            "probabilities cannot all rise together. Leave it out."
        )
    for feature in constrained:
        refuse_list(schema, feature, name)
        if schema.labels(feature) is not None:
            raise ValueError(
                f"{name} names the category {schema.names[feature]!r}, whose levels have no "
                "order. Make it a Polars Enum or an ordered pandas category, turn it into "
                "numbers, or leave it unconstrained."
            )
    return [*directions, *[0] * (schema.width - len(schema))] if constrained else []
