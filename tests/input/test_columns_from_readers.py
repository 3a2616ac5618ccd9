"""Columns as the readers of CSV and Parquet files give them."""

import datetime as dt
import pickle
import struct

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import FAMILIES, model_bytes, scores
from support_pitfalls import BAGGINGS, LINEARS, RANKER, TUNED, Linear

import hornbeam as hb
from hornbeam._booster.settings import stored_bins
from hornbeam._input import read_prediction, read_training

ROW = np.arange(300)
AMOUNTS = np.random.default_rng(0).uniform(0, 9000, 300).round(2)
MOMENTS = [dt.datetime(2021, 1, 1) + dt.timedelta(minutes=int(100 * each)) for each in AMOUNTS]
TREES = [*FAMILIES, *TUNED, *BAGGINGS, RANKER]


def each_of(families):
    return pytest.mark.parametrize("family", families, ids=lambda family: family.name)


def learn(values, **settings):
    return read_training(pl.DataFrame({"x": values}), {}, threads=1, **settings).table


def booster(**settings):
    return hb.BoosterRegressor(n_estimators=5, **settings)


# Numbers and dates held as text


def strays(values, words, every):
    return [words[at % len(words)] if at % every == 0 else each for at, each in enumerate(values)]


WHOLE = AMOUNTS.astype(int).tolist()
DAYS = [each.date() for each in MOMENTS]
PARSED = {
    "floats": (AMOUNTS.astype(str), AMOUNTS),
    "padded": ([f" {each}\N{NO-BREAK SPACE}" for each in WHOLE], WHOLE),
    "negative": ([str(each - 5000) for each in WHOLE], [each - 5000 for each in WHOLE]),
    "exponents": ([f"{each:.5e}" for each in AMOUNTS], AMOUNTS),
    "whole, with gaps": (strays(map(str, WHOLE), ["NA", "?", ""], 2), strays(WHOLE, [None], 2)),
    "a common word": (strays(map(str, WHOLE), ["unknown"], 3), strays(WHOLE, [None], 3)),
    "censored": (strays(map(str, AMOUNTS), ["<0.1"], 20), strays(AMOUNTS.tolist(), [None], 20)),
    "few": (["0.5", "1.5", "NA"] * 9, [0.5, 1.5, None] * 9),
    "dates": (strays(map(str, DAYS), ["never"], 20), strays(DAYS, [None], 20)),
    "year first": ([f"{each:%Y/%m/%d}" for each in DAYS], DAYS),
    "datetimes": ([each.isoformat() for each in MOMENTS], MOMENTS),
    "minutes": ([f"{each:%Y-%m-%d %H:%M}" for each in MOMENTS], MOMENTS),
    "zones": ([f"{each + dt.timedelta(hours=2)}.000+02:00" for each in MOMENTS], MOMENTS),
    "mixed": (["2020-01-02", "2020-01-02T01:00Z"], [dt.datetime(2020, 1, 2, h) for h in (0, 1)]),
}


@pytest.mark.parametrize("name", PARSED)
def test_text_is_read_as_the_typed_column(name):
    texts, typed = PARSED[name]
    parsed, expected = learn(texts), learn(typed)
    assert parsed.schema.kinds == expected.schema.kinds
    assert_array_equal(parsed.values(0), expected.values(0))
    for values in (texts, typed):
        table = pl.DataFrame({"x": values})
        for form in (table, table.to_pandas(), table.to_arrow(), table.lazy(), table.rows()):
            assert_array_equal(
                read_prediction(form, parsed.schema, threads=1).values(0), expected.values(0)
            )
        for at in (0, 1):
            for row in (table[at], table.row(at, named=True)):
                read = read_prediction(row, parsed.schema, threads=1)
                assert_array_equal(read.values(0), expected.values(0, at, at + 1))


@pytest.mark.parametrize(
    "labels",
    [
        [str(each) for each in range(40)],
        ["-1", "0", "1"],
        [*(f"{each:03}" for each in range(40)), "unknown"],
        [*(str(98100 + each) for each in range(40)), "unknown"],
        [*(f"{each}.1" for each in range(60)), "V57", "V58", "E888"],
        [*"012" * 5, "3+"],
        ["K", "1", "2", "3"],
        ["5%", "10%", "15%"],
        ["01/01/2020", "01/02/2020"],
        *(
            [pattern.format(each) for each in range(40)]
            for pattern in (
                "{}st",
                "{} months",
                "<{}",
                "{}-20",
                "A{}",
                "1.2.{}",
                "10.0.0.{}",
                "$0 - ${}",
            )
        ),
    ],
    ids=lambda labels: labels[-1],
)
def test_labels_and_codes_stay_a_category(labels):
    assert learn(labels * 5).schema.labels(0) == sorted(set(labels))


