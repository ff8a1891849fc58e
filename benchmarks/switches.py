"""Measures blade reading and `set` on rendered stills, and on rendered rides through a switch.

python benchmarks/switches.py [--stills 1000] [--plain 200] [--rides 100] [--seed SEED] [--cache DIRECTORY]
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path as FilePath

import numpy as np

from railpath import Detector, Scene
from railpath.evaluation.evaluation import evaluate_scenes
from railpath.geometry.polylines import compute_norms
from railpath.geometry.switches import (
    are_tips_visible,
    find_divergence_row,
    sample_centers,
    sample_gauges,
    split_branches,
)
from railpath.io.sources.images import read_image, write_image
from railpath.render.ground_truth import GroundTruthBuilder
from railpath.render.rasterizer import Rasterizer
from railpath.render.scene_setup import Stage
from railpath.render.stage import CAB_SIGHT_M, build_stage
from railpath.render.textures import Textures
from railpath.structures.arrays import Array, Image
from railpath.structures.scene import Path

SEED = 919_000
"""No shipped weights were trained on it, and no threshold was chosen on it."""
SIZE = (960, 540)
MIN_GAUGE_PX = 30
APPROACH_M = 25
EVALUATED_M = 15
SPEED_M_S = 12
FRAME_RATE = 12

Stills = Iterator[tuple[Image, Scene]]
Ride = Iterator[tuple[float, Image, Scene]]
"""Each frame comes with its distance to the toe in metres."""


def build_labels(stage: Stage, z_m: float, hidden: Array | None = None) -> Scene:
    sight_m = min(CAB_SIGHT_M, 2.5 * stage.world.light.visibility_m)
    return GroundTruthBuilder(stage.world.layout, stage.create_camera(z_m, SIZE), hidden, sight_m).build_scene(
        "cab", stage.route
    )


def has_near_toe(target: Scene) -> bool:
    """Returns True if the nearest switch has its toe in the image, at a gauge of `MIN_GAUGE_PX` or more."""
    if not target.switches:
        return False
    switch = target.switches[0]
    gauge_px = sample_gauges(target.paths[switch.paths[0]], switch.point[1:]).item()
    return are_tips_visible(target, switch) and gauge_px >= MIN_GAUGE_PX


def has_one_route(target: Scene) -> bool:
    return len(target.paths) == 1


def render_stills(seed: int, is_kept: Callable[[Scene], bool], cache: FilePath | None) -> Stills:
    """Yields the stills whose labels pass `is_kept`, reading from and adding to `cache`."""
    directory = cache and cache / f"{seed}-{is_kept.__name__}"
    indices = sorted(int(file.stem) for file in directory.glob("*.json")) if directory else []
    for index in indices:
        record = json.loads((directory / f"{index}.json").read_text())
        yield read_image(directory / f"{index}.png"), Scene.from_dict(record)
    textures = Textures(seed=seed)
    for index in count(max(indices, default=-1) + 1):
        stage = build_stage("cab", f"{seed} {index}", textures, SIZE)
        # Labels alone are fast, and reject most scenes before they are rasterized.
        if not is_kept(build_labels(stage, 0)):
            continue
        image, hidden = Rasterizer(stage.world).render_image(stage.create_camera(0, SIZE))
        if is_kept(target := build_labels(stage, 0, hidden)):
            if directory:
                write_image(image, directory / f"{index}.png")
                (directory / f"{index}.json").write_text(json.dumps(target.to_dict()))
            yield image, target


def classify_reading(target: Scene, predicted: Scene) -> str:
    """Returns the outcome for the nearest switch."""
    switch = target.switches[0]
    if not predicted.switches:
        return "missed"
    nearest = min(predicted.switches, key=lambda other: compute_norms(other.point - switch.point))
    if nearest.set is None:
        return "unread"
    return "correct" if nearest.set == switch.set else "wrong"


def classify_set_route(target: Scene, predicted: Scene) -> str:
    """A set route is wrong if `railpath eval` says so, or if it takes the other branch at the nearest switch."""
    if not any(path.set for path in predicted.paths):
        return "unset"
    is_wrong = evaluate_scenes([target], [predicted]).groups["all"].get("set_wrong")
    return "wrong" if is_wrong or not takes_set_branch(target, predicted.paths[0]) else "correct"


def takes_set_branch(target: Scene, route: Path) -> bool:
    """Returns True if `route` is on the train's track, and takes the set branch at the nearest switch."""
    own = target.paths[0]
    if not target.switches:
        row = own.left[:1, 1]
        return bool(np.ptp(sample_centers([own, route], row)) < sample_gauges(own, row).item() / 2)
    left, right = split_branches(target, target.switches[0])
    other = target.paths[(right if 0 in left else left)[0]]
    row = np.array([find_divergence_row([own, other], 0.8)])
    own_x, other_x, route_x = sample_centers([own, other, route], row)[:, 0]
    return bool(abs(route_x - own_x) < abs(other_x - own_x) / 2)


def render_rides(seed: int) -> Iterator[Ride]:
    """Yields rides that each approach one facing toe."""
    textures = Textures(seed=seed)
    for index in count():
        stage = build_stage("cab", f"{seed} {index} ride", textures, SIZE, ride_m=60)
        turnouts = stage.world.layout.list_turnouts()
        toes_m = [each.toe_m for each in turnouts if each.direction > 0 and each.trunk == stage.route[0][0]]
        if toes_m:
            yield render_approach(stage, min(toes_m))


def render_approach(stage: Stage, toe_m: float) -> Ride:
    rasterizer = Rasterizer(stage.world)
    for distance_m in np.arange(APPROACH_M, 0, -SPEED_M_S / FRAME_RATE).tolist():
        image, hidden = rasterizer.render_image(stage.create_camera(toe_m - distance_m, SIZE))
        yield distance_m, image, build_labels(stage, toe_m - distance_m, hidden)


def keeps_set_route_first(detector: Detector, frames: Ride) -> bool:
    tracker = detector.tracker()
    for index, (distance_m, image, target) in enumerate(frames):
        paths = tracker(image, index / FRAME_RATE).paths
        if distance_m <= EVALUATED_M and target.paths and not (paths and takes_set_branch(target, paths[0])):
            return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stills", type=int, default=1000)
    parser.add_argument("--plain", type=int, default=200)
    parser.add_argument("--rides", type=int, default=100)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--cache", type=FilePath, help="keeps the rendered stills for the next run")
    options = parser.parse_args()
    detector = Detector("cab", threads=1)
    stills = islice(render_stills(options.seed, has_near_toe, options.cache), options.stills)
    results = [(target, detector(image)) for image, target in stills]
    print("nearest switch:", dict(Counter(classify_reading(*result) for result in results)))
    print("set route:", dict(Counter(classify_set_route(*result) for result in results)))
    stills = islice(render_stills(options.seed, has_one_route, options.cache), options.plain)
    plain = [scene for image, _ in stills if (scene := detector(image)).paths]
    print(f"one route, marked set: {sum(scene.paths[0].set for scene in plain)} of {len(plain)} with a detected route")
    rides = islice(render_rides(options.seed), options.rides)
    held_count = sum(keeps_set_route_first(detector, frames) for frames in rides)
    print(f"rides with the set route first over the last {EVALUATED_M} m: {held_count} of {options.rides}")


if __name__ == "__main__":
    main()
