"""Writes CSV tables in which a spreadsheet evaluates no text as a formula."""

import csv
from collections.abc import Iterable
from pathlib import Path

from railpath.io.formats.annotations import sanitize_filename

FORMULA_PREFIXES = ("=", "+", "-", "@")


def write_csv(file: Path, columns: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    # Excel reads UTF-8 only after a byte order mark.
    with file.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(columns)
        writer.writerows(map(_escape_cell, row) for row in rows)


def _escape_cell(value: object) -> object:
    """Prefixes an apostrophe to text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = sanitize_filename(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_PREFIXES) else text