@pytest.mark.parametrize("pattern", ["{}", "{}%"])
def test_a_declared_category_stays_one(pattern):
    table = pl.DataFrame({"x": [pattern.format(row % 30 / 2) for row in ROW]})
    typed = table.cast(pl.Categorical)
    for X, settings in (
        (table, {"categorical_features": ["x"]}),
        (table.to_numpy(), {"categorical_features": [0]}),
        *((form, {}) for form in (typed, typed.to_pandas(), typed.to_arrow())),
    ):
        for rows in (lambda X=X: (X, AMOUNTS), lambda X=X: ([X[:9], X[9:]], AMOUNTS)):
            assert booster(**settings).fit(*rows()).model_._schema.n_levels == [30]
            assert booster().fit(hb.Dataset(*rows(), **settings)).model_._schema.n_levels == [30]


@pytest.mark.parametrize(
    "texts",
    [
        *(
            [pattern.format(each) for each in AMOUNTS]
            for pattern in ("{:,}", "{:,.0f}", "{} %", "-${:,}", "{}€", "EUR {}", "({})")
        ),
        [f"{each:,}".translate(str.maketrans(",.", ".,")) for each in AMOUNTS],
        [f"{each:,}".replace(",", " ") for each in AMOUNTS],
        [*map(str, range(299)), "1,200"],
        *(
            [format(each, layout) for each in MOMENTS]
            for layout in (
                "%d/%m/%Y",
                "%m/%d/%y %H:%M",
                "%d.%m.%Y",
                "%d-%m-%y",
                "%d %b %Y",
                "%B %d, %Y",
            )
        ),
    ],
    ids=lambda texts: texts[-1],
)
def test_an_unclear_spelling_is_refused(texts):
    table = pl.DataFrame({"paid": texts})
    for read in (booster().fit, hb.Ridge().fit, hb.Dataset):
        with pytest.raises(ValueError, match="'paid' holds .* such as '.+'.* Convert it"):
            read(table, ROW)


def test_words_among_python_numbers_are_missing():
    mixed = pd.DataFrame({"x": strays(WHOLE, ["?"], 10)})
    table = read_training(mixed, {}, threads=1).table
    assert_array_equal(table.values(0), strays(WHOLE, [np.nan], 10))


def test_an_unclear_spelling_is_refused_at_prediction():
    model = booster().fit(pl.DataFrame({"x": AMOUNTS.astype(str)}), ROW)
    with pytest.raises(ValueError, match="'x' holds amounts as text, such as '1,200'"):
        model.predict({"x": "1,200"})


@each_of([*TREES, *LINEARS])
def test_every_estimator_gives_the_model_of_the_typed_column(family, tmp_path):
    typed = family.table()
    is_linear = isinstance(family, Linear)
    text = typed.with_columns(pl.col("a", "b").cast(pl.String).fill_null("n/a"))
    expected = scores(family.plain().fit(typed, "y"), typed)
    model = family.plain().fit(text, "y")
    copies = [model, pickle.loads(pickle.dumps(model))]
    if family is not RANKER:
        model.save(tmp_path / "model")
        copies.append(hb.load(tmp_path / "model"))
    for each in copies:
        for table in (typed, text):
            assert_allclose(scores(each, table), expected, rtol=0, atol=1e-9 * is_linear)
    assert_allclose(text.select(model.expr()).to_series(), model.predict(typed), atol=1e-9)


def test_the_members_of_a_bag_agree_on_a_column():
    typed = pl.DataFrame({"x": [None, *WHOLE[1:]], "z": ROW % 2})
    text = typed.with_columns(pl.col("x").cast(pl.String).fill_null("?"))
    expected = hb.BaggingRegressor(n_estimators=10).fit(typed, AMOUNTS).predict(typed)
    for form in (text, text.to_pandas(), text.to_arrow(), text.to_numpy()):
        model = hb.BaggingRegressor(n_estimators=10).fit(form, AMOUNTS)
        assert_array_equal(model.predict(form), expected)
        assert_array_equal(model.predict(typed), expected)


WRITTEN = pl.DataFrame(
    {
        # Only the last row shows that these are not codes.
        "count": [*map(str, WHOLE[:-1]), "NA"],
        "day": strays(map(str, DAYS), ["never"], 20),
        "note": pl.Series([None] * 300, dtype=pl.Float64),
        "y": AMOUNTS,
    }
)


