"""The shipped cab model in scenarios that cause missed or false routes."""

import json
from itertools import islice

import numpy as np
import pytest

from railpath.geometry.switches import sample_centers, sample_gauges
from railpath.io.sources.images import read_image


def follows_route(path, route):
    """Returns True if `path` is within half a gauge of the two nearest points of the labelled `route`."""
    x, rows = np.array(route["center"][:2], float).T
    return bool((abs(sample_centers([path], rows)[0] - x) < np.array(route["gauge"][:2]) / 2).all())


def list_hard_frames(data, name):
    directory = data / "real/hard-cab"
    labels = map(json.loads, (directory / "labels.jsonl").read_text().splitlines())
    frames = [(directory / label["source"], label) for label in labels if name in label["source"]]
    assert frames
    return frames


def test_a_street_tram_has_exactly_one_route(detector, data):
    for file, label in list_hard_frames(data, "tram-ride"):
        paths = detector("cab")(file).paths
        assert len(paths) == 1, file
        assert follows_route(paths[0], label["routes"][0]), file


def test_a_far_switch_is_detected_with_its_setting(detector, data):
    [(file, _)] = list_hard_frames(data, "utrecht-004")
    assert [switch.set for switch in detector("cab")(file).switches] == ["right"]


def test_the_road_at_a_level_crossing_gives_no_route(detector, data):
    files = sorted((data / "real/unlabelled").glob("cab-crossing-*"))
    assert [len(detector("cab")(file).paths) for file in files] == [1, 1]


def test_rooms_give_no_route(detector, renderer):
    rooms = islice(renderer("cab").generate_stills("room"), 6)
    assert not any(detector("cab")(image).paths for image, _ in rooms)


def test_streets_without_rails_give_no_route(detector, data):
    files = sorted((data / "real/cab/images").glob("no-rails-*"))
    assert [len(detector("cab")(file).paths) for file in files] == [0] * 10


@pytest.mark.parametrize("gray_level", [0, 60])
def test_a_route_ends_at_an_occlusion_and_is_unchanged_above_it(detector, data, gray_level):
    for file in sorted((data / "real/cab/images").glob("dutch-*"))[::6]:
        image = read_image(file).copy()
        unoccluded = detector("cab")(image).paths[0]
        height = len(image)
        image[round(0.75 * height) :] = gray_level
        occluded = detector("cab")(image).paths[0]
        assert occluded.center[0, 1] < 0.82 * height, file
        rows = np.array([0.6, 0.7]) * height
        assert (
            np.ptp(sample_centers([unoccluded, occluded], rows), axis=0) < 0.05 * sample_gauges(unoccluded, rows)
        ).all(), file
