"""Plots show the model's own numbers, and nothing in them overlaps or is cut off."""

import datetime as dt
import doctest
import io
import itertools
import runpy
import shutil
import subprocess
import sys

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from matplotlib.collections import QuadMesh
from matplotlib.colors import to_rgba
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from support import ROOT

import hornbeam as hb

LONG = "the_number_of_days_since_the_customer_last_opened_an_account_statement_online"
ODD = ["$x^$", "<b>", "w[kg], net", "年"]
CLASSES = ["_hidden", "$a^$", "a class with a very long name that goes on and on", "年"]


@pytest.fixture(autouse=True)
def settings_are_left_alone():
    plt.switch_backend("agg")
    before = dict(mpl.rcParams)
    yield
    assert dict(mpl.rcParams) == before


@pytest.fixture(scope="module")
def penguins():
    return pl.read_csv(ROOT / "examples" / "penguins.csv")


@pytest.fixture(scope="module")
def awkward():
    """Long and odd names, many levels, dates and missing values, with three targets."""
    rng, n = np.random.default_rng(0), 600
    numbers = rng.normal(size=(5, n))
    towns, days = rng.integers(30, size=n), rng.integers(900, size=n)
    y = numbers.sum(axis=0) + 2 * (towns % 2) + days / 200
    numbers[1, y > np.quantile(y, 0.9)] = np.nan
    return pl.DataFrame(
        dict(zip([LONG, *ODD], numbers, strict=True))
        | {
            "town": [f"Little Snoring on the Wold {town}" for town in towns],
            "day": [dt.date(2020, 1, 1) + dt.timedelta(days=int(day)) for day in days],
            "y": y,
            "few": [CLASSES[rank * 4 // n] for rank in y.argsort().argsort()],
            "many": [f"class number {rank * 20 // n}" for rank in y.argsort().argsort()],
        }
    )


def fit(estimator, rows, target, **arguments):
    features = [LONG, *ODD, "town", "day"]
    return estimator.set_params(features=features).fit(rows, target, **arguments)


@pytest.fixture(scope="module")
def booster(awkward):
    estimator = hb.BoosterRegressor(n_estimators=30, max_depth=3, early_stopping_rounds=2)
    return fit(estimator, awkward[:400], "y", eval_set=[awkward[:400], awkward[400:]])


@pytest.fixture(scope="module")
def forest(awkward):
    return fit(
        hb.RandomForestClassifier(n_estimators=5, max_depth=4, oob_score=True), awkward, "few"
    )


def drawn_texts(ax, monkeypatch):
    """Each text that a plain `savefig` draws, with its box."""
    drawn, draw = {}, Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            drawn[text] = Text.get_window_extent(text, renderer)

    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", record)
        ax.figure.savefig(io.BytesIO(), format="raw")
    return drawn


def within(inner, outer):
    return (inner.min >= outer.min - 0.5).all() and (inner.max <= outer.max + 0.5).all()


@pytest.fixture
def assert_tidy(monkeypatch):
    def check(ax):
        drawn = drawn_texts(ax, monkeypatch)
        assert drawn
        for text, box in drawn.items():
            assert within(box, ax.figure.bbox), text
        for (one, first), (other, second) in itertools.combinations(drawn.items(), 2):
            assert not first.overlaps(second), (one, other)
        return drawn

    return check


def labels(ax):
    return {text.get_gid(): text.get_text() for text in ax.texts}


def row_names(ax):
    return [label.get_text().replace("\n", "") for label in ax.get_yticklabels()]


def legend_names(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def of_30_leaves(awkward, target):
    kind = hb.DecisionTreeRegressor if target == "y" else hb.DecisionTreeClassifier
    grown = fit(kind(cp=0, min_samples_leaf=3), awkward, target)
    return grown.prune(grown.cp_table_.filter(pl.col("n_splits") >= 29)["cp"][0])


# Trees


@pytest.mark.parametrize(("target", "size"), [("few", None), ("many", None), ("y", (12, 6))])
def test_a_tree_of_30_leaves_is_tidy(awkward, assert_tidy, target, size):
    model = of_30_leaves(awkward, target)
    ax = hb.plot.tree(model, ax=size and Figure(size).add_subplot())
    drawn = assert_tidy(ax)
    assert sum(name.startswith("node") for name in labels(ax)) == 2 * model.n_leaves_ - 1 >= 59
    frames = [patch.get_window_extent() for patch in ax.patches]
    branches = [ax.transData.transform_path(path) for path in ax.collections[0].get_paths()]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(frames, 2))
    for text, box in drawn.items():
        around = [frame for frame in frames if frame.overlaps(box)]
        is_boxed = text.get_gid().startswith(("node", "key"))
        assert [within(box, frame) for frame in around] == [True] * is_boxed
        assert within(box, ax.bbox)
        assert not any(branch.intersects_bbox(box, filled=False) for branch in branches)


def test_a_tree_shows_each_nodes_prediction_share_and_question(penguins):
    model = hb.DecisionTreeClassifier().fit(penguins, "species")
    ax = hb.plot.tree(model)
    texts, places = labels(ax), {text.get_gid(): text.get_position() for text in ax.texts}
    for node in model.trees_to_frame().iter_rows(named=True):
        name, shares, size = texts[f"node-{node['node']}"].split("\n")
        assert name == model.classes_[np.argmax(node["value"])]
        assert_allclose([float(share) for share in shares.split()], node["value"], atol=0.005)
        assert size == f"{node['rows'] / 344:.0%}"
        if node["feature"] is not None:
            test = f"< {node['threshold']:g}" if node["threshold"] else node["categories"][0]
            question = texts[f"question-{node['node']}"]
            assert question.startswith(node["feature"]) and test in question
            left, own, right = (places[f"node-{node[key]}"] for key in ("left", "node", "right"))
            assert left[0] < own[0] < right[0] and left[1] < own[1]
    answers = {text.get_text(): text.get_position()[0] for text in ax.texts}
    assert answers["yes"] < 0 < answers["no"]


@pytest.mark.parametrize(
    ("values", "question"),
    [
        ([dt.date(2020, 1, 1), dt.date(2020, 1, 3), dt.date(2020, 1, 3)], "x < 2020-01-02"),
        ([dt.time(8), dt.time(10), dt.time(10)], "x < 09:00:00"),
        ([1_000_000, 1_000_002, 1_000_002], "x < 1,000,001"),
        ([5, 5.000001, 5.000001], "x ≤ 5"),
        ([None, 7.0, 7.0], "x is missing"),
    ],
)
def test_questions_read_as_the_data_does(values, question):
    X = pl.DataFrame({"x": pl.Series(values, strict=False)})
    model = hb.DecisionTreeRegressor(min_samples_split=2).fit(X, [0, 1, 1])
    assert labels(hb.plot.tree(model))["question-0"] == question


def test_missing_values_are_noted_where_they_leave_the_crowd():
    X = [[1], [np.nan], [3], [3], [3]]
    for y, question in ([0, 0, 1, 1, 1], "x0 < 2\n(missing: yes)"), ([0, 1, 1, 1, 1], "x0 < 2"):
        model = hb.DecisionTreeRegressor(min_samples_split=2).fit(X, y)
        assert labels(hb.plot.tree(model))["question-0"] == question


def test_one_tree_of_any_family_is_drawn(family, assert_tidy):
    model = family.plain().fit(*family.numeric())
    ax = hb.plot.tree(model.model_, -1, max_depth=1)
    assert_tidy(ax)
    root = model.trees_to_frame().filter(node=0).row(-1, named=True)
    assert labels(ax)["question-0"].startswith(f"{root['feature']} <")


def test_a_boosted_tree_shows_what_it_adds(booster):
    texts = labels(hb.plot.tree(booster, 2))
    shown = [texts[f"node-{node}"].split("\n")[0].replace("−", "-") for node in range(7)]
    expected = booster.trees_to_frame().filter(tree=2)["value"][:7]
    assert_allclose(np.array(shown, dtype=float), expected, rtol=0.005)
    assert "add to the prediction" in texts["note"]


def test_a_weighted_tree_shows_its_own_prediction(awkward):
    settings = {"n_estimators": 3, "max_depth": 1}
    equal = fit(hb.RandomForestRegressor(**settings), awkward, "y")
    weighted = fit(hb.RandomForestRegressor(**settings, tree_weights="accuracy"), awkward, "y")
    assert labels(hb.plot.tree(weighted, 1)) == labels(hb.plot.tree(equal, 1))


def test_a_huge_tree_is_cut_and_counts_what_is_hidden():
    rng = np.random.default_rng(0)
    model = hb.DecisionTreeRegressor(cp=0, min_samples_split=2, max_depth=None)
    model.fit(rng.random((3000, 2)), rng.random(3000))
    texts = labels(hb.plot.tree(model))
    leaves = (sum(name.startswith("node") for name in texts) + 1) // 2
    hidden = [text.split()[1] for name, text in texts.items() if name.startswith("cut")]
    assert 16 <= leaves <= 32
    assert leaves + sum(int(count.replace(",", "")) - 1 for count in hidden) == model.n_leaves_
    assert labels(hb.plot.tree(model, max_depth=0))["cut-0"] == "… 3,000 leaves"
    with pytest.raises(ValueError, match="at most 256 fit. Use max_depth="):
        hb.plot.tree(model, max_depth=1000)


# Partitions


def mesh_of(ax):
    [mesh] = [each for each in ax.collections if isinstance(each, QuadMesh)]
    corners = mesh.get_coordinates()
    return corners[0, :, 0], corners[:, 0, 1], mesh.get_array()


@pytest.mark.parametrize("pair", [[LONG, "年"], ["day", "town"]], ids=["numbers", "others"])
def test_each_row_lies_on_its_own_prediction(awkward, assert_tidy, pair):
    model = hb.BoosterRegressor(n_estimators=4, max_depth=3, features=pair).fit(awkward, "y")
    ax = hb.plot.partition(model, awkward, "y")
    xs, ys, cells = mesh_of(ax)
    x, y = ax.collections[1].get_offsets().T
    at = np.searchsorted(ys, y, "right") - 1, np.searchsorted(xs, x, "right") - 1
    assert_array_equal(cells[at], model.predict(awkward))
    assert_array_equal(ax.collections[1].get_array(), awkward["y"])
    assert_tidy(ax)


def test_other_features_are_held_at_typical_values(penguins):
    model = hb.RandomForestClassifier(
        n_estimators=5, features=["bill_length_mm", "bill_depth_mm", "island"]
    )
    model.fit(penguins, "species")
    xs, ys, cells = mesh_of(hb.plot.partition(model, penguins.lazy(), features=[1, 0]))
    depth, length = np.meshgrid((xs[1:] + xs[:-1]) / 2, (ys[1:] + ys[:-1]) / 2)
    grid = pl.DataFrame({"bill_length_mm": length.ravel(), "bill_depth_mm": depth.ravel()})
    expected = model.predict(grid.with_columns(island=pl.lit("Biscoe")))
    assert_array_equal(model.classes_[cells.ravel()], expected)


@pytest.mark.parametrize("target", ["few", "many"])
def test_a_partition_names_every_class(awkward, assert_tidy, target):
    model = fit(hb.DecisionTreeClassifier(), awkward, target)
    ax = hb.plot.partition(model, awkward, target, ["town", "day"])
    assert [name[:15] for name in legend_names(ax)] == [name[:15] for name in model.classes_]
    assert_tidy(ax)


# Curves and importance


def test_the_pruning_curve_is_the_cp_table(awkward, assert_tidy):
    model = fit(hb.DecisionTreeRegressor(cv=3), awkward, "y")
    ax, table = hb.plot.pruning(model), model.cp_table_
    training, held_out, _, kept = ax.lines
    assert_array_equal(training.get_xdata(), table["n_splits"] + 1)
    assert_array_equal(training.get_ydata(), table["relative_error"])
    assert_array_equal(held_out.get_ydata(), table["cv_error"])
    assert kept.get_xdata()[0] == model.n_leaves_
    assert_tidy(ax)


def test_learning_curves_are_those_of_the_fit(awkward, booster, forest, assert_tidy):
    ax = hb.plot.learning_curve(booster)
    for line, metrics in zip(ax.lines, booster.evals_result_.values(), strict=False):
        assert_array_equal(line.get_ydata(), metrics["rmse"])
    assert ax.lines[2].get_xdata()[0] == booster.model_.n_trees
    assert_tidy(ax)
    boosting = fit(hb.GradientBoostingRegressor(n_estimators=4), awkward, "y")
    adaboost = fit(hb.AdaBoostClassifier(n_estimators=4), awkward, "few")
    for model, curve in [
        (forest, forest.oob_curve_),
        (boosting, boosting.train_score_),
        (adaboost, adaboost.estimator_errors_),
    ]:
        [line] = hb.plot.learning_curve(model).lines
        assert_array_equal(line.get_xydata().T, [np.arange(len(curve)) + 1, curve])
    [line] = hb.plot.learning_curve(adaboost, awkward, "few").lines
    assert_allclose(line.get_ydata()[-1], 1 - adaboost.score(awkward, "few"))
    [line] = hb.plot.learning_curve(boosting, awkward, "y").lines
    errors = boosting.predict(awkward) - awkward["y"].to_numpy()
    assert_allclose(line.get_ydata()[-1], np.mean(errors**2))


def test_a_continued_curve_starts_after_the_earlier_rounds(awkward, booster):
    more = hb.BoosterRegressor(n_estimators=2)
    fit(more, awkward, "y", eval_set=[awkward], init_model=booster)
    [line] = hb.plot.learning_curve(more).lines
    assert line.get_xdata().tolist() == [booster.model_.n_trees + 1, booster.model_.n_trees + 2]


def test_importances_are_drawn_in_order(awkward, forest, assert_tidy):
    ax, order = hb.plot.importance(forest), np.argsort(-forest.feature_importances_)
    assert_allclose([bar.get_width() for bar in ax.patches], forest.feature_importances_[order])
    names = forest.feature_names_in_[order]
    assert [name[:20] for name in row_names(ax)] == [name[:20] for name in names]
    assert_tidy(ax)
    frame = forest.oob_permutation_importance(awkward, "few")
    bars = hb.plot.importance(frame, max_features=3).patches
    assert_allclose([bar.get_width() for bar in bars], frame["importance"].sort()[::-1][:3])


# Partial dependence and SHAP values


def test_partial_dependence_is_the_models(awkward, booster, forest, assert_tidy):
    ax, frame = (
        hb.plot.partial_dependence(forest, awkward, "day"),
        forest.partial_dependence(awkward, "day"),
    )
    assert_allclose(ax.lines[0].get_xdata(), date2num(frame["day"].to_numpy()))
    assert_array_equal([line.get_ydata() for line in ax.lines], frame.drop("day").to_numpy().T)
    assert {"_hidden", "$a^$"} < set(legend_names(ax))
    assert_tidy(ax)

    ax = hb.plot.partial_dependence(booster, awkward, "town")
    frame = booster.partial_dependence(awkward, "town")
    frame = frame.sort("value", descending=True, maintain_order=True)
    assert row_names(ax) == frame["town"].to_list()
    assert_array_equal(ax.lines[0].get_xdata(), frame["value"])
    assert_tidy(ax)


def test_two_features_give_a_heat_map(awkward, forest, assert_tidy):
    pair, grid = [LONG, "town"], {LONG: [1.0, -1.0, 0.0]}
    ax = hb.plot.partial_dependence(forest, awkward, pair, output="_hidden", grid=grid)
    xs, _, cells = mesh_of(ax)
    assert xs.tolist() == [-1.5, -0.5, 0.5, 1.5]
    expected = forest.partial_dependence(awkward, pair, grid=grid).sort("town", LONG)
    assert_array_equal(cells.ravel(), expected["_hidden"])
    assert_tidy(ax)


def test_a_summary_draws_every_shap_value(awkward, booster, assert_tidy):
    ax, values = hb.plot.shap_summary(booster, awkward), booster.shap_values(awkward)
    order = np.argsort(-np.abs(values).mean(axis=0))
    names = booster.feature_names_in_[order]
    assert [name[:20] for name in row_names(ax)] == [name[:20] for name in names]
    for row, (dots, feature) in enumerate(zip(ax.collections, order, strict=True)):
        assert_array_equal(dots.get_offsets()[:, 0], values[:, feature])
        assert np.abs(dots.get_offsets()[:, 1] - row).max() < 0.5
    dots = ax.collections[row_names(ax).index("<b>")]
    redness = dots.get_facecolors()[awkward["<b>"].arg_sort(), 0]
    assert (np.diff(redness) >= 0).all() and redness[0] < redness[-1]
    assert_tidy(ax)


def test_a_summary_of_many_classes_stacks_their_means(awkward, forest, assert_tidy):
    ax, means = hb.plot.shap_summary(forest, awkward), np.abs(forest.shap_values(awkward)).mean(0)
    widths = [[bar.get_width() for bar in bars] for bars in ax.containers]
    assert_allclose(np.transpose(widths), means[np.argsort(-means.sum(axis=1))])
    assert_tidy(ax)


def waterfall_end(ax):
    last = ax.patches[-1]
    assert_allclose(ax.collections[1].get_offsets()[1, 0], last.get_x() + last.get_width())
    return last.get_x() + last.get_width()


def test_a_waterfall_leads_from_the_expected_value_to_the_output(awkward, booster, assert_tidy):
    ax = hb.plot.shap_waterfall(booster, awkward, 7, max_features=5)
    largest = sorted(booster.shap_values(awkward)[7], key=abs, reverse=True)
    assert_allclose([bar.get_width() for bar in ax.patches], [*largest[:5], sum(largest[5:])])
    assert_allclose(ax.patches[0].get_x(), booster.expected_value_)
    assert_allclose(waterfall_end(ax), booster.predict(awkward)[7], rtol=1e-6)
    assert_tidy(ax)
    assert f"day = {awkward['day'][7]}" in row_names(hb.plot.shap_waterfall(booster, awkward, 7))


def test_a_waterfall_takes_a_row_in_any_form_and_any_class(penguins):
    rows = penguins.select("bill_length_mm", "bill_depth_mm")
    model = hb.BoosterClassifier(n_estimators=3).fit(rows, penguins["species"] == "Adelie")
    score, frame = model.decision_function(rows)[0], rows.to_pandas()
    for X in rows.lazy(), rows.to_arrow(), frame, frame.iloc[0], rows.row(0), rows.to_dicts()[0]:
        ax = hb.plot.shap_waterfall(model.model_, X, ax=Figure().add_subplot())
        assert_allclose(waterfall_end(ax), score, rtol=1e-6)
    ax = hb.plot.shap_waterfall(model, rows.to_numpy(), output=False)
    assert_allclose(waterfall_end(ax), -score, rtol=1e-6)
    assert ax.get_xlabel() == "log odds of False"
    tree = hb.DecisionTreeClassifier().fit(rows, penguins["species"])
    ax = hb.plot.shap_waterfall(tree, rows, -1)
    assert_allclose(waterfall_end(ax), tree.predict_proba(rows)[-1].max(), rtol=1e-6)


def test_a_waterfall_shows_the_probability(penguins, assert_tidy):
    rows = penguins.drop_nulls()
    for target in "sex", "species":
        model = hb.BoosterClassifier(n_estimators=3).fit(rows, target)
        for label, chance in zip(model.classes_, model.predict_proba(rows)[0], strict=True):
            ax = hb.plot.shap_waterfall(model, rows, output=label)
            assert ax.texts[-1].get_text().endswith(f"probability {100 * chance:.3g}%")
    assert_tidy(ax)


def test_a_summary_gives_each_level_the_colour_of_its_name(penguins, assert_tidy):
    rows = penguins.select("species", "body_mass_g").drop_nulls()
    ax = hb.plot.shap_summary(hb.DecisionTreeRegressor().fit(rows, "body_mass_g"), rows)
    key = {text.get_text()[2:]: to_rgba(text.get_color()) for text in ax.artists[0].findobj(Text)}
    assert len(set(key.values())) == 3 and list(key)[-1] == "Gentoo"
    assert_array_equal(ax.collections[0].get_facecolors(), [key[name] for name in rows["species"]])
    assert_tidy(ax)


def test_a_self_tuned_curve_says_that_it_is_a_trials(penguins, assert_tidy):
    model = hb.BoosterClassifier(effort="quick").fit(penguins.drop_nulls()[:100], "sex")
    ax = hb.plot.learning_curve(model)
    assert "not the final model" in ax.get_title("left") and legend_names(ax) == ["held-out rows"]
    assert_tidy(ax)


@pytest.mark.parametrize("mean", [0, 1e6])
def test_rounding_error_reads_as_zero(mean):
    X = np.random.default_rng(0).normal(size=(300, 2))
    y = 300 * (X[:, 0] - X[:, 0].mean())
    tree, booster = hb.DecisionTreeRegressor().fit(X, y), hb.BoosterRegressor(n_estimators=1)
    for model in tree, booster.fit(X, y + mean):
        assert labels(hb.plot.tree(model, max_depth=1))["node-0"] == "0\n100%"
    assert hb.plot.shap_waterfall(tree, X).texts[0].get_text() == "0"


def test_a_rare_class_is_drawn_whole_and_on_top(assert_tidy):
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    y = np.where((X[:, 0] > 1) & (np.arange(len(X)) % 50 == 0), "fraud", "sound")
    ax = hb.plot.partition(hb.BoosterClassifier(n_estimators=5, max_depth=1).fit(X, y), X, y)
    _, common, rare, *_ = ax.collections
    assert len(rare.get_offsets()) == (y == "fraud").sum() == 5000 - len(common.get_offsets())
    # No cell predicts the rare class, yet the shading shows where it lies.
    *_, chances = mesh_of(ax)
    assert 0.5 < chances[0, -1] < chances[0, 0]
    assert_tidy(ax)


# Every plot


def test_a_glyph_comes_from_a_font_that_has_it():
    # The usual font lacks this letter, and others that come with Matplotlib have it.
    X = pl.DataFrame({"\N{MATHEMATICAL SCRIPT CAPITAL A}": [0, 1]})
    [label] = hb.plot.importance(hb.DecisionTreeRegressor().fit(X, [0, 1])).get_yticklabels()
    _, family = label.get_fontfamily()
    assert "Last Resort" not in family
    assert get_font(findfont(FontProperties(family=[family]))).get_char_index(ord(label.get_text()))


def test_mistakes_are_named(awkward, booster, forest):
    plain = fit(hb.BoosterRegressor(n_estimators=1), awkward, "y")
    no_curve = fit(hb.RandomForestRegressor(n_estimators=1), awkward, "y")
    for call, error, message in [
        (lambda: hb.plot.tree(hb.BoosterRegressor()), NotFittedError, "not fitted"),
        (lambda: hb.plot.learning_curve(hb.BoosterRegressor()), NotFittedError, "not fitted"),
        (lambda: hb.plot.tree("model"), TypeError, "fitted tree estimators"),
        (lambda: hb.plot.tree(forest, 5), ValueError, "index must be an integer from -5 to 4"),
        (lambda: hb.plot.pruning(forest), TypeError, "DecisionTreeClassifier"),
        (lambda: hb.plot.learning_curve(plain), ValueError, "eval_set"),
        (lambda: hb.plot.learning_curve(no_curve), ValueError, "oob_score=True"),
        (lambda: hb.plot.learning_curve(booster, metric="auc"), ValueError, "rmse"),
        (lambda: hb.plot.partition(forest, awkward, features="day"), ValueError, "two features"),
        (lambda: hb.plot.partition(forest, awkward, features=["dai", 0]), ValueError, "'day'"),
        (lambda: hb.plot.shap_summary(forest, awkward, output="z"), ValueError, "_hidden"),
        (lambda: hb.plot.shap_waterfall(forest, awkward, 600), ValueError, "row must be"),
        (lambda: hb.plot.partial_dependence(forest, awkward, [0, 1]), ValueError, "output="),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not plt.get_fignums()


def test_matplotlib_is_imported_on_first_use_and_named_if_absent():
    code = (
        "import sys, hornbeam as hb; assert 'matplotlib' not in sys.modules;"
        "sys.modules['matplotlib'] = None; hb.plot"
    )
    failure = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "ImportError: hornbeam.plot needs Matplotlib" in failure


def test_the_docstring_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert tuple(doctest.testmod(hb.plot)) == (0, 3)


def test_the_script_draws_the_pictures_that_the_docs_hold(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    runpy.run_path(tmp_path / "examples" / "pictures.py")
    drawn, held = ({path.name for path in top.glob("docs/images/*")} for top in (tmp_path, ROOT))
    assert drawn == held


@pytest.mark.parametrize("time", ["day", None])
def test_a_forecast_shows_its_bands_in_order(assert_tidy, time):
    days = np.random.default_rng(0).permutation(60)
    rows = pl.DataFrame({"day": pl.Series(days).cast(pl.Date), "x": days % 7, "y": days % 9})
    model = hb.BoosterRegressor(n_estimators=3, intervals=True, ignore="day").fit(rows, "y")
    ax = hb.plot.forecast(model, rows, "y", time=time, coverage=[0.5, 0.9])
    predictions, (lower, upper) = model.predict(rows), model.predict_interval(rows, 0.9).T
    order = np.argsort(predictions if time is None else days)
    assert ax.lines[0].get_ydata().tolist() == predictions[order].tolist()
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*lower, *upper}
    held = np.mean((lower <= days % 9) & (days % 9 <= upper))
    assert legend_names(ax)[1] == f"90% interval (holds {held:.0%})"
    assert_tidy(ax)
    assert legend_names(hb.plot.forecast(model.model_, rows)) == ["prediction", "80% interval"]


def test_free_text_is_neither_called_missing_nor_made_an_axis():
    rng = np.random.default_rng(0)
    a, b, y = rng.normal(size=(3, 300))
    notes = [f"it was {'good' if x > 0 else 'bad'} on day {at}" for at, x in enumerate(y)]
    rows = pl.DataFrame({"note": notes, "a": a, "b": b, "y": y})
    model = hb.BoosterRegressor(n_estimators=5, text_features=["note"]).fit(rows, "y")
    assert hb.plot.shap_waterfall(model, rows).get_yticklabels()[1].get_text() == "note = [...]"
    ax = hb.plot.partition(model, rows, "y")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_the_shap_values_of_a_share_are_log_odds():
    X = np.arange(40.0)[:, None]
    model = hb.BoosterRegressor(n_estimators=2, objective="logistic").fit(X, X[:, 0] / 40)
    assert hb.plot.shap_waterfall(model, X).get_xlabel() == "log odds"


def test_a_labels_name_is_not_markup_in_a_partition():
    a, b = np.random.default_rng(0).normal(size=(2, 100))
    rows = pl.DataFrame({"a": a, "b": b, ODD[0]: a > 0, "other": b > 0})
    model = hb.BoosterClassifier(n_estimators=2).fit(rows, [ODD[0], "other"])
    figure = hb.plot.partition(model, rows).figure
    figure.canvas.draw()
    assert figure.axes[1].get_ylabel() == f"probability of {ODD[0]}"


def test_a_forecast_takes_a_stream_that_can_be_read_only_once():
    rows = pl.DataFrame({"x": np.arange(200.0), "y": np.sin(np.arange(200))})
    model = hb.RandomForestRegressor(n_estimators=20).fit(rows, "y")
    ax = hb.plot.forecast(model, rows.to_arrow().to_reader(), "y", time="x")
    assert_array_equal(ax.lines[0].get_ydata(), model.predict(rows))
