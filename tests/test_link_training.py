"""The link scorer's examples and training."""

import numpy as np
import pytest

from railpath.postprocessing.link_scorer import load_link_weights, predict_link_logits
from railpath.training.links.__main__ import collect_examples, evaluate_weights, main
from railpath.training.links.trainer import collate_examples, export_weights, train_link_scorer


@pytest.mark.parametrize("view", ["cab", "overhead"])
def test_shipped_weights_match_the_features(view):
    precision, recall = evaluate_weights(load_link_weights(view), collect_examples(view, "test", 60))
    assert min(precision, recall) > {"cab": 0.8, "overhead": 0.85}[view]


def test_numpy_and_pytorch_networks_agree():
    examples = collect_examples("overhead", "train", 6)
    scorer = train_link_scorer(examples, 2)
    predicted = np.concatenate([predict_link_logits(candidates, export_weights(scorer)) for candidates, _ in examples])
    assert predicted == pytest.approx(scorer(collate_examples(examples)).detach().numpy(), abs=1e-4)


def test_the_command_writes_trained_weights(tmp_path):
    main(["--out", str(tmp_path), "--views", "cab", "--layouts", "60", "--epochs", "100"])
    assert min(evaluate_weights(load_link_weights("cab", tmp_path), collect_examples("cab", "test", 30))) > 0.7
