"""Every form of the same data must give the same schema and the same values."""

import datetime as dt
import gc
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.exceptions import DataConversionWarning

from hornbeam._input import read_evaluation, read_prediction, read_training

NAN = np.nan


def learn(X, threads=1, **options):
    return read_training(X, {}, threads=threads, **options).table


def values(table):
    return np.column_stack([table.values(j) for j in range(len(table.schema))])


def predict(X, fitted):
    return values(read_prediction(X, fitted.schema, threads=1))


def target(y):
    return read_training(np.zeros((len(y), 1)), {"y": y}, threads=1).per_row["y"]


def column(items, dtype=None):
    return pl.DataFrame({"x": pl.Series(items, dtype=dtype)})


def pandas_column(items, dtype=None):
    return pd.DataFrame({"x": pd.Series(items, dtype=dtype)})


def arrow_column(items, dtype=None):
    return pa.table({"x": pa.array(items, dtype)})


def unaligned(X):
    memory = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    memory[:] = X
    return memory


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1],
    "strided": lambda X: X[1::3, ::2],
    "broadcast and read-only": lambda X: np.broadcast_to(X[0], X.shape),
    "swapped": lambda X: np.asfortranarray(X.astype(X.dtype.newbyteorder())),
    "unaligned": lambda X: unaligned(X.T).T,
    "objects": lambda X: X.astype(object),
    "lists": lambda X: X.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [*"?bhilBHILefdg"])
def test_any_array_reads_as_its_float_copy(dtype, layout):
    numbers = np.random.default_rng(0).integers(-120, 120, (301, 5))
    X = LAYOUTS[layout]((numbers / 8 if dtype in "efdg" else numbers).astype(dtype))
    expected = np.array(X, dtype=np.float64)
    table = learn(X)
    assert_array_equal(values(table), expected)
    assert_array_equal(table.values(1, 7, 90), expected[7:90, 1])
    assert_array_equal(predict(X, table), expected)
    assert_array_equal(np.array(X, dtype=np.float64), expected)
    assert not table.schema.named


def test_every_half_float():
    X = np.arange(1 << 16).astype(np.uint16).view(np.float16)[:, None]
    with np.errstate(invalid="ignore"):
        assert_array_equal(values(learn(X)), X.astype(np.float64))


def test_extreme_numbers_keep_their_value():
    numbers = [2.0**24, 2.0**24 + 1, 1e-9, np.inf, -np.inf, NAN]
    for X in (np.array(numbers)[:, None], column(numbers), pandas_column(numbers)):
        assert_array_equal(learn(X).values(0), numbers)


def test_an_array_is_borrowed_and_kept_alive():
    X = np.ones((100_000, 4), np.float32)
    table = learn(X)
    X[5, 2] = 7
    del X
    gc.collect()
    assert table.values(2)[5] == 7


def test_masked_values_are_missing():
    X = np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    assert_array_equal(values(learn(X)), [[1, NAN], [3, 4]])


@pytest.mark.parametrize(
    "X",
    [
        *(column([1, None, 0], t) for t in (pl.Int8, pl.UInt64, pl.Int128, pl.Float32)),
        *(pandas_column([1, None, 0], t) for t in ("Int8", "Float32", "int64[pyarrow]", object)),
        column([True, None, False]),
        column([Decimal(1), None, Decimal(0)]),
        column([1, None, 0], pl.Object),
        pandas_column([True, None, False], "boolean"),
        pandas_column([True, pd.NA, False], object),
        pandas_column([Decimal(1), NAN, Decimal(0)]),
        pandas_column([1, NAN, 0], pd.SparseDtype(float)),
        arrow_column([1, None, 0]),
        arrow_column([1, None, 0], pa.decimal256(50, 2)),
        arrow_column([1, None, 0]).to_batches()[0],
        arrow_column([np.float16(1), None, np.float16(0)], pa.float16()),
    ],
)
def test_numbers_with_a_gap(X):
    table = learn(X)
    assert table.schema == learn(column([1.0])).schema
    assert_array_equal(table.values(0), [1, NAN, 0])


def test_decimals_equal_the_floats_they_spell():
    texts = [f"{x:.17f}" for x in np.random.default_rng(0).uniform(-99, 99, 500)]
    assert_array_equal(learn(column([*map(Decimal, texts)])).values(0), [*map(float, texts)])


