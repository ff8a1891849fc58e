import math

import cv2
import numpy as np
import pytest

from railpath.inference.model_file import ModelMetadata
from railpath.randomness import RandomGenerator
from railpath.structures.maps import (
    BRIDGE,
    BUFFER,
    CENTER,
    COARSE,
    COVER,
    FINE,
    JUNCTION,
    LOG_GAUGE,
    SLIP,
    SURVEY_GAUGE_PX,
    TREES,
    TYPICAL_GAUGE_PX,
)
from railpath.structures.scene import Junction, Scene, Track

pytest.importorskip("torch")

from railpath.training.tasks.aligned_task import BUFFER_WEIGHT, JUNCTION_WEIGHT
from railpath.training.tasks.base import create_task
from railpath.training.transforms.crops import crop_whole_frame

SIDE_PX = 600
SIZE = (160, 160)
TASK = create_task(ModelMetadata("compact-along", "overhead", 512 * 288))
HEADING = np.array([math.cos(0.5), math.sin(0.5)])
CENTERLINE = SIDE_PX / 2 + np.arange(-280, 281, 8)[:, None] * HEADING
HALF_GAUGE = 4 * HEADING[::-1] * (-1, 1)


def make_samples(has_track=True):
    """Returns samples of a red line with a yellow disc, which are labelled as a track and a switch."""
    image = np.zeros((SIDE_PX, SIDE_PX, 3), np.uint8)
    cv2.polylines(image, [np.round(CENTERLINE * 16).astype(np.int32)], False, (255, 0, 0), 3, cv2.LINE_AA, 4)
    cv2.circle(image, (SIDE_PX // 2, SIDE_PX // 2), 4, (255, 255, 0), -1)
    scene = Scene("overhead", SIDE_PX, SIDE_PX)
    if not has_track:
        image[..., 0] = np.max([np.roll(image[..., 0], rows, axis=0) for rows in range(-200, 201, 100)], axis=0)
    else:
        scene.tracks = [Track(CENTERLINE - HALF_GAUGE, CENTERLINE + HALF_GAUGE)]
        scene.junctions = [Junction("switch", np.full(2, SIDE_PX / 2), [0])]
    return [TASK.create_sample(RandomGenerator(seed), scene, image, SIZE) for seed in range(40)]


def compute_centroid(heatmap, stride=1):
    moments = cv2.moments(heatmap.astype(np.float32))
    return (np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5) * stride


def measure_slope(image):
    """Returns |dx/dy| of the red line."""
    dy, dx = np.gradient(image[..., 0].astype(float))
    return abs((dx * dy).sum() / (dx * dx).sum())


@pytest.mark.parametrize("has_track", [True, False])
def test_windows_are_aligned_with_the_track_or_the_strongest_line(has_track):
    slopes = [measure_slope(image) for image, *_ in make_samples(has_track) if image.max() > 100]
    assert len(slopes) > 10
    assert np.median(slopes) < 0.2


def test_targets_are_registered_with_the_image():
    marked = [sample for sample in make_samples() if sample[2][JUNCTION, 6:-6, 2:-2].max() > 0.9]
    assert len(marked) > 10
    for image, lines, shape, _ in marked:
        assert compute_centroid(shape[JUNCTION], COARSE) == pytest.approx(compute_centroid(image[..., 1]), abs=2)
        assert np.mean(image[::FINE, ::FINE, 0][lines[CENTER] > 0.95]) > 200


def test_gauge_target_excludes_the_stretch():
    log_gauges = [
        shape[LOG_GAUGE][weights[2] > 0.5].mean() for _, _, shape, weights in make_samples() if weights[2].max() > 0.5
    ]
    assert TYPICAL_GAUGE_PX * np.exp(np.median(log_gauges)) == pytest.approx(SURVEY_GAUGE_PX, rel=0.1)


def make_vertical_track(top_x, bottom_x, top_y=0, track_id=0):
    center = np.linspace([bottom_x, 159], [top_x, top_y], 20)
    return Track(np.subtract(center, (8, 0)), np.add(center, (8, 0)), id=track_id)


def build_targets(tracks, junctions=(), **extra):
    scene = Scene("overhead", *SIZE, tracks, junctions=list(junctions), extra=extra)
    return TASK.build_targets(crop_whole_frame(scene, SIZE, 1))[1:]


def test_labelled_end_is_a_buffer_and_unlabelled_end_gives_no_loss():
    tracks = [make_vertical_track(80, 80, top_y=40)]
    shape, weights = build_targets(tracks, buffers=[[0.5, 0.25]])
    assert compute_centroid(shape[BUFFER], COARSE) == pytest.approx([80, 40], abs=1)
    assert weights[BUFFER_WEIGHT].all()
    assert build_targets(tracks)[1][BUFFER_WEIGHT, [10, 25], 20].tolist() == [0, 1]


def test_merging_tracks_without_junction_labels_give_no_junction_loss():
    tracks = [make_vertical_track(80, 80), make_vertical_track(150, 80, track_id=1)]
    assert build_targets(tracks)[1][JUNCTION_WEIGHT, [2, 37], 20].tolist() == [1, 0]


def test_slip_has_one_junction_peak_and_one_slip_peak():
    tracks = [make_vertical_track(80, 80), make_vertical_track(100, 60, track_id=1)]
    junctions = [Junction("crossing", np.array([80, 80]), [0, 1, 2]), Junction("switch", np.array([80, 20]), [0, 2])]
    shape, _ = build_targets(tracks, junctions, slip_tracks=[2], slips=[[0.56, 0.5]])
    assert compute_centroid(shape[JUNCTION], COARSE) == pytest.approx([80, 80], abs=2)
    assert compute_centroid(shape[SLIP], COARSE) == pytest.approx([89.6, 80], abs=2)


@pytest.mark.parametrize(("key", "expected"), [("roofs", [1, 0, 0]), ("bridges", [1, 1, 0]), ("trees", [1, 0, 1])])
def test_occluder_polygon_sets_its_channels(key, expected):
    shape, _ = build_targets([make_vertical_track(80, 80)], **{key: [[[0, 0], [1, 0], [1, 0.3], [0, 0.3]]]})
    assert shape[[COVER, BRIDGE, TREES], 5, 20].tolist() == expected
    assert not shape[COVER:, 15:].any()
