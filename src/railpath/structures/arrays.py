"""Array types, and the conversion between the two representations of points."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Points = NDArray[np.complex128]
"""Positions or directions as x + iy, which NumPy processes several times as fast as (N, 2) pairs."""
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Image = NDArray[Any]
"""uint8 values. OpenCV's type stubs do not guarantee the dtype."""
Size = tuple[int, int]
"""Width, height."""


def to_pairs(points: Points) -> Array:
    return points[..., None].view(float)


def to_complex(pairs: Array) -> Points:
    return pairs.view(complex)[..., 0]