def text_forms(items):
    levels = ["unused", *sorted({x for x in items if x is not None}, reverse=True)]
    yield column(items, pl.String)
    yield column(items, pl.String).lazy()
    yield column(items, pl.Categorical)
    yield column(items, pl.Enum(levels))
    yield pandas_column(items, pd.StringDtype("python"))
    yield pandas_column(items, pd.StringDtype("pyarrow"))
    yield pandas_column([NAN if x is None else x for x in items], object)
    yield pandas_column(items, pd.CategoricalDtype(levels))
    yield arrow_column(items, pa.string())
    yield arrow_column(items, pa.dictionary(pa.int16(), pa.string()))
    yield arrow_column(items, pa.large_string()).to_reader()


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.none() | st.text("ab年\0", max_size=16), max_size=30))
def test_text_in_any_form_is_coded_by_sorted_label(items):
    items = [*items, "a label too long for its view"]
    levels = sorted({x for x in items if x is not None})
    for X in text_forms(items):
        table = learn(X)
        assert table.schema.labels(0) == levels
        assert_array_equal(table.values(0), [NAN if x is None else levels.index(x) for x in items])


def test_prediction_goes_by_label_and_new_levels_are_missing():
    fitted = learn(column(["a", "b", "c", None]))
    for X in text_forms(["c", "z", None]):
        assert_array_equal(predict(X, fitted)[:, 0], [2, NAN, NAN])
    for dtype in ("U", "S", object, getattr(np.dtypes, "StringDType", np.dtypes.ObjectDType)()):
        assert_array_equal(predict(np.array([["c"], ["z"]], dtype), fitted)[:, 0], [2, NAN])


def test_foreign_categories_leave_no_trace():
    others = pl.Series([f"other {i}" for i in range(100_000)], dtype=pl.Categorical)
    table = learn(column(["b", "a"], pl.Categorical))
    assert table.schema == learn(column(["a", "b"])).schema
    assert_array_equal(table.values(0), [1, 0])
    assert len(others) == 100_000


@pytest.mark.parametrize("threads", [1, 3])
def test_long_columns_are_coded_alike_on_any_threads(threads):
    numbers = np.random.default_rng(0).integers(10_000, 60_000, 300_000)
    X = pl.DataFrame({"integers": numbers}).with_columns(text=pl.col("integers").cast(pl.String))
    table = learn(X, threads, categorical_features=["integers"])
    codes = np.unique(numbers, return_inverse=True)[1]
    assert_array_equal(values(table), np.column_stack([codes, codes]))
    assert_array_equal(learn(numbers.astype("U5")[:, None], threads).values(0), codes)


def test_slices_of_chunks_read_as_a_copy():
    rng = np.random.default_rng(0)
    numbers = pl.Series(rng.integers(0, 9, 900)).scatter(rng.choice(900, 200), None)
    whole = pl.DataFrame({"number": numbers}).with_columns(
        flag=pl.col("number") > 4,
        text=pl.col("number").cast(pl.String),
        enum=pl.col("number").cast(pl.String).cast(pl.Enum([*"876543210"])),
        date=pl.col("number").cast(pl.Date),
    )
    X = pl.concat([whole[3:310], whole[0:0], whole[501:502], whole[13:]], rechunk=False)[5:]
    assert X["flag"].n_chunks() > 1
    x = X["number"].to_numpy()
    expected = np.column_stack([x, np.where(np.isnan(x), NAN, x > 4), x, x, x * 86_400])
    for form in (X, X.to_arrow(), X.to_pandas()):
        table = learn(form)
        assert_array_equal(values(table), expected)
        for j in range(5):
            assert_array_equal(table.values(j, 299, 613), expected[299:613, j])


def test_integer_categories_in_any_form():
    big = 2**60
    fitted = learn(column([big + 1, -3, None, big]), categorical_features="x")
    assert fitted.schema.labels(0) == [-3, big, big + 1]
    assert_array_equal(fitted.values(0), [2, 0, NAN, 1])
    items = pd.array([big + 1, -3, None, big], "Int64")
    assert learn(pandas_column(items).astype("category")).schema == fitted.schema
    assert learn(pa.table({"x": pa.array(items).dictionary_encode()})).schema == fitted.schema
    assert learn(pandas_column(items, object), categorical_features=[0]).schema == fitted.schema
    for dtype in (pl.Int128, pl.Decimal(38, 0)):
        wide = column([big + 1, -3, big], dtype)
        assert learn(wide, categorical_features="x").schema == fitted.schema
    assert_array_equal(predict([[-3.0], [0.5], [NAN], [4]], fitted)[:, 0], [0, NAN, NAN, NAN])


