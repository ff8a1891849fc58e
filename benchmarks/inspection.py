"""Accuracy and speed of `railpath inspect`: python benchmarks/inspection.py [yards] [brig] [length]

`brig` needs RAILPATH_DATA. With `--keep DIRECTORY`, rendered inputs and the reports stay there and are reused.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import rasterio
import shapely
from common import ROOT, run_command, save_results
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT

from railpath import inspect_tracks, map_tracks
from railpath.defaults import HALF_WIDTH_M
from railpath.io.gis.features import write_layers
from railpath.io.gis.layers import Layer
from railpath.io.gis.plane import WGS84, transform_coordinates
from railpath.render.textures import Textures
from railpath.render.yards import CRS, ORIGIN_M

sys.path.append(str(ROOT / "tests"))
from inspections import LENGTH_M, PIXEL_M, WIDTH_M, paint_tracks
from yard_surveys import write_geotiff, write_yard_surveys

YARD_COUNT = 20
MAX_POSITION_ERROR_M = 2.0
BRIG_SHIFT_M = (1.9, -1.9)
VRT_LENGTHS_KM = (2, 10)


def locate_finding(finding):
    return complex(*transform_coordinates(np.array([[finding.longitude, finding.latitude]]), WGS84, CRS)[0])


def is_occluded(directory, point_m, radius_m):
    """Returns whether the renderer's own trains, trees, bridges or clutter are within `radius_m` of a point."""
    with rasterio.open(directory / "occlusion.tif") as raster:
        rows, columns = np.nonzero(raster.read(1))
        x, y = raster.transform @ (columns + 0.5, rows + 0.5)
        is_outside = not shapely.box(*raster.bounds).buffer(-3).contains(shapely.Point(point_m.real, point_m.imag))
    return is_outside or bool((abs(x + 1j * y - point_m) <= radius_m).any())


def score_yard(directory, inspection):
    """A finding is false if it is neither at a planted object nor, unless it is a change, at rendered scenery."""
    counts = Counter(track_km=inspection.summary["inspected_km"])
    unmatched = set(inspection.findings)
    for planted in json.loads((directory / "planted.json").read_text())["objects"]:
        group = "bushes" if planted["kind"] == "bush" else "objects"
        matches = [
            finding
            for finding in inspection.findings
            if abs(locate_finding(finding) - complex(*planted["point_m"])) <= MAX_POSITION_ERROR_M
        ]
        kinds = {finding.kind for finding in matches}
        counts[group] += 1
        counts[f"{group}_found"] += bool(kinds & {"obstruction", "vegetation", "changed"})
        counts[f"{group}_named"] += ("vegetation" if group == "bushes" else "obstruction") in kinds
        counts[f"{group}_changed"] += "changed" in kinds
        unmatched -= set(matches)
    for finding in unmatched:
        is_true = finding.kind != "changed" and is_occluded(directory, locate_finding(finding), HALF_WIDTH_M)
        counts["scenery_findings" if is_true else f"false_{finding.kind}"] += 1
        counts["false"] += not is_true
    return counts


def measure_yards(directory):
    textures = Textures()
    counts = Counter()
    for seed in range(YARD_COUNT):
        yard = directory / "yards" / str(seed)
        if not (yard / "planted.json").compute_extent_mask():
            write_yard_surveys(yard, seed, textures)
        inspection = inspect_tracks(yard / "map.geojson", yard / "current.tif", before=yard / "before.tif")
        inspection.save(yard / "report", overwrite=True)
        counts.update(score_yard(yard, inspection))
    recall = (counts["objects_found"] + counts["bushes_found"]) / (counts["objects"] + counts["bushes"])
    return dict(sorted(counts.items())) | {"recall": recall, "false_per_km": counts["false"] / counts["track_km"]}


