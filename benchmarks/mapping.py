"""Accuracy and speed of `railpath map`: python benchmarks/mapping.py [yards] [flights] [real] [size]

`real` needs RAILPATH_DATA. With `--keep DIRECTORY`, rendered inputs are cached there.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import rasterio
import shapely
from common import run_command, save_results
from rasterio.transform import Affine
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from railpath import Detector
from railpath.applications.mapping.comparison import SAME_M, compare_networks, compute_figures
from railpath.applications.mapping.mapper import map_tracks
from railpath.applications.mapping.samples import sample_edges
from railpath.geospatial.flight.keyframes import read_still_keyframe
from railpath.geospatial.flight.mosaic import build_mosaics
from railpath.geospatial.imagery import GAUGE_PX, compute_rail_spacing_m
from railpath.geospatial.reference_graph import build_reference_graph
from railpath.geospatial.routing import Router
from railpath.geospatial.site import compute_length_m
from railpath.geospatial.windows import WINDOW_PX
from railpath.io.gis.plane import WGS84, transform_coordinates
from railpath.io.gis.reference import read_reference
from railpath.io.telemetry.geotags import read_still_pose
from railpath.render.flights import Flight
from railpath.render.textures import Textures
from railpath.render.yards import CRS, write_orthophoto
from railpath.structures.arrays import to_pairs

YARDS, YARD_SIZE, OTHER_WINDOW_PX = 20, (1600, 800), 600
FLIGHTS, FLIGHT_S, FLIGHT_RATE, FLIGHT_SIZE, DRIFT_M = 10, 12, 3, (640, 448), 2
CLOSEST_TRACKS_M = 3.6
SHEET_PX, SHEETS_A_SIDE, TIMED_WINDOWS = 5000, 20, 80
BRIG_HILLSIDE = [(6883, 638), (6883, 671)]
BRIG_PLATFORMS = [(9181, 526), (9133, 580), (9370, 603), (9183, 624), (8824, 687), (9206, 709), (9185, 733)]
"""Pixels of the two hillside tracks, and of each platform track."""
LAWN_PATCH = {"DJI_0018.JPG": (894, 28), "DJI_0019.JPG": (879, 266), "DJI_0020.JPG": (870, 454)}
"""The pixel of one ground feature in each still."""


def render_yard(directory, seed, textures):
    image_path = directory / f"yard-{seed}.tif"
    if not image_path.exists():
        write_orthophoto(image_path, image_path.with_suffix(".geojson"), YARD_SIZE, seed, textures)
    return image_path


def measure_yards(directory):
    """The counts are pooled over all yards, so that each switch and each route has the same weight."""
    textures = Textures()
    totals = []
    changed_km = 0
    for seed in range(YARDS):
        image_path = render_yard(directory, seed, textures)
        network = map_tracks(image_path)
        comparison = network.compare(image_path.with_suffix(".geojson"))
        totals.append(comparison.totals + count_slip_toes(comparison, image_path.with_suffix(".geojson")))
        network.save(directory / "whole.geojson")
        moved = map_tracks(image_path, window_px=OTHER_WINDOW_PX).compare(directory / "whole.geojson").totals
        changed_km += (moved["found_m"] - moved["right_m"] + moved["recorded_m"] - moved["covered_m"]) / 2000
    pooled = sum(totals[1:], totals[0])
    return compute_figures(pooled) | {
        "switches": pooled["recorded_switches"],
        "switches_of_slips": pooled["slips"],
        "switch_recall_without_slips": (pooled["same_switches"] - pooled["slips"] + pooled["missed_slips"])
        / (pooled["recorded_switches"] - pooled["slips"]),
        "changed_by_moving_windows": 1000 * changed_km / pooled["found_m"],
    }


def count_slip_toes(comparison, truth):
    """Counts the true switches that are toes of a slip, and those of them that were missed."""
    features = json.loads(truth.read_text())["features"]
    toes = [feature["geometry"]["coordinates"] for feature in features if feature["properties"].get("slip")]
    missed = [
        point.coords[0]
        for point, properties in comparison.switches.features + comparison.unverified_switches.features
        if properties["change"] == "missing"
    ]
    missed_slips = sum(any(math.dist(position, toe) < 3e-6 for toe in toes) for position in missed)
    return Counter(slips=len(toes), missed_slips=missed_slips)


def measure_flights(directory):
    textures = Textures()
    distances_m = []
    doubled = []
    doubled_without_drift = []
    lengths_km = np.zeros(3)
    for seed in range(FLIGHTS):
        flight = Flight.create_round_trip(seed, textures, FLIGHT_S, FLIGHT_RATE)
        video = directory / f"flight-{seed}.mp4"
        if not video.exists():
            list(flight.write_video(video, FLIGHT_SIZE))
        flight.yard.write_network(video.with_suffix(".geojson"))
        reference = read_reference(video.with_suffix(".geojson"))
        flight.write_subtitles(video.with_suffix(".srt"))
        exact = map_tracks(video)
        flight.write_subtitles(video.with_suffix(".srt"), DRIFT_M)
        drifting = map_tracks(video)
        distances_m += compute_distances_m(exact.sites[0], reference).tolist()
        doubled_without_drift += is_doubled(exact.sites[0], reference).tolist()
        doubled += is_doubled(drifting.sites[0], reference).tolist()
        true_km = compare_networks(exact.sites, reference).figures["recorded_km"]
        lengths_km += [true_km, exact.summary["track_km"], drifting.summary["track_km"]]
    distances_m = np.array(distances_m)
    return {
        "rms_m": np.sqrt(np.mean(distances_m**2)),
        "rms_within_1_m": np.sqrt(np.mean(distances_m[distances_m < SAME_M] ** 2)),
        "share_within_1_m": np.mean(distances_m < SAME_M),
        "median_m": np.median(distances_m),
        "doubled_without_drift": np.mean(doubled_without_drift),
        "doubled_with_drift": np.mean(doubled),
        **dict(zip(["true_km", "found_km", "found_with_drift_km"], lengths_km)),
    }


def compute_distances_m(site, reference):
    truth = Router(build_reference_graph(reference, site.plane, site.area.buffer(5)))
    return truth.project_points(np.concatenate([np.zeros(0), *sample_edges(site.graph, 0.5)])).distance_m


def is_doubled(site, reference):
    """For points of true track away from junctions: whether two lines lie where only one track has room."""
    truth = build_reference_graph(reference, site.plane, site.area)
    true_lines = shapely.union_all(Router(truth).lines.geometries)
    predicted_lines = shapely.union_all(Router(site.graph).lines.geometries)
    lines = [line for line in sample_edges(truth, 1) if len(line) > 1]
    points = np.concatenate(lines)
    across = 1j * np.sign(np.concatenate(list(map(np.gradient, lines))))

    def count_intersections(network, half_length_m):
        cuts = shapely.linestrings(to_pairs(points[:, None] + across[:, None] * [-half_length_m, half_length_m]))
        return shapely.get_num_coordinates(shapely.intersection(cuts, network))

    return (
        count_intersections(predicted_lines, CLOSEST_TRACKS_M / 2)[
            count_intersections(true_lines, CLOSEST_TRACKS_M) == 1
        ]
        > 1
    )


def measure_real(directory):
    data = Path(os.environ["RAILPATH_DATA"])
    orthophotos = data / "real/orthophotos"
    network = map_tracks(orthophotos / "images")
    network.save(directory / "real.geojson")
    run_command("detect", orthophotos / "images", "--view=overhead", "--json", directory / "real.jsonl", "--overwrite")
    figures = {}
    for name, result in {"map": "real.geojson", "detect": "real.jsonl"}.items():
        scorer = [sys.executable, data / "score_hard.py", orthophotos / "labels.jsonl", directory / result]
        _, *pooled = subprocess.check_output(scorer, text=True).splitlines()[0].split()
        figures[name] = dict(zip(pooled[::2], map(float, pooled[1::2])))
    figures["brig"] = measure_connectivity(network, orthophotos / "images/brig.tif")
    return figures | {"stills_apart_m": measure_still_disagreement_m(data / "formats/dji")}


def measure_connectivity(network, image_path):
    """Returns the length fraction of the two largest components, and the routes from the hillside into the station."""
    with rasterio.open(image_path) as raster:
        positions = np.array([raster.xy(row, column) for column, row in BRIG_HILLSIDE + BRIG_PLATFORMS])
        degrees = transform_coordinates(positions, raster.crs.to_wkt(), WGS84)
    site = min(network.sites, key=lambda site: abs(site.plane.longitude - degrees[0, 0]))
    indices = {node: index for index, node in enumerate(site.graph.nodes)}
    pairs = np.array([(indices[edge.start], indices[edge.stop]) for edge in site.graph.edges]).T
    _, labels = connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(indices), len(indices))))
    lengths_m = np.sort(np.bincount(labels[pairs[0]], list(map(compute_length_m, site.graph.edges))))
    router = Router(site.graph)
    distances_m = router.compute_distances_m(router.project_points(site.plane.to_metres(degrees)))
    routes_m = distances_m[: len(BRIG_HILLSIDE), len(BRIG_HILLSIDE) :]
    return {
        "two_largest_components": lengths_m[-2:].sum() / lengths_m.sum(),
        "reachable_platform_tracks": np.isfinite(routes_m).sum(axis=1).tolist(),
        "nodes": Counter(node.end_kind or node.switch_kind or node.kind for node in site.graph.nodes),
    }


def measure_still_disagreement_m(directory):
    detector = Detector("overhead")
    (mosaic,) = build_mosaics(
        [read_still_keyframe(directory / name, read_still_pose(directory / name), detector) for name in LAWN_PATCH],
        1.435,
    )
    frames = zip(mosaic.keyframes, mosaic.placements, LAWN_PATCH.values())
    positions_m = np.array(
        [placement.to_map_coordinates(frame.flat(np.array([pixel], float))) for frame, placement, pixel in frames]
    )
    return abs(positions_m - positions_m.T).max()


def write_huge_vrt(directory):
    """10 gigapixels at 20 cm: 400 sheets of 1 km², which repeat a rendered yard's land, and hold that yard once."""
    with rasterio.open(render_yard(directory, 0, Textures())) as raster:
        yard = raster.read(out_shape=(3, 600, 1200), resampling=rasterio.enums.Resampling.average)
    sheet = np.pad(yard[:, :100, :300], ((0, 0), (0, SHEET_PX - 100), (0, SHEET_PX - 300)), "symmetric")
    sheet[:, 900:1500, 900:2100] = yard
    transform = Affine(0.2, 0, 490_000, 0, -0.2, 5_310_000)
    options = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr"}
    with rasterio.open(
        directory / "sheet.tif", "w", "GTiff", SHEET_PX, SHEET_PX, 3, CRS, transform, "uint8", **options
    ) as raster:
        raster.write(sheet)
    side_px = SHEET_PX * SHEETS_A_SIDE
    rectangle = f'xSize="{SHEET_PX}" ySize="{SHEET_PX}"'
    text = f'<VRTDataset rasterXSize="{side_px}" rasterYSize="{side_px}"><SRS>{CRS}</SRS>'
    text += f"<GeoTransform>{json.dumps(transform.to_gdal())[1:-1]}</GeoTransform>"
    for band in (1, 2, 3):
        text += f'<VRTRasterBand dataType="Byte" band="{band}">'
        for y, x in SHEET_PX * np.array(list(np.ndindex(SHEETS_A_SIDE, SHEETS_A_SIDE))):
            text += f'<SimpleSource><SourceFilename relativeToVRT="1">sheet.tif</SourceFilename><SourceBand>{band}'
            text += f'</SourceBand><SrcRect xOff="0" yOff="0" {rectangle}/><DstRect xOff="{x}" yOff="{y}" {rectangle}/>'
            text += "</SimpleSource>"
        text += "</VRTRasterBand>"
    (directory / "huge.vrt").write_text(text + "</VRTDataset>")


