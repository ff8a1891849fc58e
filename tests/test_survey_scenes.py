from itertools import islice

import cv2
import numpy as np
import pytest
from PIL import Image

from railpath.geometry.polylines import compute_normals, compute_norms, project_onto_polyline
from railpath.randomness import RandomGenerator
from railpath.render.survey import plans
from railpath.render.survey.land_photos import LandPhotos
from railpath.render.survey.site_labels import mark_seen
from railpath.render.survey.survey_renderer import GAUGES_PX, WIDE_GAUGES_PX, SurveyRenderer
from railpath.structures.pixel_grid import is_inside_image
from railpath.structures.scene import Track

SIZE = (160, 160)


@pytest.fixture
def survey_renderer(renderer):
    return SurveyRenderer(SIZE, renderer("overhead").textures, [])


def save_image(image, file):
    Image.fromarray(image).save(file)
    return file


@pytest.mark.parametrize("seed", range(20))
def test_every_branch_of_a_yard_begins_on_its_trunk(seed):
    rng = RandomGenerator(seed)
    layout = plans.plan_through_tracks(rng, (-300, 300), 4)
    plans.add_junctions(rng, layout, (-150, 150), max_siding_count=6)
    assert layout.list_turnouts()
    for turnout in layout.list_turnouts():
        trunk = layout.lines[turnout.trunk]
        assert trunk.start_m <= turnout.toe_m <= trunk.end_m
        distance_m = np.interp(turnout.toe_m, layout.z_m, layout.lines[turnout.branch].offset_m - trunk.offset_m)
        assert abs(distance_m) < 0.1


