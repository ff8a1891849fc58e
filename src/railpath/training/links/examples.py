"""Generates training examples for the link scorer from random layouts, whose true topology is known.

No image is rendered. The tracks are drawn into maps with gaps, drift and false ridges, and the decoder extracts
its segments and candidates from those.
"""

import math
from collections.abc import Iterator
from itertools import combinations

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter1d
from scipy.spatial import KDTree

from railpath.models.compact.targets import draw_ridge
from railpath.postprocessing.decoder import extract_segments
from railpath.postprocessing.line_set import LineSet
from railpath.postprocessing.link_features import LinkCandidates, propose_links
from railpath.postprocessing.linking import apply_links
from railpath.randomness import RandomGenerator
from railpath.structures.arrays import Array, Indices, Mask, Points, to_pairs
from railpath.structures.centerline import Centerline
from railpath.structures.maps import CENTER, COARSE, FINE, TYPICAL_GAUGE_PX, Maps, to_cells
from railpath.structures.scene import View
from railpath.training.links.layouts import ProjectedLayout, sample_layout

SPLIT_PROBABILITY = 0.2
SAME_TRACK_GAUGES = 0.3
PROBE_POINTS = [3, 10, 20, 40]
"""A port is on a route if its line is, at these numbers of points from the port."""
MAX_JUNCTION_GAP_GAUGES = 20.0
"""A longer link that changes to another lane runs through an occluded junction, and is IGNORED."""
CROSSING_ZONE_GAUGES = 0.7
MAX_SHARED_POINTS = 8
"""A link is false if another line, which continues beyond the gap, has more points than this on its route."""
IGNORED = -1
"""The target of a link that skips a segment of its track or stays on a false line: neither required nor wrong."""


def generate_examples(view: View, seed: str) -> Iterator[tuple[LinkCandidates, Indices]]:
    """Yields the candidates of each linking round on one layout, with a target of 1, 0 or IGNORED for each."""
    rng = RandomGenerator(seed)
    layout, config = sample_layout(rng, view)
    points, scores = _corrupt_tracks(rng, layout)
    segments, metric = extract_segments(_draw_maps(rng, layout, points, scores), view, config)
    segments = [part for segment in segments for part in _split_randomly(rng, segment)]
    if len(segments) < 2:
        return
    lines = LineSet(segments, metric, config)
    drawn = np.argwhere(scores > 0)
    tree = KDTree(to_pairs(points[scores > 0]))
    for _ in range(config.link_rounds):
        candidates = propose_links(lines) if len(lines) > 1 else None
        if not candidates:
            return
        tracks, stations = drawn[tree.query(to_pairs(lines.joined.points))[1]].T
        targets = _label_links(layout, lines, candidates, tracks, stations)
        yield candidates, targets
        is_accepted = (targets == 1) & (candidates.gap_gauges < rng.log_uniform(5, 200))
        lines = apply_links(lines, candidates, is_accepted.astype(float))


def _split_randomly(rng: RandomGenerator, segment: Centerline) -> list[Centerline]:
    """Imitates the seam between two windows, or a single peak that is not chained."""
    if len(segment) < 12 or not rng.bernoulli(SPLIT_PROBABILITY):
        return [segment]
    index = rng.randint(3, len(segment) - 7)
    return [segment[:index], segment[index + rng.randint(-1, 3) :]]


