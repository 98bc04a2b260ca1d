"""Finds the native programs that came with this package, whether or not their folder is on PATH."""

import csv
import os
import shutil
from pathlib import Path
from typing import Iterator

_SITE = Path(__file__).absolute().parent.parent


def _places(file_name: str) -> Iterator[Path]:
    for record in _SITE.glob("convguard-*.dist-info/RECORD"):
        with record.open(newline="", encoding="utf-8") as lines:
            yield from (_SITE / row[0] for row in csv.reader(lines) if row and Path(row[0]).name == file_name)
    yield _SITE / "bin" / file_name  # `pip install --target` records another place than it uses


def program(name: str) -> str:
    """The path of convguard-doctor or convguard-exec. Raises FileNotFoundError."""
    if name == "convguard-exec" and os.name == "nt":
        raise FileNotFoundError("convguard-exec, and so a guarded kernel, exists only for Linux")
    file_name = name + ".exe" if os.name == "nt" else name
    found = next((os.path.realpath(str(path)) for path in _places(file_name) if path.is_file()), None)
    found = found or shutil.which(name)
    if found is None:
        raise FileNotFoundError(f"{name} is not where pip put it, nor on PATH; install convguard again")
    return found
