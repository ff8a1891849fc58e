"""Candidates and aligned windows. A stub network returns the vertical white lines of its input as centerlines."""

import cmath
import math
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from railpath.inference.aligned_windows import COVERED_ANGLE_RAD, WINDOW_SIDES_PX, WINDOW_SIZE, select_windows
from railpath.inference.candidates import Candidates
from railpath.inference.rotation_averaging import average_over_rotations
from railpath.inference.slicer import predict_windows
from railpath.structures.maps import (
    AREA,
    CENTER,
    COARSE,
    COS_DOUBLE,
    FINE,
    JUNCTION,
    LOG_GAUGE,
    SIN_DOUBLE,
    TYPICAL_GAUGE_PX,
    Maps,
    sample_ridge_map,
)
from railpath.structures.scene import Track

CANVAS = (600, 480)
HALF_GAUGE = np.array([5, 0])


def make_line(angle_rad):
    points = 300 + 240j + np.arange(-200, 201, 20) * cmath.rect(1, angle_rad)
    return np.column_stack([points.real, points.imag])


def make_candidates(*lines):
    return Candidates.concatenate(Candidates.from_track(Track(line - HALF_GAUGE, line + HALF_GAUGE)) for line in lines)


def draw_lines(*lines, zoom=1):
    image = np.zeros((CANVAS[1] * zoom, CANVAS[0] * zoom, 3), np.uint8)
    ends = [np.round(((line[[0, -1]] + 0.5) * zoom - 0.5) * 16).astype(np.int32) for line in lines]
    return cv2.polylines(image, ends, False, (255, 255, 255), 4 * zoom, cv2.LINE_AA, 4)


def detect_vertical_lines(image):
    vertical = cv2.erode(image[..., 0], np.ones((9, 1), np.uint8)) / np.float32(255)
    maps = Maps.empty(image.shape[1::-1])
    maps.lines[CENTER] = cv2.resize(vertical, None, fx=1 / FINE, fy=1 / FINE, interpolation=cv2.INTER_AREA)
    maps.shape[AREA] = cv2.resize(vertical, None, fx=1 / COARSE, fy=1 / COARSE, interpolation=cv2.INTER_AREA) > 0.3
    maps.shape[COS_DOUBLE] = -1
    return maps


def predict_along_lines(*lines, zoom=1):
    windows = select_windows(make_candidates(*lines), CANVAS)
    return predict_windows(
        draw_lines(*lines, zoom=zoom), windows, partial(map, detect_vertical_lines), Maps.empty(CANVAS)
    )


@given(st.floats(0, math.pi), st.sampled_from([1, 2]))
def test_line_at_any_angle_keeps_its_position_and_direction(angle_rad, zoom):
    line = make_line(angle_rad)
    maps = predict_along_lines(line, zoom=zoom)
    offsets_px = np.linspace(-8, 8, 33)
    points = line[1:-1] @ (1, 1j)
    sections = sample_ridge_map(maps.lines[CENTER], points[:, None] + offsets_px * 1j * cmath.rect(1, angle_rad))
    assert sections.max(axis=1).min() > 0.75
    assert abs(np.mean(sections @ offsets_px / sections.sum(axis=1))) < 0.3
    shape = maps.sample_shape(*(line[1:-1, ::-1].T // FINE).astype(int))
    assert shape[COS_DOUBLE] + 1j * shape[SIN_DOUBLE] == pytest.approx(cmath.rect(1, 2 * angle_rad), abs=0.05)


def test_window_does_not_erase_a_track_that_crosses_it():
    lines = [make_line(0), make_line(math.pi / 2)]
    maps = predict_along_lines(*lines)
    for line in lines:
        assert sample_ridge_map(maps.lines[CENTER], line[None, 1:-1] @ (1, 1j)).min() > 0.65


def test_candidates_outside_the_canvas_get_no_window():
    assert select_windows(make_candidates(np.add(make_line(0), (-550, 0))), CANVAS) == []


def test_faint_ridge_is_a_candidate_and_isolated_peak_is_not():
    maps = Maps.empty(CANVAS)
    maps.shape[COS_DOUBLE] = 1
    maps.shape[LOG_GAUGE] = math.log(7 / TYPICAL_GAUGE_PX)
    maps.lines[CENTER, 50:52] = 0.25
    maps.lines[CENTER, 180:182, 99:102] = 1
    candidates = Candidates.from_maps(maps).rescale(CANVAS, (1200, 960))
    assert np.ptp(candidates.points.real) > 1100
    assert abs(candidates.points.imag - 202).max() < 16
    assert candidates.gauges_px == pytest.approx(14, rel=1e-3)


@given(st.integers(0, 1000))
def test_every_candidate_lies_in_a_window_with_its_direction(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 1500, (200, 2)) @ (1, 1j)
    orientations = rng.normal(size=(200, 2)) @ (1, 1j)
    centers, headings = np.transpose(select_windows(Candidates(points, orientations, *np.ones((2, 200))), (1500, 1500)))
    offsets = (points[:, None] - centers) / headings
    is_inside = (abs(offsets.imag) < WINDOW_SIDES_PX[0] / 3) & (abs(offsets.real) < WINDOW_SIDES_PX[1] / 3)
    is_aligned = abs(np.angle(orientations[:, None] / headings**2)) < 2 * COVERED_ANGLE_RAD
    assert (is_inside & is_aligned).any(axis=1).all()


def test_double_track_shares_its_windows():
    line = make_line(0.4)
    assert len(select_windows(make_candidates(line, np.add(line, (0, 30))), CANVAS)) <= 4


def make_tile():
    tile = np.zeros((*WINDOW_SIZE, 3), np.uint8)
    tile[:, 20:24] = 255
    return tile


def test_rotated_maps_are_rotated_back_before_averaging():
    def detect_either_direction(image):
        maps = Maps.empty(WINDOW_SIZE, JUNCTION + 1)
        maps.lines[CENTER] = image[::FINE, ::FINE, 0] / 255
        maps.shape[COS_DOUBLE] = -1 if image[:, :, 0].all(axis=0).any() else 1
        maps.shape[JUNCTION] = 0.5
        return maps

    expected = detect_either_direction(make_tile())
    mean = average_over_rotations(detect_either_direction, make_tile())
    assert np.allclose(mean.lines, expected.lines)
    assert np.allclose(mean.shape, expected.shape)


def test_ridge_at_two_of_four_rotations_is_halved():
    assert average_over_rotations(detect_vertical_lines, make_tile()).lines[CENTER].max() == pytest.approx(0.5)
