import io

import numpy as np
import pyproj
import pytest
import rasterio
from PIL import Image
from rasterio.transform import Affine
from stills import write_still

from railpath.io import ground_scale
from railpath.io.ground_scale import read_ground_scale

MERCATOR_NORTHING_AT_60_DEG = 8_399_738
FOOT_TRANSFORM = Affine(0.656, 0, 6e5, 0, -0.656, 9e5)
METRE_TRANSFORM = Affine(0.2, 0, 4e5, 0, -0.2, 5e6)
IMAGE = np.zeros((300, 400, 3), np.uint8)


def write_geotiff(file, crs, transform, **options):
    with rasterio.open(file, "w", "GTiff", 16, 16, 3, crs, transform, "uint8", **options) as raster:
        raster.write(np.zeros((3, 16, 16), np.uint8))
    return file


@pytest.mark.parametrize(
    ("crs", "transform", "options"),
    [
        ("EPSG:32632", METRE_TRANSFORM, {}),
        ("EPSG:32632", Affine(0.16, 0.12, 4e5, 0.12, -0.16, 5e6), {"bigtiff": "yes"}),
        ("EPSG:3857", Affine(0.4, 0, 0, 0, -0.4, MERCATOR_NORTHING_AT_60_DEG), {"compress": "webp"}),
        ("EPSG:2223", FOOT_TRANSFORM, {"endianness": "big"}),
        ("EPSG:2263+6360", FOOT_TRANSFORM, {}),
        ("EPSG:2263+5703", FOOT_TRANSFORM, {}),
        ("EPSG:2223", FOOT_TRANSFORM, {"geotiff_version": "1.1"}),
        ("EPSG:26918+6360", METRE_TRANSFORM, {}),
        ("EPSG:4326", Affine(0.4 / 111_320, 0, 8, 0, -0.2 / 111_320, 60), {}),
    ],
)
def test_geotiff_scale_is_converted_to_metres(tmp_path, crs, transform, options):
    file = write_geotiff(tmp_path / "a.tif", crs, transform, **options)
    assert read_ground_scale(file) == (pytest.approx(0.2, rel=0.01), "geotiff")


def test_unknown_unit_gives_no_scale(tmp_path, monkeypatch):
    monkeypatch.setattr(ground_scale, "find_spec", lambda _: None)
    assert read_ground_scale(write_geotiff(tmp_path / "a.tif", "EPSG:2263+6360", FOOT_TRANSFORM)) is None


@pytest.mark.parametrize("wkt_version", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
@pytest.mark.parametrize(
    ("name", "coefficients", "crs"),
    [
        ("a.jgw", [0.2, 0, 0, -0.2, 4e5, 5e6], None),
        ("a.JGW", [0.4 / 111_320, 0, 0, -0.2 / 111_320, 8, 60], None),
        ("a.wld", [0.4, 0, 0, -0.4, 0, MERCATOR_NORTHING_AT_60_DEG], "EPSG:3857"),
        ("a.jpgw", [0.656, 0, 0, -0.656, 6e5, 9e5], "EPSG:2223"),
        ("a.jgw", [0.656, 0, 0, -0.656, 6e5, 9e5], "EPSG:2263+5703"),
        ("a.jgw", [0.2, 0, 0, -0.2, 4e5, 5e6], "EPSG:26918+6360"),
    ],
)
def test_world_file_scale_is_converted_to_metres(tmp_path, name, coefficients, crs, wkt_version):
    Image.new("RGB", (16, 16)).save(tmp_path / "a.jpg")
    (tmp_path / name).write_text("\r\n".join(map(str, coefficients)))
    (tmp_path / "a.prj").write_text(pyproj.CRS(crs).to_wkt(wkt_version) if crs else "", "utf-8")
    assert read_ground_scale(tmp_path / "a.jpg") == (pytest.approx(0.2, rel=0.01), "world file")


def test_scale_of_a_real_dji_still(data):
    # Height 39.8 m, focal length 3.61 mm, sensor width 6.24 mm, image width 1,000 pixels.
    assert read_ground_scale(data / "formats/dji/DJI_0018.JPG") == (pytest.approx(0.0688, rel=0.02), "dji")


@pytest.mark.parametrize(("pitch_deg", "expected"), [(-90, 0.144), (-120, 0.166), (-170, None), (-10, None), (0, None)])
def test_dji_scale_needs_a_downward_camera_but_no_hemisphere(tmp_path, pitch_deg, expected):
    xmp = {"RelativeAltitude": 40, "GimbalPitchDegree": pitch_deg}
    scale = read_ground_scale(write_still(tmp_path / "a.jpg", IMAGE, (9, 47), (None, None), xmp))
    assert (scale and scale.metres_per_px) == pytest.approx(expected, abs=0.002)


def test_still_is_opened_once(tmp_path, monkeypatch):
    file = write_still(tmp_path / "a.jpg", IMAGE, (9, 47), xmp={"RelativeAltitude": 40, "GimbalPitchDegree": -90})
    opened_paths = []

    def record_open(path, *arguments, original=io.open, **options):
        opened_paths.append(str(path))
        return original(path, *arguments, **options)

    monkeypatch.setattr("io.open", record_open)
    monkeypatch.setattr("builtins.open", record_open)
    assert read_ground_scale(file)
    assert opened_paths.count(str(file)) == 1


@pytest.mark.parametrize("name", ["plain.tif", "plain.png", "plain.bmp"])
def test_image_without_metadata_has_no_scale(tmp_path, name):
    Image.new("RGB", (16, 16)).save(tmp_path / name)
    assert read_ground_scale(tmp_path / name) is None
    (tmp_path / "plain.wld").write_text("not numbers")
    assert read_ground_scale(tmp_path / name) is None
