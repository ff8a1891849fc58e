"""Rebuilds the link scorer's weights for both views, and prints its precision and recall on unseen layouts."""

import argparse
from pathlib import Path

import numpy as np

from railpath.io.files import write_atomically
from railpath.postprocessing.link_scorer import WEIGHTS_DIRECTORY, Weights, get_weights_path, predict_link_logits
from railpath.structures.scene import View
from railpath.training.links.examples import generate_examples
from railpath.training.links.trainer import Example, export_weights, train_link_scorer

VIEWS: tuple[View, ...] = ("cab", "overhead")


def collect_examples(view: View, split: str, layout_count: int) -> list[Example]:
    return [example for index in range(layout_count) for example in generate_examples(view, f"{split} {view} {index}")]


def evaluate_weights(weights: Weights, examples: list[Example]) -> tuple[float, float]:
    """Returns the precision and recall over all candidates."""
    is_predicted = np.concatenate([predict_link_logits(candidates, weights) > 0 for candidates, _ in examples])
    labels = np.concatenate([labels for _, labels in examples])
    true_count = int(np.sum(is_predicted & (labels == 1)))
    predicted_count = int(np.sum(is_predicted & (labels >= 0)))
    return true_count / max(predicted_count, 1), true_count / int(np.sum(labels == 1))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=WEIGHTS_DIRECTORY, help="output directory")
    parser.add_argument("--views", nargs="+", choices=VIEWS, default=VIEWS)
    parser.add_argument("--layouts", type=int, default=4000, help="number of training layouts for each view")
    parser.add_argument("--epochs", type=int, default=24)
    options = parser.parse_args(arguments)
    for view in options.views:
        weights = export_weights(train_link_scorer(collect_examples(view, "train", options.layouts), options.epochs))
        with write_atomically(get_weights_path(view, options.out)) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, allow_pickle=False, **weights)
        precision, recall = evaluate_weights(weights, collect_examples(view, "test", options.layouts // 20 + 10))
        print(f"{view}: precision {precision:.3f}, recall {recall:.3f}")


if __name__ == "__main__":
    main()