@pytest.mark.parametrize("batch_rows", [1, 70])
def test_batches_give_the_model_of_memory(batch_rows, tmp_path):
    held = WRITTEN[:100].with_columns(note=pl.lit("late"))
    expected = booster().fit(WRITTEN, "y", eval_set=[held])
    assert expected.model_._schema.kinds == ["numeric", "datetime", "numeric"]
    hb.Dataset(WRITTEN.iter_slices(batch_rows), "y", directories=tmp_path)
    stored = hb.Dataset.open(tmp_path)
    typed = held.with_columns(pl.col("count").cast(int), pl.col("day").str.to_date(strict=False))
    for each in (held, held.lazy(), typed.lazy(), hb.Dataset(held, reference=stored)):
        model = booster().fit(stored, eval_set=[each])
        assert model_bytes(model) == model_bytes(expected)
        assert model.evals_result_ == expected.evals_result_
    assert model_bytes(booster().fit(WRITTEN.iter_slices(batch_rows), "y")) == model_bytes(expected)


def test_models_and_only_the_manifests_that_need_it_have_version_2(tmp_path):
    for table, version in ((WRITTEN, 2), (pl.DataFrame({"x": ROW, "y": AMOUNTS}), 1)):
        dataset = hb.Dataset(table, "y", directories=tmp_path, overwrite=True)
        booster().fit(dataset).save(tmp_path / "model")
        for name, expected in (("model", 2), ("hornbeam.manifest", version)):
            assert struct.unpack_from("<I", (tmp_path / name).read_bytes(), 8) == (expected,)


def test_a_target_among_the_features_as_text_is_a_leak():
    with pytest.raises(ValueError, match="'x' of X equals the target"):
        booster().fit(pl.DataFrame({"x": AMOUNTS.astype(str)}), AMOUNTS)


# Labels spelt in another way


def test_a_label_finds_the_one_level_that_it_is_a_spelling_of():
    schema = learn([" Café", "A rather long label", "ok", "OK"]).schema
    served = pl.DataFrame({"x": ["CAFE\u0301", "a rather long LABEL ", "OK", "Ok", "cafe", None]})
    expected = [0, 1, 2, np.nan, np.nan, np.nan]
    for form in (served, served.cast(pl.Categorical), served.to_pandas().astype("category")):
        assert_array_equal(read_prediction(form, schema, threads=1).values(0), expected)
    rows = [read_prediction(row, schema, threads=1).values(0)[0] for row in served.to_dicts()]
    assert_array_equal(rows, expected)


@each_of([*TREES, *LINEARS])
def test_every_estimator_takes_another_spelling(family):
    table = family.table()
    model = family.plain().fit(table, "y")
    shouted = table.with_columns(pl.col("few").str.to_uppercase() + " ")
    assert_array_equal(scores(model, shouted), scores(model, table))


def test_continuing_on_another_spelling_adds_no_level():
    table = pl.DataFrame({"x": ["no", "yes"] * 150, "y": ROW % 2})
    shouted = table.with_columns(pl.col("x").str.to_uppercase())
    first = booster().fit(table, "y")
    models = [booster().fit(each, "y", init_model=first) for each in (table, shouted)]
    assert model_bytes(models[0]) == model_bytes(models[1])


@pytest.mark.parametrize("fitted", [[1.0, 2.0, 3.0], [1.0, 2.0, 2.5]])
def test_a_category_of_floats_is_matched_by_value(fitted):
    schema = read_training(pd.DataFrame({"x": pd.Categorical(fitted)}), {}, threads=1).table.schema
    for served in ([2.0, 1.0], [2.0, 1.0, 7.5], [2, 1, 7]):
        for column in (pd.Categorical(served), served):
            read = read_prediction(pd.DataFrame({"x": column}), schema, threads=1)
            assert_array_equal(read.values(0), [1, 0, np.nan][: len(served)])
    assert read_prediction({"x": 2}, schema, threads=1).values(0) == [1]


def test_a_large_batch_with_no_known_level_is_warned_of():
    table = pl.DataFrame({"plan": ["no", "yes"] * 150, "shop": ROW % 3, "y": ROW % 2})
    model = booster(categorical_features=["shop"]).fit(table, "y")
    renamed = table.with_columns(plan=pl.lit("Y"))
    for form in (renamed, renamed.to_pandas(), renamed.lazy(), renamed.drop("y").to_numpy()):
        with pytest.warns(
            UserWarning, match="column 'plan' .* 'Y', where training had 'no', 'yes'"
        ):
            model.predict(form)
    with pytest.warns(UserWarning, match="column 'shop'"):
        model.predict(table.with_columns(shop=9))
    for quiet in (renamed[:20], pl.concat([renamed, table[:1]]), table.with_columns(plan=None)):
        model.predict(quiet)


