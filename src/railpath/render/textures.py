"""The texture bank: procedural textures and, if given, the user's photographs."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from railpath.errors import InputError
from railpath.io.sources.directories import list_images
from railpath.io.sources.images import read_image
from railpath.randomness import Color, RandomGenerator
from railpath.render import patterns
from railpath.render.sampling import Texels

GENERATORS: dict[str, tuple[int, Callable[[np.random.Generator], np.ndarray]]] = {
    "plain": (1, lambda _: np.ones((1, 1, 4))),
    "noise": (1, patterns.generate_noise_texture),
    "stones": (10, patterns.generate_stones),
    "soil": (10, patterns.generate_soil),
    "concrete": (10, patterns.generate_concrete),
    "paving": (16, patterns.generate_paving),
    "facade": (32, patterns.generate_facade),
    "fence": (12, patterns.generate_fence),
    "tree": (8, partial(patterns.generate_foliage, shape="tree")),
    "conifer": (4, partial(patterns.generate_foliage, shape="conifer")),
    "crown": (14, partial(patterns.generate_foliage, shape="crown")),
    "bare tree": (5, partial(patterns.generate_foliage, shape="tree", leaves=False)),
    "bare crown": (6, partial(patterns.generate_foliage, shape="crown", leaves=False)),
    "skyline": (5, patterns.generate_skyline),
    "person": (6, patterns.generate_person),
    "halo": (1, patterns.generate_halo),
}
MAX_PHOTO_COUNT = 300


class Textures:
    """Photographs in a subdirectory named `ground` texture close-up surfaces, and all others land and walls.

    Rails in a photograph would be unlabelled, so subdirectories that contain label files are skipped.
    """

    def __init__(self, materials: Path | None = None, seed: int = 0) -> None:
        self.kinds: dict[str, list[int]] = defaultdict(list)
        self.means: list[Color] = []
        self._mips: list[list[np.ndarray]] = []
        rng = np.random.default_rng(seed)
        generated = {kind: [generate(rng) for _ in range(count)] for kind, (count, generate) in GENERATORS.items()}
        for kind, images in generated.items():
            for image in images:
                self._add_texture(kind, image)
        self.photographs = list_photographs(materials) if materials else []
        self.photographs = self.photographs[:: max(math.ceil(len(self.photographs) / MAX_PHOTO_COUNT), 1)]
        for file in self.photographs:
            kind, side = ("surface", 512) if file.parent.name.lower() == "ground" else ("photo", 1024)
            image = cv2.resize(read_image(file), (side, side), interpolation=cv2.INTER_AREA) / np.float32(255)
            self._add_texture(kind, patterns.add_opaque_alpha(image))
            if kind == "photo":
                outline = str(rng.choice(["crown", "crown", "tree", "skyline"]))
                x, y = rng.integers(0, 512, 2)
                alpha = generated[outline][rng.integers(len(generated[outline]))][..., 3]
                self._add_texture(f"photo {outline}", np.dstack([image[y : y + 512, x : x + 512], alpha]))
        self.texels = self._pack_texels()

    def choose_index(self, rng: RandomGenerator, *kinds: str) -> int:
        """Returns the index of a random texture of one of `kinds`. Repeat a kind to increase its probability."""
        return rng.choice(self.kinds[rng.choice([kind for kind in kinds if self.kinds[kind]])])

    def _add_texture(self, kind: str, image: np.ndarray) -> None:
        image = image.clip(0, 1).astype(np.float32)
        image[..., :3] *= image[..., 3:]
        mips = [np.round(image * 255).astype(np.uint8)]
        while (side := len(mips[-1]) // 2) >= 1:
            mips.append(cv2.resize(mips[-1], (side, side), interpolation=cv2.INTER_AREA))
        red, green, blue, alpha = cv2.mean(image)
        self.kinds[kind].append(len(self.means))
        self.means.append((red / alpha, green / alpha, blue / alpha))
        self._mips.append(mips)

    def _pack_texels(self) -> Texels:
        levels = np.array([len(mips) - 1 for mips in self._mips])
        starts = np.zeros((len(levels), levels.max() + 1), np.int64)
        offset = 0
        for texture, mips in enumerate(self._mips):
            for level, mip in enumerate(mips):
                starts[texture, level] = offset
                offset = offset + len(mip) ** 2
        packed = np.concatenate([mip.ravel() for mips in self._mips for mip in mips]).view(np.uint32)
        self._mips.clear()
        return Texels(packed, starts, levels, 1 / np.maximum(self.means, 0.02))


def list_photographs(directory: Path) -> list[Path]:
    labelled_directories = {
        file.parent
        for name in ("data.yaml", "labels.jsonl")
        for file in directory.rglob(name)
        if file.parent != directory
    }
    files = [file for file in list_images(directory) if labelled_directories.isdisjoint(file.parents)]
    if not files:
        raise InputError(f"{directory}: has no images to use as materials")
    return files
