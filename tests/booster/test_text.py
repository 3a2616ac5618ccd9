"""Strings that the booster reads as text."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, r2_score

import hornbeam as hb
from hornbeam._shards import size

GOOD, BAD = ["superb", "lovely", "charming"], ["dreadful", "tedious", "clumsy"]
FEW = {"n_estimators": 30, "text_features": ["review"]}


def reviews(n_rows, seed=0, fillers=None, good=GOOD, bad=BAD, space=" "):
    rng = np.random.default_rng(seed)
    fillers = fillers or [f"w{at}x" for at in range(300)]
    liked = rng.random(n_rows) < 0.5
    texts = [
        space.join(rng.permutation([*rng.choice(fillers, 8), rng.choice(good if own else bad)]))
        for own in liked
    ]
    return pl.DataFrame({"review": texts, "noise": rng.normal(size=n_rows), "liked": liked})


@pytest.fixture(scope="module")
def model():
    return hb.BoosterClassifier().fit(reviews(600), "liked")


def test_the_untuned_booster_reads_reviews_and_names_their_words(model):
    new = reviews(300, seed=1)
    assert model.settings_["text_features"] == ["review"]
    assert model.score(new, "liked") > 0.98
    words = model.word_importances().head(6)
    assert set(words["word"]) == {*GOOD, *BAD}
    assert ((words["score"] > 0) == words["word"].is_in(GOOD)).all()
    assert "text score[True] of review" in set(model.trees_to_frame()["feature"])
    assert model.feature_importances_[0] > 0.95


def test_settings_refit_the_model(model):
    again = hb.BoosterClassifier(**model.settings_).fit(reviews(600), "liked")
    new = reviews(50, seed=1)
    assert (again.predict_proba(new) == model.predict_proba(new)).all()


def test_every_form_of_the_rows_gets_the_same_prediction(model, tmp_path):
    new = reviews(40, seed=1).drop("liked")
    new = new.with_columns(review=pl.Series([None, "", *new["review"][2:]]))
    expected = model.predict_proba(new)
    model.save(tmp_path / "model")
    chunked = pl.concat([new[:7], new[7:]], rechunk=False)
    shouted = new.with_columns(pl.col("review").str.to_uppercase())
    coded = new.cast({"review": pl.Categorical})
    forms = [new.to_pandas(), new.to_pandas().astype({"review": "category"}), new.to_arrow()]
    for rows in [*forms, chunked, shouted, coded]:
        assert (model.predict_proba(rows) == expected).all()
    for other in [hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]:
        assert (other.predict_proba(new) == expected).all()
    assert (np.vstack([model.predict_proba(row) for row in new.to_dicts()]) == expected).all()
    assert new.select(model.expr()).to_series().to_list() == model.predict(new).tolist()
    assert model.shap_values(new).shape == (40, 2)


def test_the_score_is_about_as_good_as_scikit_learns_ridge_regression():
    rng = np.random.default_rng(0)
    effects, words = rng.normal(size=400), rng.integers(400, size=(4000, 6))
    texts = [" ".join(f"t{word:03}k" for word in row) for row in words]
    table = pl.DataFrame({"review": texts, "y": effects[words].sum(axis=1) + rng.normal(size=4000)})
    train, test = table[:3000], table[3000:]
    tfidf = TfidfVectorizer().fit(train["review"])
    ridge = Ridge().fit(tfidf.transform(train["review"]), train["y"])
    theirs = r2_score(test["y"], ridge.predict(tfidf.transform(test["review"])))
    assert hb.BoosterRegressor().fit(train, "y").score(test, "y") > theirs - 0.04


def test_a_script_without_spaces():
    fillers = [chr(0x4E00 + at) for at in range(60)]
    # Both verdicts are made of the same two characters, so only their order tells.
    words = {"fillers": fillers, "good": ["好不"], "bad": ["不好"], "space": ""}
    fitted = hb.BoosterClassifier().fit(reviews(600, **words), "liked")
    assert fitted.score(reviews(300, seed=1, **words), "liked") > 0.95


def test_a_quantity_is_read_as_its_number():
    sizes = np.random.default_rng(0).uniform(500, 3000, 600).round()
    table = pl.DataFrame({"engine": [f"{size:,.0f} CC" for size in sizes], "y": sizes})
    assert hb.BoosterRegressor().fit(table[:400], "y").score(table[400:], "y") > 0.995


@pytest.mark.parametrize("label", ["store {}", "u{}", "{:06}", "SKU-{}"])
def test_ids_are_not_text(label):
    rng = np.random.default_rng(0)
    ids = [label.format(at) for at in rng.integers(300, size=900)]
    table = pl.DataFrame({"id": ids, "x": rng.normal(size=900), "y": rng.normal(size=900)})
    assert hb.BoosterRegressor().fit(table, "y").settings_["text_features"] is None


@pytest.mark.parametrize("copies", [1, 3])
def test_text_that_says_nothing_teaches_nothing(copies):
    rng = np.random.default_rng(9)
    train, test = (
        reviews(500, seed).with_columns(liked=rng.random(500) < 0.5) for seed in range(2)
    )
    for settings in [{}, FEW | {"max_depth": 2, "learning_rate": 0.1}]:
        fitted = hb.BoosterClassifier(**settings).fit(pl.concat([train] * copies), "liked")
        assert log_loss(test["liked"], fitted.predict_proba(test)) < 0.73


def test_no_rare_token_or_string_is_stored():
    table = pl.concat([reviews(300)] * 2).with_columns(noise=np.arange(600) % 7)
    marks = ["zebra"] * 4 + ["quokka"] * 5 + [""] * 591
    table = table.with_columns(review=pl.col("review") + " " + pl.Series(marks))
    fitted = hb.BoosterClassifier(**FEW).fit(table, "liked")
    assert fitted.model_._schema.labels(0) == []
    words = set(fitted.word_importances()["word"])
    assert "quokka" in words and not any("zebra" in word for word in words)
    marked, unmarked = ({"review": f"lovely {word}", "noise": 0} for word in ("zebra", "vvvvv"))
    assert (fitted.predict_proba(marked) == fitted.predict_proba(unmarked)).all()


def test_threads_change_no_byte(tmp_path):
    for threads in (1, 3):
        hb.BoosterClassifier(**FEW, n_jobs=threads).fit(reviews(9000), "liked").save(
            tmp_path / str(threads)
        )
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()


def test_a_megabyte_in_one_cell_and_columns_with_nothing_in_them():
    table = reviews(200).with_columns(empty=pl.lit(""), nulls=pl.lit(None, pl.String))
    table[0, "review"] = "lovely é " * 110_000
    fitted = hb.BoosterClassifier(n_estimators=20, text_features=["review", "empty", "nulls"])
    assert fitted.fit(table, "liked").score(table[1:], "liked") > 0.98
    assert fitted.predict(table[:1].with_columns(review=pl.lit("superb " + "x" * 10**6)))[0]


def test_the_ways_to_name_a_text_agree():
    table = reviews(200)
    expected = hb.BoosterClassifier(**FEW).fit(table, "liked").predict_proba(table)
    for settings in [{"derived_columns": [["text", "review"]]}, {"text_features": [0]}]:
        fitted = hb.BoosterClassifier(n_estimators=30, **settings).fit(table.lazy(), "liked")
        assert (fitted.predict_proba(table) == expected).all()
    array = table.drop("liked").to_numpy().astype(object)
    fitted = hb.BoosterClassifier(n_estimators=30, text_features=[0]).fit(array, table["liked"])
    assert (fitted.predict_proba(array) == expected).all()
    assert hb.BoosterClassifier(text_features=[]).fit(table, "liked").word_importances().is_empty()


def test_a_model_of_text_can_be_continued_beyond_memory(monkeypatch):
    monkeypatch.setattr(size, "_MOST_ROWS", 300)
    table, new = reviews(600), reviews(50, seed=1)
    first = hb.BoosterClassifier(**FEW).fit(table, "liked")
    more = hb.BoosterClassifier(n_estimators=3, memory_limit="1kB")
    expected = more.fit(table, "liked", init_model=first).predict_proba(new)
    assert (more.fit(table.lazy(), "liked", init_model=first).predict_proba(new) == expected).all()


def test_a_model_of_text_can_be_continued(model):
    more = hb.BoosterClassifier(n_estimators=3).fit(reviews(300, 2), "liked", init_model=model)
    assert more.score(reviews(300, seed=1), "liked") > 0.98


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text_features": ["noise"]}, "'noise' is to be read as text, but it is numeric"),
        ({"text_features": ["liked"]}, "'liked' is to be read as text, but it is not a feature"),
        ({"text_features": ["reveiw"]}, "Did you mean 'review'"),
        (FEW | {"categorical_features": ["review"]}, "but it is in categorical_features"),
    ],
)
def test_errors(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hb.BoosterClassifier(**settings).fit(reviews(30), "liked")


def test_numbers_in_place_of_text_are_refused(model):
    with pytest.raises(TypeError, match="'review' was text in training"):
        model.predict(pd.DataFrame({"review": [1.5], "noise": [0.0]}))


def test_a_ratio_that_is_constant_but_for_rounding_is_not_derived():
    rng = np.random.default_rng(0)
    minutes = rng.uniform(1, 300, 3000).round(1)
    table = pl.DataFrame({"minutes": minutes, "charge": (0.17 * minutes).round(2)})
    # Even a target that is the rounding error itself does not bring such a column in.
    error = (table["charge"] / table["minutes"] - 0.17).sign()
    derived = hb.BoosterRegressor().fit(table, error).settings_["derived_columns"]
    assert "ratio" not in json.dumps(derived)
    bid = rng.uniform(10, 300, 3000).round(2)
    ticks = rng.integers(1, 3, 3000)
    quotes = pl.DataFrame({"bid": bid, "ask": (bid + ticks / 100).round(2)})
    assert (
        hb.BoosterRegressor().fit(quotes[:2000], ticks[:2000]).score(quotes[2000:], ticks[2000:])
        > 0.9
    )
