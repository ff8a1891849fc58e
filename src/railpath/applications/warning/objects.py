"""Runs a Hugging Face object detector on the image, and again on the route's far end."""

import os
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from railpath.defaults import OBJECT_MODEL
from railpath.errors import UsageError, require_extra
from railpath.structures.arrays import Array, Image
from railpath.structures.obstacle import Obstacle
from railpath.structures.scene import Scene

MODEL_FILES = ["*.json", "*.safetensors"]
"""All that is fetched: no code, and no pickles."""
MIN_SCORE = 0.5
SHORT_SIDE_PX = 480
"""A model that takes images of any size gets them with this shorter side."""
FAR_WINDOW_FRACTION = 0.4
"""The side of the square around the route's far end, as a fraction of the image's shorter side."""
NMS_IOU_THRESHOLD = 0.5
IGNORED_LABELS = frozenset({"n/a", "traffic light", "stop sign", "street sign", "clock", "kite", "airplane"})
"""Classes of COCO that hang above the ground, so that their boxes say nothing of where they stand."""


class ObjectDetector:
    """Finds people, vehicles and other objects. It needs the extra `objects`.

    Args:
        model: A directory that `save_pretrained` wrote, or a name on the Hugging Face hub. One that is not in the hub's
            cache is downloaded, with a line on standard error.
        least_score: Objects with a lower score are left out.
        device: "cpu" or "cuda".

    Example:
        find_objects = railpath.ObjectDetector()
        scene = railpath.check_clearance(scene, find_objects(scene.image, scene))
    """

    def __init__(self, model: str | Path = OBJECT_MODEL, least_score: float = MIN_SCORE, device: str = "cpu") -> None:
        directory = locate_object_model(model)
        from transformers import AutoImageProcessor, AutoModelForObjectDetection
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self.least_score = least_score
        offline: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
        try:
            self._processor = AutoImageProcessor.from_pretrained(directory, **offline)
            self._network, loading_info = AutoModelForObjectDetection.from_pretrained(
                directory, use_safetensors=True, use_kernels=False, output_loading_info=True, **offline
            )
            self._network.to(device).eval()
        except Exception as error:
            # Each of the libraries underneath has errors of its own.
            raise UsageError(f"{model}: cannot be loaded as an object detector ({_get_first_line(error)})") from error
        if loading_info["missing_keys"]:
            raise UsageError(
                f"{model}: lacks weights, such as {min(loading_info['missing_keys'])}, so it would find nothing"
            )

    def __call__(self, image: Image, scene: Scene | None = None) -> list[Obstacle]:
        """Returns the objects in an RGB `image`. With `scene`, the far end of its first route is also enlarged."""
        objects = self._detect_objects(image)
        if scene and scene.paths:
            height, width = image.shape[:2]
            objects += self._detect_in_window(image, compute_far_window(scene.resized(width, height)))
        return suppress_duplicates(objects)

    def _detect_in_window(self, image: Image, window: Array) -> list[Obstacle]:
        left, top, right, bottom = window
        untruncated = []
        for item in self._detect_objects(image[top:bottom, left:right]):
            item.box += (left, top, left, top)
            # What the window cuts is large enough to be found in the whole image.
            if ((item.box - window) * (1, 1, -1, -1) > 0.02 * (right - left)).all():
                untruncated.append(item)
        return untruncated

    def _detect_objects(self, image: Image) -> list[Obstacle]:
        import PIL.Image
        import torch

        options: dict[str, Any] = {}
        if self._processor.size.get("shortest_edge"):
            options["size"] = {"shortest_edge": SHORT_SIDE_PX, "longest_edge": 2 * SHORT_SIDE_PX}
        inputs = self._processor(images=PIL.Image.fromarray(image), return_tensors="pt", **options)
        with torch.inference_mode():
            outputs = self._network(**inputs.to(self._network.device))
        [result] = self._processor.post_process_object_detection(
            outputs, threshold=self.least_score, target_sizes=[image.shape[:2]]
        )
        labels = [self._network.config.id2label[class_index] for class_index in result["labels"].tolist()]
        return [
            Obstacle(np.array(box) - 0.5, label=label, score=score)
            for box, label, score in zip(result["boxes"].tolist(), labels, result["scores"].tolist())
            if label.lower() not in IGNORED_LABELS
        ]


def locate_object_model(model: str | Path) -> Path:
    """The model's directory. The hub is asked only for a name that is not in its cache."""
    require_extra("objects", "finding objects", "transformers", "torch", "timm")
    if Path(model).is_dir():
        return Path(model)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(str(model))
    except ValueError:
        raise UsageError(f"{model}: is neither a directory nor a model's name, such as {OBJECT_MODEL}") from None
    needed = ("config.json", "preprocessor_config.json", "model.safetensors")
    cached = [try_to_load_from_cache(str(model), name) for name in needed]
    if all(isinstance(file, str) for file in cached):
        return Path(str(cached[0])).parent
    print(f"Downloading {model} from the Hugging Face hub", file=sys.stderr)
    try:
        return Path(snapshot_download(str(model), allow_patterns=MODEL_FILES))
    except Exception as error:
        raise UsageError(f"{model}: is no directory, and cannot be downloaded ({_get_first_line(error)})") from error


def compute_far_window(scene: Scene) -> Array:
    """Left, top, right and bottom of a square in the image, around the first route's far end."""
    size = np.array([scene.width, scene.height])
    side = max(round(FAR_WINDOW_FRACTION * size.min()), 1)
    # Objects rise from the ground, so more of the square lies above the route's end than below it.
    corner = (scene.paths[0].center[-1] - (0.5 * side, 0.6 * side)).round().clip(0, size - side).astype(int)
    return np.concatenate([corner, corner + side])


def suppress_duplicates(objects: list[Obstacle]) -> list[Obstacle]:
    """Of boxes that mostly overlap, the one with the best score."""
    boxes = [(*item.box[:2], *(item.box[2:] - item.box[:2])) for item in objects]
    return [
        objects[index] for index in cv2.dnn.NMSBoxes(boxes, [item.score or 0 for item in objects], 0, NMS_IOU_THRESHOLD)
    ]


def _get_first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]
