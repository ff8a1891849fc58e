from dataclasses import replace

import numpy as np
import pytest
from helpers import CAB, build_layout, create_facing_branch, label_layout

from railpath import Detector
from railpath.errors import UsageError
from railpath.geometry.blade_crop import GAUGE_PX, HEIGHT, WIDTH, BladeCrop
from railpath.geometry.switches import get_branch_side, mark_set_route, split_branches
from railpath.inference.bundle import load_bundle
from railpath.inference.switch_reader import SwitchReader
from railpath.io.sources.frames import create_array_frame
from railpath.models.compact.targets import build_targets
from railpath.postprocessing.blades import measure_off_route_gauges, read_blades
from railpath.randomness import RandomGenerator
from railpath.render.rasterizer import Rasterizer
from railpath.render.shapes import Strip
from railpath.render.trackwork import add_tracks
from railpath.render.weather import sample_weather
from railpath.render.world import World
from railpath.structures.scene import Junction
from railpath.training.transforms.occlusion import occlude_edges

BLANK = np.zeros((*CAB.size[::-1], 3), np.uint8)


def read_with_shipped_network(scene, image):
    return SwitchReader(load_bundle("compact", "cab")).read_still(create_array_frame(image), scene, 0.0)


def clear_readings(scene):
    """Returns `scene` as the decoder gives it: nothing is set, and the switch points are inexact."""
    switches = [replace(switch, set=None, point=switch.point - (0, 20)) for switch in scene.switches]
    return replace(scene, switches=switches, paths=[replace(path, set=False) for path in scene.paths])


def create_mock_classifier(*settings, row=60):
    outputs = iter(settings)
    return lambda _: {"setting": np.array(next(outputs)), "tips": np.eye(HEIGHT)[row]}


def render_layout(renderer, plan):
    rng = RandomGenerator(3)
    light = sample_weather(rng, "cab", 70, "cloud")[1]._replace(motion_blur_m=0)
    world = World("cab", rng, renderer("cab").textures, plan, light, "summer", (0, 100))
    world.strips.append(Strip(0, -1e4, 1e4, (0.3, 0.3, 0.2)))
    add_tracks(world, "ballast")
    return Rasterizer(world).render_image(CAB)[0]


def test_the_crop_shows_the_rails_upright_and_a_fixed_gauge_apart():
    scene = label_layout(build_layout(create_facing_branch(25), curve=1 / 400))
    between_rails = scene.paths[0].mask(*CAB.size).astype(np.uint8) * 255
    crop = BladeCrop.between_routes(*scene.paths)
    before_toe = crop.crop_image(between_rails)[round(crop.to_crop_row(scene.switches[0].point[1])) : 115] / 255
    assert len(before_toe) > 40
    assert before_toe.sum(axis=1) == pytest.approx(GAUGE_PX, abs=2.5)
    assert before_toe @ np.arange(WIDTH) / before_toe.sum(axis=1) == pytest.approx((WIDTH - 1) / 2, abs=1)


@pytest.mark.parametrize("branch_side", [-1, 1])
@pytest.mark.parametrize("reverse", [False, True])
def test_the_shipped_model_reads_the_blades_and_finds_their_tips(renderer, branch_side, reverse):
    plan = build_layout(create_facing_branch(13, branch_side))
    plan.reverse = set(plan.list_turnouts() if reverse else ())
    expected = label_layout(plan)
    predicted = read_with_shipped_network(
        clear_readings(label_layout(build_layout(create_facing_branch(13, branch_side)))), render_layout(renderer, plan)
    )
    assert predicted.switches[0].set == expected.switches[0].set
    assert predicted.switches[0].point == pytest.approx(expected.switches[0].point, abs=8)
    assert [path.set for path in predicted.paths] == [True, False]
    assert np.array_equal(predicted.paths[0].left, expected.paths[0].left)


def test_the_shipped_model_drops_a_switch_on_plain_track(renderer):
    predicted = read_with_shipped_network(
        clear_readings(label_layout(build_layout(create_facing_branch(13)))), render_layout(renderer, build_layout())
    )
    assert not predicted.switches
    assert [side.set for side in predicted.paths] == [True]
    assert np.array_equal(predicted.paths[0].left, label_layout(build_layout()).paths[0].left)


