"""Directories of mask images: NAME_mask.png with NAME.jpg, or masks/NAME.png with images/NAME.jpg."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from railpath.io.formats.annotations import AnnotationFile, Context, ImageReference, convert_mask_to_shapes
from railpath.io.formats.image_search import MASK_STEM_SUFFIX, is_mask
from railpath.io.sources.directories import list_images
from railpath.io.sources.images import read_image_size

MAX_CLASS_COUNT = 32
"""A mask with more distinct values is anti-aliased, by resizing or JPEG compression."""
WHITE_LEVEL = 255
NEAR_WHITE_LEVEL = 250
INSTANCE_DIRECTORY = "SegmentationObject"
"""Pascal VOC and CVAT duplicate each mask here, with one color per instance."""


def list_masks(directory: Path, context: Context) -> list[Path]:
    root = context.search.root.resolve()
    resolved_directory = directory.resolve()
    masks = [file for file in list_images(directory) if is_mask(resolved_directory / file.relative_to(directory), root)]
    class_masks = [file for file in masks if INSTANCE_DIRECTORY not in file.parts] or masks
    context.skipped[f"masks in {INSTANCE_DIRECTORY}, which repeat the others"] += len(masks) - len(class_masks)
    return class_masks


def read_annotations(file: Path, context: Context) -> AnnotationFile:
    """Each value except the background is a class, named by its number or as #rrggbb."""
    size = read_image_size(file)
    shapes = []
    for label, mask in _split_classes(file):
        shapes += convert_mask_to_shapes(label, mask, is_single_object=False)
    stem = MASK_STEM_SUFFIX.sub("", file.stem)
    reference = ImageReference(file.with_name(f"{stem}.jpg"), context.search.find(file, stem))
    return AnnotationFile(reference, *size, shapes)


def _split_classes(file: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the name and the boolean mask of each class."""
    with Image.open(file) as image:
        colors = np.asarray(image.convert("RGBA"))
        values, name_format = _encode_values(image, colors[..., :3])
        is_lossy = image.format == "JPEG"
        is_16_bit = image.mode.startswith("I")
    alpha = colors[..., 3]
    has_transparent_background = alpha.min() < alpha.max() / 2
    if has_transparent_background:
        intensity = alpha
        # Only fully opaque pixels count, since anti-aliasing changes a stroke's color.
        classes = np.unique(values[alpha == alpha.max()])
    else:
        intensity = values if is_16_bit else _compute_contrast(colors[..., :3])
        classes = np.setdiff1d(values, _find_background(values, intensity))
    if len(classes) > MAX_CLASS_COUNT or (is_lossy and len(classes)):
        yield str(WHITE_LEVEL), _binarize_mask(intensity)
    elif has_transparent_background and len(classes) == 1:
        yield name_format.format(classes[0]), alpha > alpha.max() / 2
    else:
        is_opaque = alpha > alpha.max() / 2 if has_transparent_background else True
        yield from ((name_format.format(value), is_opaque & (values == value)) for value in classes)


def _encode_values(image: Image.Image, colors: np.ndarray) -> tuple[np.ndarray, str]:
    """Returns one integer per pixel, and the format string for class names."""
    if image.mode == "P" or image.mode.startswith("I"):
        return np.asarray(image), "{}"
    red, green, blue = np.moveaxis(colors.astype(np.int32), 2, 0)
    if ((red == green) & (green == blue)).all():
        return red, "{}"
    return red << 16 | green << 8 | blue, "#{:06x}"


def _compute_contrast(colors: np.ndarray) -> np.ndarray:
    """Returns each pixel's distance from black, or from white if the border is mostly white."""
    min_channel = colors.min(axis=2)
    border = np.concatenate([min_channel[0], min_channel[-1], min_channel[:, 0], min_channel[:, -1]])
    is_on_white = (border >= NEAR_WHITE_LEVEL).mean() > 0.5
    return WHITE_LEVEL - min_channel if is_on_white else colors.max(axis=2)


def _find_background(values: np.ndarray, intensity: np.ndarray) -> int:
    """Returns the background's value. A palette may have black or white at any index, or not at all."""
    background_values, counts = np.unique(values[intensity == 0], return_counts=True)
    return int(background_values[counts.argmax()]) if len(background_values) else 0


def _binarize_mask(intensity: np.ndarray) -> np.ndarray:
    fractions = intensity / intensity.max()
    if (abs(fractions - 0.5) < 0.35).mean() > 0.2:
        raise ValueError("has the shades of a photograph, not the few values of a mask")
    return fractions > 0.5