def test_labels_lie_on_the_rendered_rails(survey_renderer):
    """Averaged over many tracks, the image is darkest half a gauge to each side of the labels."""
    offsets_gauges = np.linspace(-1, 1, 21)
    profiles = []
    for seed in range(12):
        image, scene = survey_renderer.render_still(str(seed), "overgrown")
        gray = image.mean(axis=2, dtype=np.float32)
        for track in scene.tracks:
            gauge_px = compute_norms(track.right - track.left).mean()
            assert 0.9 * GAUGES_PX[0] < gauge_px < 1.1 * WIDE_GAUGES_PX[1]
            points = track.center + offsets_gauges[:, None, None] * gauge_px * compute_normals(track.center)
            profile = cv2.remap(gray, points.astype(np.float32), None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
            profiles.append(profile.mean(axis=1))
    mean = np.mean(profiles, axis=0)
    assert offsets_gauges[[mean[:10].argmin(), 10 + mean[10:].argmin()]] == pytest.approx([-0.5, 0.5], abs=0.11)


def test_track_under_a_train_is_not_seen(survey_renderer):
    seen = []
    for seed in range(15):
        _, scene = survey_renderer.render_still(str(seed), "yard")
        for train in scene.extra["trains"]:
            for track in scene.tracks:
                distances_px = compute_norms(
                    project_onto_polyline(np.array(train) * SIZE, track.center, beyond=False) - track.center
                )
                seen += track.seen[(distances_px < 1) & is_inside_image(track.center, SIZE)].tolist()
    assert len(seen) > 20
    assert np.mean(seen) < 0.1


def test_short_occluder_is_marked_on_a_long_track():
    left = np.array([[10.0, 0], [10, 399]])
    opacity = np.zeros((400, 40))
    opacity[200:215] = 1
    track = mark_seen(Track(left, np.add(left, (8, 0))), opacity)
    assert len(track.center[~track.seen]) >= 1
    assert all(199 < y < 215 for _, y in track.center[~track.seen])


def test_photographs_supply_the_ground(renderer, tmp_path):
    blue = save_image(np.full((200, 200, 3), (30, 60, 220), np.uint8), tmp_path / "lake.png")
    survey_renderer = SurveyRenderer(SIZE, renderer("overhead").textures, [blue])
    images = np.array([survey_renderer.render_still(str(seed), "overgrown")[0] for seed in range(15)])
    red, _, blue = np.median(images, axis=(0, 1, 2))
    assert blue > red + 80


def test_street_crop_aligns_the_road_with_the_track(tmp_path):
    land = np.random.default_rng(0).integers(0, 255, (50, 50, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    cv2.line(land, (0, 100), (399, 260), (128, 128, 128), 50)
    photos = LandPhotos([save_image(land, tmp_path / "town.png")])
    ground = photos.sample_street(RandomGenerator(0), SIZE, 1, np.array([40, 80]), np.pi / 2)
    assert abs(ground[:, 36:45].astype(int) - 128).max() < 10


def test_a_group_selects_survey_scenes_and_a_seed_repeats_them(renderer):
    first, repeated = (list(islice(renderer("overhead").generate_stills("tram"), 2)) for _ in range(2))
    assert {"survey", "tram"} <= set(first[1][1].extra["groups"])
    assert np.array_equal(first[1][0], repeated[1][0])
    assert not np.array_equal(first[0][0], first[1][0])


def iterate_labelled(survey_renderer, kind, key, count):
    """Yields the first `count` rendered scenes whose labels have an item under `key`."""
    scenes = (survey_renderer.render_still(str(seed), kind)[1] for seed in range(300))
    return islice((scene for scene in scenes if scene.extra[key]), count)


def measure_distances_gauges(scene, point):
    """Returns the distance from `point` to each track."""
    gauge_px = compute_norms(scene.tracks[0].right - scene.tracks[0].left).mean()
    nearest = [project_onto_polyline(track.center, point[None], beyond=False)[0] for track in scene.tracks]
    return compute_norms(nearest - point) / gauge_px


@pytest.mark.parametrize("key", ["roofs", "bridges"])
def test_track_inside_an_occluder_polygon_is_not_seen(survey_renderer, key):
    seen = []
    for scene in iterate_labelled(survey_renderer, "station", key, 5):
        mask = np.zeros(SIZE, np.uint8)
        for polygon in scene.extra[key]:
            cv2.fillPoly(mask, [np.multiply(polygon, SIZE).round().astype(np.int32)], 1)
        mask = cv2.erode(mask, np.ones((5, 5), np.uint8))
        for track in scene.tracks:
            x, y = track.center.clip(0, SIZE[0] - 1).round().astype(int).T
            seen += track.seen[mask[y, x] > 0].tolist()
    assert len(seen) > 20
    assert np.mean(seen) < 0.05


def test_buffer_label_lies_at_the_end_of_a_track(survey_renderer):
    [scene] = iterate_labelled(survey_renderer, "overgrown", "buffers", 1)
    ends = np.concatenate([track.center[[0, -1]] for track in scene.tracks])
    assert compute_norms(ends - np.multiply(scene.extra["buffers"][0], SIZE)).min() < 2


def test_slip_label_lies_beside_the_crossing_on_the_side_of_its_curve(survey_renderer):
    scene = next(
        scene
        for scene in iterate_labelled(survey_renderer, "station", "slip_tracks", 10)
        if len(scene.extra["slips"]) == 1 and is_inside_image(np.multiply(scene.extra["slips"][0], SIZE), SIZE, -20)
    )
    distances = measure_distances_gauges(scene, np.multiply(scene.extra["slips"][0], SIZE))
    assert [scene.tracks[distances.argmin()].id] == scene.extra["slip_tracks"]
    assert np.sort(distances)[1:3] == pytest.approx(0.6, abs=0.1)


def test_track_under_truss_members_is_seen(survey_renderer):
    scenes = [survey_renderer.render_still(str(seed), "truss")[1] for seed in range(12)]
    tracks = [track for scene in scenes if not scene.extra["trains"] for track in scene.tracks]
    assert np.concatenate([track.seen for track in tracks]).mean() > 0.9
