"""Photometric augmentation and small occluders. No effect changes the geometry of the labels."""

import string
from functools import cache

import cv2
import numpy as np

from railpath.randomness import RandomGenerator

EFFECT_PROBABILITIES = {
    # patch, shadow, illumination, windscreen, blur, color, sharpen, noise, denoise, text, JPEG
    "cab": (0.15, 0, 0.6, 0.12, 0.45, 1.0, 0.25, 0.45, 0.2, 0.25, 0.4),
    "overhead": (0.45, 0.1, 0.6, 0, 0.45, 1.0, 0.25, 0.45, 0, 0.08, 0.4),
    # Rails that are one pixel wide tolerate little additional blur.
    "survey": (0, 0.25, 0.3, 0, 0.12, 0.35, 0.35, 0.25, 0, 0.02, 0.15),
    "along": (0.1, 0.25, 0.4, 0, 0.3, 0.75, 0.3, 0.5, 0.3, 0.02, 0.3),
    "blades": (0, 0, 0.4, 0, 0.25, 1.0, 0.3, 0.3, 0, 0.05, 0.55),
    "obstructions": (0, 0.15, 0.5, 0.06, 0.35, 0.9, 0.3, 0.4, 0.2, 0.04, 0.5),
    "none": (0,) * 11,
}
"""The probability of each effect, for each kind of image."""


def augment_image(rng: RandomGenerator, image: np.ndarray, kind: str) -> np.ndarray:
    scene_effects = (_paste_patches, _add_shadow, _vary_illumination, _occlude_windscreen)
    camera_effects = (
        _blur_image,
        _jitter_color,
        _sharpen_image,
        _add_noise,
        _denoise_image,
        _draw_text,
        _compress_jpeg,
    )
    for probability, effect in zip(EFFECT_PROBABILITIES[kind], scene_effects + camera_effects, strict=True):
        if rng.bernoulli(probability):
            image = effect(rng, image)
    return image


def _sample_position(rng: RandomGenerator, image: np.ndarray) -> tuple[int, int]:
    return rng.randrange(image.shape[1]), rng.randrange(image.shape[0])


