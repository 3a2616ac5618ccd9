"""A time zone changes no instant, in a category too."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import model_bytes

import hornbeam as hb

DAYS = pd.date_range("2024-01-01", periods=3, tz="UTC").repeat(20)
Y = np.repeat([0.0, 10, 5], 20)


def test_an_arrow_dictionary_of_timestamps_with_an_offset():
    def table(zone):
        return pa.table({"day": pa.array(DAYS).cast(pa.timestamp("us", zone)).dictionary_encode()})

    model = hb.DecisionTreeRegressor().fit(table("+05:30"), Y)
    assert np.allclose(model.predict(table("UTC")), Y)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "+05:30", None])
def test_a_category_of_datetimes_in_another_zone(zone):
    def table(zone):
        return pd.DataFrame({"day": pd.Categorical(DAYS.tz_convert(zone))})

    model = hb.DecisionTreeRegressor().fit(table("Europe/Paris"), Y)
    assert np.allclose(model.predict(table(zone)), Y)


def days(zone, ordered=False):
    day = pd.Categorical(DAYS.tz_convert(zone), ordered=ordered)
    return pd.DataFrame({"day": day, "y": Y if not ordered else np.sort(Y)})


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("limit", [None, 1])
@pytest.mark.parametrize("zones", [["Europe/Paris", "Asia/Tokyo", None], [None, "+05:30", "UTC"]])
def test_batches_and_evaluation_sets_in_other_zones(zones, limit, ordered):
    def fitted(zones):
        batches = [days(zone, ordered) for zone in zones]
        model = hb.BoosterRegressor(n_estimators=3, memory_limit=limit)
        model.set_params(monotone_constraints={"day": 1} if ordered else None)
        model.fit(iter(batches), "y", eval_set=[batches[-1]])
        assert all(batch.equals(days(z, ordered)) for batch, z in zip(batches, zones, strict=True))
        return model_bytes(model), model.evals_result_

    assert fitted(zones) == fitted(zones[:1] * 3)


def test_a_dataset_in_another_zone_than_its_reference():
    training = hb.Dataset(days("Europe/Paris"), "y")
    sets = [hb.Dataset(days(zone), "y", reference=training) for zone in ("Europe/Paris", "UTC")]
    model = hb.BoosterRegressor(n_estimators=3).fit(training, eval_set=sets)
    same, other = model.evals_result_.values()
    assert same == other


@pytest.mark.parametrize("form", [lambda table: table, lambda table: [table[:30], table[30:]]])
def test_a_model_is_continued_in_another_zone(form):
    first = hb.BoosterRegressor(n_estimators=2).fit(days("Europe/Paris"), "y")
    same, other = (
        model_bytes(
            hb.BoosterRegressor(n_estimators=2).fit(form(days(zone)), "y", init_model=first)
        )
        for zone in ("Europe/Paris", "Asia/Tokyo")
    )
    assert same == other
