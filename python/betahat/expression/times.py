"""Dates and timestamps in expressions: literals, time zones, and new rows whose type differs from the fit's.

`time_zones` defines timestamps and local times.
"""

import datetime

from betahat.errors import BetahatError, FormulaError
from betahat.expression.compiler import Compiler
from betahat.expression.time_zones import EPOCH, SECONDS_PER_DAY, tabulate_offsets
from betahat.expression.values import TIME_KINDS, NumericColumn
from betahat.sources.column_types import is_all_missing
from betahat.sources.columns import Column, as_column
from betahat.sources.key_types import load_time_zone


def parse_time(text: str, template: NumericColumn) -> float:
    """Parse an ISO date or time into the unit of `template`. Text with no UTC offset is in the zone of `template`."""
    try:
        if text.count("-") < 2:
            raise ValueError
        moment = datetime.datetime.fromisoformat(text.strip())
    except ValueError:
        raise FormulaError(f'{text!r} is not a date. Write it as "2024-12-31".') from None
    since_epoch = moment.replace(tzinfo=None) - EPOCH
    if template.kind == "date":
        return since_epoch / datetime.timedelta(days=1)
    if moment.tzinfo is None and template.time_zone is not None:
        moment = moment.replace(tzinfo=load_time_zone(template.time_zone))
    utc_offset = moment.utcoffset() or datetime.timedelta()
    microseconds = (since_epoch - utc_offset) // datetime.timedelta(microseconds=1)
    # The same roundings as for the column's ticks, so that equal times are equal doubles.
    is_nanoseconds = template.column is not None and template.column.data.divisor == 1e9
    return float(microseconds * 1000) / 1e9 if is_nanoseconds else float(microseconds) / 1e6


def _compile_offset(compiler: Compiler, node: int, zone_name: str, is_local: bool) -> int:
    """Return a node with the UTC offset of each time, in seconds. `is_local` says whether `node` is a local time."""
    graph = compiler.graph
    zone = load_time_zone(zone_name)
    fixed_offset = zone.utcoffset(None)
    if fixed_offset is not None:
        return graph.add_constant(fixed_offset.total_seconds())
    day_node = graph.apply("floor", graph.apply_with_constant("/", node, SECONDS_PER_DAY))
    distinct_days = as_column(compiler.evaluate_node(day_node)).get_ids().keys[0]
    transitions, offsets = tabulate_offsets(distinct_days, zone, is_local)
    return graph.add_lookup(graph.add_interval(node, transitions), offsets)


def compile_local_seconds(compiler: Compiler, value: NumericColumn) -> int:
    """Return a node with the local time of a date or a timestamp, in seconds."""
    if value.kind == "date":
        return compiler.graph.apply_with_constant("*", value.node, SECONDS_PER_DAY)
    if value.time_zone is None:
        return value.node
    offset = _compile_offset(compiler, value.node, value.time_zone, is_local=False)
    return compiler.graph.apply("+", value.node, offset)


def convert_time(compiler: Compiler, value: NumericColumn, kind: str, time_zone: str | None) -> NumericColumn:
    """Convert `value` to `kind` in `time_zone`: the same instant if both have zones, otherwise the same local time."""
    if value.kind == kind and (value.time_zone is None) == (time_zone is None):
        return value._replace(time_zone=time_zone)
    graph = compiler.graph
    seconds = compile_local_seconds(compiler, value)
    if kind == "date":
        return NumericColumn(graph.apply_with_constant("/", seconds, SECONDS_PER_DAY), kind)
    if time_zone is not None:
        seconds = graph.apply("-", seconds, _compile_offset(compiler, seconds, time_zone, is_local=True))
    return NumericColumn(seconds, kind, None, time_zone)


def compile_time_column(compiler: Compiler, name: str, column: Column) -> NumericColumn:
    """Compile a column that holds times, or held them in fitting, in the unit and the zone that it had in fitting."""
    kind, time_zone = compiler.transform_state.get_time_type(name, column.kind, column.key_type.time_zone)
    node = compiler.graph.add_column(name, column.data)
    if column.kind in TIME_KINDS:
        return convert_time(
            compiler, NumericColumn(node, column.kind, column, column.key_type.time_zone), kind, time_zone
        )
    if not is_all_missing(column):
        raise BetahatError(
            f"Column {name!r} holds plain numbers, but held {kind}s when the model was fitted. Give it {kind}s, such"
            ' as np.datetime64("2024-12-31").'
        )
    return NumericColumn(node, kind, None, time_zone)
