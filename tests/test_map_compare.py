"""Compares networks that are drawn, not detected."""

import csv
import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from networks import (
    BRANCH,
    MAIN,
    format_feature,
    list_properties,
    read_rows,
    to_geometry,
    to_metres,
    write_geojson,
    write_ogr_layer,
)

from railpath import map_tracks
from railpath.cli.map import map_command

YARD = [MAIN, BRANCH, [200, 240 - 4.5j, 300 - 4.5j], [9.5j, 300 + 9.5j]]


def compare_lines(directory, surveyed_lines, reference_lines, accuracy_m=None):
    network = map_tracks(write_geojson(directory / "survey.geojson", *surveyed_lines))
    network.sites[0].area = network.sites[0].area.envelope.buffer(400)
    network.sites[0].accuracy_m = accuracy_m
    return network.compare(write_geojson(directory / "reference.geojson", *reference_lines))


def shift_lines(lines, shift_m):
    return [[point + shift_m for point in line] for line in lines]


def test_changes_are_classified(tmp_path):
    surveyed_lines = [MAIN, [20j, 100 + 20j], [42j, 100 + 42j]]
    comparison = compare_lines(tmp_path, surveyed_lines, [MAIN, BRANCH, [40j, 100 + 40j]])
    comparison.save(tmp_path / "changes.geojson")
    lines = list_properties(tmp_path / "changes.geojson", "LineString")
    # The first 10 m of the branch lie within a metre of the main line.
    assert [(line["change"], round(line["length_m"]), line["shift_m"]) for line in lines] == [
        ("missing", 190, None),
        ("new", 100, None),
        ("shifted", 100, 2),
    ]
    assert [node["change"] for node in list_properties(tmp_path / "changes.geojson", "Point")] == ["missing"]
    figures = comparison.figures
    assert figures["length_precision"] == pytest.approx(300 / 500, abs=0.002)
    assert figures["length_recall"] == pytest.approx(310 / 600, abs=0.002)
    assert (figures["switch_precision"], figures["switch_recall"], figures["overall_shift_m"]) == (None, 0, 0)


def test_each_change_has_the_registers_id_line_kilometre_and_offset(tmp_path):
    columns = {"asset_id": ["T1", "=T2"], "line": ["140", "140"], "km_from": [12.3, 12.3], "km_to": [12.0, 12.2]}
    register = write_ogr_layer(tmp_path / "register.gpkg", "tracks", [MAIN, [5j, 100 + 5j]], **columns)
    survey = write_geojson(tmp_path / "survey.geojson", MAIN, [200 - 8j, 260 - 8j])
    map_command([survey], tmp_path / "a.gpkg", compare=register, out_crs="EPSG:2056")
    expected = [("missing", "=T2", "140", 12.25, 0), ("new", "T1", "140", 12.07, -8)]
    rows = read_rows(tmp_path / "a-changes.gpkg", "tracks")
    keys = ("change", "reference_id", "line", "km", "offset_m")
    assert [tuple(row[key] for key in keys) for row in rows] == [pytest.approx(row, abs=0.001) for row in expected]
    assert to_metres(rows[1]["geometry"], "EPSG:2056") == pytest.approx([200 - 8j, 260 - 8j], abs=0.3)
    with (tmp_path / "a-changes.csv").open(encoding="utf-8-sig") as stream:
        missing, new = csv.DictReader(stream)
    assert missing["reference_id"] == "'=T2"
    assert (float(new["offset_m"]), float(new["x"])) == pytest.approx((-8, rows[1]["geometry"].centroid.x), abs=0.01)
    assert len(read_rows(tmp_path / "a-changes.csv")) == 2
    tracks = read_rows(tmp_path / "a.gpkg", "tracks")
    assert [(track["line"], track["start_km"], track["end_km"]) for track in tracks] == [
        ("140", 12.3, 12.0),
        ("140", 12.1, 12.04),
    ]


