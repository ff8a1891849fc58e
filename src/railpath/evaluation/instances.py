"""COCO's mask AP and AR, and the two means that DWPIS derives from them."""

import contextlib
import io
from typing import Any

import numpy as np
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from railpath.io.formats.coco import build_coco_dataset
from railpath.structures.scene import Scene

STAT_INDICES = {"AP": 0, "AP50": 1, "AP75": 2, "AP_S": 3, "AP_M": 4, "AP_L": 5, "AR": 8}
GAMMA = 0.2
"""The weight of "mAP" in DWPIS's equation 5."""


def _build_coco_index(scenes: list[Scene]) -> COCO:
    content: Any = build_coco_dataset(scenes)
    for item in content["annotations"]:
        image = content["images"][item["image_id"] - 1]
        parts = rle.frPyObjects(item["segmentation"], image["height"], image["width"])
        item["segmentation"] = rle.merge(parts)
    index = COCO()
    index.dataset = content
    index.createIndex()
    return index


def score_instances(targets: list[Scene], predictions: list[Scene], skeleton_f: float) -> dict[str, float]:
    """Returns the whole-set metrics. Size ranges without a target are omitted, as in the paper."""
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_build_coco_index(targets), _build_coco_index(predictions), "segm")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    stats = evaluation.stats
    metrics = {name: float(stats[index]) for name, index in STAT_INDICES.items() if stats[index] >= 0}
    if not metrics:
        return {}
    # The paper's "mAP" is the mean of its AP columns, not COCO's mAP.
    mean = float(np.mean([value for name, value in metrics.items() if name != "AR"]))
    return metrics | {"dwpis_mAP": mean, "W_mean": GAMMA * mean + (1 - GAMMA) * skeleton_f}
