"""Registers and OpenStreetMap extracts, as users have them, give the same network."""

import json

import numpy as np
import osmium
import pytest
import shapely
from networks import BRANCH, MAIN, PLANE, list_properties, to_geometry, to_metres, write_geojson, write_ogr_layer

from railpath import InputError, UsageError, map_tracks
from railpath.cli.map import map_command
from railpath.geospatial.track_lines import read_track_lines
from railpath.io.gis.reference import read_reference

FENCE = [20j, 300 + 20j]


def write_tagged(main_properties, branch_properties, fence_properties):
    features = [(MAIN, main_properties), (BRANCH, branch_properties), (FENCE, fence_properties)]
    return lambda directory: write_geojson(directory / "a.geojson", *features)


def write_register(directory, track_layer="tracks"):
    write_ogr_layer(directory / "a.gpkg", "rail_fences", [FENCE], asset_id=["F1"])
    return write_ogr_layer(directory / "a.gpkg", track_layer, [MAIN, BRANCH], "EPSG:2056", asset_id=["T1", "T2"])


def write_shapefile(directory):
    columns = {"fclass": ["rail", "tram", "subway"], "tunnel": ["F", "F", "T"]}
    return write_ogr_layer(directory / "a.shp", "a", [MAIN, BRANCH, FENCE], "EPSG:25832", **columns)


RAIL = {"railway": "rail"}
FORMS = {
    "nested tags": write_tagged({"tags": RAIL}, {"tags": RAIL}, {"tags": {"highway": "service"}}),
    "tags as JSON text": write_tagged(*({"tags": json.dumps(tags)} for tags in (RAIL, RAIL, {"name": "x"}))),
    "hstore": write_tagged(*({"other_tags": f'"railway"=>"{tag}"'} for tag in ("rail", "tram", "platform"))),
    "capitals": write_tagged({"Railway": "Rail"}, {"Railway": "Light Rail "}, {"Railway": "Platform"}),
    "null": write_tagged(RAIL, {"railway": None}, {"railway": None, "barrier": "fence"}),
    "null in OSM": write_tagged(*({"railway": tag, "osm_id": 1} for tag in ("rail", "rail", None))),
    "operator": write_tagged({"railway": "SBB"}, {"railway": "BLS"}, {"type": "Fence"}),
    "tunnel": write_tagged(RAIL | {"tunnel": "no"}, RAIL | {"layer": "-1"}, RAIL | {"tunnel": "yes"}),
    "underground": write_tagged(RAIL, RAIL, RAIL | {"location": "underground"}),
    "subway": write_tagged(RAIL, {"railway": "subway"}, {"railway": "subway", "layer": "-2"}),
    "layers": write_register,
    "German layers": lambda directory: write_register(directory, "Gleisachsen_2024"),
    "shapefile": write_shapefile,
}


@pytest.mark.parametrize("form", FORMS)
def test_only_surface_tracks_are_compared_and_the_rest_is_counted(tmp_path, form):
    network = map_tracks(write_geojson(tmp_path / "clean.geojson", MAIN, BRANCH))
    network.sites[0].area = network.sites[0].area.buffer(100)
    comparison = network.compare(FORMS[form](tmp_path))
    assert list(comparison.figures.values())[:5] == [1] * 5
    assert comparison.skipped.total() == 1


def test_ambiguous_layers_need_the_layer_option(tmp_path, capsys):
    register = write_register(tmp_path, "assets")
    with pytest.raises(InputError, match=r"rail_fences, assets.*--layer"):
        map_tracks(register)
    with pytest.raises(UsageError, match="no line layer named tracks"):
        map_tracks(register, layer="tracks")
    map_command([register], tmp_path / "a.geojson", layer="Assets")
    messages = capsys.readouterr().err
    assert "0.500 km of track" in messages
    assert "Skipped 1: lines of the layer rail_fences" in messages


def test_a_layer_of_switch_points_distinguishes_a_slip_from_a_diamond(tmp_path):
    lines = [[-100, 0, 100, 200, 300], [-50 - 6j, 0, 50 + 6j], [150 - 6j, 200, 250 + 6j]]
    write_ogr_layer(tmp_path / "a.gpkg", "tracks", lines)
    write_ogr_layer(tmp_path / "a.gpkg", "Turnouts", [2 + 0.5j], asset_id=["S1"])
    write_ogr_layer(tmp_path / "a.gpkg", "signals", [200], asset_id=["X1"])
    map_tracks(tmp_path / "a.gpkg").save(tmp_path / "a.geojson")
    nodes = [node for node in list_properties(tmp_path / "a.geojson", "Point") if node["railway"]]
    assert [(node["railway"], node["railway:switch"], node.get("asset_id")) for node in nodes] == [
        ("switch", "double_slip", "S1"),
        ("railway_crossing", None, None),
    ]


def test_a_shapefile_needs_its_attributes_and_its_crs(tmp_path):
    shapefile = write_shapefile(tmp_path)
    shapefile.with_suffix(".prj").unlink()
    with pytest.raises(InputError, match="--crs"):
        map_tracks(shapefile)
    (main, _) = read_reference(shapefile, crs="EPSG:25832").lines
    assert PLANE.to_metres(main.degrees) == pytest.approx(MAIN, abs=0.01)
    shapefile.with_suffix(".dbf").unlink()
    with pytest.raises(InputError, match=r"a\.dbf, is missing"):
        map_tracks(shapefile, crs="EPSG:25832")


