"""Missions over synthetic networks and terrain. Points are metres east + i × metres north."""

import json
from itertools import pairwise
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from maps import PLANE, degrees, write_network
from pymavlink.dialects.v20 import common as mavlink
from rasterio.transform import Affine

from railpath import InputError, UsageError, map_tracks
from railpath.applications.mapping.mission import MissionOptions, plan_mission
from railpath.cli.mission_options import parse_mission_options
from railpath.io.gis.plane import transform_coordinates

JUNCTION = ([0, 100, 300], [100, 150 + 5j, 300 + 5j])
STRAIGHT = ([0, 1000],)
NAMESPACES = {"": "http://www.opengis.net/kml/2.2", "wpml": "http://www.dji.com/wpmz/1.0.2"}


@pytest.fixture
def create_mission(tmp_path):
    def create(lines=JUNCTION, along=(), launch=None, **options):
        sites = map_tracks(write_network(tmp_path / "network.geojson", *lines)).sites
        launch = None if launch is None else degrees(launch)[0]
        return plan_mission(sites, MissionOptions(degrees(*along), launch=launch, **options))

    return create


@pytest.fixture
def write_dem(tmp_path):
    def write(compute_elevation_m, crs="EPSG:32632", unit_m=1.0, units=None, scale=1.0, nodata=None, step=3.0):
        """A north-up raster in `crs`, with pixels of `step` CRS units, that covers 0 to 1000 m east."""
        corners = transform_coordinates(np.array([(-100, -400), (1100, 500)]), PLANE.crs, crs)
        (west, south), (east, north) = np.sort(corners, axis=0)
        x, y = np.meshgrid(np.arange(west + step / 2, east, step), np.arange(north - step / 2, south, -step))
        points_m = transform_coordinates(np.column_stack([x.ravel(), y.ravel()]), crs, PLANE.crs) @ (1, 1j)
        values = (compute_elevation_m(points_m) / unit_m / scale).reshape(x.shape).astype(np.float32)
        layout = (*x.shape[::-1], 1, crs, Affine(step, 0, west, 0, -step, north), "float32", nodata)
        with rasterio.open(tmp_path / "dem.tif", "w", "GTiff", *layout) as dataset:
            dataset.write(values, 1)
            dataset.scales = [scale]
            if units:
                dataset.units = [units]
        return tmp_path / "dem.tif"

    return write


def read_items(mission, directory):
    mission.save(directory / "a.plan")
    return json.loads((directory / "a.plan").read_text())["mission"]["items"]


def read_wpml(mission, directory):
    mission.save(directory / "a.kmz")
    with ZipFile(directory / "a.kmz") as archive:
        assert sorted(archive.namelist()) == ["wpmz/template.kml", "wpmz/waylines.wpml"]
        return [ElementTree.fromstring(archive.read(name)) for name in sorted(archive.namelist())]


def find_texts(element, path):
    return [match.text for match in element.iterfind(f".//{path}", NAMESPACES)]


def read_waypoints(mission, directory, suffix=".plan"):
    """Returns the positions and altitudes of the waypoints in the saved file."""
    if suffix == ".plan":
        rows = np.array([item["params"][4:] for item in read_items(mission, directory) if item["command"] == 16])
        return PLANE.to_metres(rows[:, 1::-1]), rows[:, 2]
    _, wayline = read_wpml(mission, directory)
    coordinates = np.array([text.split(",") for text in find_texts(wayline, "coordinates")], float)
    return PLANE.to_metres(coordinates), np.array(find_texts(wayline, "wpml:executeHeight"), float)


def interpolate_segments(values):
    return np.concatenate([np.linspace(start, end, 200) for start, end in pairwise(values)])


def compute_turns_deg(path_m):
    steps = np.diff(path_m)
    return abs(np.degrees(np.angle(steps[1:] / steps[:-1])))


@pytest.mark.parametrize("suffix", [".plan", ".kmz"])
def test_mission_follows_the_selected_route_at_its_offset(create_mission, tmp_path, suffix):
    mission = create_mission(along=[280 + 6j, 20], height_m=25, offset_m=3)
    path_m, altitudes_m = read_waypoints(mission, tmp_path, suffix)
    # In westward flight, the right side is north.
    assert path_m[[0, -1]] == pytest.approx([280 + 8j, 20 + 3j], abs=0.05)
    assert np.interp([100, 125, 150], path_m.real[::-1], path_m.imag[::-1]) == pytest.approx([3, 5.5, 8], abs=0.3)
    assert mission.length_m == pytest.approx(260, abs=1)
    assert set(altitudes_m) == {25}