def test_whole_floats_can_be_categories():
    X = np.array([[0.5, 7], [1.5, NAN], [2.5, 2]])
    for marked in ([1], [-1], [False, True], np.array([1])):
        assert_array_equal(learn(X, categorical_features=marked).values(1), [1, NAN, 0])
    with pytest.raises(ValueError, match=r"'x0'.*not whole"):
        learn(X, categorical_features=[0])


def test_intervals_are_text():
    X = pd.DataFrame({"x": pd.cut([1, 9], [0, 5, 10])})
    assert learn(X).schema.labels(0) == ["(0, 5]", "(5, 10]"]


def test_a_list_may_mix_text_and_numeric_columns():
    table = learn([[1.5, "b"], [None, "a"]])
    assert table.schema.kinds == ["numeric", "text"]
    assert_array_equal(values(table), [[1.5, 1], [NAN, 0]])


def test_an_instant_is_one_number_in_any_unit():
    milliseconds = np.random.default_rng(0).integers(-(10**12), 4 * 10**12, 300)
    instants = np.append(milliseconds.astype("M8[ms]"), np.datetime64("NaT", "ms"))
    fitted = learn(column(instants))
    np.testing.assert_allclose(fitted.values(0), [*milliseconds / 1000, NAN], rtol=1e-15)
    forms = [pandas_column(instants.tolist(), object)]
    for unit in ("ms", "us", "ns"):
        same = instants.astype(f"M8[{unit}]")
        zoned = pd.Series(same).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").to_frame("x")
        forms += [same[:, None], column(same), pandas_column(same), arrow_column(same)]
        forms += [zoned, pl.from_pandas(zoned)]
        forms.append(arrow_column(same).cast(pa.schema({"x": pa.timestamp(unit, "+05:30")})))
    for X in forms:
        assert_array_equal(predict(X, fitted), values(fitted))


@pytest.mark.parametrize(
    ("item", "kind", "seconds"),
    [
        (dt.date(1970, 2, 1), "datetime", 31 * 86_400),
        (dt.timedelta(milliseconds=-1500), "duration", -1.5),
        (dt.time(1, 0, 0, 250_000), "time", 3600.25),
    ],
)
def test_times_are_seconds(item, kind, seconds):
    for form in (column, pandas_column, arrow_column):
        table = learn(form([item, None]))
        assert table.schema.kinds == [kind]
        assert_array_equal(table.values(0), [seconds, NAN])


@pytest.mark.parametrize("unit", ["M", "D", "h", "s", "10ms"])
def test_coarse_numpy_units(unit):
    assert learn(np.array([["1970-02"]], f"M8[{unit}]")).values(0) == [31 * 86_400]


def test_tables_are_matched_by_name():
    X = pl.DataFrame({"a": [1], "b": [2]})
    fitted = learn(X)
    extra = X.select("b", "a", extra=pl.lit([1, 2]))
    for form in (extra, extra.lazy(), extra.to_pandas(), extra.to_arrow(), X.to_numpy()):
        assert_array_equal(predict(form, fitted), [[1, 2]])
    with pytest.raises(ValueError, match=r"missing.*'b'"):
        predict(X.drop("b"), fitted)


def test_without_names_columns_are_matched_by_position():
    fitted = learn([[0, 0]])
    assert_array_equal(predict(pl.DataFrame({"b": [1], "a": [2]}), fitted), [[1, 2]])
    for X in (column([1]), np.ones((1, 1))):
        with pytest.raises(ValueError, match="X has 1 features, but Tree is expecting 2 features"):
            read_prediction(X, fitted.schema, threads=1, owner="Tree")


def test_names_are_plain_text():
    names = ["w[kg], net", "a b", "$x$", "<b>", "年", "*", "^a.*$", "nul\0"]
    X = pl.DataFrame({name: [i] for i, name in enumerate(names)})
    for form in (X, X.lazy(), pd.DataFrame(X.to_dict(as_series=False))):
        table = learn(form)
        assert table.schema.names == names
        assert_array_equal(values(table), [range(len(names))])


