"""Features whose values differ from those of training, as far as the model can tell."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hornbeam import _core
from hornbeam._adaboost import AdaBoostRegressor
from hornbeam._base.errors import first_few
from hornbeam._estimator.ensemble import Ensemble
from hornbeam._estimator.staged import Staged
from hornbeam._estimator.trees import TreeEstimator
from hornbeam._input import read_prediction
from hornbeam._linear.base import LinearEstimator
from hornbeam._model.model import Model
from hornbeam._model.nodes import Nodes
from hornbeam._model.rules import format_value
from hornbeam._review.scored import Floats, Scored
from hornbeam._review.subject import tree_members

DRIFT_ROWS = 5000
_MOST_TREES, _MOST_NODES, _MOST_MEMBERS, _DEPTH = 1000, 400_000, 20, 8
# A change counts if it is beyond chance, among some hundreds of tests, and is at least what Cohen
# calls a small effect: a fifth of a standard deviation.
_STANDARD_ERRORS, _LEAST_EFFECT = 4.5, 0.2
_SCHEMA = {
    "feature": pl.String,
    "kind": pl.String,
    "measure": pl.String,
    "training": pl.Float64,
    "now": pl.Float64,
    "drifted": pl.Boolean,
}


class _Mean(NamedTuple):
    value: float
    variance: float
    n_rows: float

    @classmethod
    def of_share(cls, share: float, n_rows: float) -> "_Mean":
        return cls(share, max(share * (1 - share), 0), n_rows)


class _Check(NamedTuple):
    feature: int
    kind: str
    measure: str
    then: _Mean
    now: _Mean

    def strength(self, group_size: float = 1) -> float:
        """Above 1 if the change is both large enough and beyond chance."""
        then, now = self.then, self.now
        # The larger variance serves for both, since a few rows may well show none.
        spread = max(then.variance, now.variance) ** 0.5
        error = (group_size / then.n_rows + group_size / now.n_rows) ** 0.5
        least = _least_change(error)
        gap = abs(now.value - then.value)
        return gap / (spread * least) if spread else np.inf if gap > 1e-9 * abs(now.value) else 0


def _least_change(standard_error: Any) -> Any:
    """In standard deviations, as the error is."""
    return np.maximum(_LEAST_EFFECT, _STANDARD_ERRORS * standard_error)


def drift_table(rows: Scored) -> pl.DataFrame:
    """The unseen levels, and then each feature's clearest change, the strongest first."""
    if rows.table is None:
        return pl.DataFrame(schema=_SCHEMA)
    names, sample = rows.table.schema.names, rows.sample(DRIFT_ROWS)
    records: list[tuple[Any, ...]] = []
    for at, unseen in rows.unseen.items():
        is_sure = unseen.is_certain
        what = "an unseen level" if is_sure else "a level that is unseen or that no split uses"
        measure = f"rows with {what}, such as {first_few(unseen.examples)}"
        records.append(
            (names[at], "unseen", measure, 0.0 if is_sure else None, unseen.share, is_sure)
        )
    checks = (
        _of_moments(sample) if isinstance(rows.estimator, LinearEstimator) else _of_splits(sample)
    )
    # A group's rows may be much alike, so at worst they tell as much as one.
    size = len(sample) / len(np.unique(sample.keys["groups"])) if "groups" in sample.keys else 1
    strongest: dict[int, _Check] = {}
    for check in sorted(checks, key=lambda check: -check.strength(size)):
        strongest.setdefault(check.feature, check)
    for at, (_, kind, measure, then, now) in strongest.items():
        is_drifted = bool(strongest[at].strength(size) > 1)
        records.append((names[at], kind, measure, then.value, now.value, is_drifted))
    return pl.DataFrame(records, _SCHEMA, orient="row")


