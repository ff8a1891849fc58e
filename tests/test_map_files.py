"""Writes maps in each format, and reads them back unchanged or edited."""

import errno
import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import osmium
import pyogrio
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import (
    BRANCH,
    MAIN,
    PLANE,
    format_feature,
    list_properties,
    read_rows,
    to_geometry,
    to_metres,
    write_geojson,
    write_ogr_layer,
)

from railpath import TrackMap, UsageError, map_tracks
from railpath.geospatial.site import Site
from railpath.geospatial.track_lines import read_track_lines
from railpath.structures.centerline import Centerline
from railpath.structures.graph import Node, TrackGraph

RELEASE_DIRECTORY = Path(__file__).with_name("release_0_5_0")
MAP_LAYERS = ("tracks", "nodes", "review", "candidates", "coverage")


def build_survey(shift_m=0j, is_reversed=False, siding_m=(250 + 20j, 290 + 20j)):
    """Returns a map as detection gives it: a main line with a switch and a gap from 200 to 240 m, and a siding."""
    nodes = {
        0: Node("border", shift_m),
        100: Node("switch", 100 + shift_m, score=0.4),
        300: Node("end", 300 + shift_m, is_buffer=True),
        200 + 10j: Node("end", 200 + 10j + shift_m),
    } | {end_m: Node("border", end_m + shift_m) for end_m in siding_m}
    graph = TrackGraph()
    for start_m, end_m in [(0, 100), (100, 300), (100, 200 + 10j), siding_m][:: -1 if is_reversed else 1]:
        points = np.linspace(start_m, end_m, 401, dtype=complex)
        scores = np.where((points.real > 200) & (points.real < 240), 0, 0.9)
        edge = graph.add_edge(
            Centerline(points + shift_m, np.ones(401), scores, np.zeros(401)), nodes[start_m], nodes[end_m]
        )
        edge.gauge_m = 1.43
    stem, main, branch = sorted(nodes[100].legs, key=lambda leg: (leg.forward, leg.line.points[-1].imag))
    nodes[100].through, nodes[100].turning = [(stem, main)], [(stem, branch)]
    return TrackMap([Site(PLANE, graph, shapely.box(-1, -30, 320, 30))])


def dump_file(file):
    if file.suffix != ".gpkg":
        return file.read_text()
    layers = {name: read_rows(file, name) for name, _ in pyogrio.list_layers(file)}
    return layers, pyogrio.read_info(file, "tracks")["dataset_metadata"], pyogrio.read_info(file, "tracks")["crs"]


def index_by_id(file, geometry_type):
    return {properties.get("id"): properties for properties in list_properties(file, geometry_type)}


@pytest.fixture
def map_file(tmp_path):
    build_survey().save(tmp_path / "map.geojson")
    return tmp_path / "map.geojson"


def edit_map(file, edit):
    """Calls `edit` with the features by id, which it may modify, and returns the map that is written from them."""
    content = json.loads(file.read_text())
    features = {feature["properties"]["id"]: feature for feature in content["features"]}
    edit(features)
    file.write_text(json.dumps(content | {"features": list(features.values())}))
    map_tracks(file).save(file.with_stem("edited"))
    return file.with_stem("edited")


def test_a_survey_is_written_with_its_types_gauges_and_chainage(map_file):
    lines, nodes = (list_properties(map_file, geometry_type) for geometry_type in ("LineString", "Point"))
    assert [(node["railway"], node["railway:switch"], node["end"], node["score"]) for node in nodes[:4]] == [
        (None, None, "border", None),
        ("switch", "default", None, 0.4),
        ("buffer_stop", None, "buffer", None),
        (None, None, "hidden", None),
    ]
    expected = {"id": 8, "railway": "rail", "from": 2, "to": 3, "length_m": 200, "seen": 0.8, "score": 0.9}
    expected |= {"inferred_m": "100.0..140.0", "gauge_m": 1.43, "line": None, "start_km": 0.1, "end_km": 0.3}
    assert lines[1] == expected
    assert read_track_lines(map_file).lines[1].hidden_ranges_m == [(100, 140)]


def test_the_review_layer_lists_the_most_uncertain_first(tmp_path):
    build_survey().save(tmp_path / "a.gpkg")
    rows = read_rows(tmp_path / "a.gpkg", "review")
    assert [(row["rank"], row["kind"], row["feature_id"]) for row in rows] == [
        (1, "hidden_end", 4),
        (2, "gap", 8),
        (3, "switch", 2),
    ]
    assert [to_metres(row["geometry"]).item() for row in rows] == pytest.approx([200 + 10j, 220, 100], abs=0.01)


