"""Stores the result of each finished window on disk, so that an interrupted run can resume."""

import base64
import hashlib
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import shapely

from railpath.geospatial.windows import MapWindow, WindowResult
from railpath.structures.centerline import Centerline


class ResumeCache:
    """A file with one line of JSON for each window. With `file=None`, nothing is stored."""

    def __init__(self, file: Path | None) -> None:
        self.file = file
        self._entries: dict[str, dict] = {}
        if file and file.exists():
            for line in file.read_bytes().splitlines():
                # The last line of a killed run may be truncated.
                with suppress(ValueError):
                    entry = json.loads(line)
                    self._entries[entry["key"]] = entry

    def pop_result(self, digest: str, window: MapWindow) -> WindowResult | None:
        """`digest` identifies everything that the result depends on, other than `window`."""
        entry = self._entries.pop(f"{digest} {window.key}", None)
        if not entry:
            return None
        pieces = [Centerline.from_array(np.array(piece)) for piece in entry["pieces"]]
        return WindowResult(window, pieces, shapely.from_wkt(entry["ground"]), base64.b64decode(entry["thumbnail"]))

    def store_result(self, digest: str, result: WindowResult) -> None:
        if not self.file:
            return
        entry = {
            "key": f"{digest} {result.window.key}",
            "pieces": [piece.to_array().tolist() for piece in result.segments],
            "ground": result.valid_area.wkt,
            "thumbnail": base64.b64encode(result.thumbnail).decode(),
        }
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with self.file.open("a", encoding="utf-8") as stream:
            # The leading newline terminates a truncated line.
            stream.write("\n" + json.dumps(entry))


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
