"""The booster's settings: the one place where each is declared and checked."""

from collections.abc import Mapping
from typing import Any

from hornbeam import _core
from hornbeam._base.limits import DEFAULT_BINS, MOST_BINS, MOST_DEPTH, MOST_ESTIMATORS
from hornbeam._base.settings import (
    Choice,
    Flag,
    Integer,
    Marker,
    Real,
    Setting,
    default_settings,
    one_of,
)
from hornbeam._booster.callbacks import Callbacks
from hornbeam._booster.constraints import FeatureWeights, Interactions, Monotone
from hornbeam._booster.derived import DerivedColumns
from hornbeam._booster.drift import RECENCY, TREND
from hornbeam._booster.features import ColumnList
from hornbeam._booster.objectives import CLASSIFICATION_SETTINGS, REGRESSION_SETTINGS
from hornbeam._booster.schedule import Rate, is_schedule
from hornbeam._metrics.builtin import metric_setting

_SHARE = Real(above=0, at_most=1)
_PENALTY = Real(at_least=0)
_BINS = {"hist": DEFAULT_BINS, "approx": 33, "exact": None}
_DEEPEST_SYMMETRIC = 16

# These reach the trainer as they are. The defaults are XGBoost's.
_TRAINER = {
    "n_estimators": Setting(Integer(0, MOST_ESTIMATORS)),
    "learning_rate": Setting(Real(above=0), 0.3),
    "max_depth": Setting(Integer(0, MOST_DEPTH), 6),
    "max_leaves": Setting(Integer(0), 0),
    "grow_policy": one_of("depthwise", "lossguide", "symmetric"),
    "tree_method": Setting(Choice({name: name for name in _BINS} | {"auto": "hist"}), "hist"),
    "multi_strategy": one_of("one_output_per_tree", "multi_output_tree"),
    "split_outputs": Setting(Integer(1)),
    "max_delta_step": Setting(_PENALTY, 0.0),
    "reg_lambda": Setting(_PENALTY, 1.0),
    "reg_alpha": Setting(_PENALTY, 0.0),
    "gamma": Setting(_PENALTY, 0.0),
    "min_child_weight": Setting(_PENALTY, 1.0),
    "subsample": Setting(_SHARE, 1.0),
    "sampling_method": one_of("uniform", "gradient_based"),
    "colsample_bytree": Setting(_SHARE, 1.0),
    "colsample_bylevel": Setting(_SHARE, 1.0),
    "colsample_bynode": Setting(_SHARE, 1.0),
    "split_noise": Setting(Real(at_least=0, at_most=1), 0.0),
    "max_bin": Setting(Integer(2, MOST_BINS)),
    "base_score": Setting(Real()),
    "early_stopping_rounds": Setting(Integer(1)),
}

_DERIVED = Setting(DerivedColumns())
_OF_A_MEMBER = {"derived_columns": _DERIVED} | {
    name: _TRAINER[name]
    for name in (
        *("learning_rate", "max_depth", "max_leaves", "grow_policy", "split_noise"),
        *("reg_lambda", "reg_alpha", "gamma", "min_child_weight", "subsample", "sampling_method"),
        *("colsample_bytree", "colsample_bylevel", "colsample_bynode"),
    )
}


class _Members:
    """For each averaged booster, the settings in which it differs from the estimator."""

    def check(self, name: str, value: object) -> list[dict[str, Any]]:
        if not isinstance(value, list | tuple) or not all(isinstance(x, Mapping) for x in value):
            raise TypeError(f"{name} must be a list with a dict for each booster, not {value!r}.")
        for key in (key for member in value for key in member if key not in _OF_A_MEMBER):
            raise ValueError(
                f"{name} may differ only in {', '.join(_OF_A_MEMBER)}, not in {key!r}."
            )
        return [
            {key: _OF_A_MEMBER[key].kind.check(f"a member's {key}", each[key]) for key in each}
            for each in value
        ]


# These reach the trainer only if they are given, so that older checkpoints still match their fits.
_OPTIONAL = {"min_child_samples": Setting(Integer(0)), "subsample_freq": Setting(Integer(1))}

SHARED = _TRAINER | {
    **_OPTIONAL,
    "learning_rate": Setting(Rate(), _TRAINER["learning_rate"].default),
    "feature_weights": Setting(FeatureWeights()),
    "log_every": Setting(Integer(1)),
    "derived_columns": _DERIVED,
    "members": Setting(_Members()),
    "effort": one_of("normal", "quick", "best"),
    "missing": Setting(Marker()),
    "cap_outliers": Setting(Flag()),
    "monotone_constraints": Setting(Monotone()),
    "interaction_constraints": Setting(Interactions()),
    "unused_features": Setting(ColumnList()),
    "text_features": Setting(ColumnList()),
    "trend": Setting(TREND),
    "recency": Setting(RECENCY),
    "callbacks": Setting(Callbacks()),
}

REGRESSOR = SHARED | REGRESSION_SETTINGS | {"eval_metric": metric_setting("regression")}
REGRESSOR["intervals"] = Setting(Flag())

CLASSIFIER = (
    SHARED
    | CLASSIFICATION_SETTINGS
    | {
        "eval_metric": metric_setting("classification"),
        "scale_pos_weight": Setting(Real(above=0)),
    }
)