def test_pandas_labels_need_not_be_strings():
    X = pd.DataFrame([[1, 2, 3]], columns=[1, 2020, 0])
    fitted = learn(X, ignore=[1])
    assert fitted.schema.names == ["2020", "0"]
    assert_array_equal(predict(X[[0, 2020]], fitted), [[2, 3]])
    X.columns = pd.MultiIndex.from_tuples([("a", "min"), ("a", "max"), ("b", "")])
    assert_array_equal(predict(X.iloc[:, ::-1], learn(X)), [[1, 2, 3]])


KINDS = {"numeric": 1.5, "text": "a", "datetime": dt.date(2020, 1, 1), "duration": dt.timedelta(1)}


@pytest.mark.parametrize("before", KINDS)
@pytest.mark.parametrize("after", KINDS)
def test_a_changed_type_is_an_error_unless_the_column_is_empty(before, after):
    fitted, X = learn(column([KINDS[before]])), column([None, KINDS[after]])
    for empty in (X[:1], column([None]), pandas_column([None]), arrow_column([None])):
        assert_array_equal(predict(empty, fitted), [[NAN]])
    if before != after:
        with pytest.raises(TypeError, match=f"'x' was {before} in training, but is {after}"):
            predict(X, fitted)


def test_zero_rows_can_be_predicted_but_not_fitted():
    X = pl.DataFrame({"a": [1.0], "b": ["x"]}).with_columns(c=pl.col("b").cast(pl.Categorical))
    for empty in (X[:0], X[:0].to_pandas(), X[:0].to_arrow(), np.empty((0, 3))):
        assert predict(empty, learn(X)).shape == (0, 3)
        with pytest.raises(ValueError, match="0 sample"):
            learn(empty)


def test_zero_rows_of_numbers():
    assert predict(np.ones((5, 3))[:0], learn(np.ones((1, 3)))).shape == (0, 3)


def test_named_arguments_are_not_features():
    X = pl.DataFrame({"a": [1, 2], "y": [3, 4], "w": [5, 6], "b": [7, 8], "id": [[1], [2]]})
    arguments = {"y": "y", "sample_weight": "w", "groups": None}
    rows = read_training(X, arguments, ignore=["id"], threads=1)
    assert rows.table.schema.names == ["a", "b"]
    for read in (rows, read_evaluation(X.lazy(), arguments, rows.table.schema, threads=1)):
        assert {key: each.column for key, each in read.per_row.items()} == {
            "y": "y",
            "sample_weight": "w",
        }
        assert_array_equal(read.per_row["sample_weight"].weights(), [5, 6])
    assert learn(X, features=["b", "a"]).schema.names == ["b", "a"]


def test_a_lazy_query_runs_once():
    runs = []

    def shuffle(frame):
        runs.append(len(frame))
        return frame.sample(fraction=1, shuffle=True, seed=len(runs))

    query = pl.LazyFrame({"x": range(50), "y": range(50)}).map_batches(shuffle)
    rows = read_training(query, {"y": "y"}, threads=1)
    assert runs == [50]
    assert_array_equal(rows.table.values(0), rows.per_row["y"].numbers())


@pytest.mark.parametrize("form", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"]])
def test_a_leaked_target_is_an_error(form, labels):
    X = form({"x": range(200), "label": labels * 100})
    for table, y in ((X[:4], X[:4]["label"]), (X, X["label"].to_numpy())):
        with pytest.raises(ValueError, match=r"'label'.*ignore="):
            read_training(table, {"y": y}, threads=1)
        assert read_training(table, {"y": y}, ignore="label", threads=1).table.schema.names == ["x"]
    assert read_training(X[:4], {"y": labels * 2}, threads=1).table.n_rows == 4


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        (np.ones(3), {}, ValueError, "Reshape your data"),
        (np.ones((3, 0)), {}, ValueError, r"0 feature\(s\) \(shape=\(3, 0\)\)"),
        (np.ones((3, 1), complex), {}, ValueError, "Complex data not supported"),
        ([[1], [1, 2]], {}, ValueError, "not rectangular"),
        ([[1], ["a"]], {}, TypeError, "'x0' holds int and str"),
        ([[1], [{}]], {}, TypeError, "argument must be .* string.* number"),
        ("rows.csv", {}, TypeError, "not str"),
        (scipy.sparse.coo_array(np.ones(3)), {}, ValueError, "Reshape your data"),
        (scipy.sparse.eye(2, dtype=complex), {}, ValueError, "Complex data not supported"),
        (column([[[1]]]), {}, TypeError, "'x' has the type List.*ignore="),
        (arrow_column([[[1]]]), {}, TypeError, "'x' has the type list"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, ValueError, "2 columns named 'a'"),
        (column([1]), {"ignore": ["xx"]}, ValueError, "'xx'.*Did you mean 'x'"),
        (column([1]), {"ignore": ["x"]}, ValueError, "0 feature"),
        (column([1]), {"features": ["x", "x"]}, ValueError, "more than once"),
        (column([1]), {"categorical_features": [1]}, ValueError, "position 1"),
        (np.ones((1, 2)), {"ignore": [0]}, ValueError, "X is an array"),
    ],
)
def test_bad_features(X, options, error, message):
    with pytest.raises(error, match=message):
        learn(X, **options)


