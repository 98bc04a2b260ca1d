"""Says where pip put convguard's C++ headers and CMake package. There are no Python bindings."""

import re
from pathlib import Path

__all__ = ["cmake_dir", "include_dir", "version"]

_PREFIX = Path(__file__).absolute().parent


def cmake_dir() -> Path:
    """The folder to give CMake as convguard_DIR."""
    return _PREFIX / "share" / "cmake" / "convguard"


def include_dir() -> Path:
    """The folder to give a compiler with -I."""
    return _PREFIX / "include"


def version() -> str:
    """The version of the headers, such as 0.1.0."""
    config = (include_dir() / "convguard" / "core" / "config.hpp").read_text(encoding="utf-8")
    return ".".join(re.findall(r"#define CONVGUARD_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", config))
