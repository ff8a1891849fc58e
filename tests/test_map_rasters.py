"""Every raster format and CRS of the same ground gives the same image."""

import socket

import cv2
import numpy as np
import pytest
import rasterio
from maps import UTM, north_up, write_raster, write_vrt
from PIL import Image
from pyproj import CRS
from rasterio.control import GroundControlPoint
from rasterio.enums import Resampling
from rasterio.transform import Affine
from rasterio.warp import calculate_default_transform, reproject

from railpath import InputError, UsageError
from railpath.applications.mapping.mapper import map_tracks
from railpath.geospatial.imagery import Grid
from railpath.geospatial.orthophoto import group_orthophotos
from railpath.geospatial.survey_inputs import collect_survey_inputs
from railpath.io.gis.plane import WGS84
from railpath.io.gis.rasters import open_raster

SIDE = 240
INNER = np.s_[42:-42, 42:-42]
GROUND = cv2.resize(np.random.default_rng(0).integers(20, 235, (30, 30, 3), np.uint8), (SIDE, SIDE))


def read_image(source, clean, crs=None):
    """Returns the image of `source` on a grid over the `clean` orthophoto."""
    (orthophoto,) = group_orthophotos(collect_survey_inputs([source], crs).tiles)
    grid = Grid.from_area(clean.outlines.geometries[0].buffer(4), 0.137)
    corner = orthophoto.plane.to_metres(clean.plane.to_degrees(np.array([grid.first_m])))
    return orthophoto.read(Grid(corner.item(), grid.metres_per_px, grid.size))


@pytest.fixture
def clean(tmp_path):
    return group_orthophotos([open_raster(write_raster(tmp_path / "clean.tif", GROUND))])[0]


def reproject_to(crs):
    def write_file(directory):
        bounds = rasterio.transform.array_bounds(SIDE, SIDE, north_up())
        transform, width, height = calculate_default_transform(UTM, crs, SIDE, SIDE, *bounds)
        bands = np.zeros((3, height, width), np.uint8)
        georeference = {"src_transform": north_up(), "src_crs": UTM, "dst_transform": transform, "dst_crs": crs}
        reproject(np.moveaxis(GROUND, 2, 0), bands, resampling=Resampling.bilinear, **georeference)
        return write_raster(directory / "a.tif", np.moveaxis(bands, 0, 2), transform, crs, nodata=0)

    return write_file


def write_with_world_file(directory):
    Image.fromarray(GROUND).save(directory / "a.png")
    (directory / "a.pgw").write_text("0.15\n0\n0\n-0.15\n600000.075\n5199999.925\n")
    (directory / "a.prj").write_text(rasterio.CRS.from_string(UTM).to_wkt(version="WKT1_ESRI"))
    return directory / "a.png"


def write_with_overviews(directory):
    fine = cv2.resize(GROUND, None, fx=6, fy=6)
    return write_raster(directory / "a.tif", fine, north_up(pixel_m=0.025), driver="COG", blocksize=128)


