"""Links, merges and the false-track filter at the survey scale, with the shipped link scorer."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from segments import build_horizontal_segment, build_overhead_graph, build_segment

from railpath.postprocessing.config import MAP, SURVEY
from railpath.postprocessing.gauge_metric import GaugeMetric
from railpath.postprocessing.line_set import LineSet
from railpath.postprocessing.link_features import propose_links
from railpath.postprocessing.link_scorer import load_link_weights, predict_link_logits
from railpath.structures.centerline import JUNCTION_MARK, Centerline
from railpath.structures.graph import concatenate_walk


def build_tracks(*segments, config=MAP, **options):
    return [
        concatenate_walk(walk) for walk in build_overhead_graph(*segments, config=config, **options).iterate_tracks()
    ]


def find_branch_nodes(endpoint, slope, config=SURVEY, trunk=None):
    """Returns the nodes up to `endpoint`, for a trunk along y = 500 and a line that leaves `endpoint` rightward."""
    branch = build_segment(endpoint, endpoint + 300 * np.sign(1 + 1j * slope))
    graph = build_overhead_graph(trunk or build_segment(500j, 999 + 500j), branch, config=config, size=(1000, 1000))
    return {node.kind: node.point for node in graph.nodes if 0 < node.point.real <= endpoint.real}


@pytest.mark.parametrize("gap_px", [20, 200, 600])
def test_collinear_segments_are_joined_by_inferred_points(gap_px):
    [line] = build_tracks(build_horizontal_segment(0, 1000), build_horizontal_segment(1000 + gap_px, 2800))
    [inferred] = line.extract_inferred_runs()
    assert np.ptp(inferred.points.real) == pytest.approx(gap_px, abs=4)


def test_no_link_exceeds_max_gap_gauges():
    segments = [build_horizontal_segment(0, 1000), build_horizontal_segment(1500, 2800)]
    # The wide segment increases the search radius beyond the limit of the others.
    wide = build_horizontal_segment(0, 2800, 2000, gauge_px=16)
    assert len(build_tracks(*segments, wide, config=replace(MAP, max_gap_gauges=50))) == 2
    assert len(build_tracks(*segments, wide, config=replace(MAP, max_gap_gauges=40))) == 3


def test_a_double_line_is_joined_across_a_curved_gap():
    def build_arc(start_x, stop_x, offset_px):
        return build_horizontal_segment(start_x, stop_x, lambda x: 200 + offset_px + (x - 1500) ** 2 / 8000)

    lines = build_tracks(*(build_arc(*span, offset_px) for span in [(0, 1200), (1800, 3000)] for offset_px in (0, 30)))
    offsets_px = [line.points.imag - 200 - (line.points.real - 1500) ** 2 / 8000 for line in lines]
    assert sorted(offset_px.mean() for offset_px in offsets_px) == pytest.approx([0, 30], abs=1)
    assert max(map(np.ptp, offsets_px)) < 3


def test_a_gap_is_not_linked_to_the_adjacent_track():
    assert len(build_tracks(build_horizontal_segment(0, 1200), build_horizontal_segment(1400, 2800, 80))) == 2


def test_a_link_does_not_skip_a_segment():
    [line] = build_tracks(*(build_horizontal_segment(*span) for span in [(0, 1000), (1100, 1200), (1300, 2800)]))
    assert len(line.extract_inferred_runs()) == 2


@given(st.integers(0, 1000), st.floats(0, 2 * np.pi))
def test_link_logits_are_invariant_under_mirroring_and_rotation(seed, angle_rad):
    rng = np.random.default_rng(seed)
    starts = (np.array([200, 600, 1000]) + 1j * np.array([[500], [530]])).ravel() + rng.normal(0, 3, 6) * (1 + 1j)
    segments = [build_segment(start, start + complex(rng.uniform(200, 380), rng.normal(0, 5))) for start in starts]

    def predict_logits(transform):
        lines = [replace(segment, points=transform(segment.points) + 5000 + 5000j) for segment in segments]
        candidates = propose_links(LineSet(lines, GaugeMetric((10_000, 10_000)), MAP))
        return np.sort(predict_link_logits(candidates, load_link_weights("overhead")))

    mirrored = predict_logits(lambda points: points.conjugate() * np.exp(1j * angle_rad))
    assert mirrored == pytest.approx(predict_logits(lambda points: points), abs=1e-2)


def test_a_branch_that_fades_before_its_trunk_merges_into_it():
    assert "switch" not in find_branch_nodes(600 + 522j, 1 / 9, replace(SURVEY, merge_distances_gauges=()))
    # The centerlines would meet at x = 402. The toe of a 1:9 turnout with a radius of 190 m is 77 px before that.
    toe = find_branch_nodes(600 + 522j, 1 / 9, replace(SURVEY, toe_bias_gauges=0))["switch"]
    assert toe == pytest.approx(325 + 500j, abs=30)
    assert find_branch_nodes(600 + 522j, 1 / 9)["switch"] == pytest.approx(toe - 11 * SURVEY.toe_bias_gauges, abs=3)


@pytest.mark.parametrize(("endpoint", "slope"), [(600 + 533j, 0), (600 + 560j, 1 / 9), (600 + 530j, 1)])
def test_a_parallel_distant_or_steep_siding_does_not_merge(endpoint, slope):
    assert find_branch_nodes(endpoint, slope) == {"end": endpoint}


@pytest.mark.parametrize(("mark_px", "toe_px"), [(280, 280), (370, 370), (30, None)])
def test_a_toe_moves_to_a_nearby_junction_peak(mark_px, toe_px):
    trunk = build_segment(500j, 999 + 500j)
    trunk.marks[:, JUNCTION_MARK] = 0.5 * np.exp(-0.5 * ((trunk.points.real - mark_px) / 11) ** 2)
    expected_px = toe_px or find_branch_nodes(600 + 522j, 1 / 9)["switch"].real
    assert find_branch_nodes(600 + 522j, 1 / 9, trunk=trunk)["switch"].real == pytest.approx(expected_px, abs=15)


def test_each_branch_of_a_ladder_gets_a_switch():
    """Each ridge turns into its siding, and the longest siding is the last."""
    lines = [build_segment(500j, 1999 + 500j)]
    for step, length_px in ((1, 300), (2, 900)):
        bend = (300 + 240 * step) + (500 + 30 * step) * 1j
        parts = [build_segment(bend - 160 - 20j, bend), build_segment(bend + 2, bend + length_px)]
        lines.append(Centerline.concatenate(parts))
    graph = build_overhead_graph(*lines, config=SURVEY, size=(2000, 1000))
    assert sorted(node.kind for node in graph.nodes) == ["border"] * 2 + ["end"] * 2 + ["switch"] * 2


def test_all_duplicates_of_a_long_line_are_removed():
    duplicates = [build_segment(x + 502j, x + 160 + 502j) for x in range(100, 29_000, 400)]
    config = replace(SURVEY, max_gap_gauges=5)
    assert len(build_tracks(build_segment(500j, 29_999 + 500j), *duplicates, config=config, size=(30_000, 1000))) == 1


def test_a_railway_validates_only_the_tracks_of_its_group():
    short = [build_horizontal_segment(100, 350, y, score=0.8) for y in (160, 900)]
    lines = build_tracks(build_horizontal_segment(100, 1200, 100), *short, config=SURVEY)
    assert sorted(line.points[0].imag for line in lines) == [100, 160]


@pytest.mark.parametrize(("searched_fraction", "track_count"), [(0.01, 1), (1.0, 0)])
def test_a_short_track_is_kept_only_in_a_small_searched_area(searched_fraction, track_count):
    segment = build_horizontal_segment(100, 320)
    assert len(build_tracks(segment, config=SURVEY, searched_fraction=searched_fraction)) == track_count


def test_a_short_track_across_a_corner_of_a_map_is_kept():
    assert len(build_tracks(build_segment(200 + 0j, 200j))) == 1
    assert not build_tracks(build_segment(700 + 500j, 500 + 700j))
