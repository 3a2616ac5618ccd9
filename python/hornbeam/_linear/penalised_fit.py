"""Fits a penalised model: lays out the alphas, follows their path, and keeps the best."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.exceptions import ConvergenceWarning

from hornbeam._base.settings import Flag, Integer, Real, resolve_seed
from hornbeam._base.threads import resolve_threads
from hornbeam._input.problem import Examples, TableProblem
from hornbeam._input.sparse import is_sparse
from hornbeam._linear.columns import Floats
from hornbeam._linear.matrices import centres_of
from hornbeam._linear.paths import Descent, Path, Penalty, ridge_path
from hornbeam._linear.paths_losses import ColumnLoss, GramLoss, NarrowLogLoss, PathLoss, PathRows
from hornbeam._linear.products import has_cheap_products
from hornbeam._linear.training import Training
from hornbeam._validation.folds import make_folds
from hornbeam._validation.splitter import Fold

# The fitted attributes that `fit_penalised` gives.
RESULTS = ("alpha_", "converged_", "n_iter_", "_path")

_N_ALPHAS = 100
_N_ALPHAS_FOR_CLASSES = 40
_N_APPROACH = 12
# Beyond this many sparse columns, cross-products take about as long as this many sweeps.
_SMALL_SQUARE, _QUICK_SWEEPS = 100, 100
# Folds are solved this many at a time, so that leaving one out takes no more memory than ten.
_FOLDS_AT_ONCE = 15
_LARGEST_SQUARE = 2000
# An eigendecomposition loses the columns that are much smaller than the others.
_WIDEST_SCALES = 1e4


def fit_penalised(
    model: Any, training: Training, l1_ratio: object, max_iter: object, *, on_sum: bool = False
) -> tuple[Floats, Floats, dict[str, Any]]:
    """Minimise half the mean squared error, or the summed log loss, plus the penalty.

    It returns the coefficients, the intercepts and `RESULTS`. The other settings are `model`'s, as
    the user gave them. `on_sum` sums the squared error too, as ridge does.
    """
    given, seed = _given_alphas(model.alpha, training.n_classes), resolve_seed(model.random_state)
    # Counting the cores takes a tenth of a small fit, so it is left to the core.
    threads = None if model.n_jobs is None else resolve_threads(model.n_jobs)
    penalty = Penalty(
        Real(at_least=0, at_most=1).check("l1_ratio", l1_ratio),
        Flag().check("standardize", model.standardize),
        Real(at_least=0).check("tol", model.tol),
        Integer(1).check("max_iter", max_iter),
        threads,
        on_sum or training.n_classes > 0,
    )
    folds = [] if isinstance(given, float) else _folds(training, model.cv, seed, threads)
    sample, target_mean = _sample(training)
    alphas, spreads, path = _follow(sample, folds, penalty, given)
    intercept = path.intercept + target_mean - path.coef @ sample.centres
    if training.n_classes > 2:
        intercept -= intercept.mean(axis=1, keepdims=True)
    # A lasso leaves most columns of a wide table at zero all along.
    flat = path.coef.reshape(len(alphas), -1)
    moved = np.flatnonzero(flat.any(axis=0))
    record = {"alpha": alphas, "intercept": intercept, "moved": moved, "coef": flat[:, moved]}
    record["spreads"] = spreads
    best = len(alphas) - 1
    if folds:
        record["cv_error"], record["cv_std"] = _pool(path.errors, folds, sample.weights)
        best = int(record["cv_error"].argmin())
    record["converged"] = np.asarray(path.converged.all(axis=1))
    _report(alphas, path, best, penalty)
    results = (float(alphas[best]), bool(path.converged[best, 0]), max(path.sweeps, 1), record)
    return path.coef[best], intercept[best], dict(zip(RESULTS, results, strict=True))


def path_frame(record: Mapping[str, Any], shape: tuple[int, ...]) -> pl.DataFrame:
    """The `_path` of a model whose `coef_` has this shape, as its `path_`."""
    n_alphas = len(record["alpha"])
    coef = np.zeros((n_alphas, int(np.prod(shape))))
    coef[:, record["moved"]] = record["coef"]
    return pl.DataFrame(
        {
            "alpha": record["alpha"],
            "n_nonzero": np.count_nonzero(record["coef"], axis=1),
            **{name: record[name] for name in ("cv_error", "cv_std") if name in record},
            "converged": record["converged"],
            "intercept": record["intercept"].reshape(n_alphas, *shape[:-1]),
            "coef": coef.reshape(n_alphas, *shape),
        }
    )


def _given_alphas(alpha: Any, n_classes: int) -> Floats | float | None:
    # Classes that can be separated have no best fit without a penalty.
    kind = Real(above=0) if n_classes else Real(at_least=0)
    if alpha is None:
        return None
    if isinstance(alpha, float) or not np.ndim(alpha):
        return kind.check("alpha", alpha)
    if not len(alpha):
        raise ValueError("alpha is empty. Give at least one value, or leave it out.")
    return np.unique([kind.check("alpha", each) for each in alpha])[::-1].copy()


def _folds(training: Training, cv: object, seed: int, threads: int | None) -> list[Fold]:
    """Where a splitter trains on all the other rows, the fold says so, which saves their sums."""
    is_live = np.ones(len(training.targets), bool)
    if training.weights is not None:
        is_live = training.weights > 0

    def plainest(fold: Fold) -> Fold:
        if fold.training is None:
            return fold
        counts = np.bincount(np.concatenate([fold.training, fold.held]), minlength=len(is_live))
        return Fold(None, fold.held) if np.array_equal(counts, is_live) else fold

    def learnable(fold: Fold) -> Fold:
        """The loss on a class that the fold never saw would decide alpha, yet says nothing."""
        is_trained = is_live.copy()
        is_trained[fold.held_shares(len(is_live)) >= 1] = False
        seen = training.targets[is_trained if fold.training is None else fold.training]
        is_seen = np.isin(training.targets[fold.held], seen)
        shares = None if fold.shares is None else fold.shares[is_seen]
        return Fold(fold.training, fold.held[is_seen], shares)

    rows = Examples(training.features.table, training.targets, training.weights)
    problem = TableProblem(rows, [], training.classes, {}, training.per_row)
    folds = [plainest(fold) for fold in make_folds(cv, problem, seed, threads)]
    if not training.n_classes:
        return folds
    return [fold for fold in map(learnable, folds) if len(fold.held)] or folds


def _sample(training: Training) -> tuple[PathRows, float]:
    """The rows, and what was taken from a numeric target to centre it."""
    matrix, targets = training.columns(as_given=True).matrix(), training.targets
    weights = np.ones(len(targets)) if training.weights is None else training.weights
    shares = weights / weights.sum()
    centres = centres_of(matrix, shares)
    offsets = 0.0 if training.offsets is None else training.offsets.T
    if training.n_classes:
        scored = np.arange(training.n_classes == 2, training.n_classes)
        indicators = (targets == scored[:, None]).astype(np.float64)
        return PathRows(matrix, centres, indicators, weights, offsets), 0.0
    targets = targets - offsets
    mean = float(shares @ targets)
    return PathRows(matrix, centres, targets - mean, weights), mean


def _follow(
    sample: PathRows, folds: Sequence[Fold], penalty: Penalty, given: Floats | float | None
) -> tuple[Floats, Floats, Path]:
    """The alphas, the columns' standard deviations, and the path."""
    n_rows, n_columns = sample.matrix.shape
    is_tall = not sample.classifies and n_columns <= min(n_rows, _LARGEST_SQUARE)
    is_small = min(n_rows, n_columns) <= _LARGEST_SQUARE
    # Only among more columns than rows does an L1 penalty gain by approaching its alpha in steps.
    if isinstance(given, float) and (n_columns <= n_rows or not penalty.l1_ratio):
        given = np.array([given])
        if is_small and (quick := _sweep_briefly(sample, penalty, given)):
            return given, *quick
    is_narrow = sample.classifies and len(sample.targets) == 1 and has_cheap_products(sample.matrix)
    kind = GramLoss if is_tall else NarrowLogLoss if is_narrow else ColumnLoss
    paths: list[Path] = []
    for start in range(0, max(len(folds), 1), _FOLDS_AT_ONCE):
        loss = kind(sample, folds[start : start + _FOLDS_AT_ONCE], penalty.threads)
        is_ridge = loss.is_quadratic and penalty.l1_ratio == 0
        is_direct = is_ridge and is_small and _is_even(_sizes(loss, penalty))
        descent = None if is_direct else Descent(loss, penalty)
        if not isinstance(given, np.ndarray):
            given = _grid(sample, loss, penalty, descent, given)
        path = descent.follow(given) if descent else ridge_path(loss, penalty, given)
        if paths:
            errors = np.hstack([paths[0].errors, path.errors])
            converged = np.hstack([paths[0].converged, path.converged[:, 1:]])
            path = path._replace(errors=errors, converged=converged)
        paths = [path]
    return np.asarray(given), loss.spreads[0], paths[0]


