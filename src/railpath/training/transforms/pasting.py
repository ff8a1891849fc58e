"""Pastes objects, and flat things that are no objects, into a training image."""

from typing import NamedTuple

import cv2
import numpy as np

from railpath.randomness import RandomGenerator
from railpath.render.obstacle_sprites import LEAF_COLORS, SPRITE_KINDS, create_sprite, crop_texture
from railpath.structures.arrays import Image

CUTOUT_PROBABILITY = 0.22


class PasteSources(NamedTuple):
    photograph: Image
    """Gives the textures."""
    cutout: Image | None = None
    """The box of a labelled object, from any training image."""


def choose_sprite(rng: RandomGenerator, sources: PasteSources) -> tuple[np.ndarray, float]:
    """Returns a sprite of a random kind, and the length of its longer side in metres."""
    if sources.cutout is not None and rng.bernoulli(CUTOUT_PROBABILITY):
        return _convert_cutout(rng, sources.cutout), rng.log_uniform(1.4, 3.5)
    kind = rng.choose_weighted(**{name: kind.weight for name, kind in SPRITE_KINDS.items()})
    return create_sprite(rng, kind, sources.photograph), rng.log_uniform(*SPRITE_KINDS[kind].sizes_m)


def _convert_cutout(rng: RandomGenerator, cutout: Image) -> np.ndarray:
    """Returns `cutout` within a superellipse, recolored and at a random brightness."""
    rows, columns = (np.linspace(-1, 1, side, dtype=np.float32) for side in cutout.shape[:2])
    alpha = (6 * (1 - rows[:, None] ** 4 - columns**4)).clip(0, 1)[..., None]
    colors = (cutout / np.float32(cutout.mean() + 1)) ** rng.uniform(0.5, 1) * rng.uniform(0.2, 0.6)
    colors *= np.array([rng.log_uniform(0.4, 1.6) for _ in range(3)], np.float32) ** rng.choice([0, 1])
    return np.dstack([colors.clip(0, 1) * alpha, alpha])[:, :: rng.sample_sign()]


def resize_sprite(sprite: np.ndarray, width_px: float, height_px: float) -> np.ndarray:
    size = (max(round(width_px), 2), max(round(height_px), 2))
    return cv2.resize(sprite, size, interpolation=cv2.INTER_AREA if width_px < sprite.shape[1] else cv2.INTER_LINEAR)


def blend_sprite(image: Image, sprite: np.ndarray, left: float, top: float, mask: Image | None = None) -> None:
    """Composites a premultiplied `sprite` over `image` in place, and adds its alpha to `mask`."""
    x = round(left)
    y = round(top)
    region = np.s_[max(y, 0) : max(y + sprite.shape[0], 0), max(x, 0) : max(x + sprite.shape[1], 0)]
    height, width = image[region].shape[:2]
    part = sprite[max(-y, 0) :, max(-x, 0) :][:height, :width]
    image[region] = (image[region] * (1 - part[..., 3:]) + 255 * part[..., :3]).clip(0, 255)
    if mask is not None:
        mask[region] = np.maximum(mask[region], part[..., 3].clip(0, 1) * 255)


def paste_object(
    rng: RandomGenerator, image: Image, sprite: np.ndarray, left: float, top: float, mask: Image | None, cab: bool
) -> None:
    """Pastes `sprite` with a shadow, at about the brightness of its surroundings."""
    height, width = sprite.shape[:2]
    x = round(np.clip(left + width / 2, 0, image.shape[1] - 1))
    y = round(np.clip(top + height, 0, image.shape[0] - 1))
    surroundings = image[max(y - height, 0) : y + height, max(x - width, 0) : x + width]
    illumination = np.array(cv2.mean(surroundings)[:3], np.float32) / 110 + 0.05
    sprite = sprite.copy()
    sprite[..., :3] *= illumination ** rng.uniform(0, 0.9)
    if rng.bernoulli(0.6):
        shadow_height = min(height, width) * rng.uniform(0.1, 0.45) if cab else height
        shadow = resize_sprite(
            sprite * np.array([0, 0, 0, rng.uniform(0.25, 0.8)], np.float32), width * 1.1, shadow_height
        )
        shadow_top = top + height - 0.7 * shadow_height if cab else top + rng.gauss(0, 0.3) * min(height, width)
        blend_sprite(image, shadow, left + rng.gauss(0, 0.25) * min(height, width), shadow_top)
    padded = np.pad(sprite, ((2, 2), (2, 2), (0, 0)))
    blend_sprite(image, cv2.GaussianBlur(padded, (5, 5), rng.log_uniform(0.1, 1)), left - 2, top - 2, mask)


def create_ground_decal(rng: RandomGenerator, photograph: Image) -> tuple[np.ndarray, float]:
    """Returns something flat as seen from above, and its width in metres. A train can pass over all of them."""
    kind = rng.choose_weighted(shadow=4, puddle=2, snow=1, weeds=3, paint=1, balise=2, rods=1, patch=2)
    decal = np.ones((64, 64, 4), np.float32)
    texture = crop_texture(rng, photograph, (64, 64))
    if kind in ("balise", "paint", "rods"):
        decal[..., :3] = rng.choice([rng.jitter_color((0.8, 0.7, 0.15)), rng.sample_gray(0.1, 0.9)])
        decal[..., :3] *= 0.8 + 0.4 * texture
        if kind == "balise":
            decal[-rng.randint(6, 20) :, :, :3] *= 0.5
            return decal[::2], rng.uniform(0.3, 0.55)
        stripes = np.arange(64) % rng.randint(12, 40) < (rng.randint(4, 10) if kind == "paint" else 2)
        decal *= stripes[:, None, None] if kind == "rods" or rng.bernoulli(0.5) else stripes[None, :, None]
        return decal, rng.uniform(1.3, 3)

    generator = np.random.default_rng(rng.getrandbits(32))
    cell_count = rng.randint(12, 40) if kind == "weeds" else rng.randint(3, 14)
    noise = cv2.resize(generator.random((cell_count, cell_count), np.float32), (64, 64), interpolation=cv2.INTER_CUBIC)
    window = np.outer(np.hanning(64), np.hanning(64)).astype(np.float32) ** 0.5
    alpha = ((noise * window - rng.uniform(0.2, 0.45)) * rng.uniform(4, 20)).clip(0, 1)
    color, opacity, widths_m = {
        "shadow": ((0, 0, 0.02), rng.uniform(0.35, 0.85), (1, 12)),
        "puddle": (rng.jitter_color((0.55, 0.62, 0.72), 0.4), rng.uniform(0.5, 0.95), (0.6, 3)),
        "snow": (rng.sample_gray(0.8, 0.95), rng.uniform(0.7, 1), (0.6, 5)),
        "weeds": (rng.jitter_color(rng.choice(LEAF_COLORS), 0.3), rng.uniform(0.6, 1), (0.5, 4)),
        "patch": ((1, 1, 1), rng.uniform(0.3, 0.7), (1, 5)),
    }[kind]
    decal[..., :3] = color
    if kind in ("weeds", "patch"):
        decal[..., :3] *= texture if kind == "patch" else 0.5 + generator.random((64, 64, 1), np.float32)
    return decal * (alpha * opacity)[..., None], rng.log_uniform(*widths_m)