@pytest.mark.parametrize(
    "y",
    [
        [10, NAN, 10],
        [10, None, 10],
        ["a", None, "b"],
        np.ma.array([1, 2, 3], mask=[0, 1, 0]),
        pl.Series([True, None, False]),
        pl.Series([1.0, NAN, 2.0]),
        pd.Series([1, None, 2], dtype="Int64"),
        pd.Series(["a", None, "b"], dtype="category"),
    ],
)
def test_a_missing_target_names_its_row(y):
    for read in (target(y).numbers, target(y).classes):
        with pytest.raises(ValueError, match=r"1 missing value.*row 1\b"):
            read()


@pytest.mark.parametrize(
    ("y", "method", "message"),
    [
        ([1, np.inf], "numbers", "infinite value, the first in row 1"),
        ([1, np.inf], "classes", "infinite"),
        (pl.Series("price", ["a"]), "numbers", "target 'price' must be numeric"),
        ([1, 0, -1], "weights", "negative value, the first in row 2"),
        ([0, 0], "weights", "zero"),
        ([0.5, 1], "classes", "Unknown label type: continuous"),
        (np.arange(65_536), "classes", "65,536 classes"),
        (np.ones((2, 2)), "numbers", "1d array"),
    ],
)
def test_bad_per_row_values(y, method, message):
    with pytest.raises(ValueError, match=message):
        getattr(target(y), method)()


def test_lengths_must_agree():
    with pytest.raises(ValueError, match="X has 2 rows, but sample_weight has 3"):
        read_training(np.ones((2, 1)), {"sample_weight": [1, 1, 1]}, threads=1)


@pytest.mark.parametrize("y", [np.array([[1], [2]]), column([1, 2]), pandas_column([1, 2])])
def test_a_column_vector_warns(y):
    with pytest.warns(DataConversionWarning, match="A column-vector y"):
        assert_array_equal(target(y).numbers(), [1, 2])


@pytest.mark.parametrize(
    ("y", "dtype"),
    [
        (np.array([9, -1, 9], np.int8), np.int8),
        (np.array([2.0, 1.0, 2.0], np.float32), np.float32),
        (np.array(["b", "a", "b"]), "U1"),
        (pl.Series([True, False, True]), bool),
        (pl.Series(["b", "a", "b"], dtype=pl.Enum(["z", "b", "a"])), object),
        (pd.Series(["b", "a", "b"], dtype="category"), object),
        (pd.Series([7, 3, 7], dtype="category"), np.int64),
        (pd.Series([True, False, True], dtype="boolean"), bool),
        (["b", "a", "b"], object),
    ],
)
def test_classes_keep_their_labels(y, dtype):
    classes, codes = target(y).classes()
    assert (classes.dtype, codes.dtype) == (dtype, np.uint16)
    assert classes[codes].tolist() == list(y)
    assert_array_equal(codes, [1, 0, 1])
    assert_array_equal(target(y[:1]).codes_in(classes), [1])
    with pytest.raises(ValueError, match="class 'new'"):
        target(["new"]).codes_in(classes)


def test_many_text_labels_need_no_python_strings():
    y = target(pl.Series(["yes", "no"]).sample(1_000_000, with_replacement=True, seed=0))
    tracemalloc.start()
    classes, codes = y.classes()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(classes[codes], y.values)
    assert peak < 2 * codes.nbytes


def run(script):
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_arrays_import_no_other_library():
    run("""
import sys
from hornbeam._input import read_training
read_training([[1, None]], {"y": [1]}, threads=1).per_row["y"].classes()
assert not {"polars", "pandas", "sklearn"} & set(sys.modules)
""")


