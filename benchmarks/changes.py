"""False and true changes between two surveys of a town: python benchmarks/changes.py [--earlier MAP.geojson]

Needs RAILPATH_DATA. The second survey is the same orthophoto, reprojected, shifted and with another tone curve.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import shapely
from common import save_results
from rasterio.enums import Resampling
from rasterio.transform import Affine
from rasterio.vrt import WarpedVRT

from railpath import map_tracks
from railpath.geospatial.reference_regions import project_geometry
from railpath.geospatial.site import to_line_string
from railpath.structures.graph import concatenate_walk

MIN_TRACK_LENGTH_M = 50
DELETION_ROUNDS = 6
"""Each round deletes another sixth of the tracks from the earlier map."""


def write_second_survey(source_file, file, crs="EPSG:2056", shift_m=(-2.16, 1.62), gamma=1.2):
    tone_curve = np.ceil(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
    with rasterio.open(source_file) as source, WarpedVRT(source, crs=crs, resampling=Resampling.cubic) as warped:
        layout = (warped.width, warped.height, 3, crs, Affine.translation(*shift_m) * warped.transform, "uint8")
        with rasterio.open(file, "w", "GTiff", *layout, tiled=True, nodata=0) as raster:
            raster.write(tone_curve[warped.read()])


def measure_new_tracks(survey, earlier_file, directory):
    """Deletes whole tracks from the earlier map, and returns how much of them the survey reports as new."""
    (site,) = map_tracks(earlier_file).sites
    tracks = [to_line_string(concatenate_walk(walk).points) for walk in site.graph.iterate_tracks()]
    tracks = np.array([track for track in tracks if track.length > MIN_TRACK_LENGTH_M])
    content = json.loads(earlier_file.read_text())
    geometries = [project_geometry(shapely.geometry.shape(row["geometry"]), site.plane) for row in content["features"]]
    reported_m = np.zeros(len(tracks))
    for index in range(DELETION_ROUNDS):
        deleted_area = shapely.union_all(shapely.buffer(tracks[index::DELETION_ROUNDS], 0.01))
        is_deleted = shapely.covers(deleted_area, geometries) & (shapely.get_dimensions(geometries) == 1)
        features = [row for row, deleted in zip(content["features"], is_deleted) if not deleted]
        (directory / "reduced.geojson").write_text(json.dumps(content | {"features": features}))
        changes = shapely.union_all(survey.compare(directory / "reduced.geojson").tracks.geometries)
        changed_area = project_geometry(changes, site.plane).buffer(1)
        reported_m[index::DELETION_ROUNDS] = shapely.length(changed_area & tracks[index::DELETION_ROUNDS])
    return {
        "deleted_tracks": len(tracks),
        "deleted_tracks_reported": int((reported_m > shapely.length(tracks) / 4).sum()),
        "deleted_length_reported": reported_m.sum() / shapely.length(tracks).sum(),
    }


def measure_inherited_ids(survey, earlier_file, directory):
    survey.apply_reference(earlier_file)
    survey.save(directory / "second.geojson")
    last_id = json.loads(earlier_file.read_text())["summary"]["last_id"]
    rows = [feature["properties"] for feature in json.loads((directory / "second.geojson").read_text())["features"]]
    inherited_m = sum(row.get("length_m", 0) for row in rows if row["id"] <= last_id)
    return {
        "length_with_inherited_id": inherited_m / 1000 / survey.summary["track_km"],
        "nodes_with_inherited_id": np.mean([row["id"] <= last_id for row in rows if "end" in row]),
    }


def run_benchmark(directory, earlier_file):
    orthophoto = Path(os.environ["RAILPATH_DATA"]) / "real/orthophotos/images/brig.tif"
    if not earlier_file:
        earlier_file = directory / "earlier.geojson"
        map_tracks(orthophoto).save(earlier_file)
    if not (directory / "second.tif").exists():
        write_second_survey(orthophoto, directory / "second.tif")
    survey = map_tracks(directory / "second.tif", journal=directory / "second.journal")
    comparison = survey.compare(earlier_file)
    counts = {
        "changes": len(comparison.tracks.features + comparison.switches.features),
        "unverified_switches": len(comparison.unverified_switches.features),
    }
    new_tracks = measure_new_tracks(survey, earlier_file, directory)
    return comparison.figures | counts | new_tracks | measure_inherited_ids(survey, earlier_file, directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", type=Path, help="An existing map of the orthophoto, made with the same weights.")
    parser.add_argument("--keep", type=Path, help="A directory in which the second survey is cached.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = arguments.keep or Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        save_results("changes", {"brig": run_benchmark(directory, arguments.earlier)})


if __name__ == "__main__":
    main()
