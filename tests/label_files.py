"""Builds label files in other tools' formats from scenes with known ground truth."""

import base64
import io
import json

import numpy as np
from helpers import measure_gap_px
from PIL import Image


def assert_same_tracks(actual, expected, tolerance_px=0.5):
    assert len(actual.tracks) == len(expected.tracks)
    for track in expected.tracks:
        assert (
            min(
                measure_gap_px(other.left, track.left) + measure_gap_px(other.right, track.right)
                for other in actual.tracks
            )
            < 2 * tolerance_px
        )


def build_area_polygon(track):
    return np.concatenate([track.left, track.right[::-1]])


def write_file(file, content):
    """Writes text, bytes, an image or JSON, and creates the parent directories."""
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(file, "PNG" if file.suffix.lower() == ".png" else None)
    elif isinstance(content, bytes):
        file.write_bytes(content)
    else:
        file.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return file


def create_blank_image(scene, gray=0):
    return np.full((scene.height, scene.width, 3), gray, np.uint8)


def encode_base64(pixels, kind="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return base64.b64encode(buffer.getvalue()).decode()


def build_labelme_shape(label, kind, points, **extra_keys):
    return {"label": label, "shape_type": kind, "points": np.asarray(points).tolist(), **extra_keys}


def build_labelme_file(scene, name="a.jpg", shapes=None, **extra_keys):
    if shapes is None:
        shapes = [build_labelme_shape("track", "polygon", build_area_polygon(track)) for track in scene.tracks]
    return {"shapes": shapes, "imagePath": name, "imageWidth": scene.width, "imageHeight": scene.height, **extra_keys}


def build_coco_file(scene, name):
    return {
        "images": [{"id": 1, "file_name": name, "width": scene.width, "height": scene.height}],
        "categories": [{"id": 1, "name": "track"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "segmentation": [build_area_polygon(track).ravel().tolist()]}
            for track in scene.tracks
        ],
    }


def format_cvat_points(line):
    return ";".join(f"{x},{y}" for x, y in line)


def format_cvat_image(scene, name, shapes):
    return f'<image id="0" name="{name}" width="{scene.width}" height="{scene.height}">{shapes}</image>'


def format_yolo_row(scene):
    fractions = (build_area_polygon(scene.tracks[0]) + 0.5) / (scene.width, scene.height)
    return "0 " + " ".join(map(str, fractions.ravel())) + "\n"
