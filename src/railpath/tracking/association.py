"""The association step that every tracker shares: matches the detections of a frame to earlier ones."""

from collections.abc import Callable, Sequence

import numpy as np

from railpath.geometry.polylines import solve_assignment


def associate_detections[Detection, History](
    detections: Sequence[Detection],
    histories: Sequence[History],
    compute_cost: Callable[[Detection, History], float],
    max_cost: float,
) -> tuple[list[History | None], list[History]]:
    """Matches `detections` to `histories` one to one at the minimum total cost. Each match costs less than `max_cost`.

    Returns:
        The history of each detection, or None for a new one; and the unmatched histories, in their order.

    Example:
        >>> associate_detections([1.0, 9.0], [5.0, 1.2], lambda new, old: abs(new - old), max_cost=1)
        ([1.2, None], [5.0])
    """
    costs = [[compute_cost(detection, history) for history in histories] for detection in detections]
    pairs = solve_assignment(np.reshape(costs, (len(detections), len(histories))), max_cost)
    matches = [histories[pairs[index]] if index in pairs else None for index in range(len(detections))]
    unmatched = [history for index, history in enumerate(histories) if index not in pairs.values()]
    return matches, unmatched
