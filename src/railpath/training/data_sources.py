"""The three sources of training scenes: labelled images, unlabelled images, and the renderer."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from railpath.errors import InputError
from railpath.geometry.resizing import compute_input_size, resize_image
from railpath.inference.detector import Detector
from railpath.io.sources.directories import list_images
from railpath.io.sources.images import read_image, read_image_size, write_image
from railpath.render.renderer import DEFAULT_SIZES, Renderer
from railpath.render.writer import LABELS, write_stills
from railpath.structures.arrays import Size
from railpath.structures.scene import Scene, View
from railpath.training.config_file import RenderSpec
from railpath.training.tasks.base import Task
from railpath.training.transforms.crops import compute_required_pixels

MAX_ASPECT_ERROR = 0.02


def render_scenes(spec: RenderSpec, view: View, directory: Path) -> Iterator[int]:
    """Yields after each scene that it writes. Writes none if `directory` already holds `spec.count` scenes."""
    labels_file = directory / LABELS
    if not labels_file.exists() or labels_file.read_bytes().count(b"\n") != spec.count:
        renderer = Renderer(view, spec.size or DEFAULT_SIZES[view], spec.seed, spec.materials)
        yield from write_stills(renderer, directory, spec.count, spec.only)


def list_unlabelled_images(directories: list[Path]) -> list[Path]:
    """Raises InputError if one of `directories` holds no image."""
    files = []
    for directory in directories:
        if not (images := list_images(directory)):
            raise InputError(f"{directory}: holds no images")
        files += images
    return files


def predict_labels(image_files: list[Path], view: View) -> Iterator[Scene]:
    """Yields the default model's detections as partial labels, so that a missed track is not taught as background."""
    if not image_files:
        return
    detector = Detector(view)
    for file in image_files:
        scene = detector(file)
        yield Scene(
            view, scene.width, scene.height, scene.tracks, scene.paths, source=str(file), extra={"partial": True}
        )


def prepare_scenes(
    scenes: list[Scene], task: Task, cache_directory: Path, keep_unlabelled: bool
) -> tuple[list[Scene], Counter[str]]:
    """Returns the usable scenes at the size of their images, and the number of skipped scenes for each reason."""
    usable = []
    skipped: Counter[str] = Counter()
    for scene in scenes:
        try:
            size = read_image_size(Path(scene.source or ""))
        except InputError:
            skipped["labels whose image is missing or unreadable"] += 1
            continue
        if abs(size[0] * scene.height / (size[1] * scene.width) - 1) > MAX_ASPECT_ERROR:
            skipped["labels whose image has another aspect ratio"] += 1
        elif scene.extra.get("partial") and not (scene.tracks or scene.paths or keep_unlabelled):
            skipped["images with no usable label"] += 1
        else:
            usable.append(_downsample_large_image(scene, size, task, cache_directory))
    return usable, skipped


def _downsample_large_image(scene: Scene, size: Size, task: Task, cache_directory: Path) -> Scene:
    """Decoding a large image for each sample would take longer than the training step."""
    file = Path(scene.source or "")
    pixel_count = compute_required_pixels(scene, task.metadata.input_pixels)
    if size[0] * size[1] > 2 * pixel_count and not task.crop_size:
        size = compute_input_size(size, pixel_count)
        key = f"{file.resolve()} {file.stat().st_mtime_ns} {pixel_count}"
        cached_file = cache_directory / f"{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:16]}.jpg"
        if not cached_file.exists():
            write_image(resize_image(read_image(file), size), cached_file)
        file = cached_file
    return replace(scene.resized(*size), source=str(file))
