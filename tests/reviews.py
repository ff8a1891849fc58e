"""Footage whose every frame shows its number, and records whose route position encodes it."""

import numpy as np
from helpers import write_video

from railpath import Junction, Path, Scene, Switch, Track
from railpath.io.formats import records

WIDTH, HEIGHT = 320, 180
BITS = 8
HORIZON = 60
HALF_GAUGE = np.array([10, 0])


def create_numbered_image(number):
    """A grey image with its number in black and white along the bottom."""
    image = np.full((HEIGHT, WIDTH, 3), 90, np.uint8)
    bits = [255 * (number >> bit & 1) for bit in range(BITS)]
    image[-20:] = np.repeat(bits, WIDTH // BITS)[:, None]
    return image


def decode_frame_number(image):
    height, width = image.shape[:2]
    centers = ((np.arange(BITS) + 0.5) * width / BITS).astype(int)
    return sum(int(level > 128) << bit for bit, level in enumerate(image[round(height * 0.95), centers, 0]))


def get_route_x(number):
    return 30 + 4 * (number % 64)


def create_numbered_scene(number, time, source="ride.mp4"):
    """A scene whose upright route lies at `get_route_x` of its number."""
    center = np.linspace((get_route_x(number), 150), (get_route_x(number), 50), 12)
    route = Path(center - HALF_GAUGE, center + HALF_GAUGE, score=0.95)
    return Scene("cab", WIDTH, HEIGHT, paths=[route], source=source, frame=number, time=time)


def write_ride(directory, times, name="ride.mp4", excerpt=slice(None), modify_scene=lambda scene: None, **options):
    """Writes a create_numbered_image video and the records of an `excerpt` of it, and returns the records file."""
    write_video(directory / name, list(map(create_numbered_image, range(len(times)))), times, **options)
    scenes = [create_numbered_scene(number, round(time, 6), name) for number, time in enumerate(times)][excerpt]
    for scene in scenes:
        modify_scene(scene)
    records.write(scenes, directory / "ride.jsonl")
    return directory / "ride.jsonl"


def project_ground_point(distance_m, left_m=0.0):
    """The pixel of a ground point, from a cab."""
    scale = WIDTH / 1.435 / np.asarray(distance_m, float)
    return np.stack([WIDTH / 2 - left_m * scale, HORIZON + 2.2 * scale], axis=-1)


def create_line(kind, near_m=4.1, far_m=150, left_m=0.0, **fields):
    distances = np.geomspace(near_m, far_m, 24)
    return kind(
        project_ground_point(distances, left_m + 0.72), project_ground_point(distances, left_m - 0.72), **fields
    )


def create_cab_ride(seconds, rate=10):
    """Plain line, whose scenes tests then change."""
    return [
        Scene(
            "cab",
            WIDTH,
            HEIGHT,
            [create_line(Track)],
            [create_line(Path)],
            source="ride.mp4",
            frame=frame,
            time=frame / rate,
        )
        for frame in range(round(seconds * rate))
    ]


def add_junction(scenes, kind, at_m, speed_m_s=10, noise=0.0, side=None):
    """Adds a "facing" or "trailing" switch or a "crossing", while it is between 60 and 4.2 m project_ground_point."""
    rng = np.random.default_rng(at_m)
    for scene in scenes:
        distance_m = at_m - speed_m_s * scene.time
        if not 4.2 < distance_m < 60:
            continue
        point = project_ground_point(max(distance_m * np.exp(noise * rng.standard_normal()), 4.2))
        scene.junctions.append(Junction("crossing" if kind == "crossing" else "switch", point, [0, 1]))
        if kind == "facing":
            scene.paths.append(create_line(Path))
            scene.switches.append(
                Switch(project_ground_point(distance_m), [0, len(scene.paths) - 1], len(scene.switches), side)
            )
