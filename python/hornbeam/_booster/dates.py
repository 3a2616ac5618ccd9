"""What a booster takes from a table's date columns."""

import datetime as dt

from hornbeam import _core
from hornbeam._booster.derived import named_dates
from hornbeam._booster.trainer import Job
from hornbeam._booster.tuning.large import is_large
from hornbeam._input.frames import Frame
from hornbeam._shards.size import Size


def zone_names(frame: Frame, schema: _core.Schema) -> dict[int, str]:
    """The time zone of each date feature that has one, by position."""
    names, kinds = schema.names, schema.kinds
    dates = (at for at, kind in enumerate(kinds) if kind == "datetime" and names[at] in frame)
    return {at: _zone_name(zone) for at in dates if (zone := frame.time_zone(names[at]))}


def _zone_name(zone: str | dt.tzinfo) -> str:
    """A zone that the core does not know, such as the machine's own, is taken as UTC."""
    if isinstance(zone, dt.tzinfo) and (offset := zone.utcoffset(None)) is not None:
        zone = dt.datetime(2000, 1, 1, tzinfo=dt.timezone(offset)).strftime("%z")
    # dateutil keeps only the path of the zone's file.
    name = str(getattr(zone, "_filename", zone)).rpartition("zoneinfo/")[2]
    return name if _core.is_time_zone(name) else "UTC"


def keeps_time(job: Job, frame: Frame, name: str, is_listed: bool, has_sets: bool) -> bool:
    """Whether the column that `time` names may be a feature too.

    `is_listed` says whether `features` was given. It still has to list the column.
    """
    if not frame.holds_dates(name):
        return False
    if job.earlier is not None:
        return name in job.earlier._schema.names
    if not job.is_self_tuning:
        return is_listed or name in named_dates(job.given)
    # Such a fit may run from shards, which leave the column out, and must give the same model.
    n_rows = len(frame) if has_sets else 0
    return not is_large(Size(n_rows, n_rows * len(frame.names)))