# These at most choose the number of rounds, and have no other effect on the model.
EVALUATION_ONLY = ("early_stopping_rounds", "eval_metric", "log_every")


def with_implied(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """Add `grow_policy` where the other settings leave a search only one choice of it."""
    if "n_estimators" in given or not given.get("split_noise"):
        return given
    return {"grow_policy": "symmetric", **given}


def check_all_apply(given: Mapping[str, Any], n_classes: int, has_eval_set: bool) -> None:
    """Refuse a setting that this fit would have to ignore."""
    members: list[dict[str, Any]] = given.get("members", [])
    derives_none = given.get("derived_columns") == []
    for member in [{}, *members]:
        _check_growth({**with_implied(given), **member})
        for own in [] if derives_none else member.get("derived_columns", []):
            if own not in given.get("derived_columns", []):
                raise ValueError(f"a member derives {own!r}. Add it to derived_columns too.")
    if given.get("scale_pos_weight", 1) != 1 and n_classes != 2:
        raise ValueError(
            f"scale_pos_weight applies to two classes, but the target has {n_classes}. "
            "Use class_weight."
        )
    if "n_estimators" in given and given.get("effort", "normal") != "normal":
        raise ValueError("effort applies to a booster that tunes itself. Leave out n_estimators.")
    if "n_estimators" not in given:
        if is_schedule(given.get("learning_rate")):
            raise ValueError("a schedule for learning_rate needs n_estimators.")
    elif not has_eval_set:
        for name in EVALUATION_ONLY:
            if name in given:
                raise ValueError(
                    f"{name} has no rows to evaluate. Pass eval_set= to fit, or leave out "
                    "n_estimators to use an internal holdout."
                )
    if "base_score" in given and n_classes:
        if n_classes != 2:
            raise ValueError(
                f"base_score applies to two classes, but the target has {n_classes}. "
                "Leave it out to start from each class's share."
            )
        if not 0 < given["base_score"] < 1:
            raise ValueError(
                "base_score must be a probability above 0 and below 1 for a classifier, "
                f"not {given['base_score']!r}."
            )


def _check_growth(given: Mapping[str, Any]) -> None:
    if given.get("sampling_method") == "gradient_based" and "subsample" not in given:
        raise ValueError(
            "sampling_method='gradient_based' needs subsample, the share of rows to draw."
        )
    method, is_symmetric = given.get("tree_method", "hist"), given.get("grow_policy") == "symmetric"
    has_vectors = given.get("multi_strategy") == "multi_output_tree"
    if method != "hist" and has_vectors:
        raise ValueError(
            f"multi_strategy='multi_output_tree' needs tree_method='hist', not {method!r}."
        )
    if given.get("min_child_samples") and (method == "exact" or is_symmetric or has_vectors):
        raise ValueError(
            "min_child_samples does not apply to tree_method='exact', grow_policy='symmetric' or "
            "multi_strategy='multi_output_tree'. Use min_child_weight."
        )
    if "subsample_freq" in given and "subsample" not in given:
        raise ValueError("subsample_freq needs subsample, the share of rows to draw.")
    if "split_outputs" in given and not has_vectors:
        raise ValueError("split_outputs applies only to multi_strategy='multi_output_tree'.")
    if method == "exact" and "max_bin" in given:
        raise ValueError("max_bin does not apply to tree_method='exact', which has no bins.")
    if method == "exact" and is_symmetric:
        raise ValueError(
            "grow_policy='symmetric' needs tree_method 'hist' or 'approx', not 'exact'."
        )
    if given.get("split_noise") and not is_symmetric:
        raise ValueError("split_noise applies only to grow_policy='symmetric'.")
    if is_symmetric and given.get("max_leaves"):
        raise ValueError(
            "max_leaves does not apply to grow_policy='symmetric', which splits whole levels. "
            "Set max_depth."
        )
    if is_symmetric and not 1 <= given.get("max_depth", 1) <= _DEEPEST_SYMMETRIC:
        raise ValueError(
            f"max_depth must be from 1 to {_DEEPEST_SYMMETRIC} with grow_policy='symmetric', "
            f"not {given['max_depth']}."
        )


def with_defaults(chosen: Mapping[str, Any], declared: Mapping[str, Setting]) -> dict[str, Any]:
    """Every setting. One that does not apply is None."""
    settings = default_settings(declared) | dict(chosen)
    return settings | {"max_bin": chosen.get("max_bin", _BINS[settings["tree_method"]])}


def stored_bins(given: Mapping[str, Any]) -> int:
    """The bins that shards must have. The approximate search chooses its own among finer ones."""
    settings = with_defaults(given, _TRAINER)
    bins: int = trainer_record(settings)["max_bin"]
    return _core.fine_bins(bins) if settings["tree_method"] == "approx" else bins


def trainer_record(settings: Mapping[str, Any], rounds_before: int = 0) -> dict[str, Any]:
    """These settings' part of the trainer's JSON."""
    record = {name: settings[name] for name in _TRAINER}
    record |= {name: settings[name] for name in _OPTIONAL if settings.get(name)}
    if isinstance(rates := record["learning_rate"], list):
        record |= {"learning_rate": 1.0, "schedule": [1.0] * rounds_before + rates}
    return record | {"max_bin": settings["max_bin"] or _BINS["hist"]}