@each_of(TREES)
@pytest.mark.parametrize("blank", [np.nan, "NA"])
def test_a_column_that_was_empty_takes_any_type(family, blank):
    table = family.table().with_columns(note=pl.lit(blank))
    model = family.plain().fit(table, "y")
    for value in ("late", 3, dt.date(2020, 1, 1)):
        later = table.with_columns(note=pl.lit(value))
        assert_array_equal(scores(model, later), scores(model, table))
        assert_array_equal(scores(model, later.row(0, named=True)), scores(model, table[0]))


def test_a_continued_model_learns_a_column_that_was_empty():
    table = pl.DataFrame({"x": ROW % 3, "note": np.nan, "y": ROW % 2})
    later = table.with_columns(note=pl.Series(["a", "b"] * 150))
    first = booster().fit(table, "y")
    assert (
        hb.BoosterRegressor(n_estimators=40).fit(later, "y", init_model=first).score(later, "y")
        > 0.99
    )


# The index of pandas


@pytest.mark.parametrize("name", [None, "customer"])
def test_a_stored_index_is_no_feature(name, tmp_path):
    frame = pd.DataFrame({"x": ROW % 5, "y": AMOUNTS}).sort_values("y").rename_axis(name)
    frame.to_parquet(tmp_path / "rows.parquet")
    arrow = pa.table(frame)
    forms = [arrow, arrow.to_reader(50), *[pl.scan_parquet(tmp_path / "rows.parquet")] * (not name)]
    for form in forms:
        assert booster().fit(form, "y").feature_names_in_.tolist() == ["x"]
    assert hb.Dataset(arrow, "y").feature_names == ["x"]
    for model in (hb.Ridge(), hb.BaggingRegressor(n_estimators=2)):
        assert model.fit(arrow, "y").feature_names_in_.tolist() == ["x"]
    named = [name or "__index_level_0__"]
    assert booster(features=named).fit(arrow, "y").feature_names_in_.tolist() == named


@each_of([*TREES, *LINEARS])
def test_the_same_index_labels_in_another_order_are_refused(family):
    X = family.table().to_pandas()
    y = X.pop("y")
    backwards, model = X[::-1], family.plain()
    with pytest.raises(ValueError, match="y has the index labels of X in another order"):
        model.fit(backwards, y)
    with pytest.raises(ValueError, match="sample_weight has the index labels"):
        model.fit(backwards, y[::-1], y * 0 + 1)
    model.fit(backwards, y[::-1])
    if family is not RANKER:
        with pytest.raises(ValueError, match="y has the index labels"):
            model.score(backwards, y)


def test_the_index_is_checked_wherever_rows_are_paired():
    X, y = pd.DataFrame({"x": ROW}, index=ROW.astype(str)), pd.Series(AMOUNTS, ROW.astype(str))
    for call in (
        lambda: booster().fit(X, y, eval_set=[(X, y[::-1])]),
        lambda: booster().fit(X, pd.concat([y, -y], axis=1, keys=["a", "b"])[::-1]),
        lambda: booster().fit([(X, y[::-1])]),
        lambda: hb.Dataset(X, y[::-1]),
    ):
        with pytest.raises(ValueError, match="index labels"):
            call()
    # Other labels say nothing of the order.
    booster().fit(X, y.reset_index(drop=True))


def test_a_target_sorted_alone_is_refused_beside_the_default_index():
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200)})
    y = (2 * X["x"]).sort_values()
    model = hb.BoosterRegressor(n_estimators=20)
    with pytest.raises(ValueError, match=r"y.to_numpy\(\).*y.loc\[X.index\]"):
        model.fit(X, y)
    assert model.fit(X, y.loc[X.index]).score(X, 2 * X["x"]) > 0.99


# Ordered categories

