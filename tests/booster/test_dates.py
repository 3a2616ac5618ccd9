"""Calendar columns, trends and recency, and how the booster that tunes itself chooses them."""

import datetime as dt
import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam as hb

R = hb.BoosterRegressor
# One tree that gives each distinct value of a column a leaf of its own.
MEMORISE = {
    "n_estimators": 1,
    "learning_rate": 1,
    "max_depth": 0,
    "reg_lambda": 0,
    "max_bin": 4096,
    "unused_features": ["at"],
}
AT = pl.col("at").dt
PARTS = {
    "time_of_day": AT.hour() + AT.minute() / 60,
    "hour": AT.hour(),
    "weekday": AT.weekday(),
    "day": AT.day(),
    "day_of_year": AT.ordinal_day(),
    "month": AT.month(),
    "year": AT.year(),
}
WEEK = np.array([0, 0, 0, 0, 1, 3, 2])


def instants(zone, seed=0, n=3000):
    quarters = np.random.default_rng(seed).integers(-35_000, 140_000, n)
    at = pl.Series("at", (quarters + 1_100_000) * 900_000).cast(pl.Datetime("ms", "UTC"))
    return at.dt.convert_time_zone(zone).to_frame()


def daily(mean, n=1200):
    rng, day = np.random.default_rng(0), np.arange(n)
    x, noise = rng.normal(size=(2, n))
    table = pl.DataFrame({"at": np.datetime64("2019-01-07") + day.astype("m8[D]"), "x": x})
    table = table.with_columns(y=mean(day, x) + noise)
    return table[: n * 4 // 5], table[n * 4 // 5 :]


def error(model, table):
    return np.sqrt(np.mean((model.predict(table) - table["y"].to_numpy()) ** 2))


def parts_of(model):
    return [each[2] for each in model.settings_["derived_columns"] if each[0] == "calendar"]


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Australia/Lord_Howe"])
@pytest.mark.parametrize("part", PARTS)
def test_a_part_is_that_of_polars_in_the_zone_of_training(part, zone):
    table = instants(zone, n=6000).with_columns(y=PARTS[part])
    model = R(**MEMORISE, derived_columns=[["calendar", "at", part]]).fit(table, "y")
    new = instants(zone, seed=1).with_columns(y=PARTS[part])
    assert error(model, new.with_columns(AT.convert_time_zone("Asia/Tokyo"))) < 1e-3
    cuts = model.model_.trees_to_frame()["threshold"].drop_nulls()
    assert table["y"].min() < cuts.min() < cuts.max() <= table["y"].max()


@pytest.mark.parametrize(
    "zone",
    [ZoneInfo("Europe/Paris"), "dateutil/Europe/Paris", dt.timezone(-dt.timedelta(hours=3.5))],
)
@pytest.mark.parametrize("arrow", [False, True])
def test_the_zones_of_pandas_and_arrow(zone, arrow):
    at = pd.Series(pd.date_range("2021-01-01", periods=2000, freq="285min", tz=zone))
    table = pd.DataFrame({"at": at, "y": at.dt.hour})
    if arrow:
        table = pytest.importorskip("pyarrow").Table.from_pandas(table)
    model = R(**MEMORISE, derived_columns=[["calendar", "at", "hour"]]).fit(table, "y")
    assert np.allclose(model.predict(table), at.dt.hour, atol=1e-3)


@pytest.mark.parametrize("part", ["weekday", "day", "month", "year"])
def test_far_and_missing_dates(part):
    days = [-719_162, 2_932_896, 2_932_897, 20_000_000, -20_000_000, 0, -1, None]
    table = pl.DataFrame({"at": pl.Series(days, dtype=pl.Int32).cast(pl.Date)})
    table = table.with_columns(y=PARTS[part].fill_null(-7))
    model = R(**MEMORISE, derived_columns=[["calendar", "at", part]]).fit(table, "y")
    assert error(model, table) < 0.1
    cuts = model.model_.trees_to_frame()["threshold"].drop_nulls()
    assert cuts.filter(cuts.is_finite()).max() <= table["y"].max()


def test_a_difference_goes_beyond_the_dates_of_training():
    waits = np.arange(200) % 9
    at = np.datetime64("2020-01-01") + np.arange(200).astype("m8[D]")
    table = pl.DataFrame({"at": at, "due": at + waits.astype("m8[D]"), "y": waits})
    settings = MEMORISE | {"unused_features": ["at", "due"]}
    model = R(**settings, derived_columns=[["difference", "due", "at"]]).fit(table, "y")
    assert error(model, table.with_columns(pl.col("at", "due") + dt.timedelta(9000))) < 1e-3


@pytest.fixture(scope="module")
def rising():
    train, test = daily(lambda day, x: day / 40 + WEEK[day % 7] + x - 20)
    return R(n_jobs=1).fit(train, "y", time="at"), train, test


def test_a_trend_goes_beyond_the_last_level(rising):
    model, _, test = rising
    # The last level would miss by 3.5, and the noise is 1.
    assert error(model, test) < 1.5
    assert "weekday" in parts_of(model)
    assert model.settings_["trend"]["rise"] == pytest.approx(24, rel=0.1)
    far = [model.predict({"at": dt.date(year, 1, 4), "x": 0}) for year in (2100, 9999)]
    assert np.all(np.abs(far) < 40)


def test_settings_and_threads_give_the_same_model(rising):
    model, train, test = rising
    for again in (R(**model.settings_), R(n_jobs=3)):
        assert (again.fit(train, "y", time="at").predict(test) == model.predict(test)).all()


def test_every_way_to_predict_agrees(rising, tmp_path):
    model, _, test = rising
    test = test.with_columns(pl.when(pl.col("x") < 1).then("at"))
    expected = model.predict(test)
    model.save(tmp_path / "model")
    for copy in (hb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict(test) == expected).all()
    assert (np.ravel([model.predict(row) for row in test.to_dicts()]) == expected).all()
    assert (test.select(model.expr()).to_series().to_numpy() == expected).all()
    assert np.allclose(model.shap_values(test).sum(axis=1) + model.expected_value_, expected)


def test_a_dict_reads_instants_as_a_frame_does():
    table = instants("America/New_York").with_columns(y=PARTS["time_of_day"] + PARTS["year"])
    model = R(n_estimators=20, derived_columns=[["calendar", "at", "hour"]]).fit(table, "y")
    naive = table.with_columns(AT.convert_time_zone("UTC").dt.replace_time_zone(None))
    for rows in (table, naive):
        assert (
            np.ravel([model.predict(row) for row in rows.to_dicts()]) == model.predict(table)
        ).all()


def test_noise_gets_nothing_and_one_year_gets_no_seasons():
    train, _ = daily(lambda day, x: 0 * x)
    settings = R().fit(train, "y", time="at").settings_
    assert settings["trend"] is settings["recency"] is None
    train, _ = daily(lambda day, x: WEEK[day % 7] + 5 * np.sin(day / 58), n=450)
    parts = parts_of(R().fit(train, "y", time="at"))
    assert "weekday" in parts
    assert "day_of_year" not in parts


def test_growth_gets_a_log_link_that_settings_repeat():
    train, test = daily(lambda day, x: 20 * np.exp(day / 600 + 0.2 * WEEK[day % 7]))
    model = R().fit(train, "y", time="at")
    assert model.settings_["objective"] == "poisson"
    assert error(model, test) < 0.1 * test["y"].mean()
    assert (
        R(**model.settings_).fit(train, "y", time="at").predict(test) == model.predict(test)
    ).all()


def test_parts_are_found_without_time():
    train, test = daily(lambda day, x: 2 * WEEK[day % 7] + x)
    assert error(R().fit(train.sample(fraction=1, shuffle=True, seed=0), "y"), test) < 1.15


def test_when_the_time_is_a_feature():
    train, _ = daily(lambda day, x: x, n=100)

    def names(model, table=train, **options):
        return list(model.fit(table, "y", time="at", **options).feature_names_in_)

    assert names(R()) == names(R(), train.lazy()) == names(R(), eval_set=[train]) == ["at", "x"]
    assert names(R(n_estimators=2, features=["at", "x"])) == ["at", "x"]
    assert names(R(ignore=["at"])) == names(plain := R(n_estimators=2)) == ["x"]
    assert names(R(), init_model=plain) == ["x"]
    assert names(R(), train.with_columns(pl.col("at").to_physical())) == ["x"]


def test_a_stream_beyond_memory_may_list_the_time_as_a_feature():
    table, new = daily(lambda day, x: x + day / 100)
    settings = {"n_estimators": 5, "features": ["at", "x"]}
    streamed = R(**settings, memory_limit="1kB").fit(table.lazy(), "y", time="at")
    assert (streamed.predict(new) == R(**settings).fit(table, "y", time="at").predict(new)).all()


def test_recency_is_a_weight():
    train, test = daily(lambda day, x: x * day / 300)
    seconds = train["at"].dt.epoch("s").to_numpy()
    recency = {"column": "at", "start": seconds[0], "end": seconds[-1], "power": 2}
    weights = 2.7 * np.linspace(0.1, 1, len(train)) ** 2
    expected = R(n_estimators=5).fit(train, "y", weights).predict(test)
    assert np.allclose(R(n_estimators=5, recency=recency).fit(train, "y").predict(test), expected)


def test_a_mistyped_last_target_is_still_capped():
    train, _ = daily(lambda day, x: x + 1e6 * (day == 239), n=300)
    with pytest.warns(UserWarning, match="row 239"):
        R().fit(train, "y", time="at")


LINE = {"column": "at", "start": 0, "end": 1, "level": 0, "rise": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"derived_columns": [["calendar", "x", "hour"]]}, "holds no dates"),
        ({"derived_columns": [["calendar", "at", "week"]]}, "a calendar part must be one of"),
        ({"trend": LINE | {"column": "x"}}, "holds no dates"),
        ({"trend": LINE | {"end": 0}}, "must start before its end"),
        ({"trend": LINE, "base_score": 1}, "leave out init_model and base_score"),
        ({"recency": 2}, "must be a dict with the keys"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        R(n_estimators=1, **settings).fit(daily(lambda day, x: x, n=20)[0], "y")


def test_dates_beside_an_embedding():
    train, test = (
        each.with_columns(pl.concat_arr("x", -pl.col("x")))
        for each in daily(lambda day, x: day / 40 + WEEK[day % 7] + x - 20)
    )
    assert error(R().fit(train, "y", time="at"), test) < 1.5
