import csv
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from helpers import build_overhead_scene, sample_straight_line
from reviews import add_junction, create_cab_ride, create_line, project_ground_point

from railpath import Detector, InputError, Junction, Path, Scene, Switch, Track
from railpath.applications.review.events import write_events
from railpath.applications.review.ride import find_events
from railpath.io.formats import records
from railpath.structures.obstacle import Clearance, Obstacle


def list_event_kinds(scenes):
    return [event.kind for event in find_events(scenes)]


def test_plain_line_has_no_events():
    assert find_events(create_cab_ride(5)) == []


@pytest.mark.parametrize("every", [1, 4, 10])
@pytest.mark.parametrize("noise", [0, 0.12])
def test_each_junction_is_one_event(every, noise):
    scenes = create_cab_ride(26)
    add_junction(scenes, "facing", 70, noise=noise, side="left")
    add_junction(scenes, "facing", 100, noise=noise, side="right")
    add_junction(scenes, "trailing", 150, noise=noise)
    add_junction(scenes, "crossing", 200, noise=noise)
    add_junction(scenes, "facing", 250, noise=noise)
    events = find_events(scenes[::every])
    assert [(event.kind, event.set) for event in events] == [
        ("switch", "left"),
        ("switch", "right"),
        ("trailing switch", None),
        ("crossing", None),
        ("switch", None),
    ]
    passing_s = np.array([7, 10, 15, 20, 25]) - 0.42
    assert [event.end_time for event in events] == pytest.approx(passing_s, abs=0.1 + every / 10)
    assert all(event.start_frame <= event.frame <= event.end_frame for event in events)


def test_the_switch_of_a_real_ride_is_one_event(data):
    scenes = Detector("cab").stream(data / "real/unlabelled/cab-ride.mp4")
    assert [kind for kind in list_event_kinds(islice(scenes, 100)) if "switch" in kind or kind == "crossing"] == [
        "switch"
    ]


