"""The warning on rendered rides towards a person on the route, and past one beside it.

python benchmarks/warning.py [RIDES]
"""

import sys
from dataclasses import replace
from itertools import groupby

import numpy as np
from common import save_results
from rides import SEED, SIZE, sample_ride, write_cached_video

from railpath import Detector, Lookout
from railpath.render.lineside import add_person

RATE = 12.5
STEP_M = {"on": 1.5, "beside": 2.5}
"""From frame to frame: 68 and 113 km/h."""
MISS_PROBABILITY = 0.15
JITTER_PX = 1.5
"""The boxes are the true ones, but for these faults of an object detector."""


def project_boxes(ride, foot, z_m, random):
    corners_m = ride.to_vehicle_axes(
        np.add(foot, [[-0.25, 0, 0], [0.25, 0, 0], [-0.25, 1.75, 0], [0.25, 1.75, 0]]), z_m
    )
    corners = ride.camera.project(corners_m)
    if not np.isfinite(corners).all() or random.random() < MISS_PROBABILITY:
        return []
    box = np.array([corners.min(axis=0), corners.max(axis=0)]) + random.normal(0, JITTER_PX, (2, 2))
    box = box.clip(0, np.subtract(SIZE, 1))
    return [box.ravel()] if (box[1] > box[0]).all() else []


def run_ride(kind, index):
    """Each frame's scene and boxes. The first box comes in the third frame, 25 to 50 m from the person."""
    random = np.random.default_rng([SEED, index, kind == "beside"])
    ahead_m = random.uniform(27, 52)
    aside_m = random.choice([-1, 1]) * random.uniform(2.5, 4) if kind == "beside" else random.uniform(-1.2, 1.2)
    ride = sample_ride(f"{kind} {index}", random, np.exp(random.uniform(np.log(150), np.log(5000))), ahead_m)
    foot = ride.world.compute_position(ahead_m, aside_m, line=ride.world.layout.ego_lane)
    add_person(ride.world, foot)
    positions_m = np.arange(0, ahead_m - 2 if kind == "beside" else 14, STEP_M[kind])
    scenes = Detector("cab", camera=ride.camera, threads=1).stream(
        write_cached_video(f"{kind}-{index}", map(ride.render_image, positions_m), RATE)
    )
    return [
        (replace(scene, read_image=None), project_boxes(ride, foot, z_m, random) if scene.frame >= 2 else [])
        for scene, z_m in zip(scenes, positions_m)
    ]


def warnings(frames, has_camera):
    """From the first box on."""
    lookout = Lookout()
    actual = [lookout(scene if has_camera else replace(scene, camera=None), boxes).warning for scene, boxes in frames]
    return actual[next(index for index, (_, boxes) in enumerate(frames) if boxes) :]


def compute_figures(rides, has_camera):
    towards = [warnings(frames, has_camera) for frames in rides["on"]]
    past = [warnings(frames, has_camera) for frames in rides["beside"]]
    delays_s = [actual.index("stop") / RATE if "stop" in actual else np.inf for actual in towards]
    return {
        "rides_of_each_kind": len(towards),
        "on_route_stop_within_0.3_s": int(np.less_equal(delays_s, 0.3).sum()),
        "on_route_stop_lapsed": sum([key for key, _ in groupby(actual)][:-1].count("stop") > 0 for actual in towards),
        "beside_ever_stop": sum("stop" in actual for actual in past),
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 50
    rides = {kind: [run_ride(kind, index) for index in range(count)] for kind in ("on", "beside")}
    save_results(
        "warning", {"with_camera": compute_figures(rides, True), "without_camera": compute_figures(rides, False)}
    )
