"""Constraints and weights on features, from the forms that users give to feature positions."""

import ast
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._base.settings import Real
from hornbeam._input.lists import refuse_list
from hornbeam._input.problem import Problem
from hornbeam._input.selection import Index, positions


class Monotone:
    """A direction by column, or one for each feature. XGBoost's "(1,0,-1)" is the latter."""

    def check(self, name: str, value: object) -> dict[Any, int] | list[int]:
        form = "a dict from column to direction, or a direction for each feature"
        given: Any = _literal(name, value, form)
        if isinstance(value, str) and isinstance(given, int):
            given = [given]
        if isinstance(given, Mapping):
            return {column_of(name, key): _direction(name, each) for key, each in given.items()}
        # A set has no order, and a pandas Series could be meant in either way.
        if not is_collection(given) or isinstance(given, Set) or hasattr(given, "items"):
            raise TypeError(f"{name} must be {form}, not {value!r}.")
        return [_direction(name, each) for each in given]


class FeatureWeights:
    """A weight by column, or one for each feature."""

    def check(self, name: str, value: Any) -> dict[Any, float] | list[float]:
        weight = Real(at_least=0)
        if isinstance(value, Mapping):
            return {column_of(name, key): weight.check(name, each) for key, each in value.items()}
        if not is_collection(value) or isinstance(value, Set) or hasattr(value, "items"):
            raise TypeError(
                f"{name} must be a dict from column to weight, or a weight for each feature, "
                f"not {value!r}."
            )
        return [weight.check(name, each) for each in value]


class ColumnList:
    """A list of columns, or the name of one."""

    def check(self, name: str, value: Any) -> list[str | int]:
        value = [value] if isinstance(value, str) else value
        if not is_collection(value):
            raise TypeError(f"{name} must be a list of columns, not {value!r}.")
        return [column_of(name, each) for each in value]


class Interactions:
    """Groups of columns. XGBoost's "[[0, 1], [2, 3]]" is the same."""

    def check(self, name: str, value: object) -> list[list[str | int]]:
        form = "a list of lists of columns"
        given: Any = _literal(name, value, form)
        if not is_collection(given) or not all(map(is_collection, groups := list(given))):
            raise TypeError(f"{name} must be {form}, not {value!r}.")
        return [sorted({column_of(name, each) for each in group}, key=repr) for group in groups]


def _literal(name: str, value: object, form: str) -> object:
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value.strip() or "()")
    except (SyntaxError, TypeError, ValueError):
        raise ValueError(f"{name} must be {form}, not {value!r}.") from None


def is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _direction(name: str, value: Any) -> int:
    if not isinstance(value, int | float | np.integer | np.floating) or value not in (-1, 0, 1):
        raise ValueError(f"{name} holds {value!r}. Use 1 to rise, -1 to fall and 0 for neither.")
    return int(value)


def column_of(name: str, value: object) -> str | int:
    if isinstance(value, bool) or not isinstance(value, str | int | np.integer):
        raise TypeError(f"{name} holds {value!r}, which is not a column's name or position.")
    return str(value) if isinstance(value, str) else int(value)


def resolve_constraints(
    given: Mapping[str, Any], problem: Problem, features: "FeatureLookup"
) -> dict[str, Any]:
    """Both constraints, and any feature weights, as the trainer takes them."""
    name, weights = "interaction_constraints", given.get("feature_weights")
    return {
        **({} if weights is None else {"feature_weights": _weights(weights, features)}),
        "monotone_constraints": _directions(given.get("monotone_constraints"), features, problem),
        name: [sorted(features.find_with_parts(group, name)) for group in given.get(name, [])],
    }


@dataclass(frozen=True)
class FeatureLookup:
    """Finds features by name or position. `columns` are the labels of X, if it is a table."""

    schema: _core.Schema
    columns: Sequence[object] | None
    # By name, the time zone of each date feature that is not in UTC.
    zones: Mapping[str, str] = field(default_factory=dict)
    # Whether the rows are those of a Dataset, which keeps only their bins.
    is_binned: bool = False

    @cached_property
    def dates(self) -> list[int]:
        return [at for at, kind in enumerate(self.schema.kinds) if kind == "datetime"]

    @cached_property
    def n_levels(self) -> list[int | None]:
        """None for a feature that is not a category."""
        return self.schema.n_levels

    @cached_property
    def lists(self) -> dict[int, tuple[int, int]]:
        return self.schema.lists

    @cached_property
    def labels(self) -> Sequence[str | int]:
        """What `find` takes for each feature. An array has no names, even if `init_model` has."""
        return self.schema.names if self._is_named else range(len(self.schema))

    @property
    def _is_named(self) -> bool:
        return self.columns is not None and self.schema.named

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.schema.names)}

    @cached_property
    def _index(self) -> Index:
        return Index(self.columns if self.columns and self._is_named else range(len(self.schema)))

    def find(self, chosen: Sequence[str | int], setting: str) -> list[int]:
        """Positions count the columns of X as it was passed, as in `categorical_features`."""
        found = positions(chosen, self._index, setting)
        if not self._is_named:
            return found
        names, known = [self._index.names[at] for at in found], self._positions
        for name in names:
            if name not in known:
                raise ValueError(f"{setting} names the column {name!r}, which is not a feature.")
        return [known[name] for name in names]

    def find_with_parts(self, chosen: Sequence[str | int], setting: str) -> list[int]:
        """As `find`, followed by the parts of the embeddings and tags among them."""
        found, lists = self.find(chosen, setting), self.lists
        return found + [part for at in found if at in lists for part in range(*lists[at])]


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
