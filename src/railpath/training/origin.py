"""Digests of the inputs of a run, so that its checkpoint is never resumed with other inputs."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from railpath.structures.scene import Scene

PATH_KEYS = ("source", "mask")
SHIPPED_WEIGHTS = "shipped"


@dataclass(frozen=True)
class Origin:
    labels: str
    """A digest of the labels, independent of their order and their directory."""
    weights: str
    """A digest of the initial model file, or SHIPPED_WEIGHTS, which still matches after railpath is upgraded."""


def compute_origin(scenes: list[Scene], weights: bytes | None, is_shipped: bool) -> Origin:
    labels_digest = _compute_digest("".join(sorted(map(_compute_scene_digest, scenes))).encode())
    return Origin(labels_digest, SHIPPED_WEIGHTS if is_shipped else _compute_digest(weights or b""))


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _compute_scene_digest(scene: Scene) -> str:
    record = {key: value for key, value in scene.to_dict().items() if value}
    record |= {key: Path(record[key]).name for key in PATH_KEYS if key in record}
    return _compute_digest(json.dumps(record, sort_keys=True).encode())
