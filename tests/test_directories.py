import shutil
import sys
from pathlib import Path

import pytest
from helpers import get_small_frames, run_detect, write_video
from PIL import Image

from railpath.io.sources.directories import list_images
from railpath.io.sources.frame_source import resolve_sources

needs_symlinks = pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")


@pytest.fixture(autouse=True)
def create_card_directory(monkeypatch, tmp_path, ride):
    monkeypatch.chdir(tmp_path)
    Path("card").mkdir()
    Image.fromarray(get_small_frames(ride, 1)[0]).save("card/a.jpg")


def test_natural_order_without_hidden_files():
    for name in ["frame10.jpg", "Frame2.JPG", "._frame2.jpg", "Thumbs.db", "__MACOSX/a.jpg", "later/frame1.png"]:
        Path("set", name).parent.mkdir(exist_ok=True)
        Path("set", name).touch()
    assert [file.name for file in list_images(Path("set"))] == ["Frame2.JPG", "frame10.jpg", "frame1.png"]


def test_every_video_format_is_read_and_the_rest_is_counted(ride, records, capsys):
    images = get_small_frames(ride, 2)
    write_video(Path("card/b.h265"), images, codec="libx265", encoding={"x265-params": "log-level=0"}, format="hevc")
    write_video(Path("card/c.mxf"), images, codec="mpeg2video")
    write_video(Path("card/d.3gp"), images)
    write_video(Path("card/e.INSV"), images, format="mp4")
    for name in ("b.SRT", "c.srt", "README", ".DS_Store"):
        Path("card", name).touch()
    assert run_detect("card", "--json", "out.jsonl") == 0
    assert len(records(Path("out.jsonl"))) == 9
    assert set(capsys.readouterr().err.splitlines()) >= {
        "Skipped 2: files ending in .srt",
        "Skipped 1: files without a suffix",
        "Skipped 1: hidden files and directories",
    }


@needs_symlinks
def test_symlinked_directories_are_read_once(tmp_path):
    shutil.copytree("card", "elsewhere")
    shutil.copytree("elsewhere", "card/real")
    shutil.copy("card/a.jpg", "outside.jpg")
    for name, target in {"linked": "../elsewhere", "again": "real", "up": "..", "here": "."}.items():
        Path("card", name).symlink_to(target)
    assert [source.location for source in resolve_sources("card")] == [
        "card/a.jpg",
        "card/linked/a.jpg",
        "card/real/a.jpg",
    ]


@needs_symlinks
@pytest.mark.parametrize("name", ["loop.jpg", "loop.tif", "loop.mp4", "loop.bag"])
def test_a_file_symlinked_to_itself_does_not_affect_others(records, capsys, name):
    Path("card", name).symlink_to(name)
    assert run_detect("card", f"card/{name}", "--json", "out.jsonl", "--draw", "card/drawn") == 1
    assert capsys.readouterr().err.count(f"railpath: card/{name}: ") == 2
    assert len(records(Path("out.jsonl"))) == 1


def test_earlier_results_are_not_inputs(records):
    run_detect(".")
    run_detect(".", "--json", "out.jsonl")
    assert len(records(Path("out.jsonl"))) == 1
    assert len(resolve_sources("railpath-out")) == 1


def test_the_longest_names_are_drawn():
    for suffix in ("jpg", "bmp"):
        Image.open("card/a.jpg").save(f"card/{'é' * 125}x.{suffix}")
    assert run_detect("card", "--draw", "drawn") == 0
    assert len(list(Path("drawn").iterdir())) == 3


def test_an_unexpanded_glob_is_expanded():
    for name in ("b10.jpg", "b2.jpg", "b[1].png"):
        shutil.copy("card/a.jpg", f"card/{name}")
    assert [source.path.name for source in resolve_sources("card/b*.jpg")] == ["b2.jpg", "b10.jpg"]
    assert [source.path.name for source in resolve_sources("card/b[1].png")] == ["b[1].png"]
