"""What each feature adds to a linear model's scores, beyond what it adds to the mean row's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from hornbeam._linear.columns import Columns, Floats
from hornbeam._linear.design import Design, Term


def contributions(
    design: Design, columns: Columns, coef: Floats, means: Floats
) -> tuple[list[tuple[int, ...]], Floats]:
    """Groups of features, and their contributions in the shape (rows, groups, scores).

    Terms that read the same features form a group, so a feature's powers count as one, and an
    interaction stands apart from its main effects.
    """
    groups: dict[tuple[int, ...], int] = {}
    of_terms = [groups.setdefault(features_of(term), len(groups)) for term in design.terms]
    places = np.arange(len(means)), np.repeat(np.array(of_terms, np.intp), design.widths)
    values = np.empty((columns.shape[0], len(groups), len(coef)))
    for score, slopes in enumerate(coef):
        grouped = sparse.csr_array((slopes, places), shape=(len(means), len(groups)))
        values[:, :, score] = columns.dense @ grouped[columns.dense_at] - means @ grouped
        if columns.sparse is not None:
            values[:, :, score] += (columns.sparse @ grouped[columns.sparse_at]).toarray()
    return list(groups), values


def features_of(term: Term) -> tuple[int, ...]:
    """The features that a term reads, in increasing order."""
    if isinstance(term, int):
        return (term,)
    read = [at for factor in term for each in factor.expressions for at in _read_by(each)]
    read += [factor.category for factor in term if factor.category is not None]
    return tuple(sorted(set(read)))


def _read_by(expression: Any) -> Iterator[int]:
    match expression:
        case ["feature", int(position)]:
            yield position
        case [str(), *inner]:
            for each in inner:
                yield from _read_by(each)