@settings(max_examples=8)
@given(
    st.sampled_from([".geojson", ".gpkg"]),
    st.sampled_from([None, "EPSG:2056", "EPSG:31467", "EPSG:4258"]),
    st.complex_numbers(max_magnitude=0.9),
)
def test_a_map_that_is_read_and_written_again_is_equal(tmp_path_factory, suffix, crs, shift_m):
    first, second = (tmp_path_factory.mktemp("map") / f"a{suffix}" for _ in range(2))
    build_survey(shift_m).save(first, crs)
    map_tracks(first).save(second)
    assert dump_file(second) == dump_file(first)


def test_osm_xml_reads_back_as_the_same_network(map_file, tmp_path):
    map_tracks(map_file).save(tmp_path / "a.osm")
    map_tracks(tmp_path / "a.osm").save(tmp_path / "b.geojson")
    assert json.loads((tmp_path / "b.geojson").read_text())["features"] == json.loads(map_file.read_text())["features"]


@pytest.mark.parametrize("name", ["map.geojson", "map.gpkg"])
def test_a_map_of_release_0_5_0_opens_whole(tmp_path, name):
    network = map_tracks(RELEASE_DIRECTORY / name)
    network.save(tmp_path / "a.geojson")
    stored = json.loads((RELEASE_DIRECTORY / "map.geojson").read_text())
    features = {
        feature["properties"]["id"]: feature for feature in json.loads((tmp_path / "a.geojson").read_text())["features"]
    }
    assert len(features) == len(stored["features"])
    for expected in stored["features"]:
        feature = features[expected["properties"]["id"]]
        assert feature["geometry"] == expected["geometry"]
        assert feature["properties"].items() >= expected["properties"].items()
    assert network.summary.items() >= stored["summary"].items()


def test_a_geopackage_keeps_the_users_columns_styles_and_layers(tmp_path):
    file = tmp_path / "a.gpkg"
    build_survey().save(file)
    write_ogr_layer(file, "fences", [[30j, 300 + 30j]], owner=["SBB"])
    write_ogr_layer(file, "backup", [MAIN], **{name: [1] for name in ("id", "railway", "from", "to", "length_m")})
    columns = {"speed": ("INTEGER", 80), "is_checked": ("BOOLEAN", 1), "laid": ("DATE", "1999-05-01")}
    columns |= {
        "checked_at": ("DATETIME", "2025-03-04T10:20:30.000Z"),
        "Größe": ("TEXT", "=x"),
        "unset": ("REAL", None),
    }
    with closing(sqlite3.connect(file)) as database, database:
        # The triggers of the spatial index refer to functions that only GDAL defines.
        for function in ("ST_IsEmpty", "ST_MinX", "ST_MaxX", "ST_MinY", "ST_MaxY"):
            database.create_function(function, 1, lambda _: 0)
        for name, (sql_type, value) in columns.items():
            database.execute(f"ALTER TABLE tracks ADD COLUMN {name} {sql_type}")
            database.execute(f"UPDATE tracks SET {name} = ? WHERE id = 8", [value])
        database.execute("UPDATE layer_styles SET styleQML = '<qgis/>' WHERE f_table_name = 'tracks'")
        database.execute("DELETE FROM review WHERE kind = 'gap'")
    map_tracks(file).save(tmp_path / "b.gpkg")
    assert dump_file(tmp_path / "b.gpkg") == dump_file(file)
    first, second = (pyogrio.read_info(tmp_path / name, "tracks") for name in ("a.gpkg", "b.gpkg"))
    assert second["ogr_types"] == first["ogr_types"]


def test_a_geopackage_has_a_default_style_for_each_layer(tmp_path):
    build_survey().save(tmp_path / "a.gpkg")
    styles = {row["f_table_name"]: row for row in read_rows(tmp_path / "a.gpkg", "layer_styles")}
    assert tuple(styles) == MAP_LAYERS
    assert all(style["useAsDefault"] and style["f_geometry_column"] == "geom" for style in styles.values())
    root = ElementTree.fromstring(styles["review"]["styleQML"])
    kinds = {row["kind"] for row in read_rows(tmp_path / "a.gpkg", "review")}
    assert {category.get("value") for category in root.iter("category")} > kinds