def _corrupt_tracks(rng: RandomGenerator, layout: ProjectedLayout) -> tuple[Points, Array]:
    """Returns (lines, stations) pixels and scores, with a score of 0 in gaps. Lines after the tracks are false."""
    noise = np.random.default_rng(rng.getrandbits(32))
    track_count, station_count = layout.x_gauges.shape
    false_count = rng.randint(0, 1 + station_count // 100) * rng.bernoulli(0.6)
    originals = np.append(np.arange(track_count), noise.integers(track_count, size=false_count))
    is_visible = np.isfinite(layout.x_gauges[originals])
    stations = np.arange(station_count)

    def sample_span(max_count: float) -> Mask:
        center = rng.uniform(0, station_count)
        return abs(stations - center) < rng.log_uniform(3, max(max_count, 4)) / 2

    def sample_smooth_noise(sigma: float) -> Array:
        coarse = gaussian_filter1d(noise.normal(size=(len(originals), station_count // 4 + 1)), sigma / 4) * sigma**0.5
        return coarse.repeat(4, axis=1)[:, :station_count]

    # Trains and shadows hide one track. Bridges and roofs hide several, with oblique edges.
    severity = rng.choice([0.1, 1, 1])
    for _ in range(round(severity * rng.randint(0, 2 + track_count))):
        is_visible[rng.randrange(track_count)] &= ~sample_span(0.7 * station_count)
    for _ in range(round(severity * rng.randint(0, 2))):
        span = sample_span(0.5 * station_count)
        left_gauges, right_gauges = sorted(rng.gauss(0, 25) for _ in range(2))
        for track, offset_gauges in enumerate(layout.offset_gauges):
            shifted = np.roll(span, round(rng.gauss(0, 0.06) * span.sum()))
            is_visible[track] &= ~(shifted & (offset_gauges > left_gauges) & (offset_gauges < right_gauges))
    for track in range(track_count):
        if rng.bernoulli(0.15 * severity):
            is_visible[track] &= (stations < rng.uniform(0, station_count)) ^ rng.bernoulli(0.5)
    # A ridge often fades among the rails of a frog.
    for pair in combinations(range(track_count), 2):
        distance_gauges = abs(layout.x_gauges[pair[0]] - layout.x_gauges[pair[1]])
        for track in pair if (distance_gauges < 1).any() else ():
            if rng.bernoulli(0.25 * severity):
                lower_gauges = rng.uniform(0.02, 0.6) if rng.bernoulli(0.5) else 0.002
                is_visible[track] &= ~((distance_gauges < rng.uniform(0.5, 1.8)) & (distance_gauges > lower_gauges))

    drift_gauges = severity * rng.log_uniform(0.005, 0.04) * sample_smooth_noise(8)
    for line in range(track_count, len(originals)):
        is_visible[line] &= sample_span(0.25 * station_count)
        slant_gauges = rng.gauss(0, 0.01) * (stations - stations[is_visible[line].argmax()])
        drift_gauges[line] += rng.sample_sign() * rng.log_uniform(0.7, 7) + slant_gauges
    # A ridge drifts sideways as it approaches a gap.
    for line, line_is_visible in enumerate(is_visible):
        gap_distance = distance_transform_edt(line_is_visible | np.isnan(layout.x_gauges[originals[line]]))
        amplitudes_gauges = np.clip(noise.standard_t(3, [station_count]), -5, 5) * rng.log_uniform(0.03, 0.4)
        half_runs = np.diff(np.diff(gap_distance, prepend=0) > 0, prepend=False).cumsum()
        drift_gauges[line] += amplitudes_gauges[half_runs] * np.exp(-gap_distance / rng.log_uniform(3, 20))

    mean_scores = np.append(1 - 0.5 * noise.random(track_count) ** 1.5, noise.uniform(0.35, 0.9, false_count))
    scores = np.clip(mean_scores[:, None] + 0.2 * (1 - mean_scores[:, None]) * sample_smooth_noise(10), 0.1, 1)
    points = layout.points[originals] + layout.gauge_vectors[originals] * drift_gauges
    return points, scores * (is_visible & (abs(points) < 2 * math.hypot(*layout.size)))


def _draw_maps(rng: RandomGenerator, layout: ProjectedLayout, points: Points, scores: Array) -> Maps:
    """Draws CENTER and `shape`. A blur merges ridges that a network would not resolve."""
    maps = Maps.empty(layout.size)
    coarse_heights = np.zeros_like(maps.shape[0])
    spread_gauges = rng.uniform(0.03, 0.08)
    gauge_sigma = rng.uniform(0.02, 0.16)
    for line_points, line_scores in zip(points, scores):
        for start, stop in np.flatnonzero(np.diff(line_scores > 0, prepend=False, append=False)).reshape(-1, 2):
            if stop - start < 2:
                continue
            run = slice(start, stop)
            # Errors are drawn for each run. Otherwise they would identify the runs of one track.
            gauge_px = abs(layout.gauge_vectors[0, run]) * math.exp(rng.gauss(0, gauge_sigma))
            run_scores = line_scores[run] ** rng.log_uniform(0.4, 1.6)
            direction = np.sign(np.gradient(line_points[run]))
            double = direction**2
            values = np.array([run_scores**2, 0 * double.real, np.log(gauge_px / TYPICAL_GAUGE_PX)])
            values = np.vstack([values, double.real, double.imag])
            width_px = abs((layout.gauge_vectors[0, run] / direction).imag)
            spread_px = np.hypot(spread_gauges * width_px, 1.6)
            pixels = to_pairs(line_points[run])
            draw_ridge(maps.lines[CENTER], maps.shape[:0], to_cells(pixels), spread_px / FINE, values)
            draw_ridge(coarse_heights, maps.shape, to_cells(pixels, COARSE), (spread_px + 1) / COARSE, values)
    cv2.GaussianBlur(maps.lines[CENTER], (3, 3), rng.uniform(0.3, 0.9), maps.lines[CENTER])
    return maps


def _label_links(
    layout: ProjectedLayout, lines: LineSet, candidates: LinkCandidates, tracks: Indices, stations: Indices
) -> Indices:
    """`tracks` and `stations` give the drawn line and the position along it for each point of `lines.joined`."""
    is_true = tracks < len(layout.x_gauges)
    x_gauges = np.where(is_true, layout.x_gauges[np.where(is_true, tracks, 0), stations], np.nan)
    # (routes, points)
    route_distance_gauges = abs(layout.route_x_gauges[:, stations] - x_gauges)
    is_on_route = route_distance_gauges < SAME_TRACK_GAUGES
    port_lines = lines.line_indices[candidates.port_indices]
    probes = candidates.port_indices + np.outer(PROBE_POINTS, candidates.port_steps)
    probes = probes.clip(lines.first_indices[port_lines], lines.last_indices[port_lines])
    # A ridge between two unresolved tracks belongs to both.
    tolerance_gauges = SAME_TRACK_GAUGES + lines.config.resolution_px / lines.joined.gauge_px[probes]
    port_routes = (route_distance_gauges[:, probes] < tolerance_gauges).all(axis=1)
    port_routes[:, 2 * len(lines) :] &= is_on_route[:, candidates.port_indices[2 * len(lines) :]]
    port_stations = stations[candidates.port_indices]
    port_directions = np.sign(port_stations - stations[probes[-1]])

    sources, targets = candidates.sources, candidates.targets
    shared_routes = port_routes[:, sources] & port_routes[:, targets]
    labels = (shared_routes.any(axis=0) & (port_directions[sources] == -port_directions[targets])).astype(np.intp)
    is_counted = ~_find_crossing_zones(layout)[np.where(is_true, tracks, 0), stations] & (lines.joined.score > 0)
    line_stations = stations[lines.endpoint_indices].reshape(-1, 2)
    for row in labels.nonzero()[0]:
        ports = [sources[row], targets[row]]
        low, high = sorted(port_stations[ports])
        is_other = (lines.line_indices != port_lines[ports[0]]) & (lines.line_indices != port_lines[ports[1]])
        between = (is_counted & is_other & (stations > low) & (stations < high)).nonzero()[0]
        overlaps = is_on_route[shared_routes[:, row]][:, between]
        skipped_lines = lines.line_indices[between[overlaps[overlaps.sum(axis=1).argmin()]]]
        if len(skipped_lines) > MAX_SHARED_POINTS:
            is_inside = ((line_stations >= low - 2) & (line_stations <= high + 2)).all(axis=1)
            labels[row] = 0 if np.count_nonzero(~is_inside[skipped_lines]) > MAX_SHARED_POINTS else IGNORED
    port_tracks = tracks[probes[1]]
    labels[(port_tracks[sources] == port_tracks[targets]) & ~is_true[probes[1, sources]]] = IGNORED
    port_offsets_gauges = layout.offset_gauges[np.where(is_true, tracks, 0), stations][candidates.port_indices]
    changes_track = abs(port_offsets_gauges[sources] - port_offsets_gauges[targets]) > 2
    labels[changes_track & (candidates.gap_gauges > MAX_JUNCTION_GAP_GAUGES) & (labels == 1)] = IGNORED
    return labels


def _find_crossing_zones(layout: ProjectedLayout) -> Mask:
    """Returns, for (tracks, stations), where a track is close to another one that it crosses."""
    differences = layout.x_gauges[:, None] - layout.x_gauges
    crosses = (differences > SAME_TRACK_GAUGES).any(axis=2) & (differences < -SAME_TRACK_GAUGES).any(axis=2)
    return (crosses[..., None] & (abs(differences) < CROSSING_ZONE_GAUGES)).any(axis=1)
