"""`railpath inspect` on painted tracks. The obstruction network is replaced, so every expected value is exact."""

import csv

import numpy as np
import pyogrio.raw
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from inspections import ColorSegmenter, paint_tracks, to_degrees, write_register, write_survey
from typer.main import Typer, get_command

from railpath import InputError, UsageError
from railpath.applications.inspection import api
from railpath.applications.inspection.api import inspect_tracks
from railpath.applications.inspection.corridors import Corridor
from railpath.cli.inspect import inspect_command
from railpath.io.gis.plane import Plane
from railpath.io.gis.reference import TrackLine
from railpath.io.sources.images import read_image
from railpath.render.yards import ORIGIN_M

OBJECT = ("obstruction", 30, -1.0, 1.2, 1.2)


@pytest.fixture(autouse=True)
def use_color_segmenter(monkeypatch, tmp_path):
    monkeypatch.setattr(api, "ObstructionSegmenter", ColorSegmenter)
    monkeypatch.chdir(tmp_path)


def list_findings(inspection):
    return [(item.kind, item.track, round(item.km, 3), round(item.length_m)) for item in inspection.findings]


def run_inspect(*arguments):
    app = Typer()
    app.command()(inspect_command)
    get_command(app)(list(map(str, arguments)), standalone_mode=False)


