"""Answers an argument of XGBoost, LightGBM, CatBoost or scikit-learn with our name for it."""

import inspect
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from functools import lru_cache, wraps
from typing import Any

# Our names for one thing, of which an estimator may have any or none, and the peers' names for it.
_NAMES = {
    "n_estimators": "iterations num_iterations num_iteration num_boost_round num_round num_rounds "
    "num_trees num_tree n_iter nrounds max_iter",
    "learning_rate": "eta eta0 shrinkage_rate",
    "max_depth": "depth",
    "max_leaves max_leaf_nodes": "num_leaves num_leaf max_leaf",
    "min_child_samples min_samples_leaf": "min_data_in_leaf min_data_per_leaf min_data",
    "min_child_weight": "min_sum_hessian_in_leaf min_sum_hessian min_hessian",
    "gamma min_impurity_decrease": "min_split_loss min_split_gain min_gain_to_split",
    "reg_lambda": "lambda lambda_l2 l2_leaf_reg l2_regularization",
    "reg_alpha": "alpha lambda_l1",
    "quantile_alpha": "alpha quantile",
    "huber_slope": "alpha",
    "max_delta_step": "max_tree_output max_leaf_output",
    "subsample max_samples": "bagging_fraction sub_row",
    "subsample_freq": "bagging_freq",
    "sampling_method": "bootstrap_type data_sample_strategy",
    "colsample_bytree": "feature_fraction sub_feature",
    "colsample_bylevel": "rsm",
    "colsample_bynode max_features": "feature_fraction_bynode",
    "max_bin": "max_bins border_count",
    "split_noise": "random_strength",
    "objective loss": "loss_function application",
    "eval_metric": "metric metrics scoring feval custom_metric",
    "early_stopping_rounds n_iter_no_change": "early_stopping_round early_stopping od_wait",
    "monotone_constraints": "monotonic_cst monotone_constraint",
    "interaction_constraints": "interaction_cst",
    "class_weight": "class_weights auto_class_weights is_unbalance",
    "categorical_features": "cat_features categorical_feature categorical_column feature_types",
    "ignore": "ignored_features ignore_column",
    "cp": "ccp_alpha",
    "n_jobs": "nthread nthreads num_threads num_thread thread_count",
    "memory_limit": "used_ram_limit",
    "random_state": "seed random_seed",
    "verbose": "verbosity silent logging_level verbose_eval",
    "log_every": "metric_period metric_freq",
    "y": "label",
    "sample_weight": "weight",
    "offset": "base_margin init_score",
    "groups": "qid group group_id",
    "eval_set": "evals valid_sets eval_X eval_y X_val y_val",
    "sample_weight_eval_set": "eval_sample_weight sample_weight_val",
    "offset_eval_set": "base_margin_eval_set eval_init_score",
    "init_model": "xgb_model warm_start",
    "checkpoint": "save_snapshot snapshot_file",
    "callbacks": "monitor",
}
# Where a value cannot simply be carried over.
_NOTES = {
    "group": "It holds each row's group, not the groups' sizes.",
    "ccp_alpha": "It is relative to the root's error.",
    "is_unbalance": "Set it to 'balanced'.",
    "auto_class_weights": "Set it to 'balanced'.",
    "early_stopping": "It is the number of rounds to wait.",
    "silent": "False hides the progress bar.",
    "warm_start": "It takes the fitted model.",
    "feature_types": "It lists the columns that are categories.",
}
_NEEDLESS = {
    "enable_categorical": "columns of text and categories are read as they are",
    "use_label_encoder": "labels of any type are read as they are",
    "device device_type gpu_id task_type predictor": "hornbeam runs on the CPU",
    "deterministic force_col_wise force_row_wise": "a seed gives the same model on any threads",
    "allow_writing_files train_dir": "a fit leaves no logs behind",
    "use_best_model": "early stopping keeps the best round",
}


def _advice(family: Any, name: str) -> str:
    """What to do about an argument that is out of place. Only what `family` has is suggested."""
    places = {each: f"{each}= in fit" for each in _arguments(family.fit)[0]}
    places |= {each: f"{each}= in the constructor" for each in _arguments(family.__init__)[0]}
    if name in places:
        return f"Pass {places[name]}."
    meant = [
        places[each]
        for ours, theirs in _NAMES.items()
        if name in f"{ours} {theirs}".split()
        for each in ours.split()
        if each in places
    ]
    if meant:
        return f"Use {' or '.join(meant)}. {_NOTES.get(name, '')}".strip()
    for names, reason in _NEEDLESS.items():
        if name in names.split():
            return f"Leave it out: {reason}."
    if close := get_close_matches(name, places, 1, cutoff=0.85):
        return f"Did you mean {places[close[0]]}?"
    return f"See help({family.__name__}) for what it takes."


def refuse_unknown(family: Any, method: Callable[..., Any], names: Iterable[str]) -> None:
    """Raise one error for all the keywords that `method` lacks, so that one edit can mend them."""
    known, takes_any = _arguments(method)
    if not takes_any and (unknown := [name for name in names if name not in known]):
        called = family.__name__ + ("" if method.__name__ == "__init__" else f".{method.__name__}")
        raise TypeError(explain(family, unknown, f"{called}() got an unexpected keyword argument"))


def explain(family: Any, names: Iterable[str], fault: str) -> str:
    return "\n".join(f"{fault} {name!r}. {_advice(family, name)}" for name in names)


def answering_peers(method: Callable[..., Any]) -> Callable[..., Any]:
    """The method, with the same signature."""

    @wraps(method)
    def checked(self: object, /, *arguments: object, **keywords: object) -> Any:
        refuse_unknown(type(self), method, keywords)
        return method(self, *arguments, **keywords)

    return checked


@lru_cache
def _arguments(method: Callable[..., Any]) -> tuple[Collection[str], bool]:
    """The names after `self`, and whether any other keyword is taken too."""
    _, *parameters = inspect.signature(method).parameters.values()
    names = {each.name for each in parameters if each.kind is not each.VAR_KEYWORD}
    return names, len(names) < len(parameters)
