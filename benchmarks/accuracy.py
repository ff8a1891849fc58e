"""Scores a model on held-out rendered scenes and, with --real, on real frames and their transformed copies.

python benchmarks/accuracy.py NAME VIEW MODEL [SETTING=VALUE ...] [--real DIR] [--variants] [--sets GROUP ...]

The metrics are saved under NAME in results/accuracy.json. Rendered sets are cached under data/.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from common import ROOT, save_results

from railpath import Detector, read_labels
from railpath.evaluation.evaluation import evaluate_scenes
from railpath.labels.stills import iterate_images
from railpath.render.renderer import DEFAULT_SIZES, Renderer
from railpath.render.writer import write_stills

SEED, COUNTS = 9200, {"cab": 500, "overhead": 300}


def load_rendered_set(view, group):
    directory = ROOT / "data" / f"test-{view}-{group}"
    if not (directory / "labels.jsonl").exists():
        list(
            write_stills(
                Renderer(view, DEFAULT_SIZES[view], SEED), directory, COUNTS[view], None if group == "any" else group
            )
        )
    return read_labels(directory).scenes


def transform_scene(scene, transform_points, size, swap=False):
    def transform_lines(items):
        return [
            replace(
                item,
                left=transform_points(item.right if swap else item.left),
                right=transform_points(item.left if swap else item.right),
            )
            for item in items
        ]

    return replace(
        scene, width=size[0], height=size[1], tracks=transform_lines(scene.tracks), paths=transform_lines(scene.paths)
    )


def mirror_sample(image, scene):
    size = (scene.width, scene.height)
    return image[:, ::-1], transform_scene(scene, lambda line: line * (-1, 1) + (scene.width - 1, 0), size, swap=True)


def rotate_sample(image, scene):
    size = (scene.height, scene.width)
    return np.rot90(image), transform_scene(scene, lambda line: line[:, ::-1] * (1, -1) + (0, scene.width - 1), size)


def desaturate_sample(image, scene):
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), scene


def downscale_sample(image, scene):
    size = (scene.width // 2, scene.height // 2)
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA), scene.resized(*size)


def score_detector(detector, scenes, transform=None, groups=("all", "facing-switch", "high")):
    targets, predictions, times = [], [], []
    for index, image in iterate_images(scenes):
        image, target = transform(image, scenes[index]) if transform else (image, scenes[index])
        start = time.thread_time()
        predictions.append(detector(image))
        times.append(time.thread_time() - start)
        targets.append(target)
    evaluation = evaluate_scenes(targets, predictions)
    selected_groups = {name: metrics for name, metrics in evaluation.groups.items() if groups is None or name in groups}
    return selected_groups | {"whole_set": evaluation.whole_set | {"one_core_ms": 1000 * np.median(times)}}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for positional in ("name", "view", "model"):
        parser.add_argument(positional)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--real", type=Path)
    parser.add_argument("--variants", action="store_true")
    parser.add_argument(
        "--sets", nargs="*", default=[], help="any, facing-switch, several-tracks or one-to-five-tracks"
    )
    options = parser.parse_args()
    detector = Detector(
        options.view, options.model, settings=dict(pair.split("=") for pair in options.settings), threads=1
    )
    metrics = {
        f"rendered {group}": score_detector(detector, load_rendered_set(options.view, group)) for group in options.sets
    }
    if options.real:
        scenes = read_labels(options.real).scenes
        metrics["real"] = score_detector(
            detector, scenes, groups=None if options.variants else ("all", "facing-switch")
        )
        transforms = {"mirrored": mirror_sample, "grey": desaturate_sample, "halved": downscale_sample}
        if options.view == "overhead":
            transforms["turned"] = rotate_sample
        for name, transform in transforms.items() if options.variants else ():
            metrics[f"real {name}"] = score_detector(detector, scenes, transform)
    save_results("accuracy", {options.name: metrics})
