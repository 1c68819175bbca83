"""The "absorbed" field of a saved fit."""

from typing import Any

import numpy as np

from betahat._core import EffectTable
from betahat.arrays import Array
from betahat.design.design import Design
from betahat.design.logical_plan import EffectLevels
from betahat.estimation.fixed_effects import EffectStructure, FixedEffects
from betahat.serialization.basis import Basis
from betahat.serialization.fields import Field, encode_array, encode_key_array, encode_number
from betahat.serialization.key_values import decode_key_type, encode_key_values
from betahat.sources.ids import encode_union
from betahat.sources.key_types import KeyType

_MAX_PROJECTIONS = 4
_MAX_LEVELS = 2**31 - 1


def encode_fixed_effects(fixed_effects: FixedEffects, basis: Basis) -> dict[str, Any]:
    return {
        "rank": fixed_effects.rank,
        "singletons": fixed_effects.singleton_count,
        "tss": encode_number(fixed_effects.tss),
        "norms": basis.encode_vector(fixed_effects.norms),
        "effects": [_encode_effect(fixed_effects, index, basis) for index in range(len(fixed_effects.levels))],
    }


def _encode_effect(fixed_effects: FixedEffects, effect_index: int, basis: Basis) -> dict[str, Any]:
    levels = fixed_effects.levels[effect_index]
    structure = fixed_effects.structure
    tables = [table for table in fixed_effects.tables if table.effect_index == effect_index]
    components = None
    if effect_index > 0:
        first_components, effect_components = structure.components[effect_index - 1]
        components = {"first": encode_array(first_components, "<u4"), "own": encode_array(effect_components, "<u4")}
    return {
        "levels": len(levels.weights),
        "keys": list(map(encode_key_array, levels.keys)),
        "values": list(map(encode_key_values, levels.keys, fixed_effects.key_types[effect_index])),
        "weights": encode_array(levels.weights),
        "parts": [basis.encode_table(table, levels.weights > 0) for table in tables],
        "components": components,
        "null_vector": encode_array(structure.null_vector[effect_index]) if structure.components else None,
    }


def decode_fixed_effects(field: Field, design: Design, basis: Basis) -> FixedEffects:
    effects = design.terms.effects
    effect_fields = field["effects"].read_exact_list(len(effects))
    levels = list(map(_decode_levels, effect_fields, map(len, effects)))
    level_counts = [len(effect_levels.weights) for effect_levels in levels]
    return FixedEffects(
        levels=levels,
        tables=_decode_tables(effect_fields, level_counts, basis),
        norms=basis.decode_vector(field["norms"], 0).tolist(),
        tss=field["tss"].read_finite(0),
        rank=field["rank"].read_integer(1, sum(level_counts)),
        singleton_count=field["singletons"].read_integer(),
        key_types=list(map(_decode_key_types, effect_fields, levels)),
        stored_structure=_decode_structure(effect_fields, level_counts),
    )


def _decode_levels(field: Field, column_count: int) -> EffectLevels:
    level_count = field["levels"].read_integer(1, _MAX_LEVELS)
    weights = field["weights"].read_floats(level_count, 0)
    keys = tuple(column.read_key_array(level_count) for column in field["keys"].read_exact_list(column_count))
    sorted_codes = np.sort(encode_union(keys).codes)
    field["keys"].require(np.array_equal(sorted_codes, np.arange(level_count)), "distinct and not missing")
    return EffectLevels(keys, weights)


def _decode_key_types(field: Field, levels: EffectLevels) -> tuple[KeyType, ...]:
    return tuple(map(decode_key_type, field["values"].read_exact_list(len(levels.keys)), levels.keys))


def _decode_tables(effect_fields: list[Field], level_counts: list[int], basis: Basis) -> list[EffectTable]:
    """In the order of the original fit, which is the order of summation: by projection, and then by effect."""
    projection_count = len(effect_fields[0]["parts"].read_list(_MAX_PROJECTIONS, 1))
    table_fields = [effect["parts"].read_exact_list(projection_count) for effect in effect_fields]
    return [
        basis.decode_table(table_fields[effect_index][projection_index], effect_index, level_count)
        for projection_index in range(projection_count)
        for effect_index, level_count in enumerate(level_counts)
    ]


def _decode_components(field: Field, first_level_count: int, level_count: int) -> tuple[Array, Array]:
    first_components = field["first"].read_array(first_level_count, "<u4")
    effect_components = field["own"].read_array(level_count, "<u4")
    is_in_range = first_components.max() < level_count and effect_components.max() < level_count
    field.require(is_in_range, "indices less than the number of levels")
    return first_components, effect_components


def _decode_structure(effect_fields: list[Field], level_counts: list[int]) -> EffectStructure:
    if len(effect_fields) == 1:
        return EffectStructure([], [])
    effects = list(zip(effect_fields, level_counts, strict=True))
    components = [_decode_components(effect["components"], level_counts[0], count) for effect, count in effects[1:]]
    null_vector = [effect["null_vector"].read_floats(count) for effect, count in effects]
    return EffectStructure(components, null_vector)