def _paste_patches(rng: RandomGenerator, image: np.ndarray) -> np.ndarray:
    """Pastes rotated elliptical patches of `image` over it, so that the network learns to bridge occlusions."""
    height, width = image.shape[:2]
    for _ in range(rng.randint(1, 3)):
        side = min(round(rng.log_uniform(16, 100)), height, width)
        x = rng.randint(0, width - side)
        y = rng.randint(0, height - side)
        from_x = rng.randint(0, width - side)
        from_y = rng.randint(0, height - side)
        rotation = cv2.getRotationMatrix2D((side / 2, side / 2), rng.uniform(0, 360), 1)
        patch = cv2.warpAffine(image[from_y : from_y + side, from_x : from_x + side], rotation, (side, side))
        mask = np.zeros((side, side), np.uint8)
        axes = (side // 2 - 1, round((side // 2 - 1) * min(rng.uniform(0.4, 1.6), 1)))
        cv2.ellipse(mask, (side // 2, side // 2), axes, rng.uniform(0, 180), 0, 360, 1, -1)
        image[y : y + side, x : x + side][mask > 0] = patch[mask > 0]
    return image


def _add_shadow(rng: RandomGenerator, image: np.ndarray) -> np.ndarray:
    """Adds a building's shadow: a rectangle with a blue tint."""
    height, width = image.shape[:2]
    sides = (width * rng.log_uniform(0.15, 3), height * rng.log_uniform(0.3, 4))
    degrees = rng.gauss(0, 3) if rng.bernoulli(0.5) else rng.uniform(0, 180)
    corners = cv2.boxPoints((_sample_position(rng, image), sides, degrees))
    inside = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), corners.astype(np.int32), 1)
    gains = rng.log_uniform(0.15, 0.65) * np.array([0.8, 1, 1.25]) ** rng.random()
    shaded = cv2.transform(image, np.column_stack([np.diag(gains), np.full(3, rng.uniform(0, 22))]))
    return cv2.copyTo(shaded, inside, image)


def _vary_illumination(rng: RandomGenerator, image: np.ndarray) -> np.ndarray:
    """Adds smooth shading or veiling glare."""
    generator = np.random.default_rng(rng.getrandbits(32))
    field = generator.random((rng.randint(2, 9), rng.randint(2, 6), 1)) + generator.normal(0, 0.03, 3)
    size = image.shape[1::-1]
    if rng.bernoulli(0.25):
        glare = cv2.resize((field.clip(0, 1) ** 3 * rng.uniform(30, 170)).astype(np.uint8), size)
        return cv2.add(cv2.multiply(image, cv2.bitwise_not(glare), scale=1 / 255), glare)
    levels = 128 * np.exp((field - 0.6) * rng.uniform(0.3, 1.6))
    gain = cv2.resize(levels.clip(0, 255).astype(np.uint8), size)
    return cv2.multiply(image, gain, scale=1 / 128)


def _occlude_windscreen(rng: RandomGenerator, image: np.ndarray) -> np.ndarray:
    """Draws a wiper, the vehicle's nose, or raindrops."""
    height, width = image.shape[:2]
    dark = [rng.randint(5, 60)] * 3
    kind = rng.choose_weighted(wiper=1, nose=1, rain=2)
    if kind == "wiper":
        return cv2.line(image, _sample_position(rng, image), (rng.randrange(width), height), dark, rng.randint(3, 14))
    if kind == "nose":
        center = (rng.randrange(width), height)
        axes = (rng.randint(width // 3, width), rng.randint(6, 28))
        return cv2.ellipse(image, center, axes, 0, 0, 360, [part * 200 for part in rng.sample_color()], -1)
    drops = np.zeros((height, width), np.uint8)
    for _ in range(rng.randint(5, 70)):
        cv2.circle(drops, _sample_position(rng, image), rng.randint(2, 11), 1, -1)
    return cv2.copyTo(cv2.convertScaleAbs(cv2.blur(image, (13, 13)), alpha=rng.uniform(1, 1.4)), drops, image)


def _blur_image(rng: RandomGenerator, image: np.ndarray) -> np.ndarray:
    if rng.bernoulli(0.15):
        kernel = np.zeros((11, 11), np.float32)
        angle = rng.uniform(0, np.pi)
        end = np.round(rng.triangular(1, 5, 1) * np.array([np.cos(angle), np.sin(angle)])).astype(int)
        cv2.line(kernel, (5 - end).tolist(), (5 + end).tolist(), 1)
        return cv2.filter2D(image, -1, kernel / kernel.sum())
    if rng.bernoulli(0.3):
        scale = rng.uniform(0.38, 0.8)
        small = cv2.resize(image, None, fx=scale, fy=scale)
        return cv2.resize(small, image.shape[1::-1])
    return cv2.GaussianBlur(image, (7, 7), rng.triangular(0.3, 1.4, 0.4), sigmaY=rng.triangular(0.3, 1.6, 0.4))


def _jitter_color(rng: RandomGenerator, image: np.ndarray) -> np.ndarray:
    """Varies saturation, white balance, exposure and contrast. May convert to grey, or invert that as if thermal."""
    grey = rng.bernoulli(0.15)
    saturation = 0 if grey else rng.triangular(0.3, 1.8, 0.8)
    mix = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.55, 0.15])
    image = cv2.transform(image, mix[rng.sample(range(3), 3)] if rng.bernoulli(0.08) else mix)
    level = max(np.mean(cv2.mean(image[::8, ::8])[:3]) / 255, 0.02)
    # Moves the mean brightness part of the way to a target, as automatic exposure does.
    exposure = min((rng.triangular(0.06, 0.65, 0.35) / level) ** rng.uniform(0.3, 1), 3.5)
    balance = np.exp([0 if grey else rng.gauss(0, 0.07) for _ in range(3)])
    pivot = level * exposure
    contrast = rng.log_uniform(0.65, 1.45)
    curve = pivot * (np.linspace(0, 1, 256)[:, None] * balance / level) ** contrast
    curve = np.where(curve > 0.7, 0.7 + 0.3 * np.tanh((curve - 0.7) / 0.3), curve)
    fade = rng.bernoulli(0.3) * rng.uniform(0, 0.5)
    curve = curve * (1 - fade) + fade * pivot * 1.2
    if grey and rng.bernoulli(0.15):
        curve = 1 - curve
    return cv2.LUT(image, (curve.clip(0, 1) * 255).round().astype(np.uint8)[None])


def _sharpen_image(rng: RandomGenerator, image: np.ndarray) -> np.ndarray:
    strength = rng.uniform(0.3, 1.5)
    return cv2.addWeighted(image, 1 + strength, cv2.blur(image, (3, 3)), -strength, 0)


@cache
def _create_noise(height: int, width: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    noise = rng.normal(128, 22, (2 * height, 2 * width, 1)) + rng.normal(0, 10, (2 * height, 2 * width, 3))
    return noise.clip(0, 255).astype(np.uint8)


def _add_noise(rng: RandomGenerator, image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    x, y = _sample_position(rng, image)
    strength = rng.log_uniform(0.03, 0.3)
    noise = _create_noise(height, width)[y : y + height, x : x + width]
    return cv2.addWeighted(image, 1, noise, strength, -128 * strength)


def _denoise_image(rng: RandomGenerator, image: np.ndarray) -> np.ndarray:
    """Removes faint detail and blurs chroma, as low-cost cameras and low-bitrate encoders do."""
    luma, *chroma = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb))
    luma = cv2.bilateralFilter(luma, 5, rng.uniform(6, 25), 3)
    side = rng.choice([3, 5, 7])
    blurred = [cv2.blur(color, (side, side)) for color in chroma]
    return cv2.cvtColor(cv2.merge([luma, *blurred]), cv2.COLOR_YCrCb2RGB)


def _draw_text(rng: RandomGenerator, image: np.ndarray) -> np.ndarray:
    x, y = _sample_position(rng, image)
    scale = rng.uniform(0.3, 0.8)
    color = [rng.randint(200, 255)] * 3 if rng.bernoulli(0.8) else [part * 255 for part in rng.sample_color()]
    for row in range(rng.randint(1, 6)):
        text = "".join(rng.choices(string.ascii_letters + string.digits + " " * 9 + ":/-.", k=rng.randint(6, 40)))
        corner = (x - 100, y + round(row * scale * 36))
        cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, color, 1, cv2.LINE_AA)
    return image


def _compress_jpeg(rng: RandomGenerator, image: np.ndarray) -> np.ndarray:
    _, data = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, rng.randint(25, 85)])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
