"""UTC offsets and local times, computed from the time zone database.

A timestamp is seconds since 1970 in UTC. Its *local time* is the wall-clock time in its zone, counted likewise.
"""

import bisect
import datetime

import numpy as np

from betahat.arrays import Array
from betahat.sources.ids import format_levels
from betahat.sources.key_types import load_time_zone

SECONDS_PER_DAY = 86_400
EPOCH = datetime.datetime(1970, 1, 1)
_MIN_DAY = -719_000
_MAX_DAY = 2_932_000
"""With `_MIN_DAY`, the range of days since 1970 that `datetime` can represent in every zone."""


def tabulate_offsets(days: Array, zone: datetime.tzinfo, is_local: bool) -> tuple[list[int], list[float]]:
    """Return the times within `days` at which the UTC offset of `zone` changes, and the offsets between those times.

    There is one more offset than there are transitions. `is_local` says whether the times are local or in UTC.
    """

    def get_offset(seconds: int) -> float:
        moment = (EPOCH + datetime.timedelta(seconds=seconds)).replace(tzinfo=zone)
        if not is_local:
            moment = moment.replace(tzinfo=datetime.UTC).astimezone(zone)
        offset = moment.utcoffset()
        return offset.total_seconds() if offset else 0.0

    day_starts = (np.unique(days.clip(_MIN_DAY, _MAX_DAY)).astype(np.int64) * SECONDS_PER_DAY).tolist()
    transitions: list[int] = []
    offsets = [get_offset(day_starts[0] if day_starts else 0)]
    for day_start in day_starts:
        day_seconds = range(day_start, day_start + SECONDS_PER_DAY)
        first_offset = get_offset(day_seconds[0])
        last_offset = get_offset(day_seconds[-1])
        if first_offset != offsets[-1]:
            transitions.append(day_start)
            offsets.append(first_offset)
        if last_offset != first_offset:
            index = bisect.bisect_left(day_seconds, True, key=lambda second: get_offset(second) == last_offset)
            transitions.append(day_start + index)
            offsets.append(last_offset)
    return transitions, offsets


def format_local_times(instants: Array, zone_name: str) -> list[str]:
    """Label UTC `instants` by their local times. The second occurrence of an ambiguous time ends with its offset."""
    zone = load_time_zone(zone_name)
    moments = [moment.replace(tzinfo=datetime.UTC).astimezone(zone) for moment in instants.astype("M8[us]").tolist()]
    offsets = np.array([moment.utcoffset() for moment in moments], dtype="m8[s]")
    labels = format_levels(instants + offsets)
    return [f"{label}{moment:%z}" if moment.fold else label for label, moment in zip(labels, moments, strict=True)]
