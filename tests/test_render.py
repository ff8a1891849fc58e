from itertools import islice

import numpy as np
import pytest
from helpers import (
    CAB,
    build_layout,
    create_crossing_line,
    create_facing_branch,
    create_parallel_line,
    create_trailing_branch,
    label_layout,
)
from PIL import Image

from railpath import read_labels
from railpath.geometry.switches import get_branch_side
from railpath.randomness import RandomGenerator
from railpath.render.ground_truth import GroundTruthBuilder
from railpath.render.rasterizer import Rasterizer
from railpath.render.shapes import Bar, Strip
from railpath.render.stage import build_stage
from railpath.render.trackwork import add_tracks
from railpath.render.weather import sample_weather
from railpath.render.world import World
from railpath.render.world_camera import WorldCamera
from railpath.structures.pixel_grid import is_inside_image


@pytest.mark.parametrize("view", ["cab", "overhead"])
def test_a_seed_gives_the_same_scenes(renderer, view):
    first, second = (list(islice(renderer(view).generate_stills(), 2)) for _ in range(2))
    assert np.array_equal(first[1][0], second[1][0])
    assert first[1][1].to_dict() == second[1][1].to_dict()
    assert not np.array_equal(first[0][0], first[1][0])


@pytest.mark.parametrize(
    ("view", "camera"), [("cab", CAB), ("overhead", WorldCamera((1, 9, 20), 0.7, 1.2, 0, 1, (640, 352)))]
)
def test_labels_match_the_rendered_rails(renderer, view, camera):
    track_layout, light = (
        build_layout(curve=1 / 300),
        sample_weather(RandomGenerator(0), view, 1e4)[1]._replace(ambient=(1, 1, 1), sun=(0, 0, 0)),
    )
    world = World(view, RandomGenerator(0), renderer(view).textures, track_layout, light, "summer", (0, 100))
    world.strips.append(Strip(0, -1e4, 1e4, (0, 0, 0)))
    world.bars += [Bar(1, side * track_layout.gauge_m / 2, 0.07, (1, 0, 0), (0, 0, 0)) for side in (-1, 1)]
    red = Rasterizer(world).render_image(camera)[0][..., 0].astype(float)
    track = GroundTruthBuilder(track_layout, camera).build_scene(view, [(1, 0.0)]).tracks[0]
    for rail in (track.left[4:20], track.right[4:20]):
        for row in rail[is_inside_image(rail, camera.size, -12), 1].round().astype(int):
            x = np.interp(row, rail[::-1, 1], rail[::-1, 0])
            columns = np.arange(round(x) - 9, round(x) + 10)
            if rail[-1, 1] < row < rail[0, 1]:
                assert np.average(columns, weights=red[row, columns]) == pytest.approx(x, abs=0.35)


@pytest.mark.parametrize(
    ("line", "route_count"),
    [
        (create_facing_branch(12), 2),
        (create_trailing_branch(25), 1),
        (create_parallel_line(4), 1),
        (create_crossing_line(18, 0.2), 1),
    ],
)
def test_only_a_facing_switch_adds_a_route(line, route_count):
    scene = label_layout(build_layout(line))
    assert (len(scene.tracks), len(scene.paths), len(scene.switches)) == (2, route_count, route_count - 1)


@pytest.mark.parametrize(
    ("line", "kinds"),
    [
        (create_facing_branch(20), ["switch"]),
        (create_crossing_line(20, 0.2), ["crossing"]),
        (create_facing_branch(-20), []),
        (create_parallel_line(4), []),
    ],
    ids=["switch", "diamond", "toe out of view", "parallel"],
)
def test_overhead_labels_have_junctions(line, kinds):
    nadir_camera = WorldCamera((0, 50, 20), 0, np.pi / 2, 0, 1.0, (400, 400))
    scene = label_layout(build_layout(line), nadir_camera, "overhead")
    assert len(scene.tracks) == 2
    assert [junction.kind for junction in scene.junctions] == kinds
    for junction in scene.junctions:
        assert junction.point == pytest.approx((199.5, 199.5), abs=1)
        assert junction.tracks == [0, 1]


