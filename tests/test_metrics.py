import json
import shutil
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from helpers import build_layout, build_overhead_scene, create_facing_branch, label_layout, sample_straight_line

from railpath import Path, Scene
from railpath.evaluation import route_scores
from railpath.evaluation.evaluation import evaluate_scenes
from railpath.io.formats import records


def build_vertical_path(x, top=100):
    return Path(sample_straight_line((x, 539), (x, top)), sample_straight_line((x + 100, 539), (x + 100, top)))


def build_cab_scene(*paths):
    return Scene("cab", 960, 540, paths=list(paths))


@pytest.mark.parametrize(("shift", "expected"), [(4, 1), (4.5, 0)])
def test_the_window_is_four_pixels(shift, expected):
    metrics = route_scores.score_routes(
        build_cab_scene(build_vertical_path(400)), build_cab_scene(build_vertical_path(400 + shift)), strict=True
    )
    assert metrics["pixel_precision"] == metrics["pixel_recall"] == metrics["path_recall"] == expected


def test_the_authors_ignore_the_upper_half():
    target, short = build_cab_scene(build_vertical_path(400)), build_cab_scene(build_vertical_path(400, top=270))
    assert route_scores.score_routes(target, short, strict=False)["pixel_recall"] == 1
    assert route_scores.score_routes(target, short, strict=True)["pixel_recall"] == pytest.approx(274 / 440)


def test_a_missed_route_counts_at_two_of_the_three_levels():
    target = label_layout(build_layout(create_facing_branch(5))).resized(960, 528)
    metrics = route_scores.score_routes(target, replace(target, paths=target.paths[:1]), strict=False)
    assert (metrics["matched_pixel_recall"], metrics["path_recall"], metrics["path_precision"]) == (1, 0.5, 1)
    assert metrics["pixel_recall"] == pytest.approx(0.5)


def test_overhead_metrics_with_one_of_two_tracks_found():
    target = build_overhead_scene(
        sample_straight_line((100, 288), (100, -1)), sample_straight_line((300, 288), (300, -1)), gauge=60
    )
    evaluation = evaluate_scenes([target], [replace(target, tracks=target.tracks[:1])])
    assert evaluation.groups["all"] == pytest.approx(
        {"frames": 1, "center_f": 2 / 3, "center_f_tight": 2 / 3, "track_precision": 1, "track_recall": 0.5, "iou": 0.5}
    )
    assert evaluation.whole_set["AP50"] == pytest.approx(51 / 101)
    assert evaluation.whole_set["W_mean"] == pytest.approx(0.2 * 51 / 101 + 0.8 * 2 / 3)


def test_the_report_is_self_contained_and_keeps_names_as_text(cli, tmp_path, photo, ride):
    name = '"><script>alert(1)<img src=x>.png'
    shutil.copy(photo, tmp_path / name)
    records.write([replace(ride("cab")[0][1], source=name, extra={"groups": ["<b>g"]})], tmp_path / "labels.jsonl")
    assert "pixel_recall" in cli("eval", "labels.jsonl").stdout
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = (
        lambda tag, attributes: tags.append((tag, dict(attributes))),
        texts.append,
    )
    parser.feed((tmp_path / "railpath-out/report.html").read_text())
    assert {name, "<b>g"} <= set(texts)
    assert [attributes["src"][:10] for tag, attributes in tags if tag in ("img", "script")] == ["data:image"]
    assert json.loads((tmp_path / "railpath-out/scores.json").read_text())["whole_set"]["mIoU"] > 0.88


@pytest.mark.parametrize("view", ["cab", "overhead"])
def test_strict_metrics_agree_with_an_independent_scorer(cli, data, tmp_path, view):
    labels = data / "real" / view / "labels.jsonl"
    cli("detect", labels.parent / "images", "--view", view, "--json", "found.jsonl")
    cli("eval", labels, "--results", "found.jsonl", "--json", "scores.json")
    actual_groups = json.loads((tmp_path / "scores.json").read_text())["groups"]
    reference_output = subprocess.check_output(
        [sys.executable, "-B", data / "score.py", labels, tmp_path / "found.jsonl"], text=True
    )
    for group, *words in map(str.split, reference_output.splitlines()):
        expected = dict(zip(words[::2], map(float, words[1::2])))
        assert {name: actual_groups[group][name] for name in expected} == pytest.approx(expected, abs=0.01)
