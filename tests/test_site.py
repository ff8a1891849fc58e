"""From the networks' maps to a site: end kinds, slips, occlusions, gauges and borders."""

from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from helpers import build_overhead_scene
from maps import PLANE
from segments import build_horizontal_segment, build_segment

from railpath.geospatial.imagery import Grid
from railpath.geospatial.site import build_site, compute_inferred_length_m
from railpath.geospatial.windows import WindowResult
from railpath.models.compact.targets import build_targets
from railpath.postprocessing.config import MAP
from railpath.postprocessing.node_classification import classify_nodes
from railpath.postprocessing.peaks import extract_segments_at_any_angle
from railpath.structures.arrays import to_pairs
from railpath.structures.graph import Node, TrackGraph
from railpath.structures.maps import AUX, BUFFER, COARSE, COVER, SLIP, Maps, to_pixels

SIZE = (1200, 1200)
CENTER = 600 + 600j
GAUGE_PX = 11
METRES_PER_PX = 1.505 / GAUGE_PX
CELLS = to_pixels(np.arange(SIZE[0] // COARSE), COARSE) + 1j * to_pixels(np.arange(SIZE[1] // COARSE), COARSE)[:, None]


def build_maps(*spans):
    """Returns perfect maps up to COVER of straight tracks, each between two complex points."""
    centers = [to_pairs(np.linspace(start, stop, 50)) for start, stop in spans]
    maps = build_targets(build_overhead_scene(*centers, gauge=GAUGE_PX, size=SIZE))[0]
    maps.shape[AUX] = 0
    return Maps(maps.lines, np.pad(maps.shape, [(0, COVER + 1 - len(maps.shape)), (0, 0), (0, 0)]))


def draw_peak(channel, point):
    channel += np.exp(-0.5 * (abs(CELLS - point) / (0.45 * GAUGE_PX)) ** 2)


def link_segments(segments, valid_area=None):
    result = WindowResult(None, segments, valid_area or shapely.box(0, 0, *SIZE), b"")
    return build_site(SimpleNamespace(plane=PLANE, accuracy_m=None), Grid(0j, METRES_PER_PX, SIZE), [result]).graph


def decode_site(maps):
    return link_segments(extract_segments_at_any_angle(maps, MAP))


@pytest.mark.parametrize(("peak_x", "end_kind"), [(900, "buffer"), (700, "hidden"), (-100, "hidden")])
def test_an_end_is_a_buffer_only_at_a_buffer_peak(peak_x, end_kind):
    maps = build_maps((-50 + 600j, 900 + 600j))
    draw_peak(maps.shape[BUFFER], peak_x + 600j)
    assert {node.end_kind for node in decode_site(maps).nodes} == {"border", end_kind}


@pytest.mark.parametrize("angle_rad", [0.3, 2.0])
@pytest.mark.parametrize(
    ("sides", "kind"), [((), None), ((1,), "single_slip"), ((-1,), "single_slip"), ((1, -1), "double_slip")]
)
def test_a_slip_turns_on_the_sides_of_its_peaks(sides, kind, angle_rad):
    axis = np.exp(1j * angle_rad)
    maps = build_maps(*((CENTER - 900 * axis * turn, CENTER + 900 * axis * turn) for turn in np.exp([0.06j, -0.06j])))
    for side in sides:
        draw_peak(maps.shape[SLIP], CENTER + 0.6j * side * GAUGE_PX * axis)
    [crossing] = [node for node in decode_site(maps).nodes if node.kind != "border"]
    chords = [(leg.line.points[100] + other.line.points[100]) / 2 - crossing.point for leg, other in crossing.turning]
    # The y axis of a site points north, and that of its pixels south.
    assert sorted(np.sign((np.conjugate(chords) / axis).imag)) == sorted(sides)
    assert crossing.switch_kind == kind


@pytest.mark.parametrize("channel", [AUX, COVER])
def test_a_ridge_on_a_train_or_a_roof_is_inferred(channel):
    maps = build_maps((-50 + 600j, 1250 + 600j))
    maps.shape[channel][abs(CELLS.real - 600) < 100] = 0.9
    [edge] = decode_site(maps).edges
    assert compute_inferred_length_m(edge) == pytest.approx(200 * METRES_PER_PX, abs=1)


def test_each_track_has_its_own_gauge():
    segments = [build_horizontal_segment(0, 1200, 100 * gauge_px, gauge_px=gauge_px) for gauge_px in (7.82, 11)]
    assert sorted(edge.gauge_m for edge in link_segments(segments).edges) == pytest.approx([1, 1.435], abs=0.001)


def test_a_node_score_is_that_of_its_weakest_leg():
    segment = build_horizontal_segment(0, 1200)
    segment.score[400:] = 0.5
    assert [node.score for node in link_segments([segment]).nodes] == pytest.approx([0.95, 0.5])


def test_a_toe_beyond_the_valid_imagery_is_not_a_switch():
    segments = [
        build_horizontal_segment(0, 900),
        build_horizontal_segment(0, 880, lambda x: 50 + (950 - x) ** 2 / 2800),
    ]
    assert {node.kind for node in link_segments(segments, shapely.box(0, 0, 900, 1200)).nodes} == {"border"}


@pytest.mark.parametrize(
    ("stem_px", "sides", "kinds"),
    [(30, (-1, 1), ["double_slip"]), (200, (-1, 1), ["default"] * 2), (30, (1, 1), ["default"] * 2)],
)
def test_two_switches_that_form_a_short_x_are_a_double_slip(stem_px, sides, kinds):
    graph = TrackGraph()
    switches = [Node("switch", complex(0)), Node("switch", complex(stem_px))]
    graph.add_edge(build_segment(0, stem_px), *switches)
    for switch, direction, side in zip(switches, (-1, 1), sides):
        for offset in (0, 40j * side):
            end = Node("end", switch.point + 400 * direction + offset)
            graph.add_edge(build_segment(switch.point, end.point), switch, end)
        stem, straight, diverging = switch.legs
        switch.through, switch.turning = [(stem, straight)], [(stem, diverging)]
    classify_nodes(graph, MAP)
    assert [node.switch_kind for node in graph.nodes if node.switch_kind] == kinds
    offsets = [abs(walk[0].node.point.imag - walk[-1].reversed.node.point.imag) for walk in graph.iterate_tracks()]
    assert sorted(offsets) == ([0, 80] if len(kinds) == 1 else [0, 40, 40])
