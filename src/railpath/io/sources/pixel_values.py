"""Shared by the image readers: the size limit, and the conversion of 16-bit and float values to uint8."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from railpath.errors import InputError
from railpath.structures.arrays import Image

MAX_PIXELS = 160_000_000
TOO_LARGE_MESSAGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
FILL_GAP_FRACTION = 0.05
_WARNINGS_LOCK = threading.RLock()


def validate_image_size(name: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{name}: {TOO_LARGE_MESSAGE}")


@contextmanager
def suppress_header_warnings() -> Iterator[None]:
    """Suppresses warnings in the block. It holds a lock, since `catch_warnings` is not thread-safe."""
    with _WARNINGS_LOCK, warnings.catch_warnings(action="ignore"):
        yield


def mask_nodata(values: np.ndarray, nodata: float | None) -> np.ndarray:
    """Returns `values` with NaN in place of `nodata`. A uint8 array is unchanged, since it is not normalized."""
    if nodata is None or values.dtype == np.uint8:
        return values
    with np.errstate(over="ignore"):
        floats = values.astype(np.float32)
        floats[floats == np.float32(nodata)] = np.nan
    return floats


def compute_display_range(values: np.ndarray) -> tuple[float, float]:
    """Returns the values that map to black and to white. Non-finite values are ignored.

    Values within [0, 1] or [0, 255] keep that range. Any other range, such as a thermal camera's, is stretched.
    """
    step = 1 + max(values.shape) // 1000
    sample = (values[::step, ::step] if values.ndim == 3 else values).astype(np.float32)
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return 0, 255
    # Percentiles exclude a sensor's dead and hot pixels.
    low, high = np.percentile(_remove_fill_values(sample), (0.1, 99.9))
    if low >= 0 and high <= 255:
        return 0, 1 if high < 2 else 255
    return float(low), float(high)


def _remove_fill_values(sample: np.ndarray) -> np.ndarray:
    """Removes an undeclared nodata value, such as -9999, 0 or 65535.

    It is a minimum or maximum that a gap separates from the other values. A saturated sky has no such gap.
    """
    interior = sample[(sample > sample.min()) & (sample < sample.max())]
    if not interior.size or not np.ptp(interior):
        return sample
    margin = FILL_GAP_FRACTION * np.ptp(interior)
    return sample[(sample >= interior.min() - margin) & (sample <= interior.max() + margin)]


def normalize_to_bytes(values: np.ndarray, low: float, high: float) -> Image:
    """Maps `low` to 0 and `high` to 255. Non-finite values become 0."""
    scaled = np.nan_to_num(values.astype(np.float32), copy=False, nan=low, posinf=low, neginf=low)
    scaled.clip(low, high, out=scaled)
    scaled -= low
    scaled *= 255 / max(high - low, 1e-6)
    return scaled.round(out=scaled).astype(np.uint8)
