"""Writes rendered scenes to a directory, with their labels."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from railpath.io.formats.records import format_record
from railpath.io.sources.images import write_image
from railpath.io.sources.video import VideoWriter
from railpath.render.renderer import Renderer
from railpath.structures.arrays import Image

LABELS = "labels.jsonl"
CAMERA_FILE = "camera.yaml"
SENSOR_NOISE = 2.0
"""In gray levels."""


def write_stills(renderer: Renderer, directory: Path, image_count: int, group: str | None = None) -> Iterator[int]:
    """Writes images/NNNNNN.jpg and the labels, and yields after each image."""
    (directory / "images").mkdir(parents=True, exist_ok=True)
    with (directory / LABELS).open("w", encoding="utf-8", buffering=1) as labels:
        for index, (image, scene) in zip(range(image_count), renderer.generate_stills(group)):
            scene.source = f"images/{index:06}.jpg"
            write_image(image, directory / scene.source)
            labels.write(format_record(scene))
            yield index


def write_ride(renderer: Renderer, directory: Path, frame_count: int, speed_m_s: float | None = None) -> Iterator[int]:
    """Writes ride.mp4, the labels and, from the cab, camera.yaml. Yields after each frame."""
    directory.mkdir(parents=True, exist_ok=True)
    noise_generator = np.random.default_rng(renderer.seed)
    with (
        VideoWriter(directory / "ride.mp4", quality=18) as video,
        (directory / LABELS).open("w", encoding="utf-8") as labels,
    ):
        for image, scene in renderer.generate_ride(frame_count, speed_m_s):
            if scene.camera and scene.frame == 0:
                scene.camera.save(directory / CAMERA_FILE)
            scene.source = "ride.mp4"
            video.write(add_sensor_noise(image, noise_generator) if speed_m_s == 0 else image, scene.time or 0)
            labels.write(format_record(scene))
            yield scene.frame


def add_sensor_noise(image: Image, generator: np.random.Generator) -> Image:
    """Without noise, a ride at rest repeats one frame, as a frozen camera does."""
    noise = cv2.resize(generator.normal(0, SENSOR_NOISE, (90, 160, 1)).astype(np.float32), image.shape[1::-1])
    return (image + noise[..., None]).round().clip(0, 255).astype(np.uint8)
