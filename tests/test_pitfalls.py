"""Inputs that have hurt users of other tree libraries, through every estimator."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import support
from numpy.testing import assert_allclose, assert_array_equal
from support import BOOSTER_VARIANTS, saved_bytes, scores

import hornbeam as hb

FAMILIES = [*support.FAMILIES, *BOOSTER_VARIANTS]
REGRESSORS = [family for family in FAMILIES if not family.classifies]


@pytest.fixture(params=FAMILIES, ids=lambda family: family.name)
def family(request):
    return request.param


def assert_predicts(model, X, expected):
    assert_allclose(model.predict(X), expected, atol=1e-6)


def column(values, dtype=None):
    return pl.DataFrame({"x": pl.Series(values, dtype=dtype)})


@pytest.mark.parametrize("repeats", [1, 200])
def test_categories_are_matched_by_label(family, repeats):
    model = family.exact().fit(column(["a", "b", "c"] * repeats), [0, 5, 9] * repeats)
    for dtype in (pl.String, pl.Categorical, pl.Enum(["c"]), pl.Enum(["c", "b", "a"])):
        only_c = column(["c"], dtype)
        for form in (only_c, only_c.to_pandas(), only_c.to_arrow()):
            assert_predicts(model, form, [9])


def test_a_shared_dictionary_changes_nothing(family, tmp_path):
    others = pl.int_range(100_000, eager=True).cast(pl.String).cast(pl.Categorical)
    models = [
        family.exact().fit(column(["b", "a"] * 50, dtype), [0, 1] * 50)
        for dtype in (others.dtype, pl.String)
    ]
    assert saved_bytes(models[0], tmp_path) == saved_bytes(models[1], tmp_path)


@pytest.mark.parametrize("repeats", [1, 200])
def test_a_new_level_goes_the_way_of_null(family, repeats):
    model = family.exact().fit(column(["a", "b", None] * repeats), [0, 5, 9] * repeats)
    assert_predicts(model, column(["a", "b", None, "z"]), [0, 5, 9, 9])


def test_many_levels(family, tmp_path):
    row = np.arange(30_000)
    table = pl.DataFrame({"level": (row % 60).astype(str), "id": row.astype(str), "y": row % 3})
    model = family.plain().fit(table, "y")
    assert_allclose(model.predict(table.with_columns(id=pl.lit("new"))), row % 3, atol=0.3)
    assert len(saved_bytes(model, tmp_path)) < 1_000_000


def test_columns_are_matched_by_name(family):
    table = family.table().select("a", "b", "y")
    model = family.plain().fit(table, "y")
    expected = scores(model, table.select("a", "b"))
    assert_array_equal(scores(model, table.select("b", "a")), expected)
    assert_array_equal(scores(model, table.select("a", "b", extra=pl.lit([1]))), expected)
    with pytest.raises(ValueError, match="'b'"):
        model.predict(table.select("a"))


@pytest.mark.parametrize(("name", "value"), [("a", "1.5"), ("few", 1.5)])
def test_a_changed_type_is_named(family, name, value):
    table = family.table()
    with pytest.raises((TypeError, ValueError), match=f"'{name}'") as error:
        family.plain().fit(table, "y").predict(table.with_columns(pl.lit(value).alias(name)))
    message = str(error.value).lower()
    assert any(word in message for word in ("text", "string", "categor"))
    assert any(word in message for word in ("number", "numeric", "float"))


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
def test_a_leaked_target_is_refused(family, convert):
    table = convert(family.table())
    with pytest.raises(ValueError, match=r"'y'.*ignore="):
        family.plain().fit(table, table["y"])
    assert "y" not in family.plain(ignore=["y"]).fit(table, table["y"]).feature_names_in_


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
def test_large_numbers_are_separated(family, dtype):
    x = np.array([2**24, 2**24 + 1], dtype)
    for X in (x[:, None], column(x)):
        assert_predicts(family.exact().fit(X, [0, 1]), X, [0, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbouring_floats_are_separated(family, dtype):
    X = np.array([[1], [np.nextafter(dtype(1), dtype(2))]], dtype)
    assert_predicts(family.exact().fit(X, [0, 1]), X, [0, 1])


def test_time_units_do_not_matter(family):
    instants = [datetime(2024, 1, 1) + timedelta(milliseconds=step) for step in range(4)]
    model = family.exact().fit(column(instants, pl.Datetime("ms")), [0, 1, 0, 1])
    for unit in ("ms", "us", "ns"):
        table = column(instants, pl.Datetime(unit))
        assert_predicts(model, table, [0, 1, 0, 1])
        assert_predicts(model, table.to_pandas(), [0, 1, 0, 1])


@pytest.mark.parametrize("family", REGRESSORS, ids=lambda family: family.name)
@pytest.mark.parametrize("scale", [1e-10, 1e-30, 1, 1e30])
def test_scale_does_not_matter(family, scale):
    X = np.array([[10], [20]]) * scale
    assert_allclose(family.exact().fit(X, [0, scale]).predict(X) / scale, [0, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([3, np.inf, np.nan], [0, 0, 1]),
        ([-np.inf, 3, np.inf, np.nan], [0, 1, 2, 3]),
        ([-np.inf, np.inf], [0, 1]),
        ([-1.7e308, 1.6e308, 1.7e308], [0, 1, 2]),
    ],
)
def test_infinity_is_a_value(family, tmp_path, x, y):
    X = np.c_[x]
    model = family.exact().fit(X, y)
    assert_predicts(model, X, y)
    model.save(tmp_path / "model")
    assert_array_equal(scores(hb.load(tmp_path / "model"), X), scores(model, X))


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[::2],
        lambda a: a[::-1],
        lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
        lambda a: a.astype(a.dtype.newbyteorder()),
        np.asfortranarray,
        read_only,
    ],
    ids=["strided", "reversed", "strided columns", "byte-swapped", "fortran", "read-only"],
)
def test_a_view_is_the_same_as_a_copy(family, tmp_path, view):
    views = [view(a) for a in (*family.numeric(), np.arange(400) % 3 + 0.5)]
    copies = [np.array(a, dtype=a.dtype.newbyteorder("="), order="C") for a in views]
    model = family.plain().fit(*views)
    assert_array_equal(scores(model, views[0]), scores(model, copies[0]))
    for each, copy in zip(views, copies, strict=True):
        assert_array_equal(each, copy)
    assert saved_bytes(model, tmp_path) == saved_bytes(family.plain().fit(*copies), tmp_path)


def test_sliced_chunks_are_the_same_as_a_copy(family, tmp_path):
    table = family.table()
    pieces = pl.concat([table[3:90], table[101:102], table[133:]], rechunk=False)[5:]
    copy = pl.DataFrame(pieces.to_dict(as_series=False))
    model = family.plain().fit(pieces, "y")
    assert pieces.n_chunks() == 3
    assert pieces.equals(copy)
    assert saved_bytes(model, tmp_path) == saved_bytes(family.plain().fit(copy, "y"), tmp_path)
    assert_array_equal(scores(model, pieces), scores(model, copy))


def test_a_lazy_frame_runs_once(family):
    table = pl.DataFrame({"x": np.arange(100), "y": np.arange(100) // 50})
    shuffled = table.lazy().map_batches(lambda rows: rows.sample(fraction=1, shuffle=True))
    model = family.exact().fit(shuffled, "y")
    assert_predicts(model, table, table["y"])
    assert model.score(shuffled, "y") == pytest.approx(1)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([10, np.nan, 10], None, "row 1"),
        ([10, None, 10], None, "row 1"),
        ([10, 20, np.inf], None, "row 2"),
        ([10, 20, 10], [1, 1, -1], "row 2"),
        ([10, 20, 10], [1, np.nan, 1], "row 1"),
        ([10, 20], None, "2.*3|3.*2"),
        ([10, 20, 10], [1, 1], "2.*3|3.*2"),
    ],
)
def test_a_bad_target_or_weight_is_located(family, y, weights, message):
    with pytest.raises(ValueError, match=message):
        family.plain().fit([[0], [1], [2]], y, weights)


@pytest.mark.parametrize("y", [[0, 1, 1, 1], [1, 1, 1, 0]])
@pytest.mark.parametrize("x", [[-2, -1, 1, 2], [1, 2, 3, 4], [-4, -3, -2, -1]])
def test_a_first_nan_follows_the_larger_child(family, x, y):
    assert_predicts(family.exact().fit(np.c_[x], y), [[np.nan]], [1])


def test_missingness_alone_can_split(family):
    X = np.c_[[7, 7, np.nan, np.nan]]
    model = family.exact().fit(X, [0, 0, 1, 1])
    assert_predicts(model, X, [0, 0, 1, 1])


def test_names_survive_as_plain_text(family, tmp_path):
    names = ["w[kg], net", "a b", "$x$", "<b>", "年", "^.*$", "*"]
    X = np.random.default_rng(0).normal(size=(400, len(names)))
    table = pl.from_numpy(X, schema=names)
    model = family.plain().fit(table, family.target(X.sum(axis=1)))
    model.save(tmp_path / "model")
    loaded = hb.load(tmp_path / "model")
    assert loaded.feature_names_in_.tolist() == names
    assert set(loaded.trees_to_frame()["feature"].drop_nulls()) == set(names)
    assert_array_equal(scores(loaded, table.lazy()), scores(model, table))


def test_no_rows(family):
    table = family.table(n_classes=3)
    X, y = family.numeric()
    for rows, target, no_target in [(table, "y", "y"), (X, y, y[:0])]:
        model = family.plain().fit(rows, target)
        assert model.predict(rows[:0]).shape == (0,)
        assert scores(model, rows[:0]).shape == (0, *scores(model, rows).shape[1:])
        assert model.apply(rows[:0]).shape == (0, model.apply(rows).shape[1])
        with pytest.raises(ValueError, match="0 sample|no rows"):
            family.plain().fit(rows[:0], no_target)


@pytest.mark.parametrize(
    ("family", "settings"),
    [(f, each) for f in FAMILIES if not f.plain_weights_differ for each in f.weight_settings],
    ids=lambda value: getattr(value, "name", str(value)),
)
def test_weights_are_repeated_rows(family, settings):
    table = family.table(600)
    # Heavy rows lie to one side, so that they must move the bin edges.
    weights = np.where(table["a"] > 0.5, 3, np.arange(600) % 2)
    weighted = family.plain(**settings).fit(table, "y", weights)
    repeated = family.plain(**settings).fit(table[np.repeat(np.arange(600), weights)], "y")
    splits = [each.trees_to_frame().select("feature", "threshold") for each in (weighted, repeated)]
    assert splits[0].equals(splits[1])
    assert_allclose(scores(weighted, table), scores(repeated, table), rtol=0, atol=1e-9)


def test_a_misspelt_setting_is_refused(family):
    with pytest.raises(TypeError, match="max_dpeth"):
        family.estimator(max_dpeth=3)
    with pytest.raises(ValueError, match="max_dpeth"):
        family.estimator().set_params(max_dpeth=3)


def test_a_damaged_file_is_refused(family, tmp_path):
    whole = saved_bytes(family.exact().fit([[0], [1]], [0, 1]), tmp_path)
    for at in range(len(whole)):
        flipped = whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        for damaged in (whole[:at], flipped):
            (tmp_path / "damaged").write_bytes(damaged)
            with pytest.raises(ValueError, match="damaged"):
                hb.load(tmp_path / "damaged")


def walk(nodes, row):
    """The leaf that a row reaches, by the rules that `trees_to_frame` prints."""
    node = nodes[0]
    while node["feature"] is not None:
        value = row[node["feature"]]
        left = node["missing_left"] if np.isnan(value) else value < node["threshold"]
        node = nodes[node["left"] if left else node["right"]]
    return node["node"]


@pytest.mark.parametrize("depth", range(1, 17))
@pytest.mark.parametrize(
    ("family", "n_classes"),
    [(f, n) for f in FAMILIES for n in ((2, 3) if f.classifies else (1,))],
    ids=lambda value: getattr(value, "name", value),
)
def test_batch_single_row_and_plain_walks_agree(family, n_classes, depth):
    rng = np.random.default_rng(depth)
    # Training values are even, so thresholds are whole numbers, which the test rows land on.
    train, test = 2.0 * rng.integers(20, size=(500, 3)), 1.0 * rng.integers(-1, 41, size=(300, 3))
    train[::11, 0] = test[::7, 0] = test[::13, 1] = np.nan
    y = family.target(rng.normal(size=500), n_classes)
    model = family.exact(max_depth=depth).fit(pl.from_numpy(train, schema=list("abc")), y)
    table = pl.from_numpy(test, schema=list("abc"))

    singly = np.concatenate([scores(model, table[row : row + 1]) for row in range(0, 300, 5)])
    assert_array_equal(singly, scores(model, table)[::5])
    trees = [tree.to_dicts() for tree in model.trees_to_frame().partition_by("tree")]
    leaves = [[walk(tree, row) for tree in trees] for row in table.to_dicts()]
    assert_array_equal(model.apply(table), leaves)
    if family.estimator is hb.BoosterRegressor:
        sums = [
            sum(tree[at]["value"] for tree, at in zip(trees, row, strict=True)) for row in leaves
        ]
        assert_allclose(model.predict(table), y.mean() + np.array(sums), atol=1e-9)
