"""Inputs that have hurt users of other tree libraries, through every estimator.

These are elsewhere:

- `test_processes`: forks, CPU limits, interrupts and failed saves.
- `test_self_tuning`: outliers, forks, interrupts and continuing, on enough rows for a search.
- `test_errors`: settings that cannot apply.
- `test_model_file` and the core's tests: a newer format, and a child that points at its parent.
- `test_import`: absent entries in a model from XGBoost.
- `test_dataset` and `test_dask`: stale shards and uneven workers, which only the booster has.
"""

from datetime import datetime, timedelta

import numpy as np
import onnx
import polars as pl
import pytest
import support
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import BOOSTER_VARIANTS, saved_bytes, scores
from support_pitfalls import (
    BAGGINGS,
    INTERVALS,
    LINEARS,
    RANKER,
    SURVIVALS,
    TUNED,
    UNPENALISED,
    ExactFit,
)

import hornbeam as hb

# Each of these gives one `Model`.
MODELS = [*support.FAMILIES, *BOOSTER_VARIANTS, INTERVALS, RANKER, *SURVIVALS]
TREES = [*MODELS, *TUNED, *BAGGINGS]
FAMILIES = [*TREES, *LINEARS]
# These predict an order, and not the target.
ORDERING = [RANKER, *SURVIVALS]
REGRESSORS = [family for family in FAMILIES if not family.classifies and family not in ORDERING]
PENALISED = [family for family in LINEARS if "alpha" in family.plain_settings]

# A few rows are separable, and descent is cut short.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(params=FAMILIES, ids=lambda family: family.name)
def family(request):
    return request.param


def only(families):
    return pytest.mark.parametrize("family", families, ids=lambda family: family.name)


def taking(setting):
    """With `n_estimators` given, so that nothing tunes itself."""
    plain = (family for family in FAMILIES if family not in TUNED)
    return [family for family in plain if setting in family.estimator().get_params()]


def splits(model):
    members = getattr(model, "estimators_", [model])
    return pl.concat(each.trees_to_frame().select("feature", "threshold") for each in members)


def assert_same(family, actual, expected):
    """BLAS adds in an order that depends on the layout."""
    assert_allclose(actual, expected, rtol=0, atol=1e-8 if family in LINEARS else 0)


def column(values, dtype=None):
    return pl.DataFrame({"x": pl.Series(values, dtype=dtype)})


@pytest.mark.parametrize("repeats", [1, 200])
def test_categories_are_matched_by_label(family, repeats):
    fit = ExactFit(family, column(["a", "b", "c"] * repeats), [0, 5, 9] * repeats)
    for dtype in (pl.String, pl.Categorical, pl.Enum(["c"]), pl.Enum(["c", "b", "a"])):
        only_c = column(["c"], dtype)
        for form in (only_c, only_c.to_pandas(), only_c.to_arrow()):
            fit.assert_predicts(form, [9])


def test_a_shared_dictionary_changes_nothing(family, tmp_path):
    others = pl.int_range(100_000, eager=True).cast(pl.String).cast(pl.Categorical)
    models = [
        family.exact().fit(column(["b", "a"] * 50, dtype), [0, 1] * 50)
        for dtype in (others.dtype, pl.String)
    ]
    assert saved_bytes(models[0], tmp_path) == saved_bytes(models[1], tmp_path)


@only(TREES)
@pytest.mark.parametrize("repeats", [1, 200])
def test_a_new_level_goes_the_way_of_null(family, repeats):
    fit = ExactFit(family, column(["a", "b", None] * repeats), [0, 5, 9] * repeats)
    fit.assert_predicts(column(["a", "b", None, "z"]), [0, 5, 9, 9])


@only(LINEARS)
@pytest.mark.parametrize(("name", "value"), [("few", None), ("a", np.nan), ("a", np.inf)])
def test_a_linear_model_names_what_it_cannot_use(family, name, value):
    table = family.table()
    model = family.plain().fit(table, "y")
    with pytest.raises(ValueError, match="'few' has the level 'new'"):
        model.predict(table.with_columns(few=pl.lit("new")))
    table[4, name] = value
    for call in (model.predict, lambda X: model.fit(X, "y")):
        with pytest.raises(ValueError, match=f"'{name}' has .* row 4"):
            call(table)


