"""Time zones: those of dates, and those in the labels of a pandas category of datetimes."""

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeGuard

from hornbeam import _core
from hornbeam._input.frames import Frame
from hornbeam._input.vectors import Dictionary, Vector, is_instance, series_of


def zone_names(frame: Frame, schema: _core.Schema) -> dict[str, str]:
    """The time zone of each date feature that has one, by name."""
    kinds = zip(schema.names, schema.kinds, strict=True)
    dates = (name for name, kind in kinds if kind == "datetime" and name in frame)
    return {name: _zone_name(zone) for name in dates if (zone := frame.time_zone(name))}


def _zone_name(zone: str | dt.tzinfo) -> str:
    """A zone that the core does not know, such as the machine's own, is taken as UTC."""
    if isinstance(zone, dt.tzinfo) and (offset := zone.utcoffset(None)) is not None:
        zone = dt.datetime(2000, 1, 1, tzinfo=dt.timezone(offset)).strftime("%z")
    # dateutil keeps only the path of the zone's file.
    name = str(getattr(zone, "_filename", zone)).rpartition("zoneinfo/")[2]
    return name if _core.is_time_zone(name) else "UTC"


def has_datetime_levels(vector: Vector) -> TypeGuard[Dictionary]:
    return isinstance(vector, Dictionary) and vector.of_datetimes


def in_zone_of(levels: Sequence[str], datetimes: Dictionary) -> Dictionary:
    """A category of datetimes, spelt as the levels of the same instants are."""
    known, labels = set(levels), datetimes.strings.to_list()
    if known.issuperset(labels):
        return datetimes
    by_instant = {_instant(level): level for level in sorted(known)}
    labels = [each if each in known else by_instant.get(_instant(each), each) for each in labels]
    return replace(datetimes, strings=series_of(labels, {str}, "a category of datetimes"))


def _instant(label: str) -> object:
    """Without a zone it is taken as UTC. A label that is not a datetime stands for itself."""
    import pandas as pd

    try:
        moment = pd.Timestamp(label)
    except ValueError:
        return label
    return moment if moment.tzinfo is None else moment.tz_convert(None)


class FirstZones:
    """Moves each category of datetimes to the zone that it had in the first batch."""

    def __init__(self) -> None:
        self._zones: dict[str, Any] = {}

    def applied(self, X: Any) -> Any:
        if not (isinstance(X, Frame) and is_instance(X.table, "pandas", "DataFrame")):
            return X
        import pandas as pd

        for at, levels in _datetime_levels(X.table):
            zone = self._zones.setdefault(X.names[at], levels.tz)
            if str(zone) != str(levels.tz):
                table, moved = X.table.copy(deep=False), pd.to_datetime(levels, utc=True)
                table.isetitem(
                    at, table.iloc[:, at].array.rename_categories(moved.tz_convert(zone))
                )
                X = Frame(table, X.keys)
        return X


def _datetime_levels(table: Any) -> Iterator[tuple[int, Any]]:
    import pandas as pd

    for at, dtype in enumerate(table.dtypes):
        levels = getattr(dtype, "categories", None)
        if isinstance(levels, pd.DatetimeIndex) and len(levels):
            yield at, levels
