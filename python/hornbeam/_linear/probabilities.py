"""The logistic function, the softmax and their log losses, for every linear classifier."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._linear.columns import Floats


def softmax(scores: Floats) -> tuple[Floats, Floats, Floats]:
    """The probabilities, and the `shifted` scores and `totals` that they are made from.

    Classes lie along axis 1. A class's log loss is `log(totals) - shifted`, which stays exact
    where its probability underflows.
    """
    shifted = scores - scores.max(axis=1, keepdims=True)
    shares = np.exp(shifted)
    totals = shares.sum(axis=1)
    shares /= totals[:, None]
    return shares, shifted, totals


def class_probabilities(scores: Floats) -> Floats:
    """A column for each class. A lone column of scores is log odds, and is overwritten."""
    if scores.shape[1] > 1:
        return softmax(scores)[0]
    # Each from the odds against it, because 1 − p would round a small probability to zero.
    against = np.empty((len(scores), 2))
    with np.errstate(over="ignore", divide="ignore"):
        against[:, 0] = odds = np.exp(scores, out=scores)[:, 0]
        against[:, 1] = np.reciprocal(odds, out=odds)
    against += 1
    return np.reciprocal(against, out=against)


def log_losses(scores: Floats, classes: NDArray[Any]) -> Floats:
    """Each row's log loss, from scores as `class_probabilities` takes them and class codes."""
    if scores.shape[1] == 1:
        against = scores[:, 0] * (1 - 2.0 * classes)
        return np.asarray(np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against))))
    _, shifted, totals = softmax(scores)
    return np.asarray(np.log(totals) - shifted[np.arange(len(scores)), classes])


def logistic_terms(
    y: Floats, scores: Floats, saturated: Floats | float
) -> tuple[Floats, Floats, Floats]:
    """Each row's deviance, y − p and p(1 − p). `saturated` is the log-likelihood at p = y.

    They come from the odds of the rarer outcome, which keep their digits at any score.
    """
    odds = np.exp(-np.abs(scores))
    common = 1 / (1 + odds)
    rare, misses = odds * common, y - ~np.signbit(scores)
    losses = saturated - np.log(common) - misses * scores
    return 2 * losses, misses + np.copysign(rare, scores), rare * common
