import json

import cv2
import numpy as np
import pytest
from helpers import build_layout, create_facing_branch, label_layout, sample_straight_line
from hypothesis import given
from hypothesis import strategies as st

from railpath import Scene
from railpath.geometry import polylines
from railpath.geometry.resizing import compute_input_size
from railpath.geometry.smoothing import Smoother
from railpath.structures import pixel_grid

sizes = st.tuples(st.integers(1, 8000), st.integers(1, 8000))
coordinates = st.floats(-500, 500)


@given(sizes, sizes)
def test_rescaling_preserves_the_image_corners(old_size, new_size):
    corners = np.array([[-0.5, -0.5], [old_size[0] - 0.5, old_size[1] - 0.5]])
    assert pixel_grid.rescale_points(corners, old_size, new_size) == pytest.approx(
        np.array([[-0.5, -0.5], np.array(new_size) - 0.5])
    )


@given(sizes)
def test_the_input_size_has_a_nearly_constant_area(size):
    width, height = compute_input_size(size, 640 * 352)
    assert width % 32 == height % 32 == 0
    assert 0.8 < width * height / (640 * 352) < 1.2


@given(coordinates, st.floats(-3, 3))
def test_lines_are_extrapolated_linearly(offset, slope):
    line, rows = (
        sample_straight_line((offset + 100 * slope, 100), (offset + 10 * slope, 10)),
        np.array([-50.0, 40, 300]),
    )
    assert polylines.interpolate_x_at_rows(line, rows) == pytest.approx(offset + rows * slope, abs=1e-6)
    points = np.column_stack([offset + rows * slope, rows])
    assert polylines.project_onto_polyline(line, points + 7 * polylines.compute_normals(line)[0]) == pytest.approx(
        points, abs=1e-6
    )


@given(coordinates, coordinates, st.integers(0, 1000))
def test_smoothing_preserves_separate_lines_and_fills_gaps(first, second, seed):
    lines = np.r_[first + 2.0 * np.arange(20), second - 3.0 * np.arange(20)]
    weights, stiffness = np.ones(40), np.full(40, 100.0)
    stiffness[18:20] = 0
    unseen = np.random.default_rng(seed).choice(40, 10, replace=False)
    weights[unseen] = 0
    assert Smoother(stiffness)(np.where(weights, lines, 999), weights) == pytest.approx(lines, abs=1e-5)


@given(coordinates, coordinates)
def test_the_clipped_polygon_has_the_area_of_the_mask(near, far):
    left = sample_straight_line((near, 300), (far, -80))
    mask = np.zeros((200, 300), np.uint8)
    pixel_grid.fill_between_rails(mask, left, left + np.array([90, 0]))
    outline = polylines.clip_rail_polygon(left, left + np.array([90, 0]), (300, 200))
    assert pixel_grid.is_inside_image(outline, (300, 200), 1e-6).all()
    assert (cv2.contourArea(outline.astype("f4")) if len(outline) else 0) == pytest.approx(mask.sum(), abs=500)


def test_a_record_round_trips_with_extra_keys():
    record = json.loads(json.dumps(label_layout(build_layout(create_facing_branch(12))).to_dict())) | {
        "groups": ["yard"]
    }
    restored = Scene.from_dict(record).to_dict()
    assert restored.keys() == record.keys()
    assert restored["switches"] == record["switches"]
    assert [path["left"] for path in restored["paths"]] == [path["left"] for path in record["paths"]]
