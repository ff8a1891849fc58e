"""Finds the image region that the vehicle occludes, which is static while the ground moves."""

import cv2
import numpy as np

from railpath.structures.arrays import Array, Image, Mask

DETAIL_FRACTION = 0.01
"""The high-pass filter's sigma, as a fraction of the image width. Lower frequencies are lighting changes."""
MAX_STATIC_CHANGE_RATIO = 0.25
"""A pixel is static if its temporal deviation is below this fraction of the track's."""
MIN_TRACK_CHANGE = 1.0
"""The track's temporal deviation, in gray levels, below which the vehicle counts as stationary."""
MIN_HEIGHT_FRACTION = 0.015


def find_static_pixels(gray_images: list[Image], track: Mask) -> Mask | None:
    """Returns a mask of the pixels that are static in `gray_images`; None if the `track` mask is static too."""
    sigma_px = DETAIL_FRACTION * track.shape[1]
    mean = np.zeros(track.shape, np.float32)
    mean_square = np.zeros(track.shape, np.float32)
    for gray in gray_images:
        levels = cv2.GaussianBlur(gray.astype(np.float32), (0, 0), 1)
        detail = levels - cv2.GaussianBlur(levels, (0, 0), sigma_px)
        mean += detail / len(gray_images)
        mean_square += detail**2 / len(gray_images)
    # The closing fills in the rails, whose appearance does not change along the track.
    change = np.sqrt(np.maximum(mean_square - mean**2, 0))
    change = cv2.morphologyEx(change, cv2.MORPH_CLOSE, np.ones((1, 2 * round(3 * sigma_px) + 1), np.uint8))
    track_change = np.percentile(change[track], 75)
    return change < MAX_STATIC_CHANGE_RATIO * track_change if track_change >= MIN_TRACK_CHANGE else None


def trace_outline(is_static: Mask, horizon_row: float) -> Array:
    """Returns a polygon of the static pixels that are connected to the bottom edge; empty if there are none."""
    height, width = is_static.shape
    heights = np.cumprod(is_static[::-1], axis=0).sum(axis=0).clip(0, max(height - horizon_row, 0))
    heights = np.where(heights < MIN_HEIGHT_FRACTION * height, 0, heights)
    if not heights.any():
        return np.empty((0, 2))
    # The filters spread the ground's motion into the vehicle's region, so the region is extended.
    heights = np.where(heights > 0, heights + DETAIL_FRACTION * width, -1)
    edge = np.column_stack([np.arange(width), height - heights]).astype(np.float32)
    vertices = cv2.approxPolyDP(edge, 0.005 * width, closed=False)[:, 0].astype(float)
    vertices[[0, -1], 0] = (-1, width)
    return np.concatenate([vertices, [[width, height + 1], [-1, height + 1]]])
