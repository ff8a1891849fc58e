"""Seeded random sampling of numbers, choices and colors."""

import colorsys
import math
import random

Color = tuple[float, float, float]


def scale_color(color: Color, gain: float) -> Color:
    return color[0] * gain, color[1] * gain, color[2] * gain


def mix_colors(first: Color, second: Color, fraction: float) -> Color:
    red, green, blue = (a + (b - a) * fraction for a, b in zip(first, second))
    return red, green, blue


class RandomGenerator(random.Random):
    def bernoulli(self, probability: float) -> bool:
        return self.random() < probability

    def sample_sign(self) -> int:
        return self.choice((-1, 1))

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def choose_weighted(self, **weights: float) -> str:
        return self.choices(list(weights), list(weights.values()))[0]

    def jitter_color(self, color: Color, sigma: float = 0.2) -> Color:
        """Returns `color` with log-normal noise of `sigma` in brightness, and a fifth of that in each channel."""
        red, green, blue = (channel * math.exp(self.gauss(0, sigma / 5)) for channel in color)
        return scale_color((red, green, blue), math.exp(self.gauss(0, sigma)))

    def sample_gray(self, low: float, high: float) -> Color:
        luminance = self.uniform(low, high)
        warmth = self.gauss(0.04, 0.06)
        return luminance * (1 + warmth), luminance, luminance * (1 - warmth)

    def sample_color(self) -> Color:
        """Returns a color of any hue, usually with low saturation."""
        return colorsys.hsv_to_rgb(self.random(), 0.9 * self.random() ** 2, self.uniform(0.1, 0.95))
