"""Casts a ray through each pixel that no quad covers, and shades the sky, strips and bars that it hits.

Rays are intersected with the plane of the rail heads, so that rails match their labels exactly. Edges are
box-filtered with the pixel's footprint instead of supersampled.
"""

import math

import numpy as np

from railpath.render.layout import STEP_M
from railpath.render.quad_rasterizer import OPAQUE_ALPHA
from railpath.render.sampling import (
    NOISE_TEXTURE,
    Texels,
    clamp_unit,
    compiled,
    compute_coverage,
    compute_dash_coverage,
    compute_headlight,
    compute_transmittance,
    hash_index,
    inlined,
    sample_texture,
)

SEGMENT_PX = 16
"""This many consecutive pixels share one list of candidate shapes."""
HORIZON_M = 4000.0
NOISE_TILE_M = 9
"""The tile size of the noise that perturbs the edges and brightness of strips."""


@inlined
def _interpolate(start: float, end: float, fraction: float) -> float:
    return start + (end - start) * fraction


@inlined
def _to_line_coordinates(lines: np.ndarray, line: int, station: float, x: float) -> tuple[float, float, float, float]:
    """Returns the metres right of `line` and along it, and the sine and cosine of its heading."""
    index = min(max(int(station), 0), lines.shape[1] - 2)
    fraction = station - index
    line_x = _interpolate(lines[line, index, 0], lines[line, index + 1, 0], fraction)
    along = _interpolate(lines[line, index, 1], lines[line, index + 1, 1], fraction)
    sin = lines[line, index, 2]
    cos = lines[line, index, 3]
    return (x - line_x) * cos, along + (x - line_x) * sin, sin, cos


@inlined
def _compute_norm(x: float, y: float) -> float:
    """Faster than math.hypot, which guards against overflow."""
    return math.sqrt(x**2 + y**2)


@inlined
def _compute_ray(rays: np.ndarray, x: int, y: int) -> tuple[float, float, float]:
    return (
        rays[0, 0] * x + rays[0, 1] * y + rays[0, 2],
        rays[1, 0] * x + rays[1, 1] * y + rays[1, 2],
        rays[2, 0] * x + rays[2, 1] * y + rays[2, 2],
    )


