"""Rendered cab rides through lenses with distortion, for the benchmarks of metres and warnings."""

import os
import tempfile
from pathlib import Path

import numpy as np
from calibrated_ride import CalibratedRide, LineGeometry

from railpath.geometry.camera import Camera, Mount
from railpath.geometry.lens import Lens
from railpath.io.sources.video import VideoWriter
from railpath.render.textures import Textures

SEED = int(os.environ.get("RIDES_SEED", 9100))
SIZE = (1280, 720)
RATE = 25
TEXTURES = Textures(seed=SEED)
CACHE_DIRECTORY = Path(os.environ.get("RIDES_DIRECTORY") or tempfile.mkdtemp())
"""Set RIDES_DIRECTORY to render each ride only once."""


def sample_camera(rng, hidden=()):
    """Two in three have barrel distortion and see 60° to 80°; the others are fisheyes that see 75° to 95°."""
    center_px = tuple(np.add(SIZE, rng.uniform(-30, 30, 2)) / 2)
    if rng.random() < 2 / 3:
        lens = Lens(SIZE, (rng.uniform(850, 1200),) * 2, center_px, (rng.uniform(-0.3, -0.1), 0.09, 0, 0, 0))
    else:
        lens = Lens(SIZE, (rng.uniform(780, 980),) * 2, center_px, (-0.03, 0.004, 0, 0), fisheye=True)
    height_m, pitch_deg, yaw_deg, roll_deg, left_m = rng.uniform((2, 2, -4, -2, -0.6), (3.6, 10, 4, 2, 0.6))
    return Camera(lens, Mount(height_m, pitch_deg, yaw_deg, roll_deg, left_m, hidden))


def sample_ride(name, rng, radius_m, ride_m, hidden=(), gradient_scale=1):
    """The gradient changes, up or down, with a radius of 2,000 m or more. `gradient_scale` scales that change."""
    alignment = LineGeometry(rng.choice([-1, 1]) / radius_m, gradient_scale * rng.uniform(-1, 1) / 2000)
    return CalibratedRide(f"{name} {SEED}", TEXTURES, sample_camera(rng, hidden), alignment, ride_m)


def sample_transition_ride(name, rng, radius_m, ride_m):
    """Into a curve from straight line, or out of one. The transition begins 5 to 35 m ahead, and is 15 to 60 m long."""
    curvature = rng.choice([-1, 1]) / radius_m
    first, last = rng.permutation([0, curvature])
    transition_m = tuple(np.cumsum(rng.uniform((5, 15), (35, 60))))
    alignment = LineGeometry(first, rng.uniform(-1, 1) / 2000, last - first, transition_m)
    return CalibratedRide(f"{name} {SEED}", TEXTURES, sample_camera(rng), alignment, ride_m)


def write_cached_video(name, images, rate=RATE):
    """Returns an H.264 video of `images`, which are not consumed if the file is cached."""
    file = CACHE_DIRECTORY / f"{name}-{SEED}.mp4"
    if not file.exists():
        with VideoWriter(file, preset="veryfast") as video:
            for index, image in enumerate(images):
                video.write(image, index / rate)
    return file
