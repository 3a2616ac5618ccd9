"""From XGBoost's parameters to our booster's settings."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hornbeam._porting.settings import as_number, check_honoured, refusal
from hornbeam.xgboost._data import DMatrix

_ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
    "seed": "random_state",
    "nthread": "n_jobs",
}
NUMBERS = (
    *("learning_rate", "max_depth", "max_leaves", "max_bin", "gamma", "min_child_weight"),
    *("max_delta_step", "subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"),
    *("reg_alpha", "reg_lambda", "base_score", "random_state", "n_jobs"),
)
AS_THEY_ARE = (
    *("grow_policy", "tree_method", "sampling_method", "multi_strategy"),
    *("monotone_constraints", "interaction_constraints"),
)
_RANKING_SETTINGS = ("lambdarank_num_pair_per_sample", "ndcg_exp_gain")
_AFT_SETTINGS = ("aft_loss_distribution", "aft_loss_distribution_scale")
# Each with our name, its default metric, and the settings that have an effect only with it.
_OBJECTIVES: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "reg:squarederror": ("squared_error", "rmse", ()),
    "reg:linear": ("squared_error", "rmse", ()),
    "reg:absoluteerror": ("absolute_error", "mae", ()),
    "reg:quantileerror": ("quantile", "quantile", ("quantile_alpha",)),
    "reg:logistic": ("logistic", "rmse", ()),
    "count:poisson": ("poisson", "poisson-nloglik", ()),
    "reg:gamma": ("gamma", "gamma-deviance", ()),
    "reg:tweedie": ("tweedie", "tweedie-nloglik", ("tweedie_variance_power",)),
    "binary:logistic": ("log_loss", "logloss", ("scale_pos_weight",)),
    "multi:softprob": ("log_loss", "mlogloss", ()),
    "multi:softmax": ("log_loss", "mlogloss", ()),
    "survival:cox": ("xgboost_cox", "cox-nloglik", ()),
    "survival:aft": ("xgboost_aft", "aft-nloglik", _AFT_SETTINGS),
    "rank:ndcg": ("ndcg", "ndcg", _RANKING_SETTINGS),
    "rank:pairwise": ("pairwise", "ndcg", _RANKING_SETTINGS),
}
_HARMLESS = (
    *("verbosity", "verbose", "silent", "validate_parameters", "use_label_encoder", "predictor"),
    *("max_cached_hist_node", "seed_per_iteration", "use_rmm"),
    *(name for *_, own in _OBJECTIVES.values() for name in own),
)
_ONLY: dict[str, tuple[object, ...]] = {
    "booster": ("gbtree",),
    "device": ("cpu",),
    "num_parallel_tree": (1,),
    "process_type": ("default",),
    "lambdarank_pair_method": ("topk",),
    "lambdarank_unbiased": (False,),
    "lambdarank_normalization": (True,),
    "lambdarank_score_normalization": (True,),
}


class Plan(NamedTuple):
    """`settings` are our booster's. `objective` and `metrics` are in XGBoost's spelling."""

    settings: dict[str, Any]
    objective: str
    n_classes: int
    metrics: list[str]


def as_dict(params: Any) -> dict[str, Any]:
    """Without aliases or None. A list of pairs may repeat "eval_metric"."""
    found: dict[str, Any] = {}
    for name, value in params.items() if isinstance(params, Mapping) else params or ():
        if name == "eval_metric" and value is not None:
            found[name] = [*found.get(name, []), *([value] if isinstance(value, str) else value)]
        elif value is not None:
            found[_ALIASES.get(name, str(name))] = value
    return found


def plan(params: Any, dtrain: DMatrix, is_custom: bool) -> Plan:
    rest = as_dict(params)
    objective = rest.pop("objective", "reg:squarederror")
    if objective not in _OBJECTIVES:
        raise refusal(f"objective={objective!r}", f"It has {', '.join(_OBJECTIVES)}.")
    ours, metric, own = _OBJECTIVES[objective]
    n_classes = _count_classes(objective, int(rest.pop("num_class", 0)), dtrain)
    if is_custom and ours not in ("squared_error", "log_loss"):
        raise refusal(f"a custom objective beside objective={objective!r}")
    if ours in ("squared_error", "logistic", "gamma") and rest.get("scale_pos_weight", 1) != 1:
        raise refusal(f"scale_pos_weight with objective={objective!r}")

    settings = {name: as_number(rest.pop(name)) for name in (*NUMBERS, *own) if name in rest}
    settings |= {name: rest.pop(name) for name in AS_THEY_ARE if name in rest}
    if ours == "tweedie":
        metric += f"@{settings.get('tweedie_variance_power', 1.5)}"
    elif own is _AFT_SETTINGS:
        settings = {"aft_loss_distribution_scale": 1.0, "base_score": 0.5} | settings
    elif own is _RANKING_SETTINGS:
        metric += f"@{settings.get('lambdarank_num_pair_per_sample', 32)}"
    usual = [] if as_number(rest.pop("disable_default_eval_metric", 0)) else [metric]
    metrics = list(dict.fromkeys(rest.pop("eval_metric", usual)))
    check_honoured(rest, _HARMLESS, _ONLY)

    # The absent entries of a sparse matrix are then missing.
    settings["missing"] = float("nan")
    settings.setdefault("max_bin", getattr(dtrain, "_max_bin", None) or 256)
    if ours != "poisson":
        settings.setdefault("max_delta_step", 0)
    if is_custom:
        settings.pop("scale_pos_weight", None)
        settings.setdefault("base_score", 0.5)
    if settings.get("tree_method") == "exact":
        settings |= {"max_bin": None, "max_leaves": None}
    if "sampling_method" in settings:
        settings.setdefault("subsample", 1)
    # A custom objective starts every class from one score, whose value a softmax does not see.
    if n_classes > 2 and settings.pop("base_score", None) is not None and not is_custom:
        raise refusal("base_score with three classes or more")
    if settings.get("n_jobs", 1) <= 0:
        del settings["n_jobs"]
    if (weights := dtrain._info.get("feature_weights")) is not None:
        # XGBoost still draws a feature of weight 0 when it has run out of others.
        settings["feature_weights"] = np.where(weights == 0, 1e-6, weights).tolist()
    if categories := [at for at, kind in enumerate(dtrain.feature_types or ()) if kind == "c"]:
        settings["categorical_features"] = categories
    return Plan(settings | {"objective": ours}, objective, n_classes, metrics)


def _count_classes(objective: str, num_class: int, dtrain: DMatrix) -> int:
    if "label" not in dtrain._info and objective != "survival:aft":
        raise ValueError("the training DMatrix has no label. Pass label= when you make it.")
    is_multi = objective.startswith("multi:")
    if is_multi and num_class < 3:
        raise refusal(
            f"objective={objective!r} with num_class={num_class}",
            "Give num_class or, for two classes, use 'binary:logistic'.",
        )
    if not is_multi and num_class > 1:
        raise refusal(f"num_class with objective={objective!r}", "Use 'multi:softprob'.")
    count = num_class if is_multi else 2 * (objective == "binary:logistic")
    if count and not np.array_equal(np.unique(dtrain._info["label"]), np.arange(count)):
        raise ValueError(
            f"objective={objective!r} needs the labels 0 to {count - 1}, each in some training "
            "row, and no others. For shares, use 'reg:logistic'."
        )
    return count