@pytest.mark.parametrize("suffix", [".osm", ".kml", ".dxf"])
def test_changes_are_written_in_the_format_of_the_map(tmp_path, suffix):
    survey, reference = (
        write_geojson(tmp_path / "survey.geojson", MAIN),
        write_geojson(tmp_path / "b.geojson", MAIN, BRANCH),
    )
    (tmp_path / "a-changes.csv").write_text("of another map")
    map_command([survey], tmp_path / f"a{suffix}", compare=reference)
    rows = read_rows(tmp_path / f"a-changes{suffix}", "lines" if suffix == ".osm" else None)
    assert [row["geometry"].geom_type for row in rows].count("LineString") == 1
    assert (tmp_path / "a-changes.csv").read_text() == "of another map"
    assert [row["change"] for row in read_rows(tmp_path / "a-changes-2.csv")] == ["missing", "missing"]


@given(st.floats(1.2, 3), st.floats(0.6, 2.5), st.sampled_from([1, -1]))
def test_an_overall_shift_is_reported_once_and_the_rest_is_compared(tmp_path_factory, distance_m, angle_rad, sign):
    shift_m = sign * distance_m * np.exp(1j * angle_rad)
    surveyed_lines = shift_lines([*YARD, [30j, 50 + 30j]], shift_m)
    comparison = compare_lines(tmp_path_factory.mktemp("shift"), surveyed_lines, YARD)
    assert comparison.shift_m == pytest.approx(shift_m, abs=0.15)
    assert [(row["change"], row["length_m"]) for _, row in comparison.tracks.features] == [("new", 50)]
    assert not comparison.switches.features


def test_the_accuracy_of_the_map_widens_the_search_for_a_shift(tmp_path):
    surveyed_lines = shift_lines(YARD, 6.5j)
    assert compare_lines(tmp_path, surveyed_lines, YARD).tracks.features
    comparison = compare_lines(tmp_path, surveyed_lines, YARD, accuracy_m=4)
    assert comparison.figures["overall_shift_north_m"] == pytest.approx(6.5, abs=0.05)
    assert not comparison.tracks.features


def test_against_an_empty_reference_all_is_new(tmp_path):
    figures = compare_lines(tmp_path, [MAIN], []).figures
    assert (figures["new_km"], figures["length_recall"], figures["apls"]) == (0.3, None, 0)


def test_a_duplicated_line_counts_once(tmp_path):
    assert compare_lines(tmp_path, [MAIN, [0.5j, 300 + 0.5j]], [MAIN]).figures["length_precision"] == 0.5


def test_a_gap_costs_little_length_but_half_of_the_routes(tmp_path):
    figures = compare_lines(tmp_path, [[0, 148], [152, 300]], [MAIN]).figures
    assert figures["length_recall"] > 0.99
    # Of the 435 pairs of 30 control points, 210 lie on one side.
    assert figures["apls"] == pytest.approx(2 / (1 + 435 / 210), abs=0.002)


def test_a_switch_on_the_next_track_does_not_match(tmp_path):
    both = [MAIN, [5j, 300 + 5j]]
    reference_lines = [*both, [100, 200 - 10j]]
    assert compare_lines(tmp_path, [*both, [106, 200 - 10j]], reference_lines).figures["switch_recall"] == 1
    assert compare_lines(tmp_path, [*both, [100 + 5j, 200 + 15j]], reference_lines).figures["switch_recall"] == 0


def test_a_slip_matches_whether_it_is_drawn_as_a_node_or_as_a_curve(tmp_path):
    diamond = [[-100, 0, 100], [-100 - 11j, 0, 100 + 11j]]
    curves = [[-10, 10 + 1.1j], [-10 - 1.1j, 10]]
    figures = compare_lines(tmp_path, [*diamond, (0, {"railway": "switch"})], [*diamond, *curves]).figures
    assert (figures["switch_precision"], figures["switch_recall"]) == (1, 1)


def test_only_the_surveyed_area_is_compared(tmp_path):
    network = map_tracks(write_geojson(tmp_path / "survey.geojson", MAIN, BRANCH))
    distant_lines = [[-2000 + 500j, 2000 + 500j], [-5e6, -5.1e6]]
    assert (
        network.compare(write_geojson(tmp_path / "a.geojson", MAIN, BRANCH, *distant_lines)).figures["length_recall"]
        == 1
    )


