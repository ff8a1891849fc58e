"""railpath's own format: one JSON record a line."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from railpath.io.formats.annotations import translate_read_errors
from railpath.structures.scene import Scene

MAX_LINE_BYTES = 4_000_000


def format_record(scene: Scene) -> str:
    return json.dumps(scene.to_dict(), separators=(",", ":")) + "\n"


def read(file: Path) -> Iterator[Scene]:
    with translate_read_errors(file), file.open("rb") as lines:
        for line_number, line in enumerate(iter(lambda: lines.readline(MAX_LINE_BYTES), b""), 1):
            with translate_read_errors(file, f"line {line_number}"):
                if len(line) == MAX_LINE_BYTES:
                    raise ValueError(f"longer than the limit of {MAX_LINE_BYTES // 10**6} MB")
                text = line.decode("utf-8-sig").strip()
                scene = Scene.from_dict(json.loads(text)) if text else None
            if scene:
                yield scene


def write(scenes: Iterable[Scene], file: Path) -> None:
    with file.open("w", encoding="utf-8") as lines:
        lines.writelines(map(format_record, scenes))
