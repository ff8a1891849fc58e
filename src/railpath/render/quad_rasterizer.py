"""Rasterizes quads with front-to-back compositing."""

import math

import numpy as np

from railpath.render.sampling import (
    Texels,
    compiled,
    compute_coverage,
    compute_headlight,
    compute_transmittance,
    inlined,
    sample_texture,
)

OPAQUE_ALPHA = 0.985


@inlined
def _transform_pixel(inverse: np.ndarray, axis: int, x: int, y: int) -> float:
    return inverse[axis, 0] * x + inverse[axis, 1] * y + inverse[axis, 2]


@inlined
def _compute_footprint(inverse: np.ndarray, axis: int, position: float, depth: float) -> float:
    """Returns the fraction of the quad's side that one pixel spans at `position`."""
    to_right = inverse[axis, 0] - position * inverse[2, 0]
    downward = inverse[axis, 1] - position * inverse[2, 1]
    return (abs(to_right) + abs(downward)) * depth + 1e-9


@compiled
def _find_column_range(edges: np.ndarray, row: int, width: int) -> tuple[int, int]:
    """Returns the start and stop of the columns in `row` that are within a pixel of the inside of all `edges`."""
    low = 0.0
    high = width - 1.0
    for index in range(4):
        slope = edges[index, 0]
        intercept = edges[index, 1] * row + edges[index, 2] + (abs(slope) + abs(edges[index, 1])) / 2
        if slope > 0:
            low = max(low, -intercept / slope)
        elif slope < 0:
            high = min(high, -intercept / slope)
        elif intercept < 0:
            return 0, 0
    return (math.ceil(low), math.floor(high) + 1) if low <= high else (0, 0)


@compiled
def rasterize_quads(
    canvas: np.ndarray, quads: np.ndarray, inverses: np.ndarray, rows: np.ndarray, texels: Texels, lights: np.ndarray
) -> None:
    """Composites `quads`, sorted front to back, into a premultiplied RGBA `canvas`.

    `inverses[i]` maps a pixel to (across, up, 1) / depth on quad i, and `rows[i]` is the range of rows that it covers.
    """
    light = lights[0]
    packed, starts, levels, gains = texels
    width = canvas.shape[1]
    edges = np.empty((4, 3))
    for index in range(len(quads)):
        quad = quads[index]
        inverse = inverses[index]
        edges[0] = inverse[0]
        edges[1] = inverse[2] - inverse[0]
        edges[2] = inverse[1]
        edges[3] = inverse[2] - inverse[1]
        texture = quad.texture
        repeat_across, repeat_up = quad.repeat
        shift_across, shift_up = quad.shift
        red, green, blue = quad.color * gains[texture]
        day_r, day_g, day_b = light.ambient + light.sun * 0.7 + quad.glow
        haze_r, haze_g, haze_b = light.haze
        for y in range(rows[index, 0], rows[index, 1]):
            start, stop = _find_column_range(edges, y, width)
            for x in range(start, stop):
                inverse_depth = _transform_pixel(inverse, 2, x, y)
                if canvas[y, x, 3] > OPAQUE_ALPHA or inverse_depth < 1e-5:
                    continue
                depth = 1 / inverse_depth
                across = _transform_pixel(inverse, 0, x, y) * depth
                up = _transform_pixel(inverse, 1, x, y) * depth
                step_across = _compute_footprint(inverse, 0, across, depth)
                step_up = _compute_footprint(inverse, 1, up, depth)
                u = across * repeat_across + shift_across
                v = (1 - up) * repeat_up + shift_up
                footprint = math.sqrt(step_across * repeat_across * step_up * repeat_up)
                r, g, b, alpha = sample_texture(packed, starts, levels[texture], texture, u, v, footprint)
                if alpha == 0:
                    continue
                coverage = (
                    compute_coverage(across, 0, 1, step_across)
                    * compute_coverage(up, 0, 1, step_up)
                    * (1 - canvas[y, x, 3])
                )
                headlight = compute_headlight(
                    light.headlight, light.headlight_range_m, depth, (x / width - 0.5) * depth
                )
                transmittance = compute_transmittance(depth, light.visibility_m)
                surface_weight = coverage * transmittance
                haze_weight = coverage * alpha * (1 - transmittance)
                canvas[y, x, 0] += surface_weight * r * red * (day_r + headlight) + haze_weight * haze_r
                canvas[y, x, 1] += surface_weight * g * green * (day_g + headlight) + haze_weight * haze_g
                canvas[y, x, 2] += surface_weight * b * blue * (day_b + headlight) + haze_weight * haze_b
                canvas[y, x, 3] += coverage * alpha