@pytest.mark.parametrize("branch_side", [-1, 1])
@pytest.mark.parametrize("toe_m", [10, 20])
def test_blades_without_a_branch_leave_the_route_unset(renderer, branch_side, toe_m):
    image = render_layout(renderer, build_layout(create_facing_branch(toe_m, branch_side)))
    assert [path.set for path in read_with_shipped_network(label_layout(build_layout()), image).paths] == [False]


def test_route_area_beside_the_decoded_route_leaves_it_unset(renderer):
    plain = label_layout(build_layout())
    frame = create_array_frame(render_layout(renderer, build_layout()))
    reader = SwitchReader(load_bundle("compact", "cab"))
    for labels, is_set in (
        (plain, True),
        (label_layout(build_layout(create_facing_branch(13), create_facing_branch(18, -1))), False),
    ):
        off_route_gauges = measure_off_route_gauges(plain, build_targets(labels)[0])
        assert reader.read_still(frame, plain, off_route_gauges).paths[0].set == is_set


def test_a_missed_branch_beside_a_read_switch_leaves_every_route_unset(renderer):
    detected = label_layout(build_layout(create_facing_branch(13)))
    frame = create_array_frame(render_layout(renderer, build_layout(create_facing_branch(13))))
    reader = SwitchReader(load_bundle("compact", "cab"))
    three_branches = label_layout(
        build_layout(create_facing_branch(13), create_facing_branch(18, -1), create_facing_branch(24, -1))
    )
    for labels, is_set in ((detected, True), (three_branches, False)):
        off_route_gauges = measure_off_route_gauges(detected, build_targets(labels)[0])
        assert reader.read_still(frame, clear_readings(detected), off_route_gauges).paths[0].set == is_set


def test_a_black_image_gives_no_reading():
    predicted = read_with_shipped_network(clear_readings(label_layout(build_layout(create_facing_branch(13)))), BLANK)
    assert [switch.set for switch in predicted.switches] == [None]


@pytest.mark.parametrize("setting", [(0.2, 0.8, 0), (0, 0.5, 0.5)])
def test_weak_evidence_leaves_every_route_unset(setting):
    predicted = read_blades(
        clear_readings(label_layout(build_layout(create_facing_branch(13)))), create_mock_classifier(setting)
    )
    assert predicted.switches[0].set is None
    assert [path.set for path in predicted.paths] == [False, False]


def test_a_route_is_set_only_once_all_its_switches_are_read():
    scene = clear_readings(label_layout(build_layout(create_facing_branch(8, -1), create_facing_branch(25))))
    assert [len(switch.paths) for switch in scene.switches] == [3, 2]
    half_read = read_blades(scene, create_mock_classifier((0, 1, 0), (0.5, 0.5, 0)))
    assert not any(path.set for path in half_read.paths)
    assert get_branch_side(half_read, half_read.switches[0], 0) == "right"
    # The farther switch does not matter to a train that turns off before it.
    diverted = read_blades(scene, create_mock_classifier((1, 0, 0), (0.5, 0.5, 0)))
    assert [path.set for path in diverted.paths] == [True, False, False]
    assert split_branches(diverted, diverted.switches[0]) == ([0], [1, 2])


@pytest.mark.parametrize(("setting", "count"), [((1, 0, 0), 1), ((0, 0, 1), 0)])
def test_a_junction_moves_to_the_tips_or_is_dropped_with_its_false_switch(setting, count):
    scene = clear_readings(label_layout(build_layout(create_facing_branch(12))))
    scene.junctions = [Junction("switch", scene.switches[0].point, [0, 1])]
    predicted = read_blades(scene, create_mock_classifier(setting))
    assert len(predicted.junctions) == count
    assert [each.point.tolist() for each in predicted.junctions] == [each.point.tolist() for each in predicted.switches]


def test_the_only_route_of_plain_line_is_set():
    assert mark_set_route(clear_readings(label_layout(build_layout()))).paths[0].set


def test_a_model_without_a_blade_classifier_is_rejected():
    with pytest.raises(UsageError, match="no blade classifier"):
        Detector("cab", blades="tpenet")


def test_labels_end_where_a_dashboard_begins():
    scene = label_layout(build_layout())
    picture = np.full_like(BLANK, (1, 200, 3))
    for seed in range(12):
        covered, cropped_scene = occlude_edges(RandomGenerator(seed), picture, scene)
        x, y = cropped_scene.paths[0].center[0].round().astype(int)
        assert (covered[y - 1, x] == picture[y, x]).all()
        assert y >= CAB.size[1] - 3 or (covered[y + 2, x] != picture[y, x]).any()
        assert (covered != picture).any()
