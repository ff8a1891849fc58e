import numpy as np
import pytest
from helpers import build_layout, create_facing_branch, label_layout

from railpath import Detector
from railpath.geometry.blade_crop import SIZE
from railpath.inference.model_file import ModelMetadata
from railpath.randomness import RandomGenerator

torch = pytest.importorskip("torch")


@pytest.fixture
def task():
    from railpath.training.tasks.base import create_task

    return create_task(ModelMetadata("blades", "cab", 1))


def test_the_network_is_equivariant_to_mirroring(task):
    torch.manual_seed(0)
    network = task.create_network().eval()
    crop = torch.randint(255, (1, *SIZE[::-1], 3), dtype=torch.uint8)
    class_logits, tips, _ = network(crop)
    mirrored, mirrored_tips, _ = network(crop.flip(2))
    assert class_logits[0, 0] != class_logits[0, 1]
    assert torch.allclose(class_logits[:, [1, 0, 2]], mirrored, atol=1e-6)
    assert torch.allclose(tips, mirrored_tips, atol=1e-6)


@pytest.mark.parametrize(("side", "consistent_classes"), [("left", [1, 0, 0]), ("right", [0, 1, 0]), (None, [1, 1, 0])])
def test_a_label_excludes_only_the_classes_that_contradict_it(task, side, consistent_classes):
    scene = label_layout(build_layout(create_facing_branch(12)))
    scene.switches[0].set = side
    image = np.zeros((scene.height, scene.width, 3), np.uint8)
    _, class_logits, tips, is_open, _ = task.create_sample(RandomGenerator(0), scene, image, SIZE)
    assert class_logits.tolist() == consistent_classes
    assert tips.any() == (side is not None)
    assert is_open.any(axis=1).tolist() == [side == "left", side == "right"]


def test_the_command_fine_tunes_the_classifier(cli, tmp_path):
    cli("render", "data", "--view", "cab", "--only", "blades", "--size", "160x128", "--count", 4)
    cli("train", "data", "--model", "blades", "--steps", 2, "--batch", 2, "--rendered", 0, "--out", "run")
    assert Detector("cab", blades=tmp_path / "run" / "model.onnx")


@pytest.mark.parametrize(("toe_m", "expected"), [(12, [1, 0, 0]), (150, [0, 0, 1]), (None, [0, 0, 1])])
def test_a_search_crop_is_positive_only_if_it_contains_blades(toe_m, expected):
    from railpath.training.tasks.base import create_task

    scene = label_layout(build_layout(create_facing_branch(toe_m)) if toe_m else build_layout())
    task = create_task(ModelMetadata("blade-search", "cab", 1))
    image = np.zeros((scene.height, scene.width, 3), np.uint8)
    assert all(
        task.create_sample(RandomGenerator(seed), scene, image, SIZE)[1].tolist() == expected for seed in range(5)
    )
