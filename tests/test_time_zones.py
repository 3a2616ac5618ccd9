"""A time zone changes no instant, in a category too."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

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
