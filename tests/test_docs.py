"""Runs the manual's snippets, page by page, in a folder of sample footage."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write_video
from PIL import Image
from typer.main import get_command

from railpath.cli import app
from railpath.cli.options import fill_optional_values

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- needs [^>]*-->\n)?```(\w+)(?: title=(\S+))?\n(.*?)```", re.DOTALL)
"""A block that `needs` hardware or hours has its commands parsed, but not run. One with a title is saved as a file."""
QUICK_ARGUMENTS = {"train": ["--steps=2", "--batch=2", "--rendered=2"], "render": ["--count=2"]}


def find_code_blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def parse_commands(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", "").splitlines())
    return [words[1:] for words in lines if words[:1] == ["railpath"]]


@pytest.fixture(scope="session")
def footage(tmp_path_factory, ride):
    root = tmp_path_factory.mktemp("footage")
    for view, video_name, directory in (("cab", "ride.mp4", "photos"), ("overhead", "flight.mp4", "frames")):
        images = [picture for picture, _ in ride(view)[:4]]
        write_video(root / video_name, images)
        (root / directory).mkdir()
        for index, picture in enumerate(images):
            Image.fromarray(picture).save(root / directory / f"{index}.jpg")
    return root


@pytest.mark.parametrize("page", list(filter(find_code_blocks, PAGES)), ids=lambda page: page.name)
def test_snippets(page, cli, offline, tmp_path, footage, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    shutil.copytree(footage, tmp_path, dirs_exist_ok=True)
    for needs, language, title, code in find_code_blocks(page):
        if title:
            (tmp_path / title).write_text(code)
        if language == "python" and not needs:
            subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=offline.environment(), check=True)
        for name, *arguments in parse_commands(code) if language == "sh" else ():
            if needs:
                get_command(app).commands[name].make_context("railpath", fill_optional_values(arguments))
            else:
                cli(name, *arguments, *QUICK_ARGUMENTS.get(name, []))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text(encoding="utf-8")
    links = [page.parent / link for link in re.findall(r"\]\((?!http|#)([^)#]+)", text)]
    sources = [ROOT / "src/railpath" / name for name in re.findall(r"`((?!benchmarks|tests)\w+/[\w/]+\.py)`", text)]
    assert [str(file) for file in links + sources if not file.exists()] == []