def _of_moments(rows: Scored) -> Iterator[_Check]:
    if (moments := rows.estimator._moments) is None:
        return
    assert rows.table is not None
    schema, count, n_rows = rows.table.schema, moments["count"], len(rows)
    for at in rows.estimator._design.features:
        (mean, deviation, variance), values = moments["numbers"][:, at], rows.table.values(at)
        if (shares := moments["levels"].get(str(at))) is not None:
            now = np.bincount(values.astype(np.intp), minlength=len(shares)) / n_rows
            labels: Sequence[Any] = schema.labels(at) or []
            for code in np.argsort(-abs(now - shares), kind="stable")[:10]:
                means = _Mean.of_share(shares[code], count), _Mean.of_share(now[code], n_rows)
                yield _Check(at, "share", f"rows with {labels[code]!r}", *means)
            continue
        then, gaps = _Mean(mean, variance, count), abs(values - mean)
        shift = _Check(at, "mean", "mean", then, _Mean(values.mean(), values.var(), n_rows))
        yield shift
        # A shift widens the gaps too, and is the plainer thing to report.
        if shift.strength() <= 1 and variance:
            then = _Mean(deviation, variance, count)
            now_gap = _Mean(gaps.mean(), gaps @ gaps / n_rows, n_rows)
            check = _Check(at, "spread", "mean distance from the training mean", then, now_gap)
            if check.strength() > 1:
                yield check


def _of_splits(rows: Scored) -> Iterator[_Check]:
    """Compare the shares of rows that go left, at the splits that the most rows reach."""
    estimator, found = rows.estimator, list[tuple[float, _Check]]()
    is_drawn = isinstance(estimator, Ensemble) or getattr(estimator, "resample", False)
    # Where rows were drawn by weight, the nodes stand only for the weighted population. Class
    # weights change that population again, in a way that these rows' weights do not follow.
    is_by_class = getattr(estimator, "class_weight", None) is not None
    weights = rows.weights if is_drawn and not is_by_class and np.ptp(rows.weights) else None
    trees, uneven = [], set[int]()
    for member in tree_members(estimator)[:_MOST_MEMBERS]:
        if _draws_by_gradient(getattr(member, "settings_", {})):
            continue
        model = member._model
        for index, leaves in enumerate(_leaves_of_first_trees(member, rows)):
            trees.append((model, nodes := Nodes(model._native, index), leaves))
            # A booster's later trees weigh each row by its error too.
            if is_drawn and not (index and isinstance(member, Staged)):
                uneven.update(_unevenly_drawn(nodes))
    for model, nodes, leaves in trees:
        found += _of_tree(model, nodes, leaves, weights, uneven)
    # Far from the root, a change may be due to the features that were split on above.
    reach: dict[int, float] = {}
    for share, check in found:
        reach[check.feature] = max(share, reach.get(check.feature, 0))
    return (check for share, check in found if share > 0.8 * reach[check.feature])


def _unevenly_drawn(nodes: Nodes) -> list[int]:
    """The features whose values had a bearing on a row's chance of being drawn.

    A model does not record whether its fit had weights. But where they favoured one side of a
    split, that side has a larger share of the draws than of the distinct rows. The latter share is
    then off by up to about twice that gap.
    """
    splits = np.flatnonzero((nodes.left >= 0) & (nodes.depth < _DEPTH) & (nodes.cover > 0))
    of_rows, of_draws = (x[nodes.left[splits]] / x[splits] for x in (nodes.rows, nodes.cover))
    spread = np.sqrt(np.maximum(of_rows * (1 - of_rows), of_draws * (1 - of_draws)))
    least = spread * _least_change(nodes.rows[splits] ** -0.5)
    return list(nodes.feature[splits[2 * abs(of_draws - of_rows) > least]])


def _draws_by_gradient(settings: Mapping[str, Any]) -> bool:
    each = [{**settings, **own} for own in settings.get("members") or [{}]]
    return any(x.get("sampling_method") == "gradient_based" and x["subsample"] < 1 for x in each)


