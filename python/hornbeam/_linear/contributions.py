"""What each feature adds to a linear model's scores, beyond what it adds to the mean row's."""

import numpy as np
from scipy import sparse

from hornbeam._linear.columns import Columns, Floats
from hornbeam._linear.design import Design, features_of


def centred(coef: Floats) -> Floats:
    """Only the differences between classes matter, whichever of them the fit held at zero."""
    return coef if len(coef) == 1 else np.asarray(coef - coef.mean(axis=0))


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
    for score, slopes in enumerate(centred(coef)):
        grouped = sparse.csr_array((slopes, places), shape=(len(means), len(groups)))
        values[:, :, score] = columns.dense @ grouped[columns.dense_at] - means @ grouped
        if columns.sparse is not None:
            values[:, :, score] += (columns.sparse @ grouped[columns.sparse_at]).toarray()
    return list(groups), values
