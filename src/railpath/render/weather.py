"""Lighting and atmosphere: sun, cloud, dusk, night and fog."""

import math

from railpath.randomness import RandomGenerator, mix_colors, scale_color
from railpath.render.shapes import Light
from railpath.structures.scene import View


def sample_weather(rng: RandomGenerator, view: View, distance_m: float, kind: str | None = None) -> tuple[str, Light]:
    """Returns the weather's `kind`, random unless given, and its light. Visibility scales with `distance_m`."""
    is_cab = view == "cab"
    kind = kind or rng.choose_weighted(sun=38, cloud=32, dusk=8, fog=10 if is_cab else 20, night=14 if is_cab else 0)
    warmth = rng.random() ** 2
    sun_level = rng.uniform(0.5, 1.1) if kind == "sun" else rng.uniform(0.05, 0.35)
    sun = scale_color(mix_colors((1, 1, 0.95), (1.25, 0.95, 0.6), warmth), sun_level)
    ambient = scale_color(mix_colors((1, 1, 1), (0.85, 0.98, 1.25), rng.random() * sun_level), rng.uniform(0.6, 0.95))
    haze = rng.sample_gray(0.65, 1.1)
    zenith = rng.jitter_color((0.33, 0.55, 0.95), 0.15) if kind == "sun" else scale_color(haze, rng.uniform(0.6, 1.05))
    visibility_m = distance_m * (rng.log_uniform(0.8, 4) if kind == "fog" else rng.log_uniform(8, 80))
    specular = scale_color(mix_colors(haze, zenith, rng.random() * 0.6), rng.uniform(0.2, 1.15 if is_cab else 0.75))
    headlight = 0.0
    if kind == "sun":
        ambient = scale_color(ambient, rng.uniform(0.35, 0.7))
    elif kind == "fog":
        haze = zenith = rng.sample_gray(0.5, 0.9)
    elif kind in ("dusk", "night"):
        level = rng.uniform(0.3, 0.55) if kind == "dusk" else rng.log_uniform(0.04, 0.25)
        tint = rng.choice([(1.0, 1.0, 1.0), (1.25, 0.95, 0.55), (0.85, 0.95, 1.2)])
        ambient = scale_color(tint, level)
        sun = scale_color(sun, level)
        haze = scale_color(tint, level * rng.uniform(0.5, 1.6))
        zenith = scale_color(zenith, level * 0.7)
        specular = scale_color(tint, rng.uniform(0.08, 0.6))
        headlight = rng.log_uniform(0.3, 2.0) if kind == "night" else 0.0
    shadow_bearing_rad = rng.uniform(0, 2 * math.pi)
    shadow_length = rng.log_uniform(0.4, 4 if is_cab else 2)
    blur_m = rng.log_uniform(0.05, 1.5) if rng.bernoulli(0.75 if kind == "night" else 0.3 * is_cab) else 0.0
    stretch = rng.uniform(0.25, 0.8) / (1 + 14 * blur_m) if is_cab else 1.0
    shadow = (shadow_length * math.sin(shadow_bearing_rad), shadow_length * math.cos(shadow_bearing_rad))
    clouds = rng.random()
    headlight_range_m = rng.uniform(12, 50)
    return kind, Light(
        ambient,
        sun,
        shadow,
        haze,
        zenith,
        visibility_m,
        clouds,
        headlight,
        headlight_range_m,
        specular,
        blur_m,
        stretch,
    )
