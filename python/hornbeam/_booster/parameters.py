"""The arguments that every booster is made with, and their documentation."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hornbeam._booster.callbacks import Callback
from hornbeam._estimator.docs import common_parameters
from hornbeam._estimator.trees import ColumnSelection, Seed

Function = Callable[..., Any]
Directions = Mapping[str, int] | Mapping[int, int] | Sequence[int] | str
Groups = Sequence[Collection[str | int]] | str

_SHARED_DOC = """
    Give `n_estimators` and you get exactly the model you describe, with XGBoost's defaults for
    the settings left at None. Leave it out and the booster tunes itself: it derives columns, tries
    several kinds of tree, and averages the best. It keeps any setting that you give.

    Parameters
    ----------
    n_estimators : int, optional
        The number of rounds, of all `members` together.
    effort : {"quick", "normal", "best"}, optional
        The work that a booster spends on tuning itself, "normal" by default. "quick" gives one
        small booster, and "best" a mean of many. It never depends on the clock.
    learning_rate : float, list or callable, optional
        Scales every leaf. XGBoost's default is 0.3. With `n_estimators`, it may be a schedule: a
        rate for each round, or ``f(round)``.
    max_depth : int, optional
        The depth of each tree, 6 by default. 0 means no limit.
    max_leaves : int, optional
        The most leaves in a tree. 0, the default, means no limit.
    grow_policy : {"depthwise", "lossguide", "symmetric"}, optional
        Split the shallowest node first, or that of most gain, or give each level a single split.
    reg_lambda, reg_alpha : float, optional
        The L2 and L1 penalties on leaf values, 1 and 0 by default.
    gamma : float, optional
        After growth, a split with less gain is pruned unless one below it stays. 0 by default.
    min_child_weight : float, optional
        The least sum of weighted Hessians in a leaf, 1 by default.
    min_child_samples : int, optional
        The fewest rows in a leaf, estimated from its share of its parent's Hessians, as in
        LightGBM. It does not apply to the exact search, symmetric trees or vector leaves.
    max_delta_step : float, optional
        The largest size of a leaf before the learning rate. 0 means no limit, which is the
        default except for Poisson (0.7), gamma (1.5) and Tweedie (1).
    subsample : float, optional
        The share of rows drawn for each round, 1 by default.
    subsample_freq : int, optional
        The rounds that share one draw of the rows, 1 by default.
    sampling_method : {"uniform", "gradient_based"}, optional
        Whether every row has the same chance, or one that follows its gradient.
    colsample_bytree, colsample_bylevel, colsample_bynode : float, optional
        The share of features drawn at each stage, from those of the stage before. 1 by default.
    feature_weights : dict or sequence, optional
        Each feature's relative chance in those draws: by column, where the rest have 1, or for
        each feature. One of weight 0 is never drawn.
    split_noise : float, optional
        In a symmetric tree, each threshold loses a random share of its gain, up to this. 0 by
        default.
    max_bin : int, optional
        The most bins for a numeric feature: by default 256 with "hist" and 33 with "approx".
    tree_method : {"hist", "approx", "exact", "auto"}, optional
        Bin once (the default), bin for each tree by the Hessians, or try every midpoint.
    multi_strategy : {"one_output_per_tree", "multi_output_tree"}, optional
        With several classes, targets or quantiles: a tree for each, or one with vector leaves.
    split_outputs : int, optional
        With vector leaves, each tree draws this many outputs to choose its splits. All by default.
    base_score : float, optional
        The first prediction: a value, or the probability of the second of two classes. By default
        it is the best constant.
    objective : str or callable, optional
        The loss, by its short name or XGBoost's, or ``f(y, raw) -> (gradient, hessian)``.{own}
    monotone_constraints : dict, sequence or str, optional
        1 where predictions may only rise with a feature and -1 where they may only fall: by
        column, or for each feature.
    interaction_constraints : list of lists or str, optional
        The groups of columns that may share a path from the root.
    unused_features : list of str or int, optional
        Features that no tree splits on. Unlike `ignore`, it can leave out a column of a `Dataset`.
        Columns can be derived beside it only if it lists nothing but dates.
    derived_columns : list of lists, optional
        Columns that the model computes for itself: ``["ratio", a, b]``, ``["product", a, b]``,
        ``["sum", a, b, factor]``, ``["linear", a, b, ...]``, ``["statistics", a, ...]``,
        ``["slopes", category, number]``, ``["calendar", date, part]``, ``["difference", a, b]`` or
        ``["text", column]``. An empty list keeps a booster that tunes itself from deriving any.
    text_features : list of str or int, optional
        The columns of strings whose words the model reads. By default, a booster that tunes itself
        decides by their values, unless `derived_columns` is given. An empty list is none.
    trend : dict, optional
        A line in a date `column`, from which the trees start. Its raw score is `level` halfway from
        `start` to `end`, in seconds since 1970, and gains `rise` between them. Then it flattens.
    recency : dict, optional
        Weighs a row by how far its date `column` is from `start` to `end`, to a whole `power`.
    members : list of dicts, optional
        The model is the mean of a booster for each, and they take the rounds in turn. A dict holds
        the settings in which its booster differs.
    missing : float, optional
        A number, such as -999, that stands for a missing value in numeric features, as NaN and null
        always do. With any value, even NaN, the absent entries of a sparse matrix are missing too.
        The model keeps the rule. By default it is that of `init_model` or of the `Dataset`, if any.
    cap_outliers : bool, optional
        Whether to draw in a few targets or weights that lie far beyond all the others, with a
        warning that names their rows. By default, only a booster that tunes itself does.
    early_stopping_rounds : int, optional
        Stop after this many rounds without a better last metric on the last evaluation set, and
        keep the rounds up to the best. With no `eval_set`, the best round is found on a fifth of
        the rows, and the model is then fitted on them all.
    eval_metric : str, callable or a list of them, optional
        Names, or functions ``f(y, prediction)``. By default, the loss.
    log_every : int, optional
        Print the metrics of every so many rounds.
    callbacks : callable or a list of them, optional
        Called as ``f(round, metrics)`` after each round. Returning True stops training.
    {common}
    memory_limit : int or str, optional
        The memory for a fit on a LazyFrame, an iterable or a `Dataset`, in bytes or as in "512MB".
        What does not fit goes to temporary files, which never changes the model. By default, half
        of what the process may use. A fit that derives columns gathers a small source regardless.

    Attributes
    ----------
    model_ : Model
        The fitted trees.
    settings_ : dict
        The settings that refit this model on the same rows, with no search and no `eval_set`.
    best_iteration_ : int or None
        The best round, counted from 0, which is the model's last. None without early stopping
        or a search.
    best_score_ : float or None
        The stopping metric at that round, or in the search if there was no `eval_set`.
    evals_result_ : dict
        Each metric by round, as in ``evals_result_["validation_0"]["rmse"]``. A booster that tuned
        itself with no `eval_set` has the curves of a trial instead, under "search".

    Examples
    --------"""


def with_shared_doc(own: str, parameters: str = "") -> str:
    summary, _, examples = own.partition("\n")
    common = common_parameters("Seeds the sampling and the internal splits.")
    shared = _SHARED_DOC.replace("{own}", parameters).replace("{common}", common)
    return f"{summary}\n{shared}{examples}"


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    n_estimators: int | None = None
    effort: str | None = None
    learning_rate: float | Sequence[float] | Callable[[int], float] | None = None
    max_depth: int | None = None
    max_leaves: int | None = None
    grow_policy: str | None = None
    reg_lambda: float | None = None
    reg_alpha: float | None = None
    gamma: float | None = None
    min_child_weight: float | None = None
    min_child_samples: int | None = None
    max_delta_step: float | None = None
    subsample: float | None = None
    subsample_freq: int | None = None
    sampling_method: str | None = None
    colsample_bytree: float | None = None
    colsample_bylevel: float | None = None
    colsample_bynode: float | None = None
    feature_weights: Mapping[str, float] | Mapping[int, float] | Sequence[float] | None = None
    split_noise: float | None = None
    max_bin: int | None = None
    tree_method: str | None = None
    multi_strategy: str | None = None
    split_outputs: int | None = None
    base_score: float | None = None
    objective: str | Function | None = None
    monotone_constraints: Directions | None = None
    interaction_constraints: Groups | None = None
    unused_features: Sequence[str | int] | None = None
    derived_columns: Sequence[Sequence[str | float]] | None = None
    text_features: Sequence[str | int] | None = None
    trend: Mapping[str, Any] | None = None
    recency: Mapping[str, Any] | None = None
    members: Sequence[Mapping[str, Any]] | None = None
    missing: float | None = None
    cap_outliers: bool | None = None
    early_stopping_rounds: int | None = None
    eval_metric: str | Function | Sequence[str | Function] | None = None
    log_every: int | None = None
    callbacks: Callback | Sequence[Callback] | None = None
    features: ColumnSelection = None
    ignore: ColumnSelection = None
    categorical_features: ColumnSelection = None
    n_jobs: int | None = None
    memory_limit: int | str | None = None
    random_state: Seed = 0
    verbose: bool | None = None