@only(LINEARS)
def test_many_levels_in_a_linear_model(family):
    row = np.arange(3000)
    table = pl.DataFrame({"level": (row % 60).astype(str), "id": row.astype(str), "y": row % 3})
    if family in UNPENALISED:
        with pytest.raises(ValueError, match="'id'.*ignore="):
            family.plain().fit(table, "y")
        table = table.drop("id")
    assert np.corrcoef(family.plain().fit(table, "y").predict(table), row % 3)[0, 1] > 0.99


@only(TREES)
def test_many_levels(family, tmp_path):
    row = np.arange(30_000)
    table = pl.DataFrame({"level": (row % 60).astype(str), "id": row.astype(str), "y": row % 3})
    if family is RANKER:
        model = hb.BoosterRanker(n_estimators=8).fit(table, "y", groups=row // 10)
        assert model.score(table.with_columns(id=pl.lit("new")), "y", groups=row // 10) == 1
    elif family in SURVIVALS:
        model = family.plain().fit(table, "y")
        assert np.corrcoef(model.predict(table.with_columns(id=pl.lit("new"))), row % 3)[0, 1] > 0.9
    else:
        model = family.plain().fit(table, "y")
        assert_allclose(model.predict(table.with_columns(id=pl.lit("new"))), row % 3, atol=0.3)
    assert len(saved_bytes(model, tmp_path)) < 1_000_000


def test_a_dict_is_one_row(family):
    table = family.table()
    model = family.plain().fit(table, "y")
    for at in (0, 1):
        assert_same(family, scores(model, table.row(at, named=True)), scores(model, table[at]))
    with pytest.raises(TypeError, match="list of dicts. Pass polars.DataFrame"):
        model.predict(table[:2].to_dicts())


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
    fitted = family.plain(ignore=["y"]).fit(table, table["y"])
    assert "y" not in getattr(fitted, "model_", fitted).feature_names_in_


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
def test_large_numbers_are_separated(family, dtype):
    x = np.array([2**24, 2**24 + 1], dtype)
    for X in (x[:, None], column(x)):
        ExactFit(family, X, [0, 1])


@only(TREES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbouring_floats_are_separated(family, dtype):
    X = np.array([[1], [np.nextafter(dtype(1), dtype(2))]], dtype)
    ExactFit(family, X, [0, 1])


def test_time_units_do_not_matter(family):
    y = [0, 1] if family in LINEARS else [0, 1, 0, 1]
    instants = [datetime(2024, 1, 1) + timedelta(milliseconds=step) for step in range(len(y))]
    fit = ExactFit(family, column(instants, pl.Datetime("ms")), y)
    for unit in ("ms", "us", "ns"):
        table = column(instants, pl.Datetime(unit))
        fit.assert_predicts(table, y)
        fit.assert_predicts(table.to_pandas(), y)


@only([family for family in FAMILIES if family not in REGRESSORS])
@pytest.mark.parametrize("scale", [1e-10, 1e-30, 1e30])
def test_the_scale_of_a_feature_does_not_matter(family, scale):
    ExactFit(family, np.array([[10], [20]]) * scale, [0, 1])


@only(REGRESSORS)
@pytest.mark.parametrize("scale", [1e-10, 1e-30, 1, 1e30])
def test_scale_does_not_matter(family, scale):
    X = np.array([[10], [20]]) * scale
    model, expected = family.exact(), [0, 1]
    if family in PENALISED:
        # A penalty is in the target's units.
        model.set_params(alpha=0.0)
    elif "batch_size" in family.exact_settings:
        expected = family.exact().fit([[10], [20]], [0, 1]).predict([[10], [20]])
    assert_allclose(model.fit(X, [0, scale]).predict(X) / scale, expected, atol=1e-6)


def converged(family):
    """With no penalty in the target's units, and with descent run to its end."""
    if family in PENALISED and not family.classifies:
        return family.exact(alpha=0.0)
    return family.exact(**{"max_iter": 1000} if "max_iter" in family.exact_settings else {})


OUTLYING = np.c_[np.arange(201) == 0, np.arange(201) % 2]


@pytest.mark.filterwarnings("ignore:Isolated extreme values")
@only(REGRESSORS)
def test_one_huge_target_does_not_blur_the_rest(family):
    y = np.r_[1e9, OUTLYING[1:, 1]]
    assert_allclose(converged(family).fit(OUTLYING, y).predict(OUTLYING)[1:], y[1:], atol=1e-4)


@only([family for family in LINEARS if family.estimator is hb.Lasso])
def test_one_huge_target_does_not_loosen_the_lasso(family):
    """Its penalty takes the same off a large coefficient as off a huge one."""
    huge, large = (
        family.exact().fit(OUTLYING, np.r_[first, OUTLYING[1:, 1]]) for first in (1e9, 10)
    )
    assert_allclose(huge.predict(OUTLYING[1:]), large.predict(OUTLYING[1:]), atol=1e-4)


@pytest.mark.filterwarnings("ignore:Isolated extreme values")
@only([family for family in FAMILIES if family is not RANKER])
def test_one_huge_weight_does_not_blur_the_rest(family):
    y = OUTLYING[:, 1]
    model = converged(family).fit(OUTLYING, y, np.r_[1e9, np.ones(200)])
    predicted = model.predict(OUTLYING)
    if family in SURVIVALS:
        predicted = (predicted - predicted.min()) / np.ptp(predicted)
    assert_allclose(predicted, y, atol=1e-4)


@pytest.mark.parametrize(("relevance", "weight"), [(1e9, 1), (1, 1e9)], ids=["target", "weight"])
def test_one_outlier_does_not_blur_the_other_queries(relevance, weight):
    row = np.arange(200)
    X, y = np.c_[row < 10, row % 10], row % 10 // 3 * 1.0

    model = hb.BoosterRanker(**RANKER.exact_settings, ndcg_exp_gain=False)
    model.fit(X, np.r_[relevance, y[1:]], np.r_[weight, np.ones(199)], groups=row // 10)
    assert model.score(X[10:], y[10:], groups=row[10:] // 10) == pytest.approx(1)


@only(TREES)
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
    model = ExactFit(family, X, y).model
    model.save(tmp_path / "model")
    assert_array_equal(scores(hb.load(tmp_path / "model"), X), scores(model, X))


def test_an_absent_entry_is_zero(family):
    x = [-1.0, 0.0, 1.0] if family in LINEARS else [-1.0, 0.0, 1.0, np.nan]
    X, y = np.c_[x], np.arange(len(x))
    stored_zero = sparse.csr_array((x, np.zeros(len(x), int), np.arange(len(x) + 1)))
    forms = [X, sparse.csr_array(X), sparse.csc_array(X), stored_zero]
    dense = family.exact().fit(X, y) if family in LINEARS else ExactFit(family, X, y).model
    for form in forms:
        model = family.exact().fit(form, y)
        for rows in forms:
            tolerance = 1e-6 if family in LINEARS else 0
            assert_allclose(scores(model, rows), scores(dense, X), rtol=0, atol=tolerance)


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
    assert_same(family, scores(model, views[0]), scores(model, copies[0]))
    for each, copy in zip(views, copies, strict=True):
        assert_array_equal(each, copy)
    twin = family.plain().fit(*copies)
    assert_same(family, scores(model, copies[0]), scores(twin, copies[0]))
    assert family in LINEARS or saved_bytes(model, tmp_path) == saved_bytes(twin, tmp_path)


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
    if family is RANKER:
        assert model.score(shuffled, "y", groups=0) > 0.95
    elif family in SURVIVALS:
        # Taken as it is, a greater `y` is a later time.
        assert model.score(shuffled, "y") == 0
    elif family in LINEARS:
        assert model.score(shuffled, "y") > 0.7
    else:
        assert_allclose(model.predict(table), table["y"], atol=1e-6)
        assert model.score(shuffled, "y") == pytest.approx(1)


def test_a_generator_is_read_once_or_refused(family):
    table = family.table()
    batches = (table[at : at + 100] for at in range(0, 400, 100))
    if family in taking("memory_limit") + TUNED:
        model = family.plain().fit(batches, "y")
        assert_array_equal(scores(model, table), scores(family.plain().fit(table, "y"), table))
    else:
        with pytest.raises((TypeError, ValueError), match="table"):
            family.plain().fit(batches, "y")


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


@pytest.mark.parametrize("how", [{}, {"tree_method": "exact"}, {"grow_policy": "symmetric"}])
@pytest.mark.parametrize("n_low", [3, 50, 150, 197])
def test_a_first_nan_follows_the_rows_in_a_ranker(how, n_low):
    """Each pair adds the same cover to both its rows, so the covers of these children tie."""
    x = np.arange(200)
    model = hb.BoosterRanker(n_estimators=1, max_depth=1, min_child_weight=0, **how)
    low, high, missing = model.fit(np.c_[x], x >= n_low, groups=0).predict([[0], [199], [np.nan]])
    assert low < high
    assert missing == (low if n_low > 100 else high)


# The booster sizes a child by its Hessians, which in Cox's model are its expected events.
@only([family for family in TREES if family.variant != "-cox"])
@pytest.mark.parametrize("y", [[0, 1, 1, 1], [1, 1, 1, 0]])
@pytest.mark.parametrize("x", [[-2, -1, 1, 2], [1, 2, 3, 4], [-4, -3, -2, -1]])
def test_a_first_nan_follows_the_larger_child(family, x, y):
    ExactFit(family, np.c_[x], y).assert_predicts([[np.nan]], [1])


@only(TREES)
def test_missingness_alone_can_split(family):
    ExactFit(family, np.c_[[7, 7, np.nan, np.nan]], [0, 0, 1, 1])


NAMES = ["w[kg], net", "a b", "$x^$", "<b>", "年", "^.*$", "*"]


def fit_on_names(family, **settings):
    X = np.random.default_rng(0).normal(size=(400, len(NAMES)))
    table = pl.from_numpy(X, schema=NAMES)
    return family.plain(**settings).fit(table, family.target(X.sum(axis=1))), table


def test_names_survive_as_plain_text(family, tmp_path):
    model, table = fit_on_names(family)
    model.save(tmp_path / "model")
    loaded = hb.load(tmp_path / "model")
    assert loaded.feature_names_in_.tolist() == NAMES
    used = loaded.coef_names_ if family in LINEARS else splits(loaded)["feature"].drop_nulls()
    assert set(used) == set(NAMES) or (family in TUNED and set(used) > set(NAMES))
    assert_same(family, table.select(loaded.expr()).to_series(), model.predict(table))
    assert_array_equal(scores(loaded, table.lazy()), scores(model, table))


@only([*support.FAMILIES, *ORDERING, *TUNED])
def test_names_survive_in_rules_and_exports(family, tmp_path):
    model, _ = fit_on_names(family, **{"derived_columns": []} if family in TUNED else {})
    model.to_onnx(tmp_path / "model.onnx")
    assert [each.name for each in onnx.load(tmp_path / "model.onnx").graph.input] == NAMES
    if hasattr(model, "to_xgboost"):
        model.to_xgboost(tmp_path / "model.json")
        assert hb.Model.from_xgboost(tmp_path / "model.json").feature_names_in_.tolist() == NAMES
    if hasattr(model, "rules"):
        assert all(f"if {name} < " in model.rules() for name in NAMES)


@only([*support.FAMILIES, *ORDERING, *TUNED, *BAGGINGS, *PENALISED])
def test_names_are_drawn_as_plain_text(family):
    """Bagging has no plot that names a feature, but its members have."""
    if family in LINEARS:
        model, _ = fit_on_names(family, alpha=[0.1, 0.01], cv=2)
        ax = hb.plot.coefficient_path(model, ax=Figure().subplots())
    else:
        model, _ = fit_on_names(family)
        ax = hb.plot.importance(getattr(model, "estimators_", [model])[0], ax=Figure().subplots())
    texts = [text for text in ax.findobj(Text) if text.get_text() in NAMES]
    assert {text.get_text() for text in texts} == set(NAMES)
    assert not any(text.get_parse_math() or text.get_usetex() for text in texts)


def test_no_rows(family):
    table = family.table(n_classes=3)
    X, y = family.numeric()
    for rows, target, no_target in [(table, "y", "y"), (X, y, y[:0])]:
        model = family.plain().fit(rows, target)
        assert model.predict(rows[:0]).shape == (0,)
        assert scores(model, rows[:0]).shape == (0, *scores(model, rows).shape[1:])
        if family in MODELS:
            assert model.apply(rows[:0]).shape == (0, model.apply(rows).shape[1])
        with pytest.raises(ValueError, match="0 sample|no rows"):
            family.plain().fit(rows[:0], no_target)


@pytest.mark.parametrize(
    ("family", "settings"),
    [(f, each) for f in FAMILIES if not f.plain_weights_differ for each in f.weight_settings]
    # Limits on node size count rows.
    + [(f, {"min_samples_leaf": 1, "max_depth": 3}) for f in support.FORESTS],
    ids=lambda value: getattr(value, "name", str(value)),
)
def test_weights_are_repeated_rows(family, settings):
    table = family.table(600)
    # Heavy rows lie to one side, so that they must move the bin edges.
    weights = np.where(table["a"] > 0.5, 3, np.arange(600) % 2)
    weighted = family.plain(**settings).fit(table, "y", weights)
    repeated = family.plain(**settings).fit(table[np.repeat(np.arange(600), weights)], "y")
    assert family in LINEARS or splits(weighted).equals(splits(repeated))
    tolerance = 1e-5 if family in LINEARS else 1e-9
    assert_allclose(scores(weighted, table), scores(repeated, table), rtol=0, atol=tolerance)


@only([family for family in taking("oob_score") if not family.classifies])
def test_rows_never_left_out_are_nan_and_not_scored(family):
    X, y = family.numeric(rows=20)
    model = family.estimator(n_estimators=1, oob_score=True).fit(X, y + 100)
    is_out = ~np.isnan(model.oob_prediction_)
    assert 0 < is_out.sum() < 15
    assert_allclose(model.oob_prediction_[is_out], model.predict(X)[is_out])
    assert model.oob_error_ == pytest.approx(np.mean((model.predict(X) - y - 100)[is_out] ** 2))


@only([family for family in taking("oob_score") if family.classifies])
def test_rows_never_left_out_have_no_class_and_are_not_scored(family):
    X, y = family.numeric(rows=20)
    model = family.estimator(n_estimators=1, oob_score=True).fit(X, y)
    is_out = ~np.isnan(model.oob_prediction_).all(axis=1)
    assert 0 < is_out.sum() < 15
    assert_allclose(model.oob_prediction_[is_out], model.predict_proba(X)[is_out])
    assert model.oob_error_ == pytest.approx(np.mean((model.predict(X) != y)[is_out]))


@only([*taking("early_stopping_rounds"), *taking("n_iter_no_change")])
def test_everything_uses_the_best_round(family, tmp_path):
    (X, y), held = family.numeric(200), family.numeric(200, seed=1)
    is_booster = family in taking("early_stopping_rounds")
    patience = {"early_stopping_rounds" if is_booster else "n_iter_no_change": 5}
    model = family.plain(n_estimators=200, learning_rate=0.5, **patience)
    model.fit(X, y, eval_set=[(*held, 0) if family is RANKER else held])
    best = model.best_iteration_ + 1 if is_booster else model.n_estimators_
    assert best < 195
    twin = family.plain(n_estimators=best, learning_rate=0.5).fit(X, y)
    model.save(tmp_path / "model")
    for each in (model, hb.load(tmp_path / "model")):
        assert_array_equal(scores(each, X), scores(twin, X))
        assert_array_equal(each.shap_values(X[:5]), twin.shap_values(X[:5]))
    for export in ["to_onnx", "to_xgboost"] if is_booster else ["to_onnx"]:
        for each, name in ((model, "stopped"), (twin, "short")):
            getattr(each, export)(tmp_path / name)
        assert (tmp_path / "stopped").read_bytes() == (tmp_path / "short").read_bytes()


@only([*taking("monotone_constraints"), *TUNED])
def test_a_constraint_holds_everywhere(family):
    X, y = np.c_[0:4], [0, 1, 0, 1] if family.classifies else [0, 5, 1, 6]
    losses = [{}]
    if family.estimator is hb.BoosterRegressor:
        losses += [
            {"objective": "absolute_error"},
            {"objective": "quantile", "quantile_alpha": 0.7},
        ]
    for loss in losses:
        model = family.exact(monotone_constraints=[1], **loss).fit(X, y)
        steps = np.diff(scores(model, np.c_[-1:5:0.25]).T).reshape(-1, 23)[-1]
        assert steps.min() >= 0
        assert steps.max() > 0


@pytest.mark.parametrize(
    "model",
    [
        support.BOOSTER_REGRESSOR.plain(objective="poisson"),
        TUNED[0].plain(objective="poisson"),
        support.TREE_REGRESSOR.plain(criterion="poisson"),
        support.FOREST_REGRESSOR.plain(criterion="poisson"),
        hb.GLM("poisson"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_exposure_multiplies_and_is_needed_again(model, tmp_path):
    X, row = np.c_[0:60] % 3, np.arange(60)
    model.fit(X, row % 3 + row % 2, exposure=1 + row % 4).save(tmp_path / "model")
    for each in (model, hb.load(tmp_path / "model")):
        assert_allclose(each.predict(X, exposure=2), 2 * each.predict(X, exposure=1))
        with pytest.raises(ValueError, match="exposure"):
            each.predict(X)


@only(support.ADABOOSTS)
@pytest.mark.parametrize("resample", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_large_rate_does_not_overflow(family, n_classes, resample):
    X, noise = np.split(np.random.default_rng(0).normal(size=(300, 6)), [5], axis=1)
    y = family.target(X[:, 0] + 3 * noise[:, 0], n_classes)
    model = family.estimator(n_estimators=500, learning_rate=5, resample=resample).fit(X, y)
    for result in (scores(model, X), model.estimator_weights_, model.feature_importances_):
        assert np.isfinite(result).all()


@only([each for each in FAMILIES if each.sampling_settings and each not in support.TREES])
def test_no_sampling_setting_is_idle(family):
    X, y = family.numeric(columns=10)
    plain = scores(family.plain().fit(X, y), X)
    for name, value in family.sampling_settings.items():
        assert not np.allclose(scores(family.plain(**{name: value}).fit(X, y), X), plain), name


@only([family for family in taking("early_stopping_rounds") if family is not INTERVALS])
def test_five_rounds_saved_and_five_more_are_ten(family, tmp_path):
    table = family.table()
    family.sampling(n_estimators=5).fit(table, "y").save(tmp_path / "model")
    resumed = family.sampling(n_estimators=5).fit(
        table, "y", init_model=hb.load(tmp_path / "model")
    )
    whole = family.sampling(n_estimators=10).fit(table, "y")
    assert_array_equal(scores(resumed, table), scores(whole, table))


def test_a_misspelt_setting_is_refused(family):
    with pytest.raises(TypeError, match="max_dpeth"):
        family.estimator(max_dpeth=3)
    with pytest.raises(ValueError, match="max_dpeth"):
        family.estimator().set_params(max_dpeth=3)


def test_a_damaged_file_is_refused(family, tmp_path):
    whole = saved_bytes(family.exact().fit([[0], [1], [0], [1]], [0, 1, 0, 1]), tmp_path)
    path = tmp_path / "damaged"
    path.write_bytes(whole)
    # In place, since some file systems flush a file that is written over.
    with path.open("r+b", buffering=0) as file:
        for at in reversed(range(len(whole))):
            file.seek(at)
            file.write(bytes([whole[at] ^ 1 << at % 8]))
            with pytest.raises(ValueError, match="damaged"):
                hb.load(path)
            file.seek(at)
            file.write(whole[at : at + 1])
        hb.load(path)
        for at in reversed(range(len(whole))):
            file.truncate(at)
            with pytest.raises(ValueError, match="damaged"):
                hb.load(path)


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
    [(f, n) for f in MODELS for n in ((2, 3) if f.classifies else (1,))],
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


def test_batch_and_single_rows_agree_under_every_loss(mode):
    table = mode.table(200)
    model = mode.fit(mode.booster(n_estimators=3), table)
    singly = np.concatenate([scores(model, table[row : row + 1]) for row in range(0, 200, 10)])
    assert_array_equal(singly, scores(model, table)[::10])


CLASSIFYING_BOOSTERS = [family for family in TREES if family.estimator is hb.BoosterClassifier]


@only(CLASSIFYING_BOOSTERS)
def test_labels_that_are_never_always_or_once_on(family):
    X, y = family.numeric()
    labels = np.c_[y, 0 * y, 0 * y + 1, np.arange(len(y)) == 7]
    shares = family.plain().fit(X, labels).predict_proba(X)
    assert ((shares[:, 0] > 0.5) == y).mean() > 0.8
    assert_allclose(shares[:, 1:].mean(axis=0), [0, 1, 0], atol=0.01)
    assert 0 < shares.min() <= shares.max() < 1
    for rows in (slice(1), slice(3), slice(None)):
        constant = labels[rows, 1:3]
        assert_array_equal(family.plain().fit(X[rows], constant).predict(X[rows]), constant)


@only(CLASSIFYING_BOOSTERS)
def test_labels_meet_awkward_features_and_weights(family):
    table = pl.DataFrame({"level": ["a", "b", None] * 70, "x": [np.inf, -np.inf, np.nan] * 70})
    labels = np.tile([[1, 0], [1, 1], [0, 0]], (70, 1))
    for name in table.columns:
        model = family.exact().fit(table[[name]], labels, np.arange(210) % 7)
        assert_array_equal(model.predict(table), labels)


@only(CLASSIFYING_BOOSTERS)
def test_a_leaked_label_is_refused(family):
    table = family.table().with_columns(z=pl.col("a") > 0)
    with pytest.raises(ValueError, match=r"'z'.*ignore="):
        family.plain().fit(table.drop("y"), table["y", "z"])
