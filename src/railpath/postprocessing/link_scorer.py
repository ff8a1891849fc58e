"""Runs the link scorer: a small network that predicts whether a train can pass a candidate link.

As in sam_road's topology decoder, each candidate is scored together with the other candidates of its endpoints.
`railpath.training.links` holds the same network in PyTorch, and writes the weights.
"""

from functools import cache
from pathlib import Path

import numpy as np

from railpath.postprocessing.link_features import LinkCandidates
from railpath.structures.arrays import Array
from railpath.structures.scene import View

WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"

Weights = dict[str, np.ndarray]


def get_weights_path(view: View, directory: Path = WEIGHTS_DIRECTORY) -> Path:
    return directory / f"links-{view}.npz"


@cache
def load_link_weights(view: View, directory: Path = WEIGHTS_DIRECTORY) -> Weights:
    with np.load(get_weights_path(view, directory)) as arrays:
        return dict(arrays)


def predict_link_logits(candidates: LinkCandidates, weights: Weights) -> Array:
    def apply_layer(name: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    even = apply_layer("even", candidates.even_features)
    odd = candidates.odd_features @ weights["odd.weight"].T
    # The sum over both signs makes the result invariant under mirroring.
    hidden = np.maximum(np.array([even + odd, even - odd]), 0)
    embedding = np.maximum(apply_layer("encoder", hidden), 0).sum(axis=0)  # (pairs, channels)
    ports, starts = np.unique(candidates.sources, return_index=True)
    pooled = np.zeros((len(candidates.port_indices), embedding.shape[1]), np.float32)
    pooled[ports] = np.maximum.reduceat(embedding, starts)
    combined = np.concatenate([embedding, pooled[candidates.sources], pooled[candidates.targets]], axis=1)
    return apply_layer("output", np.maximum(apply_layer("head", combined), 0))[:, 0]