def write_osm(file, positions_m, ways, node_tags=None):
    """Node ids count from 1. `ways` is a list of (node ids, tags)."""

    def format_tags(tags):
        return "".join(f'<tag k="{key}" v="{value}"/>' for key, value in tags.items())

    nodes = [
        f'<node id="{node_id}" lon="{longitude:.7f}" lat="{latitude:.7f}">'
        f"{format_tags((node_tags or {}).get(node_id, {}))}</node>"
        for node_id, (longitude, latitude) in enumerate(to_geometry(positions_m).coords, 1)
    ]
    way_elements = [
        f'<way id="{way_id}">'
        + "".join(f'<nd ref="{node_id}"/>' for node_id in node_ids)
        + f"{format_tags(tags)}</way>"
        for way_id, (node_ids, tags) in enumerate(ways, 101)
    ]
    # Overpass writes the ways first.
    xml_file = file.with_name("extract.osm") if file.suffix == ".pbf" else file
    xml_file.write_text(f'<osm version="0.6">{"".join(way_elements + nodes)}</osm>')
    if file.suffix == ".pbf":
        with osmium.SimpleWriter(file) as writer:
            for element in osmium.FileProcessor(xml_file):
                writer.add(element)
    return file


@pytest.mark.parametrize("name", ["a.osm", "a.osm.pbf"])
def test_an_osm_way_is_split_where_its_nodes_are_missing(tmp_path, name):
    ways = [
        ((1, 2, 98, 3, 4, 99), RAIL),
        ((5, 6), {"railway": "platform"}),
        ((5, 6), {"highway": "path"}),
        ((4, 6), RAIL | {"tunnel": "yes"}),
    ]
    reference = read_reference(write_osm(tmp_path / name, [0, 100, 200, 300, 3j, 400 + 3j], ways))
    lines_m = np.array([PLANE.to_metres(line.degrees) for line in reference.lines])
    assert lines_m == pytest.approx(np.array([[0, 100], [200, 300]]), abs=0.02)
    assert [line.id for line in reference.tunnels] == [104]
    assert reference.skipped == {"lines with railway=platform": 1}


def test_milestones_give_chainage(tmp_path):
    ways = [((1, 2), RAIL | {"ref": "140", "gauge": "1000"}), ((2, 3, 4), RAIL | {"ref": "140"})]
    milestones = {
        node_id: {"railway": "milestone", "railway:position": km} for node_id, km in ((5, "12.3"), (3, "12,1"))
    }
    lines = read_track_lines(write_osm(tmp_path / "a.osm", [0, 100, 250, 300, 50 + 4j], ways, milestones)).lines
    assert [(line.id, line.line_name, line.gauge_m) for line in lines] == [(101, "140", 1.0), (102, "140", None)]
    assert [km for line in lines for km in (line.start_km, line.end_km)] == pytest.approx([12.35, 12.25, 12.25, 12.05])


@pytest.mark.parametrize(
    "columns",
    [
        {"km_from": 12.0, "km_to": 12.3},
        {"VON_KM": "12,0", "BIS_KM": "12,3"},
        {"StartKm": "12+000", "EndKm": "12+300"},
        {"start_m": 12000, "end_m": 12300},
    ],
)
def test_a_register_gives_its_ids_and_chainage_to_each_part(tmp_path, columns):
    main = (MAIN, {"asset_id": "T1", "Strecke": 140, "from": "Brig"} | columns)
    lines = read_track_lines(write_geojson(tmp_path / "a.geojson", main, (BRANCH, {"asset_id": "T2"}))).lines
    assert [(line.id, line.line_name) for line in lines] == [("T1", "140"), ("T1", "140"), ("T2", "140")]
    # The branch has no chainage of its own, and takes that of the line beside it.
    expected_km = [12, 12.1, 12.1, 12.3, 12.1, 12.3]
    assert [km for line in lines for km in (line.start_km, line.end_km)] == pytest.approx(expected_km, abs=0.0005)
    assert lines[0].properties["reference_from"] == "Brig"


@pytest.mark.parametrize("lines", [([0, 100 + 3j], [0, 100 - 3j]), ([100 + 3j, 0, 100 - 3j],)])
def test_two_lines_that_meet_at_an_acute_angle_are_not_passable(tmp_path, lines):
    (site,) = map_tracks(write_geojson(tmp_path / "a.geojson", *lines)).sites
    assert len(site.graph.edges) == 2
    assert not any(node.passable_pairs for node in site.graph.nodes)


def test_a_projected_geojson_is_read_by_its_crs(tmp_path):
    geometry = shapely.geometry.mapping(
        shapely.MultiLineString([to_geometry(line, "EPSG:2056") for line in (MAIN, BRANCH)])
    )
    content = {"type": "FeatureCollection", "features": [{"properties": None, "geometry": geometry}]}
    (tmp_path / "a.geojson").write_text(json.dumps(content))
    with pytest.raises(InputError, match="not degrees"):
        read_reference(tmp_path / "a.geojson")
    content["crs"] = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::2056"}}
    (tmp_path / "a.geojson").write_text(json.dumps(content))
    reference = read_reference(tmp_path / "a.geojson")
    assert to_metres(shapely.LineString(reference.lines[1].degrees)) == pytest.approx(BRANCH, abs=0.01)
    assert reference.accuracy_m == 1


@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg", "a.shp", "a.osm", "a.osm.pbf"])
@pytest.mark.parametrize("text", ["", "[1]", "<OGRVRTDataSource/>"])
def test_a_file_that_is_no_network_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=name):
        read_reference(tmp_path / name)


def test_a_file_without_tracks_names_what_was_left_out(tmp_path):
    with pytest.raises(InputError, match="no railway lines; left out 1 lines with a highway tag"):
        map_tracks(write_geojson(tmp_path / "a.geojson", (MAIN, {"highway": "service"})))
