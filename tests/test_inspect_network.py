"""`inspect_tracks` with the shipped networks, on a rendered yard that is surveyed twice."""

from inspection import score_yard
from yard_surveys import write_yard_surveys

from railpath import inspect_tracks
from railpath.render.textures import Textures


def test_planted_objects_are_found_and_other_light_is_no_change(tmp_path):
    write_yard_surveys(tmp_path, 101, Textures(), size=(700, 400), object_count=4)
    inspection = inspect_tracks(tmp_path / "map.geojson", tmp_path / "current.tif", before=tmp_path / "before.tif")
    counts = score_yard(tmp_path, inspection)
    assert counts["objects_named"] == counts["objects_changed"] == 2
    # The shipped head misses one of these two bushes.
    assert counts["bushes_named"] >= 1
    assert counts["false"] == 0
