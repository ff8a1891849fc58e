"""End-to-end tests of `map` on orthophotos."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import shapely
from maps import features_of, lines_m, write_raster, write_vrt
from PIL import Image
from rasterio.enums import Resampling
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT

from railpath import UsageError
from railpath.applications.mapping.mapper import map_tracks
from railpath.applications.mapping.overview import COLORS
from railpath.cli.map import map_command
from railpath.cli.render import render
from railpath.inference import slicer
from railpath.inference.detector import Detector
from railpath.inference.model_file import WEIGHTS_DIRECTORY
from railpath.io.gis.plane import compute_geodesic_length_m
from railpath.structures.centerline import Centerline


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    directory = tmp_path_factory.mktemp("yard")
    render(directory, "overhead", orthophoto=True, size="640x320")
    return directory / "yard.tif"


@pytest.fixture(scope="module")
def map_file(yard):
    map_tracks(yard, window_px=384).save(yard.with_name("found.geojson"))
    return yard.with_name("found.geojson")


def test_the_command_maps_draws_compares_and_plans(cli, yard, tmp_path):
    reference = yard.with_name("network.geojson")
    result = cli("map", yard, "--out=a.gpkg", "--draw=a.png", "--compare", reference, "--plan=a.plan")
    assert "km of track" in result.stderr
    assert "APLS" in result.stderr
    expected_names = ["a-changes.csv", "a-changes.gpkg", "a.gpkg", "a.plan", "a.png"]
    assert sorted(file.name for file in tmp_path.iterdir()) == expected_names
    figures = pyogrio.read_info(tmp_path / "a-changes.gpkg", "tracks")["dataset_metadata"]
    assert float(figures["length_precision"]) > 0.95
    assert float(figures["length_recall"]) > 0.97
    assert float(figures["apls"]) > 0.9
    assert (np.array(Image.open(tmp_path / "a.png")) == COLORS["seen"]).all(axis=2).sum() > 1000


def test_ray_gives_the_same_map(cli, yard, tmp_path):
    cli("map", yard, "--out=a.geojson", "--ray")
    assert map_tracks(yard).compare(tmp_path / "a.geojson").figures["apls"] > 0.99


def test_an_interrupted_run_resumes(yard, map_file, tmp_path):
    stages = []

    @contextmanager
    def progress(title, total, done):
        def advance():
            if len(stages) == 1:
                raise KeyboardInterrupt

        stages.append((total, done))
        yield advance

    options = {"window_px": 384, "journal": tmp_path / "journal", "progress": progress}
    with pytest.raises(KeyboardInterrupt):
        map_tracks(yard, **options)
    with (tmp_path / "journal").open("a") as journal:
        journal.write('\n{"key": "cut sh')
    map_tracks(yard, **options).save(tmp_path / "a.geojson")
    assert lines_m(tmp_path / "a.geojson").hausdorff_distance(lines_m(map_file)) < 0.03
    map_tracks(yard, **options)
    # A modified image invalidates the cache.
    yard.touch()
    map_tracks(yard, **options)
    assert stages == [(2, 0), (2, 1), (2, 2), (2, 0)]


def test_tiles_leave_no_seam(yard, map_file, tmp_path):
    with rasterio.open(yard) as raster:
        image = np.dstack(raster.read())
        west, north = raster.bounds.left, raster.bounds.top
    for x, y in [(0, 0), (320, 0), (0, 160), (320, 160)]:
        transform = Affine(0.15, 0, west + 0.15 * x, 0, -0.15, north - 0.15 * y)
        write_raster(tmp_path / f"{x}-{y}.tif", image[y : y + 160, x : x + 320], transform)
    figures = map_tracks(tmp_path, window_px=384).compare(map_file).figures
    assert min(figures["length_precision"], figures["length_recall"]) > 0.98


def test_the_network_gets_the_same_tiles_for_any_window_size(yard, monkeypatch):
    recorded_tiles = []

    def record_tiles(_, image, gauge_px):
        size = image.shape[1::-1]
        recorded_tiles.append(
            [slicer.crop_window(image, size, tile).astype(np.int16) for tile in slicer.build_tile_grid(size)]
        )
        return []

    monkeypatch.setattr(Detector, "extract_centerlines", record_tiles)
    map_tracks(yard)
    map_tracks(yard, window_px=200)
    whole, *parts = recorded_tiles
    for tile in (tile for tiles in parts for tile in tiles):
        assert min(abs(tile - other).mean() for other in whole) < 0.1


def detect_red_lines(_, image, gauge_px):
    """A fake detector: returns the center of the red pixels of each column, with noise."""
    is_red = (image[..., 0] > 200) & (image[..., 1] < 60)
    columns = np.flatnonzero(is_red.any(axis=0))[::2]
    rows = np.arange(len(image)) @ is_red[:, columns] / is_red[:, columns].sum(axis=0)
    rows += np.random.default_rng(int(image.sum())).normal(0, 0.3, len(rows))
    ones = np.ones(len(rows))
    return [Centerline(columns + 1j * rows, gauge_px * ones, 0.9 * ones, 0 * ones)] if len(rows) > 2 else []


@pytest.mark.parametrize("row", [64, *range(118, 131)])
def test_a_track_across_or_along_seams_is_one_line(tmp_path, monkeypatch, row):
    monkeypatch.setattr(Detector, "extract_centerlines", detect_red_lines)
    image = np.full((256, 700, 3), 120, np.uint8)
    image[row - 2 : row + 2, :600] = (255, 0, 0)
    # The track enters from a white collar, and ends in the open.
    image[:, :100] = 255
    pixel_m = 1.505 / 11
    write_raster(tmp_path / "a.tif", image, Affine(pixel_m, 0, 500_000, 0, -pixel_m, 5_205_000))
    map_tracks(tmp_path / "a.tif", window_px=128).save(tmp_path / "a.geojson")
    (line,) = features_of(tmp_path / "a.geojson", "LineString")
    assert line["properties"]["length_m"] == pytest.approx(500 * pixel_m, abs=2)
    nodes = sorted(features_of(tmp_path / "a.geojson", "Point"), key=lambda node: node["geometry"]["coordinates"])
    assert [(node["properties"]["railway"], node["properties"]["end"]) for node in nodes] == [
        (None, "border"),
        (None, "hidden"),
    ]
    _, northings = rasterio.warp.transform("EPSG:4326", "EPSG:32632", *np.transpose(line["geometry"]["coordinates"]))
    assert np.median(northings) == pytest.approx(5_205_000 - row * pixel_m, abs=0.05)


def test_a_short_line_counts_only_beside_a_railway(tmp_path, monkeypatch):
    def detect_fake_lines(_, image, gauge_px):
        y, x = np.argwhere(image[..., 0] == 120).min(axis=0)
        spans = [(100, 100, 1300), (140, 500, 800), (700, 500, 800)]
        lines = [np.arange(x + start, x + stop, 2) + 1j * (y + row) for row, start, stop in spans]
        return [Centerline(line, *np.outer([11, 0.9, 0], np.ones(len(line)))) for line in lines]

    monkeypatch.setattr(Detector, "extract_centerlines", detect_fake_lines)
    network = map_tracks(write_raster(tmp_path / "a.tif", np.full((1300, 1300, 3), 120, np.uint8)))
    assert network.summary["track_km"] == pytest.approx((1200 + 300) * 1.505 / 11 / 1000, abs=0.002)
    network.save(tmp_path / "a.geojson")
    (candidate,) = json.loads((tmp_path / "a.geojson").read_text())["candidates"]["features"]
    length_m = compute_geodesic_length_m(np.array(candidate["geometry"]["coordinates"]))
    assert length_m == pytest.approx(300 * 1.505 / 11, abs=1)


def test_two_toes_on_one_point_leave_no_line_without_length(tmp_path, monkeypatch):
    def detect_fake_lines(_, image, gauge_px):
        y, x = np.argwhere(image[..., 0] == 120).min(axis=0)
        run = np.arange(0, 500, 2)
        branches = [600 + run + side * (5 + run / 9) * 1j for side in (-1, 1)]
        lines = [x + (y + 300) * 1j + line for line in (np.arange(0, 1300, 2), *branches)]
        return [Centerline(line, *np.outer([11, 0.9, 0], np.ones(len(line)))) for line in lines]

    monkeypatch.setattr(Detector, "extract_centerlines", detect_fake_lines)
    network = map_tracks(write_raster(tmp_path / "a.tif", np.full((600, 1300, 3), 120, np.uint8)))
    network.save(tmp_path / "a.geojson")
    lengths_m = sorted(line["properties"]["length_m"] for line in features_of(tmp_path / "a.geojson", "LineString"))
    assert len(lengths_m) == 5
    assert 0 < lengths_m[0] < 0.3


@pytest.mark.parametrize("gray_level", [0, 120])
def test_an_empty_map_is_reported(tmp_path, capsys, gray_level):
    blank_file = write_raster(tmp_path / "a.tif", np.full((200, 200, 3), gray_level, np.uint8))
    map_command([blank_file], tmp_path / "a.geojson", draw=tmp_path / "a.png")
    assert "No track was found" in capsys.readouterr().err
    assert json.loads((tmp_path / "a.geojson").read_text())["features"] == []
    map_command([blank_file], tmp_path / "a.gpkg")
    assert pyogrio.read_info(tmp_path / "a.gpkg", "tracks")["features"] == 0


def test_an_earlier_map_is_planned_without_mapping_again(map_file, tmp_path):
    longitude, latitude = shapely.geometry.shape(features_of(map_file, "LineString")[0]["geometry"]).coords[0]
    map_command([map_file], plan=tmp_path / "a.plan", along=[f"{latitude},{longitude}"], draw=tmp_path / "a.png")
    assert json.loads((tmp_path / "a.plan").read_text())["fileType"] == "Plan"


def test_invalid_options_are_refused_before_any_work(yard, map_file, tmp_path):
    out = tmp_path / "a.geojson"
    invalid_options = [
        ({}, "give --out"),
        ({"out": tmp_path / "a.shp"}, "must end in"),
        ({"out": map_file}, "exists already"),
        ({"out": map_file, "compare": map_file, "overwrite": True}, "is an input"),
        ({"out": out, "draw": yard, "overwrite": True}, "is an input"),
        ({"out": out, "draw": tmp_path / "a.mp4"}, "must end in"),
        ({"out": tmp_path / "a.kml", "out_crs": "EPSG:2056"}, "always in WGS 84"),
        ({"out": out, "out_crs": "Swiss"}, "not a reference system"),
        ({"out": out, "out_crs": "+proj=utm +zone=32 +ellps=intl"}, "has no datum"),
        ({"out": out, "layer": "tracks"}, "--layer"),
        ({"out": out, "plan": tmp_path / "a.plan", "along": ["north"]}, "must be like"),
        ({"out": out, "plan": tmp_path / "a.plan", "height": 0}, "at least 15"),
    ]
    for options, message in invalid_options:
        with pytest.raises(UsageError, match=message):
            map_command([yard], **options)
    with pytest.raises(UsageError, match="is an input"):
        map_command([yard.parent], out, draw=yard, overwrite=True)
    assert not list(tmp_path.iterdir())


def test_an_output_never_replaces_the_source_of_a_vrt(tmp_path):
    tile = write_raster(tmp_path / "tile.tif", np.full((64, 64, 3), 120, np.uint8))
    write_vrt(tmp_path / "inner.vrt", "tile.tif", (64, 64))
    with pytest.raises(UsageError, match="is an input"):
        map_command(
            [write_vrt(tmp_path / "a.vrt", "inner.vrt", (64, 64))], tmp_path / "a.gpkg", draw=tile, overwrite=True
        )


@pytest.mark.parametrize("second_name", ["a.geojson", "b.geojson"])
def test_a_second_run_to_any_of_the_same_outputs_is_refused(tmp_path, monkeypatch, second_name):
    tile = write_raster(tmp_path / "tile.tif", np.full((64, 64, 3), 120, np.uint8))

    def start_second_run(*_):
        monkeypatch.undo()
        with pytest.raises(UsageError, match="another run is writing"):
            map_command([tile], tmp_path / second_name, draw=tmp_path / "a.png", overwrite=True)
        return []

    monkeypatch.setattr(Detector, "extract_centerlines", start_second_run)
    map_command([tile], tmp_path / "a.geojson", draw=tmp_path / "a.png")
    assert Detector.extract_centerlines is not start_second_run
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.geojson", "a.png", "tile.tif"]


def test_the_resume_cache_is_keyed_on_the_content_of_all_networks(tmp_path, monkeypatch):
    tile = write_raster(tmp_path / "tile.tif", np.full((64, 64, 3), 120, np.uint8))
    (tmp_path / "alone").mkdir()
    survey_file = shutil.copy2(WEIGHTS_DIRECTORY / "compact-survey.onnx", tmp_path / "alone")
    copied_bundle = shutil.copytree(WEIGHTS_DIRECTORY, tmp_path / "copy", copy_function=shutil.copy)
    calls = []
    monkeypatch.setattr(Detector, "extract_centerlines", lambda *_: calls.append(model) or [])
    for model in (survey_file, "compact", copied_bundle):
        map_tracks(tile, model=model, journal=tmp_path / "journal")
    assert calls == [survey_file, "compact"]


def test_proj_downloads_no_datum_grid(tmp_path, offline):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    # The best shift from the British datum needs a grid. GDAL's PROJ warps the VRT, and pyproj's reads the GeoTIFF.
    tile = write_raster(
        tmp_path / "a.tif", np.full((64, 64, 3), 120, np.uint8), Affine(0.15, 0, 4e5, 0, -0.15, 3e5), "EPSG:27700"
    )
    with rasterio.open(tile) as raster, WarpedVRT(raster, crs="EPSG:25830") as warped:
        rasterio.shutil.copy(warped, tmp_path / "a.vrt", driver="VRT")
    program = (
        "from pathlib import Path; from railpath.io.gis.rasters import open_raster\n"
        "for name in ('a.tif', 'a.vrt'): open_raster(Path(name)).read((0, 0), (8, 8), (8, 8))"
    )
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {
            "PROJ_NETWORK": "ON",
            "PROJ_NETWORK_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "PROJ_USER_WRITABLE_DIRECTORY": str(tmp_path),
            "no_proxy": "127.0.0.1",
        }
        subprocess.run(
            [sys.executable, "-c", program], cwd=tmp_path, env=offline.environment(os.environ | settings), check=True
        )
        server.shutdown()
    assert requests == []


def test_a_new_survey_keeps_the_ids_and_columns_of_the_map_that_it_overwrites(yard, tmp_path):
    map_command([yard], tmp_path / "a.geojson")
    content = json.loads((tmp_path / "a.geojson").read_text())
    for feature in content["features"]:
        properties = feature["properties"]
        properties |= {key: 1000 - properties[key] for key in ("id", "from", "to") if key in properties}
        properties["note"] = f"note {properties['id']}"
    (tmp_path / "a.geojson").write_text(json.dumps(content))
    map_command([yard], tmp_path / "a.geojson", overwrite=True)
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert {(feature["properties"]["id"], feature["properties"]["note"]) for feature in features} == {
        (feature["properties"]["id"], feature["properties"]["note"]) for feature in content["features"]
    }


@pytest.mark.parametrize("is_covered", [False, True])
def test_the_same_yard_reprojected_shifted_or_partly_covered_has_no_change(yard, map_file, tmp_path, is_covered):
    with rasterio.open(yard) as raster, WarpedVRT(raster, crs="EPSG:31467", resampling=Resampling.cubic) as warped:
        image, transform = np.dstack(warped.read()), warped.transform
    if is_covered:
        image[:, 400:] = (60, 90, 50)
    write_raster(tmp_path / "a.tif", image, Affine.translation(0, 2.7) @ transform, "EPSG:31467")
    network = map_tracks(tmp_path / "a.tif")
    comparison = network.compare(map_file)
    assert comparison.shift_m == pytest.approx(2.7j, abs=0.4)
    assert comparison.tracks.features + comparison.switches.features == []
    assert (comparison.figures["unverified_km"] > 0.2) == is_covered
    assert network.summary["accuracy_m"] >= 1
