"""Converts the checkpoints and weights of 0.4.0 and 0.5.0 to the current format as they are loaded."""

import hashlib
import logging
from dataclasses import asdict

import torch
from torch import Tensor, nn

from railpath.models.compact.network import Compact
from railpath.structures.scene import Scene
from railpath.training.origin import SHIPPED_WEIGHTS, Origin

DIGEST_PREFIXES_0_5_0 = (
    "7b0241cb1a4c4707",  # blades.onnx
    "6ab6004012c138c4",  # compact-along.onnx
    "02faa3252b0bb209",  # compact-cab.onnx
    "56cb3a58c470a186",  # compact-overhead.onnx
    "01d7ea50af9227da",  # compact-survey.onnx
    "1b6ed1b60c1757e1",  # dwpis.onnx
    "d9e72dedea590827",  # tpenet.onnx
)
"""Of the SHA-256 of each model file that 0.5.0 shipped."""


def migrate_metadata(
    metadata: dict[str, str], scenes: list[Scene], weights: bytes | None, origin: Origin
) -> dict[str, str]:
    """Returns a checkpoint's `metadata` with the keys `labels`, `weights` and `widths`.

    `scenes`, `weights` and `origin` are those of the run that is about to resume from it.
    """
    migrated = {"widths": "{}"} | metadata
    if "data" in metadata:
        return migrated | asdict(_recover_origin(metadata["data"], scenes, weights, origin))
    if origin.weights == SHIPPED_WEIGHTS and metadata.get("weights", "").startswith(DIGEST_PREFIXES_0_5_0):
        migrated["weights"] = SHIPPED_WEIGHTS
    return migrated


def migrate_weights(weights: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """Returns `weights` with the initial head weights of `network` for each output map that was added since."""
    if not isinstance(network, Compact):
        return weights
    migrated = dict(weights)
    for key, initial in network.head.state_dict(prefix="head.").items():
        if key in weights and weights[key].shape[1:] == initial.shape[1:]:
            migrated[key] = torch.cat([weights[key], initial[len(weights[key]) :].to(weights[key].device)])
    return migrated


def _recover_origin(stored_digest: str, scenes: list[Scene], weights: bytes | None, origin: Origin) -> Origin:
    """0.4.0 stored one digest of the initial weights and the centerlines together."""
    digest = hashlib.sha256(weights or b"")
    for scene in scenes:
        digest.update(b"".join(rails.center.round(1).tobytes() for rails in (*scene.tracks, *scene.paths)) + b"|")
    if digest.hexdigest() == stored_digest:
        return origin
    if origin.weights != SHIPPED_WEIGHTS:
        return Origin(stored_digest, origin.weights)
    # The digest covers the shipped weights of 0.4.0, which are no longer installed.
    logging.getLogger(__name__).warning(
        "This run was started by railpath 0.4.0, so its labels cannot be verified. "
        "If they have changed, stop now and choose another --out."
    )
    return origin