SIZES = ["small", "medium", "large", "unsold", "huge"]
RANKS = np.array([0, 1, 2, 4])[ROW % 4]
SIZED = pl.DataFrame(
    {
        "size": pl.Series(
            strays([SIZES[rank] for rank in RANKS], [None], 25), dtype=pl.Enum(SIZES)
        ),
        "x": ROW % 7,
        "y": np.array([0, 5, 1, 0, 6.0])[RANKS] + ROW % 7,
    }
)


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
@pytest.mark.parametrize("constraints", [{"size": 1}, [1, 0]])
def test_an_ordered_category_is_constrained_as_its_ranks_are(tree_method, constraints, tmp_path):
    model = booster(monotone_constraints=constraints, tree_method=tree_method)
    grid = pl.DataFrame({"size": pl.Series([*SIZES, None], dtype=pl.Enum(SIZES)), "x": 3})
    as_ranks = pl.col("size").to_physical()
    ranked = SIZED.with_columns(as_ranks)
    expected = model.fit(ranked, "y", eval_set=[ranked]).predict(grid.with_columns(as_ranks))
    history = model.evals_result_
    assert (np.diff(expected[:-1]) >= 0).all()
    ordered = SIZED.to_pandas().astype({"size": pd.CategoricalDtype(SIZES, ordered=True)})
    for form in (SIZED, ordered, pa.table(ordered), SIZED.iter_slices(70)):
        model.fit(form, "y", eval_set=[SIZED.cast({"size": pl.String})]).save(tmp_path / "model")
        assert_array_equal(hb.load(tmp_path / "model").predict(grid), expected)
        assert model.evals_result_ == history
    assert model.model_._schema.labels(0) == sorted(SIZES)


def test_ordered_integers_follow_their_declared_order():
    grade = pd.Categorical(ROW % 3 + 1, [3, 2, 1], ordered=True)
    table = pd.DataFrame({"grade": grade, "y": -1.0 * (ROW % 3)})
    model = hb.BoosterRegressor(monotone_constraints={"grade": 1}).fit(table, "y", eval_set=[table])
    assert_allclose(model.predict(table), table["y"], atol=0.05)


def test_a_constrained_category_spills_and_continues():
    model = booster(monotone_constraints={"size": 1})
    expected = model_bytes(model.fit(SIZED, "y"))
    longer = hb.BoosterRegressor(n_estimators=10, monotone_constraints={"size": 1}).fit(SIZED, "y")
    continued = booster(monotone_constraints={"size": 1}).fit(SIZED, "y", init_model=model)
    assert_array_equal(continued.predict(SIZED), longer.predict(SIZED))
    model.set_params(memory_limit=10_000).fit(SIZED.iter_slices(70), "y", eval_set=[SIZED.lazy()])
    assert model_bytes(model) == expected
    with pytest.raises(ValueError, match="does not follow the order of the levels of 'size'"):
        model.fit(SIZED, "y", init_model=booster().fit(SIZED, "y"))


@pytest.mark.parametrize("tree_method", ["hist", "approx"])
def test_a_dataset_keeps_the_order_for_a_later_constraint(tree_method, tmp_path):
    model = booster(monotone_constraints={"size": 1}, tree_method=tree_method)
    expected = model_bytes(model.fit(SIZED, "y", eval_set=[SIZED]))
    history, max_bin = model.evals_result_, stored_bins({"tree_method": tree_method})
    hb.Dataset(SIZED.iter_slices(70), "y", directories=tmp_path, max_bin=max_bin)
    stored = hb.Dataset.open(tmp_path)
    for held in (SIZED, SIZED.lazy(), hb.Dataset(SIZED, reference=stored)):
        assert model_bytes(model.fit(stored, eval_set=[held])) == expected
        assert model.evals_result_ == history
    free = booster(tree_method=tree_method)
    assert model_bytes(free.fit(stored)) == model_bytes(free.fit(SIZED, "y"))


# Targets


def test_a_constant_target_is_no_leak():
    table, zeros = pl.DataFrame({"x": ROW, "flag": 0}), np.zeros(300)
    for model in (booster(), hb.Ridge(alpha=1), hb.BaggingRegressor(n_estimators=2)):
        assert not model.fit(table, zeros).predict(table).any()
    hb.Dataset(table.iter_slices(100), zeros)
    with pytest.raises(ValueError, match="'flag' of X equals the target"):
        hb.Dataset(table.with_columns(flag=ROW // 100).iter_slices(100), ROW // 100)


@pytest.mark.parametrize("argument", ["y", "sample_weight", "offset"])
def test_text_is_blamed_on_the_value_that_is_no_number(argument):
    table = pl.DataFrame({"x": ROW, "y": AMOUNTS, "text": [" 4.5"] * 298 + ["none", "2"]})
    with pytest.raises(ValueError, match="'text' must be numeric, .* 'none', in row 298"):
        booster().fit(table, **{"y": "y", argument: "text"})


@pytest.mark.parametrize("spelling", ["{} mm", "{}kg", "{} g", "{} \u00b0C"])
def test_measurements_with_their_unit_are_refused(spelling):
    values = np.arange(200) / 10
    table = pl.DataFrame({"size": map(spelling.format, values)})
    with pytest.raises(ValueError, match="'size' holds amounts as text"):
        hb.DecisionTreeRegressor().fit(table, values)
