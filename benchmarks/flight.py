"""Closed-loop flights: the renderer is the camera, the shipped model detects, and `follow` steers.

    python benchmarks/flight.py [--flights 20] [--seed 23000] [--labels]

Time is simulated, so a seed gives the same flight on a busy machine. With --labels the ground truth replaces the
model, which separates errors of the steering from those of the model. Only a run with the default options is saved.
"""

import argparse
import cmath
import math
import sys
from dataclasses import replace
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
from common import IMAGES, save_results
from flight_world import FOLLOWED_INDEX, HEIGHT_M, build_route

from railpath import Detector, Follower
from railpath.applications.follow.follower import Command
from railpath.applications.follow.freshness import MAX_FRAME_AGE_S
from railpath.applications.follow.mavlink import PERIOD_S, limit_acceleration
from railpath.applications.follow.steering import Steering
from railpath.io.sources.frames import create_array_frame
from railpath.render.ground_truth import GroundTruthBuilder
from railpath.render.rasterizer import Rasterizer
from railpath.render.world_camera import WorldCamera

SPEED_M_S = 5
FIELD_OF_VIEW_RAD = math.radians(95)
SIZE = (448, 336)
FRAME_S = 0.2
LATENCY_S = 0.1
"""From a frame's capture to its command."""
LAG_S = 0.4
"""The time constant of the drone's velocity response."""
WIND_M_S = 0.4
GUST_SIGMA_M_S = 0.2
GUST_TIME_CONSTANT_S = 3
"""The residual drift under the autopilot's velocity control."""
STALL_TIMEOUT_S = 8
"""A flight ends when the drone has not advanced for this long."""
WRONG_TRACK_M = 1.9
"""Half the smallest track spacing."""
MAX_ARRIVAL_DISTANCE_M = 6
MAX_VISIBLE_OCCLUSION = 0.7


class SimulatedDrone:
    """Replaces the autopilot: follows set-points with a lag in gusty wind. Positions are north + i·east."""

    vehicle = SimpleNamespace(obeys=True, in_other_mode=False)

    def __init__(self, seed, east_m):
        self.rng = np.random.default_rng(seed)
        self.position = 1j * (east_m + self.rng.uniform(-0.7, 0.7))
        self.yaw_rad = self.rng.uniform(-0.15, 0.15)
        self.wind = cmath.rect(WIND_M_S, self.rng.uniform(0, math.tau))
        self.velocity = self.gust = 0j
        self.yaw_rad_s = self.now_s = self.capture_time = 0.0
        self.target_command = None
        self.sent_command = Command()
        self.trajectory = [self.position]

    def steer(self, command, capture_time):
        self.target_command = command
        self.capture_time = capture_time

    def advance(self, seconds):
        fraction = 1 - math.exp(-PERIOD_S / LAG_S)
        for _ in range(round(seconds / PERIOD_S)):
            self.now_s += PERIOD_S
            is_fresh = self.target_command and self.now_s - self.capture_time <= MAX_FRAME_AGE_S
            self.sent_command = limit_acceleration(self.sent_command, self.target_command) if is_fresh else Command()
            noise = complex(*self.rng.standard_normal(2))
            self.gust += (
                GUST_SIGMA_M_S * math.sqrt(2 * PERIOD_S / GUST_TIME_CONSTANT_S) * noise
                - self.gust * PERIOD_S / GUST_TIME_CONSTANT_S
            )
            target_velocity = complex(self.sent_command.forward_m_s, self.sent_command.right_m_s) * cmath.rect(
                1, self.yaw_rad
            )
            # At a zero set-point, an autopilot holds its position against the wind.
            drift = (self.wind + self.gust) * min(abs(target_velocity), 1)
            self.velocity += (target_velocity + drift - self.velocity) * fraction
            self.yaw_rad_s += (self.sent_command.yaw_rad_s - self.yaw_rad_s) * fraction
            self.position += self.velocity * PERIOD_S
            self.yaw_rad += self.yaw_rad_s * PERIOD_S
            self.trajectory.append(self.position)

    def create_camera(self):
        position = (self.position.imag, HEIGHT_M, self.position.real)
        return WorldCamera(position, self.yaw_rad, math.pi / 2, 0, FIELD_OF_VIEW_RAD, SIZE)

    def is_stalled(self):
        steps = round(STALL_TIMEOUT_S / PERIOD_S)
        return len(self.trajectory) > steps and abs(self.position - self.trajectory[-steps]) < 0.5