def test_one_position_selects_its_track_and_none_the_longest_route(create_mission, tmp_path):
    assert sorted(read_waypoints(create_mission(along=[50]), tmp_path)[0], key=abs) == pytest.approx([0, 300], abs=0.05)
    assert max(read_waypoints(create_mission(), tmp_path)[0], key=abs) == pytest.approx(300 + 5j, abs=0.05)


@given(st.floats(0, 6.3), st.floats(0.08, 0.4), st.booleans())
def test_route_does_not_reverse_at_a_switch_or_turn_at_a_diamond(tmp_path_factory, rotation_rad, slope, is_diamond):
    west, east, branch_end = np.array([-100, 100, 100 + 100j * slope]) * np.exp(1j * rotation_rad)
    branch = [-branch_end, 0, branch_end] if is_diamond else [0, branch_end]
    network = map_tracks(write_network(tmp_path_factory.mktemp("plan") / "a.geojson", [west, 0, east], branch))
    assert (network.summary["crossings"], network.summary["switches"]) == (is_diamond, not is_diamond)
    assert plan_mission(network.sites, MissionOptions(degrees(west, east))).length_m == pytest.approx(200, abs=0.1)
    with pytest.raises(UsageError, match="without reversing"):
        plan_mission(network.sites, MissionOptions(degrees(west if is_diamond else east, branch_end)))


def plan_default_route(network_file):
    """Plans through the public API, and returns the waypoints."""
    map_tracks(network_file).plan(network_file.with_suffix(".plan"))
    items = json.loads(network_file.with_suffix(".plan").read_text())["mission"]["items"]
    return PLANE.to_metres(np.array([item["params"][5:3:-1] for item in items if item["command"] == 16]))


def write_osm(file, *ways):
    """A way is its points and its tags. A point of None is a node that the extract lacks."""
    ids = {point: index for index, point in enumerate(dict.fromkeys(p for points, _ in ways for p in points), 1)}
    nodes = [(index, *degrees(point)[0]) for point, index in ids.items() if point is not None]
    elements = [f'<node id="{index}" lon="{longitude}" lat="{latitude}"/>' for index, longitude, latitude in nodes]
    for index, (points, tags) in enumerate(ways, 1):
        references = "".join(f'<nd ref="{ids[point]}"/>' for point in points)
        tag_elements = "".join(f'<tag k="{key}" v="{value}"/>' for key, value in ({"railway": "rail"} | tags).items())
        elements.append(f'<way id="{index}">{references}{tag_elements}</way>')
    file.write_text(f'<osm version="0.6">{"".join(elements)}</osm>')
    return file


@pytest.mark.parametrize("tags", [{"tunnel": "yes"}, {"tunnel": "building_passage"}, {"location": "underground"}])
def test_route_does_not_enter_a_tunnel(tmp_path, tags):
    file = write_osm(tmp_path / "a.osm", ([0, 200], {}), ([200, 450], tags), ([450, 500], {}))
    assert sorted(plan_default_route(file), key=abs) == pytest.approx([0, 200], abs=0.05)
    with pytest.raises(UsageError, match="no surface route"):
        map_tracks(file).plan(tmp_path / "b.plan", degrees(10, 490))
    # A map that railpath converted keeps the tunnel.
    map_tracks(file).save(tmp_path / "b.gpkg")
    assert sorted(plan_default_route(tmp_path / "b.gpkg"), key=abs) == pytest.approx([0, 200], abs=0.05)


def test_route_does_not_cross_missing_nodes_of_a_way(tmp_path):
    file = write_osm(tmp_path / "a.osm", ([0, 200, None, 400 + 50j, 450 + 60j], {}))
    assert sorted(plan_default_route(file), key=abs) == pytest.approx([0, 200], abs=0.05)


@pytest.mark.parametrize("lines", [([0, 300], [0, 200 + 10j]), ([300, 0, 200 + 10j],)])
def test_route_makes_no_u_turn_where_two_lines_meet(tmp_path, lines):
    path_m = plan_default_route(write_network(tmp_path / "a.geojson", *lines))
    assert sorted(path_m, key=abs) == pytest.approx([0, 300], abs=0.05)