def write_tiles_with_collars(directory):
    """The white collar of each tile overlaps the adjacent tile."""
    for x in (0, SIDE // 2):
        tile = np.pad(GROUND[:, x : x + SIDE // 2], ((30, 30), (30, 30), (0, 0)), constant_values=255)
        write_raster(directory / "tiles" / f"{x}.tif", tile, north_up(x - 30, -30))
    return directory / "tiles"


def write_adjacent_tiles(directory):
    for x, y in [(0, 0), (120, 0), (0, 120), (120, 120)]:
        write_raster(directory / "tiles" / f"{x}-{y}.tif", GROUND[y : y + 120, x : x + 120], north_up(x, y))
    return directory / "tiles"


FORMS = {
    "web mercator": reproject_to("EPSG:3857"),
    "degrees": reproject_to("EPSG:4326"),
    "compound, in feet": reproject_to("+proj=utm +zone=32 +datum=WGS84 +units=us-ft +vunits=us-ft"),
    "another datum": reproject_to("EPSG:2056"),
    "world file": write_with_world_file,
    "fine": write_with_overviews,
    "collars": write_tiles_with_collars,
    "tiles": write_adjacent_tiles,
    "vrt": lambda directory: write_vrt(directory / "a.vrt", "clean.tif", (SIDE, SIDE)),
    "infrared": lambda directory: write_raster(directory / "a.tif", np.dstack([GROUND, GROUND[..., :1]])),
    "floats": lambda directory: write_raster(directory / "a.tif", GROUND / np.float32(255)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_shows_the_same_ground(tmp_path, clean, form):
    expected, expected_valid = read_image(tmp_path / "clean.tif", clean)
    image, valid = read_image(FORMS[form](tmp_path), clean)
    assert valid[INNER].all()
    assert (valid & ~expected_valid).mean() < 0.01
    # A shift of one pixel would make this 6.
    assert abs(image.astype(int) - expected)[INNER].mean() < 2


def test_a_16_bit_raster_has_one_display_range_in_every_window(tmp_path):
    ramp = np.broadcast_to(np.linspace(1000, 3000, SIDE).astype(np.uint16)[:, None], (SIDE, SIDE, 3))
    tile = open_raster(write_raster(tmp_path / "a.tif", ramp))
    left, right = (tile.read((x, 0), (20, 20), (20, 20))[0] for x in (0, SIDE - 20))
    assert left.max() < 30
    assert right.min() > 225


@pytest.mark.parametrize("encoding", ["nodata", "alpha", "white", "black"])
def test_missing_data_is_masked(tmp_path, clean, encoding):
    image = np.dstack([GROUND, np.full((SIDE, SIDE), 255, np.uint8)])
    if encoding == "alpha":
        image[:, :120, 3] = 0
    else:
        image = image[..., :3]
        image[:, :120] = {"nodata": 7, "white": 254, "black": 0}[encoding]
    options = {"nodata": {"nodata": 7}, "alpha": {"alpha": "yes", "photometric": "rgb"}}.get(encoding, {})
    _, valid = read_image(write_raster(tmp_path / "a.tif", image, **options), clean)
    assert not valid[:, :150].any()
    assert valid[42:-42, 175:-42].all()


def test_distant_tiles_form_separate_orthophotos(tmp_path):
    write_raster(tmp_path / "a.tif", GROUND)
    write_raster(tmp_path / "b.tif", GROUND, north_up(SIDE))
    write_raster(tmp_path / "c.tif", GROUND, crs="EPSG:32612")
    Image.fromarray(GROUND).save(tmp_path / "preview.jpg")
    inputs = collect_survey_inputs([tmp_path], None)
    assert [len(orthophoto.tiles) for orthophoto in group_orthophotos(inputs.tiles)] == [2, 1]
    assert inputs.left_out == [tmp_path / "preview.jpg"]


def test_longitudes_may_continue_past_180(tmp_path):
    images = []
    for longitude in (-80, 280):
        file = write_raster(tmp_path / f"{longitude}.tif", GROUND, Affine(1.5e-6, 0, longitude, 0, -1.5e-6, 25), WGS84)
        (orthophoto,) = group_orthophotos([open_raster(file)])
        images.append(orthophoto.read(Grid(-5 + 5j, 0.137, (64, 64)))[0])
    assert images[0].any()
    assert abs(images[1].astype(int) - images[0]).mean() < 1


def test_control_points_alone_are_refused(tmp_path):
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 9, 9, 1, UTM, dtype="uint8", gcps=[GroundControlPoint(0, 0, 5, 5)]
    ):
        pass
    with pytest.raises(InputError, match="control points"):
        open_raster(tmp_path / "a.tif")


def test_a_world_file_alone_needs_its_reference_system(tmp_path, clean):
    image = write_with_world_file(tmp_path)
    (tmp_path / "a.prj").unlink()
    with pytest.raises(InputError, match="--crs"):
        collect_survey_inputs([image], None)
    with pytest.raises(UsageError, match="not a reference system"):
        collect_survey_inputs([image], "EPSG:0")
    assert read_image(image, clean, UTM)[1][INNER].all()


def test_bad_rasters_are_refused(tmp_path):
    Image.fromarray(GROUND).save(tmp_path / "plain.tif")
    (tmp_path / "cut.tif").write_bytes(write_raster(tmp_path / "whole.tif", GROUND).read_bytes()[:100])
    expected_messages = {
        tmp_path / "plain.tif": "no georeference or telemetry",
        tmp_path / "cut.tif": "cannot be read",
        tmp_path / "absent.tif": "no such file",
        write_raster(tmp_path / "coarse.tif", GROUND, north_up(pixel_m=0.5)): "0.50 m a pixel is too coarse",
        write_raster(tmp_path / "wrong.tif", GROUND, crs="EPSG:4326"): "outside the valid range",
        write_vrt(tmp_path / "lost.vrt", "gone.tif", (SIDE, SIDE)): "gone.tif does not exist",
    }
    for file, message in expected_messages.items():
        with pytest.raises(InputError, match=message):
            map_tracks(file)


@pytest.fixture
def unvisited_url():
    """The URL of a loopback server that fails the test if it gets a connection."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/a.tif"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("prefix", ["", "/vsicurl/"])
def test_a_url_in_a_vrt_is_refused_at_any_depth(tmp_path, unvisited_url, prefix):
    write_vrt(tmp_path / "inner.tif", prefix + unvisited_url, (SIDE, SIDE), relative=0)
    write_vrt(tmp_path / "outer.vrt", "inner.tif", (SIDE, SIDE))
    write_raster(tmp_path / "a.tif", GROUND)
    write_vrt(tmp_path / "a.tif.ovr", "inner.tif", (SIDE // 2, SIDE // 2))
    for name in ("outer.vrt", "a.tif"):
        with pytest.raises(InputError, match="names a URL"):
            map_tracks(tmp_path / name)


@pytest.mark.parametrize("prefix", ["", "/vsicurl/"])
def test_gdal_does_not_fetch_a_url_that_appears_later(tmp_path, unvisited_url, prefix, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    monkeypatch.setenv("no_proxy", "none")
    write_raster(tmp_path / "clean.tif", GROUND)
    tile = open_raster(write_vrt(tmp_path / "a.vrt", "clean.tif", (SIDE, SIDE)))
    write_vrt(tmp_path / "a.vrt", prefix + unvisited_url, (SIDE, SIDE), relative=0)
    with pytest.raises(InputError, match="cannot be read"):
        tile.read((0, 0), (8, 8), (8, 8))


GAUSS_KRUEGER = Affine(0.15, 0, 3_500_000, 0, -0.15, 5_300_000)


def test_a_compound_crs_is_reduced_to_its_horizontal_part(tmp_path):
    transform = Affine(0.5, 0, 1_000_000, 0, -0.5, 200_000)
    tile = open_raster(write_raster(tmp_path / "a.tif", GROUND, transform, "EPSG:2263+6360"))
    assert CRS(tile.crs).to_epsg() == 2263
    assert tile.metres_per_px == pytest.approx(0.1524, abs=0.0001)


@pytest.mark.parametrize("ellipsoid", ["bessel", "GRS80"])
def test_a_crs_without_a_datum_needs_the_crs_option(tmp_path, ellipsoid):
    file = write_raster(
        tmp_path / "a.tif", GROUND, GAUSS_KRUEGER, f"+proj=tmerc +lon_0=9 +x_0=3500000 +ellps={ellipsoid}"
    )
    with pytest.raises(InputError, match=r"no datum.*--crs"):
        collect_survey_inputs([file], None)
    (tile,) = collect_survey_inputs([file], "EPSG:31467").tiles
    expected = open_raster(write_raster(tmp_path / "b.tif", GROUND, GAUSS_KRUEGER, "EPSG:31467"))
    assert tile.compute_outline(UTM) == pytest.approx(expected.compute_outline(UTM), abs=0.001)


def test_a_crs_option_that_contradicts_every_file_is_refused(tmp_path):
    file = write_raster(tmp_path / "a.tif", GROUND)
    assert collect_survey_inputs([file], UTM).tiles
    with pytest.raises(UsageError, match="--out-crs"):
        collect_survey_inputs([file], "EPSG:2056")


@pytest.mark.parametrize(
    ("crs", "west", "north", "expected_m"),
    [
        (UTM, 600_000, 5_200_000, None),
        ("EPSG:3857", 900_000, 5_800_000, None),
        ("EPSG:2056", 2_600_000, 1_200_000, 1),
        ("EPSG:27700", 400_000, 300_000, 2),
        ("EPSG:4549", 400_000, 3_500_000, 2),
        ("+proj=tmerc +lon_0=9 +ellps=bessel +towgs84=598,73,418", 0, 5_300_000, 5),
    ],
)
def test_the_accuracy_is_that_of_the_datum_shift(tmp_path, crs, west, north, expected_m):
    tile = open_raster(write_raster(tmp_path / "a.tif", GROUND, Affine(0.15, 0, west, 0, -0.15, north), crs))
    assert group_orthophotos([tile])[0].accuracy_m == expected_m
