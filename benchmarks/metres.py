"""Evaluates routes in metres and `calibrate` against lidar and rendered ground truth.

RAILPATH_DATA=DIRECTORY python benchmarks/metres.py [lidar] [curves] [transitions] [calibration]
"""

import json
import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from common import save_results
from rides import SEED, sample_ride, sample_transition_ride, write_cached_video
from scipy.spatial.transform import Rotation

import railpath
from railpath import Camera, Detector, Lens, Mount, Scene, Track
from railpath.applications.calibration.mount_estimation import calibrate_camera
from railpath.geometry.polylines import (
    RAIL_HEAD_M,
    STANDARD_GAUGE_M,
    compute_arc_lengths,
    compute_normals,
    compute_norms,
    interpolate_columns,
    pair_rails_by_row,
    project_onto_polyline,
)

OSDAR = "formats/openlabel/1_calibration_1.1_labels.json"
CURVE_RIDE_COUNT = 45
TRANSITION_RIDE_COUNT = 20
CURVE_FRAME_COUNT = 6
RADIUS_BANDS_M = ((50, 120), (120, 300), (300, 1000))
CALIBRATION_RIDE_COUNT = 12
CALIBRATION_FRAME_COUNT = 21
DASHBOARD = ((0, 600), (400, 640), (900, 640), (1279, 580), (1279, 719), (0, 719))


def read_osdar_camera(root, name):
    """Returns the camera, and the position of its ground origin in the lidar's axes."""
    lens = root["streams"][name]["stream_properties"]["intrinsics_pinhole"]
    matrix = np.reshape(lens["camera_matrix"], (3, 4))
    size = (lens["width_px"], lens["height_px"])
    pose = root["coordinate_systems"][name]["pose_wrt_parent"]
    yaw_deg, pitch_deg, roll_deg = Rotation.from_quat(pose["quaternion"]).as_euler("ZYX", degrees=True)
    forward_m, left_m, height_m = pose["translation"]
    lens = Lens(size, (matrix[0, 0], matrix[1, 1]), tuple(matrix[:2, 2]), tuple(lens["distortion_coeffs"]))
    return Camera(lens, Mount(height_m, pitch_deg, yaw_deg, roll_deg, left_m)), (forward_m, left_m)


def read_osdar_tracks(frame, name):
    """Yields the id, the image rails and the lidar rails of each track that has both pairs."""
    for item in frame["objects"].values():
        rails = {"poly2d": {}, "poly3d": {}}
        for kind, sensor, axes in (("poly2d", name, 2), ("poly3d", "lidar", 3)):
            for line in item["object_data"].get(kind, []):
                attributes = {
                    attribute["name"]: attribute["val"] for group in line["attributes"].values() for attribute in group
                }
                if line["coordinate_system"] == sensor and "trackID" in attributes:
                    rails[kind][attributes["railSide"]] = np.reshape(line["val"], (-1, axes))
        if len(rails["poly2d"]) == len(rails["poly3d"]) == 2:
            pair = pair_rails_by_row(rails["poly2d"]["leftRail"], rails["poly2d"]["rightRail"])
            yield attributes["trackID"], pair, [rail[rail[:, 0].argsort()] for rail in rails["poly3d"].values()]


def evaluate_lidar():
    """Compares OSDaR23's labelled rails in its two forward color cameras with those in its lidar, out to 90 m."""
    root = json.loads((Path(os.environ["RAILPATH_DATA"]) / OSDAR).read_text())["openlabel"]
    errors_m = {"own": [], "others": []}
    for name in ("rgb_center", "rgb_highres_center"):
        camera, origin_m = read_osdar_camera(root, name)
        for frame in root["frames"].values():
            labelled = list(read_osdar_tracks(frame, name))
            paths = [railpath.Path(*pair) for track_id, pair, _ in labelled if track_id == "0"]
            scene = camera.measure(Scene("cab", *camera.lens.size, [Track(*pair) for _, pair, _ in labelled], paths))
            for track, (track_id, _, rails_m) in zip(scene.tracks, labelled):
                x, y = (track.ground_m[:, :2] + origin_m).T
                expected_y = np.mean([np.interp(x, *rail[:, :2].T, np.nan, np.nan) for rail in rails_m], axis=0)
                errors_m["own" if track_id == "0" else "others"] += list(
                    abs(y - expected_y)[(x <= 90) & np.isfinite(expected_y)]
                )
    return {name: {"median_m": np.median(errors), "worst_m": max(errors)} for name, errors in errors_m.items()}


def compute_curve_errors(scene, expected_m, curvature):
    """Returns the lateral error at 50 m along the route (NaN if `sight_m` is less), and the radius's relative error."""
    if not scene.paths:
        return np.nan, np.inf
    path = scene.paths[0]
    points_m = path.ground_m[:, :2]
    along_m = np.hypot(*points_m[0]) + compute_arc_lengths(points_m)
    point_m = interpolate_columns(np.array([50.0]), along_m, points_m)
    lateral_error_m = (
        compute_norms(project_onto_polyline(expected_m[:, :2], point_m) - point_m)[0] if path.sight_m >= 50 else np.nan
    )
    return lateral_error_m, abs(path.radius_m * curvature - 1) if path.radius_m else np.inf


def offset_line(line_m, left_m):
    """Returns the parallel `left_m` from `line_m` in vehicle axes, with the same height at each x."""
    points_m = line_m[:, :2] + left_m * compute_normals(line_m[:, :2])
    return np.column_stack([points_m, np.interp(points_m[:, 0], line_m[:, 0], line_m[:, 2])])


