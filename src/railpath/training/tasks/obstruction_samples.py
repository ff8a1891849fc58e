"""Training strips for the obstruction network, and their targets."""

from dataclasses import replace

import cv2
import numpy as np

from railpath.geometry.polylines import RAIL_HEAD_M, STANDARD_GAUGE_M, compute_normals, compute_norms
from railpath.geometry.route_strip import CLOSE_UP_ZOOM, STRIP_SIZE, RouteStrip
from railpath.models.obstructions.channels import (
    CAB_OBSTRUCTION,
    CHANNEL_COUNT,
    OVERHEAD_CHANNELS,
    OVERHEAD_GAUGE_PX,
    STRIDE,
)
from railpath.randomness import RandomGenerator
from railpath.render.obstacle_sprites import LEAF_COLORS, create_sprite
from railpath.structures.arrays import Array, Image
from railpath.structures.obstacle import OBSTRUCTION_LABEL, Obstacle
from railpath.structures.scene import Scene
from railpath.training.transforms.pasting import (
    PasteSources,
    blend_sprite,
    choose_sprite,
    create_ground_decal,
    paste_object,
    resize_sprite,
)
from railpath.training.transforms.photometric import augment_image

RAIL_SPACING_M = STANDARD_GAUGE_M + RAIL_HEAD_M
MAX_FOULING_GAP_M = 1.4
MIN_CLEAR_GAP_M = 1.9
"""From the centerline to the nearer side of a pasted object. None is pasted between the two."""
CAB_OBJECT_PROBABILITY = 0.65

Sample = tuple[Image, np.ndarray, np.ndarray]
"""A strip (H, W, 3), then targets and loss weights (channels, H/2, W/2) as uint8 from 0 to 255."""


