"""Scores each branch of the shipped DWPIS alone, by withholding the other's outputs from the decoder.

    python benchmarks/branches.py NAME LABELS

The figures go under NAME in results/branches.json.
"""

import argparse
from pathlib import Path

from common import save_results

from railpath import read_labels
from railpath.evaluation.evaluation import evaluate_scenes
from railpath.inference import backends, model_file
from railpath.inference.predictor import StreamState, create_predictor
from railpath.io.sources.frames import create_still_frame

INSTANCE = ("category", "kernels", "features")
SKELETON = ("skeleton",)
CASES = {
    "both": (INSTANCE + SKELETON, {}),
    "both, no threshold": (INSTANCE + SKELETON, {"threshold": 0}),
    "instance": (INSTANCE, {}),
    "skeleton": (SKELETON, {}),
}


def create_filtered_backend(names, backend, output_cache):
    """Returns only the outputs in `names`. The cases of a frame mostly run the same windows, so they share a cache."""

    def run(batch):
        key = batch.tobytes()
        if key not in output_cache:
            output_cache[key] = backend.run(batch)
        return {name: output_cache[key][name] for name in names}

    return backends.Backend(run)


def detect_each_case(metadata, backend, file):
    frame = create_still_frame(Path(file))
    output_cache = {}
    scenes = {}
    for case, (names, settings) in CASES.items():
        predictor = create_predictor(metadata, settings, create_filtered_backend(names, backend, output_cache))
        scenes[case] = predictor.predict_scene(frame, StreamState()).resized(*frame.size)
    return scenes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(metadata=__doc__)
    parser.add_argument("name")
    parser.add_argument("labels", type=Path)
    options = parser.parse_args()
    targets = read_labels(options.labels).scenes
    data, metadata = model_file.read_model(model_file.locate_model("dwpis", None), None)
    backend = backends.create_backend(data, threads=1, allow_bfloat16=True)
    predicted = [detect_each_case(metadata, backend, target.source) for target in targets]
    figures = {}
    for case in CASES:
        result = evaluate_scenes(targets, [scenes[case] for scenes in predicted])
        figures[case] = result.groups["all"] | result.whole_set
    save_results("branches", {options.name: figures})
