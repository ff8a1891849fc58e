"""Estimates the gauge of an overhead image in pixels."""

import numpy as np

from railpath.geometry.polylines import compute_length, compute_norms, compute_weighted_median
from railpath.inference.scale_config import SCALE_CONFIG
from railpath.structures.arrays import Array
from railpath.structures.scene import Scene, Track

VOTE_BIN_COUNT = 64


def estimate_gauge_px(gauges_px: Array, votes: Array, prior_gauge_px: float | None = None) -> float | None:
    """Returns the mode of `gauges_px`, weighted by `votes`, or None if there are none."""
    if not len(gauges_px):
        return None
    log_gauges = np.log(gauges_px)
    modes = np.linspace(log_gauges.min(), log_gauges.max(), VOTE_BIN_COUNT)
    densities = _evaluate_gaussian(modes[:, None] - log_gauges, SCALE_CONFIG.vote_sigma) @ votes
    if prior_gauge_px:
        densities *= 1 + _evaluate_gaussian(modes - np.log(prior_gauge_px), SCALE_CONFIG.prior_sigma)
    return float(np.exp(modes[densities.argmax()]))


def measure_gauge_px(track: Track) -> float:
    return float(compute_norms(track.right - track.left).mean())


def measure_median_gauge_px(scene: Scene) -> float:
    """Returns the median over the scene's tracks, weighted by their length. The scene must have a track."""
    if len(scene.tracks) == 1:
        return measure_gauge_px(scene.tracks[0])
    gauges_px = np.array([measure_gauge_px(track) for track in scene.tracks])
    return compute_weighted_median(gauges_px, np.array([compute_length(track.center) for track in scene.tracks]))


def _evaluate_gaussian(offsets: Array, sigma: float) -> Array:
    return np.exp(-0.5 * (offsets / sigma) ** 2)