def sample_cab_strip(rng: RandomGenerator, scene: Scene, image: Image, sources: PasteSources) -> Sample:
    """A strip along one route of `scene`, in which its labelled obstacles and any pasted ones are the targets."""
    path_index = rng.randrange(len(scene.paths)) if scene.paths else None
    strip = None if path_index is None else RouteStrip.along(scene.paths[path_index], scene.height)
    if path_index is None or strip is None:
        return pack_sample(np.zeros((*STRIP_SIZE[::-1], 3), np.uint8), slice(0), [], [])
    if strip.is_close_up(scene.width) and rng.bernoulli(0.6):
        strip = RouteStrip.along(scene.paths[path_index], scene.height, CLOSE_UP_ZOOM) or strip
    image = image.copy()
    target, ignored = _rasterize_obstacles(scene, path_index)
    route_rows = np.flatnonzero(strip.rows >= strip.end_row)
    has_object = rng.bernoulli(CAB_OBJECT_PROBABILITY)
    # Things are pasted from far to near, so that near ones occlude far ones.
    foot_rows = sorted(rng.choices(route_rows.tolist(), k=rng.choice([0, 0, 1, 2, 3]) + has_object))
    object_index = rng.randrange(len(foot_rows)) if has_object else None
    end_row = strip.end_row
    for index, strip_row in enumerate(foot_rows):
        if index == object_index:
            _paste_on_route(rng, image, target, strip, strip_row, sources, fouls=True)
            # A detected route often ends at the object that hides it.
            end_row = strip.rows[strip_row] - rng.uniform(-0.1, 0.4) * strip.gauges_px[strip_row]
        elif strip.zoom == 1 and rng.bernoulli(0.25):
            _paste_on_route(rng, image, ignored, strip, strip_row, sources, fouls=False)
        else:
            _paste_decal_on_route(rng, image, strip, strip_row, sources.photograph)
    if not has_object:
        end_row = strip.rows[rng.choice(route_rows[: len(route_rows) // 2 + 1].tolist())]
    strip = _perturb_strip(rng, scene, path_index, end_row if rng.bernoulli(0.3) else 0, strip.zoom) or strip
    pixels = augment_image(rng, strip.resample(image), rng.choose_weighted(obstructions=2, none=1))
    weight = np.maximum(255 - strip.resample(ignored), strip.resample(target))
    sample = pack_sample(pixels, slice(CAB_OBSTRUCTION, CAB_OBSTRUCTION + 1), [strip.resample(target)], [weight])
    return _mirror_sample(sample) if rng.bernoulli(0.5) else sample


def _rasterize_obstacles(scene: Scene, path_index: int) -> tuple[Image, Image]:
    """Returns the mask of the labelled obstacles that foul a route, and the mask of pixels whose class is unknown."""
    target = np.zeros((scene.height, scene.width), np.uint8)
    ignored = np.zeros_like(target)
    for obstacle in scene.obstacles:
        if obstacle.label == OBSTRUCTION_LABEL:
            continue
        status = obstacle.paths[path_index].status if obstacle.paths else "fouls"
        left, top, right, bottom = obstacle.box.round().astype(int).tolist()
        if status != "clear":
            cv2.rectangle(ignored, (left, top), (right, bottom), 255, cv2.FILLED)
        if status == "fouls":
            cv2.fillPoly(target, [_get_outline(obstacle).round().astype(np.int32)], 255)
    return target, ignored


def _get_outline(obstacle: Obstacle) -> Array:
    """Without a mask, the ellipse within the box is taken for the object."""
    if obstacle.outline is not None:
        return obstacle.outline
    angles = np.linspace(0, 2 * np.pi, 24)
    corner, opposite = obstacle.box.reshape(2, 2)
    return corner + (opposite - corner) * (1 + np.column_stack([np.cos(angles), np.sin(angles)])) / 2


def _paste_on_route(
    rng: RandomGenerator,
    image: Image,
    mask: Image,
    strip: RouteStrip,
    strip_row: int,
    sources: PasteSources,
    fouls: bool,
) -> None:
    px_per_m = strip.gauges_px[strip_row] / RAIL_SPACING_M / strip.zoom
    sprite, size_m = choose_sprite(rng, sources)
    scale = max(size_m * px_per_m, 5) / max(sprite.shape[:2])
    sprite = resize_sprite(sprite, sprite.shape[1] * scale, sprite.shape[0] * scale * rng.triangular(0.35, 1.3, 1))
    height, width = sprite.shape[:2]
    if fouls:
        reach_px = MAX_FOULING_GAP_M * px_per_m + 0.4 * width
        offset_px = rng.triangular(-reach_px, reach_px, 0) if rng.bernoulli(0.6) else rng.uniform(-reach_px, reach_px)
    else:
        offset_px = rng.sample_sign() * (rng.uniform(MIN_CLEAR_GAP_M, 2.3) * px_per_m + width / 2)
    left = strip.centers[strip_row] + offset_px - width / 2
    paste_object(rng, image, sprite, left, strip.rows[strip_row] - height, mask if fouls else None, cab=True)


def _paste_decal_on_route(
    rng: RandomGenerator, image: Image, strip: RouteStrip, strip_row: int, photograph: Image
) -> None:
    gauge_px = strip.gauges_px[strip_row]
    decal, width_m = create_ground_decal(rng, photograph)
    width_px = min(width_m * gauge_px / RAIL_SPACING_M, image.shape[1])
    # The sine of the angle at which the ground is seen, for a typical lens and camera height.
    foreshortening = min(2 * gauge_px / image.shape[1], 0.6)
    decal = resize_sprite(
        decal, width_px, width_px * len(decal) / decal.shape[1] * foreshortening * rng.uniform(0.5, 1.5)
    )
    decal[..., :3] *= min(cv2.mean(image[::16, ::16])[1] / 110, 1)
    left = strip.centers[strip_row] + rng.gauss(0, 0.08 if width_m < 0.6 else 0.5) * gauge_px - width_px / 2
    top = strip.rows[strip_row] - len(decal)
    # The rails stay visible above what is flat, and an object hides them.
    rows = top + np.arange(len(decal))
    centers, gauges_px = (np.interp(rows, strip.rows, values)[:, None] for values in (strip.centers, strip.gauges_px))
    rail_distances = abs(abs(left + np.arange(decal.shape[1]) - centers) / gauges_px - 0.5)
    if decal[..., :3].max() > 0.05:
        decal *= (rail_distances * 25 - 1).clip(0, 1).astype(np.float32)[..., None]
    blend_sprite(image, decal, left, top)


def _perturb_strip(
    rng: RandomGenerator, scene: Scene, path_index: int, end_row: float, zoom: float
) -> RouteStrip | None:
    """The strip along a route that deviates as a detected one does, and ends at `end_row` at the latest."""
    path = scene.paths[path_index]
    first_index = rng.randrange(len(path.left) // 3 + 1) if rng.bernoulli(0.2) else 0
    half_gauges = (path.right - path.left) / 2 * rng.log_uniform(0.9, 1.12)
    centers = path.center + half_gauges * np.linspace(rng.gauss(0, 0.04), rng.gauss(0, 0.15), len(path.left))[:, None]
    is_kept = (np.arange(len(centers)) >= first_index) & (centers[:, 1] >= end_row)
    if is_kept.sum() < 2:
        return None
    route = replace(path, left=(centers - half_gauges)[is_kept], right=(centers + half_gauges)[is_kept])
    return RouteStrip.along(route, scene.height, zoom)


def sample_overhead_strip(rng: RandomGenerator, scene: Scene, image: Image, sources: PasteSources) -> Sample:
    """A strip along one track. Trains and hidden track come from the labels, and vegetation from its color."""
    if not scene.tracks:
        return pack_sample(np.zeros((*STRIP_SIZE[::-1], 3), np.uint8), slice(0), [], [])
    track = rng.choice(scene.tracks)
    point_index = rng.randrange(len(track.center))
    gauge_px = float(compute_norms(track.right - track.left).mean())
    across = compute_normals(track.center)[point_index] * rng.sample_sign() * gauge_px / OVERHEAD_GAUGE_PX
    across *= rng.log_uniform(0.7, 1.2)
    axes = np.column_stack([across, across[::-1] * (-1, 1) * rng.sample_sign()])
    origin = track.center[point_index] - axes @ (np.array(STRIP_SIZE) / 2 + (rng.gauss(0, 2), 0))

    def warp(source: Image) -> Image:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(source, np.column_stack([axes, origin]), STRIP_SIZE, flags=flags)

    pixels = warp(image)
    visible, hidden, vehicle, near_vehicle = map(warp, _rasterize_track_bands(scene, gauge_px))
    red, green, blue = cv2.split(cv2.blur(pixels, (7, 7)).astype(np.float32))
    greenness = (2 * green - red - blue) / (red + green + blue + 30)
    is_green = greenness > 0.09
    is_hidden = (hidden > 0) & (near_vehicle == 0)
    vegetation = np.uint8(255) * (is_green & (near_vehicle == 0))
    cover = np.uint8(255) * (is_hidden & (greenness < 0.03))
    # Green within a visible track is grass or weeds as often as a bush.
    vegetation_weight = np.uint8(255) * (
        (is_green & (visible == 0)) | ((greenness < 0.03) & ~is_hidden) | (vehicle > 0)
    )
    obstruction = np.zeros_like(vehicle)
    bushes = np.zeros_like(vehicle)
    blur_px = rng.uniform(0.3, 0.6) * OVERHEAD_GAUGE_PX / gauge_px
    for _ in range(rng.choice([0, 1, 2, 3, 4])):
        paste_from_above(rng, pixels, obstruction, bushes, sources.photograph, blur_px)
    vehicle_weight = np.maximum(255 - near_vehicle, vehicle)
    if "trains" not in scene.extra:
        # These labels do not tell a train from a roof.
        vehicle_weight = visible
        cover[:] = 0
    pasted = np.maximum(obstruction, bushes)
    is_inside = warp(np.full(image.shape[:2], 255, np.uint8))
    targets = [obstruction, np.maximum(cv2.subtract(vegetation, pasted), bushes), vehicle, cover]
    weights = [
        is_inside,
        np.maximum(vegetation_weight, pasted),
        vehicle_weight,
        np.maximum(np.maximum(visible, cover), vehicle),
    ]
    return pack_sample(augment_image(rng, pixels, "survey"), OVERHEAD_CHANNELS, targets, weights)


def _rasterize_track_bands(scene: Scene, gauge_px: float) -> list[Image]:
    """Returns masks of visible track, hidden track, standing trains, and a margin around those trains."""
    visible, hidden, vehicle, near_vehicle = (np.zeros((scene.height, scene.width), np.uint8) for _ in range(4))
    for track in scene.tracks:
        seen = np.ones(len(track.left), bool) if track.seen is None else track.seen
        steps = np.stack([track.center[:-1], track.center[1:]], axis=1).round().astype(np.int32)
        cv2.polylines(visible, list(steps[seen[:-1] & seen[1:]]), False, 255, round(1.6 * gauge_px))
        cv2.polylines(hidden, list(steps[~seen[:-1] & ~seen[1:]]), False, 255, round(1.4 * gauge_px))
    for train in scene.extra.get("trains", []):
        line = (np.array(train) * (scene.width, scene.height)).round().astype(np.int32)
        cv2.polylines(vehicle, [line], False, 255, round(1.5 * gauge_px))
        cv2.polylines(near_vehicle, [line], False, 255, round(2.8 * gauge_px))
    return [cv2.subtract(visible, near_vehicle), hidden, vehicle, near_vehicle]


def paste_from_above(
    rng: RandomGenerator, pixels: Image, obstruction: Image, bushes: Image, photograph: Image, blur_px: float
) -> None:
    kind = rng.choose_weighted(rock=3, box=4, beam=2, heap=1, lump=2, bush=5, decal=4)
    if kind == "decal":
        sprite, size_m = create_ground_decal(rng, photograph)
    else:
        sprite = create_sprite(rng, rng.choice(["heap", "lump", "rock"]) if kind == "bush" else kind, photograph)
        size_m = rng.log_uniform(1.8, 4) if kind in ("beam", "heap") else rng.log_uniform(0.8, 3.5)
    if kind == "bush":
        shading = sprite[..., :3].mean(axis=2, keepdims=True)
        leaf_color = np.array(rng.jitter_color(rng.choice(LEAF_COLORS), 0.25), np.float32)
        sprite = np.dstack([shading / shading.max() * 1.5 * leaf_color, sprite[..., 3]])
    scale = size_m * OVERHEAD_GAUGE_PX / RAIL_SPACING_M / max(sprite.shape[:2])
    sprite = resize_sprite(sprite, sprite.shape[1] * scale, sprite.shape[0] * scale)
    side = round(np.hypot(*sprite.shape[:2])) + 6
    center = np.array(sprite.shape[1::-1]) / 2
    rotation = cv2.getRotationMatrix2D(center.tolist(), rng.uniform(0, 360), 1)
    rotation[:, 2] += side / 2 - center
    sprite = cv2.GaussianBlur(cv2.warpAffine(sprite, rotation, (side, side)), (0, 0), blur_px)
    left = STRIP_SIZE[0] / 2 + rng.gauss(0, 0.9) * OVERHEAD_GAUGE_PX - side / 2
    top = rng.uniform(0, STRIP_SIZE[1]) - side / 2
    if kind == "decal":
        blend_sprite(pixels, sprite * np.float32(0.6), left, top)
    else:
        paste_object(rng, pixels, sprite, left, top, bushes if kind == "bush" else obstruction, cab=False)


def pack_sample(pixels: Image, channels: slice, target_masks: list[Image], weight_masks: list[Image]) -> Sample:
    """The channels of the other view get a weight of 0."""
    size = (STRIP_SIZE[0] // STRIDE, STRIP_SIZE[1] // STRIDE)
    targets = np.zeros((CHANNEL_COUNT, *size[::-1]), np.uint8)
    weights = np.zeros_like(targets)
    for maps, masks in ((targets, target_masks), (weights, weight_masks)):
        for channel, mask in zip(maps[channels], masks, strict=True):
            channel[:] = cv2.resize(mask, size, interpolation=cv2.INTER_AREA)
    return pixels, targets, weights


def _mirror_sample(sample: Sample) -> Sample:
    pixels, targets, weights = sample
    return pixels[:, ::-1].copy(), targets[..., ::-1].copy(), weights[..., ::-1].copy()
