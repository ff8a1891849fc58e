"""The class-free warning and the speed estimate, on rendered rides through H.264.

python benchmarks/obstructions.py approach [RIDES]
python benchmarks/obstructions.py speed [RIDES]
"""

import sys
from dataclasses import replace

import numpy as np
from calibrated_ride import CalibratedRide, LineGeometry
from common import save_results
from rides import RATE, SEED, TEXTURES, write_cached_video

from railpath import Camera, Detector, Lens, Lookout, Mount
from railpath.render.renderer import Renderer
from railpath.render.shapes import Quad
from railpath.render.writer import add_sensor_noise

OBJECT_SIZE_M = 0.5
APPROACH_DISTANCES_M = np.linspace(56, 50, 7)
"""Of the object in each frame: 90 km/h."""
SPEED_FRAME_COUNT = 12


def add_unseen_object(world, foot, rng):
    """Adds a striped traffic cone or an upright tyre. No training sprite is of either kind."""
    x_m, y_m, z_m = foot
    is_cone = rng.random() < 0.5
    for height in np.arange(0.025, 1, 0.05):
        if is_cone:
            spans = [(-0.4 * (1.1 - height), 0.4 * (1.1 - height))]
            color = (0.9, 0.9, 0.9) if 0.4 < height < 0.65 else (0.9, 0.3, 0.05)
        else:
            outer, inner = np.sqrt(np.clip(np.array([0.5, 0.27]) ** 2 - (height - 0.5) ** 2, 0, None))
            spans = [(-outer, -inner), (inner, outer)]
            color = (0.06, 0.06, 0.06)
        for left, right in np.multiply(spans, OBJECT_SIZE_M):
            corner = (x_m + left, y_m + (height - 0.025) * OBJECT_SIZE_M, z_m)
            world.quads.append(Quad(corner, (right - left, 0, 0), (0, 0.055 * OBJECT_SIZE_M, 0), color))


def run_approach(index):
    """Returns the scenes of one ride towards an object, at 1080p and 60°."""
    rng = np.random.default_rng([SEED, index])
    camera = Camera(Lens.pinhole((1920, 1080), 60), Mount(rng.uniform(2, 3.6), rng.uniform(2, 8)))
    curvature = rng.choice([-1, 1]) / np.exp(rng.uniform(np.log(300), np.log(5000)))
    ride = CalibratedRide(f"approach {index} {SEED}", TEXTURES, camera, LineGeometry(curvature), 10)
    start_m = APPROACH_DISTANCES_M[0]
    foot = ride.world.compute_position(start_m, rng.uniform(-0.9, 0.9), -0.1, ride.world.layout.ego_lane)
    add_unseen_object(ride.world, foot, rng)
    video = write_cached_video(f"approach-{index}", map(ride.render_image, start_m - APPROACH_DISTANCES_M))
    lookout = Lookout(field_of_view_deg=60)
    return [replace(lookout(scene), read_image=None) for scene in Detector("cab").stream(video)]


def score_approaches(ride_count):
    rides = [run_approach(index) for index in range(ride_count)]
    is_past = np.array([[scene.clear_m for scene in scenes] for scenes in rides]) > APPROACH_DISTANCES_M
    return {
        "rides": ride_count,
        "stop_by_50_m": sum(scenes[-1].warning == "stop" for scenes in rides),
        "none_at_50_m": sum(scenes[-1].warning == "none" for scenes in rides),
        "frames": is_past.size,
        "frames_clear_past_the_object": int(is_past.sum()),
    }


def measure_speeds(index, speed_m_s):
    """Returns the estimates for one ride at 960×540, from its second frame on, with NaN where there is none."""
    renderer = Renderer("cab", (960, 540), SEED + index)
    renderer.textures = TEXTURES
    images, targets = zip(*renderer.generate_ride(SPEED_FRAME_COUNT, speed_m_s))
    rng = np.random.default_rng(index)
    video = write_cached_video(f"speed-{index}", (add_sensor_noise(image, rng) for image in images), RATE)
    lookout = Lookout()
    scenes = Detector("cab", camera=targets[0].camera).stream(video)
    return np.array([lookout(scene).speed_m_s for scene in scenes], float)[1:]


def score_speeds(ride_count):
    speeds_m_s = np.linspace(10, 120, ride_count) / 3.6
    errors = np.array([measure_speeds(index, speed) / speed - 1 for index, speed in enumerate(speeds_m_s)])
    at_rest_m_s = np.array([measure_speeds(ride_count + index, 0) for index in range(max(ride_count // 8, 1))])
    return {
        "rides": ride_count,
        "frames": errors.size,
        "frames_within_5_percent": int((abs(errors) <= 0.05).sum()),
        "frames_without_estimate": int(np.isnan(errors).sum()),
        "worst_error": float(np.nanmax(abs(errors))),
        "frames_at_rest": at_rest_m_s.size,
        "frames_at_rest_under_0.3_m_s": int((abs(at_rest_m_s) < 0.3).sum()),
    }


if __name__ == "__main__":
    part = sys.argv[1]
    score = {"approach": score_approaches, "speed": score_speeds}[part]
    save_results("obstructions", {part: score(int(sys.argv[2]) if len(sys.argv) > 2 else 200)})