def test_drawn_lines_snap_into_the_graph_and_get_new_ids(map_file):
    def edit(features):
        features["link"] = format_feature([200.5 + 10.6j, 249.2 + 19.5j], {"railway": None, "note": "drawn"})
        features["branch"] = format_feature([40 - 0.8j, 90 - 7j], {})

    previous_nodes = index_by_id(map_file, "Point")
    edited = edit_map(map_file, edit)
    lines, nodes = (index_by_id(edited, geometry_type) for geometry_type in ("LineString", "Point"))
    assert nodes.keys() - previous_nodes.keys() == {11, 12}
    assert (nodes[11]["railway"], nodes[12]["end"], nodes[4]["end"]) == ("switch", "hidden", None)
    assert [(line["id"], line["from"], line["to"], line.get("note")) for line in lines.values()] == [
        (7, 1, 11, None),
        (8, 2, 3, None),
        (9, 2, 4, None),
        (10, 5, 6, None),
        (13, 11, 2, None),
        (14, 4, 5, "drawn"),
        (15, 11, 12, None),
    ]
    assert (lines[13]["start_km"], lines[13]["end_km"], lines[14]["start_km"]) == (0.04, 0.1, lines[9]["end_km"])
    network = map_tracks(edited)
    assert network.summary["inferred_km"] == 0.04
    route = [to_geometry(position_m).coords[0] for position_m in (10, 280 + 20j)]
    assert network.plan(edited.with_suffix(".plan"), route) == pytest.approx(271.5, abs=1)
    network.save(edited.with_stem("again"))
    assert dump_file(edited.with_stem("again")) == dump_file(edited)


def test_moved_reversed_split_and_deleted_lines_keep_what_still_holds(map_file):
    def edit(features):
        features[10] = format_feature([250 + 25j, 290 + 25j], features[10]["properties"])
        features[7] = format_feature([100, 0], features[7]["properties"])
        # QGIS copies every column to both parts of a split line.
        features["part"] = format_feature([210, 300], features[8]["properties"])
        features[8] = format_feature([100, 210], features[8]["properties"])
        del features[9], features[4]
        features["old"] = format_feature([-9j, 50 - 9j], {"railway": "abandoned"})

    edited = edit_map(map_file, edit)
    lines, nodes = (index_by_id(edited, geometry_type) for geometry_type in ("LineString", "Point"))
    assert lines.pop(None) == {"railway": "abandoned"}
    keys = ("id", "from", "to", "start_km", "end_km", "inferred_m")
    assert [tuple(line[key] for key in keys) for line in lines.values()] == [
        (7, 2, 1, 0.1, 0, None),
        (8, 2, 11, 0.1, 0.21, "100.0..110.0"),
        (10, 5, 6, 0, 0.04, None),
        (12, 11, 3, 0.21, 0.3, "0.0..30.0"),
    ]
    assert (nodes[2]["railway"], nodes[3]["railway"]) == (None, "buffer_stop")


def test_the_users_own_points_and_tags_are_kept(map_file):
    def edit(features):
        features[1]["properties"]["railway"] = "level_crossing"
        features["signal"] = format_feature(100 + 1j, {"railway": "signal", "name": "A1"})
        features["buffer"] = format_feature(200.5 + 10j, {"railway": "buffer_stop"})

    edited = edit_map(map_file, edit)
    nodes = index_by_id(edited, "Point")
    assert nodes[None] == {"railway": "signal", "name": "A1"}
    assert [nodes[node_id]["railway"] for node_id in (1, 2, 4)] == ["level_crossing", "switch", "buffer_stop"]
    review_items = json.loads(edited.read_text())["review"]["features"]
    assert [item["properties"]["kind"] for item in review_items] == ["gap", "switch"]


def test_a_new_survey_keeps_the_ids_of_unchanged_features(map_file, tmp_path):
    def edit(features):
        features[8]["properties"] |= {"owner": "SBB", "line": "140", "start_km": 12.1, "end_km": 12.3}

    previous = edit_map(map_file, edit)
    survey = build_survey(2.7j, is_reversed=True, siding_m=(20 - 20j, 60 - 20j))
    survey.apply_reference(previous)
    survey.save(tmp_path / "new.geojson")
    lines = list_properties(tmp_path / "new.geojson", "LineString")
    # The ids 5, 6 and 10 were those of the removed siding.
    assert [(line["id"], line["from"], line["to"]) for line in lines] == [(7, 1, 2), (8, 2, 3), (9, 2, 4), (13, 11, 12)]
    assert (lines[1]["owner"], lines[1]["line"], lines[1]["start_km"]) == ("SBB", "140", 12.1)


