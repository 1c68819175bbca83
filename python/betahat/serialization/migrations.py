"""Converts the fields of each older version of the format to those of the next version."""

import re
from collections.abc import Callable
from typing import Any

from betahat.serialization.fields import Field
from betahat.serialization.result import MAX_CLUSTER_DIMENSIONS

_MAX_LIST_LENGTH = 2**31
"""In effect no limit: the decoder validates each length after the migration."""

# The label of a clustered covariance in version 1: "clustered by firm (1,234 clusters) and year (30 clusters)".
# These belong to that version, so they must not follow a change in the labels of new fits.
_V1_LABEL_PREFIX = "clustered by "
_V1_LABEL_SUFFIX = " clusters)"
_V1_COUNT_PATTERN = re.compile(r" \(([1-9][0-9]{0,2}(?:,[0-9]{3}){0,4}) clusters\)(?: and |\Z)")


def _parse_v1_clusters(field: Field) -> list[dict[str, Any]]:
    """Return the "clusters" field for the label in `field`.

    A name may contain any text. One that contains a complete separator, such as " (5 clusters) and ", cannot be
    distinguished from two names, and is read as two.
    """
    label = field.read_text()
    *parts, unmatched_text = _V1_COUNT_PATTERN.split(
        label.removeprefix(_V1_LABEL_PREFIX), maxsplit=MAX_CLUSTER_DIMENSIONS
    )
    is_valid = label.startswith(_V1_LABEL_PREFIX) and label.endswith(_V1_LABEL_SUFFIX) and not unmatched_text
    field.require(is_valid, 'of the form "clustered by NAME (COUNT clusters)", with "and" between dimensions')
    names = parts[::2]
    counts = [int(text.replace(",", "")) for text in parts[1::2]]
    return [{"label": name, "count": count} for name, count in zip(names, counts, strict=True)]


def _migrate_from_v1(document: Field) -> None:
    """Add the fields of version 2, with the values that preserve the results that the fit had when it was saved."""
    design = document["design"].read_object()
    times = document["design"]["times"].read_object() if "times" in design else {}
    design["times"] = {
        name: {"kind": kind, "time_zone": "UTC" if kind == "timestamp" else None} for name, kind in times.items()
    }
    design["uses_stored_types"] = False

    document["solution"].read_object().update(rounding_sum_squares=0.0, inestimable=[])

    covariance = document["covariance"]
    clusters = _parse_v1_clusters(covariance["label"]) if covariance["kind"].value == "cluster" else []
    covariance.read_object().update(variance_floor=None, clusters=clusters)

    if not document["absorbed"].is_null:
        for effect in document["absorbed"]["effects"].read_list(_MAX_LIST_LENGTH):
            effect.read_object().update(values=[None for _ in effect["keys"].read_list(_MAX_LIST_LENGTH)])


MIGRATIONS: dict[int, Callable[[Field], None]] = {1: _migrate_from_v1}
"""By the version that they read. Each modifies the parsed document in place."""