def test_pandas_works_without_pyarrow():
    run("""
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from hornbeam._input import read_training
X = pd.DataFrame({"a": ["y", "x"], "b": pd.Categorical(["y", "x"]), "c": pd.array([1, 0])})
X["d"] = pd.to_datetime([1, 0], unit="s", utc=True)
table = read_training(X, {}, threads=1).table
assert [table.values(j).tolist() for j in range(4)] == [[1, 0]] * 4
""")


@pytest.mark.parametrize("rows", [slice(0, 1), slice(1, 2), slice(0, 3)])
def test_a_few_rows_of_pandas_read_as_they_do_among_many(rows):
    columns = {
        "narrow": np.array([0.1, NAN, -np.inf], np.float32),
        "id": [2**62, 2**62 + 1, -1],
        "unsigned": np.array([2**64 - 1, 0, 7], np.uint64),
        "flag": [True, False, True],
        "text": pd.array(["b", None, "a"], dtype="string"),
        "level": pd.Categorical(["z", None, "y"], categories=["z", "unused", "y"]),
        "objects": np.array([1.5, None, 2], dtype=object),
    }
    many = pd.concat([pd.DataFrame(columns)] * 20)
    fitted = learn(many, categorical_features=["id"])
    assert_array_equal(predict(many[rows], fitted), values(fitted)[rows])
    assert learn(many[:3], categorical_features=["id"]).schema == fitted.schema


ROW_COLUMNS = {
    "float": np.array([0.1, NAN, -0.0]),
    "narrow": np.array([0.1, NAN, 3], np.float32),
    "id": [2**62, 2**62 + 1, -1],
    "flag": [True, False, True],
    "nullable": pd.array([2**62 + 1, None, 2**62], dtype="Int64"),
    "text": ["b", None, "a"],
    "parsed": ["2020-01-02", None, "2021-03-04"],
    "integer levels": pd.Categorical([2**62 + 1, None, 2**62]),
    "boolean levels": pd.Categorical([False, None, True]),
    "float levels": pd.Categorical([0.5, None, 2.0]),
    "mixed levels": pd.Categorical([1, None, "a"]),
    "date levels": pd.Categorical(pd.to_datetime(["2020-01-02", None, "2021-03-04"])),
    "instant": pd.to_datetime([1_001, None, 5], utc=True).tz_convert("Asia/Tokyo"),
    "span": pd.to_timedelta([1_001, None, 5]),
    "period": pd.PeriodIndex(["2020-01", None, "2021-03"], freq="M"),
    "time": pd.arrays.ArrowExtensionArray(pa.array([1_001, None, 5], pa.time64("ns"))),
    "tags": [["a", "b"], None, ["b"]],
}


@pytest.mark.parametrize("name", ROW_COLUMNS)
def test_one_row_of_pandas_keeps_its_values_beside_any_other_type(name):
    """pandas casts a row to the type that its columns have in common."""
    for other in name, "narrow", "id", "flag", "nullable", "text":
        many = pd.concat([pd.DataFrame({key: ROW_COLUMNS[key] for key in (name, other)})] * 20)
        fitted = learn(many, categorical_features=[key for key in many if key == "id"])
        for row in range(3):
            table = read_prediction(many.iloc[[row], ::-1], fitted.schema, threads=1)
            for at in range(fitted.schema.width):
                assert_array_equal(table.values(at), fitted.values(at, row, row + 1), other)


def test_one_row_of_pandas_ignores_a_date_that_python_cannot_hold():
    fitted = learn(pd.DataFrame({"a": [1.0, 2.0]}))
    far = pd.arrays.ArrowExtensionArray(pa.array([2**31 - 1], pa.date32()))
    table = read_prediction(pd.DataFrame({"a": [1.5], "far": far}), fitted.schema, threads=1)
    assert table.values(0).tolist() == [1.5]


def test_one_row_of_pandas_is_refused_as_many_are():
    fitted = learn(pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"]}))
    with pytest.raises(ValueError, match="2 columns named 'a'"):
        predict(pd.DataFrame([[1.0, 2.0, "x"]], columns=list("aab")), fitted)
    with pytest.raises(TypeError, match="column 'a'"):
        predict(pd.DataFrame({"a": [{}], "b": ["x"]}), fitted)


def test_pandas_floats_are_matched_by_name_and_not_by_place():
    X = pd.DataFrame(np.arange(10.0).reshape(2, 5), columns=list("abcde"))
    assert_array_equal(values(learn(X, features=["e", "b"])), X[["e", "b"]])
    for frame in (X, X[list("ebcda")]):
        assert_array_equal(predict(frame, learn(X)), X)
