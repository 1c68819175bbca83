"""A cache of what cacheable expressions compile to, shared by all batches and fits.

An expression is cacheable if its nodes depend only on the schema of its columns: their kinds and factor levels.
An entry is keyed by that schema, so it never stands in for reading the values.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from betahat import _core
from betahat.arrays import Codes
from betahat.expression.compiler import Compiler
from betahat.expression.plan import Plan

T = TypeVar("T")

MAX_ENTRIES = 256
MAX_CACHED_COLUMNS = 128
MAX_CACHED_LEVELS = 64
"""Past these limits, compiling costs little beside the fit, and an entry would be large."""
_NUMERIC_KINDS = frozenset(("number", "float32", "uint64", "boolean"))

_entries: dict[Hashable, Any] = {}
"""Each key starts with the kind of its entry, so that the keys of different callers cannot collide."""


class Schema(NamedTuple):
    """Of the columns of one batch."""

    key: Hashable
    """Equal for batches that can share programs."""
    inputs: dict[str | None, _core.Column]
    """Each column as a program reads it: its numbers, or a factor's codes."""
    factor_codes: list[Codes]
    level_counts: list[int]


def _describe_schema(compiler: Compiler) -> Schema | None:
    if len(compiler.columns) > MAX_CACHED_COLUMNS or compiler.transform_state.times:
        return None
    entries: list[Hashable] = []
    inputs: dict[str | None, _core.Column] = {}
    factor_codes = []
    level_counts = []
    for name in sorted(compiler.columns):
        column = compiler.batch.get_column(name)
        if column.kind in _NUMERIC_KINDS:
            entries.append((name, column.kind))
            inputs[name] = column.data
            continue
        if not column.is_factor:
            return None
        codes, (keys,), has_missing = column.get_ids()
        declared_levels = column.declared_levels
        if len(keys) > MAX_CACHED_LEVELS or len(declared_levels or ()) > MAX_CACHED_LEVELS:
            return None
        declared_levels = None if declared_levels is None else tuple(declared_levels)
        entries.append((name, column.kind, keys.dtype, tuple(keys.tolist()), has_missing, declared_levels))
        inputs[name] = _core.Column.from_numpy(codes, None, -1 if has_missing else None)
        factor_codes.append(codes)
        level_counts.append(len(keys))
    return Schema(tuple(entries), inputs, factor_codes, level_counts)


def get_schema(compiler: Compiler) -> Schema | None:
    """`None` if what is compiled from the compiler's columns cannot be cached."""
    return compiler.get_or_compute("schema", _describe_schema)


def _store(key: Hashable, value: object) -> None:
    if len(_entries) >= MAX_ENTRIES:
        _entries.clear()  # Unlike the eviction of one entry, this needs no lock.
    _entries[key] = value


def get_or_build(key: Hashable, build: Callable[[], T]) -> T:
    """`key` includes the schema, and everything else that `build` depends on."""
    value: T | None = _entries.get(("value", key))
    if value is None:
        value = build()
        _store(("value", key), value)
    return value


def get_or_compile_plan(compiler: Compiler, key: Hashable | None, compile_plan: Callable[[Compiler], Plan]) -> Plan:
    """`key` identifies the cacheable expressions that `compile_plan` compiles. For other expressions it is `None`."""
    schema = None if key is None else get_schema(compiler)
    if schema is None:
        return compile_plan(compiler)
    program = _entries.get(("program", key, schema.key))
    if program is not None:
        return Plan(program, list(map(schema.inputs.__getitem__, program.input_names)), compiler.batch)
    plan = compile_plan(compiler)
    if None not in plan.program.input_names:
        _store(("program", key, schema.key), plan.program)
    return plan