def test_scenes_without_rails_have_no_labels(renderer):
    assert not any(scene.tracks or scene.paths for _, scene in islice(renderer("cab").generate_stills("no-rails"), 3))


def test_the_command_writes_a_ride_that_reads_as_labels(cli, tmp_path, picture):
    (tmp_path / "photos").mkdir()
    Image.fromarray(picture[:100]).save(tmp_path / "photos" / "sky.jpg")
    cli("render", "out", "--view", "overhead", "--ride", 0.2, "--size", "161x121", "--materials", "photos")
    scenes = read_labels(tmp_path / "out").scenes
    assert [(scene.frame, scene.width, bool(scene.tracks)) for scene in scenes] == [(n, 161, True) for n in range(5)]
    assert "exists already" in cli("render", "out", "--view", "cab", status=2).stderr


@pytest.mark.parametrize(("reverse", "side"), [(False, "left"), (True, "right")])
def test_labels_give_the_blade_position_and_list_the_set_route_first(reverse, side):
    track_layout = build_layout(create_facing_branch(12))
    track_layout.reverse = set(track_layout.list_turnouts() if reverse else ())
    scene = label_layout(track_layout)
    assert [path.set for path in scene.paths] == [True, False]
    assert scene.switches[0].set == side == get_branch_side(scene, scene.switches[0], 0)
    tips = CAB.project(np.array([[0, 0, 12.0]]))[0][0]
    assert scene.switches[0].point == pytest.approx(tips, abs=0.5)


@pytest.mark.parametrize("reverse", [False, True])
def test_the_gap_is_on_the_side_that_the_train_takes(renderer, reverse):
    track_layout = build_layout(create_facing_branch(12))
    track_layout.reverse = set(track_layout.list_turnouts() if reverse else ())
    light = sample_weather(RandomGenerator(0), "cab", 70)[1]
    world = World("cab", RandomGenerator(1), renderer("cab").textures, track_layout, light, "summer", (0, 100))
    add_tracks(world, "ballast")
    tip_offsets_m = [bar.offset_m for bar in world.bars if bar.start_m < 12.1 < bar.end_m]
    [open_m] = [offset_m for offset_m in tip_offsets_m if 0.1 < track_layout.gauge_m / 2 - abs(offset_m) < 0.22]
    assert (open_m > 0) == reverse
    # The open blade replaces a running rail.
    assert tip_offsets_m.count(np.sign(open_m) * track_layout.gauge_m / 2) == 1


def test_rides_follow_their_blades(renderer):
    reverse_states = set()
    for seed in range(12):
        stage = build_stage("cab", str(seed), renderer("cab").textures, (320, 180), ride_m=60)
        track_layout = stage.world.layout
        for turnout in track_layout.list_turnouts():
            if turnout.direction > 0 and turnout.trunk == stage.route[0][0]:
                past_m = turnout.toe_m + 10
                line = turnout.branch if turnout in track_layout.reverse else turnout.trunk
                x_m = np.interp(past_m, track_layout.z_m, track_layout.compute_x_m(line))
                assert np.interp(
                    past_m, track_layout.z_m, track_layout.compute_route_x_m(stage.route)
                ) == pytest.approx(x_m, abs=0.01)
                reverse_states.add(turnout in track_layout.reverse)
    assert reverse_states == {True, False}


@pytest.mark.parametrize("scenario", ["room", "from-above"])
def test_indoor_and_aerial_scenes_have_no_cab_labels(renderer, scenario):
    for seed in range(4):
        stage = build_stage("cab", str(seed), renderer("cab").textures, (320, 180), group=scenario)
        assert scenario in stage.world.groups
        assert (
            not GroundTruthBuilder(stage.world.layout, stage.create_camera(0, (320, 180)))
            .build_scene("cab", stage.route)
            .tracks
        )
