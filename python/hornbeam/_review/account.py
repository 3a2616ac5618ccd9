"""In words, what a fitted estimator is and what its fit chose, for a notebook and a report."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

import numpy as np

from hornbeam._booster.base import _Booster
from hornbeam._decision_tree.estimators import _DecisionTree
from hornbeam._estimator.base import family_of
from hornbeam._linear.base import LinearEstimator
from hornbeam._linear.unpenalised import MaximumLikelihood
from hornbeam._model.rules import format_value
from hornbeam._review.subject import needs_of, quantile_levels, schema_of, task_of, tree_models

_MOST_NAMES = 8
_DERIVED = {
    "statistics": "the target's mean by {}",
    "slopes": "the target's slope by {}",
    "ratio": "the ratios {}",
    "product": "the products {}",
    "sum": "weighted sums of {}",
    "difference": "the differences {}",
    "linear": "a linear score of {}",
    "calendar": "the calendar parts {}",
    "text": "columns for the words in {}",
    "score": "a linear score of the elements of {}",
}
_JOINS = {"ratio": " / ", "product": " × ", "difference": " − ", "calendar": ": "}
_GROWTH = {"symmetric": "symmetric trees", "lossguide": "trees grown leaf by leaf"}
_SAMPLING = {
    "subsample": "of the rows for each round",
    "colsample_bytree": "of the columns for each tree",
    "colsample_bylevel": "of the tree's columns for each level",
    "colsample_bynode": "of the level's columns for each split",
}


def account(estimator: Any) -> dict[str, str]:
    """The sentences under each heading that has any, one to a line."""
    parts = {
        "Model": _what(estimator),
        "Given": _given(estimator),
        "Chose": _chose(estimator),
        "Derived": _derived(estimator),
        "Ignored": _ignored(estimator),
        "Capped": _capped(estimator),
    }
    return {heading: text for heading, part in parts.items() if (text := "\n".join(part))}


def account_html(estimator: Any) -> str:
    """For a notebook. It needs no template library, so that it works without any extra."""
    cell = (
        'style="text-align:left;white-space:pre-line;vertical-align:top;padding:.25em .8em .25em 0"'
    )
    rows = "".join(
        f"<tr><th {cell}>{heading}</th><td {cell}>{escape(text)}</td></tr>"
        for heading, text in account(estimator).items()
    )
    is_tree = isinstance(estimator, _DecisionTree)
    rules = f"<pre>{escape(repr(estimator))}</pre>" if is_tree else ""
    name = escape(type(estimator).__name__)
    # These classes keep Jupyter's MathJax from reading $x$ as mathematics.
    box = 'class="tex2jax_ignore mathjax_ignore" style="max-width:60em"'
    return f"<div {box}><strong>{name}</strong><table>{rows}</table>{rules}</div>"


def listed(names: Sequence[object], most: int = _MOST_NAMES) -> str:
    shown = [str(name) for name in names[:most]]
    shown += [f"{len(names) - most:,} more"] * (len(names) > most)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(number: int, thing: str, many: str | None = None) -> str:
    return f"{number:,} {thing if number == 1 else many or thing + 's'}"


def _what(estimator: Any) -> Iterator[str]:
    task, schema = task_of(estimator), schema_of(estimator)
    classes = [f"“{label}”" for label in getattr(estimator, "classes_", [])]
    levels = [f"{level:g}" for level in quantile_levels(estimator)]
    does = {
        "classification": f"predicts one of the classes {listed(classes)}",
        "multi-label": f"predicts any of the labels {listed(classes)}",
        "regression": f"predicts the quantile {listed(levels)}" if levels else "predicts a number",
        "ranking": "orders the rows of each query",
        "survival": "predicts how soon an event comes",
    }[task]
    yield f"It {does}" + ("." if schema is None else f" from {counted(len(schema), 'feature')}.")
    if isinstance(estimator, LinearEstimator):
        family = getattr(estimator, "family", None)
        link = f", the {family} family and the {estimator._link.name} link" if family else ""
        yield f"It is linear, with {counted(estimator.coef_.size, 'coefficient')}{link}."
    elif models := [each._native for each in tree_models(estimator)]:
        trees, nodes = sum(x.n_trees for x in models), sum(x.n_nodes for x in models)
        leaves = counted((nodes + trees) // 2, "leaf", "leaves")
        depth = max(each.depth for each in models)
        yield f"It has {counted(trees, 'tree')} with {leaves}, to a depth of {depth:,}."
        shares = np.mean([each.feature_importances() for each in models], axis=0)
        names, order = models[0].schema.names, np.argsort(-shares, kind="stable")[:3]
        if top := [f"{names[at]} ({shares[at]:.0%})" for at in order if shares[at] > 0]:
            yield f"The largest shares of the gain come from {listed(top)}."
    else:
        members = estimator.estimators_
        yield f"It averages {counted(len(members), 'fit')} of {type(members[0]).__name__}."
    for name, column in needs_of(estimator).items():
        yield f"It needs each row's {name}" + (f", from the column {column}." if column else ".")
    if isinstance(estimator, _Booster) and estimator._model._intervals is not None:
        held = dict(estimator._model.coverage_["nominal", "coverage"].iter_rows())[0.8]
        yield f"Its 80% prediction intervals held {held:.1%} of the rows held out during the fit."


def _given(estimator: Any) -> Iterator[str]:
    usual, given = family_of(estimator)().get_params(deep=False), []
    for name, value in estimator.get_params(deep=False).items():
        if value is not None and (text := repr(value)) != repr(usual.get(name)):
            given.append(f"{name}={text if len(text) <= 120 else text[:119] + '…'}")
    yield ", ".join(given) + "." if given else "Every setting was left at its default."


def _chose(estimator: Any) -> Iterator[str]:
    if isinstance(estimator, _Booster):
        yield from _booster_chose(estimator)
    if isinstance(estimator, _DecisionTree):
        yield f"The tree was pruned at cp={estimator.cp_:.4g}."
    if hasattr(estimator, "max_features_"):
        yield f"Each split chose among {counted(estimator.max_features_, 'feature')}."
    if hasattr(estimator, "n_estimators_"):
        yield f"It kept {counted(estimator.n_estimators_, 'round')}."
    if hasattr(estimator, "oob_score_"):
        score = "R²" if task_of(estimator) == "regression" else "accuracy"
        yield f"Its out-of-bag {score} is {estimator.oob_score_:.4g}."
    if isinstance(estimator, LinearEstimator):
        if (alpha := getattr(estimator, "alpha_", None)) is not None:
            kept = counted(int(np.count_nonzero(estimator.coef_)), "coefficient")
            yield f"Its penalty is alpha={alpha:.4g}, which leaves {kept} other than zero."
        yield "The fit converged." if estimator.converged_ else "The fit did not converge."


def _booster_chose(booster: _Booster) -> Iterator[str]:
    settings = booster.settings_
    is_tuned = booster.n_estimators is None
    yield (
        "It tuned itself." if is_tuned else "It did not tune itself, since n_estimators was given."
    )
    native, rate, loss = booster._model._native, settings["learning_rate"], settings["objective"]
    rounds = counted(native.n_trees // native.trees_in_round, "round")
    rate = f"learning_rate={rate:.3g}" if isinstance(rate, int | float) else "a schedule of rates"
    loss = f"the {loss} objective" if isinstance(loss, str) else "a custom objective"
    trees, penalty = _GROWTH.get(settings["grow_policy"], "trees"), settings["reg_lambda"]
    yield f"It fitted {rounds} of {trees} to {loss}, with {rate} and reg_lambda={penalty:.3g}."
    if len(members := settings.get("members") or []) > 1:
        yield f"It averages {len(members)} boosters that share those rounds, and vary the settings."
    if drawn := [
        f"{settings[k]:.0%} {v}" for k, v in _SAMPLING.items() if (settings.get(k) or 1) < 1
    ]:
        yield f"It drew {listed(drawn)}."
    if not is_tuned and booster.best_iteration_ is not None:
        yield f"Early stopping found round {booster.best_iteration_ + 1:,} to be the best."
    if trend := settings.get("trend"):
        end = format_value(round(trend["end"]), "datetime")
        way = "rises" if trend["rise"] > 0 else "falls"
        yield f"It starts from a trend that {way} with {trend['column']}, fitted up to {end}."
    if recency := settings.get("recency"):
        yield f"Rows count for more the later their {recency['column']} is."
    if scale := settings.get("aft_loss_distribution_scale"):
        yield f"Its errors are {settings['aft_loss_distribution']}, with a scale of {scale:.3g}."


def _derived(estimator: Any) -> Iterator[str]:
    if not isinstance(estimator, _Booster):
        return
    settings, names = estimator.settings_, estimator._model._schema.names
    kinds: dict[str, dict[str, None]] = {}
    for own in [settings, *(settings.get("members") or [])]:
        texts = [["text", column] for column in own.get("text_features") or []]
        for kind, *columns in [*texts, *(own.get("derived_columns") or [])]:
            columns = [
                names[x] if isinstance(x, int) else x
                for x in columns[: 2 if kind == "sum" else None]
            ]
            text = _JOINS.get(kind, ", ").join(columns[:4]) + ", …" * (len(columns) > 4)
            is_plain = len(columns) == 1 or kind in _JOINS
            kinds.setdefault(kind, {})[text if is_plain else f"({text})"] = None
    for kind, columns in kinds.items():
        yield f"It added {_DERIVED[kind].format(listed(list(columns)))}."
    if not kinds and not estimator._model._schema.lists:
        yield "It added no columns of its own."


def _ignored(estimator: Any) -> Iterator[str]:
    schema, reasons = schema_of(estimator), {}
    if (ignore := estimator.ignore) is not None and len(ignore := np.atleast_1d(ignore)):
        yield f"It was told to ignore {listed(ignore.tolist())}."
    if schema is None:
        return
    names, origins = schema.names, schema.origins
    if isinstance(estimator, MaximumLikelihood) and hasattr(estimator, "collinear_"):
        reasons["It left out {}, which earlier columns determine."] = estimator.collinear_
    if models := tree_models(estimator):
        no_levels = {at for at, n in enumerate(schema.n_levels) if n == 0 and at not in origins}
        ids = [name for at, name in enumerate(names) if origins.get(at) == "ids" or at in no_levels]
        empty = [name for at, name in enumerate(names) if origins.get(at) == "empty"]
        unused = np.flatnonzero(sum(model.feature_importances_ for model in models) == 0)
        explained = {*ids, *empty}
        reasons["It did not learn from the values of {}, which are ids or blank."] = ids
        reasons["No training row had a value of {}."] = empty
        reasons["No split uses {}."] = [names[at] for at in unused if names[at] not in explained]
    yield from (text.format(listed(own)) for text, own in reasons.items() if own)
    if isinstance(estimator, _Booster) and ignore is None and not any(reasons.values()):
        yield "It uses every feature."


def _capped(estimator: Any) -> Iterator[str]:
    if not isinstance(estimator, _Booster) or not estimator.settings_.get("cap_outliers"):
        return
    if (caps := estimator._caps) is None:
        yield "The version that saved it kept no record of what it capped."
    elif not caps:
        yield "No target or weight lay far enough from the rest to be capped."
    for what, low, high in caps or []:
        yield f"For the fit, isolated {what}s were capped to lie between {low:.6g} and {high:.6g}."
