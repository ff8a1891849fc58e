"""The graph of both views: its nodes, their kinds, and which edges continue."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import graphs
import numpy as np
import pytest
from helpers import build_overhead_scene, measure_gap_px
from hypothesis import given
from hypothesis import strategies as st
from segments import build_horizontal_segment, build_overhead_graph

from railpath.models.compact.targets import build_targets
from railpath.postprocessing.config import OVERHEAD
from railpath.postprocessing.decoder import decode_graph, decode_maps
from railpath.postprocessing.label_graph import build_label_graph, find_label_junctions
from railpath.structures.arrays import to_pairs
from railpath.structures.graph import concatenate_walk

GAUGE_PX = 14
SIZE = (1024, 1024)
POSITIONS = np.linspace(-55, 55, 221)
"""In gauges, as are the offsets below."""


def build_turnout(toe, direction=1, side=1):
    run = (direction * (POSITIONS - toe)).clip(0)
    offset = np.where(run < 18, run**2 / 300, 18**2 / 300 + (run - 18) * 0.12)
    return np.where(direction * (POSITIONS - toe) >= 0, side * offset, np.nan)


def build_crossover(start, side=1):
    """From offset 0 to 3 over 44 gauges."""
    fraction = (POSITIONS - start) / 44
    offset = np.where(fraction < 0.5, 6 * fraction**2, 3 - 6 * (1 - fraction) ** 2)
    return np.where((fraction >= 0) & (fraction <= 1), offset if side > 0 else 3 - offset, np.nan)


def build_scene(offsets, angle=0.3):
    points = [(POSITIONS + 1j * offset) * GAUGE_PX * np.exp(1j * angle) + 512 * (1 + 1j) for offset in offsets]
    return build_overhead_scene(*(to_pairs(line[np.isfinite(line)]) for line in points), gauge=GAUGE_PX, size=SIZE)


def count_nodes(graph):
    """Counts the nodes by kind, number of legs and number of passable pairs."""
    nodes = [node for node in graph.nodes if node.kind != "border"]
    return Counter((node.kind, len(node.legs), len(node.passable_pairs)) for node in nodes)


MAIN = 0 * POSITIONS
SWITCH, DIAMOND = ("switch", 3, 2), ("crossing", 4, 2)
LAYOUTS = {
    "turnout": ([MAIN, build_turnout(-10)], {SWITCH: 1}),
    "diamond": ([MAIN, 0.12 * POSITIONS], {DIAMOND: 1}),
    "toe to toe": ([MAIN, build_turnout(-2, -1, -1), build_turnout(2)], {SWITCH: 2}),
    "toe to toe on one side": ([MAIN, build_turnout(-2, -1), build_turnout(2)], {SWITCH: 2}),
    "ladder": ([MAIN, build_turnout(-28), build_turnout(-28) + build_turnout(-4)], {SWITCH: 2}),
    "crossover": ([MAIN, MAIN + 3, build_crossover(-22)], {SWITCH: 2}),
    "scissors": ([MAIN, MAIN + 3, build_crossover(-22), build_crossover(-22, -1)], {SWITCH: 4, DIAMOND: 1}),
    "buffer stop": ([np.where(POSITIONS < 5, 0, np.nan)], {("end", 1, 0): 1}),
}


@pytest.mark.parametrize("angle", [0.3, 0.8, 1.5, 2.6])
@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_from_maps(name, angle):
    offsets, expected = LAYOUTS[name]
    assert count_nodes(decode_graph(build_targets(build_scene(offsets, angle))[0], "overhead", OVERHEAD)) == expected


@pytest.mark.parametrize("name", LAYOUTS)
def test_labels_build_the_same_graph(name):
    offsets, expected = LAYOUTS[name]
    assert count_nodes(build_label_graph(build_scene(offsets))[0]) == expected


@given(st.floats(0, 2 * np.pi), st.sampled_from([1, -1]))
def test_a_turnout_gives_the_complete_straight_track_and_the_branch_from_the_toe(angle, side):
    expected_scene = build_scene([MAIN, build_turnout(-10, side=side)], angle)
    predicted = decode_maps(build_targets(expected_scene)[0], "overhead")
    [junction] = predicted.junctions
    assert (junction.kind, junction.tracks) == ("switch", [0, 1])
    assert np.hypot(*(junction.point - expected_scene.tracks[1].center[0])) < 2 * GAUGE_PX
    assert measure_gap_px(predicted.tracks[0].center, expected_scene.tracks[0].center) < 0.5
    assert measure_gap_px(predicted.tracks[1].center, expected_scene.tracks[1].center) < 0.5


def test_labels_that_duplicate_their_shared_part_meet_at_the_toe():
    expected_scene = build_scene([MAIN, build_turnout(-10)])
    [junction] = find_label_junctions(build_scene([MAIN, np.nan_to_num(build_turnout(-10))]))
    assert junction.tracks == [0, 1]
    assert np.hypot(*(junction.point - expected_scene.tracks[1].center[0])) < GAUGE_PX


def test_a_turnout_with_both_tracks_under_a_bridge():
    maps = build_targets(build_scene([MAIN, build_turnout(-20)], 0))[0]
    maps.lines[:, :, 300:340] = 0
    graph = decode_graph(maps, "overhead", OVERHEAD)
    assert count_nodes(graph) == {SWITCH: 1}
    assert sorted((edge.line.score == 0).sum() > 30 for edge in graph.edges) == [False, True, True]


def test_a_short_segment_at_a_sharp_angle_is_not_linked():
    short = build_horizontal_segment(0, 5)
    short.points = 506 + 52j + short.points.real * 1j
    short.gauge_px[:] = 60
    [edge] = build_overhead_graph(build_horizontal_segment(0, 500, gauge_px=60), short).edges
    assert np.ptp(edge.line.points.imag) < 0.1


def test_a_short_line_is_kept_only_as_a_branch():
    config = replace(OVERHEAD, min_track_gauges=20)
    for start_px, expected in ((55, {SWITCH: 1, ("end", 1, 0): 3}), (150, {("end", 1, 0): 2})):
        short = build_horizontal_segment(500, 640, lambda x, start_px=start_px: start_px + (x - 500) / 10)
        short.score[:] = 0.88
        assert count_nodes(build_overhead_graph(build_horizontal_segment(100, 1000), short, config=config)) == expected


def test_a_line_that_ends_just_past_another_crosses_it():
    assert DIAMOND in count_nodes(
        build_overhead_graph(
            build_horizontal_segment(100, 1000), build_horizontal_segment(452, 1000, lambda x: 50 + (x - 500) / 7)
        )
    )


def test_two_tracks_that_merge_and_fade_form_one_switch():
    branch = build_horizontal_segment(100, 596, lambda x: 50 + (600 - x) / 12)
    assert count_nodes(build_overhead_graph(build_horizontal_segment(100, 600), branch))[SWITCH] == 1


def test_lines_that_intersect_repeatedly_form_one_crossing():
    oscillating = build_horizontal_segment(
        100, 1000, lambda x: 50 + (x - 551) / 15 - 2.5 * np.sin((x - 551) / 8) * (abs(x - 551) < 25)
    )
    assert count_nodes(build_overhead_graph(build_horizontal_segment(100, 1000), oscillating)) == {
        DIAMOND: 1,
        ("end", 1, 0): 4,
    }


def test_a_branch_that_overshoots_its_trunk_does_not_cross_it():
    branch = build_horizontal_segment(480, 1000, lambda x: 50 + (x - 500) / 12)
    assert count_nodes(build_overhead_graph(build_horizontal_segment(100, 1000), branch)) == {
        SWITCH: 1,
        ("end", 1, 0): 3,
    }


def test_overlapping_segments_become_one_line():
    graph = build_overhead_graph(
        build_horizontal_segment(0, 400, 50),
        build_horizontal_segment(300, 700, 51),
        build_horizontal_segment(640, 1000, 50)[::-1],
    )
    [walk] = graph.iterate_tracks()
    steps = np.diff(concatenate_walk(walk).points.real)
    assert abs(steps.sum()) > 990
    assert (steps > 0).all() or (steps < 0).all()


@pytest.mark.parametrize(("view", "scene_count"), [("cab", 100), ("overhead", 20)])
@pytest.mark.slow
def test_rendered_junction_scenes(renderer, view, scene_count):
    errors = [
        graphs.find_error(case) for case in islice(graphs.generate_cases(view, renderer(view).textures), scene_count)
    ]
    assert errors.count(None) >= 0.95 * len(errors)
