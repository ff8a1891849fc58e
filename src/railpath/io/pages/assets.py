"""Writes a page's static files and data. A page opened from disk cannot fetch JSON, so its data is a script."""

import json
import shutil
from pathlib import Path

PAGE_NAME = "index.html"
SHARED_STATIC_DIRECTORY = Path(__file__).parent / "static"


def copy_static_files(static_directory: Path, page_directory: Path, asset_directory: Path) -> None:
    """Copies index.html from `static_directory` to `page_directory`, and its other files and the shared ones."""
    for file in (*SHARED_STATIC_DIRECTORY.iterdir(), *static_directory.iterdir()):
        shutil.copyfile(file, (page_directory if file.name == PAGE_NAME else asset_directory) / file.name)


def write_data_script(file: Path, function_name: str, *arguments: object) -> None:
    """Writes a script that calls `function_name` with `arguments`, encoded as ASCII JSON."""
    encoded = ",".join(json.dumps(argument, separators=(",", ":")) for argument in arguments)
    file.write_text(f"{function_name}({encoded});\n", encoding="ascii")