def read_csv(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_each_kind_is_found_once_at_its_chainage(tmp_path):
    rectangles = [
        OBJECT,
        ("vegetation", 50, 5.7, 2, 1),
        ("vegetation", 60, -3, 3, 2),
        ("vehicle", 95, 0, 30, 3),
        ("obstruction", 90, 0, 1, 1),
        ("cover", 130, 2, 8, 14),
        ("cover", 10, 2, 1, 14),
    ]
    inspection = inspect_tracks(
        write_register(tmp_path / "map.geojson"), write_survey("a.tif", paint_tracks(rectangles))
    )
    assert list_findings(inspection) == [
        ("obstruction", "T0", 12.03, 1),
        ("vehicle", "T0", 12.095, 30),
        ("hidden", "T0", 12.13, 8),
        ("vegetation", "T1", 12.05, 2),
        ("hidden", "T1", 12.13, 8),
    ]
    first = inspection.findings[0]
    assert (first.line, first.offset_m, first.radius_m) == ("Valley line", pytest.approx(1, abs=0.2), None)
    assert first.spacing_m == pytest.approx(4.5, abs=0.02)
    assert (first.longitude, first.latitude) == pytest.approx(to_degrees(30 - 1j)[0], abs=3e-6)
    assert inspection.summary["occluded_km"] == pytest.approx(0.046, abs=0.001)


def test_offset_and_chainage_follow_the_direction_of_the_line(tmp_path):
    register = write_register(tmp_path / "map.geojson", is_reversed=True)
    [finding] = inspect_tracks(register, write_survey("a.tif", paint_tracks([OBJECT]))).findings
    assert (finding.km, finding.offset_m) == (pytest.approx(11.97, abs=0.0003), pytest.approx(-1, abs=0.2))


@pytest.mark.parametrize("shift_m", [2.8j, -2.8j])
def test_shifted_imagery_is_registered_to_the_right_track(tmp_path, shift_m):
    survey = write_survey("a.tif", paint_tracks([OBJECT]), shift_m)
    inspection = inspect_tracks(write_register(tmp_path / "map.geojson"), survey)
    assert list_findings(inspection) == [("obstruction", "T0", 12.03, 1)]
    assert inspection.summary["map_shift_m"] == pytest.approx(2.8, abs=0.3)


def test_only_objects_that_appear_or_disappear_in_view_are_changes(tmp_path):
    unchanged = ("vegetation", 50, 0, 2, 2)
    before = [unchanged, ("obstruction", 70, 4.5, 2, 2), ("obstruction", 100, 0, 2, 2), ("vehicle", 130, 4.5, 20, 3)]
    current = [unchanged, ("obstruction", 30, 0, 2, 2), ("vehicle", 100, 0, 20, 3), ("obstruction", 130, 4.5, 2, 2)]
    inspection = inspect_tracks(
        write_register(tmp_path / "map.geojson"),
        write_survey("current.tif", paint_tracks(current), 2 - 1.8j),
        before=write_survey("before.tif", (255 * (paint_tracks(before) / 255) ** 1.3).astype(np.uint8)),
    )
    changes = [(item.track, round(item.km, 3), item.detail) for item in inspection.findings if item.kind == "changed"]
    assert changes == [("T0", 12.03, "appeared"), ("T1", 12.07, "disappeared")]
    assert inspection.summary["before_shift_m"] == pytest.approx(2.7, abs=0.15)
    assert inspection.warnings == []


def test_surveys_that_cannot_be_registered_are_not_compared(tmp_path):
    noise = np.random.default_rng(1).integers(60, 200, paint_tracks().shape, np.uint8)
    survey = write_survey("a.tif", paint_tracks([OBJECT]))
    inspection = inspect_tracks(write_register(tmp_path / "map.geojson"), survey, before=write_survey("b.tif", noise))
    assert [finding.kind for finding in inspection.findings] == ["obstruction"]
    assert inspection.warnings[0].startswith("Not compared: 0.300 km")


def test_track_that_is_not_seen_is_never_passed_as_clear(tmp_path):
    distant_line = (np.array([5000, 5400]), {"railway": "rail"})
    register = write_register(tmp_path / "map.geojson", length_m=200, extra_lines=[distant_line])
    inspection = inspect_tracks(register, write_survey("a.tif", paint_tracks(northings_m=[0])))
    hidden = [(item.kind, item.track, item.detail, round(item.length_m, -1)) for item in inspection.findings]
    assert hidden == [
        ("hidden", "T0", "no imagery", 50),
        ("hidden", "T1", "no rails visible", 150),
        ("hidden", "T1", "no imagery", 50),
    ]
    assert inspection.warnings == ["Not inspected: 0.400 km of track outside the imagery"]


def test_command_writes_tables_in_the_users_crs_and_strips(tmp_path):
    register = write_register(tmp_path / "map.geojson", line_name="=1+1")
    run_inspect(register, write_survey("a.tif", paint_tracks([OBJECT])), "--out", "out")
    [row] = read_csv(tmp_path / "out/findings.csv")
    assert (row["kind"], row["track"], row["line"]) == ("obstruction", "T0", "'=1+1")
    assert complex(float(row["x"]), float(row["y"])) - ORIGIN_M == pytest.approx(30 - 1j, abs=0.25)
    metadata, _, [geometry], _ = pyogrio.raw.read("out/findings.gpkg", layer="findings")
    assert metadata["crs"] == "EPSG:32632"
    assert {"kind", "track", "km", "offset_m", "length_m", "score"} <= set(metadata["fields"])
    assert shapely.from_wkb(geometry).x == pytest.approx(float(row["x"]), abs=0.01)
    geometry_rows = read_csv(tmp_path / "out/strips/geometry.csv")
    assert [float(row["km"]) for row in geometry_rows[:3]] == [12, 12.01, 12.02]
    assert [float(row["spacing_m"]) for row in geometry_rows] == pytest.approx([4.5] * 30, abs=0.02)
    strip = read_image(tmp_path / "out/strips" / geometry_rows[0]["image"]).astype(int)
    rows, columns = np.nonzero(strip[..., 0] - strip[..., 1] > 150)
    assert (columns.mean(), rows.mean()) == pytest.approx((299.5, 65.5), abs=2)


def test_edited_findings_are_never_replaced(tmp_path):
    arguments = [
        write_register(tmp_path / "map.geojson"),
        write_survey("a.tif", paint_tracks([OBJECT])),
        "--out",
        "out",
    ]
    run_inspect(*arguments)
    with pytest.raises(UsageError, match="add --overwrite"):
        run_inspect(*arguments)
    run_inspect(*arguments, "--overwrite", "--out-crs", "EPSG:4326")
    assert float(read_csv(tmp_path / "out/findings.csv")[0]["x"]) == pytest.approx(9, abs=0.01)
    (tmp_path / "out/findings.csv").write_text("done")
    with pytest.raises(UsageError, match=r"findings.csv: was modified"):
        run_inspect(*arguments, "--overwrite")


def test_unusable_input_is_rejected(tmp_path):
    register = write_register(tmp_path / "map.geojson")
    survey = write_survey("a.tif", paint_tracks())
    elsewhere = write_survey("b.tif", paint_tracks(), 9000)
    with pytest.raises(InputError, match="no surface track within the imagery"):
        inspect_tracks(register, elsewhere)
    with pytest.raises(InputError, match="earlier survey covers none"):
        inspect_tracks(register, survey, before=elsewhere)
    with pytest.raises(UsageError, match="imagery"):
        inspect_tracks(register, register)
    with pytest.raises(UsageError, match="half width is 170"):
        inspect_tracks(register, survey, half_width_m=170)


@given(st.floats(100, 2000), st.sampled_from([-1, 1]), st.floats(0, 6.3), st.floats(15, 85))
def test_corridor_of_an_arc_has_its_radius_and_offsets(radius_m, side, heading_rad, distance_m):
    plane = Plane(9.0, 47.0)
    center_m = side * radius_m * 1j * np.exp(1j * heading_rad)
    points_m = center_m - center_m * np.exp(1j * side * np.linspace(0, 100, 101) / radius_m)
    corridor = Corridor(TrackLine(plane.to_degrees(points_m), start_km=0, end_km=0.1), plane)
    assert corridor.measure_radius_m(distance_m) == pytest.approx(side * radius_m, rel=0.01)
    [[left_m, right_m]] = corridor.locate_grid(np.array([distance_m]), np.array([-3, 3]))
    expected_m = [radius_m - 3 * side, radius_m + 3 * side]
    assert [abs(left_m - center_m), abs(right_m - center_m)] == pytest.approx(expected_m, abs=0.01)
