"""Compiled sampling and shading functions that the ground and quad rasterizers share."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

compiled = njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
inlined = njit(fastmath=True, error_model="numpy", inline="always")

NOISE_TEXTURE = 1
"""The index of the texture whose channels are three independent smooth noise fields."""


class Texels(NamedTuple):
    """All textures with their mip levels, as premultiplied RGBA packed in one array."""

    packed: np.ndarray
    starts: np.ndarray
    """(texture, level) → index in `packed`."""
    levels: np.ndarray
    """Log2 of each texture's side."""
    gains: np.ndarray
    """(texture, channel) → the gain that normalizes its mean to 1."""


@inlined
def clamp_unit(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@inlined
def compute_coverage(position: float, low: float, high: float, footprint: float) -> float:
    """Returns the fraction of a pixel of width `footprint` at `position` that lies between `low` and `high`."""
    return clamp_unit((min(position + footprint / 2, high) - max(position - footprint / 2, low)) / footprint)


@inlined
def compute_dash_coverage(position: float, duty: float, footprint: float) -> float:
    """Returns the fraction of a pixel that dashes of period 1 and length `duty` cover."""
    low = position - footprint / 2
    high = position + footprint / 2
    period_count = math.floor(high) - math.floor(low)
    return (period_count * duty + min(high - math.floor(high), duty) - min(low - math.floor(low), duty)) / footprint


@inlined
def hash_index(index: int) -> float:
    """Returns a deterministic pseudo-random value from -1 to 1."""
    bits = (index * 2654435761) & 0xFFFFFFFF
    return (((bits ^ (bits >> 15)) * 40503 >> 7) & 1023) / 511.5 - 1


@inlined
def _mirror_index(index: int, side: int) -> int:
    return (index ^ -1 if index & side else index) & (side - 1)


@inlined
def _blend_texels(first: int, second: int, weight: int) -> int:
    """Interpolates all four 16-bit channels of two widened texels at once. `weight` is from 0 to 128."""
    return ((first * (128 - weight) + second * weight) >> 7) & 0x00FF00FF00FF00FF


@inlined
def _widen_texel(texel: int) -> int:
    wide = int(np.int64(texel))
    return (wide | wide << 24) & 0x00FF00FF00FF00FF


@inlined
def sample_texture(
    packed: np.ndarray, starts: np.ndarray, max_level: int, texture: int, u: float, v: float, footprint: float
) -> tuple[float, float, float, float]:
    """Returns RGBA from 0 to 1. The texture, of side 2**max_level, spans 0 to 1 and is mirrored beyond."""
    level = 0
    side = 1 << max_level
    while level < max_level and footprint * side > 1.5:
        level = level + 1
        side = side >> 1
    x = math.floor((u * side - 0.5) * 128)
    y = math.floor((v * side - 0.5) * 128)
    left = _mirror_index(x >> 7, side)
    right = _mirror_index((x >> 7) + 1, side)
    upper = starts[texture, level] + _mirror_index(y >> 7, side) * side
    lower = starts[texture, level] + _mirror_index((y >> 7) + 1, side) * side
    texel = _blend_texels(
        _blend_texels(_widen_texel(packed[upper + left]), _widen_texel(packed[upper + right]), x & 127),
        _blend_texels(_widen_texel(packed[lower + left]), _widen_texel(packed[lower + right]), x & 127),
        y & 127,
    )
    return (texel & 255) / 255, (texel >> 32 & 255) / 255, (texel >> 16 & 255) / 255, (texel >> 48 & 255) / 255


@inlined
def compute_headlight(headlight: float, range_m: float, depth_m: float, lateral_m: float) -> float:
    """Returns the headlight's irradiance at a point."""
    off_axis = lateral_m / (1.5 + 0.2 * depth_m)
    return headlight / ((1 + (depth_m / range_m) ** 2) * (1 + off_axis * off_axis))


@inlined
def compute_transmittance(depth_m: float, visibility_m: float) -> float:
    """Returns the fraction of light that passes the haze: a cheap approximation of an exponential."""
    return 1 / (1 + depth_m / visibility_m * (1 + depth_m / visibility_m))