def measure_size(directory):
    """In a process of its own, whose memory holds no renderer."""
    write_huge_vrt(directory)
    figures = json.loads(subprocess.check_output([sys.executable, __file__, "--time", directory / "huge.vrt"]))
    return figures | {"brig": time_brig(directory)} if "RAILPATH_DATA" in os.environ else figures


def time_brig(directory):
    """The whole command on real land, where many more tiles have candidates."""
    image_path = Path(os.environ["RAILPATH_DATA"]) / "real/orthophotos/images/brig.tif"
    wall_ms, memory_mb = run_command("map", image_path, "--out", directory / "town.geojson", "--overwrite")
    area_km2 = json.loads((directory / "town.geojson").read_text())["summary"]["area_km2"]
    return {"km2": area_km2, "km2_an_hour": 3.6e6 * area_km2 / wall_ms, "most_mb": max(memory_mb)}


def time_first_windows(vrt):
    """A window's cost does not depend on how many there are, so only the first are timed."""
    samples = []
    counts = []

    @contextmanager
    def progress(title, total, done):
        def advance():
            samples.append((time.perf_counter(), time.process_time(), psutil.Process().memory_info().rss / 1e6))
            if len(samples) > TIMED_WINDOWS:
                raise KeyboardInterrupt

        counts.append(total)
        yield advance

    with suppress(KeyboardInterrupt):
        map_tracks(vrt, progress=progress)
    wall_s, cpu_s, memory_mb = np.transpose(samples)
    area_km2 = TIMED_WINDOWS * (WINDOW_PX * compute_rail_spacing_m(1.435) / GAUGE_PX / 1000) ** 2
    return {
        "windows": counts[0],
        "timed_windows": TIMED_WINDOWS,
        "km2_an_hour": 3600 * area_km2 / np.ptp(wall_s),
        "km2_a_cpu_hour": 3600 * area_km2 / np.ptp(cpu_s),
        "first_half_mb": memory_mb[: TIMED_WINDOWS // 2].max(),
        "second_half_mb": memory_mb[TIMED_WINDOWS // 2 :].max(),
    }


def main():
    parts = {"yards": measure_yards, "flights": measure_flights, "real": measure_real, "size": measure_size}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--time", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.time:
        print(json.dumps(time_first_windows(arguments.time)))
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = arguments.keep or Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        for name in arguments.parts:
            save_results("mapping", {name: parts[name](directory)})


if __name__ == "__main__":
    main()
