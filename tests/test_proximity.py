import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from railpath.geometry.proximity import find_pairs_among, find_pairs_within


def sample_points(rng, count):
    """Centered on the origin, so that some coordinates are negative."""
    return rng.uniform(-100, 100, count) + 1j * rng.uniform(-100, 100, count)


@given(st.integers(0, 1000), st.floats(0.5, 400), st.sampled_from([150, 300]))
def test_pairs_match_brute_force(seed, max_radius_px, point_count):
    """The two values of point_count lie on both sides of MAX_BRUTE_FORCE_PAIRS."""
    rng = np.random.default_rng(seed)
    queries = sample_points(rng, 40)
    points = sample_points(rng, point_count)
    radius_px = rng.uniform(0, max_radius_px, len(queries))
    expected = np.argwhere(abs(queries[:, None] - points) <= radius_px[:, None])
    assert sorted(np.transpose(find_pairs_within(queries, points, radius_px)).tolist()) == expected.tolist()


def test_each_pair_is_returned_once_at_large_coordinates():
    points = 900_000 + 900_000j + np.array([0, 3j, 3j, *range(50, 1000, 10)])
    assert sorted(np.transpose(find_pairs_among(points, 3)).tolist()) == [[0, 1], [0, 2], [1, 2]]