@compiled
def _compute_lateral_bounds(
    bounds: np.ndarray, lines: np.ndarray, first_z: float, camera_m: np.ndarray, rays: np.ndarray, x: int, y: int
) -> None:
    """Fills `bounds[line]` with the minimum and maximum offset from each line in the segment that starts at `x`."""
    bounds[:, 0] = 1e9
    bounds[:, 1] = -1e9
    for column in (x, x + SEGMENT_PX // 2, x + SEGMENT_PX):
        dx, dy, dz = _compute_ray(rays, column, y)
        if -dy * HORIZON_M < camera_m[1]:
            bounds[:, 0] = -1e9
            bounds[:, 1] = 1e9
            return
        depth = camera_m[1] / -dy
        pixel_m = depth * (abs(rays[0, 0]) + abs(rays[2, 0]) + abs(rays[1, 1]))
        for line in range(len(lines)):
            station = (camera_m[2] + dz * depth - first_z) / STEP_M
            lateral, _, sin, cos = _to_line_coordinates(lines, line, station, camera_m[0] + dx * depth)
            ray_slope = abs(dx * cos - dz * sin) / -dy
            margin = 0.25 + 0.3 * ray_slope + pixel_m * (1 + ray_slope)
            bounds[line, 0] = min(bounds[line, 0], lateral - margin)
            bounds[line, 1] = max(bounds[line, 1], lateral + margin)


@compiled
def _select_strips(indices: np.ndarray, strips: np.ndarray, bounds: np.ndarray) -> int:
    """Writes the strips within `bounds` to `indices`, uppermost first, and returns their count."""
    count = 0
    for index in range(len(strips) - 1, -1, -1):
        strip = strips[index]
        low = bounds[strip.line, 0] - strip.edge_noise_m
        high = bounds[strip.line, 1] + strip.edge_noise_m
        if strip.left_m < high and strip.right_m > low:
            indices[count] = index
            count += 1
    return count


@compiled
def _select_bars(indices: np.ndarray, bars: np.ndarray, bounds: np.ndarray) -> int:
    """Writes the bars within `bounds` to `indices`, and returns their count."""
    count = 0
    for index in range(len(bars)):
        bar = bars[index]
        if bounds[bar.line, 0] - bar.width_m < bar.offset_m < bounds[bar.line, 1] + bar.width_m:
            indices[count] = index
            count += 1
    return count


@compiled
def rasterize_ground(
    canvas: np.ndarray,
    shadows: np.ndarray,
    land: np.ndarray,
    camera_m: np.ndarray,
    rays: np.ndarray,
    lines: np.ndarray,
    first_z: float,
    daylight: np.ndarray,
    strips: np.ndarray,
    bars: np.ndarray,
    texels: Texels,
    lights: np.ndarray,
) -> None:
    """Composites the ground under a premultiplied RGBA `canvas`, without changing its alpha.

    `land` holds the RGB bytes for pixels that no strip covers. `lines[line, station]` holds x, the arc length, and
    the heading's sine and cosine. `daylight[station]` is below 1 under a roof.
    """
    light = lights[0]
    packed, starts, levels, gains = texels
    height, width = shadows.shape
    bounds = np.empty((len(lines), 2))
    strip_indices = np.empty(len(strips), "i8")
    bar_indices = np.empty(len(bars), "i8")
    strip_count = bar_count = 0
    noise_level = levels[NOISE_TEXTURE]
    for y in range(height):
        current_segment = -1
        for x in range(width):
            transparency = 1 - canvas[y, x, 3]
            if transparency < 1 - OPAQUE_ALPHA:
                continue
            dx, dy, dz = _compute_ray(rays, x, y)
            if -dy * HORIZON_M < camera_m[1]:
                # The sky.
                elevation = max(dy, 0) + 0.15
                cloud_u = dx / elevation * 0.1 + camera_m[0]
                cloud_v = dz / elevation * 0.1
                cloud = sample_texture(packed, starts, noise_level, NOISE_TEXTURE, cloud_u, cloud_v, 0.0)[0]
                cloud = clamp_unit((cloud - 1 + light.cloud_cover) * 3)
                zenith_weight = clamp_unit(dy * 3)
                for channel in range(3):
                    sky_offset = (light.zenith[channel] - light.haze[channel]) * zenith_weight * (1 - cloud)
                    canvas[y, x, channel] += transparency * (light.haze[channel] + sky_offset)
                continue

            if current_segment != x // SEGMENT_PX:
                current_segment = x // SEGMENT_PX
                _compute_lateral_bounds(bounds, lines, first_z, camera_m, rays, current_segment * SEGMENT_PX, y)
                strip_count = _select_strips(strip_indices, strips, bounds)
                bar_count = _select_bars(bar_indices, bars, bounds)

            depth = camera_m[1] / -dy
            slope_x = dx / -dy
            slope_z = dz / -dy
            ground_x = camera_m[0] + dx * depth
            ground_z = camera_m[2] + dz * depth
            station = (ground_z - first_z) / STEP_M
            # The derivatives of the ground point by column and by row.
            right_x = depth * (rays[0, 0] + slope_x * rays[1, 0])
            right_z = depth * (rays[2, 0] + slope_z * rays[1, 0])
            down_x = depth * (rays[0, 1] + slope_x * rays[1, 1])
            down_z = depth * (rays[2, 1] + slope_z * rays[1, 1])
            footprint_m = math.sqrt(abs(right_x * down_z - right_z * down_x) * light.stretch)
            noise_u = ground_x / NOISE_TILE_M
            noise_v = ground_z * light.stretch / NOISE_TILE_M
            edge_noise, brightness_noise, _, _ = sample_texture(
                packed, starts, noise_level, NOISE_TEXTURE, noise_u, noise_v, footprint_m / NOISE_TILE_M
            )

            # Strips, from the top down. `uncovered` is the fraction of the pixel that remains.
            red = green = blue = paved = 0.0
            uncovered = 1.0
            line = -1
            lateral = along = sin = cos = step_lateral = step_along = 0.0
            for slot in range(strip_count):
                strip = strips[strip_indices[slot]]
                if not strip.start_m < ground_z < strip.end_m:
                    continue
                if strip.line != line:
                    line = strip.line
                    lateral, along, sin, cos = _to_line_coordinates(lines, line, station, ground_x)
                    step_lateral = _compute_norm(right_x * cos - right_z * sin, down_x * cos - down_z * sin)
                    step_along = _compute_norm(right_x * sin + right_z * cos, down_x * sin + down_z * cos)
                u = lateral + strip.depth_m * (slope_x * cos - slope_z * sin)
                v = along + strip.depth_m * (slope_x * sin + slope_z * cos)
                edge = u + (edge_noise - 0.5) * 2 * strip.edge_noise_m
                gain = 1.0
                coverage = strip.opacity
                if strip.period_m > 0:
                    periods = v / strip.period_m - strip.phase
                    step = (step_along + light.motion_blur_m) / strip.period_m
                    jitter = strip.dash_jitter * clamp_unit(1.5 - step)
                    coverage *= compute_dash_coverage(periods, strip.duty, step)
                    gain += jitter * hash_index(math.floor(periods))
                    edge += jitter * 0.25 * hash_index(math.floor(periods) + 77)
                coverage *= compute_coverage(edge, strip.left_m, strip.right_m, step_lateral + strip.edge_noise_m * 0.3)
                if coverage > 0 and strip.hole_fraction > 0:
                    scale = 1 / (12 * strip.patch_m)
                    patch_u = u * scale + strip.tile_m
                    patch = sample_texture(
                        packed, starts, noise_level, NOISE_TEXTURE, patch_u, v * scale, footprint_m * scale
                    )[2]
                    coverage *= clamp_unit(
                        (patch * 0.75 + edge_noise * 0.25 - 0.2 - 0.6 * strip.hole_fraction) * 12 + 0.5
                    )
                if coverage <= 0:
                    continue
                texture = strip.texture
                scale = 1 / strip.tile_m
                u = u * scale + strip.tile_m * 37
                v = v * light.stretch * scale + strip.tile_m * 91
                r, g, b, _ = sample_texture(packed, starts, levels[texture], texture, u, v, footprint_m * scale)
                coverage *= uncovered
                red += coverage * gain * r * strip.color[0] * gains[texture, 0]
                green += coverage * gain * g * strip.color[1] * gains[texture, 1]
                blue += coverage * gain * b * strip.color[2] * gains[texture, 2]
                paved += coverage * (strip.depth_m < 0.05)
                uncovered -= coverage
                if uncovered < 0.01:
                    break
            brightness = 0.8 + 0.4 * brightness_noise
            red = red * brightness + uncovered * land[y, x, 0] / 255
            green = green * brightness + uncovered * land[y, x, 1] / 255
            blue = blue * brightness + uncovered * land[y, x, 2] / 255

            # Bars, and the shadows that they cast.
            specular = 0.0
            sun_fraction = 1 - shadows[y, x]
            for slot in range(bar_count):
                bar = bars[bar_indices[slot]]
                if not bar.start_m < ground_z < bar.end_m:
                    continue
                lateral, along, sin, cos = _to_line_coordinates(lines, bar.line, station, ground_x)
                step = _compute_norm(right_x * cos - right_z * sin, down_x * cos - down_z * sin)
                ray_slope = slope_x * cos - slope_z * sin
                half_width = bar.width_m / 2
                u = lateral - bar.offset_m - bar.lateral_slope * (ground_z - bar.start_m) - bar.raised_m * ray_slope
                shadow_offset = (light.shadow[0] * cos - light.shadow[1] * sin) * bar.height_m
                base = u + bar.height_m * ray_slope
                sun_fraction *= 1 - (1 - paved) * compute_coverage(
                    base, min(shadow_offset, 0) - half_width, max(shadow_offset, 0) + half_width, step
                )
                # Mirrored so that the visible side has negative u: the head, the shaded web, and then the foot.
                u = u if ray_slope > 0 else -u
                side = abs(ray_slope) * bar.height_m
                flank = (1 - paved) * compute_coverage(
                    u, -half_width - side - 0.035, max(half_width, half_width + 0.035 - side), step
                )
                web = (1 - paved) * compute_coverage(
                    u, -half_width - side * 0.8 - 0.012, -half_width - side * 0.28, step
                )
                top = compute_coverage(u, -half_width, half_width, step)
                polished = compute_coverage(
                    u, -half_width * bar.polished_fraction, half_width * bar.polished_fraction, step
                )
                flank = max(flank - top * (1 - paved), 0)
                transmitted = 1 - top - flank
                face = max(flank - 0.5 * web, 0) * brightness
                red = red * transmitted + bar.side[0] * face + bar.top_color[0] * (top - polished * 0.7)
                green = green * transmitted + bar.side[1] * face + bar.top_color[1] * (top - polished * 0.7)
                blue = blue * transmitted + bar.side[2] * face + bar.top_color[2] * (top - polished * 0.7)
                specular = specular * transmitted + polished * (0.9 + 0.35 * math.sin(along * 0.11 + bar.offset_m * 3))
                sun_fraction += (1 - shadows[y, x] - sun_fraction) * top

            # Light and haze.
            daylight_fraction = daylight[min(max(int(station), 0), len(daylight) - 1)]
            headlight = compute_headlight(light.headlight, light.headlight_range_m, depth, (x / width - 0.5) * depth)
            transmittance = compute_transmittance(depth, light.visibility_m)
            for channel, albedo in enumerate((red, green, blue)):
                radiance = albedo * (
                    (light.ambient[channel] + light.sun[channel] * sun_fraction) * daylight_fraction + headlight
                )
                radiance += (
                    specular * light.specular[channel] * (0.25 + 0.75 * daylight_fraction) * (1 - 0.25 * shadows[y, x])
                )
                canvas[y, x, channel] += transparency * (
                    radiance * transmittance + light.haze[channel] * (1 - transmittance) * daylight_fraction
                )
