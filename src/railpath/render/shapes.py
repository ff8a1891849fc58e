"""The three primitives of every scene, and its lighting."""

from collections.abc import Sequence
from typing import NamedTuple, get_args, get_type_hints

import numpy as np

from railpath.randomness import Color

Vector = tuple[float, float, float]
FAR_M = 1e5
WHITE_TEXTURE = 0
"""The index of the uniform white texture."""


class Strip(NamedTuple):
    """A flat band along a line: ballast, sleepers, a road or a marking. Later strips are drawn over earlier ones."""

    line: int
    left_m: float
    right_m: float
    color: Color
    texture: int = WHITE_TEXTURE
    tile_m: float = 4.0
    start_m: float = -FAR_M
    end_m: float = FAR_M
    depth_m: float = 0.17
    """Below the rail heads. A strip at less than 5 cm hides the sides of the rails."""
    opacity: float = 1.0
    edge_noise_m: float = 0.0
    hole_fraction: float = 0.0
    """The approximate fraction that is transparent, in patches of size `patch_m`."""
    patch_m: float = 1.0
    period_m: float = 0.0
    """Above zero, the strip is dashed: `duty` of each period is drawn, from `phase` on."""
    duty: float = 0.5
    phase: float = 0.0
    dash_jitter: float = 0.0
    """The amplitude of the dashes' random variation in brightness and length."""


class Bar(NamedTuple):
    """A raised band along a line: a rail, a kerb, a pipe."""

    line: int
    offset_m: float
    width_m: float
    top_color: Color
    side: Color
    start_m: float = -FAR_M
    end_m: float = FAR_M
    height_m: float = 0.16
    raised_m: float = 0.0
    polished_fraction: float = 0.0
    """The fraction of the top's width that reflects the sky."""
    lateral_slope: float = 0.0
    """The change of `offset_m` for each metre from `start_m`, for a switch blade."""


class Quad(NamedTuple):
    """A textured parallelogram anywhere in space."""

    corner_m: Vector
    across_m: Vector
    up_m: Vector
    color: Color
    texture: int = WHITE_TEXTURE
    repeat: tuple[float, float] = (1.0, 1.0)
    shift: tuple[float, float] = (0.0, 0.0)
    glow: float = 0.0
    casts_shadow: bool = True


class Light(NamedTuple):
    ambient: Color
    sun: Color
    shadow: tuple[float, float]
    """The shadow's offset in x and z for each metre of height."""
    haze: Color
    zenith: Color
    visibility_m: float
    cloud_cover: float
    headlight: float
    headlight_range_m: float
    specular: Color
    """The color that polished steel reflects."""
    motion_blur_m: float
    """The distance that the camera moves during the exposure."""
    stretch: float
    """Below 1, ground textures are elongated along z, which approximates their relief seen from a low angle."""


def to_structured_array(shape_type: type[tuple], shapes: Sequence[tuple]) -> np.ndarray:
    """Returns `shapes` as a structured array, which compiled code reads by field name."""
    fields = []
    for name, hint in get_type_hints(shape_type).items():
        dtype = {int: "i8", bool: "?"}.get(hint, "f8")
        length = len(get_args(hint))
        fields.append((name, dtype, (length,) if length else ()))
    return np.array([tuple(shape) for shape in shapes], np.dtype(fields, align=True))
