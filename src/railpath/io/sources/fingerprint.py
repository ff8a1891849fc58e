"""A frame's fingerprint: 48 gray levels that identify its content, also after resizing or re-encoding."""

import base64

import cv2
import numpy as np

from railpath.structures.arrays import Image

FINGERPRINT_KEY = "fingerprint"
"""The record key."""
GRID_SIZE = (8, 6)
SAMPLES_PER_CELL = 16
"""Along each side of a grid cell."""
MAX_MEAN_DIFFERENCE = 3.0
"""In gray levels, between two fingerprints of one frame."""


def compute_fingerprint(image: Image) -> str:
    """Returns the mean gray level of each grid cell, in Base64. `image` is the whole frame at any size."""
    samples = cv2.resize(image, (GRID_SIZE[0] * SAMPLES_PER_CELL, GRID_SIZE[1] * SAMPLES_PER_CELL))
    levels = cv2.resize(cv2.cvtColor(samples, cv2.COLOR_RGB2GRAY), GRID_SIZE, interpolation=cv2.INTER_AREA)
    return base64.b64encode(levels.tobytes()).decode()


def decode_fingerprint(fingerprint: str) -> np.ndarray:
    """Returns the gray levels. Raises TypeError or ValueError if `fingerprint` is malformed."""
    return np.frombuffer(base64.b64decode(fingerprint), np.uint8).reshape(GRID_SIZE[::-1]).astype(float)


def matches_fingerprint(image: Image, fingerprint: str) -> bool:
    difference = decode_fingerprint(compute_fingerprint(image)) - decode_fingerprint(fingerprint)
    return bool(abs(difference).mean() <= MAX_MEAN_DIFFERENCE)