def simulate_flight(seed, length_m, detector):
    """Returns the metrics, and the data for `plot_flights`. Without a `detector`, it uses the ground truth."""
    route = build_route(seed, length_m)
    layout = route.world.layout
    rasterizer = Rasterizer(route.world)
    drone = SimulatedDrone(seed, np.interp(0, layout.z_m, layout.compute_x_m(FOLLOWED_INDEX)))
    reports = []
    steer = Steering(Follower(SPEED_M_S), drone, is_live=False, report=reports.append)

    occlusion = None

    def generate_frames():
        nonlocal occlusion
        while not drone.is_stalled() and drone.position.real < length_m + 20 and drone.now_s < length_m:
            image, occlusion = rasterizer.render_image(drone.create_camera())
            yield replace(create_array_frame(image), time=drone.now_s, arrival_time=drone.now_s)

    def label_frame(frame):
        scene = GroundTruthBuilder(layout, drone.create_camera()).build_scene("overhead", [])
        for track in scene.tracks:
            columns, rows = track.center.round().clip(0, np.subtract(SIZE, 1)).astype(int).T
            track.seen = occlusion[rows, columns] < MAX_VISIBLE_OCCLUSION
        return frame, replace(scene, time=frame.time)

    for frame, scene in detector.track_frames(generate_frames()) if detector else map(label_frame, generate_frames()):
        drone.advance(LATENCY_S)
        steer(frame, scene)
        drone.advance(FRAME_S - LATENCY_S)

    trajectory = np.array(drone.trajectory)
    track_x = layout.compute_x_m(FOLLOWED_INDEX)
    slope = np.interp(trajectory.real, layout.z_m, np.gradient(track_x, layout.z_m))
    offsets = (trajectory.imag - np.interp(trajectory.real, layout.z_m, track_x)) / np.hypot(1, slope)
    before_end_m = length_m - trajectory.real.max()
    metrics = {
        "seed": seed,
        "switch": route.switch,
        "cover_m": route.cover_length_m,
        "past_an_end": bool(before_end_m < 0),
        "on_a_wrong_track": bool(abs(offsets).max() > WRONG_TRACK_M),
        "reached_the_end": bool(0 <= before_end_m < MAX_ARRIVAL_DISTANCE_M),
        "stopped_before_end_m": before_end_m,
        "rms_offset_m": np.sqrt(np.mean(offsets**2)),
        "worst_offset_m": abs(offsets).max(),
        "last_report": reports[-1] if reports else None,
    }
    marks = ", ".join(f"{name} {z_m:.0f} m" for name, z_m in route.landmarks_m.items())
    print(
        f"{seed} ({route.switch}, {route.cover_length_m:.0f} m of cover; {marks}): "
        f"flew to {trajectory.real.max():.1f} m, at worst {metrics['worst_offset_m']:.2f} m off. {reports[-3:]}",
        file=sys.stderr,
    )
    return metrics, (trajectory, offsets, route.landmarks_m)


def plot_flights(flights):
    figure, (plan, errors) = plt.subplots(2, figsize=(9, 5), sharex=True, layout="constrained")
    for index, (trajectory, offsets, landmarks_m) in enumerate(flights):
        plan.plot(trajectory.real, trajectory.imag, linewidth=0.8)
        errors.plot(trajectory.real, offsets, linewidth=0.8)
        for (name, z_m), marker in zip(landmarks_m.items(), "^so"):
            east_m = np.interp(z_m, trajectory.real, trajectory.imag)
            plan.plot(z_m, east_m, f"k{marker}", markersize=3, label=None if index else name)
    plan.set(ylabel="east (m)")
    plan.legend(ncols=3)
    errors.set(xlabel="north (m)", ylabel="offset from the track (m)")
    figure.savefig(IMAGES / "flight.png", dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flights", type=int, default=20)
    parser.add_argument("--length", type=float, default=200, help="metres from the start to the end")
    parser.add_argument("--seed", type=int, default=23000)
    parser.add_argument("--labels", action="store_true")
    options = parser.parse_args()
    detector = None if options.labels else Detector("overhead", threads=1)
    seeds = range(options.seed, options.seed + options.flights)
    metrics, flights = zip(*(simulate_flight(seed, options.length, detector) for seed in seeds))
    outcomes = ("past_an_end", "on_a_wrong_track", "reached_the_end")
    counts = {outcome: sum(flight[outcome] for flight in metrics) for outcome in outcomes}
    if options == parser.parse_args([]):
        save_results("flight", {"length_m": options.length, **counts, "flights": metrics})
        plot_flights(flights)
    for outcome, count in counts.items():
        print(f"{outcome.replace('_', ' ')}: {count} of {options.flights}")


if __name__ == "__main__":
    main()
