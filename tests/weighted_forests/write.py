"""Wrote these forests with the release in which sample weights multiplied an even draw.

They must never be written again: they show that such files still replay their own samples.
"""

from pathlib import Path

import numpy as np
from sklearn.base import is_classifier

import hornbeam as hb

FOLDER = Path(__file__).parent
NAMES = ("rows", "groups", "class_weight")


def rows():
    row = np.arange(80)
    X = np.c_[row * 37 % 80, row * 11 % 17] / 4
    return X, X[:, 0] + X[:, 1] + row % 3, (row % 5) ** 3 / 2, row // 2


def outputs(forest):
    X, y, _, _ = rows()
    if is_classifier(forest):
        return forest.oob_permutation_importance(X, y > 18)["importance"].to_numpy()
    importance = forest.oob_permutation_importance(X, y)["importance"].to_numpy()
    return np.r_[importance, forest.predict_quantiles(X, [0.2, 0.7]).ravel()]


if __name__ == "__main__":
    X, y, weights, groups = rows()
    forests = {
        "rows": hb.RandomForestRegressor(4).fit(X, y, weights),
        "groups": hb.RandomForestRegressor(4).fit(X, y, weights, groups=groups),
        "class_weight": hb.RandomForestClassifier(4, class_weight="balanced").fit(
            X, y > 18, weights
        ),
    }
    for name, forest in forests.items():
        forest.save(FOLDER / f"{name}.hornbeam")
    np.savez(FOLDER / "expected.npz", **{name: outputs(each) for name, each in forests.items()})
