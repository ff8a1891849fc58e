"""The far crop and the skipped rows. A mock network returns the training targets of known scenes."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import CAB, build_layout, create_facing_branch, label_layout, measure_gap_px

from railpath import Path, Scene, Track
from railpath.inference.backends import Backend
from railpath.inference.cab_predictor import FAR_CROP, FAR_ZOOM, KEY_FRAME_INTERVAL, CabPredictor, locate_far_crops
from railpath.inference.model_file import ModelMetadata
from railpath.inference.predictor import StreamState
from railpath.io.sources.frames import create_array_frame
from railpath.models.compact.targets import build_targets
from railpath.structures.maps import AREA, AUX, COARSE, FINE
from railpath.structures.pixel_grid import is_inside_image

WIDTH, HEIGHT = CAB.size


def build_far_crop_maps(scene, window):
    def zoom_lines(line_type, lines):
        rails = ((line.left, line.right) for line in lines)
        return [line_type(*((rail + 0.5) * FAR_ZOOM - 0.5 - window[:2] for rail in pair)) for pair in rails]

    return build_targets(Scene("cab", *FAR_CROP, zoom_lines(Track, scene.tracks), zoom_lines(Path, scene.paths)))[0]


def predict_scene(first, crop, state, time_s=None):
    """Returns the predicted scene, and the number of rows in the first pass."""
    row_counts = []

    def run_network(batch):
        row_count = batch.shape[1]
        row_counts.append(row_count)
        maps = crop if batch.shape[2] == FAR_CROP[0] else first
        return {
            "lines": maps.lines[None, :, -row_count // FINE :],
            "shape": maps.shape[None, :, -row_count // COARSE :],
        }

    predictor = CabPredictor(ModelMetadata("compact", "cab", WIDTH * HEIGHT), {}, {"cab": Backend(run_network)})
    frame = replace(create_array_frame(np.zeros((HEIGHT, WIDTH, 3), np.uint8)), time=time_s)
    return predictor.predict_scene(frame, state).resized(WIDTH, HEIGHT), row_counts[0]


def predict_video(scenes):
    """Returns the predicted scenes and the row counts of their first passes."""
    state = StreamState()
    results = []
    for index, scene in enumerate(scenes):
        first = build_targets(scene)[0]
        crops = [build_far_crop_maps(scene, window) for window in locate_far_crops(first)]
        results.append(predict_scene(first, next(iter(crops), None), state, index / 25))
    return zip(*results)


@pytest.mark.parametrize(("curve", "size"), [(0, (288, 512)), (1 / 400, (640, 352)), (-1 / 400, (640, 352))])
def test_the_far_crop_contains_the_far_end_of_the_route(curve, size):
    target = label_layout(build_layout(curve=curve), replace(CAB, size=size))
    [window] = locate_far_crops(build_targets(target)[0])
    assert is_inside_image(target.paths[0].center[-1] * FAR_ZOOM - window[:2], FAR_CROP)


def test_a_false_route_component_in_the_sky_does_not_move_the_far_crop():
    maps = build_targets(label_layout(build_layout()))[0]
    expected = locate_far_crops(maps)
    maps.shape[[AREA, AUX], :5, 20:25] = 1
    assert locate_far_crops(maps) == expected


def test_there_is_no_far_crop_without_a_route():
    assert locate_far_crops(build_targets(Scene("cab", 512, 288))[0]) == []


@pytest.mark.parametrize("is_route_in_crop", [False, True])
def test_a_branch_that_only_the_far_crop_shows_becomes_a_route(is_route_in_crop):
    target = label_layout(build_layout(create_facing_branch(45)))
    first = build_targets(label_layout(build_layout()))[0]
    if not is_route_in_crop:
        first.shape[AUX] = build_targets(target)[0].shape[AUX]
    crop = build_far_crop_maps(target, *locate_far_crops(first))
    crop.shape[AUX] *= is_route_in_crop
    paths = predict_scene(first, crop, StreamState())[0].paths
    assert len(paths) == 2
    assert all(min(measure_gap_px(path.right, expected.right) for path in paths) < 0.5 for expected in target.paths)
    assert paths[0].score > 0.8
    assert paths[1].score > 0.7


def test_video_skips_the_rows_above_the_horizon_except_in_key_frames():
    scenes, row_counts = predict_video([label_layout(build_layout())] * (KEY_FRAME_INTERVAL + 2))
    assert row_counts == (HEIGHT, *[HEIGHT - 64] * (KEY_FRAME_INTERVAL - 1), HEIGHT, HEIGHT - 64)
    assert scenes[1].paths[0].left == pytest.approx(scenes[0].paths[0].left, abs=0.01)


@pytest.mark.parametrize(
    "changed",
    [label_layout(build_layout(), replace(CAB, pitch_rad=0.28)), Scene("cab", *CAB.size)],
    ids=["raised horizon", "no route"],
)
def test_the_skipped_rows_return_after_one_frame_that_needs_them(changed):
    _, row_counts = predict_video([label_layout(build_layout())] * 2 + [changed] * 4)
    assert row_counts[2] < HEIGHT
    assert row_counts[3:] == (HEIGHT,) * 3
