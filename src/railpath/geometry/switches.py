"""Where the routes of a cab scene diverge at its switches, and which of them is set."""

from dataclasses import replace

import numpy as np

from railpath.geometry.polylines import interpolate_x_at_rows
from railpath.structures.arrays import Array
from railpath.structures.scene import Path, Scene, Side, Switch

DIVERGED_GAUGES = 0.5
"""The distance between two routes from which they count as diverged."""
EDGE_GAUGES = 0.12
"""A switch point within this distance of the routes' near end represents tips that are out of view."""
_NEAR_TO_FAR = np.linspace(1, 0, 96) ** 2


def find_common_rows(paths: list[Path]) -> Array:
    """Returns rows that all `paths` span, from near to far, and denser towards the far end."""
    top = max(path.left[-1, 1] for path in paths)
    bottom = max(min(path.left[0, 1] for path in paths), top + 1)
    return top + (bottom - top) * _NEAR_TO_FAR


def sample_centers(paths: list[Path], rows: Array) -> Array:
    """Returns the center column of each of `paths` at each of `rows`."""
    return np.array([interpolate_x_at_rows(path.center, rows) for path in paths])


def sample_gauges(path: Path, rows: Array) -> Array:
    """Returns the distance between the rails in pixels, along each of `rows`."""
    return np.maximum(interpolate_x_at_rows(path.right, rows) - interpolate_x_at_rows(path.left, rows), 1)


def find_divergence_row(paths: list[Path], separation_gauges: float = DIVERGED_GAUGES) -> float:
    """Returns the nearest row where the outermost `paths` are `separation_gauges` apart, or else farthest apart."""
    rows = find_common_rows(paths)
    spread_gauges = np.ptp(sample_centers(paths, rows), axis=0) / sample_gauges(paths[0], rows)
    return float(rows[np.argmax(np.minimum(spread_gauges, separation_gauges))])


def are_tips_visible(scene: Scene, switch: Switch) -> bool:
    """Returns True if the switch's point lies more than `EDGE_GAUGES` above the near end of its routes."""
    path = scene.paths[switch.paths[0]]
    gauge_px = path.right[0, 0] - path.left[0, 0]
    return bool(switch.point[1] < path.left[0, 1] - EDGE_GAUGES * gauge_px)


def split_branches(scene: Scene, switch: Switch) -> tuple[list[int], list[int]]:
    """Returns the indices of the routes that go left at `switch`, and of those that go right."""
    if len(switch.paths) < 2:
        return list(switch.paths), []
    paths = [scene.paths[index] for index in switch.paths]
    columns = sample_centers(paths, np.array([find_divergence_row(paths)]))[:, 0]
    order = columns.argsort()
    split = np.diff(columns[order]).argmax() + 1
    indices = np.array(switch.paths)[order].tolist()
    return sorted(indices[:split]), sorted(indices[split:])


def get_branch_side(scene: Scene, switch: Switch, path_index: int) -> Side:
    """Returns the side that the route at `path_index` takes at `switch`."""
    return "left" if path_index in split_branches(scene, switch)[0] else "right"


def mark_set_route(scene: Scene) -> Scene:
    """Returns `scene` with `set` on the one route, if any, for which all its switches are set.

    Routes that the blades lead away from come last. So the set route is first, and while a farther switch is unread,
    the first route is still right as far as that switch.
    """
    excluded: set[int] = set()
    unread: set[int] = set()
    for switch in scene.switches:
        if switch.set is None:
            unread.update(switch.paths)
        else:
            left, right = split_branches(scene, switch)
            excluded.update(right if switch.set == "left" else left)
    order = sorted(range(len(scene.paths)), key=excluded.__contains__)
    possible = [index for index in order if index not in excluded]
    is_known = len(possible) == 1 and possible[0] not in unread
    paths = [replace(path, set=is_known and index == possible[0]) for index, path in enumerate(scene.paths)]
    return select_paths(replace(scene, paths=paths), order)


def select_paths(scene: Scene, indices: list[int]) -> Scene:
    """Returns `scene` with only the routes at `indices`, in that order, and the switches where they still diverge."""
    switches = [
        replace(switch, paths=sorted(indices.index(index) for index in switch.paths if index in indices))
        for switch in scene.switches
        if set(indices).issuperset(switch.paths) or all(map(set(indices).intersection, split_branches(scene, switch)))
    ]
    return replace(scene, paths=[scene.paths[index] for index in indices], switches=switches)


def get_other_branch(scene: Scene, switch: Switch, path_index: int) -> list[int]:
    """Returns the indices of the routes that take the other side of `switch` than the route at `path_index`."""
    left, right = split_branches(scene, switch)
    return right if path_index in left else left


def clear_set_route(scene: Scene) -> Scene:
    """Returns `scene` with no route marked `set`."""
    return replace(scene, paths=[replace(path, set=False) for path in scene.paths])