def write_second_survey(source, file):
    """Writes `source` in the Swiss grid, shifted by BRIG_SHIFT_M, with another tone curve for each band."""
    with rasterio.open(source) as raster, WarpedVRT(raster, crs="EPSG:2056", resampling=2) as warped:
        profile = warped.profile | {
            "driver": "GTiff",
            "transform": Affine.translation(*BRIG_SHIFT_M) @ warped.transform,
        }
        options = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True, "blockxsize": 256, "blockysize": 256}
        curves = [(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8) for gamma in (0.7, 0.75, 0.85)]
        with rasterio.open(file, "w", **profile | options) as output:
            output.write(np.array([curve[band] for curve, band in zip(curves, warped.read())]))


def measure_brig(directory):
    source = Path(os.environ["RAILPATH_DATA"], "real/orthophotos/images/brig.tif")
    if not (directory / "brig.gpkg").exists():
        map_tracks(source).save(directory / "brig.gpkg")
    if not (directory / "brig-before.tif").exists():
        write_second_survey(source, directory / "brig-before.tif")
    inspection = inspect_tracks(directory / "brig.gpkg", source, before=directory / "brig-before.tif")
    inspection.save(directory / "brig-report", overwrite=True)
    return inspection.summary


def write_long_survey(directory, length_km):
    """Writes a VRT that repeats a tile of a single track, which is the slowest case for a km, and the track's map."""
    image = np.pad(paint_tracks(northings_m=[0]), [(300, 300), (0, 0), (0, 0)], "symmetric")
    write_geotiff(directory / "tile.tif", image, pixel_m=PIXEL_M, tiled=True, compress="jpeg")
    height, width = image.shape[:2]
    tile_count = int(np.ceil(1000 * length_km / LENGTH_M))
    north_m = ORIGIN_M.imag + WIDTH_M / 2 + 300 * PIXEL_M
    size = f'xSize="{width}" ySize="{height}"'
    text = f'<VRTDataset rasterXSize="{width * tile_count}" rasterYSize="{height}"><SRS>{CRS}</SRS>'
    text += f"<GeoTransform>{ORIGIN_M.real}, {PIXEL_M}, 0, {north_m}, 0, {-PIXEL_M}</GeoTransform>"
    for band in (1, 2, 3):
        text += f'<VRTRasterBand dataType="Byte" band="{band}">'
        for index in range(tile_count):
            text += f'<SimpleSource><SourceFilename relativeToVRT="1">tile.tif</SourceFilename><SourceBand>{band}'
            text += f'</SourceBand><SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{index * width}" yOff="0" {size}/>'
            text += "</SimpleSource>"
        text += "</VRTRasterBand>"
    (directory / "long.vrt").write_text(text + "</VRTDataset>")
    eastings_m = ORIGIN_M.real + np.linspace(0, 1000 * length_km, 20 * length_km + 1)
    tracks = Layer("tracks", "LineString", {"railway": str})
    points_m = np.column_stack([eastings_m, np.full_like(eastings_m, ORIGIN_M.imag)])
    tracks.add(transform_coordinates(points_m, CRS, WGS84), {"railway": "rail"})
    write_layers(directory / "long.geojson", [tracks], {})


def measure_length(directory):
    results = {}
    for length_km in VRT_LENGTHS_KM:
        write_long_survey(directory, length_km)
        inputs = (directory / "long.geojson", directory / "long.vrt")
        start = os.times()
        duration_ms, memory_mb = run_command("inspect", *inputs, "--out", directory / "long-report", "--overwrite")
        cpu_s = sum(os.times()[2:4]) - sum(start[2:4])
        results[f"{length_km} km"] = {
            "km_per_hour": length_km * 3.6e6 / duration_ms,
            "core_s_per_km": cpu_s / length_km,
            "peak_mb": max(memory_mb),
        }
    return results


PARTS = {"yards": measure_yards, "brig": measure_brig, "length": measure_length}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = arguments.keep or Path(temporary_directory)
        work_directory.mkdir(parents=True, exist_ok=True)
        for name in arguments.parts or PARTS:
            save_results("inspection", {name: PARTS[name](work_directory)})