def measure_exact_rails(camera, expected_m):
    """Measures the route's exact rails over 70 m, which isolates the fit's error from the detector's."""
    line_m = interpolate_columns(np.geomspace(1, 70, 300), compute_arc_lengths(expected_m), expected_m)
    rails = [camera.project(offset_line(line_m, side * (STANDARD_GAUGE_M + RAIL_HEAD_M) / 2)) for side in (1, -1)]
    path = railpath.Path(*pair_rails_by_row(*(rail[camera.is_visible(rail)] for rail in rails)))
    return camera.measure(Scene("cab", *camera.lens.size, paths=[path]))


def classify_people(scene, line_m):
    """Returns the status of a person on `line_m` every 5 m from 15 to 95 m, where the person is in the image."""
    boxes = []
    for foot_m in interpolate_columns(np.arange(15.0, 100, 5), compute_arc_lengths(line_m), line_m):
        corners = scene.camera.project(np.add(foot_m, [[0, 0.25, 1.75], [0, -0.25, 0]]))
        if scene.camera.is_visible(corners).all():
            boxes.append(np.sort(corners, axis=0).ravel())
    return [item.status for item in railpath.check_clearance(scene, boxes).obstacles]


def evaluate_rides(name, make_ride, count):
    """Evaluates every frame of `count` short rides, from the video through `Detector(camera=...)`."""
    rows = []
    people = {"on_the_route": Counter(), "4_m_beside_it": Counter()}
    positions_m = 0.5 * np.arange(CURVE_FRAME_COUNT)
    for index, radius_m in enumerate(np.geomspace(50, 1000, count)):
        ride = make_ride(f"{name} {index}", np.random.default_rng([SEED, index]), radius_m, 5)
        video = write_cached_video(f"{name}-{index}", map(ride.render_image, positions_m))
        for scene, z_m in zip(Detector("cab", camera=ride.camera, threads=1).stream(video), positions_m):
            expected_m = ride.compute_centerline_m(z_m)
            curvature = ride.alignment.curvature
            exact_rail_error_m, _ = compute_curve_errors(
                measure_exact_rails(ride.camera, expected_m), expected_m, curvature
            )
            rows.append((radius_m, *compute_curve_errors(scene, expected_m, curvature), exact_rail_error_m))
            people["on_the_route"].update(classify_people(scene, expected_m))
            people["4_m_beside_it"].update(
                classify_people(scene, offset_line(expected_m, 4 if scene.frame % 2 else -4))
            )
    radii_m, lateral_error_m, radius_errors, exact_rail_error_m = np.array(rows).T
    metrics = {"people": people}
    for min_radius_m, max_radius_m in (*RADIUS_BANDS_M, (50, 1000)):
        in_band = (min_radius_m <= radii_m) & (radii_m <= max_radius_m)
        errors_at_50_m = lateral_error_m[in_band & np.isfinite(lateral_error_m)]
        band = metrics[f"{min_radius_m}-{max_radius_m} m"] = {
            "frames": int(in_band.sum()),
            "seen_to_50_m": len(errors_at_50_m),
            "sideways_median_m": np.median(errors_at_50_m),
            "sideways_within_0.15_m": np.mean(errors_at_50_m <= 0.15),
            "true_rails_within_0.15_m": np.mean(exact_rail_error_m[in_band & np.isfinite(exact_rail_error_m)] <= 0.15),
        }
        if make_ride is sample_ride:
            band["radius_median_error"] = np.median(radius_errors[in_band])
            band["radius_within_10_percent"] = np.mean(radius_errors[in_band] <= 0.1)
    return metrics


def evaluate_curves():
    return evaluate_rides("curve", sample_ride, CURVE_RIDE_COUNT)


def evaluate_transitions():
    return evaluate_rides("transition", sample_transition_ride, TRANSITION_RIDE_COUNT)


def evaluate_calibration():
    """Calibrates from rides over a dip and a crest, on curves of 500 m or more, half of them with a dashboard."""
    detector = Detector("cab", threads=1)
    errors = []
    for index in range(CALIBRATION_RIDE_COUNT):
        positions_m = 9.1 * np.arange(CALIBRATION_FRAME_COUNT)
        hidden = DASHBOARD if index % 2 else ()
        parts = [
            sample_ride(
                f"mount {index}", np.random.default_rng([SEED, index]), 500 + 200 * index, 200, hidden, vertical_scale
            )
            for vertical_scale in (1, 0, -1)
        ]
        ride = parts[0]
        images = (part.picture(z_m) for part, third_m in zip(parts, np.split(positions_m, 3)) for z_m in third_m)
        scenes = detector.stream(write_cached_video(f"mount-{index}", images, rate=2), steady=False)
        camera = calibrate_camera(Camera(ride.camera.lens), scenes).camera
        expected_mount = ride.camera.mount
        error = {
            name: abs(getattr(camera.mount, name) - getattr(expected_mount, name))
            for name in ("pitch_deg", "yaw_deg", "roll_deg", "left_m")
        }
        error["height_share"] = abs(camera.mount.height_m / expected_mount.height_m - 1)
        error["wrongly_hidden_or_shown_share"] = np.mean(camera.hidden != ride.camera.hidden)
        errors.append(error)
    angles_deg = [max(error[f"{name}_deg"] for name in ("pitch", "yaw", "roll")) for error in errors]
    metrics = {"rides": len(errors), "all_angles_within_0.3_deg": int(np.less_equal(angles_deg, 0.3).sum())}
    for name in errors[0]:
        values = [error[name] for error in errors]
        metrics[name] = {"median": np.median(values), "worst": max(values)}
    return metrics


if __name__ == "__main__":
    for part in (evaluate_lidar, evaluate_curves, evaluate_transitions, evaluate_calibration):
        if (name := part.__name__.removeprefix("evaluate_")) in sys.argv or len(sys.argv) == 1:
            save_results("metres", {name: part()})
