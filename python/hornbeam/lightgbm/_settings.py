"""From LightGBM's parameters to our booster's settings."""

import math
from collections.abc import Mapping
from typing import Any

from hornbeam._porting.settings import as_number, check_honoured, refusal


def by_alias(*spellings: str) -> dict[str, str]:
    """Each string lists the spellings of one name, which is its first."""
    return {alias: each.split()[0] for each in spellings for alias in each.split()}


_ALIASES = by_alias(
    "objective objective_type app application loss",
    "boosting_type boosting boost",
    "n_estimators num_iterations num_iteration n_iter num_tree num_trees num_round num_rounds"
    " nrounds num_boost_round max_iter",
    "learning_rate shrinkage_rate eta",
    "num_leaves num_leaf max_leaves max_leaf max_leaf_nodes",
    "n_jobs num_threads num_thread nthread nthreads",
    "random_state seed random_seed",
    "min_child_samples min_data_in_leaf min_data_per_leaf min_data min_samples_leaf",
    "min_child_weight min_sum_hessian_in_leaf min_sum_hessian_per_leaf min_sum_hessian min_hessian",
    "subsample bagging_fraction sub_row bagging",
    "subsample_freq bagging_freq",
    "colsample_bytree feature_fraction sub_feature",
    "colsample_bynode feature_fraction_bynode sub_feature_bynode",
    "early_stopping_round early_stopping_rounds early_stopping n_iter_no_change",
    "max_delta_step max_tree_output max_leaf_output",
    "reg_alpha lambda_l1 l1_regularization",
    "reg_lambda lambda_l2 lambda l2_regularization",
    "min_split_gain min_gain_to_split",
    "monotone_constraints mc monotone_constraint monotonic_cst",
    "verbose verbosity",
    "max_bin max_bins",
    "is_unbalance unbalance unbalanced_sets",
    "metric metrics metric_types",
    "num_class num_classes",
    "device_type device",
    "eval_at ndcg_eval_at ndcg_at map_eval_at map_at",
)
_OBJECTIVE_NAMES = by_alias(
    "regression regression_l2 l2 mean_squared_error mse",
    "rmse root_mean_squared_error l2_root",
    "regression_l1 l1 mean_absolute_error mae",
    "multiclass softmax",
    "cross_entropy xentropy",
)
# Each with our name and its default metric.
_OBJECTIVES = {
    "regression": ("squared_error", "l2"),
    "rmse": ("squared_error", "rmse"),
    "regression_l1": ("absolute_error", "l1"),
    **{name: (name, name) for name in ("huber", "quantile", "poisson", "gamma", "tweedie")},
    "cross_entropy": ("logistic", "cross_entropy"),
    "binary": ("log_loss", "binary_logloss"),
    "multiclass": ("log_loss", "multi_logloss"),
    "lambdarank": ("ndcg", "ndcg"),
}
_SAME = (
    *("n_estimators", "learning_rate", "min_child_samples", "min_child_weight", "reg_alpha"),
    *("reg_lambda", "colsample_bytree", "colsample_bynode", "max_bin", "random_state"),
    *("monotone_constraints", "interaction_constraints"),
)
# These have no effect on the model, or are read where they have one.
_HARMLESS = (
    *("verbose", "silent", "force_col_wise", "force_row_wise", "deterministic", "metric"),
    *("histogram_pool_size", "feature_pre_filter", "importance_type", "class_weight", "eval_at"),
    *("early_stopping_round", "early_stopping_min_delta", "first_metric_only", "metric_freq"),
    *("alpha", "tweedie_variance_power", "lambdarank_truncation_level", "num_class"),
    *("is_unbalance", "scale_pos_weight", "subsample", "poisson_max_delta_step"),
)
_ONLY: dict[str, tuple[object, ...]] = {
    "boosting_type": ("gbdt", "gbrt"),
    "data_sample_strategy": ("bagging",),
    "device_type": ("cpu",),
    "tree_learner": ("serial",),
    "monotone_constraints_method": ("basic",),
    "subsample_for_bin": (200_000,),
    **dict.fromkeys(["boost_from_average", "use_missing"], (True,)),
    **dict.fromkeys(["zero_as_missing", "linear_tree", "extra_trees", "reg_sqrt"], (False,)),
    "path_smooth": (0,),
}


def plain_names(params: Mapping[str, Any]) -> dict[str, Any]:
    """Without aliases or None. An alias wins, because the estimator's own name has a default."""
    given = sorted(params.items(), key=lambda pair: _ALIASES.get(pair[0], pair[0]) != pair[0])
    return {_ALIASES.get(name, name): value for name, value in given if value is not None}


def objective_of(name: str) -> tuple[str, str]:
    """Our name for an objective, and its default metric."""
    if (found := _OBJECTIVES.get(_OBJECTIVE_NAMES.get(name, name))) is None:
        raise refusal(f"objective={name!r}", f"It has {', '.join(_OBJECTIVES)}.")
    return found


def hessian_ratio(params: Mapping[str, Any], n_classes: int) -> float:
    """Our Hessians over LightGBM's. Scaling the settings by it gives the same trees."""
    if params["objective"] == "poisson":
        return math.exp(-params.get("poisson_max_delta_step", 0.7))
    is_softmax = n_classes > 2 and not callable(params["objective"])
    return 2 * (n_classes - 1) / n_classes if is_softmax else 1.0


def our_settings(params: Mapping[str, Any], n_classes: int) -> dict[str, Any]:
    rest = {name: as_number(value) for name, value in {"max_bin": 255, **params}.items()}
    objective, ratio = rest.pop("objective"), hessian_ratio(params, n_classes)
    ours = objective if callable(objective) else objective_of(objective)[0]
    settings = {name: rest.pop(name) for name in _SAME if name in rest}
    settings |= {
        "objective": ours,
        "grow_policy": "lossguide",
        "max_leaves": rest.pop("num_leaves", 31),
        "max_depth": max(rest.pop("max_depth", 0), 0),
        "gamma": rest.pop("min_split_gain", 0) / ratio,
        "max_delta_step": max(rest.pop("max_delta_step", 0), 0) / ratio,
        "n_jobs": rest.pop("n_jobs", None) or None,
    }
    if ours == "poisson" and settings["max_delta_step"]:
        raise refusal("max_delta_step with objective='poisson'")
    for name in ("learning_rate", "reg_lambda", "min_child_weight"):
        settings[name] *= ratio
    if (period := rest.pop("subsample_freq", 0)) > 0:
        settings |= {"subsample": rest.get("subsample", 1), "subsample_freq": period}
    if ours in ("huber", "quantile"):
        settings["huber_slope" if ours == "huber" else "quantile_alpha"] = rest.get("alpha", 0.9)
    elif ours == "tweedie":
        settings["tweedie_variance_power"] = rest.get("tweedie_variance_power", 1.5)
    elif ours == "ndcg":
        settings["lambdarank_num_pair_per_sample"] = rest.get("lambdarank_truncation_level", 30)
    elif callable(ours) and n_classes <= 2:
        settings["base_score"] = 0.5 if n_classes else 0.0
    check_honoured(rest, _HARMLESS, _ONLY)
    return settings
