"""Overhead view: measures the gauge of a wide track on the RAIL map, since LOG_GAUGE can be off by a third."""

from dataclasses import replace

import cv2
import numpy as np

from railpath.geometry.smoothing import fit_robustly
from railpath.postprocessing.config import DecoderConfig
from railpath.structures.centerline import Centerline
from railpath.structures.maps import sample_ridge_map

SECTION_COUNT = 24
MIN_VALID_SECTIONS = 6
RESIDUAL_SCALE_GAUGES = 0.03
_OFFSETS_GAUGES = np.linspace(0.28, 0.7, 64)
"""The distances from the centerline at which a rail is searched."""
_SIGNED_OFFSETS_GAUGES = np.concatenate([-_OFFSETS_GAUGES, _OFFSETS_GAUGES])
_OFFSET_PRIOR = np.exp(-(((_OFFSETS_GAUGES - 0.5) / 0.2) ** 2))
_TANGENT_FILTER = np.gradient(cv2.blur(np.eye(SECTION_COUNT), (1, 9), borderType=cv2.BORDER_REPLICATE), axis=0)
"""Maps the positions of the cross sections to their smoothed tangents."""


def measure_gauge(line: Centerline, rail_map: np.ndarray, config: DecoderConfig) -> Centerline:
    """Returns `line` with a linear gauge that is fitted to cross sections, if enough of them show both rails."""
    mean_gauge_px = line.gauge_px.mean()
    if mean_gauge_px < config.min_measured_gauge_px:
        return line
    visible = line.score.nonzero()[0]
    indices = visible[np.arange(SECTION_COUNT) * (len(visible) - 1) // (SECTION_COUNT - 1)]
    sections = line[indices]
    normals = 1j * np.sign(_TANGENT_FILTER @ sections.points) * sections.gauge_px
    probes = sections.points[:, None] + normals[:, None] * _SIGNED_OFFSETS_GAUGES
    heights = sample_ridge_map(rail_map, probes).reshape(2 * SECTION_COUNT, -1)

    peaks = (heights * _OFFSET_PRIOR).argmax(axis=1)
    weaker_height = heights[np.arange(2 * SECTION_COUNT), peaks].reshape(-1, 2).min(axis=1)
    valid_count = np.count_nonzero(weaker_height > config.min_measured_rail_height)
    if valid_count < MIN_VALID_SECTIONS or indices[0] == indices[-1]:
        return line
    measured_px = _OFFSETS_GAUGES[peaks].reshape(-1, 2).sum(axis=1) * sections.gauge_px
    basis = np.vander(indices / len(line), 2)
    fitted_px = fit_robustly(basis, measured_px, weaker_height**2 + 1e-3, RESIDUAL_SCALE_GAUGES * mean_gauge_px)
    gauge_px = np.interp(np.arange(len(line)), indices, fitted_px)
    return replace(line, gauge_px=gauge_px.clip(0.5 * mean_gauge_px, 1.5 * mean_gauge_px))
