"""Wrote the pickles in this folder with version 0.1.0. Every later version must go on reading them.

Running it with a later version would hide a break. It needs `tests` on the module path.
"""

import pickle
from pathlib import Path

import numpy as np
from format_1 import write as files

import hornbeam as hb

FOLDER = Path(__file__).parent
# The classes that the files of format 1 leave out, fitted to rows without gaps.
OTHERS = {
    "AdaBoostClassifier": {"n_estimators": 2},
    "BaggingClassifier": {"n_estimators": 2},
    "GradientBoostingRegressor": {"n_estimators": 2},
    "RandomForestRegressor": {"n_estimators": 2, "max_depth": 2},
    "SGDRegressor": {},
}
NAMES = [*files.MODELS, *OTHERS]


def outputs(model, name):
    return files.outputs(model, "ridge" if name in OTHERS else name)


def write():
    fits = dict(files.MODELS)
    for name, settings in OTHERS.items():
        target = "label" if name.endswith("Classifier") else "amount"
        fits[name] = files.estimator(getattr(hb, name), target, **settings)
    expected = {}
    for name, fit in fits.items():
        model = fit(files.rows(0, 100, gaps=name not in files.LINEAR | OTHERS))
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
        expected[name] = outputs(model, name)
    np.savez_compressed(FOLDER / "expected.npz", **expected)
    write_files()


def write_files():
    """Two kinds of file that the folder of format 1 lacks."""
    forest = pickle.loads((FOLDER / "RandomForestRegressor.pickle").read_bytes())
    forest.save(FOLDER / "forest_with_rows.hornbeam")
    booster = hb.BoosterRegressor(n_estimators=3, features=files.FEATURES)
    booster.fit(files.rows(0, 100, gaps=True), "amount", checkpoint=FOLDER / "checkpoint.hornbeam")


if __name__ == "__main__":
    write()
