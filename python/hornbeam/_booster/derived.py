"""`derived_columns`, from the form that users give and read to the core's, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

from hornbeam import _core
from hornbeam._base.settings import Choice, Real
from hornbeam._booster.features import FeatureLookup, column_of, is_collection

# As the core takes it: the kind, with the features' positions and any factor or part.
Recipe = dict[str, list[Any]]

# The fewest and the most columns of each kind.
_KINDS = {
    "ratio": (2, 2),
    "product": (2, 2),
    "sum": (2, 2),
    "linear": (2, 1000),
    "statistics": (1, 4),
    "slopes": (2, 2),
    "text": (1, 1),
    "score": (1, 1),
    "calendar": (1, 1),
    "difference": (2, 2),
}
_PARTS = ("time_of_day", "hour", "weekday", "day_of_month", "day_of_year", "month", "year")
_PART = Choice({part: part for part in _PARTS} | {"day": "day_of_month"})


class DerivedColumns:
    """Lists such as `["ratio", "rooms", "households"]`. A sum ends with its second's factor."""

    def check(self, name: str, value: Any) -> list[list[Any]]:
        if not is_collection(value):
            raise TypeError(f"{name} must be a list of derived columns, not {value!r}.")
        return [_checked(name, each) for each in value]


def _checked(name: str, given: object) -> list[Any]:
    kind, *columns = given if isinstance(given, list | tuple) and given else [None]
    if not isinstance(kind, str) or kind not in _KINDS:
        raise ValueError(
            f"{name} holds {given!r}. Each must be a list that starts with one of "
            f"{', '.join(map(repr, _KINDS))}, and goes on with its columns."
        )
    last: list[Any] = []
    if kind == "sum":
        last = [Real().check("a sum's factor", columns.pop()) if len(columns) == 3 else 1.0]
    if kind == "calendar":
        last = [_PART.check("a calendar part", columns.pop() if len(columns) > 1 else None)]
    fewest, most = _KINDS[kind]
    if not fewest <= len(columns) <= most:
        count = str(most) if fewest == most else f"from {fewest} to {most:,}"
        raise ValueError(f"{name} holds {given!r}, but {kind!r} takes {count} columns.")
    return [kind, *(column_of(name, column) for column in columns), *last]


def named_texts(given: Mapping[str, Any]) -> list[str | int] | None:
    """The columns to read as text. None if a booster that tunes itself is to find them."""
    if not given.keys() & {"text_features", "derived_columns", "unused_features", "n_estimators"}:
        return None
    listed = [each[1] for each in given.get("derived_columns", []) if each[0] == "text"]
    return list(dict.fromkeys([*given.get("text_features", []), *listed]))


def named_dates(given: Mapping[str, Any]) -> list[Any]:
    """The columns that these settings read as dates. Calendar parts' names are listed too."""
    derived = given.get("derived_columns", [])
    listed = [x for kind, *own in derived if kind in ("calendar", "difference") for x in own]
    return listed + [given[name]["column"] for name in ("trend", "recency") if name in given]


def check_unused(given: Mapping[str, Any], features: FeatureLookup) -> None:
    """Only a date may be kept from the trees while columns are derived, for its parts' sake."""
    unused = set(features.find(given.get("unused_features", []), "unused_features"))
    for name in ("derived_columns", "text_features"):
        if given.get(name) and unused - set(features.dates):
            raise ValueError(f"unused_features does not apply beside {name}. Use ignore.")


def found_texts(schema: _core.Schema) -> list[str | int]:
    found = [at for at, origin in schema.origins.items() if origin == "free text"]
    return [schema.names[at] if schema.named else at for at in found]


def sources_of(recipe: Recipe) -> list[int]:
    ((kind, values),) = recipe.items()
    return values[: _KINDS[kind][1]]


def to_recipes(
    listed: Sequence[list[Any]],
    features: FeatureLookup,
    constraints: Mapping[str, Any],
    is_timed: bool,
) -> list[Recipe]:
    recipes = []
    for each in listed:
        kind, *values = each
        columns = sources_of({kind: values})
        sources = features.find(columns, "derived_columns")
        zone = []
        if kind == "calendar":
            zone = [features.zones.get(features.schema.names[sources[0]], "UTC")]
        recipes.append({kind: sources + values[len(columns) :] + zone})
        if fault := fault_of(recipes[-1], features, constraints, is_timed):
            raise ValueError(f"derived_columns holds {each!r}, which {fault}. Leave it out.")
    return recipes


def fault_of(
    recipe: Recipe, features: FeatureLookup, constraints: Mapping[str, Any], is_timed: bool
) -> str | None:
    """Why a fit cannot have this column, if it cannot."""
    sources, directions = sources_of(recipe), constraints["monotone_constraints"]
    groups = constraints["interaction_constraints"]
    are_categories = [features.n_levels[at] is not None for at in sources]
    has_lists = not features.lists.keys().isdisjoint(sources)
    if features.is_binned and not ("statistics" in recipe and all(are_categories)):
        return "needs values, where a Dataset has only bins"
    if has_lists != ("score" in recipe):
        return (
            "needs one value in a row, not a list"
            if has_lists
            else "is not of an embedding or tags"
        )
    if "slopes" in recipe and are_categories != [True, False]:
        return "is not a category followed by a number"
    if "calendar" in recipe and sources[0] not in features.dates:
        return "reads the calendar of a column that holds no dates"
    if not recipe.keys() & {"statistics", "slopes", "text"} and any(are_categories):
        return "does arithmetic on a category"
    if "text" in recipe and features.schema.origins.get(sources[0]) != "free text":
        return "reads as text what init_model takes for ids"
    if "linear" in recipe and is_timed:
        return "does not follow time, and would show a row the targets of its own and later times"
    if directions and any(directions[at] for at in sources):
        return "would get round a monotone constraint"
    if groups and len(sources) > 1 and not any(set(sources) <= set(group) for group in groups):
        return "joins columns that interaction_constraints keep apart"
    return None


def from_recipes(recipes: Sequence[Recipe], features: FeatureLookup) -> list[list[Any]]:
    """With the features' names, if they have any."""
    labels = features.labels
    return [
        [kind, *(labels[at] for at in sources_of(recipe)), *values[len(sources_of(recipe)) :]]
        for recipe in recipes
        for kind, values in recipe.items()
    ]