def test_an_intermittent_switch_with_changing_ids_is_one_event():
    scenes = create_cab_ride(8)
    add_junction(scenes, "facing", 70, side="left")
    for scene in scenes:
        scene.switches = [replace(switch, id=scene.frame // 10) for switch in scene.switches]
        if scene.frame % 3 == 0 or 30 < scene.frame < 45:
            scene.switches = []
            scene.junctions = []
    assert list_event_kinds(scenes) == ["switch"]


def test_a_switch_that_is_thrown_in_view_gives_its_last_setting():
    scenes = create_cab_ride(30)
    add_junction(scenes[:250], "facing", 12, speed_m_s=0, side="left")
    add_junction(scenes[250:], "facing", 12, speed_m_s=0, side="right")
    scenes[-1].switches[0].set = "left"
    assert [event.set for event in find_events(scenes)] == ["right"]


def test_junctions_that_are_not_passed_are_no_events():
    scenes = create_cab_ride(12)
    add_junction(scenes[:2], "facing", 20)
    add_junction(scenes[40:50], "trailing", 58, speed_m_s=0)
    for scene in scenes[90:]:
        scene.junctions.append(Junction("switch", project_ground_point(15, left_m=4.5), [1, 2]))
        scene.paths += [create_line(Path, left_m=4.5), create_line(Path, left_m=4.5)]
        scene.switches.append(Switch(project_ground_point(15, left_m=4.5), [1, 2]))
    assert list_event_kinds(scenes) == []


def test_a_switch_whose_branch_is_no_route_is_still_facing():
    scenes = create_cab_ride(1)
    add_junction(scenes, "trailing", 15, speed_m_s=0)
    for scene in scenes:
        scene.tracks.append(create_line(Track, 15, 25, id=1))
    assert list_event_kinds(scenes) == ["switch"]


@pytest.mark.parametrize("every", [1, 5])
def test_overhead_each_junction_is_one_event(every):
    scenes = []
    for frame in range(90):
        scene = build_overhead_scene(sample_straight_line((250, 288), (250, 0)), gauge=10)
        for kind, start_px in [("switch", 0), ("switch", -330), ("crossing", -480)]:
            if 0 <= (y := start_px + 10 * frame) < 288 and frame % 7:
                scene.junctions.append(Junction(kind, np.array([250.0, y]), [0, 1]))
        scenes.append(replace(scene, frame=frame, time=frame / 10))
    events = find_events(scenes[::every])
    assert [event.kind for event in events] == ["switch", "switch", "crossing"]
    assert [event.frame for event in events] == pytest.approx([14, 47, 62], abs=every)


def test_a_warning_is_one_event_at_its_highest_level():
    scenes = create_cab_ride(6)
    for scene in scenes[10:20] + scenes[24:30]:
        scene.warning = "stop" if scene.frame > 15 else "caution"
        status = "fouls" if scene.frame > 15 else "near"
        scene.obstacles = [Obstacle(np.array([0.0, 0, 9, 9]), [Clearance(status, 0, 31.2)], label="person")]
    scenes[50].warning = "none"
    [event] = find_events(scenes)
    assert (event.kind, event.detail) == ("warning", "stop: person at 31 m")
    assert (event.start_frame, event.frame, event.end_frame) == (10, 16, 29)
    assert find_events(replace(scene, warning=None) for scene in scenes) == [event]


def test_lost_route_low_score_and_jumps_give_intervals():
    scenes = create_cab_ride(14)
    for scene in scenes[10:20]:
        scene.paths = []
    for scene in scenes[40:50] + scenes[70:71]:
        scene.paths[0].score = 0.5
    for scene in scenes[90:100:2]:
        scene.paths = [create_line(Path, left_m=1.5)]
    for scene in scenes[120:125]:
        scene.paths[0].carried = True
    intervals = [(event.kind, event.start_frame, event.end_frame) for event in find_events(scenes)]
    assert intervals == [("lost route", 10, 19), ("doubtful", 40, 49), ("jumpy", 90, 99), ("doubtful", 120, 124)]


def test_constant_drift_and_a_change_of_order_are_no_jumps():
    drifting = [
        build_overhead_scene(sample_straight_line((50 + 8 * n, 288), (50 + 8 * n, 0)), gauge=10) for n in range(30)
    ]
    assert list_event_kinds(replace(scene, frame=n, time=n / 10) for n, scene in enumerate(drifting)) == []
    scenes = create_cab_ride(3)
    for scene in scenes:
        scene.paths.insert(scene.frame < 15, create_line(Path, left_m=3))
    assert list_event_kinds(scenes) == []


def test_stills_and_other_videos_are_not_joined():
    scenes = create_cab_ride(1)
    add_junction(scenes, "facing", 15, speed_m_s=0)
    stills = [replace(scene, source=f"{scene.frame}.jpg", frame=0, time=None) for scene in scenes[:2]]
    events = find_events([*scenes, *(replace(scene, source="b.mp4") for scene in scenes), *stills])
    assert [event.source for event in events] == ["ride.mp4", "b.mp4", "0.jpg", "1.jpg"]


def test_records_without_junctions_have_events(tmp_path):
    old = (
        '{"version":1,"source":"a.mp4","frame":%d,"time":%g,"width":320,"height":180,"view":"cab","tracks":[],'
        '"paths":[{"score":0.9,"left":[[130,179],[158,70]],"right":[[190,179],[162,70]]},'
        '{"score":0.8,"left":[[130,179],[178,70]],"right":[[190,179],[182,70]]}],'
        '"switches":[{"point":[160,%d],"paths":[0,1]}]}\n'
    )
    (tmp_path / "old.jsonl").write_text("".join(old % (n, n / 25, 100 + n) for n in range(50)))
    assert list_event_kinds(tmp_path / "old.jsonl") == ["switch"]


@pytest.mark.parametrize("fields", [{"time": "noon"}, {"warning": "maybe"}, {"frame": 1.5}, {"source": 3}])
def test_a_malformed_record_is_identified(tmp_path, fields):
    first, second = create_cab_ride(0.2)
    records.write([first, replace(second, **fields)], tmp_path / "bad.jsonl")
    with pytest.raises(InputError, match=f"record 2: {next(iter(fields))} is"):
        find_events(tmp_path / "bad.jsonl")


@pytest.mark.parametrize("name", ["=1+1.mp4", " +a.mp4", "-a.mp4", "@a.mp4"])
def test_a_name_in_the_table_is_no_formula(tmp_path, name):
    scene = replace(create_cab_ride(1)[0], paths=[])
    write_events(
        find_events([replace(scene, source=name), replace(scene, source='Zürich, "a".mp4')]), tmp_path / "e.csv"
    )
    with (tmp_path / "e.csv").open(encoding="utf-8-sig", newline="") as table:
        assert [row["source"] for row in csv.DictReader(table)] == [f"'{name}", 'Zürich, "a".mp4']


@pytest.mark.parametrize(
    ("statuses", "status_on_route", "expected"),
    [
        (["near"], "near", "caution: car at 30 m, near"),
        (["unknown"], "unknown", "caution: car at 30 m, clearance unknown"),
        (["clear", "fouls"], "clear", "caution: car at 30 m, fouls another route"),
        (["clear"], "clear", "caution: clear for 40 m, but stopping takes 85 m"),
    ],
)
def test_a_caution_names_its_cause(statuses, status_on_route, expected):
    scenes = [replace(scene, warning="caution") for scene in create_cab_ride(0.3)]
    clearances = [Clearance(status, 1, 30) for status in statuses]
    scenes[1].obstacles = [Obstacle(np.array([0.0, 0, 9, 9]), clearances, label="car", status_on_route=status_on_route)]
    scenes[1] = Scene.from_dict(scenes[1].to_dict() | {"clear_m": 40.0, "stopping_m": 85.0})
    assert [(event.frame, event.detail) for event in find_events(scenes)] == [(1, expected)]
