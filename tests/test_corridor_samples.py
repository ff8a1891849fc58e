"""The overhead head's rendered training strips."""

import numpy as np

from railpath.models.obstructions.channels import CAB_OBSTRUCTION, OVERHEAD_CHANNELS
from railpath.render.textures import Textures
from railpath.training.tasks.corridor_samples import sample_site_strips


def test_site_strips_label_objects_vegetation_and_vehicles_for_the_overhead_head_only():
    textures = Textures()
    photograph = np.random.default_rng(0).integers(0, 255, (256, 256, 3), np.uint8)
    samples = [sample for seed in range(3) for sample in sample_site_strips(f"train {seed}", textures, photograph)]
    _, targets, weights = map(np.stack, zip(*samples))
    fractions = (targets[:, OVERHEAD_CHANNELS] > 127).mean(axis=(0, 2, 3))
    assert ((fractions[:3] > 0.001) & (fractions[:3] < 0.4)).all()
    assert weights[:, OVERHEAD_CHANNELS].all()
    assert not weights[:, CAB_OBSTRUCTION].any()
