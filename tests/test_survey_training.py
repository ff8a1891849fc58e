import json
from pathlib import Path

import numpy as np
import pytest

from railpath.geometry.polylines import compute_norms
from railpath.inference.model_file import ModelMetadata
from railpath.randomness import RandomGenerator
from railpath.structures.maps import AREA, AUX, CENTER, COARSE, FINE, LOG_GAUGE, RAIL, TYPICAL_GAUGE_PX
from railpath.structures.scene import Scene, Track

pytest.importorskip("torch")

from railpath.training.tasks.base import create_task
from railpath.training.tasks.survey_targets import SurveyTargets
from railpath.training.transforms.crops import crop_whole_frame

SIZE = (320, 64)
ROW = 32.5
TASK = create_task(ModelMetadata("compact", "overhead", 512 * 288, settings={"scale": "survey"}))


def make_track(start=0, stop=320, hidden=(0, 0), gauge=11.0, slope=0.0):
    x = np.arange(start, stop + 1, 5.0)
    center = np.column_stack([x, ROW + slope * (x - start)])
    half = (0, gauge / 2)
    return Track(center - half, center + half, seen=(x <= hidden[0]) | (x >= hidden[1]))


def build_targets(*tracks, **extra):
    window = crop_whole_frame(Scene("overhead", *SIZE, list(tracks), extra=extra), SIZE, 1)
    targets = SurveyTargets(window, TASK.gauge_range_px)
    return targets.maps, targets.compute_weights()


def sample_targets(x, maps, weights):
    """Returns whether the centerline, rails, area and weight are set at column `x`."""
    lines = maps.lines[:, :, x // FINE].max(axis=1)
    cell = (int(ROW / COARSE), x // COARSE)
    return lines[CENTER] > 0.9, lines[RAIL] > 0.7, maps.shape[AREA][cell] > 0, weights[0][cell] > 0.5


@pytest.mark.parametrize(
    ("hidden", "trains", "expected"),
    [
        ((0, 0), [], (True, True, True, True)),
        ((145, 175), [], (True, False, False, True)),
        ((100, 220), [], (False, False, False, False)),
        ((100, 220), [np.divide([[100, ROW], [220, ROW]], SIZE).tolist()], (True, False, True, True)),
    ],
    ids=["open", "gantry", "trees", "train"],
)
def test_centerline_continues_only_under_trains_and_short_occluders(hidden, trains, expected):
    assert sample_targets(160, *build_targets(make_track(hidden=hidden), trains=trains)) == expected


def test_the_gauge_is_a_target():
    maps, weights = build_targets(make_track(gauge=14))
    assert np.exp(maps.shape[LOG_GAUGE][weights[2] > 0.5]) * TYPICAL_GAUGE_PX == pytest.approx(14)


@pytest.mark.parametrize("gauge", [3, 30])
def test_track_outside_the_gauge_range_is_background(gauge):
    maps, weights = build_targets(make_track(gauge=gauge))
    assert not maps.lines.any()
    assert weights[0].all()


def test_aux_marks_a_train():
    maps, _ = build_targets(make_track(hidden=(100, 220)), trains=[np.divide([[100, ROW], [220, ROW]], SIZE).tolist()])
    assert maps.shape[AUX][int(ROW / COARSE), [50 // COARSE, 160 // COARSE]].tolist() == [0, 1]


def test_partial_labels_count_only_near_their_tracks():
    weights = build_targets(make_track(), partial=True)[1][0]
    assert weights[int(ROW / COARSE)].all()
    assert not weights[0].any()


def test_ignored_polygon_gives_no_loss():
    _, weights = build_targets(make_track(), ignored=[[[0.5, 0], [1, 0], [1, 1], [0.5, 1]]])
    assert weights[0, :, :38].all()
    assert not weights[:, :, 41:].any()


def test_slip_curve_has_rails_and_no_centerline():
    assert sample_targets(160, *build_targets(make_track(), slip_tracks=[0]))[:2] == (False, True)


def test_windows_show_a_wide_track_over_the_whole_gauge_range():
    scene = Scene("overhead", 2000, 2000, [make_track(gauge=30)])
    tracks = [TASK.sample_window(RandomGenerator(seed), scene, (192, 192)).scene.tracks[0] for seed in range(300)]
    counts, _ = np.histogram([compute_norms(track.right - track.left).mean() for track in tracks], [4, 6, 9, 14, 22])
    assert counts.min() > 30


@pytest.mark.parametrize(("name", "count"), [("railways.jsonl", 17), ("orthophotos.jsonl", 37)])
def test_label_files_parse_and_have_plausible_gauges(name, count):
    lines = (Path(__file__).parents[1] / "labels" / name).read_text(encoding="utf-8").splitlines()
    scenes = [Scene.from_dict(json.loads(line)) for line in lines]
    gauges = np.concatenate([compute_norms(track.right - track.left) for scene in scenes for track in scene.tracks])
    assert len(scenes) == count
    assert 4.5 < gauges.min() < gauges.max() < 9
