"""Whole fits on public tables, as they come."""

import json

import polars as pl
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss, roc_auc_score

import hornbeam as hb


def train_and_test(folder, name):
    table = pl.read_parquet(folder / f"{name}.parquet")
    return table.filter(pl.col("fold") != 0), table.filter(pl.col("fold") == 0)


def constant_loss(y):
    return log_loss(y, [y.mean()] * len(y))


def test_flights(real_data, tmp_path):
    train, test = train_and_test(real_data, "flights")
    model = hb.BoosterClassifier(n_estimators=200, ignore=["fold"]).fit(train, "delayed")
    risk = model.predict_proba(test)[:, 1]
    assert model.classes_.tolist() == [False, True]
    peers = json.loads((real_data / "peer_quality.json").read_text())["results"]["flights"]["peers"]
    assert log_loss(test["delayed"], risk) < peers["lightgbm"]["loss"]
    assert log_loss(test["delayed"], risk) < 0.88 * constant_loss(test["delayed"])
    model.save(tmp_path / "delays.hornbeam")
    assert_array_equal(hb.Model.load(tmp_path / "delays.hornbeam").predict_proba(test)[:, 1], risk)


def test_thousands_of_levels_beat_a_constant(real_data):
    train, test = train_and_test(real_data, "amazon_access")
    model = hb.BoosterClassifier(ignore=["fold"]).fit(train, "ACTION")
    granted = model.predict_proba(test)[:, 1]
    assert log_loss(test["ACTION"], granted) < 0.8 * constant_loss(test["ACTION"])
    assert roc_auc_score(test["ACTION"], granted) > 0.8