def test_position_selects_the_nearest_of_several_sites(create_mission):
    assert create_mission([[0, 100], [2000, 2300]], along=[2100]).length_m == pytest.approx(300, abs=0.1)


@pytest.mark.parametrize("position", [degrees(100j)[0], (47.0, 9.0), (-171.0, -47.0), (99.0, 0.0)])
def test_position_or_launch_point_far_from_the_tracks_is_rejected(tmp_path, position):
    sites = map_tracks(write_network(tmp_path / "a.geojson", [0, 100], [-5000j, 200 - 5000j])).sites
    with pytest.raises(UsageError, match="no track lies within"):
        plan_mission(sites, MissionOptions([position]))
    with pytest.raises(UsageError, match="launch point"):
        plan_mission(sites, MissionOptions(launch=position))


def test_offset_inside_a_tight_corner_causes_no_loop(create_mission, tmp_path):
    mission = create_mission([[0, 200, 400 + 150j]], along=[0, 400 + 150j], offset_m=-25)
    path_m, _ = read_waypoints(mission, tmp_path)
    assert compute_turns_deg(path_m).max() < 90
    assert shapely.LineString(path_m[:, None].view(float)).is_simple


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"height": 3}, "at least 15 m"),
        ({"height": float("nan")}, "at least 15 m"),
        ({"offset": float("inf")}, "offset"),
        ({"overlap": 0.8}, "percent"),
        ({"overlap": 100}, "percent"),
        ({"plan": "a.json"}, r"\.plan .* \.kmz"),
        ({"launch": "north"}, "--launch is north"),
        ({"along": ["91,0"]}, "a latitude and then a longitude"),
        ({"along": ["47,9"] * 3}, "3 positions"),
        ({"plan": None, "launch": "47,9"}, "--plan"),
    ],
)
def test_invalid_options_are_rejected(tmp_path, options, message):
    defaults = {"plan": "a.plan", "along": None, "height": 40, "offset": 0, "launch": None, "dem": None, "overlap": 75}
    options = defaults | options
    with pytest.raises(UsageError, match=message):
        parse_mission_options(**options | {"plan": options["plan"] and tmp_path / options["plan"]})


def test_plan_file_commands_speed_gimbal_and_photos_in_order(create_mission, tmp_path):
    items = read_items(create_mission(STRAIGHT, launch=1020 + 30j, height_m=48, overlap_percent=80), tmp_path)
    names = [mavlink.enums["MAV_CMD"][item["command"]].name.removeprefix("MAV_CMD_") for item in items]
    assert names == [
        "NAV_TAKEOFF",
        "DO_CHANGE_SPEED",
        "DO_GIMBAL_MANAGER_PITCHYAW",
        *["NAV_WAYPOINT", "DO_SET_CAM_TRIGG_DIST"] * 2,
        "NAV_RETURN_TO_LAUNCH",
    ]
    parameters = [item["params"] for item in items]
    assert parameters[0][5:3:-1] == pytest.approx(degrees(1020 + 30j)[0], abs=1e-7)
    assert parameters[1][:3] == [mavlink.SPEED_TYPE_GROUNDSPEED, 5, -1]
    assert parameters[2][0] == -90
    # The route starts at the end that is nearer to the launch point.
    assert parameters[3][5:3:-1] == pytest.approx(degrees(1000)[0], abs=1e-7)
    # A 24 mm lens on a 4:3 sensor covers 26 mm of the 35 mm format's height.
    assert [parameters[4][0], parameters[6][0]] == pytest.approx([0.2 * 48 * 26 / 24, 0], abs=0.03)
    assert [item["doJumpId"] for item in items] == list(range(1, 9))
    for name, item in zip(names, items):
        has_position = name in ("NAV_TAKEOFF", "NAV_WAYPOINT")
        assert item["frame"] == (mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT if has_position else mavlink.MAV_FRAME_MISSION)
        assert (item["type"], item["autoContinue"], len(item["params"])) == ("SimpleItem", True, 7)
        assert item.get("Altitude") == (48 if has_position else None)


def test_speed_is_reduced_for_the_camera_at_a_high_overlap():
    options = MissionOptions(height_m=20, overlap_percent=90)
    assert options.speed_m_s == options.photo_spacing_m == pytest.approx(2.16)