def test_a_register_is_converted_with_its_tunnels_and_columns(tmp_path):
    tunnel = ([300, 500], {"railway": "rail", "tunnel": "yes", "ID": "x", "fid": 1, "serial": 2**70})
    network = map_tracks(write_geojson(tmp_path / "a.geojson", MAIN, BRANCH, tunnel))
    network.save(tmp_path / "a.gpkg")
    rows = read_rows(tmp_path / "a.gpkg", "tracks")
    assert [(round(row["length_m"]), row["tunnel"], row["ID_"], row["seen"]) for row in rows] == [
        (100, None, None, None),
        (200, None, None, None),
        (200, None, None, None),
        (200, "yes", "x", None),
    ]
    assert rows[-1]["serial"] == str(2**70)
    nodes = {row["id"]: row["geometry"].coords[0] for row in read_rows(tmp_path / "a.gpkg", "nodes")}
    assert all(
        row["geometry"].coords[:: len(row["geometry"].coords) - 1] == [nodes[row["from"]], nodes[row["to"]]]
        for row in rows
    )
    assert network.summary["track_km"] == map_tracks(tmp_path / "a.gpkg").summary["track_km"] == 0.5


@pytest.mark.parametrize(
    ("name", "layer", "requested_crs", "expected_crs"),
    [
        ("a.geojson", None, "EPSG:2056", "EPSG:2056"),
        ("a.gpkg", "tracks", "EPSG:2056+5728", "EPSG:2056"),
        ("a.osm", "lines", None, "EPSG:4326"),
        ("a.kml", None, None, "EPSG:4326"),
        ("a.dxf", None, None, "EPSG:32632"),
        ("a.dxf", None, "EPSG:2056", "EPSG:2056"),
    ],
)
def test_gdal_finds_the_tracks_at_their_position_in_each_format(tmp_path, name, layer, requested_crs, expected_crs):
    build_survey().save(tmp_path / name, requested_crs)
    rows = [row for row in read_rows(tmp_path / name, layer) if row["geometry"].geom_type == "LineString"]
    lines_m = np.array([to_metres(row["geometry"], expected_crs) for row in rows])
    assert lines_m == pytest.approx(
        np.array([[0, 100], [100, 300], [100, 200 + 10j], [250 + 20j, 290 + 20j]]), abs=0.02
    )
    if name == "a.dxf":
        assert {row["Layer"] for row in read_rows(tmp_path / name)} == {"tracks", "nodes"}
    else:
        assert pyogrio.read_info(tmp_path / name, layer)["crs"] == expected_crs
        assert {row["railway"] for row in rows} == {"rail"}


def test_osm_xml_is_routable_and_cannot_be_uploaded(tmp_path):
    build_survey().save(tmp_path / "a.osm")
    ways, switch_ids = [], []
    for element in osmium.FileProcessor(tmp_path / "a.osm").with_locations():
        if element.is_way():
            ways.append([node.ref for node in element.nodes if node.location.valid()])
        elif element.tags.get("railway") == "switch":
            switch_ids.append(element.id)
    assert (ways, switch_ids) == ([[1, 2], [2, 3], [2, 4], [5, 6]], [2])
    assert ElementTree.parse(tmp_path / "a.osm").getroot().get("upload") == "never"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a file size limit")
@pytest.mark.parametrize(
    ("name", "limit_bytes"), [("a.gpkg", 20_000), ("a.gpkg", 110_000), ("a.kml", 500), ("a.dxf", 500)]
)
def test_a_full_disk_is_reported_as_such_and_the_earlier_file_stays(tmp_path, name, limit_bytes):
    import resource

    network = build_survey()
    (tmp_path / name).write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limits[1]))
    try:
        with pytest.raises(OSError, match=name) as raised:
            network.save(tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_geopackage_with_pending_edits_is_not_replaced(tmp_path):
    file = shutil.copy(RELEASE_DIRECTORY / "map.gpkg", tmp_path)
    with closing(sqlite3.connect(file)) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
        with pytest.raises(UsageError, match="open for editing"):
            build_survey().save(file)