def _leaves_of_first_trees(member: TreeEstimator, rows: Scored) -> Any:
    """For each of the trees that are checked, the leaf that each row reaches."""
    native = member._model._native
    count = min(_MOST_TREES, max(1, _MOST_NODES * native.n_trees // max(native.n_nodes, 1)))
    # After its first tree, AdaBoost's `resample` draws rows by their errors.
    count = 1 if getattr(member, "resample", False) else count
    # A model can be cut only into whole rounds, and a median of trees not at all.
    if not isinstance(member, AdaBoostRegressor):
        count = min(-(-count // native.trees_in_round) * native.trees_in_round, native.n_trees)
        native = native.with_trees(0, count)
    table = read_prediction(rows.X, member._model._schema, threads=rows.threads, warn=False)
    return native.apply(table, rows.threads).T[:count]


def _of_tree(
    model: Model, nodes: Nodes, leaves: Any, weights: Floats | None, uneven: set[int]
) -> Iterator[tuple[float, _Check]]:
    """A check of each split near the root, with how far it is free of the other features.

    With `weights`, it is the closer match of two: the rows, or the weights against the draws.
    """
    schema, splits = model._schema, np.flatnonzero(nodes.left >= 0)
    counts = _node_totals(nodes, leaves, None)
    weighted = None if weights is None else _node_totals(nodes, leaves, weights)
    # A symmetric tree repeats a split across a level, and those nodes together hold every row.
    pooled: dict[tuple[Any, ...], list[int]] = {}
    # The nodes that are reached by splits on the root's feature alone.
    direct = {0}
    splits = splits[(nodes.feature[splits] < len(schema)) & (nodes.depth[splits] < _DEPTH)]
    for node in sorted(splits.tolist(), key=nodes.depth.__getitem__):
        at, cut = int(nodes.feature[node]), nodes.threshold[node]
        if node in direct and at == nodes.feature[0]:
            direct |= {nodes.left[node], nodes.left[node] + 1}
        cut = tuple(nodes.levels(node)) if np.isnan(cut) else cut
        key = at, cut, bool(nodes.missing_left[node]), nodes.depth[node]
        pooled.setdefault(key, []).append(node)
    for (at, cut, missing_left, _), same in pooled.items():
        n_then, n_now, left = nodes.rows[same].sum(), counts[same].sum(), nodes.left[same]
        if not n_now or (reach := n_then / nodes.rows[0]) <= 1 / 4:
            continue
        measure = _describe_split(schema, at, cut, missing_left)
        if reach < 0.995:
            measure += f", in a branch with {reach:.0%} of the training rows"
        before = _Mean.of_share(nodes.rows[left].sum() / n_then, n_then)
        after = _Mean.of_share(counts[left].sum() / n_now, n_now)
        checks = [] if at in uneven else [_Check(at, "share", measure, before, after)]
        if weighted is not None:
            total = weighted[same].sum()
            before = _Mean.of_share(nodes.cover[left].sum() / nodes.cover[same].sum(), n_then)
            after = _Mean.of_share(weighted[left].sum() / total, total)
            checks.append(_Check(at, "share", measure, before, after))
        if checks:
            is_direct = at == nodes.feature[0] and direct.issuperset(same)
            yield 1 if is_direct else reach, min(checks, key=_Check.strength)


def _node_totals(nodes: Nodes, leaves: Any, weights: Floats | None) -> Floats:
    """The rows in each node. With weights, as many rows of equal weight as would tell as much."""
    scaled = None if weights is None else weights * (weights.sum() / (weights @ weights))
    totals = np.bincount(leaves, scaled, minlength=len(nodes.left)).astype(np.float64)
    for depth in range(int(nodes.depth.max()) - 1, -1, -1):
        own = np.flatnonzero((nodes.left >= 0) & (nodes.depth == depth))
        totals[own] = totals[nodes.left[own]] + totals[nodes.left[own] + 1]
    return totals


def _describe_split(schema: _core.Schema, at: int, cut: Any, missing_left: bool) -> str:
    tests = []
    if isinstance(cut, tuple):
        labels = schema.labels(at, cut[:3]) or []
        more = f" or {len(cut) - 3:,} more" * (len(cut) > 3)
        tests += [f"with {first_few(labels)}{more}"] * bool(labels)
    elif cut > -np.inf:
        kind = schema.kinds[at]
        value = f"{cut:.6g}" if kind == "numeric" else format_value(cut, kind)
        tests.append(f"{'before' if kind in ('datetime', 'time') else 'below'} {value}")
    return "rows " + " or ".join(tests + ["with no value"] * missing_left)
