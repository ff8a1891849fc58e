"""Measures jitter, clearance errors and live latency against rendered ground truth.

python benchmarks/vehicle.py [steadiness] [clearance] [live]
"""

import math
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from common import ROOT, save_results

from railpath import Detector, check_clearance, read_labels
from railpath.evaluation.evaluation import evaluate_scenes
from railpath.geometry.polylines import compute_normals, interpolate_x_at_rows, project_onto_polyline
from railpath.io.sources.frame_source import resolve_sources
from railpath.render.ground_truth import GroundTruthBuilder
from railpath.render.rasterizer import Rasterizer
from railpath.render.renderer import DEFAULT_SIZES, Renderer
from railpath.render.stage import build_stage
from railpath.render.textures import Textures
from railpath.render.writer import write_ride

SEED = 9000
RIDE_COUNT = 5
RIDE_FRAME_COUNT = 75
SCENE_COUNT = 200


def compute_errors_px(expected, predicted):
    """Signed lateral errors at eight fixed rows, for the expected line nearest the image center."""
    center = np.array([expected.width, expected.height]) / 2
    expected_lines = expected.paths or expected.tracks
    predicted_lines = predicted.paths or predicted.tracks
    if not expected_lines or not predicted_lines:
        return np.full(8, np.nan)
    line = (
        expected_lines[0].center
        if expected.view == "cab"
        else min((t.center for t in expected_lines), key=lambda c: np.hypot(*(c - center).T).min())
    )
    rows = np.linspace(0.97, 0.62 if expected.view == "cab" else 0.03, 8) * expected.height
    points = np.column_stack([interpolate_x_at_rows(line, rows), rows])
    normals = compute_normals(points)
    errors = min(
        (((project_onto_polyline(item.center, points) - points) * normals).sum(axis=1) for item in predicted_lines),
        key=lambda m: abs(m).sum(),
    )
    # A frame that misses the track has no jitter; it lowers the IoU.
    is_matched = abs(errors).mean() < 0.05 * expected.width
    return np.where((rows > line[:, 1].min()) & is_matched, errors, np.nan)


def measure_jitter():
    """Jitter is the mean change of the error from one frame to the next."""
    metrics = {}
    for view, size in DEFAULT_SIZES.items():
        detector = Detector(view)
        runs = {"single": ([], []), "steady": ([], [])}
        for ride in range(RIDE_COUNT):
            with tempfile.TemporaryDirectory() as directory:
                list(write_ride(Renderer(view, size, SEED + ride), Path(directory), RIDE_FRAME_COUNT))
                expected_scenes = read_labels(directory).scenes
                for name, (jitters, ious) in runs.items():
                    predicted = list(detector.stream(Path(directory) / "ride.mp4", steady=name == "steady"))
                    jitters.append(
                        np.nanmean(
                            abs(np.diff(list(map(compute_errors_px, expected_scenes, predicted, strict=False)), axis=0))
                        )
                    )
                    ious.append(evaluate_scenes(expected_scenes, predicted).groups["all"]["iou"])
        metrics[view] = {
            name: {"jitter_px": np.mean(j), "each_ride_px": j, "iou": np.mean(i)} for name, (j, i) in runs.items()
        }
    return metrics


def measure_clearance():
    """Classifies 0.5 m boxes at known offsets from the route that the shipped model predicts."""
    detector = Detector("cab")
    textures = Textures(seed=SEED)
    rng = np.random.default_rng(SEED)
    size = (1280, 720)
    rows = []
    for index in range(SCENE_COUNT):
        stage = build_stage("cab", f"clearance {SEED} {index}", textures, size)
        layout = stage.world.layout
        camera = stage.create_camera(0, size)
        # With a single route, a box's expected offset is unambiguous.
        if not layout.lanes or len(GroundTruthBuilder(layout, camera).build_scene("cab", stage.route).paths) != 1:
            continue
        scene = detector(Rasterizer(stage.world).render_image(camera)[0])
        for z, lateral_m in zip(rng.uniform(8, 50, 20), rng.uniform(-4, 4, 20)):
            sides = [
                [np.interp(z, layout.z_m, layout.compute_route_x_m(stage.route, lateral_m + edge)), 0, z]
                for edge in (-0.25, 0.25)
            ]
            ((left, bottom), (right, _)), depths = camera.project(np.array(sides))
            if 0 < left < right < size[0] and 0 < bottom < size[1] - 2:
                degrees = math.degrees(camera.field_of_view_rad)
                [predicted] = check_clearance(
                    scene, [[left, bottom - 30, right, bottom]], layout.gauge_m - 0.07, degrees
                ).obstacles
                expected = math.copysign(max(abs(lateral_m) - 0.25, 0), lateral_m)
                best = predicted.paths[0] if predicted.paths else None
                has_offset = best and best.offset_m is not None
                errors = (
                    (abs(best.offset_m - expected), abs(best.distance_m / depths.mean() - 1))
                    if has_offset
                    else (np.nan,) * 2
                )
                rows.append((*errors, abs(expected) <= 1.7, predicted.status == "clear"))
    offset, distance, inside, clear = np.array(rows).T
    is_classified = np.isfinite(offset)
    return {
        "boxes": len(rows),
        "judged": int(is_classified.sum()),
        "offset_error_m": dict(zip(("median", "p90", "p99"), np.percentile(offset[is_classified], (50, 90, 99)))),
        "offset_within_0.15_m": np.mean(offset[is_classified] <= 0.15),
        "distance_error": dict(zip(("median", "p90", "p99"), np.percentile(distance[is_classified], (50, 90, 99)))),
        "distance_within_10_percent": np.mean(distance[is_classified] <= 0.1),
        "inside_corridor": int(inside.sum()),
        "inside_called_clear": int((inside * clear).sum()),
    }


def measure_live_latency(seconds=300, frames_per_iteration=3):
    """RTSP on loopback at 25 frames a second, with a slow consumer. Age is from encoding to the finished scene."""
    sys.path.append(str(ROOT / "tests"))
    from streams import Server

    detector = Detector("cab", threads=1)
    ages = []
    memory = []
    image = next(Renderer("cab", (640, 360), SEED).generate_ride(1))[0]
    detector(image)
    with Server("rtsp", image) as server:
        start = time.monotonic()
        for frame, _ in detector.track_frames(detector.read_frames(resolve_sources(server.url)[0])):
            ages.append(server.age(frame.pixels) * 1000)
            memory.append(psutil.Process().memory_info().rss / 1e6)
            if time.monotonic() - start > seconds:
                break
            time.sleep(frames_per_iteration / server.rate)
    ages_ms = dict(zip(("median", "p99", "most"), np.percentile(ages[3:], (50, 99, 100))))
    return {
        "seconds": seconds,
        "age_ms": ages_ms,
        "memory_mb": {"after_a_tenth": memory[len(memory) // 10], "at_end": memory[-1]},
    }


if __name__ == "__main__":
    parts = {"steadiness": measure_jitter, "clearance": measure_clearance, "live": measure_live_latency}
    for name, measure in parts.items():
        if name in sys.argv or len(sys.argv) == 1:
            save_results("vehicle", {name: measure()})
