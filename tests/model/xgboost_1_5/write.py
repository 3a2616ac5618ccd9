"""Wrote this folder's files, under XGBoost 1.5.2. Run it in the folder."""

import json
from pathlib import Path

import numpy as np
import xgboost as xgb

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 2)).round(2)
y = X[:, 0] + X[:, 1]
classes = np.digitize(y, [-0.5, 0.5])
small = {"max_depth": 1, "n_jobs": 1}
forest = xgb.XGBRFClassifier(n_estimators=3, use_label_encoder=False, **small).fit(X, classes)
stopped = xgb.XGBRegressor(n_estimators=9, num_parallel_tree=2, subsample=0.5, **small)
stopped.fit(X, y, eval_set=[(X, 0.5 + y / 4)], early_stopping_rounds=2, verbose=False)
assert 0 < stopped.best_iteration < stopped.get_booster().num_boosted_rounds() - 1
forest.save_model("forest.json")
stopped.save_model("stopped.json")
rows = X[:12]
expected = {"X": rows, "forest": forest.predict_proba(rows), "stopped": stopped.predict(rows)}
Path("expected.json").write_text(json.dumps({k: v.tolist() for k, v in expected.items()}))