def test_default_launch_point_is_beside_all_tracks(create_mission, tmp_path):
    lines = [[4.5j * index, 300 + 4.5j * index] for index in range(-3, 6)]
    mission = create_mission(lines, along=[0, 300])
    launch_m = PLANE.to_metres(np.array([read_items(mission, tmp_path)[0]["params"][5:3:-1]]))[0]
    assert launch_m == pytest.approx(-24j, abs=0.6)
    assert not any("only" in line for line in mission.describe(tmp_path))
    assert "only 2.0 m from a track" in create_mission(launch=50 + 2j).describe(tmp_path)[-1]


def test_wpml_has_every_required_element(create_mission, tmp_path):
    """The required elements and their values are those of DJI's WPML reference, for a waypoint template."""
    template, wayline = read_wpml(create_mission(along=[0, 300 + 5j]), tmp_path)
    config = "flyToWaylineMode finishAction exitOnRCLost executeRCLostAction takeOffSecurityHeight"
    config += " globalTransitionalSpeed globalRTHHeight droneInfo/droneEnumValue payloadInfo/payloadEnumValue"
    point = "index waypointTurnParam/waypointTurnMode waypointTurnParam/waypointTurnDampingDist useStraightLine"
    required = [
        (template, "Document/wpml:missionConfig", config),
        (wayline, "Document/wpml:missionConfig", config),
        (template, "Document/Folder", "templateType templateId autoFlightSpeed globalWaypointTurnMode gimbalPitchMode"),
        (template, "Document/Folder", "globalHeight waylineCoordinateSysParam/coordinateMode"),
        (template, "Document/Folder/Placemark", f"{point} useGlobalHeight ellipsoidHeight height gimbalPitchAngle"),
        (template, "Document/Folder/Placemark", "useGlobalSpeed useGlobalHeadingParam useGlobalTurnParam"),
        (wayline, "Document/Folder", "templateId waylineId autoFlightSpeed executeHeightMode"),
        (wayline, "Document/Folder/Placemark", f"{point} executeHeight waypointSpeed"),
        (wayline, "Document/Folder/Placemark", "waypointHeadingParam/waypointHeadingPathMode"),
        (wayline, ".//wpml:actionGroup", "actionGroupId actionGroupMode actionTrigger/actionTriggerType"),
    ]
    for root, parent_path, paths in required:
        parents = root.findall(parent_path, NAMESPACES)
        assert parents
        for path in paths.split():
            assert all(parent.findtext("wpml:" + path.replace("/", "/wpml:"), "", NAMESPACES) for parent in parents)
    assert find_texts(template, "wpml:heightMode") == find_texts(wayline, "wpml:executeHeightMode")
    assert find_texts(wayline, "wpml:executeHeightMode") == ["relativeToStartPoint"]
    assert find_texts(template, "coordinates") == find_texts(wayline, "coordinates")
    for root in (template, wayline):
        indices = find_texts(root, "wpml:index")
        assert indices == [str(index) for index in range(len(indices))]
        assert find_texts(root, "wpml:actionGroupId") == ["0", "1", "2"]
        assert find_texts(root, "wpml:actionGroupEndIndex") == ["0", indices[-1], indices[-1]]
        assert find_texts(root, "wpml:actionTriggerType") == ["reachPoint", "multipleDistance", "reachPoint"]
        assert find_texts(root, "wpml:actionTriggerParam") == ["10.81"]
        assert find_texts(root, "wpml:actionActuatorFunc") == ["gimbalRotate"] + ["takePhoto"] * 3
        assert find_texts(root, "wpml:gimbalPitchRotateAngle") == ["-90"]
        assert find_texts(root, "wpml:autoFlightSpeed") == ["5.0"]


def test_description_says_whether_the_terrain_is_followed(create_mission, write_dem, tmp_path):
    assert "No DEM" in " ".join(create_mission().describe(tmp_path))
    description = " ".join(create_mission(dem=write_dem(lambda point: 0 * point.real)).describe(tmp_path))
    assert "No DEM" not in description
    assert "40 m above the terrain" in description


TERRAINS = {
    "ascent": lambda point: 500 + 0.05 * point.real,
    "descent": lambda point: 500 - 0.05 * point.real + 0.03 * point.imag,
    "hills": lambda point: 500 + 4 * np.sin(point.real / 80),
    "rack railway": lambda point: 500 + 0.2 * point.real.clip(300, 700),
}


