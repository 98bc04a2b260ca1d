"""Chooses headers to precompile, so that compiling each header alone does not parse the same text each time.

A header is only ever given a base that it includes anyway, before any code of its own. So it sees nothing
that it would not see alone, and a missing include still shows.
"""

from __future__ import annotations

import re
from pathlib import Path

PRECOMPILE_COST = 2  # in parses of the same header


def leading_includes(header: Path) -> list[str]:
    """The includes above the first line of code or other directive."""
    names = []
    for line in header.read_text(encoding="utf-8").splitlines():
        if include := re.match(r"#include <(.+?)>", line):
            names.append(include[1])
        elif line and not line.startswith(("//", "#pragma once", "#if CONVGUARD_DETAIL_LANGUAGE_OK")):
            break
    return names


def choose_bases(include_dir: Path, names: list[str]) -> dict[str, str]:
    """Maps headers to the base that each should start from. The number of files stands in for parse time."""
    direct = {name: leading_includes(include_dir / name) for name in names}
    closure: dict[str, set[str]] = {}
    for name in names:
        closure[name], pending = set(), [name]
        while pending:
            if (reached := pending.pop()) not in closure[name]:
                closure[name].add(reached)
                pending += direct.get(reached, [])

    base: dict[str, str] = {}

    def savings(candidate: str) -> dict[str, int]:
        users = (name for name in names if candidate in closure[name])
        saved = {name: len(closure[candidate]) - len(closure.get(base.get(name, ""), ())) for name in users}
        return {name: files for name, files in saved.items() if files > 0}

    def gain(candidate: str) -> int:
        return sum(savings(candidate).values()) - PRECOMPILE_COST * len(closure[candidate])

    while gain(best := max(names, key=gain)) > 0:
        base.update(dict.fromkeys(savings(best), best))
    return base
