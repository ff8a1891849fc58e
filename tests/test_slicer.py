from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from railpath.inference import slicer
from railpath.inference.backends import Backend
from railpath.structures.maps import Maps
from railpath.structures.pixel_grid import rescale_points


@pytest.mark.parametrize("size", [(512, 288), (960, 540), (1281, 719)])
def test_a_crop_matches_its_position_on_the_canvas(size):
    image = np.zeros(size[::-1], np.float32)
    point = np.array([0.5 * size[0], 0.4 * size[1]]).round()
    image[int(point[1]), int(point[0])] = 1
    crop = slicer.crop_window(cv2.GaussianBlur(image, (0, 0), 2), (1024, 576), slicer.Window(400, 176, 320, 128))
    moments = cv2.moments(crop)
    expected = rescale_points(point, size, (1024, 576)) - (400, 176)
    assert np.array([moments["m10"], moments["m01"]]) / moments["m00"] == pytest.approx(expected, abs=0.05)


def test_an_image_beyond_the_opencv_size_limit_can_be_cropped():
    crop = slicer.crop_window(np.full((40_000, 30, 3), 9, np.uint8), (60, 80_000), slicer.Window(0, 79_000, 384, 384))
    assert (crop[:, :60] == 9).all()
    assert not crop[:, 60:].any()


@given(st.integers(2, 300), st.integers(2, 200))
def test_tiles_blend_without_seams(column_count, row_count):
    image = np.random.default_rng(0).random((4 * row_count, 4 * column_count), np.float32)

    def copy_to_maps(tile):
        return Maps(np.array([tile[::2, ::2]] * 2), np.array([tile[::4, ::4]] * 5))

    size = image.shape[::-1]
    blended = slicer.predict_windows(image, slicer.build_tile_grid(size), partial(map, copy_to_maps), Maps.empty(size))
    assert np.allclose(blended.lines, copy_to_maps(image).lines, atol=1e-5)
    assert np.allclose(blended.shape, copy_to_maps(image).shape, atol=1e-5)


def test_the_border_of_a_tile_has_little_weight():
    def predict_borders(tile):
        maps = Maps.empty(tile.shape[::-1])
        maps.lines[:, :, [0, -1]] = 1
        return maps

    size = (1000, 384)
    network = partial(map, predict_borders)
    blended = slicer.predict_windows(np.zeros(size[::-1]), slicer.build_tile_grid(size), network, Maps.empty(size))
    assert blended.lines[:, :, 1:].max() < 0.1


@given(st.integers(1, 5000))
def test_the_tile_grid_spans_the_rounded_length(length_px):
    last = slicer.build_tile_grid((length_px, 1))[-1]
    assert last.x + last.width == slicer.round_up_to_tiles(length_px) >= length_px


def test_images_run_in_batches_and_keep_their_order():
    batch_sizes = []

    def run_batch(batch):
        batch_sizes.append(len(batch))
        return {"first": batch[:, 0], "negated": -batch[:, 0]}

    count = 2 * slicer.BATCH_SIZE + 3
    outputs = list(slicer.run_batches(Backend(run_batch), (np.array([index]) for index in range(count))))
    assert outputs == [{"first": index, "negated": -index} for index in range(count)]
    assert batch_sizes == [slicer.BATCH_SIZE, slicer.BATCH_SIZE, 3]