@pytest.mark.parametrize("suffix", [".plan", ".kmz"])
@pytest.mark.parametrize("name", TERRAINS)
def test_height_above_the_terrain_is_held(create_mission, write_dem, tmp_path, name, suffix):
    terrain = TERRAINS[name]
    mission = create_mission(STRAIGHT, along=[0, 1000], launch=100 + 50j, dem=write_dem(terrain, step=10), height_m=30)
    path_m, altitudes_m = read_waypoints(mission, tmp_path, suffix)
    survey = slice(len(mission.plan.transit) + len(mission.plan.survey))
    ground_m = terrain(interpolate_segments(path_m[survey])) - terrain(np.array(100 + 50j))
    assert abs(interpolate_segments(altitudes_m[survey]) - ground_m - 30).max() < 1
    assert len(path_m) < 15


@pytest.mark.parametrize(
    "options",
    [
        {"crs": "EPSG:4326", "step": 1e-4},
        {"scale": 0.1},
        {"unit_m": 0.3048, "units": "ft"},
        {"crs": "EPSG:32632+6360", "unit_m": 1200 / 3937},
    ],
)
def test_dem_units_are_applied(create_mission, write_dem, options):
    dem = write_dem(TERRAINS["ascent"], **{"step": 10} | options)
    survey = create_mission(STRAIGHT, along=[0, 1000], dem=dem).plan.survey
    assert [waypoint.altitude_m for waypoint in survey] == pytest.approx([40, 90], abs=0.1)


def test_plan_file_has_no_altitude_of_zero(create_mission, write_dem, tmp_path):
    dem = write_dem(lambda point: 500 - 0.05 * point.real.clip(100, 900), step=10)
    _, altitudes_m = read_waypoints(create_mission(STRAIGHT, along=[0, 1000], dem=dem), tmp_path)
    assert altitudes_m[-1] == 0.1


def test_drone_stays_above_a_bridge_that_the_dem_omits(create_mission, write_dem, tmp_path):
    dem = write_dem(lambda point: TERRAINS["ascent"](point) - (150 - abs(point.real - 500)).clip(0, 60), step=10)
    path_m, altitudes_m = read_waypoints(create_mission(STRAIGHT, along=[0, 1000], dem=dem), tmp_path)
    assert abs(altitudes_m - 0.05 * path_m.real - 40).max() < 1


def test_transit_and_return_clear_a_hill(create_mission, write_dem, tmp_path):
    def compute_elevation_m(point):
        return 500 + 60 * np.exp(-(((point.imag - 150) / 40) ** 2))

    mission = create_mission(STRAIGHT, along=[0, 1000], launch=300j, dem=write_dem(compute_elevation_m, step=5))
    path_m, altitudes_m = read_waypoints(mission, tmp_path)
    ground_m = compute_elevation_m(interpolate_segments([300j, *path_m])) - 500
    assert (interpolate_segments([40, *altitudes_m]) - ground_m).min() > 38
    assert altitudes_m[-1] == pytest.approx(100, abs=1)
    assert float(find_texts(read_wpml(mission, tmp_path)[1], "wpml:globalRTHHeight")[0]) == pytest.approx(100, abs=1)


@pytest.mark.parametrize("nodata", [-9999, None])
def test_void_or_missing_dem_coverage_is_an_error(create_mission, write_dem, nodata):
    dem = write_dem(lambda point: np.where(abs(point - 500) < 20, -9999, 500), nodata=nodata, step=10)
    with pytest.raises(InputError, match="does not cover the track"):
        create_mission(STRAIGHT, dem=dem)
    with pytest.raises(InputError, match="does not cover the launch point"):
        create_mission(STRAIGHT, dem=dem, launch=-900)


def test_dem_with_an_ambiguous_unit_and_an_orthophoto_are_rejected(create_mission, write_dem, tmp_path):
    with pytest.raises(InputError, match="no unit"):
        create_mission(dem=write_dem(TERRAINS["ascent"], "+proj=utm +zone=32 +datum=WGS84 +units=us-ft", step=50))
    with rasterio.open(
        tmp_path / "rgb.tif", "w", "GTiff", 8, 8, 3, "EPSG:32632", Affine(9, 0, 5e5, 0, -9, 5e6), "uint8"
    ):
        pass
    with pytest.raises(InputError, match="one band of elevations"):
        create_mission(dem=tmp_path / "rgb.tif")
