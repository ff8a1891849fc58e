"""A wrong --view gives no tracks, or a hint."""

from dataclasses import replace

import pytest
from helpers import build_overhead_scene, run_detect, sample_straight_line, write_video

from railpath.applications.batch.views import ViewCheck
from railpath.io.formats.records import format_record
from railpath.io.sources.frame_source import create_file_source

SHORT_TRACK = build_overhead_scene(sample_straight_line((200, 200), (210, 100)))
EDGE_TO_EDGE = build_overhead_scene(sample_straight_line((200, 287), (210, 0)))


def suggest_view(prediction, file):
    check = ViewCheck(prediction.view)
    check.add_record(format_record(prediction))
    return check.suggest_view([create_file_source(file)])


@pytest.mark.parametrize(
    ("source", "prediction", "expected"),
    [
        ("cab", SHORT_TRACK, "cab"),
        ("overhead", SHORT_TRACK, None),
        ("cab", replace(SHORT_TRACK, view="cab"), None),
        # Neither result contradicts its view, so the other model does not run.
        ("cab", EDGE_TO_EDGE, None),
        ("cab", build_overhead_scene(), None),
    ],
)
def test_implausible_tracks_are_checked_with_the_other_model(tmp_path, ride, source, prediction, expected):
    video = write_video(tmp_path / "ride.mp4", [image for image, _ in ride(source)[:2]])
    assert suggest_view(prediction, video) == expected


@pytest.mark.parametrize("source", ["cab", "overhead"])
def test_the_command_hints_at_the_cab(tmp_path, data, capsys, source):
    images = sorted((data / "real" / source / "images").iterdir())[:5]
    run_detect(*images, "--json", tmp_path / "found.jsonl", view="overhead")
    assert ("Try --view cab" in capsys.readouterr().err) == (source == "cab")


def test_overhead_images_give_no_tracks_or_a_hint(data, detector):
    images = sorted((data / "real/overhead/images").iterdir())[::5]
    prediction = {image: detector("cab")(image) for image in images}
    missed_images = [image for image, scene in prediction.items() if scene.tracks and not suggest_view(scene, image)]
    assert len(missed_images) <= 1