def write_map(file, *features, candidates=(), coverage_m=None):
    """Writes features as railpath's own map, whose lines may state what was inferred."""
    map_columns = {"id": None, "railway": "rail", "from": None, "to": None, "length_m": None}
    features = [feature if isinstance(feature, tuple) else (feature, {}) for feature in features]
    write_geojson(file, *((points, map_columns | row if np.ndim(points) else row) for points, row in features))
    layers = {"candidates": [format_feature(line, {}) for line in candidates]}
    if coverage_m:
        polygon = shapely.geometry.mapping(shapely.Polygon(to_geometry(coverage_m).coords))
        layers["coverage"] = [{"type": "Feature", "geometry": polygon}]
    collections = {name: {"type": "FeatureCollection", "features": rows} for name, rows in layers.items()}
    file.write_text(json.dumps(json.loads(file.read_text()) | collections))
    return file


def list_changes(survey_file, reference_file):
    """Returns the kinds of the changes, and those of the unverified differences."""
    network = map_tracks(survey_file)
    network.sites[0].area = network.sites[0].area.envelope.buffer(900)
    result = network.compare(reference_file)
    groups = [(result.tracks, result.switches), (result.unverified_tracks, result.unverified_switches)]
    return [[row["change"] for layer in layers for _, row in layer.features] for layers in groups]


@pytest.mark.parametrize(("end", "expected"), [("hidden", [[], ["missing"] * 4]), ("buffer", [["missing"] * 4, []])])
def test_track_beyond_a_hidden_end_is_not_removed(tmp_path, end, expected):
    survey = write_map(tmp_path / "survey.geojson", [0, 50], (50, {"end": end}))
    assert list_changes(survey, write_geojson(tmp_path / "reference.geojson", MAIN, BRANCH)) == expected


def test_a_track_beside_a_hidden_one_is_removed_only_if_it_extends_beyond_the_occluder(tmp_path):
    survey = write_map(tmp_path / "survey.geojson", [0, 200], (200, {"end": "hidden"}))
    reference = write_geojson(tmp_path / "reference.geojson", MAIN, [210 + 9j, 300 + 9j], [100 - 9j, 300 - 9j])
    assert list_changes(survey, reference) == [["missing"], ["missing"] * 2]


@pytest.mark.parametrize(("length_m", "expected"), [(250, [[], ["new"]]), (600, [["new"], []])])
def test_track_beyond_a_hidden_end_of_the_earlier_map_is_new_only_if_long(tmp_path, length_m, expected):
    earlier = write_map(tmp_path / "earlier.geojson", [0, 50], (50, {"end": "hidden"}))
    assert list_changes(write_map(tmp_path / "survey.geojson", [0, length_m]), earlier) == expected


@pytest.mark.parametrize(
    ("properties", "candidates", "is_change"),
    [
        ({}, [], True),
        ({"inferred_m": "0.0..70.0"}, [], True),
        ({"inferred_m": "0.0..90.0"}, [], False),
        ({"covered": "yes"}, [], False),
        ({"score": 0.3}, [], False),
        ({}, [[20.4j, 60 + 20.4j]], False),
    ],
)
def test_a_change_needs_a_clear_track_in_one_map_and_no_sign_in_the_other(tmp_path, properties, candidates, is_change):
    with_siding = write_map(tmp_path / "with.geojson", MAIN, ([20j, 100 + 20j], properties))
    without_siding = write_map(tmp_path / "without.geojson", MAIN, candidates=candidates)
    order = 1 if is_change else -1
    assert list_changes(with_siding, without_siding) == [["new"], []][::order]
    assert list_changes(without_siding, with_siding) == [["missing"], []][::order]


def test_a_switch_without_a_changed_track_is_unverified(tmp_path):
    survey = write_geojson(tmp_path / "survey.geojson", MAIN, [106 + 0.6j, 150 + 5j, 300 + 5j])
    assert list_changes(survey, write_geojson(tmp_path / "reference.geojson", MAIN, BRANCH)) == [[], ["missing"]]


def test_track_outside_the_coverage_of_an_earlier_map_is_not_new(tmp_path):
    earlier = write_map(tmp_path / "earlier.geojson", [0, 100], coverage_m=[-30j, 100 - 30j, 100 + 30j, 30j])
    survey = write_geojson(tmp_path / "survey.geojson", MAIN, [20j, 50 + 20j])
    changes = map_tracks(survey).compare(earlier).tracks.features
    assert [(row["change"], row["length_m"]) for _, row in changes] == [("new", 50)]
