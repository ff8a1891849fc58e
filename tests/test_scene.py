import json

import numpy as np
import pytest
from helpers import build_layout, create_facing_branch, label_layout

from railpath import Junction, Scene, check_clearance


def full_scene():
    scene = label_layout(build_layout(create_facing_branch(12)))
    scene.junctions = [Junction("switch", np.array([320.0, 200]), [0, 1])]
    for index, path in enumerate(scene.paths):
        path.id = 7 + index
        path.seen = np.arange(len(path.left)) > 3
        path.ground_m = np.ones((len(path.left), 3))
        path.sight_m = 80.0
    scene.paths[1].radius_m = -190.0
    scene.switches[0].set = "left"
    scene.extra["groups"] = ["night"]
    return check_clearance(scene, [[300, 200, 340, 300]])


def test_a_record_gives_back_all_that_was_written():
    record = json.loads(json.dumps(full_scene().to_dict()))
    again = Scene.from_dict(record)
    assert [obstacle.status for obstacle in again.obstacles] == ["fouls"]
    assert set(again.extra) == {"groups", "half_width_gauges"}
    written_again = again.to_dict()
    for rails in (*record["tracks"], *record["paths"], *written_again["tracks"], *written_again["paths"]):
        # The center is worked out anew from the rounded rails.
        del rails["center"]
    assert written_again == record


def test_a_record_of_release_0_4_opens_whole():
    rails = {"score": 0.9, "left": [[1, 9], [4, 1]], "right": [[9, 9], [6, 1]], "center": [[5, 9], [5, 1]]}
    verdict = {"status": "near", "offset_m": 2.0, "distance_m": None}
    record = {
        "version": 1,
        "width": 10,
        "height": 10,
        "view": "cab",
        "tracks": [rails | {"id": 3}],
        "paths": [rails, rails],
        "switches": [{"point": [5, 5], "paths": [0, 1]}],
        "obstacles": [{"box": [1, 2, 3, 4], "status": "near", "paths": [verdict, verdict]}],
    }
    scene = Scene.from_dict(record)
    assert (scene.tracks[0].id, [path.id for path in scene.paths], scene.switches[0].set) == (3, [0, 1], None)
    assert scene.obstacles[0].paths[1].offset_m == 2


def test_seen_must_match_the_points():
    record = full_scene().to_dict()
    record["paths"][0]["seen"].pop()
    with pytest.raises(ValueError, match="seen has"):
        Scene.from_dict(record)