def _sweep_briefly(
    sample: PathRows, penalty: Penalty, alphas: Floats
) -> tuple[Floats, Path] | None:
    """The spreads and the path, if a few sweeps converge, which spares the cross-products."""
    is_apt = is_sparse(sample.matrix) and min(sample.matrix.shape) > _SMALL_SQUARE
    if not is_apt or sample.classifies or not alphas[0] or has_cheap_products(sample.matrix):
        return None
    loss = ColumnLoss(sample, [], penalty.threads)
    loss.suits_factor = False
    brief = replace(penalty, max_iter=min(penalty.max_iter, _QUICK_SWEEPS))
    path = Descent(loss, brief).follow(alphas)
    return (loss.spreads[0], path) if path.converged.all() else None


def _is_even(sizes: Floats) -> bool:
    return bool(sizes.max() <= _WIDEST_SCALES * sizes.min())


def _sizes(loss: PathLoss, penalty: Penalty) -> Floats:
    """The spreads of the varying columns, on the scale on which they are penalised."""
    is_varied = loss.spreads[0] > 0
    sizes = loss.spreads[0, is_varied] / penalty.scales(loss)[0, is_varied]
    return sizes if len(sizes) else np.ones(1)


def _grid(
    sample: PathRows, loss: PathLoss, penalty: Penalty, descent: Descent | None, last: float | None
) -> Floats:
    """From an alpha that leaves nearly nothing, down to `last` or to one that hardly shrinks."""
    sizes, factor = _sizes(loss, penalty), penalty.factors(loss)[0]
    # A row of weight two counts as two rows.
    n_rows = max(np.count_nonzero(sample.weights), sample.weights.sum())
    ratio = 1e-4 if len(sizes) < n_rows and not sample.classifies else 1e-3
    if descent and penalty.l1_ratio:
        # Slightly higher, so that rounding leaves every coefficient at zero.
        high = descent.first_alpha() * (1 + 1e-9) or 1.0
        low = high * ratio * sizes.min() / sizes.max()
        if penalty.l1_ratio < 1:
            # The L1 part is in the target's units and the L2 part is not. Both must become small.
            low = min(low, ratio * sizes.min() ** 2 / (1 - penalty.l1_ratio) / factor)
    else:
        high = 100 * sizes.max() ** 2 * max(1, len(sizes) / n_rows) / factor
        low = ratio / 100 * sizes.min() ** 2 / factor
    if last is None:
        return np.geomspace(high, low, _N_ALPHAS_FOR_CLASSES if sample.classifies else _N_ALPHAS)
    approach = np.geomspace(high, last or low, _N_APPROACH)[:-1]
    return np.append(approach if last < high else [], last)


def _pool(errors: Floats, folds: Sequence[Fold], weights: Floats) -> tuple[Floats, Floats]:
    """The mean over all held-out rows, and its standard error from the spread of the folds."""
    held_out = [fold.held_weights(weights).sum() for fold in folds]
    mean = np.average(errors, axis=1, weights=held_out)
    variance = np.average((errors - mean[:, None]) ** 2, axis=1, weights=held_out)
    return mean, np.sqrt(variance / max(len(folds) - 1, 1))


def _report(alphas: Floats, path: Path, best: int, penalty: Penalty) -> None:
    failed = alphas[~path.converged.all(axis=1)]
    if len(failed):
        kept = "converged" if path.converged[best, 0] else "did not, so its coefficients are wrong"
        warnings.warn(
            f"the fit did not converge at {len(failed)} of {len(alphas)} alphas, from "
            f"{failed[0]:.3g} down, with max_iter={penalty.max_iter:,}. The model that is kept, at "
            f"alpha={alphas[best]:.3g}, {kept}. Raise max_iter, alpha or tol.",
            ConvergenceWarning,
            stacklevel=5,
        )
